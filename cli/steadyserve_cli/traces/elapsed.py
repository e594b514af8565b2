"""Times that count from the start of a recording, as those of most public traces of language models do."""

import math
from collections import Counter
from itertools import islice
from statistics import correlation, median

from steadyserve_cli.traces.names import names_a_time, words_of
from steadyserve_cli.traces.table import Table, cell, find_column
from steadyserve_cli.traces.times import SPREADSHEET_DAYS, looks_like_time, small_number
from steadyserve_cli.traces.trace import LONGEST_SPAN_DAYS, AmbiguousError, Hints, quoted
from steadyserve_cli.words import format_duration

_UNITS = {"s": "s sec secs second seconds", "ms": "ms millis milliseconds", "us": "us micros", "min": "minute minutes"}
_WORDS = {*" ".join(_UNITS.values()).split(), "t", "arrival", "offset", "start", "elapsed", "timestamp"}
# Rows that lie this far apart in seconds are too few to scale on.
_SPARSEST_S = 7200
_USUAL_BUCKETS_S = (60, 300, 900, 3600)


def elapsed_column(rows: list[list[str]], hints: Hints) -> int | None:
    """Return the column that counts from the start, given the first rows with any header. Dates come first."""
    dates = Counter(
        column
        for cells in rows
        for column, text in enumerate(cells)
        if looks_like_time(text) and not small_number(text)
    )
    if max(dates.values(), default=0) >= len(rows) / 4 and not (hints.time_column or hints.time_unit):
        return None
    ordered, named = [], []
    for column in range(max(map(len, rows), default=0)):
        numbers = {at: value for at, row in enumerate(rows) if (value := small_number(cell(row, column))) is not None}
        if len(numbers) < len(rows) / 2:
            continue
        above = rows[: min(numbers)]  # The header is among them.
        if name := hints.time_column:
            if name == str(column + 1) or any(find_column(row, name) == column for row in above):
                return column
        # A latency may be named as a time too, but it does not grow with the rows.
        elif _follows_the_rows(numbers):
            ordered.append(column)
            names = (cell(row, column) for row in above)
            named += [column] * any(names_a_time(name) or set() < words_of(name) <= _WORDS for name in names)
    return named[0] if named else ordered[0] if hints.time_unit and len(ordered) == 1 else None


def _follows_the_rows(numbers: dict[int, float]) -> bool:
    by_size = sorted(numbers, key=numbers.__getitem__)
    return len(set(numbers.values())) > 1 and abs(correlation(list(numbers), by_size)) > 0.7


def elapsed_unit(table: Table, hints: Hints) -> str | None:
    """Return the unit of the table's times, or ``None`` if they are dates. Refuse if the file does not show it."""
    first = [small_number(table.time_text(cells)) for cells in islice(table.peek(), 300) if any(cells)]
    if not (known := [each for each in first if each is not None]) or len(known) < len(first) / 2:
        return None
    numbers = table.numbers(table.time_column, hints)
    usual, low, high, count, near, step = median(known), math.inf, 0.0, 0, 0, 0
    for text in map(table.time_text, table.peek()):
        if small_number(text, below=math.inf) is not None:
            value = numbers.read(text) or 0
            low, high, count = min(low, value), max(high, value), count + 1
            near += abs(value - usual) <= LONGEST_SPAN_DAYS
            step = math.gcd(step, round(value - low))
    name, span = table.name_of(table.time_column), high - low
    has_strays = count - near <= 2 and span > 10 * LONGEST_SPAN_DAYS
    if SPREADSHEET_DAYS[0] < usual < SPREADSHEET_DAYS[1] and (span <= LONGEST_SPAN_DAYS or has_strays):
        return None
    if stated := [unit for unit, words in _UNITS.items() if words_of(name) & set(words.split())]:
        return stated[0]
    if step in _USUAL_BUCKETS_S:
        return "s"
    if span / count > _SPARSEST_S and step % 3600 and span / 1000 / count < _SPARSEST_S:
        return "ms"
    raise AmbiguousError(
        f"the times in {quoted(name)} count from the start, and nothing tells their unit",
        {
            f"--time-unit {unit}": f"if they cover {format_duration(span / per)}"
            for unit, per in (("s", 1), ("ms", 1000))
        },
    )
