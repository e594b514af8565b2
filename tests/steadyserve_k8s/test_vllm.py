import json

import pytest

from steadyserve_k8s import Controller, LatencyGoal
from tests.support.environment import ROOT
from tests.support.kubernetes.charts import Manifests, vllm_chart

LLAMA = ROOT / "examples" / "frameworks" / "llama-3.1-8b.json"
pytestmark = pytest.mark.filterwarnings("error")


def made(**settings):
    return Manifests.of(vllm_chart(**settings))


@pytest.mark.parametrize(
    ("path", "model", "streamed"),
    [
        ("s3://weights/chat", "s3://weights/chat/", True),
        ("gs://weights/a/chat/", "gs://weights/a/chat/", True),
        ("hf://Qwen/Qwen3-8B", "Qwen/Qwen3-8B", False),
        ("pvc://store/chat", "/models/chat", False),
        ("image:///opt/chat", "/opt/chat", False),
    ],
)
def test_where_the_weights_come_from(path, model, streamed):
    found = made(model_path=path, image="mine:1")
    assert found.server["command"] + found.server["args"][:2] == ["vllm", "serve", model, "--served-model-name=chat"]
    assert ("--load-format=runai_streamer" in found.server["args"]) == streamed
    claims = [each["persistentVolumeClaim"] for each in found.pod["volumes"] if "persistentVolumeClaim" in each]
    assert claims == ([{"claimName": "store", "readOnly": True}] if path.startswith("pvc") else [])


def test_a_pod_has_time_to_load_and_to_drain():
    found = made(load_timeout_s=2000, drain_s=100)
    probe, sleep_s = found.server["startupProbe"], found.server["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert (probe["httpGet"]["path"], probe["periodSeconds"] * probe["failureThreshold"]) == ("/health", 2000)
    assert found.spec("Deployment")["progressDeadlineSeconds"] > 2000
    assert "--shutdown-timeout=100" in found.server["args"]
    assert found.pod["terminationGracePeriodSeconds"] > sleep_s + 100 + 14 > 114


def test_gpus_bring_their_split_and_shared_memory():
    found = made(gpus=4, config=LLAMA, gpu_memory_gib=80)
    assert "--tensor-parallel-size=4" in found.server["args"]
    assert found.server["resources"]["limits"] == {"cpu": "6", "memory": "64Gi", "nvidia.com/gpu": "4"}
    assert {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}} in found.pod["volumes"]
    assert {"name": "shm", "mountPath": "/dev/shm"} in found.server["volumeMounts"]
    assert "openai-cpu" in made(gpus=0).server["image"]


def test_a_split_that_does_not_divide_the_model_is_lowered():
    with pytest.warns(UserWarning, match="since 3 does not divide"):
        assert "--tensor-parallel-size=2" in made(gpus=3, config=LLAMA, gpu_memory_gib=80).server["args"]


def test_a_fit_that_cannot_be_checked_is_said():
    with pytest.warns(UserWarning, match="gpu_memory_gib is not checked"):
        vllm_chart(config=LLAMA)


def test_engine_options_become_flags_and_stay_text():
    options = {"max-model-len": 512, "enforce_eager": True, "enable_prefix_caching": False, "chat_template": "$(A) b"}
    options |= {"lora_modules": ["a=/a", {"name": "b"}], "hf_overrides": {"x": 1}, "response_role": "[INST]"}
    assert made(gpus=0, model_path="hf://a/b", engine_options=options).server["args"][3:] == [
        *("--max-model-len=512", "--enforce-eager", "--no-enable-prefix-caching", "--chat-template=$$(A) b"),
        *("--lora-modules", "a=/a", '{"name":"b"}', '--hf-overrides={"x":1}', "--response-role=[INST]"),
    ]


def test_secrets_stay_in_secrets_and_a_route_leads_only_where_the_key_guards():
    chart = vllm_chart(api_key_secret="key", hub_token_secret="hub", credentials_secret="aws")
    chart.add_ingress(host="chat.example.com")
    found = Manifests.of(chart)
    secret = {each["name"]: each["valueFrom"]["secretKeyRef"] for each in found.server["env"] if "valueFrom" in each}
    assert secret == {"VLLM_API_KEY": {"name": "key", "key": "token"}, "HF_TOKEN": {"name": "hub", "key": "token"}}
    assert found.server["envFrom"] == [{"secretRef": {"name": "aws"}}]
    assert [path["path"] for path in found.spec("Ingress")["rules"][0]["http"]["paths"]] == ["/v1"]


@pytest.mark.parametrize(
    ("goals", "neighbours"),
    [
        pytest.param([LatencyGoal(1, first_chunk=True, between_tokens_s=0.05)], {}, id="edges already"),
        (
            [LatencyGoal(3, between_tokens_s=0.04)],
            {"request_latency": [2.5, 3, 5], "inter_token_latency": [0.025, 0.04, 0.05]},
        ),
        (
            [LatencyGoal(1.5, first_chunk=True), LatencyGoal(2, first_chunk=True)],
            {"time_to_first_token": [1, 1.5, 2, 2.5]},
        ),
    ],
)
def test_each_goal_becomes_an_edge_among_the_usual_ones(goals, neighbours):
    chart = vllm_chart()
    scaling = chart.auto_scale(max_replicas=8, controller=Controller(prometheus_url="http://p"))
    for goal in goals:
        scaling.scale_with(goal)
    families = json.loads(Manifests.of(chart).serving.flags.get("custom-histogram-buckets", "{}"))
    assert families.keys() == neighbours.keys()
    for family, edges in neighbours.items():
        assert [edge for edge in families[family] if edges[0] <= edge <= edges[-1]] == edges
        assert len(families[family]) >= 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"config": LLAMA, "gpu_memory_gib": 12}, "cannot start on 1 GPU"),
        ({"config": LLAMA, "gpu_memory_gib": 80, "engine_options": {"max_model_len": 10**6}}, "above what the model"),
        ({"gpu_memory_gib": 81920}, "give GiB"),
        ({"engine_options": {"tensor_parallel_size": 2}}, "need 2 GPUs"),
        ({"engine_options": {"api_key": "k"}}, "api_key_secret"),
        ({"env": {"HF_TOKEN": "k"}}, "hub_token_secret"),
        ({"model_path": "Qwen/Qwen3-8B"}, "hf://OWNER/MODEL"),
        ({"model_path": "pvc://store/../etc"}, "not valid"),
        ({"model_path": "s3://weights/model.tar.gz"}, "is a file"),
        ({"model_path": "image:///chat"}, "pass the image"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        vllm_chart(**settings)
