"""Checks the layout that `save_pretrained` writes, which several images load."""

from typing import Any

from steadyserve.models.artifacts.upload import LocalModel
from steadyserve_control.spec.weights import CONFIG, MISTRAL_CONFIG, SUFFIXES, Weights

_SAVE = "give the folder that save_pretrained or `hf download --local-dir` wrote"


def check_pretrained(
    model: LocalModel, *, suffixes: tuple[str, ...] = SUFFIXES, mistrals: bool = False
) -> dict[str, Any]:
    """Require a configuration and all the weights, and return the configuration. `Weights` has the keywords."""
    config = MISTRAL_CONFIG if mistrals and MISTRAL_CONFIG in model.files else CONFIG
    if config not in model.files:
        raise model.lacks(CONFIG, f"{_SAVE}, and merge an adapter into its base model first", CONFIG)
    weights = Weights.of(model.source, model.files, mistrals=mistrals, suffixes=suffixes)
    if not weights.names:
        raise model.lacks(f"weights ({', '.join(suffixes)})", _SAVE, *suffixes)
    if weights.fault:
        raise ValueError(f"{model.source} {weights.fault}; download or copy it again")
    return model.json(config) or {}
