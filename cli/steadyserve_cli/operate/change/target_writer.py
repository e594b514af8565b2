"""The calls that change one part's scalable target."""

from steadyserve_cli.operate.account import AUTOSCALING, Account, Json, ignoring
from steadyserve_cli.operate.change.portable import THIS_POLICY, alarm_arguments, with_action
from steadyserve_cli.operate.model.parts import ACTION_LISTS, Part
from steadyserve_cli.operate.model.waking import wake_alarm_name
from steadyserve_cli.operate.polling import Deadline

_CONSISTENT_WITHIN_S = 20
_NOT_FOUND = "ObjectNotFoundException"


class TargetWriter:
    def __init__(self, account: Account, part: Part) -> None:
        self._account, self._part = account, part
        self._own_alarm = wake_alarm_name(part)

    def put_policy(self, policy: Json, alarms: list[Json]) -> None:
        arn = self.put("put_scaling_policy", policy)["PolicyARN"]
        for alarm in alarms:
            self._attach(with_action(alarm, THIS_POLICY, arn), arn)

    def delete_policy(self, name: str, alarms: list[Json]) -> None:
        self.delete("delete_scaling_policy", PolicyName=name)
        if any(alarm["AlarmName"] == self._own_alarm for alarm in alarms):
            self._account.client("cloudwatch").delete_alarms(AlarmNames=[self._own_alarm])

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

    def put(self, operation: str, arguments: Json) -> Json:
        """A new target takes a moment to be seen by the other calls."""
        for _ in Deadline(_CONSISTENT_WITHIN_S).attempts(2):
            with ignoring(_NOT_FOUND):
                return self._call(operation, arguments)
        return self._call(operation, arguments)

    def delete(self, operation: str, **arguments: str) -> None:
        with ignoring(_NOT_FOUND):
            self._call(operation, arguments)

    def _call(self, operation: str, arguments: Json) -> Json:
        return dict(getattr(self._account.client(AUTOSCALING), operation)(**arguments | self._part.target))
