"""Options that several commands share."""

import re
from collections.abc import Callable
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


def named_values(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """The callback for `NAME=VALUE` words."""
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals) or name in values:
            raise click.BadParameter(f"{pair!r} should be NAME=VALUE, with each name given once")
        values[name] = text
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
