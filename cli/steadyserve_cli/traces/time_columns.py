"""Find the column that says when a row happened."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from steadyserve_cli.traces.counts import looks_like_number
from steadyserve_cli.traces.names import names_a_time
from steadyserve_cli.traces.table import cell, named_column
from steadyserve_cli.traces.times import TimeReader, is_time_of_day, looks_like_time
from steadyserve_cli.traces.trace import AmbiguousError, Hints, option

_DATE_ALONE = re.compile(r"\w+([-/., ]+\w+){2,3}")
# Two columns whose distance varies by less than this, as a request's start and end do, give the same trace.
_SAME_MOMENT_S = 120


def time_counts(rows: list[list[str]]) -> Counter[int]:
    """Return how many times each column holds."""
    return Counter(column for cells in rows for column, text in enumerate(cells) if looks_like_time(text))


def timed_columns(rows: list[list[str]]) -> list[int]:
    """Return the columns that hold a time in most rows. There is at least one."""
    counts = time_counts(rows)
    if not counts:
        raise ValueError(
            "no column holds times; give each row Unix time, or a time such as 2024-01-31 09:30:00 "
            "with any zone as an offset such as +01:00; for times that count from the start, pass --time-column"
        )
    return sorted(column for column, count in counts.items() if count >= 0.8 * max(counts.values()))


def choose_time_column(header: list[str], data: list[list[str]], hints: Hints) -> tuple[int, int | None]:
    """Return the column of the times, and that of the time of day if the first has only dates."""
    if hints.time_column is not None:
        column = named_column(hints.time_column, "--time-column", header, max(map(len, data)))
        return column, _clock_column(data, column)

    columns = timed_columns(data)
    tests: list[Callable[[int], bool]] = [
        # A size or an id may be large enough to pass for a time.
        lambda column: names_a_time(cell(header, column)) or not looks_like_number(_sample(data, column)),
        lambda column: not _DATE_ALONE.fullmatch(_sample(data, column)) or _clock_column(data, column) is not None,
        lambda column: len({cell(cells, column) for cells in data}) > 1 or _clock_column(data, column) is not None,
    ]
    for test in tests:
        columns = [column for column in columns if test(column)] or columns
    columns.sort(key=lambda column: not names_a_time(cell(header, column)))
    if not all(_move_together(data, columns[0], other, hints) for other in columns[1:]):
        names = [cell(header, column).strip() or str(column + 1) for column in columns]
        raise AmbiguousError(
            "several columns hold times, and they disagree", {option("--time-column", name): "" for name in names}
        )
    return columns[0], _clock_column(data, columns[0])


def _sample(data: list[list[str]], column: int) -> str:
    return next((text for cells in data if (text := cell(cells, column).strip())), "")


def _clock_column(data: list[list[str]], column: int) -> int | None:
    if not _DATE_ALONE.fullmatch(_sample(data, column)):
        return None
    clocks = [other for other, text in enumerate(data[0]) if is_time_of_day(text)]
    return min(clocks, key=lambda other: abs(other - column - 0.5), default=None)


def _move_together(data: list[list[str]], one: int, other: int, hints: Hints) -> bool:
    def times(column: int) -> dict[int, float]:
        clock, found = _clock_column(data, column), {}
        reader = TimeReader(hints.timezone, hints.date_order or "dmy")
        for index, cells in enumerate(data):
            with suppress(ValueError):
                found[index] = reader.read(f"{cell(cells, column)} {'' if clock is None else cell(cells, clock)}")
        return found

    first, second = times(one), times(other)
    distances = sorted(first[index] - second[index] for index in first.keys() & second.keys())
    # The ends are left out, for the odd slow request.
    return not distances or distances[-1 - len(distances) // 20] - distances[len(distances) // 20] < _SAME_MOMENT_S
