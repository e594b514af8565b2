"""Access logs, with a line for each request: Apache's and nginx's, and those of AWS's load balancers."""

import re

from steadyserve_cli.traces.collecting import Arrivals
from steadyserve_cli.traces.source import Source
from steadyserve_cli.traces.table import Scan, Table
from steadyserve_cli.traces.trace import Hints, Trace
from steadyserve_cli.words import plural

_FIELDS = ["time", "method", "path", "status"]
_REQUEST = r'"+(?:(?P<method>[A-Z]+) (?:\w+://[^/\s"]*)?(?P<path>[^\s?"]*))?(?:[^"\\]|\\.)*+"'
_FORMATS = {
    # The common and combined formats, and the many that add fields before or after theirs.
    "an access log": re.compile(
        r"\[(?P<time>(?:\d\d?/[A-Za-z]{3}/\d{4}[: ]|\d{4}-\d\d-\d\d[T ])\d\d:\d\d[^\]]{0,24})\]"
        rf'[^"]*?\s{_REQUEST}"*(?: (?P<status>\d{{3}})\b)?'
    ),
    # A Classic Load Balancer's lines lack the first field.
    "a load balancer's log": re.compile(
        rf"^\s*(?:\w+ )?(?P<time>\d{{4}}-\S+) \S+ \S+:\d+ \S+ (?:-?[\d.]+ ){{3}}(?P<status>\S+) \S+ \S+ \S+ {_REQUEST}"
    ),
}
# A container's output mixes the error log in, whose lines quote their request too.
_ERROR_LINE = r'[^"]*?\[(?:\w+:)?(?:debug|info|notice|warn|error|crit|alert|emerg)\]'
_MESSAGE = re.compile(_ERROR_LINE)
_RESEMBLES_A_REQUEST = re.compile(
    rf'^(?!{_ERROR_LINE}).*?(?:"[A-Z]{{3,7}} |\[\d\d/\w{{3}}/\d{{4}}|^\w+ \d{{4}}-\d\d-\d\dT)'
)


def read(source: Source, hints: Hints) -> Trace | None:
    """Count every request, whatever its status."""
    lines = [line for line in source.head if line.strip() and not _MESSAGE.match(line)]
    for kind, pattern in _FORMATS.items():
        found = [match for line in lines if (match := pattern.search(line))]
        resembling = sum(bool(_RESEMBLES_A_REQUEST.search(line)) for line in lines)
        if any(match["method"] for match in found) and len(found) >= max(resembling / 2, len(lines) / 10):
            return _count(source, kind, pattern, hints)
    return None


def _count(source: Source, kind: str, pattern: re.Pattern[str], hints: Hints) -> Trace:
    if hints.column is not None or hints.unit not in (None, "count"):
        raise ValueError(f"it is {kind}, in which each line is one request; leave out --column and --unit")

    def parse(line: str) -> list[str] | None:
        match = pattern.search(line)
        return None if match is None else [text or "" for text in match.group(*_FIELDS)]

    table = Table(
        source.name, _FIELDS, lambda ledger: source.records(parse, _RESEMBLES_A_REQUEST, f"a line of {kind}", ledger), 0
    )
    scan, arrivals = Scan(table, hints), Arrivals()
    for line, time, _ in scan:
        arrivals.add(time, 1.0, line)
    return arrivals.trace(scan, f"It was read as {kind}, with {plural(arrivals.rows, 'request')}.")
