"""Finds scaling that the deploy would overwrite, fight, or use to shrink a live fleet."""

from dataclasses import replace

from steadyserve_cli.operate.diagnosis import ERROR, WARNING, diagnose_scaling
from steadyserve_cli.operate.endpoints.containers import with_containers
from steadyserve_cli.operate.endpoints.stacks import target_id
from steadyserve_cli.operate.model.parts import TRACKING, Part, Scaling
from steadyserve_cli.operate.model.tracking import tracks_gpus
from steadyserve_cli.operate.preflight.plan import TARGET, Plan, PlannedScaling
from steadyserve_cli.operate.preflight.scaling_code import scaling_as_code
from steadyserve_cli.operate.preflight.updates import check_state
from steadyserve_control.spec.kinds import canonical

# What synthesis would refuse too, if it knew the imported endpoint's real kind, type and image.
_UNKNOWN_AT_SYNTHESIS = ("burstable", "no-data", "unreachable-target", "mixed-pools")


def check_scaling(plan: Plan) -> None:
    for scaling in plan.scalings:
        if (first := next(each for each in plan.scalings if each.key == scaling.key)) is not scaling:
            fault = f"both {first.resource.label} and {scaling.resource.label} scale it, and would undo each other"
            plan.report(ERROR, "scaled-twice", scaling.label, f"{fault}; keep one")
    for scaling in (*plan.scalings, *plan.watchers):
        with plan.reading(scaling.label):
            _check(plan, scaling)


def _check(plan: Plan, scaling: PlannedScaling) -> None:
    endpoint, part = plan.live_part(scaling)
    imported = not plan.creates(scaling)
    if endpoint:
        check_state(plan, endpoint)
    if part is None:
        if imported:
            there = f"it has {', '.join(each.label for each in endpoint.parts)}" if endpoint else "check its name"
            plan.report(ERROR, "not-found", scaling.label, f"it is imported, but is not in {plan.region}; {there}")
        return
    if scaling in plan.watchers:
        return
    if part.scaling:
        _check_target(plan, scaling, part, part.scaling)
    deployed = {each["PhysicalResourceId"] for each in scaling.resource.stack.deployed.values()}
    for controller in part.running_controllers:
        if controller.parameter not in deployed:
            fault = f"another stack's controller ({controller.table}) scales it, and the two would undo each other"
            fix = f"run {part.command('pause')}, and remove `scale_with` from that stack"
            plan.report(ERROR, "already-scaled", scaling.label, f"{fault}; {fix}")
    if (part.desired or 0) > scaling.max_capacity:
        fault = f"it has {part.count(part.desired)}, and a maximum of {scaling.max_capacity} would shrink it at once"
        # Lowering one's own maximum is an ordinary change.
        severity = WARNING if scaling.resource.physical_id else ERROR
        plan.report(severity, "drops-capacity", scaling.label, f"{fault}; give max_capacity={part.desired} or more")
    if imported and scaling.resource.type == TARGET:
        _check_policies(plan, scaling, part)


def _check_target(plan: Plan, scaling: PlannedScaling, part: Part, live: Scaling) -> None:
    deployed, wanted = scaling.resource.stack.deployed.items(), canonical(target_id(part))
    owner = next((key for key, each in deployed if canonical(each["PhysicalResourceId"]) == wanted), None)
    tracks = scaling.resource.type == TARGET
    if owner and (not tracks or owner == scaling.resource.logical_id):
        return
    if owner:
        message = (
            "its scaling has moved within the stack, so CloudFormation would delete the old target, which is also the "
            "new one; move it back, or deploy once with `auto_scale(..., enabled=False)`"
        )
        plan.report(ERROR, "already-scaled", scaling.label, message)
        return
    names = ", ".join(policy["PolicyName"] for policy in live.policies) or "none"
    bounds = f"{live.min_capacity} to {live.max_capacity}"
    effect = (
        f"The deploy would set the bounds to {scaling.min_capacity} to {scaling.max_capacity}, "
        "and `cdk destroy` would delete those policies"
        if tracks
        else "The controller would stand down for as long as that lasts"
    )
    release = f"remove it from the stack {live.stack}" if live.stack else f"run {part.command('scale', '--deregister')}"
    keep = "put the lines below in the app" if tracks else "keep the bounds below"
    message = (
        f"something else already scales it, from {bounds} (policies: {names}). {effect}. "
        f"To take it over at its present count, {keep}, {release}, and deploy"
    )
    plan.report(ERROR, "already-scaled", scaling.label, message)
    plan.lines[scaling.label] = scaling_as_code(plan.account, part, live)


def _check_policies(plan: Plan, scaling: PlannedScaling, part: Part) -> None:
    policies = []
    for policy in scaling.resource.stack.resources("AWS::ApplicationAutoScaling::ScalingPolicy"):
        if policy.properties.get("ScalingTargetId") == {"Ref": scaling.resource.logical_id} and policy.get(TRACKING):
            configuration = policy.get(TRACKING)
            configuration["TargetValue"] = float(configuration["TargetValue"])
            policies.append({"PolicyName": policy.get("PolicyName"), TRACKING: configuration})
    planned = replace(part, scaling=Scaling(scaling.min_capacity, scaling.max_capacity, policies=policies))
    for finding in diagnose_scaling(with_containers(plan.account, planned) if tracks_gpus(planned) else planned):
        if finding.code in _UNKNOWN_AT_SYNTHESIS:
            live = " on ".join(filter(None, [part.kind.label, ", ".join(part.instance_types)]))
            fault = finding.message.rpartition("; ")[0]  # Its advice is for a policy that is live.
            plan.report(
                ERROR, finding.code, scaling.label, f"{fault}; it is {live}, so change the import or the policy"
            )
