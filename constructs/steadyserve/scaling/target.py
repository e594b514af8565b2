"""What Application Auto Scaling is told of a variant or component: its scalable target, policies and schedules."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from aws_cdk import aws_applicationautoscaling as appscaling
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.instances import has_accelerators
from steadyserve.scaling import tracking
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.kinds import NAMESPACE, Kind
from steadyserve_control.spec.signals import SIGNALS
from steadyserve_control.spec.tracking import Json, tracking_policy
from steadyserve_control.spec.waking import WAKE_ID, WAKE_RULES, wake_alarm, wake_policy

ScheduledAction = appscaling.CfnScalableTarget.ScheduledActionProperty
_WAKE_ALARM_ID = f"{WAKE_ID}Alarm"
_OWN_IDS = ("Resource", "Reference", WAKE_ID, _WAKE_ALARM_ID)
_MAX_POLICIES = 50
_MAX_SCHEDULES = 200


class Target:
    """Creates Application Auto Scaling's resources in `scope`, unless it is not `enabled` or has given way.

    Attributes:
        never_zero: The methods that were called to track what an idle replica still uses.
        watched: Whether a policy watches. Its bounds alone must then not move the fleet, so they make no target.
    """

    def __init__(self, scope: Construct, subject: ScalingSubject, bounds: tuple[float, float], enabled: bool) -> None:
        self._scope, self._subject, self._bounds, self._enabled = scope, subject, bounds, enabled
        self.never_zero: list[str] = []
        self._policies: list[str] = []
        self._tracked: dict[str, str] = {}
        self._schedules: dict[str, ScheduledAction] = {}
        self._gave_way = self.watched = False
        self._resource: appscaling.CfnScalableTarget | None = None

    @property
    def is_only_watched(self) -> bool:
        return self.watched and self._enabled and not (self._policies or self._schedules)

    @property
    def resource(self) -> appscaling.CfnScalableTarget | None:
        """It is created when it is first needed, since `scale_with` wants none."""
        if self._resource is None and self._enabled and not self._gave_way and not self.is_only_watched:
            subject = self._subject
            # Without a role, AWS uses its service-linked one, and creates that on first use.
            self._resource = appscaling.CfnScalableTarget(
                self._scope,
                "Resource",
                service_namespace=NAMESPACE,
                scalable_dimension=subject.kind.facts.dimension,
                resource_id=subject.kind.resource_id(subject.endpoint_name, subject.name),
                min_capacity=self._bounds[0],
                max_capacity=self._bounds[1],
            )
            if subject.resource:
                self._resource.add_resource_dependency(subject.resource)
        return self._resource

    def check_can_give_way(self) -> None:
        """Raise `ValueError` unless the controller would be the only writer."""
        if others := [*self._policies, *self._schedules]:
            raise ValueError(
                f"{self._scope.node.path} already scales on {others[0]!r}, and the Lambda and Application Auto Scaling "
                "would undo each other; keep the scale_on_* calls, or scale_with and schedule_minimum, or give "
                "scale_with observe_only=True"
            )
        if not self._enabled:
            raise ValueError("enabled=False has no use with scale_with, which blocks no update; remove it")

    def give_way(self) -> None:
        """Leave the scaling to the controller, and refuse any policy or schedule from here on."""
        if self._resource:  # Only reading `resource` can have created it.
            self._scope.node.try_remove_child("Resource")
        self._gave_way, self._resource = True, None

    def refuse_beside_lambda(self, what: str, fix: str = "keep only one of them") -> None:
        if self._gave_way:
            raise ValueError(f"{self._scope.node.path} is scaled by the Lambda, and {what} would fight it; {fix}")

    def track(self, id: str, metric: Json, target: float, options: Mapping[str, Any]) -> None:
        policy = tracking_policy(id, {"TargetValue": target, **metric, **tracking.settings(options)})
        if earlier := self._tracked.get(repr(metric)):
            raise ValueError(f"{earlier!r} already tracks this metric, and AWS allows one policy for each; keep one")
        self._check_policy(id)
        self._policies.append(id)
        if self.resource:
            appscaling.CfnScalingPolicy(self._scope, id, scaling_target_id=self._id, **_as_keywords(policy))
        self._tracked[repr(metric)] = id

    def step(self, id: str, **props: Any) -> None:
        """Add the CDK's `StepScalingPolicy`, which makes one policy for each direction."""
        self._check_policy(id, count=2)
        self._policies += [id, id]
        if self.resource:
            appscaling.StepScalingPolicy(self._scope, id, scaling_target=self._for_cdk_policies, **props)

    def schedule(self, action: ScheduledAction) -> None:
        id = action.scheduled_action_name
        self.refuse_beside_lambda(f"the schedule {id!r}", "use schedule_minimum")
        if id in self._schedules or len(self._schedules) == _MAX_SCHEDULES:
            raise ValueError(f"cannot add the schedule {id!r}; give each its own id, and at most {_MAX_SCHEDULES}")
        self._schedules[id] = action

    def finish(self, minima: Sequence[float]) -> None:
        """Add what depends on all the calls. `minima` holds each lower bound that can come to apply."""
        if self.is_only_watched:
            self.give_way()
        if self.resource is None:
            return
        if self._schedules:
            self.resource.scheduled_actions = list(self._schedules.values())
        if self._subject.kind in WAKE_RULES and any(least == 0 or is_token(least) for least in minima):
            self._wake_from_zero()
        self._warn_of_gaps(reaches_zero=0 in minima)

    @cached_property
    def _id(self) -> str:
        assert self.resource
        return self.resource.ref

    @cached_property
    def _for_cdk_policies(self) -> appscaling.IScalableTarget:
        """Given the L1 resource itself, the CDK's step policy keeps only a third of its id, and cannot deploy."""
        return appscaling.ScalableTarget.from_scalable_target_attributes(
            self._scope,
            "Reference",
            scalable_target_id=self._id,
            scalable_dimension=self._subject.kind.facts.dimension,
            service_namespace=NAMESPACE,
        )

    def _check_policy(self, id: str, count: int = 1) -> None:
        self.refuse_beside_lambda(f"the policy {id!r}")
        if not re.fullmatch(r"[ -~]{1,200}", id) or id in (*self._policies, *_OWN_IDS):
            raise ValueError(f"a policy's id is {id!r}; give each its own, of up to 200 plain characters")
        if len(self._policies) + count > _MAX_POLICIES:
            raise ValueError(f"the policy {id!r} is one too many; AWS allows {_MAX_POLICIES} on a target")

    def _wake_from_zero(self) -> None:
        """Add one replica for the first request. Tracking alone waits for a full target, or sees no data at all."""
        subject = self._subject
        policy = appscaling.CfnScalingPolicy(
            self._scope, WAKE_ID, scaling_target_id=self._id, **_as_keywords(wake_policy(subject.kind))
        )
        cloudwatch.CfnAlarm(
            self._scope,
            _WAKE_ALARM_ID,
            alarm_description="A request arrived while nothing was running. This adds capacity; no one need act.",
            alarm_actions=[policy.ref],
            **_as_keywords(wake_alarm(subject.kind, subject.endpoint_name, subject.name)),
        )

    def _warn_of_gaps(self, *, reaches_zero: bool) -> None:
        scope, usual = self._scope, _usual_way(self._subject.kind)
        if not self._policies and not self._schedules and self._bounds[0] != self._bounds[1]:
            warn(scope, "noPolicy", f"auto_scale sets bounds, but no policy follows the load; call {usual}")
        only_cpus = any(each.family and not has_accelerators(each) for each in self._subject.pool)
        if self._policies == [SIGNALS["concurrency"].policy_id] and only_cpus:
            warn(
                scope,
                "concurrencyOnCpu",
                "The metric behind scale_on_concurrency is reported to exist on accelerator types only, and without "
                "it nothing would scale. Check for it in CloudWatch, or use scale_on_invocations or scale_on_cpu.",
            )
        if self.never_zero and reaches_zero:
            warn(
                scope,
                "utilisationNeverZero",
                f"The minimum is 0, but what {self.never_zero[0]} tracks stays above 0 on an idle replica, so the "
                f"last one may never stop; use only {usual}.",
            )
        if len(self._schedules) == 1:
            (id,) = self._schedules
            warn(scope, "oneWaySchedule", f"{id!r} moves the bounds, and no schedule moves them back")


def unsuitable(method: str, kind: Kind) -> ValueError:
    return ValueError(f"{method} cannot scale {kind.label}; use {_usual_way(kind)}")


def _usual_way(kind: Kind) -> str:
    """The methods that follow a kind's requests, rather than the use of its hardware."""
    metrics = {name: signal.tracked_metric(kind) for name, signal in SIGNALS.items()}
    return " or ".join(f"scale_on_{name}" for name, metric in metrics.items() if metric and metric.full != 100)


def _as_keywords(properties: dict[str, Any]) -> dict[str, Any]:
    """CloudFormation's properties as the CDK takes them: keywords in snake case, and camel case within."""

    def inner(value: Any) -> Any:
        if isinstance(value, dict):
            return {key[0].lower() + key[1:]: inner(item) for key, item in value.items() if item is not None}
        return list(map(inner, value)) if isinstance(value, list) else value

    return {re.sub("(?<=.)(?=[A-Z])", "_", key).lower(): inner(value) for key, value in properties.items()}
