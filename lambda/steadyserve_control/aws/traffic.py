"""A variant's or a component's requests by the minute: how many, how slow, and how many were late."""

from itertools import pairwise

from steadyserve_control.aws.cloudwatch import MetricWindow, Series
from steadyserve_control.aws.series import replicas_behind, series_of
from steadyserve_control.loop.ports import LoadQuery
from steadyserve_control.policy import Traffic, Traits
from steadyserve_control.spec.failures import failed, failure_counts
from steadyserve_control.spec.kinds import STORED_KINDS, Kind
from steadyserve_control.spec.metrics import MICROSECONDS_PER_SECOND, Measure
from steadyserve_control.spec.model_servers import SERVERS, ModelServer
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.signals import KINDS_WITH_TRAFFIC, SIGNALS

_PERCENTILES = (10, 50, 90, 95, 99, 99.9)
_NEARLY_ALL = 0.99


class TrafficReader:
    """Reads one workload's traffic from a window, for a kind in ``spec.signals.KINDS_WITH_TRAFFIC``.

    Attributes:
        basics: The series that every CloudWatch answers.
        per_replica: What ``minutes`` needs besides.
        on_time: The percent of answers within the goal. AWS does not say that SageMaker's latency has this
            statistic, so fetch it in another call than the basics, which its refusal would take with it.
        note: What an operator should know of the last minute that was read.
    """

    def __init__(
        self, window: MetricWindow, kind: Kind, key: WorkloadKey, needs: Traits, server: ModelServer | None = None
    ) -> None:
        self._window = window
        self._goal_us = None if needs.goal_s is None else max(round(needs.goal_s * MICROSECONDS_PER_SECOND), 1)
        measure = Measure.FIRST_CHUNK_MODEL_LATENCY if needs.first_chunk else Measure.MODEL_LATENCY
        self._time = series_of(kind, key, measure, "Sum")
        self._answers = self._time._replace(statistic="SampleCount")
        self._requests = series_of(kind, key, Measure.INVOCATIONS)
        self.per_replica = series_of(kind, key, Measure.INVOCATIONS_PER_REPLICA)
        self._whole_answers, self._failure_counts = not needs.first_chunk, failure_counts(kind, server)
        self._errors = {one: series_of(kind, key, one) for terms in self._failure_counts for one in terms}
        self._any_error, *self._error_kinds = self._errors.values()
        self.basics = [self._requests, self._time, self._answers, *([self._any_error] if self._goal_us else [])]
        self.on_time = self._time._replace(statistic=f"PR(:{self._goal_us})") if self._goal_us else None
        self._percentiles = [self._time._replace(statistic=f"p{percent}") for percent in _PERCENTILES]
        self.note = ""

    def minutes(self, replicas: float = 1) -> dict[int, Traffic]:
        """Return every minute of the window from the first with a request, by its start.

        A minute's replicas are its requests over those of one replica. An idle one keeps the count before it, and
        ``replicas`` serves where CloudWatch gives none at all.
        """
        self._window.fetch([*self.basics, self.per_replica])
        requests, shares = self._window.points(self._requests), self._window.points(self.per_replica)
        found = {}
        for start in range(min(requests, default=self._window.end), self._window.end, 60):
            replicas = replicas_behind(requests.get(start), shares.get(start)) or replicas
            found[start] = self.minute(start, replicas)
        return found

    def minute(self, start: int, replicas: float) -> Traffic:
        """Return the minute from ``start``, in which ``replicas`` were ready. A failed query raises."""
        self._window.fetch(self.basics)
        self.note = ""
        requests, answers = self._at(self._requests, start) or 0, self._at(self._answers, start) or 0
        refused = self._refused(start) if self._goal_us else None
        requests = max(requests, answers, refused or 0)
        seconds = (self._at(self._time, start) or 0) / MICROSECONDS_PER_SECOND
        # How quickly requests fail says nothing of how long an answer takes.
        mean_s = seconds / answers if seconds and answers and refused != requests else None
        # Little's law, which needs the whole time of every request.
        all_timed = self._whole_answers and answers >= _NEARLY_ALL * requests and bool(seconds) == bool(requests)
        late = None if refused is None else self._late(start, requests, answers, refused)
        return Traffic(requests, replicas, mean_s, late, refused, seconds / 60 if all_timed else None)

    def second_look(self, span: range) -> list[Series]:
        """Return the further series that ``minute`` will need. Reads are billed, so a calm minute needs none."""
        if self.on_time is None:
            return []
        requests, answers, on_time, errors = (
            {start: value for start, value in (self._window.points_or_none(series) or {}).items() if start in span}
            for series in (self._requests, self._answers, self.on_time, self._any_error)
        )
        doubts_errors = any(errors.values()) or any(count and start not in errors for start, count in requests.items())
        percentiles = self._percentiles if answers.keys() - on_time.keys() else []
        return [*percentiles, *(self._error_kinds if doubts_errors else [])]

    def _refused(self, start: int) -> float:
        errors = self._at(self._any_error, start)
        if errors == 0 or not (errors or self._at(self._requests, start)):
            return 0
        self._window.fetch(self._error_kinds)
        return failed(self._failure_counts, {one: self._at(series, start) or 0 for one, series in self._errors.items()})

    def _late(self, start: int, requests: float, answers: float, refused: float) -> float | None:
        assert self.on_time is not None
        # A request that was not timed is never taken to be on time. Once most have failed, the rest hardly matter.
        if refused == requests or (not answers and refused >= requests / 2):
            return refused
        if not answers:
            self.note = f"CloudWatch has no {self._time.name} for {requests:g} requests"
            return None
        percent = (self._window.points_or_none(self.on_time) or {}).get(start)
        share = self._share_from_percentiles(start) if percent is None else min(max(1 - percent / 100, 0), 1)
        # A failure that was slow too counts twice, which errs on the safe side.
        return None if share is None else min(round(answers * share, 3) + refused, requests)

    def _share_from_percentiles(self, start: int) -> float | None:
        """Between two percentiles, take the share that is slower to fall exponentially, as a queue's tail does."""
        assert self._goal_us is not None
        self._window.fetch(self._percentiles)
        latencies = [(self._window.points_or_none(series) or {}).get(start) for series in self._percentiles]
        tail = [(us, 1 - percent / 100) for us, percent in zip(latencies, _PERCENTILES, strict=True) if us is not None]
        if not tail:
            return None
        self.note = "CloudWatch gives no share of late requests, so it is estimated from percentiles"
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
    return TrafficReader(window, kind, query.key, query.traffic, SERVERS.get(query.settings.server or ""))
