"""A workload's past from CloudWatch, for a policy to warm up on."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from steadyserve_control.aws.cloudwatch import ONE_MINUTE_RETENTION_S, MetricWindow, Points, read_query
from steadyserve_control.aws.series import LoadSeries, load_series, queue_series
from steadyserve_control.aws.traffic import traffic_reader
from steadyserve_control.loop.ports import LoadQuery
from steadyserve_control.loop.record import Record
from steadyserve_control.policy import Observation

if TYPE_CHECKING:
    from mypy_boto3_cloudwatch import CloudWatchClient


def read_history(
    cloudwatch: CloudWatchClient, query: LoadQuery, record: Record, end: int, seconds: float
) -> list[Observation]:
    """Return the minutes before ``end``, oldest first, each at the time when a tick would have seen it.

    The list starts at the first datapoint, and stops short of the present tick. It is empty for a metric that is
    one replica's share, unless the past totals can be worked out.
    """
    key, settings, _ = query
    load, now, ready = settings.load, record.time, record.ready or 0
    start = int(max(end - seconds, now - ONE_MINUTE_RETENTION_S) // load.period_s * load.period_s)
    if start >= end:
        return []
    window, series = MetricWindow(cloudwatch, start, end), load_series(key, settings)
    reader = traffic_reader(window, query)
    if reader and not series.per_replica:  # One call instead of two.
        window.fetch([series.series, *reader.basics, reader.per_replica])
    if load.source == "queue":
        points = _queue_depths(window, load.queue_url)
    elif series.series is None:
        points = {} if load.per_replica else read_query(cloudwatch, load.queries, start, end)
    else:
        points = _totals(window, series, ready)
    minutes = reader.minutes(max(ready, 1)) if reader and points else {}
    # Traffic metrics fall silent when there is no traffic. Utilisation does not.
    silence = 0.0 if series.requests or load.source == "queue" or load.missing_is_idle else None
    age_s = 0 if load.source == "queue" else load.period_s + settings.metric_settle_s
    history = []
    for time in range(min(points, default=end), min(end, int(now // 60 * 60 - age_s)), 60):
        traffic = minutes.get(time)
        count = round(traffic.replicas) if traffic else ready
        total = points.get(time // load.period_s * load.period_s, silence)
        # Nothing that a policy decides about the past is carried out.
        history.append(Observation(time + age_s, total, count, count, can_resize=False, traffic=traffic, age_s=age_s))
    return history


def _queue_depths(window: MetricWindow, url: str) -> Points:
    depths: Counter[int] = Counter()
    window.fetch(queue_series(url))
    for series in queue_series(url):
        depths.update(window.points(series))
    return dict(depths)


def _totals(window: MetricWindow, load: LoadSeries, ready: int) -> Points:
    assert load.series is not None
    if not load.per_replica:
        return {time: value * load.scale for time, value in window.points(load.series).items()}
    if load.series.statistic != "Average" or not ready:
        return {}
    # Every replica sends the same number of samples a minute, and the present count tells how many that is.
    wanted = [load.series._replace(statistic=statistic) for statistic in ("Sum", "SampleCount")]
    window.fetch(wanted)
    sums, samples = map(window.points, wanted)
    samples_each = max(round(samples[max(samples)] / ready), 1) if samples else 1
    return {time: value * load.scale / samples_each for time, value in sums.items()}
