"""Deploys each app as a release synthesized it, then as each later one does, then as we do, and reads the events.

An example's file is its first release's throughout, as a user's app would be. One that has changed since is deployed
once more, as it is now. Our moto takes what forces a replacement from CloudFormation's schemas.
"""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.cdk.templates import resources
from tests.support.environment import ROOT
from tests.support.moto.assemblies import deploy, stacks_of
from tests.support.moto.server import ACCOUNT
from tests.support.release import source, synthesize
from tests.support.training.archives import MODEL, packed

RELEASES = source.releases()
# These hold traffic, data or subscribers.
LASTING = {
    "AWS::ApplicationAutoScaling::ScalableTarget",
    "AWS::DynamoDB::Table",
    "AWS::KMS::Key",
    "AWS::Logs::LogGroup",
    "AWS::S3::Bucket",
    "AWS::SNS::Topic",
    "AWS::SageMaker::Endpoint",
    "AWS::SageMaker::InferenceComponent",
    "AWS::StepFunctions::StateMachine",
}
CONTEXTS = {
    "default": {},
    "default-hysteresis": {"policy": "hysteresis", "target": "6"},
    "default-forecast": {"policy": "forecast"},
    "default-latency": {"policy": "latency", "latency_ms": "300", "latency_percent": "95"},
    "default-off": {"policy": "off"},
    "default-own-model": {
        "model_data": "s3://models/model.tar.gz",
        "framework_version": "2.19",
        "source_dir": "examples/handlers",
        "entry_point": "inference.py",
        "instance_type": "ml.g5.xlarge",
        "endpoint_name": "Ranker",
        "min_capacity": "2",
        "max_capacity": "9",
        "target_invocations": "100",
        "target_cpu": "50",
        "target_gpu": "60",
    },
    "default-training": {"app": "training", "training_data": "s3://data/", "training_instance_type": "ml.m5.large"},
}
EXAMPLES = {name: f"{source.EXAMPLES}/{name}.py" for release in RELEASES for name in release["examples"]}


@pytest.fixture(scope="module")
def assemblies(tmp_path_factory):
    """For each app, the folders to deploy one after another."""
    folder = tmp_path_factory.mktemp("upgrade").resolve()
    released = {source.unpack(release["commit"], folder / release["commit"]): release for release in RELEASES}
    flags = {tree: json.loads((tree / "cdk.json").read_text())["context"] for tree in (*released, ROOT)}
    versions = {}
    for name, context in CONTEXTS.items():
        trees = [tree for tree, release in released.items() if set(context) <= set(release["context_keys"])]
        versions[name] = [(tree, tree, "app.py") for tree in (*trees, ROOT)]
    for name, path in EXAMPLES.items():
        trees = [tree for tree, release in released.items() if name in release["examples"]]
        versions[name] = [(library, trees[0], path) for library in (*trees, ROOT)]
        if (ROOT / path).exists() and (ROOT / path).read_text() != (trees[0] / path).read_text():
            versions[name].append((ROOT, ROOT, path))
    jobs, folders = {tree: {} for tree in flags}, {name: [] for name in versions}
    for name, steps in versions.items():
        for step, (library, home, path) in enumerate(steps):
            folders[name].append(folder / f"{name}-{step}")
            jobs[library][str(folders[name][-1])] = (str(home / path), flags[home] | CONTEXTS.get(name, {}))
    for tree, apps in jobs.items():
        env = source.importing_from(tree) | {"CDK_VALIDATION": "false"}  # Other tests validate the templates.
        command = [sys.executable, "-P", synthesize.__file__]
        result = subprocess.run(command, input=json.dumps(apps), cwd=tree, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    return folders


@pytest.fixture
def moto(emptied_moto):
    """An account with nothing but what the examples expect to find."""
    s3, job = emptied_moto.client("s3"), "tensorflow-training-2026-03-02-09-15-44-120"
    s3.create_bucket(Bucket="models")
    emptied_moto.client("sagemaker").create_training_job(
        TrainingJobName=job,
        RoleArn=f"arn:aws:iam::{ACCOUNT}:role/training",
        AlgorithmSpecification={"TrainingInputMode": "File", "TrainingImage": "image"},
        OutputDataConfig={"S3OutputPath": "s3://models"},
        ResourceConfig={"InstanceType": "ml.m5.large", "InstanceCount": 1, "VolumeSizeInGB": 1},
        StoppingCondition={},
    )
    for key in ("model.tar.gz", f"{job}/output/model.tar.gz"):
        s3.put_object(Bucket="models", Key=key, Body=packed(MODEL))
    return emptied_moto


def scale_out(moto):
    """Add an instance to each variant that has a scalable target, as traffic would have."""
    for (endpoint, variant), count in tracked_counts(moto).items():
        moto.client("sagemaker").update_endpoint_weights_and_capacities(
            EndpointName=endpoint,
            DesiredWeightsAndCapacities=[{"VariantName": variant, "DesiredInstanceCount": count + 1}],
        )


def tracked_counts(moto):
    targets = moto.client("application-autoscaling").describe_scalable_targets(
        ServiceNamespace="sagemaker", ScalableDimension="sagemaker:variant:DesiredInstanceCount"
    )["ScalableTargets"]
    return {
        (endpoint, name): variant["DesiredInstanceCount"]
        for _, endpoint, _, name in (target["ResourceId"].split("/") for target in targets)
        for variant in moto.client("sagemaker").describe_endpoint(EndpointName=endpoint)["ProductionVariants"]
        if variant["VariantName"] == name
    }


def outputs(moto):
    """Other stacks and users' scripts read these."""
    stacks = moto.client("cloudformation").describe_stacks()["Stacks"]
    return {output["OutputKey"] for stack in stacks for output in stack.get("Outputs", [])}


def harm_of_upgrade(moto, first, *later):
    """What deploying the later assemblies over the first would do to a live stack that it must not."""
    known, harm = {}, []
    for assembly in (first, *later):
        counts, published = tracked_counts(moto), outputs(moto)
        for event in deploy(moto, assembly):
            name, status = event["LogicalResourceId"], event["ResourceStatus"]
            properties = json.loads(event["ResourceProperties"])
            if event["ResourceType"] in LASTING and status.startswith("DELETE"):
                harm.append(f"{name} is replaced or removed")
            if event["ResourceType"] == "AWS::SageMaker::Endpoint" and not status.startswith("DELETE"):
                before = known.get(event["PhysicalResourceId"], {})
                changed = {key for key in {*before, *properties} if before.get(key) != properties.get(key)} - {"Tags"}
                if changed and "EndpointConfigName" not in changed:
                    harm.append(f"{name} changes {', '.join(sorted(changed))} with no new configuration")
                known[event["PhysicalResourceId"]] = properties
        now = tracked_counts(moto)
        harm += [f"{key[1]} loses its live count" for key in counts if now.get(key, counts[key]) != counts[key]]
        harm += [f"the output {name} is gone" for name in published - outputs(moto)]
        scale_out(moto)
    assert known, "no endpoint was deployed"
    return harm


@pytest.mark.parametrize("name", [*CONTEXTS, *EXAMPLES])
def test_the_upgrade_keeps_what_is_live(moto, assemblies, name):
    assert harm_of_upgrade(moto, *assemblies[name]) == []


def test_every_released_context_key_is_tried():
    assert set(RELEASES[-1]["context_keys"]) <= {key for context in CONTEXTS.values() for key in context}


def edited(assembly, folder, edit):
    shutil.copytree(assembly, folder)
    (path,) = stacks_of(folder).values()
    template = json.loads(path.read_text())
    edit(template)
    path.write_text(json.dumps(template))
    return folder


def setting(resource_type, **values):
    def edit(template):
        for body in resources(template, resource_type).values():
            body.setdefault("Properties", {}).update(values)

    return edit


def moving(resource_type):
    def edit(template):
        (name,) = resources(template, resource_type)
        template.update(json.loads(json.dumps(template).replace(f'"{name}"', '"Moved"')))

    return edit


@pytest.mark.parametrize(
    ("name", "edit", "expected"),
    [
        pytest.param(
            "default",
            setting("SageMaker::Endpoint", EndpointName="other"),
            ["EndpointAllTrafficScaling00A6711D is replaced or removed", "EndpointEEF1FD8F is replaced or removed"],
            id="an endpoint's name, and the target that refers to it",
        ),
        pytest.param(
            "asynchronous",
            setting("S3::Bucket", BucketName="other"),
            ["EndpointBucket90A68353 is replaced or removed"],
            id="a bucket that is retained",
        ),
        pytest.param(
            "canary",
            moving("SNS::Topic"),
            ["EndpointMonitoringTopicD9DCBB6B is replaced or removed"],
            id="a logical id",
        ),
        pytest.param(
            "default",
            setting("SageMaker::Endpoint", RetainDeploymentConfig=True),
            ["EndpointEEF1FD8F changes RetainDeploymentConfig with no new configuration"],
            id="an endpoint's property alone",
        ),
        pytest.param(
            "default",
            setting("SageMaker::Endpoint", RetainAllVariantProperties=False),
            [
                "EndpointEEF1FD8F changes RetainAllVariantProperties with no new configuration",
                "AllTraffic loses its live count",
            ],
            id="retention",
        ),
        pytest.param(
            "default",
            lambda template: template["Outputs"].pop("EndpointName"),
            ["the output EndpointName is gone"],
            id="an output",
        ),
        pytest.param("default", setting("IAM::Role", Path="/other/"), [], id="a role, and so the model: no harm"),
    ],
)
def test_a_planted_change_is_judged(moto, assemblies, tmp_path, name, edit, expected):
    first = assemblies[name][0]
    assert harm_of_upgrade(moto, first, edited(first, tmp_path / "out", edit)) == expected


def test_an_endpoint_that_moves_but_keeps_its_name_does_not_deploy(moto, assemblies, tmp_path):
    first = assemblies["default"][0]
    with pytest.raises(AssertionError, match="already exists in this stack"):
        harm_of_upgrade(moto, first, edited(first, tmp_path / "out", moving("SageMaker::Endpoint")))


def test_scaling_that_was_detached_comes_back(moto, assemblies):
    """The two deployments that a change of instance type takes."""
    scaling, found = moto.client("application-autoscaling"), []
    for name in ("default", "default-off", "default"):
        deploy(moto, assemblies[name][-1])
        targets = scaling.describe_scalable_targets(ServiceNamespace="sagemaker")["ScalableTargets"]
        policies = scaling.describe_scaling_policies(ServiceNamespace="sagemaker")["ScalingPolicies"]
        found.append((len(targets), len(policies)))
    assert found == [(1, 2), (0, 0), (1, 2)]


def test_the_alarms_that_roll_an_update_back_exist(moto, assemblies):
    events = deploy(moto, assemblies["canary"][-1])
    (endpoint,) = [event for event in events if event["ResourceType"] == "AWS::SageMaker::Endpoint"]
    watched = json.loads(endpoint["ResourceProperties"])["DeploymentConfig"]["AutoRollbackConfiguration"]["Alarms"]
    names = sorted(alarm["AlarmName"] for alarm in watched)
    alarms = moto.client("cloudwatch").describe_alarms(AlarmNames=names)["MetricAlarms"]
    assert sorted(alarm["AlarmName"] for alarm in alarms) == names != []
