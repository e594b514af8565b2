"""LatencyGoal on a bad day, in short: three hours of calm, and three from the start of the storm."""

from dataclasses import replace
from functools import cache

import pytest

from steadyserve_control.policy import Bounds, LatencyGoal, Observation, Traffic
from steadyserve_control.spec.names import CAPACITY, PEAK
from tests.support.closed_loop import DAY, GENERATOR, HOUR, RANKER, START, Loop, slowed

SERVICES = {"ranker": (RANKER, 0.3), "generator": (GENERATOR, 15)}
NEED, CALM = 8, 3 * HOUR


@pytest.fixture(params=[True, False], ids=["with refusals", "without"])
def tells_refusals(request):
    return request.param


@pytest.fixture(params=SERVICES)
def name(request):
    return request.param


def new_loop(name, replicas, tells_refusals):
    goal_s = SERVICES[name][1]
    loop = Loop(LatencyGoal(goal_s), replicas, goal_s, bounds=Bounds(1, 200))
    loop.tells_refusals = tells_refusals
    return loop


@cache
def _calm(name, tells_refusals, need):
    server = SERVICES[name][0]
    return new_loop(name, max(round(1.5 * need), 1), tells_refusals).run(server, need * server.capacity, CALM)


def calm(name, tells_refusals, need=NEED):
    server = SERVICES[name][0]
    return _calm(name, tells_refusals, need).fork(), server, NEED * server.capacity


def failing(latency_s, late):
    return lambda one: replace(one, mean_latency_s=latency_s, late=late * one.requests, refused=late * one.requests)


def assert_weathered(loop, since, most_over_need=2.5):
    assert loop.bad_minutes(since) <= 30
    assert loop.late(-HOUR) < 0.05
    assert loop.over_need(-HOUR) < most_over_need
    assert not any(loop.problems(-HOUR))


@pytest.mark.parametrize("late", [0, 1], ids=["the callers'", "the server's"])
@pytest.mark.parametrize("minutes", [1, 30])
def test_quick_errors_neither_shrink_the_fleet_nor_teach_a_capacity(name, tells_refusals, late, minutes):
    loop, server, rate = calm(name, tells_refusals)
    before, capacity = loop.desired, loop.decisions[-1].beliefs[CAPACITY]
    loop.run(server, rate, minutes, shown=failing(0.002, late)).run(server, rate, 10)
    assert min(loop.billed[CALM:]) >= before - 1
    assert loop.decisions[-1].beliefs[CAPACITY] < 1.15 * capacity
    assert_weathered(loop.run(server, rate, 2 * HOUR), CALM + minutes)


@pytest.mark.parametrize("history", [CALM, 0], ids=["after calm", "alone"])
def test_a_warm_up_that_replays_quick_errors_does_no_harm(name, tells_refusals, history):
    loop, server, rate = calm(name, tells_refusals)
    loop.run(server, rate, 5, shown=failing(0.002, 0))
    past = list(enumerate(loop.traffic))[CALM - history : -2]
    loop.state = loop.policy.warm_up_on(
        Observation(START + 60 * (minute + 2), one.requests, 0, 0, traffic=one) for minute, one in past
    )
    assert_weathered(loop.run(server, rate, 3 * HOUR), CALM)


@pytest.mark.parametrize("history", [True, False], ids=["after calm", "from the start"])
def test_an_outage_with_no_latency_raises_the_alarm_and_not_the_fleet(name, tells_refusals, history):
    loop, server, rate = calm(name, tells_refusals)
    if not history:
        loop = new_loop(name, 12, tells_refusals)
    start, before = len(loop.traffic), loop.desired
    loop.run(server, rate, 3 * HOUR, shown=failing(None, 1))
    assert all(loop.problems(start + 12))
    assert NEED < min(loop.billed[start:]) <= max(loop.billed[start:]) <= 2 * before
    assert sum(loop.billed[start:]) < 1.3 * before * 3 * HOUR
    assert_weathered(loop.run(server, rate, 2 * HOUR), start + 3 * HOUR)


def test_a_model_that_is_too_slow_for_a_while_is_kept_up_with_and_then_forgotten(name, tells_refusals):
    loop, server, rate = calm(name, tells_refusals)
    loop.run(slowed(server, 8), rate, 2 * HOUR)
    assert all(loop.problems(CALM + 14))
    assert loop.minutes_short(CALM + HOUR) == 0
    assert_weathered(loop.run(server, rate, 2 * HOUR), CALM + 2 * HOUR)


@pytest.mark.parametrize("before", [NEED / 10, NEED / 500], ids=["a lasting step", "a launch after quiet hours"])
def test_a_sudden_load_is_met_without_a_wild_order(name, tells_refusals, before):
    loop, server, rate = calm(name, tells_refusals, before)
    loop.run(server, rate, 3 * HOUR)
    assert_weathered(loop, CALM, 2.5 if tells_refusals else 3.5)  # Without refusals, it cannot tell how short it is.
    assert max(loop.billed) <= 5 * NEED
    assert min(decision.beliefs[PEAK] for decision in loop.decisions[CALM + 3 :]) > 0.9 * rate


@pytest.mark.parametrize("patience", [1, 0.002], ids=["queues", "sheds"])
def test_one_overloaded_replica_is_not_taken_for_a_broken_model(name, tells_refusals, patience):
    server = SERVICES[name][0]
    server = replace(server, max_wait_s=patience * server.max_wait_s)
    loop = new_loop(name, 1, tells_refusals).run(server, NEED * server.capacity, 4 * HOUR)
    assert loop.bad_minutes() <= 30
    assert loop.late(-HOUR) < 0.03
    assert loop.over_need(-HOUR) < 3
    assert not any("out of reach" in decision.reason for decision in loop.decisions)


def test_a_spike_whose_slow_requests_end_in_the_next_minute_is_not_taken_as_well_served():
    """One replica carries 100 a minute. Each fifth minute brings 600, and the lateness shows in the silence after."""
    policy, state, replicas, late = LatencyGoal(20), None, [3] * 6, 0
    for minute in range(DAY):
        spike = 600 * (minute % 5 == 0)
        traffic = Traffic(spike, replicas[-3], 4 if spike else 15 if late else None, late, 0)
        late = max(spike - 100 * replicas[-3], 0)
        seen = Observation(START + 60 * minute, spike, replicas[-1], replicas[-1], traffic=traffic)
        decision = policy.decide(seen, Bounds(1, 50), state)
        state = decision.state
        replicas.append(decision.replicas)
    assert decision.beliefs[CAPACITY] < 140
    assert sum(count >= 6 for count in replicas[-600:]) > 500


def test_a_verdict_from_an_outage_does_not_outlast_it(tells_refusals):
    """The model comes back slower, so that the fleet that kept up before is now overloaded."""
    loop, server, rate = calm("generator", tells_refusals)
    loop.run(server, rate, 3 * HOUR, shown=failing(None, 1)).run(slowed(server, 1.6), rate, 2 * HOUR)
    assert not any("out of reach" in decision.reason for decision in loop.decisions[CALM + 3 * HOUR + 10 :])
    assert loop.bad_minutes(CALM + 3 * HOUR) <= 45
