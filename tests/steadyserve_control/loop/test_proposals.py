"""A workload with several policies."""

import json

from steadyserve_control.policy import Hysteresis
from steadyserve_control.spec.settings import LoadSettings
from steadyserve_control.spec.stored_policy import policy_to_json
from tests.support.controller.fake_sagemaker import aws_error
from tests.support.controller.policies import Counter, Faulty, Fixed, Learner
from tests.support.controller.world import minute_of

JOBS = LoadSettings("metric", queries=[{"Id": "load", "Expression": "jobs", "Period": 60}])


def on_jobs(policy):
    return ((policy_to_json(policy), JOBS),)


def test_the_highest_count_wins_and_the_reason_names_it(world):
    world.aws.other_metrics["jobs"] = lambda time: 70
    replicas = world.add(in_flight=lambda minute: 12 if minute < 6 else 36, also=on_jobs(Hysteresis(10)))
    world.run(10)
    assert world.orders() == [(1, 7), (9, 9)]
    winners = [line["reason"].partition(":")[0] for line in world.lines_of(replicas) if line["outcome"] == "resized"]
    assert winners == ["Hysteresis on metric wants the most", "Hysteresis on in_flight wants the most"]


def test_a_policy_that_is_outvoted_keeps_its_wait_until_the_other_agrees(world):
    world.aws.other_metrics["jobs"] = lambda time: 80 if minute_of(time) < 3 else 30
    world.add(count=8, in_flight=4, also=on_jobs(Hysteresis(10)))
    world.run(20)
    assert world.orders() == [(16, 3)]


def test_an_unknown_load_lets_nothing_scale_in_whatever_its_policy_says(world):
    replicas = world.add(count=8, policy=Fixed(2), also=on_jobs(Fixed(1)))
    world.run(32)
    assert (world.orders(), world.health["FailingWorkloads"]) == ([], 1)
    assert "the load of Fixed on metric is unknown, so nothing scales in" in world.last(replicas)["reason"]


def test_a_load_that_cannot_be_read_raises_the_alarm_and_does_not_slow_the_others(world):
    def refuse(operation, arguments):
        if any("Expression" in query for query in arguments.get("MetricDataQueries", [])):
            raise aws_error("ValidationError")

    world.aws.before = refuse
    world.add(in_flight=lambda minute: 8 if minute < 8 else 20, also=on_jobs(Hysteresis(10)))
    world.run(12)
    assert (world.orders(), world.health["FailingWorkloads"]) == ([(11, 5)], 1)


def test_a_policy_that_fails_lets_the_others_scale_out_only(world):
    world.aws.other_metrics["jobs"] = lambda time: 1
    growing = world.add("growing", policy=Fixed(5), also=on_jobs(Faulty("raises")))
    world.add("shrinking", count=8, policy=Fixed(5), also=on_jobs(Faulty("raises")))
    world.run(3)
    assert (world.orders(), world.orders(growing), world.health["FailingWorkloads"]) == ([(0, 5)], [(0, 5)], 2)


def test_each_policy_has_its_own_state_and_warm_up_which_follow_it_when_the_order_changes(world):
    world.aws.other_metrics["jobs"] = lambda time: 7
    replicas = world.add(policy=Counter())
    world.run(2)
    assert json.loads(world.item_of(replicas)["state"]["S"])["format"] == 2
    world.deploy(replicas, Counter(), also=on_jobs(Learner()))
    world.run(2)
    assert (world.state_of(replicas), json.loads(world.item_of(replicas)["state"]["S"])["format"]) == ({"calls": 4}, 3)
    world.deploy(replicas, Learner(), load=JOBS)
    world.run()
    state = world.state_of(replicas)
    assert (state["decisions"], state["seen"][-1][1]) == (3, 7)


def test_a_further_policy_with_bad_settings_is_damage(world):
    world.add(also=((policy_to_json(Hysteresis(4)) | {"settings": {"target": -1}}, JOBS),))
    world.run()
    assert world.health["DamagedSettings"] == 1
