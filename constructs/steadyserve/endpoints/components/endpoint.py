"""An endpoint whose instances are shared by inference components."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.endpoints.base import DEFAULT_VARIANT
from steadyserve.endpoints.components.host import ComponentHost
from steadyserve.endpoints.components.inference_component import InferenceComponent
from steadyserve.endpoints.components.placement import instances_needed
from steadyserve.endpoints.metrics_config import MetricsConfig
from steadyserve.endpoints.rollback import Rollback
from steadyserve.endpoints.rollout import Rollout
from steadyserve.endpoints.scalable import ServingUnit, start_in_order
from steadyserve.endpoints.variants import (
    InstanceOptions,
    Routing,
    check_single_model,
    instance_options,
    only_real_time,
)
from steadyserve.models.base import BaseModel
from steadyserve.models.regions import warn_if_absent
from steadyserve.options import explain_keywords, keywords
from steadyserve.permissions import Permission
from steadyserve.scaling.scaling import Scaling
from steadyserve.services import kms
from steadyserve_control.spec.checks import check_order, is_token
from steadyserve_control.spec.kinds import Kind

_OF_A_COMPONENT = {
    name: f"{name} belongs to each component; give it to add_component" for name in ("model", "rollout", "rollback")
}


class ComponentEndpoint(ComponentHost):
    """Shared instances. SageMaker starts and stops them to fit the copies of the components that you add.

    The endpoint takes its VPC and network isolation from its first component's model; the others must match.
    `Variant` describes the keywords from `fallback_instance_types` on. Here, `routing` is `Routing.LEAST_BUSY` by
    default, and the time-outs for download and start-up apply to each component that states none.

    Args:
        min_instances: With 0, the last instance stops when no component has a copy left.
        max_instances: The most that SageMaker may start.
        variant_name: The name of the one variant.
        endpoint_name: By default, one made from the stack's name and this construct's path.
        role: Your own execution role for the endpoint.
        kms_key: Encrypts the instances' volumes.
        metrics_config: Which metrics are published, and how often.
        tags: For the endpoint and all that it creates.

    Attributes:
        components: What `add_component` returned.
    """

    @explain_keywords(**_OF_A_COMPONENT)
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        instance_type: str,
        max_instances: float,
        min_instances: float = 1,
        variant_name: str = DEFAULT_VARIANT,
        endpoint_name: str | None = None,
        role: iam.IRole | None = None,
        kms_key: kms.IKey | None = None,
        metrics_config: MetricsConfig | None = None,
        tags: Mapping[str, str] | None = None,
        fallback_instance_types: Sequence[str] | None = None,
        provision_timeout: Duration | None = None,
        capacity_reservation_arn: str | None = None,
        initial_instance_count: float | None = None,
        vcpus: int | None = None,
        gpus: int | None = None,
        volume_size_gb: float | None = None,
        download_timeout: Duration | None = None,
        startup_timeout: Duration | None = None,
        routing: Routing | None = None,
        inference_ami_version: str | None = None,
    ) -> None:
        super().__init__(
            scope, id, options=instance_options(locals()), **keywords(locals(), *InstanceOptions.__annotations__)
        )
        warn_if_absent(self, "InferenceComponent")
        self.components: list[InferenceComponent] = []
        self._stack_state.at_synth(self._warn_of_bounds)
        self._stack_state.at_synth(self._resize_last)

    @explain_keywords(**only_real_time(Kind.COMPONENT))
    def add_component(
        self,
        id: str,
        *,
        model: BaseModel,
        memory_mb: float,
        cpus: float | None = None,
        gpus: float | None = None,
        copies: float = 1,
        component_name: str | None = None,
        download_timeout: Duration | None = None,
        startup_timeout: Duration | None = None,
        rollout: Rollout | None = None,
        rollback: Rollback | None = None,
    ) -> InferenceComponent:
        """Host a model here. Callers name the component in each request.

        Args:
            memory_mb: The memory that each copy reserves.
            cpus: The cores that each copy reserves, from 0.25.
            gpus: The accelerators that each copy reserves; 1 by default on a type that has them.
            copies: The copies to start with. AWS cannot create a component with none.
            component_name: By default, one made from the stack's name and the component's path.
            download_timeout: How long the model may take to download, up to an hour.
            startup_timeout: How long the container may take to answer its first health check, up to an hour.
            rollout: `Rollout.rolling(...)`, the only way that components offer.
            rollback: Creates alarms that undo an update.
        """
        check_single_model(Kind.COMPONENT, model)
        if id in ("Monitoring", "Policy") or self.node.try_find_child(id):
            raise ValueError(f"a component's id is {id!r}, which {self.node.path} already uses; choose another")
        component = InferenceComponent(self, id, **keywords(locals()))
        self.components.append(component)
        self._units.append(component._unit())
        needed = self._instances_for([each.copies for each in self.components])
        check_order("the instances that the components' copies need", needed, "max_instances", self._max_instances)
        return component

    def _instances_for(self, copies: Sequence[float]) -> int:
        """What the components need if every instance is of the pool's least roomy type."""
        wanted = [(each.reservation, count) for each, count in zip(self.components, copies, strict=True)]
        return max(instances_needed(instance, wanted) for instance in self._pool.types)

    def _unit(self) -> ServingUnit:
        raise ValueError(
            f"SageMaker scales the instances of {self.node.path} itself; "
            "call auto_scale and metric_* on what add_component returns"
        )

    def _invoke_permissions(self) -> list[Permission]:
        if not self.components:
            raise ValueError(f"{self.node.path} has no component to invoke yet; call add_component first")
        adapters = [adapter.component_arn for component in self.components for adapter in component.adapters]
        return self._invoke(*(component.component_arn for component in self.components), *adapters)

    def _resize_last(self) -> None:
        """A minimum above `copies` resizes a component, which may then refuse adapters or keep the endpoint busy."""
        settled: list[Scaling] = []
        resizing: list[Scaling] = []
        for component in self.components:
            if scaling := component._unit().scaler:
                least, copies = scaling.min_capacity, component.copies
                (resizing if is_token(least) or is_token(copies) or least > copies else settled).append(scaling)
        if resizing:
            adapters = [adapter.resource for component in self.components for adapter in component.adapters]
            start_in_order(settled + resizing, after=[*(each.resource for each in self.components), *adapters])

    def _warn_of_bounds(self) -> None:
        scalings = [unit.scaling for unit in self._units]
        needed = self._instances_for(
            [
                scaling.max_capacity if scaling else each.copies
                for each, scaling in zip(self.components, scalings, strict=True)
            ]
        )
        if not is_token(self._max_instances) and needed > self._max_instances:
            warn(
                self,
                "copiesDoNotFit",
                f"At their max_capacity the components need at least {needed} instances, "
                f"and max_instances is {self._max_instances}.",
            )
        if scalings and all(scaling and scaling.min_capacity == 0 for scaling in scalings) and self._min_instances > 0:
            warn(
                self,
                "instancesStay",
                f"Every component can go to zero, but min_instances is {self._min_instances}, so idle instances "
                "are still billed while requests fail. Give min_instances=0, or keep one copy.",
            )
