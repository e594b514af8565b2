"""Read a table of no known format, if it has only one reading: a count for each bucket, or a row for each request."""

import re
from collections import defaultdict

from steadyserve_cli.traces import names
from steadyserve_cli.traces.collecting import Arrivals, Buckets, Span, in_order
from steadyserve_cli.traces.columns import EACH_ROW, Column, Head, find_counts
from steadyserve_cli.traces.counts import is_missing
from steadyserve_cli.traces.names import Holds
from steadyserve_cli.traces.series import Key, series_doubt, settle_series
from steadyserve_cli.traces.spreading import SHORTEST_EVIDENT_STEP_S, spread
from steadyserve_cli.traces.table import Scan, Table, cell
from steadyserve_cli.traces.trace import AmbiguousError, Hints, Trace, option, quoted
from steadyserve_cli.traces.units import Scale, Trend, stated_scale, unit_doubt
from steadyserve_cli.words import format_duration, plural

_MOST_SERIES = 50_000
_MOST_KINDS = 100
_RATE_WORDS = {"rate", "irate", "increase", "throughput", "per", "ps", "sec", "second", "hourly"}
_STATISTIC_WORDS = {"avg", "average", "mean", "max", "peak", "min"}


def read_table(table: Table, hints: Hints) -> Trace:
    scan = Scan(table, hints)
    head = Head(scan)
    columns = find_counts(head, hints)
    if not columns or _are_batches(head, columns, hints):
        return _read_events(scan, head, columns, hints)
    return _read_buckets(scan, head, columns, hints)


def _are_batches(head: Head, columns: list[Column], hints: Hints) -> bool:
    """Tell whether counts belong to their row's moment: the rows are irregular, and too close for that to matter."""
    if hints.per_request:
        return True
    if hints.unit not in (None, "count") or (hints.unit is None and stated_scale(columns[0].title)):
        return False
    if all(column.is_always_one for column in columns):
        return not head.on_a_grid or not head.are_distinct
    if head.on_a_grid or head.usual_distance >= 60:
        return False
    values = [float(text) for text in columns[0].texts if text.replace(".", "", 1).isdecimal()]
    return hints.unit == "count" or _find_scale([columns[0].title], Trend([values]), False).unit == "count"


def _read_events(scan: Scan, head: Head, columns: list[Column], hints: Hints) -> Trace:
    is_settled = hints.per_request or hints.add_series or bool(hints.where)
    readers = [scan.counts(column.index, column.unit) for column in columns]
    labels = [each for each in head.labels if not is_settled and (columns or names.names_a_kind(each.name))]
    kinds: dict[Column, set[str]] = {column: set() for column in labels}
    http_fields = [each for each in head.others if not is_settled and names.names_an_http_field(each.name)]
    arrivals, bare_rows = Arrivals(), 0
    for line, time, cells in scan:
        if not readers:
            arrivals.add(time, 1.0, line)
        for read in readers:
            if (count := read(line, cells)) is not None:
                arrivals.add(time, count, line)
        for column, seen in kinds.items():
            if len(seen) < _MOST_KINDS:
                seen.add(cell(cells, column.index).strip())
        for column in http_fields:
            if cell(cells, column.index):
                break
        else:
            bare_rows += 1

    for column, seen in kinds.items():
        name = column.name
        if len(seen) > 1 and (names.names_a_kind(name) or any(map(names.names_the_whole, seen))):
            doubt = f"its rows are of several kinds by {quoted(name)}, perhaps not all requests"
            raise series_doubt(doubt, name, seen)
    if columns:
        summed = ", ".join(quoted(column.name) for column in columns)
        return arrivals.trace(scan, f"The column {summed} was added up by minute.")
    if 0 < bare_rows < arrivals.rows:
        name = http_fields[0].name
        raise AmbiguousError(
            f"{bare_rows:,} of its {arrivals.rows:,} rows have no {quoted(name)}, so they may not be requests",
            {option("--where", f"{name}=*"): "to leave them out"} | EACH_ROW,
        )
    if scan.grain > 60 and scan.grain % 60 == 0 and not hints.per_request:
        raise AmbiguousError(
            f"its times are multiples of {format_duration(scan.grain)} apart, so rounding may have made its peaks",
            {"--time-column NAME": "if another column has exact times", "--per-request": "if these are exact"},
        )
    return arrivals.trace(scan, f"Each of {plural(arrivals.rows, 'row')} was read as one request.")


def _read_buckets(scan: Scan, head: Head, columns: list[Column], hints: Hints) -> Trace:
    labels = [column for column in head.labels if column not in columns]
    span = Span(scan.table.row_word)
    series = _collect(scan, columns, labels, span)
    if not series:
        raise ValueError(f"its column {quoted(columns[0].name)} has no values; choose another with --column")
    notes = scan.notes()

    are_requests = all(column.holds in (Holds.REQUESTS, Holds.SOME_REQUESTS) for column in columns)
    notes += settle_series(series, [column.name for column in labels], span, hints, are_requests=are_requests)
    if len(series) > 1:
        notes.append(f"Its {len(series):,} series were added up.")

    kinds = [index for index, column in enumerate(labels) if names.names_a_series(column.name)]
    titles = sorted({" ".join([column.title, *(key[index] for index in kinds)]) for column, key in series})
    rows = sum(map(len, series.values()))
    are_parts = are_requests and not labels and _are_unlabelled_parts(head, columns[0])
    points, repairs = in_order(series.values(), hints.duplicates or ("add" if are_parts else None))
    if hints.unit is None:
        # In Grafana's export a series' name is only its legend, so one called "requests" may well be a rate.
        header = [name.strip() for name in scan.table.header]
        is_a_graph = header[:1] == ["Time"] or header == ["Series", "Time", "Value"]
        scale = _find_scale(titles, Trend(each.values for each in points), is_a_graph)
    else:
        scale = Scale(hints.unit)
        if (written := stated_scale(columns[0].unit)) not in (None, scale):
            raise ValueError(f"--unit is {hints.unit}, but its values are written as {written}; leave --unit out")
    named = ", ".join(quoted(column.name) for column in columns)
    reading = f"The column {named} was read as {scale}, from {plural(rows, 'value')}."
    # Rows without a value show the buckets' length too, which matters where they are most of the rows.
    has_blanks = len(series) == 1 and any(map(is_missing, columns[0].texts))
    step = scan.grain if has_blanks and scan.grain >= SHORTEST_EVIDENT_STEP_S else None
    return spread(scan.table.name, [reading, *notes, *repairs], points, scale, hints.gaps, step)


def _are_unlabelled_parts(head: Head, column: Column) -> bool:
    """Tell whether nearly every time has rows that differ. Exports that overlap would agree."""
    values: defaultdict[float, set[str]] = defaultdict(set)
    for time, text in zip(head.times, column.texts, strict=True):
        values[time].add(text)
    return sum(len(texts) > 1 for texts in values.values()) >= 0.9 * len(values)


def _collect(scan: Scan, columns: list[Column], labels: list[Column], span: Span) -> dict[Key, Buckets]:
    series: dict[Key, Buckets] = {}
    readers = {column: scan.counts(column.index, column.unit) for column in columns}
    taken: set[tuple[tuple[str, ...], float]] = set()
    for line, time, cells in scan:
        key = tuple([cell(cells, column.index).strip() for column in labels])
        if (twin := scan.times.twin_of(time)) is not None:
            # A series has one bucket in each of the two hours that the clocks call by one name.
            time = twin if (key, time) in taken and (key, twin) not in taken else time
            taken.add((key, time))
        for column, read in readers.items():
            if (count := read(line, cells)) is None:
                continue
            if (column, key) not in series:
                if len(series) == _MOST_SERIES:
                    named = ", ".join(quoted(label.name) for label in labels)
                    raise AmbiguousError(
                        f"it has more than {_MOST_SERIES:,} series by {named}",
                        {f"--per-request {option('--column', column.name)}": "to add up the counts"},
                    )
                series[column, key] = Buckets(span=span)
            series[column, key].add(time, count, line)
    return series


def _find_scale(titles: list[str], trend: Trend, is_a_graph: bool) -> Scale:
    """Return what the values stand for, if the titles of their series say so or the values allow only one unit."""
    stated = {stated_scale(title) for title in titles}
    if len(stated) > 1:
        raise unit_doubt(f"the names of its series, such as {quoted(titles[0])}, give different units")
    scale, title = stated.pop(), titles[0]
    if scale is not None:
        return scale
    words = names.words_of(title)
    is_a_counter = bool(words & {"cumulative", "counter"} or re.search(r"[a-z]_total\b", title))
    if words & (_RATE_WORDS | _STATISTIC_WORDS):
        raise unit_doubt(f"{quoted(title)} is named as a rate or a statistic is, without a unit")
    if is_a_counter and trend.rises and trend.seldom_falls:
        return Scale("counter")
    are_requests = names.holds(title) in (Holds.REQUESTS, Holds.SOME_REQUESTS)
    # Requests may climb for long too, in a load test, but then they climb smoothly.
    is_a_ramp = are_requests and "total" not in words and trend.jolts < max(trend.rises / 10, 2)
    if (is_a_counter and not trend.falls) or (trend.is_like_a_counter and not is_a_ramp):
        raise unit_doubt(f"the values of {quoted(title)} do not fall, so they could be a running total")
    if not trend.are_whole and (is_a_graph or not (are_requests or "count" in words)):
        raise unit_doubt(f"{quoted(title)} has fractions and no unit, so it could be a rate")
    return Scale("count")
