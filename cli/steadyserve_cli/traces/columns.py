"""Work out from a table's first rows which column holds the requests, or that each row is one."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from itertools import filterfalse, pairwise
from statistics import fmean, median_high, pstdev

from steadyserve_cli.traces import names
from steadyserve_cli.traces.counts import is_missing, looks_like_number, split_unit
from steadyserve_cli.traces.names import Holds
from steadyserve_cli.traces.spreading import SHORTEST_EVIDENT_STEP_S
from steadyserve_cli.traces.table import Scan, Table, cell, named_column
from steadyserve_cli.traces.times import is_time_of_day, looks_like_time
from steadyserve_cli.traces.trace import AmbiguousError, Hints, option, quoted

EACH_ROW = {"--per-request": "if each row is one request"}

_ENOUGH_ARRIVALS = 20
_LOG_LEVEL = re.compile(r"\[?(debug|info|notice|warn|warning|error)\]?:?", re.IGNORECASE)


class Column:
    """One column's first cells, and what they and its name say of it.

    Attributes:
        filled: How many of the cells have a value. ``numbers`` is how many have a number.
        unit: What its cells are written with, such as ``req/s``.
        title: All that is written about its values, with the ``query`` that gave them.
    """

    def __init__(self, table: Table, index: int, texts: list[str], query: str) -> None:
        self.index, self.name, self.texts = index, table.name_of(index), texts
        parts = [split_unit(text) for text in texts if not is_missing(text)]
        self.filled, self.numbers = len(parts), sum(looks_like_number(number) for number, _, _ in parts)
        self.unit = next((unit for _, _, unit in parts if unit), "")
        heading = f"{self.name} {cell(table.units, index).strip()}".strip()
        self.title = " ".join(filter(None, [heading, query, self.unit]))
        self.holds = names.holds(heading, self.unit)
        self.is_always_one = set(texts) <= {"1", "1.0"}


class Head:
    """What the first rows show.

    Attributes:
        others: The columns that hold no part of the time.
        numeric: Those of them that hold numbers.
        labels: Those that could tell one series from another.
        on_a_grid: Whether the times are spaced as buckets are, rather than as requests arrive.
        usual_distance: The median of the seconds between neighbouring times.
        are_distinct: Whether no two rows have the same time.
    """

    def __init__(self, scan: Scan) -> None:
        table, rows = scan.table, scan.head()
        if not rows:
            raise ValueError("it has no row with a time")
        self.table, self.times = table, [time for time, _ in rows]
        width = max(len(table.header), *(len(cells) for _, cells in rows))
        texts = [[cell(cells, index).strip() for _, cells in rows] for index in range(width)]
        queries = (texts[index] for index in range(width) if table.name_of(index).lower() in ("query", "expr"))
        query = next((each[0] for each in queries if len(set(each)) == 1 and "(" in each[0]), "")
        self.columns = [Column(table, index, texts[index], query) for index in range(width)]
        self.others = [each for each in self.columns if each.index not in (table.time_column, table.clock_column)]
        self.numeric = list(filter(self._is_numeric, self.others))
        self.labels = list(filter(self._is_label, self.others))
        moments = sorted(set(self.times))
        self.are_distinct = len(moments) == len(rows)
        self.usual_distance = median_high([later - earlier for earlier, later in pairwise(moments)] or [0])

        series = defaultdict(list)
        for index, time in enumerate(self.times):
            series[tuple(column.texts[index] for column in self.labels)].append(time)
        longest = max(series.values(), key=len)
        self.on_a_grid = _on_a_grid(self.times) or (len(longest) >= 5 and _on_a_grid(longest))
        # A third, since a file may hold its rows twice.
        self.has_a_row_a_bucket = self.on_a_grid and sum(len(set(each)) for each in series.values()) > len(rows) / 3

    def has(self, is_named: Callable[[str], bool]) -> bool:
        """Tell whether any column but the time's has such a name."""
        return any(is_named(column.name) for column in self.others)

    def _is_numeric(self, column: Column) -> bool:
        if not column.filled and cell(self.table.header, column.index).strip() and _on_a_grid(self.times):
            # A series may begin after the first rows.
            later = (cell(cells, column.index) for cells in self.table.peek())
            return looks_like_number(split_unit(next(filterfalse(is_missing, later), ""))[0])
        return column.numbers > 0 and (column.numbers >= column.filled / 2 or column.holds is Holds.REQUESTS)

    def _is_label(self, column: Column) -> bool:
        name, texts = column.name, column.texts
        is_named = names.names_a_series(name) or names.names_a_part(name)
        if column in self.numeric:
            # "status" and "shard_id" are labels, and "pod-1" is a series of counts.
            return is_named and any(texts) and names.is_only_a_part(name)
        is_a_time = looks_like_time(texts[0]) or is_time_of_day(texts[0])
        return is_named or (not is_a_time and len(set(texts)) <= max(len(texts) / 2, 2))


def find_counts(head: Head, hints: Hints) -> list[Column]:
    """Return the columns that hold the requests, or none if each row is one request."""
    if hints.column is not None:
        return [head.columns[named_column(hints.column, "--column", head.table.header, len(head.columns))]]
    if hints.per_request:
        return []
    numeric = [column for column in head.numeric if column not in head.labels]
    possible = [column for column in numeric if column.holds is not Holds.SOMETHING_ELSE]
    if not any(column.holds is not Holds.UNKNOWN for column in possible) and _is_a_log(head, possible):
        return []

    possible = [column for column in possible if not _numbers_the_rows(column)] or possible
    if not possible and [names.words_of(column.title) for column in numeric] == [{"sample", "count"}]:
        possible = numeric  # With no other statistic beside it, CloudWatch's SampleCount is of the requests.
    if hints.add_series and possible:
        return possible
    named = [column for column in possible if column.holds in (Holds.REQUESTS, Holds.SOME_REQUESTS)]
    if any(column.holds is Holds.REQUESTS for column in named):
        possible = named
    elif names.are_outcomes([column.name for column in numeric]):
        possible = numeric
    if len(possible) > 1 and head.has_a_row_a_bucket and names.are_parts([each.title for each in possible]):
        return possible
    if len(possible) != 1:
        raise _column_doubt(possible or numeric, can_add=bool(possible))
    if not _must_count_requests(head, possible[0]):
        name = possible[0].name
        raise AmbiguousError(
            f"the column {quoted(name)} could count requests, or something else",
            {option("--column", name): "if it counts requests"} | EACH_ROW,
        )
    return possible


def _must_count_requests(head: Head, column: Column) -> bool:
    """Tell whether the only column that could hold the requests cannot well be a detail of single requests."""
    if column.is_always_one:
        return True
    if not head.on_a_grid:
        return column.holds is Holds.REQUESTS and not head.has(names.names_a_request_field)
    if column.holds is Holds.UNKNOWN:
        return not names.names_a_count(column.title) and not head.has(names.names_an_http_field)
    return not (_is_a_steady_log(head) and names.could_be_a_detail(column.title))


def _is_a_log(head: Head, unknown: list[Column]) -> bool:
    """Tell whether each row must be a request, given that no column is named as a count is."""
    has_fields = head.has(names.names_a_request_field)
    if not head.table.header and any(_LOG_LEVEL.fullmatch(text) for each in head.columns[:6] for text in each.texts):
        raise AmbiguousError("it is a log of messages, which may not all be about requests", EACH_ROW)
    if not head.has_a_row_a_bucket:
        # Rows that share a second are not buckets. Others may be, with the idle ones left out.
        return (
            not unknown
            or has_fields
            or len({round(time) for time in head.times}) < len(head.times)
            or _arrive_at_random(head.times)
        )
    if unknown:
        return _is_a_steady_log(head)
    if head.usual_distance < 60:
        return has_fields or not head.numeric or head.has(names.names_a_measure)
    # A metric such as a latency may be split by status or by path, but then several rows share a time.
    return has_fields and (head.are_distinct or set(head.numeric) <= set(head.labels))


def _is_a_steady_log(head: Head) -> bool:
    """Tell whether evenly spaced rows look like the requests of a paced client."""
    return head.usual_distance < 60 and head.are_distinct and head.has(names.names_an_http_field)


def _column_doubt(columns: list[Column], can_add: bool) -> AmbiguousError:
    found = [column.name for column in columns]
    # A name that stands twice cannot be chosen by name.
    choices = {
        option("--column", each.name if found.count(each.name) == 1 else str(each.index + 1)): "" for each in columns
    }
    listed = ", ".join(map(quoted, found[:10])) + (", ..." if len(found) > 10 else "")
    if can_add:
        addable = not any(each.holds is Holds.SOMETHING_ELSE or names.names_the_whole(each.name) for each in columns)
        return AmbiguousError(
            f"the requests could be in any of the columns {listed}",
            choices | ({"--add-series": "to add them up"} if addable else {}) | EACH_ROW,
        )
    doubt = "its times are those of buckets, but no column holds counts"
    return AmbiguousError(
        f"{doubt} of requests, to judge by the names {listed}" if found else doubt, choices | EACH_ROW
    )


def _on_a_grid(times: list[float]) -> bool:
    seconds = sorted({round(time) for time in times})
    distances = [later - earlier for earlier, later in pairwise(seconds)]
    if not distances:
        return all(time % 60 == 0 for time in times)
    usual = median_high(distances)
    # A multiple of the usual distance is a gap. With a short one, every distance would be such a multiple.
    longest = math.inf if usual >= 3 * SHORTEST_EVIDENT_STEP_S else 1
    on_it = sum(
        abs(distance - min(max(round(distance / usual), 1), longest) * usual) <= usual / 10 for distance in distances
    )
    is_steady = on_it >= 0.9 * len(distances) and len(seconds) >= 0.95 * len(set(times) if usual > 1 else times)
    return is_steady or math.gcd(*distances) >= SHORTEST_EVIDENT_STEP_S


def _numbers_the_rows(column: Column) -> bool:
    """Tell whether a column is an index, as pandas writes one, or a second way of writing the time."""
    if column.holds is not Holds.UNKNOWN:
        return False
    if names.names_a_time(column.name):
        return True
    return all(map(str.isdecimal, column.texts)) and all(float(b) - float(a) == 1 for a, b in pairwise(column.texts))


def _arrive_at_random(times: list[float]) -> bool:
    """Tell whether times are exact, and as irregular as requests are. Batches are written at a steadier pace."""
    distances = [later - earlier for earlier, later in pairwise(sorted(times))]
    if len(distances) < _ENOUGH_ARRIVALS or all(time % 1 == 0 for time in times):
        return False
    return pstdev(distances) > 0.5 * fmean(distances)
