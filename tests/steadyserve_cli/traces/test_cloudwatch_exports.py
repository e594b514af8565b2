import json

import pytest

START = 1_710_496_800


def result(values, id="m1", status="Complete", label="Invocations"):
    """One of CloudWatch's results, from the values by minute: newest first, in the caller's zone."""
    minutes = sorted(values, reverse=True)
    return {
        "Id": id,
        "Label": label,
        "Timestamps": [f"2024-03-15T11:{minute:02}:00+01:00" for minute in minutes],
        "Values": [values[minute] for minute in minutes],
        "StatusCode": status,
    }


def metric_data(*results):
    return {"MetricDataResults": results, "Messages": []}


def statistics(values, label="Invocations", statistic="Sum"):
    points = [{"Timestamp": START + 60 * minute, statistic: value, "Unit": "None"} for minute, value in values.items()]
    return {"Label": label, "Datapoints": points}


def console(rows, labels="Invocations", status="Complete"):
    ids = ",".join(f"m{number}" for number in range(1, labels.count(",") + 2))
    head = f"Id,{ids}\nStatusCode,{status}\nMessages,\nFull label,{labels}\nLabel,{labels}\n"
    return head + "".join(f"2024/03/15 10:{minute:02}:00,{values}\n" for minute, values in rows.items())


VARIANTS = metric_data(result({0: 1, 1: 2}, label="blue"), result({0: 5, 2: 6}, id="m2", label="green"))
LATENCY = result({0: 900, 1: 800}, id="m2", label="ModelLatency")


@pytest.mark.parametrize(
    ("document", "hints", "expected"),
    [
        pytest.param(metric_data(result({0: 1, 1: 2, 3: 4})), {}, [1, 2, 0, 4], id="a missing minute is idle"),
        pytest.param(metric_data(result({0: 1, 1: 2, 3: 4})), {"gaps": "repeat"}, [1, 2, 2, 4], id="unless told"),
        pytest.param(metric_data(result({0: 1, 2: 2, 5: 4})), {}, [1, 0, 2, 0, 0, 4], id="no two minutes in a row"),
        pytest.param(metric_data(result({0: 5, 5: 10})), {}, [1] * 5 + [2] * 5, id="a longer period"),
        pytest.param(
            metric_data(result({2: 3}, status="PartialData"), result({0: 1, 1: 2})), {}, [1, 2, 3], id="pages"
        ),
        pytest.param(json.dumps(metric_data(result({0: 1, 1: 2}))).encode("utf-16"), {}, [1, 2], id="from PowerShell"),
        pytest.param(VARIANTS, {"column": "green"}, [2.5, 2.5, 3, 3], id="a metric by its label"),
        pytest.param(VARIANTS, {"column": "m1"}, [1, 2], id="a metric by its id"),
        pytest.param(VARIANTS, {"add_series": True}, [6, 2, 6], id="metrics added"),
        pytest.param(metric_data(LATENCY, result({0: 1, 1: 2})), {}, [1, 2], id="the only metric of requests"),
        pytest.param(metric_data(result({0: 1, 1: 2}, label="gpu-queue Invocations")), {}, [1, 2], id="dimensions"),
        pytest.param(metric_data(result({0: 0.5, 1: 2}, label="requests/s")), {}, [30, 120], id="a unit in the label"),
        pytest.param(metric_data(result({0: 1, 1: 2}, label="my-gpu-endpoint")), {}, [1, 2], id="an endpoint's name"),
        pytest.param(statistics({1: 2, 0: 1, 3: 3}), {}, [1, 2, 0, 3], id="get-metric-statistics"),
        pytest.param(statistics({0: 1, 1: 2}, "ModelLatency", "SampleCount"), {"column": "SampleCount"}, [1, 2]),
        pytest.param(console({0: 1, 1: 2, 3: 4}), {}, [1, 2, 0, 4], id="the console's CSV"),
        pytest.param(console({0: "9,1", 1: "8,2", 2: "7,", 3: "6,4"}, "ModelLatency,Invocations"), {}, [1, 2, 0, 4]),
        pytest.param(console({0: "1,a", 1: "2,b", 3: "4,c"}, "Invocations,Remarks"), {}, [1, 2, 0, 4], id="a remark"),
        pytest.param(console({0: "9,1", 1: "8,2"}, "blue,green"), {"column": "3"}, [1, 2], id="a column's number"),
    ],
)
def test_exports_become_minutes(read, document, hints, expected):
    trace = read(document, **hints)
    assert (trace.start, trace.requests) == (START, pytest.approx(expected))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (VARIANTS, "several metrics; pass --column m1 for 'blue', or --column m2 for 'green', or --add-series"),
        (metric_data(LATENCY), "does not seem to count all requests; pass --column m2 for 'ModelLatency'"),
        (metric_data(result({0: 1, 1: 2}, label="InvocationsPerInstance")), "does not seem to count all requests"),
        (statistics({0: 1, 1: 2}, "Invocation5XXErrors"), "does not seem to count all requests; pass --column Sum"),
        (metric_data(result(dict.fromkeys(range(20), 1))), "every value is 1, as in the Average.*--unit count"),
        (metric_data(result({0: 1.5, 1: 2})), "fractions.*--unit per-second"),
        (metric_data(result({}, status="Forbidden")), "CloudWatch answered Forbidden"),
        (metric_data(result({0: 1, 1: 2}, status="PartialData")), "CloudWatch answered PartialData"),
        (console({0: 1, 1: 2}, status="PartialData"), "CloudWatch answered PartialData"),
        (metric_data(result({0: 1, 1: 2})) | {"NextToken": "x"}, "only one of CloudWatch's pages"),
        (metric_data(result({})), "0 buckets with a value"),
        (metric_data(), "holds no metric"),
        (metric_data(result({0: 1, 1: -2})), "datapoint 1: -2 is not a number of requests"),
        (metric_data(result({0: 1, 1: 2}) | {"Timestamps": [START, 0]}), r"datapoint 2 and datapoint 1 \(20"),
        (metric_data({"Id": "m1"}), "a field is missing"),
        (statistics({0: 1}, statistic="Average"), "--statistics Sum"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals(read, document, message):
    with pytest.raises(ValueError, match=message):
        read(document)
