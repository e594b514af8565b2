"""The queries for one minute of a Deployment, and the reading that their values add up to."""

from collections.abc import Mapping
from typing import NamedTuple

from steadyserve_control.kubernetes.goal_bucket import GoalBucket
from steadyserve_control.loop.ports import LoadQuery, Reading
from steadyserve_control.policy import Traffic
from steadyserve_control.spec.model_servers import SERVERS
from steadyserve_control.spec.pod import FULL_SHARE_OF_THREADS, LATE_QUERY, LATENCY_QUERY, LOAD_QUERY, PodSetup
from steadyserve_control.spec.pod_queries import PodQueries, label_prefix, pods_of

Values = Mapping[str, float | None]

WINDOWS_S = (60, 150)
"""A rate needs two scrapes. The second window is for a Prometheus that scrapes only once a minute."""

_LEAST_SHARE_REPORTING = 0.8
_STALLED_SCRAPE_S = 2
_STALLED_FOR_AT_MOST_S = 600


class Figures(NamedTuple):
    """The methods that return queries give them by name, and ``reading`` takes their values by the same names."""

    query: LoadQuery
    setup: PodSetup
    window_s: float

    def coverage(self) -> dict[str, str]:
        return {"pods": f"count({self._pods().reporting()})"}

    def queries(self) -> dict[str, str]:
        """Everything but the coverage."""
        return self._load_queries() | (self._server_queries() if self.reads_servers else {})

    def stalls(self) -> dict[str, str]:
        return {"stalled": f"count({self._pods().stalled(_STALLED_SCRAPE_S, _STALLED_FOR_AT_MOST_S)})"}

    @property
    def reads_servers(self) -> bool:
        """Whether the servers' own metrics are needed."""
        if self._signal in ("in_flight", "invocations"):
            return True
        return self.query.traffic is not None and LATE_QUERY not in self._load_queries()

    def reading(self, values: Values, *, ready: int, expected: int) -> Reading:
        """``ready`` pods served in the middle of the window, and ``expected`` throughout it."""
        rest = self._servers_reading(values, ready, expected) if self.reads_servers else Reading(None)
        if self._signal in ("in_flight", "invocations"):
            return rest
        load = values[LOAD_QUERY]
        if LATE_QUERY in values:
            late = values[LATE_QUERY]
            # The difference of two rates can come out just below 0.
            traffic = Traffic(load or 0, ready, values[LATENCY_QUERY], late and max(late, 0))
            rest = Reading(None, traffic=traffic if self.query.traffic and load is not None else None)
        if self._signal == "metric":
            return rest._replace(load=load, note="the query gives no value" if load is None else rest.note)
        factor, note = _filling_in(values["measured"], expected)
        return rest._replace(load=load * factor if load is not None and factor else None, note=note or rest.note)

    def _servers_reading(self, values: Values, ready: int, expected: int) -> Reading:
        pods, full, stalled = (values.get(name) or 0 for name in ("pods", "full", "stalled"))
        factor, note = _filling_in(pods, expected)
        saturated = full + stalled > 0 and full + stalled >= (pods + stalled) / 2
        if saturated:
            note = f"{full + stalled:g} pods have no thread free, so their queues are hidden"
        answered, in_flight = values["answered"], values.get("in_flight")
        # The pods that still answer say nothing of what the stalled ones get.
        if not factor or answered is None or (saturated and stalled):
            return Reading(None, note=note, saturated=saturated)
        failed = values["failed"] or 0
        requests = (answered + failed) * factor
        latency_s = in_flight * 60 / answered if in_flight is not None and answered else None
        slow, doubt = self._slow(values, answered, latency_s)
        late = None if slow is None else (max(slow, values["answered_when_full"] or 0) + failed) * factor
        return Reading(
            load=requests if self._signal == "invocations" else in_flight and in_flight * factor,
            traffic=None if self.query.traffic is None else Traffic(requests, ready, latency_s, late),
            note=note or doubt,
            saturated=saturated,
        )

    def _slow(self, values: Values, answered: float, latency_s: float | None) -> tuple[float | None, str]:
        if (bucket := self._goal_bucket()) is None:
            return None, ""
        if not answered:
            return 0, ""
        if values["within_low"] is None or values["within_high"] is None:
            return None, "Prometheus lacks the buckets of the servers' latency; do not drop them when you scrape"
        return bucket.slow(answered, values["within_low"], values["within_high"], (latency_s or 0))

    def _goal_bucket(self) -> GoalBucket | None:
        needs = self.query.traffic
        return (
            None
            if needs is None or needs.goal_s is None
            else GoalBucket.of(needs.goal_s, SERVERS[self.setup.server].latency.edges)
        )

    def _server_queries(self) -> dict[str, str]:
        pods, minute_s = self._pods(), 60
        answered, in_flight = pods.requests(minute_s), pods.in_flight()
        full = f"({in_flight}) >= {FULL_SHARE_OF_THREADS * self.setup.request_threads:g}"
        queries = {
            "answered": f"sum({answered})",
            "failed": f"sum({pods.failures(minute_s)})",
            "in_flight": f"sum({in_flight})",
            "full": f"count({full})",
        }
        if bucket := self._goal_bucket():
            queries |= {
                "within_low": f"sum({pods.answered_within(bucket.low, minute_s)})",
                "within_high": f"sum({pods.answered_within(bucket.high, minute_s)})",
                # The wait for a thread is not in the histogram, so what a full pod answers counts as late.
                "answered_when_full": f"sum(({answered}) and {full})",
            }
        return queries

    def _load_queries(self) -> dict[str, str]:
        if self._signal == "metric":
            return {each["Id"]: each["Expression"] for each in self.query.settings.load.queries}
        # The kubelet and the GPU exporter are seldom scraped as often as the servers.
        slower = self._replace(window_s=WINDOWS_S[-1])
        if self._signal == "cpu":
            percent = f"{slower._pods().load('cpu')} * {100 / self.setup.cores:g}"
        elif self._signal == "gpu":
            prefix = label_prefix("gpu", self.setup.dcgm_honor_labels)
            percent = slower._pods(prefix).load("gpu", prefix)
        else:
            return {}
        return {LOAD_QUERY: f"sum({percent})", "measured": f"count({percent})"}

    @property
    def _signal(self) -> str:
        return self.query.settings.load.source

    def _pods(self, prefix: str = "") -> PodQueries:
        namespace, _, name = self.query.key
        return PodQueries(SERVERS[self.setup.server], pods_of(namespace, name, prefix), self.window_s)


def _filling_in(reporting: float | None, expected: int) -> tuple[float | None, str]:
    """Return what to multiply a sum over the reporting pods by, or ``None`` if too few report, and a note."""
    if reporting and reporting >= expected:
        return 1, ""
    if not expected:
        return None, ""
    note = f"Prometheus has fresh metrics of {reporting or 0:g} of the {expected} ready pods"
    return (expected / reporting if reporting and reporting >= _LEAST_SHARE_REPORTING * expected else None), note
