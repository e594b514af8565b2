"""Three days of ticks with every fault at once. `benchmarks/controller_faults.py` runs many more."""

from math import ceil
from types import SimpleNamespace

import pytest

from tests.support.controller.aws_chaos import four_workloads_in_chaos
from tests.support.controller.chaos import FINAL_LOAD, TARGET, wrong_orders
from tests.support.controller.world import minute_of


@pytest.fixture(scope="module")
def chaos():
    return four_workloads_in_chaos(seed=1, ticks=4320)


def test_every_fault_happened_and_the_controller_kept_scaling(chaos):
    assert len(chaos.faults) == 19
    assert min(chaos.faults.values()) >= 4
    for replicas in chaos.workloads:
        orders = chaos.orders_of(replicas)
        assert sum(order.after > order.before for order in orders) > 40
        assert sum(order.after < order.before for order in orders) > 40
        assert any(order.after == 0 for order in orders) == (replicas.kind != "variant")


def test_no_order_is_wrong(chaos):
    assert chaos.wrong_orders() == []


def test_it_converges_once_faults_stop(chaos):
    world = chaos.world
    assert [(one.ready, one.desired) for one in chaos.workloads] == [(ceil(FINAL_LOAD / TARGET),) * 2] * 4
    assert world.orders()[-1][0] < minute_of(world.aws.now) - 30
    assert world.health["concerned"] == {}


@pytest.mark.parametrize(
    ("orders", "complaint"),
    [
        ([(9000, 5, 0)], "out of bounds"),
        ([(9000, 9, 7), (9300, 7, 5)], "too soon"),
        ([(9000, 9, 4)], "below what the load needed"),
        ([(9000, 2, 6)], "above what the load needed"),
    ],
)
def test_the_judge_can_object(orders, complaint):
    taken = [SimpleNamespace(time=time, before=before, after=after) for time, before, after in orders]
    assert complaint in wrong_orders(taken, lambda time: 20, minimum=1)[0]
