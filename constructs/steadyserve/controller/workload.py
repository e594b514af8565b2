"""One variant or inference component that the controller scales."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict, cast

from aws_cdk import Duration, Stack
from constructs import Construct

from steadyserve.checks import check_type, raise_or_warn, seconds_or, warn
from steadyserve.controller.controller import Controller
from steadyserve.controller.engines import publish_engine_metrics, reads_engine, warn_between_buckets
from steadyserve.controller.load import Load
from steadyserve.controller.shared_limit import LimitShare, SharedLimit
from steadyserve.options import explain_keywords
from steadyserve.permissions import Permission
from steadyserve.services import cloudwatch, ssm
from steadyserve.subject import ScalingSubject, arns_by_name
from steadyserve.synthesis import StackState
from steadyserve_control.policy import Hysteresis, Policy
from steadyserve_control.policy.traits import traits_of
from steadyserve_control.spec import names
from steadyserve_control.spec.checks import check_choice, is_token
from steadyserve_control.spec.endpoint_queries import OWN_QUERY
from steadyserve_control.spec.failures import sheds_with_4xx
from steadyserve_control.spec.minimums import ScheduledMinimum
from steadyserve_control.spec.policy_files import policy_files
from steadyserve_control.spec.settings import MAX_METRIC_SETTLE_S, Settings
from steadyserve_control.spec.signals import KINDS_WITH_TRAFFIC, PERCENT, SIGNALS
from steadyserve_control.spec.stored_policy import policy_from_json, policy_modules, policy_to_json

_MAX_PARAMETER_BYTES = 4096
_ROOM_FOR_A_TOKEN = 100
_METRICS_FOLLOW_WITHIN_S = 180
_LONGEST_REQUEST_S, _LONGEST_STREAM_S = 60, 480
_OF_THE_WORKLOAD = {
    "share": "limit",
    "max_failures": "max_failures",
    "capacity_timeout_s": "capacity_timeout",
    "metric_settle_s": "metric_settle_time",
    "publish_metrics": "publish_metrics",
}


class WorkloadOptions(TypedDict, total=False):
    """The keywords that ``scale_with`` had in release 0.1, for a program that passes them on."""

    load: Load
    max_failures: int
    capacity_timeout: Duration
    metric_settle_time: Duration
    publish_metrics: bool


class Workload(Construct):
    """A variant or component in the controller's care. ``scale_with`` creates it.

    Attributes:
        controller: The controller that runs its policy.
        parameter: The SSM parameter with the deployed settings. The controller acts for as long as it exists.
        publishes_metrics: Whether there are decision metrics.
        observe_only: Whether its policy only watches.
        limit: The limit that it shares with others, if any.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        subject: ScalingSubject,
        settings: Settings,
        load: Load,
        controller: Controller | None = None,
        limit: SharedLimit | None = None,
    ) -> None:
        # Whatever can be refused comes first, so that a call that fails leaves nothing behind.
        value = _parameter_value(settings)
        modules = _modules_of(settings)
        self.controller = controller or Controller.of(scope)
        self._key = names.WorkloadKey(subject.endpoint_name, subject.kind.facts.part, subject.name)
        by_name = self._key._replace(endpoint=subject.physical_name or subject.endpoint_name)
        permissions = _permissions(subject, load, settings, StackState.of(scope), StackState.of(self.controller))
        self.controller.check_room(scope, by_name, permissions)
        self.limit = limit
        if limit:
            limit.admit(scope.node.path, settings, self.controller)

        super().__init__(scope, id)
        self._settings, self.publishes_metrics = settings, settings.publish_metrics
        self.observe_only = settings.observe_only
        self.controller.register(self, by_name, modules, observe_only=self.observe_only)
        policy = self.controller.allow_workload(self, permissions)
        self.parameter = ssm.CfnParameter(
            self,
            "Resource",
            type="String",
            name=names.parameter_name(self.controller.table.table_name, self._key, self.node.addr[-8:]),
            description="What the steadyserve controller scales, and how. Change it with `steadyserve set`.",
            value=value,
        )
        # Scaling starts only after the code, the permissions and the endpoint are in place, and stops before they go.
        for needed in (self.controller.function.node.default_child, subject.resource, policy):
            if needed is not None:
                self.parameter.node.add_dependency(needed)

    @property
    def has_latency_goal(self) -> bool:
        """Whether one of its policies keeps a latency, and so publishes what it believes."""
        return any(traits_of(policy_from_json(one.policy)).goal_s for one in self._settings.each_policy)

    def _add_policy(self, further: Settings, load: Load) -> None:
        """Take the policy and the load of ``further``, whose other settings have been found to agree."""
        also = (*self._settings.also, (further.policy, further.load))
        server = self._settings.server or further.server
        settings = replace(self._settings, also=also, server=server, minimums=further.minimums)
        modules, value = _modules_of(further), self._admitted(settings)
        if queue := _queue_permissions(load):
            scope = Construct(self, f"Load{len(also) + 1}")
            if policy := self.controller.allow_workload(scope, queue):
                self.parameter.node.add_dependency(policy)
        self.controller.ship(modules)
        self._settings, self.parameter.value = settings, value

    def set_minimums(self, minimums: Sequence[ScheduledMinimum]) -> None:
        """Replace the scheduled minimums. ``Scaling.schedule_minimum`` calls this."""
        self.parameter.value = self._admitted(replace(self._settings, minimums=tuple(minimums)))

    def _admitted(self, settings: Settings) -> str:
        """The parameter's value for new settings. Raise ``ValueError`` if they are too long, or break the limit."""
        value = _parameter_value(settings)
        if self.limit:
            self.limit.admit(self.scaling.node.path, settings, self.controller)
        return value

    @property
    def scaling(self) -> Any:
        """The ``Scaling`` that ``scale_with`` was called on, as on Kubernetes."""
        return self.node.scope

    @property
    def scale_with(self) -> Callable[..., Workload]:
        """``Scaling.scale_with``, so that calls can be chained as on Kubernetes."""
        return cast("Callable[..., Workload]", self.scaling.scale_with)

    @property
    def alarms(self) -> list[cloudwatch.Alarm]:
        """The alarms that watch this workload. They are the controller's, so other workloads share them."""
        return list(self.controller.alarms)

    @property
    def metrics(self) -> list[cloudwatch.Metric]:
        """All the decision metrics; none with ``publish_metrics=False``."""
        if not self.publishes_metrics:
            return []
        beliefs = map(self.metric_belief, names.BELIEFS if self.has_latency_goal else ())
        usual = self.metric_load(), self.metric_desired(), self.metric_ready(), self.metric_at_maximum()
        watched = [self.metric_would_hold(), self.metric_saved()] if self.observe_only else []
        return [*usual, *beliefs, *watched, *([self.metric_held_back()] if self.limit else [])]

    def metric_load(self, *, statistic: str = "Average", period: Duration | None = None) -> cloudwatch.Metric:
        """The total load that the policy saw. It has no datapoint while the load is unknown."""
        return self._metric(names.LOAD, statistic, period)

    def metric_desired(self, *, statistic: str = "Maximum", period: Duration | None = None) -> cloudwatch.Metric:
        """Replicas ordered, after each decision."""
        return self._metric(names.DESIRED, statistic, period)

    def metric_ready(self, *, statistic: str = "Minimum", period: Duration | None = None) -> cloudwatch.Metric:
        """Replicas in service."""
        return self._metric(names.READY, statistic, period)

    def metric_at_maximum(self, *, statistic: str = "Minimum", period: Duration | None = None) -> cloudwatch.Metric:
        """1 while the count is at the maximum in force, which may have been changed live; otherwise 0."""
        return self._metric(names.AT_MAXIMUM, statistic, period)

    def metric_would_hold(self, *, statistic: str = "Maximum", period: Duration | None = None) -> cloudwatch.Metric:
        """With ``observe_only``, the replicas that the policy would have ordered."""
        return self._metric(names.WOULD_HOLD, statistic, period)

    def metric_saved(self, *, statistic: str = "Average", period: Duration | None = None) -> cloudwatch.Metric:
        """With ``observe_only``, the percent of the replica-hours that it would have saved since it began."""
        return self._metric(names.SAVED, statistic, period)

    def metric_held_back(self, *, statistic: str = "Maximum", period: Duration | None = None) -> cloudwatch.Metric:
        """With a shared limit, the replicas that the policy needs and does not get."""
        return self._metric(names.HELD_BACK, statistic, period)

    def metric_belief(
        self, name: str, *, statistic: str = "Average", period: Duration | None = None
    ) -> cloudwatch.Metric:
        """What a latency goal believes: ``ReplicaCapacity``, ``ExpectedPeak`` or ``AllowanceLeft``."""
        check_choice("name", name, names.BELIEFS)
        return self._metric(name, statistic, period)

    def _metric(self, name: str, statistic: str, period: Duration | None) -> cloudwatch.Metric:
        if not self.publishes_metrics:
            raise ValueError(f"publish_metrics is False, so the metric {name} would have no data; leave it at True")
        return cloudwatch.Metric(
            namespace=names.METRIC_NAMESPACE,
            metric_name=name,
            dimensions_map={names.WORKLOAD_DIMENSION: str(self._key)},
            statistic=statistic,
            period=period or Duration.minutes(1),
        )


@explain_keywords()
def attach(
    scope: Construct,
    subject: ScalingSubject,
    policy: Policy,
    *,
    min_capacity: float,
    max_capacity: float,
    controller: Controller | None = None,
    load: Load | None = None,
    max_failures: int = Settings.max_failures,
    capacity_timeout: Duration | None = None,
    metric_settle_time: Duration | None = None,
    publish_metrics: bool = True,
    minimums: Sequence[ScheduledMinimum] = (),
    observe_only: bool = False,
    limit: LimitShare | None = None,
) -> Workload:
    """Hand ``subject`` to a controller. ``Scaling.scale_with`` calls this, and describes the arguments."""
    kind = subject.kind.facts.stored_as
    if kind is None:
        raise ValueError(f"a policy cannot scale {subject.kind.label}, which has no replicas; use target tracking")
    check_type("controller", controller, Controller, "a steadyserve.Controller")
    check_type("limit", limit, LimitShare, "what a SharedLimit's share(each=..., priority=...) returns")
    check_type("load", load, Load, "a Load, such as Load.invocations() or Load.metric(metric)")
    stored_policy = policy_to_json(policy)
    policy_from_json(json.loads(json.dumps(stored_policy)))  # What the Lambda will do with it.
    load = _load_for(policy, subject, load)
    traits = traits_of(policy)
    bound = load.bind(Stack.of(scope), subject)
    hears_engine = reads_engine(subject, bound.source, traits)
    usual_timeout_s = max(Settings.capacity_timeout_s, subject.slowest_start_s)
    matters = hears_engine or (traits.goal_s and sheds_with_4xx(subject.server))
    settings = Settings(
        kind,
        stored_policy,
        _count(min_capacity),
        _count(max_capacity),
        bound,
        max_failures=max_failures,
        capacity_timeout_s=seconds_or(usual_timeout_s, "capacity_timeout", capacity_timeout, 60),
        metric_settle_s=seconds_or(
            Settings.metric_settle_s, "metric_settle_time", metric_settle_time, 0, MAX_METRIC_SETTLE_S
        ),
        publish_metrics=publish_metrics,
        minimums=tuple(minimums),
        observe_only=observe_only,
        share=limit.terms if limit else None,
        server=subject.server.name if subject.server and matters else None,
    )
    raise_or_warn(scope, settings.objection)
    if isinstance(workload := scope.node.try_find_child("Workload"), Workload):
        _check_further(workload, settings, controller, usual_timeout_s)
        workload._add_policy(settings, load)
    else:
        workload = Workload(
            scope,
            "Workload",
            subject=subject,
            settings=settings,
            load=load,
            controller=controller,
            limit=limit.limit if limit else None,
        )
    if hears_engine or bound.source == OWN_QUERY:
        workload.controller.allow_promql()
        publish_engine_metrics(workload, subject, observe_only=observe_only)
    if hears_engine and subject.server:
        warn_between_buckets(workload, subject.server, traits)
    _warn_of_risks(workload, policy, settings)
    if traits.goal_s:
        _warn_of_goal(workload, subject, traits.goal_s, traits.first_chunk)
    return workload


def _check_further(
    workload: Workload, further: Settings, controller: Controller | None, usual_timeout_s: float
) -> None:
    """All but the policy and the load belongs to the workload, so a later call leaves it out or repeats it."""
    first, path = workload._settings, workload.scaling.node.path
    if any((one.policy, one.load) == (further.policy, further.load) for one in first.each_policy):
        raise ValueError(f"the Lambda already has this policy on this load for {path}; call scale_with once for each")
    if further.observe_only != first.observe_only:
        raise ValueError(f"the policies of {path} all watch or all act; give each scale_with the same observe_only")
    if controller not in (None, workload.controller):
        raise ValueError(f"controller is not the one that {path} already has; give it to the first scale_with")
    usual = Settings(first.kind, first.policy, 1, 1, capacity_timeout_s=usual_timeout_s)
    for name, argument in _OF_THE_WORKLOAD.items():
        if getattr(further, name) not in (getattr(first, name), getattr(usual, name)):
            raise ValueError(f"{argument} holds for all the policies of {path}; give it to the first scale_with")


def _modules_of(settings: Settings) -> list[str]:
    """Raise ``ValueError`` for a policy whose code could not run in the Lambda."""
    modules = sorted(policy_modules(settings.policy))
    for module in modules:
        policy_files(module)
    return modules


def _load_for(policy: Policy, subject: ScalingSubject, load: Load | None) -> Load:
    if traits_of(policy).goal_s is None:
        return load or Load.in_flight()
    name = type(policy).__name__
    if subject.kind not in KINDS_WITH_TRAFFIC:
        raise ValueError(
            f"{name} needs each minute's requests and their latency, which {subject.kind.label} does not publish; "
            "use scale_on_backlog, or scale_with(Hysteresis(target=...))"
        )
    if load not in (None, Load.invocations()):
        raise ValueError(f"load is not Load.invocations(), but {name} works in requests a minute; leave load out")
    return Load.invocations()


def _permissions(
    subject: ScalingSubject, load: Load, settings: Settings, own: StackState, controllers: StackState
) -> list[Permission]:
    """What the controller needs. One in another stack is deployed first, so it cannot refer to this one's resources."""
    if subject.component_name is None:
        read, resize = "sagemaker:DescribeEndpoint", "sagemaker:UpdateEndpointWeightsAndCapacities"
        arns, named = subject.endpoint_arns, ("endpoint", subject.physical_name or subject.endpoint_name)
    else:
        read, resize = "sagemaker:DescribeInferenceComponent", "sagemaker:UpdateInferenceComponentRuntimeConfig"
        arns, named = subject.component_arns, ("inference-component", subject.component_name)
    if own is not controllers and not is_token(named[1]):
        arns = arns_by_name(controllers, *named)
    return [Permission((read,) if settings.observe_only else (read, resize), arns), *_queue_permissions(load)]


def _queue_permissions(load: Load) -> list[Permission]:
    return [Permission(("sqs:GetQueueAttributes",), (load.sqs_queue.queue_arn,))] if load.sqs_queue else []


def _count(value: float) -> Any:
    """Turn 2.0 into 2. Anything else goes on as it is, to be checked."""
    return int(value) if isinstance(value, float) and value.is_integer() and not is_token(value) else value


def _parameter_value(settings: Settings) -> str:
    # Parameter Store and CloudFormation both read "{{" as a reference. In JSON it can occur only inside a string.
    text = json.dumps(settings.to_json(), separators=(",", ":")).replace("{{", "{\\u007b")
    size = len(text) + text.count("${Token[") * _ROOM_FOR_A_TOKEN
    if size > _MAX_PARAMETER_BYTES:
        raise ValueError(
            f"the policy's settings and the load take about {size} bytes, but a parameter holds "
            f"{_MAX_PARAMETER_BYTES}; move large values into the policy's module, or use fewer metrics"
        )
    return text


def _warn_of_risks(workload: Workload, policy: Policy, settings: Settings) -> None:
    if isinstance(policy, Hysteresis) and 0 <= policy.downscale_delay_s < _METRICS_FOLLOW_WITHIN_S:
        warn(
            workload,
            "shortDownscaleDelay",
            f"downscale_delay_s is {policy.downscale_delay_s:g}, but metrics take about {_METRICS_FOLLOW_WITHIN_S} s "
            f"to show a change, so the fleet may go up and down; give at least {_METRICS_FOLLOW_WITHIN_S}",
        )
    signal = SIGNALS.get(settings.load.source)
    if settings.min_capacity == 0 and signal and signal.unit == PERCENT and not signal.of_engine:
        warn(
            workload,
            "utilisationNeverZero",
            f"min_capacity is 0, but an idle replica still uses some {settings.load.source.upper()}, so the last one "
            "may never stop; use Load.in_flight()",
        )


def _warn_of_goal(workload: Workload, subject: ScalingSubject, goal_s: float, first_chunk: bool) -> None:
    longest_s = _LONGEST_STREAM_S if subject.streams and not first_chunk else _LONGEST_REQUEST_S
    if goal_s >= longest_s:
        warn(
            workload,
            "goalAboveTimeLimit",
            f"The goal is {goal_s:g} s, but SageMaker gives up after {longest_s} s, so the fleet would grow only once "
            f"requests fail. If you meant milliseconds, give seconds={goal_s / 1000:g}.",
        )
    if first_chunk and subject.resource and not subject.streams:
        warn(
            workload,
            "firstChunkWithoutStream",
            f"first_chunk is True, but the model of {subject.name!r} is not known to stream. Only calls to "
            "InvokeEndpointWithResponseStream have a first chunk; without those, leave first_chunk out.",
        )
