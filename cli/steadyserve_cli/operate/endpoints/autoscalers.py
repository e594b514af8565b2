"""Reads what scales an endpoint, and which stacks own it."""

from contextlib import nullcontext
from dataclasses import replace

from steadyserve_cli.operate.account import AUTOSCALING, Account, Json
from steadyserve_cli.operate.endpoints.descriptions import read_endpoint
from steadyserve_cli.operate.endpoints.stacks import stack_of_endpoint, stack_of_target
from steadyserve_cli.operate.model.parts import ACTION_LISTS, STEPS, SUSPENSIONS, Endpoint, Part, Scaling
from steadyserve_control.aws.autoscaling import scalable_targets, targets_of
from steadyserve_control.operations import WorkloadStatus, find_workloads
from steadyserve_control.spec.kinds import canonical

_DESCRIPTIVE = ("ServiceNamespace", "ResourceId", "ScalableDimension", "CreationTime")


def read_set_up(account: Account, name: str, component: str | None = None, *, partial: bool = False) -> Endpoint:
    """Return the endpoint with its autoscaling. `partial` puts up with gaps that would make a change unsafe."""
    endpoint = read_endpoint(account, name, component)
    workloads: list[WorkloadStatus] = []
    with account.optional("the controller's settings", only_if_denied=not partial):
        workloads = find_workloads(account.session, endpoint.name)
    parts = [_with_controllers(part, workloads) for part in endpoint.parts]
    with account.optional("the autoscaling") if partial else nullcontext():
        targets = scalable_targets(account.client(AUTOSCALING))
        parts = [_with_scaling(account, part, targets) for part in parts]
    return replace(endpoint, parts=parts, stack=stack_of_endpoint(account, endpoint))


def _with_controllers(part: Part, workloads: list[WorkloadStatus]) -> Part:
    # While a construct is renamed, one controller has two parameters for the part.
    by_table = {
        each.table: each for each in workloads if (each.part, canonical(each.name)) == (part.noun, canonical(part.name))
    }
    found = sorted(by_table.values(), key=lambda workload: (workload.observe_only, workload.paused, workload.table))
    return replace(part, controller=found[0], other_controllers=found[1:]) if found else part


def _with_scaling(account: Account, part: Part, targets: list[Json]) -> Part:
    matching = [
        each for each in targets_of(targets, part.resource_id) if each["ScalableDimension"] == part.kind.facts.dimension
    ]
    if not matching:
        return part
    target = matching[0]
    part = replace(part, resource_id=target["ResourceId"])
    policies = _attached(account, part, "describe_scaling_policies", "ScalingPolicies")
    scaling = Scaling(
        min_capacity=target["MinCapacity"],
        max_capacity=target["MaxCapacity"],
        suspended=[flag for flag in SUSPENSIONS if target.get("SuspendedState", {}).get(flag)],
        policies=sorted(policies, key=lambda policy: policy["PolicyName"]),
        schedules=_attached(account, part, "describe_scheduled_actions", "ScheduledActions"),
        alarms=_step_alarms(account, policies),
        stack=stack_of_target(account, part),
    )
    return replace(part, scaling=scaling)


def _attached(account: Account, part: Part, operation: str, key: str) -> list[Json]:
    return [
        {name: value for name, value in item.items() if name not in _DESCRIPTIVE}
        for item in account.every(AUTOSCALING, operation, key, **part.target)
        if item["ResourceId"] == part.resource_id
    ]


def _step_alarms(account: Account, policies: list[Json]) -> dict[str, list[Json]]:
    alarms = {}
    with account.optional("the step policies' alarms", only_if_denied=True):
        for policy in policies:
            if STEPS in policy:
                arn = policy["PolicyARN"]
                found = account.every("cloudwatch", "describe_alarms", "MetricAlarms", ActionPrefix=arn)
                alarms[policy["PolicyName"]] = [
                    alarm for alarm in found if "AlarmName" in alarm and arn in _actions_of(alarm)
                ]
    return alarms


def _actions_of(alarm: Json) -> list[str]:
    return [action for key in ACTION_LISTS for action in alarm.get(key, [])]
