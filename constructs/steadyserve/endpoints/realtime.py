"""A real-time endpoint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from aws_cdk import Duration
from constructs import Construct

from steadyserve.checks import check_type, warn
from steadyserve.endpoints.base import DEFAULT_VARIANT
from steadyserve.endpoints.capture import DataCapture
from steadyserve.endpoints.dedicated import DedicatedEndpoint
from steadyserve.endpoints.imported import ImportedEndpoint
from steadyserve.endpoints.metrics_config import MetricsConfig
from steadyserve.endpoints.rollback import Rollback
from steadyserve.endpoints.rollout import Rollout
from steadyserve.endpoints.variants import Routing, Shadow, Variant, instance_options
from steadyserve.models.base import BaseModel
from steadyserve.options import explain_keywords, keywords
from steadyserve.services import kms
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.kinds import Kind

_MAX_VARIANTS = 10


class Endpoint(DedicatedEndpoint):
    """Answers requests of up to 6 MB within 60 seconds, on instances that are always running.

    Give `model` and `instance_type`, or else `variants`. `Variant` describes the keywords from
    `fallback_instance_types` on, which apply to the one variant.

    Args:
        variant_name: The name of the one variant; `AllTraffic` by default.
        endpoint_name: By default, one made from the stack's name and this construct's path.
        kms_key: Encrypts the instances' volumes.
        rollout: How an update replaces the instances. Without it, AWS moves all traffic at once and does not wait.
        rollback: Creates alarms that undo an update.
        shadow: A second model that gets a copy of the requests.
        data_capture: Keeps requests and answers in S3.
        metrics_config: Which metrics are published, and how often.
        tags: For the endpoint and all that it creates.
    """

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model: BaseModel | None = None,
        instance_type: str | None = None,
        variant_name: str | None = None,
        variants: Sequence[Variant] | None = None,
        endpoint_name: str | None = None,
        kms_key: kms.IKey | None = None,
        rollout: Rollout | None = None,
        rollback: Rollback | None = None,
        shadow: Shadow | None = None,
        data_capture: DataCapture | None = None,
        metrics_config: MetricsConfig | None = None,
        tags: Mapping[str, str] | None = None,
        fallback_instance_types: Sequence[str] | None = None,
        provision_timeout: Duration | None = None,
        capacity_reservation_arn: str | None = None,
        initial_instance_count: float | None = None,
        vcpus: int | None = None,
        gpus: int | None = None,
        volume_size_gb: float | None = None,
        download_timeout: Duration | None = None,
        startup_timeout: Duration | None = None,
        routing: Routing | None = None,
        inference_ami_version: str | None = None,
    ) -> None:
        options = instance_options(locals())
        check_type("shadow", shadow, Shadow, "Shadow(model=...)")
        check_type("data_capture", data_capture, DataCapture, "DataCapture(destination=...)")
        for variant in variants or ():
            check_type("an entry of variants", variant, Variant, "Variant(name, model=..., instance_type=...)")
        if variants is None:
            if model is None or instance_type is None:
                raise ValueError(f"model is {model!r} and instance_type is {instance_type!r}; give both, or variants")
            name = DEFAULT_VARIANT if variant_name is None else variant_name
            variants = [Variant(name, model=model, instance_type=instance_type, **options)]
        else:
            given = {"model": model, "instance_type": instance_type, "variant_name": variant_name, **options}
            if misplaced := [name for name, value in given.items() if value is not None]:
                raise ValueError(f"{misplaced[0]} is given beside variants; set it on each Variant instead")
        shadow_variant = _shadow_beside(variants, shadow) if shadow else None
        _check_variants(variants, shadow_variant)
        super().__init__(scope, id, endpoint_name, tags)
        self._check_models(variants, data_capture)
        self._deploy(
            Kind.REAL_TIME,
            variants,
            shadow=shadow_variant,
            config={"data_capture_config": data_capture and data_capture.configuration()},
            permissions=data_capture.permissions(self._stack_state.partition) if data_capture else [],
            kms_key=kms_key,
            rollout=rollout,
            rollback=rollback,
            metrics_config=metrics_config,
        )

    @staticmethod
    def from_endpoint_name(
        scope: Construct,
        id: str,
        name: str,
        *,
        variant_name: str = DEFAULT_VARIANT,
        instance_type: str | None = None,
        vcpus: int | None = None,
        gpus: int | None = None,
        server: str | None = None,
    ) -> ImportedEndpoint:
        """One variant of an endpoint that exists already.

        Args:
            instance_type: Scaling on CPU or GPU needs it, or else the counts.
            vcpus: The cores of an instance.
            gpus: The GPUs that the model works on, if it leaves some idle as AWS's TensorFlow image does.
            server: What its model runs on: `"vllm"` or `"sglang"` for an engine's loads and token times, or `"tei"`,
                whose 4XX then count as failures.
        """
        return ImportedEndpoint(scope, id, kind=Kind.REAL_TIME, endpoint_name=name, **keywords(locals(), "name"))

    def _check_models(self, variants: Sequence[Variant], data_capture: DataCapture | None) -> None:
        if any(variant.model.multi_model for variant in variants):
            if data_capture:
                raise ValueError("AWS offers no data_capture for a multi_model endpoint; leave it out")
            if len(variants) > 1:
                warn(self, "multiModelVariants", "AWS does not list several variants as supported with multi_model.")
        if data_capture and any(len(variant.model.containers) > 1 for variant in variants):
            warn(self, "pipelineCapture", "AWS does not list data_capture as supported for a pipeline of containers.")


def _check_variants(variants: Sequence[Variant], shadow: Variant | None) -> None:
    if not 1 <= len(variants) <= _MAX_VARIANTS:
        raise ValueError(f"variants has {len(variants)} entries; give 1 to {_MAX_VARIANTS}")
    names = [variant.name for variant in [*variants, *([shadow] if shadow else [])]]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"more than one variant is named {name!r}; give each its own name")
    if sum(map(is_token, names)) > 1:
        raise ValueError("more than one variant's name is a token, and logical ids are made of them; give text")
    if all(variant.weight == 0 for variant in variants):
        raise ValueError("every variant's weight is 0, so none would get traffic; give one a weight above 0")


def _shadow_beside(variants: Sequence[Variant], shadow: Shadow) -> Variant:
    if len(variants) != 1:
        raise ValueError(f"shadow needs exactly one production variant, and there are {len(variants)}; keep one")
    variant = shadow.beside(variants[0])
    for each in (variants[0], variant):
        if each.model.multi_model or len(each.model.containers) > 1:
            raise ValueError(
                f"shadow needs single models, and {each.name!r} is multi_model or a pipeline; leave shadow out"
            )
    return variant
