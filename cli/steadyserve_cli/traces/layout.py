"""Work out a delimited file's separator and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from steadyserve_cli.traces.counts import looks_like_number
from steadyserve_cli.traces.elapsed import elapsed_column
from steadyserve_cli.traces.names import names_a_time
from steadyserve_cli.traces.source import Source
from steadyserve_cli.traces.table import Ledger, Row, Table, cell
from steadyserve_cli.traces.time_columns import choose_time_column, time_counts, timed_columns
from steadyserve_cli.traces.times import is_time_of_day, looks_like_time
from steadyserve_cli.traces.trace import Hints

_SEPARATORS = ("\t", ";", "|", ",", " ")
_MOST_COLUMNS = 50_000
_NO_WORDS = re.compile(r"\d[\d\s:/.,+TZ-]*")


def delimited_table(source: Source, hints: Hints) -> Table:
    """Return the table in a file of delimited text."""
    separator, rows = _find_separator(source.head)
    table = [cells for _, cells in rows]
    if (elapsed := elapsed_column(table, hints)) is None:
        # A count may be large enough to pass for a time, and a date cannot pass for a count.
        timed = min(timed_columns(table), key=lambda column: looks_like_number(cell(table[len(table) // 2], column)))
    else:
        timed = elapsed
    is_time = looks_like_time if elapsed is None else looks_like_number
    header_at, first = _find_header(table, timed, is_time)
    header = [] if header_at is None else rows[header_at][1]
    data = [cells for _, cells in rows[first:] if is_time(cell(cells, timed))]
    if separator == " " and is_time_of_day(cell(data[0], timed + 1)) and 0 < len(header) < len(data[0]):
        header = [*header[: timed + 1], "", *header[timed + 1 :]]
    header_line, first_line = 0 if header_at is None else rows[header_at][0], rows[first][0]
    width = len(header) or _usual_width(rows[first:])
    width += all(cells[width:] == [""] for cells in data)  # Every row ends with a separator.

    def read_rows(ledger: Ledger) -> Iterator[Row]:
        for line, cells in _split_rows(source.lines(), separator):
            if line >= first_line:
                yield line, cells
            elif line != header_line and "".join(cells).strip():
                ledger.leave_out("above the data", line)

    return Table(
        source.name,
        header,
        read_rows,
        *(choose_time_column(header, data, hints) if elapsed is None else (elapsed, None)),
        decimal="." if separator in ", " else None,
        width=width if separator == "," and width > 1 else None,
        above=[cells for _, cells in rows[: header_at or 0]],
        units=rows[first - 1][1] if header_at is not None and header_at < first - 1 else [],
    )


def _split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield every row, empty ones too, with the line that it starts on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _holds_rows(cells, separator):
                raise ValueError(
                    f"line {line} opens a quote that runs on to line {reader.line_num}, over other rows; "
                    "close the quote, or remove it"
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not CSV ({error}); look for an unclosed quote there") from error


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Tell a stray quote, which swallows the rows after it, from a quoted text of several lines."""
    lines = [line.split(separator) for text in cells if "\n" in text for line in text.splitlines()]
    return any(
        looks_like_time(piece.strip('"')) for pieces in lines if len(pieces) > 1 or len(cells) == 1 for piece in pieces
    )


def _find_separator(head: list[str]) -> tuple[str, list[Row]]:
    tables = {separator: _filled_rows(head, separator) for separator in _SEPARATORS}
    # Spaces also stand inside times, so they separate only where nothing else does.
    choices = [separator for separator, rows in tables.items() if separator != " " and _usual_width(rows) > 1]
    separator = max(
        choices or [",", " "],
        key=lambda separator: max(time_counts([cells for _, cells in tables[separator]]).values(), default=0),
    )
    if any(len(cells) >= _MOST_COLUMNS for _, cells in tables[separator]):
        raise ValueError(f"it has a line of {_MOST_COLUMNS:,} cells or more; give each row its own line")
    return separator, tables[separator]


def _filled_rows(head: list[str], separator: str) -> list[Row]:
    try:
        rows = [(line, cells[:_MOST_COLUMNS]) for line, cells in _split_rows(head, separator)]
    except ValueError:  # If this is the separator, the full pass will report the quote.
        rows = [
            (line, text.rstrip("\n").replace('"', "").split(separator, _MOST_COLUMNS))
            for line, text in enumerate(head, start=1)
        ]
    return [(line, cells) for line, cells in rows if "".join(cells).strip("-=+ \t")]


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows if not cells[0].startswith("#"))
    return widths.most_common(1)[0][0] if widths else 0


def _find_header(rows: list[list[str]], timed: int, is_time: Callable[[str], bool]) -> tuple[int | None, int]:
    """Return the index of the header, if there is one, and that of the first row of data."""
    is_data = {
        index: is_time(cell(cells, timed))
        for index, cells in enumerate(rows)
        if not cells[0].startswith("#") or is_time(cell(cells, timed))
    }
    # A title may hold a date as well, but the header follows it.
    first = next(
        (index for index, later in pairwise(is_data) if is_data[index] and is_data[later]),
        next(index for index, found in is_data.items() if found),
    )
    width = len(rows[first])
    # A mistyped or stray time in the first rows must be reported, not taken for the header.
    for index in reversed(range(first)):
        cells = rows[index]
        has_values = any(looks_like_number(text) or looks_like_time(text) for text in cells)
        is_named = names_a_time(cell(cells, timed)) and len(cell(cells, timed).split()) <= 3
        is_named = is_named and (index == first - 1 or not cells[0].startswith("#"))
        if is_named and sum(map(bool, cells)) >= min(width, 2) and (index == first - 1 or not has_values):
            below = (at for at in range(index + 1, first) if any(map(looks_like_number, rows[at])) or is_data.get(at))
            return index, next(below, first)
    while first and _NO_WORDS.fullmatch(cell(rows[first - 1], timed)) and cell(rows[first - 1], 1):
        first -= 1
    above = [index for index in range(first) if index in is_data or len(rows[index]) == width > 1]
    return above[-1] if above else None, first
