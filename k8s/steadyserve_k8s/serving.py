"""What the chart of any model server has: its objects, the ways in to them, and its autoscaler."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cdk8s import ApiObject, Chart, JsonPatch
from constructs import Construct

from steadyserve_control.spec.checks import Timespan
from steadyserve_control.spec.model_servers import ModelServer
from steadyserve_k8s import checks, kustomize, network, workload
from steadyserve_k8s.names import CHART_LABEL, digest
from steadyserve_k8s.objects import GOOGLE_COLLECTOR, PROMETHEUS_OPERATOR, Collector, Json, add_object
from steadyserve_k8s.resources import Resources
from steadyserve_k8s.scaling import Controller, Keda, Scaling, Servers
from steadyserve_k8s.scaling.servers import SetGoals

_DEFAULT_REPLICAS = 2
_SCHEDULE_AND_PULL_S = 600


class ServerPod(NamedTuple):
    """What one server's own chart works out.

    Attributes:
        app: The value of ``app.kubernetes.io/name``. It is in the selector, so it can never change.
        startup_s: The longest that a pod may take to become ready, once its images are there.
        files: The text files in ``containers.CONFIG_FOLDER``.
        binary_maps: The ``binaryData`` of further ConfigMaps, by their names.
        request_threads: How many requests the server takes at once, if no metric shows those beyond that.
    """

    server: ModelServer
    app: str
    container: Json
    resources: Resources
    startup_s: int
    drain_s: int
    files: Mapping[str, str] = {}
    init_containers: Sequence[Json] = ()
    volumes: Sequence[Json] = ()
    binary_maps: Mapping[str, Mapping[str, str]] = {}
    request_threads: int = 0
    set_goals: SetGoals | None = None


class ScalableChart(Chart):
    """A chart that can give one Deployment an autoscaler."""

    name: str
    _servers: Servers
    _has_gpus: bool
    _replicas: int | None = None

    def __init__(self, scope: Construct, id: str, *, namespace: str | None, labels: Mapping[str, str]) -> None:
        self._scaling: Scaling | None = None
        self._collectors: list[tuple[Collector, dict[str, str]]] = []
        if namespace is not None:
            checks.dns_label("namespace", namespace)
        super().__init__(scope, id, namespace=namespace, labels=labels)

    def auto_scale(
        self,
        *,
        min_replicas: int = 1,
        max_replicas: int,
        keda: Keda | None = None,
        controller: Controller | None = None,
    ) -> Scaling:
        """Hand the replica count to an HPA, to KEDA or to the controller. Give the result a signal or a policy.

        Args:
            min_replicas: The fewest pods. 0 needs ``keda`` or ``controller``, and a signal from outside the pods.
            max_replicas: The most pods.
            keda: Has KEDA do the scaling, in place of a plain HPA.
            controller: Has a pod of the chart's own do it, which runs any policy.
        """
        if self._scaling is not None:
            raise ValueError(f"{self.node.path} already has an autoscaler; add signals to the first auto_scale()")
        self._scaling = Scaling(
            self,
            self.name,
            min_replicas=min_replicas,
            max_replicas=max_replicas,
            keda=keda,
            has_gpus=self._has_gpus,
            servers=self._servers,
            controller=controller,
            replicas=self._replicas,
        )
        self._scaling._monitor_with(self._collectors)
        return self._scaling

    def _add_collector(self, collector: Collector, labels: dict[str, str]) -> None:
        self._collectors.append((collector, labels))
        if self._scaling is not None:
            self._scaling._monitor_with(self._collectors[-1:])


class ServingChart(ScalableChart):
    """A Deployment of model servers. Each server's chart spells the keywords out, and explains them."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        pod: ServerPod,
        *,
        name: str,
        namespace: str | None,
        create_namespace: bool,
        labels: Mapping[str, str] | None,
        replicas: int | None,
        service_account_annotations: Mapping[str, str] | None,
        service_account_name: str | None,
        image_pull_secrets: Sequence[str],
        node_selector: Mapping[str, str] | None,
        tolerations: Sequence[Mapping[str, Any]],
        affinity: Mapping[str, Any] | None,
        pod_annotations: Mapping[str, str] | None,
    ) -> None:
        self.name, self._server, self._has_gpus = name, pod.server, pod.resources.gpus > 0
        self._selector = {"app.kubernetes.io/name": pod.app, "app.kubernetes.io/instance": name}
        self._replicas = None if replicas is None else checks.whole_number("replicas", replicas, minimum=0)
        all_labels = _with_selector(checks.labels("labels", labels), self._selector)
        super().__init__(scope, id, namespace=namespace, labels=all_labels)

        if create_namespace:
            self._add_namespace()
        self.service_account = self._add_service_account(service_account_name, service_account_annotations)
        self.service_account_name = service_account_name or name
        # Named by content, so that old pods keep their own configuration during a rollout, and after an undo.
        config_name = f"{name}-config-{digest(repr(pod.files))}" if pod.files else None
        if config_name:
            self.config_map = add_object(self, "ConfigMap", config_name, {"immutable": True, "data": pod.files})
        for map_name, data in pod.binary_maps.items():
            add_object(self, "ConfigMap", map_name, {"immutable": True, "binaryData": data}, id=map_name)
        service = network.service_spec(self._selector, pod.server)
        self.service = self._add("Service", service, labels={CHART_LABEL: name})

        scraping = workload.scrape_annotations(pod.server.ports[pod.server.scraped_port], pod.server.metrics_path)
        annotations = scraping | checks.annotations("pod_annotations", pod_annotations)
        pod_spec = workload.pod_spec(
            main=pod.container,
            init_containers=list(pod.init_containers),
            config_map=config_name,
            volumes=pod.volumes,
            service_account=self.service_account_name,
            image_pull_secrets=image_pull_secrets,
            drain_s=pod.drain_s,
        ) | workload.placement(self._selector, node_selector, tolerations, affinity, pod.resources.gpus)
        selects = {"selector": {"matchLabels": self._selector}}
        spec = selects | {
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}},
            "progressDeadlineSeconds": _SCHEDULE_AND_PULL_S + pod.startup_s,
            "template": {"metadata": {"labels": all_labels, "annotations": annotations}, "spec": pod_spec},
        }
        self.deployment = add_object(self, "Deployment", name, lambda: {"spec": self._fixed_count() | spec})
        self.node.default_child = self.deployment
        # With minAvailable, a single replica would block every node drain.
        budget = selects | {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
        self.disruption_budget = self._add("PodDisruptionBudget", budget)
        self._servers = Servers(
            deployment=self.deployment,
            image=pod.container["image"],
            image_pull_secrets=image_pull_secrets,
            cores=pod.resources.cores,
            request_threads=pod.request_threads,
            server=pod.server,
            set_goals=pod.set_goals,
        )

    def add_ingress(
        self,
        *,
        host: str,
        class_name: str | None = None,
        tls_secret: str | None = None,
        annotations: Mapping[str, str] | None = None,
    ) -> ApiObject:
        """Offer the REST API at ``host``. Unless the server has a key, the ingress has to supply a login.

        Args:
            host: The name that clients call.
            class_name: The IngressClass. By default, the cluster's default one.
            tls_secret: A Secret with the host's certificate. By default there is no TLS.
            annotations: For the ingress controller.
        """
        spec = network.ingress_spec(self.name, self._server, host=host, class_name=class_name, tls_secret=tls_secret)
        return self._add("Ingress", spec, annotations=checks.annotations("annotations", annotations))

    def add_gateway_route(
        self, *, host: str, gateway: str, gateway_namespace: str | None = None, grpc: bool = False
    ) -> ApiObject:
        """Attach an HTTPRoute for REST to a Gateway, or a GRPCRoute.

        Args:
            host: The name that clients call. Give each route its own.
            gateway: The Gateway's name.
            gateway_namespace: The Gateway's namespace. By default, the chart's.
            grpc: Route gRPC in place of REST.
        """
        spec = network.route_spec(
            self.name, self._server, host=host, gateway=gateway, gateway_namespace=gateway_namespace, grpc=grpc
        )
        return self._add("GRPCRoute" if grpc else "HTTPRoute", spec)

    def add_network_policy(self, *, from_namespaces: Sequence[str] = ()) -> ApiObject:
        """Admit only callers from the chart's own namespace, and from those listed.

        Args:
            from_namespaces: Remember the ingress controller's and Prometheus's.
        """
        spec = network.network_policy_spec(self._selector, self._server, from_namespaces=from_namespaces)
        return self._add("NetworkPolicy", spec)

    def add_service_monitor(
        self, *, labels: Mapping[str, str] | None = None, interval_s: int | Timespan = 15
    ) -> ApiObject:
        """Have the Prometheus operator scrape the pods. A controller also gets a PodMonitor, and alert rules.

        Args:
            labels: Those by which your Prometheus selects its monitors and rules.
            interval_s: The time between scrapes, at most a minute.
        """
        return self._add_monitor("ServiceMonitor", {CHART_LABEL: self.name}, PROMETHEUS_OPERATOR, labels, interval_s)

    def add_pod_monitoring(self, *, interval_s: int | Timespan = 15) -> ApiObject:
        """Have Google's managed collector scrape the pods. A controller is scraped too, and gets alert rules.

        Args:
            interval_s: The time between scrapes, at most a minute.
        """
        return self._add_monitor("PodMonitoring", self._selector, GOOGLE_COLLECTOR, None, interval_s)

    def write_kustomize_base(self, folder: str | os.PathLike[str]) -> None:
        """Write the chart to ``folder`` as a Kustomize base. Like ``app.synth()``, call it once the chart is whole.

        An overlay that changes the namespace or the names lists ``folder/references`` under ``transformers``,
        which updates KEDA's target and queries, and the routes' backends.

        Args:
            folder: It is created if needed. An earlier base in it is replaced, and other files are left alone.
        """
        kustomize.write_base(Path(folder), self.name, self.to_json())

    def _fixed_count(self) -> Json:
        """Under an autoscaler there is none, since each apply would go back to it."""
        if self._scaling and not self._scaling.is_only_watched:
            return {}
        return {"replicas": _DEFAULT_REPLICAS if self._replicas is None else self._replicas}

    def _add_monitor(
        self,
        kind: str,
        selector: Json,
        collector: Collector,
        labels: Mapping[str, str] | None,
        interval_s: int | Timespan,
    ) -> ApiObject:
        spec = {"selector": {"matchLabels": selector}, "endpoints": [network.scrape_endpoint(self._server, interval_s)]}
        checked = checks.labels("labels", labels)
        monitor = self._add(kind, spec, labels=checked)
        self._add_collector(collector, checked)
        return monitor

    def _add(self, kind: str, spec: Json, **metadata: Any) -> ApiObject:
        return add_object(self, kind, self.name, {"spec": spec}, **metadata)

    def _add_namespace(self) -> None:
        if self.namespace is None:
            raise ValueError("create_namespace (True) needs a name; pass namespace too")
        level = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        created = add_object(self, "Namespace", self.namespace, {})
        # Without the chart's labels, so that pruning a chart of the same name elsewhere cannot delete it.
        created.add_json_patch(JsonPatch.replace("/metadata", {"name": self.namespace, "labels": level}))

    def _add_service_account(self, existing: str | None, annotations: Mapping[str, str] | None) -> ApiObject | None:
        if existing is None:
            checked = checks.annotations("service_account_annotations", annotations)
            return add_object(self, "ServiceAccount", self.name, {}, annotations=checked)
        checks.dns_name("service_account_name", existing)
        if annotations:
            raise ValueError(
                f"service_account_annotations ({dict(annotations)}) cannot be set on the existing account "
                f"{existing!r}; annotate it where it is created, or leave out service_account_name"
            )
        return None


def _with_selector(labels: dict[str, str], selector: dict[str, str]) -> dict[str, str]:
    for key, value in labels.items():
        if key in selector:
            raise ValueError(f"labels[{key!r}] ({value!r}) is how the chart finds its pods; use another key")
    return {**selector, "app.kubernetes.io/managed-by": "steadyserve", **labels}
