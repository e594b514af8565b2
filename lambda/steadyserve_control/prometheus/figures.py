"""The queries for one minute of a workload, and the reading that their answers add up to."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from steadyserve_control.loop.ports import LoadQuery, Reading
from steadyserve_control.policy import Traffic, Traits
from steadyserve_control.prometheus.client import Sample
from steadyserve_control.spec import pod
from steadyserve_control.spec.model_servers import Histogram
from steadyserve_control.spec.model_servers.buckets import (
    BUCKETS,
    PACE_BUCKETS,
    edges_around,
    judged_goals,
    slower_than,
)
from steadyserve_control.spec.pod_queries import SERVER_SIGNALS, PodQueries, metrics_behind
from steadyserve_control.spec.signals import ENGINE_SIGNALS

Answers = Mapping[str, Sequence[Sample]]
_Values = Mapping[str, float]

_LEAST_SHARE_REPORTING = 0.8
_ALL_EDGES = ".+"


class Figures:
    """The methods that return queries give them by name, and ``reading`` takes their answers by the same names.

    Args:
        request_threads: How many requests one server takes before the rest wait where no metric shows them.
        usage: For a load that the servers do not report themselves, the query for each pod's percent.
    """

    def __init__(self, query: LoadQuery, pods: PodQueries, request_threads: int = 0, usage: str = "") -> None:
        self.query, self.pods, self._request_threads, self._usage = query, pods, request_threads, usage
        self._signal, self._server, traits = query.settings.load.source, pods.server, query.traffic or Traits()
        self._times = pods.server.times(first_chunk=traits.first_chunk)
        self.goals = judged_goals(pods.server, traits.goal_s, traits.first_chunk, traits.between_tokens_s)
        self._load_queries = {each["Id"]: each["Expression"] for each in query.settings.load.queries}
        if usage:
            self._load_queries = {pod.LOAD_QUERY: f"sum({usage})", "measured": f"count({usage})"}
        self.has_gateway = pod.LATE_QUERY in self._load_queries
        # Without that there is no traffic to tell, only the load itself.
        self._counts_requests = bool(metrics_behind("invocations", pods.server))
        for_traffic = query.traffic is not None and not self.has_gateway and self._counts_requests
        self._reads_servers = self._signal in SERVER_SIGNALS or for_traffic

    def edges_needed(self, ask: Callable[[str], Sequence[Sample]]) -> str:
        """Return a pattern for the ``le`` of the buckets around the goals, spelt as in what ``ask`` answers."""
        queries, spellings = self.queries(), []
        for name in sorted(self.goals.keys() & queries.keys()):
            times, goal_s = self.goals[name]
            edges_s = {labels["le"]: float(labels["le"]) / times.per_second for labels, _ in ask(queries[name])}
            if not edges_s:
                return _ALL_EDGES
            needed = (*edges_around(goal_s, edges_s.values()), math.inf)
            spellings += [re.sub("[.+]", r"[\g<0>]", text) for text, edge in edges_s.items() if edge in needed]
        return "|".join(spellings) or _ALL_EDGES

    def coverage(self) -> dict[str, str]:
        return {"pods": f"count({self.pods.reporting()})"}

    def queries(self, edges: str = _ALL_EDGES) -> dict[str, str]:
        """Everything but the coverage and the stalls."""
        return self._load_queries | (self._server_queries(edges) if self._reads_servers else {})

    def stalls(self) -> dict[str, str]:
        hides_queue = self._reads_servers and self._request_threads
        return {"stalled": f"count({self.pods.stalled()})"} if hides_queue else {}

    def reading(self, answers: Answers, *, ready: int, expected: int) -> Reading:
        """``ready`` pods served in the middle of the window, and ``expected`` throughout it."""
        values = numbers_in(answers)
        rest = Reading(None)
        if self._reads_servers:
            rest = self._servers_reading(values, answers, ready, expected)
        if self._signal in SERVER_SIGNALS:
            return rest
        load = values.get(pod.LOAD_QUERY)
        if self._usage:
            factor, note = _filling_in(values.get("measured"), expected, self.pods)
            return rest._replace(load=load * factor if load is not None and factor else None, note=note or rest.note)
        if load is None:
            return rest._replace(note="the query gives no value")
        if self.query.traffic and not self._reads_servers:
            late, refused = values.get(pod.LATE_QUERY), values.get(pod.REFUSED_QUERY)
            # The difference of two rates can come out just below what it should.
            late = None if late is None else max(late, refused or 0, 0)
            rest = Reading(None, traffic=Traffic(load, ready, values.get(pod.LATENCY_QUERY), late, refused))
        return rest._replace(load=load)

    def _servers_reading(self, values: _Values, answers: Answers, ready: int, expected: int) -> Reading:
        pods, full, stalled = (values.get(name, 0) for name in ("pods", "full", "stalled"))
        factor, note = _filling_in(pods, expected, self.pods)
        saturated = full + stalled > 0 and full + stalled >= (pods + stalled) / 2
        if saturated:
            note = f"{full + stalled:g} pods have no thread free, so their queues are hidden"
        # The pods that still answer say nothing of what the stalled ones get.
        if factor and not self._counts_requests and self._signal in values:
            return Reading(values[self._signal] * factor, note=note)
        if not factor or "answered" not in values or (saturated and stalled):
            return Reading(None, note=note, saturated=saturated)
        totals = {name: value * factor for name, value in values.items()}
        within = {name: _by_edge(answers.get(name, ()), times, factor) for name, (times, _) in self.goals.items()}
        traffic, doubt = self._traffic(totals, within, ready)
        if PACE_BUCKETS in within:
            slow, pace_doubt = self._slow_streams(within[PACE_BUCKETS], values.get("pace"), totals["answered"])
            traffic, doubt = replace(traffic, slow_streams=slow), doubt or pace_doubt
        load = traffic.requests if self._signal == "invocations" else totals.get(self._signal)
        if load is None and self._signal in ENGINE_SIGNALS:
            note = f"the servers report, but not the metric behind Load.{self._signal}()"
        if self._signal == "in_flight" and load is not None and traffic.refused and not self._server.running:
            # It follows from the answers' times, so it would fall as more fail. Count those as if they were answered.
            load = load * (1 + traffic.refused / totals["answered"]) if totals["answered"] else None
            note = note or ("every request failed" if load is None else "")
        return Reading(load, traffic=traffic if self.query.traffic else None, note=note or doubt, saturated=saturated)

    def _traffic(self, totals: _Values, within: Mapping[str, Mapping[float, float]], ready: int) -> tuple[Traffic, str]:
        """A counter has no series until it first counts, so one that the server has and Prometheus lacks is at 0."""
        server, times = self._server, self._times
        failed = sum(totals.get(f"failed_{number}", 0) for number in range(len(server.failures)))
        timed_failures = totals.get("timed_failures", 0)
        answered = max(round(totals["answered"] - timed_failures, 6), 0)
        failed, left = self._with_abandoned(totals, failed)
        timed = round(totals.get("timed", 0) - (timed_failures if times == server.latency else 0), 6)
        mean_s = totals["spent"] * 60 / timed if timed > 0 and "spent" in totals else None
        slow, doubt = None, ""
        if BUCKETS in within:
            slow, doubt = slower_than(self.goals[BUCKETS][1], within[BUCKETS], mean_s) if timed > 0 else (0, "")
        if slow is not None:
            slow = min(max(slow, totals.get("answered_when_full", 0)), answered + left)
        # A server that is stuck ends nothing, which would read as a calm minute without requests.
        stuck = math.floor(totals.get("waiting", 0)) if not (answered or timed > 0 or failed) else 0
        traffic = Traffic(
            # Callers' errors cost next to nothing. But where they take the place of answers, the fleet is not idle.
            requests=max(answered + left, totals.get("bad_requests", 0)) + failed + stuck,
            replicas=ready,
            mean_latency_s=mean_s,
            late=None if slow is None else slow + failed + stuck,
            refused=failed if server.failures or server.ended or server.abandoned else None,
            in_flight=totals.get("in_flight") if server.running else None,
            waiting=totals.get("waiting"),
            input_tokens=totals.get("input_tokens"),
            output_tokens=totals.get("output_tokens"),
        )
        return traffic, doubt

    def _with_abandoned(self, totals: _Values, failed: float) -> tuple[float, float]:
        """Return the failures with the abandoned requests among them, and those left out because they were served.

        A caller who stops an answer that has begun did get a first token, which the histogram has judged already.
        """
        # The requests without an answer include those that were turned away, which have been counted.
        unexplained = totals.get("unanswered", 0) + totals.get("timed_failures", 0) - failed
        abandoned = max(round(unexplained, 6), 0) + totals.get("abandoned", 0)
        left = min(max(round(totals.get("left_mid_answer", 0), 6), 0), abandoned)
        if "left_mid_answer" in totals and self._server.abandoned and not totals.get("waiting"):
            left = abandoned  # Such a server may count a stopped answer as finished too, which hides that it began.
        return failed + abandoned - left, left

    def _slow_streams(
        self, within: Mapping[float, float], mean_s: float | None, answered: float
    ) -> tuple[float | None, str]:
        """The histogram may count tokens, so its slow share stands for that of the answers."""
        if not (timed := within.get(math.inf)):
            if within or not answered:
                return 0, ""
            return None, "the servers report no times between tokens"
        slow, doubt = slower_than(self.goals[PACE_BUCKETS][1], within, mean_s)
        return slow and slow / timed * answered, doubt

    def _server_queries(self, edges: str) -> dict[str, str]:
        pods, server, traits = self.pods, self._server, self.query.traffic
        if not self._counts_requests:
            return {self._signal: f"sum({pods.load(self._signal)})"}
        each_pod = {"answered": pods.load("invocations")}
        if self._signal in ENGINE_SIGNALS:
            each_pod[self._signal] = pods.load(self._signal)
            if not traits:
                return {name: f"sum({text})" for name, text in each_pod.items()}
        if metrics_behind("in_flight", server):
            each_pod["in_flight"] = pods.in_flight()
        counters = {f"failed_{number}": counter for number, counter in enumerate(server.failures)}
        wanted = ["timed_failures", "bad_requests", "abandoned", *(["input_tokens", "output_tokens"] if traits else [])]
        counters |= {name: getattr(server, name) for name in wanted if getattr(server, name)}
        each_pod |= {name: pods.per_minute(counter) for name, counter in counters.items()}
        if server.ended:
            each_pod["unanswered"] = pods.unanswered(server.ended)
        if traits and server.waiting:
            each_pod["waiting"] = pods.mean(server.waiting)
        if traits and (times := self._times):
            each_pod |= {"timed": pods.answers(times.part("count")), "spent": pods.seconds_spent(times)}
            if traits.first_chunk and server.running and (server.ended or server.abandoned):
                each_pod["left_mid_answer"] = pods.left_mid_answer(times, server.running)
        queries = {name: pods.buckets(times, edges, goal_s) for name, (times, goal_s) in self.goals.items()}
        if PACE_BUCKETS in queries:
            gaps, goal_s = self.goals[PACE_BUCKETS]
            queries["pace"] = pods.mean_s(gaps)
            if pace := server.answer_pace:
                queries[PACE_BUCKETS] = f"({pods.buckets(pace, edges, goal_s)}) or ({queries[PACE_BUCKETS]})"
                queries["pace"] = f"{pods.mean_s(pace)} or {queries['pace']}"
        if self._request_threads:
            full = f"({each_pod['in_flight']}) >= {pod.FULL_SHARE_OF_THREADS * self._request_threads:g}"
            queries["full"] = f"count({full})"
            if BUCKETS in queries:
                # The wait for a thread is not in the histogram, so what a full pod answers counts as late.
                each_pod["answered_when_full"] = f"({each_pod['answered']}) and {full}"
        return queries | {name: f"sum({text})" for name, text in each_pod.items()}


def numbers_in(answers: Answers) -> dict[str, float]:
    """Return the one number of each answer that has one."""
    samples = {name: found for name, found in answers.items() if found and name not in (BUCKETS, PACE_BUCKETS)}
    if several := [name for name, found in samples.items() if len(found) > 1]:
        raise ValueError(f"the query for the {several[0]} gives more than one number; put it in sum(...)")
    return {name: found[0][1] for name, found in samples.items()}


def _by_edge(buckets: Sequence[Sample], times: Histogram, factor: float) -> dict[float, float]:
    """One edge may be ``1274820``, ``1274820.0`` or ``1.27482e+06``, by the way that it took into the store."""
    spellings: dict[float, list[float]] = {}
    for labels, count in buckets:
        spellings.setdefault(float(labels["le"]) / times.per_second, []).append(count * factor)
    total = sum(spellings.get(math.inf, []))
    # Two spellings are two parts of the fleet or of the window, unless they add up to more than there was.
    return {edge: sum(counts) if sum(counts) <= total * 1.001 else max(counts) for edge, counts in spellings.items()}


def _filling_in(reporting: float | None, expected: int, pods: PodQueries) -> tuple[float | None, str]:
    """Return what to multiply a sum over the reporting pods by, or ``None`` if too few report, and a note."""
    if reporting and reporting >= expected:
        return 1, ""
    if not expected:
        return None, ""
    note = f"{pods.store} has fresh metrics of {reporting or 0:g} of the {expected} ready {pods.replicas}"
    return (expected / reporting if reporting and reporting >= _LEAST_SHARE_REPORTING * expected else None), note
