"""The real CDK CLI bootstraps, deploys, updates and destroys the default app against moto."""

import io
import shlex
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from steadyserve_control.aws.clients import Clients
from steadyserve_control.aws.platform import aws_ports
from steadyserve_control.aws.telemetry import LogReporter
from steadyserve_control.loop.tick import Tick
from steadyserve_control.policy import LatencyGoal
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.stored_policy import policy_from_json
from tests.support.cdk import command_line as cdk_cli
from tests.support.cdk.building import EMBEDDED, endpoint, files_of
from tests.support.cdk.templates import new_stack
from tests.support.environment import ROOT


def synth(folder, **context):
    settings = [part for key, value in context.items() for part in ("-c", f"{key}={value}")]
    cdk_cli.cdk("synth", "--quiet", "--output", folder, *settings)
    return folder


def live_state(moto, name):
    """What boto3 finds, by following the endpoint to its configuration, its model and its archive."""
    sagemaker, scaling = moto.client("sagemaker"), moto.client("application-autoscaling")
    config_name = sagemaker.describe_endpoint(EndpointName=name)["EndpointConfigName"]
    (variant,) = sagemaker.describe_endpoint_config(EndpointConfigName=config_name)["ProductionVariants"]
    container = sagemaker.describe_model(ModelName=variant["ModelName"])["PrimaryContainer"]
    bucket, key = container["ModelDataUrl"].removeprefix("s3://").split("/", 1)
    archive = moto.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()
    (target,) = scaling.describe_scalable_targets(ServiceNamespace="sagemaker")["ScalableTargets"]
    policies = scaling.describe_scaling_policies(ServiceNamespace="sagemaker")["ScalingPolicies"]
    assert {each["ResourceId"] for each in (target, *policies)} == {f"endpoint/{name}/variant/AllTraffic"}
    return {
        "image": container["Image"],
        "files": files_of(fileobj=io.BytesIO(archive)),
        "bounds": (target["MinCapacity"], target["MaxCapacity"]),
        "targets": {p["PolicyName"]: p["TargetTrackingScalingPolicyConfiguration"]["TargetValue"] for p in policies},
    }


def contents(folder, prefix=""):
    files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {f"{prefix}{path.relative_to(folder).as_posix()}": path.read_bytes() for path in files}


def test_deploy_update_and_destroy(moto, tmp_path):
    first = synth(tmp_path / "first")
    cdk_cli.bootstrap(moto, first)
    outputs = cdk_cli.deploy(moto, first)["Steadyserve"]
    name = outputs["EndpointName"]
    image = "763104351884.dkr.ecr.us-east-1.amazonaws.com/tensorflow-inference:2.20.0-cpu-py312"
    assert live_state(moto, name) == {
        "image": image,
        "files": contents(EMBEDDED),
        "bounds": (1, 2),
        "targets": {"steadyserve-Invocations": 600, "steadyserve-Cpu": 140},
    }

    program, *arguments = shlex.split(outputs["InvokeCommand"])
    command = [Path(sys.executable).with_name(program), *arguments]
    assert subprocess.run(command, env=moto.env, capture_output=True, check=True).stdout.strip() == b"body"  # moto's.

    handlers = ROOT / "examples" / "handlers"
    second = synth(tmp_path / "second", source_dir=handlers, max_capacity=10, target_cpu=50)
    assert cdk_cli.deploy(moto, second)["Steadyserve"]["EndpointName"] == name
    assert live_state(moto, name) == {
        "image": image,
        "files": contents(EMBEDDED) | contents(handlers, "code/"),
        "bounds": (1, 10),
        "targets": {"steadyserve-Invocations": 600, "steadyserve-Cpu": 100},
    }

    cdk_cli.destroy(moto, second)
    sagemaker, scaling = moto.client("sagemaker"), moto.client("application-autoscaling")
    assert sagemaker.list_endpoints()["Endpoints"] == sagemaker.list_models()["Models"] == []
    assert scaling.describe_scalable_targets(ServiceNamespace="sagemaker")["ScalableTargets"] == []
    assert scaling.describe_scaling_policies(ServiceNamespace="sagemaker")["ScalingPolicies"] == []


def who_scales(moto):
    """The names of the tracking policies, and the policy in each workload's settings."""
    scaling = moto.client("application-autoscaling")
    targets = scaling.describe_scalable_targets(ServiceNamespace="sagemaker")["ScalableTargets"]
    policies = scaling.describe_scaling_policies(ServiceNamespace="sagemaker")["ScalingPolicies"]
    assert len(targets) == bool(policies)
    stored = moto.client("ssm").get_parameters_by_path(Path="/steadyserve", Recursive=True)["Parameters"]
    goals = [policy_from_json(Settings.from_text(each["Value"]).policy) for each in stored]
    assert len(moto.client("lambda").list_functions()["Functions"]) == len(goals)
    return sorted(policy["PolicyName"] for policy in policies), goals


def test_a_plain_deploy_hands_scaling_to_a_latency_goal_and_back_and_keeps_the_fleet(moto, tmp_path):
    tracking = synth(tmp_path / "tracking", endpoint_name="ranker")
    goal = synth(tmp_path / "goal", endpoint_name="ranker", policy="latency", latency_ms=300)
    cdk_cli.bootstrap(moto, tracking)
    # Another stack's change set has the same name.
    moto.client("cloudformation").create_change_set(
        StackName="Other",
        ChangeSetName="cdk-deploy-change-set",
        ChangeSetType="CREATE",
        TemplateBody='{"Resources": {}}',
    )
    sagemaker, scalers, fleets = moto.client("sagemaker"), [], []
    for assembly in (tracking, goal, tracking):
        cdk_cli.cdk("deploy", "--app", assembly, "--require-approval=never", "--no-previous-parameters", env=moto.env)
        if not fleets:
            two = [{"VariantName": "AllTraffic", "DesiredInstanceCount": 2}]
            sagemaker.update_endpoint_weights_and_capacities(EndpointName="ranker", DesiredWeightsAndCapacities=two)
        live = sagemaker.describe_endpoint(EndpointName="ranker")
        fleets.append((live["ProductionVariants"][0]["DesiredInstanceCount"], live["EndpointConfigName"]))
        scalers.append(who_scales(moto))
    by_aws = (["steadyserve-Cpu", "steadyserve-Invocations"], [])
    assert scalers == [by_aws, ([], [LatencyGoal(seconds=0.3)]), by_aws]
    assert fleets == [(2, fleets[0][1])] * 3


def test_one_change_hands_over_from_tracking_that_was_watched_and_keeps_what_was_learned(moto, tmp_path):
    def assembly(name, *, watching):
        stack = new_stack(tmp_path / name)
        scaling = endpoint(stack, endpoint_name="ranker").auto_scale(max_capacity=20)
        if watching:
            scaling.scale_on_invocations(per_minute=600)
        scaling.scale_with(LatencyGoal(seconds=0.3), observe_only=watching)
        return stack.node.root.synth().directory

    def may_resize():
        iam, role = moto.client("iam"), moto.client("lambda").list_functions()["Functions"][0]["Role"].split("/")[-1]
        names = iam.list_role_policies(RoleName=role)["PolicyNames"]
        return any("UpdateEndpoint" in str(iam.get_role_policy(RoleName=role, PolicyName=name)) for name in names)

    def tick():
        lines, (table,) = [], moto.client("dynamodb").list_tables()["TableNames"]
        session = SimpleNamespace(client=lambda service, config=None: moto.client(service))
        Tick(aws_ports(Clients(session), table, time, LogReporter(lines.append))).run()
        return lines[0]["outcome"], "warmed up" in lines[0]["reason"], may_resize(), who_scales(moto)[0]

    watched, handed_over = assembly("watched", watching=True), assembly("handed-over", watching=False)
    cdk_cli.bootstrap(moto, watched)
    cdk_cli.deploy(moto, watched)
    assert tick() == ("watching", True, False, ["steadyserve-Invocations"])
    cdk_cli.deploy(moto, handed_over)
    assert tick() == ("held", False, True, [])
