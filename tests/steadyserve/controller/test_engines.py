"""Loads and goals that an engine reports, and several policies on one workload."""

import json
import re
from itertools import combinations

import pytest
from aws_cdk import Duration, Stack
from aws_cdk import aws_sqs as sqs

from steadyserve import (
    AsyncEndpoint,
    ComponentEndpoint,
    Controller,
    Endpoint,
    Hysteresis,
    LatencyGoal,
    Load,
    MetricsConfig,
    TeiModel,
)
from steadyserve_control.spec.stored_policy import policy_from_json
from tests.support.cdk.building import endpoint, language_model, number_token
from tests.support.cdk.templates import cfn_lint_findings, flat, only, template_of, warning_ids, warnings_of
from tests.support.cdk.workloads import POLICY, controller_grants, deployed_settings, scale
from tests.support.controller.policies import Plain

BOTH = LatencyGoal(seconds=1, first_chunk=True, between_tokens_s=0.05)
FIRST = LatencyGoal(seconds=1, first_chunk=True)
OFF = MetricsConfig(detailed_observability=False)


def chat(stack, **props):
    return endpoint(stack, model=language_model(stack), instance_type="ml.g5.xlarge", **props)


def chat_component(stack):
    shared = ComponentEndpoint(stack, "Endpoint", instance_type="ml.g5.xlarge", max_instances=4)
    return shared.add_component("A", model=language_model(stack), memory_mb=1024, gpus=1)


def outcome(stack):
    """The server in the settings, whether the role may query, and the switch in the endpoint's configuration."""
    template = template_of(stack)
    switch = only(template, "SageMaker::EndpointConfig").get("MetricsConfig", {}).get("EnableDetailedObservability")
    actions = {action for action, _ in controller_grants(template) if action.startswith("cloudwatch:")}
    assert actions - {"cloudwatch:ListMetrics"} == {"cloudwatch:GetMetricData"}
    return deployed_settings(template)[0].server, "cloudwatch:ListMetrics" in actions, switch


@pytest.mark.parametrize("make", [chat, chat_component])
@pytest.mark.parametrize(
    ("policy", "load", "expected"),
    [
        (BOTH, None, ("vllm", True, True)),
        (FIRST, None, ("vllm", True, True)),
        (POLICY, Load.tokens(), ("vllm", True, True)),
        (POLICY, Load.prometheus("sum(jobs)"), (None, True, True)),
        (LatencyGoal(seconds=9), None, (None, False, None)),
    ],
)
def test_only_a_policy_that_reads_promql_gets_the_permission_and_the_metrics(stack, make, policy, load, expected):
    make(stack).auto_scale(max_capacity=4).scale_with(policy, load=load)
    assert outcome(stack) == expected


def test_a_first_chunk_without_observability_stays_with_sagemaker_s_time(stack):
    chat(stack, metrics_config=OFF).auto_scale(max_capacity=4).scale_with(FIRST)
    assert outcome(stack) == (None, False, False)


def test_watching_changes_nothing_in_the_endpoint(stack):
    chat(stack).auto_scale(max_capacity=4).scale_with(BOTH, observe_only=True)
    assert (outcome(stack), warning_ids(stack)) == (("vllm", True, None), ["observabilityNotStated"])


@pytest.mark.parametrize(
    ("goal", "props", "measurable"),
    [
        (BOTH, {}, []),
        (LatencyGoal(seconds=2, first_chunk=True), {}, ["1 s or 2.5 s"]),
        (LatencyGoal(seconds=2, first_chunk=True, between_tokens_s=0.04), {}, ["1 s or 2.5 s", "0.025 s or 0.05 s"]),
        (LatencyGoal(seconds=2, first_chunk=True), {"metrics_config": OFF}, []),
        (LatencyGoal(seconds=9), {}, []),
    ],
)
def test_a_goal_between_the_engine_s_buckets_draws_a_warning_that_names_them(stack, goal, props, measurable):
    chat(stack, **props).auto_scale(max_capacity=4).scale_with(goal)
    assert re.findall("give (.*?), which can be measured", " ".join(warnings_of(stack))) == measurable


def test_a_goal_that_is_a_parameter_is_not_held_against_the_buckets(stack):
    chat(stack).auto_scale(max_capacity=4).scale_with(LatencyGoal(number_token(stack, "Goal"), first_chunk=True))
    assert warning_ids(stack) == []


def test_a_query_stays_text(stack):
    query = 'sum({__name__="a", b=~"\\\\d{{2}}|é"})\n'
    scale(stack, load=Load.prometheus(query))
    assert deployed_settings(template_of(stack))[0].load.queries == [{"Id": "load", "Expression": query}]
    with pytest.raises(ValueError, match="query is ' '"):
        Load.prometheus(" ")


def tei(stack):
    return endpoint(stack, model=TeiModel(stack, "Tei", model_data="s3://models/tei/", framework_version="1.8.2"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (endpoint, r"runs TensorFlow Serving; scale on Load.in_flight\(\)"),
        (tei, "runs Text Embeddings Inference"),
        (lambda stack: Endpoint.from_endpoint_name(stack, "Chat", "chat"), 'import it with server="vllm"'),
        (lambda stack: chat(stack, metrics_config=OFF), "detailed_observability=False; leave that out"),
        (lambda stack: chat(stack, metrics_config=MetricsConfig(period=Duration.minutes(2))), "only every 120 s"),
    ],
)
def test_what_cannot_report_a_signal_is_refused(stack, make, message):
    scaling = make(stack).auto_scale(max_capacity=4)
    for policy, load, name in [(POLICY, Load.waiting(), r"Load.waiting\(\)"), (BOTH, None, "between_tokens_s")]:
        with pytest.raises(ValueError, match=f"{name} needs the engine's own metrics, but .*{message}"):
            scaling.scale_with(policy, load=load)
    assert scaling.workload is None


def test_other_refusals(stack):
    queued = AsyncEndpoint(stack, "Queued", model=language_model(stack, "Other"), instance_type="ml.g5.xlarge")
    with pytest.raises(ValueError, match="asynchronous endpoint; scale on"):
        queued.auto_scale(max_capacity=4).scale_with(POLICY, load=Load.tokens())
    with pytest.raises(ValueError, match="give a percent below"):
        chat(stack).auto_scale(max_capacity=4).scale_with(Hysteresis(target=100), load=Load.kv_cache())
    with pytest.raises(ValueError, match="server is 'vlm'"):
        Endpoint.from_endpoint_name(stack, "Chat", "chat", server="vlm")


def test_several_policies_share_one_workload(stack):
    served = chat(stack)
    scaling = served.auto_scale(max_capacity=4)
    first = scaling.scale_with(POLICY, max_failures=5)
    scaling.schedule_minimum(min_capacity=2, start="08:00", end="18:00")
    assert scaling.scale_with(Hysteresis(target=70), load=Load.kv_cache()) is first
    assert not first.has_latency_goal
    scaling.scale_with(BOTH, max_failures=5)
    scaling.schedule_minimum(min_capacity=3, start="12:00", end="13:00")
    served.monitor()
    template = template_of(stack)
    (settings,) = deployed_settings(template)
    assert [(policy_from_json(one.policy), one.load.source) for one in settings.each_policy] == [
        (POLICY, "in_flight"),
        (Hysteresis(target=70), "kv_cache"),
        (BOTH, "invocations"),
    ]
    assert (settings.max_failures, len(settings.minimums), first.has_latency_goal) == (5, 2, True)
    assert (outcome(stack), cfn_lint_findings(template)) == (("vllm", True, True), [])

    widgets = json.loads(flat(only(template, "CloudWatch::Dashboard")["DashboardBody"]))["widgets"]
    titles = [each["properties"]["title"].partition(": ")[2] for each in widgets if each["type"] == "chart"]
    assert titles == ["tokens a minute", "waiting requests", "KV cache, %", "first token, s", "between tokens, s"]
    assert all(each["x"] + each["width"] <= 24 for each in widgets)
    assert all((one["x"], one["y"]) != (other["x"], other["y"]) for one, other in combinations(widgets, 2))


def test_a_further_policy_gets_its_code_and_its_queue(stack):
    controller = Controller(Stack(stack.node.root, "Shared"), "Controller")
    scaling = scale(stack, controller=controller).scaling
    for name in "AB":
        scaling.scale_with(Plain(), load=Load.queue(sqs.Queue(stack, name)))
    assert str(template_of(stack)).count("sqs:GetQueueAttributes") == 2
    assert any(name.stem == "policies" for name in controller._asset._files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"load": None}, "already has this policy on this load"),
        ({"observe_only": True}, "all watch or all act"),
        ({"max_failures": 9}, "max_failures holds for all the policies"),
        ({"capacity_timeout": Duration.hours(2)}, "capacity_timeout holds for all"),
        ({"controller": "another"}, "controller is not the one"),
    ],
)
def test_a_further_call_may_not_contradict_the_first(stack, options, message):
    scaling = scale(stack).scaling
    if "controller" in options:
        options = {"controller": Controller(stack, "Another")}
    with pytest.raises(ValueError, match=message):
        scaling.scale_with(POLICY, **{"load": Load.cpu(), **options})
    assert deployed_settings(template_of(stack))[0].also == ()
