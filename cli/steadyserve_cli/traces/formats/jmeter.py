"""JMeter's results in CSV (.jtl), with a row for each sample. Some samples only sum up others."""

from dataclasses import replace

from steadyserve_cli.traces.collecting import Events
from steadyserve_cli.traces.source import Source
from steadyserve_cli.traces.table import Ledger, Scan, Table, cell
from steadyserve_cli.traces.trace import Hints, Trace
from steadyserve_cli.words import plural

# The first columns, which JMeter did not name before version 3.
_DEFAULT_HEADER = [
    "timeStamp",
    "elapsed",
    "label",
    "responseCode",
    "responseMessage",
    "threadName",
    "dataType",
    "success",
]
_TRANSACTION = "Number of samples in transaction"


def read(table: Table, hints: Hints) -> Trace | None:
    """Count the samples that were requests."""
    if not table.header and table.time_column == 0:
        _, first = next(table.rows(Ledger()))
        if cell(first, 1).isdecimal() and cell(first, _DEFAULT_HEADER.index("success")) in ("true", "false"):
            table = replace(table, header=_DEFAULT_HEADER)
    stamp, elapsed, label, message, thread, samples = map(
        table.find, ("timeStamp", "elapsed", "label", "responseMessage", "threadName", "SampleCount")
    )
    if stamp is None or elapsed is None or label is None:
        return None
    scan, events, rows, parent = Scan(table, hints), Events(), 0, None
    read_samples = None if samples is None else scan.counts(samples)
    for line, time, cells in scan:
        own = "" if thread is None else cell(cells, thread), cell(cells, label).strip()
        if message is not None and cell(cells, message).lstrip().startswith(_TRANSACTION):
            scan.ledger.leave_out("for transactions, which sum up other rows", line)
            own = "", ""
        elif own == parent:
            # A sample with redirects is followed by its parts, of which the first is the request already counted.
            scan.ledger.leave_out("for the first part of a sample, which was counted", line)
        elif (count := 1.0 if read_samples is None else read_samples(line, cells)) is not None:
            events.add(time, count, line)
            rows += 1
        parent = own[0], f"{own[1]}-0"
    if not events:
        raise ValueError(
            "it has JMeter's transactions, but not their requests; run with jmeter.save.saveservice.subresults=true, "
            "or pass --per-request if each transaction is one request"
        )
    return events.to_trace(
        table.name, [f"It was read as JMeter's results, with {plural(rows, 'row')} of requests.", *scan.notes()]
    )


def refuse_xml(source: Source) -> None:
    """Point from JMeter's other format to this one."""
    if any(line.lstrip().startswith("<testResults") for line in source.head[:3]):
        raise ValueError("it is JMeter's XML; save the results with jmeter.save.saveservice.output_format=csv")
