"""A part's load, capacity and errors by the minute, from SageMaker's own metrics."""

from collections.abc import Iterator

from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.model.parts import Part
from steadyserve_cli.operate.model.wording import count_ordered
from steadyserve_cli.operate.timeline.events import Event, Minute, Span, Usage, at
from steadyserve_control.aws.cloudwatch import ONE_MINUTE_RETENTION_S, MetricWindow, Points
from steadyserve_control.aws.series import series_of
from steadyserve_control.spec.failures import failed, failure_counts, known_server
from steadyserve_control.spec.metrics import Measure, find_metric, load_measures
from steadyserve_control.spec.signals import SIGNALS

_OTHER_FAILURES = (
    Measure.MID_STREAM_ERRORS,
    Measure.NO_CAPACITY,
    Measure.ASYNC_FAILURES,
    Measure.EXPIRED_REQUESTS,
)
_ONE_EPISODE_S = 600


class PartMetrics:
    def __init__(self, account: Account, part: Part, span: Span) -> None:
        start, end, now = (int(each.timestamp()) // 60 * 60 for each in span)
        if start < now - ONE_MINUTE_RETENTION_S:
            start = now - ONE_MINUTE_RETENTION_S
            account.note_unread("metrics from before the last 15 days", "CloudWatch keeps none by the minute")
        self._part, self._window = part, MetricWindow(account.client("cloudwatch"), min(start, end - 60), end)

    def usage(self, activities: list[Json]) -> Usage | None:
        """A minute without load does not show the replicas. It keeps the count before it, or the latest order's."""
        total, share = load_measures(self._part.kind)
        if not find_metric(self._part.kind, total):
            return None
        unit = next(signal.unit for signal in SIGNALS.values() if signal.tracks is share)
        points = self._read(total, share)
        loads, shares = points[total], points.get(share, {})
        done = [each for each in activities if each["StatusCode"] == "Successful"]
        ordered = {
            int((each.get("EndTime") or each["StartTime"]).timestamp()) // 60 * 60: count_ordered(each) for each in done
        }
        minutes = []
        replicas: float | None = None
        for start in range(self._window.start, self._window.end, 60):
            if loads.get(start) and shares.get(start):
                replicas = round(loads[start] / shares[start], 1)
            elif ordered.get(start) is not None:
                replicas = ordered[start]
            minutes.append(Minute(at(start), loads.get(start), replicas))
        return Usage(self._part.label, unit, self._part.kind.facts.unit[1], minutes)

    def failures(self) -> Iterator[Event]:
        """Yield an event for each stretch of minutes in which requests failed."""
        for measure, points in (self._failed_requests() | self._read(*_OTHER_FAILURES)).items():
            starts = sorted(start for start, count in points.items() if count)
            episodes: list[list[int]] = []
            for start in starts:
                if not episodes or start - episodes[-1][-1] > _ONE_EPISODE_S:
                    episodes.append([])
                episodes[-1].append(start)
            for episode in episodes:
                message = f"{sum(points[start] for start in episode):,.0f} {measure}"
                yield Event(at(episode[0]), "requests", "failed", message, True, self._part.label, at(episode[-1] + 60))

    def _failed_requests(self) -> dict[str, Points]:
        """Return the failures by the minute, under the name of what counted them."""
        counts = failure_counts(self._part.kind, known_server(each.image for each in self._part.containers))
        read = self._read(*(measure for terms in counts for measure in terms))
        starts = {start for points in read.values() for start in points}
        found = {start: failed(counts, {one: read[one].get(start, 0) for one in read}) for start in starts}
        only_5xx = all(count == read[Measure.ERRORS_5XX].get(start, 0) for start, count in found.items())
        return {Measure.ERRORS_5XX if only_5xx else "requests failed, timed out or were turned away": found}

    def _read(self, *measures: Measure) -> dict[Measure, Points]:
        kind, key = self._part.kind, self._part.workload_key
        wanted = {measure: series_of(kind, key, measure) for measure in measures if find_metric(kind, measure)}
        self._window.fetch(wanted.values())
        return {measure: self._window.points(series) for measure, series in wanted.items()}
