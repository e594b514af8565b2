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

_GENERATING = "/invocations|/generate|/v1/(chat/completions|completions|responses|messages|embeddings)"
_VLLM_FAULTS = Metric("vllm:request_success_total", 'finished_reason=~"error|abort"')
_VLLM_QUICK_STARTS = (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08)
_VLLM_PACES = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80)

# From `vllm/v1/metrics/` and `vllm/entrypoints/` in vllm-project/vllm.
VLLM = ModelServer(
    name="vllm",
    label="vLLM",
    images="vllm|huggingface-vllm|vllm-openai(-cpu)?",
    port=8000,
    ready_path="/health",
    live_path="/health",
    sheds_with=503,
    metric_prefix="vllm:",
    labels=("model_name", "engine", "finished_reason", "reason", "handler", "status"),
    heartbeat="vllm:num_requests_running",
    latency=Histogram(
        "vllm:e2e_request_latency_seconds",
        (0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680),
    ),
    first_chunk=Histogram(
        "vllm:time_to_first_token_seconds",
        (*_VLLM_QUICK_STARTS, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560),
    ),
    between_tokens=Histogram("vllm:inter_token_latency_seconds", _VLLM_PACES),
    answer_pace=Histogram("vllm:request_time_per_output_token_seconds", _VLLM_PACES),
    answers=Metric("vllm:request_success_total"),
    failures=(_VLLM_FAULTS, Metric("vllm:admission_rejections_total")),
    timed_failures=_VLLM_FAULTS,
    # An abandoned request leaves no trace but this one, where it counts as a 2xx.
    ended=Metric("http_requests_total", f'handler=~"{_GENERATING}",status=~"[25].."'),
    running=Metric("vllm:num_requests_running"),
    waiting=Metric("vllm:num_requests_waiting"),
    kv_cache=Metric("vllm:kv_cache_usage_perc"),
    input_tokens=Metric("vllm:prompt_tokens_total"),
    output_tokens=Metric("vllm:generation_tokens_total"),
)

_SGLANG_TIMES = (0.1, 0.2, 0.4, 0.6, 0.8, 1, 2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400)
_SGLANG_PACES_MS = (2, 4, 6, 8, 10, 15, 20, 25, 30, 35, 40, 60, 80, 100, 200, 400, 600, 800)

# From `python/sglang/srt/observability/` in sgl-project/sglang.
_SGLANG = ModelServer(
    name="sglang",
    label="SGLang",
    images="sglang",
    port=30000,
    ready_path="/ready",
    sheds_with=503,
    metric_prefix="sglang:",
    # The ranks of one tensor-parallel group all report the same requests, so `tp_rank` tells nothing apart.
    labels=("model_name", "dp_rank", "is_streaming", "endpoint", "status_code"),
    heartbeat="sglang:num_running_reqs",
    latency=Histogram("sglang:e2e_request_latency_seconds", (*_SGLANG_TIMES, 600, 1200, 1800, 2400)),
    first_chunk=Histogram("sglang:time_to_first_token_seconds", _SGLANG_TIMES),
    between_tokens=Histogram(
        "sglang:inter_token_latency_seconds", (*(ms / 1000 for ms in _SGLANG_PACES_MS), 1, 2, 4, 6, 8)
    ),
    answers=Metric("sglang:num_requests_total"),
    failures=(Metric("sglang:http_responses_total", f'endpoint=~"{_GENERATING}",status_code=~"5.."'),),
    abandoned=Metric("sglang:num_aborted_requests_total"),
    running=Metric("sglang:num_running_reqs"),
    waiting=Metric("sglang:num_queue_reqs"),
    kv_cache=Metric("sglang:token_usage"),
    input_tokens=Metric("sglang:prompt_tokens_total"),
    output_tokens=Metric("sglang:generation_tokens_total"),
)

# From `docs/user_guide/metrics.md` in triton-inference-server/server. Its quantiles cannot be added up over pods.
_TRITON = ModelServer(
    name="triton",
    label="Triton",
    images="tritonserver|sagemaker-tritonserver",
    port=8000,
    metrics_port=8002,
    ready_path="/v2/health/ready",
    sheds_with=503,
    metric_prefix="nv_inference_",
    labels=("model", "version", "gpu_uuid", "reason"),
    heartbeat="nv_inference_pending_request_count",
    latency=Histogram("nv_inference_request", (), per_second=1_000_000, suffixes=("duration_us", "success")),
    failures=(Metric("nv_inference_request_failure"),),
    waiting=Metric("nv_inference_pending_request_count"),
)

# As llama-server gives them with `--metrics`. It neither counts nor times its requests.
_LLAMA_CPP = ModelServer(
    name="llama.cpp",
    label="llama.cpp",
    images=r"llama\.cpp",
    port=8080,
    ready_path="/health",
    metric_prefix="llamacpp:",
    adapter_prefix="llamacpp",
    heartbeat="llamacpp:requests_processing",
    running=Metric("llamacpp:requests_processing"),
    waiting=Metric("llamacpp:requests_deferred"),
    input_tokens=Metric("llamacpp:prompt_tokens_total"),
    output_tokens=Metric("llamacpp:tokens_predicted_total"),
)

SERVERS = {server.name: server for server in (TENSORFLOW, _TEI, VLLM, _SGLANG, _TRITON, _LLAMA_CPP)}


def repository_of(image: str) -> str:
    """Return an image without its tag and its digest."""
    return re.sub(r"(:[^/]*)?(@.*)?$", "", image)


def server_in(image: str) -> ModelServer | None:
    """Return the server in an image or a repository, whatever its registry, if the table knows it by that name."""
    repository = repository_of(image)
    return next((server for server in SERVERS.values() if re.search(f"(^|/)({server.images})$", repository)), None)
