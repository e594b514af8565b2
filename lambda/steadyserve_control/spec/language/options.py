"""vLLM's flags by their names in Python, such as `max_model_len`, each with its value as text."""

import json
import re
from collections.abc import Mapping

from steadyserve_control.spec.checks import is_token

Options = Mapping[str, str]

# Every other switch has a --no- form. AWS's image drops a variable that says "false", which would leave a default on.
SWITCHES_WITHOUT_A_NO = {
    *("disable_log_stats", "aggregate_engine_logging", "data_parallel_multi_port_external_lb", "headless", "grpc")
}
_NAME = re.compile(r"[a-z][a-z0-9_]*")
_SIZE = re.compile(r"(?P<number>[0-9]{1,12}(\.[0-9]+)?)(?P<unit>[kKmM]?)")
_UNITS = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}


def flags_in(options: Mapping[str, object], set_elsewhere: Mapping[str, str]) -> dict[str, object]:
    """Read a user's `engine_options`. `set_elsewhere` has the flags to refuse, each with what to do instead."""
    if not isinstance(options, Mapping):
        raise ValueError(f"engine_options is {options!r}; give a dict, such as {{'max_model_len': 8192}}")
    flags: dict[str, object] = {}
    seen: set[str] = set()
    for given, value in options.items():
        name = str(given).removeprefix("--").replace("-", "_")
        if not _NAME.fullmatch(name) or name in seen:
            raise ValueError(f"engine_options has the name {given!r}; give each of vLLM's flags once, as max_model_len")
        seen.add(name)
        if name in set_elsewhere:
            raise ValueError(f"engine_options has {given!r}; leave it out: {set_elsewhere[name]}")
        if value is False and name not in SWITCHES_WITHOUT_A_NO:
            flags[name.removeprefix("no_") if name.startswith("no_") else f"no_{name}"] = True
        elif value is not None and value is not False:
            flags[name] = value
    return flags


def text_of(name: str, value: object) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"engine_options[{name!r}] is {value!r}; give a number, a boolean, text, or a list or dict of those"
        ) from error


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
