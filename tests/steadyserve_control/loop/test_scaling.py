"""The controller on a healthy AWS. Loads reach it two minutes late, and a scale-out takes five."""

import pytest

from steadyserve_control.aws.load import CloudWatchLoads
from steadyserve_control.loop.ports import Reading
from steadyserve_control.policy import Forecast, Hysteresis
from steadyserve_control.spec.settings import LoadSettings
from tests.support.controller.policies import Fixed
from tests.support.controller.world import key_of, minute_of

AT_ONCE = Hysteresis(target=4, upscale_delay_s=0, downscale_delay_s=0)


def test_up_and_down_and_an_idle_endpoint_shrinks(world):
    world.add(in_flight=lambda minute: 8 if minute < 0 else 20 if minute < 10 else 0)
    world.run(30)
    # The last busy minute, 9, stands in for missing points through minute 15; the wait then runs from 16.
    assert world.orders() == [(3, 5), (27, 1)]


@pytest.mark.parametrize(("kind", "asleep_at", "awake_at"), [("async", 11, 20), ("component", 11, 20)])
def test_to_zero_and_back_for_a_single_minute_of_requests(world, kind, asleep_at, awake_at):
    replicas = world.add(kind=kind, count=1, min_capacity=0, in_flight=lambda minute: 0.01 if minute == 20 else 0)
    world.run(45)
    assert world.orders()[:2] == [(asleep_at, 0), (awake_at, 1)]
    assert replicas.desired == 0
    assert world.health["FailingWorkloads"] == 0


@pytest.mark.parametrize("kind", ["async", "component"])
def test_forecast_goes_to_zero_and_back_too(world, kind):
    world.add(kind=kind, count=1, min_capacity=0, policy=Forecast(4), in_flight=lambda minute: minute == 60)
    world.run(61)
    assert [count for _, count in world.orders()] == [0, 1]
    assert world.orders()[-1][0] == 60


def test_a_warmed_up_forecast_is_ready_for_a_daily_rush_on_its_first_day(world):
    replicas = world.add(count=1, policy=Forecast(4), in_flight=lambda minute: 30 if 30 <= minute % 1440 < 90 else 2)
    world.run(32)
    assert "warmed up on 20159 minutes" in world.lines[0]["reason"]
    assert replicas.desired > 1, "the rush shows in the metrics only at minute 32"


def test_a_slow_wake_is_not_undone_on_arrival(world):
    world.aws.sagemaker.scale_out_s = 1200
    world.add(kind="component", count=0, min_capacity=0, in_flight=lambda minute: minute == 0)
    world.run(40)
    (woken, one), (stopped, zero) = world.orders()
    assert (woken, one, zero) == (0, 1, 0)
    assert stopped > 20 + 10


def test_an_async_backlog_wakes_as_many_as_it_needs(world):
    world.add(kind="async", count=0, min_capacity=0, in_flight=20)
    world.run()
    assert world.orders() == [(0, 5)]


@pytest.mark.parametrize(
    ("kind", "load", "target"),
    [("component", LoadSettings(), 4), ("variant", LoadSettings("cpu", devices=4), 40)],
)
def test_an_old_per_replica_value_is_not_multiplied_by_the_new_count(world, kind, load, target):
    policy = Hysteresis(target, upscale_delay_s=0, downscale_delay_s=0)
    replicas = world.add(kind=kind, count=1, in_flight=16, load=load, policy=policy, max_capacity=50)
    world.run(20)
    assert world.orders() == [(0, 4)]
    assert {line["Load"] for line in world.lines_of(replicas)} == {target * 4}


@pytest.mark.parametrize(("by_hand", "expected"), [(1, (2, 2)), (7, (12, 2)), (30, (1, 10))])
def test_a_change_by_hand_is_repaired(world, by_hand, expected):
    replicas = world.add()
    world.run()
    replicas.ready = replicas.desired = by_hand
    world.run(13)
    assert world.orders()[0] == expected


@pytest.mark.parametrize("status", ["Creating", "Updating", "SystemUpdating", "RollingBack"])
def test_waits_while_the_endpoint_is_busy(world, status):
    replicas = world.add(in_flight=20)
    world.aws.sagemaker.forced_status["ranker"] = status
    world.run(5)
    assert (world.last(replicas)["outcome"], world.health["FailingWorkloads"]) == ("updating", 0)
    assert world.aws.calls["update_endpoint_weights_and_capacities"] == 0
    del world.aws.sagemaker.forced_status["ranker"]
    world.run(2)
    assert replicas.desired == 5


def test_variants_of_one_endpoint_take_turns_and_keep_their_waits(world):
    shrinking = world.add(name="A", count=5, in_flight=4)
    growing = world.add(name="B", in_flight=lambda minute: 8 if minute < 8 else 20)
    world.run(18)
    assert (world.orders(growing), world.orders(shrinking)) == ([(11, 5)], [(17, 1)])
    assert world.aws.calls["describe_endpoint"] == 18
    assert world.aws.calls["update_endpoint_weights_and_capacities"] == 2


@pytest.mark.parametrize(
    ("kind", "resource_id"),
    [
        ("variant", "endpoint/ranker/variant/A"),
        ("variant", "endpoint/Ranker/variant/A"),
        ("component", "inference-component/A"),
        ("component", "inference-component/a"),
    ],
)
def test_stands_down_while_application_auto_scaling_holds_the_workload(world, kind, resource_id):
    replicas = world.add(name="A", kind=kind, count=30)
    others = {f"endpoint/Other{index}/variant/A" for index in range(60)}
    world.aws.scalable_targets = {resource_id, *others}
    world.run(3)
    assert (world.orders(), world.last(replicas)["outcome"]) == ([], "conflict")
    assert world.health["concerned"] == {"ConflictingWorkloads": [str(key_of(replicas))]}
    world.aws.scalable_targets = others
    world.run()
    assert (world.orders(), world.health["ConflictingWorkloads"]) == ([(3, 10)], 0)


def test_a_removed_workload_is_left_alone_and_then_forgotten(world):
    replicas = world.add(in_flight=20)
    world.run()
    del world.aws.parameters[world.parameter_of(replicas)]
    world.run(60)
    assert (world.orders(), len(world.aws.items)) == ([], 1)
    world.run(2)
    assert world.aws.items == {}


def test_a_renamed_construct_keeps_its_state_and_acts_once(world):
    replicas = world.add(in_flight=40)
    world.run()
    world.deploy(replicas, suffix="0", max_capacity=7)
    world.run()
    assert (world.orders(), world.health["workloads"]) == ([(1, 7)], 1)


def test_each_decision_is_a_line_in_the_embedded_metric_format(world):
    replicas = world.add(in_flight=400, policy=AT_ONCE)
    quiet = world.add("quiet", publish_metrics=False)
    world.run()
    line = world.last(replicas)
    (directive,) = line["_aws"]["CloudWatchMetrics"]
    assert line["_aws"]["Timestamp"] == world.scheduled * 1000
    assert (directive["Namespace"], directive["Dimensions"]) == ("Steadyserve", [["Workload"]])
    values = {metric["Name"]: line[metric["Name"]] for metric in directive["Metrics"]}
    assert values == {"Load": 400, "Ready": 2, "Desired": 10, "AtMaximum": 1}
    assert "scaling out from 2 to 10" in line["reason"]
    assert "_aws" not in world.last(quiet)
    assert world.last(quiet)["AtMaximum"] == 0


@pytest.mark.parametrize(
    ("outcome", "orders"),
    [("arrives", [(0, 3), (6, 5), (12, 7), (20, 1)]), ("never arrives", [(0, 3), (11, 5), (20, 1)])],
)
def test_a_saturated_fleet_grows_by_half_once_its_last_resize_has_shown(world, monkeypatch, outcome, orders):
    def read(self, query, record):
        return Reading(None, saturated=minute_of(record.time) < 20)

    monkeypatch.setattr(CloudWatchLoads, "read", read)
    world.aws.sagemaker.scale_out_s = 30
    world.add(policy=Fixed(1), max_capacity=7).outcome = outcome
    world.run(21)
    assert world.orders() == orders
