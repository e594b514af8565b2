import json
import runpy

import pytest

from steadyserve_cli import operate
from steadyserve_cli.commands import changing
from steadyserve_cli.main import main
from steadyserve_control.spec.metrics import Measure
from steadyserve_control.spec.signals import SIGNALS, Signal
from tests.support.moto.operated_account import (
    ASYNC,
    AUTOSCALING,
    TRACKING,
    alarm,
    component,
    component_target,
    custom,
    predefined,
    serverless,
    target_of,
    variant,
)

COOLDOWNS = {"ScaleOutCooldown": 10, "ScaleInCooldown": 100}


def test_a_second_run_leaves_one_policy_for_each_metric(aws, run):
    aws.add_endpoint()
    run("scale ranker --max 10 --invocations 600 --cpu 70 -y")
    again = run("scale ranker --max 10 --invocations 600 --cpu 70")
    assert "already as asked" in again.stdout
    assert aws.bounds() == [(1, 10)]
    assert aws.tracking() == {
        "steadyserve-Invocations": predefined() | COOLDOWNS,
        "steadyserve-Cpu": custom("CPUUtilization", 280) | COOLDOWNS,
    }


@pytest.mark.parametrize(
    ("instance_type", "options", "name", "expected"),
    [
        ("ml.g5.12xlarge", "--gpu 60", "Gpu", custom("GPUUtilization", 240)),
        ("ml.g5.16xlarge", "--gpu 60", "Gpu", custom("GPUUtilization", 60)),
        ("ml.g5.48xlarge", "--gpu-memory 50", "GpuMemory", custom("GPUMemoryUtilization", 400)),
        ("ml.c5.9xlarge", "--memory 80", "Memory", custom("MemoryUtilization", 80)),
        ("ml.c99.xlarge", "--cpu 50 --vcpus 6", "Cpu", custom("CPUUtilization", 300)),
        (
            "ml.c5.large",
            "--concurrency 5",
            "Concurrency",
            predefined("SageMakerVariantConcurrentRequestsPerModelHighResolution", 5),
        ),
    ],
)
def test_targets_are_in_the_metrics_own_units(aws, run, instance_type, options, name, expected):
    aws.add_endpoint(variant(instance_type=instance_type))
    run(f"scale ranker --max 4 {options} -y")
    assert aws.tracking() == {f"steadyserve-{name}": expected | COOLDOWNS}


def test_somebody_elses_policy_is_updated_and_keeps_its_other_settings(aws):
    theirs = custom("CPUUtilization", 70, Statistic="Maximum") | {"ScaleInCooldown": 900, "DisableScaleIn": True}
    aws.add_endpoint()
    aws.add_target(2, 8, theirs=theirs, other=predefined())
    operate.scale(aws, "ranker", cpu=70, scale_out_cooldown_s=0)
    assert aws.tracking() == {"theirs": theirs | {"TargetValue": 280, "ScaleOutCooldown": 0}, "other": predefined()}
    assert aws.bounds() == [(2, 8)]


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("theirs", custom("CPUUtilization", 70, namespace="AWS/SageMaker")),
        ("theirs", custom("CPUUtilization", 70, dimensions={"EndpointName": "ranker"})),
        (
            "steadyserve-Cpu",
            {"TargetValue": 70, "CustomizedMetricSpecification": {"Metrics": [{"Id": "share", "Expression": "t/4"}]}},
        ),
    ],
)
def test_a_policy_with_another_form_of_the_metric_is_replaced_in_place(aws, name, broken):
    aws.add_endpoint()
    aws.add_target(**{name: broken})
    operate.scale(aws, "ranker", cpu=50)
    assert aws.tracking() == {name: custom("CPUUtilization", 200)}


def test_policies_are_deleted_by_name_or_by_metric(aws, run):
    aws.add_endpoint()
    aws.add_target(a=predefined(), b=custom("CPUUtilization", 280), c=custom("MemoryUtilization", 50))
    result = run("scale ranker --delete-policy a --delete-policy cpu --delete-policy typo -y")
    assert list(aws.policies()) == ["c"]
    assert "no policy 'typo' to delete; the policies are: a, b, c" in result.stderr
    run("scale ranker --delete-all-policies --invocations 5 -y")
    assert list(aws.policies()) == ["steadyserve-Invocations"]
    assert "no policy or schedule" in run("scale ranker --delete-all-policies -y").stderr
    assert (aws.policies(), aws.bounds()) == ({}, [(1, 10)])


def test_deregistering_keeps_the_count_and_can_be_repeated(aws):
    aws.add_endpoint()
    aws.add_target(a=predefined())
    aws.add_schedule()
    aws.resize(6)
    operate.scale(aws, "ranker", deregister=True)
    assert (aws.targets(), aws.policies(), aws.schedules(), aws.counts()) == ([], {}, [], {"AllTraffic": 6})
    assert operate.scale(aws, "ranker", deregister=True).steps == []


def test_one_of_several_variants_must_be_named(aws, run):
    aws.add_endpoint(variant("A"), variant("B", "ml.c5.2xlarge"))
    assert "choose from --variant A, --variant B" in run("scale ranker --max 3 -y", exits=1).stderr
    assert "no variant 'C'" in run("scale ranker --variant C --max 3 -y", exits=1).stderr
    run("scale ranker --variant B --max 3 --cpu 50 -y")
    assert [target["ResourceId"] for target in aws.targets()] == ["endpoint/ranker/variant/B"]
    assert aws.tracking()["steadyserve-Cpu"]["TargetValue"] == 400


def test_an_async_endpoint_at_zero_gets_a_policy_and_an_alarm_that_wake_it(aws):
    aws.add_endpoint(AsyncInferenceConfig=ASYNC)
    change = operate.scale(aws, "ranker", min_capacity=0, max_capacity=4, backlog=5)
    backlog = custom("ApproximateBacklogSizePerInstance", 5, "AWS/SageMaker", {"EndpointName": "ranker"})
    assert aws.tracking() == {"steadyserve-Backlog": backlog | COOLDOWNS}
    (wake,) = aws.alarms().values()
    assert wake["AlarmActions"] == [aws.policies()["steadyserve-Wake"]["PolicyARN"]]
    assert (wake["MetricName"], wake["Dimensions"]) == ("HasBacklogWithoutCapacity", alarm()["Dimensions"])
    assert (wake["Period"], wake["EvaluationPeriods"], wake["DatapointsToAlarm"], wake["Threshold"]) == (60, 2, 2, 1)
    assert aws.policies()["steadyserve-Wake"]["StepScalingPolicyConfiguration"]["Cooldown"] == 300
    assert change.warnings == []
    assert operate.scale(aws, "ranker", min_capacity=0, max_capacity=4, backlog=5).steps == []
    operate.scale(aws, "ranker", deregister=True)
    assert aws.alarms() == {}


def test_an_existing_way_to_wake_is_not_doubled(aws):
    aws.add_endpoint(AsyncInferenceConfig=ASYNC)
    aws.add_target()
    aws.add_step_policy("theirs", alarm())
    operate.scale(aws, "ranker", min_capacity=0)
    assert (list(aws.policies()), aws.bounds()) == (["theirs"], [(0, 10)])


def test_the_minimum_drops_to_zero_only_once_the_alarm_exists(aws, run):
    aws.add_endpoint(AsyncInferenceConfig=ASYNC)
    aws.add_target()
    aws.stub("cloudwatch").add_client_error("put_metric_alarm", "AccessDenied", "not authorized")
    result = run("scale ranker --min 0 -y --json", exits=1)
    assert result.stderr.endswith("PutMetricAlarm failed (AccessDenied): not authorized; stopped at step 1 of 2\n")
    assert [step["done"] for step in json.loads(result.stdout)["steps"]] == [False, False]
    assert aws.bounds() == [(1, 10)]


def test_a_component_scales_to_zero_on_its_own_metrics(aws):
    aws.expect_components(component("large"), component("small"), described="small")
    aws.expect_tags()
    aws.expect_target(None)
    stub, target = aws.stub(AUTOSCALING), component_target()
    stub.add_response("register_scalable_target", {}, target | {"MinCapacity": 0, "MaxCapacity": 6})
    stub.add_client_error("put_scaling_policy", "ObjectNotFoundException")  # The target is not visible yet.
    stub.add_response("put_scaling_policy", {"PolicyARN": "arn:wake"})
    gpu = custom(
        "GPUUtilizationNormalized", 70, "/aws/sagemaker/InferenceComponents", {"InferenceComponentName": "small"}
    )
    for name, expected in (("Invocations", predefined("SageMakerInferenceComponentInvocationsPerCopy")), ("Gpu", gpu)):
        policy = {"PolicyName": f"steadyserve-{name}", "PolicyType": "TargetTrackingScaling"}
        stub.add_response(
            "put_scaling_policy", {"PolicyARN": "arn"}, {**target, **policy, TRACKING: expected | COOLDOWNS}
        )

    operate.scale(aws, "ranker", component="small", min_capacity=0, max_capacity=6, invocations=600, gpu=70)

    (wake,) = aws.alarms().values()
    assert (wake["MetricName"], wake["Statistic"], wake["Threshold"]) == ("NoCapacityInvocationFailures", "Sum", 1)
    assert wake["Dimensions"] == [{"Name": "InferenceComponentName", "Value": "small"}]
    assert (wake["AlarmActions"], wake["Period"], wake["EvaluationPeriods"]) == (["arn:wake"], 60, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [("--variant AllTraffic", "SageMaker itself scales"), ("--component tuned", "scale its base component")],
)
def test_hosts_and_adapters_are_refused(aws, run, options, message):
    aws.expect_components(component("tuned", Specification={"BaseInferenceComponentName": "small"}))
    aws.expect_tags()
    assert message in run(f"scale ranker {options} --max 3", exits=1).stderr


def test_provisioned_concurrency_is_tracked_as_a_ratio(aws):
    aws.add_endpoint(serverless(ProvisionedConcurrency=2))
    aws.expect_target(None)
    target = target_of() | {"ScalableDimension": "sagemaker:variant:DesiredProvisionedConcurrency"}
    policy = {
        "PolicyName": "steadyserve-ProvisionedConcurrency",
        "PolicyType": "TargetTrackingScaling",
        TRACKING: predefined("SageMakerVariantProvisionedConcurrencyUtilization", 0.7) | COOLDOWNS,
    }
    aws.stub(AUTOSCALING).add_response("register_scalable_target", {}, target | {"MinCapacity": 1, "MaxCapacity": 20})
    aws.stub(AUTOSCALING).add_response("put_scaling_policy", {"PolicyARN": "arn"}, target | policy)
    change = operate.scale(aws, "ranker", max_capacity=20, provisioned_concurrency=70)
    assert [step.done for step in change.steps] == [True, True]


@pytest.mark.parametrize(
    ("served_by", "options", "message"),
    [
        (variant(), "", "nothing to change"),
        (variant(), "--cpu 70", "needs an upper bound; add --max"),
        (variant(), "--min 5 --max 2", "min_capacity (5) is above max_capacity (2)"),
        (variant(), "--min 0 --max 2", "nothing could wake a real-time variant"),
        (variant(), "--max 2 --cpu 280", "cpu is 280, but use never reads above 100%"),
        (variant(), "--max 2 --memory 100", "memory is 100, but use never reads above 100%"),
        (variant(), "--max 2 --invocations 0", "invocations is 0.0"),
        (variant(), "--max 2 --invocations nan", "invocations is nan"),
        (variant(), "--max 2 --gpu 70", "ml.c5.xlarge has no GPU"),
        (variant(), "--max 2 --backlog 5", "lacks that metric; use --invocations, --concurrency, --cpu"),
        (variant(), "--max 2 --scale-in-cooldown 5m", "no tracking policy for the cooldowns"),
        (variant(), "--max 2 --deregister", "give it without bounds"),
        (variant(instance_type="ml.c99.xlarge"), "--max 2 --cpu 70", "give it with `scale --vcpus`"),
        (variant(instance_type="ml.t2.medium"), "--max 2 --cpu 70", "burstable"),
        (serverless(), "--max 2", "scales by itself"),
        (serverless(ProvisionedConcurrency=1), "--max 21", "give at most 20"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_changes(aws, run, served_by, options, message):
    aws.add_endpoint(served_by)
    result = run(f"scale ranker {options} -y", exits=1)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert aws.targets() == []


@pytest.mark.parametrize(("percent", "warnings"), [(15, []), (1, []), (99.5, []), (0.7, ["percent-below-one"])])
def test_scale_and_status_judge_a_percent_as_synthesis_does(aws, percent, warnings):
    aws.add_endpoint()
    assert len(operate.scale(aws, "ranker", max_capacity=4, cpu=percent).warnings) == len(warnings)
    found = operate.status(aws, "ranker").findings
    assert [(each.severity, each.code) for each in found] == [("warning", code) for code in warnings]


def test_a_new_signal_in_the_spec_needs_no_change_here(aws, run, monkeypatch):
    monkeypatch.setitem(SIGNALS, "disk", Signal("disk", "percent", Measure.DISK))
    monkeypatch.setitem(main.commands, "scale", runpy.run_path(changing.__file__)["scale"])
    aws.add_endpoint()
    run("scale ranker --max 4 --disk 60 -y")
    run("set ranker disk=50 -y")
    assert aws.tracking() == {"steadyserve-Disk": custom("DiskUtilization", 50) | COOLDOWNS}
    assert "steadyserve-Disk: disk at 50%" in run("status ranker").stdout


def test_an_async_endpoint_cannot_track_invocations(aws):
    aws.add_endpoint(AsyncInferenceConfig=ASYNC)
    with pytest.raises(ValueError, match="use --backlog"):
        operate.scale(aws, "ranker", max_capacity=2, invocations=5)


def test_a_busy_endpoint_is_not_registered(aws):
    aws.expect_endpoint("Updating")
    aws.expect_tags()
    with pytest.raises(ValueError, match="is Updating, and can be registered only in service"):
        operate.scale(aws, "ranker", max_capacity=2)


def test_tracking_takes_over_only_from_a_paused_controller(aws):
    aws.add_endpoint()
    aws.add_controller()
    with pytest.raises(ValueError, match="the controller scales variant AllTraffic"):
        operate.scale(aws, "ranker", max_capacity=4, cpu=70)
    operate.pause(aws, "ranker")
    operate.scale(aws, "ranker", max_capacity=4, cpu=70)
    assert "stays paused" in operate.resume(aws, "ranker").warnings[0]
    assert operate.status(aws, "ranker").endpoint.parts[0].controller.paused


def test_a_target_with_another_spelling_of_the_endpoint_is_the_one_changed(aws):
    aws.add_endpoint(name="Ranker")
    aws.add_target()
    operate.scale(aws, "Ranker", max_capacity=5)
    assert aws.bounds() == [(1, 5)]
