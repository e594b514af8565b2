"""However slow the reads are, and whatever a policy does, each workload is served in ten ticks or an alarm fires."""

import pytest

from steadyserve_control.loop import policy_runner
from steadyserve_control.policy import Hysteresis
from steadyserve_control.spec.settings import LoadSettings
from tests.support.controller.fake_aws import direct_session
from tests.support.controller.policies import Fixed, Slow
from tests.support.controller.world import World

AT_ONCE = Hysteresis(target=4, upscale_delay_s=0, downscale_delay_s=0)
OWN_METRIC = LoadSettings("metric", queries=[{"Id": "load", "Expression": "jobs", "Period": 60}])


def crowded(in_flight):
    world = World(direct_session)
    for index in range(200):
        world.add(f"e{index:03}", count=5, in_flight=in_flight(index), policy=AT_ONCE)
    return world


def test_200_workloads_fit_in_a_tick_and_scale_outs_go_first():
    world = crowded(lambda index: 4 if index < 190 else 24 + index % 2 * 16)
    world.run()
    assert world.aws.now - world.scheduled < 60
    assert world.aws.throttled == 0
    counts = [count for _, count in world.orders()]
    assert sorted(counts[:10]) == [6] * 5 + [10] * 5
    assert set(counts[10:]) == {1}
    assert {line["outcome"] for line in world.lines[:-1]} == {"resized", "deferred"}
    assert len(world.lines) == 201


def test_a_surge_on_200_workloads_is_served_at_the_api_rate():
    world = crowded(lambda index: 40)
    world.run(5)
    assert len(world.orders()) == 200
    assert world.aws.throttled == 0


def test_workloads_that_a_slow_tick_missed_come_first_in_the_next():
    world = crowded(lambda index: 20)
    world.aws.latency_s["describe_endpoint"] = 0.4
    world.run()
    assert 100 < len(world.aws.items) < 200
    world.run()
    assert len(world.aws.items) == 200


def alarm_fired(world):
    """The failing alarm wants three minutes of five."""
    failing = [line["FailingWorkloads"] > 0 for line in world.lines if "Controller" in line]
    return any(sum(failing[start : start + 5]) >= 3 for start in range(len(failing)))


def on_own_metric(size, read_s, policy=AT_ONCE):
    """Each has 8 replicas and needs 2, and takes a call of its own to read."""
    world = World(direct_session)
    world.aws.other_metrics["jobs"] = lambda time: 8
    world.aws.latency_s.update(get_metric_data=read_s, describe_endpoint=0.1, put_item=0.02)
    world.aws.latency_s["update_endpoint_weights_and_capacities"] = 0.3
    for index in range(size):
        world.add(f"e{index:03}", count=8, load=OWN_METRIC, policy=policy)
    return world


@pytest.mark.parametrize("size", [130, 200])
def test_workloads_whose_reads_use_up_the_tick_all_scale_in(size):
    world = on_own_metric(size, 0.3, Hysteresis(target=4))
    world.run(11 + 10)
    assert [count for _, count in world.orders()] == [2] * size
    assert (world.aws.throttled, alarm_fired(world)) == (0, False)


@pytest.mark.parametrize("read_s", [0.6, 1, 2, 4.9, 60])
def test_slower_reads_serve_everything_or_raise_the_alarm(read_s):
    world = on_own_metric(200, read_s, Hysteresis(target=4, downscale_delay_s=60))
    world.run(10)
    assert len(world.orders()) == 200 or alarm_fired(world)


def test_a_tick_that_reaches_no_workload_raises_the_alarm():
    world = crowded(lambda index: 40)
    world.aws.latency_s["get_parameters_by_path"] = 3
    world.run(3)
    assert (world.orders(), world.health["FailingWorkloads"]) == ([], 200)


def test_a_policy_that_needs_every_tick_is_not_starved_in_silence():
    world = on_own_metric(200, 0.3, Hysteresis(target=4, max_gap_s=90))
    world.run(4)
    assert alarm_fired(world)


def test_scale_ins_that_scale_outs_keep_waiting_raise_the_alarm():
    world = World(direct_session)
    world.aws.sagemaker.scale_out_s = 1
    shrinking = world.add("shrinking", count=8, policy=AT_ONCE)
    greedy = Hysteresis(target=4, upscale_delay_s=0, max_step_up=1)
    for index in range(70):
        world.add(f"e{index:03}", in_flight=400, policy=greedy, max_capacity=99)
    world.run(10)
    assert world.orders(shrinking) == []
    assert alarm_fired(world)
    assert "a resize has waited 9 minutes" in world.last(shrinking)["trouble"]


def test_waking_comes_first_then_the_longest_wait_then_the_largest_growth():
    world = World(direct_session)
    workloads = {
        "waited": world.add("a", in_flight=12, policy=AT_ONCE),
        "small": world.add("b", in_flight=lambda minute: 8 if minute < -1 else 16, policy=AT_ONCE),
        "large": world.add("c", in_flight=lambda minute: 8 if minute < -1 else 40, policy=AT_ONCE),
        "asleep": world.add("d", kind="async", count=0, min_capacity=0, in_flight=lambda minute: minute > 0),
    }
    world.aws.before = lambda operation, _: operation == "describe_endpoint" and world.aws.sleep(55)
    world.run()
    world.aws.before = lambda operation, _: None
    # It takes the tick's first resize, so that all the others wait together.
    workloads["first"] = world.add("0", in_flight=12, policy=AT_ONCE)
    world.run()
    served = [
        next(name for name, one in workloads.items() if one is order.replicas) for order in world.aws.sagemaker.orders
    ]
    assert served == ["first", "asleep", "waited", "large", "small"]


def test_policies_that_hang_when_they_are_built_take_their_turns_last(monkeypatch):
    """Each hang takes 20 s of the tick here, so three would use it up."""
    world = World(direct_session)
    monkeypatch.setattr(policy_runner, "DECIDE_LIMIT_S", 1)
    hanging = [world.add(f"a{index}", policy=Slow(0)) for index in range(4)]
    for name in map(world.parameter_of, hanging):
        text, modified = world.aws.parameters[name]
        world.aws.parameters[name] = (text.replace('"seconds": 0', '"seconds": 1000'), modified)

    def charge(operation, arguments):
        if operation == "put_item" and arguments["Item"]["workload"]["S"].startswith("a"):
            world.aws.sleep(20)

    world.aws.before = charge
    healthy = [world.add("built-in", in_flight=20, policy=AT_ONCE), world.add("own", policy=Fixed(3))]
    world.run(3)
    assert [world.orders(replicas) for replicas in healthy] == [[(1, 5)], [(1, 3)]]
    last_tick = [line["Workload"][0] for line in world.lines[-7:-1]]
    assert last_tick.index("b") < last_tick.index("a")
    assert world.health["DamagedSettings"] == 4


def test_a_resize_that_ran_out_of_time_is_read_first_in_the_next_tick():
    world = crowded(lambda index: 20 if index < 170 else 40)
    world.aws.latency_s["get_parameters_by_path"] = 0.3
    world.run()
    deferred = {line["Workload"] for line in world.lines if line.get("outcome") == "deferred"}
    read = []
    world.aws.before = lambda operation, arguments: operation == "describe_endpoint" and read.append(arguments)
    world.run()
    assert {f"{each['EndpointName']}/variant/AllTraffic" for each in read[: len(deferred)]} == deferred != set()
