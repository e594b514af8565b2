import re
from pathlib import Path

import pytest

from steadyserve_control.spec.model_servers import gpu_use, server_in, table
from tests.support.environment import ROOT

REGISTRY = "763104351884.dkr.ecr.us-east-1.amazonaws.com"
TENSORFLOW = "tensorflow-inference:2.20.0-gpu-py312"
SERVERS = "SAGEMAKER_TFS_INSTANCE_COUNT"


@pytest.mark.parametrize(
    ("image", "environment", "gpus", "expected"),
    [
        pytest.param(TENSORFLOW, {}, 4, 1, id="one server on one GPU"),
        pytest.param("tensorflow-inference@sha256:ab", {}, 4, 1, id="by digest"),
        pytest.param(TENSORFLOW, {SERVERS: "2"}, 4, 2, id="a GPU for each server"),
        pytest.param(TENSORFLOW, {SERVERS: "8"}, 4, 4, id="more servers share them"),
        pytest.param(TENSORFLOW, {SERVERS: "${Token[TOKEN.7]}"}, 4, 1, id="an unknown count"),
        pytest.param(TENSORFLOW, {}, 0, 0, id="no GPU"),
        pytest.param("my-tensorflow-inference:1", {}, 4, 4, id="another image"),
    ],
)
def test_tensorflow(image, environment, gpus, expected):
    uri = f"{REGISTRY}/{image}"
    assert gpu_use(uri, environment, gpus).count == expected


@pytest.mark.parametrize(
    ("image", "environment", "count", "fills_memory"),
    [
        ("vllm:server-sagemaker-cuda-v2.6", {}, 1, True),
        ("vllm:0.30.0", {"SM_VLLM_TENSOR_PARALLEL_SIZE": "2", "SM_VLLM_DATA_PARALLEL_SIZE": "2"}, 4, True),
        ("sglang:server-sagemaker-cuda-v1.4", {"SM_SGLANG_TP": "8"}, 8, True),
        ("tei:2.0.1", {}, 1, False),
        ("pytorch-inference:2.6.0-gpu-py312", {}, 8, False),
        ("pytorch-inference:2.6.0-gpu-py312", {"SAGEMAKER_MODEL_SERVER_WORKERS": "2"}, 2, False),
        (TENSORFLOW, {}, 1, True),
        (TENSORFLOW, {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}, 1, False),
        ("team/ranker:1", {}, 8, False),
    ],
)
def test_each_server_on_eight_gpus(image, environment, count, fills_memory):
    use = gpu_use(f"{REGISTRY}/{image}", environment, 8)
    assert (use.count, use.fills_memory) == (count, fills_memory)


@pytest.mark.parametrize(
    ("image", "name", "sheds_with"),
    [
        ("tei", "tei", 429),
        ("683313688378.dkr.ecr.us-east-1.amazonaws.com/tei-cpu:2.0.1-tei1.8.2-cpu-py310-ubuntu22.04", "tei", 429),
        ("ghcr.io/huggingface/text-embeddings-inference@sha256:0a1b", "tei", 429),
        ("mirror:5000/hub/tensorflow/serving:2.20.0@sha256:0a1b", "tensorflow", 503),
        ("registry/protei:1", None, None),
        ("registry/tei/ours:tei", None, None),
    ],
)
def test_an_image_tells_its_server(image, name, sheds_with):
    server = server_in(image)
    assert (server and server.name, server and server.sheds_with) == (name, sheds_with)


def test_only_the_table_names_a_servers_metrics():
    """So the queries, the triggers and the adapters can only have them from a row, and the alerts use none."""
    prefixes = "|".join(re.escape(server.metric_prefix) for server in table.SERVERS.values())
    sources = [path for folder in ("lambda", "k8s", "constructs", "cli") for path in (ROOT / folder).rglob("*.py")]
    naming = [path for path in sources if re.search(rf"(?<!\w)({prefixes})[a-z]", path.read_text(encoding="utf-8"))]
    assert naming == [Path(table.__file__)]
