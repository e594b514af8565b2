"""Models of any image: one container, several in a row, or a version from the model registry."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.containers import BaseContainer, Container, Staged, container_of
from steadyserve.models.handlers import StrPath
from steadyserve.models.hosting import Definition, Host
from steadyserve.models.images.catalog import AwsImage
from steadyserve.models.images.ecr import Image
from steadyserve.options import explain_keywords
from steadyserve.s3_location import S3Location
from steadyserve.services import ec2, kms
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import is_token

_MAX_CONTAINERS = 15
_PACKAGE_ARN = re.compile(r"arn:[a-z-]+:sagemaker:(?P<region>[a-z0-9-]+):\d{12}:model-package/[a-zA-Z0-9-]+(/\d+)?")


class Model(BaseModel):
    """A model that runs any image in ECR.

    Args:
        image_uri: Its URI, or an `AwsImage`. It must answer SageMaker's `/ping` and `/invocations`.
        model_data: An S3 URI of a `.tar.gz`, an S3 prefix that ends in `/`, or a local folder or tar archive.
        environment: Variables for the container.
        kms_key: The key that `model_data` is encrypted with in S3.
        multi_model: Whether `model_data` is an S3 prefix of many archives, each loaded on its first request.

    `BaseModel` has `model_name`, `role`, `vpc`, `vpc_subnets`, `security_groups`, `network_isolation` and `tags`.
    """

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        image_uri: str | AwsImage,
        model_data: StrPath | None = None,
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
        super().__init__(scope, id, [container_of(Container, locals())], **model_options(locals()))


class PipelineModel(BaseModel):
    """Containers in a row on each instance: the answer of one is the request of the next.

    Args:
        containers: 2 to 15 of `Container` or `TensorFlowContainer`.

    `BaseModel` has `model_name`, `role`, `vpc`, `vpc_subnets`, `security_groups`, `network_isolation` and `tags`.
    """

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        containers: Sequence[BaseContainer],
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        if not 2 <= len(containers) <= _MAX_CONTAINERS:
            raise ValueError(
                f"containers has {len(containers)} entries; give 2 to {_MAX_CONTAINERS}, or use Model for one"
            )
        for container in containers:
            if not isinstance(container, BaseContainer):
                raise ValueError(f"containers holds {container!r}; give Container or TensorFlowContainer objects")
        if (count := sum(container.multi_model for container in containers)) > 1:
            raise ValueError(f"containers has {count} entries with multi_model; a pipeline can have only one")
        super().__init__(scope, id, containers, **model_options(locals()))


class RegistryModel(BaseModel):
    """An approved version from the model registry.

    Synthesis cannot look inside the package, so say what the role may read, or bring a `role` that can.

    Args:
        model_package_arn: The version's ARN, which ends in `model-package/<group>/<number>`.
        model_data: The S3 prefix under which the group's archives lie, or the one archive.
        image_uri: The package's image. Only its repository matters.
        environment: Variables for the container.
        kms_key: The key that the archives are encrypted with.

    `BaseModel` has `model_name`, `role`, `vpc`, `vpc_subnets`, `security_groups`, `network_isolation` and `tags`.
    """

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model_package_arn: str,
        model_data: str | None = None,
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
        literal = _PACKAGE_ARN.fullmatch(model_package_arn)
        if not literal and not is_token(model_package_arn):
            raise ValueError(
                f"model_package_arn is {model_package_arn!r}; give the ARN of one version, "
                "which ends in model-package/<group>/<number>"
            )
        stack_region = StackState.of(scope).region
        if literal and not is_token(stack_region) and (region := literal["region"]) != stack_region:
            raise ValueError(
                f"model_package_arn is in {region}, but the stack is in {stack_region}; register a copy there"
            )
        if role is None and (model_data is None or image_uri is None):
            raise ValueError(
                f"model_data is {model_data!r} and image_uri is {image_uri!r}, so the role could not start the "
                "package; give both, or a role of your own that can read its archive and image"
            )
        super().__init__(scope, id, [container_of(_Package, locals())], **model_options(locals()))


@dataclass(frozen=True, kw_only=True)
class _Package(BaseContainer):
    model_package_arn: str
    image_uri: str | None

    def stage(self, scope: Construct, *, network_isolation: bool) -> Staged:
        if self.model_data is None:
            return Staged()
        uri = str(self.model_data)
        return Staged(data=(S3Location.of_object if uri.endswith(".gz") else S3Location.of_prefix)("model_data", uri))

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        image = None if self.image_uri is None else Image.from_uri(host.stack_state, "image_uri", self.image_uri)
        return Definition(image, data.data, self.environment, self.kms_key, package_arn=self.model_package_arn)
