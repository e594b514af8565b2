"""What an autoscaler measures."""

import re
from dataclasses import dataclass

from steadyserve_control.spec import pod
from steadyserve_control.spec.model_servers import SERVERS, ModelServer
from steadyserve_control.spec.pod_queries import SERVER_SIGNALS, metrics_behind
from steadyserve_k8s import checks


class Load:
    """A signal to scale on. Each factory says what a target for it means, and what the cluster needs."""

    @staticmethod
    def in_flight() -> "Load":
        """Requests that a pod is working on at once. Needs Prometheus, and for an HPA prometheus-adapter."""
        return PodLoad("in_flight")

    @staticmethod
    def invocations() -> "Load":
        """Predictions that a pod answers in a minute. Needs Prometheus, and for an HPA prometheus-adapter."""
        return PodLoad("invocations")

    @staticmethod
    def waiting() -> "Load":
        """Requests in a pod's queue. It is 0 until the pod is full, so pair it with another. Needs Prometheus."""
        return PodLoad("waiting")

    @staticmethod
    def kv_cache() -> "Load":
        """Percent of an engine's KV cache that is in use. Needs Prometheus."""
        return PodLoad("kv_cache")

    @staticmethod
    def tokens() -> "Load":
        """Tokens that a pod reads and writes in a minute. Needs Prometheus."""
        return PodLoad("tokens")

    @staticmethod
    def cpu() -> "Load":
        """Percent of the server's CPU limit. Needs metrics-server, or for the controller cAdvisor's metrics."""
        return PodLoad("cpu")

    @staticmethod
    def gpu() -> "Load":
        """Percent of the time that a pod's busiest GPU works. Needs Prometheus and NVIDIA's DCGM exporter."""
        return PodLoad("gpu")

    @staticmethod
    def queue(url: str, *, region: str | None = None, authentication: str | None = None) -> "Load":
        """SQS messages for each pod, waiting or in progress. Needs KEDA, and can wake a Deployment from zero.

        Args:
            url: The queue's URL.
            region: By default, the one in the URL.
            authentication: A KEDA TriggerAuthentication in the namespace. By default, KEDA's own AWS identity.
        """
        if region is None:
            found = re.match(r"https://sqs\.([a-z0-9-]+)\.", checks.url("url", url))
            if found is None:
                raise ValueError(f"url ({url!r}) does not show the queue's region; pass region too")
            region = found[1]
        return QueueLoad(
            checks.url("url", url),
            checks.matching("region", region, r"[a-z]+(-[a-z]+)+-[0-9]+", "give a region such as us-east-1"),
            None if authentication is None else checks.dns_name("authentication", authentication),
        )

    sqs_queue = queue
    """The same, under the name that earlier releases had."""

    @staticmethod
    def prometheus(query: str) -> "Load":
        """One number for the whole Deployment, of which each pod should carry the target.

        It needs KEDA or the controller. It can wake a Deployment from zero, if it is measured outside the pods.

        Args:
            query: PromQL that gives one series. An empty result is an unknown load, and holds the count.
        """
        return QueryLoad(_promql("query", query))

    @staticmethod
    def gateway(
        *, requests_per_minute: str, late_per_minute: str, mean_latency_s: str, refused_per_minute: str | None = None
    ) -> "Load":
        """Requests as a gateway or a mesh counts them, for a latency goal. It sees the waits that the server hides.

        Each argument is a PromQL query that gives one number for the whole Deployment. One that gives none is
        unknown, so end the first two with ``or vector(0)`` if none means none.

        Args:
            requests_per_minute: The requests that arrived. This is the load.
            late_per_minute: Those that were slower than the goal, or were refused. Leave out callers' own errors.
            mean_latency_s: The mean latency of the answers, in seconds. Leave out failures, which are often quick.
            refused_per_minute: The part of the late ones that failed or were turned away.
        """
        requests = _promql("requests_per_minute", requests_per_minute)
        traffic = {
            pod.LATE_QUERY: _promql("late_per_minute", late_per_minute),
            pod.LATENCY_QUERY: _promql("mean_latency_s", mean_latency_s),
        }
        if refused_per_minute is not None:
            traffic[pod.REFUSED_QUERY] = _promql("refused_per_minute", refused_per_minute)
        return QueryLoad(requests, tuple(traffic.items()))

    @property
    def can_wake(self) -> bool:
        """Whether this signal exists while there are no pods."""
        return all(outlives(self, server) for server in SERVERS.values())


@dataclass(frozen=True)
class PodLoad(Load):
    signal: str
    """Its name in ``spec.signals``."""

    def __str__(self) -> str:
        return "CPU" if self.signal == "cpu" else f"Load.{self.signal}()"


@dataclass(frozen=True)
class QueueLoad(Load):
    url: str
    region: str
    authentication: str | None

    def __str__(self) -> str:
        return f"the queue {self.url}"


@dataclass(frozen=True)
class QueryLoad(Load):
    query: str
    traffic: tuple[tuple[str, str], ...] = ()
    """A gateway's further queries, each after its id."""

    def __str__(self) -> str:
        return f"the query {self.query!r}"


def outlives(load: Load, server: ModelServer) -> bool:
    """Tell whether a signal exists while no such server runs."""
    if isinstance(load, QueryLoad):
        return not re.search(rf"(?<!\w){re.escape(server.metric_prefix)}|DCGM_FI_", load.query)
    return isinstance(load, QueueLoad)


def other_loads(server: ModelServer) -> str:
    """Name the loads that a server does have."""
    own = [f"Load.{signal}()" for signal in SERVER_SIGNALS if metrics_behind(signal, server)]
    return f"{', '.join([*own, 'Load.cpu()'])} or Load.gpu()"


def check_reported(load: Load, server: ModelServer) -> None:
    if isinstance(load, PodLoad) and load.signal in SERVER_SIGNALS and not metrics_behind(load.signal, server):
        raise ValueError(f"load is {load}, which {server.label} does not report; use {other_loads(server)}")


def _promql(argument: str, query: str) -> str:
    return checks.matching(argument, query, r"(?s).*\S.*", "give a PromQL expression")
