"""Locust's `_stats_history.csv`, with a row of running totals about every second."""

from dataclasses import replace

from steadyserve_cli.traces.collecting import Buckets, in_order
from steadyserve_cli.traces.spreading import Points, distances_of, spread, usual_step
from steadyserve_cli.traces.table import Scan, Table, cell
from steadyserve_cli.traces.trace import Hints, Trace
from steadyserve_cli.traces.units import Scale
from steadyserve_cli.words import plural

_ALL = "aggregated"


def read(table: Table, hints: Hints) -> Trace | None:
    """Follow `Total Request Count`. `Requests/s` is an average that lags by seconds, and would lose the first ones."""
    users, method, name, rate, total = map(
        table.find, ("User Count", "Type", "Name", "Requests/s", "Total Request Count")
    )
    if users is None or name is None or rate is None or total is None:
        return None
    scan = Scan(table, hints)
    read_total, read_rate, read_users = map(scan.counts, (total, rate, users))
    series: dict[tuple[str, str], Buckets] = {}
    last: dict[tuple[str, str], tuple[float, int, list[str]]] = {}
    for line, time, cells in scan:
        key = cell(cells, name).strip().lower(), "" if method is None else cell(cells, method).strip()
        if key[0] != _ALL and not hints.where:
            scan.ledger.leave_out("for single URLs, which Aggregated includes", line)
        elif (count := read_total(line, cells)) is not None:
            if key not in series:
                series[key], last[key] = Buckets(), (time, line, cells)
            series[key].add(time, count, line)
            if time >= last[key][0]:
                last[key] = time, line, cells
    if any(label == _ALL for label, _ in series):
        series = {key: buckets for key, buckets in series.items() if key[0] == _ALL}
    if not series:
        raise ValueError(
            "it is Locust's history without the Aggregated rows; pass --where 'Name=*' to add up the others"
        )

    points, _ = in_order(series.values(), "highest")  # Two rows may be written within one second.
    distances = distances_of(each.times for each in points)
    step, tail = usual_step(distances) if distances else 1, 0.0
    start = Scan(table, replace(hints, where=())).head()[0][0]
    for index, key in enumerate(series):
        _, line, cells = last[key]
        # Locust writes no row when it stops, so a test that was still running went on for up to another step.
        more = (read_rate(line, cells) or 0) * step if read_users(line, cells) else 0
        times, values = points[index]
        # A URL's rows begin only once it has been called.
        is_late = key[0] != _ALL and times[0] > start
        points[index] = Points(
            [times[0] - step] * is_late + [*times] + [times[-1] + step] * bool(more),
            [0.0] * is_late + [*values] + [values[-1] + more] * bool(more),
        )
        tail += more
    notes = ["It was read as Locust's history, from the rises of Total Request Count.", *scan.notes()]
    if tail:
        notes.append(f"The test was running at the last row, whose Requests/s adds {plural(round(tail), 'request')}.")
    return spread(table.name, notes, points, Scale("counter"), None)
