"""The results of k6 and of JMeter, with a row for each sample. Only some samples are requests."""

from dataclasses import replace

from steadyserve_cli.traces.collecting import Arrivals
from steadyserve_cli.traces.table import Scan, Table, cell
from steadyserve_cli.traces.trace import Hints, Trace
from steadyserve_cli.words import plural

# The metric, the time and the value, in k6's CSV and in its JSON.
_K6_COLUMNS = (("metric_name", "timestamp", "metric_value"), ("metric", "data.time", "data.value"))
# The first columns, which JMeter did not name before version 3.
_JMETER_HEADER = "timeStamp,elapsed,label,responseCode,responseMessage,threadName,dataType,success"


def read_k6(table: Table, hints: Hints) -> Trace | None:
    """Count the HTTP and gRPC requests."""
    columns = next((each for each in _K6_COLUMNS if None not in map(table.find, each)), None)
    if columns is None:
        return None
    scan, (metric, _, value) = Scan(table, hints), (table.find(name) or 0 for name in columns)
    # Other exports have these columns too.
    if not any(cell(row, metric).strip().lower().startswith(("http_req", "grpc_req", "vus")) for _, row in scan.head()):
        return None
    arrivals, read_count = Arrivals(), scan.counts(value)
    for line, time, cells in scan:
        name = cell(cells, metric).strip().lower()
        if name not in ("http_reqs", "grpc_req_duration"):  # gRPC has no counter, and times each call once.
            scan.ledger.leave_out("of k6's other metrics", line)
        elif (count := read_count(line, cells) if name == "http_reqs" else 1.0) is not None:
            arrivals.add(time, count, line)
    if not arrivals.rows:
        advice = f"to add up another metric, pass --where {columns[0]}=NAME --column {columns[2]} --per-request"
        raise ValueError(f"it looks like k6's output, but has no http_reqs; {advice}")
    return arrivals.trace(scan, f"It was read as k6's output, with {plural(arrivals.rows, 'row')} of requests.")


def read_jmeter(table: Table, hints: Hints) -> Trace | None:
    """Count the samples that do not only sum up others."""
    if not table.header and table.time_column == 0:
        first = next(table.peek())
        if cell(first, 1).isdecimal() and cell(first, 7) in ("true", "false"):
            table = replace(table, header=_JMETER_HEADER.split(","))
    label, message, thread, samples = map(table.find, ("label", "responseMessage", "threadName", "SampleCount"))
    if label is None or table.find("timeStamp") is None or table.find("elapsed") is None:
        return None
    scan, arrivals = Scan(table, hints), Arrivals()
    read_samples, parent = None if samples is None else scan.counts(samples), None
    for line, time, cells in scan:
        own = "" if thread is None else cell(cells, thread), cell(cells, label).strip()
        if message is not None and cell(cells, message).lstrip().startswith("Number of samples in transaction"):
            scan.ledger.leave_out("for transactions, which sum up other rows", line)
            own = "", ""
        elif own == parent:
            # A sample with redirects is followed by its parts, of which the first is the request already counted.
            scan.ledger.leave_out("for the first part of a sample, which was counted", line)
        elif (count := 1.0 if read_samples is None else read_samples(line, cells)) is not None:
            arrivals.add(time, count, line)
        parent = own[0], f"{own[1]}-0"
    if not arrivals.rows:
        raise ValueError(
            "it has JMeter's transactions, but not their requests; run with jmeter.save.saveservice.subresults=true, "
            "or pass --per-request if each transaction is one request"
        )
    return arrivals.trace(scan, f"It was read as JMeter's results, with {plural(arrivals.rows, 'row')} of requests.")
