"""The PromQL behind each pod's load. The metrics adapter, KEDA and the controller all run these queries."""

import re
from typing import NamedTuple

from steadyserve_control.spec.model_servers import Histogram, Metric, ModelServer

GPU_PERCENT = "DCGM_FI_DEV_GPU_UTIL"
CPU_SECONDS = "container_cpu_usage_seconds_total"
SERVER_CONTAINER = "server"

POD_SUFFIX = "-[a-z0-9]+-[a-z0-9]{5}"
MAX_WHOLE_NAME = 46
"""A longer Deployment name is cut short in its pods' names."""
_MAX_POD_PREFIX = 58

# A sum is trusted while it grows by 20 of its last printed digit in a window, so that rounding costs at most 5%.
_TRUSTED_STEPS = 20
_LONG_WINDOWS = 8


def pod_pattern(deployment: str) -> str:
    """Return a regular expression for the names of a Deployment's pods."""
    name = deployment[:_MAX_POD_PREFIX]
    return name + (POD_SUFFIX if len(deployment) <= MAX_WHOLE_NAME else "-?[a-z0-9]*-?[a-z0-9]{5}")


def label_prefix(signal: str, dcgm_honor_labels: bool) -> str:
    """The GPU exporter is a pod too, so Prometheus renames its ``pod`` label unless it is told to honour labels."""
    return "exported_" if signal == "gpu" and not dcgm_honor_labels else ""


def series_behind(signal: str, server: ModelServer) -> str:
    """Return the name of a series that every pod with this signal has."""
    if signal == "gpu":
        return GPU_PERCENT
    return answers_of(server).name if signal == "invocations" else (server.running or _latency(server).part("sum")).name


def answers_of(server: ModelServer) -> Metric:
    return server.answers or _latency(server).part("count")


def _latency(server: ModelServer) -> Histogram:
    if server.latency is None:
        raise ValueError(f"{server.label} does not time its requests; scale on Load.gateway(...) or Load.cpu()")
    return server.latency


def pods_of(namespace: str, deployment: str, prefix: str = "") -> str:
    """Return the label matchers that select a Deployment's pods."""
    return f'{prefix}namespace="{namespace}",{prefix}pod=~"{pod_pattern(deployment)}"'


class PodQueries(NamedTuple):
    """Queries that give a value for each pod that ``matchers`` select, averaged over ``window_s``."""

    server: ModelServer
    matchers: str
    window_s: float = 120

    def load(self, signal: str, prefix: str = "") -> str:
        """One of ``spec.signals``, with CPU in cores. ``prefix`` is what ``label_prefix`` returns."""
        if signal == "cpu":
            cpu = Metric(CPU_SECONDS, f'container="{SERVER_CONTAINER}"')
            return f"max by (pod) ({self._rate(cpu)})"
        if signal == "gpu":  # The busiest, since a server may leave some idle.
            return f"max by ({prefix}pod) (avg_over_time({self._series(Metric(GPU_PERCENT))}{self._range(0.5)}))"
        return self.requests() if signal == "invocations" else self.in_flight()

    def requests(self, per_s: float = 60) -> str:
        """Requests answered in ``per_s`` seconds."""
        return f"{self._by_pod(self._rate(answers_of(self.server)))} * {per_s:g} or {self._idle()}"

    def in_flight(self) -> str:
        """Seconds spent on requests in each second, which is the mean number in flight (Little's law).

        A server that rounds its latency sum makes an old pod's too coarse for one window. Its mean latency then
        comes from a longer one, and moves by as many buckets as the requests have moved since, which the exact
        bucket counts tell.
        """
        times = _latency(self.server)
        total, count = times.part("sum"), times.part("count")
        spent = self._rate(total)
        if times.digits:
            least = _TRUSTED_STEPS * 10.0 ** (1 - times.digits) / self.window_s
            trusted = f"{spent} >= max_over_time({self._series(total)}{self._range()}) * {least:.3g}"
            usual = f"{self._rate(total, _LONG_WINDOWS)} / {self._rate(count, _LONG_WINDOWS)}"
            moved = f"{self._edges_above(times, _LONG_WINDOWS)} - {self._edges_above(times, 1)}"
            growth = times.edges[1] / times.edges[0]
            spent = f"{trusted} or ({self._rate(count)} > 0) * {usual} * {growth:g} ^ ({moved}) or {spent}"
        return f"{self._by_pod(spent)} / {times.per_second} or {self._idle()}"

    def answered_within(self, edge: float, per_s: float = 60) -> str:
        """Requests answered in ``per_s`` seconds that took less than one of the histogram's edges."""
        printed = re.sub(r"[.+]", r"[\g<0>]", f"{edge:g}")
        name, matchers = _latency(self.server).part("bucket")
        # Prometheus 3 stores a whole edge with ".0" at its end.
        bucket = Metric(name, f'{matchers},le=~"{printed}([.]0)?"'.lstrip(","))
        return f"{self._by_pod(self._rate(bucket))} * {per_s:g}"

    def failures(self, per_s: float = 60) -> str:
        """Requests in ``per_s`` seconds that the server refused or gave up on."""
        return f"{self._by_pod(self._rate(self.server.failures[0]))} * {per_s:g}"

    def reporting(self) -> str:
        """A value for each pod whose rates hold: it has two scrapes in the window, and the latest is not overdue."""
        scrapes = f"count_over_time({self._heartbeat}{self._range()})"
        return f"count by (pod) ((time() - timestamp({self._heartbeat})) * ({scrapes} >= 2) <= {self.window_s:g})"

    def stalled(self, scrape_s: float, since_s: float) -> str:
        """A value for each pod whose scrapes fail after ``scrape_s`` or more, though one worked in ``since_s``.

        The metrics page waits for a thread like any request, so an overloaded pod soon stops giving it.
        """
        up, took = f"up{{{self.matchers}}}", f"scrape_duration_seconds{{{self.matchers}}}"
        worked = f"max_over_time({self._heartbeat}{self._range(since_s / self.window_s)})"
        return f"count by (pod) ({up} == 0 and {took} >= {scrape_s:g} and on (pod) {worked}) unless {self.reporting()}"

    @property
    def _heartbeat(self) -> str:
        return self._series(Metric(self.server.heartbeat))

    def _idle(self) -> str:
        """Tells an idle pod (0) from one that is not being scraped (no value, so no scale-in)."""
        return f"0 * sum by (pod) (rate({self._heartbeat}{self._range()}))"

    def _edges_above(self, times: Histogram, windows: int) -> str:
        """How many of the histogram's edges lie above a request's latency, in the mean."""
        within, count = (self._rate(times.part(part), windows) for part in ("bucket", "count"))
        return f"sum without (le) ({within}) / {count}"

    def _by_pod(self, rates: str) -> str:
        # The max counts a pod once when two jobs scrape it.
        return f"sum by (pod) (max by ({', '.join(('pod', *self.server.labels))}) ({rates}))"

    def _rate(self, metric: Metric, windows: int = 1) -> str:
        return f"rate({self._series(metric)}{self._range(windows)})"

    def _series(self, metric: Metric) -> str:
        return f"{metric.name}{{{','.join(filter(None, (self.matchers, metric.matchers)))}}}"

    def _range(self, windows: float = 1) -> str:
        milliseconds = round(self.window_s * windows * 1000)
        return f"[{milliseconds}ms]" if milliseconds % 60_000 else f"[{milliseconds // 60_000}m]"
