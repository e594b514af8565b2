"""What is wrong with an endpoint as a whole."""

from steadyserve_cli.operate.diagnosis.autoscaling import diagnose_scaling, idle_gpus
from steadyserve_cli.operate.diagnosis.controllers import controller_state, two_controllers
from steadyserve_cli.operate.diagnosis.findings import ERROR, WARNING, Finding, Found
from steadyserve_cli.operate.model.parts import Endpoint, Part
from steadyserve_cli.operate.model.tracking import (
    tracks_gpus,
)
from steadyserve_control.spec.kinds import UPDATING


def diagnose(endpoint: Endpoint, now: float) -> list[Finding]:
    """Return the findings, errors first. `now` is in Unix seconds."""
    findings = [Finding(*found) for found in _health(endpoint.status, endpoint.failure_reason)]
    if endpoint.config_missing:
        message = f"its config {endpoint.config} was deleted, so AWS cannot patch it; deploy it again"
        findings.append(Finding(ERROR, "config-deleted", message))
    for part in endpoint.parts:
        findings += [Finding(*found, part.label) for found in _state(part, now)] + diagnose_scaling(part)
    return sorted(findings, key=lambda finding: finding.severity != ERROR)


def _health(status: str, reason: str | None) -> Found:
    if status == "InService" and reason:
        yield WARNING, "update-failed", f"the last update failed and was rolled back: {reason}"
    elif status not in ("InService", "Deleting", *UPDATING):
        yield ERROR, "failed", f"the status is {status}: {reason or 'SageMaker gives no reason'}"


def _state(part: Part, now: float) -> Found:
    if part.is_component:
        yield from _health(part.status, part.failure_reason)
    if part.model_missing:
        yield WARNING, "model-deleted", f"its model {part.model} was deleted, so AWS may be unable to patch or grow it"
    if not tracks_gpus(part):
        yield from idle_gpus(part)
    if len(part.writing_controllers) > 1:
        yield ERROR if len(part.running_controllers) > 1 else WARNING, "two-controllers", two_controllers(part)
    for controller in part.controllers:
        for severity, code, message in controller_state(part, controller, now):
            yield severity, code, f"{controller.table}: {message}" if part.other_controllers else message
    if part.activities and part.activities[0]["StatusCode"] in ("Failed", "Unfulfilled"):
        latest = part.activities[0]
        yield (
            WARNING,
            "scaling-failed",
            f"the last scaling failed: {latest.get('StatusMessage', latest['Description'])}",
        )
    low, high = _bounds(part)
    if part.desired is not None and low < high <= part.desired:
        yield WARNING, "at-maximum", f"it is at its maximum of {part.count(high)}, and cannot grow with the load"


def _bounds(part: Part) -> tuple[int, int]:
    if part.scaling:
        return part.scaling.min_capacity, part.scaling.max_capacity
    settings = part.writing_controllers[0].settings if part.writing_controllers else {}
    return settings.get("min_capacity", 0), settings.get("max_capacity", 0)
