"""What vLLM checks as it loads a LoRA adapter."""

from collections.abc import Mapping
from typing import Any

from steadyserve_control.spec.language.options import Options

# The values that max_lora_rank may have, and its default.
RANKS, USUAL_RANK = (1, 8, 16, 32, 64, 128, 256, 320, 512), 16
REQUIRED = ("r", "lora_alpha", "target_modules")
# Settings that vLLM takes only with their default.
UNSUPPORTED = {"modules_to_save": None, "use_dora": False, "bias": "none"}
_MERGE = "merge it into its base model with PEFT's merge_and_unload, and serve that"


def check_adapter(source: str, config: Mapping[str, Any], options: Options) -> None:
    """Check an `adapter_config.json`. `source` starts an error's sentence."""
    for name, default in UNSUPPORTED.items():
        if (value := config.get(name, default)) != default and (value or default):
            raise ValueError(
                f"{source} has {name}={value!r}, and vLLM loads no such adapter; train it without, or {_MERGE}"
            )
    rank, limit = config.get("r"), options.get("max_lora_rank", str(USUAL_RANK))
    if isinstance(rank, int) and limit.isdecimal() and rank > int(limit):
        enough = next((each for each in RANKS if each >= rank), None)
        raise ValueError(
            f"{source} has the rank {rank}, and vLLM loads no adapter above its max_lora_rank of {limit}; "
            + (f"add 'max_lora_rank': {enough} to the model's engine_options" if enough else _MERGE)
        )
    if any(name not in config for name in REQUIRED) or not isinstance(rank, int) or rank < 1:
        raise ValueError(
            f"{source} is no LoRA adapter: its configuration needs {', '.join(REQUIRED)}, with r above 0, "
            f"and vLLM loads no other kind; {_MERGE}"
        )
