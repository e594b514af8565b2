"""Scaling by a HorizontalPodAutoscaler."""

from cdk8s import Chart

from steadyserve_control.spec.model_servers import ModelServer
from steadyserve_k8s.objects import Json, add_object
from steadyserve_k8s.resources import quantity
from steadyserve_k8s.scaling.load import Load, PodLoad
from steadyserve_k8s.scaling.pod_metrics import adapter_name
from steadyserve_k8s.scaling.servers import Servers, server_of, target_of


class HpaEngine:
    def __init__(
        self, chart: Chart, name: str, servers: Servers | None, *, min_replicas: int, max_replicas: int
    ) -> None:
        self._server = server_of(servers)
        deployment, self._container = target_of(servers, name)
        self._spec: Json = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment},
            "minReplicas": min_replicas,
            "maxReplicas": max_replicas,
            "metrics": [],
        }
        self.api_object = add_object(chart, "HorizontalPodAutoscaler", name, lambda: {"spec": self._spec})

    def add_signal(self, load: Load, target: float) -> None:
        self._spec["metrics"].append(_metric(self._server, self._container, load, target))

    def set_behavior(self, behavior: Json) -> None:
        self._spec["behavior"] = behavior


def _metric(server: ModelServer, container: str, load: Load, target: float) -> Json:
    match load:
        case PodLoad("cpu"):
            # The server alone: a sidecar's idle request would water the share down, and a missing one void it.
            share = {"type": "Utilization", "averageUtilization": int(target)}
            source = {"name": "cpu", "container": container, "target": share}
            return {"type": "ContainerResource", "containerResource": source}
        case PodLoad(signal):
            average = {"type": "AverageValue", "averageValue": quantity(target)}
            return {"type": "Pods", "pods": {"metric": {"name": adapter_name(server, signal)}, "target": average}}
    raise ValueError(f"load ({load}) cannot be read by a plain HPA; pass keda=Keda(...) to auto_scale()")
