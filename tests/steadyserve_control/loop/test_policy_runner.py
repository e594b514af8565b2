from contextlib import closing

import pytest

from steadyserve_control.loop.policy_runner import PolicyRunner
from steadyserve_control.loop.sandbox import PolicyError, Sandbox
from steadyserve_control.policy import Bounds, Hysteresis, Observation
from steadyserve_control.spec.stored_policy import policy_to_json
from tests.support.controller.policies import Counter, Faulty, Slow, Watcher

SEEN = Observation(time=1_800_000_000, load=8, ready=2, desired=2)


@pytest.fixture
def runner_of():
    with closing(Sandbox()) as sandbox:
        yield lambda policy: PolicyRunner(policy_to_json(policy), sandbox)


def test_a_problem_reaches_the_loop(runner_of):
    assert runner_of(Watcher(problem="too slow")).decide(SEEN, Bounds(1, 9), None).problem == "too slow"


@pytest.mark.parametrize("fault", ["NaN state", "large state"])
def test_a_state_that_cannot_be_stored_spoils_the_decision(runner_of, fault):
    with pytest.raises(PolicyError):
        runner_of(Faulty(fault)).decide(SEEN, Bounds(1, 9), None)


def test_a_policy_that_was_lost_is_not_asked_again_without_its_state(runner_of):
    with pytest.raises(PolicyError, match="ended its process"):
        runner_of(Faulty("dies of its state")).decide(SEEN, Bounds(1, 9), {"learned": 1})
    assert runner_of(Counter()).decide(SEEN, Bounds(1, 9), {"calls": 4}).reason == "call 5"


def test_only_a_users_code_counts_as_time_spent(runner_of):
    theirs, ours = runner_of(Slow(0.05)), runner_of(Hysteresis(4))
    for runner in (theirs, ours):
        runner.decide(SEEN, Bounds(1, 9), None)
    assert (theirs.spent_s >= 0.05, ours.spent_s) == (True, 0)
