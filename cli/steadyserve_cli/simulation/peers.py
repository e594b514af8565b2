"""Models of other autoscalers' documented rules. They are not the vendors' code, and they count one tick a minute."""

from collections.abc import Sequence
from dataclasses import dataclass

from steadyserve_cli.traces.trace import Trace
from steadyserve_control.policy import Bounds, Decision, Observation, State
from steadyserve_control.policy.formula import round_up


@dataclass(frozen=True)
class TargetTracking:
    """AWS: out after 3 minutes above the target; in after 15 below 90% of it, and a cooldown since a change.

    Attributes:
        hourly_loads: The load that scheduled actions keep it ready for in each hour, in UTC from midnight.
        lead_minutes: How long before its hour a higher minimum is set, so that the replicas are ready.
    """

    target: float
    cooldown_minutes: int = 5
    hourly_loads: Sequence[float] = ()
    lead_minutes: int = 5

    def minimum(self, hour: int) -> int:
        """Return the fewest replicas in an hour."""
        return round_up(self.hourly_loads[hour % 24] / self.target)

    def decide(self, observation: Observation, bounds: Bounds, state: State) -> Decision:
        load, desired, least = observation.load, observation.desired, bounds.minimum
        if self.hourly_loads:
            now, soon = int(observation.time // 3600), int((observation.time + 60 * self.lead_minutes) // 3600)
            least = bounds.clamp(self.minimum(now) if now == soon else max(self.minimum(now), self.minimum(soon)))
        if load is None:
            return Decision(max(desired, least), "no data", state)
        above, below, unchanged = state or (0, 0, 0)
        on_target = self.target * observation.ready
        above = above + 1 if load > on_target else 0
        below = below + 1 if load < 0.9 * on_target else 0
        wanted = min(max(round_up(load / self.target), least), bounds.maximum)
        scale_out = above >= 3 and wanted > desired
        scale_in = below >= 15 and unchanged + 1 >= self.cooldown_minutes and wanted < desired
        if observation.can_resize and (scale_out or scale_in):
            return Decision(wanted, "in alarm", (above, below, 0))
        return Decision(max(desired, least), "holding", (above, below, unchanged + 1))


@dataclass(frozen=True)
class RayServe:
    """Ray Serve's basic policy: out at once, in after lower decisions in a row for longer than the delay."""

    target: float
    delay_minutes: int = 10

    def decide(self, observation: Observation, bounds: Bounds, state: State) -> Decision:
        if observation.load is None:
            return Decision(observation.desired, "no data", state)
        wanted = bounds.clamp(round_up(observation.load / self.target))
        lower = (state or 0) + 1 if wanted < observation.desired else 0
        if 0 < lower <= self.delay_minutes:
            return Decision(observation.desired, "waiting", lower)
        return Decision(wanted, "following the load", 0)


@dataclass(frozen=True)
class Hpa:
    """Kubernetes: 10% tolerance; in to the highest recommendation of a window; out by at most double or 4."""

    target: float
    window_minutes: int = 5

    def decide(self, observation: Observation, bounds: Bounds, state: State) -> Decision:
        load, desired = observation.load, observation.desired
        if load is None:
            return Decision(desired, "no data", state)
        on_target = self.target * observation.ready
        wanted = desired if abs(load - on_target) <= 0.1 * on_target else round_up(load / self.target)
        recent = [*(state or []), wanted][-self.window_minutes :]
        replicas = min(wanted, max(2 * desired, desired + 4)) if wanted > desired else min(max(recent), desired)
        return Decision(bounds.clamp(replicas), "following the load", recent)


def hourly_loads(trace: Trace, minutes: int, quantile: float) -> list[float]:
    """Return a quantile of each hour's requests a minute in the first ``minutes``; 0 for an hour that they lack."""
    hours: list[list[float]] = [[] for _ in range(24)]
    for minute, requests in enumerate(trace.requests[:minutes]):
        hours[(trace.start // 60 + minute) // 60 % 24].append(requests)
    return [sorted(hour)[round(quantile * (len(hour) - 1))] if hour else 0 for hour in hours]
