"""Options that several commands share."""

import re
from collections.abc import Callable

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
        flag, name, metavar="TIME", default=default, show_default=True, callback=_seconds, help=help_text
    )


def named_values(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """The callback for `NAME=VALUE` words."""
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals) or name in values:
            raise click.BadParameter(f"{pair!r} should be NAME=VALUE, with each name given once")
        values[name] = text
    return values


def _seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", text)
    if match is None or match[2] not in _UNITS:
        raise click.BadParameter(
            f"{text!r} is not a time; give seconds, or a number with a unit, such as 90s, 15m or 2h"
        )
    seconds = float(match[1]) * _UNITS[match[2]]
    return int(seconds) if seconds.is_integer() else seconds
