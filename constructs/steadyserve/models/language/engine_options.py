"""vLLM's options, as the `SM_VLLM_*` variables that AWS's image turns into flags."""

from collections.abc import Mapping

from aws_cdk import Token

from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.language.options import Options, flags_in, text_of

PREFIX = "SM_VLLM_"
_SET_ELSEWHERE = {"model": "give model_id or model_data", "hf_token": "give hub_token", "port": "SageMaker needs 8080"}


def as_variables(options: Mapping[str, object]) -> dict[str, str]:
    return {variable(name): _text(name, value) for name, value in flags_in(options, _SET_ELSEWHERE).items()}


def variable(option: str) -> str:
    return f"{PREFIX}{option.upper()}"


def options_in(variables: Mapping[str, str]) -> Options:
    return {name.removeprefix(PREFIX).lower(): value for name, value in variables.items() if name.startswith(PREFIX)}


def _text(name: str, value: object) -> str:
    if is_token(value) and not isinstance(value, str):
        return Token.as_string(Token.as_any(value))
    return text_of(name, value)
