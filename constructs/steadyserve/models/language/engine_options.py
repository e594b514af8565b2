"""vLLM's options, as the `SM_VLLM_*` variables that AWS's image turns into flags."""

import json
import re
from collections.abc import Mapping

from aws_cdk import Token

from steadyserve.checks import check_type
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.language.options import Options

PREFIX = "SM_VLLM_"
# Every other switch has a --no- form. The image drops a variable that says "false", which would leave a default on.
SWITCHES_WITHOUT_A_NO = {
    *("disable_log_stats", "aggregate_engine_logging", "data_parallel_multi_port_external_lb", "headless", "grpc")
}
_SET_ELSEWHERE = {"model": "give model_id or model_data", "hf_token": "give hub_token", "port": "SageMaker needs 8080"}
_NAME = re.compile(r"[a-z][a-z0-9_]*")


def as_variables(options: Mapping[str, object]) -> dict[str, str]:
    check_type("engine_options", options, Mapping, "a dict, such as {'max_model_len': 8192}")
    variables: dict[str, str] = {}
    seen: set[str] = set()
    for given, value in options.items():
        name = str(given).removeprefix("--").replace("-", "_")
        if not _NAME.fullmatch(name) or name in seen:
            raise ValueError(f"engine_options has the name {given!r}; give each of vLLM's flags once, as max_model_len")
        seen.add(name)
        if name in _SET_ELSEWHERE:
            raise ValueError(f"engine_options has {given!r}; leave it out: {_SET_ELSEWHERE[name]}")
        if value is False and name not in SWITCHES_WITHOUT_A_NO:
            variables[variable(name.removeprefix("no_") if name.startswith("no_") else f"no_{name}")] = "true"
        elif value is not None and value is not False:
            variables[variable(name)] = _text(name, value)
    return variables


def variable(option: str) -> str:
    return f"{PREFIX}{option.upper()}"


def options_in(variables: Mapping[str, str]) -> Options:
    return {name.removeprefix(PREFIX).lower(): value for name, value in variables.items() if name.startswith(PREFIX)}


def _text(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if is_token(value):
        return Token.as_string(Token.as_any(value))
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"engine_options[{name!r}] is {value!r}; give a number, a boolean, text, or a list or dict of those"
        ) from error
