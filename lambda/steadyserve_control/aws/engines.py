"""Adds what a language model's engine reports to what SageMaker itself counts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from steadyserve_control.aws.clients import Clients
from steadyserve_control.aws.load import CloudWatchLoads
from steadyserve_control.aws.promql import QUERIES_AT_ONCE
from steadyserve_control.loop.ports import Clock, LoadQuery, Reading
from steadyserve_control.loop.record import Record
from steadyserve_control.policy import Observation, Traffic
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.prometheus.figures import Figures
from steadyserve_control.prometheus.load import LONG_WINDOW_S, QueriedLoads
from steadyserve_control.spec.endpoint_queries import ENGINES, OWN_QUERY, EndpointQueries, series_of
from steadyserve_control.spec.model_servers import SERVERS
from steadyserve_control.spec.settings import LoadSettings
from steadyserve_control.spec.signals import ENGINE_SIGNALS


class _PromQlLoads(QueriedLoads):
    # SageMaker publishes once a minute, and the newest points can be a few minutes late.
    _windows = tuple((LONG_WINDOW_S, earlier_s) for earlier_s in (0, 60, 120, 180))
    _history_budget_s = 15
    _queries_at_once = QUERIES_AT_ONCE

    def _figures(self, query: LoadQuery, window_s: float) -> Figures:
        if query.settings.load.source == OWN_QUERY:  # As with a metric, nothing says what requests lie behind it.
            query = query._replace(traffic=None)
        server = SERVERS[query.settings.server or ENGINES[0]]
        return Figures(query, EndpointQueries(server, series_of(query.key), window_s))


class SageMakerLoads:
    """Reads loads for one tick. Only a policy that needs PromQL pays for it."""

    def __init__(self, clients: Clients, clock: Clock) -> None:
        self._clients, self._clock = clients, clock
        self._counted = CloudWatchLoads(clients, clock.time())

    @cached_property
    def _queried(self) -> _PromQlLoads:
        return _PromQlLoads(Prometheus(self._clients.promql), self._clock)

    def prefetch(self, queries: Sequence[LoadQuery]) -> None:
        self._counted.prefetch([counts for query in queries if (counts := _counts_for(query))])

    def read(self, query: LoadQuery, record: Record) -> Reading:
        counts, traits, source = _counts_for(query), query.traffic, query.settings.load.source
        counted = self._counted.read(counts, record) if counts else Reading(None)
        if not _uses_promql(query):
            if traits and traits.between_tokens_s:
                return counted._replace(note="between_tokens_s is not kept until it is deployed with the app")
            return counted
        if not record.ready and source != OWN_QUERY:  # No engine runs.
            return counted if source == "invocations" else Reading(None if record.desired else 0, counted.queued)
        reading = self._queried.read(query, record)._replace(queued=counted.queued)
        if not (traits and traits.goal_s and counted.traffic):
            return reading
        if reading.traffic:
            traffic = _joined(reading.traffic, counted.traffic, traits.first_chunk)
            return reading._replace(load=traffic.requests, traffic=traffic)
        if counted.traffic.mean_latency_s and not traits.between_tokens_s:
            return counted._replace(note=f"{reading.note}, so SageMaker's time to the first chunk stands in")
        return reading

    def history(self, query: LoadQuery, record: Record, seconds: float) -> list[Observation]:
        """SageMaker's counts often reach further back than the engine's, and show the pattern of the requests."""
        recent = self._queried.history(query, record, seconds) if _uses_promql(query) else []
        older = self._counted.history(query, record, seconds) if _is_counted(query) else []
        return [seen for seen in older if not recent or seen.time <= recent[0].time - 60] + recent


def _is_counted(query: LoadQuery) -> bool:
    return query.settings.load.source not in (*ENGINE_SIGNALS, OWN_QUERY)


def _uses_promql(query: LoadQuery) -> bool:
    times_tokens = query.traffic and (query.traffic.first_chunk or query.traffic.between_tokens_s)
    return not _is_counted(query) or bool(times_tokens and query.settings.server in ENGINES)


def _counts_for(query: LoadQuery) -> LoadQuery | None:
    """Return what to read of SageMaker's own metrics. Beside PromQL, that is only what wakes a workload from zero."""
    if _is_counted(query):
        return query
    if query.settings.min_capacity:
        return None
    return LoadQuery(query.key, replace(query.settings, load=LoadSettings("in_flight")))


def _joined(engine: Traffic, counted: Traffic, first_chunk: bool) -> Traffic:
    """Only SageMaker sees its own time-outs, and it times whole answers more exactly than the engine's buckets."""
    refused = max(engine.refused or 0, counted.refused or 0)
    unseen = refused - (engine.refused or 0)
    late = None if engine.late is None else engine.late + unseen
    if not first_chunk and counted.late is not None:
        late = counted.late + refused - (counted.refused or 0)
    requests = max(engine.requests + unseen, counted.requests, late or 0)
    return replace(engine, requests=requests, late=late, refused=refused)
