"""A Deployment's load, now and in the past, from Prometheus."""

from dataclasses import replace

from steadyserve_control.loop.ports import Clock, LoadQuery
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.prometheus.figures import Figures
from steadyserve_control.prometheus.load import LONG_WINDOW_S, QueriedLoads
from steadyserve_control.spec.model_servers import SERVERS
from steadyserve_control.spec.pod import PodSetup
from steadyserve_control.spec.pod_queries import PodQueries, label_prefix, pods_of


class PrometheusLoads(QueriedLoads):
    def __init__(self, prometheus: Prometheus, setup: PodSetup, clock: Clock) -> None:
        super().__init__(prometheus, clock)
        self._setup = setup

    def _figures(self, query: LoadQuery, window_s: float) -> Figures:
        setup, signal, (namespace, _, name) = self._setup, query.settings.load.source, query.key
        pods = PodQueries(SERVERS[setup.server], pods_of(namespace, name), window_s, exact=True)
        usage = ""
        if signal in ("cpu", "gpu"):
            # The kubelet and the GPU exporter are seldom scraped as often as the servers.
            prefix = label_prefix(signal, setup.dcgm_honor_labels)
            slower = replace(pods, matchers=pods_of(namespace, name, prefix), window_s=LONG_WINDOW_S)
            usage = slower.load(signal, prefix) + (f" * {100 / setup.cores:g}" if signal == "cpu" else "")
        return Figures(query, pods, setup.request_threads, usage)
