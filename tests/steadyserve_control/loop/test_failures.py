import json

import pytest
from botocore.exceptions import ReadTimeoutError

from steadyserve_control.loop import policy_runner
from steadyserve_control.operations import find_workloads, pause
from steadyserve_control.policy import Hysteresis
from tests.support.controller.fake_sagemaker import aws_error
from tests.support.controller.policies import Counter, Faulty, Fixed, Learner
from tests.support.controller.world import World, minute_of

RESIZE = "update_endpoint_weights_and_capacities"
AT_ONCE = Hysteresis(target=4, upscale_delay_s=0, downscale_delay_s=0, max_step_up=1)
CALLS_IN_A_RESIZING_TICK = 7


class Crash(BaseException):
    pass


def failing(name, error, times=None):
    """A hook that makes one operation fail, always or so many times."""
    left = [times]

    def hook(operation, arguments):
        if operation == name and left[0] != 0:
            left[0] = left[0] and left[0] - 1
            raise error

    return hook


def minutes_of_calls(world, name):
    minutes = []
    world.aws.before = lambda operation, arguments: operation == name and minutes.append(minute_of(world.aws.now))
    return minutes


def instant_world():
    """With instant resizes and no delay, only the controller's own guards prevent a second order."""
    world = World()
    world.aws.sagemaker.scale_out_s = 0.001
    world.add(in_flight=40, policy=AT_ONCE)
    return world


def test_duplicate_and_late_ticks_do_nothing():
    world = instant_world()
    world.run()
    items = dict(world.aws.items)
    for scheduled in (world.scheduled, world.scheduled - 60):
        world.aws.sleep(20)
        world.invoke(scheduled)
    assert (world.orders(), world.aws.items) == ([(0, 3)], items)


def test_an_event_from_the_future_does_not_block_later_ticks():
    world = instant_world()
    world.invoke(world.aws.now + 86400)
    world.scheduled += 60
    world.run()
    assert world.orders() == [(0, 3), (1, 4)]


@pytest.mark.parametrize("call", range(CALLS_IN_A_RESIZING_TICK))
@pytest.mark.parametrize("later_by_s", [0, 5])
def test_a_tick_that_overlaps_another_at_any_call_never_acts_twice(call, later_by_s):
    world = instant_world()

    def overlap(operation, arguments):
        if world.aws.calls.total() == call + 1:
            world.aws.sleep(later_by_s)
            world.invoke(world.scheduled + later_by_s)
            world.aws.sleep(1)

    world.aws.before = overlap
    world.run()
    assert len(world.lines) == 4
    assert (world.orders(), world.aws.calls[RESIZE]) == ([(0, 3)], 1)


@pytest.mark.parametrize("call", range(CALLS_IN_A_RESIZING_TICK))
def test_a_crash_after_any_call_neither_loses_nor_repeats_a_scale_out(world, call):
    def crash(operation, arguments):
        if world.aws.calls.total() == call + 1:
            raise Crash

    world.add(in_flight=20)
    world.run()
    world.aws.calls.clear()
    world.aws.after = crash
    with pytest.raises(Crash):
        world.run()
    world.run(10)
    ((minute, count),) = world.orders()
    assert (count, world.health["FailingWorkloads"]) == (5, 0)
    assert minute <= 3


def test_a_write_that_boto3_retried_still_counts(world):
    def answer_lost(operation, arguments):
        if operation == "put_item":
            world.aws.put_item(**arguments)

    world.add(in_flight=20, policy=AT_ONCE)
    world.aws.before = answer_lost
    world.run()
    assert world.orders() == [(0, 3)]


@pytest.mark.parametrize("operation", ["get_parameters_by_path", "scan"])
def test_without_its_workloads_or_its_state_a_tick_fails_loudly(world, operation):
    world.add(count=30)
    world.aws.before = failing(operation, aws_error("InternalServerError", status=500))
    with pytest.raises(Exception, match="InternalServerError"):
        world.run()
    assert (world.orders(), world.lines) == ([], [])


@pytest.mark.parametrize("operation", ["put_item", "describe_scalable_targets", "describe_endpoint"])
def test_nothing_is_resized_without_every_safeguard(world, operation):
    world.add(count=30)
    world.aws.before = failing(operation, aws_error("AccessDeniedException"))
    world.run(3)
    assert (world.orders(), world.health["FailingWorkloads"]) == ([], 1)


def test_a_missing_endpoint_backs_off_alone_and_recovers(world):
    missing, healthy = world.add("missing", in_flight=20), world.add(in_flight=20)
    variants = world.aws.sagemaker.endpoints.pop("missing")
    world.run(2)
    assert (world.orders(healthy), world.health["FailingWorkloads"]) == ([(1, 5)], 0)
    world.run(18)
    tried = [minute for minute, line in enumerate(world.lines_of(missing)) if line["outcome"] == "failed"]
    assert tried == [0, 1, 2, 4, 8, 16]
    assert world.health["FailingWorkloads"] == 1
    assert "Could not find endpoint" in world.last(missing)["reason"]
    world.aws.sagemaker.endpoints["missing"] = variants
    world.run(6)
    assert (world.orders(missing), world.health["FailingWorkloads"]) == ([(25, 5)], 0)


@pytest.mark.parametrize("status", ["Failed", "OutOfService", "UpdateRollbackFailed"])
def test_a_broken_endpoint_is_a_failure(world, status):
    replicas = world.add(count=30, max_failures=1)
    world.aws.sagemaker.forced_status["ranker"] = status
    world.run()
    assert (world.orders(), world.health["FailingWorkloads"]) == ([], 1)
    assert status in world.last(replicas)["reason"]


def test_a_missing_variant_is_a_failure(world):
    replicas = world.add()
    replicas.name = "Other"
    world.run()
    assert "ranker has no variant AllTraffic" in world.lines[0]["failure"]


def test_failures_that_are_not_in_a_row_raise_nothing(world):
    world.add()
    for _ in range(4):
        world.aws.before = failing("describe_endpoint", aws_error("ThrottlingException"), times=4)
        world.run(3)
    assert not any(line.get("FailingWorkloads") for line in world.lines)


def test_over_quota_backs_off_and_recovers(world):
    replicas = world.add(in_flight=20)
    replicas.outcome = "over quota"
    attempts = minutes_of_calls(world, RESIZE)
    world.run(12)
    assert (attempts, world.health["FailingWorkloads"]) == ([1, 2, 3, 5, 9], 1)
    assert "ResourceLimitExceeded" in world.last(replicas)["failure"]
    replicas.outcome = "arrives"
    world.run(13)
    assert (replicas.ready, world.health["FailingWorkloads"]) == (5, 0)


def test_the_alarm_ends_when_the_capacity_is_no_longer_wanted(world):
    replicas = world.add(in_flight=lambda minute: 20 if minute < 3 else 8)
    replicas.outcome = "over quota"
    world.run(30)
    assert world.health["FailingWorkloads"] == 1
    world.run(6)
    assert world.health["FailingWorkloads"] == 0


@pytest.mark.parametrize(
    ("outcome", "complaint"),
    [
        ("rolls back", "from 2 to 5 did not last: InsufficientInstanceCapacity"),
        ("never arrives", "only 2 of 5 are ready"),
        ("hangs", "only 2 of 5 are ready"),
    ],
)
def test_capacity_that_was_granted_but_does_not_come_is_a_failure(world, outcome, complaint):
    replicas = world.add(in_flight=20)
    replicas.outcome = outcome
    world.run(15)
    assert world.health["FailingWorkloads"] == 0
    world.run(25)
    assert world.health["FailingWorkloads"] == 1
    assert complaint in world.last(replicas)["failure"]
    replicas.outcome = "arrives"
    world.run(16)
    assert (replicas.ready, world.health["FailingWorkloads"]) == (5, 0)


def test_a_busy_endpoint_is_no_failure_and_the_wait_is_kept(world):
    replicas = world.add(count=5, in_flight=4, max_failures=1)
    world.aws.before = failing(RESIZE, aws_error("ValidationException", "Cannot update in-progress endpoint"), times=1)
    world.run(12)
    assert (world.last(replicas)["outcome"], world.last(replicas)["Desired"]) == ("deferred", 5)
    world.run()
    assert world.orders() == [(12, 1)]
    assert not any(line.get("FailingWorkloads") for line in world.lines)


@pytest.mark.parametrize(
    "error", [ReadTimeoutError(endpoint_url="sagemaker"), aws_error("InternalFailure", status=500)], ids=["lost", "5xx"]
)
def test_a_scale_in_that_worked_but_failed_to_say_so_is_not_followed_by_an_early_one(world, error):
    replicas = world.add(count=9, in_flight=4, policy=Hysteresis(4, max_step_down=2))
    world.aws.after = failing(RESIZE, error, times=1)
    world.run(12)
    assert "the resize may have been lost" in world.last(replicas)["failure"]
    world.run(12)
    assert (world.orders(), world.aws.calls[RESIZE]) == ([(11, 7), (23, 5)], 2)


def test_an_order_that_was_lost_on_its_way_counts_as_one_failure(world):
    replicas = world.add(in_flight=20, policy=AT_ONCE)
    world.aws.before = failing(RESIZE, aws_error("InternalFailure", status=500), times=1)
    world.run(2)
    assert (world.orders(), world.last(replicas)["failures"]) == ([(1, 3)], 1)


def test_one_stuck_call_does_not_use_up_the_tick(world):
    def stuck(operation, arguments):
        world.aws.latency_s["describe_endpoint"] = 600 if arguments.get("EndpointName") == "a" else 0.1

    world.add("a")
    healthy = world.add("b", count=30)
    world.aws.before = stuck
    world.run()
    assert world.orders(healthy) == [(0, 10)]


def test_a_tick_with_the_clock_a_day_ahead_costs_one_more(world):
    replicas = world.add(in_flight=lambda minute: 8 if minute < 2 else 20, policy=Hysteresis(4, upscale_delay_s=0))
    world.run(3)
    world.run(clock_error_s=86400)
    world.run()
    assert (world.last(replicas)["outcome"], world.health["FailingWorkloads"]) == ("failed", 1)
    world.run()
    assert world.last(replicas)["reason"].startswith("a tick with a wrong clock restarted the wait")
    assert (world.orders(), world.health["FailingWorkloads"]) == ([(5, 5)], 0)


def test_after_a_wrong_clock_a_policy_that_learns_warms_up_again(world):
    replicas = world.add(policy=Learner())
    world.run(clock_error_s=86400)
    world.run(2)
    assert world.state_of(replicas)["minutes"] == 59


def test_ticks_with_the_clock_a_day_behind_change_nothing(world):
    world.add(count=5, in_flight=lambda minute: 40 if minute < -1000 else 4)
    for _ in range(3):
        world.run(3)
        world.run(clock_error_s=-86400)
        world.invoke(world.scheduled, clock_error_s=-86400)
    world.run()
    assert world.orders() == [(12, 1)]


def earlier_wait(item):
    record = json.loads(item["state"]["S"])
    record["policy_state"]["wait"]["since"] -= 600
    item["state"] = {"S": json.dumps(record)}


@pytest.mark.parametrize(
    "damage",
    [
        earlier_wait,
        lambda item: item.update(state={"S": item["state"]["S"][:40]}),
        lambda item: item.update(state={"N": "1"}, revision={"BOOL": True}, written={"S": "now"}),
        lambda item: item.pop("state"),
        lambda item: item.pop("checksum"),
    ],
)
def test_damaged_state_restarts_the_wait_and_says_so(world, damage):
    replicas = world.add(count=5, in_flight=4)
    world.run(5)
    damage(world.item_of(replicas))
    world.run()
    assert world.last(replicas)["reason"].startswith("damaged state restarted the wait")
    world.run(12)
    assert world.orders() == [(16, 1)]


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        (Faulty("raises"), "KeyError('oops')"),
        (Faulty("exits"), "SystemExit"),
        (Faulty("hangs"), "the policy took more than 2 s"),
        (Faulty("retries whatever happens"), "the policy took more than 2 s"),
        (Faulty("is cancelled"), "CancelledError"),
        (Faulty("kills its process"), "the policy ended its process"),
        (Faulty("no answer"), "'NoneType' object has no attribute 'replicas'"),
        (Faulty("large state"), "keep it within 16384"),
        (Faulty("odd state"), "not JSON serializable"),
        (Faulty("NaN state"), "not JSON compliant"),
        (Fixed(2.5), "cannot be interpreted as an integer"),
    ],
)
def test_a_faulty_policy_fails_alone(world, monkeypatch, policy, complaint):
    monkeypatch.setattr(policy_runner, "DECIDE_LIMIT_S", 2)
    faulty, healthy = world.add("faulty", policy=policy), world.add(policy=Fixed(3))
    world.run()
    assert (world.orders(faulty), world.orders(healthy)) == ([], [(0, 3)])
    assert complaint in world.last(faulty)["failure"]


def test_a_policy_cannot_leave_the_bounds(world):
    replicas = world.add(policy=Fixed(99))
    world.run()
    assert (world.orders(), world.last(replicas)["reason"]) == ([(0, 10)], "fixed (bounded to 10)")


def test_a_policy_that_cannot_read_its_old_state_starts_again(world):
    replicas = world.add(policy=Counter())
    world.run(2)
    assert world.last(replicas)["reason"] == "call 2"
    world.deploy(replicas, Counter(key="renamed"))
    world.run()
    assert world.last(replicas)["reason"] == "damaged state restarted the policy; call 1"


def test_replicas_that_are_missing_during_a_pause_are_not_the_controllers_failure(world):
    replicas = world.add(in_flight=20)
    replicas.outcome = "never arrives"
    world.run(5)
    pause(world.session, find_workloads(world.session)[0])
    world.run(40)
    assert (replicas.ready, replicas.desired, "failures" in world.last(replicas)) == (2, 5, False)


def test_an_event_without_a_time_runs_a_tick_now(world):
    replicas = world.add()
    world.invoke(None)
    assert world.last(replicas)["outcome"] == "held"


def test_a_pause_and_an_attribute_of_someone_elses_survive_a_tick(world):
    replicas = world.add()
    world.run()
    extras = {"paused": {"BOOL": True}, "ticket": {"N": "7"}}
    world.item_of(replicas).update(extras)
    world.run()
    assert world.last(replicas)["outcome"] == "paused"
    assert extras.items() <= world.item_of(replicas).items()


def test_the_alarms_metrics_are_published_even_if_no_workloads_are(world):
    world.add(publish_metrics=False)
    world.run()
    (published,) = [line["_aws"]["CloudWatchMetrics"][0]["Metrics"] for line in world.lines if "_aws" in line]
    assert {metric["Name"] for metric in published} == {"FailingWorkloads", "ConflictingWorkloads", "DamagedSettings"}
