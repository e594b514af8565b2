"""What a tick tells of each workload, and of itself."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from steadyserve_control.loop.health import trouble
from steadyserve_control.loop.ports import Report
from steadyserve_control.loop.workload import Workload
from steadyserve_control.spec import names


def print_line(line: Mapping[str, Any]) -> None:
    print(json.dumps(line), flush=True)


def decision_report(workload: Workload) -> Report:
    record, settings = workload.record, workload.settings
    fields: dict[str, Any] = {"outcome": record.outcome, "reason": record.reason}
    if failures := record.failures.length:
        fields |= {"failures": failures, "failure": record.failures.message}
    extras = {"settings_problem": record.settings_problem, "trouble": trouble(record, settings)}
    fields |= {name: text for name, text in extras.items() if text}
    if settings is None or not workload.counted or record.desired is None:
        return Report(str(workload.key), fields)
    figures = {
        names.LOAD: record.load,
        names.READY: record.ready,
        names.DESIRED: record.desired,
        names.AT_MAXIMUM: int(record.desired >= settings.max_capacity),
        **record.beliefs,
    }
    if settings.share:
        figures[names.HELD_BACK] = record.need.unmet if record.need else 0
    if record.shadow:
        figures |= {names.WOULD_HOLD: record.shadow.desired, names.SAVED: record.shadow.saved_percent}
        fields["saving"] = record.shadow.saving()
    fields |= {"min_capacity": settings.bounds_at(record.time).minimum, "max_capacity": settings.max_capacity}
    metrics = {name: value for name, value in figures.items() if value is not None}
    return Report(str(workload.key), fields, metrics, settings.publish_metrics)


def tick_report(controller: str, workloads: Sequence[Workload], seconds: float) -> Report:
    """Return the counts behind the controller's alarms, with the names of the workloads concerned."""
    running = [workload for workload in workloads if not workload.paused]
    groups = {
        names.FAILING: [one for one in running if one.neglected or trouble(one.record, one.settings)],
        names.CONFLICTING: [one for one in running if one.record.conflict],
        names.DAMAGED: [one for one in workloads if one.record.settings_problem],
    }
    fields = {
        "workloads": len(workloads),
        "seconds": round(seconds, 3),
        "concerned": {name: [str(workload.key) for workload in group] for name, group in groups.items() if group},
    }
    return Report(controller, fields, {name: len(group) for name, group in groups.items()}, publish=True)
