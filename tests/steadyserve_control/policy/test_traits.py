from dataclasses import dataclass

import pytest

from steadyserve_control.policy import Forecast, Hysteresis, LatencyGoal, Observation, Traits
from steadyserve_control.policy.traits import traits_of, warmed_up
from tests.support.controller.policies import Fixed, Learner, Timely, Watcher

TWO_WEEKS_S = 1_209_600


class Declared(Fixed):
    traits = Traits(goal_s=2, warm_up_s=60, max_gap_s=100)

    def warm_up_on(self, observations):
        return len(observations)


class ShortForecast(Forecast):
    warm_up_s = 3600


class DeclaredForecast(Forecast):
    traits = Traits(warm_up_s=7200)


@dataclass(frozen=True)
class TimelyHysteresis(Hysteresis):
    latency_goal_s: float = 0.5


class Wrapper:
    latency_goal_s = 3

    def __getattr__(self, name):
        return getattr(LatencyGoal(1), name)


class OtherTraits(Fixed):
    traits = ("calm", "thrifty")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        pytest.param(Hysteresis(4, max_gap_s=90), Traits(traffic=True, max_gap_s=90, target=4), id="Hysteresis"),
        pytest.param(Forecast(4), Traits(traffic=True, warm_up_s=TWO_WEEKS_S, target=4), id="Forecast"),
        pytest.param(LatencyGoal(2, first_chunk=True), Traits(2, True, True, TWO_WEEKS_S), id="LatencyGoal"),
        pytest.param(Fixed(), Traits(), id="a plain policy asks for nothing"),
        pytest.param(Declared(), Traits(2, False, True, 60, 100), id="a goal implies traffic"),
        pytest.param(DeclaredForecast(4), Traits(warm_up_s=7200, target=4), id="a subclass has its own traits"),
        pytest.param(Learner(), Traits(warm_up_s=3600, target=4), id="the attribute of release 0.1"),
        pytest.param(Watcher(warm_up_s=60), Traits(traffic=True, warm_up_s=60), id="the later attributes"),
        pytest.param(Timely(), Traits(0.5, traffic=True), id="no history without a method to take it"),
        pytest.param(
            ShortForecast(4), Traits(traffic=True, warm_up_s=3600, target=4), id="a subclass changes an attribute"
        ),
        pytest.param(TimelyHysteresis(4), Traits(0.5, traffic=True, target=4), id="a subclass adds one"),
        pytest.param(Wrapper(), Traits(3, False, True, TWO_WEEKS_S), id="a wrapper changes one"),
        pytest.param(OtherTraits(), Traits(), id="the name was free in earlier releases"),
    ],
)
def test_what_a_policy_needs(policy, expected):
    assert traits_of(policy) == expected


def test_a_goal_that_is_no_time_is_refused():
    with pytest.raises(ValueError, match="latency_goal_s is -1"):
        traits_of(Timely(latency_goal_s=-1))


@pytest.mark.parametrize("policy", [Forecast, Forecast(4), LatencyGoal, LatencyGoal(1)])
def test_the_released_attributes_can_still_be_read(policy):
    assert (policy.uses_traffic, policy.warm_up_s) == (True, TWO_WEEKS_S)


def test_each_kind_of_warm_up_gets_history_in_its_own_form():
    history = [Observation(60, 5, 1, 1), Observation(120, None, 1, 1)]
    assert warmed_up(Declared(), history) == 2
    assert warmed_up(Learner(), history)["seen"] == [[60, 5], [120, None]]
