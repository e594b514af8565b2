"""A variant's or a component's requests by the minute: how many, how slow, and how many were late."""

from itertools import pairwise

from steadyserve_control.aws.cloudwatch import MetricWindow, Series
from steadyserve_control.aws.series import replicas_behind, series_of
from steadyserve_control.loop.ports import LoadQuery
from steadyserve_control.policy import Traffic, Traits
from steadyserve_control.spec.kinds import STORED_KINDS, Kind
from steadyserve_control.spec.metrics import MICROSECONDS_PER_SECOND, Measure
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.signals import KINDS_WITH_TRAFFIC, SIGNALS

_PERCENTILES = (10, 50, 90, 95, 99, 99.9)


class TrafficReader:
    """Reads one workload's traffic from a window, for a kind in ``spec.signals.KINDS_WITH_TRAFFIC``.

    Attributes:
        basics: The series that every CloudWatch answers.
        on_time: The percent of answers within the goal. AWS does not say that SageMaker's latency has this
            statistic, so fetch it in another call than the basics, which its refusal would take with it.
        percentiles: What stands in for ``on_time``.
        estimated: Whether they had to.
    """

    def __init__(self, window: MetricWindow, kind: Kind, key: WorkloadKey, needs: Traits) -> None:
        self._window = window
        self._goal_us = None if needs.goal_s is None else max(round(needs.goal_s * MICROSECONDS_PER_SECOND), 1)
        measure = Measure.FIRST_CHUNK_MODEL_LATENCY if needs.first_chunk else Measure.MODEL_LATENCY
        self._time = series_of(kind, key, measure, "Sum")
        self._answers = self._time._replace(statistic="SampleCount")
        self._requests = series_of(kind, key, Measure.INVOCATIONS)
        self._per_replica = series_of(kind, key, Measure.INVOCATIONS_PER_REPLICA)
        self._refused = series_of(kind, key, Measure.ERRORS_5XX)
        self.basics = [self._requests, self._time, self._answers, *([self._refused] if self._goal_us else [])]
        self.on_time = self._time._replace(statistic=f"PR(:{self._goal_us})") if self._goal_us else None
        self.percentiles = [self._time._replace(statistic=f"p{percent}") for percent in _PERCENTILES]
        self.estimated = False

    def minutes(self, replicas: float = 1) -> dict[int, Traffic]:
        """Return every minute of the window from the first with a request, by its start.

        A minute's replicas are its requests over those of one replica. An idle one keeps the count before it, and
        ``replicas`` serves where CloudWatch gives none at all.
        """
        self._window.fetch([*self.basics, self._per_replica])
        requests, shares = self._window.points(self._requests), self._window.points(self._per_replica)
        found = {}
        for start in range(min(requests, default=self._window.end), self._window.end, 60):
            replicas = replicas_behind(requests.get(start), shares.get(start)) or replicas
            found[start] = self.minute(start, replicas)
        return found

    def minute(self, start: int, replicas: float) -> Traffic:
        """Return the minute from ``start``, in which ``replicas`` were ready. A failed query raises."""
        self._window.fetch(self.basics)
        requests, answers = self._at(self._requests, start) or 0, self._at(self._answers, start) or 0
        time_us = self._at(self._time, start)
        mean_s = time_us / answers / MICROSECONDS_PER_SECOND if answers and time_us is not None else None
        requests = max(requests, answers)
        return Traffic(requests, replicas, mean_s, self._late(start, requests, answers))

    def needs_percentiles(self, span: range) -> bool:
        """Tell whether a minute has answers but no share on time."""
        if self.on_time is None:
            return False
        answered = {start for start in self._window.points_or_none(self._answers) or () if start in span}
        return bool(answered - set(self._window.points_or_none(self.on_time) or ()))

    def _late(self, start: int, requests: float, answers: float) -> float | None:
        if self.on_time is None:
            return None
        # A 4XX is the caller's own error. A 5XX that was slow too counts twice, which errs on the safe side.
        refused = self._at(self._refused, start) or 0
        if not answers:
            return min(refused, requests) if refused or not requests else None
        percent = (self._window.points_or_none(self.on_time) or {}).get(start)
        share = self._share_from_percentiles(start) if percent is None else min(max(1 - percent / 100, 0), 1)
        return None if share is None else min(round(answers * share, 3) + refused, requests)

    def _share_from_percentiles(self, start: int) -> float | None:
        """Between two percentiles, take the share that is slower to fall exponentially, as a queue's tail does."""
        assert self._goal_us is not None
        self._window.fetch(self.percentiles)
        latencies = [(self._window.points_or_none(series) or {}).get(start) for series in self.percentiles]
        tail = [(us, 1 - percent / 100) for us, percent in zip(latencies, _PERCENTILES, strict=True) if us is not None]
        if not tail:
            return None
        self.estimated = True
        for (low_us, more), (high_us, fewer) in pairwise(tail):
            if low_us <= self._goal_us < high_us:
                return float(more * (fewer / more) ** ((self._goal_us - low_us) / (high_us - low_us)))
        return 1.0 if self._goal_us < tail[0][0] else 0.0

    def _at(self, series: Series, start: int) -> float | None:
        return self._window.points(series).get(start)


def traffic_reader(window: MetricWindow, query: LoadQuery) -> TrafficReader | None:
    """Return a reader if the policy uses traffic, and SageMaker's requests are what lies behind its load."""
    kind = STORED_KINDS[query.settings.kind]
    if query.traffic is None or kind not in KINDS_WITH_TRAFFIC or query.settings.load.source not in SIGNALS:
        return None
    return TrafficReader(window, kind, query.key, query.traffic)
