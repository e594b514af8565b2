"""Estimates a replica's queue from the latency that an endpoint had at each rate."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from steadyserve_cli.loadtest.fitting import Queue, at_most, server_with
from steadyserve_cli.simulation.goal import Goal
from steadyserve_control.policy import Traffic

_FEWEST_MINUTES = 30
_BANDS = 20
_FEWEST_IN_A_BAND = 3
_VARIATIONS = (0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 1.5)
_USUAL_VARIATION = 0.3
# The flat-out rates tried, as multiples of the highest rate that was kept up within the goal.
_HEADROOMS = [1.03**power for power in range(1, 48)]


class Curve(NamedTuple):
    """``found_limit`` is false if the history never shows the goal breaking, so that a replica may carry more."""

    queue: Queue
    found_limit: bool


class Band(NamedTuple):
    """The minutes with about the same requests a minute on each replica."""

    rate: float
    minutes: int
    mean_s: float
    late: float | None

    def keeps(self, goal: Goal) -> bool:
        return self.mean_s <= goal.seconds and (self.late or 0) <= 2 * goal.budget


def fit_curve(traffic: Sequence[Traffic], goal: Goal, stream_s: float = 0) -> Curve:
    """Return the queue that fits best, but never one that carries more than a replica was seen to."""
    bands = bands_of(traffic, goal)
    calm = [band for band in bands if band.keeps(goal)]
    if not calm:
        raise ValueError(
            f"the endpoint never kept the goal ({goal}), even in its quietest minutes; "
            "loosen --latency, or measure an idle replica with `steadyserve loadtest`"
        )
    carried = calm[-1].rate

    def queue_at(flat_out: float, variation: float) -> Queue:
        idle_s = bands[0].mean_s + stream_s
        for _ in range(3):  # Even the quietest band has some queue in it.
            server = server_with(flat_out, idle_s, variation * (idle_s - stream_s))
            waited_s = server.steady(bands[0].rate, goal.seconds).mean_latency_s
            idle_s = bands[0].mean_s + stream_s - min(waited_s - server.idle_latency_s, 0.7 * bands[0].mean_s)
        return Queue(server_with(flat_out, idle_s, variation * (idle_s - stream_s)), stream_s)

    def misfit(flat_out: float, variation: float) -> float:
        queue, total = queue_at(flat_out, variation), 0.0
        for band in bands:
            mean_s, late = queue.server.steady(band.rate, queue.goal_s(goal))
            error = abs(math.log(max(mean_s - stream_s, 1e-6) / band.mean_s))
            error += 0 if band.late is None else 2 * abs(math.sqrt(late) - math.sqrt(band.late))
            # A minute near flat out is too short to reach its steady state, so it may be far off.
            total += math.sqrt(band.minutes) * min(error, 0.5)
        return total

    variations = _VARIATIONS if bands[0].late is not None else (_USUAL_VARIATION,)
    tried = ((carried * headroom, variation) for headroom in _HEADROOMS for variation in variations)
    flat_out, variation = min(tried, key=lambda pair: misfit(*pair))
    found_limit = bands[-1] is not calm[-1]
    ceiling = bands[bands.index(calm[-1]) + 1].rate if found_limit else carried
    return Curve(at_most(lambda rate: queue_at(rate, variation), flat_out, ceiling, goal), found_limit)


def bands_of(traffic: Sequence[Traffic], goal: Goal) -> list[Band]:
    """Leave out the minutes in which the fleet changed, or which began with a queue."""
    steady = [
        minute
        for before, minute in pairwise(traffic)
        if minute.requests and minute.mean_latency_s and minute.replicas == before.replicas
        if (before.mean_latency_s or 0) <= goal.seconds or before.requests <= minute.requests
    ]
    if len(steady) < _FEWEST_MINUTES:
        raise ValueError(
            f"CloudWatch has the latency and the replica count of only {len(steady)} steady minutes, and "
            f"{_FEWEST_MINUTES} are needed; pass --loadtest with the file from `steadyserve loadtest`"
        )
    steady.sort(key=_rate)
    # A few overloaded minutes must not make every band wide.
    top = _rate(steady[len(steady) * 99 // 100])
    groups: dict[int, list[Traffic]] = {}
    for minute in steady:
        groups.setdefault(min(int(_BANDS * _rate(minute) / top), 2 * _BANDS), []).append(minute)
    return [_band(group) for group in groups.values() if len(group) >= _FEWEST_IN_A_BAND] or [_band(steady)]


def _band(minutes: list[Traffic]) -> Band:
    counted = [minute for minute in minutes if minute.late is not None]
    late = sum(minute.late or 0 for minute in counted) / sum(minute.requests for minute in counted) if counted else None
    mean_s = median(minute.mean_latency_s or 0 for minute in minutes)
    return Band(fmean(map(_rate, minutes)), len(minutes), mean_s, late)


def _rate(minute: Traffic) -> float:
    return minute.requests / minute.replicas
