"""What the server in each of AWS's images does with GPUs. CloudWatch sums over all of them, busy or idle."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Environment = Mapping[str, str]


@dataclass(frozen=True)
class GpuUse:
    """What a container does with the GPUs that it is given.

    Attributes:
        count: The GPUs that it works on, so `GPUUtilization` ends at 100 times this.
        fills_memory: Whether it takes nearly all their memory at start, so that the share in use is no load signal.
        remedy: How to put the other GPUs to work, as the end of a sentence.
    """

    count: int
    fills_memory: bool = False
    remedy: str = "use a type with fewer GPUs"


def gpu_use(image_uri: str, environment: Environment, gpus: int) -> GpuUse:
    """Judge a container that is given `gpus`. An image that is not one of AWS's counts as using them all."""
    repository = re.fullmatch(r"[^/]*/([^:@]*).*", image_uri)
    return server_gpu_use(repository[1] if repository else "", environment, gpus)


def server_gpu_use(repository: str, environment: Environment, gpus: int) -> GpuUse:
    """The same for an image that is known to be built on the one in AWS's `repository`."""
    use = _SERVERS[repository](environment, gpus) if repository in _SERVERS else GpuUse(gpus)
    return GpuUse(min(use.count, gpus), use.fills_memory and gpus > 0, use.remedy)


def _number(environment: Environment, name: str, default: int = 1) -> int:
    """A value that cannot be read counts as 1, which keeps a target within reach."""
    text = environment.get(name, str(default)).strip()
    return max(1, int(text)) if text.isdecimal() else 1


def _tensorflow(environment: Environment, gpus: int) -> GpuUse:
    """Each server is pinned to one GPU, by `serve.py` in aws/deep-learning-containers."""
    servers = "SAGEMAKER_TFS_INSTANCE_COUNT"
    remedy = (
        f"use a type with one GPU, or set {servers} to {gpus} in the model's environment "
        f"(each server then gets only 0.8 / {gpus} of its GPU's memory)"
    )
    grows = environment.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true"
    return GpuUse(_number(environment, servers), not grows, remedy)


def _vllm(environment: Environment, gpus: int) -> GpuUse:
    sizes = (_number(environment, f"SM_VLLM_{way}_PARALLEL_SIZE") for way in ("TENSOR", "PIPELINE", "DATA"))
    return GpuUse(math.prod(sizes), True, "raise data_parallel_size or pipeline_parallel_size, or use fewer GPUs")


def _sglang(environment: Environment, gpus: int) -> GpuUse:
    def size(*names: str) -> int:
        return max(_number(environment, f"SM_SGLANG_{name}") for name in names)

    count = size("TP", "TP_SIZE", "TENSOR_PARALLEL_SIZE") * size("DP", "DP_SIZE", "DATA_PARALLEL_SIZE")
    return GpuUse(count, True, "raise SM_SGLANG_TP, or use fewer GPUs")


def _one_worker_on_each(environment: Environment, gpus: int) -> GpuUse:
    workers = "SAGEMAKER_MODEL_SERVER_WORKERS"
    return GpuUse(_number(environment, workers, gpus), remedy=f"raise {workers}, or use fewer GPUs")


def _cpu_only(environment: Environment, gpus: int) -> GpuUse:
    return GpuUse(0, remedy="use a type without GPUs")


_SERVERS: dict[str, Callable[[Environment, int], GpuUse]] = {
    "tensorflow-inference": _tensorflow,
    "vllm": _vllm,
    "huggingface-vllm": _vllm,
    "sglang": _sglang,
    "djl-inference": lambda environment, gpus: GpuUse(gpus, fills_memory=True),
    "tei": lambda environment, gpus: GpuUse(1, remedy="use a type with one GPU, or one component for each"),
    "pytorch-inference": _one_worker_on_each,
    "huggingface-pytorch-inference": _one_worker_on_each,
    "sagemaker-scikit-learn": _cpu_only,
}
