import bz2
import gzip
import lzma
import random
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from steadyserve_cli.traces.files import read_trace

START = datetime(2024, 3, 15, 11, 58, tzinfo=UTC)
COUNTS = [120, 0, 1234, 56, 7, 89]
TIMES = [START + timedelta(minutes=minute) for minute in range(len(COUNTS))]


def iso(time):
    return f"{time:%Y-%m-%d %H:%M:%S}"


def table(time=iso, count=str, row="{time},{count}", header="timestamp,requests\n", times=TIMES, counts=COUNTS):
    rows = (
        row.format(time=time(t), count=count(c), index=i) for i, (t, c) in enumerate(zip(times, counts, strict=True))
    )
    return header + "\n".join(rows) + "\n"


def formatted(pattern):
    return table(time=lambda time: f'"{time:{pattern}}"')


CONSOLE_HEADER = "Id,m1\nStatusCode,Complete\nMessages,\nFull label,AWS/SageMaker Invocations\nLabel,Invocations\n"
SAME_TRACE = {
    "plain": table(),
    "no header": table(header=""),
    "header case": table(header=" TimeStamp , REQUESTS \n"),
    "unknown names": table(header="Zeit,Anfragen\n"),
    "columns swapped": table(row="{count},{time}", header="requests,timestamp\n"),
    "other columns": table(row="a,{time},{index}.5,{count}", header="host,time,latency,RequestCount\n"),
    "pandas index": table(row="{index},{time},{count}", header=",ds,y\n"),
    "titles": table(header="Traffic report\nExported,2024-04-01 09:00\n2024-04-01\n\ntime,count\n"),
    "footer": table() + "\nTotal,1506\n",
    "comments and empty rows": table(row="{time},{count}\n,\n# a remark"),
    "console CSV": table(time=lambda time: f"{time:%Y/%m/%d %H:%M:%S}", header=CONSOLE_HEADER),
    "InfluxDB's annotations": table(
        row=",,0,2024-03-15,{time},{count}",
        header="#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double\n,result,table,_start,_time,_value\n",
    ),
    "newest first": table(times=TIMES[::-1], counts=COUNTS[::-1]),
    "exported twice": table() * 2,
    "semicolons": table(row="{time};{count},0", header="sep=;\ntime;requests\n"),
    "tabs": table(row="{time}\t{count}", header="time\trequests\n"),
    "pipes": table(row="{time} | {count}", header="time | requests\n"),
    "spaces": table(row="{time}   {count}", header="time requests\n"),
    "date and time apart": table(time=lambda time: f"{time:%d/%m/%Y,%H:%M}", header="date,time,requests\n"),
    "CRLF": table().replace("\n", "\r\n"),
    "CR": table().replace("\n", "\r"),
    "a separator at each row's end": table(row="{time},{count},200,", header="time,requests,status\n"),
    "bzip2": bz2.compress(table().encode()),
    "xz": lzma.compress(table().encode()),
    "a header in a comment": table(header="# time,requests\n"),
    "a row of units": table(header="time,requests\nUTC,count\n"),
    "a quoted remark of two lines": table(row='{time},{count},"one\ntwo"', header="time,requests,note\n"),
    "a remark in some rows": table(row="{time},{count},", header="time,requests,note\n").replace("56,", "56,deploy"),
    "the date, and the time too": table(row="2024-03-15,{time},{count}", header="date,timestamp,requests\n"),
    "the bucket's end too": table(
        time=lambda time: f"{iso(time)},{iso(time + timedelta(minutes=1))}", header="start,end,requests\n"
    ),
    "a size that could be a time": table(row="170000000{index},{time},{count}", header="bytes,time,requests\n"),
    "gzip": gzip.compress(table().encode(), mtime=0),
    **{
        encoding: table(header="Période,requêtes\n").encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "thousands": table(count=lambda count: f'"{count:,}"'),
    "thousands and decimal comma": table(count=lambda n: f"{n:,}".replace(",", ".") + ",00", row="{time};{count}"),
    "thin spaces": table(count=lambda count: f"{count:,}".replace(",", "\u202f")),
    "exponents": table(count=lambda count: f"{count:e}"),
    **{f"epoch e{power}": table(time=lambda t, p=power: int(t.timestamp()) * 10**p) for power in (0, 3, 6, 9)},
    "epoch with decimals": table(time=lambda time: time.timestamp()),
    "spreadsheet days": table(time=lambda time: f"{time.timestamp() / 86400 + 25569:.8f}"),
    "offset": table(time=lambda time: time.astimezone(timezone(timedelta(hours=-5, minutes=-30))).isoformat()),
    "zone by name": table(time=lambda time: f"{iso(time - timedelta(hours=7))} PDT"),
    "offset and name": table(time=lambda time: f"{iso(time + timedelta(hours=1))} +0100 CET"),
    "offset after words": table(time=lambda time: f"{time + timedelta(hours=2):%d %b %Y %H:%M} GMT+2"),
    **{
        pattern: formatted(pattern)
        for pattern in (
            "%Y-%m-%dT%H:%M:%S.0000000Z",
            "%Y-%m-%d %H:%M:%S UTC",
            "%Y%m%d%H%M%S",
            "%d.%m.%Y %H:%M",
            "%m/%d/%y %I:%M:%S %p",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%B %dth, %Y @ %H:%M:%S.000",
            "[%d/%b/%Y:%H:%M:%S +0000]",
            "%a %b %d %H:%M:%S %Y",
        )
    },
}


@pytest.mark.parametrize("name", SAME_TRACE)
def test_every_spelling_gives_the_same_trace(read, name):
    trace = read(SAME_TRACE[name])
    assert (trace.start, trace.requests) == (START.timestamp(), COUNTS)


def every(seconds, counts, **more):
    return table(
        times=[START + timedelta(seconds=seconds * index) for index in range(len(counts))], counts=counts, **more
    )


@pytest.mark.parametrize(
    ("content", "hints", "expected"),
    [
        pytest.param(every(180, [30, 6]), {}, [10, 10, 10, 2, 2, 2], id="coarse buckets are spread"),
        pytest.param(every(30, [1, 2, 3, 4]), {}, [3, 7], id="fine buckets are added"),
        pytest.param(every(90, [9, 18]), {}, [6, 9, 12], id="a bucket across two minutes"),
        pytest.param(every(120, [1, 2], header="time,rps\n"), {}, [60, 60, 120, 120], id="a rate by its name"),
        pytest.param(every(120, [1, 2]), {"unit": "per-minute"}, [1, 1, 2, 2], id="a rate by option"),
        pytest.param(every(60, [5, 8, 20, 3]), {"unit": "counter"}, [3, 12, 3], id="a counter that restarts"),
        pytest.param(every(60, [5, 6, "", "NaN", 7]), {"gaps": "repeat"}, [5, 6, 6, 6, 7], id="a gap repeats"),
        pytest.param(every(60, [5, 6, "", 7]), {"gaps": "zero"}, [5, 6, 0, 7], id="a gap is idle"),
        pytest.param(
            every(60, [1, 2]) + every(60, [10, 20], header=""), {"duplicates": "add"}, [11, 22], id="duplicates added"
        ),
        pytest.param(table() + f"{iso(START)},500\n", {"duplicates": "highest"}, [500, *COUNTS[1:]], id="the higher"),
        pytest.param(every(60, [5] * 30 + [""] + [5] * 30), {}, [5] * 61, id="a negligible gap repeats unasked"),
        pytest.param(every(60, [5, 0, "", "", 7]), {}, [5, 0, 0, 0, 7], id="a gap after 0 has one reading"),
        pytest.param(every(60, [0, 9, "", "", 39]), {"unit": "counter", "gaps": "zero"}, [9, 10, 10, 10], id="counted"),
        pytest.param(every(60, ["1.234", "2"], row="{time};{count}"), {"decimal": ","}, [1234, 2], id="decimal mark"),
        pytest.param(every(60, ["1,2", "3,4"], header="t,a,b\n"), {"column": "B"}, [2, 4], id="column by name"),
        pytest.param(every(60, ["1,2", "3,4"], header=""), {"column": "2"}, [1, 3], id="column by number"),
        pytest.param(every(30, [7, 7, 7]), {"per_request": True}, [2, 1], id="rows declared to be requests"),
    ],
)
def test_rows_become_minutes(read, content, hints, expected):
    assert read(content, **hints).requests == pytest.approx(expected)


def test_scrape_jitter_does_not_move_a_bucket(read):
    times = [time + timedelta(seconds=17 + jitter) for time, jitter in zip(TIMES, [0, 1, -1, 0, 2, 0], strict=True)]
    assert read(table(times=times)).requests == COUNTS


def test_gaps_and_duplicates_are_reported(read):
    lines = table().splitlines()
    notes = " ".join(read("\n".join([*lines[:3], *lines[5:], lines[1]]), gaps="repeat").notes)
    assert "2 buckets missing, in 1 gap; the longest is 2 minutes from 2024-03-15 12:00" in notes
    assert "Dropped 1 duplicate row, the first at 2024-03-15 11:58: all alike" in notes


@pytest.mark.parametrize(
    ("row", "header", "time"),
    [
        ("{time}", "", datetime.isoformat),
        ("{time},{count},{index}", "TIMESTAMP,ContextTokens,GeneratedTokens\n", lambda time: f"{iso(time)}.{time:%f}0"),
        ("{time},{count}", "time,latency_ms\n", iso),
        ("{time},{count}", "time,token_count\n", lambda time: f"{time:%Y-%m-%d %H:%M}"),
        ("{time},1", "time,count\n", iso),
        ("{index},{time},/predict", "request_id,ts,path\n", lambda time: round(time.timestamp() * 1000)),
    ],
)
def test_a_row_for_each_request_in_any_order(read, row, header, time):
    chance = random.Random(0)
    times = [t + timedelta(seconds=59 * chance.random()) for t, n in zip(TIMES, COUNTS, strict=True) for _ in range(n)]
    for _ in range(2):
        sizes = [chance.randrange(4096) for _ in times]
        assert read(table(time, str, row, header, times, sizes)).requests == COUNTS
        chance.shuffle(times)


def test_memory_does_not_grow_with_the_requests(tmp_path):
    path = tmp_path / "requests.csv"
    path.write_text("".join(f"{START.timestamp() + index / 7:.3f}\n" for index in range(40_000)))
    tracemalloc.start()
    try:
        assert sum(read_trace(path).requests) == 40_000
        assert tracemalloc.get_traced_memory()[1] < 40_000 * 20
    finally:
        tracemalloc.stop()


def test_local_times_close_up_over_a_change_of_the_clocks(read):
    trace = read("2024-03-31 01:58,1\n2024-03-31 01:59,2\n2024-03-31 03:00,3\n", timezone=ZoneInfo("Europe/Paris"))
    assert (trace.time_of(0), trace.requests) == ("2024-03-31 00:58", [1, 2, 3])


@pytest.mark.parametrize("minutes", [1, 30, 60])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "by the clock", "two series"])
def test_the_hour_that_the_clocks_show_twice_is_two_hours(read, minutes, order):
    zone = ZoneInfo("America/New_York")
    times = [datetime(2024, 11, 3, 4, tzinfo=UTC) + timedelta(minutes=minute) for minute in range(0, 240, minutes)]
    rows = [f"{iso(time.astimezone(zone))},a,{minutes * (1 + index % 7)}" for index, time in enumerate(times)]
    rows = {
        "oldest first": rows,
        "newest first": rows[::-1],
        "by the clock": sorted(rows, key=lambda row: row[:19]),
        "two series": rows + [f"{row[:19]},b,0" for row in rows],
    }[order]
    trace = read("\n".join(["time,pod,requests", *rows]), timezone=zone)
    assert trace.start == times[0].timestamp()
    assert trace.requests == pytest.approx([1 + minute // minutes % 7 for minute in range(240)])


def test_single_requests_run_on_through_the_hour_that_the_clocks_show_twice(read):
    zone = ZoneInfo("Europe/Paris")
    times = [datetime(2024, 10, 26, 23, 50, tzinfo=UTC) + timedelta(seconds=20 * index) for index in range(450)]
    assert read("".join(f"{iso(time.astimezone(zone))}\n" for time in times), timezone=zone).requests == [3] * 150


def test_a_time_that_the_clocks_skipped_shows_a_wrong_zone(read):
    with pytest.raises(
        ValueError, match="line 2: the clocks of Europe/Paris skipped 2024-03-31 02:00:00; pass --timez"
    ):
        read("2024-03-31 01:59,1\n2024-03-31 02:00,2\n", timezone=ZoneInfo("Europe/Paris"))


@pytest.mark.parametrize("quotes", [[0], [3], [1, 2], [1, 4]])
@pytest.mark.parametrize("row", ["{time},{count},{index}x", "{index}x,{time},{count}", "{time},{index}x,{count}"])
def test_a_stray_quote_is_refused_wherever_it_is(read, row, quotes):
    content = table(row=row, header=row.format(time="time", count="requests", index="note") + "\n")
    for index in quotes:
        content = content.replace(f"{index}x", '"deploy')
    with pytest.raises(ValueError, match=f"line {quotes[0] + 2} opens a quote that runs on"):
        read(content)


def test_every_row_is_counted_or_accounted_for(read):
    content = "Traffic report\n" + table().replace(",56", ",n/a") + "# a remark\n" + "timestamp,requests\nTotal,1506\n"
    assert read(content, gaps="zero").notes[:6] == (
        "The column 'requests' was read as the requests in each bucket, from 5 values.",
        "Left out 1 row above the data, at line 1.",
        "Left out 1 row without a value for 'requests', at line 6.",
        "Left out 1 row of comment, at line 9.",
        "Left out 1 row with the header again, at line 10.",
        "Left out 1 row without a time at the end, at line 11.",
    )


def test_the_summary_has_the_total_the_span_and_the_peak(read):
    assert read(table()).summary() == (
        "trace.csv: 1,506 requests in 6 minutes from 2024-03-15 11:58 UTC. "
        "The peak is 1,234 requests a minute, at 2024-03-15 12:00."
    )
    coarse = read(every(300, [50, 12]))
    assert coarse.bucket_s == 300
    assert coarse.summary().endswith("10 requests a minute, at 2024-03-15 11:58, averaged over 5 minutes.")
    assert read(every(7, [1, 2, 3]), per_request=True).bucket_s == 0


def test_a_drifting_sampler_neither_gains_nor_loses_requests(read):
    trace = read(every(62, [10, 20] * 100))
    assert (trace.total, len(trace.requests)) == (pytest.approx(3000), 207)


def test_ten_million_buckets_would_fit_in_500_mb(tmp_path):
    def peak_bytes(pods):
        rows = (f"{START.timestamp() + 60 * minute},{pod},7\n" for minute in range(1000) for pod in range(pods))
        (tmp_path / "buckets.csv").write_text("".join(["time,pod,requests\n", *rows]))
        tracemalloc.start()
        try:
            assert read_trace(tmp_path / "buckets.csv").total == 7000 * pods
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(13) - peak_bytes(3) < 10_000 * 40


def test_one_late_date_settles_the_order_of_all(read):
    times = [datetime(2024, 2, 12, 16) + timedelta(minutes=minute) for minute in range(500)]
    trace = read(table(time=lambda time: f"{time:%d/%m/%Y %H:%M}", times=times, counts=range(500)))
    assert trace.time_of(0) == "2024-02-12 16:00"


AMBIGUOUS = "time,requests\n01/02/2024 10:00,5\n01/02/2024 10:01,6\n"


@pytest.mark.parametrize(("order", "day"), [("dmy", "2024-02-01"), ("mdy", "2024-01-02")])
def test_the_user_settles_an_ambiguous_date(read, order, day):
    assert read(AMBIGUOUS, date_order=order).time_of(0) == f"{day} 10:00"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (AMBIGUOUS, "line 2: the date '01/02/2024 10:00' could have the day or the month first; pass --date-order"),
        (every(60, ["1.234", "2"], row="{time};{count}"), "line 2: the mark in '1.234' could .*--decimal"),
        (table() + "1970-01-01 00:00:00,5\n", r"line 8 and line 7 .* more than 400 days apart"),
        (table(time=datetime.timestamp, header="time,requests\n0,5\n"), "line 2: '0' is not a date"),
        (table(header="time,requests\n2024-13-45 00:00:00,5\n"), "line 2: '2024-13-45 00:00:00' is not a date"),
        (table().replace("2024-03-15 12:00:00", "noon"), "line 4: 'noon' is not a time"),
        (table(time=lambda time: f"{iso(time)} IST"), "no column holds times; .* offset"),
        (table().replace(",56", ",-56"), "line 5: -56 is not a number of requests"),
        (table().replace(",56", ",#DIV/0!"), "line 5: '#DIV/0!' is not a number"),
        (table().replace("1234", "1,234"), "line 4: it has 3 cells, not 2"),
        (table(row="{time},{count},{count}", header="t,eu,us\n"), "any of the columns 'eu', 'us'; pass --column"),
        (table(row="{time}", header="time\n"), "no column holds counts"),
        (table().replace("2024-03-15 12:03:00", "2024-03-45 12:03:00"), "line 7: .* is not a date"),
        (table().replace("2024-03-15 11:59:00", "noon"), "line 3: 'noon' is not a time"),
        (table().replace("2024-03-15 11:58:00", "noon"), "line 2: 'noon' is not a time"),
        (table(header="").replace("1234", "1,234"), "any of the columns '2', '3'"),
        (table(row="{time},{count},", header="time,requests,x\n").replace("1234", "1,234"), "line 4: it has 4 cells"),
        (every(60, [1]), "1 bucket with a value"),
        ("time,requests\n", "no column holds times"),
        (" \n", "it is empty"),
        (b"PK\x03\x04...", "workbook.*save the trace as CSV"),
        (gzip.compress(table().encode(), mtime=0)[:-20], "ended before"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_place_and_the_fix(read, content, message):
    with pytest.raises(ValueError, match=f"^cannot read trace.csv: .*{message}"):
        read(content)


def test_an_unknown_column_lists_the_real_ones(read):
    with pytest.raises(ValueError, match=r"--column is 'hits'.*choose 'timestamp', 'requests', or a number"):
        read(table(), column="hits")


@pytest.mark.parametrize(
    ("start", "piece", "times", "message"),
    [
        ("", "x", 10**7 + 1, "line 1 is over 10,000,000 characters"),
        (table() * 60, "1,", 10**7, "line 421 is over 10,000,000 characters"),
        ("", "1,", 10**6, "a line of 50,000 cells or more"),
        ("[", "{},", 10**6, "one JSON document of over 1,000,000 bytes"),
    ],
    ids=["first", "later", "cells", "JSON"],
)
def test_what_is_past_a_limit_is_refused(read, monkeypatch, start, piece, times, message):
    monkeypatch.setattr("steadyserve_cli.traces.source._LARGEST_DOCUMENT", 10**6)
    with pytest.raises(ValueError, match=message):
        read(gzip.compress((start + piece * times).encode(), 1))
