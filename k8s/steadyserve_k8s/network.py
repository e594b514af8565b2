"""The ways in to the pods."""

from collections.abc import Mapping, Sequence

from steadyserve_control.spec.checks import Timespan
from steadyserve_control.spec.model_servers import ModelServer
from steadyserve_k8s import checks
from steadyserve_k8s.objects import Json

_PROTOCOLS = {"grpc": "kubernetes.io/h2c"}


def service_spec(selector: Mapping[str, str], server: ModelServer) -> Json:
    ports = [
        {"name": name, "port": port, "targetPort": name, "appProtocol": _PROTOCOLS.get(name, "http")}
        for name, port in server.ports.items()
    ]
    return {"type": "ClusterIP", "selector": dict(selector), "ports": ports}


def ingress_spec(
    service: str, server: ModelServer, *, host: str, class_name: str | None, tls_secret: str | None
) -> Json:
    backend = {"service": {"name": service, "port": {"name": "http"}}}
    path = {"path": server.public_path, "pathType": "Prefix", "backend": backend}
    spec: Json = {"rules": [{"host": checks.host("host", host), "http": {"paths": [path]}}]}
    if class_name is not None:
        spec["ingressClassName"] = checks.dns_name("class_name", class_name)
    if tls_secret is not None:
        spec["tls"] = [{"hosts": [host], "secretName": checks.dns_name("tls_secret", tls_secret)}]
    return spec


def route_spec(
    service: str, server: ModelServer, *, host: str, gateway: str, gateway_namespace: str | None, grpc: bool
) -> Json:
    parent = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": checks.dns_name("gateway", gateway)}
    if gateway_namespace is not None:
        parent["namespace"] = checks.dns_label("gateway_namespace", gateway_namespace)
    port, match = server.port, {"path": {"type": "PathPrefix", "value": server.public_path}}
    if grpc:
        if server.grpc is None:
            raise ValueError(f"grpc (True) has no use with {server.label}, which does not speak it; leave it out")
        port, match = server.grpc[0], {"method": {"type": "Exact", "service": server.grpc[1]}}
    # Defaults are spelt out, because an apply replaces a custom resource's lists whole.
    backend = {"group": "", "kind": "Service", "name": service, "port": port, "weight": 1}
    return {
        "parentRefs": [parent],
        "hostnames": [checks.host("host", host)],
        "rules": [{"matches": [match], "backendRefs": [backend]}],
    }


def network_policy_spec(selector: Mapping[str, str], server: ModelServer, *, from_namespaces: Sequence[str]) -> Json:
    others = [
        {
            "namespaceSelector": {
                "matchLabels": {"kubernetes.io/metadata.name": checks.dns_label("from_namespaces", name)}
            }
        }
        for name in checks.listed("from_namespaces", from_namespaces)
    ]
    ports = [{"port": port, "protocol": "TCP"} for port in server.ports.values()]
    return {
        "podSelector": {"matchLabels": dict(selector)},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": {}}, *others], "ports": ports}],
    }


def scrape_endpoint(server: ModelServer, interval_s: int | Timespan) -> Json:
    # The scaling queries look back 2 minutes, and need at least two scrapes in that time.
    interval = checks.whole_seconds("interval_s", interval_s, minimum=1, maximum=60)
    return {"port": server.scraped_port, "path": server.metrics_path, "interval": f"{interval}s"}
