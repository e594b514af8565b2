"""The running count. SageMaker publishes none, but it is the total of a metric over its value for each replica."""

from __future__ import annotations

from aws_cdk import Duration

from steadyserve.monitoring.metrics import metric_of
from steadyserve.scaling.scaling import Scaling
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import Measure, load_measures


def running_count(subject: ScalingSubject) -> cloudwatch.MathExpression:
    """Instances or copies in service. It has no value in a minute without requests."""
    total, each = load_measures(subject.kind)
    return cloudwatch.MathExpression(
        expression="FLOOR(total / each + 0.5)",
        using_metrics={"total": metric_of(subject, total), "each": metric_of(subject, each)},
        label="in service",
        period=Duration.minutes(1),
    )


def at_maximum(subject: ScalingSubject, scaling: Scaling | None) -> tuple[cloudwatch.IMetric, float] | None:
    """The metric and the threshold that mean that no more capacity can be added; `None` where that is normal use."""
    if subject.kind is Kind.SERVERLESS:
        return None if subject.max_concurrency == 1 else (metric_of(subject, Measure.SERVERLESS_CONCURRENCY), 1)
    if scaling is None or scaling.is_only_watched or _highest_maximum(scaling) in (1, *scaling.minima):
        return None
    if scaling.workload and scaling.workload.publishes_metrics and not scaling.workload.observe_only:
        return scaling.workload.metric_at_maximum(), 1
    return running_count(subject), _highest_maximum(scaling)


def _highest_maximum(scaling: Scaling) -> float:
    """The upper bound at its highest. An alarm has one threshold, whatever a schedule has set."""
    maxima = [scaling.max_capacity, *scaling.scheduled_maxima]
    return scaling.max_capacity if any(map(is_token, maxima)) else max(maxima)
