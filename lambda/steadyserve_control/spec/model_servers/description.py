"""The shape of one row of the table. It holds plain values only, and what a server lacks is ``None``."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self


class Metric(NamedTuple):
    """A counter or a gauge by the name on the server's own page, and the PromQL matchers for its series that count."""

    name: str
    matchers: str = ""


class Histogram(NamedTuple):
    """A histogram of times.

    Attributes:
        name: Without ``_bucket``, ``_sum`` or ``_count``.
        edges: The buckets' upper limits in its own unit, rising, without infinity. None are given for a server
            that has only the sum and the count.
        matchers: The PromQL matchers for its series that count.
        per_second: How many of its units make a second.
        digits: The significant digits of its sum, if the server rounds that. Its edges must then grow by one factor.
        suffixes: What its sum and its count are called, after ``name`` and ``_``.
    """

    name: str
    edges: tuple[float, ...]
    matchers: str = ""
    per_second: int = 1
    digits: int | None = None
    suffixes: tuple[str, str] = ("sum", "count")

    def part(self, suffix: str) -> Metric:
        spelt = dict(zip(("sum", "count"), self.suffixes, strict=True))
        return Metric(f"{self.name}_{spelt.get(suffix, suffix)}", self.matchers)


class ModelServer(NamedTuple):
    """One model server.

    Attributes:
        name: What users and stored settings call it.
        label: What messages call it.
        images: A regular expression for the repositories of its images, its maker's and AWS's, without a registry.
        port: Where it answers HTTP by default.
        ready_path: The page that answers 200 once it can serve. ``{model}`` stands for the model's name.
        heartbeat: A metric that it has from the moment that it is ready, which tells an idle pod from a lost one.
        metric_prefix: How the names of all its metrics start.
        labels: Those of its own labels that tell the series of the metrics below apart.
        adapter_prefix: How its metrics' names start in an HPA, if not with ``name``.
        live_path: The page that shows that it is alive. Without one, an open port does.
        public_path: What a route from outside may lead to. Its other pages are for operators.
        grpc: Its gRPC port, and the service there that a route may lead to.
        metrics_port: Where its metrics are, if not at ``port``.
        sheds_with: The HTTP status with which it turns a request away for lack of room.
        timeout_s: When it gives up on a request by default.
        latency: From start to end, of the requests that it answered.
        first_chunk: Until the first token of an answer.
        between_tokens: From one token to the next.
        answer_pace: The mean of those times for each answer. Where it has data, a goal is judged by it instead.
        answers: A counter of the requests that it answered, if the count of ``latency`` is not that.
        failures: Counters of the requests that it turned away or failed. Callers' own errors are left out.
        timed_failures: The part of ``failures`` that ``latency`` and ``answers`` count too.
        bad_requests: A counter of the requests that failed by the caller's own error.
        ended: A counter of the requests that ended in any way but the caller's own error. Those that ``answers``
            lacks were turned away, or abandoned by their callers.
        abandoned: Without ``ended``, a counter of the requests whose callers left.
        running: A gauge of the requests that it works on.
        waiting: A gauge of those that have not started.
        kv_cache: A gauge of the share of its KV cache that is in use, from 0 to 1.
        input_tokens: A counter of the prompts' tokens.
        output_tokens: A counter of the tokens that it wrote.
        described: Whether a user gave the names. Any may then be wrong, so a missing counter is not taken for 0.
    """

    name: str
    label: str
    images: str
    port: int
    ready_path: str
    heartbeat: str
    metric_prefix: str
    labels: tuple[str, ...] = ()
    adapter_prefix: str | None = None
    live_path: str | None = None
    public_path: str = "/v1"
    grpc: tuple[int, str] | None = None
    metrics_path: str = "/metrics"
    metrics_port: int | None = None
    sheds_with: int | None = None
    timeout_s: int | None = None
    latency: Histogram | None = None
    first_chunk: Histogram | None = None
    between_tokens: Histogram | None = None
    answer_pace: Histogram | None = None
    answers: Metric | None = None
    failures: tuple[Metric, ...] = ()
    timed_failures: Metric | None = None
    bad_requests: Metric | None = None
    ended: Metric | None = None
    abandoned: Metric | None = None
    running: Metric | None = None
    waiting: Metric | None = None
    kv_cache: Metric | None = None
    input_tokens: Metric | None = None
    output_tokens: Metric | None = None
    described: bool = False

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Read what ``json.dumps`` made of ``_asdict()``, in which each metric is a list."""
        values = dict(document)
        for name, value in document.items():
            for kind in (Metric, Histogram):
                if value and cls.__annotations__[name] == kind | None:
                    values[name] = kind._make(tuple(each) if isinstance(each, list) else each for each in value)
        failures = tuple(Metric(*each) for each in document["failures"])
        return cls(**values)._replace(labels=tuple(document["labels"]), failures=failures)

    def times(self, *, first_chunk: bool) -> Histogram | None:
        """Return the histogram by which a latency goal is judged."""
        return self.first_chunk if first_chunk else self.latency

    @property
    def ports(self) -> dict[str, int]:
        """Its ports, by the names that they have in a pod and in a Service."""
        ports = {"grpc": self.grpc and self.grpc[0], "http": self.port, "metrics": self.metrics_port}
        return {name: port for name, port in ports.items() if port}

    @property
    def scraped_port(self) -> str:
        return "metrics" if self.metrics_port else "http"
