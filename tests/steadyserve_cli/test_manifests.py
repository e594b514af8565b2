import re
import shlex

import pytest
from cdk8s import App
from click.testing import CliRunner

from steadyserve_cli.main import main
from steadyserve_k8s import Controller, Forecast, Hysteresis, Keda, LatencyGoal, Load, VllmServing
from tests.support.environment import ROOT
from tests.support.kubernetes.charts import Manifests, new_chart, yaml_of

REQUIRED = "--model-name ranker --model-path gs://models/ranker --namespace serving"
CONTROLLER = "--max-replicas 9 --controller --prometheus-url https://p"


def run(options, **settings):
    return CliRunner().invoke(main, ["manifests", *shlex.split(options)], catch_exceptions=False, **settings)


def test_it_prints_what_the_chart_gives():
    assert run(REQUIRED).stdout == yaml_of(new_chart())


def test_options_reach_the_chart():
    result = run(
        f"{REQUIRED} --version-label stable=7 --version-label canary=8 --cpu 1500m --memory 4Gi --gpus 1 "
        "--max-batch-size 16 --env 'A=b=c d' --node-selector pool=ml --service-account-annotation a/b=c "
        "--replicas 0 --ingress-host m.example.com --service-monitor --create-namespace --name chosen"
    )
    found = Manifests(result.stdout)
    assert 'version_labels { key: "canary" value: 8 }' in found.files["models.config"]
    assert "max_batch_size { value: 16 }" in found.files["batching.config"]
    assert found.server["resources"]["limits"] == {"cpu": "1500m", "memory": "4Gi", "nvidia.com/gpu": "1"}
    assert {"name": "A", "value": "b=c d"} in found.server["env"]
    assert (found.pod["nodeSelector"]["pool"], found.pod["serviceAccountName"]) == ("ml", "chosen")
    assert found.only("ServiceAccount")["metadata"]["annotations"] == {"a/b": "c"}
    assert found.spec("Deployment")["replicas"] == 0
    assert {"Ingress", "ServiceMonitor", "Namespace"} < set(found.kinds)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", ["'averageUtilization': 70"]),
        ("--requests-per-minute 600", ["'averageValue': '600'"]),
        ("--gpus 1 --gpu-percent 80 --cpu-percent 50", ["'averageUtilization': 50", "'averageValue': '80'"]),
    ],
)
def test_an_upper_bound_adds_an_hpa(options, expected):
    found = Manifests(run(f"{REQUIRED} --min-replicas 2 --max-replicas 9 {options}").stdout)
    spec = found.spec("HorizontalPodAutoscaler")
    assert (spec["minReplicas"], spec["maxReplicas"]) == (2, 9)
    assert all(target in str(metric) for target, metric in zip(expected, spec["metrics"], strict=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model-name 'a\nb'", "model_name ('a\\nb')"),
        ("--model-name ''", "model_name ('')"),
        ("--model-path no/such/folder", "model_path ('no/such/folder')"),
        ("--cpu-percent 70", "add --max-replicas"),
        ("--max-replicas 5 --min-replicas 0", "min_replicas (0)"),
        ("--max-replicas 5 --replicas 2", "replicas (2)"),
        ("--max-replicas 5 --cpu-percent 95", "would never grow"),
        ("--max-replicas 5 --min-replicas 0 --keda", "would never wake"),
        ("--downscale-delay 5m", "add --max-replicas"),
        ("--max-replicas 5 --latency 300ms", "--latency needs --controller"),
        ("--max-replicas 5 --controller", "--controller needs --prometheus-url"),
        ("--max-replicas 5 --prometheus-url http://p", "--prometheus-url needs --keda or --controller"),
        (f"{CONTROLLER} --keda", "--keda does not go with --controller"),
        (CONTROLLER, "needs a target"),
        ("--max-replicas 5 --waiting 4", "TensorFlow Serving does not report"),
        ("--api-key-secret key", "--api-key-secret has no use with --server tensorflow"),
        ("--server vllm --max-batch-size 4", "--max-batch-size has no use with --server vllm"),
        (f"{CONTROLLER} --latency 1s --in-flight 4", "--latency does not go with --in-flight"),
        (f"{CONTROLLER} --in-flight 4 --policy forecast --upscale-delay 0", "a setting of hysteresis"),
        (f"{CONTROLLER} --in-flight 4 --policy forcast", "give hysteresis, forecast or module:Class"),
        ("--ingress-class alb", "add --ingress-host"),
        ("--max-batch-size 0", "max_batch_size is 0"),
    ],
)
def test_an_error_is_one_line_and_nothing_is_printed(options, message):
    result = run(f"{REQUIRED} {options}")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize("options", ["--env A", "--env A=1 --env A=2", "--version-label stable=v1"])
def test_a_malformed_pair_names_its_option(options):
    result = run(f"{REQUIRED} {options}")
    assert result.exit_code == 2
    assert f"Invalid value for '{options.split()[0]}'" in result.stderr


def test_vllm():
    options = {"max_model_len": 4096, "enable_prefix_caching": False}
    chart = VllmServing(App(), "chat", model_name="chat", model_path="hf://org/chat", engine_options=options)
    scaling = chart.auto_scale(max_replicas=8, controller=Controller(prometheus_url="http://p"))
    scaling.scale_with(LatencyGoal(1.0, first_chunk=True, between_tokens_s=0.04))
    result = run(
        "--server vllm --model-name chat --model-path hf://org/chat --engine-options max_model_len=4096 "
        "--engine-options enable_prefix_caching=false --max-replicas 8 --controller --prometheus-url http://p "
        "--latency 1s --first-chunk --between-tokens 40ms"
    )
    assert (result.stdout, result.stderr) == (yaml_of(chart), "")


def test_what_production_needs():
    chart = new_chart(image_pull_secrets=["a", "b"], labels={"team": "ml"})
    keda = Keda(prometheus_url="http://p", prometheus_authentication="login")
    scaling = chart.auto_scale(max_replicas=9, keda=keda)
    scaling.scale_with(Hysteresis(70, upscale_delay_s=0, downscale_delay_s=900), load=Load.cpu())
    scaling.scale_on(Load.in_flight(), target=4)
    chart.add_ingress(host="m.example.com", class_name="alb", tls_secret="tls")
    chart.add_service_monitor(labels={"release": "prometheus"})
    result = run(
        f"{REQUIRED} --image-pull-secret a --image-pull-secret b --label team=ml --max-replicas 9 --keda "
        "--prometheus-url http://p --prometheus-authentication login --cpu-percent 70 --in-flight 4 "
        "--upscale-delay 0 --downscale-delay 15m --service-monitor-label release=prometheus "
        "--ingress-host m.example.com --ingress-class alb --ingress-tls-secret tls"
    )
    assert result.stdout == yaml_of(chart)


@pytest.mark.parametrize(
    ("options", "policy", "load"),
    [
        ("--latency 393ms --percent 95", LatencyGoal(0.393, 95.0), None),
        ("--policy forecast --requests-per-minute 600", Forecast(600.0), Load.invocations()),
        ("--in-flight 4 --downscale-delay 2h", Hysteresis(4.0, downscale_delay_s=7200), None),
        ("--policy steadyserve_control.policy:Forecast --cpu-percent 70", Forecast(70), Load.cpu()),
    ],
)
def test_the_controller_with_each_policy(options, policy, load):
    chart = new_chart()
    secrets = {"prometheus_token_secret": "login", "prometheus_ca_secret": "ca"}
    controller = Controller(prometheus_url="https://p", image="mirror/python:3", **secrets)
    chart.auto_scale(max_replicas=9, controller=controller).scale_with(policy, load=load)
    more = "--prometheus-token-secret login --prometheus-ca-secret ca --controller-image mirror/python:3"
    assert run(f"{REQUIRED} {CONTROLLER} {more} {options}").stdout == yaml_of(chart)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (f"{CONTROLLER} --latency 300ms", "Warning: the goal is 0.3 s"),
        ("--gpus 4", "Warning: gpus is 4"),
        ("--gpus 1 --max-replicas 20", "Warning: with no target this scales on CPU"),
        ("--gpus 1 --max-replicas 20 --keda --downscale-delay 5m", "Warning: with no target this scales on CPU"),
        ("--gpus 1 --max-replicas 20 --cpu-percent 70", None),
    ],
)
def test_a_warning_stays_out_of_the_manifests(options, warning):
    result = run(f"{REQUIRED} {options}")
    assert result.stderr.startswith(warning) if warning else not result.stderr
    assert "Deployment" in Manifests(result.stdout).kinds


def test_a_managed_prometheus():
    chart = new_chart()
    headers = {"prometheus_headers": {"X-Scope-OrgID": "a"}, "prometheus_headers_secret": "login"}
    controller = Controller(prometheus_url="https://p", check_keda=False, **headers)
    chart.auto_scale(max_replicas=9, controller=controller).scale_with(LatencyGoal(0.393))
    chart.add_pod_monitoring()
    more = "--prometheus-headers X-Scope-OrgID=a --prometheus-headers-secret login --no-check-keda --pod-monitoring"
    assert run(f"{REQUIRED} {CONTROLLER} --latency 393ms {more}").stdout == yaml_of(chart)


def test_a_base_replaces_its_own_files_and_no_others(tmp_path):
    for replicas in (3, 4):
        assert run(f"{REQUIRED} --replicas {replicas} --kustomize {tmp_path}").output == ""
    assert Manifests((tmp_path / "manifests.yaml").read_text()) == Manifests.of(new_chart(replicas=4))

    (tmp_path / "kustomization.yaml").write_text("resources: [mine.yaml]")
    assert "has another kustomization.yaml" in run(f"{REQUIRED} --kustomize {tmp_path}").stderr
    assert (tmp_path / "kustomization.yaml").read_text() == "resources: [mine.yaml]"
    assert "replicas: 4" in (tmp_path / "manifests.yaml").read_text()


def test_a_machine_without_node_is_told_so(tmp_path):
    assert "install Node.js" in run(REQUIRED, env={"PATH": str(tmp_path)}).stderr


def test_the_manual_s_commands_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = "".join(page.read_text() for page in ROOT.glob("docs/kubernetes*.md")).replace("\\\n", "")
    commands = re.findall(r"^steadyserve manifests (.*)", manual, re.MULTILINE)
    assert commands
    for options in commands:
        result = run(options)
        assert (result.exit_code, result.stderr) == (0, "")
        assert "Deployment" in Manifests(result.stdout or (tmp_path / "base/manifests.yaml").read_text()).kinds
