"""What every command prints and asks. Lines are wrapped only on a terminal, so a pipe gets one for each fact."""

import json
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Sequence
from typing import Any

import click

from steadyserve_cli.words import one_line

_HEARTBEAT_S = 60
_NARROWEST_TEXT = 30
_NO_BREAK = "\N{NO-BREAK SPACE}"


def echo_labelled(label: str, text: str, *, colour: str | None = None, err: bool = False) -> None:
    click.echo(labelled(label, text, colour=colour, err=err), err=err)


def labelled(label: str, text: str, *, colour: str | None = None, err: bool = False) -> str:
    """Return the text after its label, with a hanging indent."""
    text = one_line(text)
    if (sys.stderr if err else sys.stdout).isatty():
        width = max(shutil.get_terminal_size().columns - len(label), _NARROWEST_TEXT)
        # A command in backticks stays on one line, so that it can be copied.
        text = re.sub("`[^`]*`", lambda command: command[0].replace(" ", _NO_BREAK), text)
        lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        text = f"\n{' ' * len(label)}".join(lines).replace(_NO_BREAK, " ")
    return click.style(label, fg=colour) + text


def echo_table(rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """Print rows, the header first, with the first columns to the left. No width of terminal cuts a figure short."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo()
    for index, row in enumerate(rows):
        cells = [*map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])]
        click.secho("  ".join(cells), bold=index == 0)


class ProgressLines:
    """Prints progress on standard error when it changes, and each minute besides, so that CI sees signs of life."""

    def __init__(self) -> None:
        self._start: float | None = None
        self._last = ("", 0.0)

    def __call__(self, message: str) -> None:
        now = time.monotonic()
        self._start = self._start or now
        if message != self._last[0] or now - self._last[1] >= _HEARTBEAT_S:
            self._last = (message, now)
            minutes, seconds = divmod(round(now - self._start), 60)
            echo_labelled(f"{minutes:3}:{seconds:02}  ", message, err=True)


def echo_json(document: object) -> None:
    """Print plain values, dataclasses and datetimes (as ISO 8601) as one JSON document."""
    click.echo(json.dumps(document, indent=2, default=_plain))


def _plain(value: Any) -> Any:
    return value.isoformat() if hasattr(value, "isoformat") else vars(value)


def confirm(question: str, outcome: str = "nothing was changed") -> None:
    """Return if the user agrees. Otherwise end the command, with `outcome` as its message."""
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        click.echo(err=True)
        raise click.ClickException(f"there is nobody to ask, so {outcome}; add --yes") from None
    if not agreed:
        raise click.ClickException(outcome)
