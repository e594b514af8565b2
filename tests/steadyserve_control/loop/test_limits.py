from steadyserve_control.loop.limits import Limit
from steadyserve_control.policy import Hysteresis


def nine_in_all(claim, claims):
    room = 9 - sum(max(other.ready, other.desired) for other in claims if other.key != claim.key)
    return Limit(f"the others leave {room}", most=room)


def test_a_limit_can_span_workloads_and_a_workload_that_it_holds_back_keeps_its_wait(world):
    world.limits = [nine_in_all]
    first = world.add("a", in_flight=lambda minute: 24 if minute < 5 else 4, policy=Hysteresis(4, downscale_delay_s=0))
    second, third = world.add("b", count=1, in_flight=16), world.add("c", count=1, in_flight=8)
    world.run(2)
    assert [world.orders(one) for one in (first, second, third)] == [[(1, 6)], [(1, 2)], []]
    assert world.last(second)["reason"].startswith("the others leave 2; load 16")
    assert world.last(third)["reason"] == "cannot resize from 1 to 2 yet: the others leave 1"
    world.run(9)
    # The first lets go in minute 7, and is read after the others in minute 9, when its replicas are gone.
    assert [world.orders(one)[-1] for one in (first, second, third)] == [(7, 1), (10, 4), (10, 2)]
