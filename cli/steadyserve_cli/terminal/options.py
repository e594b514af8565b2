"""Options that several commands share."""

import math
import re
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import click

_Function = Callable[..., None]
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def part_options(function: _Function) -> _Function:
    """Add the ENDPOINT argument, `--variant` and `--component`."""
    function = click.option("--component", metavar="NAME", help="One inference component.")(function)
    function = click.option("--variant", metavar="NAME", help="One variant.")(function)
    return click.argument("endpoint")(function)


def duration_option(flag: str, name: str, default: str | None, help_text: str) -> Callable[[_Function], _Function]:
    return click.option(
        flag, name, metavar="TIME", default=default, show_default=True, callback=seconds, help=help_text
    )


def zone_option(default: str, help_text: str) -> Callable[[_Function], _Function]:
    return click.option("--timezone", metavar="NAME", show_default=default, callback=_zone, help=help_text)


def _zone(context: click.Context, parameter: click.Parameter, name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise click.ClickException(f"--timezone is {name!r}; give a name such as Europe/Paris or UTC") from None


def pairs(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    """The callback for `NAME=VALUE` words."""
    for text in texts:
        if not text.partition("=")[0] or "=" not in text:
            raise click.BadParameter(f"{text!r} is not NAME=VALUE")
    return tuple(text.partition("=")[::2] for text in texts)


def named_values(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """Likewise, where a name may stand only once."""
    if len(values := dict(pairs(context, parameter, texts))) < len(texts):
        raise click.BadParameter(f"a name stands twice in {' '.join(texts)!r}; give NAME=VALUE once for each")
    return values


def seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", text)
    if match is None or match[2] not in _UNITS:
        raise click.BadParameter(
            f"{text!r} is not a time; give seconds, or a number with a unit, such as 90s, 15m or 2h"
        )
    length = float(match[1]) * _UNITS[match[2]]
    return int(length) if length.is_integer() else length


class Finite(click.FloatRange):
    """A range that also refuses NaN and infinity."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class Latency(click.ParamType):  # type: ignore[type-arg]
    """A time in seconds. It needs a unit, since 300 could mean either."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s)", str(value).strip().lower())
        if match is None:
            self.fail(f"{value!r} is not a latency; give a number with its unit, such as 300ms or 1.5s", param, ctx)
        seconds = float(match[1]) / (1000 if match[2] == "ms" else 1)
        if not 0.001 <= seconds <= 3600:
            self.fail(f"{value!r} is out of range; give a latency from 1ms to 3600s", param, ctx)
        return seconds


POSITIVE = Finite(min=0, min_open=True)
PERCENT_ON_TIME = Finite(50, 100, max_open=True)
