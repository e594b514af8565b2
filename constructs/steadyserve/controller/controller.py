"""What workloads share: one Lambda, one schedule, one table, and their alarms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Self

import jsii
from aws_cdk import Duration, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.company.functions import FunctionSetup
from steadyserve.company.late_key import encrypt_when_rules_come
from steadyserve.company.rules import GivenRules, rules_of
from steadyserve.controller.asset import ControllerAsset
from steadyserve.controller.grants import WorkloadGrants
from steadyserve.nag import acknowledge
from steadyserve.options import explain_keywords
from steadyserve.permissions import Permission
from steadyserve.services import cloudwatch, dynamodb, ec2, events, events_targets, kms, lambda_, logs
from steadyserve.synthesis import StackState
from steadyserve_control.spec import names
from steadyserve_control.spec.endpoint_queries import READ_ACTION
from steadyserve_control.spec.kinds import canonical
from steadyserve_control.spec.signatures import ConstructorSignature

MAX_WORKLOADS = 200
MEMORY_MB = 512

_ID = "SteadyserveController"
_SERVICES = ("application-autoscaling", "dynamodb", "monitoring", "sagemaker.api", "ssm")
_TROUBLES = (
    ("FailingAlarm", names.FAILING, "keeps failing to scale, or cannot meet its latency goal"),
    ("ConflictAlarm", names.CONFLICTING, "is also held by Application Auto Scaling, so its policy is off"),
    ("SettingsAlarm", names.DAMAGED, "has damaged settings"),
)


@jsii.implements(iam.IGrantable)
class Controller(Construct):
    """Runs policies each minute. ``scale_with`` creates one for its stack, unless it is given one of yours.

    What is left out here comes from the stack's ``CompanyRules``, if it has any.

    Args:
        vpc: Runs the Lambda in this VPC, from which it must reach AWS's APIs. By default it is in none.
        vpc_subnets: By default, the private ones.
        security_groups: By default, a new one that allows all outbound traffic.
        kms_key: Encrypts the table, the log and the Lambda's variables. By default, AWS's own keys do.
        log_retention: How long decisions stay in the log, even after the stack is deleted. By default one month,
            and not after.
        role: Your own role for the Lambda. It is granted what the Lambda needs, unless it is immutable.

    Attributes:
        function: The Lambda.
        schedule: The rule that invokes it.
        table: State, pauses and live settings.
        log_group: One JSON line for each decision.
        role: The Lambda's role.
        alarms: The four below. They have no actions until you add some.
        stopped_alarm: No tick has finished for five minutes.
        failing_alarm: A workload has failed ``max_failures`` times in a row, its load has long been unknown, a
            shared limit has long held it back, or no count of replicas can meet its latency goal.
        conflict_alarm: Application Auto Scaling also holds a workload.
        settings_alarm: A workload's settings are damaged.
    """

    __signature__ = ConstructorSignature()

    @classmethod
    def of(cls, scope: Construct) -> Self:
        """Return the controller of the stack that holds ``scope``, and create it if there is none."""
        stack = Stack.of(scope)
        found = stack.node.try_find_child(_ID)
        return found if isinstance(found, cls) else cls(stack, _ID)

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        kms_key: kms.IKey | None = None,
        log_retention: logs.RetentionDays | None = None,
        role: iam.IRole | None = None,
    ) -> None:
        given = GivenRules(vpc, vpc_subnets, security_groups, kms_key, log_retention, role)
        given.check(scope)
        super().__init__(scope, id)
        rules = given.create(self).over(rules_of(self))
        self._period = Duration.minutes(1)
        self._owners: dict[str, str] = {}
        self._endpoint_watched: dict[str, bool] = {}
        self.table = dynamodb.Table(
            self,
            "Table",
            partition_key=dynamodb.Attribute(name=names.TABLE_KEY, type=dynamodb.AttributeType.STRING),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            removal_policy=RemovalPolicy.DESTROY,
            encryption_key=rules.kms_key,
        )
        if not rules.kms_key:
            encrypt_when_rules_come(self.table, self.table.table_arn)
        acknowledge(self.table, "DDB3", "The state is rewritten each minute, and is rebuilt if it is lost.")
        self._setup = FunctionSetup(self, rules, _SERVICES)
        self.log_group, self.role = self._setup.log_group, self._setup.role
        self._allow_shared_calls()
        self._grants = WorkloadGrants(self._setup)
        self.function = lambda_.Function(
            self,
            "Function",
            description="steadyserve: scales SageMaker variants and inference components each minute",
            runtime=lambda_.Runtime.PYTHON_3_14,
            code=lambda_.Code.from_inline("# ControllerAsset replaces this at synthesis."),
            handler="steadyserve_control.handler.handler",
            memory_size=MEMORY_MB,
            # A tick stops starting work within its minute. This leaves room for the last call, or a warm-up.
            timeout=Duration.seconds(90),
            environment={names.TABLE_VARIABLE: self.table.table_name},
            # The next tick is a better retry than a stale one.
            retry_attempts=0,
            max_event_age=self._period,
            **self._setup.function_props(),
        )
        self._setup.protect(self.function)
        self._asset = ControllerAsset(self.function)
        self.schedule = events.Rule(
            self,
            "Schedule",
            schedule=events.Schedule.rate(self._period),
            targets=[events_targets.LambdaFunction(self.function, retry_attempts=0, max_event_age=self._period)],
        )
        self.alarms = self.create_alarms(self)
        self.stopped_alarm, self.failing_alarm, self.conflict_alarm, self.settings_alarm = self.alarms
        StackState.of(self).at_synth(self._warn_if_idle)

    @property
    def grant_principal(self) -> iam.IPrincipal:
        """Lets you grant a policy of your own what it reads, as in ``table.grant_read_data(controller)``."""
        return self.role

    def check_room(self, scope: Construct, key: names.WorkloadKey, permissions: Sequence[Permission] = ()) -> None:
        """Raise ``ValueError`` unless the controller can take on a workload from ``scope``."""
        own, theirs = StackState.of(self), StackState.of(scope)
        if (own.account, own.region) != (theirs.account, theirs.region):
            raise ValueError(
                f"controller {self.node.path} and {scope.node.path} are in stacks with different env settings, and a "
                "controller scales in its own account and region only; give both the same env, or each its own"
            )
        if owner := self._owners.get(canonical(str(key))):
            raise ValueError(f"{owner} already scales this {key.part} with a policy; keep one of the two")
        if len(self._owners) == MAX_WORKLOADS:
            raise ValueError(
                f"{scope.node.path} would be workload {MAX_WORKLOADS + 1} of its stack's controller, but one fits "
                f"{MAX_WORKLOADS} into a minute at SageMaker's API rates; move some to another stack, with its own"
            )
        self._grants.check_room(scope, permissions)

    def register(
        self, workload: Construct, key: names.WorkloadKey, policy_modules: Iterable[str], *, observe_only: bool = False
    ) -> None:
        """Take on a workload and ship its policy's code, or raise ``ValueError``."""
        self.check_room(workload, key)
        self.ship(policy_modules)
        self._owners[canonical(str(key))] = workload.node.path
        endpoint = canonical(key.endpoint)
        if key.part == "variant" and self._endpoint_watched.setdefault(endpoint, observe_only) != observe_only:
            warn(
                workload,
                "watcherMayResize",
                "This controller scales one variant of the endpoint and only watches another. IAM cannot tell variants "
                "apart, so its role may resize both; give the one that is watched a Controller of its own.",
            )

    def ship(self, policy_modules: Iterable[str]) -> None:
        """Put the code of a user's policy into the Lambda."""
        for module in policy_modules:
            self._asset.include(module)

    def allow_promql(self) -> None:
        """Let the Lambda query CloudWatch's PromQL endpoint."""
        listing = Permission((READ_ACTION,), ("*",), "It only reads, and IAM cannot limit it to an endpoint.")
        StackState.of(self).once((READ_ACTION, self.node.path), lambda: self._setup.allow([listing]))

    def allow(self, actions: Sequence[str], arns: Sequence[str]) -> None:
        """Let the Lambda reach an endpoint, a component or a queue."""
        self._grants.add(self, [Permission(tuple(actions), tuple(arns))])

    def allow_workload(self, workload: Construct, permissions: Sequence[Permission]) -> iam.Policy | None:
        """The same for a workload in any stack. Return the policy that had to be created in that stack, if any."""
        return self._grants.add(workload, permissions)

    def metric(self, name: str, statistic: str = "Maximum") -> cloudwatch.Metric:
        """Return ``FailingWorkloads``, ``ConflictingWorkloads`` or ``DamagedSettings``, by the minute."""
        return cloudwatch.Metric(
            namespace=names.METRIC_NAMESPACE,
            metric_name=name,
            dimensions_map={names.CONTROLLER_DIMENSION: self.table.table_name},
            statistic=statistic,
            period=self._period,
        )

    def _allow_shared_calls(self) -> None:
        folder = StackState.of(self).arn("ssm", f"parameter{names.parameter_folder(self.table.table_name)}")
        own_settings = "The path holds only this controller's own settings."
        only_reads = "Both actions only read, and IAM cannot limit either to an endpoint."
        self._setup.allow(
            [
                Permission(("ssm:GetParametersByPath",), (folder, f"{folder}/*"), own_settings),
                Permission(("dynamodb:Scan", "dynamodb:PutItem", "dynamodb:DeleteItem"), (self.table.table_arn,)),
                self._setup.write_logs,
                Permission(
                    ("application-autoscaling:DescribeScalableTargets", "cloudwatch:GetMetricData"), ("*",), only_reads
                ),
            ]
        )

    def create_alarms(self, scope: Construct) -> list[cloudwatch.Alarm]:
        """Create a set of the four ``alarms`` in ``scope``, since one alarm takes only five actions."""
        # Each finished tick publishes this metric, so its samples are a heartbeat at no extra cost.
        stopped = self.metric(names.FAILING, "SampleCount").create_alarm(
            scope,
            "StoppedAlarm",
            alarm_description="The steadyserve controller has not finished a tick for 5 minutes. Nothing is scaling.",
            comparison_operator=cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
            threshold=1,
            evaluation_periods=5,
            treat_missing_data=cloudwatch.TreatMissingData.BREACHING,
        )
        # Otherwise it would sound for all the minutes that a first deploy spends creating the endpoint.
        stopped.node.add_dependency(self.schedule)
        return [stopped, *(self._count_alarm(scope, *trouble) for trouble in _TROUBLES)]

    def _count_alarm(self, scope: Construct, id: str, metric_name: str, trouble: str) -> cloudwatch.Alarm:
        return self.metric(metric_name).create_alarm(
            scope,
            id,
            alarm_description=f"A steadyserve workload {trouble}. The log {self.log_group.log_group_name} names it.",
            threshold=1,
            evaluation_periods=5,
            datapoints_to_alarm=3,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )

    def _warn_if_idle(self) -> None:
        if not self._owners:
            warn(self, "idleController", "This controller scales nothing; pass it to scale_with(controller=...).")
