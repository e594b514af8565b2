"""`steadyserve tune`: choose settings on the earlier part of a trace, and check them on the later part."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from steadyserve_cli.replay import ways
from steadyserve_cli.replay.findings import Findings
from steadyserve_cli.replay.outcome import Outcome, month_basis
from steadyserve_cli.replay.scenario import Scenario
from steadyserve_cli.replay.study import Study
from steadyserve_cli.replay.ways import HYSTERESIS, IN_CONTROLLER, LATENCY_GOAL, TRACKING, Candidate, choose
from steadyserve_cli.simulation.contenders import FORECAST, LOWEST_TARGET, Attempt, Contest
from steadyserve_cli.traces.trace import MINUTES_A_DAY
from steadyserve_cli.words import three_digits

# Ratios between targets.
_FIRST_STRIDE, _CLOSE_ENOUGH = 1.15, 1.04
# The search ends once no target can save more than this share, which is well within a near tie.
_LEAST_SAVING = 0.02
# For one setting of Forecast, which is slow to run. The other policies' best targets lie too far apart for a cap.
_MOST_RUNS, _RUNS_TO_CATCH_UP = 5, 3
# A target that just keeps a latency goal would miss it in every other week, so the search aims at this share.
_SHARE_OF_BUDGET = 0.8
_LATENCY_GOAL_SHARES = (1, 0.7, 0.4)
# A kind of replica that costs this many times as much as another under the platform's autoscaler cannot catch up.
_OUT_OF_THE_RACE = 1.25


class _Tuner:
    """Finds the best settings of each way of scaling, for one kind of replica."""

    def __init__(self, scenario: Scenario, earlier: range, on_candidate: Callable[[], None]) -> None:
        self.scenario, self._earlier, self._on_candidate = scenario, earlier, on_candidate
        trace = replace(scenario.trace, requests=scenario.trace.requests[: earlier.stop])
        budget = scenario.budget * (_SHARE_OF_BUDGET if scenario.goal else 1)
        self._contest = Contest(trace, scenario.fleet, earlier.start, budget)
        self.candidates = ways.candidates(scenario, earlier.stop)
        self._likely_target = scenario.carried

    def without_controller(self) -> list[Outcome]:
        names = dict.fromkeys(each.name for each in self.candidates if each.name not in IN_CONTROLLER)
        return [ways.smallest_fixed_outcome(self.scenario, self._contest), *map(self.best_of, names)]

    def best_of(self, name: str) -> Outcome:
        if name == LATENCY_GOAL:
            return self._latency_goal()
        searched: list[tuple[Candidate, Attempt]] = []
        for candidate in (each for each in self.candidates if each.name == name):
            searched.append((candidate, self._search(candidate, searched[0][1] if searched else None)))
            searched.sort(key=lambda pair: self._contest.rank(pair[1]))
            self._on_candidate()
        candidate, best = searched[0]
        if name in (TRACKING[self.scenario.platform_name], HYSTERESIS) and best.within_budget:
            self._likely_target = best.target  # The slower policies that follow start from here.
        return candidate.outcome(self.scenario, best.target, tried=best.tried)

    def _search(self, candidate: Candidate, rival: Attempt | None) -> Attempt:
        """Try targets, to beat the ``rival``. No target is above a replica's capacity.

        It strides ever further from a likely target until it has passed the budget, and then bisects.
        """
        capacity, rank = self.scenario.fleet.capacity, self._contest.rank
        target, stride = rival.target if rival else self._likely_target, _FIRST_STRIDE
        lowest, low, high = LOWEST_TARGET * capacity, 0.0, math.inf
        # A lower target costs more, so whatever keeps the budget costs at least what an attempt that missed it did.
        floor, to_beat = 0, rival.score.replica_minutes if rival and rival.within_budget else math.inf
        attempts = []
        while True:
            attempts.append(self._contest.attempt(candidate.make, min(three_digits(target), capacity)))
            score = attempts[-1].score
            if attempts[-1].within_budget:
                low, to_beat = target, min(to_beat, score.replica_minutes)
                # The bill falls no faster than the target rises, so a shorter stride could not catch up.
                stride = max(stride, score.replica_minutes / (to_beat or 1) / (1 - _LEAST_SAVING))
            else:
                high, floor = target, score.replica_minutes
            is_narrow = low >= capacity or high <= max(lowest, low * _CLOSE_ENOUGH * 1.001)
            is_behind = rival and all(rank(each) >= rank(rival) for each in attempts)
            # Until something has kept the budget and something has missed it, the search goes on.
            runs = _RUNS_TO_CATCH_UP if is_behind else _MOST_RUNS
            is_spent = max(to_beat, high) < math.inf and len(attempts) >= runs
            if is_narrow or floor >= (1 - _LEAST_SAVING) * to_beat or (is_spent and candidate.name == FORECAST):
                return self._contest.best(attempts)
            if low and high < math.inf:
                target = math.sqrt(low * high)
            else:
                target, stride = min(low * stride, capacity) if low else max(high / stride, lowest), stride**2

    def _latency_goal(self) -> Outcome:
        """It corrects itself, so it needs no margin; but a stricter percent is tried if it falls short."""
        for share in _LATENCY_GOAL_SHARES:
            outcome = ways.latency_goal_outcome(self.scenario, share)
            missed = outcome.score(self._earlier).missed
            if not self.scenario.budget < missed < 3 * self.scenario.budget:
                break
        self._on_candidate()
        return outcome


def tune(study: Study, on_candidate: Callable[[int], None] = lambda total: None) -> Findings:
    """Recommend a kind of replica and a way to scale it. ``on_candidate`` gets about how many there are, after each."""
    scenario = study.scenarios[0]
    trace, end = scenario.trace, len(scenario.trace.requests)
    split = end * 2 // 3
    earlier, later = range(min(split // 3, 7 * MINUTES_A_DAY), split), range(split, end)
    if not any(trace.requests[earlier.start : split]):
        raise ValueError(
            f"{trace.name} has no requests from {trace.time_of(earlier.start)} to {trace.time_of(split)} to choose on"
        )

    def advance() -> None:
        quick = sum(each.name not in IN_CONTROLLER for each in tuners[0].candidates)
        on_candidate(len(tuners[0].candidates) + bool(scenario.goal) + quick * (len(tuners) - 1))

    def cost(outcome: Outcome) -> float:
        return outcome.monthly_cost(outcome.score(earlier))

    def rank(outcome: Outcome) -> tuple[float, float]:
        return max(outcome.score(earlier).missed, scenario.budget), cost(outcome)

    # The policies in the controller are slow to run, so only the most promising kind of replica gets them all.
    tuners = [_Tuner(each, earlier, advance) for each in study.scenarios]
    field = sorted(((tuner, tuner.without_controller()) for tuner in tuners), key=lambda pair: min(map(rank, pair[1])))
    (leader, quick), *others = field
    slow = [leader.best_of(name) for name in IN_CONTROLLER if scenario.goal or name != LATENCY_GOAL]
    outcomes = [*quick, *slow]
    promising = (_recommend(slow, earlier, later) or min(slow, key=rank)).name
    for tuner, theirs in others:
        close = cost(min(theirs, key=rank)) <= _OUT_OF_THE_RACE * cost(min(quick, key=rank))
        outcomes += [*theirs, tuner.best_of(promising)] if close else theirs

    outcomes.sort(key=rank)
    winner = _recommend(outcomes, earlier, later)
    if winner is None:
        raise ValueError(
            f"nothing stays within the budget: the least {scenario.missed} share is "
            f"{outcomes[0].score(earlier).missed:.2%}; raise --max or --budget, or check the replica's capacity"
        )
    outcomes.sort(key=lambda outcome: outcome is not winner)
    method = [
        f"Settings were chosen on the earlier part: {scenario.trace.stretch(earlier)}.",
        f"They were checked on the later part: {scenario.trace.stretch(later)}.",
    ]
    return Findings(
        "What to run, and what it will cost", study, outcomes, winner, range(earlier.start, end), earlier, later, method
    )


def _recommend(outcomes: Sequence[Outcome], earlier: range, later: range) -> Outcome | None:
    """Choose by a month's cost among those that pass the check. If none does, go by the earlier part alone."""
    kept = [each for each in outcomes if each.keeps_goal(earlier)]
    first = choose(kept, earlier)
    # Without a latency goal the settings have no margin, so passing the check is much a matter of luck.
    if first is None or not (first.scenario.goal or first.keeps_goal(later)):
        return first
    passed = [each for each in kept if each.keeps_goal(later)]
    return choose(passed, month_basis(range(earlier.start, later.stop))) or first


def tuning_to_json(findings: Findings) -> dict[str, Any]:
    """Return the document that ``--json`` prints."""
    winner = findings.outcomes[0]
    return findings.to_json() | {
        "split_minute": findings.checked.start,
        "winner": winner.name,
        "python": "\n".join(winner.code) or None,
        "choices": [
            {
                "policy": each.name,
                "replica": each.scenario.replica.name,
                "instance_type": each.scenario.replica.instance_type,
                "settings": each.settings,
                "within_budget": each.keeps_goal(findings.chosen_on),
                "monthly_cost": round(findings.monthly_cost(each), 2),
                "controller_monthly_cost": each.controller_cost,
                "earlier": each.to_json(findings.chosen_on),
                "later": each.to_json(findings.checked),
                "python": "\n".join(each.code) or None,
            }
            for each in findings.outcomes
        ],
    }
