"""A LoRA adapter: a small set of weights that changes the answers of a base component."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike

from aws_cdk import aws_iam as iam
from aws_cdk.aws_sagemaker import CfnInferenceComponent
from constructs import Construct

from steadyserve.checks import check_key, check_name
from steadyserve.endpoints.components.host import ComponentHost
from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.hosting import HostedModel
from steadyserve.models.language.adapters import check_adapter
from steadyserve.models.language.engine_options import options_in
from steadyserve.permissions import Permission, grant
from steadyserve.s3_location import S3Location, is_remote
from steadyserve.services import kms
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.model_files import Files

_CONFIG = "adapter_config.json"
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin", "adapter_model.pt")


class Adapter(Construct):
    """What `InferenceComponent.add_adapter` returns. It is scaled and monitored through its base component.

    Attributes:
        component_name: What callers pass as `InferenceComponentName`.
        component_arn: Its ARN.
        resource: The `CfnInferenceComponent`.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        endpoint: ComponentHost,
        base: CfnInferenceComponent,
        base_model: HostedModel,
        base_role: iam.IRole,
        model_data: str | PathLike[str],
        component_name: str | None = None,
        kms_key: kms.IKey | None = None,
    ) -> None:
        if not isinstance(model_data, str | PathLike):
            raise ValueError(f"model_data is {model_data!r}; give an S3 URI or a local path")
        check_key("kms_key", kms_key)
        if component_name is not None:
            check_name("component_name", component_name)
        archive = _archive(scope, model_data, base_model)
        super().__init__(scope, id)

        self._endpoint, base_name = endpoint, str(base.inference_component_name)
        self.component_name, resource_id = endpoint._name_component(self, component_name, base_name)
        permissions = archive.allow(StackState.of(self).partition, "s3:GetObject")
        permissions += [Permission(("kms:Decrypt",), (kms_key.key_arn,))] if kms_key else []
        endpoint._allow(id, permissions)
        grant(base_role, permissions)
        # An adapter runs in its base's copies, so it states no variant, count or resources.
        self.resource = CfnInferenceComponent(
            self,
            resource_id,
            endpoint_name=endpoint.endpoint_name,
            inference_component_name=self.component_name,
            specification=CfnInferenceComponent.InferenceComponentSpecificationProperty(
                base_inference_component_name=base_name,
                container=CfnInferenceComponent.InferenceComponentContainerSpecificationProperty(
                    artifact_url=archive.uri
                ),
            ),
        )
        self.resource.node.add_dependency(base, base_role, endpoint.role)
        self.node.default_child = self.resource
        self.component_arn = self.resource.ref

    def grant_invoke(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow requests to this adapter, and to no other component on its endpoint."""
        return self._endpoint._grant(grantee, self._endpoint._invoke(self.component_arn))


def _archive(scope: Construct, model_data: str | PathLike[str], base_model: HostedModel) -> S3Location:
    if not is_remote(model_data):
        local = LocalModel(scope, model_data)
        config = local.json(_CONFIG)
        if base_model.serves_adapters and config is not None:  # Only vLLM is known to serve them.
            check_adapter(local.source, config, options_in(base_model.definitions[0].environment))
        return local.upload(_adapter_layout)
    location = S3Location.of_object("model_data", str(model_data))
    if not location.uri.endswith(".tar.gz") and not (is_token(location.uri) and location.uri.endswith("}")):
        raise ValueError(
            f"model_data is {model_data!r}, but SageMaker reads an adapter from one .tar.gz; "
            "upload such an archive, or give the adapter's local folder"
        )
    return location


def _adapter_layout(source: str, files: Files) -> Callable[[str], str]:
    if _CONFIG not in files or not any(name in files for name in _WEIGHTS):
        raise ValueError(
            f"{source} lacks {_CONFIG} or {_WEIGHTS[0]} at its top; give the folder that PEFT's save_pretrained wrote"
        )
    return lambda name: name
