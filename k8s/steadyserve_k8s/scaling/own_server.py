"""A model server that the table lacks, or whose metrics have other names."""

import re
from collections.abc import Sequence
from typing import Any

from steadyserve_control.spec.checks import is_finite
from steadyserve_control.spec.model_servers import SERVERS, Histogram, Metric, ModelServer
from steadyserve_k8s import checks

_LABEL = r"[a-zA-Z_][a-zA-Z0-9_]*"
_MATCHER = rf'{_LABEL}(=|!=|=~|!~)"([^"\\\n]|\\.)*"'


def checked_server(server: str | ModelServer) -> ModelServer:
    if isinstance(server, ModelServer):
        return server
    if not isinstance(server, str) or server not in SERVERS:
        raise ValueError(f"server ({server!r}) is not known; give one of {', '.join(SERVERS)}, or describe_server(...)")
    return SERVERS[server]


def describe_server(
    name: str,
    *,
    labels: Sequence[str],
    running: str | Metric | None = None,
    waiting: str | Metric | None = None,
    kv_cache: str | Metric | None = None,
    answers: str | Metric | None = None,
    failures: Sequence[str | Metric] = (),
    input_tokens: str | Metric | None = None,
    output_tokens: str | Metric | None = None,
    latency: Histogram | None = None,
    first_chunk: Histogram | None = None,
    between_tokens: Histogram | None = None,
) -> ModelServer:
    """Describe a server for ``ExistingServing`` by the metrics that it has. ``Metric`` picks some series of one.

    Args:
        name: For messages, and the start of its metrics' names in an HPA.
        labels: All the labels by which one pod has several series of a metric, such as ``["model"]``. Of series
            that differ only in another, the highest counts, so that a pod which is scraped twice counts once.
        running: A gauge of the requests that it works on.
        waiting: A gauge of those that have not started.
        kv_cache: A gauge of the share of its KV cache that is in use, from 0 to 1.
        answers: A counter of the requests that it answered. By default, the count of ``latency``.
        failures: Counters of those that it turned away or failed, and that ``answers`` leaves out.
        input_tokens: A counter of the prompts' tokens.
        output_tokens: A counter of the tokens that it wrote.
        latency: The times of whole answers, as ``Histogram("app_seconds", edges=(0.1, 0.5, 2))``.
        first_chunk: The times until the first token.
        between_tokens: The times from one token to the next.
    """
    checks.matching("name", name, r"[a-z][a-z0-9_]*", "use a-z, 0-9 and '_', starting with a letter")
    plain = {"running": running, "waiting": waiting, "kv_cache": kv_cache, "answers": answers}
    plain |= {"input_tokens": input_tokens, "output_tokens": output_tokens}
    timed = {"latency": latency, "first_chunk": first_chunk, "between_tokens": between_tokens}
    metrics = {field: _metric(field, given) for field, given in plain.items() if given is not None}
    histograms = {field: _histogram(field, given) for field, given in timed.items() if given is not None}
    names = [each.name for each in (*metrics.values(), *(times.part("count") for times in histograms.values()))]
    if not names:
        raise ValueError(f"the server {name!r} has no metric; give at least one, such as running='app_requests'")
    if isinstance(failures, str | Metric):
        raise ValueError(f"failures ({failures!r}) is not a list; pass [{failures!r}]")
    fields: dict[str, Any] = {**metrics, **histograms}
    return ModelServer(
        name=name,
        label=name,
        images="",
        port=0,
        ready_path="",
        heartbeat=names[0],
        metric_prefix=re.sub("(?<=[a-zA-Z0-9][_:]).*", "", names[0]),
        labels=tuple(
            checks.matching("labels", each, _LABEL, "give a label's name") for each in checks.listed("labels", labels)
        ),
        failures=tuple(_metric("failures", each) for each in failures),
        described=True,
        **fields,
    )


def _metric(argument: str, given: str | Metric) -> Metric:
    name, matchers = given if isinstance(given, Metric) else Metric(given)
    fix = "give a metric's name, or Metric(name, 'label=\"value\"') for some of its series"
    checks.matching(argument, name, r"[a-zA-Z_:][a-zA-Z0-9_:]*", fix)
    return Metric(name, checks.matching(argument, matchers, f"({_MATCHER}(, ?{_MATCHER})*)?", fix))


def _histogram(argument: str, given: Histogram) -> Histogram:
    edges = given.edges if isinstance(given, Histogram) else None
    if not isinstance(edges, list | tuple) or not all(is_finite(edge) and edge > 0 for edge in edges):
        raise ValueError(f"{argument} ({given!r}) is not valid; give Histogram(name, edges), without the infinite edge")
    if given.name.endswith(("_bucket", "_sum", "_count")):
        raise ValueError(
            f"{argument} ({given.name!r}) is a part of a histogram; give {given.name.rpartition('_')[0]!r}"
        )
    _metric(argument, given.part("count"))
    checks.positive_number(f"{argument}'s per_second", given.per_second)
    return given._replace(edges=tuple(sorted(edges)))
