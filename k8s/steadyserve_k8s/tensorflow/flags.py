"""The command-line flags of TensorFlow Serving 2.19 and 2.20."""

import difflib
from collections.abc import Mapping, Sequence

from steadyserve_control.spec.model_servers import TENSORFLOW
from steadyserve_k8s import checks
from steadyserve_k8s.containers import CONFIG_FOLDER
from steadyserve_k8s.tensorflow.batching import Batching
from steadyserve_k8s.tensorflow.model import Model

FlagValue = str | int | float | bool

_MIN_REQUEST_THREADS = 64
_THREADS_OF_EACH_PORT = ("rest_api_num_threads", "grpc_max_threads")

# The rest of the chart relies on these, so each has another way in.
_SET_BY_THE_CHART = {
    "batching_parameters_file": "pass batching",
    "enable_batching": "pass batching",
    "enable_model_warmup": "pass warmup_iterations",
    "file_system_poll_wait_seconds": "pass poll_s",
    "model_base_path": "pass model_path",
    "model_config_file": "pass models",
    "model_config_file_poll_wait_seconds": "remove it, since a changed configuration replaces the pods",
    "model_name": "pass model_name",
    "monitoring_config_file": "remove it, since metrics are always on",
    "num_request_iterations_for_warmup": "pass warmup_iterations",
    "port": "patch chart.service to offer another port",
    "rest_api_port": "patch chart.service to offer another port",
    "tensorflow_session_parallelism": "set tensorflow_intra_op_parallelism and tensorflow_inter_op_parallelism",
}

_FREE = (
    "allow_version_labels_for_unavailable_models",
    "enable_grpc_healthcheck_service",
    "enable_per_model_batching_parameters",
    "enable_profiler",
    "enable_serialization_as_tensor_content",
    "enable_signature_method_name_check",
    "flush_filesystem_caches",
    "grpc_channel_arguments",
    "grpc_max_threads",
    "grpc_socket_path",
    "load_retry_interval_micros",
    "max_num_load_retries",
    "mixed_precision",
    "num_load_threads",
    "num_tflite_interpreters_per_pool",
    "num_tflite_pools",
    "num_unload_threads",
    "per_process_gpu_memory_fraction",
    "platform_config_file",
    "prefer_tflite_model",
    "remove_unused_fields_from_bundle_metagraph",
    "rest_api_enable_cors_support",
    "rest_api_num_threads",
    "rest_api_timeout_in_ms",
    "saved_model_tags",
    "skip_initialize_tpu",
    "ssl_config_file",
    "tensorflow_inter_op_parallelism",
    "tensorflow_intra_op_parallelism",
    "tensorflow_session_config_file",
    "thread_pool_factory_config_file",
    "use_alts_credentials",
    "xla_cpu_compilation_enabled",
    "xla_gpu_compilation_enabled",
)


def checked_flags(flags: Mapping[str, FlagValue] | None) -> dict[str, FlagValue]:
    """The server only prints its usage for a misspelt flag, and carries on without it."""
    checked = {}
    for given, value in (flags or {}).items():
        flag = given.removeprefix("--")
        if flag in _SET_BY_THE_CHART:
            raise ValueError(f"server_flags[{given!r}] ({value!r}) is set by the chart; {_SET_BY_THE_CHART[flag]}")
        if flag not in _FREE:
            nearest = difflib.get_close_matches(flag, _FREE, n=1, cutoff=0)[0]
            raise ValueError(
                f"server_flags[{given!r}] ({value!r}) is not a flag of TensorFlow Serving 2.20; "
                f"the nearest is {nearest!r}, and a newer flag can be added with a JSON patch"
            )
        argument = f"server_flags[{given!r}]"
        checked[flag] = (
            checks.known(argument, value) if isinstance(value, int | float) else checks.text(argument, value)
        )
    return checked


def derived_flags(
    models: Sequence[Model], batching: Batching | None, *, cores: int, warmup_iterations: int, poll_s: int, drain_s: int
) -> dict[str, FlagValue]:
    """Return the flags that follow from the chart's other arguments."""
    checks.whole_number("warmup_iterations", warmup_iterations, minimum=0)
    if not isinstance(batching, Batching | None):
        raise ValueError(f"batching ({batching!r}) is not valid; pass Batching(max_batch_size=...)")
    # Request threads mostly wait, and a batch fills only if enough of them do.
    threads = max(_MIN_REQUEST_THREADS, 4 * cores, 2 * batching.max_batch_size if batching else 0)
    flags: dict[str, FlagValue] = {
        "port": TENSORFLOW.ports["grpc"],
        "rest_api_port": TENSORFLOW.port,
        "model_config_file": f"{CONFIG_FOLDER}/models.config",
        "monitoring_config_file": f"{CONFIG_FOLDER}/monitoring.config",
        "file_system_poll_wait_seconds": poll_s,
        "tensorflow_intra_op_parallelism": cores,
        "tensorflow_inter_op_parallelism": cores,
        **dict.fromkeys(_THREADS_OF_EACH_PORT, threads),
        "enable_profiler": False,
        "enable_model_warmup": warmup_iterations > 0,
    }
    if warmup_iterations > 1:
        flags["num_request_iterations_for_warmup"] = warmup_iterations
    if batching is not None:
        flags["enable_batching"] = True
        flags["batching_parameters_file"] = f"{CONFIG_FOLDER}/batching.config"
    if any(model.version_labels for model in models):
        flags["allow_version_labels_for_unavailable_models"] = True
    if drain_s:
        # A gRPC client keeps its connection for ever: it would never find a new pod, nor leave a stopping one.
        flags["grpc_channel_arguments"] = f"grpc.max_connection_age_ms={drain_s * 1000 * 2 // 3}"
    return flags


def request_threads(derived: Mapping[str, FlagValue], given: Mapping[str, FlagValue]) -> int:
    """Return how many requests the server takes at once, on whichever of its ports takes fewer."""
    counts = [str(given.get(flag, derived[flag])) for flag in _THREADS_OF_EACH_PORT]
    return min((int(count) for count in counts if count.isdecimal()), default=int(derived["grpc_max_threads"]))


def as_arguments(flags: Mapping[str, FlagValue]) -> list[str]:
    return [f"--{flag}={str(value).lower() if isinstance(value, bool) else value}" for flag, value in flags.items()]
