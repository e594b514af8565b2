"""A serverless endpoint."""

from __future__ import annotations

from collections.abc import Mapping

from aws_cdk.aws_sagemaker import CfnEndpointConfig
from constructs import Construct

from steadyserve.checks import check_name
from steadyserve.endpoints.base import DEFAULT_VARIANT
from steadyserve.endpoints.deployed import DeployedEndpoint
from steadyserve.endpoints.imported import ImportedEndpoint
from steadyserve.endpoints.variants import InstanceOptions, check_single_model, only_real_time
from steadyserve.instances import resolve_instance
from steadyserve.models.base import BaseModel
from steadyserve.models.containers import Host
from steadyserve.options import explain_keywords
from steadyserve.services import kms
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import check_number, check_order, is_token
from steadyserve_control.spec.kinds import Kind

_MEMORY_SIZES_MB = range(1024, 6145, 1024)
_NEEDS_INSTANCES = ("instance_type", "rollout", "rollback", "metrics_config", *InstanceOptions.__annotations__)
_SCALED = (
    "serverlessScaling",
    "AWS's guide says that CloudFormation cannot autoscale provisioned concurrency, though the CDK documents it. "
    "Try it in a test stack first.",
)


class ServerlessEndpoint(DeployedEndpoint):
    """Answers requests of up to 4 MB within 60 seconds on CPUs, and costs nothing while idle.

    Args:
        memory_mb: 1024 to 6144, in steps of 1024. CPU grows with it.
        max_concurrency: Requests at once, up to 200; more are throttled. It counts against a regional quota.
        provisioned_concurrency: How many of those are kept warm, and billed. `auto_scale` moves this number.
        kms_key: Encrypts the endpoint's storage.
        variant_name: The name of the one variant.
        endpoint_name: By default, one made from the stack's name and this construct's path.
        tags: For the endpoint and all that it creates.
    """

    @explain_keywords(**only_real_time(Kind.SERVERLESS, *_NEEDS_INSTANCES))
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model: BaseModel,
        memory_mb: float = 2048,
        max_concurrency: float = 5,
        provisioned_concurrency: float | None = None,
        variant_name: str = DEFAULT_VARIANT,
        endpoint_name: str | None = None,
        kms_key: kms.IKey | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        check_single_model(Kind.SERVERLESS, model)
        if model.network or model.network_isolation:
            raise ValueError(
                f"{model.node.path} has a vpc or network_isolation, which a serverless endpoint cannot have; "
                "leave them out, or use an Endpoint or AsyncEndpoint"
            )
        if not is_token(memory_mb) and memory_mb not in _MEMORY_SIZES_MB:
            raise ValueError(f"memory_mb is {memory_mb!r}; give one of {', '.join(map(str, _MEMORY_SIZES_MB))}")
        check_number("max_concurrency", max_concurrency, at_least=1, at_most=200, whole=True)
        if provisioned_concurrency is not None:
            check_number("provisioned_concurrency", provisioned_concurrency, at_least=1, whole=True)
            check_order("provisioned_concurrency", provisioned_concurrency, "max_concurrency", max_concurrency)
        check_name("variant_name", variant_name)
        super().__init__(scope, id, endpoint_name, tags)

        model_name = self._host(model, Host(self._stack_state)).name

        def variant(provisioned: float | None) -> CfnEndpointConfig.ProductionVariantProperty:
            return CfnEndpointConfig.ProductionVariantProperty(
                variant_name=variant_name,
                model_name=model_name,
                initial_variant_weight=1,
                serverless_config=CfnEndpointConfig.ServerlessConfigProperty(
                    memory_size_in_mb=memory_mb, max_concurrency=max_concurrency, provisioned_concurrency=provisioned
                ),
            )

        def provision_the_minimum() -> None:
            if unit.scaling and provisioned_concurrency is None:  # AWS can scale only what the configuration has.
                self.config.production_variants = [variant(unit.scaling.min_capacity)]

        self._create({"production_variants": [variant(provisioned_concurrency)]}, kms_key=kms_key)
        instance = resolve_instance(self, None)
        unit = self._add_variant(
            ScalingSubject(
                Kind.SERVERLESS, self.physical_name, variant_name, (), instance, max_concurrency=max_concurrency
            ),
            _SCALED,
        )
        self._stack_state.at_synth(provision_the_minimum)

    @staticmethod
    def from_endpoint_name(
        scope: Construct, id: str, name: str, *, variant_name: str = DEFAULT_VARIANT
    ) -> ImportedEndpoint:
        """A serverless endpoint that exists already."""
        return ImportedEndpoint(scope, id, kind=Kind.SERVERLESS, endpoint_name=name, variant_name=variant_name)
