"""Works out the steps from a part's autoscaling to the one that is wanted. Every command changes it through here."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.change.portable import portable
from steadyserve_cli.operate.change.removals import document
from steadyserve_cli.operate.change.steps import Change, Step
from steadyserve_cli.operate.change.target_writer import TargetWriter
from steadyserve_cli.operate.diagnosis import diagnose_scaling, two_controllers
from steadyserve_cli.operate.model import wording
from steadyserve_cli.operate.model.parts import SUSPENSIONS, Endpoint, Part, Scaling
from steadyserve_cli.operate.model.waking import wake_alarm_name
from steadyserve_control import operations

# These repeat what the operator has just asked for.
_NOT_NEWS = ("paused",)


class Planner:
    """Adds the steps for one part to a change."""

    def __init__(self, account: Account, endpoint: Endpoint, part: Part, change: Change) -> None:
        self._account, self._endpoint, self._part, self._change = account, endpoint, part, change
        self._writer = TargetWriter(account, part)
        self._before = part.scaling and portable(account, part.scaling)

    def set_scaling(self, wanted: Scaling | None) -> None:
        """Plan whatever differs. `None` deregisters the target."""
        steps_before = len(self._change.steps)
        if wanted is not None:
            self._move_to(portable(self._account, wanted))
        elif self._before is not None:
            self._delete_all_but(Scaling(0, 0))
            self._remember_scaling()
            description = f"deregister the target (bounds {_bounds(self._before)})"
            self._add(description, self._writer.delete, "deregister_scalable_target")
        if len(self._change.steps) > steps_before:
            self.warn_of_stack(deregisters=wanted is None)
            for finding in diagnose_scaling(replace(self._part, scaling=wanted)):
                if finding.code not in _NOT_NEWS:
                    self._change.warn(f"{finding.part}: {finding.message}")

    def set_paused(self, paused: bool, *, remember: bool = False, tables: list[str] | None = None) -> None:
        """Plan to pause or resume the part's controllers: all of them, or those with one of `tables`."""
        verb, switch = ("pause", operations.pause) if paused else ("resume", operations.resume)
        controllers = self._part.controllers
        # A lone controller may have been deployed again, with another table.
        chosen = [each for each in controllers if tables is None or each.table in tables or len(controllers) == 1]
        for workload in chosen:
            if workload.paused != paused:
                self._add(
                    f"{verb} {wording.controller_name(self._part, workload)}", switch, self._account.session, workload
                )
                if remember:
                    self._saved()["resume_controller"] = True
                    self._saved().setdefault("resume_tables", []).append(workload.table)
        if not paused and sum(not each.observe_only for each in chosen) > 1:
            self._change.warn(f"{self._part.label}: {two_controllers(self._part)}")

    def warn_of_stack(self, *, deregisters: bool = False) -> None:
        owner = self._part.scaling and self._part.scaling.stack
        if owner and deregisters:
            self._change.warn(
                f"the CloudFormation stack {owner} owns this autoscaling. A deploy will not bring it back, and may "
                "fail without it: restore it before the next deploy, or remove it from the app"
            )
        elif owner or self._endpoint.stack:
            self._change.warn(
                f"the CloudFormation stack {owner or self._endpoint.stack} owns "
                f"{'this autoscaling' if owner else 'the endpoint'}. A deploy may undo this change or collide "
                "with it: make a lasting change in the app"
            )

    def _move_to(self, wanted: Scaling) -> None:
        if self._before is None:
            self._register(wanted)
        self._delete_all_but(wanted)
        for policy in wanted.policies:
            self._put_policy(policy, wanted.alarms.get(policy["PolicyName"], []))
        for schedule in wanted.schedules:
            if self._before is None or schedule not in self._before.schedules:
                description = (
                    f"put the schedule {schedule['ScheduledActionName']}: {wording.schedule_in_words(schedule)}"
                )
                self._add(description, self._writer.put, "put_scheduled_action", schedule)
        # Last, so that a minimum of 0 applies only once the policy that wakes it exists.
        if self._before is not None:
            self._update_target(self._before, wanted)

    def _register(self, wanted: Scaling) -> None:
        if self._endpoint.status != "InService" or self._part.status != "InService":
            state = self._part.status if self._endpoint.status == "InService" else self._endpoint.status
            raise ValueError(
                f"{self._part.label} is {state}, and can be registered only in service; "
                f"`steadyserve wait {self._endpoint.name}` returns then"
            )
        paused = f", paused: {wording.suspensions(wanted.suspended)}" if wanted.suspended else ""
        description = f"register the target with bounds {_bounds(wanted)}{paused}{self._effect(wanted)}"
        self._set_target(description, _limits(wanted) | (_suspended(wanted) if wanted.suspended else {}))

    def _update_target(self, before: Scaling, wanted: Scaling) -> None:
        if _bounds(before) != _bounds(wanted):
            description = f"change the bounds from {_bounds(before)} to {_bounds(wanted)}{self._effect(wanted)}"
            self._set_target(description, _limits(wanted))
        paused = [flag for flag in wanted.suspended if flag not in before.suspended]
        resumed = [flag for flag in before.suspended if flag not in wanted.suspended]
        if words := [
            f"{verb} {wording.suspensions(flags)}" for verb, flags in (("pause", paused), ("resume", resumed)) if flags
        ]:
            # Without the bounds, which a schedule may have moved since they were read.
            self._set_target("; ".join(words), _suspended(wanted))

    def _set_target(self, description: str, arguments: Json) -> None:
        self._add(description, self._writer.put, "register_scalable_target", arguments)

    def _effect(self, wanted: Scaling) -> str:
        count = self._part.desired
        if count is None or wanted.min_capacity <= count <= wanted.max_capacity:
            return ""
        moved = min(max(count, wanted.min_capacity), wanted.max_capacity)
        return f", which takes it from {count} to {self._part.count(moved)} at once"

    def _put_policy(self, policy: Json, alarms: list[Json]) -> None:
        name = policy["PolicyName"]
        words = wording.policy_in_words(policy, self._part, alarms)
        description = f"add the policy {name}: {words}"
        if self._before and (old := _named(self._before.policies, "PolicyName").get(name)):
            old_alarms = self._before.alarms.get(name, [])
            if old == policy and all(self._is_attached(alarm, old_alarms) for alarm in alarms):
                return
            old_words = wording.policy_in_words(old, self._part, old_alarms)
            description = f"change the policy {name} {wording.difference(old_words, words)}"
        self._add(description, self._writer.put_policy, policy, alarms)

    def _is_attached(self, alarm: Json, attached: list[Json]) -> bool:
        """Somebody else's alarm is left as it is. Our own must also be as we wrote it."""
        live = _named(attached, "AlarmName").get(alarm["AlarmName"])
        return live is not None and (alarm["AlarmName"] != wake_alarm_name(self._part) or alarm.items() <= live.items())

    def _delete_all_but(self, wanted: Scaling) -> None:
        before = self._before or Scaling(0, 0)
        for name, policy in _named(before.policies, "PolicyName").items():
            if name not in _named(wanted.policies, "PolicyName"):
                self._remember_scaling()
                alarms = before.alarms.get(name, [])
                description = f"delete the policy {name}: {wording.policy_in_words(policy, self._part, alarms)}"
                self._add(description, self._writer.delete_policy, name, alarms)
        for name, schedule in _named(before.schedules, "ScheduledActionName").items():
            if name not in _named(wanted.schedules, "ScheduledActionName"):
                self._remember_scaling()
                delete = partial(self._writer.delete, "delete_scheduled_action", ScheduledActionName=name)
                self._add(f"delete the schedule {name}: {wording.schedule_in_words(schedule)}", delete)

    def _remember_scaling(self) -> None:
        if self._before:
            self._saved()["scaling"] = {
                name: value for name, value in asdict(self._before).items() if value or value == 0
            }

    def _saved(self) -> Json:
        if self._change.removed is None:
            self._change.removed = document(self._endpoint.name, {})
        saved: Json = self._change.removed["parts"].setdefault(self._part.key, {})
        return saved

    def _add(self, description: str, action: Callable[..., object], *arguments: object) -> None:
        self._change.steps.append(Step(self._part.label, description, lambda progress: action(*arguments)))


def _bounds(scaling: Scaling) -> str:
    return f"{scaling.min_capacity}-{scaling.max_capacity}"


def _limits(scaling: Scaling) -> Json:
    return {"MinCapacity": scaling.min_capacity, "MaxCapacity": scaling.max_capacity}


def _suspended(scaling: Scaling) -> Json:
    return {"SuspendedState": {flag: flag in scaling.suspended for flag in SUSPENSIONS}}


def _named(items: list[Json], key: str) -> dict[str, Json]:
    return {item[key]: item for item in items}
