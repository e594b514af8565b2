"""The ways of scaling: how to simulate each, the lines that deploy it, and which to recommend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from steadyserve_cli.deploy_lines import goal_settings
from steadyserve_cli.replay.outcome import Outcome
from steadyserve_cli.replay.scenario import Scenario
from steadyserve_cli.simulation.contenders import FIXED, FORECAST, PEERS, TARGET_TRACKING, Contest, PolicyFactory
from steadyserve_cli.simulation.peers import Hpa, TargetTracking, hourly_loads
from steadyserve_cli.simulation.simulator import Run, Score, follow, hold, simulate
from steadyserve_cli.traces.trace import MINUTES_A_DAY
from steadyserve_control.policy import Bounds, LatencyGoal, Traffic
from steadyserve_control.spec.built_in_policies import BUILT_IN_POLICIES, TARGET_POLICIES

HPA, HYSTERESIS, LATENCY_GOAL, SCHEDULE = "Kubernetes HPA", "Hysteresis", "LatencyGoal", "Hourly schedule"

SIMPLEST_FIRST = (FIXED, TARGET_TRACKING, HPA, LATENCY_GOAL, SCHEDULE, *(row.name for row in TARGET_POLICIES.values()))
"""By how much there is to run, and to tune again when the model or the traffic changes."""

IN_CONTROLLER = [row.name for row in BUILT_IN_POLICIES.values()]
NEAR_TIE = 0.05
"""A saving under this share is within what another week of traffic would change."""
TODAY, AS_IT_RAN = "Today", "As it ran"
TRACKING = {"sagemaker": TARGET_TRACKING, "kubernetes": HPA}
# What `tune` tries besides a policy's defaults.
_OTHER_SETTINGS: Mapping[str, list[dict[str, float]]] = {
    HYSTERESIS: [
        {"downscale_delay_s": 180},
        {"downscale_delay_s": 1800},
        {"upscale_delay_s": 0},
        {"upscale_delay_s": 0, "downscale_delay_s": 180},
        {"upscale_delay_s": 0, "downscale_delay_s": 1800},
    ],
    FORECAST: [{"headroom": 1.2}, {"headroom": 4}],
}


@dataclass(frozen=True)
class Candidate:
    """A policy with every setting but its target. ``make`` takes that."""

    name: str
    make: PolicyFactory
    settings: Mapping[str, float] = field(default_factory=dict)

    def outcome(
        self, scenario: Scenario, target: float, run: Run | None = None, tried: Sequence[Score] = ()
    ) -> Outcome:
        """Without a ``run``, it is simulated over the whole trace."""
        policy, settings = self.make(target=target), {"target": target, **self.settings}
        platform, bounds = scenario.platform, scenario.fleet.bounds
        run = run or simulate(policy, scenario.trace, scenario.fleet)
        if isinstance(policy, TargetTracking) and policy.hourly_loads:
            code = _scheduled_lines(scenario, policy)
        elif self.name in IN_CONTROLLER:
            code = platform.policy(bounds, self.name, settings)
        elif self.name == TRACKING[scenario.platform_name]:
            code = platform.tracking(bounds, target, getattr(policy, "cooldown_minutes", None))
        else:  # Another platform's autoscaler, or the user's own policy.
            return Outcome(self.name, scenario, run, settings, (), None if self.name in PEERS else self.name, tried)
        return _outcome(self.name, scenario, run, settings, code, tried)


def candidates(scenario: Scenario, known_minutes: int) -> list[Candidate]:
    """Return what `tune` tries. Within a policy, its defaults come first. A schedule is set from the known minutes."""
    startup = scenario.fleet.startup_minutes

    def variants(name: str, kind: PolicyFactory, *each: dict[str, float]) -> list[Candidate]:
        return [Candidate(name, partial(kind, **settings), settings) for settings in each]

    found = variants(HPA, Hpa, {})
    if scenario.platform_name == "sagemaker":
        # Scaling in later pays where a short fleet leaves a queue behind.
        cooldowns: list[dict[str, float]] = [{"cooldown_minutes": 30}, {"cooldown_minutes": 60}] * bool(scenario.goal)
        found = variants(TARGET_TRACKING, TargetTracking, {}, *cooldowns)
        knows_hours = scenario.trace.is_dated and known_minutes >= 2 * MINUTES_A_DAY
        for quantile in (0.5, 0.75, 0.9, 0.97) if knows_hours else ():
            loads = hourly_loads(scenario.trace, known_minutes, quantile)
            make = partial(TargetTracking, hourly_loads=loads, lead_minutes=startup)
            found.append(Candidate(SCHEDULE, make, {"percentile": 100 * quantile}))
    for row in TARGET_POLICIES.values():
        knows_startup = getattr(row.kind, "startup_s", None) in (None, 60 * startup)
        told = {} if knows_startup else {"startup_s": 60.0 * startup}
        found += variants(row.name, row.kind, told, *(told | other for other in _OTHER_SETTINGS.get(row.name, [])))
    return found


def fixed_outcome(scenario: Scenario, replicas: int, tried: Sequence[Score] = ()) -> Outcome:
    run = hold(replicas, scenario.trace, scenario.fleet)
    return _outcome(FIXED, scenario, run, {"replicas": replicas}, scenario.platform.fixed_fleet(replicas), tried)


def smallest_fixed_outcome(scenario: Scenario, contest: Contest) -> Outcome:
    fixed = contest.fixed_fleet()
    return fixed_outcome(scenario, fixed.run.billed[0], fixed.tried)


def latency_goal_outcome(scenario: Scenario, share_of_budget: float = 1) -> Outcome:
    """Run `LatencyGoal`, allowing it this share of the late requests that the goal does."""
    assert scenario.goal
    goal = replace(scenario.goal, percent=round(100 - 100 * scenario.budget * share_of_budget, 6))
    run = simulate(LatencyGoal(seconds=scenario.fleet.goal_s, percent=goal.percent), scenario.trace, scenario.fleet)
    settings = goal_settings(goal)
    code = scenario.platform.policy(scenario.fleet.bounds, LATENCY_GOAL, settings)
    return _outcome(LATENCY_GOAL, scenario, run, settings, code, ())


def _outcome(
    name: str, scenario: Scenario, run: Run, settings: Mapping[str, float], code: list[str], tried: Sequence[Score]
) -> Outcome:
    if scenario.replica.instance_type and not scenario.component and scenario.platform_name == "sagemaker":
        code = [f"# For an Endpoint with instance_type={scenario.replica.instance_type!r}.", *code]
    controller = name if name in IN_CONTROLLER else None
    return Outcome(name, scenario, run, settings, code if scenario.capacity_known else (), controller, tried)


def _scheduled_lines(scenario: Scenario, policy: TargetTracking) -> list[str]:
    """A higher minimum is set early enough for its replicas to be ready, and a lower one on the hour."""
    bounds = scenario.fleet.bounds
    hourly = [bounds.clamp(policy.minimum(hour)) for hour in range(-1, 24)]
    changes = sorted(
        ((60 * hour - policy.lead_minutes * (least > before)) % MINUTES_A_DAY, least)
        for hour, (before, least) in enumerate(pairwise(hourly))
        if least != before
    )
    bounds = Bounds(min(hourly), bounds.maximum)
    platform = scenario.platform
    return [*platform.tracking(bounds, policy.target, TargetTracking.cooldown_minutes), *platform.schedule(changes)]


def choose(outcomes: Sequence[Outcome], minutes: range) -> Outcome | None:
    """Return the simplest of those that are near the cheapest in these minutes."""
    costs = [(each.monthly_cost(each.score(minutes)), each) for each in outcomes]
    near = [(cost, each) for cost, each in costs if all(cost * (1 - NEAR_TIE) <= other for other, _ in costs)]
    return min(near, key=lambda pair: (SIMPLEST_FIRST.index(pair[1].name), pair[0]), default=(0, None))[1]


def as_it_ran(scenario: Scenario, traffic: Sequence[Traffic], controller: str | None) -> Outcome:
    """Take the replicas that CloudWatch saw, and the late requests too wherever it counted them."""
    ready = [round(minute.replicas) for minute in traffic]
    run = follow(ready, scenario.fleet.billed_for(ready), scenario.trace, scenario.fleet)
    late = [modelled if seen.late is None else seen.late for seen, modelled in zip(traffic, run.late, strict=False)]
    return Outcome(AS_IT_RAN, scenario, replace(run, late=late), controller=controller)
