"""`pause` and `resume`: for Application Auto Scaling and for the controller alike."""

from dataclasses import replace

from boto3 import Session

from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.change.planner import Planner
from steadyserve_cli.operate.change.steps import Change
from steadyserve_cli.operate.endpoints.autoscalers import read_set_up
from steadyserve_cli.operate.model.parts import SUSPENSIONS, Endpoint, Part
from steadyserve_cli.operate.model.selection import named_or_all, require_autoscaled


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
    account = Account(session)
    found = read_set_up(account, endpoint, component)
    change = Change(found.name)
    for part in _chosen(account, found, variant, component, controller_only):
        planner = Planner(account, found, part, change)
        if scale_in_only and part.running_controllers:
            raise ValueError(
                f"the controller scales {part.label}, and it pauses only as a whole; "
                f"to keep it from shrinking, run {part.command('set', f'min_capacity={part.desired}')}"
            )
        if not scale_in_only:
            planner.set_paused(True)
        if part.running_controllers:
            change.warn("CloudFormation owns the controller, but a deploy does not end its pause; `resume` does")
        if part.scaling and not controller_only:
            flags = {*part.scaling.suspended, "DynamicScalingInSuspended"} if scale_in_only else SUSPENSIONS
            planner.set_scaling(replace(part.scaling, suspended=[flag for flag in SUSPENSIONS if flag in flags]))
        if part.desired == 0 and not scale_in_only and not (controller_only and part.scaling):
            change.warn(f"{part.label} is at zero, and no request will wake it while it is paused")
    return change.finish(account, dry_run)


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
    account = Account(session)
    found = read_set_up(account, endpoint, component)
    change = Change(found.name)
    for part in _chosen(account, found, variant, component, controller_only):
        planner = Planner(account, found, part, change)
        if part.scaling is None:
            planner.set_paused(False)
            continue
        if not controller_only:
            planner.set_scaling(replace(part.scaling, suspended=[]))
        if watchers := [each.table for each in part.controllers if each.observe_only]:
            planner.set_paused(False, tables=watchers)
        if any(controller.paused for controller in part.writing_controllers):
            change.warn(
                f"the controller of {part.label} stays paused, since Application Auto Scaling also holds it; "
                f"run {part.command('scale', '--deregister')} first"
            )
    return change.finish(account, dry_run)


def _chosen(
    account: Account, found: Endpoint, variant: str | None, component: str | None, controller_only: bool
) -> list[Part]:
    parts = require_autoscaled(account, found, named_or_all(found, variant, component))
    if controller_only and not (parts := [part for part in parts if part.controller]):
        raise ValueError(f"no controller scales or watches that part of {found.name}; leave --controller-only out")
    return parts
