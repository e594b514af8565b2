"""Scaling by a KEDA ScaledObject."""

from collections.abc import Mapping
from dataclasses import dataclass

from steadyserve_control.spec.pod_queries import PodQueries, label_prefix, pods_of
from steadyserve_k8s import checks
from steadyserve_k8s.objects import Json
from steadyserve_k8s.scaling.load import Load, PodLoad, QueryLoad, QueueLoad
from steadyserve_k8s.scaling.name_check import add_name_check
from steadyserve_k8s.scaling.servers import Servers

_WAKE_POLL_S = 15


@dataclass(frozen=True, kw_only=True)
class Keda:
    """Has KEDA do the scaling. It reads Prometheus and queues without an adapter, and can scale to zero.

    Args:
        prometheus_url: Where KEDA reaches Prometheus. Every signal but CPU and a queue needs it.
        prometheus_authentication: A TriggerAuthentication in the namespace, if Prometheus needs a login.
        prometheus_headers: Sent with each query, such as ``{"X-Scope-OrgID": "team"}``. They must not be secret.
        dcgm_honor_labels: Whether the GPU exporter's series name the GPU's user in ``pod``, not ``exported_pod``.
        check_names: Stop pods that the queries would not find, because Kustomize has moved or renamed them.
            Turn it off if your overlays patch the queries themselves.
    """

    prometheus_url: str | None = None
    prometheus_authentication: str | None = None
    prometheus_headers: Mapping[str, str] | None = None
    dcgm_honor_labels: bool = False
    check_names: bool = True

    def __post_init__(self) -> None:
        if self.prometheus_url is not None:
            checks.url("prometheus_url", self.prometheus_url)
        if self.prometheus_authentication is not None:
            checks.dns_name("prometheus_authentication", self.prometheus_authentication)
        headers = checks.plain_headers("prometheus_headers", self.prometheus_headers, "pass prometheus_authentication")
        for name, value in headers.items():
            checks.matching(f"prometheus_headers[{name!r}]", value, "[^,=]*", "KEDA splits headers at ',' and '='")


def scaled_object_spec(
    deployment: str, triggers: list[Json], behavior: Json | None, min_replicas: int, max_replicas: int
) -> Json:
    spec: Json = {
        "scaleTargetRef": {"name": deployment},
        "minReplicaCount": min_replicas,
        "maxReplicaCount": max_replicas,
        **({"pollingInterval": _WAKE_POLL_S} if min_replicas == 0 else {}),
        "triggers": triggers,
    }
    if behavior:
        spec["advanced"] = {"horizontalPodAutoscalerConfig": {"behavior": behavior}}
        if min_replicas == 0:
            # KEDA takes the step to zero itself, and at once for a new object unless it has an initial cooldown.
            delay_s = behavior["scaleDown"]["stabilizationWindowSeconds"]
            spec |= {"cooldownPeriod": delay_s, "initialCooldownPeriod": delay_s}
    return spec


def trigger(keda: Keda, servers: Servers, namespace: str | None, deployment: str, load: Load, target: float) -> Json:
    """Return what has KEDA read a load. If its query names the pods, they get the check of their names."""
    match load:
        case PodLoad("cpu"):
            metadata = {"value": _decimal(target), "containerName": servers.container}
            return {"type": "cpu", "metricType": "Utilization", "metadata": metadata}
        case QueueLoad(url, region, authentication):
            metadata = {"queueURL": url, "awsRegion": region, "queueLength": _decimal(target)}
            if authentication is None:
                metadata["identityOwner"] = "operator"
            return _averaged("aws-sqs-queue", metadata, authentication)
        case QueryLoad(query):
            return _prometheus_trigger(keda, load, query, target)
        case PodLoad(signal):
            if namespace is None:
                raise ValueError(f"namespace (None) is needed for KEDA to find {load}; pass namespace to the chart")
            prefix = label_prefix(signal, keda.dcgm_honor_labels)
            each_pod = PodQueries(servers.server, pods_of(namespace, deployment, prefix)).load(signal, prefix)
            total = _prometheus_trigger(keda, load, f"sum({each_pod})", target)
            if keda.check_names:
                add_name_check(servers, namespace, deployment)
            return total
    raise ValueError(f"load ({load!r}) is not a signal; pass one such as Load.cpu()")


def _prometheus_trigger(keda: Keda, load: Load, query: str, target: float) -> Json:
    if keda.prometheus_url is None:
        raise ValueError(f"prometheus_url (None) is needed for KEDA to read {load}; pass Keda(prometheus_url=...)")
    metadata = {
        "serverAddress": keda.prometheus_url,
        "query": query,
        "threshold": _decimal(target),
        # By default an empty result reads as 0, and a lost scrape would scale in.
        "ignoreNullValues": "false",
    }
    if headers := keda.prometheus_headers:
        metadata["customHeaders"] = ",".join(f"{name}={value}" for name, value in headers.items())
    return _averaged("prometheus", metadata, keda.prometheus_authentication)


def _averaged(kind: str, metadata: dict[str, str], authentication: str | None) -> Json:
    trigger: Json = {"type": kind, "metricType": "AverageValue", "metadata": metadata}
    if authentication is not None:
        trigger["authenticationRef"] = {"name": authentication}
    return trigger


def _decimal(value: float) -> str:
    return f"{value:.3f}".rstrip("0").rstrip(".")
