"""Collect a file's rows, in any order, into requests for each minute."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from steadyserve_cli.traces.counts import check_count, is_missing
from steadyserve_cli.traces.spreading import NEGLIGIBLE, Minutes, Points
from steadyserve_cli.traces.table import Ledger, Scan
from steadyserve_cli.traces.times import TimeReader
from steadyserve_cli.traces.trace import LONGEST_SPAN_DAYS, AmbiguousError, Duplicates, Hints, Trace
from steadyserve_cli.words import FIRST_DATED_S, format_duration, format_time, plural

_DAY_S = 86400
_LONG_SILENCE_MINUTES = 60
# Where two exports meet, one has a bucket that was still being filled.
_MOST_SEAMS = 3

_Rows = tuple[int, float, float, float]
"""The rows that share a time: their number, and their lowest, highest and total value."""


class Span:
    """Refuses a stray date as soon as it is read, before anything is allocated for the years in between."""

    def __init__(self, row_word: str = "line") -> None:
        self._row_word = row_word
        self._first, self._last = (math.inf, 0), (-math.inf, 0)

    def include(self, time: float, row: int) -> None:
        """Widen the span to ``time``."""
        if time < self._first[0]:
            self._first = time, row
        if time > self._last[0]:
            self._last = time, row
        if self._last[0] - self._first[0] > LONGEST_SPAN_DAYS * _DAY_S:
            first, last = (
                f"{self._row_word} {row}{f' ({format_time(time)})' * (time >= FIRST_DATED_S)}"
                for time, row in (self._first, self._last)
            )
            raise ValueError(
                f"{first} and {last} are more than {LONGEST_SPAN_DAYS} days apart; "
                "correct or remove the stray one, or cut the trace"
            )

    @property
    def seconds(self) -> float:
        """From the first time to the last."""
        return self._last[0] - self._first[0]


class Arrivals:
    """Rows that each have the requests of one moment. Memory grows with the minutes, not with the rows."""

    def __init__(self) -> None:
        self.rows, self._span, self._minutes = 0, Span(), Minutes()

    def add(self, time: float, count: float, line: int) -> None:
        self.rows += 1
        minute = int(time // 60)
        if (so_far := self._minutes.get(minute)) is None:
            self._span.include(time, line)
        self._minutes[minute] = (so_far or 0.0) + count

    def trace(self, scan: Scan, reading: str) -> Trace:
        """``reading`` is the first note, which says how the rows were read."""
        if not self.rows:
            raise ValueError("it holds no requests")
        notes, minutes = [reading, *scan.notes()], sorted(self._minutes)
        silence, before = max(((later - earlier - 1, earlier) for earlier, later in pairwise(minutes)), default=(0, 0))
        if silence >= _LONG_SILENCE_MINUTES:
            gap = f"{format_duration(silence * 60)} from {format_time(before * 60 + 60)}"
            notes.append(f"The longest gap between requests, {gap}, counts as idle.")
        return self._minutes.trace(scan.table.name, notes, bucket_s=0)


class Buckets:
    """One series of rows, each for the stretch of time that begins at its timestamp. A row takes 16 bytes.

    The series of one file share a ``span``. ``days`` has the rows' times and values in no order, by day, so that
    sorting never holds more than a day's rows as Python objects.
    """

    def __init__(self, span: Span | None = None) -> None:
        self._span = span or Span()
        self.days: defaultdict[int, tuple[array[int], array[float]]] = defaultdict(lambda: (array("q"), array("d")))

    def __len__(self) -> int:
        return sum(len(times) for times, _ in self.days.values())

    def add(self, time: float, count: float, row: int) -> None:
        """Record the value of the bucket at ``time``."""
        second = round(time)
        self._span.include(second, row)
        times, values = self.days[second // _DAY_S]
        times.append(second)
        values.append(count)

    def absorb(self, other: "Buckets") -> None:
        """Move the rows of another series of the same file into this one."""
        while other.days:
            day, (times, values) = other.days.popitem()
            self.days[day][0].extend(times)
            self.days[day][1].extend(values)

    def _drain(self) -> Iterator[tuple[int, _Rows]]:
        """Yield each time in order with its rows, and give their memory back."""
        for day in sorted(self.days):
            found: dict[int, _Rows] = {}
            for time, value in zip(*self.days.pop(day), strict=True):
                rows, lowest, highest, total = found.get(time, (0, value, value, 0.0))
                found[time] = rows + 1, min(lowest, value), max(highest, value), total + value
            yield from sorted(found.items())


def in_order(series: Iterable[Buckets], duplicates: Duplicates | None) -> tuple[list[Points], list[str]]:
    """Empty each series into points with one value for each time. Also return a note on the rows that shared one."""
    result, extra_rows, first = [], 0, math.inf
    conflicts: list[str] = []
    at_stake = 0.0
    for buckets in series:
        times, values = array("q"), array("d")
        for time, (rows, lowest, highest, total) in buckets._drain():
            if rows > 1:
                if duplicates is None and lowest < highest:
                    conflicts.append(f"{rows:,} rows for {format_time(time)} range from {lowest:g} to {highest:g}")
                    at_stake += total - highest
                    if len(conflicts) > _MOST_SEAMS:
                        raise _conflict(conflicts[0])
                extra_rows, first = extra_rows + rows - 1, min(first, time)
            times.append(time)
            values.append(total if duplicates == "add" else highest)
        result.append(Points(times, values))
    if not extra_rows:
        return result, []
    if conflicts:
        if at_stake > NEGLIGIBLE * math.fsum(math.fsum(points.values) for points in result):
            raise _conflict(conflicts[0])
        duplicates = "highest"
    verb = "Added" if duplicates == "add" else "Dropped"
    outcome = {"add": "", "highest": ": the highest was kept", None: ": all alike"}[duplicates]
    return result, [f"{verb} {plural(extra_rows, 'duplicate row')}, the first at {format_time(first)}{outcome}."]


def _conflict(doubt: str) -> AmbiguousError:
    return AmbiguousError(
        doubt,
        {
            "--duplicates add": "if they are parts of the traffic",
            "--duplicates highest": "if exports overlap",
            "--timezone NAME": "if the clocks went back then",
        },
    )


def collect(series: Iterable[Iterable[tuple[Any, Any]]], hints: Hints) -> tuple[list[Buckets], list[str]]:
    """Return the buckets of each series that a metric store gave, and a note on the datapoints without a value."""
    result, span, ledger = [], Span("datapoint"), Ledger()
    times = TimeReader(hints.timezone, hints.date_order, unit=hints.time_unit or "s")
    for points in series:
        result.append(buckets := Buckets(span=span))
        for number, point in enumerate(points, start=1):
            try:
                time, value = point
                if is_missing(str(value)):
                    ledger.leave_out("without a value", number)
                    continue
                seconds, count = times.read(str(time)), check_count(float(value))
            except ValueError as error:
                raise ValueError(f"datapoint {number}: {error}") from error
            buckets.add(seconds, count, number)
    return result, ledger.notes("datapoint")
