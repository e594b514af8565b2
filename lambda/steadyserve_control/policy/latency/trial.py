"""Find out whether more replicas would cure lateness. The only sure test is to try."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from steadyserve_control.policy.forecast.forecaster import DAY
from steadyserve_control.policy.latency.minute import FEW, Goal, Minute

_SAMPLE_MINUTES = 3
"""Long enough for a new replica to warm up, and short enough that two trials fit in half an hour."""
SMALLEST_STEP = 1.5
"""A trial grows the fleet at least this many times, so that a queue must show a change."""
_LARGEST_STEP = 8
"""And at most this many, which is all that a broken model can cost before it is found out."""
CLEARLY = 1.25
"""Rates and latencies that are closer than this count as the same."""
_FULL_QUEUE = 24
"""With this many requests in a replica and all of them late, its queue may be full at any rate that we try."""
_FIRST_RETEST_MINUTES = 45
"""A verdict stands this long at first. It stands twice as long each time that it is confirmed, up to a day."""


@dataclass
class Sample:
    """Some minutes on one fleet, added up. ``rates`` and ``latencies_s`` are sums over their requests."""

    minutes: int = 0
    replicas: float = 0
    requests: float = 0
    late: float = 0
    refused: float = 0
    rates: float = 0
    timed: float = 0
    latencies_s: float = 0

    def add(self, minute: Minute, rate: float) -> None:
        requests = max(minute.requests, minute.late)
        timed = requests - minute.refused if minute.latency_s else 0
        self.minutes, self.replicas = self.minutes + 1, minute.replicas
        self.requests += requests
        self.late += minute.late
        self.refused += minute.refused
        self.rates += requests * rate
        self.timed += timed
        self.latencies_s += timed * minute.latency_s

    def summary(self) -> "Finding":
        latency_s = self.latencies_s / self.timed if self.timed else 0
        requests = self.requests
        return Finding(self.rates / requests, self.late / requests, self.refused / requests, latency_s, requests)


@dataclass(frozen=True)
class Finding:
    """The shares that were late and refused at a rate on one replica, and how many requests showed it."""

    rate: float
    late: float
    refused: float
    latency_s: float
    requests: float

    @property
    def in_flight(self) -> float:
        return self.rate * self.latency_s / 60

    def beats(self, other: "Finding") -> bool:
        """Tell whether clearly fewer were late or refused than in the other, or the answers came clearly sooner."""
        chance = FEW / min(self.requests, other.requests)

        def fewer(ours: float, theirs: float) -> bool:
            return theirs - ours > chance and theirs * (1 - ours) > SMALLEST_STEP * ours * (1 - theirs)

        sooner = 0 < CLEARLY * self.latency_s < other.latency_s
        return sooner or fewer(self.late, other.late) or fewer(self.refused, other.refused)


class Proof(NamedTuple):
    """The highest rate on one replica that was lately answered on time, and the usual latency. Each may be 0."""

    rate: float
    latency_s: float

    def safe_rate(self, latency_s: float) -> float:
        """Return a rate at which no queue can form, even if all of this latency is the replica's own work."""
        return self.rate * min(self.latency_s / latency_s, 1) if latency_s else self.rate


@dataclass
class Tracking:
    """Requests are on time, or nearly."""


@dataclass
class Probing:
    """Requests are late, and it is not yet known why.

    Attributes:
        before: The lateness that a lighter load has to improve on.
        try_rate: The rate on one replica that the trial is to reach, and ``replicas`` the count that gives it.
        minutes: How long the lateness has lasted.
        latency_s: That of the last sample on this fleet. While it falls, a backlog is draining.
        draining_minutes: How much longer the backlog from before the fleet grew may last.
        verdicts: How often in a row replicas have been found not to help. Above 0, this is a retest.
        keeps_up: In a retest, the rate that kept up under the last verdict.
    """

    before: Finding
    try_rate: float
    replicas: float
    minutes: int = 0
    latency_s: float = 0
    draining_minutes: float = 0
    verdicts: int = 0
    keeps_up: float = 0

    def lighter(self, rate: float) -> bool:
        """Tell whether a queue would have to show a change at this rate."""
        return CLEARLY * rate <= self.before.rate


@dataclass
class Unreachable:
    """More replicas did not help.

    Attributes:
        idle: The lateness with replicas to spare.
        keeps_up: The rate on one replica at which it is no worse than that.
        settled: Whether that is known to be the highest such rate.
        minutes: How long the verdict has stood.
    """

    idle: Finding
    keeps_up: float
    verdicts: int
    settled: bool = False
    minutes: int = 0


Mode = Tracking | Probing | Unreachable


@dataclass
class Trial:
    """The present mode, and the minutes that will decide the next."""

    mode: Mode = field(default_factory=Tracking)
    sample: Sample = field(default_factory=Sample)

    @property
    def keeps_up(self) -> float:
        """The rate on one replica to plan on while the goal is out of reach, a retest included, and otherwise 0."""
        return 0 if isinstance(self.mode, Tracking) else self.mode.keeps_up

    def observe(self, minute: Minute, rate: float, goal: Goal, proof: Proof) -> Finding | None:
        """Take in a minute. If an outage has just ended, return what was seen after it."""
        mode = self.mode
        # An outage's first minutes are judged one by one, as the first may hold only part of it.
        fresh = isinstance(mode, Tracking) or (isinstance(mode, Probing) and not (mode.minutes or mode.lighter(rate)))
        sudden = fresh and minute.late >= FEW and minute.late_share >= goal.bad_share
        grown = minute.replicas > self.sample.replicas
        if isinstance(mode, Probing):
            mode.draining_minutes = max(mode.draining_minutes - 1, 0)
            if grown:
                mode.latency_s, mode.draining_minutes = 0, 2 * mode.latency_s / 60
        if sudden or grown:
            self.sample = Sample()
        self.sample.add(minute, rate)
        expected = goal.trouble_share
        if not isinstance(mode, Tracking):
            mode.minutes += 1
            expected = (mode.before if isinstance(mode, Probing) else mode.idle).late
        telling = max(self.sample.late, expected * self.sample.requests) >= 2 * FEW
        if not sudden and (self.sample.minutes < _SAMPLE_MINUTES or not telling):
            return None

        found, self.sample = self.sample.summary(), Sample(replicas=minute.replicas)
        if found.late <= goal.trouble_share:
            self.mode = Tracking()
        elif isinstance(mode, Tracking):
            self.mode = _probe(found, minute, proof)
        elif isinstance(mode, Unreachable):
            self.mode = _keep_up(mode, found, minute, proof)
        else:
            self.mode = _go_on(mode, found, minute, proof)
        was_outage = isinstance(mode, Probing) and mode.before.late >= goal.bad_share
        return found if was_outage and isinstance(self.mode, Tracking) else None


def _probe(found: Finding, minute: Minute, proof: Proof, *, overloaded: bool = False) -> Probing:
    """Choose the next step. It is a large one only where overload is the likely cause."""
    answered = 1 - found.refused
    if answered * found.requests < FEW:
        step = found.rate / proof.rate if proof.rate else 0
    elif found.refused > found.late / 2:  # What a replica answers while it sheds the rest is all that it can.
        step = SMALLEST_STEP / answered
    elif minute.refusals_known and found.refused:  # It hardly sheds, so it is near its limit.
        step = SMALLEST_STEP
    else:  # The deeper the queue may be, the further off the cure.
        step = min(2 * found.in_flight / _FULL_QUEUE, _LARGEST_STEP / 2 * found.late)
    if proof.rate and not overloaded:
        step = min(step, found.rate / proof.rate)
    step = min(max(step, SMALLEST_STEP), _LARGEST_STEP)
    return Probing(found, found.rate / step, step * minute.replicas, latency_s=found.latency_s)


def _go_on(mode: Probing, found: Finding, minute: Minute, proof: Proof) -> Mode:
    """Judge a step once the fleet has settled after it, and until then keep the trial's count up with the load."""
    before, earlier_s, mode.latency_s = mode.before, mode.latency_s, found.latency_s
    if not mode.lighter(found.rate):
        if not mode.verdicts and (found.rate > before.rate or before.beats(found)):
            mode.before, mode.try_rate = found, _probe(found, minute, proof).try_rate
        mode.replicas = minute.replicas * found.rate / mode.try_rate
        return mode
    flat_out = before.rate * (1 - before.refused)
    if before.refused > max(2 * found.refused, 1 / 2) and CLEARLY * found.rate > flat_out > 0:
        # Answers have risen with the replicas, and these are too close to flat out to work off the backlog.
        step = min(SMALLEST_STEP * found.rate / flat_out, _LARGEST_STEP)
        return Probing(found, found.rate / step, step * minute.replicas, mode.minutes, found.latency_s)
    shedding = minute.refused_share > 1 / 4 or not found.latency_s
    draining = mode.draining_minutes or not earlier_s or math.sqrt(CLEARLY) * found.latency_s < earlier_s
    if (draining and not shedding) or CLEARLY * minute.late_share < found.late / 2:
        return mode
    filling = 0 < CLEARLY * earlier_s < found.latency_s
    if not (shedding or filling) and found.rate <= proof.safe_rate(found.latency_s) / SMALLEST_STEP:
        return _unreachable(mode, found, proof)
    if found.beats(before) or filling:
        return _probe(found, minute, proof, overloaded=True)
    if _rules_out_a_queue(mode, found, minute, proof):
        return mode if mode.draining_minutes else _unreachable(mode, found, proof)
    mode.try_rate = _probe(found, minute, proof, overloaded=True).try_rate
    mode.replicas = minute.replicas * found.rate / mode.try_rate
    return mode


def _unreachable(mode: Probing, found: Finding, proof: Proof) -> Unreachable:
    """Go back to the rate from before the step, if that was no worse.

    That may have been a lull's, so where nothing is slower it takes at least half of the proven rate. All of that would
    be too much, since it may have been proven on smaller requests.
    """
    keeps_up = max(found.rate if found.beats(mode.before) else mode.before.rate, mode.keeps_up)
    known = proof.rate > 0 and found.latency_s <= CLEARLY * proof.latency_s
    return Unreachable(found, max(keeps_up, known * proof.rate / 2), mode.verdicts + 1, settled=known)


def _rules_out_a_queue(mode: Probing, found: Finding, minute: Minute, proof: Proof) -> bool:
    """A full queue makes every request late, and looks the same at any rate above flat out but for its refusals."""
    some_on_time = CLEARLY * found.late < 1 and found.in_flight < _LARGEST_STEP * _FULL_QUEUE
    if some_on_time or found.rate <= proof.safe_rate(found.latency_s):
        return True
    if (1 - found.refused) * found.requests < FEW:
        return not proof.rate or found.rate <= proof.rate or _LARGEST_STEP * found.rate <= mode.before.rate
    depth = 2 ** min(mode.verdicts, 3)  # Each retest looks further.
    shallow, far_lighter = found.in_flight * depth < _FULL_QUEUE, _LARGEST_STEP * depth * found.rate <= mode.before.rate
    return shallow or far_lighter or (minute.refusals_known and not found.refused)


def _keep_up(mode: Unreachable, found: Finding, minute: Minute, proof: Proof) -> Mode:
    """Look for the highest rate that is no worse than idle replicas are, and test the verdict when it is due."""
    idle = mode.idle
    if idle.refused > max(2 * found.refused, 1 / 2):  # Answers are back, so what is late now has another cause.
        return _probe(found, minute, proof)
    worse = replace(idle, late=min(2 * idle.late, 1), latency_s=CLEARLY * idle.latency_s).beats(found)
    # A replica with many requests in it hardly queues until it is nearly flat out, so less waiting is a warning.
    waiting = (found.latency_s / idle.latency_s - 1) * max(found.in_flight, 4) / 2 if idle.latency_s else 0
    if (worse or waiting > 1) and found.rate > CLEARLY * idle.rate:
        mode.keeps_up, mode.settled = min(mode.keeps_up, found.rate / CLEARLY**0.5), True
    elif worse or mode.minutes >= min(_FIRST_RETEST_MINUTES * 2 ** min(mode.verdicts - 1, 8), DAY):
        # The verdict falls only if more replicas now do better than idle ones did.
        retest = (
            _probe(found, minute, proof)
            if worse
            else _probe(replace(idle, rate=found.rate), minute, Proof(found.rate, 0))
        )
        return replace(retest, verdicts=mode.verdicts, keeps_up=0 if worse else mode.keeps_up)
    elif 2 * found.late < idle.late or 0 < 2 * found.latency_s < idle.latency_s:
        mode.idle, mode.settled = found, False  # The fault has eased.
    elif not mode.settled:
        # Where most fail, a queue would not show, so no higher rate is tried. Nor has a fault made replicas quicker.
        creep = CLEARLY**0.25 if found.latency_s and found.refused < 1 / 2 else 1
        highest = found.rate * SMALLEST_STEP ** (3 / 4 - 3 / 2 * max(waiting, 0))
        highest = min(highest, proof.safe_rate(idle.latency_s) or highest)
        mode.keeps_up = max(mode.keeps_up, found.rate, min(creep * mode.keeps_up, highest))
    return mode
