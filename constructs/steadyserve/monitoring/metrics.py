"""The `metric_*` methods that endpoints, variants and components share."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Any, Protocol, TypedDict, cast

from aws_cdk import Duration

from steadyserve.checks import warn
from steadyserve.monitoring.unit import WatchedUnit
from steadyserve.options import keywords
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec import metrics
from steadyserve_control.spec.metrics import Measure


class MetricOptions(TypedDict, total=False):
    """The keywords of `metric` and of each `metric_*`, for a program that passes them on."""

    statistic: str | None
    period: Duration | None
    label: str | None
    color: str | None
    unit: cloudwatch.Unit | None
    account: str | None
    region: str | None


def metric_of(subject: ScalingSubject, measure: Measure, **overrides: Any) -> cloudwatch.Metric:
    return _metric(subject, metrics.metric_of(subject.kind, measure), overrides)


def _metric(subject: ScalingSubject, found: metrics.Metric, overrides: dict[str, Any]) -> cloudwatch.Metric:
    usual: dict[str, Any] = {
        "statistic": found.statistic,
        "period": Duration.minutes(1),
        "unit": cloudwatch.Unit[found.unit.upper()] if found.unit else None,
    }
    return cloudwatch.Metric(
        namespace=found.namespace,
        metric_name=found.name,
        dimensions_map=subject.dimensions(found),
        **usual | {name: value for name, value in overrides.items() if value is not None},
    )


class _MetricMethod(Protocol):
    def __call__(
        self,
        *,
        statistic: str | None = None,
        period: Duration | None = None,
        label: str | None = None,
        color: str | None = None,
        unit: cloudwatch.Unit | None = None,
        account: str | None = None,
        region: str | None = None,
    ) -> cloudwatch.Metric: ...


def _method_for(measure: Measure, summary: str) -> _MetricMethod:
    def method(
        self: Any,
        *,
        statistic: str | None = None,
        period: Duration | None = None,
        label: str | None = None,
        color: str | None = None,
        unit: cloudwatch.Unit | None = None,
        account: str | None = None,
        region: str | None = None,
    ) -> cloudwatch.Metric:
        return cast(Measured, self).metric(measure, **keywords(locals(), "measure"))

    method.__doc__ = f"{summary}\n\nThe keywords are those of `metric`."
    return cast(_MetricMethod, method)


class Measured:
    """Metrics with the namespace and dimensions of their kind. One that only other kinds publish is refused."""

    def _unit(self) -> WatchedUnit:
        raise NotImplementedError

    def metric(
        self,
        name: str,
        *,
        statistic: str | None = None,
        period: Duration | None = None,
        label: str | None = None,
        color: str | None = None,
        unit: cloudwatch.Unit | None = None,
        account: str | None = None,
        region: str | None = None,
    ) -> cloudwatch.Metric:
        """Any metric, by SageMaker's name for it. A name that this release does not know draws a warning.

        Args:
            statistic: By default, the one that suits the metric.
            period: One minute by default.
            label: Its name in a graph.
            color: Its colour in a graph.
            unit: By default, the one that it is published in.
            account: The account to read it from, if not the stack's.
            region: The region, likewise.
        """
        overrides, watched = keywords(locals(), "name"), self._unit()
        kind = watched.subject.kind
        if any(metrics.find_metric(other, name) for other in metrics.PUBLISHED):
            found = metrics.metric_of(kind, name)
        else:
            found = metrics.presumed_metric(kind, name)
            close = get_close_matches(name, [metric.name for metric in metrics.PUBLISHED[kind]], n=1, cutoff=0.8)
            warn(
                watched.scope,
                "unknownMetric",
                f"{name!r} is no metric that this release knows, and a wrong name gives no data. It is read from "
                f"{found.namespace} by {' and '.join(found.dimensions)}."
                + "".join(f" Did you mean {c}?" for c in close),
            )
        return _metric(watched.subject, found, overrides)

    metric_invocations = _method_for(Measure.INVOCATIONS, "The requests.")
    metric_invocations_per_instance = _method_for(
        Measure.INVOCATIONS_PER_REPLICA, "The requests for each instance, or for each copy of a component."
    )
    metric_concurrent_requests = _method_for(Measure.CONCURRENCY, "The requests in flight on an instance or a copy.")
    metric_model_latency = _method_for(Measure.MODEL_LATENCY, "The time in the container, in microseconds.")
    metric_overhead_latency = _method_for(Measure.OVERHEAD_LATENCY, "The time in SageMaker itself, in microseconds.")
    metric_first_chunk_latency = _method_for(
        Measure.FIRST_CHUNK_LATENCY, "The time until a stream's first chunk, in microseconds."
    )
    metric_4xx_errors = _method_for(Measure.ERRORS_4XX, "Rejected requests. Their average is a rate from 0 to 1.")
    metric_5xx_errors = _method_for(Measure.ERRORS_5XX, "Server errors. Their average is a rate from 0 to 1.")
    metric_mid_stream_errors = _method_for(Measure.MID_STREAM_ERRORS, "Streams that broke off after they had begun.")
    metric_cpu_utilization = _method_for(Measure.CPU, "Up to 100 for each vCPU; for a component, up to 100 in all.")
    metric_gpu_utilization = _method_for(Measure.GPU, "Up to 100 for each GPU; for a component, up to 100 in all.")
    metric_gpu_memory_utilization = _method_for(Measure.GPU_MEMORY, "GPU memory in use, counted as GPU use is.")
    metric_memory_utilization = _method_for(Measure.MEMORY, "Memory in use, from 0 to 100.")
    metric_disk_utilization = _method_for(Measure.DISK, "Disk space in use, from 0 to 100.")
    metric_backlog = _method_for(Measure.BACKLOG, "An asynchronous endpoint's requests, queued or in progress.")


for _name, _method in vars(Measured).items():
    if _name.startswith("metric_"):  # For help() and for Python's own errors.
        _method.__name__, _method.__qualname__ = _name, f"Measured.{_name}"
