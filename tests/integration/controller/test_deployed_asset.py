"""The real CDK CLI deploys to moto, and the zip that it published runs with only boto3 installed."""

import json
import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import boto3
import pytest

from steadyserve_control.operations import change_settings, find_workloads, pause, resume
from tests.support.cdk.command_line import bootstrap, cdk, deploy, destroy
from tests.support.controller.deployed_lambda import DeployedController
from tests.support.controller.fake_sagemaker import Replicas
from tests.support.environment import ROOT

FLEET_APP = """
import sys

from aws_cdk import App, Stack
from aws_cdk import aws_sqs as sqs
from custom_policy_rules import OfficeHours

from steadyserve import Endpoint, Hysteresis, Load, TensorFlowModel
from steadyserve.controller import attach
from steadyserve.scaling.subject import Kind, ScalingSubject
from steadyserve_control.policy import Forecast
from steadyserve_control.spec.instance_types import describe

app = App(outdir=sys.argv[1])
stack = Stack(app, "Fleet")
model = TensorFlowModel(stack, "Model", model_data="s3://models/m.tar.gz", framework_version="2.20")


def scaling(name):
    endpoint = Endpoint(stack, name, model=model, instance_type="ml.c5.large", endpoint_name=name)
    return endpoint.auto_scale(min_capacity=1, max_capacity=9) if name in sys.argv[2:] else None


if queued := scaling("queued"):
    queued.scale_with(OfficeHours(target=2, floor=1), load=Load.queue(sqs.Queue(stack, "Jobs", queue_name="jobs")))
scaling("learning").scale_with(Forecast(target=100), load=Load.invocations())

# moto cannot deploy a component, so this one exists only in the fake.
arn = stack.format_arn(service="sagemaker", resource="inference-component", resource_name="small")
subject = ScalingSubject(Kind.COMPONENT, "shared", "AllTraffic", (), describe("ml.c5.large"), None, "small", (arn,))
attach(stack, subject, Hysteresis(target=4), min_capacity=0, max_capacity=3)
app.synth()
"""


@pytest.fixture
def session(moto, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto.url)
    return boto3.Session()


def publish(moto, name, values, **dimensions):
    """Publish values by how many minutes ago they were."""
    minute = int(time.time() // 60 * 60)
    data = [
        {
            "MetricName": name,
            "Dimensions": [{"Name": key, "Value": value} for key, value in dimensions.items()],
            "Timestamp": datetime.fromtimestamp(minute - ago * 60 + 1, UTC),
            "Value": value,
        }
        for ago, value in values.items()
    ]
    moto.client("cloudwatch").put_metric_data(Namespace="AWS/SageMaker", MetricData=data)


def variant_of(moto, endpoint):
    return moto.client("sagemaker").describe_endpoint(EndpointName=endpoint)["ProductionVariants"][0]


def outcomes(lines):
    return [line["outcome"] for line in lines if "outcome" in line]


def controller_of(moto, assembly, stack, folder):
    return DeployedController(moto, json.loads((assembly / f"{stack}.template.json").read_text()), folder)


def run_command(moto, command):
    program, action, *arguments = command.split()
    confirmation = [] if action == "status" else ["--yes"]
    line = [Path(sys.executable).with_name(program), action, *arguments, *confirmation]
    return subprocess.check_output(line, env=moto.env | {"COLUMNS": "300"}, text=True)


def test_the_default_app_scales_up_and_down(moto, session, tmp_path):
    assembly = tmp_path / "cdk.out"
    cdk(
        "synth",
        "-q",
        "-o",
        assembly,
        "-c",
        "policy=hysteresis",
        "-c",
        "max_capacity=8",
        "-c",
        "endpoint_name=ranker",
        env=moto.env,
    )
    bootstrap(moto, assembly)
    name = deploy(moto, assembly)["Steadyserve"]["EndpointName"]
    controller = controller_of(moto, assembly, "Steadyserve", tmp_path / "task")
    variant = {"EndpointName": name, "VariantName": variant_of(moto, name)["VariantName"]}

    publish(moto, "ModelLatency", {5: 20 * 60e6, 4: 20 * 60e6}, **variant)
    scheduled = {"source": "aws.events", "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    lines = controller.tick(scheduled, scheduled)
    assert outcomes(lines) == ["held", "skipped"]
    assert lines[0]["reason"] == "load 20 on 1 ready at target 4 wants 5: waited 0 of 30 s before scaling out"
    time.sleep(31)
    assert outcomes(controller.tick()) == ["resized"]
    assert variant_of(moto, name)["DesiredInstanceCount"] == 5

    publish(moto, "ModelLatency", {3: 6 * 60e6, 2: 6 * 60e6}, **variant)
    assert "of 600 s before scaling in" in controller.tick()[0]["reason"]
    (workload,) = find_workloads(session, name)
    change_settings(session, workload, {"downscale_delay_s": 0})
    pause(session, workload)
    assert outcomes(controller.tick()) == ["paused"]
    resume(session, workload)
    target = {
        "ServiceNamespace": "sagemaker",
        "ResourceId": f"endpoint/{workload.key}",
        "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
    }
    moto.client("application-autoscaling").register_scalable_target(**target, MinCapacity=1, MaxCapacity=2)
    assert controller.tick()[-1]["ConflictingWorkloads"] == 1
    moto.client("application-autoscaling").deregister_scalable_target(**target)
    assert outcomes(controller.tick()) == ["resized"]
    assert variant_of(moto, name)["DesiredInstanceCount"] == 2

    assert len(controller.calls) == 7
    assert controller.denied_calls() == []
    controller.calls.add(("sagemaker:DescribeEndpoint", "arn:aws:sagemaker:us-east-1:123456789012:endpoint/other"))
    assert len(controller.denied_calls()) == 1

    assert "scaling in from 5 to 2" in " ".join(run_command(moto, "steadyserve status ranker").split())
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs" / "controller.md").read_text(), re.DOTALL)[1].splitlines()
    for command in commands:
        run_command(moto, command)
    (workload,) = find_workloads(session, name)
    assert (workload.overrides, workload.paused) == ({"downscale_delay_s": 0, "max_capacity": 30}, False)
    destroy(moto, assembly)
    assert find_workloads(session) == []


def synthesize_fleet(folder, *workloads, path=()):
    (folder / "fleet_app.py").write_text(FLEET_APP)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*path, ROOT / "examples" / "sagemaker"]))}
    subprocess.run([sys.executable, folder / "fleet_app.py", folder / "cdk.out", *workloads], env=env, check=True)
    return folder / "cdk.out"


def test_a_users_policy_a_warm_up_a_component_and_a_removal(moto, session, tmp_path):
    assembly = synthesize_fleet(tmp_path, "queued", "learning")
    bootstrap(moto, assembly)
    deploy(moto, assembly)
    controller = controller_of(moto, assembly, "Fleet", tmp_path / "task")
    controller.components.add(component := Replicas("component", "shared", "small", ready=0, desired=0))
    publish(moto, "NoCapacityInvocationFailures", {0: 1}, InferenceComponentName="small")
    publish(moto, "Invocations", dict.fromkeys(range(90), 400), EndpointName="learning", VariantName="AllTraffic")
    sqs = moto.client("sqs")
    for _ in range(5):
        sqs.send_message(QueueUrl=sqs.get_queue_url(QueueName="jobs")["QueueUrl"], MessageBody="job")
    change_settings(session, find_workloads(session, "queued")[0], {"target": 1})

    reasons = {line["Workload"].partition("/")[0]: line["reason"] for line in controller.tick()[:-1]}
    assert reasons["queued"].startswith("load 5 on 1 ready at target 1 wants 5")
    assert reasons["learning"].startswith("warmed up on 8")
    assert variant_of(moto, "learning")["DesiredInstanceCount"] >= 4
    assert component.desired == 1
    assert {"sqs:GetQueueAttributes", "sagemaker:UpdateInferenceComponentRuntimeConfig"} <= dict(
        controller.calls
    ).keys()
    assert controller.denied_calls() == []
    controller.calls.clear()

    deploy(moto, synthesize_fleet(tmp_path, "learning"))
    table, key = find_workloads(session)[0].table, {"workload": {"S": "queued/variant/AllTraffic"}}
    dynamodb, long_ago = moto.client("dynamodb"), {"written": {"Value": {"N": "0"}}}
    dynamodb.update_item(TableName=table, Key=key, AttributeUpdates=long_ago)
    assert sorted(line["Workload"].partition("/")[0] for line in controller.tick()[:-1]) == ["learning", "shared"]
    assert "Item" not in dynamodb.get_item(TableName=table, Key=key)
    assert controller.denied_calls() == []


def test_an_installed_wheel_gives_the_same_asset(tmp_path):
    site = tmp_path / "site-packages"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, ROOT], check=True)
    assert list((site / "steadyserve_control").rglob("*.pyc"))
    assets = []
    for name, path in (("checkout", []), ("wheel", [site])):
        (tmp_path / name).mkdir()
        assets.append(
            [asset.name for asset in synthesize_fleet(tmp_path / name, "learning", path=path).glob("asset.*")]
        )
    assert assets[0] == assets[1] != []
