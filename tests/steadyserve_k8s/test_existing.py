"""ExistingServing, and the loads and policies that came with other servers than TensorFlow's."""

import json

import pytest
from cdk8s import JsonPatch

from steadyserve_control.spec.pod import PodSetup
from steadyserve_control.spec.settings import Settings
from steadyserve_k8s import (
    Controller,
    Histogram,
    Hysteresis,
    Keda,
    LatencyGoal,
    Load,
    Metric,
    describe_server,
    prometheus_adapter_rules,
)
from tests.support.kubernetes.charts import Manifests, existing_chart

CONTROLLER = Controller(prometheus_url="http://p")
MINE = describe_server(
    "mine",
    labels=["model"],
    waiting="app_queue",
    failures=[Metric("app_errors_total", 'code=~"5.."')],
    latency=Histogram("app_ms", [100, 500], per_second=1000),
)
pytestmark = pytest.mark.filterwarnings("error")


def controlled(*args, **settings):
    chart = existing_chart(*args, **settings)
    return chart, chart.auto_scale(max_replicas=8, controller=CONTROLLER)


def setup_of(found):
    return PodSetup.from_environment(
        {each["name"]: each.get("value") for each in found.containers["controller"]["env"]}
    )


def test_nothing_has_the_name_or_the_labels_of_what_helm_made():
    chart, scaling = controlled(deployment="search")
    scaling.scale_with(Hysteresis(target=4))
    chart.add_controller_monitor()
    found = Manifests.of(chart)
    assert {"PodMonitor", "PrometheusRule"} < set(found.kinds)
    assert all(each["metadata"]["name"].startswith("search-controller") for each in found)
    assert "search" not in found.spec("Deployment")["template"]["metadata"]["labels"].values()


def test_the_controller_may_touch_that_deployment_and_its_own_state_alone():
    chart, scaling = controlled()
    scaling.scale_with(Hysteresis(target=4))
    found = Manifests.of(chart)
    names = {
        rule["resources"][0]: rule["resourceNames"] for rule in found.only("Role")["rules"] if "resourceNames" in rule
    }
    assert names == {"deployments/scale": ["theirs"], "deployments": ["theirs"], "configmaps": ["search-controller"]}
    setup, account = setup_of(found), "prod-search-controller"
    assert (setup.deployment_name(account), setup.state_name(account), setup.container) == ("theirs", account, "main")


def test_each_policy_reaches_the_pod_and_an_earlier_patch_stays():
    chart, scaling = controlled()
    scaling.scale_with(Hysteresis(target=4), load=Load.waiting())
    scaling.autoscaler.add_json_patch(JsonPatch.add("/spec/paused", True))
    scaling.scale_with(Hysteresis(target=70), load=Load.kv_cache())
    found = Manifests.of(chart)
    each = Settings.from_json(json.loads(found.files["settings.json"])).each_policy
    assert [(one.policy["settings"]["target"], one.load.source) for one in each] == [(4, "waiting"), (70, "kv_cache")]
    assert (found.spec("Deployment")["paused"], found.kinds.count("ConfigMap")) == (True, 3)


def test_an_hpa_asks_for_what_the_adapter_s_rules_give():
    chart = existing_chart()
    scaling = chart.auto_scale(max_replicas=8).scale_on_cpu(percent=70).scale_on(Load.tokens(), target=9000)
    scaling.scale_with(Hysteresis(4), load=Load.waiting()).scale_with(Hysteresis(70), load=Load.kv_cache())
    found = Manifests.of(chart)
    spec = found.spec("HorizontalPodAutoscaler")
    cpu, *others = spec["metrics"]
    assert (len(found), spec["scaleTargetRef"]["name"], cpu["containerResource"]["container"]) == (1, "theirs", "main")
    rules = {rule["name"]["as"]: rule["metricsQuery"] for rule in prometheus_adapter_rules(server="sglang")}
    for metric, series in zip(others, ["generation_tokens_total", "num_queue_reqs", "token_usage"], strict=True):
        assert f"sglang:{series}" in rules[metric["pods"]["metric"]["name"]]


def test_keda_reads_that_deployment_s_pods():
    chart = existing_chart("llama.cpp")
    chart.auto_scale(max_replicas=8, keda=Keda(prometheus_url="http://p")).scale_on(Load.waiting(), target=2)
    (found,) = Manifests.of(chart)
    assert found["spec"]["scaleTargetRef"] == {"name": "theirs"}
    assert 'requests_deferred{namespace="serving",pod=~"theirs-' in found["spec"]["triggers"][0]["metadata"]["query"]


def test_a_description_reaches_the_pod_whole():
    chart, scaling = controlled(MINE)
    scaling.scale_with(LatencyGoal(0.5))
    server = setup_of(Manifests.of(chart)).model_server
    assert (server, server.latency.part("count").name, server.failures[0].name) == (
        MINE,
        "app_ms_count",
        "app_errors_total",
    )


def test_a_goal_between_the_buckets_of_another_s_server_is_said():
    with pytest.warns(UserWarning, match=r"times between tokens ends.* give 0.04 s or 0.06 s"):
        controlled()[1].scale_with(LatencyGoal(1, first_chunk=True, between_tokens_s=0.05))


@pytest.mark.parametrize(
    ("server", "policy", "load", "message"),
    [
        ("triton", LatencyGoal(1), None, r"Triton has no histogram.*Load.gateway.*Load.waiting\(\)"),
        ("llama.cpp", LatencyGoal(1, first_chunk=True), None, r"llama.cpp has no histogram.*Load.in_flight\(\)"),
        ("llama.cpp", Hysteresis(4), Load.invocations(), r"llama.cpp does not report; use Load.in_flight\(\)"),
        ("triton", Hysteresis(70), Load.kv_cache(), r"Triton does not report; use .*Load.waiting\(\)"),
        ("tei", LatencyGoal(1, between_tokens_s=0.05), None, "does not time the gaps"),
        ("vllm", Hysteresis(100), Load.kv_cache(), "would never grow"),
        ("vllm", Hysteresis(70), Load.cpu(), "the container's request"),
        ("ollama", None, None, "llama.cpp, or describe_server"),
    ],
)
def test_a_signal_that_the_server_lacks_is_refused(server, policy, load, message):
    with pytest.raises(ValueError, match=message):
        controlled(server)[1].scale_with(policy, load=load)


@pytest.mark.parametrize(("more", "message"), [({}, "given twice"), ({"observe_only": True}, "observe_only differs")])
def test_a_second_policy_that_makes_no_sense_is_refused(more, message):
    with pytest.raises(ValueError, match=message):
        controlled()[1].scale_with(Hysteresis(4)).scale_with(Hysteresis(4), **more)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({}, "has no metric"),
        ({"running": 'a{b="c"}'}, "Metric"),
        ({"running": Metric("a", 'b="c"} or vector(0)')}, "not valid"),
        ({"latency": "a_seconds"}, "give Histogram"),
        ({"latency": Histogram("a_seconds_bucket", (1,))}, "give 'a_seconds'"),
        ({"running": "a", "failures": "b"}, "not a list"),
    ],
)
def test_a_bad_description_is_refused(metrics, message):
    with pytest.raises(ValueError, match=message):
        describe_server("mine", labels=[], **metrics)
