"""`steadyserve replay`: every contender, each with the target that suits the scored minutes best."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from steadyserve_cli.replay.findings import Findings
from steadyserve_cli.replay.outcome import Outcome, month_basis
from steadyserve_cli.replay.study import Study
from steadyserve_cli.replay.ways import TRACKING, Candidate, choose, latency_goal_outcome, smallest_fixed_outcome
from steadyserve_cli.simulation.contenders import FORESIGHT, Contest, PolicyFactory, built_in_policies
from steadyserve_cli.traces.trace import MINUTES_A_DAY, Trace
from steadyserve_cli.words import format_duration


def first_scored_minute(trace: Trace, warm_up: int | None) -> int:
    """Return the minutes of warm-up: by default half the trace, and at most a week."""
    minutes = len(trace.requests)
    first = min(minutes // 2, 7 * MINUTES_A_DAY) if warm_up is None else warm_up
    if not any(trace.requests[first:]):
        raise ValueError(
            f"{trace.name} has {minutes} minutes, and no requests after the {first} of warm-up; lower --warm-up"
        )
    return first


def run_contenders(
    study: Study, first: int, target: float | None, own: Mapping[str, PolicyFactory], on_policy: Callable[[int], None]
) -> Findings:
    """Run each policy at ``target``, or else at its own best. ``on_policy`` gets their number after each."""
    [scenario] = study.scenarios
    scored = range(first, len(scenario.trace.requests))
    contest = Contest(scenario.trace, scenario.fleet, first, scenario.budget)
    policies = {**built_in_policies(scenario.fleet), **own}
    outcomes = [latency_goal_outcome(scenario)] if scenario.goal else []
    for name, make in policies.items():
        found = contest.search(make, target)
        candidate = Candidate(name, make, getattr(make, "keywords", {}))
        outcomes.append(candidate.outcome(scenario, found.target, found.run, found.tried))
        on_policy(len(policies))
    outcomes.append(smallest_fixed_outcome(scenario, contest))
    within_goal = replace(contest, fleet=replace(scenario.fleet, capacity=scenario.carried))
    outcomes.append(Outcome(FORESIGHT, scenario, within_goal.foresight().run))

    deployable = [each for each in outcomes if each.code and each.settings.get("target", 0) <= scenario.fleet.capacity]
    kept = [each for each in deployable if each.keeps_goal(scored)]
    warm_up = f", after {format_duration(60 * first)} of warm-up" if first else ""
    method = [f"Scored: {scenario.trace.stretch(scored)}{warm_up}."]
    if target is None:
        method.append("Each policy has its cheapest target that keeps the goal in those minutes, or else its best.")
    best = choose(kept, month_basis(scored))
    return Findings("What each policy would have cost", study, outcomes, best, scored, scored, scored, method)


def verdict(findings: Findings) -> str:
    """Return a sentence that names the cheapest contender that keeps the goal, whether or not it can be deployed."""
    scenario, minutes = findings.scenario, findings.scored
    costs = {
        each.name: findings.monthly_cost(each)
        for each in findings.outcomes
        if each.keeps_goal(minutes) and each.name != FORESIGHT
    }
    if not costs:
        return f"Nothing keeps the goal of {scenario.aim}; raise --max or --budget."
    winner, usual = min(costs, key=costs.__getitem__), TRACKING[scenario.platform_name]
    saving = (
        f", at {1 - costs[winner] / costs[usual]:.1%} less than {usual}" if costs[winner] < costs.get(usual, 0) else ""
    )
    return f"{winner} is the cheapest with {scenario.aim}{saving}."


def replay_to_json(findings: Findings) -> dict[str, Any]:
    """Return the document that ``--json`` prints."""
    return findings.to_json() | {
        "results": [
            {
                "policy": each.name,
                "target": each.settings.get("target"),
                "within_budget": each.keeps_goal(findings.scored),
                **each.to_json(findings.scored),
                "monthly_cost": round(findings.monthly_cost(each), 2),
            }
            for each in findings.rows
        ]
    }
