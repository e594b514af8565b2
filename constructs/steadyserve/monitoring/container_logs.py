"""How long the containers' logs are kept, and under which key.

SageMaker creates these groups. One owned by the stack would clash with it, and vanish with a failed deployment.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from steadyserve.company.keys import write_encrypted_logs
from steadyserve.company.rules import Rules, retention_days, rules_of
from steadyserve.models.runtime_function import RuntimeFunction
from steadyserve.nag import BASIC_EXECUTION, acknowledge
from steadyserve.permissions import Permission, attach_policy
from steadyserve.services import logs
from steadyserve.subject import ScalingSubject
from steadyserve.synthesis import StackState, added_by, once_per_stack
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.log_groups import component_log_group, endpoint_log_group


def keep_logs(
    scope: Construct,
    units: Mapping[Construct, ScalingSubject],
    retention: logs.RetentionDays | Literal["auto"] | None,
    writers: Sequence[iam.IRole],
) -> None:
    """Configure the groups of one endpoint, at synthesis. `units` gives the scope of each variant or component."""
    rules, stack_state = rules_of(scope), StackState.of(scope)
    first = next(iter(units.values()))
    if retention == "auto":  # An imported endpoint's logs are someone else's.
        retention = (rules.log_retention or logs.RetentionDays.ONE_MONTH) if first.resource else None
    # An imported endpoint's role could not be granted the key, and would lose its logs.
    key = rules.kms_key if first.resource else None
    if not (retention or key):
        return
    groups: list[tuple[Construct, str, IConstruct | None]] = []
    if first.resource or not first.component_name:  # An imported component's endpoint is not part of the import.
        name = first.endpoint_name if rules == Rules() else first.physical_name or first.endpoint_name
        endpoint = scope.node.scopes[-2].node.default_child if first.physical_name else None
        groups.append((scope, endpoint_log_group(name), endpoint))
    for place, each in units.items():
        if each.component_name:
            groups.append((place, component_log_group(each.name), None if is_token(each.name) else each.resource))
    if rules == Rules():
        for place, name, _ in groups:
            _use_the_cdks_function(place, name, retention)
        return
    settings = {
        "Days": str(retention_days(scope, retention) or "forever") if retention else None,
        "KmsKey": key.key_arn if key else None,
    }
    roles = list(dict.fromkeys(writers))
    policies = [attach_policy(scope, "LogKey", roles, [write_encrypted_logs(stack_state, key)])] if key else []
    for place, name, host in groups:
        group = _function(stack_state).custom_resource("LogGroup", "LogGroup", {"Name": name, **settings}, scope=place)
        group.node.add_dependency(*policies)
        if host:
            host.node.add_dependency(group)  # A key covers only the lines that are written after it is set.


@once_per_stack
def _function(stack_state: StackState) -> RuntimeFunction:
    """The CDK's own function takes no VPC, and sets no key."""
    key = rules_of(stack_state.stack).kms_key
    configure = Permission(
        (
            "logs:AssociateKmsKey",
            "logs:CreateLogGroup",
            "logs:DeleteRetentionPolicy",
            "logs:DisassociateKmsKey",
            "logs:PutRetentionPolicy",
        ),
        tuple(
            stack_state.arn("logs", f"log-group:{group('*')}") for group in (endpoint_log_group, component_log_group)
        ),
        "One function serves the log groups of all the stack's endpoints and components.",
    )
    return RuntimeFunction(
        stack_state.stack,
        "SteadyserveLogGroups",
        module="monitoring.runtime.log_group",
        calls=("logs",),
        permissions=[configure, *([Permission(("kms:DescribeKey",), (key.key_arn,))] if key else [])],
    )


def _use_the_cdks_function(scope: Construct, log_group: str, retention: Any) -> None:
    create = partial(logs.LogRetention, scope, "LogRetention", log_group_name=log_group, retention=retention)
    for provider in added_by(StackState.of(scope).stack, create):
        reason = "The CDK's own log retention function, which every log group of the stack shares."
        acknowledge(provider, "IAM5[Resource::*]", reason)
        acknowledge(provider, BASIC_EXECUTION, reason)
