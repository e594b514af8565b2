"""Writes live autoscaling as the calls that would declare it. Text from the account goes in only as literals."""

import json
import re
from collections.abc import Iterator
from functools import partial

from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.change.portable import is_over, portable
from steadyserve_cli.operate.model.parts import STEPS, TRACKING, Part, Scaling
from steadyserve_cli.operate.model.tracking import dimensions_of, full_scale, metric_of, signal_for, why_no_data
from steadyserve_cli.operate.model.waking import waking_alarms
from steadyserve_cli.operate.model.wording import AWS_COOLDOWN_S, number, suspensions
from steadyserve_control.spec.signals import POLICY_PREFIX, SIGNALS, judge_percent
from steadyserve_control.spec.tracking import COOLDOWN_KEYWORDS, CUSTOM, NEW_POLICY, target_keyword
from steadyserve_control.spec.waking import SEEN_AT_ZERO

_IMPORTS = {
    "datetime.": "from datetime import datetime",
    "Duration.": "from aws_cdk import Duration",
    "appscaling.": "from aws_cdk import aws_applicationautoscaling as appscaling",
    "cloudwatch.": "from aws_cdk import aws_cloudwatch as cloudwatch",
}


class _Code(str):
    """Text that is Python already."""


def scaling_as_code(account: Account, part: Part, live: Scaling) -> list[str]:
    """Return lines for an app in which `endpoint`, or `component`, is the imported part."""
    scaling = portable(account, live)
    subject = "component" if part.is_component else "endpoint"
    bounds = _call(f"{subject}.auto_scale", min_capacity=scaling.min_capacity, max_capacity=scaling.max_capacity)
    lines = [f"scaling = {bounds}", *_policies(part, scaling)]
    lines += [_schedule(schedule) for schedule in scaling.schedules if not is_over(schedule)]
    imports = [line for prefix, line in _IMPORTS.items() if any(prefix in each for each in lines)]
    return [*imports, *_notes(part, scaling), *lines]


def _notes(part: Part, scaling: Scaling) -> Iterator[str]:
    if part.is_component:
        call = _call(
            "InferenceComponent.from_component_name", _Code("self"), "Component", part.name, endpoint_name=part.endpoint
        )
        yield f"# Import it with component = {call}."
    elif part.instance_type:
        yield f"# Import it with variant_name={_literal(part.name)}, instance_type={_literal(part.instance_type)}."
    if scaling.schedules:
        yield "# A schedule may have moved these bounds from the ones that were first given."
    if scaling.suspended:
        yield f"# Paused now, and running after the deploy: {suspensions(scaling.suspended)}."


def _policies(part: Part, scaling: Scaling) -> Iterator[str]:
    # With a minimum of 0, auto_scale adds what wakes the part.
    waking = (waking_alarms(part, scaling) or []) if scaling.min_capacity == 0 else []
    for policy in scaling.policies:
        alarms = scaling.alarms.get(policy["PolicyName"], [])
        wakes = alarms and all(alarm in waking and alarm.get("MetricName") in SEEN_AT_ZERO for alarm in alarms)
        if wakes and [step["ScalingAdjustment"] for step in policy[STEPS]["StepAdjustments"]] == [1]:
            continue
        line = _tracking(part, policy) if TRACKING in policy else _steps(policy, alarms) if STEPS in policy else None
        yield line or f"# No call matches the policy {_literal(policy['PolicyName'])}; `status --json` shows it."


def _tracking(part: Part, policy: Json) -> str | None:
    configuration, metric = policy[TRACKING], metric_of(policy, part)
    target, custom = configuration["TargetValue"], configuration.get(CUSTOM)
    options: Json = {
        keyword: _seconds(seconds)
        for key, keyword in COOLDOWN_KEYWORDS.items()
        if (seconds := configuration.get(key, AWS_COOLDOWN_S)) != NEW_POLICY[key]
    }
    options["disable_scale_in"] = configuration.get("DisableScaleIn") or None
    if metric and not why_no_data(policy, part):
        signal, full = str(signal_for(metric)), full_scale(metric, part)
        usual = metric.statistic, part.dimensions(metric)
        is_usual = not custom or (custom["Statistic"], dimensions_of(custom)) == usual
        if is_usual and SIGNALS[signal].tracked_metric(part.kind) == metric:
            value = 100 * target / full if full else target
            if metric.full is None or (full and not judge_percent("percent", value)):
                return _call(f"scaling.scale_on_{signal}", **{target_keyword(signal): value}, **options)
    if not custom:
        return None
    return _call("scaling.scale_on_metric", _id(policy), metric=_metric(custom), target=target, **options)


def _steps(policy: Json, alarms: list[Json]) -> str | None:
    """The CDK makes its own alarm, at the edge of the steps. So they must be on one side, and end open."""
    configuration = policy[STEPS]
    kind = configuration.get("AdjustmentType", "ChangeInCapacity")
    if len(alarms) != 1 or kind == "ExactCapacity" or "Threshold" not in (alarm := alarms[0]):
        return None
    threshold, high = alarm["Threshold"], alarm["ComparisonOperator"].startswith("Greater")
    near, far = ("lower", "upper") if high else ("upper", "lower")
    steps = []
    for step in configuration["StepAdjustments"]:
        offsets = {side: step.get(f"MetricInterval{side.title()}Bound") for side in ("lower", "upper")}
        offsets[near] = offsets[near] or 0
        if step["ScalingAdjustment"]:
            edges = {side: None if offset is None else threshold + offset for side, offset in offsets.items()}
            steps.append(edges | {"change": step["ScalingAdjustment"]})
    if all(step[far] is not None for step in steps) or not alarm.get("AlarmActions"):
        return None
    by_percent = _Code("appscaling.AdjustmentType.PERCENT_CHANGE_IN_CAPACITY")
    return _call(
        "scaling.scale_on_steps",
        _id(policy),
        metric=_metric(alarm),
        steps=[_call("appscaling.ScalingInterval", **step) for step in steps],
        adjustment_type=None if kind == "ChangeInCapacity" else by_percent,
        cooldown=_seconds(configuration.get("Cooldown")),
        evaluation_periods=alarm["EvaluationPeriods"],
        datapoints_to_alarm=alarm.get("DatapointsToAlarm"),
        min_adjustment_magnitude=configuration.get("MinAdjustmentMagnitude"),
    )


def _schedule(schedule: Json) -> str:
    action = schedule.get("ScalableTargetAction", {})
    return _call(
        "scaling.scale_on_schedule",
        schedule["ScheduledActionName"],
        schedule=schedule["Schedule"],
        min_capacity=action.get("MinCapacity"),
        max_capacity=action.get("MaxCapacity"),
        time_zone=schedule.get("Timezone"),
        start_time=_converted("datetime.fromisoformat", schedule.get("StartTime")),
        end_time=_converted("datetime.fromisoformat", schedule.get("EndTime")),
    )


def _metric(source: Json) -> _Code:
    """A tracking policy, an alarm and a query's `MetricStat` name a metric in nearly the same words."""
    if queries := source.get("Metrics"):
        return _expression(queries)
    metric, unit = source.get("Metric", source), source.get("Unit")
    return _call(
        "cloudwatch.Metric",
        namespace=metric["Namespace"],
        metric_name=metric["MetricName"],
        dimensions_map=dimensions_of(metric) or None,
        statistic=source.get("Stat") or source.get("ExtendedStatistic") or source["Statistic"],
        unit=unit and _Code("cloudwatch.Unit." + re.sub(r"\W", "", unit.upper().replace("/", "_PER_"))),
        period=_seconds(source.get("Period")),
    )


def _expression(queries: list[Json], query: Json | None = None) -> _Code:
    query = query or next(each for each in queries if each.get("ReturnData", True))
    periods = [each["MetricStat"]["Period"] for each in queries if "Period" in each.get("MetricStat", {})]
    if stat := query.get("MetricStat"):
        return _metric(stat)
    others = [each for each in queries if each is not query]
    words = re.findall(r"\w+", query["Expression"])
    used = {each["Id"]: _expression(others, each) for each in others if each["Id"] in words or "METRICS" in words}
    period = _seconds(max(periods, default=None))
    return _call("cloudwatch.MathExpression", expression=query["Expression"], using_metrics=used, period=period)


def _id(policy: Json) -> str:
    return str(policy["PolicyName"]).removeprefix(POLICY_PREFIX)


def _converted(function: str, value: object) -> _Code | None:
    return None if value is None else _call(function, value)


_seconds = partial(_converted, "Duration.seconds")


def _call(function: str, /, *arguments: object, **keywords: object) -> _Code:
    named = [f"{name}={_literal(value)}" for name, value in keywords.items() if value is not None]
    return _Code(f"{function}({', '.join([*map(_literal, arguments), *named])})")


def _literal(value: object) -> str:
    match value:
        case _Code():
            return value
        case str():
            return json.dumps(value) if value.isascii() else repr(value)
        case float():
            return number(value)
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case dict():
            return "{" + ", ".join(f"{_literal(key)}: {_literal(each)}" for key, each in value.items()) + "}"
    return repr(value)
