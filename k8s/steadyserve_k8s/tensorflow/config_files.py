"""The server's three configuration files, in protobuf's text format."""

from collections.abc import Mapping, Sequence

from steadyserve_control.spec.model_servers import TENSORFLOW
from steadyserve_k8s.tensorflow.batching import Batching
from steadyserve_k8s.tensorflow.model import Model
from steadyserve_k8s.tensorflow.versions import Versions


def config_files(
    models: Sequence[Model], base_paths: Mapping[str, str], batching: Batching | None, cores: int
) -> dict[str, str]:
    return {
        "models.config": _models_config(models, base_paths),
        "monitoring.config": f'prometheus_config {{ enable: true path: "{TENSORFLOW.metrics_path}" }}\n',
        **({"batching.config": _batching_config(batching, cores)} if batching else {}),
    }


def _models_config(models: Sequence[Model], base_paths: Mapping[str, str]) -> str:
    lines = ["model_config_list {"]
    for model in models:
        lines += [
            "  config {",
            f"    name: {_quoted(model.name)}",
            f"    base_path: {_quoted(base_paths[model.name])}",
            '    model_platform: "tensorflow"',
            f"    model_version_policy {{ {_policy(model.versions)} }}",
            *(
                f"    version_labels {{ key: {_quoted(label)} value: {number} }}"
                for label, number in sorted(model.version_labels.items())
            ),
            "  }",
        ]
    return "\n".join([*lines, "}\n"])


def _batching_config(batching: Batching, cores: int) -> str:
    lines = [
        f"max_batch_size {{ value: {batching.max_batch_size} }}",
        f"batch_timeout_micros {{ value: {batching.timeout_micros} }}",
        f"max_enqueued_batches {{ value: {batching.max_enqueued_batches} }}",
        f"num_batch_threads {{ value: {batching.threads or cores} }}",
        *(f"allowed_batch_sizes: {size}" for size in batching.allowed_batch_sizes),
        f"pad_variable_length_inputs: {'true' if batching.pad_variable_length_inputs else 'false'}",
    ]
    return "\n".join(lines) + "\n"


def _policy(versions: Versions) -> str:
    if versions.pinned:
        numbers = " ".join(f"versions: {number}" for number in versions.pinned)
        return f"specific {{ {numbers} }}"
    return "all {}" if versions.newest is None else f"latest {{ num_versions: {versions.newest} }}"


def _quoted(value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
