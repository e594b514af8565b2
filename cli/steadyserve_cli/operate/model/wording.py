"""Policies, schedules and durations in words, the same in `status` as in a planned change."""

import re

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.model.parts import STEPS, SUSPENSIONS, TRACKING, Endpoint, Part
from steadyserve_cli.operate.model.tracking import full_scale, metric_name_of, metric_of, signal_of
from steadyserve_control.operations import WorkloadStatus
from steadyserve_control.spec.signals import SIGNALS

_COMPARISONS = {
    "GreaterThanOrEqualToThreshold": ">=",
    "GreaterThanThreshold": ">",
    "LessThanThreshold": "<",
    "LessThanOrEqualToThreshold": "<=",
}
AWS_COOLDOWN_S = 300


def number(value: float) -> str:
    return f"{value:.10g}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def controller_name(part: Part, controller: WorkloadStatus) -> str:
    """A controller is known by its table, whose name starts with its stack's."""
    return f"the controller {controller.table}" if part.other_controllers else "the controller"


def state_in_words(endpoint: Endpoint) -> str:
    words = [f"{endpoint.status} to config {endpoint.pending_config}" if endpoint.pending_config else endpoint.status]
    for part in endpoint.parts:
        if part.is_short:
            words.append(f"{part.name} {part.current or 0} -> {part.count(part.desired)}")
        elif part.is_component and part.status != "InService":
            words.append(f"{part.name} {part.status}")
    return ", ".join(words)


def cause_in_words(activity: Json) -> str:
    """AWS's own text names the alarm too, which takes up two lines."""
    _, triggered, policy = activity["Cause"].partition(" triggered policy ")
    return f"Policy {policy}." if triggered else f"Cause: {activity['Cause']}"


def count_ordered(activity: Json) -> int | None:
    """An activity gives its count only in words, such as `Setting desired instance count to 3.`"""
    match = re.match(r"Setting desired .* to (\d+)", activity["Description"])
    return int(match[1]) if match else None


def suspensions(flags: list[str]) -> str:
    return ", ".join(SUSPENSIONS[flag] for flag in flags)


def policy_in_words(policy: Json, part: Part, alarms: list[Json] | None = None) -> str:
    if TRACKING in policy:
        return f"{_target(policy, part)}, {_pace(policy[TRACKING])}"
    if STEPS in policy:
        triggers = f" when {' or '.join(map(_trigger, alarms))}" if alarms else ""
        return _steps(policy[STEPS]) + triggers
    return str(policy["PolicyType"])


def difference(old: str, new: str) -> str:
    """Return how one policy's words became another's, without the cooldowns if they are the same."""
    if old == new:
        return f"so that it really is {new}"
    (old_aim, _, old_pace), (new_aim, _, new_pace) = old.partition(", cooldown"), new.partition(", cooldown")
    return f"from {old_aim} to {new_aim}" if old_pace == new_pace else f"from {old} to {new}"


def schedule_in_words(schedule: Json) -> str:
    action = schedule.get("ScalableTargetAction", {})
    bounds = [f"{key[:3].lower()} {action[key]}" for key in ("MinCapacity", "MaxCapacity") if key in action]
    return f"{', '.join(bounds)} at {schedule['Schedule']} {schedule.get('Timezone', 'UTC')}"


def _target(policy: Json, part: Part) -> str:
    metric, signal, target = metric_of(policy, part), signal_of(policy), policy[TRACKING]["TargetValue"]
    if metric and signal and metric.full is None:
        return f"{number(target)} {SIGNALS[signal].unit} per {part.kind.facts.unit[0]}"
    full = full_scale(metric, part) if metric else None
    if not signal or not full:
        return f"{metric_name_of(policy)} at {number(target)}"
    used = " ".join(word.upper() if word.endswith("pu") else word for word in signal.split("_"))
    reading = "" if full == 100 else f" ({number(target)} of {number(full)})"
    return f"{used} at {number(round(100 * target / full, 1))}%{reading}"


def _pace(configuration: Json) -> str:
    out, in_ = (configuration.get(key, AWS_COOLDOWN_S) for key in ("ScaleOutCooldown", "ScaleInCooldown"))
    return f"cooldown {out} s out, " + ("never scales in" if configuration.get("DisableScaleIn") else f"{in_} s in")


def _steps(configuration: Json) -> str:
    form = {"ExactCapacity": "to {}", "PercentChangeInCapacity": "{:+}%"}.get(
        configuration.get("AdjustmentType", ""), "{:+}"
    )
    steps = configuration.get("StepAdjustments", [])
    return "step " + ", ".join(form.format(step["ScalingAdjustment"]) for step in steps)


def _trigger(alarm: Json) -> str:
    if not {"MetricName", "Threshold"} <= alarm.keys() or alarm.get("ComparisonOperator") not in _COMPARISONS:
        return f"the alarm {alarm['AlarmName']} fires"
    return f"{alarm['MetricName']} {_COMPARISONS[alarm['ComparisonOperator']]} {number(alarm['Threshold'])}"
