"""The alarms that undo an update."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from aws_cdk import Duration
from constructs import Construct

from steadyserve.checks import check_type, warn
from steadyserve.endpoints.rollout import Rollout
from steadyserve.monitoring import health
from steadyserve.permissions import Permission
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import is_token

_MAX_ALARMS = 10
_SHORTEST_USEFUL_BAKE_S = 180
_REJECTED_PERCENT = 5


@dataclass(frozen=True, kw_only=True)
class Rollback:
    """Undoes an update when the endpoint is unwell for 2 minutes out of 3. Old and new instances count together.

    Each limit may be `None`, for no such alarm. With `error_percent=None`, those left at `"auto"` are off too.

    Attributes:
        error_percent: The share of requests that may end in a server error, a time-out or a broken connection, or
            be turned away by a server that is known to shed load with a 4XX status.
        rejected_percent: The share that may be rejected with a 4XX status, as by a model whose input was renamed.
            `"auto"` is 5, or half of the rollout's step if that is less, so that one wholly bad step is noticed.
        stream_error_percent: The share that may break off in mid-stream. `"auto"` is `error_percent` for a model
            that is known to stream, and no alarm for any other.
        latency: The limit for the model's p99 latency (the mean, if asynchronous).
        first_chunk_latency: The limit for the p99 time until a stream's first chunk.
        alarms: Alarms of your own. They must not refer to the endpoint, which waits for them.
    """

    error_percent: float | None = 1
    rejected_percent: float | Literal["auto"] | None = "auto"
    stream_error_percent: float | Literal["auto"] | None = "auto"
    latency: Duration | None = None
    first_chunk_latency: Duration | None = None
    alarms: Sequence[cloudwatch.IAlarm] = ()

    def __post_init__(self) -> None:
        self._health(None)

    def create_alarms(
        self, scope: Construct, subjects: Sequence[ScalingSubject], rollout: Rollout
    ) -> list[cloudwatch.IAlarm]:
        """All the alarms. `subjects` must name the endpoint literally: a reference would make a cycle."""
        limits = [self._health(rollout.percent).limits(subject) for subject in subjects]
        if len(self.alarms) + sum(map(len, limits)) > _MAX_ALARMS:
            limits = list(map(_with_rates_joined, limits))
        count = len(self.alarms) + sum(map(len, limits))
        if not 1 <= count <= _MAX_ALARMS:
            raise ValueError(
                f"rollback comes to {count} alarms over {len(subjects)} variant(s); AWS takes 1 to {_MAX_ALARMS}"
            )
        if not is_token(rollout.bake_s) and rollout.bake_s < _SHORTEST_USEFUL_BAKE_S:
            warn(
                scope,
                "shortBake",
                f"bake is {rollout.bake_s:g} s, so a step may end before an alarm can fire; allow at least 3 minutes",
            )
        alarms = list(self.alarms)
        for subject, of_subject in zip(subjects, limits, strict=True):
            part = "" if subject.component_name or is_token(subject.variant_name) else subject.variant_name
            alarms += [limit.create_alarm(scope, f"{part}Rollback{id}") for id, limit in of_subject.items()]
        return alarms

    def _implies(self, alarm: cloudwatch.IAlarm) -> bool:
        """Whether an alarm exists only because a limit was left at `"auto"`."""
        implied = tuple(f"Rollback{id}" for id, value in self._optional.items() if value == "auto")
        return alarm not in self.alarms and alarm.node.id.endswith(implied)

    @property
    def _declined(self) -> list[str]:
        return [id for id, value in self._optional.items() if value is None]

    @property
    def _optional(self) -> dict[str, object]:
        return {health.REJECTED: self.rejected_percent, health.STREAM_ERRORS: self.stream_error_percent}

    def _health(self, step_percent: float | None) -> health.Health:
        rejected = self.rejected_percent
        if rejected == "auto":
            half_a_step = _REJECTED_PERCENT if step_percent is None or is_token(step_percent) else step_percent / 2
            rejected = None if self.error_percent is None else min(_REJECTED_PERCENT, half_a_step)
        return health.Health(
            error_percent=self.error_percent,
            rejected_percent=rejected,
            stream_error_percent=self.stream_error_percent,
            latency=self.latency,
            first_chunk_latency=self.first_chunk_latency,
        )


def check_guards(rollout: object, rollback: object) -> None:
    check_type("rollout", rollout, Rollout, "a Rollout, such as Rollout.canary()")
    check_type("rollback", rollback, Rollback, "Rollback(), with or without its limits")


def guarded_rollout(
    scope: Construct, rollout: Rollout | None, rollback: Rollback | None, default: Callable[[], Rollout]
) -> Rollout | None:
    """The rollout to use. A rollback needs one, and one without a rollback draws a warning."""
    if rollout and not rollback:
        warn(
            scope,
            "unwatchedRollout",
            "rollout is given without rollback, so nothing watches its steps and a bad model is promoted all the "
            "same; add rollback=Rollback().",
        )
    return rollout or (default() if rollback else None)


def read_alarms(alarms: Sequence[cloudwatch.IAlarm]) -> list[Permission]:
    """SageMaker watches the alarms with the execution role."""
    return [Permission(("cloudwatch:DescribeAlarms",), tuple(alarm.alarm_arn for alarm in alarms))] if alarms else []


def _with_rates_joined(limits: dict[str, health.Limit]) -> dict[str, health.Limit]:
    """One alarm for all of a variant's failures, where separate ones would be more than AWS takes."""
    rates = [limit for id, limit in limits.items() if id in health.RATES]
    others = {id: limit for id, limit in limits.items() if id not in health.RATES}
    return {health.ERRORS: health.any_of(rates), **others} if len(rates) > 1 else limits
