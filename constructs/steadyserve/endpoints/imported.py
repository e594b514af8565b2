"""Endpoints and components that something else created."""

from constructs import Construct

from steadyserve.checks import check_name
from steadyserve.endpoints.base import DEFAULT_VARIANT, BaseEndpoint, Invocable
from steadyserve.endpoints.scalable import ServingUnit
from steadyserve.instances import resolve_instance
from steadyserve.subject import ScalingSubject, arns_by_name
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import check_choice
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.model_servers import SERVERS, GpuUse, ModelServer


class ImportedEndpoint(BaseEndpoint):
    """One variant of an existing endpoint. It scales, grants and measures like an owned one."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        kind: Kind,
        endpoint_name: str,
        variant_name: str,
        instance_type: str | None = None,
        vcpus: int | None = None,
        gpus: int | None = None,
        server: str | None = None,
    ) -> None:
        check_name("endpoint_name", endpoint_name)
        check_name("variant_name", variant_name)
        runs = _server_named(server)
        super().__init__(scope, id)
        arns = arns_by_name(StackState.of(self), "endpoint", endpoint_name)
        self.endpoint_name, self.endpoint_arn = endpoint_name, arns[0]
        instance = resolve_instance(self, instance_type, vcpus=vcpus, gpus=gpus)
        uses = () if gpus is None else (GpuUse(gpus),)
        subject = ScalingSubject(kind, endpoint_name, variant_name, arns, instance, gpu_uses=uses, server=runs)
        self._units.append(ServingUnit(self, "Scaling", subject))


class ImportedComponent(Invocable):
    """What `InferenceComponent.from_component_name` returns. It scales, grants and measures like an owned one.

    Attributes:
        component_name: What callers pass as `InferenceComponentName`.
        component_arn: Its ARN.
        endpoint_name: The endpoint that hosts it.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        component_name: str,
        endpoint_name: str,
        instance_type: str | None = None,
        server: str | None = None,
    ) -> None:
        check_name("name", component_name)
        runs = _server_named(server)
        check_name("endpoint_name", endpoint_name)
        super().__init__(scope, id)
        stack_state = StackState.of(self)
        arns = arns_by_name(stack_state, "inference-component", component_name)
        self.component_name, self.component_arn, self.endpoint_name = component_name, arns[0], endpoint_name
        subject = ScalingSubject(
            Kind.COMPONENT,
            endpoint_name,
            DEFAULT_VARIANT,  # Nothing about a component is addressed by its variant.
            arns_by_name(stack_state, "endpoint", endpoint_name),
            resolve_instance(self, instance_type),
            component_name=component_name,
            component_arns=arns,
            server=runs,
        )
        self._units.append(ServingUnit(self, "Scaling", subject))

    def _unit(self) -> ServingUnit:
        return self._units[0]


def _server_named(server: str | None) -> ModelServer | None:
    check_choice("server", server, (None, *SERVERS))
    return SERVERS[server] if server else None
