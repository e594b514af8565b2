"""The controller's pod as a process, with its own account's token, on an API server that enforces RBAC."""

import json
import signal
import ssl
import sys
import time

import pytest
import yaml

from steadyserve_k8s import Controller, Hysteresis, Keda, Load, prometheus_alert_rules
from tests.integration.kubernetes import programs
from tests.integration.kubernetes.controller.rig import ControllerPod
from tests.integration.kubernetes.overlays import under_a_plain_overlay
from tests.integration.kubernetes.prometheus import running_prometheus
from tests.support.files import write_files
from tests.support.json_server import serving_json
from tests.support.kubernetes.charts import Manifests, new_chart, yaml_of
from tests.support.kubernetes.local_pod import eventually

FAST = 30
ONE_MORE = """
from dataclasses import dataclass
from steadyserve_control.policy import Decision
from growth.steps import STEP

@dataclass
class OneMore:
    def decide(self, observation, bounds, state):
        return Decision(observation.desired + STEP, f"one more at a load of {observation.load}")
"""


def with_a_controller(namespace, url, policy=None, **options):
    chart = new_chart(namespace=namespace)
    scaling = chart.auto_scale(max_replicas=500, controller=Controller(prometheus_url=url, **options))
    scaling.scale_with(policy or Hysteresis(target=4, upscale_delay_s=0), load=Load.prometheus("22"))
    return chart


@pytest.fixture
def one_more(tmp_path, monkeypatch):
    """A user's policy in a package without an __init__.py, which grows the fleet each time that it is asked."""
    write_files(tmp_path / "project", {"growth/rule.py": ONE_MORE.encode(), "growth/steps.py": b"STEP = 1"})
    monkeypatch.syspath_prepend(tmp_path / "project")
    from growth.rule import OneMore

    yield OneMore()
    for name in [name for name in sys.modules if name.partition(".")[0] == "growth"]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with running_prometheus(tmp_path_factory.mktemp("prometheus")) as url:
        yield url


def replicas(cluster, namespace, name="ranker"):
    return cluster.deployment(namespace, name)["spec"]["replicas"]


def events(cluster, namespace):
    return {each["reason"]: each for each in cluster.get(f"/api/v1/namespaces/{namespace}/events")["items"]}


def test_the_role_reaches_only_what_the_controller_needs(api_server, namespace):
    api_server.apply(yaml_of(with_a_controller(namespace, "http://prometheus")))
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    }

    def rights(account):
        user = f"--as=system:serviceaccount:{namespace}:{account}"
        answer = api_server.kubectl("create", user, "--validate=false", "-o=json", "-f", "-", text=json.dumps(review))
        rules = json.loads(answer)["status"]["resourceRules"]
        return {
            (verb, *rule["resources"], *rule.get("resourceNames", ["*"])) for rule in rules for verb in rule["verbs"]
        }

    assert rights("ranker-controller") - rights("ranker") == {
        ("get", "deployments", "ranker"),
        ("get", "deployments/scale", "ranker"),
        ("patch", "deployments/scale", "ranker"),
        ("get", "configmaps", "ranker"),
        ("patch", "configmaps", "ranker"),
        ("list", "horizontalpodautoscalers", "*"),
        ("list", "scaledobjects", "*"),
        ("create", "events", "*"),
    }


def test_two_copies_of_a_user_s_policy_act_once_in_a_minute(api_server, namespace, prometheus, one_more, tmp_path):
    chart = with_a_controller(namespace, prometheus, one_more)
    api_server.apply(yaml_of(chart))
    copies = [ControllerPod(api_server, Manifests.of(chart), tmp_path / name) for name in "ab"]

    began = time.time()
    with copies[0].running(FAST) as first, copies[1].running(FAST) as second:
        eventually(lambda: all(copy.outcomes() for copy in copies))
        before = replicas(api_server, namespace)
        eventually(lambda: replicas(api_server, namespace) >= before + 3)
        eventually(lambda: any("skipped" in copy.outcomes() for copy in copies))
        for process in (first, second):
            process.send_signal(signal.SIGTERM)
        assert [process.wait(60) for process in (first, second)] == [0, 0]
    minutes = time.time() * FAST // 60 - began * FAST // 60 + 1

    lines = [line for copy in copies for line in copy.lines if "outcome" in line]
    resizes = [line for line in lines if line["outcome"] == "resized"]
    assert sorted(line["Desired"] for line in resizes) == list(range(2, replicas(api_server, namespace) + 1))
    assert len(resizes) <= minutes
    assert all(line["reason"].endswith("one more at a load of 22.0") for line in resizes)


def test_a_pause_and_an_hpa_each_stop_it(api_server, namespace, prometheus, one_more, tmp_path):
    def holds_as(outcome):
        eventually(lambda: pod.outcomes()[-1:] == [outcome])
        count, seen = replicas(api_server, namespace), pod.outcomes().count(outcome)
        eventually(lambda: pod.outcomes().count(outcome) >= seen + 2)
        return replicas(api_server, namespace) == count

    chart = with_a_controller(namespace, prometheus, one_more)
    api_server.apply(yaml_of(chart))
    pod = ControllerPod(api_server, Manifests.of(chart), tmp_path)
    with pod.running(FAST):
        api_server.kubectl("annotate", "configmap", "ranker", "steadyserve/paused=true", "-n", namespace)
        api_server.apply(yaml_of(chart))
        assert holds_as("paused") and pod.passes("readinessProbe")

        api_server.kubectl("autoscale", "deployment", "ranker", "--max=5", "--name=old", "-n", namespace)
        api_server.kubectl("annotate", "configmap", "ranker", "steadyserve/paused-", "-n", namespace)
        assert holds_as("conflict") and pod.passes("livenessProbe")
        eventually(lambda: not pod.passes("readinessProbe"))

        count = replicas(api_server, namespace)
        api_server.kubectl("delete", "hpa", "old", "-n", namespace)
        eventually(lambda: replicas(api_server, namespace) > count)

    told = events(api_server, namespace)
    assert (told["Paused"]["type"], told["StandingDown"]["type"]) == ("Normal", "Warning")
    assert "HorizontalPodAutoscaler old" in told["StandingDown"]["message"]


def test_a_paused_scaled_object_stops_it(api_server, operators, namespace, prometheus, tmp_path):
    chart = with_a_controller(namespace, prometheus)
    api_server.apply(yaml_of(chart))
    before = new_chart(namespace=namespace)
    scaled_object = before.auto_scale(max_replicas=5, keda=Keda()).scale_on_cpu(percent=70).autoscaler
    scaled_object.metadata.add_annotation("autoscaling.keda.sh/paused-replicas", "1")
    api_server.apply(json.dumps(scaled_object.to_json()))
    pod = ControllerPod(api_server, Manifests.of(chart), tmp_path)
    with pod.running(FAST):
        eventually(lambda: pod.outcomes().count("conflict") >= 2)
        assert replicas(api_server, namespace) == 1
        api_server.kubectl("delete", "scaledobject", "ranker", "-n", namespace)
        eventually(lambda: replicas(api_server, namespace) == 6)
    assert "ScaledObject ranker" in events(api_server, namespace)["StandingDown"]["message"]


def test_it_goes_on_after_being_frozen_past_its_next_tick(api_server, namespace, prometheus, tmp_path):
    chart = with_a_controller(namespace, prometheus)
    api_server.apply(yaml_of(chart))
    pod = ControllerPod(api_server, Manifests.of(chart), tmp_path)
    with pod.running(FAST) as process:
        eventually(lambda: "held" in pod.outcomes())
        process.send_signal(signal.SIGSTOP)
        time.sleep(90 / FAST)
        ticks = len(pod.outcomes())
        process.send_signal(signal.SIGCONT)
        eventually(lambda: len(pod.outcomes()) > ticks + 1 or process.poll() is not None)
        assert process.poll() is None


def test_it_works_under_a_kustomize_namespace_prefix_and_suffix(api_server, namespace, prometheus, tmp_path):
    chart = with_a_controller("serving", prometheus)
    found = under_a_plain_overlay(chart, tmp_path, namespace=namespace, namePrefix="eu-", nameSuffix="-v2")
    api_server.apply(yaml.safe_dump_all(found))
    with ControllerPod(api_server, found, tmp_path).running(FAST):
        eventually(lambda: replicas(api_server, namespace, "eu-ranker-v2") == 6)


@pytest.mark.parametrize(("options", "failure"), [({"prometheus_ca_secret": "ca"}, None), ({}, "CERTIFICATE_VERIFY")])
def test_prometheus_gets_the_token_only_if_it_is_trusted(api_server, namespace, tmp_path, options, failure):
    tokens = set()

    def answer(path, query, headers):
        tokens.add((path, headers["Authorization"], headers["X-Scope-OrgID"], headers["X-Api-Key"]))
        return {"data": {"resultType": "scalar", "result": [time.time(), "22"]}}

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(api_server.certificate, api_server.key)
    options = options | {"prometheus_headers": {"X-Scope-OrgID": "team"}, "prometheus_headers_secret": "more"}
    secrets = {
        "more": {"X-Api-Key": "k"},
        "login": {"token": "s3cret\n"},
        "ca": {"ca.crt": api_server.certificate.read_text()},
    }
    with serving_json(answer, tls) as port:
        chart = with_a_controller(
            namespace, f"https://127.0.0.1:{port}/prom/", prometheus_token_secret="login", **options
        )
        api_server.apply(yaml_of(chart))
        pod = ControllerPod(api_server, Manifests.of(chart), tmp_path, secrets=secrets)
        with pod.running(FAST):
            if failure is None:
                eventually(lambda: tokens)
                assert tokens == {("/prom/api/v1/query", "Bearer s3cret", "team", "k")}
            else:
                eventually(
                    lambda: 'steadyserve_failing_workloads{chart="ranker",deployment="ranker"} 1' in pod.metrics()
                )
                assert failure in events(api_server, namespace)["Failing"]["message"]
                eventually(lambda: not pod.passes("readinessProbe"))
                assert (tokens, replicas(api_server, namespace)) == (set(), 1)


def ticking(namespace, values):
    labels = f'{{chart="ranker",deployment="ranker",namespace="{namespace}"}}'
    return [{"series": f"steadyserve_{name}{labels}", "values": text} for name, text in values.items()]


HEALTHY = {
    "last_tick_timestamp_seconds": "0+60x20",
    **dict.fromkeys(["failing_workloads", "damaged_settings", "conflicting_workloads"], "0+0x20"),
}


@pytest.mark.parametrize(
    ("series", "firing"),
    [
        pytest.param(ticking("prod", HEALTHY), None, id="healthy"),
        pytest.param([], "Silent", id="never ran"),
        pytest.param(
            ticking("prod", HEALTHY | {"last_tick_timestamp_seconds": "0+60x10 600+0x10"}), "Silent", id="hung"
        ),
        pytest.param(
            ticking("dev", HEALTHY) + ticking("prod", {"last_tick_timestamp_seconds": "0+60x10"}),
            "Silent",
            id="one is gone",
        ),
        pytest.param(ticking("prod", HEALTHY | {"failing_workloads": "0+0x10 1+0x10"}), "Failing", id="failing"),
        pytest.param(ticking("prod", HEALTHY | {"conflicting_workloads": "1+0x20"}), "StandingDown", id="an HPA"),
    ],
)
def test_the_alert_that_fires(tmp_path, series, firing):
    expected = [{"labels": f'{{alertname="SteadyserveController{firing}"}}', "value": 1}] if firing else []
    case = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m", "exp_samples": expected}
    tests = {
        "rule_files": ["rules.yaml"],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [case]}],
    }
    (tmp_path / "rules.yaml").write_text(
        json.dumps({"groups": [{"name": "all", "rules": prometheus_alert_rules("ranker")}]})
    )
    (tmp_path / "test.yaml").write_text(json.dumps(tests))
    assert "SUCCESS" in programs.run(programs.promtool(), "test", "rules", tmp_path / "test.yaml")
