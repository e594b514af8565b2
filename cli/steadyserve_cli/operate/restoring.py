"""`scale --restore`: put back the autoscaling that a command removed."""

from dataclasses import replace
from typing import Literal

from boto3 import Session

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.change.planner import Planner
from steadyserve_cli.operate.change.portable import is_over
from steadyserve_cli.operate.change.removals import REMOVED_FORMAT, Keeping, Removals
from steadyserve_cli.operate.change.steps import Change
from steadyserve_cli.operate.model.parts import Endpoint, Scaling
from steadyserve_cli.operate.model.selection import named_or_all
from steadyserve_control.spec.checks import check_range
from steadyserve_control.spec.kinds import canonical

_HOW = "give what `reset` or `scale` printed, unchanged"


def restore(session: Session, endpoint: str, removed: Json | Literal["last"], *, dry_run: bool = False) -> Change:
    """Make the autoscaling what it was before a change. The count then follows from the bounds and the load.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        removed: That change's `removed`, or the whole of its `--json` output. `"last"` takes the kept copy of what
            was last removed from each part.
        dry_run: Only plan. `Change.apply` then makes the change.
    """
    given = None if removed == "last" else _parse(removed)
    plan = Planner(session, endpoint)
    found, removals = plan.endpoint, Removals(plan.account, plan.endpoint)
    name, parts = given or (found.name, _last(removals, found))
    if canonical(name) != canonical(found.name):
        raise ValueError(f"that autoscaling belongs to {name}, and its metrics would not fit {found.name}")
    for key, saved in parts.items():
        try:
            _plan(plan, key, saved)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"the saved autoscaling of {key} is damaged ({error}); {_HOW}") from error
    # A file may hold less than the kept copy, which is then still needed.
    kept = removals.saved()
    restored = {key: saved for key, saved in parts.items() if kept.get(key) == saved}
    plan.change.keeping = Keeping(removals, restored, lambda: removals.forget(restored))
    return plan.change.finish(plan.account, dry_run)


def _last(removals: Removals, endpoint: Endpoint) -> Json:
    present = {part.key for part in endpoint.parts}
    if parts := {key: saved for key, saved in removals.saved().items() if key in present}:
        return parts
    raise ValueError(f"no removed autoscaling is kept for {endpoint.name}; it was restored already, or never removed")


def _parse(document: object) -> tuple[str, Json]:
    match document:
        case {"removed": None}:
            raise ValueError("that change removed no autoscaling, so there is nothing to restore")
        case {"removed": inner}:
            return _parse(inner)
        case {"format": version} if version != REMOVED_FORMAT:
            raise ValueError(f"the saved autoscaling has format {version!r}, not {REMOVED_FORMAT}; upgrade steadyserve")
        case {"format": _, "endpoint": str(name), "parts": dict(parts)}:
            return name, parts
    raise ValueError(f"that is not saved autoscaling; {_HOW}")


def _plan(plan: Planner, key: str, saved: Json) -> None:
    noun, _, name = key.partition("/")
    (part,) = named_or_all(plan.endpoint, *((None, name) if noun == "component" else (name, None)))
    if "scaling" in saved:
        scaling = Scaling(**saved["scaling"])
        check_range("min_capacity", scaling.min_capacity, "max_capacity", scaling.max_capacity)
        over = [schedule for schedule in scaling.schedules if is_over(schedule)]
        for schedule in over:
            name = schedule["ScheduledActionName"]
            plan.change.warn(f"the time of the schedule {name} has passed, so it is left out")
        plan.set_scaling(part, replace(scaling, schedules=[each for each in scaling.schedules if each not in over]))
    if saved.get("resume_controller"):
        plan.set_paused(part, False, tables=saved.get("resume_tables"))
