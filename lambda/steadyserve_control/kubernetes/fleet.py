"""A Deployment's pods, which are resized through its ``scale`` subresource."""

from http import HTTPStatus
from typing import Any

from steadyserve_control.kubernetes.api import Api
from steadyserve_control.kubernetes.transport import HttpError
from steadyserve_control.loop.ports import BusyError, Capacity, RefusedError
from steadyserve_control.spec.names import WorkloadKey


class DeploymentFleet:
    read_interval_s = resize_wait_s = 0.0

    def __init__(self, api: Api, container: str = "") -> None:
        self._api, self._container = api, container
        self._seen: dict[WorkloadKey, int] = {}

    def capacity(self, key: WorkloadKey) -> Capacity:
        """Read the Deployment itself, since its scale counts pods that are not ready too."""
        found = self._api.get(f"deployments/{key.name}")
        if self._container:
            names = [each["name"] for each in found["spec"]["template"]["spec"]["containers"]]
            if self._container not in names:
                raise ValueError(f"container is {self._container!r}, which {key.name} lacks; give {' or '.join(names)}")
        status = found.get("status", {})
        self._seen[key] = found["spec"]["replicas"]
        failures = [each for each in status.get("conditions", []) if each["type"] == "ReplicaFailure"]
        deleting = "deletionTimestamp" in found["metadata"]
        return Capacity(
            settled=not deleting,  # A Deployment takes a new count in the middle of a rollout too.
            status="Terminating" if deleting else "Active",
            ready=status.get("readyReplicas", 0),
            desired=self._seen[key],
            failure_reason=failures[0].get("message", "") if failures else "",
        )

    def rival(self, key: WorkloadKey) -> str | None:
        """KEDA deletes its HPA while it is paused, and still sets the count, so its own objects are looked at too."""
        hpas = self._api.get("horizontalpodautoscalers")["items"]
        for kind, found in [("ScaledObject", self._scaled_objects()), ("HorizontalPodAutoscaler", hpas)]:
            for autoscaler in found:
                target = autoscaler["spec"]["scaleTargetRef"]
                if (target.get("kind") or "Deployment", target["name"]) == ("Deployment", key.name):
                    return f"the {kind} {autoscaler['metadata']['name']} also holds this Deployment; delete it"
        return None

    def _scaled_objects(self) -> list[Any]:
        try:
            return list(self._api.get("scaledobjects")["items"])
        except HttpError as error:
            # The cluster has no KEDA, or the chart was made with check_keda=False.
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                return []
            raise

    def is_busy(self, key: WorkloadKey) -> bool:
        return False

    def resize(self, key: WorkloadKey, replicas: int) -> None:
        """Change only the count that the decision was based on."""
        path = f"deployments/{key.name}/scale"
        try:
            scale = self._api.get(path)
        except Exception as error:
            raise _not_changed(error) from error
        if scale["spec"].get("replicas", 0) != self._seen[key]:
            raise BusyError("the count has changed since it was read")
        try:
            self._api.patch(path, scale["metadata"]["resourceVersion"], {"spec": {"replicas": replicas}})
        except HttpError as error:
            if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                raise
            raise _not_changed(error) from error


def _not_changed(error: Exception) -> Exception:
    # A 429 is a refusal: as a mere delay, it could last for ever without an alert.
    in_conflict = isinstance(error, HttpError) and error.status == HTTPStatus.CONFLICT
    return BusyError(str(error)) if in_conflict else RefusedError(str(error))
