import re
import subprocess
import sys
import warnings

import pytest
from cdk8s import App, JsonPatch
from constructs import Construct
from hypothesis import given
from hypothesis import strategies as st

from steadyserve_k8s import Batching, Model, TfServing, Versions
from steadyserve_k8s.names import kubernetes_name
from tests.support.kubernetes.charts import EMBEDDED_MODEL, Manifests, manifests, new_chart, yaml_of

SELECTOR = {"app.kubernetes.io/name": "tensorflow-serving", "app.kubernetes.io/instance": "ranker"}
EVERY_SOURCE = {
    "models": [
        Model(f"m{number}", path)
        for number, path in enumerate(["gs://b/m", "s3://b/m", "pvc://c/m", "image:///m", EMBEDDED_MODEL])
    ],
    "image": "example/serving:1",
}


def test_the_package_does_not_load_the_aws_cdk():
    code = "import sys, steadyserve_k8s; print([m for m in sys.modules if m.startswith(('aws_cdk', 'boto'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_the_default_objects_share_a_name_and_a_selector():
    found = manifests(labels={"team": "search"})
    assert found.kinds == ["ServiceAccount", "ConfigMap", "Service", "Deployment", "PodDisruptionBudget"]
    assert {each["metadata"]["name"] for each in found if each["kind"] != "ConfigMap"} == {"ranker"}
    assert {(each["metadata"]["namespace"], each["metadata"]["labels"]["team"]) for each in found} == {
        ("serving", "search")
    }
    assert found.spec("Service")["selector"] == SELECTOR
    assert (
        found.spec("Deployment")["selector"]
        == found.spec("PodDisruptionBudget")["selector"]
        == {"matchLabels": SELECTOR}
    )
    assert found.spec("Deployment")["template"]["metadata"]["labels"].items() > SELECTOR.items()
    assert found.pod["serviceAccountName"] == "ranker"


@pytest.mark.parametrize(
    ("given_name", "expected"),
    [
        ("ranker", "ranker"),
        ("half_plus_three", "half-plus-three-16b9fc6d"),
        ("My.Model", "my-model-dc0f71c4"),
        ("3d", "model-3d-da0568a2"),
    ],
)
def test_names_are_stable_and_the_served_name_stays_as_given(given_name, expected):
    found = Manifests.of(new_chart(given_name, model_name=given_name))
    assert found.only("Service")["metadata"]["name"] == expected
    assert f'name: "{given_name}"' in found.files["models.config"]
    assert found.server["readinessProbe"]["httpGet"]["path"] == f"/v1/models/{given_name}/metadata"


@given(st.sets(st.text("aA1-_. é", min_size=1, max_size=4) | st.text("a-", min_size=45, max_size=70), max_size=20))
def test_names_are_valid_and_distinct(given_names):
    names = {kubernetes_name(name) for name in given_names}
    assert len(names) == len(given_names)
    assert all(re.fullmatch(r"[a-z]([-a-z0-9]{0,44}[a-z0-9])?", name) for name in names)


def test_the_same_id_in_two_scopes_gives_two_names_unless_one_is_chosen():
    app = App()
    model = {"model_name": "m", "model_path": "gs://b/m"}
    blue, green = (TfServing(Construct(app, scope), "ranker", **model) for scope in ("blue", "green"))
    assert blue.name != green.name
    assert TfServing(app, "other", name="chosen", **model).service.name == "chosen"


def test_no_namespace_is_written_unless_given():
    assert not any("namespace" in each["metadata"] for each in manifests(namespace=None))


def test_a_created_namespace_comes_first_and_is_restricted():
    first = manifests(create_namespace=True)[0]
    assert (first["kind"], first["metadata"]["name"]) == ("Namespace", "serving")
    assert first["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    assert "namespace" not in first["metadata"]
    assert not first["metadata"]["labels"].keys() & SELECTOR.keys()


def test_every_container_is_restricted_pinned_and_measurable():
    found = manifests(**EVERY_SOURCE)
    assert found.pod["securityContext"]["runAsUser"] > 0
    assert found.pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert len(found.containers) == 6
    for container in found.containers.values():
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["securityContext"]["allowPrivilegeEscalation"] is False
        assert re.search(r":[0-9.]+$", container["image"])
        assert container["resources"]["requests"]["cpu"]
        assert {mount["name"] for mount in container["volumeMounts"]} <= {each["name"] for each in found.pod["volumes"]}


def test_each_image_can_be_replaced():
    found = manifests(
        **EVERY_SOURCE, s3_image="mirror/aws:2", gcs_image="mirror/rclone@sha256:0a", image_pull_secrets=["pull"]
    )
    images = {container["image"] for container in found.containers.values()}
    assert images == {"example/serving:1", "mirror/aws:2", "mirror/rclone@sha256:0a"}
    assert found.pod["imagePullSecrets"] == [{"name": "pull"}]


@pytest.mark.parametrize(
    "image",
    [
        "vllm/vllm-openai:v0.33.0",
        "mirror:5000/hub/lmsysorg/sglang@sha256:0a",
        "nvcr.io/nvidia/tritonserver:26.07-py3",
        "ghcr.io/huggingface/text-embeddings-inference:cpu-1.9",
        "ghcr.io/ggml-org/llama.cpp:server",
        "tensorflow/tensorflow:2.20.0",
    ],
)
def test_another_server_s_image_is_refused(image):
    with pytest.raises(ValueError, match=r"holds no TensorFlow Serving; .* VllmServing"):
        new_chart(image=image)


def test_an_image_that_is_only_named_like_another_server_draws_a_warning():
    for image in ("registry/team/our-vllm:3", "registry/tei-cpu:1"):
        with pytest.warns(UserWarning, match="looks like another server's") as caught:
            new_chart(image=image)
        assert caught[0].filename.endswith("charts.py")
    with warnings.catch_warnings(action="error"):
        for image in ("tensorflow/serving:2.21.0", "registry/vllm-team/ranker:triton", "registry/tensorflow-inference"):
            new_chart(image=image)


def test_workload_identity_annotates_the_account_or_uses_an_existing_one():
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/r"}
    assert manifests(service_account_annotations=role).only("ServiceAccount")["metadata"]["annotations"] == role
    existing = manifests(service_account_name="reader")
    assert "ServiceAccount" not in existing.kinds
    assert existing.pod["serviceAccountName"] == "reader"


@pytest.mark.parametrize(
    "change",
    [
        {"versions": Versions.all()},
        {"version_labels": {"stable": 1}},
        {"batching": Batching(timeout_micros=0)},
        {"model_path": "gs://models/other"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_configuration_changes_the_pods(change):
    before, after = manifests(batching=Batching()), manifests(**{"batching": Batching(), **change})
    assert before.pod["volumes"] != after.pod["volumes"]
    assert before.only("Service") == after.only("Service")


def test_a_changed_count_leaves_the_pods_alone():
    assert manifests(replicas=0).spec("Deployment")["replicas"] == 0
    assert manifests(replicas=0).pod == manifests().pod


def test_a_rollout_keeps_capacity_and_outlasts_a_slow_start():
    spec = manifests(wait_timeout_s=1000, load_timeout_s=2000).spec("Deployment")
    assert spec["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert spec["progressDeadlineSeconds"] > 3000


def test_gpus_bring_their_image_limit_and_toleration():
    spot = {"key": "spot", "operator": "Exists"}
    found = manifests(gpus=2, tolerations=[spot])
    assert found.server["image"].endswith("-gpu")
    assert found.server["resources"]["limits"]["nvidia.com/gpu"] == "2"
    assert found.pod["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}, spot]
    assert "nvidia" not in yaml_of(new_chart())


def test_placement():
    affinity = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
    pod = manifests(node_selector={"pool": "ml"}, affinity=affinity).pod
    assert pod["nodeSelector"] == {"kubernetes.io/arch": "amd64", "pool": "ml"}
    assert pod["affinity"] == affinity
    zones = pod["topologySpreadConstraints"][0]
    assert (zones["topologyKey"], zones["labelSelector"]) == ("topology.kubernetes.io/zone", {"matchLabels": SELECTOR})


def test_a_patch_reaches_any_field_and_synth_can_be_repeated():
    chart = new_chart()
    chart.deployment.add_json_patch(JsonPatch.add("/spec/template/spec/containers/0/args/-", "--newer_flag=1"))
    chart.auto_scale(max_replicas=3).scale_on_cpu(percent=70)
    assert yaml_of(chart) == yaml_of(chart)
    assert Manifests.of(chart).flags["newer_flag"] == "1"
