"""What the fault test shares between platforms: unreliable ticks, and a judge of the orders that a platform took."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from math import ceil
from typing import Any

from steadyserve_control.policy import Hysteresis

TARGET = 4
MAXIMUM = 12
POLICY = Hysteresis(TARGET, max_step_down=3)
FINAL_LOAD = 22
CALM_TICKS = 120
_DOWNSCALE_DELAY_MINUTES = 10
# A load can go unseen for the two minutes that metrics lag, and for the four that the policy allows between ticks.
_UNSEEN_MINUTES = 7


class Crash(BaseException):
    """The controller's process ends."""


def plateaus(seed: str, ticks: int) -> Callable[[int], float]:
    """A load by the minute, level for 25 at a time so that no rise is too brief to be seen. It ends on `FINAL_LOAD`."""

    @cache
    def level(plateau: int) -> int:
        return random.Random(f"{seed} {plateau}").choice([0, 0, 3, 9, 17, 30, 70])

    return lambda minute: FINAL_LOAD if minute >= ticks else level(minute // 25)


class Chaos:
    """Ticks that are missed, repeated, late, overlapping or on a wrong clock. A platform adds its own faults.

    Attributes:
        faults: How often each has happened.
    """

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.faults: Counter[str] = Counter()
        self._overlapping = False

    def invoke(self, scheduled: float, clock_error_s: float = 0) -> None:
        """Run one tick, and swallow the errors that end it."""
        raise NotImplementedError

    def happens(self, fault: str, chance: float) -> bool:
        hit = self.random.random() < chance
        self.faults[fault] += hit
        return hit

    def ticks_of_a_minute(self, scheduled: float) -> None:
        if self.happens("wrong clock", 0.003):
            self.invoke(scheduled, self.random.choice([-86400, 86400]))
        elif not self.happens("missed tick", 0.03):
            self.invoke(scheduled)
        if self.happens("duplicate tick", 0.05):
            self.invoke(scheduled)
        if self.happens("late tick", 0.02):
            self.invoke(scheduled - 60)

    def perhaps_overlap(self, scheduled: float, now: float) -> None:
        """Call this before each request that the controller makes."""
        if not self._overlapping and self.happens("overlap", 0.004):
            self._overlapping = True
            self.invoke(self.random.choice([scheduled, now]))
            self._overlapping = False


def wrong_orders(
    orders: Iterable[Any], load_at: Callable[[float], float], minimum: int, lag_minutes: int = 2
) -> list[str]:
    """Judge one workload's orders under `POLICY`, by the true load. Each has `time`, `before` and `after`."""
    wrong, last_change = [], 0.0
    for order in orders:
        what = f"{order.before} to {order.after} at {order.time:.0f}"
        if not minimum <= order.after <= MAXIMUM:
            wrong.append(f"{what} is out of bounds")
        if order.after < order.before <= MAXIMUM:
            if order.time - last_change <= _DOWNSCALE_DELAY_MINUTES * 60 - 60:
                wrong.append(f"{what} is too soon after the last change")
            minutes = range(_UNSEEN_MINUTES, _DOWNSCALE_DELAY_MINUTES + lag_minutes + 1)
            if order.after < min(max(ceil(load_at(order.time - 60 * ago) / TARGET) for ago in minutes), MAXIMUM):
                wrong.append(f"{what} is below what the load needed")
        if order.after > max(order.before, minimum, 1):
            # A tick reads up to seven minutes back, and a backlog that wakes may be that of the present minute.
            highest = max(load_at(order.time - 60 * ago) for ago in range(_UNSEEN_MINUTES + 2))
            if order.after > ceil(highest / TARGET):
                wrong.append(f"{what} is above what the load needed")
        if order.after != order.before:
            last_change = order.time
    return wrong
