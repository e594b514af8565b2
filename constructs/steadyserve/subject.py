"""What a scaler acts on, and what metrics describe: one variant or one inference component."""

from dataclasses import dataclass

from aws_cdk import CfnResource
from aws_cdk.aws_sagemaker import CfnEndpointConfig

from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.instance_types import InstanceType
from steadyserve_control.spec.kinds import Kind, canonical
from steadyserve_control.spec.metrics import Metric
from steadyserve_control.spec.model_servers import GpuUse, ModelServer
from steadyserve_control.spec.tracking import OF_GPUS, gpu_share


@dataclass(frozen=True)
class ScalingSubject:
    """A variant or a component. Names may be tokens.

    Attributes:
        endpoint_arns: What to grant on. An imported name has two spellings, since IAM may lower its case.
        instance: The hardware; its `vcpus` and `gpus` are `None` when unknown.
        resource: What must exist before scaling starts; `None` for an imported endpoint.
        physical_name: The endpoint's name as it was given, where `endpoint_name` is a reference to it.
        initial_count: The count that the user stated for its creation, which the bounds must allow.
        max_concurrency: A serverless variant's limit, likewise.
        fallbacks: The other types of its pool.
        gpu_uses: What its model does with the GPUs of each type, `instance` first; `None` where that is unknown.
        reserved_gpus: What one copy of a component reserves.
        streams: Whether its model is known to stream its answers.
        slowest_start_s: How long SageMaker may take to bring a replica into service; 0 if it has the usual limits.
        server: What its model runs on, if that is known.
        config: Its endpoint's configuration; `None` for an imported endpoint.
    """

    kind: Kind
    endpoint_name: str
    variant_name: str
    endpoint_arns: tuple[str, ...]
    instance: InstanceType
    resource: CfnResource | None = None
    component_name: str | None = None
    component_arns: tuple[str, ...] = ()
    physical_name: str | None = None
    initial_count: float | None = None
    max_concurrency: float | None = None
    fallbacks: tuple[InstanceType, ...] = ()
    gpu_uses: tuple[GpuUse | None, ...] = ()
    reserved_gpus: float | None = None
    streams: bool = False
    slowest_start_s: float = 0
    server: ModelServer | None = None
    config: CfnEndpointConfig | None = None

    @property
    def name(self) -> str:
        """The component's name, or else the variant's."""
        return self.component_name or self.variant_name

    @property
    def pool(self) -> tuple[InstanceType, ...]:
        """The instance type, followed by its fallbacks."""
        return self.instance, *self.fallbacks

    @property
    def fills_gpu_memory(self) -> bool:
        """Whether the model's server takes nearly all GPU memory at start, whatever the load."""
        return any(use and use.fills_memory for use in self.gpu_uses)

    @property
    def presumes_gpus(self) -> bool:
        """Whether a GPU target counts several GPUs only because nothing says that the model leaves some idle."""
        count = self.instance.gpus
        return not self.component_name and not any(self.gpu_uses) and bool(count) and count != 1

    @property
    def busy_gpu_share(self) -> float:
        """The share of a component's GPUs that its model works on. CloudWatch averages over all that it reserves."""
        use = self.gpu_uses[0] if self.gpu_uses else None
        return gpu_share(use.count if use else None, self.reserved_gpus)

    def dimensions(self, metric: Metric) -> dict[str, str]:
        """Return the CloudWatch dimensions of a metric for this variant or component."""
        return metric.dimensions_of(self.endpoint_name, self.name)

    def devices(self, metric: Metric) -> int:
        """How many busy cores or GPUs CloudWatch sums a metric over. It is 1 for a metric that is no sum."""
        if metric.summed_over is None:
            return 1
        return self.vcpus() if metric.summed_over == "vcpus" else self.gpus()

    def _busy_parts(self, metric: Metric) -> float:
        """How many times `metric.full` a replica reads when it is fully busy."""
        return self.devices(metric) * (self.busy_gpu_share if metric.measure in OF_GPUS else 1)

    def require_gpu(self) -> None:
        """Raise ``ValueError`` if an instance type has no GPU, or the model uses none."""
        for instance in self.pool:
            if instance.gpus == 0:
                raise ValueError(
                    f"instance_type {instance.name!r} has no GPU to scale on; "
                    "scale on CPU or invocations, or use a type such as 'ml.g5.xlarge'"
                )
        if any(use and use.count == 0 for use in self.gpu_uses):
            raise ValueError(f"the model of {self.name!r} uses no GPU; scale on CPU or invocations")

    def vcpus(self) -> int:
        """The cores that CloudWatch sums CPU utilisation over."""
        return self._common("vcpus", [instance.vcpus for instance in self.pool])

    def gpus(self) -> int:
        """The GPUs that the model works on. CloudWatch sums over all of them, but an idle one adds nothing."""
        self.require_gpu()
        uses = self.gpu_uses or (None,) * len(self.pool)
        return self._common(
            "gpus", [use.count if use else each.gpus for use, each in zip(uses, self.pool, strict=True)]
        )

    def _common(self, argument: str, counts: list[int | None]) -> int:
        known = []
        for instance, count in zip(self.pool, counts, strict=True):
            if count is None:
                fix = f"state {argument}=... beside it" if instance is self.instance else "scale on requests"
                raise ValueError(
                    f"CloudWatch sums utilisation over an instance's {argument}, and their number is not known for "
                    f"instance_type {instance.name or None!r}; give the endpoint a known instance_type, or {fix}"
                )
            known.append(count)
        if len(set(known)) > 1:
            listed = ", ".join(f"{each.name} uses {count}" for each, count in zip(self.pool, known, strict=True))
            raise ValueError(
                f"CloudWatch sums utilisation over an instance's {argument}, so no percent is right for the whole pool "
                f"({listed}); give fallback_instance_types with as many {argument}, or scale on requests"
            )
        return known[0]


def arns_by_name(stack_state: StackState, resource_type: str, name: str) -> tuple[str, ...]:
    """What to grant on without a reference to the resource. IAM has been seen to match the lower-cased name."""
    spellings = [name] if is_token(name) else dict.fromkeys([name, canonical(name)])
    return tuple(stack_state.arn("sagemaker", f"{resource_type}/{spelling}") for spelling in spellings)
