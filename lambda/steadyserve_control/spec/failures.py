"""Which requests count as failed on SageMaker. The controller, the alarms and ``history`` all ask here.

A request fails if it times out, loses its connection, or gets a 5XX. A 4XX is the caller's own error, except from a
server that sheds load with one: SageMaker does not tell its 429 from the rest, so then all of them count.
"""

from collections.abc import Iterable, Mapping

from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import Measure, find_metric
from steadyserve_control.spec.model_servers import ModelServer, server_in

Terms = Mapping[Measure, int]
"""Metrics to add up, each with its sign."""


def known_server(images: Iterable[str | None]) -> ModelServer | None:
    """Return the first server that is known among the images of a model's containers."""
    return next((server for image in images if (server := server_in(image or ""))), None)


def sheds_with_4xx(server: ModelServer | None) -> bool:
    return server is not None and server.sheds_with in range(400, 500)


def failure_counts(kind: Kind, server: ModelServer | None) -> list[Terms]:
    """Return the ways to count failures, the most complete first. The last sees only those with a status."""
    by_status = {Measure.ERRORS_5XX: 1} | ({Measure.ERRORS_4XX: 1} if sheds_with_4xx(server) else {})
    # It holds both kinds of status already, and is the only metric that has time-outs and broken connections.
    whole = {Measure.MODEL_ERRORS: 1} | ({} if sheds_with_4xx(server) else {Measure.ERRORS_4XX: -1})
    return [terms for terms in (whole, by_status) if all(find_metric(kind, measure) for measure in terms)]


def failed(counts: list[Terms], sums: Mapping[Measure, float]) -> float:
    """Return a period's failures from its metrics' sums. The highest count stands, in case one metric is late."""
    return max((sum(sign * sums.get(measure, 0) for measure, sign in terms.items()) for terms in counts), default=0)
