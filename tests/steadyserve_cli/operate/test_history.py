import copy
import itertools
import json
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from steadyserve_cli import operate
from steadyserve_cli.operate.timeline.window import read_clock, window
from steadyserve_cli.terminal import history_view, status_view
from tests.support.controller.world import World
from tests.support.moto.operated_account import (
    ARN,
    ASYNC,
    AUTOSCALING,
    TABLE,
    alarm,
    component,
    predefined,
    refusal,
    target_of,
)

KEY = "ranker/variant/AllTraffic"
BY_VARIANT = {"EndpointName": "ranker", "VariantName": "AllTraffic"}


def ago(minutes):
    return datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=minutes)


@pytest.fixture(autouse=True)
def quiet(aws):
    """moto has neither of these, and stamps its endpoints with the present."""
    aws.answer(AUTOSCALING, "DescribeScalingActivities", {"ScalingActivities": []})
    aws.answer("cloudwatch", "DescribeAlarmHistory", {"AlarmHistoryItems": []})
    aws.amend("sagemaker", "DescribeEndpoint", lambda found: found.update(LastModifiedTime=ago(9999)))


def write_log(aws, lines):
    """`lines` are by their minutes ago."""
    logs, where = aws.client("logs"), {"logGroupName": "Logs", "logStreamName": "a"}
    logs.create_log_group(logGroupName="Logs")
    logs.create_log_stream(**where)
    events = [
        {
            "timestamp": int(ago(minutes).timestamp() * 1000),
            "message": line if isinstance(line, str) else json.dumps(line),
        }
        for minutes, line in sorted(lines.items(), reverse=True)
    ]
    logs.put_log_events(**where, logEvents=events)


def held(load, ready=2, **rest):
    line = {"outcome": "held", "reason": f"load {load} fits {ready}", "Load": load, "Ready": ready, "Desired": ready}
    return {"Workload": KEY, **line, **rest}


def put_metrics(aws, name, points, dimensions=BY_VARIANT):
    named = {"MetricName": name, "Dimensions": [{"Name": key, "Value": value} for key, value in dimensions.items()]}
    data = [named | {"Timestamp": ago(minutes), "Value": value} for minutes, value in points.items()]
    aws.client("cloudwatch").put_metric_data(Namespace="AWS/SageMaker", MetricData=data)


def activity(minutes, count, state="Successful", **rest):
    cause = "monitor alarm TargetTracking-x in state ALARM triggered policy rate"
    told = {"Description": f"Setting desired instance count to {count}.", "Cause": cause, "StatusCode": state}
    return {**target_of(), "ActivityId": str(minutes), "StartTime": ago(minutes), **told, **rest}


def summary(history):
    return [(event.source, event.outcome, event.failed) for event in history.events]


def test_a_controllers_night_is_one_line_for_each_thing_that_happened(aws, run):
    aws.add_endpoint()
    aws.add_controller(log="Logs")
    lines = {minutes: held(minutes / 10) for minutes in range(45, 30, -1)}
    lines[30] = held(20, outcome="resized", reason="load 20 needs 5", Desired=5)
    lines[29] = held(20, outcome="failed", reason="no room", failures=1, failure="no room")
    lines |= {minutes: held(16, 4) for minutes in range(9, -1, -1)}
    noise = {
        44.5: held(9) | {"Workload": f"{KEY}2"},
        43.5: f"Traceback in {KEY}",
        42.5: {"Controller": TABLE, "concerned": [KEY]},
    }
    write_log(aws, lines | noise | {300: held(99)})

    history = operate.history(aws, "ranker", since_s=3600)
    assert [(event.outcome, event.count, event.failed) for event in history.events] == [
        ("held", 15, False),
        ("resized", 1, False),
        ("failed", 1, True),
        ("silent", 1, True),
        ("held", 10, False),
    ]
    shown = run("history ranker --since 1h").stdout
    for line in (
        "   controller  held (15 times in 14 min): load 4.5 fits 2\n",
        "   controller  resized: from 2 to 5 instances: load 20 needs 5\n",
        " ! controller  failed: no room\n",
        " ! controller  silent: it logged no decision for 20 min\n",
        "  load: 3.1 to 20 requests at a time\n",
        "  capacity: 2 to 4 instances\n",
    ):
        assert line in shown
    assert len(json.loads(run("history ranker --since 1h --all --json").stdout)["events"]) == len(lines) + 1


def test_a_controller_that_stopped_before_the_night_is_no_quiet_night(aws, run):
    aws.add_endpoint()
    aws.add_controller(log="Logs", time=ago(180).timestamp())
    write_log(aws, {180: held(4)})
    assert " ! controller  silent: it logged no decision for 3 h" in run("history ranker --since 1h").stdout


def test_it_reads_the_lines_that_the_real_controller_writes(aws):
    world = World()
    replicas = world.add(in_flight=lambda minute: 8 if minute < 5 else 24)
    world.run(12)
    aws.add_endpoint()
    aws.add_controller(log="Logs")
    write_log(aws, dict(enumerate(reversed(world.lines_of(replicas)))))
    history = operate.history(aws, "ranker", since_s=3600)
    assert [event.message.partition(":")[0] for event in history.events if event.outcome == "resized"] == [
        "from 2 to 6 instances"
    ]
    assert {minute.load for minute in history.usage[0].minutes} == {8, 24}


def test_tracking_alarms_errors_and_deploys_are_merged_in_order_from_every_page(aws, run):
    aws.add_endpoint(tags={"aws:cloudformation:stack-name": "Serving"})
    aws.add_target(rate=predefined())
    declined = activity(20, 10, "Failed", NotScaledReasons=[{"Code": "AlreadyAtMaxCapacity"}])
    pages = {
        None: {"ScalingActivities": [declined, activity(40, 6, "Failed", StatusMessage="quota")], "NextToken": "2"},
        "2": {"ScalingActivities": [activity(80, 4, EndTime=ago(75)), activity(500, 1)], "NextToken": "3"},
        "3": {"ScalingActivities": [activity(600, 1)], "NextToken": "never asked for"},
    }
    aws.answer(AUTOSCALING, "DescribeScalingActivities", lambda NextToken=None, **_: pages[NextToken])
    cloudwatch = aws.client("cloudwatch")
    cloudwatch.put_metric_alarm(**alarm("Invocation5XXErrors", BY_VARIANT, AlarmName="errors"))
    cloudwatch.put_metric_alarm(
        **alarm("Invocation5XXErrors", BY_VARIANT | {"EndpointName": "ranker2"}, AlarmName="other")
    )
    changes = {30: "OK to ALARM", 10: "ALARM to OK", 5: "OK to INSUFFICIENT_DATA"}
    data = json.dumps({"newState": {"stateReason": "Threshold Crossed"}})
    items = [
        {"Timestamp": ago(at), "HistorySummary": f"Alarm updated from {change}", "HistoryData": data}
        for at, change in changes.items()
    ]
    aws.answer("cloudwatch", "DescribeAlarmHistory", {"AlarmHistoryItems": items})
    deploy = {"StackId": "1", "EventId": "1", "StackName": "Serving", "Timestamp": ago(100)}
    events = [
        deploy | {"LogicalResourceId": "Endpoint", "PhysicalResourceId": ARN, "ResourceStatus": "UPDATE_FAILED"},
        deploy | {"LogicalResourceId": "Role", "ResourceStatus": "UPDATE_COMPLETE"},
    ]
    aws.answer("cloudformation", "DescribeStackEvents", {"StackEvents": events})
    put_metrics(aws, "Invocations", {90: 1200, 50: 2000})
    put_metrics(aws, "InvocationsPerInstance", {90: 600, 50: 400})
    put_metrics(aws, "Invocation5XXErrors", {60: 0, 33: 7, 31: 5})

    history = operate.history(aws, "ranker", since_s=7200)
    assert summary(history) == [
        ("stack", "UPDATE_FAILED", True),
        ("autoscaling", "Successful", False),
        ("autoscaling", "Failed", True),
        ("requests", "failed", True),
        ("alarm", "ALARM", True),
        ("autoscaling", "NotScaled", False),
        ("alarm", "OK", False),
    ]
    assert [event.message for event in history.events[2:5]] == [
        "Setting desired instance count to 6. Policy rate. quota",
        "12 Invocation5XXErrors",
        "errors: Threshold Crossed",
    ]
    (usage,) = history.usage
    assert [count for count, _ in itertools.groupby(minute.replicas for minute in usage.minutes)] == [None, 2, 4, 5]
    assert history.unread == []


def test_an_async_endpoints_load_is_its_backlog(aws):
    aws.add_endpoint(AsyncInferenceConfig=ASYNC)
    put_metrics(aws, "ApproximateBacklogSize", {5: 30}, {"EndpointName": "ranker"})
    put_metrics(aws, "ApproximateBacklogSizePerInstance", {5: 10}, {"EndpointName": "ranker"})
    (usage,) = operate.history(aws, "ranker", since_s=600).usage
    assert [(minute.load, minute.replicas) for minute in usage.minutes if minute.load] == [(30, 3)]


def test_a_failed_component_is_an_event_and_one_part_can_be_chosen(aws):
    aws.add_components(component("big", "Failed", FailureReason="no room", LastModifiedTime=ago(3)), component())
    (event,) = operate.history(aws, "ranker", since_s=600).events
    assert (event.part, event.message, event.failed) == ("component big", "its last change failed: no room", True)
    assert operate.history(aws, "ranker", since_s=600, component="small").events == []


def test_the_log_of_a_controller_from_version_0_1_is_found(aws):
    aws.add_endpoint()
    aws.add_controller()
    write_log(aws, {1: held(3)})
    function = {"Environment": {"Variables": {"STEADYSERVE_TABLE": TABLE}}, "LoggingConfig": {"LogGroup": "Logs"}}
    aws.answer("lambda", "ListFunctions", {"Functions": [{"FunctionName": "other"}, function]})
    assert summary(operate.history(aws, "ranker", since_s=600)) == [("controller", "held", False)]


def test_what_cannot_be_read_is_named(aws, run):
    aws.add_endpoint()
    aws.add_controller(log="Logs")
    aws.answer("logs", "FilterLogEvents", refusal("AccessDeniedException"))
    aws.answer("cloudwatch", "GetMetricData", {"MetricDataResults": [{"Id": "m0", "StatusCode": "PartialData"}]})
    shown = run("history ranker --since 20d").stdout
    for gap in (
        "the controller's decisions",
        "metrics from before the last 15 days",
        "the metrics of variant AllTraffic",
    ):
        assert f"could not read {gap}" in shown
    assert "Nothing happened." not in shown


def a_history(events=()):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    values = [(0, 1), (12, 1), (24, 1), (24, 2), (None, None), (4, 2)]
    minutes = [operate.Minute(start + timedelta(minutes=index), *each) for index, each in enumerate(values)]
    usage = operate.Usage("variant A", "requests a minute", "instances", minutes)
    return operate.History("ranker", start, start + timedelta(minutes=6), list(events), [usage], [])


def test_the_plot_tells_zero_from_unknown(capsys):
    history_view.show_history(a_history(), may_page=True, zone=UTC)
    assert capsys.readouterr().out.splitlines()[3:10] == [
        "  load: 0 to 24 requests a minute",
        "  |  ██  |",
        "  | ▄██  |",
        "  |_███ ▄|",
        "  capacity: 1 to 2 instances",
        "  |   █ █|",
        "  |████ █|",
    ]


@pytest.mark.parametrize(("events", "may_page", "paged"), [(99, True, 1), (99, False, 0), (1, True, 0)])
def test_only_a_long_history_on_a_terminal_is_paged(capsys, monkeypatch, events, may_page, paged):
    pages = []
    monkeypatch.setenv("LINES", "40")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setattr("click.echo_via_pager", pages.append)
    event = operate.Event(ago(1), "alarm", "ALARM", "\x1b[2Jerrors")
    history_view.show_history(a_history([event] * events), may_page=may_page, zone=UTC)
    assert len(pages) == paged
    assert "\x1b[2J" not in "".join(pages) + capsys.readouterr().out


@pytest.mark.parametrize(
    ("now", "since", "until", "expected"),
    [
        pytest.param("01-10T09:00", "03:00", None, "01-10T02:00 01-10T09:00", id="this morning, an hour ahead of UTC"),
        pytest.param("01-10T01:00", "3:00", None, "01-09T02:00 01-10T01:00", id="not yet today"),
        pytest.param("01-10T09:00", "23:00", "01:30", "01-09T22:00 01-10T00:30", id="over midnight"),
        pytest.param("01-10T02:30", "03:00", "04:00", "01-10T02:00 01-10T02:30", id="an end that is still to come"),
        pytest.param("01-10T09:00", "2027-01-05 03:00", "04:00", "01-05T02:00 01-05T03:00", id="on the start's day"),
        pytest.param("01-10T09:00", "2027-01-05T03:00Z", 3600, "01-05T03:00 01-10T08:00", id="a zone of its own"),
        pytest.param("01-10T09:00", None, "2027-01-05", "01-03T23:00 01-04T23:00", id="a day before the end"),
        pytest.param("10-31T09:00", "02:15", "02:45", "10-31T00:15 10-31T01:45", id="the hour that comes twice"),
    ],
)
def test_a_window_in_paris(now, since, until, expected):
    ends = [read_clock(each) if isinstance(each, str) else each for each in (since, until)]
    found = window(*ends, ZoneInfo("Europe/Paris"), datetime.fromisoformat(f"2027-{now}Z"))
    assert " ".join(f"{each:%m-%dT%H:%M}" for each in found) == expected


@pytest.fixture
def in_kolkata():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Asia/Kolkata")
        time.tzset()
        yield ZoneInfo("Asia/Kolkata")
    time.tzset()


def test_a_window_holds_only_its_own_events_in_the_users_zone(aws, run, in_kolkata):
    aws.add_endpoint()
    aws.add_controller(log="Logs")
    write_log(aws, {minutes: held(minutes) for minutes in (10, 98, 100, 102, 200)})
    activities = [activity(5, 9), activity(100, 4), activity(300, 1)]
    aws.answer(AUTOSCALING, "DescribeScalingActivities", {"ScalingActivities": activities})
    put_metrics(aws, "Invocation5XXErrors", {20: 7})
    since, at, until = (activities[1]["StartTime"].astimezone(in_kolkata) + timedelta(minutes=n) for n in (-3, 0, 3))
    line = f"history ranker --since {since:%H:%M} --until {until:%H:%M}"
    events = json.loads(run(f"{line} --json").stdout)["events"]
    assert [(each["source"], each["count"]) for each in events] == [("controller", 3), ("autoscaling", 1)]
    assert f"{at:%m-%d %H:%M}   autoscaling Successful" in run(line).stdout
    in_utc = run(f"history ranker --since {since.isoformat()} --timezone UTC").stdout
    assert f"ranker from {since.astimezone(UTC):%Y-%m-%d %H:%M} UTC" in in_utc
    assert "its log has none from then" in run("history ranker --since 80m --until 30m").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--since 25:00", "'25:00' is not a time"),
        ("--since yesterday", "'yesterday' is not a time"),
        ("--since 1h --until 2h", "before its end"),
        ("--since 2999-01-01", "before its end"),
        ("--since 9999999999d", "too far"),
        ("--timezone Mars", "--timezone is 'Mars'"),
    ],
)
def test_a_window_that_is_none_is_refused(run, options, message):
    assert message in run(f"history ranker {options}", exits=(1, 2)).stderr


def optional_fields(value, shape, path=()):
    """Yield the path of each field in a reply that AWS's model of the API does not require."""
    if shape.type_name == "list":
        for index, item in enumerate(value):
            yield from optional_fields(item, shape.member, (*path, index))
    elif shape.type_name == "structure":
        for name in value.keys() & shape.members.keys():
            yield from [(*path, name)] * (name not in shape.required_members)
            yield from optional_fields(value[name], shape.members[name], (*path, name))


def test_each_optional_field_of_a_reply_may_be_absent(aws):
    aws.add_endpoint(tags={"aws:cloudformation:stack-name": "Serving"})
    aws.add_target(rate=predefined())
    aws.add_controller(log="Logs")
    operate.pause(aws, "ranker")
    write_log(aws, {1: held(3)})
    put_metrics(aws, "Invocations", {5: 1200})
    steps = {"AdjustmentType": "ChangeInCapacity", "StepAdjustments": [{"ScalingAdjustment": 1}]}
    arn = aws.client(AUTOSCALING).put_scaling_policy(
        **target_of(), PolicyName="up", PolicyType="StepScaling", StepScalingPolicyConfiguration=steps
    )["PolicyARN"]
    alarms = {
        "MetricAlarms": [alarm("Invocations", BY_VARIANT, AlarmName="busy", AlarmActions=[arn])],
        "CompositeAlarms": [{"AlarmName": "any", "AlarmRule": "ALARM(busy)"}],
    }
    change = {"Timestamp": ago(3), "HistorySummary": "Alarm updated from OK to ALARM", "HistoryData": "{}"}
    resource = {
        "StackName": "Serving",
        "Timestamp": ago(4),
        "LogicalResourceId": "E",
        "ResourceStatus": "UPDATE_FAILED",
    }
    aws.answer("cloudwatch", "DescribeAlarms", alarms)
    aws.answer("cloudwatch", "DescribeAlarmHistory", {"AlarmHistoryItems": [change]})
    aws.answer("cloudformation", "DescribeStackEvents", {"StackEvents": [resource | {"StackId": "1", "EventId": "1"}]})
    aws.answer("cloudformation", "DescribeStackResources", {"StackResources": [resource | {"ResourceType": "A::B"}]})
    aws.answer(AUTOSCALING, "DescribeScalingActivities", {"ScalingActivities": [activity(6, 4, EndTime=ago(5))]})
    aws.answer("sagemaker", "ListInferenceComponents", {"InferenceComponents": []})
    aws.answer("lambda", "ListFunctions", {"Functions": []})
    replies, call, absent = {}, aws._call, None

    def answer(client, service, operation, arguments):
        asked = operation, str(arguments.get("MetricDataQueries", ""))
        if asked not in replies:
            shape = client.meta.service_model.operation_model(operation).output_shape
            replies[asked] = call(client, service, operation, arguments), shape
        reply = holder = copy.deepcopy(replies[asked][0])
        if absent and absent[0] == asked:
            for step in absent[1:-1]:
                holder = holder[step]
            del holder[absent[-1]]
        return reply

    def look():
        status_view.show_status(operate.status(aws, "ranker"), "us-east-1")
        return operate.history(aws, "ranker", since_s=600)

    aws._call, broken = answer, []
    assert {event.source for event in look().events} == {"controller", "autoscaling", "alarm", "stack"}
    for absent in [(name, *path) for name, reply in replies.items() for path in optional_fields(*reply)]:
        try:
            look()
        except (KeyError, TypeError, AttributeError):
            broken.append(absent)
    assert broken == []


@pytest.mark.parametrize(("image", "count"), [("pytorch-inference:2.6", 60), ("tei:2.0.1-tei1.8.2", 100)])
def test_time_outs_are_failures_and_so_are_the_4xx_of_a_server_that_sheds_load_with_them(aws, image, count):
    variant = {"VariantName": "AllTraffic", "DeployedImages": [{"SpecifiedImage": f"registry.test/{image}"}]}
    aws.expect_endpoint(ProductionVariants=[variant | {"CurrentInstanceCount": 2}])
    aws.expect_tags()
    for name, value in (("InvocationModelErrors", 100), ("Invocation4XXErrors", 40), ("Invocation5XXErrors", 10)):
        put_metrics(aws, name, {30: value})
    events = [
        event.message for event in operate.history(aws, "ranker", since_s=7200).events if event.source == "requests"
    ]
    assert events == [f"{count} requests failed, timed out or were turned away"]


def test_what_a_watcher_would_have_held_stands_beside_the_real_count(aws, run):
    world = World()
    world.add(count=8, in_flight=lambda minute: 32 if minute < 0 else 16, observe_only=True)
    world.run(20)
    aws.add_endpoint()
    aws.add_controller(log="Logs", settings={"observe_only": True})
    write_log(aws, {20 - minute: dict(line) for minute, line in enumerate(world.lines[::2])})
    shown = run("history ranker --since 21m").stdout
    assert "capacity: 8 to 8 instances" in shown and "would hold: 4 to 8 instances" in shown
    words = " ".join(shown.split())
    assert f"so far: {world.lines[-2]['saving']}" in words
    assert "would hold 4, beside 8" in words and "!" not in words
