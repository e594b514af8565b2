"""A file as rows of text with a time in each, and one pass over those rows that accounts for all of them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from steadyserve_cli.traces.counts import CountReader
from steadyserve_cli.traces.times import TimeReader, small_number
from steadyserve_cli.traces.trace import AmbiguousError, DecimalMark, Hints, quoted
from steadyserve_cli.words import plural

Row = tuple[int, list[str]]
"""A line's number, and its cells."""

_HEAD_ROWS = 2000
_LONGEST_FOOTER = 5
_DAMAGED_TIME = re.compile(r"\d+[-/.:]\d+|\d{9}")


class Ledger:
    """The rows that were left out, and why."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, int] = {}

    def leave_out(self, reason: str, line: int) -> None:
        """Record a row. ``reason`` follows the words "3 rows", as "without a count" does."""
        self._counts[reason] += 1
        self._first.setdefault(reason, line)

    def notes(self, row_word: str = "line") -> list[str]:
        """Return a sentence for each reason."""
        return [
            f"Left out {plural(count, 'row')} {reason}, {'at' if count == 1 else 'from'} {row_word} "
            f"{self._first[reason]}."
            for reason, count in self._counts.items()
        ]


@dataclass(frozen=True)
class Table:
    """Rows of cells, whether the file holds delimited text, lines of a log or JSON records.

    Attributes:
        rows: Reads the rows below the header afresh, and enters in a ledger what it passes over.
        clock_column: The time of day, where it is apart from the date.
        decimal: The decimal mark to assume if no number shows it.
        width: The cells of a row, if a comma in a number could add one.
        above: The rows before the header, such as a title.
        units: What a row below the header adds to each column's name.
    """

    name: str
    header: list[str]
    rows: Callable[[Ledger], Iterator[Row]]
    time_column: int
    clock_column: int | None = None
    decimal: DecimalMark | None = "."
    width: int | None = None
    above: list[list[str]] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    row_word: str = "line"

    def peek(self) -> Iterator[list[str]]:
        """Yield each row's cells, from a pass that accounts for nothing."""
        return (cells for _, cells in self.rows(Ledger()))

    def time_text(self, cells: list[str]) -> str:
        """Return the text of a row's time, which is empty if the row is too short."""
        text = cell(cells, self.time_column)
        return text if self.clock_column is None else f"{text.strip()} {cell(cells, self.clock_column).strip()}"

    def numbers(self, column: int, hints: Hints, unit: str = "") -> CountReader:
        """Return a reader of a column's numbers, which finds their decimal mark."""
        return CountReader(hints.decimal, lambda: (cell(row, column) for row in self.peek()), self.decimal, unit)

    def name_of(self, column: int) -> str:
        """Return a column's name, or its number from 1 if it has none."""
        return cell(self.header, column).strip() or str(column + 1)

    def find(self, name: str) -> int | None:
        """Return the column with this name, whatever its case and its spaces."""
        return find_column(self.header, name)


class Scan:
    """One pass over a table. Each row is yielded with its line and its time, entered in the ledger, or refused.

    Attributes:
        grain: The most seconds of which every distance between the rows so far is a multiple.
    """

    def __init__(self, table: Table, hints: Hints) -> None:
        self.table, self.ledger, self.grain = table, Ledger(), 0
        self.times = TimeReader(
            hints.timezone, hints.date_order, lambda: map(table.time_text, table.peek()), hints.time_unit
        )
        self._hints = hints

    def __iter__(self) -> Iterator[tuple[int, float, list[str]]]:
        return self._wanted_rows() if self._hints.where else self._timed_rows()

    def head(self) -> list[tuple[float, list[str]]]:
        """Return the first rows with their times, from a pass of its own."""
        return [(time, cells) for _, time, cells in islice(Scan(self.table, self._hints), _HEAD_ROWS)]

    def counts(self, column: int, unit: str = "") -> Callable[[int, list[str]], float | None]:
        """Return what reads a column's number in a row. A row without one is entered in the ledger."""
        table = self.table
        reader = table.numbers(column, self._hints, unit)
        reason = f"without a value for {quoted(table.name_of(column))}"

        def read(line: int, cells: list[str]) -> float | None:
            try:
                if table.width and len(cells) > table.width and cell(cells, column + 1)[:1].isdecimal():
                    # An unquoted 1,234 would otherwise be read as 1.
                    raise ValueError(f"it has {len(cells)} cells, not {table.width}; quote numbers that hold a comma")
                count = reader.read(cell(cells, column))
            except ValueError as error:
                raise self._at(line, error) from error
            if count is None:
                self.ledger.leave_out(reason, line)
            return count

        return read

    def notes(self) -> list[str]:
        """Return what was left out."""
        return self.ledger.notes(self.table.row_word)

    def _timed_rows(self) -> Iterator[tuple[int, float, list[str]]]:
        """Only a footer, a comment or the header again may lack a time."""
        table = self.table
        unread: list[tuple[int, str, ValueError]] = []
        last_text, time, numbers = None, 0.0, table.numbers(table.time_column, self._hints)
        for line, cells in table.rows(self.ledger):
            text = table.time_text(cells)
            if text != last_text:
                try:
                    is_elapsed = self._hints.time_unit and small_number(text) is not None
                    before, time = time, self.times.read(f"{numbers.read(text):f}" if is_elapsed else text)
                    if self.grain != 1 and last_text is not None:
                        self.grain = math.gcd(self.grain, round(time) - round(before))
                    last_text = text
                except AmbiguousError as error:
                    raise self._at(line, error) from error
                except ValueError as error:
                    if not self._holds_no_data(line, cells):
                        unread.append((line, text, error))
                    if len(unread) <= _LONGEST_FOOTER:
                        continue
            if unread:
                raise self._at(unread[0][0], unread[0][2])
            yield line, time, cells
        for line, text, problem in unread:
            # The last line may have been cut while it was written.
            if _DAMAGED_TIME.match(text.strip()) and not (len(unread) == 1 and len(text) < len(last_text or "")):
                raise self._at(line, problem)
            self.ledger.leave_out("without a time at the end", line)

    def _holds_no_data(self, line: int, cells: list[str]) -> bool:
        content = "".join(cells).strip().lstrip("\ufeff")
        if content.startswith("#"):
            self.ledger.leave_out("of comment", line)
        elif content and content == "".join(self.table.header).strip():
            self.ledger.leave_out("with the header again", line)
        else:
            return not content.strip("-=+ ")
        return True

    def _wanted_rows(self) -> Iterator[tuple[int, float, list[str]]]:
        table, found = self.table, False
        width = max(len(table.header), *map(len, islice(table.peek(), _HEAD_ROWS)), 1)
        columns = {name: named_column(name, "--where", table.header, width) for name, _ in self._hints.where}
        is_wanted = row_filter(self._hints)
        for line, time, cells in self._timed_rows():
            if is_wanted({name: cell(cells, column) for name, column in columns.items()}):
                found = True
                yield line, time, cells
            else:
                self.ledger.leave_out("that --where does not match", line)
        if not found:
            raise ValueError("no row matches --where; check the value, in which * stands for any text")

    def _at(self, line: int, error: ValueError) -> ValueError:
        return ValueError(f"{self.table.row_word} {line}: {error}")


def row_filter(hints: Hints) -> Callable[[Mapping[str, str]], bool]:
    """Return the test of ``--where``: each name that it gives must have one of the values that it gives for it."""
    choices: dict[str, list[str]] = {}
    for name, value in hints.where:
        # So that * alone asks for a value.
        choices.setdefault(name, []).append(".+" if value == "*" else ".*".join(map(re.escape, value.split("*"))))
    patterns = {name: re.compile("|".join(values), re.DOTALL) for name, values in choices.items()}
    return lambda row: all(pattern.fullmatch(row.get(name, "").strip()) for name, pattern in patterns.items())


def cell(cells: list[str], column: int) -> str:
    """Return a cell, or nothing for one beyond the row's end."""
    return cells[column] if column < len(cells) else ""


def find_column(header: list[str], name: str) -> int | None:
    """Return the column with this name, or else with one that differs only in case, spaces or underscores."""
    for simplify in (str.strip, lambda text: re.sub(r"[\s_-]", "", text).casefold()):
        if simplify(name) in (names := [simplify(text) for text in header]):
            return names.index(simplify(name))
    return None


def named_column(name: str, flag: str, header: list[str], width: int) -> int:
    """Return the column that an option gives by its name or its number."""
    if (column := find_column(header, name)) is not None:
        return column
    if name.isdecimal() and 1 <= int(name) <= width:
        return int(name) - 1
    choices = "".join(f"{quoted(text.strip())}, " for text in header if text.strip())
    raise ValueError(f"{flag} is {name!r}, but there is no such column; choose {choices}or a number from 1 to {width}")
