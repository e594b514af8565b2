"""The fleet: SageMaker as one tick sees it, within its API rates."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from steadyserve_control.aws import sagemaker
from steadyserve_control.aws.autoscaling import scalable_targets, targets_of
from steadyserve_control.aws.clients import Clients
from steadyserve_control.aws.pace import Pace
from steadyserve_control.loop.ports import Capacity, Clock, RefusedError
from steadyserve_control.spec.kinds import UPDATING, canonical, resource_id
from steadyserve_control.spec.names import WorkloadKey

_RESIZE_INTERVAL_S = 1.0


class SageMakerFleet:
    read_interval_s = 0.2

    def __init__(self, clients: Clients, clock: Clock) -> None:
        self._clients = clients
        self._describe_pace = Pace(clock, self.read_interval_s)
        self._resize_pace = Pace(clock, _RESIZE_INTERVAL_S)
        self._endpoints: dict[str, Mapping[str, Any]] = {}
        self._resized_endpoints: set[str] = set()

    @property
    def resize_wait_s(self) -> float:
        return self._resize_pace.wait_s

    def capacity(self, key: WorkloadKey) -> Capacity:
        status, counts, reason = self._component(key) if key.part == "component" else self._variant(key)
        settled = status == "InService"
        if not settled and status not in (*UPDATING, "Deleting"):
            raise RuntimeError(f"the status is {status}: {reason or 'no reason given'}")
        if settled and None in counts:
            raise RuntimeError(f"{key.endpoint} has no {key.part} {key.name} that reports a count")
        return Capacity(settled, status, counts.ready, counts.desired, reason)

    def rival(self, key: WorkloadKey) -> str | None:
        if isinstance(self._targets, Exception):
            raise self._targets
        if targets_of(self._targets, resource_id(key.part, key.endpoint, key.name)):
            return "Application Auto Scaling also holds this workload; deregister its scalable target"
        return None

    def is_busy(self, key: WorkloadKey) -> bool:
        """The resize of one variant holds up its whole endpoint."""
        return key.part == "variant" and canonical(key.endpoint) in self._resized_endpoints

    def resize(self, key: WorkloadKey, replicas: int) -> None:
        client = self._clients.sagemaker_once
        self._resize_pace.take()
        try:
            sagemaker.resize(client, key, replicas)
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] < 500:
                raise RefusedError(str(error)) from error
            raise
        if key.part == "variant":
            self._resized_endpoints.add(canonical(key.endpoint))

    @cached_property
    def _targets(self) -> list[dict[str, Any]] | Exception:
        """A failure is kept too, so that it takes the tick's time only once."""
        try:
            return scalable_targets(self._clients.autoscaling)
        except Exception as error:
            return error

    def _variant(self, key: WorkloadKey) -> tuple[str, sagemaker.Counts, str]:
        if key.endpoint not in self._endpoints:
            self._describe_pace.take()
            self._endpoints[key.endpoint] = self._clients.sagemaker.describe_endpoint(EndpointName=key.endpoint)
        endpoint = self._endpoints[key.endpoint]
        variants = {variant["VariantName"]: variant for variant in endpoint.get("ProductionVariants", [])}
        counts = sagemaker.variant_counts(variants.get(key.name, {}))
        return endpoint["EndpointStatus"], counts, endpoint.get("FailureReason", "")

    def _component(self, key: WorkloadKey) -> tuple[str, sagemaker.Counts, str]:
        self._describe_pace.take()
        found = self._clients.sagemaker.describe_inference_component(InferenceComponentName=key.name)
        return found["InferenceComponentStatus"], sagemaker.component_counts(found), found.get("FailureReason", "")
