"""What SageMaker adds to a launch of vLLM: its time-outs, and the instance types that it offers."""

import math
from collections.abc import Iterator

from steadyserve.models.images.host_images import BEFORE_TURING
from steadyserve_control.spec import instance_types
from steadyserve_control.spec.language.fit import GIB
from steadyserve_control.spec.language.plan import Gpus

# These are generous on purpose: a long time-out only delays a failure, and a short one fails a good deployment.
_LEAST_S, _MOST_S, _STEP_S = 900, 3600, 300
_DOWNLOAD_S_PER_GIB = 20
_LOAD_S_PER_GIB = 10


def timeouts(weight_bytes: float, gpus: Gpus, *, from_hub: bool) -> tuple[int | None, int]:
    """The seconds to allow for SageMaker's download, and for the start. Unknown weights are taken to fill the GPUs."""
    weights_gib = weight_bytes / GIB or (gpus.memory_mib or math.inf) * (gpus.count or math.inf) / 1024
    download_s, load_s = weights_gib * _DOWNLOAD_S_PER_GIB, weights_gib * _LOAD_S_PER_GIB
    return (None, _timeout(load_s + download_s)) if from_hub else (_timeout(download_s), _timeout(load_s))


def gpus_on_offer() -> Iterator[Gpus]:
    """The types to suggest, the least GPU memory first. A T4 has no bfloat16."""
    types = filter(None, map(instance_types.describe, instance_types.names("hosting")))
    able = [each for each in types if each.gpus and each.family not in (*BEFORE_TURING, "g4dn")]
    for each in sorted(able, key=lambda each: ((each.gpus or 0) * (each.gpu_memory_mib or 0), each.vcpus)):
        yield Gpus(each.name, each.gpus, each.gpu_memory_mib)


def _timeout(seconds: float) -> int:
    return math.ceil(min(_LEAST_S + seconds, _MOST_S) / _STEP_S) * _STEP_S
