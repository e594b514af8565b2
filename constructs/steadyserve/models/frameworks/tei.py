"""Embeddings and rerankers, on Hugging Face's Text Embeddings Inference image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from aws_cdk import SecretValue
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import raise_or_warn, warn
from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.containers import Staged, container_of
from steadyserve.models.frameworks import tei_loading
from steadyserve.models.frameworks.framework import LARGEST_REQUEST_BYTES, MODEL_FOLDER, Framework, FrameworkContainer
from steadyserve.models.frameworks.hub import Hub, HubSource
from steadyserve.models.frameworks.pretrained import check_pretrained
from steadyserve.models.handlers import Handlers, StrPath
from steadyserve.models.hosting import Definition, Host
from steadyserve.models.images.host_images import BEFORE_TURING
from steadyserve.options import explain_keywords
from steadyserve.services import ec2, kms
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.signals import Objection
from steadyserve_control.spec.weights import SUFFIXES

_HUB = Hub("HF_MODEL_ID", "HF_MODEL_REVISION", "HF_TOKEN", own_files=MODEL_FOLDER)
_FIRST_WITH_HF_TOKEN = (1, 6, 1)
_NEWEST = (99,)  # An image of the user's is judged as the newest, and never refused.
_TEI = Framework(
    images="huggingface-tei",
    server="tei",
    hub=_HUB,
    when_async={"PAYLOAD_LIMIT": LARGEST_REQUEST_BYTES},
    own_cuda=12.2,
    unfit_families=BEFORE_TURING,
)


class _TeiContainer(FrameworkContainer):
    @property
    def settings(self) -> Mapping[str, tuple[str, str]]:
        hub = replace(_HUB, token_variable="HF_API_TOKEN") if self._has_old_hub_client else _HUB
        return hub.settings(self.hub_source, self.environment)

    @property
    def _has_old_hub_client(self) -> bool:
        return (self._version or _NEWEST) < _FIRST_WITH_HF_TOKEN

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        if data.local and self._version and not host.provisional:
            fault = tei_loading.backend_fault(data.local, self._version, on_gpu=host.on_gpu)
            if fault:
                raise ValueError(f"{data.local.source} {fault}")
        return super().define(scope, host, data)

    def _check_start(self, scope: Construct, model: LocalModel | None, handlers: Handlers | None) -> dict[str, str]:
        if self.model_data is None and self._has_old_hub_client:
            warn(
                scope,
                "oldHubClient",
                "TEI before 1.6.1 likely cannot download from the Hugging Face Hub any more. "
                "Use framework_version='1.8', or copy the model to S3.",
            )
        version, given = self._version or _NEWEST, self.environment.get("POOLING")
        found = tei_loading.pooling_to_set(model) if model and given is None else None
        pooling = given or found
        faults = list(tei_loading.pooling_faults(pooling, version)) if pooling and not is_token(pooling) else []
        if model:
            config = check_pretrained(model, suffixes=(*SUFFIXES, ".onnx"))
            faults += [f"{model.source} {fault}" for fault in tei_loading.file_faults(model, config, pooling, version)]
        for fault in faults:
            raise_or_warn(scope, Objection(self._version is not None, "mayNotLoad", fault))
        return {"POOLING": found} if found else {}


class TeiModel(BaseModel):
    """A model that embeds or reranks text, such as with `framework_version="1.8"`. The image takes no handlers.

    Args:
        model_data: An S3 prefix that ends in `/`, an S3 URI of a `.tar.gz`, or a local folder or tar archive.
        model_id: Instead, a model on the Hugging Face Hub, which each container downloads when it starts.
        revision: Its commit, so that all instances serve the same weights. By default the newest.
        hub_token: For a gated model, as `SecretValue.secrets_manager(name)`.
        framework_version: With the instance type, it chooses the image.
        image_uri: An image to use instead.
        environment: Variables for the container, such as `POOLING` for a model whose files state none.
        kms_key: The key that `model_data` is encrypted with in S3.

    `BaseModel` has `model_name`, `role`, `vpc`, `vpc_subnets`, `security_groups`, `network_isolation` and `tags`.
    """

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model_data: StrPath | None = None,
        model_id: str | None = None,
        revision: str | None = None,
        hub_token: SecretValue | None = None,
        framework_version: str | None = None,
        image_uri: str | None = None,
        environment: Mapping[str, str] | None = None,
        kms_key: kms.IKey | None = None,
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        source = HubSource(model_id, revision, hub_token)
        container = container_of(_TeiContainer, locals(), framework=_TEI, hub_source=source)
        super().__init__(scope, id, [container], **model_options(locals()))
