"""What a real API server makes of the manifests."""

import json
import os
import random
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from aws_cdk.assertions import Template
from cdk8s import JsonPatch

from steadyserve_control.policy import Hysteresis
from steadyserve_k8s import Keda, Load, Model, checks
from steadyserve_k8s.objects import MAX_BYTES
from tests.integration.kubernetes.cluster import running_cluster
from tests.support.cdk.templates import flat
from tests.support.environment import ROOT
from tests.support.files import write_files
from tests.support.kubernetes.charts import EMBEDDED_MODEL, EXAMPLES, Manifests, example_yaml, new_chart, yaml_of
from tests.support.kubernetes.local_pod import expanded


def stored(api_server, namespace, text):
    listing = json.loads(api_server.kubectl("get", "-n", namespace, "-o=json", "-f", "-", text=text))
    return listing["items"]


def assert_applies_and_stays(api_server, namespace, text, *arguments):
    api_server.apply(text, "-n", namespace, *arguments)
    first = stored(api_server, namespace, text)
    api_server.apply(text, "-n", namespace, *arguments)
    assert len(first) == len(Manifests(text))
    assert stored(api_server, namespace, text) == first  # Down to each resourceVersion.


def test_make_synth_output_applies_with_no_operator(api_server, tmp_path):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    cdk8s = [ROOT / "node_modules/.bin/cdk8s", "synth", "--no-check-upgrade", "--output", tmp_path / "dist"]
    subprocess.run(cdk8s, cwd=ROOT, env=env, check=True)

    api_server.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", tmp_path / "dist")

    assert api_server.deployment("default", "half-plus-three")["spec"]["template"]["spec"]["containers"]


@pytest.mark.usefixtures("operators")
@pytest.mark.parametrize("mode", ["--server-side=false", "--server-side=true"])
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_applies_and_a_second_apply_changes_nothing(api_server, namespace, path, mode):
    text = example_yaml(path).replace("namespace: serving", f"namespace: {namespace}")
    assert_applies_and_stays(api_server, namespace, text, mode)


def test_the_eks_example_applies(api_server):
    stack = runpy.run_path(str(ROOT / "examples/kubernetes/eks/app.py"))["stack"]
    (resource,) = Template.from_stack(stack).find_resources("Custom::AWSCDK-EKS-KubernetesResource").values()
    objects = json.loads(re.sub(r"<[\w:]+>", "resolved", flat(resource["Properties"]["Manifest"])))
    assert_applies_and_stays(api_server, "serving", yaml.safe_dump_all(objects))


def test_the_command_s_output_applies(api_server, namespace):
    command = [sys.executable, "-c", "from steadyserve_cli.main import main; main()", "manifests"]
    options = ["--model-name=My.Model", "--model-path=s3://models/a b", f"--namespace={namespace}", "--max-replicas=9"]
    text = subprocess.run([*command, *options], capture_output=True, text=True, check=True).stdout
    assert_applies_and_stays(api_server, namespace, text)


@pytest.mark.usefixtures("operators")
def test_every_source_and_signal_together(api_server, namespace):
    paths = ["gs://b/m", "s3://b/m", "s3://b", "pvc://a.b/m", "pvc://a.b/n", "image:///m", EMBEDDED_MODEL]
    chart = new_chart(
        "9" * 80,
        models=[Model(f"{'_' * 70}{number}", path) for number, path in enumerate(paths)],
        namespace=namespace,
        image="example/serving:1",
        credentials_secret="keys",
        cpu=1.5,
        memory="1.5Gi",
        gpus=2,
        env={"EMPTY": ""},
        drain_s=0,
        tolerations=[{"key": "spot", "operator": "Exists"}],
    )
    keda = Keda(prometheus_url="http://prometheus:9090", prometheus_authentication="login")
    scaling = chart.auto_scale(min_replicas=0, max_replicas=5, keda=keda)
    scaling.scale_with(Hysteresis(target=0.5, tolerance=0.05), load=Load.prometheus("sum(up)"), set_tolerance=True)
    scaling.scale_on_cpu(percent=70).scale_on_gpu(percent=70).scale_on_requests(per_minute=600)
    assert_applies_and_stays(api_server, namespace, yaml_of(chart))


@pytest.mark.usefixtures("operators")
@pytest.mark.parametrize(
    ("patched", "patch", "complaint"),
    [
        ("Deployment", JsonPatch.remove("/spec/template/spec/securityContext/seccompProfile"), "PodSecurity"),
        ("Deployment", JsonPatch.add("/spec/replica", 3), "unknown field"),
        ("ScaledObject", JsonPatch.add("/spec/triggers/0/metadata/value", 70), "must be of type string"),
        ("ServiceMonitor", JsonPatch.add("/spec/endpoints/0/interval", "often"), "should match"),
    ],
)
def test_these_checks_can_fail(api_server, namespace, patched, patch, complaint):
    chart = new_chart(namespace=namespace)
    chart.auto_scale(max_replicas=2, keda=Keda()).scale_on_cpu(percent=70)
    chart.add_service_monitor()
    chart.node.find_child(patched).add_json_patch(patch)
    with pytest.raises(AssertionError, match=complaint):
        api_server.apply(yaml_of(chart))


def test_the_largest_model_that_embeds_also_applies(api_server, namespace, tmp_path):
    write_files(tmp_path, {"1/saved_model.pb": bytes(MAX_BYTES)})
    assert_applies_and_stays(api_server, namespace, yaml_of(new_chart(model_path=tmp_path, namespace=namespace)))


def is_accepted(value):
    try:
        checks.text("value", value)
    except ValueError:
        return False
    return True


def awkward_texts():
    seeded = random.Random(0)
    alphabets = ["018_.+-eExXoObB:", "$()HOME", " \n\ta", " \"'\\\n#:-{}[]`&*!|>%@é\u00a0\u2028\x85😀"]
    drawn = ["".join(seeded.choices(letters, k=seeded.randint(1, 6))) for letters in alphabets for _ in range(500)]
    return ["$(HOME)", "$$(HOME)", "on", "y", "~", "null", "1e3", "2020-01-01", "0o17", "1e_3", " \n", *drawn]


def test_text_is_refused_or_reaches_the_container_unchanged(api_server):
    values = list(filter(is_accepted, awkward_texts()))
    assert len(values) > 1500
    env = {f"V{number}": value for number, value in enumerate(values)}
    text = yaml_of(new_chart(namespace="default", env=env, pod_annotations=env))

    objects = json.loads(api_server.apply(text, "--dry-run=server", "-o=json"))["items"]

    (template,) = (found["spec"]["template"] for found in objects if found["kind"] == "Deployment")
    variables = template["spec"]["containers"][0]["env"]
    seen = {variable["name"]: expanded(variable.get("value", ""), {"HOME": "/tmp"}) for variable in variables}
    assert seen == {"HOME": "/tmp", **env}
    assert {name: template["metadata"]["annotations"][name] for name in env} == env


def test_tolerance_is_lost_without_its_feature_and_kept_with_it(api_server, tmp_path):
    chart = new_chart(namespace="default")
    chart.auto_scale(max_replicas=5).scale_with(Hysteresis(target=4, tolerance=0.05), set_tolerance=True)
    hpa = json.dumps(Manifests.of(chart).only("HorizontalPodAutoscaler"))

    def scale_up_rules(cluster):
        return json.loads(cluster.apply(hpa, "--dry-run=server", "-o=json"))["spec"]["behavior"]["scaleUp"]

    assert "tolerance" not in scale_up_rules(api_server)
    with running_cluster(tmp_path, "--feature-gates=HPAConfigurableTolerance=true") as newer:
        assert scale_up_rules(newer)["tolerance"] == "50m"
