"""One replica's workers and their queue, under a steady stream of requests."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

from steadyserve_control.spec.checks import check_count, check_number

_SLICES = 48
_BUSIEST = 0.999


class Steady(NamedTuple):
    """What a rate of requests settles at: the mean latency of the answers, and the share that is late or refused."""

    mean_latency_s: float
    late: float


@dataclass(frozen=True)
class Server:
    """A replica. Requests arrive at random, and are served in order.

    Attributes:
        workers: The requests that it works on at a time.
        mean_service_s: How long a worker takes for one, on average. The times are lognormal.
        variation: Their standard deviation, as a share of the mean.
        max_wait_s: A request that would wait longer for a worker is refused.
        overhead_s: Latency that occupies no worker, such as the network's.
    """

    workers: int
    mean_service_s: float
    variation: float = 0.3
    max_wait_s: float = 60
    overhead_s: float = 0

    def __post_init__(self) -> None:
        check_count("workers", self.workers, at_least=1)
        for name in ("mean_service_s", "max_wait_s"):
            check_number(name, getattr(self, name), above=0)
        for name in ("variation", "overhead_s"):
            check_number(name, getattr(self, name), at_least=0)

    @property
    def capacity(self) -> float:
        """The requests a minute that it serves flat out."""
        return 60 * self.workers / self.mean_service_s

    @property
    def idle_latency_s(self) -> float:
        """The mean latency without a queue."""
        return self.mean_service_s + self.overhead_s

    def steady(self, rate: float, goal_s: float) -> Steady:
        """Return the outcome of ``rate`` requests a minute on one replica, kept up for long."""
        utilization = rate / self.capacity
        if utilization >= _BUSIEST:
            refused = max(1 - 1 / utilization, 0)
            slow = self.slower_than(goal_s - self.max_wait_s)
            return Steady(self.idle_latency_s + self.max_wait_s, refused + (1 - refused) * slow)
        waiting, decay = self.waits(utilization)
        beyond_limit = math.exp(-decay * self.max_wait_s)

        def waits_over(seconds: float) -> float:
            if seconds >= self.max_wait_s:
                return 0
            return waiting * (math.exp(-decay * seconds) - beyond_limit) / (1 - waiting * beyond_limit)

        # Sum over slices of the service times that are within the goal, since their tail matters most.
        edges = [(goal_s - self.overhead_s) * step / _SLICES for step in range(_SLICES + 1)]
        tails = [self.slower_than(edge + self.overhead_s) for edge in edges]
        late = tails[-1] + sum(
            (tails[step] - tails[step + 1]) * waits_over(edges[-1] - edges[step] - edges[1] / 2)
            for step in range(_SLICES)
            if tails[step] > tails[step + 1]
        )
        refused = (1 - utilization) * waiting * beyond_limit / (1 - utilization * waiting * beyond_limit)
        wait_s = waiting * ((1 - beyond_limit) / decay - self.max_wait_s * beyond_limit) / (1 - waiting * beyond_limit)
        return Steady(self.idle_latency_s + wait_s, refused + (1 - refused) * late)

    def highest_rate(self, goal_s: float, late: float) -> float:
        """Return the most requests a minute with at most this share late: 0 if even an idle replica has more."""
        return bisect_between(0.0, self.capacity, 20, lambda rate: self.steady(rate, goal_s).late <= late)

    def slower_than(self, seconds: float) -> float:
        """Return the share of requests that take longer than this without waiting."""
        seconds -= self.overhead_s
        if seconds <= 0 or not self.variation:
            return float(seconds < self.mean_service_s)
        return 1 - self._log_service.cdf(math.log(seconds))

    def waits(self, utilization: float) -> tuple[float, float]:
        """Return ``(a, b)`` such that ``a * exp(-b * t)`` of requests wait over ``t`` s, if none is refused."""
        utilization = min(max(utilization, 1e-3), _BUSIEST)
        workers, square = self.workers, max(self.variation**2, 1e-4)
        blocked = 1.0
        for worker in range(1, workers + 1):
            blocked = workers * utilization * blocked / (worker + workers * utilization * blocked)
        erlang_c = blocked / (1 - utilization * (1 - blocked))
        # Cosmetatos's mean wait for constant service times, and Erlang's for exponential ones, mixed by the variation.
        regular = 1 + (1 - utilization) * (workers - 1) * (math.sqrt(4 + 5 * workers) - 2) / (
            16 * utilization * workers
        )
        factor = square + (1 - square) * regular / 2 if square < 1 else (1 + square) / 2
        # Cramer's root tells how fast long waits die out. A gamma stands in for the service times.
        decay = bisect_between(
            1e-9,
            min(1 / square, 20),
            30,
            lambda root: -math.log1p(-root * square) / square < math.log1p(root / utilization),
        )
        return min(erlang_c * factor / (1 - utilization) * decay, 1), decay * workers / self.mean_service_s

    @cached_property
    def _log_service(self) -> NormalDist:
        variance = math.log1p(self.variation**2)
        return NormalDist(math.log(self.mean_service_s) - variance / 2, math.sqrt(variance))


def bisect_between(low: float, high: float, steps: int, holds: Callable[[float], bool]) -> float:
    """Return the highest value found for which ``holds`` is true, or ``low``. It must be false for all above it."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
