"""The constructors that frameworks' models share. Each model adds its `Framework` and its documentation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.containers import container_of
from steadyserve.models.frameworks.framework import Framework, FrameworkContainer
from steadyserve.models.handlers import StrPath
from steadyserve.options import explain_keywords
from steadyserve.services import ec2, kms


class FrameworkModel(BaseModel):
    """A model whose framework needs no arguments of its own."""

    _framework: ClassVar[Framework]

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model_data: StrPath,
        framework_version: str | None = None,
        image_uri: str | None = None,
        entry_point: StrPath | None = None,
        source_dir: StrPath | None = None,
        environment: Mapping[str, str] | None = None,
        kms_key: kms.IKey | None = None,
        multi_model: bool = False,
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Describe the model.

        Args:
            model_data: An S3 URI of a `.tar.gz`, an S3 prefix that ends in `/`, or a local file, folder or archive.
            framework_version: With the instance type, it chooses the image.
            image_uri: An image to use instead.
            entry_point: A script with `model_fn`, and `transform_fn` or `input_fn`, `predict_fn` and `output_fn`.
            source_dir: The folder of that script, with its modules and `requirements.txt`.
            environment: Variables for the container.
            kms_key: The key that `model_data` is encrypted with in S3.
            multi_model: Whether `model_data` is an S3 prefix of many archives, each loaded on its first request.

        `BaseModel` has `model_name`, `role`, `vpc`, `vpc_subnets`, `security_groups`, `network_isolation` and `tags`.
        """
        container = container_of(FrameworkContainer, locals(), framework=self._framework)
        super().__init__(scope, id, [container], **model_options(locals()))
