"""One row for each model server."""

import re

from steadyserve_control.spec.model_servers.description import Histogram, Metric, ModelServer

_TF_OUTCOMES = ":tensorflow:serving:request_count"
_TF_FAULTS = "UNAVAILABLE|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED|ABORTED|CANCELLED|INTERNAL|UNKNOWN|DATA_LOSS"

# From `util.cc`, `http_server.cc` and `prometheus_exporter.cc` in tensorflow/serving.
TENSORFLOW = ModelServer(
    name="tensorflow",
    label="TensorFlow Serving",
    images="tensorflow/serving|tensorflow-inference",
    port=8501,
    ready_path="/v1/models/{model}/metadata",  # The model's status page answers 200 while it still loads.
    public_path="/v1/models",
    grpc=(8500, "tensorflow.serving.PredictionService"),
    metrics_path="/monitoring/prometheus/metrics",
    sheds_with=503,
    timeout_s=30,  # AWS's image never passes --rest_api_timeout_in_ms, so this holds on every kind of endpoint.
    metric_prefix=":tensorflow:serving:",
    adapter_prefix="tfserving",
    labels=("model_name", "API", "entrypoint", "status"),
    heartbeat=":tensorflow:serving:request_latency_count",  # Probes are recorded too, with an empty API.
    # It starts when a thread takes the request. REST spells the APIs in lower case, and gRPC with a capital.
    latency=Histogram(
        ":tensorflow:serving:request_latency",
        edges=tuple(10 * 1.8**index for index in range(33)),
        matchers='API=~"(?i)predict|classify|regress"',
        per_second=1_000_000,
        digits=6,
    ),
    failures=(Metric(_TF_OUTCOMES, f'status=~"{_TF_FAULTS}"'),),
    bad_requests=Metric(_TF_OUTCOMES, f'status!~"OK|{_TF_FAULTS}"'),
)

# From `router/src/prometheus.rs`, `core/src/infer.rs` and `core/src/queue.rs` in huggingface/text-embeddings-inference.
_TEI = ModelServer(
    name="tei",
    label="Text Embeddings Inference",
    images="text-embeddings-inference|tei|tei-cpu",
    port=80,
    ready_path="/health",
    public_path="/",
    sheds_with=429,
    metric_prefix="te_",
    labels=("err",),
    heartbeat="te_queue_size",  # It has no metric before its first request, so an unused pod is an unknown load.
    latency=Histogram("te_request_duration", edges=tuple(1e-5 * 1.5**index for index in range(1, 36))),
    failures=(Metric("te_request_failure", 'err=~"overloaded|dropped|inference"'),),
    waiting=Metric("te_queue_size"),
)

SERVERS = {server.name: server for server in (TENSORFLOW, _TEI)}


def repository_of(image: str) -> str:
    """Return an image without its tag and its digest."""
    return re.sub(r"(:[^/]*)?(@.*)?$", "", image)


def server_in(image: str) -> ModelServer | None:
    """Return the server in an image or a repository, whatever its registry, if the table knows it by that name."""
    repository = repository_of(image)
    return next((server for server in SERVERS.values() if re.search(f"(^|/)({server.images})$", repository)), None)
