"""Turns a signal, or a metric of the CDK's, into what a target tracking policy follows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from aws_cdk import Duration, Token

from steadyserve.checks import seconds_of
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.metrics import Metric
from steadyserve_control.spec.tracking import (
    COOLDOWN_KEYWORDS,
    CUSTOM,
    Json,
    custom_metric,
    specification,
    target_value,
)

_STATISTICS = ("Average", "Minimum", "Maximum", "SampleCount", "Sum")


class TrackingOptions(TypedDict, total=False):
    """The keywords that every target tracking policy takes, for a program that passes them on."""

    scale_out_cooldown: Duration | None
    scale_in_cooldown: Duration | None
    disable_scale_in: bool


def settings(options: Mapping[str, Any]) -> Json:
    """The cooldowns and the switch among a call's arguments."""
    given = {key: name for key, name in COOLDOWN_KEYWORDS.items() if options[name] is not None}
    cooldowns = {key: seconds_of(name, options[name]) for key, name in given.items()}
    return cooldowns | {"DisableScaleIn": options["disable_scale_in"] or None}


def published(subject: ScalingSubject, metric: Metric, target: float) -> tuple[Json, float]:
    """What to track for one of SageMaker's own metrics, and at which value. With a ceiling, `target` is a percent."""
    tracked, parts = specification(metric, subject.dimensions(metric), metric.unit), subject._busy_parts(metric)
    if metric.full is None or (metric.full, parts) == (100, 1):
        return tracked, target
    if not is_token(target) and not is_token(parts):
        return tracked, target_value(target, parts * metric.full)
    if metric.predefined:
        raise ValueError("percent is a token, which CloudFormation cannot turn into AWS's ratio; give a number")
    # CloudFormation cannot multiply, so CloudWatch divides instead.
    percent = f"total / {Token.as_string(parts) if is_token(parts) else parts}"
    return _math({"total": _as_input(tracked[CUSTOM])}, "share", percent), target


def from_cloudwatch(metric: cloudwatch.IMetric) -> Json:
    """A user's metric, or an expression as the list of queries that the service wants."""
    config = metric.to_metric_config()
    if stat := config.metric_stat:
        if stat.statistic not in _STATISTICS and not is_token(stat.statistic):
            raise ValueError(
                f"metric has the statistic {stat.statistic!r}, which target tracking refuses; "
                f"use one of {', '.join(_STATISTICS)}, or scale_on_steps"
            )
        return {CUSTOM: _custom(stat)}
    if config.math_expression is None or "SEARCH(" in config.math_expression.expression:
        raise ValueError("metric is a search, which cannot drive an alarm; name each metric in a MathExpression")
    inputs, result_id = _inputs(config.math_expression), "tracked"
    while result_id in inputs:
        result_id += "_"
    return _math(inputs, result_id, config.math_expression.expression)


def has_own_period(metric: cloudwatch.IMetric) -> bool:
    """Whether the user chose a period: one that is neither the service's minute nor the CDK's default."""
    config = metric.to_metric_config()
    if config.metric_stat:
        return config.metric_stat.period.to_seconds() not in (60, 300)
    return config.math_expression is not None and config.math_expression.period not in (60, 300)


def _math(inputs: Mapping[str, Json], id: str, expression: str) -> Json:
    queries = [{"Id": name, **query, "ReturnData": False} for name, query in inputs.items()]
    return {CUSTOM: {"Metrics": [*queries, {"Id": id, "Expression": expression, "ReturnData": True}]}}


def _inputs(expression: cloudwatch.MetricExpressionConfig) -> dict[str, Json]:
    # MathExpression has already refused one id for two different metrics.
    inputs = {}
    for id, metric in expression.using_metrics.items():
        config = metric.to_metric_config()
        if config.metric_stat:
            inputs[id] = _as_input(_custom(config.metric_stat))
        elif config.math_expression:
            inputs |= _inputs(config.math_expression) | {id: {"Expression": config.math_expression.expression}}
    return inputs


def _as_input(custom: Json) -> Json:
    metric = {key: custom.get(key) for key in ("Namespace", "MetricName", "Dimensions")}
    return {"MetricStat": {"Metric": metric, "Stat": custom["Statistic"], "Unit": custom.get("Unit")}}


def _custom(config: cloudwatch.MetricStatConfig) -> Json:
    if elsewhere := config.account_override or config.region_override:
        raise ValueError(
            f"metric {config.metric_name!r} is read from {elsewhere!r}, and target tracking has no way to say so; "
            "give a metric of the stack's own account and region, without account= or region="
        )
    dimensions = {dimension.name: dimension.value for dimension in config.dimensions or []}
    # The CDK's COUNT_PER_SECOND is CloudWatch's Count/Second.
    unit = config.unit_filter.name.replace("_PER_", "/").title() if config.unit_filter else None
    return custom_metric(config.namespace, config.metric_name, dimensions, config.statistic, unit)
