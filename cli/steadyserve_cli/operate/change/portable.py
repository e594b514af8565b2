"""Policies, alarms and schedules as the arguments that would create them again, without AWS's ids and state."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.model.parts import ACTION_LISTS, Scaling

# A policy that is created again gets a new ARN, so this stands for it among an alarm's actions.
THIS_POLICY = "policy"


def portable(account: Account, scaling: Scaling) -> Scaling:
    arns = {policy["PolicyName"]: policy.get("PolicyARN") for policy in scaling.policies}
    return Scaling(
        min_capacity=scaling.min_capacity,
        max_capacity=scaling.max_capacity,
        suspended=scaling.suspended,
        policies=[_without(policy, "PolicyARN", "Alarms") for policy in scaling.policies],
        schedules=[_without(schedule, "ScheduledActionARN") for schedule in scaling.schedules],
        alarms={
            name: [with_action(alarm_arguments(account, alarm), arns[name], THIS_POLICY) for alarm in alarms]
            for name, alarms in scaling.alarms.items()
            if name in arns
        },
    )


def alarm_arguments(account: Account, alarm: Json) -> Json:
    accepted = account.client("cloudwatch").meta.service_model.operation_model("PutMetricAlarm").input_shape.members
    return {name: value for name, value in alarm.items() if name in accepted and value != []}


def with_action(alarm: Json, old: str | None, new: str) -> Json:
    return alarm | {key: [new if each == old else each for each in alarm[key]] for key in ACTION_LISTS if key in alarm}


def by_name(key: str, items: list[Json]) -> dict[str, Json]:
    """Of two with one name, the later takes the earlier's place."""
    return {item[key]: item for item in items}


def is_over(schedule: Json) -> bool:
    ends = [datetime.fromisoformat(schedule["EndTime"])] if "EndTime" in schedule else []
    if schedule["Schedule"].startswith("at("):
        zone = ZoneInfo(schedule["Timezone"]) if "Timezone" in schedule else UTC
        ends.append(datetime.fromisoformat(schedule["Schedule"][3:-1]).replace(tzinfo=zone))
    return any(end < datetime.now(UTC) for end in ends)


def _without(item: Json, *names: str) -> Json:
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in item.items()
        if name not in names
    }
