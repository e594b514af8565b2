"""The calls that take one part's scalable target from what it is to what is wanted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from steadyserve_cli.operate.account import AUTOSCALING, Account, Json, ignoring
from steadyserve_cli.operate.change.portable import THIS_POLICY, alarm_arguments, by_name, with_action
from steadyserve_cli.operate.model.parts import ACTION_LISTS, SUSPENSIONS, Part, Scaling
from steadyserve_cli.operate.model.waking import wake_alarm_name
from steadyserve_cli.operate.model.wording import difference, policy_in_words, schedule_in_words, suspensions
from steadyserve_cli.operate.polling import Deadline

_CONSISTENT_WITHIN_S = 20
_NOT_FOUND = "ObjectNotFoundException"
_REGISTER = "register_scalable_target"

Planned = tuple[str, Callable[[], object]]
"""A step in words, and the calls that take it."""


@dataclass(frozen=True)
class Target:
    """`before` and `wanted` are portable, and empty where there is no target. Planning calls nothing."""

    account: Account
    part: Part
    before: Scaling
    wanted: Scaling

    def registration(self) -> Planned:
        paused = f", paused: {suspensions(self.wanted.suspended)}" if self.wanted.suspended else ""
        words = f"register the target with bounds {_bounds(self.wanted)}{paused}{self._effect()}"
        return words, partial(self._put, _REGISTER, _limits(self.wanted) | (_suspended(self.wanted) if paused else {}))

    def deregistration(self) -> Planned:
        words = f"deregister the target (bounds {_bounds(self.before)})"
        return words, partial(self._delete, "deregister_scalable_target")

    def updates(self) -> Iterator[Planned]:
        before, wanted = self.before, self.wanted
        if _bounds(before) != _bounds(wanted):
            words = f"change the bounds from {_bounds(before)} to {_bounds(wanted)}{self._effect()}"
            yield words, partial(self._put, _REGISTER, _limits(wanted))
        switched = {
            "pause": [flag for flag in wanted.suspended if flag not in before.suspended],
            "resume": [flag for flag in before.suspended if flag not in wanted.suspended],
        }
        if words := "; ".join(f"{verb} {suspensions(flags)}" for verb, flags in switched.items() if flags):
            # Without the bounds, which a schedule may have moved since they were read.
            yield words, partial(self._put, _REGISTER, _suspended(wanted))

    def deletions(self) -> Iterator[Planned]:
        for name, policy in by_name("PolicyName", self.before.policies).items():
            if name not in by_name("PolicyName", self.wanted.policies):
                alarms = self.before.alarms.get(name, [])
                words = f"delete the policy {name}: {policy_in_words(policy, self.part, alarms)}"
                yield words, partial(self._delete_policy, name, alarms)
        for name, schedule in by_name("ScheduledActionName", self.before.schedules).items():
            if name not in by_name("ScheduledActionName", self.wanted.schedules):
                words = f"delete the schedule {name}: {schedule_in_words(schedule)}"
                yield words, partial(self._delete, "delete_scheduled_action", ScheduledActionName=name)

    def additions(self) -> Iterator[Planned]:
        for policy in self.wanted.policies:
            name = policy["PolicyName"]
            alarms, old_alarms = self.wanted.alarms.get(name, []), self.before.alarms.get(name, [])
            words, put = policy_in_words(policy, self.part, alarms), partial(self._put_policy, policy, alarms)
            if not (old := by_name("PolicyName", self.before.policies).get(name)):
                yield f"add the policy {name}: {words}", put
            elif old != policy or not all(self._is_attached(alarm, old_alarms) for alarm in alarms):
                yield f"change the policy {name} {difference(policy_in_words(old, self.part, old_alarms), words)}", put
        for schedule in self.wanted.schedules:
            if schedule not in self.before.schedules:
                words = f"put the schedule {schedule['ScheduledActionName']}: {schedule_in_words(schedule)}"
                yield words, partial(self._put, "put_scheduled_action", schedule)

    def _effect(self) -> str:
        count = self.part.desired
        moved = count if count is None else min(max(count, self.wanted.min_capacity), self.wanted.max_capacity)
        return "" if moved == count else f", which takes it from {count} to {self.part.count(moved)} at once"

    def _is_attached(self, alarm: Json, attached: list[Json]) -> bool:
        """Somebody else's alarm is left as it is. Our own must also be as we wrote it."""
        live = by_name("AlarmName", attached).get(alarm["AlarmName"])
        return live is not None and (alarm["AlarmName"] != wake_alarm_name(self.part) or alarm.items() <= live.items())

    def _put_policy(self, policy: Json, alarms: list[Json]) -> None:
        arn = self._put("put_scaling_policy", policy)["PolicyARN"]
        for alarm in alarms:
            self._attach(with_action(alarm, THIS_POLICY, arn), arn)

    def _delete_policy(self, name: str, alarms: list[Json]) -> None:
        self._delete("delete_scaling_policy", PolicyName=name)
        if (own := wake_alarm_name(self.part)) in by_name("AlarmName", alarms):
            self.account.client("cloudwatch").delete_alarms(AlarmNames=[own])

    def _attach(self, alarm: Json, arn: str) -> None:
        """Deleting a step policy leaves its alarms without the action. They get it back, and keep later edits."""
        cloudwatch = self.account.client("cloudwatch")
        if alarm["AlarmName"] != wake_alarm_name(self.part):
            for live in cloudwatch.describe_alarms(AlarmNames=[alarm["AlarmName"]]).get("MetricAlarms", []):
                same_policy = arn[arn.index(":resource/") :]
                alarm = alarm_arguments(self.account, live) | {
                    key: [*(each for each in live.get(key, []) if not each.endswith(same_policy)), arn]
                    for key in ACTION_LISTS
                    if arn in alarm.get(key, [])
                }
        cloudwatch.put_metric_alarm(**alarm)

    def _put(self, operation: str, arguments: Json) -> Json:
        """A new target takes a moment to be seen by the other calls."""
        for _ in Deadline(_CONSISTENT_WITHIN_S).attempts(2):
            with ignoring(_NOT_FOUND):
                return self._call(operation, arguments)
        return self._call(operation, arguments)

    def _delete(self, operation: str, **arguments: str) -> None:
        with ignoring(_NOT_FOUND):
            self._call(operation, arguments)

    def _call(self, operation: str, arguments: Json) -> Json:
        return dict(getattr(self.account.client(AUTOSCALING), operation)(**arguments | self.part.target))


def _bounds(scaling: Scaling) -> str:
    return f"{scaling.min_capacity}-{scaling.max_capacity}"


def _limits(scaling: Scaling) -> Json:
    return {"MinCapacity": scaling.min_capacity, "MaxCapacity": scaling.max_capacity}


def _suspended(scaling: Scaling) -> Json:
    return {"SuspendedState": {flag: flag in scaling.suspended for flag in SUSPENSIONS}}
