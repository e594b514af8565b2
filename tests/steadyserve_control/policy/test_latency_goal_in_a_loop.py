"""What LatencyGoal promises, where it meets the results of its own decisions."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest

from steadyserve_control.policy import Bounds, LatencyGoal, Observation
from steadyserve_control.policy.latency.memory import Memory
from steadyserve_control.spec.names import ALLOWANCE, CAPACITY, PEAK
from tests.support.closed_loop import (
    DAY,
    GENERATOR,
    GENERATOR_GOAL_S,
    HOUR,
    RANKER,
    RANKER_GOAL_S,
    START,
    Loop,
    RequestByRequest,
    daily,
    slowed,
)

# Each is a server, its goal, its traffic and the fleet that the policy finds.
SERVICES = {
    "ranker": (RANKER, RANKER_GOAL_S, daily(8 * RANKER.capacity), 16),
    "generator": (GENERATOR, GENERATOR_GOAL_S, daily(3 * GENERATOR.capacity), 6),
}
each_service = pytest.mark.parametrize("name", SERVICES)
LEARNED = DAY + 4 * HOUR


def new_loop(goal_s, replicas, percent=99, **more):
    return Loop(LatencyGoal(goal_s, percent), replicas, goal_s, **more)


@cache
def _learned(name):
    server, goal_s, rate, replicas = SERVICES[name]
    more = {"queues": RequestByRequest} if name == "generator" else {}
    return new_loop(goal_s, replicas, **more).run(server, rate, LEARNED)


def learned(name):
    """A loop that has run for `LEARNED` minutes, with its server and its traffic."""
    return _learned(name).fork(), SERVICES[name][0], SERVICES[name][2]


@each_service
def test_without_history_it_shrinks_with_care_and_finds_what_a_replica_carries(name):
    loop, server, rate = learned(name)
    assert loop.billed[:10] == [SERVICES[name][3]] * 10
    assert loop.late(0, DAY) <= 0.02
    assert loop.over_need(-12 * HOUR) < 1.6
    assert loop.changes() <= 8 * LEARNED / HOUR
    assert not any(loop.problems())
    beliefs = loop.decisions[-1].beliefs
    assert beliefs[CAPACITY] == pytest.approx(server.highest_rate(loop.goal_s, 0.01), rel=0.12)
    assert beliefs[PEAK] == pytest.approx(rate(LEARNED), rel=0.12)
    assert beliefs[ALLOWANCE] == pytest.approx(100 * (1 - loop.late() / 0.01), abs=8)


@pytest.mark.parametrize("replicas", [1, 60])
def test_it_recovers_from_a_fleet_of_the_wrong_size(replicas):
    loop = new_loop(RANKER_GOAL_S, replicas).run(RANKER, 6 * RANKER.capacity, 14 * HOUR)
    assert loop.late(HOUR) <= 0.015
    assert loop.over_need(-2 * HOUR) < 2
    assert not any(loop.problems(HOUR))


def test_a_looser_percent_buys_fewer_replicas():
    strict, loose = (new_loop(0.3, 20, percent).run(RANKER, 10 * RANKER.capacity, DAY) for percent in (99.8, 95))
    assert strict.late() <= 0.002 < 0.01 < loose.late(12 * HOUR) <= 0.055
    assert loose.over_need(12 * HOUR) < 0.9 * strict.over_need(12 * HOUR)


@each_service
def test_a_slower_model_is_back_within_the_goal_in_two_hours(name):
    loop, server, rate = learned(name)
    loop.run(slowed(server, 1.3), rate, 6 * HOUR)
    assert loop.late(LEARNED, LEARNED + 10) > 0.05
    assert loop.late(LEARNED + 2 * HOUR, LEARNED + 3 * HOUR) < 0.02
    assert loop.late(LEARNED + 2 * HOUR) < 0.015
    assert loop.over_need(LEARNED + 2 * HOUR) < 2.5


@each_service
def test_a_faster_model_is_found_out_within_a_day(name):
    loop, server, rate = learned(name)
    loop.run(slowed(server, 0.5), rate, DAY)
    assert loop.over_need(-2 * HOUR) <= 1.7
    assert loop.late(LEARNED) < 0.015


def assert_only_keeps_up(loop, first):
    assert loop.over_need(first) <= 2.8
    assert loop.over_need(first + 2 * HOUR) <= 2.2
    assert loop.minutes_short(first + 2 * HOUR) == 0
    assert all(loop.problems(first + 2 * HOUR))
    assert any("is out of reach" in decision.reason for decision in loop.decisions[-HOUR:])
    assert "even with replicas to spare" in loop.problems()[-1]


@each_service
@pytest.mark.parametrize("goal", [0.5, 1.5], ids=["all are late", "a tenth are late"])
def test_a_model_that_is_too_slow_when_idle_does_not_run_up_the_bill(name, goal):
    server, _, rate, replicas = SERVICES[name]
    assert_only_keeps_up(new_loop(goal * server.mean_service_s, replicas).run(server, rate, 8 * HOUR), 0)


@each_service
@pytest.mark.parametrize("fault", ["slow dependency", "dependency that holds the workers", "failing dependency"])
def test_a_dependency_does_not_run_up_the_bill_and_is_forgotten_once_it_recovers(name, fault):
    loop, server, rate = learned(name)
    match fault:
        case "slow dependency":
            loop.run(replace(server, overhead_s=loop.goal_s), rate, 5 * HOUR)
        case "dependency that holds the workers":
            loop.run(slowed(server, 3), rate, 5 * HOUR)
        case _:
            loop.run(server, rate, 5 * HOUR, failing=0.05)
    assert_only_keeps_up(loop, LEARNED)
    loop.run(server, rate, 3 * HOUR)
    assert not any(loop.problems(-2 * HOUR))
    assert loop.late(-2 * HOUR) < 0.015
    assert loop.over_need(-HOUR) < 1.8


def test_the_search_for_the_cause_of_lateness_adds_replicas_in_steps():
    loop, server, rate = learned("ranker")
    loop.run(replace(server, overhead_s=0.3), rate, 2 * HOUR)
    assert max(loop.billed[LEARNED:]) <= 2 * loop.billed[LEARNED - 1]


def test_after_a_burst_it_expects_no_less_than_the_usual_load():
    loop = new_loop(RANKER_GOAL_S, 2).run(RANKER, 1500, 1600).run(RANKER, 12_000, 15).run(RANKER, 1500, HOUR)
    assert min(decision.beliefs[PEAK] for decision in loop.decisions[-HOUR:]) > 1350


def test_a_maximum_that_is_too_low_is_not_taken_for_a_slow_model():
    loop = new_loop(RANKER_GOAL_S, 4, bounds=Bounds(1, 4)).run(RANKER, 2 * RANKER.capacity, 6 * HOUR)
    loop.run(RANKER, 6 * RANKER.capacity, 3 * HOUR)
    assert set(loop.billed[-2 * HOUR :]) == {4}
    assert "is outside 1 to 4" in loop.decisions[-1].reason
    assert "the fleet is at its maximum" in loop.problems()[-1]
    assert not any("out of reach" in decision.reason for decision in loop.decisions)


@pytest.mark.parametrize("name", SERVICES)
@pytest.mark.parametrize("an_hour", [3, 20])
def test_a_few_requests_an_hour_get_one_replica(name, an_hour):
    server, goal_s, _, _ = SERVICES[name]
    loop = new_loop(goal_s, 4).run(server, an_hour / 60, DAY)
    assert sum(loop.billed[12 * HOUR :]) <= 1.05 * 12 * HOUR
    assert not any(loop.problems())


def test_one_late_request_of_a_few_is_no_reason_to_grow():
    loop = new_loop(RANKER_GOAL_S, 1).run(RANKER, 0.1, DAY, failing=0.02)
    assert loop.late() > 0.01
    assert set(loop.billed) == {1}


@pytest.mark.parametrize("startup", [2, 15])
def test_it_learns_the_start_up_time_and_orders_that_much_earlier(startup):
    def rush(minute):
        return RANKER.capacity * (8 if minute % 180 >= 120 else 2)

    loop = new_loop(RANKER_GOAL_S, 4, startup=startup).run(RANKER, rush, 4 * DAY)
    assert Memory.from_state(loop.state).orders.startup == pytest.approx(startup, abs=0.5)
    last_rush = 4 * DAY - 60
    assert loop.traffic[last_rush].replicas > 8
    assert loop.billed[last_rush - startup - 20] < 8


def test_a_warm_up_knows_the_replica_and_the_day_at_its_first_decision():
    past, _, rate = learned("ranker")
    policy = past.policy
    history = [
        Observation(START + 60 * (minute + 2), one.requests, one.replicas, one.replicas, traffic=one)
        for minute, one in enumerate(past.traffic)
    ]
    warm = policy.decide(history[-1], past.bounds, policy.warm_up_on(history[:-1]))
    assert warm.beliefs[CAPACITY] == pytest.approx(RANKER.highest_rate(0.3, 0.01), rel=0.12)
    assert warm.beliefs[PEAK] == pytest.approx(rate(LEARNED), rel=0.12)
    assert Memory.from_state(warm.state).account.late == [history[-1].traffic.late]

    past.state, past.ready, past.desired = warm.state, 60, 60
    past.run(RANKER, rate, 2 * HOUR)
    counts = past.billed[LEARNED:]
    assert counts[:10] == [60] * 10
    assert all(after >= 0.75 * before for before, after in pairwise(counts))
    assert "comes down in steps" in past.decisions[LEARNED + 5].reason
    assert past.over_need(-HOUR // 2) < 1.6
