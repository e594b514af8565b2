"""Turns the spec's signals into the CloudWatch series of one workload."""

from typing import NamedTuple

from steadyserve_control.aws.cloudwatch import Series
from steadyserve_control.spec.kinds import STORED_KINDS, Kind
from steadyserve_control.spec.metrics import Measure, load_measures, metric_of
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.signals import KINDS_WITH_TRAFFIC, SIGNALS
from steadyserve_control.spec.waking import WAKE_RULES

# A replica that uses this much is working: a quarter of one core, or a twentieth of one GPU.
_BUSY_FROM = {Measure.CPU: 25, Measure.GPU: 5}
_BUSY_FROM_PERCENT_OF_A_COPY = {Measure.CPU: 10, Measure.GPU: 5}


class LoadSeries(NamedTuple):
    """How to get a workload's load from CloudWatch. The fields are those of ``spec.signals.Total``.

    Attributes:
        series: ``None`` for a queue or a user's own metric.
        activity: What every running replica publishes, each with the level from which it is working.
        head_count: For a figure of one replica, two series whose ratio is the number of replicas.
        waking: Shows requests with no replica to serve them, if the workload can reach zero.
    """

    series: Series | None
    scale: float = 1
    per_replica: bool = False
    requests: Series | None = None
    activity: tuple[tuple[Series, float], ...] = ()
    head_count: tuple[Series, ...] = ()
    waking: Series | None = None


def series_of(kind: Kind, key: WorkloadKey, measure: Measure, statistic: str | None = None) -> Series:
    metric = metric_of(kind, measure)
    dimensions = tuple(metric.dimensions_of(key.endpoint, key.name).items())
    return Series(metric.namespace, metric.name, dimensions, statistic or metric.statistic)


def load_series(key: WorkloadKey, settings: Settings) -> LoadSeries:
    kind, load = STORED_KINDS[settings.kind], settings.load
    wake = WAKE_RULES[kind] if settings.min_capacity == 0 else None
    waking = series_of(kind, key, wake.waiting, wake.waiting_statistic) if wake else None
    if load.source not in SIGNALS:
        return LoadSeries(None, per_replica=load.per_replica, waking=waking)
    total = SIGNALS[load.source].totals[kind]
    series = series_of(kind, key, total.measure, total.statistic)
    scale = total.scale / (load.devices if metric_of(kind, total.measure).summed_over else 1)
    counts = load_measures(kind) if kind in KINDS_WITH_TRAFFIC else ()
    head_count = tuple(series_of(kind, key, measure) for measure in counts if total.per_replica)
    requests, activity = None, []
    if total.requests:
        requests = series if total.requests is total.measure else series_of(kind, key, total.requests)
        levels = _BUSY_FROM if metric_of(kind, Measure.CPU).summed_over else _BUSY_FROM_PERCENT_OF_A_COPY
        activity = [(series_of(kind, key, measure), level) for measure, level in levels.items()]
    return LoadSeries(series, scale, total.per_replica, requests, tuple(activity), head_count, waking)


def replicas_behind(total: float | None, each: float | None) -> float | None:
    """Return a minute's replicas from its requests and those of one replica, or ``None`` if it had none."""
    return max(round(total / each, 2), 1) if total and each else None


def queue_series(queue_url: str) -> list[Series]:
    """Return the metrics whose sum is a queue's depth."""
    dimensions = (("QueueName", queue_url.rpartition("/")[2]),)
    names = ("ApproximateNumberOfMessagesVisible", "ApproximateNumberOfMessagesNotVisible")
    return [Series("AWS/SQS", name, dimensions, "Average") for name in names]
