"""The load: turns metrics into a workload's present load, and tells idle from unknown."""

from collections.abc import Sequence

from steadyserve_control.aws.clients import Clients
from steadyserve_control.aws.cloudwatch import MetricWindow, Points, Series, read_query
from steadyserve_control.aws.history import read_history
from steadyserve_control.aws.series import LoadSeries, load_series, replicas_behind
from steadyserve_control.aws.traffic import TrafficReader, traffic_reader
from steadyserve_control.loop.ports import LoadQuery, Reading
from steadyserve_control.loop.record import Record
from steadyserve_control.policy import Observation, Traffic
from steadyserve_control.spec.settings import Settings

_LOOK_BACK_S = 300


class CloudWatchLoads:
    """Reads loads for one tick. SageMaker's own metrics come in batches; a user's metric gets its own call."""

    def __init__(self, clients: Clients, now: float) -> None:
        self._clients = clients
        self._now = now
        self._minute = int(now // 60 * 60)
        self._window = MetricWindow(clients.cloudwatch, self._minute, self._minute + 60)
        self._head_counts: list[Series] = []

    def prefetch(self, queries: Sequence[LoadQuery]) -> None:
        """Only workloads whose first answer leaves a doubt get a second look."""
        self._cover(queries)
        loads = [(load_series(query.key, query.settings), self._settled(query.settings)) for query in queries]
        self._head_counts = [series for load, _ in loads for series in load.head_count]
        readers = [
            (reader, self._settled(query.settings))
            for query in queries
            if (reader := traffic_reader(self._window, query))
        ]
        self._window.fetch(
            [
                *(load.series for load, _ in loads),
                *(load.waking for load, _ in loads),
                *(series for reader, _ in readers for series in reader.basics),
            ]
        )
        silent = [load for load, span in loads if load.series and self._is_silent(load.series, span)]
        self._window.fetch(series for load in silent for series in (load.requests, *dict(load.activity)))
        self._window.fetch(reader.on_time for reader, _ in readers)
        further = [series for reader, span in readers for series in reader.second_look(span)]
        # Apart, so that a refusal of the percentiles does not take the errors with it.
        self._window.fetch(series for series in further if series.statistic == "Sum")
        self._window.fetch(further)

    def read(self, query: LoadQuery, record: Record) -> Reading:
        settings, series = query.settings, load_series(query.key, query.settings)
        self._cover([query])
        # Even a point for the unfinished minute proves that a request is waiting.
        recent = range(self._minute - _LOOK_BACK_S, self._minute + 1)
        queued = max(self._points(series.waking, recent).values(), default=0)
        if settings.load.source == "queue":
            depth = self._queue_depth(settings.load.queue_url)
            return Reading(depth, max(queued, depth), age_s=0)
        load, start = self._load(series, settings, record)
        if load is None:
            return Reading(None, queued)
        traffic, note = _traffic(traffic_reader(self._window, query), start, record)
        return Reading(load, queued, traffic, self._minute - start, note)

    def history(self, query: LoadQuery, record: Record, seconds: float) -> list[Observation]:
        return read_history(self._clients.cloudwatch, query, record, self._settled(query.settings).stop, seconds)

    def _cover(self, queries: Sequence[LoadQuery]) -> None:
        """CloudWatch bills by the metric, not by the point, so one window serves every workload's settle time."""
        start = min((self._settled(query.settings).start for query in queries), default=self._minute)
        if start < self._window.start:
            self._window = MetricWindow(self._clients.cloudwatch, start, self._window.end)

    def _settled(self, settings: Settings) -> range:
        """Return the latest few whole periods that have had time to fill, in Unix seconds."""
        period_s = settings.load.period_s
        end = int((self._now - settings.metric_settle_s) // period_s * period_s)
        return range(end - max(_LOOK_BACK_S // period_s, 3) * period_s, end)

    def _load(self, load: LoadSeries, settings: Settings, record: Record) -> tuple[float | None, int]:
        """Return the load, and the start of the period that it describes."""
        span, period_s = self._settled(settings), settings.load.period_s
        if load.series:
            points = self._points(load.series, span)
        else:
            points = read_query(self._clients.cloudwatch, settings.load.queries, span.start, span.stop)
        # An absent newest point may only be late, so the one before stands in for it.
        for start in sorted(points, reverse=True):
            replicas = self._replicas(load, record, start, start + period_s) if load.per_replica else 1
            if replicas:
                return points[start] * load.scale * replicas, start
        # With no replica ready, none can report. While the first one starts, that must not count as idle time.
        idle = (not points and self._is_idle(load, settings)) if record.ready else not record.desired
        return 0.0 if idle else None, span.stop - period_s

    def _replicas(self, load: LoadSeries, record: Record, start: int, end: int) -> float | None:
        """A record that is new, or was lost, knows no earlier count. CloudWatch does, if there were requests."""
        if load.head_count and not record.had_counted_by(start):
            self._window.fetch(self._head_counts)  # New workloads come together, so they share the call.
            total, each = ((self._window.points_or_none(series) or {}).get(start) for series in load.head_count)
            if replicas := replicas_behind(total, each):
                return replicas
        return record.ready_during(start, end)

    def _is_idle(self, load: LoadSeries, settings: Settings) -> bool:
        """Silence means idle only if CloudWatch counts no request, or hears from replicas that are at rest."""
        if load.series is None:
            return settings.load.missing_is_idle
        span = self._settled(settings)
        if requests := self._points(load.requests, span):
            return not any(requests.values())
        # Replicas that work while no request shows mean that the traffic's metrics are late.
        heard = [(points, level) for series, level in load.activity if (points := self._points(series, span))]
        return bool(heard) and all(points[max(points)] < level for points, level in heard)

    def _is_silent(self, series: Series, span: range) -> bool:
        points = self._window.points_or_none(series)
        return points is not None and not any(start in span for start in points)

    def _points(self, series: Series | None, span: range) -> Points:
        points = self._window.points(series) if series else {}
        return {time: value for time, value in points.items() if time in span}

    def _queue_depth(self, url: str) -> int:
        # SQS's CloudWatch metrics stop when a queue is idle and are slow to return, so ask the queue itself.
        response = self._clients.sqs.get_queue_attributes(
            QueueUrl=url, AttributeNames=["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        )
        return sum(map(int, response["Attributes"].values()))


def _traffic(reader: TrafficReader | None, start: int, record: Record) -> tuple[Traffic | None, str]:
    """A policy can do without the traffic for a while, so a failure to read it does not take the load with it."""
    if reader is None:
        return None, ""
    try:
        return reader.minute(start, record.ready_in_minute(start)), reader.note
    except Exception as error:
        return None, f"cannot read the traffic: {error}"
