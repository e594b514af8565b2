"""Work out from a table's first rows which column holds the requests, or that each row is one."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable
from itertools import filterfalse, islice, pairwise

from steadyserve_cli.traces import names
from steadyserve_cli.traces.counts import is_missing, looks_like_number, split_unit
from steadyserve_cli.traces.names import Holds
from steadyserve_cli.traces.spreading import SHORTEST_EVIDENT_STEP_S
from steadyserve_cli.traces.table import Ledger, Table, cell, named_column
from steadyserve_cli.traces.times import is_time_of_day, looks_like_time
from steadyserve_cli.traces.trace import AmbiguousError, Hints, option, quoted

EACH_ROW = {"--per-request": "if each row is one request"}

_ENOUGH_ARRIVALS = 20
_LOG_LEVEL = re.compile(r"\[?(debug|info|notice|warn|warning|error)\]?:?", re.IGNORECASE)


class Head:
    """What the first rows show.

    Attributes:
        others: The columns that hold no part of the time.
        numeric: Those of them that hold numbers.
        labels: Those that could tell one series from another.
        on_a_grid: Whether the times are spaced as buckets are, rather than as requests arrive.
    """

    def __init__(self, table: Table, rows: list[tuple[float, list[str]]]) -> None:
        if not rows:
            raise ValueError("it has no row with a time")
        self.table = table
        self.times = [time for time, _ in rows]
        self.width = max(len(table.header), *(len(cells) for _, cells in rows))
        self.texts = [[cell(cells, column).strip() for _, cells in rows] for column in range(self.width)]
        self.others = [column for column in range(self.width) if column not in (table.time_column, table.clock_column)]
        self.numeric = [column for column in self.others if self._is_numeric(column)]
        self.labels = [column for column in self.others if self._is_label(column)]

        series = defaultdict(list)
        for index, time in enumerate(self.times):
            series[tuple(self.texts[column][index] for column in self.labels)].append(time)
        longest = max(series.values(), key=len)
        self.on_a_grid = _on_a_grid(self.times) or (len(longest) >= 5 and _on_a_grid(longest))
        # A third, since a file may hold its rows twice.
        self.has_a_row_a_bucket = self.on_a_grid and sum(len(set(each)) for each in series.values()) > len(rows) / 3

    @property
    def usual_distance(self) -> float:
        """The median of the seconds between neighbouring times."""
        distances = sorted(later - earlier for earlier, later in pairwise(sorted(set(self.times))))
        return distances[len(distances) // 2] if distances else 0

    def unit_of(self, column: int) -> str:
        """Return the unit that a column's cells are written with, such as ``req/s``."""
        return next((unit for text in self.texts[column] if (unit := split_unit(text)[2])), "")

    def title_of(self, column: int) -> str:
        """Return all that is written about a column's values."""
        queries = [self.texts[at] for at in self.others if self.table.name_of(at).lower() in ("query", "expr")]
        query = next((texts[0] for texts in queries if len(set(texts)) == 1 and "(" in texts[0]), "")
        return " ".join(filter(None, [self.table.title_of(column), query, self.unit_of(column)]))

    def holds(self, column: int) -> Holds:
        """Tell what a column holds, from its name and its unit."""
        return names.holds(self.table.title_of(column), self.unit_of(column))

    def is_always_one(self, column: int) -> bool:
        """Tell whether a column has 1 in every row."""
        return set(self.texts[column]) <= {"1", "1.0"}

    def _is_numeric(self, column: int) -> bool:
        texts = [text for text in self.texts[column] if not is_missing(text)]
        if not texts and cell(self.table.header, column).strip() and _on_a_grid(self.times):
            # A series may begin after the first rows.
            later = (cell(cells, column) for _, cells in self.table.rows(Ledger()))
            texts = list(islice(filterfalse(is_missing, later), 1))
        numbers = sum(looks_like_number(split_unit(text)[0]) for text in texts)
        return numbers > 0 and (numbers >= len(texts) / 2 or self.holds(column) is Holds.REQUESTS)

    def _is_label(self, column: int) -> bool:
        name, texts = self.table.name_of(column), self.texts[column]
        is_named = names.names_a_series(name) or names.names_a_part(name)
        if column in self.numeric:
            # "status" and "shard_id" are labels, and "pod-1" is a series of counts.
            return is_named and any(texts) and names.is_only_a_part(name)
        is_a_time = looks_like_time(texts[0]) or is_time_of_day(texts[0])
        return is_named or (not is_a_time and len(set(texts)) <= max(len(texts) / 2, 2))


def find_counts(head: Head, hints: Hints) -> list[int]:
    """Return the columns that hold the requests, or none if each row is one request."""
    if hints.column is not None:
        return [named_column(hints.column, "--column", head.table.header, head.width)]
    if hints.per_request:
        return []
    numeric = [column for column in head.numeric if column not in head.labels]
    possible = [column for column in numeric if head.holds(column) is not Holds.SOMETHING_ELSE]
    if not any(head.holds(column) is not Holds.UNKNOWN for column in possible) and _is_a_log(head, possible):
        return []

    possible = [column for column in possible if not _numbers_the_rows(head, column)] or possible
    if not possible and [names.words_of(head.title_of(column)) for column in numeric] == [{"sample", "count"}]:
        possible = numeric  # With no other statistic beside it, CloudWatch's SampleCount is of the requests.
    if hints.add_series and possible:
        return possible
    named = [column for column in possible if head.holds(column) in (Holds.REQUESTS, Holds.SOME_REQUESTS)]
    if any(head.holds(column) is Holds.REQUESTS for column in named):
        possible = named
    elif names.are_outcomes([head.table.name_of(column) for column in numeric]):
        possible = numeric
    if len(possible) > 1 and head.has_a_row_a_bucket and names.are_parts([head.title_of(each) for each in possible]):
        return possible
    if len(possible) != 1:
        raise _column_doubt(head, possible or numeric, can_add=bool(possible))
    if not _must_count_requests(head, possible[0]):
        name = head.table.name_of(possible[0])
        raise AmbiguousError(
            f"the column {quoted(name)} could count requests, or something else",
            {option("--column", name): "if it counts requests"} | EACH_ROW,
        )
    return possible


def _must_count_requests(head: Head, column: int) -> bool:
    """Tell whether the only column that could hold the requests cannot well be a detail of single requests."""
    holds = head.holds(column)
    if head.is_always_one(column):
        return True
    if not head.on_a_grid:
        return holds is Holds.REQUESTS and not _has(head, names.names_a_request_field)
    if holds is Holds.UNKNOWN:
        return not names.names_a_count(head.title_of(column)) and not _has(head, names.names_an_http_field)
    return not (_is_a_steady_log(head) and names.could_be_a_detail(head.title_of(column)))


def _is_a_log(head: Head, unknown: list[int]) -> bool:
    """Tell whether each row must be a request, given that no column is named as a count is."""
    has_fields = _has(head, names.names_a_request_field)
    if not head.table.header and any(_LOG_LEVEL.fullmatch(text) for texts in head.texts[:6] for text in texts):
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
        return has_fields or not head.numeric or _has(head, names.names_a_measure)
    # A metric such as a latency may be split by status or by path, but then several rows share a time.
    return has_fields and (len(set(head.times)) == len(head.times) or set(head.numeric) <= set(head.labels))


def _is_a_steady_log(head: Head) -> bool:
    """Tell whether evenly spaced rows look like the requests of a paced client."""
    is_paced = head.usual_distance < 60 and len(set(head.times)) == len(head.times)
    return is_paced and _has(head, names.names_an_http_field)


def _has(head: Head, is_named: Callable[[str], bool]) -> bool:
    return any(is_named(head.table.name_of(column)) for column in head.others)


def _column_doubt(head: Head, columns: list[int], can_add: bool) -> AmbiguousError:
    found = [head.table.name_of(column) for column in columns]
    # A name that stands twice cannot be chosen by name.
    choices = {
        option("--column", name if found.count(name) == 1 else str(column + 1)): ""
        for name, column in zip(found, columns, strict=True)
    }
    listed = ", ".join(map(quoted, found[:10])) + (", ..." if len(found) > 10 else "")
    if can_add:
        addable = Holds.SOMETHING_ELSE not in map(head.holds, columns) and not any(map(names.names_the_whole, found))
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
    usual = sorted(distances)[len(distances) // 2]
    # A multiple of the usual distance is a gap. With a short one, every distance would be such a multiple.
    longest = math.inf if usual >= 3 * SHORTEST_EVIDENT_STEP_S else 1
    on_it = sum(
        abs(distance - min(max(round(distance / usual), 1), longest) * usual) <= usual / 10 for distance in distances
    )
    is_steady = on_it >= 0.9 * len(distances) and len(seconds) >= 0.95 * len(set(times) if usual > 1 else times)
    return is_steady or math.gcd(*distances) >= SHORTEST_EVIDENT_STEP_S


def _numbers_the_rows(head: Head, column: int) -> bool:
    """Tell whether a column is an index, as pandas writes one, or a second way of writing the time."""
    if head.holds(column) is not Holds.UNKNOWN:
        return False
    texts = head.texts[column]
    if names.names_a_time(head.table.name_of(column)):
        return True
    return all(map(str.isdecimal, texts)) and all(float(b) - float(a) == 1 for a, b in pairwise(texts))


def _arrive_at_random(times: list[float]) -> bool:
    """Tell whether times are exact, and as irregular as requests are. Batches are written at a steadier pace."""
    distances = [later - earlier for earlier, later in pairwise(sorted(times))]
    if len(distances) < _ENOUGH_ARRIVALS or all(time % 1 == 0 for time in times):
        return False
    return statistics.pstdev(distances) > 0.5 * statistics.fmean(distances)
