"""Checks on arguments. Each error names the argument, the value and the fix; tokens always pass."""

import re
from types import UnionType
from typing import TypeVar

from aws_cdk import Annotations, Duration
from constructs import Construct

from steadyserve_control.spec.checks import check_number, is_token
from steadyserve_control.spec.signals import Objection

_T = TypeVar("_T")
_NAME = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?")
MAX_NAME_LENGTH = 63
TOKEN_PATTERN = r"\$\{Token\[[^\]]*\]\}"


def check_type(argument: str, value: object, expected: type | UnionType, example: str) -> None:
    """Require an instance of `expected`, or `None`."""
    if value is not None and not isinstance(value, expected):
        raise ValueError(f"{argument} is {value!r}; give {example}")


def check_resource(argument: str, value: object, interface: str) -> None:
    """Refuse plain data, such as an ARN, in place of a CDK object. Python cannot test for a CDK interface."""
    if isinstance(value, str | int | float | list | tuple | dict):
        raise ValueError(f"{argument} is {value!r}; give the CDK's {interface}, such as one from a from_* method")


def check_key(argument: str, key: object) -> None:
    check_resource(argument, key, "kms.IKey")
    if alias := getattr(key, "alias_name", None):
        raise ValueError(
            f"{argument} is the alias {alias!r}, and a permission on an alias's ARN allows nothing; "
            "give the key itself, as from kms.Key.from_key_arn or kms.Key.from_lookup"
        )


def check_name(argument: str, name: str) -> None:
    """Require a name that SageMaker accepts for an endpoint, a variant, a model, a component or a job."""
    if is_token(name) or (isinstance(name, str) and _NAME.fullmatch(name) and len(name) <= MAX_NAME_LENGTH):
        return
    suggestion = re.sub(r"[^a-zA-Z0-9]+", "-", str(name))[:MAX_NAME_LENGTH].strip("-") or "ranker"
    raise ValueError(
        f"{argument} is {name!r}, which SageMaker rejects; use up to {MAX_NAME_LENGTH} letters, digits and "
        f"inner hyphens, such as {suggestion!r}"
    )


def seconds_of(argument: str, duration: Duration, low: int = 0, high: float | None = None) -> float:
    """The whole seconds of a duration within limits."""
    if not isinstance(duration, Duration):
        raise ValueError(f"{argument} is {duration!r}; give a Duration, such as Duration.seconds(60)")
    seconds = duration.to_seconds(integral=False)
    check_number(f"{argument} in seconds", seconds, at_least=low, at_most=high, whole=True)
    return seconds


def seconds_or(default: _T, argument: str, duration: Duration | None, low: int, high: int | None = None) -> float | _T:
    """The same for a duration that may be left out."""
    return default if duration is None else seconds_of(argument, duration, low, high)


def known_to_differ(one: str | None, other: str) -> bool:
    """Whether two regions, or two accounts, are both stated and are not the same."""
    return bool(one) and one != other and not is_token(one) and not is_token(other)


def warn(scope: Construct, rule: str, message: str) -> None:
    """Report what is legal but risky. Users silence it by acknowledging `steadyserve:<rule>`."""
    Annotations.of(scope).add_warning_v2(f"steadyserve:{rule}", message)


def raise_or_warn(scope: Construct, objection: Objection | None) -> None:
    """Refuse a fatal objection, and warn of any other."""
    if objection and objection.fatal:
        raise ValueError(objection.message)
    if objection:
        warn(scope, re.sub("-(.)", lambda match: match[1].upper(), objection.code), objection.message)
