"""The controller's decisions, from its log."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.diagnosis import SILENT_CONTROLLER_S
from steadyserve_cli.operate.endpoints.logs import controller_log_group
from steadyserve_cli.operate.model.parts import Part
from steadyserve_cli.operate.model.wording import duration
from steadyserve_cli.operate.timeline.events import Event, Minute, Span, Usage, at
from steadyserve_control.operations import WorkloadStatus
from steadyserve_control.spec import names
from steadyserve_control.spec.signals import PERCENT, SIGNALS


class Tick(NamedTuple):
    time: datetime
    line: Json


def read_ticks(account: Account, controller: WorkloadStatus, span: Span) -> list[Tick]:
    group = controller_log_group(account, controller)
    if group is None:
        account.note_unread("the controller's decisions", f"no Lambda function uses the table {controller.table}")
        return []
    key, within = str(controller.key), {"startTime": int(span.start.timestamp() * 1000)}
    within |= {"endTime": int(span.end.timestamp() * 1000)} if span.end < span.now else {}
    found = account.every("logs", "filter_log_events", "events", logGroupName=group, filterPattern=f'"{key}"', **within)
    ticks = []
    for event in found:
        with suppress(ValueError, KeyError):  # Such as a traceback, or what a user's policy prints.
            line = json.loads(event["message"])
            if isinstance(line, dict) and line.get(names.WORKLOAD_DIMENSION) == key and "outcome" in line:
                ticks.append(Tick(at(event["timestamp"] / 1000), line))
    if not ticks and at(controller.last_tick or 0) > span.end < span.now:
        account.note_unread("the controller's decisions", "its log has none from then")
    return sorted(ticks, key=lambda tick: tick.time)


def decisions(part: Part, ticks: list[Tick], span: Span, *, last_tick: float | None, every_tick: bool) -> list[Event]:
    """While the outcome stays the same, ticks whose reasons differ only in their numbers make one event."""
    events: list[Event] = []
    in_this_run: dict[str, int] = {}
    for previous, tick in pairwise([None, *ticks]):
        assert tick is not None
        event = _decision(part, tick)
        if (
            every_tick
            or event.outcome == "resized"
            or not previous
            or previous.line["outcome"] != event.outcome
            or previous.line.get(names.WOULD_HOLD) != tick.line.get(names.WOULD_HOLD)
            or _is_gap(previous.time, tick.time)
        ):
            in_this_run = {}
        index = in_this_run.setdefault(re.sub(r"\d[\d.,]*", "0", event.message), len(events))
        if index == len(events):
            events.append(event)
        else:
            events[index] = replace(events[index], until=event.time, count=events[index].count + 1)
    # A controller that stopped before the span has no line in it, and that must not read as a quiet night.
    stopped_before = [at(last_tick)] if not ticks and last_tick and at(last_tick) < span.start else []
    return [*events, *_silences(part, stopped_before or [tick.time for tick in ticks], span)]


def usage_of(part: Part, controller: WorkloadStatus, ticks: list[Tick]) -> Usage:
    signal = SIGNALS.get(controller.load_source or "")
    unit = signal.unit if signal else f"of its {controller.load_source}"
    unit = f"percent of one {part.kind.facts.unit[0]}'s {controller.load_source}" if unit == PERCENT else unit
    minutes = [Minute(tick.time, *map(tick.line.get, (names.LOAD, names.READY, names.WOULD_HOLD))) for tick in ticks]
    saving = next((tick.line["saving"] for tick in reversed(ticks) if "saving" in tick.line), None)
    return Usage(part.label, unit, part.kind.facts.unit[1], minutes, saving)


def _decision(part: Part, tick: Tick) -> Event:
    line, outcome = tick.line, str(tick.line["outcome"])
    message = str(line.get("reason") or "")
    if outcome == "resized" and names.DESIRED in line:
        message = f"from {line.get(names.READY)} to {part.count(line[names.DESIRED])}: {message}"
    problems = [line[name] for name in ("failure", "trouble", "settings_problem") if line.get(name)]
    # The trouble may quote the failure, which may be the reason too.
    shown = [each for each in problems if not any(other != each and other in each for other in problems)]
    message = "; ".join([message, *(problem for problem in shown if problem not in message)])
    failed = bool(problems) or outcome in ("failed", "conflict", "backing_off")
    return Event(tick.time, "controller", outcome, message, failed, part.label)


def _silences(part: Part, times: list[datetime], span: Span) -> Iterator[Event]:
    for before, after in pairwise([*times, span.end]):
        if _is_gap(before, after):
            message = f"it logged no decision for {duration((after - before).total_seconds())}"
            yield Event(max(before, span.start), "controller", "silent", message, True, part.label, after)


def _is_gap(before: datetime, after: datetime) -> bool:
    return (after - before).total_seconds() > SILENT_CONTROLLER_S
