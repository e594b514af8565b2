"""Instances that inference components share, and what the components add to their configuration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from aws_cdk import aws_iam as iam
from aws_cdk import aws_sagemaker as sagemaker
from constructs import Construct

from steadyserve.checks import MAX_NAME_LENGTH, check_name
from steadyserve.endpoints.deployed import DeployedEndpoint, retention
from steadyserve.endpoints.instance_pool import InstancePool
from steadyserve.endpoints.metrics_config import MetricsConfig
from steadyserve.endpoints.naming import claim_name, digest_of, generated_name
from steadyserve.endpoints.variants import InstanceOptions
from steadyserve.models.base import BaseModel
from steadyserve.models.execution_role import PUBLISH_METRICS, ExecutionRole, write_logs
from steadyserve.models.images.host_images import newest_host_image
from steadyserve.models.network import MANAGE_INTERFACES
from steadyserve.permissions import Permission
from steadyserve.services import kms
from steadyserve_control.spec.checks import check_number, check_order
from steadyserve_control.spec.log_groups import endpoint_log_group


class ComponentHost(DeployedEndpoint):
    """A `ComponentEndpoint` as its components see it.

    Attributes:
        instance: The first type of its pool.
        role: Its execution role.
        variant_name: The name of its one variant.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        instance_type: str,
        min_instances: float,
        max_instances: float,
        variant_name: str,
        endpoint_name: str | None,
        role: iam.IRole | None,
        kms_key: kms.IKey | None,
        metrics_config: MetricsConfig | None,
        tags: Mapping[str, str] | None,
        options: InstanceOptions,
    ) -> None:
        check_name("variant_name", variant_name)
        check_number("min_instances", min_instances, at_least=0, whole=True)
        check_number("max_instances", max_instances, at_least=1, whole=True)
        check_order("min_instances", min_instances, "max_instances", max_instances)
        initial = options.setdefault("initial_instance_count", min_instances or 1)
        super().__init__(scope, id, endpoint_name, tags)

        self._pool = InstancePool(self, instance_type, options)
        assert initial is not None
        check_order("min_instances", min_instances, "initial_instance_count", initial)
        check_order("initial_instance_count", initial, "max_instances", max_instances)
        for instance in self._pool.types:
            if instance.burstable:
                raise ValueError(
                    f"instance_type is {instance.name!r}, and burstable types cannot autoscale; use another"
                )
        self.instance, self.variant_name = self._pool.first, variant_name
        self._min_instances, self._max_instances, self._options = min_instances, max_instances, options
        self._first_model: BaseModel | None = None
        self._host_images: list[str] = []
        self._execution = ExecutionRole(self, self._stack_state, role)
        self._execution.allow([PUBLISH_METRICS, write_logs(self._stack_state, endpoint_log_group(self.physical_name))])
        self.role = self._execution.role
        self._execution_roles.append(self.role)
        self._create(
            {"production_variants": [self._variant()], "execution_role_arn": self._execution.arn},
            kms_key=kms_key,
            instances=self._pool.types,
            # Stating the defaults gives a stack of release 0.1 the new configuration that its update needs.
            metrics_config=metrics_config or MetricsConfig(),
            **retention(count=True),
        )
        self._execution.precede(self.config)

    def _name_component(self, component: Construct, name: str | None, *within: str) -> tuple[str, str]:
        """A component's name, and the id of its resource. Both change if it would have to move or be renamed."""
        # CloudFormation would try that in place, which the API cannot do.
        place = digest_of(self._stack_state, self.physical_name, self.variant_name, name or "", *within)
        generated = f"{generated_name(component, MAX_NAME_LENGTH - len(place) - 1)}-{place}"
        return claim_name(self._stack_state, "component_name", name or generated), f"On{place}"

    def _allow(self, id: str, permissions: Sequence[Permission]) -> None:
        """AWS does not say whether this role or the model's starts a component, so both can."""
        self._execution.allow(permissions)
        if self._execution.is_overfull():
            raise ValueError(
                f"the component {id!r} makes the endpoint's role too long for IAM; "
                "put it on another endpoint, or give this one a role of your own"
            )

    def _require_host_image(self, ami_version: str | None) -> None:
        if ami_version and ami_version not in self._host_images:
            self._host_images.append(ami_version)
            self.config.production_variants = [self._variant()]

    def _variant(self) -> sagemaker.CfnEndpointConfig.ProductionVariantProperty:
        return sagemaker.CfnEndpointConfig.ProductionVariantProperty(
            variant_name=self.variant_name,
            managed_instance_scaling=sagemaker.CfnEndpointConfig.ManagedInstanceScalingProperty(
                status="ENABLED", min_instance_count=self._min_instances, max_instance_count=self._max_instances
            ),
            **self._pool.properties(ami_version=newest_host_image(self._host_images), least_busy=True),
        )

    def _share_network(self, model: BaseModel) -> None:
        def network_of(each: BaseModel) -> object:
            return each.network_isolation, each.network and self._stack_state.stack.resolve(each.network.config())

        if first := self._first_model:
            if network_of(model) != network_of(first):
                raise ValueError(
                    f"{model.node.path} and {first.node.path} share instances but not a network; give both the same "
                    "vpc, vpc_subnets, security_groups and network_isolation"
                )
            return
        self._first_model = model
        if model.network_isolation:
            self.config.enable_network_isolation = True
        if model.network:
            self.config.vpc_config = sagemaker.CfnEndpointConfig.VpcConfigProperty(**model.network.config())
            self.config.node.add_dependency(model.network.routes)
            self._execution.allow([MANAGE_INTERFACES])

    def _invoke(self, *component_arns: str) -> list[Permission]:
        return [Permission(("sagemaker:InvokeEndpoint",), (self.endpoint_arn, *component_arns))]
