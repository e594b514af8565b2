"""What a model and an endpoint tell each other: where it will run, and what it needs there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from steadyserve.models.images.catalog import processor_of
from steadyserve.models.images.ecr import Image
from steadyserve.models.images.host_images import BEFORE_TURING, newest_host_image
from steadyserve.permissions import Permission
from steadyserve.s3_location import S3Location
from steadyserve.services import kms
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.failures import known_server
from steadyserve_control.spec.instance_types import InstanceType
from steadyserve_control.spec.model_servers import GpuUse, gpu_use, server_gpu_use


@dataclass(frozen=True)
class Host:
    """Where a model will run.

    Attributes:
        instance: `None` on a serverless endpoint.
        slow_start: Whether the user has allowed the container longer to start.
        gpus: The GPUs that a component reserves. Otherwise the container has all of the instance's.
        fallbacks: The other types of an instance pool.
        provisional: No endpoint is known yet.
    """

    stack_state: StackState
    instance: InstanceType | None = None
    asynchronous: bool = False
    slow_start: bool = False
    gpus: float | None = None
    fallbacks: Sequence[InstanceType] = ()
    provisional: bool = False

    @property
    def serverless(self) -> bool:
        return self.instance is None and not self.provisional

    @property
    def on_gpu(self) -> bool:
        """Whether it gets an image's GPU build."""
        return self.instance is not None and processor_of(self.instance) == "gpu"

    @property
    def visible_gpus(self) -> int | None:
        """The GPUs that the container finds, if that is known."""
        count = self.instance.gpus if self.gpus is None and self.instance else self.gpus
        return None if count is None or is_token(count) else int(count)

    def for_each_type(self) -> list[Host]:
        return [replace(self, instance=instance, fallbacks=()) for instance in (self.instance, *self.fallbacks)]


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a container asks of its endpoint, and tells it. The user's own settings on the endpoint win.

    Attributes:
        least_busy: Whether requests differ enough in length to be routed to the least busy instance.
        streams: Whether it can answer in chunks.
        serves_adapters: Whether it loads LoRA adapters, if that is known.
        server: The repository of the AWS image that it is built on, if its own URI may not say.
        why_gpus_idle: What keeps it from using all its GPUs, and the remedy, if that depends on the model.
    """

    download_timeout_s: int | None = None
    startup_timeout_s: int | None = None
    least_busy: bool = False
    streams: bool = False
    serves_adapters: bool | None = None
    server: str | None = None
    why_gpus_idle: str | None = None


@dataclass(frozen=True)
class Definition:
    """A container as SageMaker takes it.

    Attributes:
        flavour: Tells apart the definitions that one container has for different hosts. It enters a logical id.
        ami_version: The host image that the container needs for its GPU driver, if the default will not do.
        code: An archive of handlers that the container downloads by itself.
    """

    image: Image | None
    data: S3Location | None
    environment: Mapping[str, str]
    kms_key: kms.IKey | None = None
    multi_model: bool = False
    package_arn: str | None = None
    flavour: str = ""
    ami_version: str | None = None
    code: S3Location | None = None
    needs: Needs = field(default_factory=Needs)

    @property
    def image_uri(self) -> str | None:
        return self.image.uri if self.image else None

    @property
    def is_uncompressed(self) -> bool:
        """Whether `data` is a prefix whose objects are the model's files."""
        return bool(self.data and self.data.is_prefix and not self.multi_model and not self.package_arn)

    def permissions(self, stack_state: StackState) -> list[Permission]:
        """What a role needs to start this container."""
        permissions = self.image.allow_pull() if self.image else []
        for location in filter(None, (self.data, self.code)):
            permissions += location.allow(stack_state.partition, "s3:GetObject")
        if self.kms_key:
            permissions.append(Permission(("kms:Decrypt",), (self.kms_key.key_arn,)))
        if self.package_arn:
            permissions.append(Permission(("sagemaker:DescribeModelPackage",), (self.package_arn,)))
        return permissions

    def gpu_use(self, gpus: int) -> GpuUse:
        if self.needs.server:
            use = server_gpu_use(self.needs.server, self.environment, gpus)
            return replace(use, remedy=self.needs.why_gpus_idle or use.remedy)
        return gpu_use(self.image_uri or "", self.environment, gpus)


@dataclass(frozen=True)
class OnOneType:
    """The SageMaker model that serves on one instance type."""

    host: Host
    name: str
    definitions: list[Definition]


class HostedModel:
    """A model as one endpoint uses it. Its needs hold for every type of a pool.

    Attributes:
        server: The first server among its containers that is known, by its image.
    """

    def __init__(self, types: Sequence[OnOneType]) -> None:
        self.types = types
        self.name = types[0].name
        self.definitions = [definition for each in types for definition in each.definitions]
        self.ami_version = newest_host_image(each.ami_version for each in self.definitions)
        self.server = known_server(each.needs.server or each.image_uri for each in self.definitions)
        needs = [each.needs for each in self.definitions]
        self.download_timeout_s = max(each.download_timeout_s or 0 for each in needs) or None
        self.startup_timeout_s = max(each.startup_timeout_s or 0 for each in needs) or None
        self.least_busy = any(each.least_busy for each in needs)
        self.streams = needs[-1].streams
        self.serves_adapters = needs[0].serves_adapters

    @property
    def fills_gpu_memory(self) -> bool:
        return any(each.gpu_use(1).fills_memory for each in self.definitions)

    def name_on(self, instance: InstanceType) -> str:
        """The model for one type of a pool. It differs from `name` if a setting follows the hardware."""
        return self._on(instance).name

    def gpu_use(self, instance: InstanceType) -> GpuUse | None:
        """What the busiest container does with its GPUs on one type, or `None` if their number is unknown."""
        on = self._on(instance)
        if (gpus := on.host.visible_gpus) is None:
            return None
        return max((each.gpu_use(gpus) for each in on.definitions), key=lambda use: use.count)

    def _on(self, instance: InstanceType) -> OnOneType:
        (found, *_) = (each for each in self.types if each.host.instance and each.host.instance.name == instance.name)
        return found


def start_permissions(definitions: Sequence[Definition], stack_state: StackState) -> list[Permission]:
    return [permission for definition in definitions for permission in definition.permissions(stack_state)]


def check_pool(host: Host, definitions: Sequence[Definition]) -> None:
    """A pool has one host image, so its types must have one kind of processor, and all take that image."""
    if host.instance is None:
        return
    host_image = newest_host_image(each.ami_version for each in definitions)
    for other in host.fallbacks:
        too_old = host_image and any(each.family in BEFORE_TURING for each in (host.instance, other))
        if too_old or (other.family and host.instance.family and processor_of(other) != processor_of(host.instance)):
            raise ValueError(
                f"fallback_instance_types has {other.name!r}, which needs another image or host image than "
                f"{host.instance.name!r}; keep a pool to x86 CPUs, to Graviton, or to GPUs from g4dn on"
            )
