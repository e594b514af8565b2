"""What `auto_scale` returns: the bounds, and who scales within them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Final, Self, cast

from aws_cdk import Annotations, Duration, TimeZone
from aws_cdk import aws_applicationautoscaling as appscaling
from constructs import Construct

from steadyserve.checks import check_resource, check_type, seconds_of
from steadyserve.controller import Controller, LimitShare, Load, Workload, attach
from steadyserve.options import explain_keywords, keywords
from steadyserve.scaling import risks, schedules
from steadyserve.scaling.steps import complete_steps
from steadyserve.scaling.target import Target, unsuitable
from steadyserve.scaling.tracking_methods import TrackingMethods
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve.synthesis import StackState
from steadyserve_control.policy import Policy
from steadyserve_control.policy.traits import traits_of
from steadyserve_control.spec.checks import check_number, check_order
from steadyserve_control.spec.kinds import check_minimum
from steadyserve_control.spec.metrics import Measure
from steadyserve_control.spec.minimums import DAYS, ScheduledMinimum


class Scaling(TrackingMethods):
    """The scaling of one variant or component. With several policies, any can scale out and all must agree to scale in.

    Each `scale_on_*` method returns this object, so calls can be chained. Those that track a target share three
    keywords. AWS owns such a policy's alarms, so their periods cannot be set.

    - `scale_out_cooldown` is the pause after adding capacity; 10 seconds by default.
    - `scale_in_cooldown` is the pause after removing capacity; 100 seconds by default.
    - `disable_scale_in` lets the policy add capacity only.

    Attributes:
        min_capacity: The lower bound: instances, copies of a component, or provisioned concurrency.
        max_capacity: The upper bound. Only `auto_scale` sets the two.
        workload: The Lambda's handle on it, after `scale_with`.
        minima: The lower bound, and those that schedules set.
        scheduled_maxima: The upper bounds that schedules set.
        monitored: Whether `monitor()` has taken it in, which happens at synthesis.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        subject: ScalingSubject,
        min_capacity: float,
        max_capacity: float,
        enabled: bool,
        controller: Controller | None = None,
        site: StackState | None = None,
        check_maximum: Callable[[float], None] | None = None,
    ) -> None:
        """Call `auto_scale` instead. Programs for release 0.1 may give `site` and `check_maximum`."""
        self._subject, self._check_maximum, self._enabled = subject, check_maximum, enabled
        for instance in subject.pool:
            if instance.burstable:
                raise ValueError(
                    f"instance_type is {instance.name!r}, and burstable types cannot autoscale; "
                    "use a type such as 'ml.c5.large'"
                )
        self._check_bounds(min_capacity, max_capacity)
        if subject.initial_count is not None:
            check_order("initial_instance_count", subject.initial_count, "max_capacity", max_capacity)
        super().__init__(scope, id)
        self.min_capacity: Final = min_capacity
        self.max_capacity: Final = max_capacity
        self._controller = controller
        self.workload: Workload | None = None
        self.scheduled_maxima: list[float] = []
        self.monitored = False
        self.minima = [min_capacity]
        self._minimums: list[ScheduledMinimum] = []
        self._target = Target(self, subject, (min_capacity, max_capacity), enabled)
        (site or StackState.of(scope)).at_synth(self._finish)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("min_capacity", "max_capacity") and hasattr(self, name):
            raise AttributeError(f"{name} cannot be set to {value!r} here; give it to auto_scale")
        super().__setattr__(name, value)

    @property
    def target(self) -> appscaling.CfnScalableTarget | None:
        """The scalable target; `None` while scaling is disabled or the Lambda has it."""
        return self._target.resource

    @property
    def controller(self) -> Controller | None:
        """The controller that runs the policy, if one does, as on Kubernetes."""
        return self.workload.controller if self.workload else None

    @property
    def is_only_watched(self) -> bool:
        """Whether a policy watches and nothing here scales, so that the fleet is as it would be without this."""
        return self._target.is_only_watched

    def scale_on_steps(
        self,
        id: str,
        *,
        metric: cloudwatch.IMetric,
        steps: Sequence[appscaling.ScalingInterval],
        adjustment_type: appscaling.AdjustmentType | None = None,
        cooldown: Duration | None = None,
        evaluation_periods: int | None = None,
        datapoints_to_alarm: int | None = None,
        min_adjustment_magnitude: int | None = None,
    ) -> Self:
        """Change capacity by a set amount while a metric lies in an interval. Here the alarms' periods are yours.

        Args:
            steps: Up to 20 intervals in each direction, each with its change.
            adjustment_type: What a change means; by default, so many replicas more or fewer.
            cooldown: The pause after a change; AWS's 5 minutes by default.
            evaluation_periods: How many of the metric's periods are looked at; 1 by default.
            datapoints_to_alarm: How many of those must lie in the interval; all by default.
            min_adjustment_magnitude: The least change, if changes are percentages.
        """
        options = keywords(locals(), "steps", "adjustment_type")
        self._require_replicas("scale_on_steps")
        check_resource("metric", metric, "cloudwatch.IMetric")
        intervals = complete_steps(steps, adjustment_type)
        if cooldown is not None:
            seconds_of("cooldown", cooldown)
        adjustment_type = adjustment_type or appscaling.AdjustmentType.CHANGE_IN_CAPACITY
        self._target.step(id, scaling_steps=intervals, adjustment_type=adjustment_type, **options)
        risks.warn_of_metric(self, self._subject, metric, None)
        return self

    def scale_on_schedule(
        self,
        id: str,
        *,
        schedule: appscaling.Schedule | str,
        min_capacity: float | None = None,
        max_capacity: float | None = None,
        time_zone: TimeZone | str | None = None,
        start_time: datetime | None = None,
        end_time: datetime | None = None,
    ) -> Self:
        """Move the bounds at set times, in UTC by default. They stay until another schedule moves them back.

        Args:
            schedule: A `cron(...)`, `at(...)` or `rate(...)` expression.
            min_capacity: The new lower bound, if it changes; `max_capacity` likewise.
            time_zone: An IANA name, such as `Europe/Berlin`.
            start_time: When the schedule begins to apply; `end_time` is when it stops. Both need a `tzinfo`.
        """
        if min_capacity is None and max_capacity is None:
            raise ValueError(f"the schedule {id!r} changes nothing; give min_capacity, max_capacity or both")
        self._check_bounds(
            self.min_capacity if min_capacity is None else min_capacity,
            self.max_capacity if max_capacity is None else max_capacity,
            least_maximum=0,
        )
        self._target.schedule(
            schedules.scheduled_action(id, schedule, min_capacity, max_capacity, time_zone, start_time, end_time)
        )
        self.scheduled_maxima += [] if max_capacity is None else [max_capacity]
        self.minima += [] if min_capacity is None else [min_capacity]
        return self

    def schedule_minimum(
        self,
        *,
        min_capacity: int,
        start: str,
        end: str,
        time_zone: TimeZone | str = "UTC",
        days: Sequence[str] = DAYS,
    ) -> Self:
        """Keep at least so many replicas at set times, whatever the policy of `scale_with` decides.

        Args:
            min_capacity: The least count meanwhile. It is ordered at `start`, so begin a few minutes early.
            start: A time of day, such as `08:30`, or for a single event a date too, such as `2027-01-10T08:30`.
            end: In the same form. A time of day that is not after `start` is on the next day.
            time_zone: An IANA name, such as `Europe/Berlin`.
            days: For a time of day, the days on which it starts, such as `["sat", "sun"]`; by default, all.
        """
        self._require_replicas("schedule_minimum")
        minimum = ScheduledMinimum(
            min_capacity, start, end, schedules.zone_name(time_zone), cast(tuple[str, ...], days)
        )
        self._check_minimums([minimum])
        if self.workload:
            self.workload.set_minimums([*self._minimums, minimum])
        self._add_minimums([minimum])
        return self

    @explain_keywords()
    def scale_with(
        self,
        policy: Policy,
        *,
        controller: Controller | None = None,
        load: Load | None = None,
        max_failures: int = 3,
        capacity_timeout: Duration | None = None,
        metric_settle_time: Duration | None = None,
        publish_metrics: bool = True,
        minimums: Sequence[ScheduledMinimum] = (),
        observe_only: bool = False,
        limit: LimitShare | None = None,
    ) -> Workload:
        """Hand scaling to a controller: a Lambda that runs `policy` each minute, within these bounds.

        Call it again to add a policy on another load. The highest count wins, and the first call's options hold.

        Args:
            controller: One of your own, in this stack or another. By default, the stack's shared one.
            load: What the policy's target is measured in; `Load.in_flight()` by default. A latency goal needs none.
            max_failures: Failures in a row after which the controller backs off and raises an alarm.
            capacity_timeout: How long ordered replicas may fail to arrive before that is a failure. By default it
                is 30 minutes, or as long as the time-outs for provisioning, download and start-up together.
            metric_settle_time: How long a datapoint gets to fill, after its period; 1 minute by default.
            publish_metrics: Whether to publish the metrics of each decision, which CloudWatch bills for.
            minimums: Minimums that hold at set times. `schedule_minimum` adds one too.
            observe_only: Only record what the policy would do, beside the `scale_on_*` methods, another tool or a
                fixed count. The Lambda gets no permission to resize.
            limit: From `SharedLimit.share`. It caps what this and other workloads of the controller hold together.
        """
        options = keywords(locals(), "policy", "controller", "minimums")
        self._require_replicas("scale_with")
        check_type("observe_only", observe_only, bool, "True or False")
        if not observe_only:
            self._target.check_can_give_way()
        self._check_minimums(minimums)
        if controller is not None and self._controller not in (None, controller):
            raise ValueError("controller is not the one that auto_scale was given; give it in one place")
        self.workload = attach(
            self,
            self._subject,
            policy,
            min_capacity=self.min_capacity,
            max_capacity=self.max_capacity,
            controller=self._controller if controller is None else controller,
            minimums=[*self._minimums, *minimums],
            **options,
        )
        if observe_only:
            self._target.watched = True
        else:
            self._target.give_way()
        self._add_minimums(minimums)
        if load == Load.gpu():
            risks.warn_of_measure(self, self._subject, Measure.GPU)
        elif load and load._metric:
            target = traits_of(policy).target if load._settings.per_replica else None
            risks.warn_of_metric(self, self._subject, load._metric, target)
        return self.workload

    def _check_bounds(self, minimum: float, maximum: float, least_maximum: int = 1) -> None:
        check_number("min_capacity", minimum, at_least=0, whole=True)
        check_minimum(self._subject.kind, "min_capacity", minimum)
        check_number("max_capacity", maximum, at_least=least_maximum, whole=True)
        check_order("min_capacity", minimum, "max_capacity", maximum)
        if self._subject.max_concurrency is not None:
            check_order("max_capacity", maximum, "max_concurrency", self._subject.max_concurrency)
        if self._check_maximum:
            self._check_maximum(maximum)

    def _check_minimums(self, minimums: Sequence[ScheduledMinimum]) -> None:
        if not isinstance(minimums, list | tuple) or not all(isinstance(each, ScheduledMinimum) for each in minimums):
            raise ValueError(f"minimums is {minimums!r}; give a list, such as [ScheduledMinimum(4, '08:00', '18:00')]")
        for minimum in minimums:
            check_order("a scheduled min_capacity", minimum.min_capacity, "max_capacity", self.max_capacity)

    def _add_minimums(self, minimums: Sequence[ScheduledMinimum]) -> None:
        self._minimums += minimums
        self.minima += [minimum.min_capacity for minimum in minimums]

    def _require_replicas(self, method: str) -> None:
        if not self._subject.kind.facts.stored_as:
            raise unsuitable(method, self._subject.kind)

    def _finish(self) -> None:
        if self._minimums and self._enabled and not self.workload:
            Annotations.of(self).add_error("schedule_minimum needs scale_with; with tracking, use scale_on_schedule")
        if self._controller and self._enabled and not self.workload:
            Annotations.of(self).add_error("controller has no policy to run; call scale_with, or leave controller out")
        self._target.finish(self.minima)
