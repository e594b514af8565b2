"""Tells a topic that an endpoint has failed, or that a change to it was rolled back. No metric shows either."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from aws_cdk import CfnResource
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.monitoring.notifications import Notifier
from steadyserve.services import events
from steadyserve.subject import ScalingSubject
from steadyserve.synthesis import StackState, once_per_stack

# An event spells a status as IN_SERVICE where the API has InService. AWS shows no event of these, so both are listed.
_BAD_STATUSES = (
    "FAILED",
    "OUT_OF_SERVICE",
    "ROLLING_BACK",
    "UPDATE_ROLLBACK_FAILED",
    "Failed",
    "OutOfService",
    "RollingBack",
    "UpdateRollbackFailed",
)
_ROOM_FOR_IDS = 1500  # Of the 2,048 characters in a pattern.
MAX_RESOURCES = 500
_SHARED_RESOURCES = 3  # The rules' role and its policy, and the CDK's metadata.


def watch_failures(
    scope: Construct, notifier: Notifier, subject: ScalingSubject, resources: Sequence[CfnResource]
) -> None:
    """Ask for an endpoint's rules. They come last, so that they cannot take a stack past its limit of resources."""
    stack_state = StackState.of(scope)
    stack, rules = stack_state.stack, _wanted_rules(stack_state)

    def ask(id: str, source: str, detail_type: str, detail: dict[str, Any], description: str) -> None:
        pattern = {"source": [source], "detail-type": [detail_type], "detail": detail}
        rules.append(partial(_rule, scope, id, notifier, pattern, description))

    # With the plain name, the rule need not wait for the endpoint, and sees its first start fail.
    name = subject.physical_name or subject.endpoint_name
    status = {
        "EndpointName": [name if subject.resource else {"equals-ignore-case": name}],
        "EndpointStatus": list(_BAD_STATUSES),
    }
    description = "The endpoint has failed, or is rolling back."
    ask("Status", "aws.sagemaker", "SageMaker Endpoint State Change", status, description)

    # SageMaker may undo an update with no status but `Updating`. CloudFormation then reports a failure.
    ids = dict.fromkeys(stack.resolve(resource.logical_id) for resource in resources if resource.stack is stack)
    description = "A deployment of the endpoint was rolled back."
    for index, group in enumerate(_in_groups(ids)):
        failed = {
            "stack-id": [stack.stack_id],
            "logical-resource-id": group,
            "status-details": {"status": ["CREATE_FAILED", "UPDATE_FAILED"]},
        }
        id = f"Deployments{index or ''}"
        ask(id, "aws.cloudformation", "CloudFormation Resource Status Change", failed, description)


@once_per_stack
def _wanted_rules(stack_state: StackState) -> list[Callable[[], None]]:
    """What creates each rule of a stack. It gets all of them or none."""
    rules: list[Callable[[], None]] = []
    stack_state.when_complete(lambda: _add_rules(stack_state, rules))
    return rules


def _add_rules(stack_state: StackState, rules: Sequence[Callable[[], None]]) -> None:
    if not _has_room(stack_state, _SHARED_RESOURCES + len(rules)):
        warn(
            stack_state.stack,
            "noRoomForFailureEvents",
            "monitor() will not tell of rollbacks or failed endpoints, since the event rules for that would take this "
            "stack past CloudFormation's limit of resources. Move endpoints to another stack, or pass "
            "failure_events=False.",
        )
        return
    for create in rules:
        create()


def _has_room(stack_state: StackState, needed: int) -> bool:
    stack = stack_state.stack
    given = stack.node.try_get_context("@aws-cdk/core:stackResourceLimit")
    limit = MAX_RESOURCES if given is None else int(given)
    resources = [each for each in stack.node.find_all() if isinstance(each, CfnResource)]
    if not limit or len(resources) + needed <= limit:
        return True
    return sum(each.stack is stack for each in resources) + needed <= limit  # Nested stacks have limits of their own.


def _in_groups(ids: Iterable[str]) -> Iterator[list[str]]:
    group: list[str] = []
    for id in ids:
        if len(str([*group, id])) > _ROOM_FOR_IDS:
            yield group
            group = []
        group.append(id)
    if group:
        yield group


def _rule(scope: Construct, id: str, notifier: Notifier, pattern: dict[str, Any], description: str) -> None:
    # The event goes out whole: EventBridge does not escape what it puts into a message, and reasons hold quotes.
    role = notifier.role_for_events()
    target = events.CfnRule.TargetProperty(id="Topic", arn=notifier.topic.topic_arn, role_arn=role.role_arn)
    rule = events.CfnRule(scope, id, description=description, event_pattern=pattern, targets=[target])
    rule.node.add_dependency(role)
