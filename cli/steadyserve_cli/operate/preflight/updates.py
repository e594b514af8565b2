"""Finds updates that SageMaker would refuse, and those that would replace an endpoint."""

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.diagnosis import ERROR, WARNING
from steadyserve_cli.operate.endpoints.descriptions import endpoint_name
from steadyserve_cli.operate.model.parts import Endpoint, Part
from steadyserve_cli.operate.model.wording import state_in_words
from steadyserve_cli.operate.preflight.plan import Plan, PlannedEndpoint, types_of
from steadyserve_cli.operate.preflight.templates import (
    COMPONENT,
    ENDPOINT,
    NESTED_STACK,
    Resource,
    Stack,
    deployed_resources,
    name_in,
)
from steadyserve_control.spec.kinds import Kind, canonical

_DETACH_FIRST = "deploy once with `auto_scale(..., enabled=False)` and nothing else changed, and then deploy this"


def check_updates(plan: Plan) -> None:
    for stack in plan.stacks:
        with plan.reading(f"the deployed stack {stack.path}"):
            _check_stack(plan, stack)
    for planned in plan.endpoints:
        with plan.reading(planned.label):
            if live := plan.live(planned.name):
                check_state(plan, live)
                _check_endpoint(plan, planned, live)


def check_state(plan: Plan, live: Endpoint) -> None:
    about = f"endpoint {live.name}"
    if live.busy or live.status == "Deleting":
        fix = f"`steadyserve wait {live.name}` returns once it has settled"
        plan.report(ERROR, "updating", about, f"it is busy ({state_in_words(live)}), and takes no change now; {fix}")
    elif live.status == "Failed":
        fix = "SageMaker can only delete it, so give the endpoint a new name"
        plan.report(ERROR, "failed", about, f"it has failed ({live.failure_reason or 'no reason given'}); {fix}")
    elif live.status != "InService":
        plan.report(WARNING, "failed", about, f"it is {live.status}: {live.failure_reason or 'no reason given'}")


def _check_stack(plan: Plan, stack: Stack) -> None:
    status = stack.description.get("StackStatus", "")
    serves = stack in [each.resource.stack for each in plan.endpoints] + [each.resource.stack for each in plan.scalings]
    if serves and status.endswith("_IN_PROGRESS") and status != "REVIEW_IN_PROGRESS":
        plan.report(ERROR, "updating", f"stack {stack.path}", f"it is {status}; wait until that has ended")
    kept = {resource.logical_id: resource for resource in stack.resources(ENDPOINT, COMPONENT, NESTED_STACK)}
    _check_removals(plan, stack.deployed, kept)


def _check_removals(plan: Plan, deployed: dict[str, Json], kept: dict[str, Resource]) -> None:
    for logical_id, each in deployed.items():
        kind, physical_id, resource = each["ResourceType"], each["PhysicalResourceId"], kept.get(logical_id)
        if kind == NESTED_STACK and resource is None:
            _check_removals(plan, deployed_resources(plan.account, physical_id), kept={})
        elif kind not in (ENDPOINT, COMPONENT) or (
            resource and canonical(resource.name) == canonical(name_in(physical_id))
        ):
            continue
        elif kind == COMPONENT:
            fate = f"replaces it with {resource.name}" if resource else "deletes it"
            message = f"the deploy {fate}, and callers that name it will fail; move them first"
            plan.report(WARNING, "replaces-component", f"component {name_in(physical_id)}", message)
        elif resource:
            _report_replacement(plan, endpoint_name(physical_id), resource.name)
        else:
            _check_dropped_endpoint(plan, endpoint_name(physical_id), logical_id)


def _check_dropped_endpoint(plan: Plan, name: str, logical_id: str) -> None:
    if plan.planned(name):
        message = (
            "its construct has moved, so CloudFormation would create it again under a name that is taken, and fail; "
            f'move it back, or keep its id with `endpoint.resource.override_logical_id("{logical_id}")`'
        )
        plan.report(ERROR, "replaces-endpoint", f"endpoint {name}", message)
    elif new := [each.name for each in plan.endpoints if not each.resource.physical_id]:
        _report_replacement(plan, name, " or ".join(new), logical_id)
    else:
        message = "the app no longer has it, so the deploy deletes it, unless its removal policy retains it"
        plan.report(WARNING, "deletes-endpoint", f"endpoint {name}", message)


def _report_replacement(plan: Plan, old: str, new: str, logical_id: str | None = None) -> None:
    keep_id = f', and `endpoint.resource.override_logical_id("{logical_id}")`' if logical_id else ""
    message = (
        f"the deploy deletes it and creates {new}, at its initial count, so callers of the old name will fail; "
        f'to keep it, give `endpoint_name="{old}"`{keep_id}; if you mean it, pass `--allow replaces-endpoint`'
    )
    plan.report(ERROR, "replaces-endpoint", f"endpoint {old}", message)


def _check_endpoint(plan: Plan, planned: PlannedEndpoint, live: Endpoint) -> None:
    variants = [part for part in live.parts if not part.is_component]
    if canonical(endpoint_name(planned.resource.physical_id or "")) != canonical(live.name):
        if not any(each.code == "replaces-endpoint" and each.part == f"endpoint {live.name}" for each in plan.findings):
            owner = f"the stack {live.stack}" if live.stack else "something else"
            fix = "give another endpoint_name, or scale that one through `Endpoint.from_endpoint_name`"
            plan.report(ERROR, "name-taken", planned.label, f"{owner} has an endpoint of this name already; {fix}")
        return
    to_serverless = any("ServerlessConfig" in variant for variant in planned.variants.values())
    if to_serverless and any(part.kind is not Kind.SERVERLESS for part in variants):
        message = "an endpoint on instances cannot become serverless; give it a new name, and move its callers"
        plan.report(ERROR, "to-serverless", planned.label, message)
        return
    for part in variants:
        if part.scaling:
            _check_tracked(plan, planned, part)


def _check_tracked(plan: Plan, planned: PlannedEndpoint, part: Part) -> None:
    """Dropping the target in the same deploy does not help: CloudFormation deletes last."""
    about = f"{planned.label}, {part.label}"
    deployed = (each["PhysicalResourceId"] for stack in plan.stacks for each in stack.deployed.values())
    ours = any(physical_id.startswith(f"{part.resource_id}|") for physical_id in deployed)
    fix = _DETACH_FIRST if ours else f"first remove the target, with {part.command('scale', '--deregister')}"
    if part.name not in planned.variants:
        fault = "SageMaker refuses to remove or rename a variant while it is a scalable target"
        plan.report(ERROR, "tracked-variant", about, f"{fault}; {fix}")
        return
    old, new = part.instance_types, types_of(planned.variants[part.name])
    change = f"from {', '.join(old) or 'serverless'} to {', '.join(new)}"
    if not old and part.kind is not Kind.SERVERLESS:
        plan.account.note_unread(f"the instance type of {about}", "its endpoint config is gone, or may not be read")
    elif old[:1] != new[:1]:
        fault = f"SageMaker refuses to change the instance type ({change}) while it is a scalable target"
        plan.report(ERROR, "tracked-variant", about, f"{fault}; {fix}")
    elif old != new:
        fault = f"SageMaker may refuse to change the pools ({change}) while it is a scalable target"
        plan.report(WARNING, "tracked-variant", about, f"{fault}; to be safe, {fix}")
