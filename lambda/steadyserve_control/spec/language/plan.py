"""Chooses how many GPUs share a model, and says why vLLM may not start it there."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.language.checkpoint import Checkpoint
from steadyserve_control.spec.language.fit import GIB, Footprint
from steadyserve_control.spec.language.options import Options, is_on
from steadyserve_control.spec.language.splitting import Split, uneven
from steadyserve_control.spec.signals import Objection

_TENSOR = "tensor_parallel_size"
_DIVIDES_MOST_MODELS = 4
_SETTLE = "put its model.safetensors.index.json beside its config.json"


@dataclass(frozen=True)
class Gpus:
    """The GPUs that one server gets, and the memory of each. `None` is unknown, and `name` is for messages."""

    name: str
    count: int | None
    memory_mib: int | None


@dataclass(frozen=True)
class Plan:
    """`tensor_parallel_size` is 0 where the GPUs are not known, and `weight_bytes` where the model's size is not.

    `note` says that the size is unchecked, where it is likely right all the same.
    """

    tensor_parallel_size: int
    weight_bytes: float
    objections: tuple[Objection, ...]
    note: str | None = None


def plan(checkpoint: Checkpoint | None, options: Options, gpus: Gpus, others: Iterable[Gpus] = ()) -> Plan:
    """`others` are what a model that does not fit may be pointed to, the most modest first."""
    footprint = checkpoint and Footprint.of(checkpoint, options)
    known = footprint if isinstance(footprint, Footprint) else None
    weight_bytes, split = known.weight_bytes if known else 0, Split.of(options)
    if gpus.count and split.gpus > gpus.count:
        message = f"vLLM's parallel sizes need {split.gpus} GPUs, but it gets {gpus.count}; lower them, or give it more"
        return Plan(split.tensor, weight_bytes, (Objection(True, "tooFewGpus", message),))
    if _TENSOR in options and not is_token(options[_TENSOR]):
        objection = _judge_stated(checkpoint, split, options)
    elif gpus.count:
        split, objection = _choose(checkpoint, known, options, split, gpus.count, gpus.memory_mib)
        objection = None if _TENSOR in options else objection
    else:
        message = "The number of GPUs is not known, so vLLM uses one; state gpus=... to use more"
        return Plan(0, weight_bytes, () if _TENSOR in options else (Objection(False, "mayNotFit", message),))
    note = misfit = None
    if objection and objection.code == "splitNotChecked" and split.tensor <= _DIVIDES_MOST_MODELS:
        note, objection = objection.message, None
    if checkpoint and known and gpus.memory_mib:
        roomy = (each for each in others if _suits(checkpoint, known, options, each))
        misfit = _judge_fit(known, split, gpus, gpus.memory_mib * 2**20, roomy)
    elif footprint:
        reason = "its GPUs are not known" if known else footprint
        misfit = Objection(False, "mayNotFit", f"Whether the model fits on {gpus.name} is not checked, since {reason}")
    return Plan(split.tensor, weight_bytes, tuple(filter(None, (objection, misfit))), note)


def objections_anywhere(checkpoint: Checkpoint, options: Options, vllm: tuple[int, ...] | None) -> Iterator[Objection]:
    """Why vLLM would not start the model on any GPU. `vllm` is its version, if that is known."""
    model = checkpoint.architecture
    if checkpoint.quantization and (objection := checkpoint.quantization.objection(vllm)):
        yield objection
    if model.is_counted and not model.experts and is_on(options, "enable_expert_parallel"):
        yield Objection(True, "noExperts", "enable_expert_parallel is set, but the model has no experts; leave it out")


def length_objection(checkpoint: Checkpoint, options: Options) -> Objection | None:
    """This does not hold where the variable `VLLM_ALLOW_LONG_MAX_MODEL_LEN` is set."""
    model, footprint = checkpoint.architecture, Footprint.of(checkpoint, options)
    if isinstance(footprint, str) or footprint.length <= model.full_length or model.may_take_longer:
        return None
    message = f"max_model_len is {footprint.length}, above what the model takes; give at most {model.full_length}"
    return Objection(True, "tooLong", message)


def _sizes_up_to(most: int, split: Split) -> list[Split]:
    return [split._replace(tensor=size) for size in range(most, 0, -1)]


def _safest(checkpoint: Checkpoint | None, splits: list[Split], options: Options) -> Split:
    return next((each for each in splits if not uneven(checkpoint, each, options)), splits[-1])


def _judge_stated(checkpoint: Checkpoint | None, split: Split, options: Options) -> Objection | None:
    if not checkpoint or not (flaw := uneven(checkpoint, split, options)):
        return None
    fix = f"use {_safest(checkpoint, _sizes_up_to(split.tensor, split), options).tensor}, or leave it out"
    return flaw._replace(message=f"{_TENSOR} is {split.tensor}, which does not divide {flaw.message}; {fix}")


def _choose(
    checkpoint: Checkpoint | None,
    footprint: Footprint | None,
    options: Options,
    stated: Split,
    gpus: int,
    memory_mib: int | None,
) -> tuple[Split, Objection | None]:
    """The largest size that breaks no rule. If the model has no room there, the largest that surely breaks none."""
    splits = _sizes_up_to(gpus // stated.gpus, stated)
    split = _safest(checkpoint, splits, options)
    if footprint and memory_mib and not footprint.has_room(memory_mib * 2**20, split):
        possible = (each for each in splits if not (flaw := uneven(checkpoint, each, options)) or not flaw.fatal)
        split = next(possible, split)
    chosen = f"{_TENSOR} is set to {split.tensor}"
    if flaw := uneven(checkpoint, split, options):
        fix = "enable_expert_parallel" if "'s experts" in flaw.message else "pipeline_parallel_size"
        return split, flaw._replace(message=f"{chosen}, which does not divide {flaw.message}; if vLLM stops, set {fix}")
    if flaw := uneven(checkpoint, splits[0], options):
        message = f"{chosen}, since {splits[0].tensor} does not divide {flaw.message}"
        return split, Objection(False, "idleGpus", f"{message}; pipeline_parallel_size can use the other GPUs")
    if split.tensor > 1 and not (checkpoint and checkpoint.architecture.heads):
        message = f"{chosen}, but whether that divides the model is not known. Give its config.json, or state the size."
        return split, Objection(False, "splitNotChecked", message)
    return split, None


def _suits(checkpoint: Checkpoint, footprint: Footprint, options: Options, gpus: Gpus) -> bool:
    split = Split(gpus.count or 1)
    return not uneven(checkpoint, split, options) and footprint.has_room((gpus.memory_mib or 0) * 2**20, split)


def _judge_fit(footprint: Footprint, split: Split, gpus: Gpus, memory: int, roomy: Iterator[Gpus]) -> Objection | None:
    if footprint.has_room(memory, split):
        return None
    certain, fixes = footprint.cannot_start(memory, split), []
    if length := footprint.length_with_room(memory, split):
        fixes.append(f"set engine_options={{'max_model_len': {length}}}")
    staged = split._replace(pipeline=split.pipeline * ((gpus.count or split.gpus) // split.gpus))
    if footprint.has_room(memory, staged):
        fixes.append(f"set engine_options={{'pipeline_parallel_size': {staged.pipeline}}}")
    if other := next(roomy, None):
        fixes.append(f"use all {other.count} GPUs of {other.name}" if other.count != 1 else f"use {other.name}")
    doubt = f" (an estimate for a {footprint.architecture.model_type!r} model; to settle it, {_SETTLE})"
    return Objection(
        certain,
        "mayNotFit",
        f"the model {'cannot' if certain else 'may not'} start on {split.gpus} GPU(s) of {gpus.name}: each must hold "
        f"{footprint.weights_on_each(split) / GIB:.1f} GiB of weights{'' if footprint.least_bytes else doubt}, "
        f"{footprint.cache_on_each(split) / GIB:.1f} GiB for one request of {footprint.length} tokens and vLLM's own "
        f"overhead, in {memory * footprint.shares[1] / GIB:.1f} GiB; "
        f"{', or '.join(fixes) or 'use a quantized copy of the model'}",
    )
