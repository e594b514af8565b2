"""An endpoint that this app creates: its name, its configuration, and the resource itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from aws_cdk import aws_sagemaker as sagemaker
from constructs import Construct

from steadyserve.checks import check_key, check_name, check_type, warn
from steadyserve.endpoints.base import BaseEndpoint
from steadyserve.endpoints.metrics_config import USUAL_PERIOD_S, MetricsConfig
from steadyserve.endpoints.naming import claim_name, generated_name
from steadyserve.endpoints.scalable import ServingUnit
from steadyserve.models.base import BaseModel, HostedModel
from steadyserve.models.containers import Host
from steadyserve.permissions import Permission, attach_policy
from steadyserve.services import kms
from steadyserve.subject import ScalingSubject
from steadyserve.synthesis import StackState
from steadyserve.tagging import apply_tags
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.instance_types import InstanceType
from steadyserve_control.spec.log_groups import endpoint_log_group


class DeployedEndpoint(BaseEndpoint):
    """The configuration is left unnamed, so that CloudFormation can replace it while the endpoint stays.

    Attributes:
        physical_name: The name as plain text, for alarms and anything else that the endpoint itself waits for.
        config: The `CfnEndpointConfig`.
        resource: The `CfnEndpoint`.
    """

    config: sagemaker.CfnEndpointConfig
    resource: sagemaker.CfnEndpoint

    def __init__(self, scope: Construct, id: str, endpoint_name: str | None, tags: Mapping[str, str] | None) -> None:
        if endpoint_name is not None:
            check_name("endpoint_name", endpoint_name)
        super().__init__(scope, id)
        apply_tags(self, tags)
        self._stack_state = StackState.of(scope).also_of(self)
        # A name is always set: adding one later, as rollback alarms require, would replace the endpoint.
        self.physical_name = claim_name(self._stack_state, "endpoint_name", endpoint_name or generated_name(self))

    def _host(self, model: BaseModel, host: Host) -> HostedModel:
        if model.role not in self._execution_roles:
            self._execution_roles.append(model.role)
        return model.host_on(self, host, endpoint_log_group(self.physical_name))

    def _create(
        self,
        config: Mapping[str, Any],
        permissions: Sequence[Permission] = (),
        *,
        kms_key: kms.IKey | None = None,
        instances: Sequence[InstanceType] = (),
        metrics_config: MetricsConfig | None = None,
        **endpoint: Any,
    ) -> None:
        """Create the configuration and the endpoint, after the execution roles have gained `permissions`."""
        check_key("kms_key", kms_key)
        check_type("metrics_config", metrics_config, MetricsConfig, "MetricsConfig(...)")
        if metrics_config and metrics_config.period_s > USUAL_PERIOD_S:
            warn(
                self,
                "slowMetrics",
                f"metrics_config publishes every {metrics_config.period_s:g} s, but scaling and alarms read each "
                "minute. Those on utilisation, and with enhanced on requests too, may never act; keep 1 minute.",
            )
        if kms_key:
            permissions = [*permissions, *_use_volume_key(kms_key)]
            for instance in instances:
                if instance.local_storage:
                    warn(
                        self,
                        "keyOnLocalDisks",
                        f"kms_key does not cover the local disks of {instance.name}, and AWS has refused a key on "
                        "such types. Leave it out if the deployment fails.",
                    )
        self.config = sagemaker.CfnEndpointConfig(
            self,
            "Config",
            kms_key_id=kms_key.key_arn if kms_key else None,
            metrics_config=metrics_config.configuration() if metrics_config else None,
            **config,
        )
        if permissions:
            self.config.node.add_dependency(attach_policy(self, "Policy", self._execution_roles, permissions))
        self.resource = sagemaker.CfnEndpoint(
            self,
            "Resource",
            endpoint_name=self.physical_name,
            endpoint_config_name=self.config.attr_endpoint_config_name,
            **endpoint,
        )
        self.endpoint_name, self.endpoint_arn = self.resource.attr_endpoint_name, self.resource.ref

    def _add_variant(self, subject: ScalingSubject, scaling_warning: tuple[str, str] | None = None) -> ServingUnit:
        """Offer a variant for scaling and metrics, once the endpoint's resource exists."""
        scaling_id = "Scaling" if is_token(subject.variant_name) else f"{subject.variant_name}Scaling"
        deployed = replace(
            subject,
            endpoint_name=self.endpoint_name,
            endpoint_arns=(self.endpoint_arn,),
            resource=self.resource,
            physical_name=self.physical_name,
            config=self.config,
        )
        self._units.append(ServingUnit(self, scaling_id, deployed, scaling_warning))
        return self._units[-1]


def retention(*, count: bool) -> dict[str, Any]:
    """The arguments that decide what an update takes from the live endpoint: the count, or nothing."""
    from_config = ["DesiredWeight", *([] if count else ["DesiredInstanceCount"])]
    return {
        "retain_all_variant_properties": True,
        "exclude_retained_variant_properties": [
            sagemaker.CfnEndpoint.VariantPropertyProperty(variant_property_type=name) for name in from_config
        ],
    }


def _use_volume_key(key: kms.IKey) -> list[Permission]:
    for_ebs = ("Bool", "kms:GrantIsForAWSResource", ("true",))
    return [
        Permission(("kms:DescribeKey",), (key.key_arn,)),
        Permission(("kms:CreateGrant",), (key.key_arn,), condition=for_ebs),
    ]
