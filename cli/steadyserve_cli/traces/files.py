"""Recognise a trace file's format by its signature, and hand it to the reader for that format."""

import lzma
import os
import shutil
import sys
import tempfile
import zlib
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path

from steadyserve_cli.traces.elapsed import elapsed_unit
from steadyserve_cli.traces.formats import access_log, cloudwatch, json_records, load_tests, locust, prometheus
from steadyserve_cli.traces.layout import delimited_table
from steadyserve_cli.traces.plain_table import read_table
from steadyserve_cli.traces.source import Source
from steadyserve_cli.traces.table import Table
from steadyserve_cli.traces.trace import Hints, Trace

_DOCUMENT_READERS = (cloudwatch.read_document, prometheus.read_document)
_LOAD_TEST_READERS = (load_tests.read_k6, locust.read, load_tests.read_jmeter)
# How the files start that a load tester writes beside the one that we read.
_NEAR_MISSES = {
    "<testResults": "JMeter's XML; save the results with jmeter.save.saveservice.output_format=csv",
    "Type,Name,Request Count,": "Locust's summary, which has no times; give the _stats_history.csv that lies beside it",
}


def read_trace(path: Path, hints: Hints | None = None) -> Trace:
    """Read a file, or standard input for ``-``. Raise ``ValueError`` with the place and the fix if it is unusable."""
    is_stdin = str(path) == "-"
    name = "standard input" if is_stdin else os.fsencode(path.name).decode(errors="replace")
    try:
        if path.is_file() and not is_stdin:
            return _read(Source(name, path), hints or Hints())
        if is_stdin and sys.stdin is None:
            raise ValueError("it is closed; give a file")
        # A pipe can be read only once.
        with (
            nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as pipe,
            tempfile.TemporaryDirectory() as folder,
        ):
            copy = Path(folder, "trace")
            with copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            return _read(Source(name, copy), hints or Hints())
    except (ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"cannot read {name}: {error}") from error


def _read(source: Source, hints: Hints) -> Trace:
    if table := json_records.table_of_lines(source, hints):
        return _read_table(table, hints)
    if json_records.is_document(source):
        return _read_document(source, hints)
    source.head = list(islice(source.lines(), len(source.head)))  # Refuses a line that is too long to look into.
    if trace := access_log.read(source, hints):
        return trace
    for start, kind in _NEAR_MISSES.items():
        if any(line.replace('"', "").lstrip().startswith(start) for line in source.head[:3]):
            raise ValueError(f"it is {kind}")
    return _read_table(delimited_table(source, hints), hints)


def _read_document(source: Source, hints: Hints) -> Trace:
    document = json_records.load_document(source)
    try:
        for reader in _DOCUMENT_READERS:
            if trace := reader(source.name, document, hints):
                return trace
    except (AttributeError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"a field is missing or has the wrong type ({error!r}); give the file as exported") from error
    if table := json_records.table_of_array(source.name, document, hints):
        return _read_table(table, hints)
    raise ValueError(
        "its JSON is of no known kind; give the output of `aws cloudwatch get-metric-data`, of Prometheus's "
        "/api/v1/query_range or of `k6 run --out json=FILE`, a list of records with a time in each, or a CSV file"
    )


def _read_table(table: Table, hints: Hints) -> Trace:
    if hints.time_unit is None and (unit := elapsed_unit(table, hints)):
        read = _read_table(table, replace(hints, time_unit=unit))
        return replace(
            read, notes=(f"Its times count from the start, in {unit}; --time-unit sets another.", *read.notes)
        )
    # These options say how to read the rows, which overrules what a load tester means by them.
    is_described = hints.column is not None or hints.per_request or hints.unit is not None
    for reader in () if is_described else _LOAD_TEST_READERS:
        if trace := reader(table, hints):
            return trace
    return cloudwatch.read_console_table(table, hints) or read_table(table, hints)
