"""The images of a TensorFlow Serving pod, and the scripts that run in them."""

import re
import warnings
from collections.abc import Sequence
from importlib.resources import files

from steadyserve_control.spec.model_servers import TENSORFLOW, repository_of, server_in
from steadyserve_k8s import checks
from steadyserve_k8s.tensorflow.model import Model

CPU_IMAGE = "tensorflow/serving:2.20.0"
GPU_IMAGE = "tensorflow/serving:2.19.1-gpu"
S3_IMAGE = "public.ecr.aws/aws-cli/aws-cli:2.36.40"
# Not Google's own CLI image: its tags are deleted after a year, and no new pod would start.
GCS_IMAGE = "rclone/rclone:1.72.1"

_OTHER_IMAGES = (
    r"vllm/vllm-[\w-]+|lmsysorg/sglang|nvidia/tritonserver|huggingface/text-(embeddings|generation)-inference"
    r"|(ggml-org|ggerganov)/llama\.cpp|ollama/ollama|pytorch/torchserve|openvino/model_server|tensorflow/tensorflow"
)
_OTHER_WORDS = r"vllm|sglang|triton(server)?|tgi|llama[-_.]?cpp|ollama|torchserve|pytorch|djl"


def script(name: str) -> str:
    return files(__package__).joinpath("scripts", name).read_text(encoding="utf-8")


def server_image(image: str | None, models: Sequence[Model], gpus: int) -> str:
    if image is not None:
        _object_to_other_servers(checks.image("image", image))
        return image
    for model in models:
        if model.source.scheme == "image":
            path = f"image://{model.source.location}"
            raise ValueError(f"model_path ('{path}') is not in the stock image; pass the image that holds it")
    return GPU_IMAGE if gpus else CPU_IMAGE


def _object_to_other_servers(image: str) -> None:
    """A maker's own image surely lacks our server. One that is only named like it may be built on ours."""
    fix = (
        "TfServing runs tensorflow_model_server, so give an image that is built on tensorflow/serving. For vLLM use "
        "VllmServing. Deploy any other server with its maker's Helm chart, and scale it with ExistingServing"
    )
    repository = repository_of(image)
    if re.search(rf"(^|/)({_OTHER_IMAGES})$", repository):
        raise ValueError(f"image ({image!r}) holds no TensorFlow Serving; {fix}")
    name = repository.rpartition("/")[2]
    if server_in(image) not in (None, TENSORFLOW) or re.search(rf"(^|[-_.])({_OTHER_WORDS})($|[-_.])", name):
        warnings.warn(f"image ({image!r}) looks like another server's; {fix}", stacklevel=5)
