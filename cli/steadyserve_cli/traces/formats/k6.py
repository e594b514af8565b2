"""k6's `--out csv` and `--out json`, with a row for each sample of each metric."""

from steadyserve_cli.traces.collecting import Events
from steadyserve_cli.traces.table import Scan, Table, cell
from steadyserve_cli.traces.trace import Hints, Trace
from steadyserve_cli.words import plural

_SIGNATURES = (("metric_name", "timestamp", "metric_value"), ("metric", "data.time", "data.value"))
_HTTP_COUNTER = "http_reqs"
# gRPC has no counter, and times each call once.
_GRPC_TIMER = "grpc_req_duration"


def read(table: Table, hints: Hints) -> Trace | None:
    """Count the HTTP and gRPC requests."""
    for signature in _SIGNATURES:
        metric, time_column, value = map(table.find, signature)
        if metric is not None and time_column is not None and value is not None:
            break
    else:
        return None
    scan, events, rows = Scan(table, hints), Events(), 0
    # Other exports have these columns too.
    if not any(
        cell(cells, metric).strip().lower().startswith(("http_req", "grpc_req", "vus")) for _, cells in scan.head()
    ):
        return None
    read_count = scan.counts(value)
    for line, time, cells in scan:
        name = cell(cells, metric).strip().lower()
        if name not in (_HTTP_COUNTER, _GRPC_TIMER):
            scan.ledger.leave_out("of k6's other metrics", line)
        elif (count := read_count(line, cells) if name == _HTTP_COUNTER else 1.0) is not None:
            events.add(time, count, line)
            rows += 1
    if not events:
        raise ValueError(
            f"it looks like k6's output, but has no {_HTTP_COUNTER}; to add up another metric, pass "
            f"--where {signature[0]}=NAME --column {signature[2]} --per-request"
        )
    return events.to_trace(
        table.name, [f"It was read as k6's output, with {plural(rows, 'row')} of requests.", *scan.notes()]
    )
