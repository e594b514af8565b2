"""What a variant or a component ran and answered in each minute, from CloudWatch."""

from bisect import bisect_left
from functools import cached_property
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.model import Endpoint, Kind, Part
from steadyserve_cli.replay.history import recent_window
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.traces.trace import Trace
from steadyserve_cli.words import three_digits
from steadyserve_control.aws.cloudwatch import Points, Series
from steadyserve_control.aws.series import replicas_behind, series_of
from steadyserve_control.aws.traffic import TrafficReader
from steadyserve_control.policy import Traffic, Traits
from steadyserve_control.spec.failures import known_server
from steadyserve_control.spec.metrics import MICROSECONDS_PER_SECOND, Measure
from steadyserve_control.spec.signals import KINDS_WITH_TRAFFIC

MOST_METRICS = 20
"""For one part, with those that a second page repeats."""
# A latency this much above today's is still today's: CloudWatch's percentiles are no finer.
_SAME_LATENCY = 1.05
# These are taken to have had the present count: few, lest a resize fall among them.
_LATEST_MINUTES = 3


class Terms(NamedTuple):
    """The user's choices. Without a `goal`, each part keeps its own. `plots` are only for the page."""

    days: float
    goal: Goal | None = None
    minimum: int | None = None
    plots: bool = False


class Usage:
    """Reads on demand, since reads are billed. The minutes start when the part did, if that was within `days`."""

    def __init__(self, account: Account, endpoint: Endpoint, part: Part, days: float) -> None:
        self.part, self._window = part, recent_window(account, days)
        self._kind = Kind.COMPONENT if part.is_component else part.kind
        end = self._window.end
        # An asynchronous endpoint counts no requests, but it times each.
        counted = (Measure.MODEL_LATENCY, "SampleCount") if self._kind is Kind.ASYNC else (Measure.INVOCATIONS, None)
        self._requests = {} if part.kind is Kind.HOST else self._read(*counted)
        self._samples = {} if part.kind in (Kind.SERVERLESS, Kind.ADAPTER) else self._read(Measure.CPU, "SampleCount")
        created = int(endpoint.created.timestamp()) // 60 * 60 if endpoint.created else self._window.start
        self._starts = range(max(min(created, end - 60, *self._requests, *self._samples), self._window.start), end, 60)
        requests = [self._requests.get(start, 0) for start in self._starts]
        self.trace = Trace(f"{part.endpoint}/{part.name}", self._starts[0], requests)
        self.notes: list[str] = []

    @cached_property
    def counts(self) -> list[float] | None:
        """The replicas of each minute: its requests over those of one replica, or else how many reported their CPU."""
        shares = self._read(Measure.INVOCATIONS_PER_REPLICA) if self._kind in KINDS_WITH_TRAFFIC else {}
        known = {at: count for at, each in shares.items() if (count := replicas_behind(self._requests.get(at), each))}
        current, samples = self.part.current, self._samples
        # How often a replica reports is a setting, so take it from minutes whose count is known.
        latest = dict.fromkeys(self._starts[-_LATEST_MINUTES:], current) if current else {}
        each = median([samples[at] / count for at, count in (known or latest).items() if samples.get(at)] or [1])
        known = {at: count / each for at, count in samples.items()} | known
        if samples and self._kind is not Kind.REAL_TIME:  # The other kinds can be at zero, and then nothing reports.
            return [known.get(start, 0) for start in self._starts]
        if not known:
            self.notes.append(f"CloudWatch shows no past count of {self.part.label}, so the present one is used.")
            return None if current is None else [current] * len(self._starts)
        count, last, counts = known[min(known)], max(known), []
        for start in self._starts:
            count = current if current and start > last else known.get(start, count)
            counts.append(count)
        return counts

    def busy_hours(self) -> float | None:
        """Return the time that all its requests took together."""
        microseconds = sum(self._read(Measure.MODEL_LATENCY, "Sum").values())
        return microseconds / MICROSECONDS_PER_SECOND / 3600 if microseconds or not self.trace.total else None

    def has_backlog(self) -> bool:
        return self._kind is Kind.ASYNC and any(self._read(Measure.BACKLOG).values())

    def latency_today(self) -> Goal | None:
        """Return the 99th percentile of the usual request's minute, or the mean where CloudWatch has no percentiles."""
        if self._kind is Kind.ASYNC:
            seconds = self._processing_s
        else:
            tails = self._window.points_or_none(self._series(Measure.MODEL_LATENCY, "p99"))
            found = tails or self._read(Measure.MODEL_LATENCY)
            seconds = {start: value / MICROSECONDS_PER_SECOND for start, value in found.items()}
        timed = sorted((value, count) for at, value in seconds.items() if value and (count := self._requests.get(at)))
        totals = list(accumulate(count for _, count in timed))
        return Goal(three_digits(_SAME_LATENCY * timed[bisect_left(totals, totals[-1] / 2)][0])) if timed else None

    def traffic(self, goal: Goal, counts: list[float]) -> list[Traffic]:
        """Return each minute. Where CloudWatch does not count late requests, all are late if their mean is."""
        part, reader, by_mean = self.part, None, False
        if self._kind in KINDS_WITH_TRAFFIC:
            server = known_server(each.image for each in part.containers)
            needs = Traits(goal.seconds, goal.first_chunk)
            reader = TrafficReader(self._window, self._kind, part.workload_key, needs, server)
        minutes = []
        for start, requests, count in zip(self._starts, self.trace.requests, counts, strict=True):
            if reader and requests:
                minute = reader.minute(start, max(count, 1))
            else:
                mean_s = self._processing_s.get(start) if requests else None
                minute = Traffic(requests, max(count, bool(requests)), mean_s)
            if minute.late is None and minute.mean_latency_s:
                late = minute.requests if minute.mean_latency_s > goal.seconds else minute.refused or 0
                minute = Traffic(minute.requests, minute.replicas, minute.mean_latency_s, late, minute.refused)
                by_mean = True
            minutes.append(minute)
        if by_mean:
            self.notes.append(f"Only each minute's mean latency is known for {part.label}, not its slowest requests.")
        return minutes

    @cached_property
    def _processing_s(self) -> Points:
        """An asynchronous request's time, with its wait in the queue."""
        return {start: milliseconds / 1000 for start, milliseconds in self._read(Measure.PROCESSING_TIME).items()}

    def _series(self, measure: Measure, statistic: str | None = None) -> Series:
        return series_of(self._kind, self.part.workload_key, measure, statistic)

    def _read(self, measure: Measure, statistic: str | None = None) -> Points:
        return self._window.points(self._series(measure, statistic))
