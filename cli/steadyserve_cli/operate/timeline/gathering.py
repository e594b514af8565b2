"""Reads every source of a history, and names those that it cannot."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

from boto3 import Session

from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.endpoints.autoscalers import read_set_up
from steadyserve_cli.operate.model.parts import Part
from steadyserve_cli.operate.model.selection import named_or_all
from steadyserve_cli.operate.timeline import services
from steadyserve_cli.operate.timeline.decisions import decisions, read_ticks, usage_of
from steadyserve_cli.operate.timeline.events import Event, Span, Usage
from steadyserve_cli.operate.timeline.metrics import PartMetrics
from steadyserve_cli.operate.timeline.window import Moment, window
from steadyserve_control.spec.checks import check_number
from steadyserve_control.spec.kinds import Kind

_YEAR_S = 366 * 86_400


@dataclass(frozen=True)
class History:
    """`events` are oldest first, in UTC. `unread` says what AWS would not tell, and so what they may lack."""

    endpoint: str
    start: datetime
    end: datetime
    events: list[Event]
    usage: list[Usage]
    unread: list[str]


def history(
    session: Session,
    endpoint: str,
    *,
    since_s: float = 86_400,
    since: Moment | None = None,
    until: Moment | None = None,
    timezone: tzinfo | None = None,
    variant: str | None = None,
    component: str | None = None,
    everything: bool = False,
) -> History:
    """Return the controller's decisions, scaling activities, alarms, deploys and failures, with load and capacity.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        since_s: How far to look back, unless `since` or `until` is given.
        since: The start: a `datetime`, the latest such `time` of day, or seconds ago. By default a day before `until`.
        until: The end, likewise. By default now.
        timezone: Of those two, if they name none. By default this machine's.
        variant: Report on this variant only.
        component: Report on this inference component only.
        everything: Give each of the controller's ticks and each change of an alarm its own event.
    """
    check_number("since_s", since_s, above=0, at_most=_YEAR_S)
    now = datetime.now(UTC)
    span = Span(*window(since_s if since is until is None else since, until, timezone, now), now)
    account = Account(session)
    found = read_set_up(account, endpoint, component, partial=True)
    found = replace(found, parts=named_or_all(found, variant, component))
    events, usage = list(services.state_events(found, span)), []
    for part in found.parts:
        if part.kind is not Kind.ADAPTER:
            usage += _add_part(account, part, span, events, everything)
    with account.optional("the alarms"):
        events += services.alarm_events(account, found, span, every_change=everything)
    for stack in dict.fromkeys([found.stack, *(part.scaling.stack for part in found.parts if part.scaling)]):
        if stack:
            with account.optional(f"the events of the stack {stack}"):
                events += services.stack_events(account, stack, found, span)
    events = [
        replace(each, time=each.time.astimezone(UTC), until=each.until and each.until.astimezone(UTC))
        for each in events
    ]
    events.sort(key=lambda event: event.time)
    return History(found.name, span.start, span.end, events, usage, account.unread)


def _add_part(account: Account, part: Part, span: Span, events: list[Event], everything: bool) -> list[Usage]:
    """Add a part's events, and return its usage: as the controller saw it, or else from SageMaker's metrics."""
    usage: Usage | None = None
    activities: list[Json] = []
    for controller in part.controllers:
        with account.optional("the controller's decisions"):
            ticks = read_ticks(account, controller, span)
            own = decisions(part, ticks, span, last_tick=controller.last_tick, every_tick=everything)
            events += (
                [replace(each, message=f"{controller.table}: {each.message}") for each in own]
                if part.other_controllers
                else own
            )
            usage = usage or (usage_of(part, controller, ticks) if ticks else None)
    with account.optional("the scaling activity"):
        activities = services.read_activities(account, part, span)
        events += [services.activity_event(part, activity) for activity in activities]
    with account.optional(f"the metrics of {part.label}"):
        metrics = PartMetrics(account, part, span)
        usage = usage or metrics.usage(activities)
        events += metrics.failures()
    return [usage] if usage else []
