"""What Text Embeddings Inference needs of a model's files, by its version."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.frameworks.framework import Version

POOLING_FILE = "1_Pooling/config.json"
# The first of AWS's images that has each.
_MODEL_TYPES = {
    **dict.fromkeys(("bert", "camembert", "distilbert", "nomic_bert", "roberta", "xlm-roberta"), (1, 2)),
    **dict.fromkeys(("mistral", "new", "qwen2"), (1, 4)),
    **{"mpnet": (1, 6), "gte": (1, 7), "modernbert": (1, 7), "qwen3": (1, 8), "gemma3_text": (1, 8, 2)},
}
_WEIGHTS = {"model.safetensors": (1, 2), "pytorch_model.bin": (1, 2), "model.safetensors.index.json": (1, 4)}
_POOLINGS = {"cls": (1, 2), "mean": (1, 2), "splade": (1, 2), "last-token": (1, 4)}
_ONNX, _FIRST_WITH_ONNX = ("model.onnx", "onnx/model.onnx"), (1, 6)
_FIRST_TO_ASSUME_CLS_FOR_BERT = (1, 6)
_ONLY_ON_A_GPU = ("mistral", "qwen2")
# Each pooling as Sentence Transformers names it now, with its older switch. TEI reads only the switches.
_SAVED_POOLINGS = {
    "cls": ("cls", "pooling_mode_cls_token"),
    "mean": ("mean", "pooling_mode_mean_tokens"),
    "last-token": ("lasttoken", "pooling_mode_lasttoken"),
}
_LENGTH_FILE = re.compile(r"sentence_(bert|roberta|distilbert|camembert|albert|xlm-roberta|xlnet)_config\.json")


def pooling_faults(pooling: str, version: Version) -> Iterator[str]:
    if pooling not in (known := [name for name, first in _POOLINGS.items() if first <= version]):
        yield f"environment['POOLING'] is {pooling!r}; choose from {', '.join(map(repr, known))}"


def pooling_to_set(model: LocalModel) -> str | None:
    """The pooling that a model states in a form that TEI cannot read."""
    saved = (model.json(POOLING_FILE) or {}).get("pooling_mode")
    return next((name for name, (mode, _) in _SAVED_POOLINGS.items() if saved in (mode, [mode])), None)


def file_faults(model: LocalModel, config: Mapping[str, Any], pooling: str | None, version: Version) -> Iterator[str]:
    """Why it would stop on any hardware, each as the end of a sentence."""
    if "tokenizer.json" not in model.files:
        yield "has no tokenizer.json, the only form that TEI reads; save a fast tokenizer into the same folder"
    architectures = (
        [str(each) for each in config["architectures"]] if isinstance(config.get("architectures"), list) else None
    )
    needed = {
        "architectures": architectures is not None,
        "model_type": config.get("model_type"),
        "max_position_embeddings": config.get("max_position_embeddings") or config.get("n_positions"),
    }
    unlabelled = not (config.get("id2label") and config.get("label2id"))
    heads = [each for each in architectures or () if not (each == "NewForTokenClassification" and unlabelled)]
    if classifies := any(each.endswith("Classification") for each in heads):
        needed["id2label and label2id"] = not unlabelled
    if lacking := [name for name, there in needed.items() if not there]:
        yield f"has no {', '.join(lacking)} in its config.json, which TEI needs; add that"
    for name in filter(_LENGTH_FILE.fullmatch, model.files):
        if not isinstance((model.json(name) or {}).get("max_seq_length"), int):
            yield f"has no max_seq_length in {name}, which TEI needs; add the longest input in tokens"
    if pooling == "splade" and not classifies and not any(each.endswith("MaskedLM") for each in heads):
        yield "is no ForMaskedLM model, which POOLING='splade' needs; choose another pooling"
    if pooling is None and not classifies and not _finds_pooling(model, str(config.get("model_type")), version):
        yield (
            f"states no pooling that TEI has in {POOLING_FILE}; give the one that it was trained with, "
            "as environment={'POOLING': 'mean'}, 'cls' or 'last-token'"
        )
    if (fault := backend_fault(model, version, on_gpu=True)) and backend_fault(model, version, on_gpu=False):
        yield fault


def backend_fault(model: LocalModel, version: Version, *, on_gpu: bool) -> str | None:
    """Why the build for that hardware could not run it. The one for CPUs runs any model from an ONNX file."""
    has_onnx = any(name in model.files for name in _ONNX)
    if has_onnx and not on_gpu and version >= _FIRST_WITH_ONNX:
        return None
    model_type = str((model.json("config.json") or {}).get("model_type"))
    onnx = f"serve it on a CPU from {_ONNX[0]}, with version 1.6 or later"
    if (first := _MODEL_TYPES.get(model_type)) is None:
        return f"is a {model_type!r} model, which TEI does not implement; {onnx}, or use HuggingFaceModel"
    if version < first:
        return (
            f"is a {model_type!r} model, which needs a later TEI; use framework_version='{'.'.join(map(str, first))}'"
        )
    if not any(name in model.files for name, first in _WEIGHTS.items() if first <= version):
        return f"has no weights that this build of TEI loads; save them as model.safetensors, or {onnx}"
    if model_type in _ONLY_ON_A_GPU and not on_gpu:
        return f"is a {model_type!r} model, which TEI runs on GPUs only; use a type such as 'ml.g6.xlarge'"
    return None


def _finds_pooling(model: LocalModel, model_type: str, version: Version) -> bool:
    if (saved := model.json(POOLING_FILE)) is None:
        return "bert" in model_type.lower() and version >= _FIRST_TO_ASSUME_CLS_FOR_BERT
    switches = [saved.get(switch) for name, (_, switch) in _SAVED_POOLINGS.items() if _POOLINGS[name] <= version]
    return any(switches) and None not in switches[:2]
