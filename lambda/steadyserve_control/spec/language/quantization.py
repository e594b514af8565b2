"""How a model's weights are compressed, and whether vLLM reads that."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from steadyserve_control.spec.signals import Objection

# The release of vLLM that dropped bitsandbytes and activation ordering, and the methods that it reads from a model.
RELEASE = (0, 30)
METHODS = {
    *("awq", "gptq", "fp8", "fbgemm_fp8", "fp_quant", "compressed-tensors", "modelopt", "mxfp4", "mxfp8", "quark"),
    *("torchao", "humming", "inc", "auto-round"),
}
_BITS_IN_A_NAME = re.compile(r"(?:fp|int|\bw)([2-8])", re.IGNORECASE)
_MODELOPT_GROUPS = {"NVFP4": 16, "MXFP8": 32}


class Quantization:
    """What a `quantization_config` says. Each tool nests it in its own way, so a setting counts at any depth.

    Attributes:
        bits: The fewest that a weight has, or 0 if that is not known.
        group: How many of a layer's inputs share a scale. No GPU may get a part of a group.
        block: How many of its outputs do.
        spares_layers: Whether it names layers that it treats differently.
        halves_cache: Whether it makes vLLM keep the cache in 8 bits.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._settings = list(_settings(config))
        self.method = str(config.get("quant_method", "modelopt")).lower()
        names = " ".join(map(str, (self.method, *self._all("quant_algo"))))
        bits = self._sizes("bits", "num_bits", "w_bit") or list(map(int, _BITS_IN_A_NAME.findall(names)))
        self.bits = min(bits, default=4 if config.get("load_in_4bit") else 8 if config.get("load_in_8bit") else 0)
        blocks = [each for each in self._all("weight_block_size", "block_structure") if isinstance(each, list)]
        self.block = max((side for block in blocks for side in block if type(side) is int and side > 0), default=1)
        implied = [size for name, size in _MODELOPT_GROUPS.items() if name in names]
        self.group = max(self.block, *implied, *self._sizes("group_size", "q_group_size"), 1)
        spared = self._all("modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules")
        self.spares_layers = bool(re.search("mlp|attn|proj|layers", str(spared)) or config.get("dynamic"))
        self.halves_cache = any(self._all("kv_cache_quant_algo", "kv_cache_scheme"))

    def objection(self, vllm: tuple[int, ...] | None) -> Objection | None:
        """`vllm` is its version, if that is known."""
        if vllm and vllm < RELEASE:
            return None
        fix = "use a copy in AWQ or FP8, or an image with vLLM 0.27"
        reorders = any(self._all("desc_act")) and self.group > 1
        if reorders or any(order in ("group", "dynamic") for order in self._all("actorder")):
            message = "the model is quantized with activation ordering (desc_act or actorder), which vLLM 0.30 dropped"
            return Objection(vllm is not None, "unreadQuantization", f"{message}; {fix}")
        if self.method not in METHODS:
            message = f"The model is quantized with {self.method}, which vLLM 0.30 cannot read without a plugin"
            return Objection(False, "unreadQuantization", f"{message}; use a copy in AWQ or FP8")
        return None

    def _all(self, *names: str) -> list[Any]:
        return [value for name, value in self._settings if name in names]

    def _sizes(self, *names: str) -> list[int]:
        return [value for value in self._all(*names) if type(value) is int and 0 < value < 2**20]


def _settings(config: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    pending = [config]
    while pending:
        for name, value in pending.pop().items():
            yield name, value
            pending += [value] if isinstance(value, dict) else []
