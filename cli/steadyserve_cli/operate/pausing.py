"""`pause` and `resume`: for Application Auto Scaling and for the controller alike."""

from dataclasses import replace

from boto3 import Session

from steadyserve_cli.operate.change.planner import Planner
from steadyserve_cli.operate.change.steps import Change
from steadyserve_cli.operate.model.parts import SUSPENSIONS, Part


def pause(
    session: Session,
    endpoint: str,
    *,
    variant: str | None = None,
    component: str | None = None,
    scale_in_only: bool = False,
    controller_only: bool = False,
    dry_run: bool = False,
) -> Change:
    """Hold the counts where they are, until `resume`. Policies, schedules and settings are kept.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        variant: Pause only this variant.
        component: Pause only this inference component.
        scale_in_only: Let policies still add capacity, and schedules run. The controller cannot do this.
        controller_only: Leave Application Auto Scaling running.
        dry_run: Only plan. `Change.apply` then makes the change.
    """
    if scale_in_only and controller_only:
        raise ValueError("--scale-in-only is for tracking, which --controller-only leaves alone; give one of them")
    plan = Planner(session, endpoint, variant, component)
    for part in _chosen(plan, controller_only):
        if scale_in_only and part.running_controllers:
            raise ValueError(
                f"the controller scales {part.label}, and it pauses only as a whole; "
                f"to keep it from shrinking, run {part.command('set', f'min_capacity={part.desired}')}"
            )
        if not scale_in_only:
            plan.set_paused(part, True)
        if part.running_controllers:
            plan.change.warn("CloudFormation owns the controller, but a deploy does not end its pause; `resume` does")
        if part.scaling and not controller_only:
            flags = {*part.scaling.suspended, "DynamicScalingInSuspended"} if scale_in_only else SUSPENSIONS
            plan.set_scaling(part, replace(part.scaling, suspended=[flag for flag in SUSPENSIONS if flag in flags]))
        if part.desired == 0 and not scale_in_only and not (controller_only and part.scaling):
            plan.change.warn(f"{part.label} is at zero, and no request will wake it while it is paused")
    return plan.change.finish(plan.account, dry_run)


def resume(
    session: Session,
    endpoint: str,
    *,
    variant: str | None = None,
    component: str | None = None,
    controller_only: bool = False,
    dry_run: bool = False,
) -> Change:
    """End a pause, whoever made it. The arguments are those of `pause`."""
    plan = Planner(session, endpoint, variant, component)
    for part in _chosen(plan, controller_only):
        if part.scaling is None:
            plan.set_paused(part, False)
            continue
        if not controller_only:
            plan.set_scaling(part, replace(part.scaling, suspended=[]))
        if watchers := [each.table for each in part.controllers if each.observe_only]:
            plan.set_paused(part, False, tables=watchers)
        if any(controller.paused for controller in part.writing_controllers):
            plan.change.warn(
                f"the controller of {part.label} stays paused, since Application Auto Scaling also holds it; "
                f"run {part.command('scale', '--deregister')} first"
            )
    return plan.change.finish(plan.account, dry_run)


def _chosen(plan: Planner, controller_only: bool) -> list[Part]:
    parts = plan.autoscaled()
    if controller_only and not (parts := [part for part in parts if part.controller]):
        fault = f"no controller scales or watches that part of {plan.endpoint.name}"
        raise ValueError(f"{fault}; leave --controller-only out")
    return parts
