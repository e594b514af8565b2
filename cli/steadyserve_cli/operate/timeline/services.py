"""The events that AWS's own services record."""

import json
from collections.abc import Iterator
from contextlib import suppress

from steadyserve_cli.operate.account import AUTOSCALING, Account, Json
from steadyserve_cli.operate.model.parts import Endpoint, Part
from steadyserve_cli.operate.model.tracking import dimensions_of
from steadyserve_cli.operate.model.wording import cause_in_words
from steadyserve_cli.operate.timeline.events import Event, Span, at
from steadyserve_control.spec import names
from steadyserve_control.spec.kinds import Kind, canonical
from steadyserve_control.spec.metrics import Measure, metric_of

_ALARM_TYPES = ["MetricAlarm", "CompositeAlarm"]


def read_activities(account: Account, part: Part, span: Span) -> list[Json]:
    """AWS keeps them for six weeks, even once the target is gone. They include what it chose not to do."""
    pages = account.pages(AUTOSCALING, "describe_scaling_activities", **part.target, IncludeNotScaledActivities=True)
    return _within(span, pages, "ScalingActivities", "StartTime")


def activity_event(part: Part, activity: Json) -> Event:
    declined = ", ".join(reason["Code"] for reason in activity.get("NotScaledReasons", []))
    failed = activity["StatusCode"] in ("Failed", "Unfulfilled") and not declined
    detail = activity.get("StatusMessage", "") if failed else declined
    outcome = "NotScaled" if declined else activity["StatusCode"]
    message = f"{activity['Description']} {cause_in_words(activity)} {detail}".rstrip()
    return Event(activity["StartTime"], "autoscaling", outcome, message, failed, part.label, activity.get("EndTime"))


def alarm_events(account: Account, endpoint: Endpoint, span: Span, *, every_change: bool) -> Iterator[Event]:
    which = {"AlarmTypes": _ALARM_TYPES, "HistoryItemType": "StateUpdate", "StartDate": span.start}
    for name, scales in _alarms_of(account, endpoint).items():
        for item in account.every("cloudwatch", "describe_alarm_history", "AlarmHistoryItems", AlarmName=name, **which):
            summary, reason = item.get("HistorySummary", ""), ""
            with suppress(ValueError, KeyError, TypeError):
                reason = f": {json.loads(item['HistoryData'])['newState']['stateReason']}"
            state = summary.rpartition(" ")[2]  # It reads "Alarm updated from OK to ALARM".
            if span.holds(item.get("Timestamp", at(0))) and (every_change or "ALARM" in summary):
                yield Event(item["Timestamp"], "alarm", state, name + reason, state == "ALARM" and not scales)


def state_events(endpoint: Endpoint, span: Span) -> Iterator[Event]:
    """SageMaker keeps only the latest change, and why it failed."""
    changed: list[Endpoint | Part] = [endpoint, *endpoint.parts]
    for each in changed:
        if each.modified and span.holds(each.modified):
            label, reason = each.label if isinstance(each, Part) else None, each.failure_reason
            message = f"its last change failed: {reason}" if reason else "its last change"
            yield Event(each.modified, "endpoint", each.status, message, bool(reason) or "Failed" in each.status, label)


def stack_events(account: Account, stack: str, endpoint: Endpoint, span: Span) -> Iterator[Event]:
    """Yield the start and end of each deploy, the endpoint's own steps, and every failure."""
    pages = account.pages("cloudformation", "describe_stack_events", StackName=stack)
    for each in _within(span, pages, "StackEvents", "Timestamp"):
        status, logical_id = each.get("ResourceStatus", ""), each.get("LogicalResourceId")
        failed = "FAILED" in status or "ROLLBACK" in status
        is_stack = logical_id == each["StackName"]
        if (
            "FAILED" in status
            or canonical(each.get("PhysicalResourceId", "")) == canonical(endpoint.arn)
            or (is_stack and "CLEANUP" not in status)
        ):
            message = ": ".join(filter(None, [logical_id, each.get("ResourceStatusReason")]))
            yield Event(each["Timestamp"], "stack", status, message, failed)


def _within(span: Span, pages: Iterator[Json], key: str, time: str) -> list[Json]:
    """These calls take no start, and answer newest first. So they are read until a whole page is too old."""
    found: list[Json] = []
    for page in pages:
        if (items := page.get(key, [])) and all(item[time] < span.start for item in items):
            break
        found += [item for item in items if span.holds(item[time])]
    return found


def _alarms_of(account: Account, endpoint: Endpoint) -> dict[str, bool]:
    """Return the alarms about the endpoint's parts, each with whether it only drives a scaling policy."""
    found: dict[str, bool] = {}
    composites = []
    for page in account.pages("cloudwatch", "describe_alarms", AlarmTypes=_ALARM_TYPES):
        composites += page.get("CompositeAlarms", [])
        for alarm in page.get("MetricAlarms", []):
            actions = [canonical(action) for action in alarm.get("AlarmActions", [])]
            scales = any(f"/{canonical(part.resource_id)}:" in action for part in endpoint.parts for action in actions)
            if "AlarmName" in alarm and (scales or any(_is_about(each, endpoint) for each in _dimension_sets(alarm))):
                found[alarm["AlarmName"]] = scales
    rules = {each["AlarmName"]: each.get("AlarmRule", "") for each in composites if "AlarmName" in each}
    return found | {composite: False for composite, rule in rules.items() if any(name in rule for name in found)}


def _dimension_sets(alarm: Json) -> list[Json]:
    metrics = [query["MetricStat"]["Metric"] for query in alarm.get("Metrics", []) if "MetricStat" in query]
    return [dimensions_of(metric) for metric in [alarm, *metrics]]


def _is_about(dimensions: Json, endpoint: Endpoint) -> bool:
    for part in endpoint.parts:
        own = metric_of(Kind.REAL_TIME, Measure.INVOCATIONS).dimensions_of(endpoint.name, part.host or part.name)
        own |= metric_of(Kind.COMPONENT, Measure.INVOCATIONS).dimensions_of(endpoint.name, part.name)
        named = [canonical(value) == canonical(own[name]) for name, value in dimensions.items() if name in own]
        if named and all(named):
            return True
        for controller in part.controllers:
            if dimensions in (
                {names.WORKLOAD_DIMENSION: str(controller.key)},
                {names.CONTROLLER_DIMENSION: controller.table},
            ):
                return True
    return False
