"""What a model runs: the description that users write, and the staged form that it is fitted to a host from."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, TypeVar

from constructs import Construct

from steadyserve.checks import check_key, check_type, warn
from steadyserve.models.artifacts.upload import LocalModel, as_given
from steadyserve.models.handlers import StrPath
from steadyserve.models.hosting import Definition, Host, Needs, start_permissions
from steadyserve.models.images.catalog import AwsImage, Release
from steadyserve.models.images.ecr import Image
from steadyserve.models.images.host_images import host_image_for
from steadyserve.s3_location import S3Location, is_remote
from steadyserve.services import kms
from steadyserve_control.spec.checks import is_token

__all__ = ["BaseContainer", "Container", "Definition", "Host", "Staged", "start_permissions"]

_NO_ARCHIVE = (".zip", ".tar", ".pb", ".h5", ".keras")
_CUDA_13_TAG = re.compile(r".*:.*\bcu13\d\b.*|.*/(vllm|sglang):server-sagemaker-cuda.*")


@dataclass(frozen=True, kw_only=True)
class Staged:
    """A container whose files are checked and in S3.

    Attributes:
        code: An archive of handlers that the container downloads by itself.
        variables: What tells the image where the files are.
        downloads: What it fetches from the internet at each start, in words.
        local: The model's files, if they are on this machine.
    """

    data: S3Location | None = None
    code: S3Location | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    downloads: tuple[str, ...] = ()
    local: LocalModel | None = None


@dataclass(frozen=True, kw_only=True)
class BaseContainer:
    """What every container has.

    Attributes:
        model_data: An S3 URI of a `.tar.gz`, an S3 prefix that ends in `/`, or a local folder or tar archive.
        environment: Variables for the container.
        kms_key: The key that `model_data` is encrypted with in S3.
        multi_model: Whether `model_data` is an S3 prefix of many archives, each loaded on its first request.
    """

    model_data: StrPath | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    kms_key: kms.IKey | None = None
    multi_model: bool = False

    def __post_init__(self) -> None:
        check_type("model_data", self.model_data, str | PathLike, "an S3 URI or a local path")
        check_type("environment", self.environment, Mapping, "a dict of text")
        check_key("kms_key", self.kms_key)

    @property
    def takes_hub_token(self) -> bool:
        """Whether the image can download a model from the Hugging Face Hub, and so takes a token for it."""
        return False

    @property
    def has_gpu_build(self) -> bool:
        """Whether what it runs depends on the GPUs that it gets."""
        return isinstance(image := self._image, Release) and "gpu" in image.processors

    @property
    def _image(self) -> Release | str | None:
        """One of AWS's images, or the URI of any other."""
        return None

    def stage(self, scope: Construct, *, network_isolation: bool) -> Staged:
        """Check the image and the model's data, and upload the data if it is local."""
        if isinstance(image := self._image, Release):  # Before any long packing.
            image.warn_if_unpatched(scope)
        local = self._local_data(scope)
        return Staged(data=local.upload(as_given) if local else self._remote_data(scope))

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        """Fit the container to one instance type."""
        raise NotImplementedError

    def _local_data(self, scope: Construct, *, single_file: bool = False) -> LocalModel | None:
        if self.model_data is None or self.multi_model or is_remote(self.model_data):
            return None
        return LocalModel(scope, self.model_data, single_file=single_file)

    def _remote_data(self, scope: Construct, *, refuses_doubt: bool = False) -> S3Location | None:
        uri = str(self.model_data)
        if self.multi_model and (not is_remote(self.model_data) or uri.endswith(".tar.gz")):
            raise ValueError(
                f"model_data is {self.model_data!r}, but multi_model needs an S3 prefix that holds the "
                "archives, such as 's3://my-bucket/models/'"
            )
        if self.model_data is None:
            return None
        if self.multi_model or uri.endswith("/"):
            return S3Location.of_prefix("model_data", uri)
        location = S3Location.of_object("model_data", uri)
        if not uri.endswith((".gz", ".tgz")) and not (is_token(uri) and uri[-1] == "}"):
            doubt = (
                f"model_data is {uri!r}, but SageMaker reads one .tar.gz object or a whole prefix; "
                "give such an archive, a prefix that ends in /, or the model's local folder"
            )
            if refuses_doubt or uri.endswith(_NO_ARCHIVE):
                raise ValueError(doubt)
            warn(scope, "notAnArchive", doubt)
        return location


@dataclass(frozen=True, kw_only=True)
class Container(BaseContainer):
    """Any image in ECR that answers SageMaker's `/ping` and `/invocations`.

    Attributes:
        image_uri: Its URI, or an `AwsImage`.

    `model_data`, `environment`, `kms_key` and `multi_model` are as on `BaseContainer`.
    """

    image_uri: str | AwsImage

    @property
    def _image(self) -> Release | str:
        return self.image_uri.release() if isinstance(self.image_uri, AwsImage) else self.image_uri

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        """Fit the container to one instance type."""
        image, flavour, host_image = image_on(scope, host, source := self._image)
        # Those of AWS's images that come only for GPUs all serve language models.
        generates_text = isinstance(source, Release) and source.processors == {"gpu"}
        needs = Needs(startup_timeout_s=1800, least_busy=True, streams=True) if generates_text else Needs()
        return Definition(
            image, data.data, self.environment, self.kms_key, self.multi_model, None, flavour, host_image, needs=needs
        )


_Kind = TypeVar("_Kind", bound=BaseContainer)


def container_of(kind: type[_Kind], arguments: Mapping[str, Any], **others: Any) -> _Kind:
    """A container from a constructor's `locals()`: each field takes the argument of its name, or one of `others`."""
    given = {each.name: arguments[each.name] for each in fields(kind) if each.name in arguments}
    return kind(**{**given, "environment": arguments["environment"] or {}, **others})


def image_on(
    scope: Construct, host: Host, source: Release | str, *, own_cuda: float | None = None
) -> tuple[Image, str, str | None]:
    """The image for a host, the name of its build, and the host image that it needs.

    `own_cuda` is the version to assume for a URI of the user's whose tag does not say.
    """
    if not isinstance(source, Release):
        image = Image.from_uri(host.stack_state, "image_uri", source)
        cuda = 13 if _CUDA_13_TAG.fullmatch(source) else own_cuda
        return image, "", host_image_for(cuda, host.instance) if host.on_gpu else None
    if host.serverless and "cpu" not in source.processors:
        raise ValueError(
            f"{scope.node.path} needs a GPU, which a serverless endpoint lacks; "
            "to pay nothing while it is idle, scale a component or an AsyncEndpoint to zero"
        )
    build = source.build_for(scope, host.stack_state, host.instance)
    return build.image, build.processor.capitalize(), host_image_for(build.cuda, host.instance)
