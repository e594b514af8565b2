"""One model on a component endpoint."""

from __future__ import annotations

from os import PathLike
from typing import Any, TypedDict

from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk.aws_sagemaker import CfnInferenceComponent
from constructs import Construct

from steadyserve.checks import check_name, warn
from steadyserve.endpoints.components.adapter import Adapter
from steadyserve.endpoints.components.host import ComponentHost
from steadyserve.endpoints.components.placement import Reservation
from steadyserve.endpoints.imported import ImportedComponent
from steadyserve.endpoints.instance_pool import timeout_properties
from steadyserve.endpoints.rollback import Rollback, check_guards, guarded_rollout, read_alarms
from steadyserve.endpoints.rollout import Rollout
from steadyserve.endpoints.scalable import Scalable, ServingUnit
from steadyserve.instances import has_accelerators
from steadyserve.models.base import BaseModel
from steadyserve.models.containers import Host, start_permissions
from steadyserve.models.execution_role import write_logs
from steadyserve.options import explain_keywords, keywords
from steadyserve.permissions import attach_policy
from steadyserve.services import kms
from steadyserve.subject import ScalingSubject
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import check_number
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.log_groups import component_log_group


class ComponentOptions(TypedDict, total=False):
    """The keywords of `add_component`, for a program that passes them on."""

    cpus: float | None
    gpus: float | None
    copies: float
    component_name: str | None
    download_timeout: Duration | None
    startup_timeout: Duration | None
    rollout: Rollout | None
    rollback: Rollback | None


class InferenceComponent(Construct, Scalable):
    """What `ComponentEndpoint.add_component` returns, which describes the arguments. Its `auto_scale` counts copies.

    Attributes:
        component_name: What callers pass as `InferenceComponentName`.
        component_arn: Its ARN.
        resource: The `CfnInferenceComponent`.
        adapters: What `add_adapter` returned.
    """

    def __init__(
        self,
        endpoint: ComponentHost,
        id: str,
        *,
        model: BaseModel,
        memory_mb: float,
        cpus: float | None = None,
        gpus: float | None = None,
        copies: float = 1,
        component_name: str | None = None,
        download_timeout: Duration | None = None,
        startup_timeout: Duration | None = None,
        rollout: Rollout | None = None,
        rollback: Rollback | None = None,
    ) -> None:
        check_guards(rollout, rollback)
        pool = endpoint._pool
        if gpus is None and any(map(has_accelerators, pool.types)):
            gpus = 1
        self.reservation, self.copies = Reservation(memory_mb, cpus, gpus), copies
        for instance in pool.types:
            self.reservation.check(instance)
        check_number("copies", copies, at_least=1, whole=True)
        if component_name is not None:
            check_name("component_name", component_name)
        endpoint._share_network(model)
        super().__init__(endpoint, id)

        stack_state = StackState.of(self)
        self.model, self._endpoint = model, endpoint
        self.adapters: list[Adapter] = []
        self.component_name, resource_id = endpoint._name_component(self, component_name)
        self.log_group = component_log_group(self.component_name)
        download_timeout = endpoint._options.get("download_timeout") if download_timeout is None else download_timeout
        startup_timeout = endpoint._options.get("startup_timeout") if startup_timeout is None else startup_timeout
        host = Host(stack_state, pool.first, slow_start=bool(startup_timeout), gpus=gpus, fallbacks=pool.fallbacks)
        self.hosted = model.host_on(self, host, self.log_group)
        model.run_also_as(endpoint._execution)
        endpoint._execution_roles.append(model.role)
        endpoint._allow(
            id, [*start_permissions(self.hosted.definitions, stack_state), write_logs(stack_state, self.log_group)]
        )
        endpoint._require_host_image(self.hosted.ami_version)

        timeouts = timeout_properties(download_timeout, startup_timeout, self.hosted)
        self.resource = CfnInferenceComponent(
            self,
            resource_id,
            endpoint_name=endpoint.endpoint_name,
            variant_name=endpoint.variant_name,
            inference_component_name=self.component_name,
            runtime_config=CfnInferenceComponent.InferenceComponentRuntimeConfigProperty(copy_count=copies),
            **self._specifications(timeouts),
        )
        # A new model changes the endpoint's role but not the endpoint, so nothing else orders the two.
        self.resource.node.add_dependency(endpoint.role)
        self.node.default_child = self.resource
        self.component_arn = self.resource.ref
        subject = ScalingSubject(
            Kind.COMPONENT,
            endpoint.endpoint_name,
            endpoint.variant_name,
            (endpoint.endpoint_arn,),
            pool.first,
            self.resource,
            self.component_name,
            (self.component_arn,),
            physical_name=endpoint.physical_name,
            fallbacks=pool.fallbacks,
            gpu_uses=pool.gpu_uses(self, self.hosted, gpus or 0),
            reserved_gpus=gpus,
            streams=self.hosted.streams,
            server=self.hosted.server,
            config=endpoint.config,
            slowest_start_s=pool.slowest_start_s(timeouts),
        )
        self._serving = ServingUnit(self, "Scaling", subject)
        if rollout := guarded_rollout(self, rollout, rollback, Rollout.rolling):
            self._guard_updates(rollout, rollback, host)

    @staticmethod
    def from_component_name(
        scope: Construct,
        id: str,
        name: str,
        *,
        endpoint_name: str,
        instance_type: str | None = None,
        server: str | None = None,
    ) -> ImportedComponent:
        """A component that exists already, with `auto_scale`, `grant_invoke`, `metric_*` and `monitor`.

        Args:
            name: The component's own name.
            endpoint_name: The endpoint that hosts it.
            instance_type: That endpoint's type. With it, a policy that would get no data there is objected to, and
                the dashboard shows the GPUs.
            server: What its model runs on, as for `Endpoint.from_endpoint_name`.
        """
        return ImportedComponent(scope, id, component_name=name, **keywords(locals(), "name"))

    def grant_invoke(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow requests to this component, and to no other on its endpoint. An adapter has a grant of its own."""
        return self._endpoint._grant(grantee, self._endpoint._invoke(self.component_arn))

    @explain_keywords()
    def add_adapter(
        self,
        id: str,
        *,
        model_data: str | PathLike[str],
        component_name: str | None = None,
        kms_key: kms.IKey | None = None,
    ) -> Adapter:
        """Load a LoRA adapter into every copy. It takes no resources of its own, and callers name it as a component.

        Args:
            model_data: The S3 URI of a `.tar.gz`, or a local folder or archive, with `adapter_config.json` at its top.
            component_name: By default, one made from the stack's name and the adapter's path.
            kms_key: The key that `model_data` is encrypted with in S3.
        """
        if self.hosted.serves_adapters is False:
            raise ValueError(
                f"{self.model.node.path} does not load adapters; give a VllmModel "
                "engine_options={'enable_lora': True}, or use an image of your own that does"
            )
        if id in ("Scaling", "Policy") or self.node.try_find_child(id):
            raise ValueError(f"an adapter's id is {id!r}, which {self.node.path} already uses; choose another")
        adapter = Adapter(
            self,
            id,
            endpoint=self._endpoint,
            base=self.resource,
            base_model=self.hosted,
            base_role=self.model.role,
            model_data=model_data,
            component_name=component_name,
            kms_key=kms_key,
        )
        if not self.adapters:
            StackState.of(self).at_synth(self._warn_if_adapters_may_not_wake)
        self.adapters.append(adapter)
        return adapter

    def _unit(self) -> ServingUnit:
        return self._serving

    def _specifications(self, timeouts: dict[str, Any]) -> dict[str, Any]:
        """One specification, or one for each type of a pool where the model differs between them."""
        component, types = CfnInferenceComponent, self._endpoint._pool.types
        common: dict[str, Any] = {
            "compute_resource_requirements": component.InferenceComponentComputeResourceRequirementsProperty(
                min_memory_required_in_mb=self.reservation.memory_mb,
                number_of_cpu_cores_required=self.reservation.cpus,
                number_of_accelerator_devices_required=self.reservation.gpus,
            ),
            "startup_parameters": (
                component.InferenceComponentStartupParametersProperty(**timeouts) if any(timeouts.values()) else None
            ),
        }
        if all(self.hosted.name_on(instance) == self.hosted.name for instance in types):
            return {
                "specification": component.InferenceComponentSpecificationProperty(
                    model_name=self.hosted.name, **common
                )
            }
        for_type = component.InferenceComponentSpecificationForInstanceTypeProperty
        return {
            "specifications": [
                for_type(instance_type=each.name, model_name=self.hosted.name_on(each), **common) for each in types
            ]
        }

    def _guard_updates(self, rollout: Rollout, rollback: Rollback | None, host: Host) -> None:
        alarms = rollback.create_alarms(self, [self._serving.subject], rollout) if rollback else []
        self.resource.deployment_config = rollout.for_component([alarm.alarm_name for alarm in alarms])
        self.model.keep_readable_through_updates(host)
        self._endpoint._execution.hold_over(self, "HeldAccess", self.hosted.definitions)
        host.stack_state.at_synth(lambda: self._serving.warn_if_steps_do_not_fit(self.copies))
        if alarms:
            self._endpoint._execution.allow(read_alarms(alarms))
            self.resource.node.add_dependency(attach_policy(self, "Policy", [self.model.role], read_alarms(alarms)))

    def _warn_if_adapters_may_not_wake(self) -> None:
        if self._serving.scaling and 0 in self._serving.scaling.minima:
            warn(
                self,
                "adaptersAtZero",
                "AWS does not say whether a request to an adapter counts as one to its base component, so it may "
                "not wake the base from zero. Try it in a test stack first, or keep one copy.",
            )
