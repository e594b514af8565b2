"""vLLM's flags by their names in Python, such as `max_model_len`, each with its value as text."""

import re
from collections.abc import Mapping

from steadyserve_control.spec.checks import is_token

Options = Mapping[str, str]

_SIZE = re.compile(r"(?P<number>[0-9]{1,12}(\.[0-9]+)?)(?P<unit>[kKmM]?)")
_UNITS = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}


def is_on(options: Options, name: str) -> bool:
    return options.get(name, "").strip().lower() == "true"


def number_of(options: Options, name: str) -> float | None:
    """The value as vLLM reads it, or `None` if it is not set, or known only at deployment."""
    text = options.get(name)
    if text is None or is_token(text):
        return None
    match = _SIZE.fullmatch(text.strip())
    if not match or not float(match["number"]):
        raise ValueError(f"vLLM's {name} is {text!r}; give a number above 0")
    return float(match["number"]) * _UNITS[match["unit"]]
