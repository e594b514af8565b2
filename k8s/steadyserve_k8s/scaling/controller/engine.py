"""The controller's objects: its pod, its code, its state and its rights."""

import json
from collections.abc import Callable, Mapping

from cdk8s import ApiObject, Chart

from steadyserve_control.spec import pod
from steadyserve_control.spec.model_servers import SERVERS
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.stored_policy import policy_modules
from steadyserve_k8s import workload
from steadyserve_k8s.containers import CONFIG_FOLDER, SMALL_RESOURCES, container, field_variable
from steadyserve_k8s.names import digest
from steadyserve_k8s.objects import Collector, Json, add_object, without_unset
from steadyserve_k8s.scaling.controller.alerts import prometheus_alert_rules
from steadyserve_k8s.scaling.controller.archives import controller_archive, policy_archive
from steadyserve_k8s.scaling.controller.options import Controller
from steadyserve_k8s.scaling.controller.settings import joined
from steadyserve_k8s.scaling.servers import Servers

_CODE_FOLDER = "/opt/steadyserve"
_SECRETS_FOLDER = "/var/run/secrets/prometheus"
_HEADERS_FOLDER = "/var/run/secrets/prometheus-headers"
_CODE, _POLICY, _SETTINGS = "steadyserve.zip", "policy.zip", "settings.json"
_PORT_NAME = "metrics"
_FINISH_TICK_S = 25


class ControllerEngine:
    def __init__(self, chart: Chart, name: str, options: Controller, servers: Servers) -> None:
        self.options = options
        self._chart, self._name, self._servers = chart, name, servers
        # The name of each Secret, by the key that is taken from it.
        self._secrets = without_unset(
            {"token": options.prometheus_token_secret, "ca.crt": options.prometheus_ca_secret}
        )
        self._own_name = pod.controller_name(name)
        # Not the servers' own selector, or their Service would send it requests.
        instance = self._own_name if servers.existing else name
        self._selector = {"app.kubernetes.io/name": "steadyserve-controller", "app.kubernetes.io/instance": instance}
        # Kustomize renames a Role's resourceNames only where they match a ConfigMap. With the name of the chart's own
        # Deployment, the state carries the rule for that along.
        self._state_name = self._own_name if servers.existing else name
        self._settings: Settings | None = None
        self._deployment: ApiObject | None = None

    @property
    def api_object(self) -> ApiObject:
        if self._deployment is None:
            raise ValueError("the controller has no Deployment until it has a policy; call scale_with(...) first")
        return self._deployment

    @property
    def only_watches(self) -> bool:
        return self._settings is not None and self._settings.observe_only

    def run(self, settings: Settings) -> None:
        """Add a policy, and with the first one every object. Whatever can be refused is worked out before."""
        settings = joined(self._settings, settings) if self._settings else settings
        config: Json = {"data": {_SETTINGS: json.dumps(settings.to_json(), indent=2) + "\n"}}
        if own_code := policy_archive(sorted(policy_modules([one.policy for one in settings.each_policy]))):
            config["binaryData"] = {_POLICY: own_code}
        self._settings = settings
        if self._deployment is not None:
            self._chart.node.try_remove_child("ControllerSettings")
            self._settings_map = self._add_files("Settings", config)
            return
        code = {"binaryData": {_CODE: controller_archive()}}

        self._add_rights(acts=not settings.observe_only)
        state = self._add("ConfigMap", {}, name=self._state_name, id="State")
        # Without this, Flux would undo a pause that was made with kubectl.
        state.metadata.add_annotation("kustomize.toolkit.fluxcd.io/ssa", "merge")
        self._settings_map, code_map = self._add_files("Settings", config), self._add_files("Code", code)
        self._deployment = self._add("Deployment", lambda: {"spec": self._deployment_spec(code_map)})

    def add_monitoring(self, collector: Collector, labels: Mapping[str, str]) -> None:
        endpoint = {"port": _PORT_NAME, "path": pod.METRICS_PATH, "interval": "30s"}
        monitor = {"selector": {"matchLabels": self._selector}, collector.endpoints_field: [endpoint]}
        self._add(collector.pod_monitor, {"spec": monitor}, labels=labels)
        group = {"name": self._own_name, "rules": prometheus_alert_rules(self._name), **collector.group_defaults}
        self._add(collector.rules, {"spec": {"groups": [group]}}, labels=labels)

    def _deployment_spec(self, code_map: str) -> Json:
        template = {
            "metadata": {
                "labels": {**self._chart.labels, **self._selector},
                "annotations": workload.scrape_annotations(self._setup().port, pod.METRICS_PATH),
            },
            "spec": self._pod_spec(self._settings_map, code_map),
        }
        # Old and new settings never take turns, and a pod that is not ready cannot block its own cure.
        spec = {"replicas": 1, "selector": {"matchLabels": self._selector}, "strategy": {"type": "Recreate"}}
        return {**spec, "template": template}

    def _add_rights(self, *, acts: bool) -> None:
        def rule(group: str, resource: str, *verbs: str, own: bool = True) -> Json:
            name = self._state_name if resource == "configmaps" else self._servers.existing or self._name
            only = {"resourceNames": [name]} if own else {}
            return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs), **only}

        rules = [
            *([rule("apps", "deployments/scale", "get", "patch")] if acts else []),
            rule("apps", "deployments", "get"),
            rule("", "configmaps", "get", "patch"),
            # Neither a list nor a creation can be limited by name.
            *([rule("autoscaling", "horizontalpodautoscalers", "list", own=False)] if acts else []),
            *([rule("keda.sh", "scaledobjects", "list", own=False)] if acts and self.options.check_keda else []),
            rule("", "events", "create", own=False),
        ]
        self._add("ServiceAccount", {})
        self._add("Role", {"rules": rules})
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": self._own_name}
        # A subject without a namespace is in the binding's own, wherever that is applied.
        self._add("RoleBinding", {"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": self._own_name}]})

    def _add_files(self, what: str, fields: Json) -> str:
        """Named by content, so that a change replaces the pod."""
        name = f"{self._own_name}-{what.lower()}-{digest(repr(fields))}"
        self._add("ConfigMap", {"immutable": True, **fields}, name=name, id=what)
        return name

    def _pod_spec(self, settings_map: str, code_map: str) -> Json:
        sources = [
            {"secret": {"name": secret, "items": [{"key": key, "path": key}]}} for key, secret in self._secrets.items()
        ]
        volumes: dict[str, Json] = {_CODE_FOLDER: {"name": "code", "configMap": {"name": code_map}}}
        if sources:
            volumes[_SECRETS_FOLDER] = {"name": "prometheus", "projected": {"sources": sources}}
        if secret := self.options.prometheus_headers_secret:
            volumes[_HEADERS_FOLDER] = {"name": "headers", "secret": {"secretName": secret}}
        mounts = [{"name": volume["name"], "mountPath": path, "readOnly": True} for path, volume in volumes.items()]
        spec = workload.pod_spec(
            main=self._container(mounts),
            init_containers=[],
            config_map=settings_map,
            volumes=list(volumes.values()),
            service_account=self._own_name,
            image_pull_secrets=self._servers.image_pull_secrets,
            drain_s=_FINISH_TICK_S,
        )
        placement = {
            "nodeSelector": dict(self.options.node_selector or {}),
            "tolerations": workload.checked_tolerations(self.options.tolerations),
        }
        return {**spec, "automountServiceAccountToken": True, **without_unset(placement)}

    def _container(self, mounts: list[Json]) -> Json:
        setup = self._setup()
        spec = container(
            "controller",
            image=self.options.image,
            command=["python3"],
            args=["-m", "steadyserve_control.kubernetes"],
            env={"PYTHONPATH": f"{_CODE_FOLDER}/{_CODE}:{CONFIG_FOLDER}/{_POLICY}", **setup.to_environment()},
            resources=SMALL_RESOURCES,
            mounts=mounts,
        )
        spec["env"] += [
            field_variable(pod.ACCOUNT_VARIABLE, "spec.serviceAccountName"),
            field_variable(pod.ADDRESS_VARIABLE, "status.podIP"),
        ]

        def probe(path: str, period_s: int) -> Json:
            return {"httpGet": {"path": path, "port": _PORT_NAME}, "timeoutSeconds": 5, "periodSeconds": period_s}

        return {
            **spec,
            "ports": [{"name": _PORT_NAME, "containerPort": setup.port}],
            "readinessProbe": probe(pod.READY_PATH, 10),
            "livenessProbe": probe(pod.LIVE_PATH, 30),
        }

    def _setup(self) -> pod.PodSetup:
        files = {key: f"{_SECRETS_FOLDER}/{key}" for key in self._secrets}
        server = self._servers.server
        return pod.PodSetup(
            chart=self._name,
            prometheus_url=self.options.prometheus_url,
            settings_file=f"{CONFIG_FOLDER}/{_SETTINGS}",
            cores=self._servers.cores,
            request_threads=self._servers.request_threads,
            server=server.name if server == SERVERS.get(server.name) else json.dumps(server._asdict()),
            deployment=self._servers.existing,
            container=self._servers.container if self._servers.existing else "",
            prometheus_token_file=files.get("token", ""),
            prometheus_ca_file=files.get("ca.crt", ""),
            prometheus_headers=json.dumps(dict(headers)) if (headers := self.options.prometheus_headers) else "",
            prometheus_headers_folder=_HEADERS_FOLDER if self.options.prometheus_headers_secret else "",
            dcgm_honor_labels=bool(self.options.dcgm_honor_labels),
        )

    def _add(
        self,
        kind: str,
        fields: Json | Callable[[], Json],
        *,
        name: str = "",
        id: str = "",
        labels: Mapping[str, str] | None = None,
    ) -> ApiObject:
        all_labels = {**self._selector, **(labels or {})}
        return add_object(
            self._chart, kind, name or self._own_name, fields, id=f"Controller{id or kind}", labels=all_labels
        )
