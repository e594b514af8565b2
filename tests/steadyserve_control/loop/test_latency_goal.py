"""`LatencyGoal` under the controller, on replicas whose requests queue. A unit of `in_flight` is 120 a minute."""

import pytest

from steadyserve_control.operations import find_workloads
from steadyserve_control.policy import LatencyGoal
from steadyserve_control.spec.names import BELIEFS
from steadyserve_control.spec.settings import LoadSettings
from tests.support.controller.aws_chaos import AwsChaos, late_share
from tests.support.controller.fake_aws import direct_session
from tests.support.controller.fake_sagemaker import Answers, queueing
from tests.support.controller.world import World

GOAL = {"policy": LatencyGoal(seconds=0.3), "load": LoadSettings("invocations"), "max_capacity": 12}


def serving(kind, count, in_flight, server=queueing):
    world = World(direct_session)
    replicas = world.add(kind=kind, count=count, in_flight=in_flight, **GOAL)
    replicas.server = server
    return world, replicas


@pytest.mark.parametrize("kind", ["variant", "component"])
def test_it_sheds_what_it_does_not_need_and_follows_a_rise(kind):
    """One replica keeps the goal up to 820 requests a minute: 2,400 need 3 of them, and 6,000 need 8."""
    world, replicas = serving(kind, 10, lambda minute: 0 if minute < -600 else 20 if minute < 360 else 50)
    world.run(360)
    assert "warmed up on" in world.lines[0]["reason"]
    assert 3 <= replicas.ready <= 5
    world.run(180)
    assert 8 <= replicas.ready <= 11
    assert late_share(replicas, 0.3, range(400, 540)) < 0.01
    assert (world.health["concerned"], set(find_workloads(world.session)[0].beliefs)) == ({}, set(BELIEFS))


def test_a_goal_that_replicas_cannot_buy_raises_the_alarm_and_not_the_bill():
    def slow(per_minute):
        return Answers(0.5, *queueing(per_minute)[1:])

    world, replicas = serving("variant", 3, lambda minute: 20 * (minute >= 0), slow)
    world.run(240)
    assert (replicas.desired <= 5, world.health["FailingWorkloads"]) == (True, 1)
    assert find_workloads(world.session)[0].trouble


def test_under_every_fault_it_stays_within_bounds_and_then_keeps_the_goal():
    world, replicas = serving("component", 4, lambda minute: 0 if minute < 0 else 30 + 15 * (minute // 120 % 2))
    chaos = AwsChaos(world, [replicas], seed=2)
    chaos.run(1000)
    world.run(70)
    assert all(1 <= count <= 12 for _, count in world.orders())
    assert late_share(replicas, 0.3, range(1040, 1070)) < 0.01
    assert (replicas.ready <= 10, world.health["concerned"]) == (True, {})
