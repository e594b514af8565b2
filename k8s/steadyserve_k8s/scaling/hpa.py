"""Scaling by a HorizontalPodAutoscaler."""

from steadyserve_k8s.objects import Json
from steadyserve_k8s.resources import quantity
from steadyserve_k8s.scaling.load import Load, PodLoad
from steadyserve_k8s.scaling.pod_metrics import adapter_name
from steadyserve_k8s.scaling.servers import Servers


def hpa_spec(deployment: str, metrics: list[Json], behavior: Json | None, min_replicas: int, max_replicas: int) -> Json:
    return {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment},
        "minReplicas": min_replicas,
        "maxReplicas": max_replicas,
        "metrics": metrics,
        **({"behavior": behavior} if behavior else {}),
    }


def hpa_metric(servers: Servers, load: Load, target: float) -> Json:
    match load:
        case PodLoad("cpu"):
            # The server alone: a sidecar's idle request would water the share down, and a missing one void it.
            share = {"type": "Utilization", "averageUtilization": int(target)}
            source = {"name": "cpu", "container": servers.container, "target": share}
            return {"type": "ContainerResource", "containerResource": source}
        case PodLoad(signal):
            metric = {"name": adapter_name(servers.server, signal)}
            average = {"type": "AverageValue", "averageValue": quantity(target)}
            return {"type": "Pods", "pods": {"metric": metric, "target": average}}
    raise ValueError(f"load ({load}) cannot be read by a plain HPA; pass keda=Keda(...) to auto_scale()")
