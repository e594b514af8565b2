"""What a chart and the controller in its pod must agree on."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from steadyserve_control.spec.model_servers import SERVERS, TENSORFLOW, ModelServer
from steadyserve_control.spec.pod_queries import SERVER_CONTAINER

DEPLOYMENT = "deployment"
"""The kind in the settings, and the part in the workload's key."""

PAUSE_ANNOTATION = "steadyserve/paused"
ACCOUNT_VARIABLE, ADDRESS_VARIABLE = "SERVICE_ACCOUNT", "POD_IP"
METRICS_PATH, LIVE_PATH, READY_PATH = "/metrics", "/livez", "/readyz"

LAST_TICK, PAUSED, RESIZES = "LastTickTimestampSeconds", "Paused", "ResizesTotal"
"""The metrics that only the pod has."""

LOAD_QUERY, LATE_QUERY, LATENCY_QUERY, REFUSED_QUERY = "load", "late", "latency", "refused"
"""The ids of a user's own queries in ``LoadSettings.queries``. Each has its PromQL under ``Expression``."""

FULL_SHARE_OF_THREADS = 0.8
"""A server with this share of its request threads taken, in the mean, has a queue that no metric shows."""

_PREFIX = "STEADYSERVE_"


def controller_name(chart: str) -> str:
    return f"{chart}-controller"


def metric_name(name: str) -> str:
    """Return what Prometheus calls a metric of ``spec.names``, or of the pod."""
    return "steadyserve" + re.sub("[A-Z]", r"_\g<0>", name).lower()


class PodSetup(NamedTuple):
    """What the chart tells the pod, as environment variables.

    Attributes:
        chart: The chart's name as it was rendered, which Kustomize does not change here.
        server: The name of the servers' row in ``spec.model_servers``, or a row of the user's as JSON.
        deployment: With ``container``, the name of one that the chart did not make.
        cores: With ``request_threads``, what one server has.
        prometheus_headers: As a JSON object.
        prometheus_headers_folder: Holds a file for each further header, under its name.
    """

    chart: str
    prometheus_url: str
    settings_file: str
    cores: float = 0
    request_threads: int = 0
    server: str = TENSORFLOW.name
    account_folder: str = "/var/run/secrets/kubernetes.io/serviceaccount"
    prometheus_token_file: str = ""
    prometheus_ca_file: str = ""
    prometheus_headers: str = ""
    prometheus_headers_folder: str = ""
    dcgm_honor_labels: bool = False
    port: int = 8080
    deployment: str = ""
    container: str = ""

    @property
    def model_server(self) -> ModelServer:
        return SERVERS.get(self.server) or ModelServer.from_json(json.loads(self.server))

    @property
    def server_container(self) -> str:
        return self.container or SERVER_CONTAINER

    def to_environment(self) -> dict[str, str]:
        values = {name: value for name, value in self._asdict().items() if value}
        return {
            _PREFIX + name.upper(): str(value).lower() if value is True else str(value)
            for name, value in values.items()
        }

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        given = {name: environment.get(_PREFIX + name.upper()) for name in cls._fields}
        kinds = cls.__annotations__
        values: dict[str, Any] = {
            name: text if kinds[name] is str else json.loads(text) for name, text in given.items() if text
        }
        return cls(**values)

    def state_name(self, account: str) -> str:
        """Return the name of the ConfigMap with the state. Another's Deployment may have one of its own name."""
        return account if self.deployment else self.deployment_name(account)

    def deployment_name(self, account: str) -> str:
        """Return the name that the Deployment has now. Kustomize gives the pod's account the same prefix and suffix."""
        if self.deployment:
            return self.deployment
        prefix, found, suffix = account.rpartition(controller_name(self.chart))
        if not found:
            raise ValueError(
                f"the service account is {account!r}, from which the Deployment's name cannot be told; "
                f"keep {controller_name(self.chart)!r} in its name"
            )
        return prefix + self.chart + suffix
