"""Access logs, JSON Lines and load testers' results: files that list single requests among other things."""

import gzip
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest

START = datetime(2024, 3, 15, 23, 58, tzinfo=UTC)
TIMES = [START + timedelta(seconds=seconds) for seconds in (3.25, 3.5, 41, 59.9, 127, 150.5, 188)]
MINUTES = [4, 0, 2, 1]
AGENT = "Mozilla/5.0 (X11; Linux) Engine/5 (a, b; c|d) [1/Jan/2020:00:00:00 +0000]"


def lines(line, times=TIMES):
    return "".join(f"{line(time)}\n" for time in times)


def clf(time):
    return f"{time:%d/%b/%Y:%H:%M:%S %z}"


def combined(time, request="POST /predict?v=1 HTTP/1.1"):
    return f'192.0.2.7 - ann [{clf(time)}] "{request}" 200 51 "-" "{AGENT}"'


def alb(time, start="h2 ", rest="192.0.2.9:80 0.001 0.020 0.000 200 200"):
    return (
        f'{start}{time:%FT%T.%f}Z app/lb/1 2001:db8::1:4000 {rest} 34 51 "POST https://a.test:443/predict HTTP/2.0" '
        f'"{AGENT}" - - arn:aws:elasticloadbalancing:x "Root=1-2" "-" "-" 0 {time:%FT%T.%f}Z "forward" "-" "-"'
    )


def k6_csv(stamp):
    samples = ("http_reqs,{},1.000000", "http_req_duration,{},21.5", "data_sent,{},1710547080", "vus,{},5")
    rows = lines(lambda time: "\n".join(sample.format(stamp(time)) + ",,POST,200" for sample in samples))
    return f"metric_name,timestamp,metric_value,check,method,status\n{rows}"


def k6_json(*metrics):
    head = [{"type": "Metric", "data": {"name": name, "contains": "default"}, "metric": name} for name in metrics]
    points = [
        {"metric": name, "type": "Point", "data": {"time": time.isoformat(), "value": 1 if name == "http_reqs" else 9}}
        for time in TIMES
        for name in metrics
    ]
    return lines(json.dumps, head + points)


JMETER_HEADER = (
    "timeStamp,elapsed,label,responseCode,responseMessage,threadName,dataType,success,failureMessage,bytes\n"
)


def sample(time, label="predict", message="OK", failure=""):
    return f"{round(time.timestamp() * 1000)},45000,{label},200,{message},Users 1-1,text,true,{failure},512"


def transaction(time):
    return sample(time, "Visit", '"Number of samples in transaction : 1, number of failing samples : 0"')


def records(record, times=TIMES):
    return lines(lambda time: json.dumps(record(time)), times)


ERROR_LINE = '2024/03/15 23:58:04 [error] 7#7: *1 upstream timed out, request: "POST /predict HTTP/1.1"\n'
SAME_TRACE = {
    "combined": lines(combined),
    "common": lines(lambda time: f'host.example.test - - [{clf(time)}] "GET /" 200 -'),
    "an offset": lines(lambda time: combined(time.astimezone(timezone(-timedelta(hours=3, minutes=30))))),
    "a virtual host first": lines(lambda time: f"example.test:443 {combined(time)} 0.021 [upstream-80] []"),
    "ISO times": lines(lambda time: f'::1 - - [{time.isoformat()}] "GET / HTTP/1.1" 200'),
    "a level in the URL": lines(lambda time: combined(time, "GET /?q=[error] HTTP/1.1")),
    "Envoy": lines(lambda time: f'[{time:%FT%T.%f}Z] "POST /predict HTTP/2" 200 - 154 0 226 100 "-"'),
    "bad requests count": combined(TIMES[0], "-") + "\n" + lines(lambda t: combined(t, r"GET /a\"b"), TIMES[1:]),
    "a container's output": "Starting\n" + lines(lambda time: ERROR_LINE + combined(time)),
    "cut at both ends": combined(START)[30:] + "\n" + lines(combined) + combined(START)[:30],
    "ALB": lines(alb),
    "ALB without a target": lines(lambda time: alb(time, "https ", "- -1 -1 -1 503 -")),
    "ALB files joined": b"".join(gzip.compress(lines(alb, part).encode()) for part in (TIMES[3:], TIMES[:3])),
    "Classic Load Balancer": lines(lambda time: alb(time, "")),
    "k6": k6_csv(lambda time: int(time.timestamp())),
    "k6 with RFC 3339": k6_csv(datetime.isoformat),
    "k6 JSON": k6_json("http_reqs", "http_req_duration", "iterations"),
    "k6 JSON as one list": f"[{','.join(k6_json('http_reqs', 'iterations').splitlines())}]",
    "k6 gRPC": k6_json("grpc_req_duration", "iterations"),
    "JMeter": JMETER_HEADER + lines(sample),
    "JMeter without a header": lines(lambda time: f"{sample(time)}\n{transaction(time)}"),
    "JMeter transactions": JMETER_HEADER + lines(lambda time: f"{transaction(time)}\n{sample(time)}"),
    "JMeter parts": JMETER_HEADER + lines(lambda time: f"{sample(time)}\n{sample(time, 'predict-0')}"),
    "JMeter failures": JMETER_HEADER + lines(lambda time: sample(time, failure='"Expected 1,\n\nbut got ""2"""')),
    "JSON Lines": records(lambda time: {"time": time.isoformat(), "status": 200}),
    "JSON Lines of nginx": records(lambda time: {"request_time": 0.2, "time_local": clf(time), "request": "GET /"}),
    "JSON Lines of Caddy": records(lambda time: {"ts": time.timestamp(), "request": {"uri": "/"}, "size": 45_000}),
    "JSON Lines, nested time": records(lambda time: {"eventMetadata": {"inferenceTime": time.isoformat()}}),
    "JSON Lines among text": "Starting\n" + records(lambda time: {"@timestamp": time.isoformat()}) + '{"@timest',
    "a JSON list": [{"time": time.isoformat(), "path": "/"} for time in TIMES],
}


@pytest.mark.parametrize("name", SAME_TRACE)
def test_every_format_gives_the_same_trace(read, name):
    trace = read(SAME_TRACE[name])
    assert (trace.start, trace.requests, trace.bucket_s) == (START.timestamp(), MINUTES, 0)


@pytest.mark.parametrize(
    "extra", [{}, {"latency_ms": 20}, {"status": 200, "pid": 7, "rt": 3}, {"path": "/", "token_count": 9}], ids=str
)
def test_a_paced_clients_requests_are_not_taken_for_buckets(read, extra):
    times = [START + timedelta(seconds=20 * index) for index in range(9)]
    assert read(records(lambda time: {"time": time.isoformat()} | extra, times)).requests == [3, 3, 3]


def test_records_may_be_buckets(read):
    times = [START + timedelta(minutes=minute) for minute in range(3)]
    assert read(records(lambda time: {"t": time.timestamp(), "rps": time.minute}, times)).requests == [3480, 3540, 0]


@pytest.mark.parametrize("line", [combined, alb])
def test_where_leaves_out_health_checks(read, line):
    content = lines(lambda time: f"{line(time)}\n{line(time).replace('/predict', '/ping')}")
    trace = read(content, where=(("path", "/predict"), ("status", "2*"), ("status", "503")))
    assert trace.requests == MINUTES
    assert "Left out 7 rows that --where does not match, from line 2." in trace.notes


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("a container's output", "Left out 8 rows of other text, from line 1."),
        ("cut at both ends", "Left out 2 rows cut short, from line 1."),
        ("k6", "Left out 21 rows of k6's other metrics, from line 3."),
        ("JMeter transactions", "Left out 7 rows for transactions, which sum up other rows, from line 2."),
    ],
)
def test_what_is_not_counted_is_accounted_for(read, name, note):
    assert note in read(SAME_TRACE[name]).notes


def test_options_that_describe_the_rows_overrule_a_load_testers_format(read):
    assert read(SAME_TRACE["JMeter transactions"], per_request=True).total == 14
    where = (("metric_name", "vus"),)
    assert read(SAME_TRACE["k6"], where=where, column="metric_value", per_request=True).total == 35


def locust(*rows):
    """From each second's running total. Requests/s is 1, which is far from what the totals say."""
    header = "Timestamp,User Count,Type,Name,Requests/s,Failures/s,50%,Total Request Count,Total Failure Count\n"
    return header + "".join(
        f"{int(START.timestamp()) + second},{users},{name},1.000000,0.000000,N/A,{share * total // 4},0\n"
        for second, users, total in rows
        for name, share in (("GET,/a", 1), ("POST,/b", 3), (",Aggregated", 4))
        if total or share == 4
    )


STEADY = [(second, 5, 4 * second) for second in range(120)]


@pytest.mark.parametrize(
    ("rows", "hints", "expected"),
    [
        pytest.param([*STEADY, (120, 0, 480)], {}, [240, 240], id="a test that stopped"),
        pytest.param(STEADY, {}, [240, 237], id="a running test has one more step"),
        pytest.param([*STEADY[:50], *STEADY[70:], (119, 5, 480), (120, 0, 480)], {}, [240, 240], id="uneven rows"),
        pytest.param([*STEADY[:61], (61, 5, 0), (120, 0, 8)], {}, [240, 8], id="statistics are reset"),
        pytest.param([*STEADY, (120, 0, 480)], {"where": (("Name", "/b"),)}, [180, 180], id="one URL"),
    ],
)
def test_locust_is_read_from_its_running_total(read, rows, hints, expected):
    assert read(locust(*rows), **hints).requests == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(combined).replace("23:58:41 +0000]", "23:58", 1).replace(AGENT, ""), "line 3: .* is not a line of an"),
        (lines(combined).replace("15/Mar", "45/Mar", 1), "line 1: .* is not a date"),
        (SAME_TRACE["JSON Lines"].replace("200}", "200,}", 1), "line 1: .* is not a JSON record"),
        (SAME_TRACE["JSON Lines"][:-2] + ",}\n", "line 7: .* is not a JSON record"),
        (SAME_TRACE["JSON Lines"].replace(f'"time": "{TIMES[2].isoformat()}", ', ""), "line 3: '' is not a time"),
        (lines(lambda time: f"{time:%F %T} INFO model loaded"), "a log of messages.*--per-request"),
        (k6_json("vus", "iterations"), "has no http_reqs"),
        (JMETER_HEADER + lines(transaction), "transactions, but not their requests"),
        ('<?xml version="1.0"?>\n<testResults version="1.2">\n', "JMeter's XML.*output_format=csv"),
        ("Type,Name,Request Count,Failure Count\n,Aggregated,72,0\n", "give the _stats_history.csv"),
        ('// saved by hand\n{"a": 1}', "not one JSON document"),
        ("[" * 100_000, "nested more deeply"),
        ('{"a":' * 100_000 + "1" + "}" * 100_000, "nested more deeply"),
        (
            SAME_TRACE["JSON Lines"] + '{"a":' * 100_000 + "\n" + SAME_TRACE["JSON Lines"],
            "line 8: .* not a JSON record",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)
