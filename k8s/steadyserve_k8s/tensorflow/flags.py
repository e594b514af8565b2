"""The command-line flags of TensorFlow Serving 2.19 and 2.20."""

import difflib
from collections.abc import Mapping

from steadyserve_k8s import checks

FlagValue = str | int | float | bool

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
        checked[flag] = _checked_value(f"server_flags[{given!r}]", value)
    return checked


def _checked_value(argument: str, value: FlagValue) -> FlagValue:
    return checks.known(argument, value) if isinstance(value, int | float) else checks.text(argument, value)


def as_arguments(flags: Mapping[str, FlagValue]) -> list[str]:
    return [f"--{flag}={str(value).lower() if isinstance(value, bool) else value}" for flag, value in flags.items()]
