"""Turn the forecast into a count of replicas."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from steadyserve_control.policy.decision import USUAL_AGE_S, Bounds, Decision, Observation, State, describe_change
from steadyserve_control.policy.demand import describe_demand, read_demand
from steadyserve_control.policy.forecast.forecaster import LONGEST_BRIDGED_GAP, Horizon
from steadyserve_control.policy.forecast.history import WEEK
from steadyserve_control.policy.forecast.memory import DAMAGE, Memory
from steadyserve_control.policy.formula import round_up
from steadyserve_control.policy.hysteresis import Hysteresis
from steadyserve_control.policy.seconds import Seconds
from steadyserve_control.policy.traits import TWO_WEEKS_S, Learning, Traits
from steadyserve_control.spec.checks import check_number

# Fractions of a replica that are not worth a whole one: of the expected peak, and of the peak with its headroom.
_EXPECTED_SLACK = 0.1
_HEADROOM_SLACK = 0.8
# How far the forecast must move before the count follows, in square roots of the count. A new replica is billed
# while it starts, so going out has the wider margin, and stops a little short of the headroom.
_OUT_MARGIN = 0.5
_OUT_SHORTFALL = 0.3
_IN_MARGIN = 0.2


@dataclass(frozen=True)
class Forecast(Learning):
    """Order replicas before they are needed, from the cycles and the noise that the load has shown so far.

    It never scales out later than ``Hysteresis(target)`` would. On its first day without a warm-up, after a gap, and
    after a surge or a collapse that it did not foresee, it also keeps at least the replicas that Hysteresis would keep.
    Its times are in seconds, or are ``Duration``s.

    Attributes:
        target: The load that one replica should carry at the peak of the next few minutes.
        startup_s: The time from ordering a replica until it serves. Less than an hour.
        headroom: How many times the forecast's expected error to add to it. More is safer and costs more.
        max_changes_per_hour: Near this average it ignores ever larger moves of the forecast, and at it,
            it stops scaling in. It always scales out for a load above the target.
        metric_delay_s: The age of the load in an observation that does not give its own. The controller's do.
    """

    target: float
    startup_s: Seconds = Seconds(300)  # noqa: RUF009
    headroom: float = 2.5
    max_changes_per_hour: float = 8
    metric_delay_s: Seconds = Seconds(USUAL_AGE_S)  # noqa: RUF009

    traits: ClassVar[Traits] = Traits(traffic=True, warm_up_s=TWO_WEEKS_S)

    def __post_init__(self) -> None:
        check_number("target", self.target, above=0)
        check_number("startup_s", self.startup_s, at_least=0, below=3600)
        check_number("headroom", self.headroom, at_least=0, below=100)
        check_number("max_changes_per_hour", self.max_changes_per_hour, at_least=2)
        check_number("metric_delay_s", self.metric_delay_s, at_least=0, below=600)

    def warm_up_on(self, observations: Iterable[Observation]) -> State:
        """Return the state after past observations, one for each minute, oldest first."""
        memory = None
        for seen in observations:
            if seen.known_load is not None:
                minute = int(seen.time // 60)
                memory = memory or Memory.starting_at(minute)
                if minute > memory.forecaster.minute:
                    memory.observe(minute, self._read(seen, memory), self._horizon(memory))
        return memory.to_state() if memory else None

    def decide(self, observation: Observation, bounds: Bounds, state: State = None) -> Decision:
        """Return the count to have, the reason, and the state for the next call."""
        if observation.known_load is None:
            reactive = self._hysteresis.decide(observation, bounds, None)
            return Decision(reactive.replicas, reactive.reason, state)
        if state is None:
            return self._decide(observation, bounds, None)
        try:
            return self._decide(observation, bounds, Memory.from_state(state))
        except DAMAGE:
            fresh = self._decide(observation, bounds, None)
            return replace(fresh, reason=f"damaged state restarted the learning; {fresh.reason}", restarted=True)

    def _decide(self, seen: Observation, bounds: Bounds, memory: Memory | None) -> Decision:
        minute = int(seen.time // 60)
        if memory is None or minute < memory.forecaster.minute - WEEK:
            memory = Memory.starting_at(minute)
        minutes_late = memory.forecaster.minute - minute
        stale = 0 < minutes_late <= LONGEST_BRIDGED_GAP
        load = 0 if stale else self._read(seen, memory)
        if note := "" if stale else describe_demand(seen, load):
            seen = replace(seen, load=load)
        if minutes_late > LONGEST_BRIDGED_GAP:
            replicas, reason = self._react(seen, bounds, memory), "the clock went back, so it only follows the load"
        elif stale:
            replicas, reason = seen.desired, "the observation is older than the last one"
        else:
            replicas, reason = self._look_ahead(seen, load, bounds, memory, minute)

        replicas, action = describe_change(replicas, seen.desired, bounds)
        return Decision(replicas, note + reason + action, memory.to_state())

    def _read(self, seen: Observation, memory: Memory) -> float:
        """Return the load to scale on, of an observation that has one."""
        memory.note_age(seen)
        load, memory.demand = read_demand(seen, self.target, memory.demand)
        assert load is not None
        return load

    def _look_ahead(
        self, seen: Observation, load: float, bounds: Bounds, memory: Memory, minute: int
    ) -> tuple[int, str]:
        horizon = self._horizon(memory)
        new_minute = minute > memory.forecaster.minute
        if new_minute:
            memory.observe(minute, load, horizon)
        memory.note_count(seen.desired)
        expected, ceiling = self._predict(memory, horizon.ahead)
        surge = new_minute and memory.note_forecast(load, ceiling, self.target, horizon)

        replicas = self._plan(seen, load, memory, expected, ceiling)
        reason = f"load {load:g} at target {self.target:g}, expecting a peak of {expected:g} and up to {ceiling:g}"
        if seen.queued > 0 or seen.ready < seen.desired:
            memory.last_busy = minute
        if replicas == 0 and 60 * (minute - memory.last_busy) <= self._hysteresis.downscale_delay_s:
            replicas = 1 if load > 0 or seen.queued > 0 else min(seen.desired, 1)
            reason += ", but it was busy a moment ago"
        if memory.wary or load > seen.desired * self.target:
            reactive = self._react(seen, bounds, memory)
            if load > seen.desired * self.target and replicas > seen.desired > 0:
                # No order can follow while this one starts, and a surge's first minute may hold only part of it.
                if surge and reactive <= seen.desired:
                    return seen.desired, f"{reason}, and waiting a minute to see how far the surge goes"
                reactive = max(reactive, round_up(load / self.target))
            if reactive > replicas:
                replicas = reactive
                reason += f", but the recent load calls for {reactive}"
        else:
            memory.reactive_replicas = memory.reactive_state = None
        return replicas, reason

    def _plan(self, seen: Observation, load: float, memory: Memory, expected: float, ceiling: float) -> int:
        """Return the count that the forecast calls for, if it differs enough from the present one."""
        desired = seen.desired
        busyness = memory.changes_per_hour / self.max_changes_per_hour
        margin = math.sqrt(max(desired, 1)) * (1 + (busyness / 0.6) ** 4)
        wanted = ceiling / self.target - _HEADROOM_SLACK

        if wanted > desired + _OUT_MARGIN * margin or expected / self.target > desired + _EXPECTED_SLACK * margin:
            return max(desired + 1, self._cover(memory, expected, ceiling, _OUT_SHORTFALL * margin))
        # A scale-in is usually undone later, and that change has to fit in the allowance too.
        may_shrink = seen.ready >= desired and memory.changes_per_hour + 1 <= self.max_changes_per_hour
        if may_shrink and wanted < desired - max(_IN_MARGIN * margin, 1) and load <= (desired - 1) * self.target:
            return min(desired, max(self._cover(memory, expected, ceiling), round_up(load / self.target)))
        return desired

    def _cover(self, memory: Memory, expected: float, ceiling: float, shortfall: float = 0) -> int:
        """Return a count that lasts until a second order could arrive, since none can be placed during the first."""
        later = self._horizon(memory).ahead + max(math.ceil(self.startup_s / 60) - 2, 0)
        later_expected, later_ceiling = self._predict(memory, later)
        return max(
            round_up(max(expected, later_expected) / self.target - _EXPECTED_SLACK),
            round_up(max(ceiling, later_ceiling) / self.target - _HEADROOM_SLACK - shortfall),
        )

    def _predict(self, memory: Memory, ahead: int) -> tuple[float, float]:
        expected, spread = memory.forecaster.predict(ahead)
        return expected, expected + self.headroom * spread

    def _react(self, seen: Observation, bounds: Bounds, memory: Memory) -> int:
        """Return the count that Hysteresis would have, had it been in charge since it was first consulted."""
        count = seen.desired if memory.reactive_replicas is None else memory.reactive_replicas
        own_view = Observation(seen.time, seen.load, count, count, seen.queued)
        decision = self._hysteresis.decide(own_view, bounds, memory.reactive_state)
        memory.reactive_replicas, memory.reactive_state = decision.replicas, decision.state
        return decision.replicas

    def _horizon(self, memory: Memory) -> Horizon:
        """From now until a replica ordered now is ready, and a minute more, as a tick comes at any second."""
        minutes = math.ceil(self.startup_s / 60) + 1
        age = math.ceil(self.metric_delay_s / 60) if memory.age is None else memory.age
        return Horizon(ahead=age + minutes, window=minutes + 1)

    @cached_property
    def _hysteresis(self) -> Hysteresis:
        return Hysteresis(self.target)
