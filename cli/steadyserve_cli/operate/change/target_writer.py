"""The calls that change one part's scalable target."""

from botocore.exceptions import ClientError

from steadyserve_cli.operate.account import AUTOSCALING, Account, Json, code_of
from steadyserve_cli.operate.change.portable import THIS_POLICY, alarm_arguments, with_action
from steadyserve_cli.operate.model.parts import ACTION_LISTS, SUSPENSIONS, Part, Scaling
from steadyserve_cli.operate.model.waking import wake_alarm_name
from steadyserve_cli.operate.polling import Deadline

_CONSISTENT_WITHIN_S = 20
_NOT_FOUND = "ObjectNotFoundException"


class TargetWriter:
    def __init__(self, account: Account, part: Part) -> None:
        self._account, self._part = account, part
        self._own_alarm = wake_alarm_name(part)

    def register(self, scaling: Scaling) -> None:
        paused = {"SuspendedState": _state(scaling.suspended)} if scaling.suspended else {}
        self._call("register_scalable_target", **_bounds(scaling), **paused)

    def set_bounds(self, scaling: Scaling) -> None:
        self._call("register_scalable_target", **_bounds(scaling))

    def set_suspended(self, flags: list[str]) -> None:
        # Without the bounds, which a schedule may have moved since they were read.
        self._call("register_scalable_target", SuspendedState=_state(flags))

    def deregister(self) -> None:
        self._delete("deregister_scalable_target")

    def put_policy(self, policy: Json, alarms: list[Json]) -> None:
        arn = self._put("put_scaling_policy", policy)["PolicyARN"]
        for alarm in alarms:
            self._attach(with_action(alarm, THIS_POLICY, arn), arn)

    def delete_policy(self, name: str, alarms: list[Json]) -> None:
        self._delete("delete_scaling_policy", PolicyName=name)
        if any(alarm["AlarmName"] == self._own_alarm for alarm in alarms):
            self._account.client("cloudwatch").delete_alarms(AlarmNames=[self._own_alarm])

    def put_schedule(self, schedule: Json) -> None:
        self._put("put_scheduled_action", schedule)

    def delete_schedule(self, name: str) -> None:
        self._delete("delete_scheduled_action", ScheduledActionName=name)

    def _attach(self, alarm: Json, arn: str) -> None:
        """Deleting a step policy leaves its alarms without the action. They get it back, and keep later edits."""
        cloudwatch = self._account.client("cloudwatch")
        if alarm["AlarmName"] != self._own_alarm:
            for live in cloudwatch.describe_alarms(AlarmNames=[alarm["AlarmName"]]).get("MetricAlarms", []):
                same_policy = arn[arn.index(":resource/") :]
                alarm = alarm_arguments(self._account, live) | {
                    key: [*(each for each in live.get(key, []) if not each.endswith(same_policy)), arn]
                    for key in ACTION_LISTS
                    if arn in alarm.get(key, [])
                }
        cloudwatch.put_metric_alarm(**alarm)

    def _put(self, operation: str, arguments: Json) -> Json:
        """A new target takes a moment to be seen by the other calls."""
        for _ in Deadline(_CONSISTENT_WITHIN_S).attempts(2):
            try:
                return self._call(operation, **arguments)
            except ClientError as error:
                if code_of(error) != _NOT_FOUND:
                    raise
                missing = error
        raise missing

    def _delete(self, operation: str, **arguments: str) -> None:
        try:
            self._call(operation, **arguments)
        except ClientError as error:
            if code_of(error) != _NOT_FOUND:
                raise

    def _call(self, operation: str, **arguments: object) -> Json:
        response: Json = getattr(self._account.client(AUTOSCALING), operation)(**arguments | self._part.target)
        return response


def _bounds(scaling: Scaling) -> Json:
    return {"MinCapacity": scaling.min_capacity, "MaxCapacity": scaling.max_capacity}


def _state(flags: list[str]) -> Json:
    return {flag: flag in flags for flag in SUSPENSIONS}
