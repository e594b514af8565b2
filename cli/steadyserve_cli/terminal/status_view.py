"""An endpoint's status as text."""

import json
import shlex
import time
from collections.abc import Iterator

import click

from steadyserve_cli.operate import Endpoint, Kind, Part, Scaling, Status
from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.model.wording import (
    cause_in_words,
    duration,
    number,
    policy_in_words,
    schedule_in_words,
    suspensions,
)
from steadyserve_cli.terminal.findings_view import show_finding
from steadyserve_cli.terminal.lines import echo_labelled
from steadyserve_control.operations import WorkloadStatus
from steadyserve_control.spec.kinds import UPDATING
from steadyserve_control.spec.minimums import DAYS
from steadyserve_control.spec.names import BELIEFS

_Rows = Iterator[tuple[str, str]]


def show_endpoints(summaries: list[Json], region: str) -> None:
    if not summaries:
        click.echo(f"There are no endpoints in {region}.")
        return
    width = max(len(summary["EndpointName"]) for summary in summaries)
    for summary in summaries:
        changed = _ago(summary["LastModifiedTime"].timestamp())
        click.echo(f"{summary['EndpointName']:{width}}  {_coloured(summary['EndpointStatus'], 9)}  changed {changed}")


def show_status(status: Status, region: str, profile: str | None = None) -> None:
    endpoint = status.endpoint
    click.echo(f"{click.style(endpoint.name, bold=True)} in {region}: {_coloured(endpoint.status)}")
    _show_rows(_endpoint_rows(endpoint))
    for part in endpoint.parts:
        state = f": {_coloured(part.status)}" if part.is_component else ""
        click.echo(f"\n{click.style(part.label, bold=True)} ({'shadow' if part.shadow else part.kind}){state}")
        _show_rows(_part_rows(part, endpoint, complete=not status.unread))
        where = ["--region", region, *(["--profile", profile] if profile else [])]
        _show_rows(
            ("logs", f"`{shlex.join(['aws', 'logs', 'tail', group, '--follow', *where])}`") for group in part.log_groups
        )
    click.echo()
    for finding in status.findings:
        show_finding(finding)
    for gap in status.unread:
        echo_labelled(f"{'note':9}", gap)
    if not status.findings:
        click.echo("No problems found in what could be read." if status.unread else "No problems found.")


def _show_rows(rows: _Rows) -> None:
    previous = None
    for label, text in rows:
        echo_labelled(f"  {'' if label == previous else label:12}", text)
        previous = label


def _endpoint_rows(endpoint: Endpoint) -> _Rows:
    yield "changed", _ago(endpoint.modified.timestamp())
    if endpoint.config:
        yield "config", endpoint.config + (f", moving to {endpoint.pending_config}" if endpoint.pending_config else "")
    if endpoint.stack:
        yield "stack", endpoint.stack
    for label, key in (("output", "S3OutputPath"), ("failures", "S3FailurePath")):
        if location := (endpoint.async_output or {}).get(key):
            yield label, location


def _part_rows(part: Part, endpoint: Endpoint, *, complete: bool) -> _Rows:
    if part.model:
        yield "model", part.model + (f" (not read: {part.model_unread})" if part.model_unread else "")
    if part.base:
        yield "base", f"{part.base}, whose copies run it"
    for container in part.containers:
        if container.model_package:
            yield "package", container.model_package
        if container.model_data:
            yield "archive", container.model_data
        if container.image:
            yield "image", container.image + (f" ({container.digest})" if container.digest else "")
    if part.kind is not Kind.ADAPTER:
        yield "capacity", _capacity(part)
    if part.pools:
        counts = [pool.instance_type + ("" if pool.current is None else f": {pool.current}") for pool in part.pools]
        yield "pools", ", then ".join(counts)
    if last := part.last_resize:
        previous = "" if last.previous is None else f" from {last.previous}"
        yield "last resize", f"{_ago(last.time.timestamp())},{previous} to {part.count(last.count)}, by {last.by}"
    weights = [each.weight or 0 for each in endpoint.parts if not each.shadow and not each.is_component]
    total = sum(weights)
    if part.weight is not None and (part.shadow or len(weights) > 1) and total:
        yield "traffic", f"{part.weight / total:.0%} (weight {number(part.weight)})"
    if part.managed_instances:
        yield "bounds", "{} to {}, kept by SageMaker to fit the components".format(*part.managed_instances)
    if part.scaling:
        yield from _scaling_rows(part, part.scaling)
    for controller in part.controllers:
        yield from _controller_rows(controller, named=bool(part.other_controllers))
    scaled = part.scaling or part.writing_controllers or part.managed_instances
    if not (scaled or part.kind in (Kind.SERVERLESS, Kind.ADAPTER)):
        yield "scaling", "none" if complete else "none seen"
    for activity in part.activities:
        when = _ago(activity["StartTime"].timestamp())
        yield "activity", f"{when}, {activity['StatusCode']}: {activity['Description']} {cause_in_words(activity)}"


def _capacity(part: Part) -> str:
    if part.kind is Kind.SERVERLESS:
        text = f"up to {part.max_concurrency} requests at once, {part.memory_mb} MB, {part.current or 0} provisioned"
    else:
        text = part.count(part.current)
        text += f" of {part.instance_type}" if part.instance_type and not part.pools else ""
        text += f" on {part.host}" if part.host else ""
    if part.desired not in (None, part.current):
        text += f", going to {part.desired}"
    if part.initial not in (None, part.desired):
        text += f" (initially {part.initial})"
    return text


def _scaling_rows(part: Part, scaling: Scaling) -> _Rows:
    owner = f", from the stack {scaling.stack}" if scaling.stack else ""
    yield "bounds", f"{scaling.min_capacity} to {scaling.max_capacity}{owner}"
    if scaling.suspended:
        yield "paused", suspensions(scaling.suspended)
    for policy in scaling.policies:
        name = policy["PolicyName"]
        yield "policies", f"{name}: {policy_in_words(policy, part, scaling.alarms.get(name))}"
    for schedule in scaling.schedules:
        yield "schedules", f"{schedule['ScheduledActionName']}: {schedule_in_words(schedule)}"


def _controller_rows(controller: WorkloadStatus, *, named: bool) -> _Rows:
    settings = dict(controller.settings)
    words = [f"{controller.policy} on {controller.load_source}" if settings else "no usable settings"]
    words += [controller.table] * named + ["only watching"] * controller.observe_only + ["paused"] * controller.paused
    yield "controller", ", ".join(words)
    if controller.saving:
        yield "would hold", f"{controller.would_hold}, beside the real {controller.desired}"
        yield "so far", controller.saving
    if settings:
        yield "bounds", f"{settings.pop('min_capacity')} to {settings.pop('max_capacity')}"
        yield "settings", " ".join(f"{name}={_compact(value)}" for name, value in settings.items())
    if controller.share:
        yield "limit", "{limit}: {total:g} in all, {each:g} a replica, priority {priority:g}".format(**controller.share)
    for each in controller.minimums:
        days = "" if len(each["days"]) == len(DAYS) else f" on {', '.join(each['days'])}"
        yield "minimums", f"{each['min_capacity']} from {each['start']} to {each['end']} {each['time_zone']}{days}"
    for name, value in controller.beliefs.items():
        yield "believes", f"{number(round(value, 1))} {BELIEFS.get(name, name)}"
    for name, value in controller.overrides.items():
        yield "overridden", f"{name}={_compact(value)} (deployed: {_compact(controller.deployed.get(name))})"
    if controller.last_tick is not None:
        load = "unknown" if controller.load is None else number(round(controller.load, 2))
        yield "last tick", f"{_ago(controller.last_tick)}, load {load}, {controller.outcome}: {controller.reason}"
    if controller.backing_off_until:
        yield "next try", f"in {duration(controller.backing_off_until - time.time())}"


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _ago(moment: float) -> str:
    return f"{duration(time.time() - moment)} ago"


def _coloured(state: str, width: int = 0) -> str:
    return click.style(
        state.ljust(width), fg="green" if state == "InService" else "yellow" if state in UPDATING else "red"
    )
