"""Find the length of a source's buckets, and spread the buckets over minutes."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from steadyserve_cli.traces.trace import AmbiguousError, Gaps, Trace
from steadyserve_cli.traces.units import Scale
from steadyserve_cli.words import format_duration, format_time, plural

# How far from its place on the grid a bucket's time may be, as a share of the step.
_JITTER = 0.2
# Times that are all multiples of this many seconds apart are not so by chance.
SHORTEST_EVIDENT_STEP_S = 10
# A doubt about single buckets is settled unasked while its readings differ by no more than this share.
NEGLIGIBLE = 0.02


class Points(NamedTuple):
    """One series: rising Unix seconds, and the value at each."""

    times: Sequence[int]
    values: Sequence[float]


def distances_of(series: Iterable[Sequence[int]]) -> Counter[int]:
    """Count the distances between neighbouring times."""
    return Counter(later - earlier for times in series for earlier, later in pairwise(times))


def usual_step(distances: Counter[int]) -> int:
    """Return the shortest distance between rows that is common, whatever the gaps and the jitter."""
    short = _quantile(distances, 0.05)
    step = _quantile(Counter({key: count for key, count in distances.items() if short <= key < short * 1.5}), 0.5)
    return round(step / 60) * 60 if step > 50 and abs(step - round(step / 60) * 60) <= 3 else step


def spread(
    name: str, notes: list[str], series: Sequence[Points], scale: Scale, gaps: Gaps | None, step: int | None = None
) -> Trace:
    """Return the sum of the series as a trace. ``step`` is a bucket's seconds, if the source says."""
    distances = distances_of(points.times for points in series)
    if not distances:
        most = max((len(points.times) for points in series), default=0)
        raise ValueError(f"it has {plural(most, 'bucket')} with a value; give at least two")
    is_counter = scale.unit == "counter"
    # A rate holds until the next row, and a counter rises until then. A count needs buckets of one length.
    step = step or (_even_step(distances) if scale.unit == "count" else usual_step(distances))
    notes = list(notes)
    if step != 60:
        notes.append(f"Buckets of {format_duration(step)} were {'spread over' if step > 60 else 'added into'} minutes.")

    minutes, holes = Minutes(), _Holes(step)
    for points in series:
        if is_counter:
            notes += _add_rises(points, step, scale, minutes)
        else:
            _add_buckets(points, step, scale, minutes, holes)
    if holes.count:
        notes.append(holes.fill(minutes, gaps))
    return minutes.trace(name, notes, step)


class Minutes(dict[int, float]):
    """Requests by the number of their minute since 1970."""

    def trace(self, name: str, notes: list[str], bucket_s: int) -> Trace:
        requests = [self.get(minute, 0.0) for minute in range(min(self), max(self) + 1)]
        return Trace(name, min(self) * 60, requests, tuple(dict.fromkeys(notes)), bucket_s)

    def add(self, begin: int, end: int, requests: float) -> None:
        end = max(end, begin + 1)
        for minute in range(begin // 60, (end + 59) // 60):
            share = (min(end, minute * 60 + 60) - max(begin, minute * 60)) / (end - begin)
            self[minute] = self.get(minute, 0.0) + requests * share


class _Holes:
    """The stretches without a bucket, and what they held if each repeats the bucket before it."""

    def __init__(self, step: int) -> None:
        self.step, self.count, self.buckets = step, 0, 0
        self.longest, self.repeated = (0, 0), Minutes()

    def add(self, begin: int, end: int, requests_before: float) -> None:
        self.count += 1
        self.buckets += max(round((end - begin) / self.step), 1)
        if end - begin > self.longest[0]:
            self.longest = end - begin, begin
        self.repeated.add(begin, end, requests_before * ((end - begin) / self.step))

    def fill(self, minutes: Minutes, gaps: Gaps | None) -> str:
        """Repeat into ``minutes`` what came before each hole, unless the holes were idle. Return a note on them."""
        length, begin = self.longest
        extent = (
            f"{plural(self.buckets, 'bucket')} missing, in {plural(self.count, 'gap')}; "
            f"the longest is {format_duration(length)} from {format_time(begin)}"
        )
        if gaps == "zero":
            return f"{extent}. They count as idle; pass --gaps repeat if they were not."
        known, added = math.fsum(minutes.values()), math.fsum(self.repeated.values())
        if gaps is None and added > NEGLIGIBLE * known:
            raise AmbiguousError(
                f"it has {extent}",
                {
                    "--gaps zero": f"if they were idle ({plural(round(known), 'request')} in all)",
                    "--gaps repeat": f"if each was like the one before ({round(known + added):,})",
                },
            )
        for minute, requests in self.repeated.items():
            minutes[minute] = minutes.get(minute, 0.0) + requests
        return f"{extent}. Each repeats the one before; pass --gaps zero if they were idle."


def _add_buckets(points: Points, step: int, scale: Scale, minutes: Minutes, holes: _Holes) -> None:
    if not points.times:
        return
    period = {"per-second": 1, "per-minute": 60}.get(scale.unit)

    def requests(value: float, seconds: int) -> float:
        return value * scale.factor * (seconds / period if period else 1)

    places = _on_the_grid(points.times, step)
    begin = next(places)
    for (time, next_time), value, end in zip(pairwise(points.times), points.values, places, strict=False):
        if next_time - time < 1.5 * step:
            minutes.add(begin, end, requests(value, end - begin))
        else:
            minutes.add(begin, begin + step, requests(value, step))
            holes.add(begin + step, end, requests(value, step))
        begin = end
    minutes.add(begin, begin + step, requests(points.values[-1], step))


def _add_rises(points: Points, step: int, scale: Scale, minutes: Minutes) -> list[str]:
    """Spread each of a counter's rises until its next reading, so that a missing reading loses nothing."""
    restarted = False
    stretches = pairwise(_on_the_grid(points.times, step))
    for (begin, end), (value, later) in zip(stretches, pairwise(points.values), strict=True):
        restarted |= later < value
        minutes.add(begin, end, (later - value if later >= value else later) * scale.factor)
    return ["Where a counter fell, it was taken to have restarted from 0."] if restarted else []


def _on_the_grid(times: Sequence[int], step: int) -> Iterator[int]:
    """Yield the times without their jitter, lined up with the minutes at whichever second they were sampled."""
    grid = math.gcd(step, 60)
    for time in times:
        elapsed = time - times[0]
        place = round(elapsed / step) * step
        yield round(times[0] / grid) * grid + (place if abs(place - elapsed) <= _JITTER * step else elapsed)


def _even_step(distances: Counter[int]) -> int:
    step = usual_step(distances)
    crowded = sum(count for distance, count in distances.items() if distance < step / 2)
    uneven = crowded + sum(
        count
        for distance, count in distances.items()
        if distance >= step / 2 and abs(distance / step - round(distance / step)) > _JITTER
    )
    shared = math.gcd(*distances)
    if uneven and shared >= 60:  # Few of the buckets are there.
        return shared
    if crowded <= 2 and uneven <= max(distances.total() / 10, 2):
        return step
    if shared >= SHORTEST_EVIDENT_STEP_S:
        return shared
    raise AmbiguousError(
        f"its rows are not evenly spaced ({uneven:,} are off a grid of {format_duration(step)}), "
        "so the time that each covers is unknown",
        {
            "--per-request": "if each row is one request",
            "--per-request --column NAME": "if that column has the requests that came at the row's time",
        },
    )


def _quantile(counts: Counter[int], share: float) -> int:
    keys = sorted(counts)
    return keys[bisect_left(list(accumulate(counts[key] for key in keys)), share * counts.total())]
