import base64
import io
import json
import os
import random
import subprocess
import sys
import warnings
import zipfile

import pytest
from cdk8s import Duration, JsonPatch

from steadyserve_control.spec.pod import PodSetup
from steadyserve_control.spec.settings import Settings
from steadyserve_k8s import (
    Batching,
    Controller,
    Forecast,
    Hysteresis,
    Keda,
    LatencyGoal,
    Load,
    ScheduledMinimum,
    prometheus_alert_rules,
)
from tests.support.files import write_files
from tests.support.kubernetes.charts import Manifests, new_chart, yaml_of
from tests.support.kubernetes.local_pod import LocalPod, expanded

CONTROLLER = Controller(prometheus_url="http://prometheus:9090")
GOAL = LatencyGoal(seconds=0.393)
GATEWAY = Load.gateway(requests_per_minute='sum(a{b="$(c)"})\n* 60', late_per_minute="late", mean_latency_s="mean")
QUEUE = Load.sqs_queue("https://sqs.eu-west-1.amazonaws.com/111122223333/jobs")
RULE = "class Rule:\n    def decide(self, observation, bounds, state): ...\n"


def controlled(policy=GOAL, *, chart=None, controller=CONTROLLER, min_replicas=2, **arguments):
    chart = chart or new_chart()
    chart.auto_scale(min_replicas=min_replicas, max_replicas=20, controller=controller).scale_with(policy, **arguments)
    return Manifests.of(chart)


def settings_in(found):
    return Settings.from_text(found.controller.files["settings.json"])


def setup_in(found):
    variables = found.controller.containers["controller"]["env"]
    return PodSetup.from_environment({each["name"]: each.get("value") for each in variables})


@pytest.fixture
def own_policy(tmp_path, monkeypatch):
    """Returns a policy from a new module that starts with some text."""

    def make(text):
        write_files(tmp_path / "project", {"own_rule.py": f"{text}\n{RULE}".encode()})
        monkeypatch.syspath_prepend(tmp_path / "project")
        return __import__("own_rule").Rule()

    yield make
    sys.modules.pop("own_rule", None)


def test_the_controller_alone_owns_the_count_and_an_apply_holds_no_state():
    found = controlled()
    assert "replicas" not in found.serving.spec("Deployment")
    assert not {"HorizontalPodAutoscaler", "ScaledObject", "PodMonitor", "PrometheusRule"} & set(found.kinds)
    assert found.config_map("ranker").keys() == {"apiVersion", "kind", "metadata"}


def test_the_servers_are_as_under_an_hpa_and_select_none_of_its_pods():
    chart = new_chart()
    chart.auto_scale(max_replicas=5).scale_on_cpu(percent=70)
    found = controlled()
    assert found.serving == Manifests.of(chart)[:-1]
    labels = found.controller.spec("Deployment")["template"]["metadata"]["labels"]
    assert not found.serving.spec("Service")["selector"].items() <= labels.items()


@pytest.mark.parametrize(
    ("policy", "load", "source"),
    [
        (GOAL, None, "invocations"),
        (Forecast(target=4), None, "in_flight"),
        (Hysteresis(target=70, smoothing_factor=0.5, downscale_delay_s=7200), Load.cpu(), "cpu"),
        (GOAL, GATEWAY, "metric"),
    ],
)
def test_the_settings_hold_any_policy(policy, load, source):
    settings = settings_in(controlled(policy, load=load))
    assert settings.policy["class"] == f"steadyserve_control.policy:{type(policy).__name__}"
    assert type(policy)(**settings.policy["settings"]) == policy
    assert (settings.load.source, settings.min_capacity, settings.max_capacity) == (source, 2, 20)


def test_a_gateway_s_queries_stay_text_and_can_wake_the_pods():
    queries = settings_in(controlled(load=GATEWAY, min_replicas=0)).load.queries
    assert [query["Expression"] for query in queries] == ['sum(a{b="$(c)"})\n* 60', "late", "mean"]


def test_options_reach_the_pod():
    controller = Controller(
        prometheus_url="https://[fd00::1]:9090/prom",
        metric_settle_s=Duration.minutes(1),
        dcgm_honor_labels=True,
        node_selector={"pool": "system"},
        tolerations=[{"operator": "Exists"}],
    )
    chart = new_chart(cpu="1500m", gpus=1, batching=Batching(max_batch_size=100), image_pull_secrets=["pull"])
    minimum = ScheduledMinimum(5, "08:00", "09:00")
    found = controlled(chart=chart, controller=controller, minimums=[minimum])
    setup, pod = setup_in(found), found.controller.pod
    assert (setup.prometheus_url, setup.cores, setup.request_threads) == (controller.prometheus_url, 1.5, 200)
    assert setup.dcgm_honor_labels is True
    assert (settings_in(found).metric_settle_s, settings_in(found).minimums) == (60, (minimum,))
    assert (pod["nodeSelector"], pod["tolerations"]) == ({"pool": "system"}, [{"operator": "Exists"}])
    assert pod["imagePullSecrets"] == [{"name": "pull"}]


def test_a_flag_that_lowers_the_threads_lowers_what_counts_as_full():
    assert setup_in(controlled(chart=new_chart(server_flags={"grpc_max_threads": "8"}))).request_threads == 8


def test_a_change_of_settings_replaces_the_controller_s_pod_and_nothing_else():
    before, after = controlled(), controlled(LatencyGoal(seconds=0.708))
    assert before == controlled()
    changed = [new["metadata"]["name"] for old, new in zip(before, after, strict=True) if old != new]
    assert [name.split("-")[:3] for name in changed] == [["ranker", "controller", "settings"], ["ranker", "controller"]]


@pytest.mark.parametrize("monitor_first", [True, False])
def test_a_service_monitor_brings_the_controller_s_monitor_and_alerts_in_either_order(monitor_first):
    chart = new_chart()
    steps = [
        lambda: chart.add_service_monitor(labels={"release": "prometheus"}),
        lambda: chart.auto_scale(max_replicas=5, controller=CONTROLLER).scale_with(GOAL),
    ]
    for step in steps if monitor_first else reversed(steps):
        step()
    found = Manifests.of(chart).controller
    monitor, (port,) = found.spec("PodMonitor"), found.containers["controller"]["ports"]
    assert monitor["selector"] == found.spec("Deployment")["selector"]
    assert monitor["podMetricsEndpoints"][0]["port"] == port["name"]
    assert found.spec("PrometheusRule")["groups"][0]["rules"] == prometheus_alert_rules("ranker")
    assert {found.only(kind)["metadata"]["labels"]["release"] for kind in ("PodMonitor", "PrometheusRule")} == {
        "prometheus"
    }


def test_the_autoscaler_is_the_controller_s_deployment():
    chart = new_chart()
    scaling = chart.auto_scale(max_replicas=5, controller=CONTROLLER).scale_with(GOAL)
    scaling.autoscaler.add_json_patch(JsonPatch.replace("/spec/replicas", 2))
    assert Manifests.of(chart).controller.spec("Deployment")["replicas"] == 2


def test_the_shipped_code_runs_on_a_bare_python_and_fits_an_apply(own_policy, tmp_path):
    found = controlled(own_policy("from steadyserve_control.policy import Forecast")).controller
    pod = LocalPod(found, tmp_path / "pod")
    (path,) = (each["value"] for each in found.containers["controller"]["env"] if each["name"] == "PYTHONPATH")
    env = {"PYTHONPATH": os.pathsep.join(str(pod.local(part, "controller")) for part in path.split(":"))}
    code = "import own_rule, steadyserve_control.kubernetes.__main__ as main; print(own_rule.__file__, main.__file__)"
    assert subprocess.check_output([sys.executable, "-Sc", code], env=env, cwd="/", text=True).count(".zip/") == 2

    (archive,) = (each["binaryData"]["steadyserve.zip"] for each in found if "-code-" in each["metadata"]["name"])
    names = zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))).namelist()
    assert not [name for name in names if "/aws/" in name or name.endswith(".pyc")]
    assert max(len(json.dumps(each)) for each in found) < 256 * 1024


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def later():\n    import boto3", "needs boto3, .* the controller's pod does not have"),
        ("def later():\n    from steadyserve_control.aws import clients", r"needs steadyserve_control\.aws,"),
        ("from steadyserve_k8s import Decision", "needs steadyserve_k8s,"),
        pytest.param(
            f"# {base64.b64encode(random.Random(0).randbytes(200_000))}",
            r"import less, .* own_rule\.py",
            id="too large",
        ),
    ],
)
def test_a_policy_that_could_not_run_in_the_pod_is_refused_and_leaves_nothing(own_policy, text, message):
    chart = new_chart()
    scaling = chart.auto_scale(min_replicas=2, max_replicas=20, controller=CONTROLLER)
    with pytest.raises(ValueError, match=message):
        scaling.scale_with(own_policy(text))
    scaling.scale_with(GOAL)
    assert Manifests.of(chart) == controlled()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: controlled(load=Load.in_flight()), "tells a latency goal nothing"),
        (lambda: controlled(load=Load.prometheus("up")), r"pass Load\.gateway"),
        (lambda: controlled(LatencyGoal(1, first_chunk=True)), "does not stream"),
        (lambda: controlled(Forecast(target=4), load=QUEUE), "is not in Prometheus"),
        (lambda: controlled(Forecast(target=100), load=Load.cpu()), "would never grow"),
        (lambda: controlled(Forecast(target=70), load=Load.gpu()), r"gpus \(0\)"),
        (lambda: controlled(LatencyGoal), "give an object with a decide"),
        (lambda: controlled(minimums=[ScheduledMinimum(21, "08:00", "09:00")]), r"\(21\) is above max_replicas"),
        (lambda: controlled(minimums=ScheduledMinimum(2, "08:00", "09:00")), r"pass \[ScheduledMinimum"),
        (lambda: controlled(controller=True), r"controller \(True\) .* pass Controller"),
        (lambda: controlled(controller=None), r"policy \(LatencyGoal\) .* pass controller=Controller"),
        (lambda: controlled(Hysteresis(4), controller=None, minimums=[1]), "minimums need the controller"),
        (lambda: new_chart().auto_scale(max_replicas=2, keda=Keda(), controller=CONTROLLER), "pass one of them"),
        (
            lambda: new_chart().auto_scale(max_replicas=2, controller=CONTROLLER).scale_on_cpu(percent=70),
            "no bare target",
        ),
        *(
            (lambda headers=headers: Controller(prometheus_url="http://p", prometheus_headers=headers), message)
            for headers, message in [
                ({"authorization": "hidden"}, "^(?!.*hidden).* pass prometheus_headers_secret"),
                ({"X-Api-Key": "hidden"}, "looks like a secret"),
                ({"X-Team": "hidden\r\nHost: b"}, "^(?!.*hidden).* on one line"),
                ({"X Team": "a"}, "use letters"),
                ({"X-Team": "a", "x-team": "b"}, "given twice"),
                ({"Content-Length": "1"}, "set by the request"),
                ("X-Team: a", "not a mapping"),
            ]
        ),
        (lambda: Keda(prometheus_headers={"X-Team": "a,b"}), "KEDA splits"),
        (lambda: Controller(prometheus_url="prometheus:9090"), "starts with http"),
        (lambda: Controller(prometheus_url="http://p/api/v1/query"), "without /api/v1"),
        (lambda: Controller(prometheus_url="http://p:port"), "own address"),
        (lambda: Controller(prometheus_url="http://p:90900"), "own address"),
        (lambda: Controller(prometheus_url="http://p?tenant=a"), "own address"),
        (lambda: Controller(prometheus_url="https://me:hidden@p"), "^prometheus_url holds a login; leave"),
        (lambda: Controller(prometheus_url="http://p", prometheus_ca_secret="ca"), "give an https:// address"),
        (lambda: Controller(prometheus_url="http://p", metric_settle_s=901), "from 0 to 900"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("seconds", "measurable"),
    [(0.3, "0.219 s or 0.393 s"), (1, "0.708 s or 1.27 s"), (0.215, "0.121 s or 0.219 s")],
)
def test_a_goal_between_two_buckets_draws_a_warning_that_names_them(seconds, measurable):
    with pytest.warns(UserWarning, match=f"the goal is {seconds} s, .* give {measurable}, which can") as caught:
        controlled(LatencyGoal(seconds))
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        controlled(LatencyGoal(seconds), load=GATEWAY)
        for named in measurable.split(" or "):
            controlled(LatencyGoal(float(named.removesuffix(" s"))))


def test_plain_headers_are_text_in_the_pod_and_secret_ones_are_mounted(tmp_path):
    plain = {"X-Scope-OrgID": 'a|"$(b)"'}
    controller = Controller(prometheus_url="http://p", prometheus_headers=plain, prometheus_headers_secret="login")
    found = controlled(controller=controller)
    setup = setup_in(found)
    assert json.loads(expanded(setup.prometheus_headers, {"b": "expanded"})) == plain
    pod = LocalPod(found.controller, tmp_path, secrets={"login": {"Authorization": "Basic x"}})
    assert (pod.local(setup.prometheus_headers_folder, "controller") / "Authorization").read_text() == "Basic x"


@pytest.mark.parametrize("check_keda", [True, False])
def test_the_right_to_list_scaled_objects_can_be_left_out(check_keda):
    rules = controlled(controller=Controller(prometheus_url="http://p", check_keda=check_keda)).only("Role")["rules"]
    assert ({"apiGroups": ["keda.sh"], "resources": ["scaledobjects"], "verbs": ["list"]} in rules) == check_keda


def test_google_s_collector_scrapes_the_servers_and_the_controller_and_evaluates_the_alerts():
    chart = new_chart()
    chart.add_pod_monitoring(interval_s=30)
    found = controlled(chart=chart)
    for part, port, path in [
        (found.serving, "http", "/monitoring/prometheus/metrics"),
        (found.controller, "metrics", "/metrics"),
    ]:
        assert part.only("PodMonitoring")["apiVersion"] == "monitoring.googleapis.com/v1"
        assert part.spec("PodMonitoring") == {
            "selector": part.spec("Deployment")["selector"],
            "endpoints": [{"port": port, "path": path, "interval": "30s"}],
        }
    assert found.spec("Rules")["groups"][0]["rules"] == prometheus_alert_rules("ranker")


def test_the_controller_may_be_given_with_the_policy_as_on_sagemaker():
    def built(early, late):
        chart = new_chart()
        chart.add_service_monitor()
        scaling = chart.auto_scale(max_replicas=5, controller=early)
        result = scaling.scale_with(GOAL, controller=late)
        assert (result.controller, result.scaling) == (CONTROLLER, scaling)
        return sorted(map(json.dumps, Manifests.of(chart)))

    assert built(None, CONTROLLER) == built(CONTROLLER, None) == built(CONTROLLER, CONTROLLER)
    for scaling in (
        new_chart().auto_scale(max_replicas=5).scale_on_cpu(percent=70),
        new_chart().auto_scale(max_replicas=5, keda=Keda()),
        new_chart().auto_scale(max_replicas=5, controller=Controller(prometheus_url="http://other")),
    ):
        with pytest.raises(ValueError, match="second autoscaler"):
            scaling.scale_with(GOAL, controller=CONTROLLER)


def test_a_doubtful_percent_draws_a_warning():
    with pytest.warns(UserWarning, match="70 means 70%"):
        controlled(Forecast(target=0.7), load=Load.cpu())


def test_a_controller_without_a_policy_or_a_way_to_wake_fails_at_synth():
    chart = new_chart()
    chart.auto_scale(max_replicas=5, controller=CONTROLLER)
    with pytest.raises(RuntimeError, match="has no policy"):
        yaml_of(chart)
    with pytest.raises(RuntimeError, match="would never wake"):
        controlled(min_replicas=0)
