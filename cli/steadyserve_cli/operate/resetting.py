"""`reset`: take the autoscaling away and return to a fixed count."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from boto3 import Session

from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.change.edits import check_reaches_zero
from steadyserve_cli.operate.change.planner import Planner
from steadyserve_cli.operate.change.removals import Removals
from steadyserve_cli.operate.change.steps import Change, Step
from steadyserve_cli.operate.model.parts import Endpoint, EndpointError, Part
from steadyserve_cli.operate.model.selection import named_or_all, serving
from steadyserve_cli.operate.polling import Deadline, Progress, silent
from steadyserve_cli.operate.waiting import NO_REASON, POLL_S, watch
from steadyserve_control.aws.sagemaker import resize
from steadyserve_control.loop.ports import BusyError
from steadyserve_control.spec.checks import check_count, check_number
from steadyserve_control.spec.kinds import UPDATING, Kind

# How long a read may still show the count from before an order.
_STALE_READS_S = 60


def reset(
    session: Session,
    endpoint: str,
    *,
    variant: str | None = None,
    component: str | None = None,
    count: int | None = None,
    timeout_s: float = 3600,
    dry_run: bool = False,
    progress: Progress = silent,
) -> Change:
    """Pause the controller, remove targets, policies and schedules, resize, and wait for that.

    `Change.removed` holds what `restore` needs to put the autoscaling back. The account keeps a copy until then.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        variant: Reset only this variant.
        component: Reset only this inference component.
        count: For each part. By default, a variant's initial count. AWS keeps none for a component, so an
            autoscaled one goes to its minimum, but at least 1.
        timeout_s: For all of the waiting together.
        dry_run: Only plan. `Change.apply` then makes the change.
        progress: Gets a line after each look at the endpoint.
    """
    if count is not None:
        check_count("count", count, at_least=0)
    plan = Planner(session, endpoint, variant, component)
    check_number("timeout_s", timeout_s, at_least=0)
    # It starts with the first resize, so that time at a prompt does not count.
    deadline = cache(partial(Deadline, timeout_s))
    resizes = []
    for part in plan.parts:
        plan.set_paused(part, True, remember=True)
        plan.set_scaling(part, None)
        # A host or a shadow is resized only when it is named.
        if variant is None and component is None and not serving([part]):
            continue
        wanted = _wanted_count(part, count)
        # An autoscaler may still move the count before it is stopped, so the right count now is not enough.
        moving = part.scaling or part.running_controllers or part.status in UPDATING
        if wanted is not None and (moving or (part.current, part.desired) != (wanted, wanted)):
            _check_resizable(plan.endpoint, part)
            resizes.append((part, wanted))
            if not part.scaling:
                plan.warn_of_stack(part)
            if wanted == 0:
                plan.change.warn(f"with no autoscaling, no request will wake {part.label} from zero")
    # Shrinking first frees the quota, and the room on shared instances, that growing needs.
    for part, wanted in sorted(resizes, key=lambda resize: resize[1] > (resize[0].desired or 0)):
        resizing = f"resize from {part.desired or 0} to {part.count(wanted)}, and wait"
        description = f"keep it at {part.count(wanted)}" if part.desired == wanted else resizing
        plan.change.steps.append(Step(part.label, description, partial(_resize, plan.account, part, wanted, deadline)))
    plan.change.keep_removed(Removals(plan.account, plan.endpoint), plan.parts, whole=True)
    return plan.change.finish(plan.account, dry_run, progress)


def _wanted_count(part: Part, count: int | None) -> int | None:
    if part.kind is Kind.ADAPTER or part.managed_instances:
        if count is not None:
            raise ValueError(f"the count of {part.label} follows from other components; give --count to those")
        return None
    if count is None:
        return _initial_count(part)
    if count == 0:
        check_reaches_zero(part, "count")
    if part.kind is Kind.SERVERLESS and not (part.desired or part.initial):
        raise ValueError(f"{part.label} is serverless with no provisioned concurrency, so it has no count to set")
    if part.max_concurrency and count > part.max_concurrency:
        raise ValueError(f"count ({count}) is above the maximum concurrency; give at most {part.max_concurrency}")
    return count


def _initial_count(part: Part) -> int | None:
    if part.is_component:
        if part.scaling:
            return max(part.scaling.min_capacity, 1)
        return max(part.controller.deployed.get("min_capacity", 1), 1) if part.controller else None
    if part.initial is None and (part.kind is not Kind.SERVERLESS or part.desired):
        raise ValueError(f"the initial count of {part.label} cannot be read from its endpoint config; give --count")
    return part.initial


def _check_resizable(endpoint: Endpoint, part: Part) -> None:
    for state in (endpoint.status, part.status):
        if state not in ("InService", *UPDATING):
            raise ValueError(
                f"{part.label} cannot be resized while the status is {state}; "
                f"{part.command('scale', '--deregister')} removes just its autoscaling"
            )


def _resize(account: Account, part: Part, count: int, deadline: Callable[[], Deadline], progress: Progress) -> None:
    """Set one count, since SageMaker takes one part at a time, and make sure that it holds."""
    component = part.name if part.is_component else None
    ordered_at, started = None, False
    for seen in watch(account, part.endpoint, component, deadline(), POLL_S, progress):
        (now,) = named_or_all(seen, None if component else part.name, component)
        reason = now.failure_reason or seen.failure_reason or NO_REASON
        if seen.status in UPDATING or now.status in UPDATING:
            started = ordered_at is not None
        elif now.status != "InService":
            raise EndpointError(f"{now.label} is {now.status}: {reason}")
        elif now.desired == count:
            if not now.is_short:
                return
        elif ordered_at is None:
            with suppress(BusyError):  # Another update got there first.
                resize(account.client("sagemaker"), now.workload_key, count, max_concurrency=now.max_concurrency)
                ordered_at = deadline().elapsed_s
                progress(f"ordered {now.count(count)} for {now.name}")
        elif started or deadline().elapsed_s - ordered_at > _STALE_READS_S:
            raise EndpointError(f"{now.label} went back to {now.count(now.desired)} instead of {count}: {reason}")
