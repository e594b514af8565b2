"""A policy that only watches, beside a real fleet that something else scales."""

import json

import pytest

from steadyserve_control import operations
from steadyserve_control.loop.shadow import Shadow
from steadyserve_control.policy import Decision, Hysteresis, LatencyGoal
from steadyserve_control.spec.settings import LoadSettings, Settings
from tests.support.controller.aws_chaos import AwsChaos
from tests.support.controller.fake_aws import direct_session
from tests.support.controller.fake_sagemaker import Answers, queueing
from tests.support.controller.world import World

AT_ONCE = Hysteresis(4, upscale_delay_s=0, downscale_delay_s=0)
GOAL = {"policy": LatencyGoal(seconds=0.3), "load": LoadSettings("invocations"), "max_capacity": 12}


@pytest.fixture
def world():
    return World(direct_session)


def would_hold(world, replicas):
    return [line["WouldHold"] for line in world.lines_of(replicas)]


def test_it_records_the_saving_and_neither_acts_nor_looks_for_a_rival(world):
    replicas = world.add(count=12, in_flight=12, policy=AT_ONCE, observe_only=True)
    called = set()
    world.aws.before = lambda operation, arguments: called.add(operation)
    world.run(61)
    assert "describe_endpoint" in called
    assert not called & {"update_endpoint_weights_and_capacities", "describe_scalable_targets"}
    line, (status,) = world.last(replicas), operations.find_workloads(world.session)
    assert [line[name] for name in ("outcome", "Desired", "WouldHold", "SavedPercent")] == ["watching", 12, 3, 74]
    assert (status.would_hold, status.saved_percent, world.health["concerned"]) == (3, 74, {})
    # The first tick has no load yet, so it holds 12.
    assert status.saving == (
        "3.1 replica-hours in place of 12.0 (74% less) in 1.0 h, with an assumed 5 min for a replica to start. "
        "It cannot know how replicas behave under more load than they have had; "
        "it would have given one 4.00 times the most seen"
    )


def test_the_policy_is_told_its_own_counts_and_the_real_traffic(world, monkeypatch):
    told = []

    def decide(policy, seen, bounds, state):
        told.append((seen.ready, seen.desired, seen.can_resize, seen.traffic.replicas))
        return Decision(7, "seven")

    monkeypatch.setattr(Hysteresis, "decide", decide)
    world.add(count=2, observe_only=True)
    world.run(7)
    assert told == [(2, 2, True, 2), *[(2, 7, False, 2)] * 4, *[(7, 7, True, 2)] * 2]


def test_its_replicas_start_as_slowly_as_the_real_ones_and_are_paid_for_meanwhile(world):
    replicas = world.add(count=2, in_flight=lambda minute: 8 if minute < 18 else 32, policy=AT_ONCE, observe_only=True)
    world.run(1)
    replicas.desired, replicas.done_at = 4, world.scheduled + 13 * 60 - 5
    world.run(40)
    assert would_hold(world, replicas) == [2] * 20 + [8] * 21
    assert sum("would still be starting" in line["reason"] for line in world.lines_of(replicas)) == 11
    # Really 2 for a minute and 4 for 39; in the shadow 2 for 20 and 8 for 20.
    assert world.last(replicas)["SavedPercent"] == pytest.approx(100 * (1 - 200 / 158), abs=0.1)
    assert "26.6% more) in 0.7 h, with the 12 min last seen" in world.last(replicas)["saving"]


def test_orders_that_overlap_arrive_in_turn_and_a_scale_in_cancels_them():
    shadow, ready = Shadow(0, 0, 2, 2, 2), []
    for minute in range(8):
        shadow.advance(60 * minute, 2, 2, paused=False)
        shadow.order({0: 4, 2: 9, 3: 6}.get(minute, shadow.desired))
        ready.append(shadow.ready)
    assert (ready, shadow.arrivals) == ([2, 2, 2, 2, 2, 4, 4, 6], [])


def test_a_pause_and_a_gap_count_for_neither_fleet(world):
    replicas = world.add(count=6, in_flight=lambda minute: 12 if minute < 31 else 4, policy=AT_ONCE, observe_only=True)
    world.run(31)
    operations.pause(world.session, operations.find_workloads(world.session)[0])
    world.run(30)
    assert (world.last(replicas)["outcome"], would_hold(world, replicas)[-1]) == ("paused", 3)
    operations.resume(world.session, operations.find_workloads(world.session)[0])
    world.scheduled += 3600
    world.run(1)
    assert world.last(replicas)["saving"].startswith("1.5 replica-hours in place of 3.0")


def test_a_latency_goal_gets_somewhere_and_keeps_what_it_learned_at_the_hand_over(world):
    """One replica keeps the goal up to 820 requests a minute. Each of the 10 real ones has had 720, and now has 240."""
    replicas = world.add(count=10, in_flight=lambda minute: 60 * (minute >= 0) if minute < 60 else 20, **GOAL)
    replicas.server = queueing
    world.deploy(replicas, observe_only=True, **GOAL)
    world.run(360)
    watched = world.last(replicas)
    assert (3 <= watched["WouldHold"] <= 6, watched["SavedPercent"] > 15, world.orders()) == (True, True, [])
    world.deploy(replicas, **GOAL)
    world.run(1)
    line = world.last(replicas)
    assert line["ReplicaCapacity"] == pytest.approx(watched["ReplicaCapacity"], rel=0.05)
    assert "warmed up" not in line["reason"] and "WouldHold" not in line
    world.run(90)
    assert 3 <= replicas.ready <= 6


def test_trouble_of_the_real_fleet_raises_no_alarm(world):
    replicas = world.add(count=3, in_flight=lambda minute: 20 * (minute >= 0), observe_only=True, **GOAL)
    replicas.server, replicas.desired = (lambda per_minute: Answers(0.5, *queueing(per_minute)[1:])), 5
    world.run(120)
    assert "within 0.3 s" in world.last(replicas)["reason"].split(";")[1]
    assert (world.health["concerned"], world.orders()) == ({}, [])


def test_under_every_fault_it_orders_nothing(world):
    replicas = world.add(in_flight=lambda minute: 30 * (minute // 40 % 2), max_capacity=12, observe_only=True)
    AwsChaos(world, [replicas], seed=3).run(600)
    world.run(20)
    assert (world.orders(), world.last(replicas)["outcome"]) == ([], "watching")


def test_only_what_watches_is_stored_in_the_later_format(world):
    stored = []
    for replicas in world.add("a"), world.add("b", observe_only=True):
        world.run(1)
        text = world.aws.parameters[world.parameter_of(replicas)][0]
        state = json.loads(world.item_of(replicas)["state"]["S"])
        stored.append((json.loads(text)["format"], state["format"], Settings.from_text(text).observe_only))
    assert stored == [(1, 2, False), (3, 3, True)]
