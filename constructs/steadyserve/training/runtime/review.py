"""Decides what the end of a job means. The job's own description counts, not how Step Functions saw it end."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Description = Mapping[str, Any]

_OVER_QUOTA = "SageMaker.ResourceLimitExceededException"
# SageMaker keeps metrics as 32-bit floats, so 0.9 comes back as 0.89999998.
_FLOAT32_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Review:
    """The verdict that the state machine branches on, and what the later steps need."""

    verdict: Literal["passed", "no capacity", "gated", "failed"]
    reason: str = ""
    job: str = ""
    artifact: str = ""
    metrics: dict[str, float] = field(default_factory=dict)


def review(
    kind: str, name: str, job: Description | None, ending: Mapping[str, str], gate: Mapping[str, Any] | None
) -> Review:
    """`job` is `None` if it was never created. `ending` is the error that Step Functions caught, if any."""
    if job is None:
        reason = f"SageMaker refused the job {name}: {ending.get('Cause') or ending.get('Error')}"
        return Review("no capacity" if ending.get("Error") == _OVER_QUOTA else "failed", reason)
    status = job[f"{kind}JobStatus"]
    if status == "InProgress":
        return Review("failed", f"Step Functions lost track of {name}, which is still running: {ending.get('Cause')}")
    if kind == "Processing":
        if status == "Completed":
            return Review("passed", job=name)
        details = [job[key] for key in ("FailureReason", "ExitMessage") if job.get(key)]
        return Review("failed", f"{name} {status.lower()}: {'; '.join(details) or 'by hand, or at max_run'}")
    if status != "Completed":
        reason = f"{name} {status.lower()}: {job.get('FailureReason') or job['SecondaryStatus']}"
        return Review("no capacity" if _lacked_capacity(job) else "failed", reason)
    metrics = final_metrics(job)
    if gate and (objection := _objection(gate, metrics)):
        return Review("gated", f"{name} was not published: {objection}")
    return Review("passed", job=name, artifact=job["ModelArtifacts"]["S3ModelArtifacts"], metrics=metrics)


def final_metrics(job: Description) -> dict[str, float]:
    """The metrics that ended on a number. JSON has no NaN, and no gate lets one through."""
    reported = {item["MetricName"]: item.get("Value", math.nan) for item in job.get("FinalMetricDataList", [])}
    return {name: value for name, value in reported.items() if math.isfinite(value)}


def _lacked_capacity(job: Description) -> bool:
    # A script's own error comes after "AlgorithmError", whatever it says.
    if job.get("FailureReason", "").startswith(("CapacityError", "InsufficientCapacityError")):
        return True
    stages = {transition["Status"] for transition in job.get("SecondaryStatusTransitions", [])}
    if job["SecondaryStatus"] == "MaxWaitTimeExceeded":
        return "Interrupted" in stages or "Training" not in stages
    limit = job["StoppingCondition"].get("MaxPendingTimeInSeconds")
    if limit is None or job["TrainingJobStatus"] != "Stopped" or stages & {"Downloading", "Training"}:
        return False
    waited = job.get("TrainingEndTime", job["LastModifiedTime"]) - job["CreationTime"]
    return bool(waited.total_seconds() >= limit)


def _objection(gate: Mapping[str, Any], metrics: Mapping[str, float]) -> str | None:
    name = gate["metric"]
    if name not in metrics:
        return f"it reported no number for {name}; print a line that matches its entry in metric_definitions"
    value = metrics[name]
    for bound, sign in (("at_least", 1), ("at_most", -1)):
        limit = gate.get(bound)
        if (
            limit is not None
            and sign * (value - limit) < 0
            and not math.isclose(value, limit, rel_tol=_FLOAT32_TOLERANCE)
        ):
            return f"{name} is {value:.7g}, and the gate needs {bound.replace('_', ' ')} {limit}"
    return None
