"""The guard's rules, over arbitrary minutes, with a learner that proposes anything at all.

Each rule is judged from the observations and the decisions alone.
"""

import json
import math
import random
from functools import cache
from typing import NamedTuple

import pytest

from steadyserve_control.policy import Bounds, Decision, LatencyGoal, Observation, Traffic
from steadyserve_control.policy.latency import policy as module
from tests.support.closed_loop import DAY, START

GOAL_S, USUAL_S, BOUNDS = 1, 0.3, Bounds(1, 10_000)
LEARNERS = {
    "wants one": lambda chance, desired: 1,
    "wants all": lambda chance, desired: 10_000,
    "erratic": lambda chance, desired: chance.choice([0, 1, desired // 2, desired, 3 * desired, 10_000]),
}
# The latency, the share that is late, and the share that is refused.
WEATHER = [
    *[(USUAL_S, 0, 0)] * 4,
    (USUAL_S, 0.05, 0),
    (0.002, 0, 0),
    (0.002, 1, 1),
    (None, 1, 1),
    (USUAL_S, 0.6, 0.6),
    (5 * GOAL_S, 1, 0),
    (30 * GOAL_S, 1, 0.5),
]


class Step(NamedTuple):
    traffic: Traffic
    desired: int
    proposed: int
    decision: Decision

    @property
    def late(self):
        return self.traffic.late / self.traffic.requests

    @property
    def rate(self):
        return self.traffic.requests / self.traffic.replicas

    @property
    def gave_up(self):
        return "the goal is out of reach" in self.decision.reason


def drive(learner, minutes, tells_refusals=True, replicas=20, seed=0):
    """Each minute is its requests and its weather. An order is carried out at once, and shows two minutes later."""
    chance, state, counts, steps, proposals = random.Random(seed), None, [replicas] * 3, [], []

    def propose(memory, seen, *_):
        proposals.append(LEARNERS[learner](chance, seen.desired))
        return proposals[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "plan", propose)
        patch.setattr(module, "expected_peak", lambda *_: chance.choice([0, 1e9]))
        for minute, (requests, (latency_s, late, refused)) in enumerate(minutes):
            refused = refused * requests if tells_refusals else None
            traffic = Traffic(requests, counts[-3], latency_s, late * requests, refused)
            seen = Observation(START + 60 * minute, requests, counts[-1], counts[-1], traffic=traffic)
            decision = LatencyGoal(GOAL_S).decide(seen, BOUNDS, state)
            assert not decision.restarted
            state = json.loads(json.dumps(decision.state, allow_nan=False))
            steps.append(Step(traffic, counts[-1], proposals[-1], decision))
            counts.append(decision.replicas)
    return steps


@cache
def runs():
    found = []
    for seed in range(24):
        chance, minutes = random.Random(seed), []
        while len(minutes) < 300:
            spell = round(10 ** chance.uniform(2, 4)), chance.choice(WEATHER)
            minutes += [spell] * chance.choice([1, 1, 2, 5, 12, 40])
        found.append(drive(list(LEARNERS)[seed % 3], minutes, seed % 2 == 0, seed=seed))
    return found


def steps_where(applies):
    """A rule that never applied would pass unseen."""
    found = [(run, index) for run in runs() for index in range(len(run)) if applies(run, index)]
    assert len(found) > 30
    return found


def test_it_does_not_shrink_while_many_are_late_unless_replicas_have_been_shown_not_to_help():
    for run, index in steps_where(lambda run, index: run[index].late >= 0.25 and not run[index].gave_up):
        assert run[index].decision.replicas >= run[index].desired


def test_it_gives_up_only_after_lateness_at_a_clearly_lower_rate():
    for run, index in steps_where(lambda run, index: index and run[index].gave_up and not run[index - 1].gave_up):
        # A lull counts at the rate of the minute before it, whose backlog it may hold.
        loads = [max(one.traffic.requests for one in run[max(at - 1, 0) : at + 1]) for at in range(index + 1)]
        rates = [load / one.traffic.replicas for load, one in zip(loads, run, strict=False)]
        assert min(rates[-12:]) * 1.25 <= max(rate for rate, one in zip(rates, run, strict=False) if one.late)
        assert any(one.late for one in run[index - 2 : index + 1])


def test_it_never_shrinks_to_a_rate_far_above_one_that_was_answered_on_time():
    def shrinks(run, index):
        return run[index].decision.replicas < run[index].desired and not run[index].gave_up

    for run, index in steps_where(shrinks):
        proven = max(one.rate for one in run[:index] if not one.late)
        load, replicas = run[index].traffic.requests, run[index].decision.replicas
        assert load / replicas <= 1.3 * proven + 1e-3 or replicas >= math.ceil(load / proven * 0.999) - 1


def test_a_rule_that_changes_the_count_says_so():
    for run in runs():
        for step in run:
            changed = step.decision.replicas != BOUNDS.clamp(step.proposed)
            assert ", but " in step.decision.reason or not changed


def test_an_outage_is_reported_within_ten_minutes():
    def ten_bad(run, index):
        return index >= 9 and all(step.late >= 0.25 for step in run[index - 9 : index + 1])

    for run, index in steps_where(ten_bad):
        assert run[index].decision.problem


each_learner = pytest.mark.parametrize("learner", LEARNERS)
each_caller = pytest.mark.parametrize("tells_refusals", [True, False])
CALM = [(2000, WEATHER[0])]


@each_caller
@pytest.mark.parametrize("weather", [(0.002, 1, 1), (None, 1, 1), (USUAL_S, 0.6, 0.6), (2 * GOAL_S, 1, 0)], ids=str)
def test_lateness_that_replicas_do_not_change_bounds_the_fleet_and_is_tested_again(tells_refusals, weather):
    for learner in ("wants one", "wants all"):
        steps = drive(learner, CALM * 5 + [(2000, weather)] * 240, tells_refusals)
        before, counts = steps[5].desired, [step.decision.replicas for step in steps[5:]]
        assert max(counts) <= (4 if learner == "wants all" else 2.5) * before
        assert all(step.decision.problem for step in steps[15:])
        verdicts = "".join("v" if step.gave_up else "." for step in steps)
        assert "v." in verdicts and ".v" in verdicts[verdicts.index("v.") :]
        if weather[2] == 1:  # Nothing shows what keeps up, so it goes no lower than what was on time.
            assert min(counts) >= 20


@each_learner
def test_quick_errors_prove_nothing(learner):
    steps = drive(learner, CALM * 5 + [(2000, (0.002, 0, 0))] * 120)
    assert min(step.decision.replicas for step in steps) >= 20 / 1.3


@each_learner
def test_calm_traffic_never_gets_many_times_its_need(learner):
    assert max(step.decision.replicas for step in drive(learner, CALM * 120)) <= 3 * 20 + 1


def test_an_allowance_that_stays_overspent_for_a_day_is_reported():
    steps = drive("erratic", [(2000, (USUAL_S, 0.015, 0))] * (DAY + 5))
    assert not any(step.decision.problem for step in steps[: DAY - 5])
    assert "broken for 24 hours: 1.50% of the week's requests were late" in steps[-1].decision.problem
