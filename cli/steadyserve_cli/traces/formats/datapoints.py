"""The pairs of a time and a value that metric stores answer with."""

from collections.abc import Iterable
from typing import Any

from steadyserve_cli.traces.collecting import Buckets, Span
from steadyserve_cli.traces.counts import check_count, is_missing
from steadyserve_cli.traces.table import Ledger
from steadyserve_cli.traces.times import TimeReader
from steadyserve_cli.traces.trace import Hints


def collect(series: Iterable[Iterable[tuple[Any, Any]]], hints: Hints) -> tuple[list[Buckets], list[str]]:
    """Return each series' buckets, and a note on the datapoints without a value."""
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
