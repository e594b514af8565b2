import pytest

from steadyserve_cli import operate
from steadyserve_control.operations import find_workloads
from tests.support.moto.operated_account import ASYNC, AUTOSCALING, custom, predefined, target_of, variant


def suspended(aws):
    return [sorted(flag for flag, on in target.get("SuspendedState", {}).items() if on) for target in aws.targets()]


def test_pause_and_resume_cover_tracking_and_the_controller_together(aws, run):
    aws.add_endpoint(variant("A"), variant("B"), variant("Fixed"))
    aws.add_target(2, 9, "A", a=predefined())
    aws.add_controller("B")
    run("pause ranker -y")
    assert suspended(aws) == [["DynamicScalingInSuspended", "DynamicScalingOutSuspended", "ScheduledScalingSuspended"]]
    assert find_workloads(aws)[0].paused
    assert operate.pause(aws, "ranker").steps == []
    run("resume ranker --variant B -y")
    assert suspended(aws) != [[]]
    assert not find_workloads(aws)[0].paused
    run("resume ranker -y")
    assert (suspended(aws), aws.bounds(), list(aws.policies())) == ([[]], [(2, 9)], ["a"])


def test_a_pause_does_not_write_back_bounds_that_a_schedule_has_moved(aws):
    aws.add_endpoint()
    aws.add_target(a=predefined())
    change = operate.pause(aws, "ranker", scale_in_only=True, dry_run=True)
    aws.client(AUTOSCALING).register_scalable_target(**target_of(), MinCapacity=4)
    change.apply()
    assert (suspended(aws), aws.bounds()) == ([["DynamicScalingInSuspended"]], [(4, 10)])


def test_changing_a_paused_target_keeps_it_paused(aws):
    aws.add_endpoint()
    aws.add_target(a=predefined())
    operate.pause(aws, "ranker", scale_in_only=True)
    operate.scale(aws, "ranker", max_capacity=20, invocations=5)
    assert suspended(aws) == [["DynamicScalingInSuspended"]]


def test_pausing_at_zero_warns(aws):
    aws.add_endpoint(AsyncInferenceConfig=ASYNC)
    operate.scale(aws, "ranker", min_capacity=0, max_capacity=2, backlog=5)
    aws.resize(0)
    assert operate.pause(aws, "ranker").warnings == [
        "variant AllTraffic is at zero, and no request will wake it while it is paused"
    ]


@pytest.mark.parametrize("line", ["pause ranker", "resume ranker", "set ranker max=3"])
def test_an_endpoint_that_nothing_scales_is_an_error(aws, run, line):
    aws.add_endpoint()
    assert "nothing autoscales variant AllTraffic" in run(line, exits=1).stderr


def test_the_controller_cannot_pause_one_direction(aws):
    aws.add_endpoint()
    aws.add_controller()
    with pytest.raises(ValueError, match="set ranker --variant AllTraffic min_capacity=2"):
        operate.pause(aws, "ranker", scale_in_only=True)


def test_set_overrides_the_controller_and_unset_goes_back(aws, run):
    aws.add_endpoint(variant("A"), variant("Fixed"))
    aws.add_controller("A")
    assert "target from 4 to 5.5" in run("set ranker target=5.5 --dry-run").stdout
    assert find_workloads(aws)[0].overrides == {}
    result = run("set ranker target=5.5 max=30 upscale-delay-s=0 -y")
    assert "CloudFormation owns the deployed settings" in result.stderr
    assert find_workloads(aws)[0].overrides == {"target": 5.5, "max_capacity": 30, "upscale_delay_s": 0}
    assert operate.set_settings(aws, "ranker", {"target": 5.5}).steps == []
    assert run("set ranker --unset target --unset max -y").stderr == ""
    assert find_workloads(aws)[0].overrides == {"upscale_delay_s": 0}


@pytest.mark.parametrize(
    ("settings", "message"), [("target=-1", "target is -1"), ("speed=2", "no setting 'speed'"), ("", "tolerance")]
)
def test_bad_controller_settings_are_refused(aws, run, settings, message):
    aws.add_endpoint()
    aws.add_controller()
    assert message in run(f"set ranker {settings} -y", exits=1).stderr
    assert find_workloads(aws)[0].overrides == {}


def test_set_changes_tracking_in_the_units_of_scale(aws, run):
    aws.add_endpoint()
    aws.add_target(a=predefined(), b=custom("CPUUtilization", 280))
    run("set ranker min=2 cpu=50 scale_in_cooldown_s=0 disable_scale_in=True -y")
    shared = {"ScaleInCooldown": 0, "DisableScaleIn": True}
    assert aws.tracking() == {"a": predefined() | shared, "b": custom("CPUUtilization", 200) | shared}
    assert aws.bounds() == [(2, 10)]


@pytest.mark.parametrize(
    ("policy", "expected"), [(custom("CPUUtilization", 280), 160), (custom("QueueDepth", 3, "Shop"), 40)]
)
def test_target_means_the_only_policys(aws, policy, expected):
    aws.add_endpoint()
    aws.add_target(a=policy)
    operate.set_settings(aws, "ranker", {"target": 40})
    assert aws.tracking() == {"a": policy | {"TargetValue": expected}}


@pytest.mark.parametrize(
    ("settings", "exits", "message"),
    [
        ("target=5", 1, "no setting 'target'; choose from min_capacity, max_capacity, invocations, cpu, scale_out"),
        ("gpu=5", 1, "no setting 'gpu'"),
        ("max=ten", 1, "max_capacity is 'ten'"),
        ("max=null", 1, "max_capacity is null"),
        ("cpu=70%", 1, "cpu is '70%'"),
        ("max=3 max_capacity=4", 1, "given twice"),
        ("disable_scale_in=no", 1, "give true or false"),
        ("--unset cpu", 1, "keeps no deployed value"),
        ("max 3", 2, "is not NAME=VALUE"),
    ],
)
def test_bad_tracking_settings_are_refused(aws, run, settings, exits, message):
    aws.add_endpoint()
    aws.add_target(a=predefined(), b=custom("CPUUtilization", 280))
    assert message in run(f"set ranker {settings} -y", exits=exits).stderr
    assert aws.bounds() == [(1, 10)]
