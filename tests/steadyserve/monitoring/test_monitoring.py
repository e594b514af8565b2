import pytest
from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from aws_cdk.assertions import Annotations, Match

from steadyserve import ComponentEndpoint, Controller, Endpoint, Hysteresis, LatencyGoal
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import PUBLISHED
from tests.support.cdk.building import KINDS, endpoint, model, serving
from tests.support.cdk.documented_metrics import DOCUMENTED, undocumented_metrics, widgets
from tests.support.cdk.templates import (
    as_list,
    cfn_lint_findings,
    flat,
    new_stack,
    only,
    properties,
    resources,
    template_of,
    warning_ids,
    warnings_of,
)


def alarms_of(stack):
    """Each alarm that reaches the topic, by the name that ends its path."""
    return {
        alarm.node.id: flat(template_of(stack)["Resources"][stack.get_logical_id(alarm.node.default_child)])[
            "Properties"
        ]
        for alarm in stack.node.find_child("Endpoint").node.find_child("Monitoring").alarms
    }


def retentions(stack):
    found = [body["Properties"] for body in template_of(stack)["Resources"].values() if "LogRetention" in body["Type"]]
    return {flat(each["LogGroupName"]): each["RetentionInDays"] for each in found}


def test_the_catalog_is_what_aws_documents():
    listed = {
        (kind.facts.stored_as or kind.value, metric.namespace, metric.name, metric.dimensions)
        for kind, published in PUBLISHED.items()
        for metric in published
        if kind is not Kind.HOST
    }
    assert listed == DOCUMENTED


@pytest.mark.parametrize(
    ("method", "namespace", "name", "statistic", "unit"),
    [
        ("invocations", "AWS/SageMaker", "Invocations", "Sum", None),
        ("invocations_per_instance", "AWS/SageMaker", "InvocationsPerInstance", "Sum", None),
        ("concurrent_requests", "AWS/SageMaker", "ConcurrentRequestsPerModel", "Maximum", None),
        ("model_latency", "AWS/SageMaker", "ModelLatency", "Average", cloudwatch.Unit.MICROSECONDS),
        ("overhead_latency", "AWS/SageMaker", "OverheadLatency", "Average", cloudwatch.Unit.MICROSECONDS),
        ("4xx_errors", "AWS/SageMaker", "Invocation4XXErrors", "Sum", None),
        ("5xx_errors", "AWS/SageMaker", "Invocation5XXErrors", "Sum", None),
        ("cpu_utilization", "/aws/sagemaker/Endpoints", "CPUUtilization", "Average", cloudwatch.Unit.PERCENT),
        ("gpu_utilization", "/aws/sagemaker/Endpoints", "GPUUtilization", "Average", cloudwatch.Unit.PERCENT),
        ("memory_utilization", "/aws/sagemaker/Endpoints", "MemoryUtilization", "Average", cloudwatch.Unit.PERCENT),
        ("disk_utilization", "/aws/sagemaker/Endpoints", "DiskUtilization", "Average", cloudwatch.Unit.PERCENT),
    ],
)
def test_metric_methods(stack, method, namespace, name, statistic, unit):
    metric = getattr(Endpoint.from_endpoint_name(stack, "Theirs", "ranker"), f"metric_{method}")()
    assert (metric.namespace, metric.metric_name, metric.statistic, metric.unit) == (namespace, name, statistic, unit)
    assert metric.dimensions == {"EndpointName": "ranker", "VariantName": "AllTraffic"}
    assert metric.period.to_seconds() == 60


def test_a_metrics_defaults_can_be_overridden(stack):
    metric = endpoint(stack).metric_model_latency(statistic="p99", period=Duration.minutes(5))
    assert (metric.statistic, metric.period.to_seconds()) == ("p99", 300)


@pytest.mark.parametrize(
    ("kind", "method"), [("async", "invocations"), ("serverless", "cpu_utilization"), ("variant", "backlog")]
)
def test_a_metric_that_would_stay_empty_is_refused(stack, kind, method):
    with pytest.raises(ValueError, match="publishes no metric"):
        getattr(serving(stack, kind), f"metric_{method}")()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gets_five_graphs_of_its_own_metrics_and_alarms_to_the_topic(stack, kind):
    serving(stack, kind, "ml.g5.12xlarge").auto_scale(max_capacity=4)
    stack.node.find_child("Endpoint").monitor(latency=Duration.seconds(1))
    template = template_of(stack)
    assert [widget["type"] for widget in widgets(template)] == ["metric"] * 5 + ["alarm"]
    assert undocumented_metrics(template) == []
    (topic,) = resources(template, "SNS::Topic")
    assert alarms_of(stack).keys() >= {"Errors", "Latency", "AtMaximum"}
    assert all(alarm["AlarmActions"] == [f"<{topic}>"] for alarm in alarms_of(stack).values())
    assert list(retentions(stack).values()) == [30] * (2 if kind == "component" else 1)


def test_the_check_of_metrics_notices_one_of_another_kind(stack):
    serving(stack, "async")
    Endpoint.from_endpoint_name(stack, "Same", "a").metric_invocations().create_alarm(
        stack, "Alarm", threshold=1, evaluation_periods=1
    )
    assert undocumented_metrics(template_of(stack)) == [
        ("AWS/SageMaker", "Invocations", ("EndpointName", "VariantName"))
    ]


def test_at_maximum_counts_instances_against_the_highest_bound(stack):
    created = endpoint(stack)
    scaling = created.auto_scale(min_capacity=2, max_capacity=6)
    scaling.scale_on_schedule("Sale", schedule="rate(7 days)", max_capacity=9)
    created.monitor(at_maximum_for=Duration.minutes(30))
    alarm = alarms_of(stack)["AtMaximum"]
    expression, *inputs = alarm["Metrics"]
    assert expression["Expression"] == "FLOOR(total / each + 0.5)"
    assert {each["Id"]: each["MetricStat"]["Metric"]["MetricName"] for each in inputs} == {
        "total": "Invocations",
        "each": "InvocationsPerInstance",
    }
    assert (alarm["Threshold"], alarm["EvaluationPeriods"]) == (9, 30)
    assert alarm["ComparisonOperator"] == "GreaterThanOrEqualToThreshold"
    lines = widgets(template_of(stack))[4]["properties"]["annotations"]["horizontal"]
    assert [(line["label"], line["value"]) for line in lines] == [("minimum", 2), ("maximum", 6)]


@pytest.mark.parametrize(
    ("kind", "bounds", "more"),
    [
        pytest.param("variant", (2, 2), lambda s: None, id="a fixed count"),
        pytest.param("async", (0, 1), lambda s: None, id="on or off"),
        pytest.param("component", (0, 1), lambda s: s.scale_with(Hysteresis(target=4)), id="on or off, by the Lambda"),
        pytest.param(
            "variant",
            (1, 4),
            lambda s: s.scale_on_schedule("Day", schedule="rate(1 day)", min_capacity=4),
            id="scheduled",
        ),
    ],
)
def test_a_maximum_that_is_reached_in_normal_use_has_no_alarm(stack, kind, bounds, more):
    more(serving(stack, kind).auto_scale(min_capacity=bounds[0], max_capacity=bounds[1]))
    stack.node.find_child("Endpoint").monitor()
    assert "Errors" in alarms_of(stack)
    assert "AtMaximum" not in alarms_of(stack)


EVERY_ALARM = {
    "error_percent": {"Errors"},
    "at_maximum_for": {"AtMaximum"},
    "oldest_request": {"OldRequest"},
    "failed_requests": {"Failures"},
    "controller_alarms": {"StoppedAlarm", "FailingAlarm", "ConflictAlarm", "SettingsAlarm"},
}


@pytest.mark.parametrize("off", [*([name] for name in EVERY_ALARM), list(EVERY_ALARM)], ids="+".join)
def test_each_alarm_can_be_turned_off(stack, off):
    created = serving(stack, "async")
    created.auto_scale(max_capacity=4).scale_with(Hysteresis(target=4))
    monitoring = created.monitor(**{name: False if name == "controller_alarms" else None for name in off})
    left = {id for name, ids in EVERY_ALARM.items() if name not in off for id in ids}
    assert {alarm.node.id for alarm in monitoring.alarms} == left
    template = template_of(stack)
    assert sum("AlarmActions" in alarm for alarm in properties(template, "CloudWatch::Alarm")) == len(left)
    assert ("alarm" in [widget["type"] for widget in widgets(template)]) == bool(left)


@pytest.mark.parametrize(
    ("kind", "props", "message"),
    [
        ("variant", {"error_percent": 101}, "error_percent is 101"),
        ("variant", {"rejected_percent": "auto"}, "rejected_percent is 'auto'"),
        ("variant", {"first_chunk_latency": 500}, "first_chunk_latency is 500; give a Duration"),
        ("variant", {"at_maximum_for": Duration.seconds(90)}, "whole number of minutes"),
        ("variant", {"log_retention": 30}, "log_retention is 30"),
        ("async", {"oldest_request": Duration.hours(6)}, "oldest_request in seconds is 21600"),
        ("async", {"first_chunk_latency": Duration.seconds(1)}, "does not stream"),
        ("serverless", {"stream_error_percent": 1}, "does not stream"),
    ],
)
def test_a_bad_limit_is_refused_and_monitor_can_be_called_again(stack, kind, props, message):
    created = serving(stack, kind)
    with pytest.raises(ValueError, match=message):
        created.monitor(**props)
    assert created.monitor().alarms


@pytest.mark.parametrize(
    ("name", "namespace", "warned"),
    [
        ("FirstChunkLatency", "AWS/SageMaker", None),
        ("MidStreamErrors", "AWS/SageMaker", None),
        ("FirstChunkOverheadLatency", "AWS/SageMaker", "no metric that this release knows"),
        ("CPUReservation", "/aws/sagemaker/Endpoints", "no metric that this release knows"),
        ("Invocatons", "AWS/SageMaker", "Did you mean Invocations?"),
    ],
)
def test_a_name_that_we_do_not_know_is_a_warning(stack, name, namespace, warned):
    metric = Endpoint.from_endpoint_name(stack, "Theirs", "ranker").metric(name)
    assert (metric.metric_name, metric.namespace) == (name, namespace)
    assert metric.dimensions == {"EndpointName": "ranker", "VariantName": "AllTraffic"}
    assert [warned in warning for warning in warnings_of(stack)] == ([True] if warned else [])


@pytest.mark.parametrize("own_action", [False, True])
def test_the_controllers_alarms_reach_any_number_of_topics(stack, own_action):
    for index in range(7):
        theirs = Endpoint.from_endpoint_name(stack, f"E{index}", f"e{index}")
        theirs.auto_scale(max_capacity=4).scale_with(Hysteresis(target=4))
        theirs.monitor()
    if own_action:
        Controller.of(stack).stopped_alarm.add_alarm_action(actions.SnsAction(sns.Topic(stack, "Own")))
    template = template_of(stack)
    assert cfn_lint_findings(template) == []
    of_controller = [
        each for each in properties(template, "CloudWatch::Alarm") if "Controller" in str(each.get("Dimensions"))
    ]
    for topic in [id for id in resources(template, "SNS::Topic") if "Monitoring" in id]:
        heard = [each["AlarmDescription"] for each in of_controller if {"Ref": topic} in each["AlarmActions"]]
        assert len(heard) == len(set(map(str, heard))) == 4


def test_a_latency_goals_beliefs_are_graphed(stack):
    created = endpoint(stack)
    created.auto_scale(max_capacity=4).scale_with(LatencyGoal(seconds=0.3))
    created.monitor()
    (graph,) = [each["properties"] for each in widgets(template_of(stack)) if "believes" in each["properties"]["title"]]
    assert [(row[0], row[1], row[2], row[-1].get("yAxis")) for row in graph["metrics"]] == [
        ("Steadyserve", "ReplicaCapacity", "Workload", None),
        ("Steadyserve", "ExpectedPeak", "Workload", None),
        ("Steadyserve", "AllowanceLeft", "Workload", "right"),
    ]


def test_the_controllers_decisions_are_shown_and_its_shared_alarms_notify_once(stack):
    topic = sns.Topic(stack, "OnCall")
    for id in ("Endpoint", "Second"):
        created = endpoint(stack, id)
        created.auto_scale(max_capacity=4).scale_with(Hysteresis(target=4))
        created.monitor(topic=topic)
    alarms = alarms_of(stack)
    assert alarms["AtMaximum"]["MetricName"] == "AtMaximum"
    assert len(alarms["StoppedAlarm"]["AlarmActions"]) == 1
    titles = [widget["properties"]["title"] for widget in widgets(template_of(stack))]
    assert titles.count("AllTraffic: controller decisions") == 2
    assert len(properties(template_of(stack), "SNS::Topic")) == 1


def test_cloudwatch_may_publish_to_the_topic_that_we_create(stack):
    endpoint(stack).monitor()
    statements = flat(only(template_of(stack), "SNS::TopicPolicy"))["PolicyDocument"]["Statement"]
    (allowing,) = [statement for statement in statements if statement["Effect"] == "Allow"]
    assert allowing["Principal"] == {"Service": "cloudwatch.amazonaws.com"}
    assert allowing["Condition"] == {"StringEquals": {"aws:SourceAccount": "<AWS::AccountId>"}}


def granted_to_cloudwatch(template):
    documents = [each["PolicyDocument"] for each in properties(template, "SNS::TopicPolicy")]
    documents += [each["KeyPolicy"] for each in properties(template, "KMS::Key")]
    statements = [each for document in documents for each in document["Statement"] if "cloudwatch" in str(each)]
    assert all("aws:SourceAccount" in each["Condition"]["StringEquals"] for each in statements)
    return sorted(action for each in statements for action in as_list(each["Action"]))


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same stack", "another stack"])
def test_cloudwatch_may_publish_to_the_users_topic_and_use_its_key(stack, elsewhere):
    home = Stack(stack.node.root, "Shared") if elsewhere else stack
    topic = sns.Topic(home, "OnCall", enforce_ssl=True, master_key=kms.Key(home, "Key"))
    for id in ("One", "Two"):
        endpoint(stack, id).monitor(topic=topic)
    assert granted_to_cloudwatch(template_of(home)) == ["kms:Decrypt", "kms:GenerateDataKey*", "sns:Publish"]
    assert warning_ids(stack) == []


@pytest.mark.parametrize("gets_a_policy", [False, True])
def test_a_topic_keeps_its_default_policy_unless_something_else_replaces_that(stack, gets_a_policy):
    topic = sns.Topic(stack, "OnCall")
    endpoint(stack).monitor(topic=topic)
    if gets_a_policy:
        topic.grant_publish(iam.ServicePrincipal("events.amazonaws.com"))
    assert granted_to_cloudwatch(template_of(stack)) == ["sns:Publish"] * gets_a_policy


@pytest.mark.parametrize(
    ("topic", "expected"),
    [
        (lambda s: sns.Topic.from_topic_arn(s, "T", "arn:aws:sns:us-east-1:111122223333:on-call"), "topicPolicy"),
        (lambda s: sns.Topic(s, "T", master_key=kms.Alias.from_alias_name(s, "K", "alias/aws/sns")), "topicKey"),
        (
            lambda s: sns.Topic(s, "T", master_key=kms.Key.from_key_arn(s, "K", "arn:aws:kms:us-east-1:1:key/a")),
            "topicKey",
        ),
    ],
)
def test_what_cannot_be_granted_draws_a_warning(stack, topic, expected):
    endpoint(stack).monitor(topic=topic(stack))
    template_of(stack)
    assert warning_ids(stack) == [expected]


def test_a_fifo_topic_is_refused(stack):
    with pytest.raises(ValueError, match="FIFO"):
        endpoint(stack).monitor(topic=sns.Topic(stack, "Ordered", fifo=True))


def test_a_topic_in_another_region_is_refused():
    stack = new_stack(env={"account": "111122223333", "region": "eu-west-1"})
    far, near = (
        sns.Topic.from_topic_arn(stack, region, f"arn:aws:sns:{region}:111122223333:on-call")
        for region in ("us-east-1", "eu-west-1")
    )
    served = endpoint(stack)
    with pytest.raises(ValueError, match=r"is in us-east-1.*give a topic in eu-west-1"):
        served.monitor(topic=far)
    assert served.monitor(topic=near).topic is near


def test_logs_are_left_alone_if_they_are_someone_elses_or_on_request(stack):
    Endpoint.from_endpoint_name(stack, "Theirs", "tagger").monitor()
    endpoint(stack).monitor(log_retention=None)
    Endpoint.from_endpoint_name(stack, "Asked", "ranker").monitor(log_retention=logs.RetentionDays.ONE_WEEK)
    assert retentions(stack) == {"/aws/sagemaker/Endpoints/ranker": 7}


@pytest.mark.parametrize("kind", ["variant", "component"])
@pytest.mark.parametrize("by_lambda", [False, True])
def test_the_order_of_calls_does_not_matter(kind, by_lambda):
    def template(monitor_at):
        stack = new_stack()
        if kind == "component":
            created = ComponentEndpoint(stack, "Endpoint", instance_type="ml.c5.xlarge", max_instances=9)
        else:
            created = endpoint(stack)

        def reach(step):
            if step == monitor_at:
                created.monitor()

        reach(0)
        unit = created.add_component("A", model=model(stack), memory_mb=512) if kind == "component" else created
        reach(1)
        scaling = unit.auto_scale(max_capacity=4)
        reach(2)
        if by_lambda:
            scaling.scale_with(Hysteresis(target=4))
        else:
            scaling.scale_on_schedule("Sale", schedule="rate(7 days)", max_capacity=9)
        reach(3)
        return template_of(stack)

    last = template(3)
    assert any("AtMaximum" in id for id in last["Resources"])
    assert [template(step) == last for step in range(3)] == [True] * 3


def test_widgets_of_the_users_own_come_below(stack):
    endpoint(stack).monitor().dashboard.add_widgets(cloudwatch.TextWidget(markdown="Runbook"))
    *ours, own = widgets(template_of(stack))
    assert own["type"] == "text"
    assert own["y"] == max(widget["y"] + widget["height"] for widget in ours)


def test_an_alarm_that_was_handed_out_is_never_left_wrong(stack):
    created = endpoint(stack)
    scaling = created.auto_scale(max_capacity=4)
    assert [alarm.node.id for alarm in created.monitor().alarms] == ["Errors", "AtMaximum"]
    scaling.scale_with(Hysteresis(target=4))
    with pytest.raises(Exception, match="read alarms after scale_with"):
        template_of(stack)


def test_monitoring_nothing_is_an_error(stack):
    ComponentEndpoint(stack, "Endpoint", instance_type="ml.c5.xlarge", max_instances=1).monitor()
    Annotations.from_stack(stack).has_error("*", Match.string_like_regexp("nothing to monitor"))
