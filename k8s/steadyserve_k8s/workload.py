"""The pod around the containers: its identity and its placement."""

from collections.abc import Mapping, Sequence
from typing import Any

from steadyserve_k8s import checks
from steadyserve_k8s.objects import Json, without_unset
from steadyserve_k8s.resources import GPU

_NON_ROOT_ID = 65532
# TensorFlow Serving ignores SIGTERM and runs for the whole grace period, and any more would only hold the node.
_GRACE_AFTER_DRAIN_S = 5


def scrape_annotations(port: int, path: str) -> dict[str, str]:
    return {"prometheus.io/scrape": "true", "prometheus.io/port": str(port), "prometheus.io/path": path}


def checked_tolerations(tolerations: Sequence[Mapping[str, Any]]) -> list[Json]:
    if isinstance(tolerations, Mapping):
        raise ValueError(f"tolerations ({tolerations!r}) is not a list; pass [{tolerations!r}]")
    return [dict(toleration) for toleration in tolerations]


def placement(
    selector: Mapping[str, str],
    node_selector: Mapping[str, str] | None,
    tolerations: Sequence[Mapping[str, Any]],
    affinity: Mapping[str, Any] | None,
    gpus: int,
) -> Json:
    gpu_tolerations = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}] if gpus else []
    spread = [
        {
            "topologyKey": domain,
            "maxSkew": 1,
            # A zone that is full or down must not stop a scale-out.
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": dict(selector)},
            # Counting the pods that a rollout is about to remove would leave the new ones uneven.
            "matchLabelKeys": ["pod-template-hash"],
        }
        for domain in ("topology.kubernetes.io/zone", "kubernetes.io/hostname")
    ]
    return without_unset(
        {
            "nodeSelector": {"kubernetes.io/arch": "amd64", **checks.labels("node_selector", node_selector)},
            "tolerations": [*gpu_tolerations, *checked_tolerations(tolerations)],
            "affinity": dict(affinity or {}),
            "topologySpreadConstraints": spread,
        }
    )


def pod_spec(
    *,
    main: Json,
    init_containers: list[Json],
    config_map: str | None,
    volumes: Sequence[Json],
    service_account: str,
    image_pull_secrets: Sequence[str],
    drain_s: int,
) -> Json:
    pull_secrets = checks.listed("image_pull_secrets", image_pull_secrets)
    return without_unset(
        {
            "serviceAccountName": service_account,
            # Nothing here calls the Kubernetes API, and workload identity brings a token of its own.
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": checks.dns_name("image_pull_secrets", name)} for name in pull_secrets],
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _NON_ROOT_ID,
                "runAsGroup": _NON_ROOT_ID,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "terminationGracePeriodSeconds": drain_s + _GRACE_AFTER_DRAIN_S,
            "initContainers": init_containers,
            "containers": [main],
            "volumes": [
                {"name": "config", **({"configMap": {"name": config_map}} if config_map else {"emptyDir": {}})},
                {"name": "tmp", "emptyDir": {}},
                *volumes,
            ],
        }
    )
