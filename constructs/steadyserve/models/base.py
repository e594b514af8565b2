"""What all models share: a role, a network, and a SageMaker model for each kind of host that they run on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, cast

import jsii
from aws_cdk import Annotations
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sagemaker as sagemaker
from constructs import Construct

from steadyserve.checks import check_name
from steadyserve.instances import resolve_instance
from steadyserve.models.containers import BaseContainer
from steadyserve.models.environment import check_environments, check_secrets
from steadyserve.models.execution_role import PUBLISH_METRICS, ExecutionRole, write_logs
from steadyserve.models.hosting import Definition, Host, HostedModel, OnOneType, check_pool, start_permissions
from steadyserve.models.images.host_images import FOR_TRANSFORM_JOBS
from steadyserve.models.naming import name_after_content
from steadyserve.models.network import MANAGE_INTERFACES, connections_of, place_in_vpc
from steadyserve.models.regions import warn_if_absent
from steadyserve.models.rendering import container_properties
from steadyserve.s3_location import refusal_of_dynamic_reference
from steadyserve.services import IConnectable, ec2
from steadyserve.synthesis import StackState
from steadyserve.tagging import apply_tags
from steadyserve_control.spec.checks import check_count, is_token
from steadyserve_control.spec.signatures import ConstructorSignature

__all__ = ["BaseModel", "HostedModel", "ModelOptions"]


class ModelOptions(TypedDict, total=False):
    """The keywords that every model takes, for code that passes them on. `BaseModel` describes them."""

    model_name: str | None
    role: iam.IRole | None
    vpc: ec2.IVpc | None
    vpc_subnets: ec2.SubnetSelection | None
    security_groups: Sequence[ec2.ISecurityGroup] | None
    network_isolation: bool
    tags: Mapping[str, str] | None


def model_options(arguments: Mapping[str, object]) -> ModelOptions:
    """Pick those keywords from a constructor's `locals()`."""
    return cast(ModelOptions, {name: arguments[name] for name in ModelOptions.__annotations__})


@jsii.implements(iam.IGrantable, IConnectable)
class BaseModel(Construct):
    """A model that any kind of endpoint can host.

    Args:
        containers: What it runs.
        model_name: The start of the name. A digest of the content follows, so that a changed model can replace it.
        role: Your own execution role. It is granted what the model needs, unless it is immutable.
        vpc: Attaches the containers to this VPC.
        vpc_subnets: By default, the private ones. They must span two zones.
        security_groups: By default, a new one that allows all outbound traffic.
        network_isolation: Cuts the containers off from every network.
        tags: For the model and its role.

    Attributes:
        resource: The `CfnModel`, as the first endpoint of this stack uses it.
        resources: That one, and those that other hardware or an endpoint in another stack needed.
        role: The role that SageMaker assumes for it.
        model_name: Its name, as a token.
    """

    __signature__ = ConstructorSignature()

    def __init__(
        self,
        scope: Construct,
        id: str,
        containers: Sequence[BaseContainer],
        *,
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(scope, id)
        self._name_prefix = model_name
        if self._name_prefix is not None:
            check_name("model_name", self._name_prefix)
        self._tags = tags
        apply_tags(self, self._tags)
        self._stack_state = StackState.of(scope).also_of(self)
        warn_if_absent(self, "Model")
        self.containers = tuple(containers)
        self.network_isolation = network_isolation
        self.network = place_in_vpc(self, vpc, vpc_subnets, security_groups)
        self._staged = [
            container.stage(
                self if len(containers) == 1 else Construct(self, f"Container{position}"),
                network_isolation=self.network_isolation,
            )
            for position, container in enumerate(containers, 1)
        ]
        if self.network:
            self.network.warn_if_cut_off(self, [each for staged in self._staged for each in staged.downloads])
        self._execution = ExecutionRole(self, self._stack_state, role)
        self._execution.allow([PUBLISH_METRICS, *([MANAGE_INTERFACES] if self.network else [])])
        self.role = self._execution.role

        # The image depends on the instance type, so the first endpoint may still change this definition.
        self._provisional = self._define(Host(self._stack_state, provisional=True))
        for container, definition in zip(self.containers, self._provisional, strict=True):
            check_secrets(self, definition.environment, takes_hub_token=container.takes_hub_token)
        self.resources: list[sagemaker.CfnModel] = []
        self.resource = self._create(self, "Resource", self._stack_state, self._provisional)
        self.model_name = self.resource.attr_model_name
        self._names: dict[tuple[StackState, str], str] = {}
        self._stack_state.at_synth(self._allow_use_elsewhere)
        self._stack_state.at_synth(self._refuse_dynamic_references)

    @property
    def grant_principal(self) -> iam.IPrincipal:
        """Lets you grant the containers more, as in `table.grant_read_data(model)`."""
        return self.role

    @property
    def connections(self) -> ec2.Connections:
        """Lets the containers through, as in `database.connections.allow_default_port_from(model)`."""
        return connections_of(self, self.network)

    @property
    def multi_model(self) -> bool:
        """Whether a container serves a prefix of archives, of which each request names one."""
        return any(container.multi_model for container in self.containers)

    def for_transform_job(self, scope: Construct, *, instance_type: str, instance_count: int = 1) -> dict[str, Any]:
        """Fit the model to the hardware of a batch transform job, which `scope` starts.

        Returns the fields `ModelName` and `TransformResources` of a `CreateTransformJob` request. The job reads its
        input and writes its output as this model's role, so grant the model those.
        """
        check_count("instance_count", instance_count, at_least=1)
        id = f"TransformOf{self.node.addr[-8:]}"
        scope = cast(Construct, scope.node.try_find_child(id) or Construct(scope, id))
        host = Host(StackState.of(scope), resolve_instance(scope, instance_type, use="transform"))
        hosted = self.host_on(scope, host, "/aws/sagemaker/TransformJobs")
        resources = {"InstanceType": instance_type, "InstanceCount": instance_count}
        if hosted.ami_version:
            resources["TransformAmiVersion"] = FOR_TRANSFORM_JOBS[hosted.ami_version]
        return {"ModelName": hosted.name, "TransformResources": resources}

    def host_on(self, scope: Construct, host: Host, log_group: str) -> HostedModel:
        """Fit the model to a host, and let its role start it there. Endpoints call this."""
        if (host.stack_state.region, host.stack_state.account) != (self._stack_state.region, self._stack_state.account):
            raise ValueError(
                f"{self.node.path} and {scope.node.path} are in stacks with different env settings, and a model "
                "serves in its own account and region only; give both the same env, or each stack its own model"
            )
        fitted = [(each, self._define(each)) for each in host.for_each_type()]
        check_pool(host, [definition for _, definitions in fitted for definition in definitions])
        types = []
        for each, definitions in fitted:
            key = (host.stack_state, _flavour(definitions))
            if key not in self._names:
                self._names[key] = self._name_for(scope, *key, definitions)
            types.append(OnOneType(each, self._names[key], definitions))
        hosted = HostedModel(types)
        own = hosted.definitions if host.stack_state is self._stack_state else self._define_for_own_role(host)
        self._execution.allow([*start_permissions(own, self._stack_state), write_logs(self._stack_state, log_group)])
        return hosted

    def keep_readable_through_updates(self, host: Host) -> None:
        """Let the role read an outgoing model until CloudFormation cleans up, which a rolling rollback needs."""
        definitions = self._define_for_own_role(replace(host, fallbacks=()))
        self._execution.hold_over(self, f"HeldAccess{_flavour(definitions)}", definitions)

    def run_also_as(self, execution: ExecutionRole) -> None:
        """Give an endpoint's own role whatever the user grants this model, before or after this call."""
        execution.share_grants_of(self._execution)

    def _define_for_own_role(self, host: Host) -> list[Definition]:
        """The role's stack cannot refer to the image table of another, so its own is asked."""
        own = replace(host, stack_state=self._stack_state)
        return [definition for each in own.for_each_type() for definition in self._define(each)]

    def _name_for(self, scope: Construct, stack_state: StackState, flavour: str, definitions: list[Definition]) -> str:
        if stack_state is not self._stack_state:
            # An exported name could never change, so the endpoint's stack gets a model of its own.
            return self._create(scope, f"Model{self.node.addr[-8:]}{flavour}", stack_state, definitions).attr_model_name
        if any(used is stack_state for used, _ in self._names):
            return self._create(self, flavour, stack_state, definitions).attr_model_name
        if definitions != self._provisional and (
            (fitted := container_properties(definitions)) != container_properties(self._provisional)
        ):
            self.resource.primary_container, self.resource.containers = fitted
        return self.model_name

    def _define(self, host: Host) -> list[Definition]:
        definitions = [
            container.define(self, host, data) for container, data in zip(self.containers, self._staged, strict=True)
        ]
        check_environments([definition.environment for definition in definitions])
        if host.serverless and any(definition.is_uncompressed for definition in definitions):
            raise ValueError(
                f"the model_data of {self.node.path} is an S3 prefix, which a serverless endpoint cannot read; "
                "give a .tar.gz or a local folder, or use an Endpoint or AsyncEndpoint"
            )
        return definitions

    def _create(
        self, scope: Construct, id: str, stack_state: StackState, definitions: list[Definition]
    ) -> sagemaker.CfnModel:
        primary_container, containers = container_properties(definitions)
        resource = sagemaker.CfnModel(
            scope,
            id,
            execution_role_arn=self._execution.arn,
            primary_container=primary_container,
            containers=containers,
            enable_network_isolation=self.network_isolation or None,
            vpc_config=sagemaker.CfnModel.VpcConfigProperty(**self.network.config()) if self.network else None,
        )
        self.resources.append(resource)
        if stack_state is not self._stack_state:
            apply_tags(resource, self._tags)
        self._execution.precede(resource)
        if self.network:
            resource.node.add_dependency(self.network.routes)
        if prefix := self._name_prefix:
            stack_state.at_synth(lambda: name_after_content(stack_state, resource, prefix, self.role))
        return resource

    def _refuse_dynamic_references(self) -> None:
        """CloudFormation would split the reference's own text into the role's ARNs, and not its value."""
        for container in self.containers:
            for argument in ("model_data", "image_uri"):
                value = getattr(container, argument, None)
                if is_token(value) and str(resolved := self._stack_state.stack.resolve(value)).startswith("{{resolve:"):
                    Annotations.of(self).add_error(refusal_of_dynamic_reference(argument, resolved))

    def _allow_use_elsewhere(self) -> None:
        """A model that no endpoint of its stack hosts must still be created, and may run under any name."""
        if not any(stack_state is self._stack_state for stack_state, _ in self._names):
            self._execution.allow(start_permissions(self._provisional, self._stack_state))
        if not self._names:
            self._execution.allow([write_logs(self._stack_state, "/aws/sagemaker/*")])
            if any(container.has_gpu_build for container in self.containers):
                Annotations.of(self).add_info(  # No warning, since this is right for a job on CPUs.
                    "No endpoint uses this model, so it gets its CPU image, or one GPU if it has no such image. "
                    "For a transform job, state the hardware with for_transform_job(scope, instance_type=...).",
                )


def _flavour(definitions: list[Definition]) -> str:
    return "".join(dict.fromkeys(definition.flavour for definition in definitions))
