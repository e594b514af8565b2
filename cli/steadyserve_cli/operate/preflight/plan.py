"""What a deploy would do in one region, beside what is there now."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

from botocore.exceptions import ClientError

from steadyserve_cli.operate.account import Json, ignoring
from steadyserve_cli.operate.diagnosis import Finding
from steadyserve_cli.operate.endpoints.autoscalers import read_set_up
from steadyserve_cli.operate.endpoints.descriptions import pools_of
from steadyserve_cli.operate.model.parts import Endpoint, EndpointError, Part
from steadyserve_cli.operate.preflight.templates import COMPONENT, ENDPOINT, Resource, Stack, UnresolvedError, is_later
from steadyserve_control.aws.sagemaker import is_missing
from steadyserve_control.spec.kinds import NAMESPACE, canonical
from steadyserve_control.spec.names import PARAMETER_ROOT, parse_parameter_name
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.shares import Share

TARGET = "AWS::ApplicationAutoScaling::ScalableTarget"


@dataclass(frozen=True)
class PlannedEndpoint:
    """`variants` are its config's, by name, in the shape that the API and CloudFormation share."""

    resource: Resource
    name: str
    variants: dict[str, Json]

    @property
    def label(self) -> str:
        return f"endpoint {self.resource.label if is_later(self.name) else self.name}"

    def key_of(self, variant: str) -> tuple[str, str]:
        """Return the `key` that a scaling of this variant has."""
        return canonical(self.name), canonical(variant)


@dataclass(frozen=True)
class PlannedScaling:
    """A scalable target, or a workload of the controller.

    Attributes:
        endpoint: `None` for a component, which is known by its own name.
        highest: The maximum, or a schedule's if that is higher.
        settings: A workload's.
    """

    resource: Resource
    endpoint: str | None
    name: str
    min_capacity: int
    max_capacity: int
    highest: int
    settings: Settings | None = None

    @property
    def key(self) -> tuple[str, str]:
        return canonical(self.endpoint or ""), canonical(self.name)

    @property
    def label(self) -> str:
        if is_later(f"{self.endpoint}{self.name}"):
            return self.resource.label
        return f"endpoint {self.endpoint}, variant {self.name}" if self.endpoint else f"component {self.name}"


class Plan:
    """The checks add to `findings`, and to `lines`, which has code to paste for a finding's part.

    `watchers` are the workloads whose policy only watches, which are not among the `scalings`.
    """

    def __init__(self, top_stacks: list[Stack]) -> None:
        self.account, self.region = top_stacks[0].account, top_stacks[0].region
        self.stacks: list[Stack] = []
        self.endpoints: list[PlannedEndpoint] = []
        self.scalings: list[PlannedScaling] = []
        self.watchers: list[PlannedScaling] = []
        self.findings: list[Finding] = []
        self.lines: dict[str, list[str]] = {}
        self._live: dict[str, Endpoint | None] = {}
        for top in top_stacks:
            with self.reading(f"the nested stacks of {top.path}"):
                self.stacks += top.with_nested()
        for resource in self.resources(ENDPOINT):
            with self.reading(resource.label):
                self.endpoints.append(PlannedEndpoint(resource, resource.name, _variants(resource)))
        for resource in self.resources(TARGET, "AWS::SSM::Parameter"):
            with self.reading(resource.label):
                if scaling := _target(resource) if resource.type == TARGET else _workload(resource):
                    watches = scaling.settings and scaling.settings.observe_only
                    (self.watchers if watches else self.scalings).append(scaling)

    def report(self, severity: str, code: str, about: str | None, message: str) -> None:
        if (finding := Finding(severity, code, message, about)) not in self.findings:
            self.findings.append(finding)

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Name what cannot be read or worked out, and carry on with the other checks."""
        try:
            yield
        except (ClientError, UnresolvedError) as error:
            self.account.note_unread(what, error)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            self.account.note_unread(what, f"it does not have the form that CloudFormation takes ({error!r})")

    def resources(self, *types: str) -> list[Resource]:
        found: list[Resource] = []
        for stack in self.stacks:
            with self.reading(f"the conditions of {stack.path}"):
                found += stack.resources(*types)
        return found

    def planned(self, endpoint: str) -> PlannedEndpoint | None:
        return next((each for each in self.endpoints if canonical(each.name) == canonical(endpoint)), None)

    def creates(self, scaling: PlannedScaling) -> bool:
        """Tell whether the app has the endpoint or component that it scales. Otherwise that is imported."""
        owners = self.resources(ENDPOINT if scaling.endpoint else COMPONENT)
        return canonical(scaling.endpoint or scaling.name) in {canonical(owner.name) for owner in owners}

    def count_range(self, endpoint: PlannedEndpoint, name: str) -> tuple[int, int]:
        """Return the fewest and the most instances of a planned variant."""
        variant = endpoint.variants[name]
        initial, managed = int(variant.get("InitialInstanceCount", 1)), variant.get("ManagedInstanceScaling", {})
        if scalings := [each for each in self.scalings if each.key == endpoint.key_of(name)]:
            return min(each.min_capacity for each in scalings), max(each.highest for each in scalings)
        if managed.get("Status") == "ENABLED":
            return int(managed.get("MinInstanceCount", initial)), int(managed.get("MaxInstanceCount", initial))
        return initial, initial

    def shared_limits(self) -> Iterator[tuple[str, Decimal, list[tuple[Share, PlannedScaling]]]]:
        """Yield each limit's name, the room that its workloads' minimums leave, and those workloads."""
        limits: dict[str, list[tuple[Share, PlannedScaling]]] = {}
        for scaling in self.scalings:
            if scaling.settings and (share := scaling.settings.share):
                limits.setdefault(share.limit, []).append((share, scaling))
        for name, members in limits.items():
            yield name, members[0][0].room - sum(share.units(each.min_capacity) for share, each in members), members

    def live(self, name: str) -> Endpoint | None:
        if canonical(name) not in self._live:
            try:
                self._live[canonical(name)] = None if is_later(name) else read_set_up(self.account, name)
            except EndpointError:
                self._live[canonical(name)] = None
        return self._live[canonical(name)]

    def live_part(self, scaling: PlannedScaling) -> tuple[Endpoint | None, Part | None]:
        name = scaling.endpoint or self._endpoint_of(scaling.name)
        endpoint = self.live(name) if name else None
        wanted = (scaling.endpoint is None, canonical(scaling.name))
        parts = endpoint.parts if endpoint else []
        return endpoint, next((part for part in parts if (part.is_component, canonical(part.name)) == wanted), None)

    def _endpoint_of(self, component: str) -> str | None:
        with ignoring(is_missing):
            describe = self.account.client("sagemaker").describe_inference_component
            return None if is_later(component) else str(describe(InferenceComponentName=component)["EndpointName"])
        return None


def plans_of(stacks: list[Stack]) -> Iterator[Plan]:
    """Yield a plan for each account and region."""
    for place in dict.fromkeys((stack.account_id, stack.region) for stack in stacks):
        yield Plan([stack for stack in stacks if (stack.account_id, stack.region) == place])


def _variants(endpoint: Resource) -> dict[str, Json]:
    stack, name = endpoint.stack, endpoint.get("EndpointConfigName")
    config = next((each for each in stack.in_region("AWS::SageMaker::EndpointConfig") if each.name == name), None)
    if config is None and stack.offline:
        raise UnresolvedError(f"its config {name} is not part of the app")
    found = config or stack.account.client("sagemaker").describe_endpoint_config(EndpointConfigName=name)
    variants = [*found.get("ProductionVariants", []), *found.get("ShadowProductionVariants", [])]
    return {variant["VariantName"]: variant for variant in variants}


def types_of(variant: Json) -> list[str]:
    """Return a planned variant's instance types, first choice first. A serverless one has none."""
    types = [pool.instance_type for pool in pools_of(variant)] or list(filter(None, [variant.get("InstanceType")]))
    if any(map(is_later, types)):
        raise UnresolvedError("its instance type is known only during the deploy")
    return types


def _target(resource: Resource) -> PlannedScaling | None:
    if resource.get("ServiceNamespace") != NAMESPACE:
        return None
    *where, name = resource.get("ResourceId").split("/")
    low, high = int(resource.get("MinCapacity")), int(resource.get("MaxCapacity"))
    actions = [schedule.get("ScalableTargetAction", {}) for schedule in resource.get("ScheduledActions", [])]
    highest = max([high, *(int(count) for action in actions for count in action.values())])
    return PlannedScaling(resource, where[1] if where[0] == "endpoint" else None, name, low, high, highest)


def _workload(resource: Resource) -> PlannedScaling | None:
    # Other parameters are left unresolved, so that they cannot fail the check.
    if PARAMETER_ROOT not in str(resource.properties.get("Name")):
        return None
    if (parsed := parse_parameter_name(resource.get("Name"))) is None:
        return None
    key, settings = parsed[1], Settings.from_text(resource.get("Value"))
    endpoint = key.endpoint if key.part == "variant" else None
    return PlannedScaling(
        resource, endpoint, key.name, settings.min_capacity, settings.max_capacity, settings.max_capacity, settings
    )
