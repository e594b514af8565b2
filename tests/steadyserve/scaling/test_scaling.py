from datetime import UTC, datetime, timedelta, timezone

import pytest
from aws_cdk import Duration, Environment, Stack, TimeZone
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk.assertions import Annotations, Match
from aws_cdk.aws_applicationautoscaling import AdjustmentType, ScalingInterval, Schedule

from steadyserve import Endpoint, Hysteresis, Load, Model, ScheduledMinimum
from tests.support.cdk.building import IMAGE, KINDS, endpoint, number_token, serving
from tests.support.cdk.templates import (
    flat,
    new_stack,
    only,
    properties,
    resources,
    template_of,
    warning_ids,
    warnings_of,
)
from tests.support.cdk.workloads import deployed_settings

TARGET, POLICY = "ApplicationAutoScaling::ScalableTarget", "ApplicationAutoScaling::ScalingPolicy"


def scaling_of(stack, kind="variant", instance_type="ml.c5.xlarge", **bounds):
    return serving(stack, kind, instance_type).auto_scale(**{"max_capacity": 10, **bounds})


def tracking_of(stack):
    return flat(only(template_of(stack), POLICY))["TargetTrackingScalingPolicyConfiguration"]


def queue_metric(name="Depth", **props):
    return cloudwatch.Metric(namespace="Shop", metric_name=name, dimensions_map={"Queue": "orders"}, **props)


@pytest.mark.parametrize(
    ("kind", "resource_id", "dimension"),
    [
        ("variant", "endpoint/<EndpointEEF1FD8F.EndpointName>/variant/AllTraffic", "variant:DesiredInstanceCount"),
        ("async", "endpoint/<EndpointEEF1FD8F.EndpointName>/variant/AllTraffic", "variant:DesiredInstanceCount"),
        ("serverless", "endpoint/<EndpointEEF1FD8F.EndpointName>/variant/", "variant:DesiredProvisionedConcurrency"),
        ("component", "inference-component/test-endpoint-a-", "inference-component:DesiredCopyCount"),
    ],
)
def test_the_target_waits_for_what_it_scales_and_needs_no_role(stack, kind, resource_id, dimension):
    scaling_of(stack, kind)
    template = flat(template_of(stack))
    (target,) = resources(template, TARGET).values()
    assert target["Properties"].pop("ResourceId").startswith(resource_id)
    assert target["Properties"] == {
        "ServiceNamespace": "sagemaker",
        "ScalableDimension": f"sagemaker:{dimension}",
        "MinCapacity": 1,
        "MaxCapacity": 10,
    }
    awaited = "SageMaker::InferenceComponent" if kind == "component" else "SageMaker::Endpoint"
    assert target["DependsOn"] == list(resources(template, awaited))


@pytest.mark.parametrize(
    ("kind", "verb", "arguments", "metric", "value"),
    [
        ("variant", "invocations", {"per_minute": 600}, "VariantInvocationsPerInstance", 600),
        ("variant", "concurrency", {"requests": 5}, "VariantConcurrentRequestsPerModelHighResolution", 5),
        ("component", "invocations", {"per_minute": 0.5}, "InferenceComponentInvocationsPerCopy", 0.5),
        ("component", "concurrency", {"requests": 5}, "InferenceComponentConcurrentRequestsPerCopyHighResolution", 5),
        ("serverless", "provisioned_concurrency", {"percent": 70}, "VariantProvisionedConcurrencyUtilization", 0.7),
    ],
)
def test_predefined_metrics_and_default_cooldowns(stack, kind, verb, arguments, metric, value):
    getattr(scaling_of(stack, kind), f"scale_on_{verb}")(**arguments)
    assert tracking_of(stack) == {
        "PredefinedMetricSpecification": {"PredefinedMetricType": f"SageMaker{metric}"},
        "TargetValue": value,
        "ScaleOutCooldown": 10,
        "ScaleInCooldown": 100,
    }


@pytest.mark.parametrize(
    ("kind", "instance_type", "verb", "name", "value"),
    [
        ("variant", "ml.c5.xlarge", "cpu", "CPUUtilization", 280),
        ("variant", "ml.c5.9xlarge", "cpu", "CPUUtilization", 2520),
        ("async", "ml.c5.large", "cpu", "CPUUtilization", 140),
        ("variant", "ml.g5.16xlarge", "gpu", "GPUUtilization", 70),
        ("variant", "ml.g5.12xlarge", "gpu", "GPUUtilization", 70),
        ("variant", "ml.g5.48xlarge", "gpu_memory", "GPUMemoryUtilization", 70),
        ("variant", "ml.c5.xlarge", "memory", "MemoryUtilization", 70),
        ("component", "ml.g5.12xlarge", "cpu", "CPUUtilizationNormalized", 70),
        ("component", "ml.g5.12xlarge", "gpu", "GPUUtilizationNormalized", 70),
    ],
)
def test_percent_is_a_share_of_the_whole(stack, kind, instance_type, verb, name, value):
    getattr(scaling_of(stack, kind, instance_type), f"scale_on_{verb}")(percent=70)
    tracking = tracking_of(stack)
    metric = tracking["CustomizedMetricSpecification"]
    assert (metric["MetricName"], metric["Statistic"], tracking["TargetValue"]) == (name, "Average", value)


def test_counts_can_be_stated_for_a_type_that_the_table_lacks(stack):
    with pytest.raises(ValueError, match=r"'ml\.p3\.8xlarge'.*state gpus="):
        endpoint(stack, "Unknown", instance_type="ml.p3.8xlarge").auto_scale(max_capacity=2).scale_on_gpu(percent=50)
    own = Model(stack, "Own", image_uri=IMAGE)
    endpoint(stack, model=own, instance_type="ml.p3.8xlarge", gpus=4).auto_scale(max_capacity=2).scale_on_gpu(
        percent=50
    )
    assert tracking_of(stack)["TargetValue"] == 200


def test_a_token_percent_is_compared_with_the_metric_over_the_cores(stack):
    scaling_of(stack).scale_on_cpu(percent=number_token(stack))
    total, share = tracking_of(stack)["CustomizedMetricSpecification"]["Metrics"]
    assert (total["Id"], total["MetricStat"]["Metric"]["MetricName"]) == ("total", "CPUUtilization")
    assert (share["Expression"], share["ReturnData"]) == ("total / 4", True)
    assert tracking_of(stack)["TargetValue"] == "<Number>"


def test_an_explicit_zero_stays_and_scale_in_can_be_off(stack):
    zero = Duration.seconds(0)
    scaling_of(stack).scale_on_cpu(percent=70, scale_in_cooldown=zero, scale_out_cooldown=zero, disable_scale_in=True)
    tracking = tracking_of(stack)
    assert (tracking["ScaleInCooldown"], tracking["ScaleOutCooldown"], tracking["DisableScaleIn"]) == (0, 0, True)


def test_alarm_periods_cannot_be_set_and_ignored(stack):
    scaling = scaling_of(stack)
    with pytest.raises(TypeError, match="no option 'evaluation_periods'"):
        scaling.scale_on_cpu(percent=70, evaluation_periods=1)
    scaling.scale_on_metric("Depth", metric=queue_metric(period=Duration.seconds(10)), target=5)
    assert "ignores the period" in warnings_of(stack)[0]


def test_any_metric(stack):
    metric = queue_metric(statistic="Maximum", unit=cloudwatch.Unit.COUNT_PER_SECOND)
    scaling_of(stack).scale_on_metric("Depth", metric=metric, target=5)
    assert tracking_of(stack)["CustomizedMetricSpecification"] == {
        "Namespace": "Shop",
        "MetricName": "Depth",
        "Dimensions": [{"Name": "Queue", "Value": "orders"}],
        "Statistic": "Maximum",
        "Unit": "Count/Second",
    }


def test_nested_metric_math_becomes_queries_of_which_one_returns_data(stack):
    inner = cloudwatch.MathExpression(
        expression="a + b", using_metrics={"a": queue_metric("A"), "b": queue_metric("B")}
    )
    outer = cloudwatch.MathExpression(expression="tracked / 2", using_metrics={"tracked": inner})
    scaling_of(stack).scale_on_metric("Depth", metric=outer, target=5)
    queries = tracking_of(stack)["CustomizedMetricSpecification"]["Metrics"]
    assert [(query["Id"], query.get("Expression"), query["ReturnData"]) for query in queries] == [
        ("a", None, False),
        ("b", None, False),
        ("tracked", "a + b", False),
        ("tracked_", "tracked / 2", True),
    ]


@pytest.mark.parametrize(
    ("kind", "props", "message"),
    [
        ("variant", {"min_capacity": 5, "max_capacity": 2}, r"min_capacity \(5\) is above max_capacity \(2\); raise"),
        ("variant", {"min_capacity": 0}, "asynchronous endpoint.*inference components"),
        ("serverless", {"min_capacity": 0}, "starts at 1"),
        ("async", {"min_capacity": 0, "max_capacity": 0}, "max_capacity is 0"),
        ("variant", {"min_capacity": -1}, "min_capacity is -1"),
        ("variant", {"max_capacity": 2.5}, "max_capacity is 2.5; give a whole number"),
        ("variant", {"max_capacity": "4"}, "max_capacity is '4'"),
        ("variant", {"instance_type": "ml.t2.medium"}, "'ml.t2.medium', and burstable types cannot autoscale"),
    ],
)
def test_bad_bounds_are_refused(stack, kind, props, message):
    with pytest.raises(ValueError, match=message):
        scaling_of(stack, kind, **props)


@pytest.mark.parametrize(
    ("kind", "call", "message"),
    [
        ("variant", lambda s: s.scale_on_gpu(percent=70), "'ml.c5.xlarge' has no GPU"),
        ("variant", lambda s: s.scale_on_gpu_memory(percent=70), "has no GPU"),
        ("component", lambda s: s.scale_on_gpu(percent=70), "has no GPU"),
        ("variant", lambda s: s.scale_on_cpu(percent=280), "percent is 280.*at most 100"),
        ("variant", lambda s: s.scale_on_cpu(percent=100), "percent is 100.*never grow"),
        ("component", lambda s: s.scale_on_memory(percent=100), "never grow"),
        ("serverless", lambda s: s.scale_on_provisioned_concurrency(percent=100), "never grow"),
        ("variant", lambda s: s.scale_with(Hysteresis(target=280), load=Load.cpu()), "target is 280.*never grow"),
        ("variant", lambda s: s.scale_on_cpu(percent=0), "percent is 0"),
        ("variant", lambda s: s.scale_on_invocations(per_minute=float("nan")), "per_minute is nan"),
        ("variant", lambda s: s.scale_on_backlog(per_instance=1), "cannot scale a real-time variant"),
        ("async", lambda s: s.scale_on_invocations(per_minute=1), "asynchronous endpoint; use scale_on_backlog"),
        ("async", lambda s: s.scale_on_concurrency(requests=1), "use scale_on_backlog"),
        ("serverless", lambda s: s.scale_on_cpu(percent=70), "use scale_on_provisioned_concurrency"),
        ("serverless", lambda s: s.scale_with(Hysteresis(target=1)), "scale_with cannot scale a serverless"),
        ("variant", lambda s: [s.scale_on_cpu(percent=p) for p in (50, 60)], "'Cpu' already tracks this metric"),
        ("variant", lambda s: s.scale_on_metric("P", metric=queue_metric(statistic="p99"), target=1), "'p99'"),
        ("variant", lambda s: s.scale_on_metric("R", metric=queue_metric(region="eu-west-1"), target=1), "eu-west-1"),
        (
            "variant",
            lambda s: [s.scale_on_metric(f"M{i}", metric=queue_metric(f"M{i}"), target=1) for i in range(51)],
            "'M50' is one too many",
        ),
    ],
)
def test_a_policy_that_would_fail_or_never_scale_is_refused(stack, kind, call, message):
    with pytest.raises(ValueError, match=message):
        call(scaling_of(stack, kind))


def test_bounds_with_no_policy_draw_a_warning(stack):
    scaling_of(stack)
    template_of(stack)
    assert "no policy follows the load" in warnings_of(stack)[0]


class TestZero:
    @pytest.mark.parametrize(
        ("kind", "metric", "dimension", "statistic", "minutes"),
        [
            ("async", "HasBacklogWithoutCapacity", "EndpointName", "Average", 2),
            ("component", "NoCapacityInvocationFailures", "InferenceComponentName", "Sum", 1),
        ],
    )
    def test_a_single_request_wakes_it(self, stack, kind, metric, dimension, statistic, minutes):
        scaling_of(stack, kind, min_capacity=0)
        template = template_of(stack)
        ((id, policy),) = resources(template, POLICY).items()
        steps = policy["Properties"]["StepScalingPolicyConfiguration"]["StepAdjustments"]
        assert steps == [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}]
        alarm = only(template, "CloudWatch::Alarm")
        assert (alarm["MetricName"], alarm["Statistic"], alarm["EvaluationPeriods"]) == (metric, statistic, minutes)
        assert [each["Name"] for each in alarm["Dimensions"]] == [dimension]
        assert (alarm["ComparisonOperator"], alarm["Threshold"]) == ("GreaterThanOrEqualToThreshold", 1)
        assert alarm["AlarmActions"] == [{"Ref": id}]
        assert only(template, TARGET)["MinCapacity"] == 0

    @pytest.mark.parametrize(("night", "alarms"), [(0, 1), (1, 0)])
    def test_a_schedule_that_reaches_zero_brings_the_wake_too(self, stack, night, alarms):
        scaling_of(stack, "async").scale_on_schedule("Night", schedule="cron(0 20 * * ? *)", min_capacity=night)
        assert len(properties(template_of(stack), "CloudWatch::Alarm")) == alarms

    def test_backlog_is_tracked_by_endpoint_alone(self, stack):
        scaling_of(stack, "async").scale_on_backlog(per_instance=5)
        metric = tracking_of(stack)["CustomizedMetricSpecification"]
        assert metric["MetricName"] == "ApproximateBacklogSizePerInstance"
        assert [each["Name"] for each in metric["Dimensions"]] == ["EndpointName"]


class TestSteps:
    def test_each_direction_has_a_policy_and_an_alarm(self, stack):
        steps = (
            ScalingInterval(upper=10, change=-1),
            ScalingInterval(lower=50, change=1),
            ScalingInterval(lower=90, change=4),
        )
        scaling_of(stack).scale_on_steps(
            "Depth", metric=queue_metric(), steps=steps, cooldown=Duration.seconds(0), evaluation_periods=2
        )
        template = template_of(stack)
        down, up = (policy["StepScalingPolicyConfiguration"] for policy in properties(template, POLICY))
        assert down["StepAdjustments"] == [{"MetricIntervalUpperBound": 0, "ScalingAdjustment": -1}]
        assert [step["ScalingAdjustment"] for step in up["StepAdjustments"]] == [1, 4]
        assert (up["AdjustmentType"], up["Cooldown"]) == ("ChangeInCapacity", 0)
        alarms = properties(template, "CloudWatch::Alarm")
        assert [(alarm["Threshold"], alarm["EvaluationPeriods"]) for alarm in alarms] == [(10, 2), (50, 2)]
        assert all(
            policy["ScalingTargetId"] == {"Ref": next(iter(resources(template, TARGET)))}
            for policy in properties(template, POLICY)
        )

    @pytest.mark.parametrize(
        ("step", "operator"),
        [(ScalingInterval(lower=5, change=1), "GreaterThan"), (ScalingInterval(upper=5, change=-1), "LessThan")],
    )
    def test_one_step_is_enough(self, stack, step, operator):
        scaling_of(stack).scale_on_steps("Depth", metric=queue_metric(), steps=[step])
        alarm = only(template_of(stack), "CloudWatch::Alarm")
        assert (alarm["Threshold"], alarm["ComparisonOperator"]) == (5, f"{operator}OrEqualToThreshold")

    @pytest.mark.parametrize("adjustment_type", [None, AdjustmentType.EXACT_CAPACITY])
    def test_aws_takes_twenty_steps_where_the_cdk_takes_forty(self, stack, adjustment_type):
        steps = [ScalingInterval(lower=level, change=level) for level in range(1, 22)]
        with pytest.raises(ValueError, match=r"21 intervals.*1 to 20"):
            scaling_of(stack).scale_on_steps("A", metric=queue_metric(), steps=steps, adjustment_type=adjustment_type)


class TestSchedules:
    def test_they_carry_their_zone_window_and_bounds(self, stack):
        scaling = scaling_of(stack)
        morning = Schedule.cron(hour="8", minute="0", week_day="MON-FRI")
        start = datetime(2030, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))
        scaling.scale_on_schedule(
            "Up", schedule=morning, time_zone=TimeZone.EUROPE_BERLIN, min_capacity=4, start_time=start
        )
        scaling.scale_on_schedule("Down", schedule="cron(0/30 18 L * ? *)", min_capacity=1, max_capacity=2)
        assert only(template_of(stack), TARGET)["ScheduledActions"] == [
            {
                "ScheduledActionName": "Up",
                "Schedule": "cron(0 8 ? * MON-FRI *)",
                "Timezone": "Europe/Berlin",
                "StartTime": "2030-01-01T00:00:00Z",
                "ScalableTargetAction": {"MinCapacity": 4},
            },
            {
                "ScheduledActionName": "Down",
                "Schedule": "cron(0/30 18 L * ? *)",
                "ScalableTargetAction": {"MinCapacity": 1, "MaxCapacity": 2},
            },
        ]
        assert warnings_of(stack) == []

    def test_one_with_no_way_back_draws_a_warning(self, stack):
        scaling_of(stack).scale_on_schedule("Sale", schedule="at(2030-11-29T06:00:00)", min_capacity=8)
        template_of(stack)
        assert "no schedule moves them back" in warnings_of(stack)[0]

    @pytest.mark.parametrize(
        ("props", "message"),
        [
            ({"id": "8:00"}, "without :"),
            ({"schedule": "0 8 * * *"}, "no cron, rate or valid date"),
            ({"schedule": "cron(0 8 * * *)"}, "5 fields"),
            ({"schedule": "cron(0 8 * * MON *)"}, r"must be '\?'"),
            ({"schedule": "cron(0 24 * * ? *)"}, r"hour \(24\)"),
            ({"schedule": "cron(0 8 ? * 0 *)"}, "day of week"),
            ({"schedule": "at(2030-02-30T00:00:00)"}, "valid date"),
            ({"schedule": "rate(30 seconds)"}, "rate"),
            ({"time_zone": "Europe/Berlim"}, "such as 'Europe/Berlin'"),
            ({"min_capacity": None}, "changes nothing"),
            ({"min_capacity": 11}, "above max_capacity"),
            ({"min_capacity": 0}, "nothing could wake"),
            ({"start_time": datetime(2030, 1, 1)}, "no zone"),
            ({"start_time": datetime(2031, 1, 1, tzinfo=UTC), "end_time": datetime(2030, 1, 1, tzinfo=UTC)}, "swap"),
        ],
    )
    def test_a_bad_one_is_refused(self, stack, props, message):
        with pytest.raises(ValueError, match=message):
            scaling_of(stack).scale_on_schedule(**{"id": "Up", "schedule": "rate(1 day)", "min_capacity": 2, **props})


OTHER_WRITERS = [
    lambda scaling: scaling.scale_on_cpu(percent=70),
    lambda scaling: scaling.scale_on_schedule("Up", schedule="rate(1 day)", min_capacity=2),
    lambda scaling: scaling.scale_on_steps("S", metric=queue_metric(), steps=[ScalingInterval(lower=1, change=1)]),
    lambda scaling: scaling.scale_with(Hysteresis(target=2)),
]


class TestOneWriter:
    @pytest.mark.parametrize("other", OTHER_WRITERS)
    @pytest.mark.parametrize("lambda_first", [True, False])
    def test_the_lambda_and_anything_else_are_refused_in_either_order(self, stack, other, lambda_first):
        scaling = scaling_of(stack)
        first, second = (OTHER_WRITERS[-1], other) if lambda_first else (other, OTHER_WRITERS[-1])
        first(scaling)
        with pytest.raises(ValueError, match="Lambda"):
            second(scaling)

    @pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "serverless"])
    def test_the_lambda_leaves_no_scalable_target_or_wake_policy(self, stack, kind):
        scaling_of(stack, kind, min_capacity=int(kind == "variant")).scale_with(Hysteresis(target=4))
        template = template_of(stack)
        assert resources(template, TARGET) == resources(template, POLICY) == {}
        assert len(resources(template, "SSM::Parameter")) == 1

    @pytest.mark.parametrize(
        "mistake",
        [
            {"load": "cpu"},
            {"max_failures": 0},
            {"load": Load.gpu()},
            {"minimums": [ScheduledMinimum(99, "08:00", "09:00")]},
        ],
    )
    def test_a_call_that_failed_leaves_no_trace(self, mistake):
        def template(first, then):
            stack = new_stack()
            scaling = scaling_of(stack)
            if first:
                with pytest.raises(ValueError):
                    scaling.scale_with(Hysteresis(target=4), **first)
            then(scaling)
            return template_of(stack)

        for then in (OTHER_WRITERS[0], OTHER_WRITERS[-1]):
            assert template(mistake, then) == template(None, then)

    def test_a_name_in_another_case_is_the_same_variant(self, stack):
        endpoint(stack, endpoint_name="Ranker").auto_scale(max_capacity=2)
        with pytest.raises(ValueError, match="already called"):
            Endpoint.from_endpoint_name(stack, "Again", "ranker", variant_name="alltraffic").auto_scale(max_capacity=2)

    @pytest.mark.parametrize(("env", "warned"), [(None, True), (Environment(region="eu-west-1"), False)])
    def test_a_second_stack_that_may_deploy_beside_the_first_draws_a_warning(self, stack, env, warned):
        endpoint(stack, endpoint_name="ranker").auto_scale(max_capacity=2)
        second = Stack(stack.node.root, "Second", env=env)
        Endpoint.from_endpoint_name(second, "Again", "ranker").auto_scale(max_capacity=2)
        template_of(second)
        assert ("twoWriters" in warning_ids(second)) == warned


def test_calls_chain(stack):
    scaling = scaling_of(stack)
    chained = (
        scaling.scale_on_cpu(percent=70)
        .scale_on_metric("Depth", metric=queue_metric(), target=5)
        .scale_on_steps("Steps", metric=queue_metric(), steps=[ScalingInterval(lower=1, change=1)])
        .scale_on_schedule("Up", schedule="rate(1 day)", min_capacity=2)
        .scale_on_invocations(per_minute=600)
    )
    assert chained is scaling
    assert len(properties(template_of(stack), POLICY)) == 4


@pytest.mark.parametrize("bound", ["min_capacity", "max_capacity"])
def test_a_bound_cannot_be_changed_and_ignored(stack, bound):
    with pytest.raises(AttributeError, match=f"{bound} cannot be set to 9 here; give it to auto_scale"):
        setattr(scaling_of(stack), bound, 9)


def test_the_target_can_be_patched_before_any_policy(stack):
    scaling_of(stack).target.add_property_override("SuspendedState.DynamicScalingInSuspended", True)
    assert only(template_of(stack), TARGET)["SuspendedState"] == {"DynamicScalingInSuspended": True}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda s: s.scale_on_cpu(percent=15), []),
        (lambda s: s.scale_on_cpu(percent=0.7), ["percentBelowOne"]),
        (lambda s: s.scale_with(Hysteresis(target=0.7), load=Load.cpu()), ["percentBelowOne"]),
        (lambda s: s.scale_on_concurrency(requests=4), ["concurrencyOnCpu"]),
        (lambda s: s.scale_on_concurrency(requests=4).scale_on_cpu(percent=70), []),
    ],
)
def test_what_may_never_scale_draws_a_warning(stack, call, expected):
    call(scaling_of(stack))
    template_of(stack)
    assert warning_ids(stack) == expected


@pytest.mark.parametrize(
    ("minimum", "call", "warned"),
    [
        (0, lambda s: s.scale_on_cpu(percent=70), True),
        (0, lambda s: s.scale_on_memory(percent=70), True),
        (0, lambda s: s.scale_on_cpu(percent=70, disable_scale_in=True), False),
        (1, lambda s: s.scale_on_cpu(percent=70), False),
    ],
)
def test_a_policy_that_keeps_the_last_replica_draws_a_warning(stack, minimum, call, warned):
    call(serving(stack, "async").auto_scale(min_capacity=minimum, max_capacity=4).scale_on_backlog(per_instance=5))
    template_of(stack)
    assert warning_ids(stack) == ["utilisationNeverZero"] * warned


class TestScheduledMinimums:
    SALE = ScheduledMinimum(6, "17:45", "20:00", "Europe/Berlin", ("fri",))

    @pytest.mark.parametrize("way", ["before", "after", "as an argument"])
    def test_they_reach_the_controller_in_any_order(self, stack, way):
        scaling = scaling_of(stack)
        if way == "before":
            scaling.schedule_minimum(**vars(self.SALE))
        scaling.scale_with(Hysteresis(target=4), minimums=[self.SALE] if way == "as an argument" else [])
        if way == "after":
            scaling.schedule_minimum(**vars(self.SALE) | {"time_zone": TimeZone.EUROPE_BERLIN, "days": ["fri"]})
        scaling.schedule_minimum(min_capacity=2, start="08:00", end="18:00")
        template = template_of(stack)
        (settings,) = deployed_settings(template)
        assert settings.minimums == (self.SALE, ScheduledMinimum(2, "08:00", "18:00"))
        assert settings.bounds_at(datetime(2027, 1, 8, 16, 50, tzinfo=UTC).timestamp()).minimum == 6
        assert resources(template, TARGET) == {}

    @pytest.mark.parametrize(
        ("props", "message"),
        [
            ({"min_capacity": 11}, r"\(11\) is above max_capacity \(10\)"),
            ({"time_zone": "Europe/Berlim"}, "such as 'Europe/Berlin'"),
            ({"days": "fri"}, "give a list"),
            ({"start": "5pm"}, "start is '5pm'"),
        ],
    )
    def test_a_bad_one_is_refused(self, stack, props, message):
        with pytest.raises(ValueError, match=message):
            scaling_of(stack).schedule_minimum(**vars(self.SALE) | props)

    def test_each_way_of_scaling_points_to_its_own_schedule(self, stack):
        by_lambda = endpoint(stack, "Other").auto_scale(max_capacity=4)
        by_lambda.scale_with(Hysteresis(target=4))
        with pytest.raises(ValueError, match="use schedule_minimum"):
            by_lambda.scale_on_schedule("Up", schedule="rate(1 day)", min_capacity=2)
        scaling_of(stack).scale_on_cpu(percent=70).schedule_minimum(**vars(self.SALE))
        Annotations.from_stack(stack).has_error("*", Match.string_like_regexp("use scale_on_schedule"))
