"""A state machine whose definition is written as plain values."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import jsii
from aws_cdk import IResolvable, IStableAnyProducer, Lazy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from steadyserve.nag import acknowledge
from steadyserve.permissions import Permission, grant
from steadyserve.synthesis import StackState
from steadyserve.training.expressions import render

State = dict[str, Any]


class Machine:
    """Exists before its definition does, since that may hold the machine's own tags."""

    def __init__(self, scope: Construct, id: str) -> None:
        self.state_machine = sfn.StateMachine(scope, id, definition_body=sfn.DefinitionBody.from_string("{}"))
        resource = self.state_machine.node.default_child
        assert isinstance(resource, sfn.CfnStateMachine)
        self.resource = resource
        acknowledge(self.state_machine, "SF1", "Step Functions keeps the full history of each run for 90 days.")
        acknowledge(self.state_machine, "SF2", "The steps run one after another, and the history times each.")

    def define(self, states: dict[str, State], permissions: Iterable[Permission]) -> None:
        """It starts at the first of `states`."""
        definition = {"StartAt": next(iter(states)), "States": render(states)}
        self.resource.definition_string = Stack.of(self.resource).to_json_string(definition)
        grant(self.state_machine.role, permissions)

    def starter_role(self, scope: Construct, id: str, service: str) -> iam.Role:
        """A role that lets a service start this machine."""
        role = iam.Role(scope, id, assumed_by=iam.ServicePrincipal(f"{service}.amazonaws.com"))
        grant(role, [self.may_start])
        return role

    @property
    def tags(self) -> IResolvable:
        """Its final tags, with its stack's and all that `Tags.of(...)` adds from above, as a request takes them."""
        return Lazy.any(_RequestTags(self.resource), omit_empty_array=True)

    @property
    def may_start(self) -> Permission:
        return Permission(("states:StartExecution",), (self.state_machine.state_machine_arn,))


@jsii.implements(IStableAnyProducer)
class _RequestTags:
    def __init__(self, resource: sfn.CfnStateMachine) -> None:
        self._resource = resource

    def produce(self) -> list[dict[str, str]]:
        tags = {**self._resource.stack.tags.tag_values(), **self._resource.tags.tag_values()}
        return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]


def task(resource: str, parameters: dict[str, Any], retries: list[State], **fields: Any) -> State:
    return {"Type": "Task", "Resource": resource, "Parameters": parameters, "Retry": retries, **fields}


def retry(errors: Sequence[str], attempts: int) -> State:
    return {"ErrorEquals": list(errors), "IntervalSeconds": 3, "BackoffRate": 2, "MaxAttempts": attempts}


def describe_jobs(stack_state: StackState, kind: str, name: str) -> Permission:
    """Read the `Training` or `Processing` jobs whose names start with `name`."""
    jobs = stack_state.arn("sagemaker", f"{kind.lower()}-job/{name}-*")
    return Permission((f"sagemaker:Describe{kind}Job",), (jobs,), "Each run names its own jobs.")


def run_jobs(stack_state: StackState, kind: str, name: str, role_arn: str) -> list[Permission]:
    """What a `.sync` task needs for those jobs. It tags each one, even if we set no tags."""
    describe = describe_jobs(stack_state, kind, name)
    actions = (f"sagemaker:Create{kind}Job", f"sagemaker:Stop{kind}Job", "sagemaker:AddTags")
    return [
        replace(describe, actions=(*actions, *describe.actions)),
        Permission(("sagemaker:ListTags",), ("*",), "Step Functions documents this resource for its .sync tasks."),
        Permission(
            ("iam:PassRole",),
            (role_arn,),
            condition=("StringEquals", "iam:PassedToService", ("sagemaker.amazonaws.com",)),
        ),
        Permission(
            ("events:DescribeRule", "events:PutRule", "events:PutTargets"),
            (stack_state.arn("events", f"rule/StepFunctionsGetEventsForSageMaker{kind}JobsRule"),),
        ),
    ]
