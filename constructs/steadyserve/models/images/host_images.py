"""Chooses the host image, which brings the GPU driver. With too old a driver, a container fails without a log."""

from collections.abc import Iterable

from steadyserve_control.spec.instance_types import InstanceType

CUDA_12 = "al2-ami-sagemaker-inference-gpu-3-1"
CUDA_13 = "al2023-ami-sagemaker-inference-gpu-4-1"
FOR_TRANSFORM_JOBS = {CUDA_12: "al2-ami-sagemaker-batch-gpu-535", CUDA_13: "al2-ami-sagemaker-batch-gpu-580"}
# The default host image of some of these has a driver for CUDA 11. Older families have no choice.
_FAMILIES_WITH_A_CHOICE = ("g4dn", "g5", "g6", "g6e", "p4d", "p4de", "p5", "p5e", "p5en")
BEFORE_TURING = ("p2", "p3", "p3dn")


def is_blackwell(instance: InstanceType) -> bool:
    return instance.family.startswith(("g7", "p6"))


def host_image_for(cuda: float | None, instance: InstanceType | None) -> str | None:
    """The one for a build of that CUDA version, or `None` where the default will do."""
    if cuda is None or cuda < 12 or instance is None:
        return None
    if cuda >= 13 and instance.family in BEFORE_TURING:
        raise ValueError(f"instance_type is {instance.name!r}, whose GPU CUDA {cuda:g} cannot use; choose a newer type")
    if cuda >= 13 or is_blackwell(instance):
        return CUDA_13
    return CUDA_12 if instance.family in _FAMILIES_WITH_A_CHOICE else None


def newest_host_image(names: Iterable[str | None]) -> str | None:
    """The one for containers that share instances. A newer driver runs older builds too."""
    wanted = set(names)
    return next((name for name in (CUDA_13, CUDA_12) if name in wanted), None)
