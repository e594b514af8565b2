"""Whether the weights and one request of full length fit on the GPUs. If they do not, vLLM refuses to start."""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass, replace

from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.language.architecture import Architecture
from steadyserve_control.spec.language.checkpoint import Checkpoint
from steadyserve_control.spec.language.options import Options, number_of
from steadyserve_control.spec.language.quantization import Quantization
from steadyserve_control.spec.language.splitting import WAYS, Split

GIB = 2**30
# vLLM's default share of the memory has been each of these. A refusal goes by the higher, and silence by the lower.
DEFAULT_SHARES = (0.9, 0.92)
# Activations, CUDA graphs and the driver. vLLM measures these at start, and publishes no rule.
_OVERHEAD_BYTES = 2.5 * GIB
_LENGTH_STEP = 1024
# vLLM skips a part of some files: a head for drafting tokens, or a multimodal model's speech output.
_LEAST_LOADED, _LEAST_LOADED_IF_MULTIMODAL = 0.9, 0.75
# The scales of a quantization group, for each weight.
_SCALE_BITS = 20
_READ = ("max_model_len", "dtype", "kv_cache_dtype", "quantization", "gpu_memory_utilization", *WAYS[:3])
_CHANGE_SIZES = (
    *("cpu_offload_gb", "offload_group_size", "kv_cache_memory_bytes", "num_gpu_blocks_override", *WAYS[3:]),
    *("decode_context_parallel_size", "hf_overrides", "speculative_config", "quantization_config"),
)
OPTIONS_READ = (*_READ, *_CHANGE_SIZES)


@dataclass(frozen=True)
class Footprint:
    """What a model needs under given options.

    Attributes:
        weight_bytes: What the weights likely take in memory.
        least_bytes: What they surely take.
        length: The longest request in tokens, or 0 if vLLM is to choose what fits.
        shares: The least and the most of a GPU's memory that vLLM may take.
    """

    architecture: Architecture
    weight_bytes: float
    least_bytes: float
    cache_value_bytes: int
    length: int
    shares: tuple[float, float]

    @staticmethod
    def of(checkpoint: Checkpoint, options: Options) -> Footprint | str:
        """Apply the options, or return why the result is not known."""
        for option in OPTIONS_READ:
            if (value := options.get(option)) and (option not in _READ or is_token(value)):
                return f"{option} changes what it needs"
        share = number_of(options, "gpu_memory_utilization")
        if share is not None and share > 1:
            raise ValueError(f"vLLM's gpu_memory_utilization is {share:g}; give a share of at most 1, such as 0.9")
        # vLLM serves a float32 model in 16 bits unless it is told otherwise.
        value_bytes = 4 if options.get("dtype") in ("float", "float32") else 2
        if isinstance(weights := _weights(checkpoint, options.get("quantization"), value_bytes), str):
            return weights
        cache_type = options.get("kv_cache_dtype", "auto")
        if not cache_type.startswith(("auto", "fp8", "float16", "bfloat16")):
            return f"its cache is quantized with {cache_type}"
        by_itself = cache_type == "auto" and checkpoint.quantization and checkpoint.quantization.halves_cache
        chooses = options.get("max_model_len") in ("-1", "auto")
        return Footprint(
            checkpoint.architecture,
            *weights,
            1 if by_itself or cache_type.startswith("fp8") else value_bytes,
            0 if chooses else int(number_of(options, "max_model_len") or checkpoint.architecture.full_length),
            DEFAULT_SHARES if share is None else (share, share),
        )

    def weights_on_each(self, split: Split) -> float:
        """Each data-parallel copy has all the weights, except that they share out the experts."""
        model = self.architecture
        experts = model.expert_parameters / model.parameters if model.parameters else 0
        return self.weight_bytes * (1 - experts + experts / split.data) / split.tensor / split.pipeline

    def cache_on_each(self, split: Split) -> float:
        return self.architecture.cache_values(self.length, split.tensor) * self.cache_value_bytes / split.pipeline

    def has_room(self, memory: int, split: Split) -> bool:
        """Whether it likely starts, on GPUs that each have so many bytes."""
        return self.weights_on_each(split) + self.cache_on_each(split) + _OVERHEAD_BYTES <= memory * self.shares[0]

    def cannot_start(self, memory: int, split: Split) -> bool:
        model = self.architecture
        may_have_experts = model.experts or not model.is_counted
        weights = self.least_bytes / split.tensor / split.pipeline / (split.data if may_have_experts else 1)
        return weights + (self.cache_on_each(split) if model.is_counted else 0) > memory * self.shares[1]

    def length_with_room(self, memory: int, split: Split) -> int:
        """The longest round length below the present one with which it likely starts, or 0."""
        lengths = range(_LENGTH_STEP, self.length, _LENGTH_STEP)
        return _LENGTH_STEP * bisect(lengths, False, key=lambda n: not replace(self, length=n).has_room(memory, split))


def _weights(checkpoint: Checkpoint, on_loading: str | None, value_bytes: int) -> tuple[float, float] | str:
    """What the weights likely and surely take. `on_loading` is the quantization that vLLM is asked for."""
    model, stored, on_disk = checkpoint.architecture, checkpoint.quantization, checkpoint.weight_bytes
    quantized = stored or (Quantization({"quant_method": on_loading}) if on_loading else None)
    loaded = _LEAST_LOADED_IF_MULTIMODAL if model.vision else _LEAST_LOADED
    if on_disk and stored:
        return on_disk, on_disk * loaded
    if quantized and not quantized.bits:
        return f"it is quantized with {quantized.method}"
    each = quantized.bits / 8 if quantized else value_bytes
    scales = _SCALE_BITS / 8 / quantized.group if quantized and quantized.group > quantized.block else 0
    if on_disk:
        values = on_disk / (4 if model.is_float32 or 3 * model.parameters < on_disk < 5 * model.parameters else 2)
        least = values * loaded * each
    elif model.parameters:
        values = model.parameters + model.vision_parameters
        least = model.parameters * each if model.is_counted else 0
    else:
        return f"the sizes of a {model.model_type!r} model cannot be worked out from its configuration"
    spared = min(values, model.embedding_parameters + model.vision_parameters)  # Quantization leaves these alone.
    return spared * value_bytes + (values - spared) * (each + scales), least
