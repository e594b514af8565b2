"""Embeddings and rerankers, on Hugging Face's Text Embeddings Inference image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from aws_cdk import SecretValue
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.frameworks import framework
from steadyserve.models.frameworks.hub import Hub, HubSource
from steadyserve.models.frameworks.pretrained import check_pretrained, warn_without_tokenizer
from steadyserve.models.handlers import StrPath
from steadyserve.models.images.host_images import BEFORE_TURING
from steadyserve.options import explain_keywords


def _check_encoder(model: LocalModel, variables: framework.Variables) -> None:
    check_pretrained(model, weights=(".safetensors", ".bin", ".onnx"))
    warn_without_tokenizer(model)


_TEI = framework.Framework(
    images="huggingface-tei",
    server="tei",
    check_loadable=_check_encoder,
    hub=Hub("HF_MODEL_ID", "HF_MODEL_REVISION", "HF_TOKEN", own_files=framework.MODEL_FOLDER),
    when_async={"PAYLOAD_LIMIT": framework.LARGEST_REQUEST_BYTES},
    own_cuda=12.2,
    unfit_families=BEFORE_TURING,
)


class TeiModel(BaseModel):
    """A model that embeds or reranks text, such as with `framework_version="1.8"`. The image takes no handlers.

    Args:
        model_data: An S3 prefix that ends in `/`, an S3 URI of a `.tar.gz`, or a local folder or tar archive.
        model_id: Instead, a model on the Hugging Face Hub, which each container downloads when it starts.
        revision: Its commit, so that all instances serve the same weights. By default the newest.
        hub_token: For a gated model, as `SecretValue.secrets_manager(name)`.
        framework_version: With the instance type, it chooses the image.
        image_uri: An image to use instead.
        environment: Variables for the container.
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
        container = framework.FrameworkContainer(
            framework=_TEI,
            model_data=model_data,
            hub_source=HubSource(model_id, revision, hub_token),
            framework_version=framework_version,
            image_uri=image_uri,
            environment=environment or {},
            kms_key=kms_key,
        )
        super().__init__(scope, id, [container], **model_options(locals()))
