"""After a return to this release, what a later one stored is kept, and the fleet is still scaled."""

import json

import pytest

from steadyserve_control.operations import change_settings, find_workloads, pause
from steadyserve_control.policy import Forecast, Hysteresis
from tests.support.controller.policies import Versioned

LATER = {"format": 99, "novelty": [1, 2]}


def rise_and_fall(minute):
    return 0 if minute < -60 else 20 if 0 <= minute < 10 else 8


def stored(world, replicas, *names):
    return [world.item_of(replicas)[name] for name in names]


def make_parameter_later(world, replicas):
    name = world.parameter_of(replicas)
    text, modified = world.aws.parameters[name]
    world.aws.parameters[name] = (json.dumps(json.loads(text) | LATER), modified)
    return json.loads(text) | LATER


@pytest.mark.parametrize("later", [LATER, {"format": 99}, {"novelty": 1}])
def test_a_later_record_stays_as_it_is(world, later):
    replicas = world.add(in_flight=rise_and_fall)
    world.run()
    world.edit_record(replicas, **later)
    theirs = stored(world, replicas, "state", "checksum")
    world.run(29)
    (status,) = find_workloads(world.session)
    pause(world.session, status)
    assert (world.orders(), world.health["concerned"]) == ([(3, 5), (23, 2)], {})
    assert stored(world, replicas, "state", "checksum") == theirs
    assert status.reason.startswith("the state of a later release is kept as it is; load 8")


def test_a_release_that_can_read_the_record_carries_on_from_it_and_drops_the_stand_in(world):
    replicas = world.add(policy=Versioned(1))
    world.run(3)
    world.edit_record(replicas, format=99)
    world.run(2)
    assert world.last(replicas)["reason"].endswith("decision 2")
    world.edit_record(replicas, format=2)
    world.run()
    assert world.last(replicas)["reason"] == "decision 4"
    assert not [name for name in world.item_of(replicas) if name.startswith("stand_in")]


def test_a_damaged_stand_in_does_not_cost_the_later_record(world):
    replicas = world.add(policy=Forecast(4), in_flight=rise_and_fall)
    world.run()
    world.edit_record(replicas, **LATER)
    theirs = stored(world, replicas, "state", "checksum")
    world.run()
    world.item_of(replicas)["stand_in_state"] = {"S": "{"}
    world.run()
    assert stored(world, replicas, "state", "checksum") == theirs
    assert ["warmed up on" in line["reason"] for line in world.lines_of(replicas)] == [True] * 3


@pytest.mark.parametrize("policy", [Hysteresis(4), Forecast(4)], ids=["Hysteresis", "Forecast"])
def test_a_policys_later_state_stays_as_it_is(world, policy):
    replicas = world.add(policy=policy, in_flight=rise_and_fall)
    world.run()
    world.edit_record(replicas, policy_state=LATER)
    world.run(9)
    assert (replicas.desired >= 5, world.state_of(replicas)) == (True, LATER)
    assert not any("state" in line["reason"] for line in world.lines_of(replicas)[2:])


def test_a_policy_that_goes_forward_again_has_lost_nothing(world):
    replicas = world.add(policy=Versioned(2))
    world.run(5)
    for version in (1, 2):
        world.deploy(replicas, Versioned(version))
        world.run(2)
    # The first decision after the return shows that the policy writes the later format again.
    assert [line["reason"].split()[-1] for line in world.lines_of(replicas)[5:]] == ["1", "2", "3", "6"]


@pytest.mark.parametrize("later_record", [False, True])
def test_under_later_settings_the_last_good_ones_stay_in_force(world, later_record):
    replicas = world.add(in_flight=rise_and_fall)
    world.run()
    make_parameter_later(world, replicas)
    world.edit_record(replicas, **LATER if later_record else {})
    world.run(29)
    assert (world.orders(), world.health["DamagedSettings"]) == ([(3, 5), (23, 2)], 1)
    assert "is in format 99, from a later release" in world.last(replicas)["settings_problem"]


@pytest.mark.parametrize("later_record", [False, True])
def test_with_only_later_settings_their_known_part_scales_out_but_never_in(world, later_record):
    replicas = world.add(in_flight=rise_and_fall)
    change_settings(world.session, find_workloads(world.session)[0], {"max_capacity": 4})
    world.run()
    world.edit_record(replicas, good_settings=make_parameter_later(world, replicas), **LATER if later_record else {})
    changes = stored(world, replicas, "overrides")
    world.run(29)
    assert (world.orders(), world.health["DamagedSettings"]) == ([(3, 4)], 1)
    assert "so nothing scales in" in world.last(replicas)["reason"]
    assert stored(world, replicas, "overrides") == changes


@pytest.mark.parametrize(("ticks_before", "orders"), [(1, [(3, 5), (23, 2)]), (0, [(3, 5)])])
def test_later_live_changes_stay_as_they_are(world, ticks_before, orders):
    replicas = world.add(in_flight=rise_and_fall)
    change_settings(world.session, find_workloads(world.session)[0], {"max_capacity": 9})
    world.run(ticks_before)
    world.item_of(replicas)["overrides"] = theirs = {"S": json.dumps(LATER)}
    world.run(30 - ticks_before)
    assert (world.orders(), stored(world, replicas, "overrides")) == (orders, [theirs])
    assert "the live overrides are in format 99" in world.last(replicas)["settings_problem"]
