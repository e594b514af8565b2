"""A Deployment's load, now and in the past, from Prometheus."""

from dataclasses import replace

from steadyserve_control.loop.ports import Clock, LoadQuery, Reading
from steadyserve_control.loop.record import Record
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.prometheus.figures import Figures
from steadyserve_control.prometheus.load import LONG_WINDOW_S, QueriedLoads
from steadyserve_control.spec.model_servers import Metric
from steadyserve_control.spec.pod import PodSetup
from steadyserve_control.spec.pod_queries import PodQueries, label_prefix, metrics_behind, pods_of


class PrometheusLoads(QueriedLoads):
    def __init__(self, prometheus: Prometheus, setup: PodSetup, clock: Clock) -> None:
        super().__init__(prometheus, clock)
        self._setup = setup

    def read(self, query: LoadQuery, record: Record) -> Reading:
        """Of a Deployment that the chart did not make, a counter may be absent because its name is wrong."""
        if self._setup.deployment and record.ready:
            figures, end = self._figures(query, LONG_WINDOW_S), record.time - query.settings.metric_settle_s
            pods = figures.pods
            needed = {f"{each.name}{{{each.matchers}}}".removesuffix("{}"): pods.has(each) for each in _needs(figures)}
            if missing := [name for name, found in self._ask(needed, end)[0].items() if not found]:
                note = f"Prometheus has no {', '.join(missing)} for the pods of {query.key.name}"
                fix = f"check that they run {pods.server.label}, and are scraped with the labels namespace and pod"
                had_time = record.ready_in_minute(end - LONG_WINDOW_S)
                return Reading(None, note=note, problem=f"{note}; {fix}" if had_time else None)
        return super().read(query, record)

    def _figures(self, query: LoadQuery, window_s: float) -> Figures:
        setup, signal, (namespace, _, name) = self._setup, query.settings.load.source, query.key
        pods = PodQueries(setup.model_server, pods_of(namespace, name), window_s, exact=True)
        usage = ""
        if signal in ("cpu", "gpu"):
            # The kubelet and the GPU exporter are seldom scraped as often as the servers.
            prefix = label_prefix(signal, setup.dcgm_honor_labels)
            slower = replace(pods, matchers=pods_of(namespace, name, prefix), window_s=LONG_WINDOW_S)
            usage = slower.load(signal, prefix, setup.server_container)
            usage += f" * {100 / setup.cores:g}" if signal == "cpu" else ""
        return Figures(query, pods, setup.request_threads, usage)


def _needs(figures: Figures) -> list[Metric]:
    server = figures.pods.server
    metrics = metrics_behind(figures.query.settings.load.source, server)
    metrics += [] if figures.has_gateway else [times.part("count") for times, _ in figures.goals.values()]
    metrics += [Metric(server.heartbeat)] if metrics else []
    # The table's matchers are right, and may select nothing before the first request.
    return metrics if server.described else [Metric(each.name) for each in metrics]
