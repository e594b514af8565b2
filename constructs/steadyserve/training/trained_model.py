"""The model that a pipeline has published, for any kind of endpoint."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aws_cdk import Acknowledgment, Tags, Validations
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sagemaker as sagemaker
from constructs import Construct

from steadyserve import packing
from steadyserve.checks import warn
from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.containers import Staged
from steadyserve.models.frameworks.tensorflow import HANDLERS, TensorFlowContainer
from steadyserve.models.handlers import Handlers, StrPath
from steadyserve.models.hosting import Definition, Host, HostedModel
from steadyserve.models.images import catalog
from steadyserve.s3_location import S3Location, is_remote
from steadyserve.synthesis import StackState, once_per_stack
from steadyserve.training.address import PublishedAddress
from steadyserve_control.spec.model_files import refuse_stray_handlers
from steadyserve_control.spec.saved_model import GRAPH, serving_layout

_CONTAINER_FILES = Path(__file__).with_name("container")
_BELOW_DEFAULT_PRIORITY = 90  # An endpoint's own tag of the same key wins.


@dataclass(frozen=True, kw_only=True)
class PublishedContainer(TensorFlowContainer):
    """Each stack that hosts it reads the address itself, since a value passed between stacks would go stale.

    Attributes:
        packed_handlers: The handlers that the published archive already holds.
    """

    locate: Callable[[StackState], S3Location]
    packed_handlers: Handlers | None

    @property
    def replaces_handlers(self) -> bool:
        return self.entry_point is not None or self.source_dir is not None

    def stage(self, scope: Construct, *, network_isolation: bool) -> Staged:
        staged = super().stage(scope, network_isolation=network_isolation)
        if self.replaces_handlers:
            return staged
        return replace(staged, downloads=self._check_handlers(scope, self.packed_handlers, network_isolation))

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        if self.replaces_handlers and host.stack_state is not StackState.of(scope):
            raise ValueError(
                f"{scope.node.path} has handlers of its own, so an endpoint of another stack would not see new runs; "
                "create it in that stack with pipeline.model(self, 'Model', ...)"
            )
        return super().define(
            scope, host, data if self.replaces_handlers else replace(data, data=self.locate(host.stack_state))
        )


class TrainedModel(BaseModel):
    """What `TrainingPipeline.model` returns. It passes its tags on to whatever hosts it.

    Args:
        container: Where it finds the published archive.

    `BaseModel` has `model_name`, `role`, `vpc`, `vpc_subnets`, `security_groups`, `network_isolation` and `tags`.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        container: PublishedContainer,
        *,
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(scope, id, [container], **model_options(locals()))
        _excuse_address(self)

    def host_on(self, scope: Construct, host: Host, log_group: str) -> HostedModel:
        """Fit the model to a host, with the pipeline's tags. Endpoints call this."""
        for key, value in (self._tags or {}).items():
            Tags.of(scope).add(key, value, priority=_BELOW_DEFAULT_PRIORITY)
        hosted = super().host_on(scope, host, log_group)
        for child in scope.node.children:
            if isinstance(child, sagemaker.CfnModel):  # A host in another stack gets a model of its own.
                _excuse_address(child)
        return hosted


def _excuse_address(model: Construct) -> None:
    reason = "Inside Fn::If, the check takes the name of an SSM parameter for its value, which is an S3 URI."
    Validations.of(model).acknowledge(Acknowledgment(id="CloudFormation-Validate::F3031", reason=reason))


def locator(
    scope: Construct, address: PublishedAddress, fallback: S3Location | None
) -> Callable[[StackState], S3Location]:
    """Finds the published archive from a stack. `scope` is where the model is declared."""

    @once_per_stack
    def locate(stack_state: StackState) -> S3Location:
        stand_in = fallback
        # Refusing this deployment would undo the pipeline too, and no run could ever start.
        if stand_in is None and address.is_beside(stack_state.stack):
            stand_in = packing.upload_entries(scope, placeholder_entries())
        return S3Location.of_object("model_data", address.read(stack_state.stack, stand_in.uri if stand_in else None))

    return locate


def fallback_location(scope: Construct, fallback: StrPath | None, handlers: Handlers | None) -> S3Location | None:
    """A local fallback gets the pipeline's handlers; one in S3 is served as it is."""
    if fallback is None:
        return None
    if is_remote(fallback):
        return S3Location.of_object("fallback", str(fallback))
    model = LocalModel(scope, fallback, argument="fallback")
    if handlers is None:
        refuse_stray_handlers(model.source, model.files, HANDLERS.script)
    return model.upload(serving_layout, handlers.entries if handlers else ())


def serving_version(scope: Construct, training_version: str | None) -> str:
    """The serving image of the same release as training, or else the newest."""
    if training_version is None:
        raise ValueError(
            "framework_version is None here and on the pipeline, so no serving image can be chosen; "
            "give framework_version or image_uri to model()"
        )
    release, available = training_version.split(".")[:2], catalog.versions("tensorflow", "inference")
    if same := [version for version in available if version.split(".")[:2] == release]:
        return same[-1]
    warn(
        scope,
        "otherServingVersion",
        f"TensorFlow {training_version} has no serving image, so {available[-1]} is used, which cannot load "
        "operations that came later. State framework_version in model() to choose.",
    )
    return available[-1]


def placeholder_entries() -> list[packing.Entry]:
    """A graph that loads, behind a handler that answers every request with what to do next."""
    return [
        packing.Entry(f"1/{GRAPH}", (_CONTAINER_FILES / "placeholder.pb").read_bytes()),
        packing.Entry(HANDLERS.path, (_CONTAINER_FILES / "placeholder_handler.py").read_bytes()),
    ]
