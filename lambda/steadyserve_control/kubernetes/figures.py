"""The queries for one minute of a Deployment, and the reading that their answers add up to."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

from steadyserve_control.kubernetes.prometheus import Sample
from steadyserve_control.loop.ports import LoadQuery, Reading
from steadyserve_control.policy import Traffic
from steadyserve_control.spec import pod
from steadyserve_control.spec.model_servers import SERVERS, Histogram, ModelServer
from steadyserve_control.spec.model_servers.buckets import edges_around, slower_than
from steadyserve_control.spec.pod_queries import PodQueries, label_prefix, pods_of

Answers = Mapping[str, Sequence[Sample]]
_Values = Mapping[str, float]

WINDOWS_S = (60, 150)
"""A rate needs two scrapes. The second window is for a Prometheus that scrapes only once a minute."""

_LEAST_SHARE_REPORTING = 0.8
_OF_THE_SERVERS = ("in_flight", "invocations")
_BUCKETS = "buckets"


class Figures(NamedTuple):
    """The methods that return queries give them by name, and ``reading`` takes their answers by the same names.

    ``edges`` matches the ``le`` of the buckets to read. By default all are read.
    """

    query: LoadQuery
    setup: pod.PodSetup
    window_s: float
    edges: str = ".+"

    def narrowed(self, ask: Callable[[str], Sequence[Sample]]) -> Self:
        """Return figures that read only the buckets around the goal, as they are spelt in what ``ask`` answers."""
        every_bucket = self.queries().get(_BUCKETS)
        if not (every_bucket and self._times and self._goal_s):
            return self
        edges_s = {labels["le"]: float(labels["le"]) / self._times.per_second for labels, _ in ask(every_bucket)}
        needed = (*edges_around(self._goal_s, edges_s.values()), math.inf)
        spellings = [re.sub("[.+]", r"[\g<0>]", text) for text, edge in edges_s.items() if edge in needed]
        return self._replace(edges="|".join(spellings) or self.edges)

    def coverage(self) -> dict[str, str]:
        return {"pods": f"count({self._pods().reporting()})"}

    def queries(self) -> dict[str, str]:
        """Everything but the coverage and the stalls."""
        return self._load_queries() | (self._server_queries() if self._reads_servers else {})

    def stalls(self) -> dict[str, str]:
        hides_queue = self._reads_servers and self.setup.request_threads
        return {"stalled": f"count({self._pods().stalled()})"} if hides_queue else {}

    def reading(self, answers: Answers, *, ready: int, expected: int) -> Reading:
        """``ready`` pods served in the middle of the window, and ``expected`` throughout it."""
        values = numbers_in(answers)
        rest = Reading(None)
        if self._reads_servers:
            rest = self._servers_reading(values, answers.get(_BUCKETS, ()), ready, expected)
        if self._signal in _OF_THE_SERVERS:
            return rest
        load = values.get(pod.LOAD_QUERY)
        if self._signal != "metric":
            factor, note = _filling_in(values.get("measured"), expected)
            return rest._replace(load=load * factor if load is not None and factor else None, note=note or rest.note)
        if load is None:
            return rest._replace(note="the query gives no value")
        if self.query.traffic and not self._reads_servers:
            late, refused = values.get(pod.LATE_QUERY), values.get(pod.REFUSED_QUERY)
            # The difference of two rates can come out just below what it should.
            late = None if late is None else max(late, refused or 0, 0)
            rest = Reading(None, traffic=Traffic(load, ready, values.get(pod.LATENCY_QUERY), late, refused))
        return rest._replace(load=load)

    def _servers_reading(self, values: _Values, buckets: Sequence[Sample], ready: int, expected: int) -> Reading:
        pods, full, stalled = (values.get(name, 0) for name in ("pods", "full", "stalled"))
        factor, note = _filling_in(pods, expected)
        saturated = full + stalled > 0 and full + stalled >= (pods + stalled) / 2
        if saturated:
            note = f"{full + stalled:g} pods have no thread free, so their queues are hidden"
        # The pods that still answer say nothing of what the stalled ones get.
        if not factor or "answered" not in values or (saturated and stalled):
            return Reading(None, note=note, saturated=saturated)
        totals = {name: value * factor for name, value in values.items()}
        traffic, doubt = self._traffic(totals, [(labels, count * factor) for labels, count in buckets], ready)
        load = traffic.requests if self._signal == "invocations" else totals.get("in_flight")
        if self._signal == "in_flight" and load is not None and traffic.refused and not self._server.running:
            # It follows from the answers' times, so it would fall as more fail. Count those as if they were answered.
            load = load * (1 + traffic.refused / totals["answered"]) if totals["answered"] else None
            note = note or ("every request failed" if load is None else "")
        return Reading(load, traffic=traffic if self.query.traffic else None, note=note or doubt, saturated=saturated)

    def _traffic(self, totals: _Values, buckets: Sequence[Sample], ready: int) -> tuple[Traffic, str]:
        """A counter has no series until it first counts, so one that the server has and Prometheus lacks is at 0."""
        server, times = self._server, self._times
        failed = sum(totals.get(f"failed_{number}", 0) for number in range(len(server.failures)))
        timed_failures = totals.get("timed_failures", 0)
        answered = max(round(totals["answered"] - timed_failures, 6), 0)
        timed = round(totals.get("timed", 0) - (timed_failures if times == server.latency else 0), 6)
        mean_s = totals["spent"] * 60 / timed if timed > 0 and "spent" in totals else None
        slow, doubt = None, ""
        if times and self._goal_s:
            slow, doubt = slower_than(self._goal_s, _by_edge(buckets, times), mean_s) if timed > 0 else (0, "")
        if slow is not None:
            slow = min(max(slow, totals.get("answered_when_full", 0)), answered)
        traffic = Traffic(
            # Callers' errors cost next to nothing. But where they take the place of answers, the fleet is not idle.
            requests=max(answered, totals.get("bad_requests", 0)) + failed,
            replicas=ready,
            mean_latency_s=mean_s,
            late=None if slow is None else slow + failed,
            refused=failed if server.failures else None,
            in_flight=totals.get("in_flight") if server.running else None,
            waiting=totals.get("waiting"),
            input_tokens=totals.get("input_tokens"),
            output_tokens=totals.get("output_tokens"),
        )
        return traffic, doubt

    def _server_queries(self) -> dict[str, str]:
        pods, server = self._pods(), self._server
        each_pod = {"answered": pods.load("invocations"), "in_flight": pods.in_flight()}
        counters = {f"failed_{number}": counter for number, counter in enumerate(server.failures)}
        wanted = ["timed_failures", "bad_requests", *(["input_tokens", "output_tokens"] if self.query.traffic else [])]
        counters |= {name: getattr(server, name) for name in wanted if getattr(server, name)}
        each_pod |= {name: pods.per_minute(counter) for name, counter in counters.items()}
        queries = {}
        if self.query.traffic and server.waiting:
            each_pod["waiting"] = pods.mean(server.waiting)
        if self.query.traffic and (times := self._times):
            each_pod |= {"timed": pods.answers(times.part("count")), "spent": pods.seconds_spent(times)}
            if self._goal_s:
                queries[_BUCKETS] = pods.buckets(times, self.edges)
        if self.setup.request_threads:
            full = f"({each_pod['in_flight']}) >= {pod.FULL_SHARE_OF_THREADS * self.setup.request_threads:g}"
            queries["full"] = f"count({full})"
            if _BUCKETS in queries:
                # The wait for a thread is not in the histogram, so what a full pod answers counts as late.
                each_pod["answered_when_full"] = f"({each_pod['answered']}) and {full}"
        return queries | {name: f"sum({text})" for name, text in each_pod.items()}

    def _load_queries(self) -> dict[str, str]:
        if self._signal in _OF_THE_SERVERS:
            return {}
        if self._signal == "metric":
            return {each["Id"]: each["Expression"] for each in self.query.settings.load.queries}
        # The kubelet and the GPU exporter are seldom scraped as often as the servers.
        prefix = label_prefix(self._signal, self.setup.dcgm_honor_labels)
        percent = self._replace(window_s=WINDOWS_S[-1])._pods(prefix).load(self._signal, prefix)
        if self._signal == "cpu":
            percent += f" * {100 / self.setup.cores:g}"
        return {pod.LOAD_QUERY: f"sum({percent})", "measured": f"count({percent})"}

    @property
    def _reads_servers(self) -> bool:
        has_no_gateway = pod.LATE_QUERY not in self._load_queries()
        return self._signal in _OF_THE_SERVERS or (self.query.traffic is not None and has_no_gateway)

    @property
    def _signal(self) -> str:
        return self.query.settings.load.source

    @property
    def _server(self) -> ModelServer:
        return SERVERS[self.setup.server]

    @property
    def _goal_s(self) -> float | None:
        return self.query.traffic.goal_s if self.query.traffic else None

    @property
    def _times(self) -> Histogram | None:
        return self._server.times(first_chunk=bool(self.query.traffic and self.query.traffic.first_chunk))

    def _pods(self, prefix: str = "") -> PodQueries:
        namespace, _, name = self.query.key
        return PodQueries(self._server, pods_of(namespace, name, prefix), self.window_s, exact=True)


def numbers_in(answers: Answers) -> dict[str, float]:
    """Return the one number of each answer that has one."""
    samples = {name: found for name, found in answers.items() if found and name != _BUCKETS}
    if several := [name for name, found in samples.items() if len(found) > 1]:
        raise ValueError(f"the query for the {several[0]} gives more than one number; put it in sum(...)")
    return {name: found[0][1] for name, found in samples.items()}


def _by_edge(buckets: Sequence[Sample], times: Histogram) -> dict[float, float]:
    """One edge may be ``1274820``, ``1274820.0`` or ``1.27482e+06``, by the way that it took into the store."""
    spellings: dict[float, list[float]] = {}
    for labels, count in buckets:
        spellings.setdefault(float(labels["le"]) / times.per_second, []).append(count)
    total = sum(spellings.get(math.inf, []))
    # Two spellings are two parts of the fleet or of the window, unless they add up to more than there was.
    return {edge: sum(counts) if sum(counts) <= total * 1.001 else max(counts) for edge, counts in spellings.items()}


def _filling_in(reporting: float | None, expected: int) -> tuple[float | None, str]:
    """Return what to multiply a sum over the reporting pods by, or ``None`` if too few report, and a note."""
    if reporting and reporting >= expected:
        return 1, ""
    if not expected:
        return None, ""
    note = f"Prometheus has fresh metrics of {reporting or 0:g} of the {expected} ready pods"
    return (expected / reporting if reporting and reporting >= _LEAST_SHARE_REPORTING * expected else None), note
