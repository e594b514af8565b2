"""Decisions as log lines, as Events on the Deployment, and as metrics."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from steadyserve_control.kubernetes.api import Api
from steadyserve_control.loop.ports import Report
from steadyserve_control.spec import pod
from steadyserve_control.spec.names import DESIRED

_NOT_WORKING = ("failed", "backing_off", "conflict")
# The API server forgets an Event after an hour.
_REPEAT_AFTER_S = 1800
_MAX_MESSAGE = 1000


class PodReporter:
    """Lasts as long as the pod. Another thread reads it, so each change replaces a whole value.

    Attributes:
        is_working: Whether the latest tick could read what it needs, and had the Deployment to itself.
    """

    def __init__(self, api: Api, chart: str, deployment: str, log: Callable[[Mapping[str, Any]], None]) -> None:
        self._api, self._deployment, self._log = api, deployment, log
        self._labels = f'chart="{chart}",deployment="{deployment}"'
        self._of_workload: Mapping[str, float] = {}
        self._of_tick: Mapping[str, float] = {}
        self._resizes = 0
        self._told: tuple[str | None, float] = None, 0
        self.is_working = False

    def workload(self, report: Report, now: float) -> None:
        self._log({"workload": report.subject, **report.fields, **report.metrics})
        outcome = report.fields["outcome"]
        self.is_working = outcome not in _NOT_WORKING
        if outcome == "skipped":  # Another copy has this tick, and tells of it.
            self._of_workload = {}
            return
        self._resizes += outcome == "resized"
        self._of_workload = {**report.metrics, pod.PAUSED: int(outcome == "paused")}
        if outcome == "resized":
            self._add_event("Normal", "Resized", f"to {report.metrics[DESIRED]:g}: {report.fields['reason']}")
        self._tell_condition(report.fields, now)

    def tick(self, report: Report, now: float) -> None:
        self._of_tick = {**report.metrics, pod.LAST_TICK: round(time.time(), 3), pod.RESIZES: self._resizes}

    def failure(self, error: Exception, now: float) -> None:
        """Tell of a tick that could not begin."""
        self.workload(Report(self._deployment, {"outcome": "failed", "reason": f"the tick failed: {error}"}), now)

    def metrics_page(self) -> str:
        lines = []
        for name, value in {**self._of_workload, **self._of_tick}.items():
            metric = pod.metric_name(name)
            kind = "counter" if name == pod.RESIZES else "gauge"
            lines += [f"# TYPE {metric} {kind}\n", f"{metric}{{{self._labels}}} {value}\n"]
        return "".join(lines)

    def _tell_condition(self, fields: Mapping[str, Any], now: float) -> None:
        outcome, trouble = fields["outcome"], fields.get("settings_problem") or fields.get("trouble")
        if outcome == "failed" and trouble and fields.get("failure", "") not in trouble:
            trouble = f"{fields['failure']}; {trouble}"  # The trouble may be older, and no longer the cause.
        if outcome == "paused":
            kind, reason, message = "Normal", "Paused", fields["reason"]
        elif outcome == "conflict":
            kind, reason, message = "Warning", "StandingDown", fields["reason"]
        elif trouble or outcome in _NOT_WORKING:
            kind, reason, message = "Warning", "Failing", trouble or fields["reason"]
        elif outcome == "watching":
            kind, reason, message = "Normal", "Watching", f"{fields['saving']}; {fields['reason']}"
        else:
            kind, reason, message = "Normal", "Scaling", fields["reason"]
        told, told_at = self._told
        is_due = reason != told or (reason != "Scaling" and now - told_at >= _REPEAT_AFTER_S)
        if is_due and self._add_event(kind, reason, message):
            self._told = reason, now

    def _add_event(self, kind: str, reason: str, message: str) -> bool:
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        try:
            # `kubectl describe` finds an object's Events by its uid.
            metadata = self._api.get(f"deployments/{self._deployment}")["metadata"]
            about = {name: metadata[name] for name in ("namespace", "name", "uid")}
            event = {
                "metadata": {"generateName": f"{self._deployment}-"},
                "involvedObject": {"apiVersion": "apps/v1", "kind": "Deployment", **about},
                "type": kind,
                "reason": reason,
                "message": message[:_MAX_MESSAGE],
                "source": {"component": "steadyserve"},
                "firstTimestamp": stamp,
                "lastTimestamp": stamp,
                "count": 1,
            }
            self._api.create("events", event)
        except Exception as error:  # The decision stands, and the log has it.
            self._log({"lost_event": reason, "reason": str(error)})
            return False
        return True
