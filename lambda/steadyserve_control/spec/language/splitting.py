"""What vLLM must divide evenly to share a model out among GPUs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from steadyserve_control.spec.checks import check_number
from steadyserve_control.spec.language.checkpoint import Checkpoint
from steadyserve_control.spec.language.options import Options, is_on, number_of
from steadyserve_control.spec.model_files import size_in
from steadyserve_control.spec.signals import Objection

WAYS = ("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "prefill_context_parallel_size")
VOCABULARY_PADDING = 64
_OTHER_HEADS = ("linear_num_key_heads", "linear_num_value_heads", "mamba_num_heads", "mamba_n_heads")


class Split(NamedTuple):
    """vLLM's parallel sizes, in the order of `WAYS`."""

    tensor: int = 1
    pipeline: int = 1
    data: int = 1
    context: int = 1

    @staticmethod
    def of(options: Options) -> Split:
        sizes = [number_of(options, way) or 1 for way in WAYS]
        for way, size in zip(WAYS, sizes, strict=True):
            check_number(f"vLLM's {way}", size, whole=True, at_most=1024)
        return Split(*map(int, sizes))

    @property
    def gpus(self) -> int:
        return self.tensor * self.pipeline * self.data * self.context


class _Rule(NamedTuple):
    """Each of `ways` GPUs must get an equal share of `size`, which is a multiple of `unit`."""

    what: str
    size: int
    ways: int
    sure: bool
    unit: int = 1


def uneven(checkpoint: Checkpoint | None, split: Split, options: Options) -> Objection | None:
    """The gravest thing that this split does not divide, as the end of a sentence."""
    if checkpoint is None or not checkpoint.architecture.heads:
        # Nearly all models have a power of two as a factor, and few have any other.
        return Objection(False, "unevenSplit", "most models") if split.tensor.bit_count() > 1 else None
    rules = _rules(checkpoint, split, options)
    broken = [rule for rule in rules if rule.ways > 1 and rule.size % (rule.ways * rule.unit)]
    if not broken:
        return None
    rule = max(broken, key=lambda rule: rule.sure)
    groups = f" into whole quantization groups of {rule.unit}" if rule.unit > 1 else ""
    return Objection(rule.sure, "unevenSplit", f"the model's {rule.what.format(rule.size)}{groups}")


def _rules(checkpoint: Checkpoint, split: Split, options: Options) -> Iterator[_Rule]:
    """Only the heads are checked for every model. The rest is sure where we know which layers the model has."""
    model, quantized, ways = checkpoint.architecture, checkpoint.quantization, split.tensor
    known = model.is_counted and "hf_overrides" not in options
    yield _Rule("{} heads", model.heads, ways, True)
    if ways % model.key_value_heads:  # Otherwise each is copied to as many GPUs.
        yield _Rule("{} key-value heads", model.key_value_heads, ways, known)
    yield _Rule("padded vocabulary of {}", model.vocabulary + -model.vocabulary % VOCABULARY_PADDING, ways, known)
    yield _Rule("feed-forward size of {}", model.feed_forward, ways, known)
    yield _Rule("shared experts' size of {}", model.shared_width, ways, False)
    # Experts are cut up over the data-parallel copies too, unless each GPU gets whole ones.
    expert_ways = 1 if is_on(options, "enable_expert_parallel") else ways * split.data
    yield _Rule("experts' size of {}", model.expert_width, expert_ways, known)
    for name in _OTHER_HEADS:
        yield _Rule(f"{name} of {{}}", model.size(name), ways, known)
    if (groups := model.size("n_groups", "mamba_n_groups")) > 1:
        yield _Rule("{} Mamba groups", groups, ways, False)
    if options.get("mm_encoder_tp_mode") != "data" and not is_on(options, "language_model_only"):
        # Some image encoders are padded or copied instead.
        yield _Rule("{} vision heads", size_in(model.vision, "num_heads", "num_attention_heads"), ways, False)
        yield _Rule("vision feed-forward size of {}", size_in(model.vision, "intermediate_size"), ways, False)
    if quantized:
        sure, group = known and not quantized.spares_layers, quantized.group
        attention = model.heads * (model.size("v_head_dim") or model.head_size)
        yield _Rule("attention size of {}", attention, ways, sure, group)
        yield _Rule("feed-forward size of {}", model.feed_forward, ways, sure, group)
        yield _Rule("shared experts' size of {}", model.shared_width, ways, False, group)
        # For experts, some releases and kernels fall back to smaller groups.
        yield _Rule("experts' size of {}", model.expert_width, expert_ways, False, group)
        if not model.latent:
            keys = model.key_value_heads * model.head_size
            yield _Rule("key size of {}", keys, min(ways, model.key_value_heads), sure, quantized.block)
