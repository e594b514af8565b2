"""What the replicas have been seen to do. The guard rests on this, and on nothing that was fitted to it."""

from dataclasses import dataclass, field

from steadyserve_control.policy.forecast.forecaster import HOUR
from steadyserve_control.policy.forecast.history import WEEK
from steadyserve_control.policy.latency.minute import FEW, Goal, Minute
from steadyserve_control.policy.latency.trial import CLEARLY, Proof, Trial

_QUICKEST = 3
"""Answers that come more than this many times as quickly as usual are most likely errors."""
_CALM_MINUTES = 5
"""Bad minutes that are no further apart belong to one outage."""
_KEPT = 1 - 1 / (4 * WEEK)
"""A record fades over a month, so that it outlasts a weekly peak."""


@dataclass
class Record:
    """Rates are requests a minute on one replica. Times are counted up in minutes, so no clock can upset them.

    Attributes:
        proven_rate: The highest rate that was lately answered on time.
        last_rate: That of the last minute, if it was on time. It is proof once the next is, where slow requests end.
        good_rate: That of the last minute that was on time, however long ago.
        bad_rate: What was answered in the first minute of the last outage.
        usual_latency_s: Of the minutes that were on time.
        busiest: The most requests in a minute, and ``last_requests`` those whose backlog may be left.
        since_bad: Since the last bad minute, of an outage that began ``outage_minutes`` before it.
        outage_late: The late requests of that outage.
    """

    trial: Trial = field(default_factory=Trial)
    proven_rate: float = 0
    last_rate: float = 0
    good_rate: float = 0
    bad_rate: float = 0
    usual_latency_s: float = 0
    busiest: float = 0
    last_requests: float = 0
    since_bad: int = HOUR
    outage_minutes: int = 0
    outage_late: float = 0

    @property
    def bad_minutes(self) -> int:
        """How long the present outage has lasted, or 0."""
        return self.outage_minutes + 1 if self.since_bad <= _CALM_MINUTES else 0

    def believes(self, minute: Minute) -> bool:
        """Tell whether a minute says anything of the replicas. Far quicker answers count once they last for hours."""
        return minute.replicas > 0 and not 0 < _QUICKEST * minute.latency_s < self.usual_latency_s

    def observe(self, elapsed: int, load: float, minute: Minute | None, goal: Goal) -> float:
        """Take in a new minute. Return the rate that it proves the minute before to have answered on time, or 0."""
        earlier_rate, earlier_requests = (self.last_rate, self.last_requests) if elapsed == 1 else (0, 0)
        # A lull's late requests may be left over from the minutes before.
        arrived = minute.requests if minute else 0
        requests = max(arrived, earlier_requests)
        self.last_rate, self.last_requests = (
            0,
            max(arrived, earlier_requests / CLEARLY if minute and minute.late else 0),
        )
        self.since_bad += elapsed
        self.busiest = max(load, _KEPT * self.busiest)
        shown_rate = earlier_rate if (minute.late <= goal.trouble_share * requests if minute else not load) else 0
        self.proven_rate = max(_KEPT * self.proven_rate, shown_rate)
        if minute and minute.late_share <= goal.trouble_share:
            self._note_good(minute)
        elif minute and minute.late_share >= goal.bad_share:
            self._note_bad(minute)
        if minute and minute.replicas and requests:
            proof = Proof(self.proven_rate, self.usual_latency_s)
            if after := self.trial.observe(minute, requests / minute.replicas, goal, proof):
                # What was proven on quicker replicas no longer holds.
                self.proven_rate = min(self.proven_rate, max(proof.safe_rate(after.latency_s), after.rate))
        return shown_rate

    def _note_good(self, minute: Minute) -> None:
        if self.believes(minute):
            self.last_rate = self.good_rate = minute.rate
        if minute.latency_s:
            usual_s = self.usual_latency_s or minute.latency_s
            self.usual_latency_s = usual_s * max(minute.latency_s / usual_s, 1 / _QUICKEST) ** (1 / (2 * HOUR))

    def _note_bad(self, minute: Minute) -> None:
        if self.bad_minutes:
            self.outage_minutes += self.since_bad
        else:
            self.outage_minutes, self.outage_late, self.bad_rate = 0, 0, minute.rate * (1 - minute.refused_share)
            if minute.late >= FEW and minute.replicas and minute.rate > CLEARLY**0.5 * self.good_rate > 0:
                # The lateness came with a higher rate, so that rate is not proven after all.
                carried = self.bad_rate * (1 - minute.late_share / 2)
                self.proven_rate = min(self.proven_rate, max(carried, self.good_rate))
        self.outage_late += minute.late
        self.since_bad = 0
