"""What `monitor()` creates: a dashboard, alarms and failure events to a topic, and a retention for the logs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, cast

from aws_cdk import Annotations, CfnResource, Duration
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import check_type, seconds_of
from steadyserve.monitoring import dashboard
from steadyserve.monitoring.capacity import at_maximum
from steadyserve.monitoring.container_logs import keep_logs
from steadyserve.monitoring.failures import watch_failures
from steadyserve.monitoring.health import Health
from steadyserve.monitoring.metrics import metric_of
from steadyserve.monitoring.notifications import Notifier, check_topic
from steadyserve.monitoring.unit import WatchedUnit
from steadyserve.options import explain_keywords
from steadyserve.services import cloudwatch, logs, sns
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import check_number, is_token
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import Measure

_EXPIRY_S = 6 * 3600


class MonitoringOptions(TypedDict, total=False):
    """The keywords that `monitor()` had in release 0.1, for a program that passes them on."""

    topic: sns.ITopic | None
    error_percent: float
    latency: Duration | None
    at_maximum_for: Duration | None
    log_retention: logs.RetentionDays


@dataclass
class _Watch:
    """The alarms of one variant or component. `maximum` is what its alarm on the maximum was made for."""

    scope: Construct
    alarms: list[cloudwatch.Alarm]
    maximum: object = None


class Monitoring(Construct):
    """Watches one endpoint. `BaseEndpoint.monitor` creates it, and describes the arguments.

    Attributes:
        dashboard: Two rows for each variant or component.
        topic: Subscribe to this to hear of alarms, rollbacks and failures.
    """

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        units: Sequence[WatchedUnit],
        topic: sns.ITopic | None = None,
        error_percent: float | None = 1,
        rejected_percent: float | None = None,
        stream_error_percent: float | Literal["auto"] | None = "auto",
        latency: Duration | None = None,
        first_chunk_latency: Duration | None = None,
        at_maximum_for: Duration | Literal["auto"] | None = "auto",
        oldest_request: Duration | Literal["auto"] | None = "auto",
        failed_requests: float | None = 1,
        controller_alarms: bool = True,
        log_retention: logs.RetentionDays | Literal["auto"] | None = "auto",
        failure_events: bool = True,
        execution_roles: Sequence[iam.IRole] = (),
    ) -> None:
        check_topic(scope, topic)
        self._health = Health(
            error_percent=error_percent,
            rejected_percent=rejected_percent,
            stream_error_percent=stream_error_percent,
            latency=latency,
            first_chunk_latency=first_chunk_latency,
        )
        for unit in units:
            self._health.check(unit.subject.kind)
        self._at_maximum_minutes = _minutes("at_maximum_for", at_maximum_for, auto=15, longest_s=86_400)
        self._oldest_minutes = _minutes("oldest_request", oldest_request, auto=180, longest_s=_EXPIRY_S - 60)
        if failed_requests is not None:
            check_number("failed_requests", failed_requests, at_least=1, whole=True)
        for argument, value in (("controller_alarms", controller_alarms), ("failure_events", failure_events)):
            if not isinstance(value, bool):
                raise ValueError(f"{argument} is {value!r}; give True or False")
        if log_retention != "auto":
            check_type("log_retention", log_retention, logs.RetentionDays, "a logs.RetentionDays, or None")
        super().__init__(scope, id)
        self._units, self._log_retention = units, log_retention
        self._failed_requests, self._controller_alarms = failed_requests, controller_alarms
        self._failure_events = failure_events
        self._execution_roles = execution_roles
        self._notifier = Notifier(self, topic)
        self.topic = self._notifier.topic
        self.dashboard = cloudwatch.Dashboard(self, "Dashboard")
        self._graphs = cloudwatch.Column()  # Holds their place above the widgets that the user adds.
        self.dashboard.add_widgets(cast(cloudwatch.IWidget, self._graphs))
        self._watches: dict[WatchedUnit, _Watch] = {}
        for unit in units:
            self._watch(unit)
        StackState.of(self).at_synth(self._render)

    @property
    def alarms(self) -> list[cloudwatch.Alarm]:
        """All that go to the topic, the controller's included. Read it after the scaling that it should cover."""
        found = []
        for unit in self._units:
            watch = self._watches.get(unit) or self._watch(unit)
            self._watch_maximum(unit, watch)
            found += watch.alarms
            if self._controller_alarms and unit.scaling and unit.scaling.workload:
                found += self._notifier.alarms_of(unit.scaling.workload.controller)
        return list(dict.fromkeys(found))

    def _render(self) -> None:
        if not self._units:
            Annotations.of(self).add_error("There is nothing to monitor; call add_component, or remove monitor()")
            return
        for unit in self._units:
            for row in dashboard.rows(unit, streams=self._health.watches_streams):
                self._graphs.add_widget(cast(cloudwatch.IWidget, cloudwatch.Row(*row)))
        if alarms := self.alarms:
            self._graphs.add_widget(cloudwatch.AlarmStatusWidget(title="Alarms", alarms=alarms, width=24))
        subjects = {watch.scope: unit.subject for unit, watch in self._watches.items()}
        keep_logs(self, subjects, self._log_retention, self._execution_roles)
        if self._failure_events:
            parts = [self.node.scopes[-2].node.default_child, *(unit.subject.resource for unit in self._units)]
            resources = [each for each in parts if isinstance(each, CfnResource)]
            watch_failures(self, self._notifier, self._units[0].subject, resources)

    def _watch(self, unit: WatchedUnit) -> _Watch:
        """Add all that does not depend on scaling."""
        subject = unit.subject
        scope = Construct(self, f"Of{_id_of(unit)}")
        alarms = [limit.create_alarm(scope, id) for id, limit in self._health.limits(subject).items()]
        if subject.kind is Kind.ASYNC and (minutes := self._oldest_minutes):
            age = metric_of(subject, Measure.OLDEST_REQUEST)
            description = f"A request has waited {minutes / 60:.3g} hours, and expires after {_EXPIRY_S // 3600}."
            alarms.append(_lasting(scope, "OldRequest", age, minutes * 60, 1, description))
        if subject.kind is Kind.ASYNC and (count := self._failed_requests):
            failures = metric_of(subject, Measure.ASYNC_FAILURES)
            alarms.append(
                _lasting(scope, "Failures", failures, count, 1, "A request failed; see the failure location.")
            )
        self._watches[unit] = _Watch(scope, list(map(self._notifier.notify, alarms)))
        return self._watches[unit]

    def _watch_maximum(self, unit: WatchedUnit, watch: _Watch) -> None:
        if unit.scaling:
            unit.scaling.monitored = True
        minutes = self._at_maximum_minutes
        limit = at_maximum(unit.subject, unit.scaling) if minutes else None
        maximum = (type(limit[0]), limit[1]) if limit else None
        if watch.maximum not in (None, maximum):
            raise ValueError(
                f"{self.node.path}.alarms was read before the scaling of {unit.subject.name!r} was complete, "
                "so its alarm on the maximum would be wrong; read alarms after scale_with and any schedules"
            )
        if minutes and limit and watch.maximum is None:
            watch.maximum = maximum
            description = f"At maximum capacity for {minutes} minutes: the limit may be too low."
            watch.alarms.append(self._notifier.notify(_lasting(watch.scope, "AtMaximum", *limit, minutes, description)))


def _minutes(argument: str, duration: Duration | Literal["auto"] | None, *, auto: int, longest_s: int) -> int | None:
    if duration is None:
        return None
    if duration == "auto":
        return auto
    seconds = seconds_of(argument, duration, 60, longest_s)
    if is_token(seconds) or seconds % 60:
        raise ValueError(f"{argument} is {duration.to_human_string()}; give a whole number of minutes, and no token")
    return int(seconds // 60)


def _id_of(unit: WatchedUnit) -> str:
    if unit.subject.component_name:
        return unit.scope.node.id
    return "Variant" if is_token(unit.subject.name) else unit.subject.name


def _lasting(
    scope: Construct, id: str, metric: cloudwatch.IMetric, threshold: float, minutes: float, description: str
) -> cloudwatch.Alarm:
    return cloudwatch.Alarm(
        scope,
        id,
        alarm_description=description,
        metric=metric,
        threshold=threshold,
        evaluation_periods=minutes,
        treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
    )
