"""`status`: everything about an endpoint's capacity, in one read."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from boto3 import Session

from steadyserve_cli.operate.account import AUTOSCALING, Account, Json
from steadyserve_cli.operate.diagnosis import Finding, diagnose
from steadyserve_cli.operate.endpoints.autoscalers import read_set_up
from steadyserve_cli.operate.endpoints.containers import with_containers
from steadyserve_cli.operate.endpoints.idleness import idle_findings
from steadyserve_cli.operate.endpoints.logs import log_groups
from steadyserve_cli.operate.model.parts import Endpoint, Part, Resize
from steadyserve_cli.operate.model.selection import named_or_all
from steadyserve_cli.operate.model.wording import controller_name, count_ordered
from steadyserve_cli.operate.timeline.events import at
from steadyserve_control.spec.checks import check_count


@dataclass(frozen=True)
class Status:
    """`unread` says what AWS would not tell, and so what `findings` may lack."""

    endpoint: Endpoint
    findings: list[Finding]
    unread: list[str]


def status(
    session: Session, endpoint: str, *, variant: str | None = None, component: str | None = None, activities: int = 5
) -> Status:
    """Return an endpoint's counts, bounds, policies and controller state, and what is wrong with them.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        variant: Report on this variant only.
        component: Report on this inference component only.
        activities: How many of the latest scaling activities to fetch for each scalable target.
    """
    check_count("activities", activities, at_least=0)
    account = Account(session)
    found = read_set_up(account, endpoint, component, partial=True)
    parts = []
    for part in named_or_all(found, variant, component):
        part = with_containers(account, part)
        if part.scaling and activities:
            with account.optional("the scaling activity"):
                part = replace(part, activities=_latest_activities(account, part, activities))
        last_resize = max(_resizes(part), key=lambda resize: resize.time, default=None)
        parts.append(replace(part, last_resize=last_resize, log_groups=log_groups(account, part)))
    found = replace(found, parts=parts)
    return Status(found, [*diagnose(found, time.time()), *idle_findings(account, found)], account.unread)


def _resizes(part: Part) -> Iterator[Resize]:
    for each in part.controllers:
        if last := each.last_resize:
            yield Resize(at(last["time"]), int(last["replicas"]), controller_name(part, each), int(last["previous"]))
    for activity in part.activities:
        if activity["StatusCode"] != "Failed" and (count := count_ordered(activity)) is not None:
            _, triggered, policy = activity["Cause"].partition(" triggered policy ")
            by = f"the policy {policy}" if triggered else "Application Auto Scaling"
            yield Resize(activity["StartTime"], count, by)


def _latest_activities(account: Account, part: Part, limit: int) -> list[Json]:
    arguments = part.target | {"PaginationConfig": {"MaxItems": limit, "PageSize": min(limit, 50)}}
    found = account.every(AUTOSCALING, "describe_scaling_activities", "ScalingActivities", **arguments)
    return sorted(found, key=lambda activity: activity["StartTime"], reverse=True)
