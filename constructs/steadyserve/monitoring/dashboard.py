"""The graphs of one variant or component."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from steadyserve.controller.engines import why_unheard
from steadyserve.monitoring.capacity import running_count
from steadyserve.monitoring.metrics import metric_of
from steadyserve.monitoring.unit import WatchedUnit
from steadyserve.services import cloudwatch
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import Measure, find_metric
from steadyserve_control.spec.metrics import metric_of as published_metric
from steadyserve_control.spec.names import ALLOWANCE, BELIEFS

_TRAFFIC = (
    Measure.INVOCATIONS,
    Measure.INVOCATIONS_PER_REPLICA,
    Measure.CONCURRENCY,
    Measure.BACKLOG,
    Measure.BACKLOG_PER_REPLICA,
)
_FAILURES = (
    Measure.ERRORS_4XX,
    Measure.ERRORS_5XX,
    Measure.MODEL_ERRORS,
    Measure.ASYNC_FAILURES,
    Measure.EXPIRED_REQUESTS,
    Measure.NO_CAPACITY,
)
_USAGE = {Measure.CPU: "CPU", Measure.MEMORY: "memory", Measure.GPU: "GPU", Measure.GPU_MEMORY: "GPU memory"}


def rows(unit: WatchedUnit, *, streams: bool) -> list[list[cloudwatch.IWidget]]:
    """With `streams`, their metrics are shown even if the model is not known to stream."""
    streams = streams or unit.subject.streams
    failures = (*_FAILURES, Measure.MID_STREAM_ERRORS) if streams else _FAILURES
    first = [
        _graph(unit, "traffic", _published(unit, _TRAFFIC)),
        _latency(unit, streams),
        _graph(unit, "errors", _published(unit, failures)),
    ]
    second = [_utilisation(unit), _capacity(unit), *_decisions(unit)]
    if why_unheard(unit.subject):
        return [first, second]
    from steadyserve.monitoring.engine_charts import engine_charts  # Its widget's base class loads CloudWatch's module.

    return [first, second, engine_charts(unit)]


def _published(unit: WatchedUnit, measures: Iterable[Measure]) -> list[cloudwatch.IMetric]:
    return [metric_of(unit.subject, measure) for measure in measures if find_metric(unit.subject.kind, measure)]


def _graph(
    unit: WatchedUnit,
    title: str,
    left: Sequence[cloudwatch.IMetric],
    *,
    right: Sequence[cloudwatch.IMetric] | None = None,
    lines: list[cloudwatch.HorizontalAnnotation] | None = None,
) -> cloudwatch.IWidget:
    return cloudwatch.GraphWidget(
        title=f"{unit.subject.name}: {title}",
        left=left,
        right=right,
        left_annotations=lines,
        left_y_axis=cloudwatch.YAxisProps(min=0),
        width=8,
    )


def _latency(unit: WatchedUnit, streams: bool) -> cloudwatch.IWidget:
    subject = unit.subject
    if subject.kind is Kind.ASYNC:
        waiting = _published(unit, [Measure.TIME_IN_BACKLOG])
        return _graph(unit, "latency", _published(unit, [Measure.MODEL_LATENCY]), right=waiting)

    def percentiles(measure: Measure, label: str) -> list[cloudwatch.IMetric]:
        return [metric_of(subject, measure, statistic=each, label=f"{label} {each}") for each in ("p50", "p99")]

    metrics = [*percentiles(Measure.MODEL_LATENCY, "model"), *_published(unit, [Measure.OVERHEAD_LATENCY])]
    # A whole stream takes many times as long as its first chunk, so the two do not share an axis.
    return _graph(
        unit, "latency", metrics, right=percentiles(Measure.FIRST_CHUNK_LATENCY, "first chunk") if streams else None
    )


def _utilisation(unit: WatchedUnit) -> cloudwatch.IWidget:
    subject = unit.subject
    if subject.kind is Kind.SERVERLESS:
        return _graph(unit, "utilisation, %", _published(unit, [Measure.MEMORY]))

    def share(measure: Measure) -> cloudwatch.IMetric:
        id, label = measure.name.lower(), _USAGE[measure]
        try:
            parts = subject.devices(published_metric(subject.kind, measure))
        except ValueError:  # The count is unknown, or differs within a pool.
            parts = None
        if parts is None or is_token(parts):
            return metric_of(subject, measure, label=f"{label} (summed)")
        if parts == 1:
            return metric_of(subject, measure, label=label)
        metric = metric_of(subject, measure)
        return cloudwatch.MathExpression(
            expression=f"{id} / {parts}", using_metrics={id: metric}, label=label, period=metric.period
        )

    shown = [measure for measure in _USAGE if subject.instance.has_gpu or measure in (Measure.CPU, Measure.MEMORY)]
    return _graph(unit, "utilisation, %", list(map(share, shown)))


def _capacity(unit: WatchedUnit) -> cloudwatch.IWidget:
    scaling = unit.scaling
    if unit.subject.kind is Kind.SERVERLESS:
        names = (Measure.SERVERLESS_CONCURRENCY, Measure.PROVISIONED_CONCURRENCY)
        limit = cloudwatch.HorizontalAnnotation(value=1, label="limit")
        return _graph(unit, "concurrency in use", _published(unit, names), lines=[limit])
    bounds = {"minimum": scaling.min_capacity, "maximum": scaling.max_capacity} if scaling else {}
    lines = [cloudwatch.HorizontalAnnotation(value=value, label=label) for label, value in bounds.items()]
    return _graph(unit, "capacity", [running_count(unit.subject)], lines=lines)


def _decisions(unit: WatchedUnit) -> list[cloudwatch.IWidget]:
    workload = unit.scaling.workload if unit.scaling else None
    if workload is None or not workload.publishes_metrics:
        return []
    if workload.observe_only:
        would = workload.metric_would_hold().with_(label="would hold")
        really = workload.metric_desired().with_(label="really ordered")
        saved = workload.metric_saved().with_(label="% saved so far, if replicas carry that load")
        graphs = [_graph(unit, "what the policy would do", [would, really], right=[saved])]
    else:
        counts = [workload.metric_desired(), workload.metric_ready()]
        counts += [workload.metric_held_back()] if workload.limit else []
        graphs = [_graph(unit, "controller decisions", counts, right=[workload.metric_load()])]
    if workload.has_latency_goal:
        beliefs = {name: workload.metric_belief(name).with_(label=meaning) for name, meaning in BELIEFS.items()}
        allowance = beliefs.pop(ALLOWANCE)
        graphs.append(_graph(unit, "what the policy believes", list(beliefs.values()), right=[allowance]))
    return graphs
