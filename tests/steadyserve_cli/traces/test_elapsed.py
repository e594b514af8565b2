"""Times that count from the start."""

import itertools
import json
import re

import pytest

# 80 requests, four in each of 20 minutes.
SECONDS = [60 * minute + second for minute in range(20) for second in (0, 17.133, 33, 49.5)]


def records(times, name="timestamp"):
    return "".join(json.dumps({name: time, "input_length": 45_000 + at % 7}) + "\n" for at, time in enumerate(times))


def rows(times, header="timestamp,output_tokens\n"):
    return header + "".join(f"{time},{at * 37 % 11}\n" for at, time in enumerate(times))


def millis(start=0):
    return [start + round(1000 * second) for second in SECONDS]


@pytest.mark.parametrize("start", [0, 60_000, 3_600_000, 120_000_000])
@pytest.mark.parametrize("form", [records, rows])
def test_milliseconds_from_zero_or_later(read, form, start):
    trace = read(form(millis(start)))
    assert trace.requests == [4] * 20
    assert re.match(r"trace.csv: 80 requests in 20 minutes from day \d \d\d:\d\d\. ", trace.summary())
    assert "in ms" in trace.notes[0]


@pytest.mark.parametrize(
    ("content", "hints"),
    [
        pytest.param(rows(SECONDS, "arrival_s,output_tokens\n"), {}, id="the name tells"),
        pytest.param(rows(SECONDS[::-1], "Title\n\ntimeSeconds,output_tokens\n"), {}, id="a title, newest first"),
        pytest.param(records([36_000 + each for each in SECONDS]), {"time_unit": "s"}, id="like spreadsheet days"),
        pytest.param(rows(millis(1_200_000_000)), {"time_unit": "ms"}, id="like Unix time"),
        pytest.param(rows(f'"{each:,}"' for each in millis()), {}, id="thousands"),
        pytest.param(rows(SECONDS, "t_s,tokens\n").replace(",", ";").replace(".", ","), {}, id="decimal commas"),
        pytest.param(rows(SECONDS, "Zeit,output_tokens\n"), {"time_unit": "s"}, id="an unknown name"),
        pytest.param(rows(SECONDS, ""), {"time_column": "1", "time_unit": "s", "per_request": True}, id="no header"),
        pytest.param("time,requests\n" + "".join(f"{60 * at},4\n" for at in range(20)), {}, id="buckets of a minute"),
        pytest.param("minute,requests\n" + "".join(f"{at},4\n" for at in range(20)), {}, id="numbered minutes"),
    ],
)
def test_other_ways_to_count(read, content, hints):
    assert read(content, **hints).requests == [4] * 20


@pytest.mark.parametrize("start", [0, 36_000, 2_000_000])
def test_a_unit_in_doubt_is_asked_for_and_no_date_is_named(read, start):
    with pytest.raises(ValueError, match=r"--time-unit s if they cover 19\.8 minutes, or --time-unit ms") as raised:
        read(records([start + each for each in SECONDS]))
    assert not re.search(r"\d{4}-\d\d", str(raised.value))


def test_a_dense_hour_in_milliseconds_is_not_read_as_40_days(read):
    times = list(itertools.accumulate([170, 410, 0, 95] * 5000, initial=200_000))
    with pytest.raises(ValueError, match=r"39\.1 days, or --time-unit ms if they cover 56\.2 minutes"):
        read(records(times))
    assert read(records(times), time_unit="ms").total == 20_001


@pytest.mark.parametrize("header", ["time_taken,size\n", "minute,requests\n"])
def test_a_number_that_does_not_grow_is_no_clock(read, header):
    with pytest.raises(ValueError, match="no column holds times"):
        read(rows([at % 60 for at in range(300)], header))


def test_a_damaged_first_time_is_named(read):
    with pytest.raises(ValueError, match="line 2: 'n/a' is not a time"):
        read(rows(["n/a", *millis()]))
