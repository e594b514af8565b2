import random
from dataclasses import dataclass, field

import pytest

from steadyserve_cli.simulation.contenders import PEERS, Contest, built_in_policies
from steadyserve_cli.simulation.peers import Hpa, RayServe, TargetTracking
from steadyserve_cli.simulation.server import Server
from steadyserve_cli.simulation.simulator import Fleet, Score, default_capacity, score, simulate
from steadyserve_cli.traces.synthetic import synthetic_trace
from steadyserve_cli.traces.trace import Trace
from steadyserve_control.policy import Bounds, Decision, Observation

FLEET = Fleet(capacity=10)


def trace_of(requests):
    return Trace("test", 6000, requests)


@dataclass
class Scripted:
    """Asks for the given counts at the given minutes, and remembers what it saw."""

    orders: dict
    seen: list = field(default_factory=list)

    def decide(self, observation, bounds, state):
        self.seen.append(observation)
        return Decision(self.orders.get(state or 0, observation.desired), "scripted", (state or 0) + 1)


def test_a_run_worked_out_by_hand():
    trace = trace_of([15, 20, 30, 30, 50, 30, 45, 10, 10, 15])
    # The orders of minutes 3 and 5 come while replicas start, and are dropped.
    policy = Scripted({1: 4, 3: 9, 5: 1, 7: 1})
    run = simulate(policy, trace, FLEET)
    assert run.billed == [2, 4, 4, 4, 4, 4, 4, 1, 1, 1]
    assert run.ready == [2, 2, 2, 2, 2, 2, 4, 1, 1, 1]
    assert score(run, trace, FLEET, 0) == Score(10, 29, (10 + 10 + 30 + 10 + 5 + 5) / 255, 2)
    assert score(run, trace, FLEET, 7) == Score(3, 3, 5 / 35, 1)
    assert [one.load for one in policy.seen] == [None, None, *trace.requests[:-2]]
    assert policy.seen[5] == Observation(6300, 30, ready=2, desired=4, can_resize=False)
    assert policy.seen[6] == Observation(6360, 50, ready=4, desired=4)


def test_no_start_up_time_and_the_bounds():
    run = simulate(Scripted({1: 50, 2: 0}), trace_of([0] * 3), Fleet(10, 0, Bounds(2, 5)))
    assert run.ready == run.billed == [2, 5, 2]


@pytest.mark.parametrize("name", built_in_policies(FLEET))
def test_every_policy_wakes_from_zero(name):
    run = simulate(built_in_policies(FLEET)[name](target=10), trace_of([0] * 5 + [8] * 15), Fleet(10, 5, Bounds(0, 5)))
    assert (run.ready[5], run.ready[-1]) == (0, 1)


@pytest.mark.parametrize("name", built_in_policies(FLEET))
def test_no_policy_can_see_the_future(name):
    chance = random.Random(0)
    past = [chance.uniform(20, 90) for _ in range(300)]
    quiet, busy = (
        simulate(built_in_policies(FLEET)[name](target=10), trace_of(past + [future] * 40), FLEET)
        for future in (0, 900)
    )
    # Minute 300 is the first that differs, and it is first seen at minute 302.
    assert quiet.billed[:302] == busy.billed[:302]
    assert quiet.billed != busy.billed


def changes(policy, requests):
    billed = simulate(policy, trace_of(requests), FLEET).billed
    return {minute: billed[minute] for minute in range(1, len(billed)) if billed[minute] != billed[minute - 1]}


@pytest.mark.parametrize(
    ("policy", "requests", "expected"),
    [
        pytest.param(TargetTracking(10), [20] * 5 + [55] * 9, {9: 6}, id="AWS: out on the third high minute"),
        pytest.param(TargetTracking(10), [20, 55, 55] * 6, {}, id="AWS: two high minutes are not enough"),
        pytest.param(TargetTracking(10), [50] + [20] * 20, {17: 2}, id="AWS: in on the fifteenth low minute"),
        pytest.param(TargetTracking(10), [200] + [180] * 20, {}, id="AWS: 90% of the target holds"),
        pytest.param(RayServe(10), [20, 55] + [20] * 16, {3: 6, 14: 2}, id="Ray: out at once, in on the eleventh"),
        pytest.param(RayServe(10), ([50] + [20] * 10) * 3, {}, id="Ray: a break restarts the count"),
        pytest.param(Hpa(10), [100] + [110] * 9, {}, id="HPA: within the tolerance"),
        pytest.param(Hpa(10), [10] + [300] * 14, {3: 5, 8: 10, 13: 20}, id="HPA: out by 4, or double"),
        pytest.param(Hpa(10), [90, 60] + [20] * 8, {7: 6, 8: 2}, id="HPA: in to the highest of five minutes"),
    ],
)
def test_the_peers_follow_their_rules(policy, requests, expected):
    assert changes(policy, requests) == expected


def test_foresight_orders_just_in_time():
    best = Contest(trace_of([10] * 7 + [30, 10, 20, 10]), FLEET, 0).foresight()
    assert best.run.billed == [1, 1, 3, 3, 3, 3, 3, 3, 2, 2, 1]
    assert best.run.ready == [1, 1, 1, 1, 1, 1, 1, 3, 2, 2, 1]
    assert best.score.overload == 0


@pytest.mark.parametrize(
    ("budget", "maximum", "replicas", "within"), [(0, 100, 6, True), (0.1, 100, 5, True), (0.09, 5, 5, False)]
)
def test_the_fixed_fleet_is_the_smallest_within_the_budget(budget, maximum, replicas, within):
    result = Contest(trace_of([20, 60, 20]), Fleet(10, 5, Bounds(1, maximum)), 0, budget).fixed_fleet()
    assert (result.run.billed[0], result.within_budget) == (replicas, within)


def test_the_search_bisects_seven_times_and_keeps_the_cheapest_within_the_budget():
    result = Contest(trace_of([200] * 60), FLEET, 40).search(RayServe)
    # 20 replicas carry the load, and 19 overload 5%.
    assert len(result.tried) == 7
    assert result.target == pytest.approx(10 * 0.02 * 80 ** (115 / 128))
    assert (result.within_budget, result.score.replica_minutes) == (True, 20 * 20)


@pytest.mark.parametrize(("requests", "expected"), [(list(range(201)), 9.9), ([0] * 500 + [40], 2)])
def test_the_default_capacity(requests, expected):
    assert default_capacity(trace_of(requests)) == pytest.approx(expected)


def test_forecast_costs_far_less_than_any_peer_on_scheduled_traffic():
    trace = trace_of(synthetic_trace().requests[: 3 * 1440])
    contest = Contest(trace, Fleet(default_capacity(trace)), 2 * 1440)
    ours = contest.search(built_in_policies(FLEET)["Forecast"], contest.fleet.capacity)
    rivals = [contest.fixed_fleet(), *(contest.search(make) for make in PEERS.values())]
    assert ours.within_budget
    assert ours.score.replica_minutes < 0.8 * min(rival.score.replica_minutes for rival in rivals)


def test_a_policy_is_told_what_was_refused():
    policy = Scripted({})
    policy.uses_traffic, policy.latency_goal_s = True, 0.3
    # One replica serves 600 a minute, so two thirds of 1,800 are turned away.
    fleet = Fleet.of(Server(1, 0.1, max_wait_s=0.5), 0.3, bounds=Bounds(1, 1))
    simulate(policy, trace_of([60] * 3 + [1800] * 9), fleet)
    calm, swamped = policy.seen[3].traffic, policy.seen[-1].traffic
    assert calm.refused == 0
    assert swamped.refused == pytest.approx(1200, rel=0.02)
    assert swamped.refused <= swamped.late
