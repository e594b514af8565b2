"""The arguments of ``vllm serve``, and the check that the model starts with them."""

import os
import warnings
from collections.abc import Mapping, Sequence

from steadyserve_control.spec.language.checkpoint import Checkpoint, files_at
from steadyserve_control.spec.language.options import flags_in, text_of
from steadyserve_control.spec.language.plan import Gpus, length_objection, objections_anywhere, plan
from steadyserve_control.spec.model_servers import VLLM, Histogram
from steadyserve_control.spec.model_servers.buckets import edges_around
from steadyserve_k8s import checks

_SET_ELSEWHERE = {
    "model": "give model_path",
    "served_model_name": "give model_name",
    "api_key": "the manifest would show it, so give api_key_secret",
    "hf_token": "the manifest would show it, so give hub_token_secret",
    "shutdown_timeout": "give drain_s",
    "custom_histogram_buckets": "the chart sets them from the latency goal",
    "disable_log_stats": "the autoscalers need the metrics",
    "port": f"the Service and the probes need {VLLM.port}",
}
_BUCKET_FAMILIES = {
    VLLM.latency: "request_latency",
    VLLM.first_chunk: "time_to_first_token",
    VLLM.between_tokens: "inter_token_latency",
}


def checked_flags(engine_options: Mapping[str, object] | None) -> dict[str, object]:
    return flags_in({} if engine_options is None else engine_options, _SET_ELSEWHERE)


def fitted(
    flags: Mapping[str, object],
    config: str | os.PathLike[str] | None,
    gpus: Gpus,
    *,
    version: tuple[int, ...] | None,
    any_length: bool,
) -> Mapping[str, object]:
    """Return the flags with the tensor parallel size. Refuse what cannot start, and warn of what may not."""
    options = {name: text_of(name, value) for name, value in flags.items()}
    checkpoint = None if config is None else Checkpoint.of("the folder of config", files_at("config", config), options)
    objections = [*objections_anywhere(checkpoint, options, version)] if checkpoint else []
    if checkpoint and not any_length and (too_long := length_objection(checkpoint, options)):
        objections.append(too_long)
    if gpus.count:
        launch = plan(checkpoint, options, gpus)
        objections += launch.objections
        flags = {"tensor_parallel_size": launch.tensor_parallel_size, **flags}
    for objection in objections:
        if objection.fatal:
            raise ValueError(objection.message)
        warnings.warn(objection.message, stacklevel=4)  # Past jsii's metaclass.
    return flags


def arguments(flags: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, list | tuple):  # vLLM takes a list's items as words of their own.
            words += [flag, *(text_of(name, item) for item in value)]
        else:
            words.append(flag if value is True else f"{flag}={text_of(name, value)}")
    return [checks.text("a flag of engine_options", word) for word in words]


def bucket_arguments(goals: Sequence[tuple[Histogram, float]]) -> list[str]:
    """Return the flag that makes each goal an edge of its histogram. It replaces a family's edges, so they recur."""
    families: dict[str, list[float]] = {}
    for times, goal_s in goals:
        edges = families.get(family := _BUCKET_FAMILIES[times], times.edges)
        if len(set(edges_around(goal_s, edges))) > 1:
            families[family] = sorted([*edges, goal_s])
    return arguments({"custom_histogram_buckets": families}) if families else []
