"""Which alarms bring a part back from zero."""

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.model.parts import STEPS, Part, Scaling
from steadyserve_cli.operate.model.tracking import dimensions_of
from steadyserve_control.spec import waking
from steadyserve_control.spec.metrics import Measure, find_metric


def wake_alarm_name(part: Part) -> str:
    return f"{waking.WAKE_POLICY}/{part.resource_id}"


def wake_alarm(part: Part) -> Json:
    return waking.wake_alarm(part.kind, part.endpoint, part.name) | {
        "AlarmName": wake_alarm_name(part),
        "ActionsEnabled": True,
        "AlarmDescription": f"Wakes {part.label} of {part.endpoint} from zero. Made by `steadyserve scale`.",
    }


def waking_alarms(part: Part, scaling: Scaling) -> list[Json] | None:
    """Return the alarms that can add capacity at zero, or `None` if some could not be read."""
    found = []
    for policy in scaling.policies:
        if any(step["ScalingAdjustment"] > 0 for step in policy.get(STEPS, {}).get("StepAdjustments", [])):
            if policy["PolicyName"] not in scaling.alarms:
                return None
            found += [alarm for alarm in scaling.alarms[policy["PolicyName"]] if _fires_at_zero(alarm, part)]
    return found


def misses_one_request(alarm: Json) -> bool:
    counts_requests = any(alarm.get("MetricName") == rule.waiting for rule in waking.WAKE_RULES.values())
    return counts_requests and not _fires_on_one(alarm)


def _fires_at_zero(alarm: Json, part: Part) -> bool:
    if not alarm.get("ActionsEnabled", True):
        return False
    if "aws/sagemaker" not in alarm.get("Namespace", "").lower():
        return True  # Metric math or another service's metric, which we cannot judge.
    metric = find_metric(part.kind, alarm.get("MetricName", ""))
    if metric is None or metric.measure not in waking.SEEN_AT_ZERO:
        return False
    at_most_one = metric.measure is Measure.BACKLOG_WITHOUT_CAPACITY and alarm.get("Statistic") != "Sum"
    has_data = (alarm["Namespace"], dimensions_of(alarm)) == (metric.namespace, part.dimensions(metric))
    return has_data and (not at_most_one or _fires_on_one(alarm))


def _fires_on_one(alarm: Json) -> bool:
    threshold = alarm.get("Threshold", 0)
    return bool(threshold < 1 if alarm.get("ComparisonOperator") == "GreaterThanThreshold" else threshold <= 1)
