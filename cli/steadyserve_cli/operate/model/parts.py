"""What is known about an endpoint. Policies, schedules and activities keep the shapes of AWS's own API."""

from dataclasses import dataclass, field
from datetime import datetime

from steadyserve_cli.operate.account import Json
from steadyserve_control.operations import WorkloadStatus
from steadyserve_control.spec import instance_types
from steadyserve_control.spec.kinds import NAMESPACE, UPDATING, Kind
from steadyserve_control.spec.metrics import Metric
from steadyserve_control.spec.model_servers import GpuUse
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.tracking import TRACKING as TRACKING
from steadyserve_control.spec.waking import WAKE_RULES

STEPS = "StepScalingPolicyConfiguration"
ACTION_LISTS = ("AlarmActions", "OKActions", "InsufficientDataActions")
SUSPENSIONS = {
    "DynamicScalingOutSuspended": "scale-out",
    "DynamicScalingInSuspended": "scale-in",
    "ScheduledScalingSuspended": "schedules",
}


class EndpointError(ValueError):
    """The endpoint is missing, has failed or rolled back, or its model gave an error."""


@dataclass(frozen=True)
class Scaling:
    """A scalable target with all that hangs on it.

    Attributes:
        suspended: The flags of `SuspendedState` that are set.
        alarms: For each step policy's name, the alarms that run it. A name is absent if they could not be read.
        stack: The CloudFormation stack that owns the target.
    """

    min_capacity: int
    max_capacity: int
    suspended: list[str] = field(default_factory=list)
    policies: list[Json] = field(default_factory=list)
    schedules: list[Json] = field(default_factory=list)
    alarms: dict[str, list[Json]] = field(default_factory=dict)
    stack: str | None = None

    @property
    def tracking(self) -> list[Json]:
        """The target tracking policies, without the step policies."""
        return [policy for policy in self.policies if TRACKING in policy]


@dataclass(frozen=True)
class Pool:
    """One of the instance types that a part may run on. `model` is set where the type has a model of its own."""

    instance_type: str
    current: int | None = None
    model: str | None = None


@dataclass(frozen=True)
class Container:
    """What a part runs. `digest` is what `image` stood for when it was deployed, and `model_data` is in S3."""

    image: str | None
    digest: str | None = None
    model_data: str | None = None
    model_package: str | None = None


@dataclass(frozen=True)
class Resize:
    """An order for `count` instances or copies. `by` is such as `the controller` or `the policy cpu`."""

    time: datetime
    count: int
    by: str
    previous: int | None = None


@dataclass(frozen=True)
class Part:
    """A variant or an inference component.

    Attributes:
        current: Instances, copies, or a serverless variant's provisioned concurrency. `None` if AWS reports none.
        initial: The count in the endpoint's config. AWS keeps none for a component.
        managed_instances: The bounds within which SageMaker itself scales a host.
        host: The variant on which a component runs.
        controller: The controller that scales it. `other_controllers` has any more, which is a mistake.
        instance_type: With `pools`, the first choice.
        pools: The types that it may run on, first choice first. Empty if it has just one.
        modified: When a component last changed.
        base: The component inside whose copies an adapter runs.
        reserved_gpus: The GPUs of each copy of a component, for each pool's type, or under `""` without pools.
        gpu_use: What its containers do with their GPUs, by the same keys, where that is known.
        model_missing: Its model was deleted.
        model_unread: Why its model could not be read, if so.
        log_groups: Where its containers, and any controller, write. `status` fills this and `last_resize`.
    """

    endpoint: str
    name: str
    kind: Kind
    resource_id: str
    status: str
    current: int | None = None
    desired: int | None = None
    initial: int | None = None
    failure_reason: str | None = None
    instance_type: str | None = None
    model: str | None = None
    weight: float | None = None
    shadow: bool = False
    max_concurrency: int | None = None
    memory_mb: int | None = None
    managed_instances: tuple[int | None, int | None] | None = None
    host: str | None = None
    scaling: Scaling | None = None
    controller: WorkloadStatus | None = None
    activities: list[Json] = field(default_factory=list)
    other_controllers: list[WorkloadStatus] = field(default_factory=list)
    pools: list[Pool] = field(default_factory=list)
    base: str | None = None
    modified: datetime | None = None
    containers: list[Container] = field(default_factory=list)
    reserved_gpus: dict[str, int] = field(default_factory=dict)
    gpu_use: dict[str, GpuUse] = field(default_factory=dict)
    model_missing: bool = False
    model_unread: str | None = None
    last_resize: Resize | None = None
    log_groups: list[str] = field(default_factory=list)

    @property
    def controllers(self) -> list[WorkloadStatus]:
        """The controllers that hold this part, paused ones included."""
        return [self.controller, *self.other_controllers] if self.controller else []

    @property
    def writing_controllers(self) -> list[WorkloadStatus]:
        """The same without those that only watch."""
        return [controller for controller in self.controllers if not controller.observe_only]

    @property
    def running_controllers(self) -> list[WorkloadStatus]:
        """The controllers that hold this part, and neither are paused nor only watch."""
        return [controller for controller in self.writing_controllers if not controller.paused]

    @property
    def acting_controller(self) -> WorkloadStatus | None:
        """The controller that really scales it. One stands down while Application Auto Scaling holds the part."""
        return next((each for each in self.running_controllers if not (self.scaling or each.conflict)), None)

    @property
    def instance_types(self) -> list[str]:
        """The types of its instance pool, or else its one type, if it has one."""
        return [pool.instance_type for pool in self.pools] or ([self.instance_type] if self.instance_type else [])

    def devices(self, which: str) -> dict[str, int | None]:
        """Return the `vcpus` or `gpus` of one instance or copy, for each type. `None` is an unknown count."""
        if self.is_component:
            return dict(self.reserved_gpus) if which == "gpus" else {}
        return {name: getattr(instance_types.describe(name), which, None) for name in self.instance_types or [""]}

    @property
    def is_component(self) -> bool:
        """Whether it is an inference component rather than a variant."""
        return self.noun == "component"

    @property
    def noun(self) -> str:
        """Either "variant" or "component"."""
        return self.kind.facts.part

    @property
    def label(self) -> str:
        """The part as messages name it, such as "variant AllTraffic"."""
        return f"{self.noun} {self.name}"

    @property
    def key(self) -> str:
        """The part as stored data names it, such as "variant/AllTraffic"."""
        return f"{self.noun}/{self.name}"

    @property
    def workload_key(self) -> WorkloadKey:
        """What identifies this part to the controller."""
        return WorkloadKey(self.endpoint, self.noun, self.name)

    @property
    def is_short(self) -> bool:
        """Whether its present count differs from the one that was ordered."""
        return self.desired is not None and (self.current or 0) != self.desired

    @property
    def reaches_zero(self) -> bool:
        """Whether its kind can scale to zero and wake again."""
        return self.kind in WAKE_RULES

    @property
    def burstable(self) -> bool:
        """Whether one of its instance types is burstable, and so cannot autoscale."""
        return any(hardware and hardware.burstable for hardware in map(instance_types.describe, self.instance_types))

    @property
    def target(self) -> Json:
        """The arguments by which Application Auto Scaling knows the part."""
        dimension = self.kind.facts.dimension
        return {"ServiceNamespace": NAMESPACE, "ResourceId": self.resource_id, "ScalableDimension": dimension}

    def dimensions(self, metric: Metric) -> dict[str, str]:
        """Return the CloudWatch dimensions of a metric for this part."""
        return metric.dimensions_of(self.endpoint, self.name)

    def command(self, verb: str, arguments: str = "") -> str:
        """Return a command for this part, ready to paste, in backticks."""
        return f"`steadyserve {verb} {self.endpoint} --{self.label} {arguments}".rstrip() + "`"

    def count(self, number: int | None) -> str:
        """Return a number with its unit, such as `3 instances`."""
        one, many = self.kind.facts.unit
        if self.kind is Kind.SERVERLESS:
            number = number or 0
        return f"{'an unknown number of' if number is None else number} {one if number == 1 else many}"


@dataclass(frozen=True)
class Endpoint:
    """An endpoint at one moment.

    Attributes:
        config_missing: The live config was deleted, so instance types and initial counts are unknown.
        pending_config: The config that an update in progress is moving to.
        async_output: An async endpoint's `OutputConfig`.
        stack: The CloudFormation stack that owns the endpoint.
    """

    name: str
    arn: str
    status: str
    modified: datetime
    parts: list[Part]
    config: str | None = None
    config_missing: bool = False
    pending_config: str | None = None
    failure_reason: str | None = None
    async_output: Json | None = None
    stack: str | None = None
    created: datetime | None = None

    @property
    def busy(self) -> bool:
        """Whether the endpoint or one of its parts is in the middle of a change."""
        return self.status in UPDATING or any(part.status in (*UPDATING, "Deleting") for part in self.parts)
