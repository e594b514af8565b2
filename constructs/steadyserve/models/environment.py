"""Checks a container's environment variables: SageMaker's limits, and tokens that must stay secret."""

import re
from collections.abc import Mapping, Sequence

from aws_cdk import Stack
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.literal_text import check_literal
from steadyserve_control.spec.checks import is_token

_KEY = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]{0,1023}")
_HUB_TOKENS = ("HF_TOKEN", "HF_API_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_TOKEN", "SM_VLLM_HF_TOKEN")
_HUB_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{34}\b")
_MAX_ENTRIES = 100
_MAX_VALUE_BYTES = 1024
_MAX_TOTAL_BYTES = 32 * 1024


def check_environments(environments: Sequence[Mapping[str, str]]) -> None:
    """Check the environments of all of a model's containers."""
    total = 0
    for environment in environments:
        if len(environment) > _MAX_ENTRIES:
            raise ValueError(f"environment has {len(environment)} entries; SageMaker takes at most {_MAX_ENTRIES}")
        for key, value in environment.items():
            if not isinstance(key, str) or not (is_token(key) or _KEY.fullmatch(key)):
                raise ValueError(
                    f"environment has the key {key!r}; use up to 1024 letters, digits and _, with no digit first"
                )
            if not isinstance(value, str):
                raise ValueError(f"environment[{key!r}] is {value!r}; give text, such as {str(value)!r}")
            check_literal(f"environment[{key!r}]", value)
            size = 0 if is_token(value) else len(value.encode())
            if size > _MAX_VALUE_BYTES:
                raise ValueError(
                    f"environment[{key!r}] has {size} bytes; keep it to {_MAX_VALUE_BYTES}, or put it in the archive"
                )
            total += len(key) + size
    if total > _MAX_TOTAL_BYTES:
        raise ValueError(f"environment has {total} bytes in all; keep it to {_MAX_TOTAL_BYTES}")


def job_environment(environment: Mapping[str, str] | None, max_length: int) -> dict[str, str] | None:
    """A job follows a model's rules, with shorter names and values."""
    check_environments([environment or {}])
    for name, value in (environment or {}).items():
        if max(len(name), 0 if is_token(value) else len(value)) > max_length:
            raise ValueError(
                f"environment[{name!r}] is too long; keep its name and its value to {max_length} characters each"
            )
    return dict(environment) if environment else None


def check_secrets(scope: Construct, environment: Mapping[str, str], *, takes_hub_token: bool) -> None:
    """Find a Hugging Face token that would stand in the template, and a reference that CloudFormation would refuse."""
    secret = "SecretValue.secrets_manager(name)"
    for name, given in environment.items():
        value = Stack.of(scope).resolve(given) if is_token(given) else given
        if "{{resolve:ssm-secure:" in str(value):
            raise ValueError(
                f"{name} refers to a SecureString parameter, which CloudFormation does not resolve in a SageMaker "
                f"model; keep the value in Secrets Manager, and give {secret}"
            )
        is_plain = isinstance(value, str) and value != "" and not value.startswith("{{resolve:")
        if is_plain and (name in _HUB_TOKENS or _HUB_TOKEN.search(value)):
            problem = f"{name} is plain text, which anyone who can read the template would see"
            if takes_hub_token:
                raise ValueError(f"{problem}; keep it in Secrets Manager, and give hub_token={secret}")
            warn(scope, "plainHubToken", f"{problem}; keep it in Secrets Manager, and give {secret}.unsafe_unwrap()")
