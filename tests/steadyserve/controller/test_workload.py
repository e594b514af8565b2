import json

import pytest
from aws_cdk import CfnParameter, Duration, Environment
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_sqs as sqs

from steadyserve import AsyncEndpoint, Endpoint, Hysteresis, LatencyGoal, Load, TensorFlowModel
from steadyserve_control.policy import Forecast
from steadyserve_control.spec.names import WorkloadKey, parse_parameter_name
from steadyserve_control.spec.settings import LoadSettings, Settings
from steadyserve_control.spec.stored_policy import policy_from_json
from tests.support.cdk.building import endpoint, language_model, model, serving
from tests.support.cdk.templates import flat, new_stack, only, template_of, warning_ids, warnings_of
from tests.support.cdk.workloads import POLICY, controller_grants, deployed_settings, scale
from tests.support.controller.policies import Faulty, Plain
from tests.support.controller.world import World

ENV = Environment(account="123456789012", region="us-east-1")


def settings_of(stack, references=None):
    (settings,) = deployed_settings(template_of(stack), references)
    return settings


def metric(name="Jobs", **options):
    return cloudwatch.Metric(namespace="App", metric_name=name, **options)


@pytest.mark.parametrize("policy", [POLICY, Forecast(target=600)])
def test_the_lambda_reads_back_what_was_declared(policy):
    stack = new_stack()
    options = {"capacity_timeout": Duration.hours(1), "metric_settle_time": Duration.seconds(0), "max_failures": 5}
    scale(stack, policy=policy, bounds=(2.0, 9), load=Load.invocations(), **options)
    settings = settings_of(stack)
    assert settings == Settings("variant", settings.policy, 2, 9, LoadSettings("invocations"), 5, 3600, 0)
    assert policy_from_json(settings.policy) == policy
    name = flat(only(template_of(stack), "SSM::Parameter")["Name"])
    assert parse_parameter_name(name)[1] == WorkloadKey("ranker", "variant", "AllTraffic")


def test_tokens_pass_and_reach_the_lambda_as_numbers():
    stack = new_stack()
    target, low, high, count = (CfnParameter(stack, id, type="Number").value_as_number for id in "TLHC")
    policy = Hysteresis(target=target, downscale_delay_s=count, max_step_up=count)
    scale(stack, policy=policy, bounds=(low, high), max_failures=count, capacity_timeout=Duration.seconds(count))
    settings = settings_of(stack, {"T": "2.5", "L": "1", "H": "8", "C": "90"})
    assert policy_from_json(settings.policy) == Hysteresis(2.5, downscale_delay_s=90, max_step_up=90)
    assert (settings.max_capacity, settings.max_failures, settings.capacity_timeout_s) == (8, 90, 90)


def test_users_text_stays_text():
    stack, text = new_stack(), '{{resolve:ssm:/secret}} {{{ "é\n\\'
    scale(stack, policy=Faulty(text))
    assert "{{" not in only(template_of(stack), "SSM::Parameter")["Value"]
    assert policy_from_json(settings_of(stack).policy) == Faulty(text)


@pytest.mark.parametrize(("load", "devices"), [(Load.cpu(), 48), (Load.gpu(), 4)])
def test_utilisation_knows_the_devices(load, devices):
    stack = new_stack()
    scale(stack, instance_type="ml.g5.12xlarge", load=load)
    assert settings_of(stack).load.devices == devices


def test_sqs_queue_is_a_factory_on_the_class_and_the_queue_on_a_load(stack):
    jobs = sqs.Queue(stack, "Jobs")
    assert Load.sqs_queue(jobs) == Load.sqs_queue(queue=jobs) == Load.queue(jobs)
    assert Load.sqs_queue(jobs).sqs_queue is jobs
    assert Load.cpu().sqs_queue is None


def test_calls_of_scale_with_can_be_chained(stack):
    workload = scale(stack)
    assert workload.scale_with(Hysteresis(target=70), load=Load.cpu()) is workload
    assert [one.load.source for one in settings_of(stack).each_policy] == ["in_flight", "cpu"]


@pytest.mark.parametrize("factory", [Load.queue, Load.sqs_queue], ids=["queue", "sqs_queue"])
def test_a_queue_is_granted(factory):
    stack = new_stack(env=ENV)
    arn = "arn:aws:sqs:us-east-1:123456789012:jobs"
    scale(stack, load=factory(sqs.Queue.from_queue_arn(stack, "Jobs", arn)))
    url = settings_of(stack, {"AWS::URLSuffix": "amazonaws.com"}).load.queue_url
    assert url == "https://sqs.us-east-1.amazonaws.com/123456789012/jobs"
    assert ("sqs:GetQueueAttributes", arn) in controller_grants(template_of(stack))


def test_a_nested_expression_becomes_queries_that_botocore_accepts():
    stack, minute = new_stack(env=ENV), Duration.minutes(1)
    jobs, other = metric(dimensions_map={"Team": "search"}, statistic="p99"), metric("Other", account="210987654321")
    inner = cloudwatch.MathExpression(expression="jobs * 2", using_metrics={"jobs": jobs}, period=minute)
    inputs = {"twice": inner, "jobs": jobs, "other": other}
    expression = cloudwatch.MathExpression(expression="twice + jobs + other", using_metrics=inputs, period=minute)
    scale(stack, load=Load.metric(expression))
    load = settings_of(stack).load
    first, *rest = load.queries
    by_id = {query["Id"]: query for query in rest}
    assert (first["Expression"], first["ReturnData"], load.period_s) == ("twice + jobs + other", True, 60)
    assert [query["ReturnData"] for query in rest] == [False] * 3
    assert by_id["jobs"]["MetricStat"] == {
        "Metric": {"Namespace": "App", "MetricName": "Jobs", "Dimensions": [{"Name": "Team", "Value": "search"}]},
        "Period": 60,
        "Stat": "p99",
    }
    assert ("AccountId" in by_id["jobs"], by_id["other"]["AccountId"]) == (False, "210987654321")

    world = World()
    world.aws.other_metrics["twice + jobs + other"] = lambda time: 7
    replicas = world.add(load=load)
    world.run()
    assert world.last(replicas)["Load"] == 7


def test_a_metric_keeps_its_period_and_options():
    stack = new_stack()
    scale(stack, load=Load.metric(metric(), per_replica=True, missing_is_idle=True))
    load = settings_of(stack).load
    assert (load.source, load.period_s, load.per_replica, load.missing_is_idle) == ("metric", 300, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda stack: {"load": "cpu"}, "load is 'cpu'; give a Load"),
        (lambda stack: {"load": Load.gpu()}, "has no GPU"),
        (lambda stack: {"load": Load.cpu(), "instance_type": None}, "give the endpoint a known instance_type"),
        (lambda stack: {"load": Load.queue("jobs")}, "queue is 'jobs'; give an sqs.Queue"),
        (lambda stack: {"load": Load.metric("Jobs")}, "metric is 'Jobs'; give a cloudwatch.Metric"),
        (lambda stack: {"load": Load.metric(metric(region="eu-west-1"))}, "use a metric in us-east-1"),
        (lambda stack: {"load": Load.metric(metric(period=Duration.seconds(10)))}, "period is 10 s; give whole"),
        (
            lambda stack: {"load": Load.queue(sqs.Queue.from_queue_arn(stack, "Q", "arn:aws:sqs:eu-west-1:1:q"))},
            "use a queue in us-east-1",
        ),
        (lambda stack: {"max_failures": 0}, "max_failures is 0; give"),
        (lambda stack: {"capacity_timeout": 600}, "capacity_timeout is 600; give a Duration"),
        (lambda stack: {"metric_settle_time": Duration.hours(1)}, "metric_settle_time in seconds is 3600"),
        (lambda stack: {"publish_metrics": "no"}, "publish_metrics is 'no'"),
        (lambda stack: {"policy": Hysteresis}, "give an object with a decide"),
        (lambda stack: {"policy": Plain(weights=list(range(2000)))}, "a parameter holds 4096"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_made(arguments, message):
    stack = new_stack(env=ENV)
    with pytest.raises(ValueError, match=message):
        scale(stack, **arguments(stack))
    assert not any("Workload" in child.node.path or "Controller" in child.node.path for child in stack.node.find_all())


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="'max_failure'; use one of max_failures"):
        scale(new_stack(), max_failure=2)


def test_an_asynchronous_endpoint_has_no_invocations():
    stack = new_stack()
    model = TensorFlowModel(stack, "Model", model_data="s3://models/m.tar.gz", framework_version="2.20")
    scaling = AsyncEndpoint(stack, "E", model=model, instance_type="ml.c5.large").auto_scale(
        min_capacity=0, max_capacity=2
    )
    with pytest.raises(ValueError, match="an asynchronous endpoint does not publish"):
        scaling.scale_with(POLICY, load=Load.invocations())


def test_one_variant_cannot_be_scaled_twice():
    stack = new_stack()
    scale(stack)
    again = Endpoint.from_endpoint_name(stack, "Again", "Ranker", variant_name="AllTraffic")
    with pytest.raises(ValueError, match="Test/ranker/Scaling/Workload already scales this variant"):
        again.auto_scale(min_capacity=1, max_capacity=2).scale_with(POLICY)


def test_metrics_that_are_not_published_are_not_offered():
    workload = scale(new_stack(), publish_metrics=False)
    assert workload.metrics == []
    with pytest.raises(ValueError, match="publish_metrics is False"):
        workload.metric_load()


@pytest.mark.parametrize(("delay_s", "warnings"), [(179, 1), (180, 0)])
def test_a_delay_shorter_than_the_metrics_lag_draws_a_warning(delay_s, warnings):
    stack = new_stack()
    scale(stack, policy=Hysteresis(4, downscale_delay_s=delay_s))
    assert sum("may go up and down" in warning for warning in warnings_of(stack)) == warnings


def test_utilisation_with_a_minimum_of_zero_draws_a_warning():
    stack = new_stack()
    model = TensorFlowModel(stack, "Model", model_data="s3://models/m.tar.gz", framework_version="2.20")
    endpoint = AsyncEndpoint(stack, "E", model=model, instance_type="ml.c5.large")
    endpoint.auto_scale(min_capacity=0, max_capacity=2).scale_with(POLICY, load=Load.cpu())
    assert any("may never stop" in warning for warning in warnings_of(stack))


def test_the_stored_format_is_pinned():
    """Deployed stacks hold this text, and the next release's Lambda has to read it."""
    stack = new_stack()
    scale(stack)
    document = json.loads(only(template_of(stack), "SSM::Parameter")["Value"])
    assert document.pop("policy")["class"] == "steadyserve_control.policy:Hysteresis"
    assert document == {
        "format": 1,
        "kind": "variant",
        "min_capacity": 1,
        "max_capacity": 10,
        "load": {"source": "in_flight"},
        "max_failures": 3,
        "capacity_timeout_s": 1800,
        "metric_settle_s": 60,
        "publish_metrics": True,
    }


class TestLatencyGoal:
    GOAL = LatencyGoal(seconds=0.3)

    @pytest.mark.parametrize("kind", ["variant", "component"])
    @pytest.mark.parametrize("load", [None, Load.invocations()])
    def test_its_load_is_requests_a_minute(self, stack, kind, load):
        workload = serving(stack, kind).auto_scale(max_capacity=20).scale_with(self.GOAL, load=load)
        settings = settings_of(stack)
        assert (settings.load.source, policy_from_json(settings.policy)) == ("invocations", self.GOAL)
        assert len(workload.metrics) == 7

    @pytest.mark.parametrize(
        ("kind", "load", "message"),
        [
            ("variant", Load.in_flight(), "works in requests a minute; leave load out"),
            ("variant", Load.cpu(), "leave load out"),
            ("async", None, "asynchronous endpoint does not publish; use scale_on_backlog"),
            ("serverless", None, "cannot scale a serverless endpoint"),
        ],
    )
    def test_other_loads_and_kinds_are_refused(self, stack, kind, load, message):
        with pytest.raises(ValueError, match=message):
            serving(stack, kind).auto_scale(max_capacity=20).scale_with(self.GOAL, load=load)

    @pytest.mark.parametrize(
        ("make", "goal", "expected"),
        [
            pytest.param(model, LatencyGoal(seconds=59), [], id="within the limit of a request"),
            pytest.param(model, LatencyGoal(seconds=300), ["goalAboveTimeLimit"], id="milliseconds by mistake"),
            pytest.param(language_model, LatencyGoal(seconds=300), [], id="a stream may take longer"),
            pytest.param(language_model, LatencyGoal(2.5, first_chunk=True), [], id="a first chunk"),
            pytest.param(
                language_model, LatencyGoal(160, first_chunk=True), ["goalAboveTimeLimit"], id="a late first chunk"
            ),
            pytest.param(model, LatencyGoal(2, first_chunk=True), ["firstChunkWithoutStream"], id="no stream"),
        ],
    )
    def test_a_goal_that_would_never_be_missed_draws_a_warning(self, stack, make, goal, expected):
        endpoint(stack, model=make(stack), instance_type="ml.g5.xlarge").auto_scale(max_capacity=4).scale_with(goal)
        assert policy_from_json(settings_of(stack).policy) == goal
        assert warning_ids(stack) == expected
