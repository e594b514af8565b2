"""A TensorFlow SavedModel, on AWS's TensorFlow Serving image."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import check_type, warn
from steadyserve.models.artifacts.training_job import artifact_of
from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.containers import Staged, container_of
from steadyserve.models.frameworks.batching import Batching
from steadyserve.models.frameworks.framework import LONGEST_REQUEST_S, Framework, FrameworkContainer
from steadyserve.models.frameworks.hub import HubSource
from steadyserve.models.handlers import Contract, Handlers, StrPath
from steadyserve.models.hosting import Definition, Host
from steadyserve.models.images.catalog import Release
from steadyserve.options import explain_keywords, keywords
from steadyserve.services import ec2, kms
from steadyserve_control.spec.model_servers import TENSORFLOW as TF_SERVING
from steadyserve_control.spec.saved_model import serving_layout


def _advice(names: Collection[str]) -> str | None:
    whole = "handler" in names or ("input_handler" in names and "output_handler" in names)
    return None if whole else "define handler(data, context), or both input_handler and output_handler"


HANDLERS = Contract(functions=("handler", "input_handler", "output_handler"), advice=_advice, has_lib_folder=True)
# The image waits only 60 s for TensorFlow Serving, to load the model or to answer a handler.
_PATIENCE = {"SAGEMAKER_TFS_WAIT_TIME_SECONDS": LONGEST_REQUEST_S}
_TENSORFLOW = Framework(
    images="tensorflow",
    server="tensorflow-inference",
    layout=serving_layout,
    contract=HANDLERS,
    when_slow_to_start=_PATIENCE,
    when_async={
        **_PATIENCE,
        "SAGEMAKER_GUNICORN_TIMEOUT_SECONDS": LONGEST_REQUEST_S,
        "SAGEMAKER_NGINX_PROXY_READ_TIMEOUT_SECONDS": LONGEST_REQUEST_S,
    },
)
_FIRST_WITHOUT_THE_PACKAGE = (2, 20)


@dataclass(frozen=True, kw_only=True)
class TensorFlowContainer(FrameworkContainer):
    """A SavedModel on TensorFlow Serving, for a `PipelineModel`.

    `model_data`, `framework_version`, `image_uri`, `entry_point`, `source_dir`, `environment`, `batching`, `kms_key`
    and `multi_model` are as on `TensorFlowModel`.
    """

    framework: Framework = field(default=_TENSORFLOW, init=False, repr=False)
    hub_source: HubSource = field(default_factory=HubSource, init=False, repr=False)
    batching: Batching | None = None

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        """Fit the container to one instance type, within the limits of TensorFlow's image."""
        if self.image_uri is None:
            if self.multi_model and host.instance and host.on_gpu:
                raise ValueError(
                    f"instance_type is {host.instance.name!r}, but TensorFlow's image cannot host multi_model on a "
                    "GPU; use a CPU type, or inference components"
                )
            if host.asynchronous:
                warn(
                    scope,
                    "predictionLimit",
                    f"AWS's TensorFlow image ends a prediction after {TF_SERVING.timeout_s} seconds, on an "
                    "asynchronous endpoint too. For longer ones, let a handler split the request or call "
                    "context.grpc_port, or build an image that passes --rest_api_timeout_in_ms.",
                )
        return super().define(scope, host, data)

    @property
    def settings(self) -> Mapping[str, tuple[str, str]]:
        """The variables that `batching` sets, each with that argument's name."""
        check_type("batching", self.batching, Batching, "Batching(...)")
        return {
            name: ("batching", value) for name, value in (self.batching.environment() if self.batching else {}).items()
        }

    def _check_handlers(self, scope: Construct, handlers: Handlers | None, network_isolation: bool) -> tuple[str, ...]:
        if handlers and isinstance(release := self._image, Release) and handlers.imports("tensorflow"):
            listed = any(re.match(r"-|tensorflow|tf[-_]", line, re.IGNORECASE) for line in handlers.requirements)
            lacks_it = (self._version or ()) >= _FIRST_WITHOUT_THE_PACKAGE
            if lacks_it and not listed and not handlers.has_vendored_packages:
                raise ValueError(
                    f"the handlers' script imports tensorflow, which the {release.version} image does not have; "
                    "drop the import, or list tensorflow in the requirements.txt beside it"
                )
        return super()._check_handlers(scope, handlers, network_isolation)


class TensorFlowModel(BaseModel):
    """A SavedModel, such as with `framework_version="2.21"`.

    Args:
        model_data: An S3 URI of a `.tar.gz`, an S3 prefix that ends in `/`, or a local folder or tar archive.
        framework_version: With the instance type, it chooses the image.
        image_uri: An image to use instead.
        entry_point: A script with `handler`, or with `input_handler` and `output_handler`.
        source_dir: The folder of that script, with its modules and `requirements.txt`.
        batching: Runs several requests as one batch.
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
        model_data: StrPath,
        framework_version: str | None = None,
        image_uri: str | None = None,
        entry_point: StrPath | None = None,
        source_dir: StrPath | None = None,
        environment: Mapping[str, str] | None = None,
        batching: Batching | None = None,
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
        super().__init__(scope, id, [container_of(TensorFlowContainer, locals())], **model_options(locals()))

    @classmethod
    def from_training_job(
        cls,
        scope: Construct,
        id: str,
        training_job_name: str,
        *,
        framework_version: str | None = None,
        image_uri: str | None = None,
        entry_point: StrPath | None = None,
        source_dir: StrPath | None = None,
        environment: Mapping[str, str] | None = None,
        batching: Batching | None = None,
        kms_key: kms.IKey | None = None,
        multi_model: bool = False,
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> TensorFlowModel:
        """The model that the completed job `training_job_name` of this account and region wrote.

        The deployment looks the job up, and fails with the job's own reason if it did not complete. The other
        arguments are the constructor's. Give `framework_version` or `image_uri`, and `kms_key` if the job encrypted
        its output with a key of yours.
        """
        options = keywords(locals(), "cls", "training_job_name")
        return cls(scope, id, model_data=artifact_of(scope, f"{id}TrainingJob", training_job_name), **options)
