"""An endpoint's history as text: a plot for each part, and then the timeline."""

import math
import shutil
import sys
from collections.abc import Iterator
from datetime import tzinfo

import click

from steadyserve_cli.operate import Event, History, Minute, Usage
from steadyserve_cli.operate.model.wording import duration, number
from steadyserve_cli.terminal.lines import labelled

_COLUMNS = 60
_PLOTS = {"load": ("load", max, 3), "replicas": ("capacity", min, 2), "would_hold": ("would hold", min, 2)}
_BLOCKS, _PLAIN_BLOCKS = " ▁▂▃▄▅▆▇█", " ..::++##"


def show_history(history: History, *, may_page: bool, zone: tzinfo | None) -> None:
    """Times are shown in ``zone``, or for ``None`` in this machine's."""
    text = "\n".join(_lines(history, zone))
    if may_page and sys.stdout.isatty() and text.count("\n") >= shutil.get_terminal_size().lines:
        click.echo_via_pager(text)
    else:
        click.echo(text)


def _lines(history: History, zone: tzinfo | None) -> Iterator[str]:
    start, end = (f"{each.astimezone(zone):%Y-%m-%d %H:%M %Z}" for each in (history.start, history.end))
    yield f"{click.style(history.endpoint, bold=True)} from {start} to {end}"
    for usage in history.usage:
        yield ""
        yield from _plot(usage, history, zone)
    yield ""
    several_parts = len({event.part for event in history.events} - {None}) > 1
    for event in history.events:
        label = f"{event.time.astimezone(zone):%m-%d %H:%M} {'!' if event.failed else ' '} {event.source:12}"
        yield labelled(label, _text(event, several_parts), colour="red" if event.failed else None)
    if not history.events:
        yield "Nothing happened in what could be read." if history.unread else "Nothing happened."
    for gap in history.unread:
        yield labelled(f"{'note':9}", gap)


def _text(event: Event, with_part: bool) -> str:
    lasted = (event.until - event.time).total_seconds() if event.until else 0
    repeats = f"{event.count} times in " if event.count > 1 else ""
    extent = f" ({repeats}{duration(lasted)})" if lasted and event.outcome != "silent" else ""
    return f"{event.part + ' ' if with_part and event.part else ''}{event.outcome}{extent}: {event.message}"


def _plot(usage: Usage, history: History, zone: tzinfo | None) -> Iterator[str]:
    """Each column shows its highest load and its lowest capacity, so that no shortage is averaged away."""
    seconds = (history.end - history.start).total_seconds()
    count = max(min(_COLUMNS, int(seconds // 60)), 1)
    columns: list[list[Minute]] = [[] for _ in range(count)]
    for minute in usage.minutes:
        place = int((minute.time - history.start).total_seconds() * count / seconds)
        columns[min(max(place, 0), count - 1)].append(minute)
    yield click.style(usage.part, bold=True)
    known = {
        field: [value for each in usage.minutes if (value := getattr(each, field)) is not None] for field in _PLOTS
    }
    if not any(known.values()):
        yield "  Its metrics have no data."
        return
    for field, (name, pick, rows) in _PLOTS.items():
        if values := known[field]:
            # The two counts share a scale, so that they can be compared.
            top = max(values if field == "load" else known["replicas"] + known["would_hold"])
            unit = usage.unit if field == "load" else usage.replica_unit
            yield f"  {name}: {number(round(min(values), 1))} to {number(round(max(values), 1))} {unit}"
            heights = [pick({getattr(each, field) for each in column} - {None}, default=None) for column in columns]
            yield from (f"  |{row}|" for row in _bars(heights, top, rows))
    start, end = (f"{each.astimezone(zone):%m-%d %H:%M}" for each in (history.start, history.end))
    yield f"  {start} {end:>{max(count + 1 - len(start), 0)}}"
    if usage.saving:
        yield labelled("  so far: ", usage.saving)


def _bars(values: list[float | None], top: float, rows: int) -> Iterator[str]:
    """A known zero is an underscore, and an unknown value is blank."""
    blocks = _BLOCKS if "utf" in (sys.stdout.encoding or "").lower() else _PLAIN_BLOCKS
    steps = len(blocks) - 1
    heights = [math.ceil(value / top * rows * steps) if value and top > 0 else 0 for value in values]
    for row in reversed(range(rows)):
        yield "".join(
            "_" if value == 0 == row else blocks[min(max(height - row * steps, 0), steps)]
            for value, height in zip(values, heights, strict=True)
        )
