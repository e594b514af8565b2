"""The parts of a target tracking policy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from aws_cdk import Duration, Token
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk.aws_applicationautoscaling import CfnScalingPolicy

from steadyserve.checks import seconds_of
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.metrics import Metric
from steadyserve_control.spec.signals import SCALE_IN_COOLDOWN_S, SCALE_OUT_COOLDOWN_S

Custom = CfnScalingPolicy.CustomizedMetricSpecificationProperty
_Query = CfnScalingPolicy.TargetTrackingMetricDataQueryProperty

_STATISTICS = ("Average", "Minimum", "Maximum", "SampleCount", "Sum")


class TrackingOptions(TypedDict, total=False):
    """The keywords that every target tracking policy takes, for a program that passes them on."""

    scale_out_cooldown: Duration | None
    scale_in_cooldown: Duration | None
    disable_scale_in: bool


@dataclass(frozen=True)
class _Stat:
    namespace: str
    name: str
    dimensions: dict[str, str]
    statistic: str
    unit: str | None = None

    def alone(self) -> Custom:
        dimensions = [CfnScalingPolicy.MetricDimensionProperty(name=k, value=v) for k, v in self.dimensions.items()]
        return Custom(
            namespace=self.namespace,
            metric_name=self.name,
            dimensions=dimensions or None,
            statistic=self.statistic,
            unit=self.unit,
        )

    def as_input(self, id: str) -> _Query:
        dimensions = [
            CfnScalingPolicy.TargetTrackingMetricDimensionProperty(name=k, value=v) for k, v in self.dimensions.items()
        ]
        metric = CfnScalingPolicy.TargetTrackingMetricProperty(
            namespace=self.namespace, metric_name=self.name, dimensions=dimensions or None
        )
        stat = CfnScalingPolicy.TargetTrackingMetricStatProperty(metric=metric, stat=self.statistic, unit=self.unit)
        return _Query(id=id, metric_stat=stat, return_data=False)


def configuration(
    metric: str | Custom, target: float, options: Mapping[str, Any]
) -> CfnScalingPolicy.TargetTrackingScalingPolicyConfigurationProperty:
    """A policy's settings. A `metric` that is text is one of AWS's predefined types."""
    scale_out, scale_in = options.get("scale_out_cooldown"), options.get("scale_in_cooldown")
    return CfnScalingPolicy.TargetTrackingScalingPolicyConfigurationProperty(
        target_value=target,
        predefined_metric_specification=(
            CfnScalingPolicy.PredefinedMetricSpecificationProperty(predefined_metric_type=metric)
            if isinstance(metric, str)
            else None
        ),
        customized_metric_specification=None if isinstance(metric, str) else metric,
        scale_out_cooldown=SCALE_OUT_COOLDOWN_S if scale_out is None else seconds_of("scale_out_cooldown", scale_out),
        scale_in_cooldown=SCALE_IN_COOLDOWN_S if scale_in is None else seconds_of("scale_in_cooldown", scale_in),
        disable_scale_in=options.get("disable_scale_in") or None,
    )


def published(subject: ScalingSubject, metric: Metric, target: float, share: float = 1) -> tuple[str | Custom, float]:
    """What to track for one of SageMaker's own metrics, and at which value.

    For a metric that has a ceiling, `target` is a percent of the `share` of that ceiling which can be reached.
    """
    average = _Stat(metric.namespace, metric.name, subject.dimensions(metric), "Average", metric.unit)
    tracked = metric.predefined or average.alone()
    parts = subject.devices(metric) if share == 1 else share
    if metric.full is None or (metric.full, parts) == (100, 1):
        return tracked, target
    if not is_token(target) and not is_token(parts):
        return tracked, round(target * parts * metric.full / 100, 9)
    if metric.predefined:
        raise ValueError("percent is a token, which CloudFormation cannot turn into AWS's ratio; give a number")
    # CloudFormation cannot multiply, so CloudWatch divides instead.
    percent = _Query(
        id="share", expression=f"total / {Token.as_string(parts) if is_token(parts) else parts}", return_data=True
    )
    return Custom(metrics=[average.as_input("total"), percent]), target


def from_cloudwatch(metric: cloudwatch.IMetric) -> Custom:
    """A user's metric, or an expression as the list of queries that the service wants."""
    config = metric.to_metric_config()
    if config.metric_stat:
        stat = _stat_of(config.metric_stat)
        if stat.statistic not in _STATISTICS and not is_token(stat.statistic):
            raise ValueError(
                f"metric has the statistic {stat.statistic!r}, which target tracking refuses; "
                f"use one of {', '.join(_STATISTICS)}, or scale_on_steps"
            )
        return stat.alone()
    if config.math_expression is None or "SEARCH(" in config.math_expression.expression:
        raise ValueError("metric is a search, which cannot drive an alarm; name each metric in a MathExpression")
    inputs: dict[str, _Query] = {}
    _gather_inputs(config.math_expression, inputs)
    result_id = "tracked"
    while result_id in inputs:
        result_id += "_"
    result = _Query(id=result_id, expression=config.math_expression.expression, return_data=True)
    return Custom(metrics=[*inputs.values(), result])


def has_own_period(metric: cloudwatch.IMetric) -> bool:
    """Whether the user chose a period: one that is neither the service's minute nor the CDK's default."""
    config = metric.to_metric_config()
    if config.metric_stat:
        return config.metric_stat.period.to_seconds() not in (60, 300)
    return config.math_expression is not None and config.math_expression.period not in (60, 300)


def _gather_inputs(expression: cloudwatch.MetricExpressionConfig, inputs: dict[str, _Query]) -> None:
    # MathExpression has already refused one id for two different metrics.
    for id, metric in expression.using_metrics.items():
        config = metric.to_metric_config()
        if config.metric_stat:
            inputs[id] = _stat_of(config.metric_stat).as_input(id)
        elif config.math_expression:
            _gather_inputs(config.math_expression, inputs)
            inputs[id] = _Query(id=id, expression=config.math_expression.expression, return_data=False)


def _stat_of(config: cloudwatch.MetricStatConfig) -> _Stat:
    if elsewhere := config.account_override or config.region_override:
        raise ValueError(
            f"metric {config.metric_name!r} is read from {elsewhere!r}, and target tracking has no way to say so; "
            "give a metric of the stack's own account and region, without account= or region="
        )
    return _Stat(
        config.namespace,
        config.metric_name,
        {dimension.name: dimension.value for dimension in config.dimensions or []},
        config.statistic,
        _unit_name(config.unit_filter.name if config.unit_filter else None),
    )


def _unit_name(member: str | None) -> str | None:
    """CloudWatch's spelling of a member of the CDK's `Unit`: `COUNT_PER_SECOND` is `Count/Second`."""
    return member and member.replace("_PER_", "/").title()
