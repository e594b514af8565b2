import pytest

from steadyserve_control.policy import Forecast
from steadyserve_control.spec.settings import LoadSettings
from tests.support.controller.fake_aws import direct_session
from tests.support.controller.fake_sagemaker import aws_error
from tests.support.controller.policies import Amnesiac, BadLearner, Learner
from tests.support.controller.world import World

JOBS = LoadSettings("metric", queries=[{"Id": "load", "Expression": "jobs", "Period": 60}])


def warmed_up_in(world, replicas):
    return [tick for tick, line in enumerate(world.lines_of(replicas)) if "warmed up on" in line["reason"]]


def test_a_failed_warm_up_does_not_stop_scaling_and_is_tried_again(world):
    def refuse_history(operation, arguments):
        if operation == "get_metric_data" and arguments["EndTime"] - arguments["StartTime"] > 3000:
            raise aws_error("Throttling")

    replicas = world.add(policy=Learner())
    world.aws.before = refuse_history
    world.run()
    assert world.last(replicas)["Load"] == 8
    assert "the warm-up failed" in world.last(replicas)["reason"]
    world.aws.before = lambda *_: None
    world.run()
    assert world.state_of(replicas)["minutes"] == 59


@pytest.mark.parametrize("only_history", [False, True])
def test_a_warm_up_outlasts_any_outage_of_cloudwatch(world, only_history):
    def refuse(operation, arguments):
        if operation == "get_metric_data" and (
            not only_history or arguments["EndTime"] - arguments["StartTime"] > 3000
        ):
            raise aws_error("InternalFailure", status=500)

    replicas = world.add(policy=Learner())
    world.aws.before = refuse
    world.run(10)
    world.aws.before = lambda *_: None
    world.run(8)
    assert world.state_of(replicas)["minutes"] == 59


def test_a_policy_that_cannot_warm_up_is_asked_three_times(world):
    replicas = world.add(policy=BadLearner())
    world.run(5)
    assert ["KeyError" in line["reason"] for line in world.lines_of(replicas)] == [True] * 3 + [False] * 2
    assert world.state_of(replicas)["decisions"] == 5


def test_slow_warm_ups_are_spread_over_ticks_while_every_workload_is_checked(world):
    def slow_history(operation, arguments):
        if operation == "get_metric_data" and arguments["EndTime"] - arguments["StartTime"] > 3000:
            world.aws.sleep(9)

    world.aws.before = slow_history
    workloads = [world.add(f"e{index}", policy=Learner()) for index in range(8)]
    world.run()
    assert [world.state_of(replicas)["minutes"] > 0 for replicas in workloads] == [True] * 5 + [False] * 3
    world.run()
    assert all(world.state_of(replicas)["minutes"] for replicas in workloads)


@pytest.mark.parametrize("policy", [Forecast(480), Learner()], ids=["Forecast", "a user's"])
@pytest.mark.parametrize("damage", ["junk", {"format": 1}])
def test_a_policy_whose_own_state_is_damaged_warms_up_again_before_it_decides(world, policy, damage):
    replicas = world.add(policy=policy, load=LoadSettings("invocations"), in_flight=lambda minute: 8 * (minute > -99))
    world.run(2)
    world.edit_record(replicas, policy_state=damage)
    world.run(3)
    assert warmed_up_in(world, replicas) == [0, 2]
    assert world.lines_of(replicas)[2]["reason"].startswith("the policy could not use its state; warmed up on")
    assert not any("damaged" in line["reason"] for line in world.lines_of(replicas))


@pytest.mark.parametrize(("lasts", "ticks"), [(0, [0, 1, 2, 3]), (4, [0, 4, 8, 12])])
def test_a_policy_that_keeps_losing_its_state_is_warmed_up_three_more_times_until_it_has_had_a_good_day(
    world, lasts, ticks
):
    replicas = world.add(policy=Amnesiac(lasts=lasts))
    world.run(25)
    assert warmed_up_in(world, replicas) == ticks
    world.scheduled += 86_400
    world.edit_record(replicas, policy_state="junk")
    world.run()
    assert warmed_up_in(world, replicas) == [*ticks, 25]


@pytest.mark.parametrize(("warm_up_s", "minutes", "longest_gap"), [(0.3, 10, 1), (2, 20, 2)])
def test_200_new_workloads_warm_up_in_minutes_and_decide_meanwhile(warm_up_s, minutes, longest_gap):
    def slow_history(operation, arguments):
        if operation == "get_metric_data" and arguments["EndTime"] - arguments["StartTime"] > 3000:
            world.aws.sleep(warm_up_s)

    world = World(direct_session)
    world.aws.before = slow_history
    learner = Forecast(4)
    # Their metric has no points, so that only the made-up time of reading the history counts.
    workloads = [world.add(f"e{index:03}", policy=learner, load=JOBS, min_capacity=2) for index in range(199)]
    surging = world.add("surging", policy=learner, load=JOBS, min_capacity=5)
    world.run(minutes)
    assert all(len(warmed_up_in(world, one)) == 1 for one in (*workloads, surging))
    assert "resized" in [line["outcome"] for line in world.lines_of(surging)[:longest_gap]]
    for one in workloads:
        outcomes = "".join("-" if line["outcome"] == "skipped" else "x" for line in world.lines_of(one))
        assert "-" * longest_gap not in outcomes
    ticks = [line for line in world.lines if "Controller" in line]
    assert (max(line["seconds"] for line in ticks) < 60, world.aws.throttled) == (True, 0)
    assert not any(line["FailingWorkloads"] for line in ticks)
