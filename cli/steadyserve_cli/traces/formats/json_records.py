"""JSON Lines, and a JSON list of records, as a table with a column such as `request.path` for each field."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from steadyserve_cli.traces.elapsed import elapsed_column
from steadyserve_cli.traces.source import Source
from steadyserve_cli.traces.table import Ledger, Row, Table
from steadyserve_cli.traces.time_columns import choose_time_column, timed_columns
from steadyserve_cli.traces.trace import Hints

# After a line of something else too, so that the error is about the JSON.
_DOCUMENT_START = re.compile(r'(.*\n)?\s*(\{\s*["}]|\[\s*[\[{\]])')
_RESEMBLES_A_RECORD = re.compile(r'\{\s*"|^\s*\{|\}\s*$')
_DEEPEST_FIELD = 4
_MOST_FIELDS = 200
_HEAD_RECORDS = 300
# Numbers stay as they were written, as in any other table.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)

Record = dict[str, str]
_Records = Callable[[Ledger], Iterator[tuple[int, Record]]]


def is_document(source: Source) -> bool:
    """Tell whether the file starts as JSON does."""
    return _DOCUMENT_START.match("".join(line[:1000] for line in source.head).lstrip()) is not None


def load_document(source: Source) -> Any:
    """Return the file's one JSON value."""
    try:
        return json.loads(source.whole())
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is not one JSON document, nor one on each line ({error}); export it again, or give a CSV file"
        ) from error
    except RecursionError:
        raise ValueError("its JSON is nested more deeply than any trace's; give the file as exported") from None


def table_of_lines(source: Source, hints: Hints) -> Table | None:
    """Return the table of a file with a record on each line."""
    lines = [line for line in source.head if _RESEMBLES_A_RECORD.search(line)]
    # A long document may be one line, and is not worth parsing twice.
    head = [record for line in lines if (record := _parse(line)) is not None] if len(lines) > 1 else []
    if len(head) < max(len(lines) / 2, len(source.head) / 10, 2):
        return None
    records = partial(source.records, _parse, _RESEMBLES_A_RECORD, "a JSON record")
    return _table(source.name, head, records, hints, "line")


def table_of_array(name: str, document: Any, hints: Hints) -> Table | None:
    """Return the table of a list of records."""
    if not isinstance(document, list) or not document or not all(isinstance(item, dict) for item in document):
        return None
    head = [_flatten(item) for item in document[:_HEAD_RECORDS]]
    return _table(name, head, lambda _: enumerate(map(_flatten, document), start=1), hints, "record")


def _table(name: str, head: list[Record], records: _Records, hints: Hints, row_word: str) -> Table:
    header = list(dict.fromkeys(field for record in head for field in record))[:_MOST_FIELDS]
    data = [[record.get(field, "") for field in header] for record in head]
    if (column := elapsed_column([header, *data], hints)) is not None:
        times: tuple[int, int | None] = column, None
    else:
        column = timed_columns(data)[0]
        times = choose_time_column(header, [cells for cells in data if cells[column]], hints)

    def rows(ledger: Ledger) -> Iterator[Row]:
        for line, record in records(ledger):
            if record.get("type") == "Metric" and "data.contains" in record:
                continue  # k6 describes each metric once, without a time.
            cells = [record.get(field, "") for field in header]
            # A record with none of the known fields must not pass for an empty row.
            yield line, cells if any(cells) or not record else [*cells, "?"]

    return Table(name, header, rows, *times, row_word=row_word)


def _parse(line: str) -> Record | None:
    try:
        value = _DECODER.decode(line.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return _flatten(value) if isinstance(value, dict) else None


def _flatten(value: dict[str, Any], prefix: str = "", depth: int = 1) -> Record:
    record = {}
    for key, item in value.items():
        if isinstance(item, dict):
            if depth < _DEEPEST_FIELD:
                record.update(_flatten(item, f"{prefix}{key}.", depth + 1))
        elif item is not None and not isinstance(item, list):
            record[prefix + key] = str(item).lower() if isinstance(item, bool) else str(item)
    return record
