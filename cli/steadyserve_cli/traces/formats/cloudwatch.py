"""CloudWatch's exports: the JSON of get-metric-data and get-metric-statistics, and the console's CSV.

CloudWatch has no datapoint for a period without requests, so a missing bucket is idle.
"""

import math
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from steadyserve_cli.traces import names
from steadyserve_cli.traces.collecting import Buckets, collect, in_order
from steadyserve_cli.traces.columns import Head
from steadyserve_cli.traces.names import Holds
from steadyserve_cli.traces.spreading import distances_of, spread
from steadyserve_cli.traces.table import Scan, Table, cell
from steadyserve_cli.traces.trace import AmbiguousError, Hints, Trace, option, quoted
from steadyserve_cli.traces.units import Scale, Trend, stated_scale, unit_doubt
from steadyserve_cli.words import plural

_Metric = tuple[str, str]
"""A metric's id, and its label."""

_ONES_BY_CHANCE = 9


def read_document(name: str, document: Any, hints: Hints) -> Trace | None:
    """Read the output of `aws cloudwatch get-metric-data` or `get-metric-statistics`."""
    match document:
        case {"MetricDataResults": [*results]}:
            if document.get("NextToken"):
                raise ValueError("it is only one of CloudWatch's pages; export it without --max-items or --no-paginate")
            return _read_metric_data(name, results, hints)
        case {"Datapoints": [*points]}:
            statistic, label = hints.column or "Sum", str(document.get("Label", ""))
            if any(statistic not in point for point in points):
                raise ValueError(f"its datapoints have no {statistic}; export with --statistics Sum, or pass --column")
            if hints.column is None:
                _choose([(statistic, label)], hints)
            series, notes = collect([[(point["Timestamp"], point[statistic]) for point in points]], hints)
            return _to_trace(name, label, series, notes, replace(hints, unit=hints.unit or "count"))
    return None


def read_console_table(table: Table, hints: Hints) -> Trace | None:
    """Read the console's CSV, which has a column for each metric below rows of its id, its status and its label."""
    about = {cell(cells, table.time_column).strip().lower(): cells for cells in [*table.above, table.header]}
    if not {"id", "label"} <= about.keys():
        return None
    scan = Scan(table, hints)
    head = Head(scan)
    metrics = {
        (cell(about["id"], column.index).strip(), cell(about["label"], column.index).strip()): column.index
        for column in head.others
        if column in head.numeric or (cell(about["id"], column.index).strip() and not any(column.texts))
    }
    by_number = [metric for metric, column in metrics.items() if hints.column == str(column + 1)]
    chosen = by_number or _choose(list(metrics), hints)
    for metric in chosen:
        _check_status(cell(about.get("statuscode", []), metrics[metric]))
    series = [(scan.counts(metrics[metric]), Buckets()) for metric in chosen]
    for line, time, cells in scan:
        for read_count, buckets in series:
            if (count := read_count(line, cells)) is not None:
                buckets.add(time, count, line)
    return _to_trace(table.name, chosen[0][1], [buckets for _, buckets in series], scan.notes(), hints)


def _read_metric_data(name: str, results: list[Any], hints: Hints) -> Trace:
    if hints.where:
        raise ValueError("--where does not apply to CloudWatch's JSON; choose a metric with --column")
    pages: defaultdict[_Metric, list[Any]] = defaultdict(list)
    for result in results:  # Each page repeats a query's id and label.
        if len(result["Timestamps"]) != len(result["Values"]):
            raise ValueError("its Timestamps and Values differ in length; export it again")
        pages[str(result.get("Id", "")), str(result.get("Label", ""))].append(result)
    filled = [metric for metric, found in pages.items() if any(page["Values"] for page in found)]
    chosen = _choose(filled if filled and hints.column is None else list(pages), hints)
    for metric in chosen:
        _check_status(pages[metric][-1].get("StatusCode", ""))  # Every page but the last is partial.
    series, notes = collect(
        (
            [pair for page in pages[metric] for pair in zip(page["Timestamps"], page["Values"], strict=True)]
            for metric in chosen
        ),
        hints,
    )
    return _to_trace(name, chosen[0][1], series, notes, hints)


def _check_status(status: str) -> None:
    if status.strip().lower() not in ("complete", ""):
        raise ValueError(f"CloudWatch answered {status} for this metric, so some of it is missing; export it again")


def _choose(metrics: list[_Metric], hints: Hints) -> list[_Metric]:
    if not metrics:
        raise ValueError("it holds no metric; check the query, and export it again")
    if hints.column is not None:
        chosen = [metric for metric in metrics if hints.column in metric]
    else:
        chosen = [metric for metric in metrics if not _is_another_measure(metric[1])]
        if len(metrics) > 1 and len(chosen) == 1 and names.holds(chosen[0][1]) is Holds.UNKNOWN:
            chosen = []
    if len(chosen) == 1 or (chosen and hints.add_series):
        return chosen
    ids = [id for id, _ in metrics]
    # A search gives all its metrics one id.
    choices = {
        option("--column", id if id and ids.count(id) == 1 else label): f"for {quoted(label)}" for id, label in metrics
    }
    if hints.column is not None and not chosen:
        raise AmbiguousError(f"--column is {hints.column!r}, but there is no such metric", choices)
    if len(metrics) == 1:
        raise AmbiguousError("its metric does not seem to count all requests", choices)
    raise AmbiguousError(
        "it has several metrics", choices | ({"--add-series": "to add up those of requests"} if chosen else {})
    )


def _is_another_measure(label: str) -> bool:
    # A label may begin with dimensions, whose values can be any words, so a last word that is plain settles it.
    last = (label.split() or [""])[-1]
    is_plain = last in ("Invocations", "RequestCount", "Requests")
    if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", label):  # An endpoint's name, unless it ends as a metric's does.
        label = label.rpartition("-")[2]
    return not is_plain and names.holds(label) is Holds.SOMETHING_ELSE


def _to_trace(name: str, label: str, series: list[Buckets], notes: list[str], hints: Hints) -> Trace:
    points, repairs = in_order(series, hints.duplicates)
    count = sum(len(each.values) for each in points)
    scale = Scale(hints.unit) if hints.unit else stated_scale(label)
    if scale is None:
        # The export does not name its statistic. Each request is one sample of 1, so the console's Average is 1.
        if count > _ONES_BY_CHANCE and all(value == 1 for each in points for value in each.values):
            raise unit_doubt("every value is 1, as in the Average of a count, and only the Sum has the requests")
        if not Trend(each.values for each in points).are_whole:
            raise unit_doubt("its values have fractions, which the Sum of a count has not")
        scale = Scale("count")
    added = f" of {len(points)} metrics, added up" if len(points) > 1 else ""
    reading = f"It was read as CloudWatch's {plural(count, 'datapoint')}{added}, with {scale}."
    # The export does not name its period either, but every time is a whole number of periods from the others.
    period = math.gcd(*distances_of(each.times for each in points))
    step = period if period % 60 == 0 else None
    return spread(name, [reading, *notes, *repairs], points, scale, hints.gaps or "zero", step)
