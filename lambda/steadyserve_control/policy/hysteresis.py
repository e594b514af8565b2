"""Follow the load, but only once it has pointed the same way for a while."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from steadyserve_control.policy.decision import Bounds, Decision, Observation, State
from steadyserve_control.policy.demand import describe_demand, read_demand
from steadyserve_control.policy.formula import FLOAT_NOISE, round_up, smoothed_replicas
from steadyserve_control.policy.seconds import Seconds
from steadyserve_control.policy.traits import BuiltIn, Traits
from steadyserve_control.spec.checks import check_count, check_number, is_finite

_STATE_FORMAT = 1


class _Wait(NamedTuple):
    """An unbroken run of observations that all wanted more, or all wanted fewer."""

    up: bool
    since: float
    latest: float
    most_wanted: int


@dataclass(frozen=True)
class Hysteresis(BuiltIn):
    """Keep each replica near ``target``, and change the count only after a delay.

    Given the requests behind the load, it sees through a queue and a saturated percentage. Its times are in seconds,
    or are ``Duration``s.

    Attributes:
        target: The load that one replica should carry.
        upscale_delay_s: Scale out after wanting more for longer than this. 0 acts at once.
        downscale_delay_s: Scale in after wanting fewer for longer than this, to the most wanted meanwhile.
        smoothing_factor: The share of the distance to the needed count that one change covers.
            Below 1 damps, above 1 overshoots.
        upscale_smoothing_factor: Replaces ``smoothing_factor`` when the load is above the target.
        downscale_smoothing_factor: Replaces ``smoothing_factor`` when the load is below the target.
        tolerance: A load within this share of the target, such as 0.1, counts as on target.
        max_step_up: The most replicas that one change adds. The bounds come first.
        max_step_down: The most replicas that one change removes. The bounds come first.
        max_gap_s: Observations further apart than this restart the wait.
    """

    target: float
    upscale_delay_s: Seconds = Seconds(30)  # noqa: RUF009
    downscale_delay_s: Seconds = Seconds(600)  # noqa: RUF009
    smoothing_factor: float = 1.0
    upscale_smoothing_factor: float | None = None
    downscale_smoothing_factor: float | None = None
    tolerance: float = 0.0
    max_step_up: int | None = None
    max_step_down: int | None = None
    max_gap_s: Seconds = Seconds(240)  # noqa: RUF009

    def __post_init__(self) -> None:
        for name in ("target", "smoothing_factor", "max_gap_s"):
            check_number(name, getattr(self, name), above=0)
        for name in ("upscale_delay_s", "downscale_delay_s"):
            check_number(name, getattr(self, name), at_least=0)
        for name in ("upscale_smoothing_factor", "downscale_smoothing_factor"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)
        for name in ("max_step_up", "max_step_down"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), at_least=1)
        check_number("tolerance", self.tolerance, at_least=0, below=1)

    @property
    def traits(self) -> Traits:
        """What it needs from whoever runs it."""
        return Traits(traffic=True, max_gap_s=self.max_gap_s)

    @property
    def up_factor(self) -> float:
        """The smoothing factor in force above the target."""
        return self.upscale_smoothing_factor or self.smoothing_factor

    @property
    def down_factor(self) -> float:
        """The smoothing factor in force below the target."""
        return self.downscale_smoothing_factor or self.smoothing_factor

    def decide(self, observation: Observation, bounds: Bounds, state: State = None) -> Decision:
        """Return the count to have, the reason, and the state for the next call."""
        demand = state.get("demand") if isinstance(state, dict) else None
        load, demand = read_demand(observation, self.target, demand)
        note = describe_demand(observation, load)
        seen = replace(observation, load=load) if note else observation
        try:
            wait, restarted = _read_wait(state), False
        except ValueError:
            wait, restarted, note = None, True, f"{note}damaged state restarted the wait; "
        replicas, reason, wait = self._decide(seen, bounds, wait)
        state = {"format": _STATE_FORMAT, "wait": wait._asdict() if wait else None}
        if demand is not None:
            state["demand"] = demand
        return Decision(replicas, note + reason, state, restarted=restarted)

    def _decide(self, seen: Observation, bounds: Bounds, wait: _Wait | None) -> tuple[int, str, _Wait | None]:
        """Return the count, the reason, and the wait that goes on."""
        desired, load = seen.desired, seen.known_load
        if bounds.clamp(desired) != desired:
            return bounds.clamp(desired), f"{desired} is outside {bounds.minimum} to {bounds.maximum}", None
        if desired == 0 and seen.ready == 0 and seen.queued > 0 and bounds.maximum > 0:
            replicas = self._limit_step(0, bounds.clamp(self._wanted(seen, load or 0)))
            return replicas, f"{seen.queued:g} queued and no replica ready: waking to {replicas}", None
        if wait and 0 < wait.latest - seen.time <= self.max_gap_s:
            return desired, f"the observation is older than the last one: holding {desired}", wait
        if load is None:
            return desired, f"the load is unknown: holding {desired}", None

        unbounded = self._wanted(seen, load)
        wanted = bounds.clamp(unbounded)
        finding = f"load {load:g} on {seen.ready} ready at target {self.target:g} wants {unbounded}"
        if wanted != unbounded:
            finding += f", bounded to {wanted}"
        if wanted == desired:
            return desired, f"{finding}: holding {desired}", None

        wait = self._extend(wait, seen, wanted)
        delay_s = self.upscale_delay_s if wait.up else self.downscale_delay_s
        waited_s = seen.time - wait.since
        verb = "scaling out" if wait.up else "scaling in"
        if delay_s > 0 and waited_s <= delay_s:
            return desired, f"{finding}: waited {waited_s:.0f} of {delay_s:g} s before {verb}", wait
        if not seen.can_resize:
            return desired, f"{finding}: {verb} as soon as possible", wait
        goal = wanted if wait.up or delay_s == 0 else bounds.clamp(wait.most_wanted)
        replicas = self._limit_step(desired, goal)
        return replicas, f"{finding}: {verb} from {desired} to {replicas} after {waited_s:.0f} s", None

    def _wanted(self, seen: Observation, load: float) -> int:
        """Return the count that this one observation calls for, before bounds, delays and steps."""
        ready, desired = seen.ready, seen.desired
        on_target = ready * self.target
        needed = round_up(load / self.target)
        if self.tolerance and abs(load - on_target) <= on_target * (self.tolerance + FLOAT_NOISE):
            wanted = ready
        elif load > on_target:
            wanted = smoothed_replicas(ready, load, self.target, self.up_factor)
        else:
            wanted = smoothed_replicas(ready, load, self.target, self.down_factor)
            if needed < ready:  # Rounding up would otherwise cancel a damped step for ever.
                wanted = min(wanted, ready - 1)

        # While replicas start or stop, a factor must neither add to an order that is enough nor undo a needed one.
        if ready < desired:
            wanted = max(wanted, desired) if needed > desired else min(max(wanted, needed), desired)
        elif ready > desired:
            wanted = min(wanted, desired) if needed < desired else max(min(wanted, needed), desired)
        return max(wanted, 1) if load > 0 or seen.queued > 0 else wanted

    def _extend(self, wait: _Wait | None, seen: Observation, wanted: int) -> _Wait:
        """Add this observation to the wait, or start a new wait where the old one is broken."""
        up = wanted > seen.desired
        if (
            wait is None
            or wait.up != up
            or abs(seen.time - wait.latest) > self.max_gap_s
            or (not up and wait.most_wanted >= seen.desired)  # Something else lowered the count meanwhile.
        ):
            return _Wait(up, seen.time, seen.time, wanted)
        return _Wait(up, wait.since, seen.time, max(wait.most_wanted, wanted))

    def _limit_step(self, desired: int, goal: int) -> int:
        if self.max_step_up is not None:
            goal = min(goal, desired + self.max_step_up)
        if self.max_step_down is not None:
            goal = max(goal, desired - self.max_step_down)
        return goal


def _read_wait(state: State) -> _Wait | None:
    match state:
        case None:
            return None
        case {"format": version, "wait": None} if version == _STATE_FORMAT:
            return None
        case {
            "format": version,
            "wait": {"up": bool(up), "since": since, "latest": latest, "most_wanted": int(most_wanted)},
        } if version == _STATE_FORMAT and is_finite(since) and is_finite(latest) and since <= latest:
            return _Wait(up, since, latest, most_wanted)
    raise ValueError("this is not a state that Hysteresis returned")
