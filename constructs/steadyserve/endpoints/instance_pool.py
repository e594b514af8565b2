"""The instances of one variant: their types, and their place in an endpoint's configuration."""

import re
from typing import Any

from aws_cdk import Duration
from aws_cdk.aws_sagemaker import CfnEndpointConfig
from constructs import Construct

from steadyserve.checks import seconds_or, warn
from steadyserve.endpoints.variants import InstanceOptions, Routing
from steadyserve.instances import resolve_instance
from steadyserve.models.base import HostedModel
from steadyserve_control.spec.checks import check_number, is_token
from steadyserve_control.spec.model_servers import GpuUse

_MAX_FALLBACKS = 4
_POOL_PROVISION_S = 1200
_RESERVATION_ARN = re.compile(r"arn:aws[a-z-]*:sagemaker:[a-z0-9-]*:\d{12}:[a-z0-9-]{1,14}/.+")


class InstancePool:
    """An instance type with its fallbacks, checked against the variant's options.

    Attributes:
        types: In the order in which SageMaker tries them.
        provision_s: How long SageMaker looks for capacity; `None` for AWS's default.
    """

    def __init__(self, scope: Construct, instance_type: str, options: InstanceOptions) -> None:
        self._options = options
        self.first = resolve_instance(scope, instance_type, vcpus=options.get("vcpus"), gpus=options.get("gpus"))
        self.fallbacks = tuple(
            resolve_instance(scope, name, argument="an entry of fallback_instance_types")
            for name in _fallbacks(instance_type, options)
        )
        self.types = (self.first, *self.fallbacks)
        usual_s = _POOL_PROVISION_S if self.fallbacks else None
        self.provision_s = seconds_or(usual_s, "provision_timeout", options.get("provision_timeout"), 300, 3600)
        self._check_options()

    def properties(
        self, *, ami_version: str | None, least_busy: bool, model: HostedModel | None = None
    ) -> dict[str, Any]:
        """The arguments of a `ProductionVariantProperty`. What the user stated wins over the first two."""
        options = self._options
        routing = options.get("routing") or (Routing.LEAST_BUSY if least_busy else None)
        reservation = options.get("capacity_reservation_arn")
        pools = [
            CfnEndpointConfig.InstancePoolProperty(
                instance_type=each.name,
                priority=priority,
                model_name_override=model.name_on(each) if model and model.name_on(each) != model.name else None,
            )
            for priority, each in enumerate(self.types if self.fallbacks else (), 1)
        ]
        return {
            "instance_type": None if pools else self.first.name,
            "instance_pools": pools or None,
            "variant_instance_provision_timeout_in_seconds": self.provision_s,
            "capacity_reservation_config": reservation
            and CfnEndpointConfig.CapacityReservationConfigProperty(
                capacity_reservation_preference="capacity-reservations-only", ml_reservation_arn=reservation
            ),
            "initial_instance_count": options.get("initial_instance_count") or 1,
            "volume_size_in_gb": options.get("volume_size_gb"),
            "routing_config": routing
            and CfnEndpointConfig.RoutingConfigProperty(routing_strategy=Routing(routing).value),
            "inference_ami_version": options.get("inference_ami_version") or ami_version,
        }

    def slowest_start_s(self, timeouts: dict[str, Any]) -> float:
        """How long SageMaker may take to start a replica, given the result of `timeout_properties`."""
        return sum(each for each in (self.provision_s, *timeouts.values()) if each and not is_token(each))

    def gpu_uses(
        self, scope: Construct, model: HostedModel, reserved: float | None = None
    ) -> tuple[GpuUse | None, ...]:
        """What a model does with the GPUs of each type, or with those `reserved`. Idle ones draw a warning."""
        uses = tuple(map(model.gpu_use, self.types))
        for instance, use in zip(self.types, uses, strict=True):
            given = instance.gpus if reserved is None else reserved
            if use and given and not is_token(given) and use.count < given:
                where = f"that {instance.name} has" if reserved is None else "that a copy reserves"
                message = f"The model works on {use.count} of the {given:g} GPUs {where}, and the rest are idle"
                warn(scope, "idleGpus", f"{message}; {use.remedy}.")
        return uses

    def _check_options(self) -> None:
        options = self._options
        if (count := options.get("initial_instance_count")) is not None:
            check_number("initial_instance_count", count, at_least=1, whole=True)
        if (volume := options.get("volume_size_gb")) is not None:
            check_number("volume_size_gb", volume, at_least=1, at_most=512, whole=True)
            if with_disks := [instance.name for instance in self.types if instance.local_storage]:
                raise ValueError(
                    f"volume_size_gb is {volume}, but {with_disks[0]} has local disks and refuses a volume; "
                    "leave it out"
                )
        if (routing := options.get("routing")) not in (None, *Routing):
            raise ValueError(f"routing is {routing!r}; give Routing.LEAST_BUSY or Routing.RANDOM")
        ami = options.get("inference_ami_version")
        if ami is not None and not is_token(ami) and "-ami-sagemaker-inference-" not in ami:
            raise ValueError(
                f"inference_ami_version is {ami!r}; give a name such as 'al2-ami-sagemaker-inference-gpu-3-1'"
            )
        if (arn := options.get("capacity_reservation_arn")) is not None:
            if not is_token(arn) and not (isinstance(arn, str) and _RESERVATION_ARN.fullmatch(arn)):
                raise ValueError(
                    f"capacity_reservation_arn is {arn!r}; give the ARN of a SageMaker training plan for endpoints, "
                    "such as 'arn:aws:sagemaker:us-east-1:111122223333:training-plan/chat'"
                )
            if self.fallbacks:
                raise ValueError(
                    "capacity_reservation_arn allows only the reserved instances, so fallback_instance_types could "
                    "never start; keep one of the two"
                )


def timeout_properties(download: Duration | None, startup: Duration | None, model: HostedModel) -> dict[str, Any]:
    """The time-outs of a variant or a component: the user's, or else those that the model asks for."""
    download_s = seconds_or(model.download_timeout_s, "download_timeout", download, 60, 3600)
    startup_s = seconds_or(model.startup_timeout_s, "startup_timeout", startup, 60, 3600)
    return {
        "model_data_download_timeout_in_seconds": download_s,
        "container_startup_health_check_timeout_in_seconds": startup_s,
    }


def _fallbacks(first: str, options: InstanceOptions) -> list[str]:
    names = options.get("fallback_instance_types", ())
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"fallback_instance_types is {names!r}; give a list, such as ['ml.g6.xlarge']")
    if len(names) > _MAX_FALLBACKS:
        raise ValueError(f"fallback_instance_types has {len(names)} entries; give at most {_MAX_FALLBACKS}")
    for name in names:
        if [first, *names].count(name) > 1:
            raise ValueError(f"fallback_instance_types repeats {name!r}; name each type once, instance_type included")
    return list(names)
