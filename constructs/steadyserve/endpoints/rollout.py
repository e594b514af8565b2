"""How an update replaces a fleet."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from aws_cdk import Duration
from aws_cdk.aws_sagemaker import CfnEndpoint, CfnInferenceComponent

from steadyserve.checks import seconds_or
from steadyserve_control.spec.checks import check_number, is_token

_BAKE_S = 300
_LONGEST_S = 28_800
_LEAST_PERCENT = {"CANARY": 1, "LINEAR": 10, "ROLLING": 5}


@dataclass(frozen=True)
class Rollout:
    """A way to update. Build one with `all_at_once`, `canary`, `linear` or `rolling`.

    In each, `bake` is how long a step is watched before the next (5 minutes by default, an hour at most),
    `keep_old` how long the old fleet stays after the last, and `timeout` the limit for the whole update.
    """

    style: str
    percent: float | None
    bake_s: float
    keep_old_s: float | None
    timeout_s: float | None

    @staticmethod
    def all_at_once(
        *, bake: Duration | None = None, keep_old: Duration | None = None, timeout: Duration | None = None
    ) -> Rollout:
        """Start a whole new fleet, and move all traffic to it."""
        return _checked("ALL_AT_ONCE", None, bake, keep_old, timeout)

    @staticmethod
    def canary(
        *,
        percent: float = 10,
        bake: Duration | None = None,
        keep_old: Duration | None = None,
        timeout: Duration | None = None,
    ) -> Rollout:
        """Start a whole new fleet, try up to 50% of it, and then move the rest."""
        return _checked("CANARY", percent, bake, keep_old, timeout)

    @staticmethod
    def linear(
        *,
        percent: float = 25,
        bake: Duration | None = None,
        keep_old: Duration | None = None,
        timeout: Duration | None = None,
    ) -> Rollout:
        """Start a whole new fleet, and move traffic to it in steps of 10% to 50%."""
        return _checked("LINEAR", percent, bake, keep_old, timeout)

    @staticmethod
    def rolling(*, percent: float = 25, bake: Duration | None = None, timeout: Duration | None = None) -> Rollout:
        """Replace 5% to 50% of the fleet at a time, which needs quota for one batch rather than a second fleet."""
        return _checked("ROLLING", percent, bake, None, timeout)

    @property
    def is_rolling(self) -> bool:
        """Whether it replaces the fleet batch by batch, instead of starting a whole second one."""
        return self.style == "ROLLING"

    def for_endpoint(self, alarm_names: list[str]) -> CfnEndpoint.DeploymentConfigProperty:
        """Return an endpoint's deployment settings, which roll back on the named alarms."""
        size = None if self.percent is None else CfnEndpoint.CapacitySizeProperty(**self._size())
        alarms = [CfnEndpoint.AlarmProperty(alarm_name=name) for name in alarm_names]
        rollback = CfnEndpoint.AutoRollbackConfigProperty(alarms=alarms) if alarms else None
        if size and self.is_rolling:
            rolling = CfnEndpoint.RollingUpdatePolicyProperty(maximum_batch_size=size, **self._rolling_times())
            return CfnEndpoint.DeploymentConfigProperty(
                rolling_update_policy=rolling, auto_rollback_configuration=rollback
            )
        blue_green = CfnEndpoint.BlueGreenUpdatePolicyProperty(
            traffic_routing_configuration=CfnEndpoint.TrafficRoutingConfigProperty(
                type=self.style,
                canary_size=size if self.style == "CANARY" else None,
                linear_step_size=size if self.style == "LINEAR" else None,
                wait_interval_in_seconds=self.bake_s,
            ),
            termination_wait_in_seconds=self.keep_old_s,
            maximum_execution_timeout_in_seconds=self.timeout_s,
        )
        return CfnEndpoint.DeploymentConfigProperty(
            blue_green_update_policy=blue_green, auto_rollback_configuration=rollback
        )

    def for_component(self, alarm_names: list[str]) -> CfnInferenceComponent.InferenceComponentDeploymentConfigProperty:
        """Return a component's deployment settings, which roll back on the named alarms."""
        if not self.is_rolling:
            raise ValueError(f"rollout is {self.style.lower()}, which components do not offer; use Rollout.rolling()")
        component = CfnInferenceComponent
        alarms = [component.AlarmProperty(alarm_name=name) for name in alarm_names]
        return component.InferenceComponentDeploymentConfigProperty(
            rolling_update_policy=component.InferenceComponentRollingUpdatePolicyProperty(
                maximum_batch_size=component.InferenceComponentCapacitySizeProperty(**self._size()),
                **self._rolling_times(),
            ),
            auto_rollback_configuration=component.AutoRollbackConfigurationProperty(alarms=alarms) if alarms else None,
        )

    def _size(self) -> dict[str, Any]:
        return {"type": "CAPACITY_PERCENT", "value": self.percent}

    def _rolling_times(self) -> dict[str, Any]:
        return {"wait_interval_in_seconds": self.bake_s, "maximum_execution_timeout_in_seconds": self.timeout_s}


def _checked(
    style: str, percent: float | None, bake: Duration | None, keep_old: Duration | None, timeout: Duration | None
) -> Rollout:
    if style in _LEAST_PERCENT:
        check_number("percent", percent, at_least=_LEAST_PERCENT[style], at_most=50, whole=True)
    steps = 1
    if percent is not None:
        steps = 2 if style == "CANARY" or is_token(percent) else math.ceil(100 / percent)
    bake_s = seconds_or(_BAKE_S, "bake", bake, 0, 3600)
    keep_old_s = seconds_or(None, "keep_old", keep_old, 0, 3600)
    timeout_s = seconds_or(None, "timeout", timeout, 600, _LONGEST_S)
    if not any(map(is_token, (bake_s, keep_old_s, timeout_s))):
        waits_s, limit_s = steps * bake_s + (keep_old_s or 0), timeout_s or _LONGEST_S
        if waits_s >= limit_s:
            raise ValueError(
                f"the rollout waits {waits_s:g} s in {steps} step(s), which does not fit its timeout of {limit_s:g} s; "
                f"shorten bake, take larger steps, or raise timeout (at most {_LONGEST_S} s)"
            )
    return Rollout(style, percent, bake_s, keep_old_s, timeout_s)
