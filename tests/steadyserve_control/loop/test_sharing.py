"""Workloads under a shared limit, judged by what the fake SageMaker really holds. A replica carries 4."""

from decimal import Decimal

import pytest

from steadyserve_control import operations
from steadyserve_control.loop.sharing import Claim, allot
from steadyserve_control.policy import Hysteresis, LatencyGoal
from steadyserve_control.spec.settings import LoadSettings
from steadyserve_control.spec.shares import Share
from tests.support.controller.aws_chaos import four_workloads_in_chaos, late_share
from tests.support.controller.fake_aws import direct_session
from tests.support.controller.fake_sagemaker import aws_error, queueing
from tests.support.controller.world import World, key_of


@pytest.fixture
def world():
    return World(direct_session)


def share(each=1, priority=0, total=10):
    return Share("Gpus", total, each, priority)


def most_held(world):
    return max(sum(count for _, count in order.held) for order in world.aws.sagemaker.orders)


@pytest.mark.parametrize(
    ("total", "claims", "expected"),
    [
        pytest.param(10, [(1, 0, 1, 3), (1, 0, 1, 4)], [3, 4], id="room for all"),
        pytest.param(10, [(1, 1, 1, 20), (1, 0, 3, 8)], [7, 3], id="minimums come before priority"),
        pytest.param(10, [(1, 0, 1, 20), (1, 1, 1, 6)], [4, 6], id="what the first does not need goes on"),
        pytest.param(9, [(1, 0, 1, 12), (1, 0, 1, 6)], [6, 3], id="equals in proportion"),
        pytest.param(24, [(4, 0, 1, 8), (1, 0, 1, 16)], [4, 8], id="whatever their replicas count"),
        pytest.param(11, [(4, 1, 1, 5), (1, 0, 0, 9)], [2, 3], id="room too small for one goes to another"),
        pytest.param(10, [(1, 0, 0, 90), (1, 0, 0, 1)], [9, 1], id="an equal can always wake"),
        pytest.param(0.3, [(0.1, 0, 0, 5)], [3], id="dollars add up exactly"),
        pytest.param(5, [(1, 0, 1, 9, 2), (1, 0, 1, 9, 3)], [2, 3], id="a tie moves nothing"),
        pytest.param(10, [(1, 0, 1, 9, 9, 9), (1, 0, 1, 9)], [9, 1], id="new replicas are kept from an equal"),
        pytest.param(10, [(1, 0, 1, 9, 9, 9), (1, 1, 1, 9)], [1, 9], id="but not from a higher priority"),
    ],
)
def test_allotments(total, claims, expected):
    """A claim is: what a replica counts, the priority, the least, the need, and then what it has and keeps."""
    made = [Claim(share(each, priority), *rest) for each, priority, *rest in claims]
    assert allot(made, Decimal(str(total))) == expected


def test_a_higher_priority_gets_replicas_once_they_are_released_and_gives_them_back(world):
    low = world.add("batch", count=8, in_flight=32, min_capacity=3, share=share())
    high = world.add("chat", in_flight=lambda minute: 36 if 8 <= minute < 38 else 8, share=share(priority=1))
    world.run(16)
    assert (world.orders(low), world.orders(high), most_held(world)) == ([(11, 3)], [(13, 7)], 10)
    assert world.last(low)["reason"].startswith("held back by 5: it needs 8, and the limit Gpus of 10 leaves it 3")
    assert [world.last(low)[name] for name in ("outcome", "HeldBack")] == ["held_back", 5]
    assert world.health["concerned"] == {}
    world.run(14)
    assert set(world.health["concerned"]["FailingWorkloads"]) == {str(key_of(low)), str(key_of(high))}
    assert "held back by 2: it needs 9" in operations.find_workloads(world.session, "chat")[0].trouble
    world.run(40)
    assert (low.ready, high.ready, most_held(world), world.health["concerned"]) == (8, 2, 10, {})


def test_equals_settle_in_proportion_and_stay_there(world):
    first = world.add("a", count=8, in_flight=48, max_capacity=20, share=share(total=9))
    second = world.add("b", count=1, in_flight=lambda minute: 24 * (minute > 5), share=share(total=9))
    world.run(120)
    assert (world.orders(first), world.orders(second)) == ([(9, 6)], [(11, 3)])


def test_a_limit_that_does_not_bind_changes_no_order(world):
    def load(minute):
        return 30 if minute % 50 < 20 else 6

    free, sharing = world.add("a", in_flight=load), world.add("b", in_flight=load, share=share(total=99))
    world.run(150)
    assert world.orders(sharing) == world.orders(free) != []


@pytest.mark.parametrize("fault", ["paused", "watched", "unreadable", "unreadable and lost", "without settings"])
def test_what_cannot_be_resized_still_counts(world, fault):
    stuck = world.add("a", count=7, in_flight=28, share=share(), observe_only=fault == "watched")
    other = world.add("b", count=1, in_flight=lambda minute: 4 if minute < 3 else 36, share=share(priority=1))
    world.run(2)
    if fault == "paused":
        operations.pause(world.session, operations.find_workloads(world.session, "a")[0])
    if fault.startswith("unreadable"):
        world.aws.sagemaker.forced_status["a"] = "OutOfService"
    if fault == "without settings":
        world.aws.parameters[world.parameter_of(stuck)] = "null", world.aws.now
    if fault in ("unreadable and lost", "without settings"):
        del world.aws.items[str(key_of(stuck))]
    world.run(80)
    assert (stuck.ready, other.ready, most_held(world)) == (7, 3, 10)


@pytest.mark.parametrize("moment", ["put_item", "update_endpoint_weights_and_capacities"])
def test_overlapping_ticks_do_not_spend_the_same_room(world, moment):
    """The second tick starts while the first is about to book, or to send, and it learns of a more urgent need."""
    at_once = Hysteresis(4, upscale_delay_s=0)
    world.add("a", count=1, in_flight=36, policy=at_once, share=share())
    late = world.add("b", count=1, in_flight=4, policy=at_once, share=share(priority=1))

    def overlap(operation, arguments):
        if operation == moment and (moment != "put_item" or "limit/" in str(arguments["Item"]["workload"])):
            world.aws.before, late.in_flight = (lambda operation, arguments: None), lambda time: 36
            world.aws.items.pop("a/variant/AllTraffic", None)
            world.invoke(world.aws.now)
            world.aws.sleep(2)  # Or the API's rate would refuse the first tick's order.

    world.aws.before = overlap
    world.run(20)
    assert (late.ready, most_held(world)) == (9, 10)


def test_nothing_grows_while_the_ledger_cannot_be_written_and_a_damaged_one_is_rebuilt(world):
    def refuse(operation, arguments):
        if operation == "put_item" and "limit/" in str(arguments["Item"]["workload"]):
            raise aws_error("InternalFailure", status=500)

    replicas = world.add(in_flight=lambda minute: 24 if minute < 20 else 36, share=share())
    world.aws.before = refuse
    world.run(20)
    assert (world.orders(), world.health["FailingWorkloads"]) == ([], 1)
    world.aws.before = lambda operation, arguments: None
    world.run(1)
    world.aws.items["limit/Gpus"]["state"] = {"S": '{"holds": 3'}
    world.run(20)
    assert (replicas.ready, world.health["concerned"]) == (9, {})


def test_a_lowered_total_is_reached_and_a_removed_limit_leaves_nothing(world):
    first, second = (world.add(name, count=5, in_flight=20, share=share()) for name in "ab")
    world.run(5)
    world.deploy(first, share=share(total=6))
    world.run(10)
    assert (first.ready, second.ready) == (3, 3)
    world.deploy(first), world.deploy(second)
    world.run(70)
    assert (first.ready, second.ready, len(world.aws.items), world.health["concerned"]) == (5, 5, 2, {})


def test_a_latency_goal_that_is_held_back_does_not_learn_that_it_is_out_of_reach(world):
    """Its 6,000 requests a minute need 8 replicas, and for four hours it gets 4."""
    world.add("other", count=1, in_flight=lambda minute: 40 if 60 < minute < 300 else 4, share=share(1, 1, 14))
    goal = {"policy": LatencyGoal(seconds=0.3), "load": LoadSettings("invocations"), "max_capacity": 13}
    replicas = world.add(count=10, in_flight=lambda minute: 50 * (minute >= 0), share=share(total=14), **goal)
    replicas.server = queueing
    world.run(300)
    assert (replicas.ready, "held back by" in world.last(replicas)["trouble"]) == (4, True)
    world.run(90)
    assert not any("out of reach" in str(line) for line in world.lines)
    assert late_share(replicas, 0.3, range(340, 390)) < 0.05 < 0.9 < late_share(replicas, 0.3, range(100, 300))


def test_under_every_fault_no_order_takes_the_total_over_the_limit():
    """A change by hand can. Then nothing grows until the controller has brought the total back."""
    shares = [share(2, 1, 36), share(1, 0, 36), share(4, 0, 36), share(0.5, 2, 36)]
    chaos = four_workloads_in_chaos(seed=4, ticks=2880, shares=shares)
    each = {id(one): terms.each for one, terms in zip(chaos.workloads, shares, strict=True)}
    totals = [
        sum(each[id(one)] * count for one, count in order.held)
        for order in chaos.aws.sagemaker.orders
        if order.after > order.before
    ]
    assert (len(chaos.faults), min(chaos.faults.values()) > 0) == (19, True)
    assert (max(totals), sum(total > 32 for total in totals) > 50) == (36, True)
    assert not [complaint for complaint in chaos.wrong_orders() if "out of bounds" in complaint or "above" in complaint]
    # Each needs 6 in the end. The two with priority take 15, and the equals share the other 21.
    assert [one.ready for one in chaos.workloads] == [6, 5, 4, 6]
