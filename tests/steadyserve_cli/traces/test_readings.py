"""A table of no known format is read if it has one reading. If not, each option that the refusal lists gives one."""

import itertools
import os
import random
import re
import shlex
from datetime import datetime, timedelta

import click
import pytest
from click.testing import CliRunner

from steadyserve_cli.commands.study_options import FILE_OPTIONS, take_hints
from steadyserve_cli.traces.files import read_trace

START = datetime(2024, 3, 15, 9)
COUNTS = [60, 180, 120, 300, 240, 120] * 2
TOTAL = sum(COUNTS)
RUNNING = list(itertools.accumulate(COUNTS, initial=5000))
UNEVEN = [0, 11, 20, 33, 49, 50, 61, 70, 84, 99, 103, 118]
ARRIVALS = list(itertools.accumulate([1.5, 40.25, 9, 3.5, 71, 18.125] * 5))


def table(header, *cells, seconds=None, values=COUNTS):
    """Each of ``cells`` makes one row for each time, from a value."""
    seconds = seconds or range(0, 60 * len(values), 60)
    rows = [
        f"{START + timedelta(seconds=second)},{text(value) if callable(text) else text.format(value)}"
        for second, value in zip(seconds, values, strict=True)
        for text in cells or ["{}"]
    ]
    return "\n".join([header, *rows]) + "\n"


def offset_series(header, *labels):
    """Each series after the last, sampled a second later."""
    parts = [table("", f"{label},{{}}", seconds=range(late, 720, 60)) for late, label in enumerate(labels)]
    return header + "".join(part.rstrip("\n") for part in parts)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        *((name, 60) for name in ("avg_rps", "QPS", "avgRps", "req/s", "Requests / sec", "requestsPerSecond", "req_s")),
        *((name, 60) for name in ("requestspersecond", "throughput_per_s", "sum(rate(http_requests_total[5m]))")),
        *((name, 2) for name in ("requests", "RequestCount", "n", "count()", "doc_count", "traffic", "Anfragen")),
        *((name, 1) for name in ("mean_rpm", "requests/min", "invocations_per_minute", "increase(hits_total[1m])")),
        ("Request rate (rpm)", 1),
        ("Rate (per minute)", 1),
        ("Rate (Hz)", 60),
        *((name, 2) for name in ("SampleCount", "transaction_count")),
        ("requests_per_hour", 1 / 60),
        ("requests per 5 min", 1 / 5),
        ("requests (thousands)", 2000),
        ("krps", 60_000),
    ],
)
def test_a_unit_in_a_name(read, name, factor):
    content = table(f"time,{name}", seconds=range(0, 120, 30), values=[6, 6, 3, 3])
    assert read(content).requests == pytest.approx([6 * factor, 3 * factor])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10.0 req/s", "0.5 req/s"], [600, 30]),
        (["950 req/s", "1.20K req/s"], [57_000, 72_000]),
        (["0", "2 ops/s"], [0, 120]),
        (["500 mreq/s", "2 req/s", "1 kreq/s"], [30, 120, 60_000]),
        (["1 ops", "2 ops"], [60, 120]),
        (["7.5 req/m", "2M req/m"], [7.5, 2e6]),
        (["950", "1.25 K", "3 Mil"], [950, 1250, 3e6]),
        (["5 c/s", "undefined", "null", "1 c/s"], [300, 0, 0, 60]),
    ],
)
def test_grafanas_units(read, cells, expected):
    content = "\ufeffsep=,\r\n" + table('"Time","predict","p99"', "{},20 ms", values=cells)
    assert read(content, gaps="zero").requests == pytest.approx(expected)


ONE_READING = {
    "a count of something else": (table("time,traffic,instance_count", "{},2"), TOTAL),
    "errors and latency beside": (table("time,failed_requests,requests,request_time", "1,{},20"), TOTAL),
    "a legend of any words": (table("Time,gpu status 200,errors", "{} req/s,1 req/s"), 60 * TOTAL),
    "a ramp": (table("time,requests", values=range(100, 130)), 3435),
    "scaled counts": (table("time,requests", "{}.5"), TOTAL + 6),
    "a counter by its name": (table("time,http_requests_total", values=RUNNING), TOTAL),
    "counts with a counter's name": (table("time,http_requests_total"), TOTAL),
    "two metrics": (table("time,metric,value", "Invocations,{}", "ModelLatency,24000"), TOTAL),
    "two metrics with units": (table("time,name,unit,value", "hits,Count/Second,{}", "cpu,Percent,9"), 60 * TOTAL),
    "a rate in a metric's name": (table("time,metric,value", "rps,{}", "p99,24"), 60 * TOTAL),
    "pods with equal values": (table("time,pod,value", "a,{}", "b,{}"), 2 * TOTAL),
    "statuses": (table("time,status,count", "200,{}", "503,1"), TOTAL + 12),
    "pods in columns": (table("Time,pod-1,pod-2", "{0},{0}"), 2 * TOTAL),
    "pods sampled a second apart": (offset_series("time,series,value", "pod-a", "pod-b"), 2 * TOTAL),
    "rates sampled a second apart": (offset_series("time,who,rps", "a", "b", "c"), 180 * TOTAL),
    "a label that is a remark": (table("time,status,requests", lambda n: f"{'busy' if n > 200 else 'ok'},{n}"), TOTAL),
    "parts without a label": (table("time,requests", "{}", "1"), TOTAL + 12),
    "apps": (table("time,app,count", "shop,{}", "search,1"), TOTAL + 12),
    "Splunk's span": (table("_time,count,_span", "{},60"), TOTAL),
    "exports that meet": (table("time,requests") + f"{START},5\n", TOTAL),
    "a log with a number of no known name": (table("time,x", seconds=ARRIVALS, values=range(0, 90, 3)), 30),
    "uneven batches": (table("time,requests", seconds=UNEVEN), TOTAL),
    "a log with a count": (table("time,status,image_count", "200,{}", seconds=UNEVEN), 12),
    "a log by the minute": (table("time,latency", *["{}"] * 5), 60),
}


@pytest.mark.parametrize("name", ONE_READING)
def test_a_table_with_one_reading_is_read_in_any_order(read, name):
    content, total = ONE_READING[name]
    header, *rows = content.splitlines()
    assert read(content).total == pytest.approx(total)
    random.Random(0).shuffle(rows)
    assert read("\n".join([header, *rows])).total == pytest.approx(total)


def units(per_minute=TOTAL):
    return {"--unit count": per_minute, "--unit per-second": 60 * per_minute, "--unit per-minute": per_minute}


DOUBTS = {
    "two columns": (table("time,eu,us", "{},1"), {"--column eu": TOTAL, "--column us": 12, "--add-series": TOTAL + 12}),
    "a series that begins late": (
        table("time,blue,green", lambda n: "1," if n < 2100 else ",2", values=range(2110)),
        {"--column green": 20, "--add-series": 2120},
    ),
    "a name twice": (table("time,requests,requests", "{},1"), {"--column 2": TOTAL, "--column 3": 12}),
    "some of the requests": (table("time,cached_requests,traffic", "1,{}"), {"--column traffic": TOTAL}),
    "only the successes": (table("time,ok_requests,failed_requests", "{},1"), {"--column ok_requests": TOTAL}),
    "a total beside its parts": (table("Time,pod-a,pod-b,Total", "1,1,2"), {"--column Total": 24}),
    "only a latency": (table("time,latency_ms"), {"--column latency_ms": TOTAL, "--per-request": 12}),
    "a series for a status": (table("time,status_200"), {"--column status_200": TOTAL}),
    "a count of what": (table("time,image_count"), {"--column image_count": TOTAL}),
    "a log or batches": (table("time,count", seconds=UNEVEN), {"--column count": TOTAL, "--per-request": 12}),
    "hits of a search": (table("time,path,hits", "/s,{}", seconds=UNEVEN), {"--per-request": 12}),
    "hits of a paced search": (table("time,path,hits", "/s,{}", seconds=range(0, 240, 20)), {"--per-request": 12}),
    "a rate in other words": (table("time,requests each second"), units()),
    "a rate in a query": (table("time,query,value", "sum:hits{{*}}.as_rate(),{}"), units()),
    "exports that disagree": (table("time,requests") + f"{START},900\n", {"--duplicates highest": TOTAL + 840}),
    "a rate of what": (table("time,request_rate"), units()),
    "an average": (table("time,avg_requests"), units()),
    "fractions": (table("time,value", "{}.5"), units(TOTAL + 6)),
    "fractions in a graph": (table('"Time","requests"', "{}.5"), units(TOTAL + 6)),
    "a query that computes on": (table("Time,rate(hits[5m]) * 60"), units()),
    "a running total": (table("time,requests", values=RUNNING), {"--unit counter": TOTAL}),
    "a quiet running total": (table("time,value", values=[900] * 9 + [940] * 9), {"--unit counter": 40}),
    "series of what": (
        table("time,series,value", "today,{}", "last week,1"),
        {"--where series=today": TOTAL, "--where 'series=last week'": 12, "--add-series": TOTAL + 12},
    ),
    "statistics": (table("time,stat,requests", "Sum,{}", "Maximum,1"), {"--where stat=Sum": TOTAL}),
    "a total among the pods": (table("time,pod,requests", "a,1", "b,1", "all,2"), {"--where pod=all": 24}),
    "another metric alone": (table("time,metric,value", "ModelLatency,{}"), {"--where metric=ModelLatency": TOTAL}),
    "starts and ends": (
        table("time,event", "start", "end", seconds=UNEVEN),
        {"--where event=start": 12, "--add-series": 24},
    ),
    "messages among requests": (
        table("time,status,message", "200,served", ",cache flushed", seconds=UNEVEN),
        {"--where 'status=*'": 12, "--per-request": 24},
    ),
    "rows with one time": (
        table("time,value", "{}", "1"),
        {"--duplicates add": TOTAL + 12, "--duplicates highest": TOTAL},
    ),
    "missing buckets": (
        table("time,requests", seconds=[0, 60, 120, 600], values=[1, 2, 3, 4]),
        {"--gaps zero": 10, "--gaps repeat": 31},
    ),
    "few of the buckets": (table("time,requests", seconds=[0, 120, 300, 720], values=[1] * 4), {"--gaps zero": 4}),
    "uneven rates": (table("time,rps", seconds=UNEVEN, values=[2] * 12), {"--gaps repeat": 2 * 119}),
    "uneven counts, far apart": (
        table("time,requests", seconds=[7 * second + second % 5 for second in UNEVEN if second != 50], values=[2] * 11),
        {"--per-request": 11},
    ),
    "rounded times": (table("time,path", *["/a"] * 5, seconds=range(0, 43200, 3600)), {"--per-request": 60}),
    "two times": (
        table("sent,signed_up", lambda n: START - timedelta(days=n), seconds=UNEVEN),
        {"--time-column sent": 12},
    ),
}


@pytest.fixture
def total_with(tmp_path):
    """Return the total, or the refusal, that options as typed in a shell give."""

    def total_with(content, typed):
        def show(**options):
            try:
                click.echo(read_trace(tmp_path / "trace.csv", take_hints(options)).total)
            except ValueError as error:
                click.echo(error)

        (tmp_path / "trace.csv").write_text(content)
        for option in FILE_OPTIONS:
            show = option(show)
        return CliRunner().invoke(click.command()(show), shlex.split(typed), catch_exceptions=False).output

    return total_with


@pytest.mark.parametrize("name", DOUBTS)
def test_a_doubt_is_refused_with_options_that_settle_it(total_with, name):
    content, totals = DOUBTS[name]
    refusal = total_with(content, "")
    assert refusal.startswith("cannot read trace.csv: ")
    for typed, total in totals.items():
        assert re.search(rf"(pass|or) {re.escape(typed)}[ ,\n]", refusal)
        assert float(total_with(content, typed)) == pytest.approx(total)


@pytest.mark.parametrize(
    ("content", "typed", "message"),
    [
        (table("Time,a", "{} req/s"), "--unit count", "written as requests per second; leave --unit out"),
        (table("Time,a", values=["1 req/s", "2 req/m"]), "", "line 3: '2 req/m' is not in the unit of the first rows"),
        (table("Time,a", values=["1 req/s", "2"]), "", "line 3: '2' is not in the unit"),
        (table("time,a,b", "{},"), "--column b", "its column 'b' has no values"),
        (table("Time,a", "{} MB/s"), "", "no column holds counts"),
        (table("time,pod,n", "a,{}"), "--where pod=b", "no row matches --where"),
        (table("time,pod,n", "a,{}"), "--where host=a", "--where is 'host', but there is no such column"),
        (table("time,pod,n", "a,{}"), "--where a", "'a' is not NAME=VALUE"),
    ],
    ids=lambda value: value[:20],
)
def test_what_contradicts_the_file_is_refused(total_with, content, typed, message):
    assert message in total_with(content, typed)


def test_a_refusal_lists_only_some_of_many_series(total_with):
    refusal = total_with(table("time,metric,value", *(f"m{number:02},1" for number in range(40))), "")
    assert "metric=m09, or the like for 29 more, or --where metric=m39, or --add-series" in refusal


def test_a_refusal_passes_no_control_characters_on(total_with):
    refusal = total_with(table("time,metric,value", "a\x07b,1", "c,1"), "")
    assert "--where 'metric=a*b'" in refusal


def test_a_name_that_is_not_utf_8_can_be_printed(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    path.write_text(table("time,requests"))
    assert read_trace(path).name == "caf\ufffd.csv"
