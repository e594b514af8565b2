"""Checks of arguments, with errors that name the argument, the value and the fix. A CDK token passes each."""

import math
import struct
from collections.abc import Collection
from typing import Protocol, TypeGuard

_NUMBER_TOKEN_PREFIX = b"\xfb\xff\x00\x00"


class LaterFormatError(ValueError):
    """What was stored is not damaged, but comes from a later release."""

    @classmethod
    def check(cls, document: object, newest: int) -> None:
        if format_of(document) > newest:
            raise cls(f"in format {format_of(document)}, from a later release, and this one reads up to {newest}")


def format_of(document: object) -> int:
    """Return the version that a stored document carries, or 0."""
    version = document.get("format") if isinstance(document, dict) else None
    return version if type(version) is int else 0


class Timespan(Protocol):
    """A ``Duration`` of the AWS CDK or of cdk8s."""

    def to_seconds(self, *, integral: bool | None = None) -> float:
        """Return the length in seconds."""


def is_finite(value: object) -> TypeGuard[float]:
    """Tell whether ``value`` is an int or a float, and neither a bool, an infinity nor NaN."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and value.bit_length() < 1024


def is_token(value: object) -> bool:
    """Tell whether the CDK fills ``value`` in at deployment, without loading the CDK."""
    if isinstance(value, str):
        return "${Token[" in value
    # Python gets a number token as a huge negative number, whole or not, with a fixed bit pattern.
    return is_finite(value) and value < -1e289 and struct.pack(">d", value).startswith(_NUMBER_TOKEN_PREFIX)


def check_number(
    name: str,
    value: object,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    whole: bool = False,
) -> None:
    """Raise ``ValueError`` unless ``value`` is a finite number within the limits. ``whole`` allows 2 and 2.0."""
    if is_finite(value) and (
        is_token(value)
        or (
            (above is None or value > above)
            and (at_least is None or value >= at_least)
            and (below is None or value < below)
            and (at_most is None or value <= at_most)
            and not (whole and value % 1)
        )
    ):
        return
    limits = {"above": above, "of at least": at_least, "below": below, "at most": at_most}
    wording = " and ".join(f"{words} {limit:.15g}" for words, limit in limits.items() if limit is not None)
    if at_least is not None and at_most is not None:
        wording = f"from {at_least:.15g} to {at_most:.15g}"
    raise ValueError(f"{name} is {value!r}; give a {'whole' if whole else 'finite'} number {wording}".rstrip())


def check_count(name: str, value: object, *, at_least: int = 0, at_most: float | None = None) -> None:
    """Raise ``ValueError`` unless ``value`` is an int within the limits."""
    check_number(name, value, at_least=at_least, at_most=at_most, whole=True)
    if isinstance(value, float) and not is_token(value):
        raise ValueError(f"{name} is {value!r}; give a whole number without a decimal point: {int(value)}")


def check_order(low_name: str, low: float, high_name: str, high: float) -> None:
    """Raise ``ValueError`` if ``low`` is above ``high``."""
    if not is_token(low) and not is_token(high) and low > high:
        raise ValueError(
            f"{low_name} ({low}) is above {high_name} ({high}); "
            f"raise {high_name} to at least {low}, or lower {low_name}"
        )


def check_range(low_name: str, low: int, high_name: str, high: int) -> None:
    """Raise ``ValueError`` unless both are counts, and ``low`` is at most ``high``."""
    check_count(low_name, low)
    check_count(high_name, high)
    check_order(low_name, low, high_name, high)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")


def as_seconds(value: float | Timespan) -> float:
    """Return a ``Duration`` in seconds. Anything else comes back as it is, for ``check_number`` to judge."""
    return value.to_seconds(integral=False) if hasattr(value, "to_seconds") else value
