"""Plain dictionaries as cdk8s objects. Typed bindings would be one more large library to load at each synth."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cdk8s import ApiObject, ApiObjectMetadata, Chart, JsonPatch

Json = dict[str, Any]

MAX_BYTES = 180_000
"""What a ConfigMap may hold. `kubectl apply` keeps a copy in an annotation of 256 KiB, and base64 adds a third."""

_API_VERSIONS = {
    "ConfigMap": "v1",
    "Deployment": "apps/v1",
    "GRPCRoute": "gateway.networking.k8s.io/v1",
    "HTTPRoute": "gateway.networking.k8s.io/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "Ingress": "networking.k8s.io/v1",
    "Namespace": "v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "PodMonitor": "monitoring.coreos.com/v1",
    "PodMonitoring": "monitoring.googleapis.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "Rules": "monitoring.googleapis.com/v1",
    "ScaledObject": "keda.sh/v1alpha1",
    "Service": "v1",
    "ServiceAccount": "v1",
    "ServiceMonitor": "monitoring.coreos.com/v1",
}


class Collector(NamedTuple):
    """The kinds of object by which an operator is told to scrape pods, and to evaluate alerts."""

    pod_monitor: str
    endpoints_field: str
    rules: str
    group_defaults: Json
    """What the API server would add to a group of rules, and each apply would then take away."""


PROMETHEUS_OPERATOR = Collector("PodMonitor", "podMetricsEndpoints", "PrometheusRule", {})
GOOGLE_COLLECTOR = Collector("PodMonitoring", "endpoints", "Rules", {"interval": "1m"})


class _LateObject(ApiObject):
    """Works its fields out at synthesis, and then applies the user's patches to them."""

    def __init__(self, chart: Chart, id: str, fields: Callable[[], Json], **properties: Any) -> None:
        self._fields = fields
        self._patches: list[JsonPatch] = []
        super().__init__(chart, id, **properties)

    def add_json_patch(self, *ops: JsonPatch) -> None:
        self._patches += ops

    def to_json(self) -> Any:
        return JsonPatch.apply({**super().to_json(), **self._fields()}, *self._patches)


def add_object(
    chart: Chart,
    kind: str,
    name: str,
    fields: Json | Callable[[], Json],
    *,
    id: str | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
) -> ApiObject:
    """Add an object with these top-level ``fields``, or with those that a function returns at synthesis.

    Its construct id is its kind, unless ``id`` is given.
    """
    if chart.node.try_find_child(id or kind) is not None:
        raise ValueError(f"{chart.node.path} already has its {kind}; change that one with add_json_patch()")
    metadata = ApiObjectMetadata(name=name, labels=labels, annotations=annotations)
    if callable(fields):
        return _LateObject(chart, id or kind, fields, api_version=_API_VERSIONS[kind], kind=kind, metadata=metadata)
    created = ApiObject(chart, id or kind, api_version=_API_VERSIONS[kind], kind=kind, metadata=metadata)
    # From Python, a patch is the only way to give an untyped object a body.
    created.add_json_patch(*(JsonPatch.add(f"/{field}", value) for field, value in fields.items()))
    return created


def without_unset(fields: Json) -> Json:
    """Leave out what is None or empty, as the API server would. A 0 or False stays."""
    return {key: value for key, value in fields.items() if value not in (None, [], {})}
