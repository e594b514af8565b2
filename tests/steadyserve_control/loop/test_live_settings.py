"""The operator's API, against a running controller."""

import json
from dataclasses import asdict

import pytest

from steadyserve_control.operations import change_settings, find_workloads, pause, resume
from steadyserve_control.policy import Hysteresis
from steadyserve_control.spec.settings import LoadSettings
from tests.support.controller.policies import Counter, Fixed, Slow
from tests.support.controller.world import minute_of


def status(world):
    (found,) = find_workloads(world.session, "ranker")
    return found


def change(world, values=None, **options):
    return change_settings(world.session, status(world), values, **options)


def test_workloads_are_found_by_the_endpoints_name_alone(world):
    world.add("Ranker", name="A")
    world.add("Ranker", name="small", kind="component")
    for index in range(12):
        world.add(f"ranker-{index}")
    world.aws.parameters["/steadyserve/workloads/stray"] = ("", 0)
    found = find_workloads(world.session, "ranker")
    assert [(one.part, one.name, one.last_tick) for one in found] == [
        ("component", "small", None),
        ("variant", "A", None),
    ]
    assert len(find_workloads(world.session)) == 14
    assert find_workloads(world.session, "other") == []


def test_status_has_the_last_decision_and_failure(world):
    world.add(in_flight=20).outcome = "over quota"
    world.run(5)
    found = status(world)
    assert (found.policy, found.load_source, found.settings["target"]) == ("Hysteresis", "in_flight", 4)
    assert (found.outcome, found.load, found.ready, found.desired, found.failures) == ("backing_off", 20, 2, 2, 3)
    assert "ResourceLimitExceeded" in found.failure
    assert found.last_tick == world.scheduled < found.backing_off_until
    assert json.loads(json.dumps(asdict(found))) == asdict(found)


def test_a_change_takes_effect_on_the_next_tick_and_can_be_reset(world):
    world.add()
    world.run()
    result = change(world, {"target": 1, "upscale_delay_s": 0, "max_capacity": 6, "min_capacity": 1})
    assert result.before == {"target": 4, "upscale_delay_s": 30, "max_capacity": 10}
    assert result.after == status(world).overrides == {"target": 1, "upscale_delay_s": 0, "max_capacity": 6}
    world.run()
    assert (world.orders(), world.lines[-2]["AtMaximum"]) == ([(1, 6)], 1)
    assert change(world, {"upscale_delay_s": 30}, reset=["target"]).after == {"target": 4, "upscale_delay_s": 30}
    assert status(world).overrides == {"max_capacity": 6}


def test_a_dry_run_writes_nothing(world):
    world.add()
    assert change(world, {"target": 1}, dry_run=True).after == {"target": 1}
    assert world.aws.items == {}


@pytest.mark.parametrize(
    ("values", "reset", "message"),
    [
        ({"target": 0}, [], "target is 0; give"),
        ({"target": "5"}, [], "target is '5'; give"),
        ({"traget": 5}, [], "no setting 'traget'; choose from target,"),
        ({}, ["traget"], "no setting 'traget'"),
        ({"target": 5}, ["target"], "both set and reset"),
        ({"min_capacity": 11}, [], "raise max_capacity to at least 11"),
        ({"min_capacity": 0}, [], "nothing could wake a real-time variant"),
        ({"max_failures": 0}, [], "max_failures is 0"),
        ({"target": {"class": "a:B", "settings": {}}}, [], "give a finite number, a string"),
        ({"target": float("nan")}, [], "give a finite number, a string"),
    ],
)
def test_a_bad_change_is_refused_and_nothing_is_written(world, values, reset, message):
    world.add()
    with pytest.raises(ValueError, match=message):
        change(world, values, reset=reset)
    assert world.aws.items == {}


@pytest.mark.parametrize(
    ("deployed", "expected"),
    [
        pytest.param({}, {"target": 2, "min_capacity": 5}, id="an unchanged deploy keeps overrides"),
        pytest.param({"max_capacity": 20}, {"target": 2, "min_capacity": 5}, id="so does one of other settings"),
        pytest.param({"policy": Hysteresis(8)}, {"min_capacity": 5}, id="a deploy of the same setting wins"),
        pytest.param({"load": LoadSettings("invocations")}, {"min_capacity": 5}, id="a new unit drops the target"),
        pytest.param({"max_capacity": 3}, {}, id="a deploy that contradicts them drops them all"),
    ],
)
def test_who_wins_after_a_deploy(world, deployed, expected):
    replicas = world.add()
    change(world, {"target": 2, "min_capacity": 5})
    world.deploy(replicas, **deployed)
    assert status(world).overrides == expected
    world.run()
    world.deploy(replicas)
    assert status(world).overrides == expected, "a dropped override must not come back"
    assert world.health["DamagedSettings"] == 0


def test_a_pause_outlasts_a_deploy_and_the_policy_keeps_learning(world):
    replicas = world.add(count=30, policy=Counter())
    pause(world.session, status(world))
    world.run()
    world.deploy(replicas, Counter(), max_capacity=12)
    world.run()
    assert (world.orders(), status(world).paused) == ([], True)
    assert world.last(replicas)["reason"].startswith("paused; call 2")
    resume(world.session, status(world))
    world.run()
    assert world.orders() == [(2, 12)]


def test_a_pause_during_a_tick_stops_its_resize(world):
    world.add(count=30)
    found = status(world)
    world.aws.after = lambda operation, _: operation == "describe_endpoint" and pause(world.session, found)
    world.run()
    assert (world.orders(), status(world).paused) == ([], True)


def test_a_tick_during_a_change_loses_neither(world):
    world.add()
    found, ticks = status(world), [world.run]
    world.aws.after = lambda operation, _: operation == "get_item" and ticks and ticks.pop()()
    change_settings(world.session, found, {"target": 2})
    assert (status(world).overrides, status(world).outcome) == ({"target": 2}, "held")


def test_a_change_ends_a_back_off(world):
    replicas = world.add(in_flight=20)
    replicas.outcome = "over quota"
    world.run(10)
    replicas.outcome = "arrives"
    change(world, {"max_capacity": 3})
    world.run()
    assert world.orders() == [(10, 3)]


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-5],
        lambda text: "[]",
        lambda text: "[" * 4000,
        lambda text: text.replace('"target": 4', '"target": -4'),
        lambda text: text.replace('"target": 4', '"target": NaN'),
        lambda text: text.replace(":Hysteresis", ":Missing"),
        edited(format=2),
        edited(max_capacity="99"),
        edited(max_capacity=0),
        edited(max_capasity=99),
        edited(kind="component"),
        edited(policy=None),
        edited(load="cpu"),
        edited(load={"source": "metric", "queries": [1]}),
        edited(load={"source": "metric", "queries": ["Id"]}),
        edited(load={"source": "queue"}),
    ],
)
def test_a_damaged_parameter_is_reported_and_the_last_good_settings_stay(world, damage):
    replicas = world.add(in_flight=400)
    change(world, {"max_capacity": 7})
    world.run()
    name = world.parameter_of(replicas)
    good, modified = world.aws.parameters[name]
    world.aws.parameters[name] = (damage(good), modified)
    world.run()
    assert (world.orders(), world.health["DamagedSettings"]) == ([(1, 7)], 1)
    assert f"the parameter {name} is damaged" in world.last(replicas)["settings_problem"]
    assert (status(world).settings["max_capacity"], bool(status(world).settings_problem)) == (7, True)
    with pytest.raises(ValueError, match="put its previous version back"):
        change(world, {"target": 2})
    world.aws.parameters[name] = (good, modified)
    world.run()
    assert (world.health["DamagedSettings"], status(world).overrides) == (0, {"max_capacity": 7})


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: {"S": text[:-1]},
        lambda text: {"N": "1"},
        lambda text: {"S": text.replace('"max_capacity":7', '"max_capacity":-7')},
        lambda text: {"S": text.replace('"format":1', '"format":0')},
    ],
)
def test_damaged_overrides_are_reported_until_a_change_replaces_them(world, damage):
    replicas = world.add(in_flight=400)
    change(world, {"max_capacity": 7})
    world.run()
    item = world.item_of(replicas)
    item["overrides"] = damage(item["overrides"]["S"])
    world.run(2)
    assert (world.orders(), world.health["DamagedSettings"]) == ([(1, 7)], 1)
    assert "overrides are damaged" in change(world, {"target": 2}).warnings[0]
    world.run()
    assert (world.health["DamagedSettings"], status(world).overrides) == (0, {"target": 2, "max_capacity": 7})


def test_with_no_good_settings_nothing_is_touched(world):
    replicas = world.add(count=30)
    world.aws.parameters[world.parameter_of(replicas)] = ("{", 0)
    world.run()
    assert (world.orders(), world.health["DamagedSettings"], status(world).settings) == ([], 1, {})


def test_a_users_policy_is_changed_without_being_imported(world):
    replicas = world.add(policy=Fixed(3))
    name = world.parameter_of(replicas)
    text, modified = world.aws.parameters[name]
    world.aws.parameters[name] = (text.replace("tests.support.controller.policies", "absent_here"), modified)
    assert "only the controller can check" in change(world, {"replicas": 4}).warnings[0]
    world.aws.parameters[name] = (text, modified)
    change(world, {"replicas": 5})
    world.run()
    assert world.orders() == [(0, 5)]


def test_status_tells_what_the_alarm_counts(world):
    world.add()
    world.aws.hidden_metrics = lambda name: True
    world.run(30)
    assert (status(world).trouble, world.health["FailingWorkloads"]) == (None, 0)
    world.run(5)
    assert (status(world).trouble[:40], world.health["FailingWorkloads"]) == (
        "the load has been unknown for 34 minutes",
        1,
    )
    pause(world.session, status(world))
    world.run()
    assert (status(world).trouble, world.health["FailingWorkloads"]) == (None, 0)


def test_status_has_the_last_resize_that_was_taken(world):
    replicas = world.add(in_flight=lambda minute: 12 if minute < 5 else 40)
    world.run(3)
    replicas.outcome = "over quota"
    world.run(8)
    last = status(world).last_resize
    assert (minute_of(last["time"]), last["previous"], last["replicas"], status(world).failures) == (1, 2, 3, 3)


@pytest.mark.parametrize("values", [{"target": 150}, {"target": 100}, {"target": 95, "tolerance": 0.1}])
def test_a_percent_that_cannot_be_reached_is_refused(world, values):
    world.add(policy=Hysteresis(70), load=LoadSettings("cpu", devices=4))
    with pytest.raises(ValueError, match="so the fleet would never grow; give a percent below"):
        change(world, values)
    assert "70 means 70%" in change(world, {"target": 0.7}).warnings[0]


def test_an_unreachable_target_that_was_deployed_raises_the_alarm_and_can_be_mended(world):
    world.add(policy=Hysteresis(280), load=LoadSettings("cpu", devices=4))
    world.run()
    assert (world.health["FailingWorkloads"], status(world).objection.code) == (1, "unreachable-target")
    assert change(world, {"max_capacity": 12}).after == {"max_capacity": 12}
    change(world, {"target": 70})
    world.run()
    assert (world.health["FailingWorkloads"], status(world).objection) == (0, None)


def test_a_live_value_that_a_users_class_refuses_leaves_the_last_good_settings_in_force(world):
    replicas = world.add(policy=Slow(0), count=5, max_capacity=10)
    world.run()
    change_settings(world.session, find_workloads(world.session)[0], {"seconds": -1, "max_capacity": 3})
    world.run()
    assert (world.orders(), world.last(replicas)["outcome"], world.health["DamagedSettings"]) == ([], "held", 1)
