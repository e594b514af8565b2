"""Choose the count at which replicas and late requests together cost least."""

import math
from collections.abc import Callable

from steadyserve_control.policy.decision import Bounds, Observation, is_amount
from steadyserve_control.policy.forecast.forecaster import DAY, HOUR
from steadyserve_control.policy.formula import round_up
from steadyserve_control.policy.latency.allowance import FIRST_PRICE
from steadyserve_control.policy.latency.curve import LATE_AT_RATE, Curve
from steadyserve_control.policy.latency.guard import REACH
from steadyserve_control.policy.latency.memory import Memory

_WORTH_ADDING = 2.8
"""The lateness that a replica must save to be added, in replicas. It is billed while it starts."""
_WORTH_KEEPING = 0.56
"""Below this it is removed. That is well under 1, since it may be missed in a few minutes."""
_WORTH_STOPPING_AT = 0.78
"""Once the fleet shrinks at all, it goes down to this, so that the next change is further off."""
_DRAINING = 1.2
"""An order during an overload is for this many times the load, so that the backlog goes too."""
_IDLE_BEFORE_ZERO = 2 * HOUR
"""Waking takes minutes, in which every request is late."""
_CHANGES_PER_HOUR = 7.3
"""Near this rate it ignores ever larger savings, as each resize keeps a deploy of the endpoint waiting."""


def expected_peak(memory: Memory, seen: Observation) -> float:
    """Return the most requests to expect in a minute, from now until a replica ordered now has started."""
    forecaster, peak = memory.forecaster, memory.outlook.peak
    if not forecaster.recent:
        return 0
    age = min(max(int(seen.time // 60) - forecaster.minute, 0), HOUR)
    if (horizon := memory.orders.horizon(age)) != memory.orders.horizon():
        peak = max(peak, forecaster.predict(horizon.ahead)[0])
    if forecaster.seen < DAY and memory.outlook.jumpy:  # No cycle is known yet, so any surge may come again.
        peak = max(peak, forecaster.levels.highest_600)
    return max(peak, seen.load) if is_amount(seen.load) and forecaster.doubts(seen.load) else peak


def plan(memory: Memory, seen: Observation, bounds: Bounds, load: float, peak: float) -> int:
    """Return the count that the learning calls for."""
    if load > 0 or seen.queued > 0:
        return max(_cheapest(memory, seen, bounds, load, peak), 1)
    asleep = not seen.desired or seen.time / 60 - memory.orders.last_busy > _IDLE_BEFORE_ZERO
    if asleep and peak <= max(memory.curve.rate * LATE_AT_RATE, 1):
        return 0
    return _cheapest(memory, seen, bounds, load, peak)


def _cheapest(memory: Memory, seen: Observation, bounds: Bounds, load: float, peak: float) -> int:
    curve, price, desired = memory.curve, memory.allowance.price / memory.goal.allowed, seen.desired
    if keeps_up := memory.record.trial.keeps_up:
        curve, price = Curve(rate=keeps_up), FIRST_PRICE / 2 / LATE_AT_RATE
    if not curve.rate:
        return desired
    least = max(round_up(max(peak, load) / curve.middle), 1)
    if least >= bounds.maximum:
        return least

    cost = _cost_of_lateness(curve, price, memory.outlook.cases(peak))
    present = cost(desired) if desired >= least else math.inf
    busyness = (memory.orders.changes_per_hour / _CHANGES_PER_HOUR) ** 4
    if desired < least or (desired < bounds.maximum and present - cost(desired + 1) > _WORTH_ADDING * (1 + busyness)):
        # No order can follow while this one starts, so it has to last until a second could arrive.
        later = memory.orders.horizon().ahead + max(round(memory.orders.startup) - 2, 0)
        later_peak = min(memory.forecaster.predict(later)[0], REACH * memory.record.busiest)
        peak = max(peak, later_peak, load * (1 if memory.record.since_bad else _DRAINING))
        lasting = _cost_of_lateness(curve, price, memory.outlook.cases(peak))
        return _walk(lasting, max(desired + 1, least), bounds.maximum, 1)
    least = max(least, bounds.minimum)
    if seen.ready < desired or desired <= least or cost(desired - 1) - present >= _WORTH_KEEPING * (1 - busyness):
        return desired
    return _walk(cost, desired, least, _WORTH_STOPPING_AT * (1 - busyness))


def _cost_of_lateness(curve: Curve, price: float, cases: list[tuple[float, float, float]]) -> Callable[[int], float]:
    """Return what the late requests to expect on a count are worth, in replicas."""
    middle, width = curve.middle, curve.width

    def cost(replicas: int) -> float:
        late, carried, blurred = 0.0, replicas * middle, replicas * width
        for requests, expected, blur in cases:
            spare = (carried - requests) / math.hypot(blurred, blur)
            if spare < 14:
                late += expected / (1 + math.exp(spare))
        return late * price / curve.rate

    return cost


def _walk(cost: Callable[[int], float], start: int, end: int, worth: float) -> int:
    """Go from one count towards another, for as long as that pays with each replica at this worth."""
    here, paid = start, cost(start)
    while here != end:
        step = min(1 + here // 50, abs(end - here)) * (1 if end > here else -1)
        if (after := cost(here + step)) + worth * step >= paid:
            break
        here, paid = here + step, after
    return here
