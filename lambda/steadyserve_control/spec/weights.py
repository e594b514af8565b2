"""The weights of a model in the layout that `save_pretrained` writes, which several servers load."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from steadyserve_control.spec.model_files import Files, json_in, section

CONFIG = "config.json"
MISTRAL_CONFIG, MISTRAL_WEIGHTS = "params.json", "consolidated"
SUFFIXES = (".safetensors", ".bin")
_SHARD = re.compile(r"(?P<stem>.+)-[0-9]{5}-of-(?P<count>[0-9]{5})(?P<suffix>\.\w+)")
_TRAINERS_FILES = ("training_args.bin", "optimizer.bin")


@dataclass(frozen=True)
class Weights:
    """The files that a server loads. Any other form of the same weights may be incomplete.

    Attributes:
        metadata: What their index says of them.
        fault: What is missing, as the end of a sentence.
    """

    names: list[str]
    size: int
    metadata: Mapping[str, Any]
    fault: str | None

    @staticmethod
    def of(source: str, files: Files, *, mistrals: bool = False, suffixes: tuple[str, ...] = SUFFIXES) -> Weights:
        """`suffixes` are in the order of preference, and `mistrals` asks for that maker's own format."""
        at_top = [name for name in files if name[0] != "." and "/" not in name.removeprefix("onnx/")]
        usable = [
            name for name in at_top if name.startswith(MISTRAL_WEIGHTS) == mistrals and name not in _TRAINERS_FILES
        ]

        def first(endings: tuple[str, ...]) -> list[str]:
            return next(filter(None, ([name for name in usable if name.endswith(end)] for end in endings)), [])

        names, indexes = first(suffixes), first(tuple(f"{suffix}.index.json" for suffix in suffixes))
        index = (json_in(source, files, indexes[0]) if indexes else None) or {}
        shards = sorted(set(map(str, section(index, "weight_map").values())))
        faults = [f"holds {name!r}, which is empty" for name in names if not files[name].size]
        faults += [f"lacks {shard!r}, which {indexes[0]} lists" for shard in shards if shard not in files]
        kinds = Counter(match.groups() for match in map(_SHARD.fullmatch, [] if shards else names) if match)
        faults += [
            f"holds {present} of the {int(count)} files {stem}-*{suffix}"
            for (stem, count, suffix), present in kinds.items()
            if present < int(count)
        ]
        whole = [name for name in names if name == "model.safetensors"]  # Variants of it may lie beside it.
        size = sum(files[name].size for name in shards or whole or names if name in files)
        return Weights(names, size, section(index, "metadata"), next(iter(faults), None))
