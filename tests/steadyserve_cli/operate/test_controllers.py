"""What the command makes of the controller: several at once, its troubles, and its targets."""

import time

import pytest

from steadyserve_cli import operate
from steadyserve_control.loop.record import Need, Order
from steadyserve_control.loop.shadow import Shadow
from steadyserve_control.operations import find_workloads
from steadyserve_control.policy import Forecast, Hysteresis
from steadyserve_control.spec.minimums import ScheduledMinimum
from steadyserve_control.spec.settings import LoadSettings
from steadyserve_control.spec.shares import Share
from tests.support.moto.operated_account import TABLE, TENSORFLOW, variant


def findings(aws):
    return [(finding.severity, finding.code) for finding in operate.status(aws, "ranker").findings]


def test_two_controllers_are_both_shown_flagged_and_steered(aws, run):
    aws.add_endpoint()
    aws.add_controller()
    aws.add_controller("alltraffic", table="Other-Controller", policy=Forecast(9))
    shown = run("status ranker --check", exits=1).stdout
    assert f"Hysteresis on in_flight, {TABLE}" in shown
    assert "Forecast on in_flight, Other-Controller" in shown
    assert findings(aws) == [("error", "two-controllers")]

    run("set ranker max=30 -y")
    assert "no setting 'smoothing_factor'" in run("set ranker smoothing_factor=0.5 -y", exits=1).stderr
    assert [each.overrides for each in find_workloads(aws)] == [{"max_capacity": 30}] * 2
    run("pause ranker -y")
    assert [each.paused for each in find_workloads(aws)] == [True, True]
    assert ("warning", "two-controllers") in findings(aws)
    assert "undo each other" in run("resume ranker -y").stderr
    assert [each.paused for each in find_workloads(aws)] == [False, False]


def test_tracking_is_refused_while_either_controller_runs(aws, run):
    aws.add_endpoint()
    aws.add_controller(table="A-Controller")
    operate.pause(aws, "ranker")
    aws.add_controller()
    assert "tracking would fight it" in run("scale ranker --max 3 -y", exits=1).stderr


@pytest.mark.parametrize(("minutes", "exits"), [(10, 0), (35, 1)])
def test_a_load_that_is_long_unknown_fails_the_check(aws, run, minutes, exits):
    aws.add_endpoint()
    aws.add_controller(unknown_since=time.time() - minutes * 60)
    assert ("unknown for 35 minutes" in run("status ranker --check", exits=exits).stdout) == bool(exits)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (Hysteresis(70), []),
        (Hysteresis(280), [("error", "unreachable-target")]),
        (Forecast(100), [("error", "unreachable-target")]),
        (Hysteresis(0.7), [("warning", "percent-below-one")]),
    ],
)
def test_a_deployed_percent_target_is_judged_once(aws, policy, expected):
    aws.add_endpoint()
    aws.add_controller(policy=policy, settings={"load": LoadSettings("cpu", devices=4)})
    assert findings(aws) == expected


def test_set_judges_a_percent_target(aws, run):
    aws.add_endpoint()
    aws.add_controller(policy=Hysteresis(70), settings={"load": LoadSettings("cpu", devices=4)})
    assert "would never grow" in run("set ranker target=150 -y", exits=1).stderr
    assert "70 means 70%" in run("set ranker target=0.7 -y").stderr


def test_a_load_that_is_divided_by_idle_gpus_cannot_reach_its_target(aws, run):
    aws.add_endpoint(variant(instance_type="ml.g5.12xlarge"), container=TENSORFLOW)
    aws.add_controller(policy=Hysteresis(70), settings={"load": LoadSettings("gpu", devices=4)})
    assert findings(aws) == [("error", "unreachable-target"), ("warning", "idle-gpus")]
    assert "reads 25% at most" in run("set ranker target=30 -y", exits=1).stderr
    run("set ranker target=17 -y")
    assert findings(aws) == [("warning", "idle-gpus")]


def test_status_shows_beliefs_minimums_the_last_resize_and_the_logs(aws, run):
    aws.add_endpoint()
    aws.add_controller(
        settings={"minimums": (ScheduledMinimum(4, "08:00", "18:00", days=("sat",)),)},
        beliefs={"ReplicaCapacity": 1210.44, "AllowanceLeft": 62},
        last_resize=Order(time.time() - 630, 5, 2),
        log="Serving-Logs",
    )
    shown = run("status ranker").stdout.splitlines()
    for line in (
        "  last resize 10 min ago, from 5 to 2 instances, by the controller",
        "  minimums    4 from 08:00 to 18:00 UTC on sat",
        "  believes    1210.4 requests a minute that one replica carries within the goal",
        "              62 percent of the allowance of late requests that is left",
        "  logs        `aws logs tail /aws/sagemaker/Endpoints/ranker --follow --region us-east-1`",
        "              `aws logs tail Serving-Logs --follow --region us-east-1`",
    ):
        assert line in shown


def add_watcher(aws, **options):
    shadow = Shadow(0, 7200, 1, 1, 2, real_hours=4, hours=3)
    aws.add_controller(settings={"observe_only": True}, shadow=shadow, desired=2, **options)


def test_a_watcher_is_shown_and_is_in_nobody_s_way(aws, run):
    aws.add_endpoint()
    add_watcher(aws, table="A-Watcher")
    run("scale ranker --max 5 --cpu 70 -y")
    shown = " ".join(run("status ranker --check --activities 0").stdout.split())
    assert "only watching would hold 1, beside the real 2 so far 3.0 replica-hours in place of 4.0 (25% less)" in shown
    assert "cannot know how replicas behave under more load" in shown
    assert findings(aws) == []
    run("scale ranker --deregister -y")
    aws.add_controller()
    assert findings(aws) == []


def test_the_controller_pauses_and_resumes_alone(aws, run):
    def paused():
        part = operate.status(aws, "ranker").endpoint.parts[0]
        return part.controller.paused, len(part.scaling.suspended)

    aws.add_endpoint()
    operate.scale(aws, "ranker", max_capacity=5, cpu=70)
    assert "leave --controller-only out" in run("pause ranker --controller-only -y", exits=1).stderr
    assert "give one of them" in run("pause ranker --controller-only --scale-in-only -y", exits=1).stderr
    add_watcher(aws)
    for line, expected in [
        ("pause ranker --controller-only", (True, 0)),
        ("resume ranker", (False, 0)),
        ("pause ranker --scale-in-only", (False, 1)),
        ("pause ranker", (True, 3)),
        ("resume ranker --controller-only", (False, 3)),
    ]:
        run(line, "-y")
        assert paused() == expected, line


@pytest.mark.parametrize(("minutes", "finding"), [(5, ("warning", "held-back")), (20, ("error", "controller-failing"))])
def test_a_workload_that_is_held_back_says_by_how_much(aws, run, minutes, finding):
    aws.add_endpoint()
    need = Need(5, time.time(), 2, time.time() - 60 * minutes)
    aws.add_controller(settings={"share": Share("Gpus", 24, 4, 1)}, need=need)
    shown = " ".join(run("status ranker").stdout.split())
    assert "limit Gpus: 24 in all, 4 a replica, priority 1" in shown
    assert "held back by 3: it needs 5, and the limit Gpus of 24 leaves it 2" in shown
    assert findings(aws) == [finding]
