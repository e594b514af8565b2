"""Learn how the share of late requests rises with the requests a minute on one replica."""

import math
from dataclasses import dataclass, field

from steadyserve_control.policy.forecast.forecaster import DAY, HOUR
from steadyserve_control.policy.latency.guard import REACH
from steadyserve_control.policy.latency.minute import FEW, Goal, Minute
from steadyserve_control.policy.latency.record import Record
from steadyserve_control.policy.latency.speed import Speed
from steadyserve_control.policy.latency.trial import Probing

LATE_AT_RATE = 0.01
_PIVOT = math.log(LATE_AT_RATE / (1 - LATE_AT_RATE))

_FIRST_SLOPE = 12
"""That of a few workers. It ranges from a third of this, for a server that sheds at random, to three times this."""
_SLOPE_GAIN = 0.03
"""The slope changes far more slowly than the rate, as it shows only in the minutes that are far from the usual one."""
_MEMORY_MINUTES = DAY
"""How long late requests count as evidence of where the limit is."""
_RECENT_MINUTES = 2 * HOUR
"""Long enough to span a timer's lulls, and short enough to follow the day."""
_PRIOR_MINUTES = 20
"""The belief itself counts as this many minutes' allowance, so that the first late requests do not swing it."""
_LARGEST_STEP = 0.05
"""The share by which one minute's lateness can move the rate."""
_CREEP = 0.005
"""While no limit is known, the rate rises by this share a minute, which doubles it in a little over two hours."""
_SENSITIVITY = 1.2
"""The rate falls faster than the speed does, since a slower request also leaves less of the goal for waiting."""
_TELLING_BAD_MINUTES = 7
"""After so many, an outage's lateness is mostly a backlog's or a fault's, and the guard has to explain it."""


@dataclass
class Curve:
    """Queueing makes a share of requests late whose log-odds rise in a straight line with the rate on a replica.

    Attributes:
        rate: The requests a minute on one replica at which queueing makes 1% late. It is 0 before the first minute.
        slope: How far the log-odds rise from no requests to that rate.
        floor: The share that is late without any queue.
        evidence: The recent late requests that the rate rests on. It is 0 while the rate is only a lower bound.
        usual_requests: A recent minute's, on average.
        top_rate: The highest recent rate that was on time.
        next_rate: What that would have been on one replica fewer.
        owed_requests: The last minute's that had not ended with it. They met ``owed_rate``, and ``owed_late`` of
            them should be late.
    """

    speed: Speed = field(default_factory=Speed)
    rate: float = 0
    slope: float = _FIRST_SLOPE
    floor: float = 0
    evidence: float = 0
    usual_requests: float = 0
    top_rate: float = 0
    next_rate: float = 0
    owed_requests: float = 0
    owed_rate: float = 0
    owed_late: float = 0

    @property
    def middle(self) -> float:
        """The rate at which queueing makes half of the requests late."""
        return self.rate * (1 - _PIVOT / self.slope)

    @property
    def width(self) -> float:
        """The rise in the rate that makes the odds of being late e times as high."""
        return self.rate / self.slope

    def rate_at(self, late: float) -> float:
        """Return the requests a minute on one replica at which this share is late in all."""
        queued = max(late - self.floor, late / 10)
        return self.rate * max(1 + (math.log(queued / (1 - queued)) - _PIVOT) / self.slope, 0.1)

    def distrust(self, proven_rate: float) -> None:
        """Come down towards what has been answered on time, because the guard had to overrule a plan."""
        if 0 < 2 * REACH * proven_rate < self.rate:
            self.rate /= 1 + _LARGEST_STEP

    def restore(self, good_rate: float) -> None:
        """Undo what lateness has taught, since no queue was behind it, and look for the limit again."""
        if self.rate < good_rate / REACH**0.5:
            self.rate, self.evidence = good_rate / REACH**0.5, 0

    def learn(self, minute: Minute | None, goal: Goal, shown_rate: float, record: Record, *, may_explore: bool) -> None:
        """Take in a minute, if it can be believed. The one before it answered ``shown_rate`` on time."""
        if self.rate and shown_rate > self.middle:
            self.rate = min(self.rate * REACH**0.5, shown_rate) if self.evidence else shown_rate
        if minute is None:
            self.owed_requests = self.owed_late = 0
            return
        bad_minutes, answered = record.bad_minutes, minute.requests - minute.refused
        if minute.refused_share > 1 / 2 and answered >= FEW and minute.rate > REACH * record.proven_rate > 0:
            # It is flat out, under a load that it has never met. Some of what it took went into its queue.
            carried = answered / minute.replicas / 2
            self.rate = carried if not self.evidence else max(self.rate, carried * (bad_minutes > 1))
        if not self.evidence and answered >= FEW and not bad_minutes and self.speed.was_too_quick_for(minute):
            self.speed, self.rate = Speed(), 0  # Its first minutes were errors.
        if not self.rate and not bad_minutes:
            # A replica that works on one request at a time keeps most goals while it is busy a third of the time.
            one_at_a_time = 60 / minute.latency_s if minute.latency_s and not goal.first_chunk else 0
            self.rate = max(minute.rate, one_at_a_time / 3, record.proven_rate)
        if not self.rate:
            return

        requests, rate, queued, blamed_rate = self._ending(minute, goal)
        one_fewer = minute.replicas / (minute.replicas - 1) if minute.replicas >= 2 else 1
        self.top_rate = max(shown_rate, self.top_rate * (1 - 1 / _RECENT_MINUTES))
        self.next_rate = max(shown_rate * one_fewer, self.next_rate * (1 - 1 / _RECENT_MINUTES))
        if minute.refused_share > 1 / 2 or bad_minutes > _TELLING_BAD_MINUTES or not requests:
            return
        if isinstance(mode := record.trial.mode, Probing) and mode.minutes > _TELLING_BAD_MINUTES:
            self.evidence *= 1 - 2 * _LARGEST_STEP  # Lateness that goes on shows that the evidence is out of date.
        if not bad_minutes:
            lighter = self.speed.learn(minute, rate) ** _SENSITIVITY
            self.rate, self.top_rate = lighter * self.rate, lighter * self.top_rate
        if blamed_rate < 2 * self.middle:  # An overload far above the limit says nothing of where that is.
            self._fit(minute, goal, max(requests, minute.late), queued, blamed_rate, 1 / max(bad_minutes, 1))
        unsure = not self.evidence or (may_explore and self.evidence < self._prior(goal) / 2)
        if unsure and minute.late_share <= self.floor + goal.allowed / 3 and self.rate < REACH * self.next_rate:
            self.rate *= 1 + _CREEP

    def _prior(self, goal: Goal) -> float:
        return _PRIOR_MINUTES * goal.allowed * self.usual_requests + FEW

    def _ending(self, minute: Minute, goal: Goal) -> tuple[float, float, float, float]:
        """Return the requests that end in a minute, the rate that they met, the late ones to expect, and theirs.

        A late request ends at least the goal's time after it came. So a short spike looks well served, and the
        minute after it looks late, unless each request is put down to the minute in which it came.
        """
        carried = 1 - math.exp(-(goal.seconds + 3) / 60)
        carried_late = min(max(carried, 1 - self.middle / minute.rate if minute.rate else 0), 2 / 3)
        late = minute.requests / (1 + math.exp(min((self.middle - minute.rate) / self.width, 30)))

        def mixed(owed: float, new: float) -> tuple[float, float]:
            return owed + new, (owed * self.owed_rate + new * minute.rate) / (owed + new or 1)

        requests, rate = mixed(self.owed_requests, minute.requests * (1 - carried))
        queued, blamed_rate = mixed(self.owed_late, late * (1 - carried_late))
        self.owed_requests, self.owed_late, self.owed_rate = minute.requests * carried, late * carried_late, minute.rate
        return requests, rate, queued, blamed_rate

    def _fit(self, minute: Minute, goal: Goal, requests: float, queued: float, rate: float, weight: float) -> None:
        """Move the curve such that, over its memory, it expects as many late requests as there were."""
        allowed, late, queued = goal.allowed, minute.late / requests, min(queued / requests, 1)
        self.usual_requests += (requests - self.usual_requests) / _RECENT_MINUTES if self.usual_requests else requests
        # Lateness where no queue should be says little about the limit, unless no recent minute was much busier.
        surprise = minute.late >= FEW and late > 3 * (self.floor + queued + allowed) and REACH * rate > self.top_rate
        relevance = 1 if surprise else queued / (queued + allowed / 10 + self.floor / 2)
        weight *= relevance * (1 - queued) * requests
        seen, expected = weight * late, weight * (self.floor + queued)
        prior = self._prior(goal)
        self.evidence *= 1 - 1 / _MEMORY_MINUTES
        shift = math.log((prior + self.evidence + seen) / (prior + self.evidence + expected))
        if seen >= FEW or self.evidence:  # What the curve did not foresee does not bear it out.
            self.evidence += min(seen, 3 * expected + prior / 2)

        lever = min(max(self.slope * (rate / self.rate - 1), _PIVOT), -_PIVOT)
        step = shift / (self.slope * max(rate / self.rate, 1 / 2))
        self.rate *= math.exp(-min(max(step, -_LARGEST_STEP), _LARGEST_STEP))
        if not surprise:
            slope = self.slope * math.exp(_SLOPE_GAIN * lever * shift)
            self.slope = min(max(slope, _FIRST_SLOPE / 3), 3 * _FIRST_SLOPE)
        gain = (1 - relevance) ** 2 * min(requests * allowed / FEW, 1) / (2 * _RECENT_MINUTES)
        self.floor = min(max(self.floor + gain * min(late - self.floor - queued, 3 * allowed), 0), goal.trouble_share)
