import pytest
from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch

from steadyserve import ComponentEndpoint, Endpoint, Rollback, Rollout, Variant
from tests.support.cdk.building import endpoint, model, number_token
from tests.support.cdk.templates import (
    allowed,
    cfn_lint_findings,
    flat,
    only,
    properties,
    resources,
    template_of,
    warning_ids,
    warnings_of,
)


def deployment_of(stack):
    return flat(only(template_of(stack), "SageMaker::Endpoint"))["DeploymentConfig"]


def share(value):
    return {"Type": "CAPACITY_PERCENT", "Value": value}


def blue_green(routing, **more):
    return {"BlueGreenUpdatePolicy": {"TrafficRoutingConfiguration": routing, **more}}


def variants(stack, count):
    shared = model(stack)
    return [Variant(f"V{index}", model=shared, instance_type="ml.c5.large") for index in range(count)]


@pytest.mark.parametrize(
    ("rollout", "expected"),
    [
        (
            Rollout.all_at_once(bake=Duration.seconds(0), keep_old=Duration.seconds(0)),
            blue_green({"Type": "ALL_AT_ONCE", "WaitIntervalInSeconds": 0}, TerminationWaitInSeconds=0),
        ),
        (Rollout.canary(), blue_green({"Type": "CANARY", "CanarySize": share(10), "WaitIntervalInSeconds": 300})),
        (
            Rollout.linear(percent=20, timeout=Duration.hours(1)),
            blue_green(
                {"Type": "LINEAR", "LinearStepSize": share(20), "WaitIntervalInSeconds": 300},
                MaximumExecutionTimeoutInSeconds=3600,
            ),
        ),
        (
            Rollout.rolling(percent=5),
            {"RollingUpdatePolicy": {"MaximumBatchSize": share(5), "WaitIntervalInSeconds": 300}},
        ),
    ],
)
def test_each_rollout(stack, rollout, expected):
    endpoint(stack, rollout=rollout)
    assert deployment_of(stack) == expected


def test_one_argument_creates_the_alarms_that_the_endpoint_and_its_role_need(stack):
    created = endpoint(stack, rollback=Rollback(error_percent=2, latency=Duration.millis(300)))
    template = flat(template_of(stack))
    alarms = {id: body["Properties"] for id, body in resources(template, "CloudWatch::Alarm").items()}
    assert {
        (a["MetricName"], a.get("Statistic") or a["ExtendedStatistic"], a["Threshold"])
        for a in alarms.values()
        if "Metrics" not in a
    } == {
        ("Invocation4XXErrors", "Average", 0.05),
        ("ModelLatency", "p99", 300_000),
    }
    for id, alarm in alarms.items():
        for metric in [one["MetricStat"]["Metric"] for one in alarm.get("Metrics", [])[1:]] or [alarm]:
            assert {"Name": "EndpointName", "Value": created.physical_name} in metric["Dimensions"]
        assert alarm["TreatMissingData"] == "notBreaching"
        assert {"AlarmName": f"<{id}>"} in deployment_of(stack)["AutoRollbackConfiguration"]["Alarms"]
        assert ("cloudwatch:DescribeAlarms", f"<{id}.Arn>") in allowed(template)
    assert deployment_of(stack)["BlueGreenUpdatePolicy"]["TrafficRoutingConfiguration"]["WaitIntervalInSeconds"] == 300


def test_the_users_own_alarms_can_stand_alone(stack):
    own = cloudwatch.Alarm.from_alarm_name(stack, "Own", "checkout-errors")
    endpoint(stack, rollback=Rollback(error_percent=None, alarms=[own]))
    assert deployment_of(stack)["AutoRollbackConfiguration"] == {"Alarms": [{"AlarmName": "checkout-errors"}]}


def test_a_token_threshold_is_converted_by_cloudwatch(stack):
    endpoint(stack, rollback=Rollback(error_percent=number_token(stack), rejected_percent=None))
    alarm = flat(only(template_of(stack), "CloudWatch::Alarm"))
    assert (alarm["Metrics"][0]["Expression"], alarm["Threshold"]) == ("raw * 100", "<Number>")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Rollout.canary(percent=51), "percent is 51.*1 to 50"),
        (lambda: Rollout.linear(percent=9), "10 to 50"),
        (lambda: Rollout.rolling(percent=4), "5 to 50"),
        (lambda: Rollout.canary(bake=Duration.minutes(61)), "bake in seconds is 3660"),
        (lambda: Rollout.canary(timeout=Duration.minutes(10)), "waits 600 s in 2 step.*timeout of 600 s"),
        (lambda: Rollout.linear(percent=10, bake=Duration.hours(1)), "waits 36000 s"),
    ],
)
def test_a_rollout_out_of_range_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda s: Endpoint(s, "E", variants=variants(s, 2), rollout=Rollout.rolling()), "rolling.*2 variants"),
        (
            lambda s: Endpoint(s, "E", variants=variants(s, 6), rollback=Rollback(latency=Duration.seconds(1))),
            "12 alarms",
        ),
        (lambda s: endpoint(s, rollback=Rollback(error_percent=None)), "0 alarms"),
        (
            lambda s: endpoint(s, model=model(s, model_data="s3://models/", multi_model=True), rollback=Rollback()),
            "no rollout or rollback for a multi_model",
        ),
    ],
)
def test_an_endpoint_that_aws_would_not_guard_is_refused(stack, build, message):
    with pytest.raises(ValueError, match=message):
        build(stack)


@pytest.mark.parametrize(("least", "warned"), [(1, True), (2, False)])
def test_a_step_needs_two_instances(stack, least, warned):
    endpoint(stack, rollout=Rollout.canary()).auto_scale(min_capacity=least, max_capacity=4).scale_on_cpu(percent=70)
    template_of(stack)
    assert any("at most half of the instances" in warning for warning in warnings_of(stack)) == warned


def test_a_bake_too_short_for_the_alarms_draws_a_warning(stack):
    endpoint(stack, rollout=Rollout.all_at_once(bake=Duration.minutes(1)), rollback=Rollback())
    assert "before an alarm can fire" in warnings_of(stack)[0]


@pytest.mark.parametrize(
    ("rollout", "props", "share"),
    [
        (None, {}, 0.05),
        (Rollout.canary(percent=4), {}, 0.02),
        (Rollout.canary(percent=4), {"rejected_percent": 20}, 0.2),
        (None, {"error_percent": None, "rejected_percent": 3}, 0.03),
        (None, {"rejected_percent": None}, None),
    ],
)
def test_rejected_requests_roll_back_at_a_share_that_one_bad_step_exceeds(stack, rollout, props, share):
    endpoint(stack, rollout=rollout, rollback=Rollback(**props))
    watched = [each["AlarmName"].strip("<>") for each in deployment_of(stack)["AutoRollbackConfiguration"]["Alarms"]]
    alarms = [template_of(stack)["Resources"][id]["Properties"] for id in watched]
    assert {alarm.get("MetricName"): alarm["Threshold"] for alarm in alarms}.get("Invocation4XXErrors") == share


def test_rates_share_an_alarm_where_aws_has_no_room_for_both(stack):
    limits = Rollback(rejected_percent=number_token(stack), latency=Duration.seconds(1))
    Endpoint(stack, "E", variants=variants(stack, 5), rollback=limits)
    assert len(deployment_of(stack)["AutoRollbackConfiguration"]["Alarms"]) == 10
    template = template_of(stack)
    joined = [alarm for alarm in flat(properties(template, "CloudWatch::Alarm")) if "Metrics" in alarm]
    assert len(joined) == 5
    test, *inputs = joined[0]["Metrics"]
    assert test["Expression"] == "IF(FILL(rate0, 0) * 100 > 1 OR FILL(rate1, 0) * 100 > <Number>, 1, 0)"
    assert [each["MetricStat"]["Metric"]["MetricName"] for each in inputs if "MetricStat" in each] == [
        "InvocationModelErrors",
        "Invocation4XXErrors",
        "Invocations",
        "Invocation4XXErrors",
    ]
    assert (joined[0]["ComparisonOperator"], joined[0]["Threshold"]) == ("GreaterThanThreshold", 0)
    assert cfn_lint_findings(template) == []


@pytest.mark.parametrize("rollback", [None, Rollback()])
def test_a_rollout_that_nothing_watches_draws_a_warning(stack, rollback):
    endpoint(stack, rollout=Rollout.canary(), rollback=rollback)
    shared = ComponentEndpoint(stack, "Shared", instance_type="ml.c5.xlarge", max_instances=2)
    shared.add_component("A", model=model(stack), memory_mb=512, rollout=Rollout.rolling(), rollback=rollback)
    assert warning_ids(stack) == ["unwatchedRollout"] * 2 * (rollback is None)
