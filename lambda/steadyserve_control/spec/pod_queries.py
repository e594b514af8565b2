"""The PromQL behind each pod's load. The metrics adapter, KEDA and the controller all run these queries."""

from dataclasses import dataclass
from typing import ClassVar

from steadyserve_control.spec.model_servers import Histogram, Metric, ModelServer
from steadyserve_control.spec.signals import ENGINE_SIGNALS, SIGNALS

GPU_PERCENT = "DCGM_FI_DEV_GPU_UTIL"
CPU_SECONDS = "container_cpu_usage_seconds_total"
SERVER_CONTAINER = "server"

SERVER_SIGNALS = ("in_flight", "invocations", *ENGINE_SIGNALS)
"""Those that come from the server's own metrics."""

POD_SUFFIX = "-[a-z0-9]+-[a-z0-9]{5}"
MAX_WHOLE_NAME = 46
"""A longer Deployment name is cut short in its pods' names."""
_MAX_POD_PREFIX = 58

# A sum is trusted while it grows by 20 of its last printed digit in a window, so that rounding costs at most 5%.
_TRUSTED_STEPS = 20
_LONG_WINDOWS = 8
# A pod that has answered more than this many seconds' worth before its first scrape was at work unobserved.
_YOUNG_S = 120
_STALLED_SCRAPE_S = 2
# A rate is drawn out to the window's end only across 1.1 times the interval, which is a minute at most.
_OVERDUE_S = 66
_LONGEST_GAP = "[10m]"


def pod_pattern(deployment: str) -> str:
    """Return a regular expression for the names of a Deployment's pods."""
    name = deployment[:_MAX_POD_PREFIX]
    return name + (POD_SUFFIX if len(deployment) <= MAX_WHOLE_NAME else "-?[a-z0-9]*-?[a-z0-9]{5}")


def label_prefix(signal: str, dcgm_honor_labels: bool) -> str:
    """The GPU exporter is a pod too, so Prometheus renames its ``pod`` label unless it is told to honour labels."""
    return "exported_" if signal == "gpu" and not dcgm_honor_labels else ""


def metrics_behind(signal: str, server: ModelServer) -> list[Metric]:
    """Return the server's own metrics from which a signal is worked out, or none if it lacks one."""
    if signal == "invocations":
        found = [server.answers or (server.latency and server.latency.part("count"))]
    elif signal == "in_flight" and server.running:
        found = [server.running, server.waiting or server.running]
    elif signal == "in_flight":
        found = [server.latency and server.latency.part("sum")]
    else:
        found = [getattr(server, field) for field in SIGNALS[signal].of_engine] if signal in SIGNALS else []
    return list(filter(None, found)) if all(found) else []


def answers_of(server: ModelServer) -> Metric:
    return server.answers or _latency(server).part("count")


def _latency(server: ModelServer) -> Histogram:
    if server.latency is None:
        raise ValueError(f"{server.label} does not time its requests; scale on Load.gateway(...) or Load.cpu()")
    return server.latency


def pods_of(namespace: str, deployment: str, prefix: str = "") -> str:
    """Return the label matchers that select a Deployment's pods."""
    return f'{prefix}namespace="{namespace}",{prefix}pod=~"{pod_pattern(deployment)}"'


@dataclass(frozen=True)
class PodQueries:
    """Queries that give a value for each pod that ``matchers`` select, averaged over ``window_s``.

    ``exact`` adds what a counter held at its first scrape, which ``rate`` misses, and takes its name with ``_total``
    or without. That makes long queries, and matters little to a target for each pod, so an HPA and KEDA go without.
    """

    server: ModelServer
    matchers: str
    window_s: float = 120
    exact: bool = False

    store: ClassVar[str] = "Prometheus"
    replicas: ClassVar[str] = "pods"
    """With ``store``, the words for a note."""
    _pod: ClassVar[str] = "pod"
    """The labels that tell one replica from another."""

    def load(self, signal: str, prefix: str = "", container: str = SERVER_CONTAINER) -> str:
        """One of ``spec.signals``, with CPU in cores. ``prefix`` is what ``label_prefix`` returns."""
        if signal == "cpu":
            cpu = Metric(CPU_SECONDS, f'container="{container}"')
            return f"max by (pod) ({self._rate(cpu)})"
        if signal == "gpu":  # The busiest, since a server may leave some idle.
            return f"max by ({prefix}pod) ({self._over('avg_over_time', Metric(GPU_PERCENT), self._range(0.5))})"
        metrics = metrics_behind(signal, self.server)
        if signal == "tokens":
            return " + ".join(f"({self.answers(counter)})" for counter in metrics)
        if signal == "kv_cache":  # The engines of one pod each have a cache.
            return f"{self.mean(metrics[0], 'avg')} * 100"
        if signal == "waiting":
            return self.mean(metrics[0])
        return self.answers(answers_of(self.server)) if signal == "invocations" else self.in_flight()

    def answers(self, counter: Metric) -> str:
        """As ``per_minute``, but a pod that has yet to count anything gives 0."""
        return self._or_idle(self.per_minute(counter))

    def in_flight(self) -> str:
        """The server's own gauges, or else the seconds that it spends on requests in each second (Little's law)."""
        if self.server.running is None:
            return self.seconds_spent(_latency(self.server))
        return " + ".join(self.mean(gauge) for gauge in (self.server.running, self.server.waiting) if gauge)

    def seconds_spent(self, times: Histogram) -> str:
        """How fast a histogram's sum grows, in seconds a second.

        A server that rounds the sum makes an old pod's too coarse for one window. Its mean then comes from a longer
        one, and moves by as many buckets as the requests have moved since, which the exact bucket counts tell.
        """
        total, count = times.part("sum"), times.part("count")
        spent = self._rate(total)
        if times.digits:
            least = _TRUSTED_STEPS * 10.0 ** (1 - times.digits) / self.window_s
            trusted = f"{spent} >= {self._over('max_over_time', total)} * {least:.3g}"
            usual = f"{self._rate(total, _LONG_WINDOWS)} / {self._rate(count, _LONG_WINDOWS)}"
            moved = f"{self._edges_above(times, _LONG_WINDOWS)} - {self._edges_above(times, 1)}"
            growth = times.edges[1] / times.edges[0]
            spent = f"{trusted} or ({self._rate(count)} > 0) * {usual} * {growth:g} ^ ({moved}) or {spent}"
        return self._or_idle(f"{self._each(self._per_second(total, spent))} / {times.per_second}")

    def mean_s(self, times: Histogram) -> str:
        """The mean of a histogram's times over all pods."""
        total, count = (f"sum({self._growth(times.part(part))})" for part in ("sum", "count"))
        return f"{total} / ({count} > 0) / {times.per_second}"

    def per_minute(self, counter: Metric) -> str:
        return f"{self._each(self._per_second(counter))} * 60"

    def buckets(self, times: Histogram, edges: str, goal_s: float) -> str:
        """For each ``le`` that matches ``edges``, over all pods: the requests in a minute that took no longer."""
        chosen = times._replace(matchers=f'{times.matchers},le=~"{edges}"'.lstrip(","))
        return f"sum by (le) ({self._per_second(chosen.part('bucket'), by='le')}) * 60"

    def unanswered(self, ended: Metric) -> str:
        """The requests in a minute that ended without an answer. Plain rates, since both must miss the same ones."""
        ends, answers = (self._each(self._growth(counter)) for counter in (ended, answers_of(self.server)))
        return f"clamp_min({ends} - {answers}, 0) * 60"

    def left_mid_answer(self, first_chunk: Histogram, running: Metric) -> str:
        """The answers in a minute that were begun, and are neither finished nor still running."""
        begun, done = (self._each(self._growth(one)) for one in (first_chunk.part("count"), answers_of(self.server)))
        more_running = self._each(self._once(self._over("delta", running)))
        return f"({begun} - {done} - {more_running} / {self.window_s:g}) * 60"

    def mean(self, gauge: Metric, of_its_series: str = "sum") -> str:
        return self._each(self._once(self._over("avg_over_time", gauge)), of_its_series)

    def reporting(self) -> str:
        """A value for each pod whose rates hold: it has two scrapes in the window, and the latest is not overdue."""
        latest, scrapes = self._over("timestamp", self._heartbeat, ""), self._over("count_over_time", self._heartbeat)
        return self._each(f"(time() - {latest} <= {_OVERDUE_S}) * ({scrapes} >= 2) <= {self.window_s:g}", "count")

    def has(self, metric: Metric) -> str:
        """A value if any pod has had the metric lately."""
        return f"count({self._in_any_spelling('count_over_time', metric, _LONGEST_GAP)})"

    def stalled(self) -> str:
        """A value for each pod whose scrapes have begun to time out.

        Where the metrics page waits for a thread like any request, an overloaded pod soon stops giving it.
        """
        timed_out = f"up{{{self.matchers}}} == 0 and scrape_duration_seconds{{{self.matchers}}} >= {_STALLED_SCRAPE_S}"
        worked = self._over("max_over_time", self._heartbeat, _LONGEST_GAP)
        return f"count by (pod) ({timed_out} and on (pod) {worked}) unless {self.reporting()}"

    @property
    def _heartbeat(self) -> Metric:
        return Metric(self.server.heartbeat)

    def _or_idle(self, values: str) -> str:
        return values if self.server.described else f"{values} or {self._idle()}"

    def _idle(self) -> str:
        """Tells an idle pod (0) from one that is not being scraped (no value, so no scale-in)."""
        return f"0 * {self._each(self._rate(self._heartbeat))}"

    def _edges_above(self, times: Histogram, windows: int) -> str:
        """How many of the histogram's edges lie above a request's latency, in the mean."""
        within, count = (self._rate(times.part(part), windows) for part in ("bucket", "count"))
        return f"sum without (le) ({within}) / {count}"

    def _per_second(self, counter: Metric, rate: str = "", by: str = "") -> str:
        """How fast each of a counter's series grows. ``rate`` replaces the plain one."""

        def over(function: str, window: str) -> str:
            return self._once(self._in_any_spelling(function, counter, window), by)

        growth = self._once(rate, by) if rate else self._growth(counter, by)
        if not self.exact:
            return growth
        # All that a series holds is new if its pod was scraped without it before, or if the pod itself is new.
        before = f"{_LONGEST_GAP} offset {self._range().strip('[]')}"
        seen = self._each(f"{self._over('count_over_time', self._heartbeat, before)} >= 2", "count")
        work = (metrics_behind("invocations", self.server) or [counter])[0]
        first, pace = (self._each(self._in_any_spelling(how, work, self._range())) for how in ("min_over_time", "rate"))
        young = f"({self._idle()} unless {seen} unless {first} > {pace} * {_YOUNG_S})"
        whole = f"{over('max_over_time', self._range())} / {self.window_s:g}"
        new_series = f"{whole} unless {over('last_over_time', before)} and on (pod) {seen}"
        return f"({new_series}) or ({whole} and on (pod) {young}) or {growth}"

    def _growth(self, counter: Metric, by: str = "") -> str:
        return self._once(self._in_any_spelling("rate", counter, self._range()), by)

    def _in_any_spelling(self, function: str, counter: Metric, window: str) -> str:
        """OpenTelemetry adds ``_total`` to a counter's name, and some pipelines take it off."""
        stem = counter.name.removesuffix("_total")
        names = [stem, f"{stem}_total"] if self.exact and not stem.endswith(("_sum", "_bucket")) else [counter.name]
        return " or ".join(self._over(function, counter._replace(name=name), window) for name in names)

    def _each(self, values: str, operator: str = "sum") -> str:
        return f"{operator} by ({self._pod}) ({values})"

    def _once(self, values: str, by: str = "") -> str:
        """Counts a series once when two jobs scrape its pod."""
        return f"max by ({', '.join(filter(None, (self._pod, *self.server.labels, by)))}) ({values})"

    def _rate(self, metric: Metric, windows: int = 1) -> str:
        return self._over("rate", metric, self._range(windows))

    def _over(self, function: str, metric: Metric, window: str | None = None) -> str:
        """Every series is read here. ``window`` is the usual one by default."""
        matchers = ",".join(filter(None, (self.matchers, metric.matchers)))
        return f"{function}({metric.name}{{{matchers}}}{self._range() if window is None else window})"

    def _range(self, windows: float = 1) -> str:
        milliseconds = round(self.window_s * windows * 1000)
        return f"[{milliseconds}ms]" if milliseconds % 60_000 else f"[{milliseconds // 60_000}m]"
