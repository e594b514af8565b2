"""What all containers of a pod have in common."""

import math
import re
from collections.abc import Mapping, Sequence

from steadyserve_control.spec.model_servers import ModelServer
from steadyserve_k8s import checks
from steadyserve_k8s.objects import Json

CONFIG_FOLDER = "/etc/steadyserve"
PYTHON_IMAGE = "python:3.13.7-slim"

SMALL_RESOURCES = {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
"""The CPU request keeps the pod measurable by any autoscaler. The limits leave room for a fast download."""

_STARTUP_PERIOD_S = 2
# Probes queue behind predictions, and a busy pod that is taken out of service makes the others busier.
_PROBE_TIMEOUT_S = 5


def literal(value: str) -> str:
    """Keep the kubelet from expanding ``$(NAME)`` and ``$$``. A lone ``$``, as in a CDK token, needs no escape."""
    return re.sub(r"\$(?=[$(])", "$$", value)


def checked_env(env: Mapping[str, str] | None) -> dict[str, str]:
    fix = "use letters, digits and '_', not starting with a digit"
    return {
        checks.matching("a key of env", name, r"[A-Za-z_][A-Za-z0-9_]*", fix): checks.text(f"env[{name!r}]", value)
        for name, value in (env or {}).items()
    }


def field_variable(name: str, field: str) -> Json:
    """A variable that the kubelet fills in from the pod itself."""
    return {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": field}}}


def container(
    name: str,
    *,
    image: str,
    command: Sequence[str],
    args: Sequence[str],
    env: Mapping[str, str],
    resources: Json,
    mounts: Sequence[Json],
) -> Json:
    return {
        "name": name,
        "image": image,
        "command": list(command),
        "args": [literal(argument) for argument in args],
        # The API server drops an empty value, and each apply would then put it back.
        "env": [
            {"name": key, "value": literal(value)} if value else {"name": key}
            for key, value in {"HOME": "/tmp", **env}.items()
        ],
        "resources": resources,
        "volumeMounts": [
            {"name": "config", "mountPath": CONFIG_FOLDER, "readOnly": True},
            {"name": "tmp", "mountPath": "/tmp"},
            *mounts,
        ],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        # Puts the reason for a failure in `kubectl describe pod`.
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def ports_and_probes(server: ModelServer, *, is_ready: Json, load_timeout_s: int, drain_s: int) -> Json:
    """What a model server's container has besides. ``is_ready`` is a probe's action."""
    can_answer = {**is_ready, "timeoutSeconds": _PROBE_TIMEOUT_S}
    is_alive: Json = {"tcpSocket": {"port": next(iter(server.ports))}}
    if server.live_path:
        is_alive = {"httpGet": {"path": server.live_path, "port": "http"}}
    return {
        "ports": [{"name": name, "containerPort": port} for name, port in server.ports.items()],
        "startupProbe": {
            **can_answer,
            "periodSeconds": _STARTUP_PERIOD_S,
            "failureThreshold": math.ceil(load_timeout_s / _STARTUP_PERIOD_S),
        },
        "readinessProbe": {**can_answer, "periodSeconds": 5, "failureThreshold": 3},
        "livenessProbe": {**is_alive, "timeoutSeconds": _PROBE_TIMEOUT_S, "periodSeconds": 10, "failureThreshold": 6},
        **({"lifecycle": {"preStop": {"sleep": {"seconds": drain_s}}}} if drain_s else {}),
    }
