"""Warnings of a signal that is legal to scale on, but may not move as the user expects."""

from __future__ import annotations

from constructs import Construct

from steadyserve.checks import warn
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import is_finite, is_token
from steadyserve_control.spec.metrics import Measure, Metric, find_metric
from steadyserve_control.spec.tracking import OF_GPUS

NEVER_ZERO = (Measure.CPU, Measure.MEMORY, Measure.GPU_MEMORY)
"""What an idle replica still uses."""


def warn_of_measure(scope: Construct, subject: ScalingSubject, measure: Measure) -> None:
    if measure in OF_GPUS and subject.presumes_gpus:
        warn(
            scope,
            "gpusPresumed",
            "The GPU target takes the model to work on every GPU of an instance, and is never reached if it does "
            "not. AWS's TensorFlow image works on one. State how many it uses as gpus=... beside instance_type.",
        )
    if measure is Measure.GPU_MEMORY:
        _warn_if_gpu_memory_is_full(scope, subject)


def warn_of_metric(scope: Construct, subject: ScalingSubject, metric: cloudwatch.IMetric, target: object) -> None:
    """Judge a metric that the user gave, if it is the subject's own utilisation. `target` is for one replica."""
    own = _own_utilisation(subject, metric)
    if own is None:
        return
    if own.measure is Measure.GPU_MEMORY:
        _warn_if_gpu_memory_is_full(scope, subject)
    ceiling = _ceiling(subject, own)
    if ceiling and is_finite(target) and target >= ceiling:
        warn(
            scope,
            "unreachableTarget",
            f"The target is {target:g}, but {own.name} reads at most {ceiling:g} here, so the fleet would never grow; "
            f"give a lower one, such as {0.7 * ceiling:g}.",
        )


def _warn_if_gpu_memory_is_full(scope: Construct, subject: ScalingSubject) -> None:
    if subject.fills_gpu_memory:
        warn(
            scope,
            "gpuMemoryIsFull",
            "This model's server takes nearly all GPU memory at start, whatever the load, so scaling on it would run "
            "to max_capacity and stay there. Use scale_on_concurrency or scale_on_invocations.",
        )


def _own_utilisation(subject: ScalingSubject, metric: cloudwatch.IMetric) -> Metric | None:
    stat = metric.to_metric_config().metric_stat
    if stat is None or stat.statistic in ("Sum", "SampleCount"):
        return None
    found = find_metric(subject.kind, stat.metric_name)
    if found is None or found.full is None or (found.namespace, found.name) != (stat.namespace, stat.metric_name):
        return None
    return found if {each.name: each.value for each in stat.dimensions or []} == subject.dimensions(found) else None


def _ceiling(subject: ScalingSubject, metric: Metric) -> float | None:
    try:
        parts = subject._busy_parts(metric)
    except ValueError:  # The count is unknown, or differs within a pool.
        return None
    return None if metric.full is None or is_token(parts) else metric.full * parts
