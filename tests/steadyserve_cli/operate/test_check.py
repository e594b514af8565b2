"""`check`, on apps that the real constructs synthesize. The integration tests also deploy them."""

import json
import re
from datetime import UTC, datetime

import aws_cdk as cdk
import pytest

from steadyserve import (
    AsyncEndpoint,
    Endpoint,
    InferenceComponent,
    Load,
    Model,
    Rollout,
    ServerlessEndpoint,
    SharedLimit,
    TensorFlowModel,
)
from steadyserve_cli import operate
from steadyserve_control.policy import Hysteresis, LatencyGoal
from tests.support.environment import ROOT
from tests.support.moto.operated_account import (
    ARN,
    ASYNC,
    AUTOSCALING,
    THEN,
    TRACKING,
    alarm,
    component,
    component_target,
    custom,
    predefined,
    refusal,
    target_of,
    variant,
)
from tests.support.price_list import price_answer
from tests.support.training.pipelines import declare

ARCHIVE = "s3://models/model.tar.gz"
OUR_ECR = "123456789012.dkr.ecr.us-east-1.amazonaws.com"
TARGET_ID = "endpoint/ranker/variant/AllTraffic|sagemaker:variant:DesiredInstanceCount|sagemaker"


@pytest.fixture(autouse=True)
def account(aws):
    """An account with the archive, AWS's images and ample quotas."""
    aws.client("s3").create_bucket(Bucket="models")
    aws.client("s3").put_object(Bucket="models", Key="model.tar.gz", Body=b"model")
    aws.client("ecr").create_repository(repositoryName="ours")
    aws.add_aws_images()
    aws.add_quotas()
    prices = {"ml.c5.large": 0.1, "ml.c5.xlarge": 0.2, "ml.c5.2xlarge": 0.4, "ml.g5.xlarge": 0.5, "ml.p4d.24xlarge": 30}
    listed = {("us-east-1", name): price for name, price in prices.items()}
    aws.answer("pricing", "GetProducts", lambda **query: price_answer(listed, query))


@pytest.fixture
def app(tmp_path):
    flags = {"@aws-cdk/core:defaultCrossStackReferences": "strong"}
    return cdk.App(outdir=str(tmp_path / "cdk.out"), context=flags)


@pytest.fixture
def stack(app):
    return cdk.Stack(app, "Serving")


@pytest.fixture
def found(aws, app):
    """Return each finding's code, with `?` after a warning's. Nothing may be unread."""

    def found(**options):
        found.check = operate.check(aws, app.synth().directory, **options)
        assert found.check.unread == []
        assert found.check.passed == all(each.severity == "warning" for each in found.check.findings)
        found.text = " ".join(each.message for each in found.check.findings)
        return [each.code + "?" * (each.severity == "warning") for each in found.check.findings]

    return found


def model_in(stack, data=ARCHIVE, **options):
    return TensorFlowModel(stack, "Model", model_data=data, framework_version="2.20", **options)


def serve(stack, model=None, id="Endpoint", **options):
    options = {"instance_type": "ml.c5.xlarge", "endpoint_name": "ranker"} | options
    return Endpoint(stack, id, model=model or model_in(stack), **options)


def imported(stack, **options):
    return Endpoint.from_endpoint_name(stack, "Endpoint", "ranker", **{"instance_type": "ml.c5.xlarge"} | options)


def deployed(aws, status="UPDATE_COMPLETE", **resources):
    """Say that the stack is deployed with these resources, each a type and a physical id, beside the endpoint."""
    resources = {"EndpointEEF1FD8F": ("AWS::SageMaker::Endpoint", ARN)} | resources
    stack = {"StackName": "Serving", "StackId": "id", "StackStatus": status, "CreationTime": THEN}
    common = {"LastUpdatedTimestamp": THEN, "ResourceStatus": "CREATE_COMPLETE"}
    summaries = [
        {"LogicalResourceId": key, "ResourceType": kind, "PhysicalResourceId": physical_id, **common}
        for key, (kind, physical_id) in resources.items()
    ]
    aws.answer("cloudformation", "DescribeStacks", {"Stacks": [stack]})
    aws.answer("cloudformation", "ListStackResources", {"StackResourceSummaries": summaries})


def deployed_with_tracking(aws, logical_id="EndpointAllTrafficScaling00A6711D"):
    aws.add_endpoint()
    aws.add_target(a=predefined())
    deployed(aws, **{logical_id: ("AWS::ApplicationAutoScaling::ScalableTarget", TARGET_ID)})


@pytest.mark.parametrize(
    ("policy", "load", "status", "expected"),
    [
        (LatencyGoal(seconds=1, first_chunk=True), None, "Stopped", ["no-enrichment"]),
        (Hysteresis(target=4), Load.waiting(), "Stopped", ["no-enrichment"]),
        (Hysteresis(target=4), Load.waiting(), "Running", []),
        (Hysteresis(target=4), Load.prometheus("sum(jobs)"), "Stopped", ["no-enrichment?"]),
        (LatencyGoal(seconds=1), None, "Stopped", []),
    ],
)
def test_an_account_without_enrichment(aws, stack, found, policy, load, status, expected):
    aws.add_endpoint()
    aws.answer("cloudwatch", "GetOTelEnrichment", {"Status": status})
    scaling = imported(stack, server="vllm").auto_scale(max_capacity=4)
    scaling.scale_with(Hysteresis(target=9))
    scaling.scale_with(policy, load=load)
    assert found() == expected
    assert ("aws cloudwatch start-otel-enrichment" in found.text) == bool(expected)


@pytest.mark.parametrize(("enabled", "expected"), [(True, []), (False, ["no-data"])])
def test_an_import_that_does_not_publish_its_engine_s_metrics(aws, stack, found, enabled, expected):
    aws.add_endpoint()
    aws.answer("cloudwatch", "GetOTelEnrichment", {"Status": "Running"})
    switch = {"MetricsConfig": {"EnableDetailedObservability": enabled}}
    aws.amend("sagemaker", "DescribeEndpointConfig", lambda config: config.update(switch))
    imported(stack, server="vllm").auto_scale(max_capacity=4).scale_with(Hysteresis(target=4), load=Load.waiting())
    assert found() == expected


def test_a_sound_app_passes_with_reads_alone(aws, run, app, stack, monkeypatch, tmp_path):
    serve(stack, model_in(stack, ROOT / "stacks" / "half_plus_three")).auto_scale(max_capacity=10).scale_on_cpu(
        percent=70
    )
    app.synth()
    deployed_with_tracking(aws)
    calls = []
    aws.on_every_call = calls.append
    monkeypatch.chdir(tmp_path)
    assert run("check").stdout == "Passed. Stacks checked: Serving.\n"
    assert [call for call in calls if not call.startswith(("Describe", "List", "Get", "Head", "BatchGet"))] == []
    next((tmp_path / "cdk.out").glob("asset.*")).unlink()
    assert json.loads(run("check --json", exits=1).stdout)["findings"][0]["code"] == "missing-archive"


ROLLING = {"rollout": Rollout.rolling()}


@pytest.mark.parametrize(
    ("quota", "others", "live", "options", "expected"),
    [
        pytest.param(20, 0, 0, {}, [], id="room for two fleets"),
        pytest.param(9, 0, 0, {}, ["quota-maximum"], id="below the maximum"),
        pytest.param(12, 3, 0, {}, ["quota-maximum"], id="others use it too"),
        pytest.param(10, 0, 5, {}, ["quota-rollout?"], id="an update fits now but not at the maximum"),
        pytest.param(10, 0, 6, {}, ["quota-rollout"], id="an update does not fit now"),
        pytest.param(19, 0, 0, {"rollout": Rollout.canary()}, ["quota-rollout"], id="a canary needs two whole fleets"),
        pytest.param(13, 0, 10, ROLLING, [], id="a rolling update needs one batch"),
        pytest.param(10, 0, 0, ROLLING, ["quota-rollout"], id="but it does need that"),
    ],
)
def test_quotas(aws, stack, found, quota, others, live, options, expected):
    serve(stack, **options).auto_scale(max_capacity=10).scale_on_cpu(percent=70)
    aws.add_quotas({"ml.c5.xlarge for endpoint usage": quota})
    if others:
        aws.add_endpoint(variant(count=others), name="other")
    if live:
        aws.add_endpoint(variant(count=live))
        deployed(aws)
    assert found() == expected
    assert not expected or "--quota-code L-0 --desired-value" in found.text


def test_a_controller_a_schedule_and_an_import_share_one_quota(aws, stack, found):
    aws.add_endpoint()
    serve(stack, id="Own", endpoint_name="own").auto_scale(max_capacity=7).scale_with(Hysteresis(4))
    scaling = imported(stack).auto_scale(max_capacity=3)
    scaling.scale_on_schedule("sale", schedule="at(2099-01-01T00:00:00)", max_capacity=20)
    aws.add_quotas({"Number of instances across active endpoints": 26})
    assert found() == ["quota-maximum"]
    assert "may grow to 27; ask for less, or run" in found.text
    assert "--desired-value 34 " in found.text


def test_the_serverless_quota_and_a_default_quota(aws, stack, found):
    model = model_in(stack)
    ServerlessEndpoint(stack, "Small", model=model, max_concurrency=20)
    serve(stack, model, instance_type="ml.c5.4xlarge")
    aws.add_quotas({"Maximum total concurrency that can be allocated across all serverless endpoints": 10})
    default = {"QuotaName": "ml.c5.4xlarge for endpoint usage", "QuotaCode": "L-9", "Value": 0.0}
    aws.answer("service-quotas", "ListAWSDefaultServiceQuotas", {"Quotas": [default]})
    assert found() == ["quota-maximum", "quota-maximum"]


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ("s3://models/typo.tar.gz", {}, ["missing-archive"]),
        ("s3://no-such-bucket/model.tar.gz", {}, ["missing-archive"]),
        ("s3://models/empty.tar.gz", {}, ["missing-archive"]),
        ("s3://abroad/model.tar.gz", {}, ["other-region"]),
        (ARCHIVE, {"entry_point": ROOT / "examples" / "handlers" / "inference.py"}, []),
        (
            "s3://models/typo.tar.gz",
            {"entry_point": ROOT / "examples" / "handlers" / "inference.py"},
            ["missing-archive"],
        ),
    ],
)
def test_archives(aws, stack, found, data, options, expected):
    aws.client("s3").put_object(Bucket="models", Key="empty.tar.gz", Body=b"")
    abroad = aws.client("s3", region_name="eu-west-1")
    abroad.create_bucket(Bucket="abroad", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    serve(stack, model_in(stack, data, **options))
    assert found() == expected
    assert not expected or data in found.text


@pytest.mark.parametrize(
    ("keys", "expected"),
    [(["chat/a"], []), (["chatty"], ["missing-archive"]), (["chat/a", "chat/b/"], ["folder-object"])],
)
def test_an_uncompressed_prefix(aws, stack, found, keys, expected):
    for key in keys:
        aws.client("s3").put_object(Bucket="models", Key=key, Body=b"")
    source = {"s3DataSource": {"s3Uri": "s3://models/chat/", "s3DataType": "S3Prefix", "compressionType": "None"}}
    cdk.aws_sagemaker.CfnModel(stack, "Model", primary_container={"modelDataSource": source})
    assert found() == expected


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (f"{OUR_ECR}/ours:1", []),
        (f"{OUR_ECR}/ours:2", ["missing-image"]),
        (f"{OUR_ECR}/ours", ["missing-image"]),
        (f"{OUR_ECR}/typo:1", ["missing-image"]),
        (f"{OUR_ECR.replace('us-east-1', 'eu-west-1')}/ours:1", ["other-region"]),
    ],
)
def test_images(aws, stack, found, image, expected):
    manifest = {"schemaVersion": 2, "mediaType": "application/vnd.docker.distribution.manifest.v2+json", "layers": []}
    aws.client("ecr").put_image(repositoryName="ours", imageTag="1", imageManifest=json.dumps(manifest))
    serve(stack, Model(stack, "Model", image_uri=image, model_data=ARCHIVE))
    assert found() == expected


@pytest.mark.parametrize("enabled", [True, False])
def test_a_new_type_under_tracking_is_refused_even_if_the_same_deploy_drops_the_target(aws, stack, found, enabled):
    serve(stack, instance_type="ml.c5.2xlarge").auto_scale(max_capacity=4, enabled=enabled).scale_on_cpu(percent=70)
    deployed_with_tracking(aws)
    assert found() == ["tracked-variant"]
    assert "from ml.c5.xlarge to ml.c5.2xlarge" in found.text
    assert "enabled=False" in found.text
    operate.scale(aws, "ranker", deregister=True)
    assert found() == []


@pytest.mark.parametrize(
    ("options", "expected", "fix"),
    [
        ({"endpoint_name": "renamed"}, ["replaces-endpoint"], 'endpoint_name="ranker"`;'),
        ({"id": "Moved"}, ["replaces-endpoint"], 'override_logical_id("EndpointEEF1FD8F")'),
        ({"id": "Moved", "endpoint_name": None}, ["replaces-endpoint"], 'endpoint_name="ranker"`, and'),
        (None, ["deletes-endpoint?"], "the deploy deletes it"),
    ],
)
def test_a_change_that_replaces_an_endpoint(aws, stack, found, options, expected, fix):
    serve(stack, **options) if options else model_in(stack)
    aws.add_endpoint()
    deployed(aws)
    assert found() == expected
    assert fix in found.text
    assert "replaces-endpoint" not in found(allow=["replaces-endpoint"])


def test_a_nested_stack_that_is_dropped_takes_its_endpoint_and_its_component_with_it(aws, stack, found):
    model_in(stack)
    deployed(aws)
    owned = {
        "id": {"AWS::CloudFormation::Stack": "nested"},
        "nested": {
            "AWS::SageMaker::Endpoint": ARN,
            "AWS::SageMaker::InferenceComponent": ARN.replace("endpoint/ranker", "inference-component/small"),
        },
    }

    def resources(StackName):
        common = {"LastUpdatedTimestamp": THEN, "ResourceStatus": "CREATE_COMPLETE"}
        summaries = [
            {"LogicalResourceId": kind.split("::")[2], "ResourceType": kind, "PhysicalResourceId": name, **common}
            for kind, name in owned[StackName].items()
        ]
        return {"StackResourceSummaries": summaries}

    aws.answer("cloudformation", "ListStackResources", resources)
    assert found() == ["deletes-endpoint?", "replaces-component?"]
    assert [each.part for each in found.check.findings] == ["endpoint ranker", "component small"]


def test_the_fix_for_a_moved_endpoint_cures_it(aws, stack, found):
    serve(stack, id="Moved").resource.override_logical_id("EndpointEEF1FD8F")
    aws.add_endpoint()
    deployed(aws)
    assert found() == []


def test_a_name_that_is_taken_and_what_is_busy(aws, stack, found):
    serve(stack)
    aws.add_endpoint()
    assert found() == ["name-taken"]
    deployed(aws, "UPDATE_IN_PROGRESS")
    aws.amend("sagemaker", "DescribeEndpoint", lambda description: description.update(EndpointStatus="Updating"))
    assert found() == ["updating", "updating"]
    assert "`steadyserve wait ranker`" in found.text


def test_scaling_that_moves_within_its_stack_would_be_deleted(aws, stack, found):
    serve(stack).auto_scale(max_capacity=4).scale_on_cpu(percent=70)
    deployed_with_tracking(aws, "OldPlace")
    assert found() == ["already-scaled"]


def test_going_from_tracking_to_the_controller_is_fine(aws, stack, found):
    serve(stack).auto_scale(max_capacity=4).scale_with(Hysteresis(4))
    deployed_with_tracking(aws)
    assert found() == []


@pytest.mark.parametrize("by_controller", [False, True])
def test_an_import_that_something_else_scales(aws, stack, found, by_controller):
    scaling = imported(stack).auto_scale(max_capacity=10)
    scaling.scale_with(Hysteresis(4)) if by_controller else scaling.scale_on_cpu(percent=70)
    assert found() == ["not-found"]
    aws.add_endpoint(variant(count=11))
    assert found() == ["drops-capacity"]
    aws.resize(6)
    assert found() == []
    aws.add_controller()
    assert found() == ["already-scaled"]
    operate.pause(aws, "ranker")
    aws.add_target(4, 12, theirs=predefined())
    assert found() == ["already-scaled"]
    assert "from 4 to 12 (policies: theirs)" in found.text


def test_an_import_that_states_the_wrong_type(aws, stack, found):
    imported(stack, instance_type="ml.c5.4xlarge").auto_scale(max_capacity=10).scale_on_cpu(percent=70)
    aws.add_endpoint()
    assert found() == ["unreachable-target"]
    assert "aims at 1120, but CPUUtilization reads 400 at most" in found.text


def pasted(aws, run, tmp_path, declare):
    """Return the scaling resources of an app into which the lines that `check` printed are pasted."""
    apps = [cdk.App(outdir=str(tmp_path / name)) for name in ("first", "second")]
    first, second = (declare(cdk.Stack(app, "Serving")) for app in apps)
    first.auto_scale(max_capacity=10)
    lines = run("check", apps[0].synth().directory, exits=1).stdout.split("\n\n")[1]
    exec(lines, {"endpoint": second, "component": second})
    resources = apps[1].synth().stacks[0].template["Resources"].values()
    kinds = ("ScalableTarget", "ScalingPolicy", "Alarm")
    return lines, *([each["Properties"] for each in resources if each["Type"].endswith(kind)] for kind in kinds)


def test_the_printed_lines_declare_the_live_scaling(aws, run, tmp_path):
    depth = {
        "Id": "depth",
        "MetricStat": {"Metric": {"Namespace": "Shop", "MetricName": "Depth"}, "Stat": "Sum"},
        "ReturnData": False,
    }
    math = {"Metrics": [depth, {"Id": "tracked", "Expression": "depth / 2", "ReturnData": True}]}
    live = {
        "rate": predefined(ScaleInCooldown=600, ScaleOutCooldown=10),
        "cpu": custom("CPUUtilization", 250, Unit="Percent") | {"DisableScaleIn": True},
        'it\'s "theirs"': custom("Age", 5.5, "Shop", Statistic="Maximum", Unit="Count/Second"),
        "math": {"TargetValue": 3, "CustomizedMetricSpecification": math},
    }
    aws.add_endpoint()
    aws.add_target(4, 12, **live)
    aws.add_step_policy("surge", alarm("Depth", Namespace="Shop", Threshold=50, EvaluationPeriods=3))
    aws.add_schedule(Timezone="Europe/Paris", EndTime=datetime(2099, 1, 1, tzinfo=UTC))
    aws.add_schedule("past", "at(2020-01-01T08:00:00)")

    lines, (target,), policies, (trigger,) = pasted(aws, run, tmp_path, imported)

    assert "scaling.scale_on_invocations(per_minute=600, scale_in_cooldown=Duration.seconds(600))" in lines
    assert "scaling.scale_on_cpu(percent=62.5, " in lines
    assert (target["MinCapacity"], target["MaxCapacity"]) == (4, 12)
    (schedule,) = target["ScheduledActions"]
    assert (schedule["Schedule"], schedule["Timezone"], schedule["EndTime"][:13]) == (
        "cron(0 8 * * ? *)",
        "Europe/Paris",
        "2099-01-01T00",
    )
    tracking = [each[TRACKING] for each in policies if TRACKING in each]
    defaults = {"ScaleInCooldown": 300, "ScaleOutCooldown": 300}
    assert sorted(tracking, key=lambda each: each["TargetValue"]) == sorted(
        (defaults | each for each in live.values()), key=lambda each: each["TargetValue"]
    )
    (steps,) = [each["StepScalingPolicyConfiguration"]["StepAdjustments"] for each in policies if TRACKING not in each]
    assert steps == [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}]
    assert [trigger[key] for key in ("MetricName", "Threshold", "Period", "EvaluationPeriods")] == ["Depth", 50, 60, 3]


def test_the_lines_leave_waking_to_auto_scale_and_name_what_they_cannot_declare(aws, run, tmp_path):
    aws.add_endpoint(AsyncInferenceConfig=ASYNC)
    operate.scale(aws, "ranker", min_capacity=0, max_capacity=4, backlog=5)
    steps = {
        "AdjustmentType": "ExactCapacity",
        "StepAdjustments": [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 3}],
    }
    aws.client(AUTOSCALING).put_scaling_policy(
        **target_of(), PolicyName="odd", PolicyType="StepScaling", StepScalingPolicyConfiguration=steps
    )
    lines, _, policies, _ = pasted(
        aws, run, tmp_path, lambda stack: AsyncEndpoint.from_endpoint_name(stack, "E", "ranker")
    )
    assert sorted(each["PolicyName"] for each in policies) == ["steadyserve-Backlog", "steadyserve-Wake"]
    assert '# No call matches the policy "odd"' in lines


def imported_component(stack, name="small"):
    return InferenceComponent.from_component_name(stack, "Component", name, endpoint_name="ranker")


@pytest.mark.parametrize("by_controller", [False, True])
@pytest.mark.parametrize(("name", "expected"), [("small", []), ("typo", ["not-found"])])
def test_an_imported_component(aws, stack, found, by_controller, name, expected):
    scaling = imported_component(stack, name).auto_scale(max_capacity=3)
    scaling.scale_with(Hysteresis(4)) if by_controller else scaling.scale_on_invocations(per_minute=60)
    aws.add_components(component())
    assert found() == expected


def test_the_lines_for_a_component_import_it_and_declare_its_scaling(aws, run, tmp_path):
    aws.add_components(component())
    live = {"MinCapacity": 2, "MaxCapacity": 6, "RoleARN": "arn:aws:iam::1:role/r", "CreationTime": THEN}
    per_copy = {"PredefinedMetricType": "SageMakerInferenceComponentInvocationsPerCopy"}
    tracking = {
        "TargetValue": 90.0,
        "PredefinedMetricSpecification": per_copy,
        "ScaleInCooldown": 600,
        "ScaleOutCooldown": 10,
    }
    policy = {"PolicyARN": "arn", "PolicyName": "theirs", "PolicyType": "TargetTrackingScaling", "CreationTime": THEN}
    aws.answer(AUTOSCALING, "DescribeScalableTargets", {"ScalableTargets": [component_target() | live]})
    aws.answer(
        AUTOSCALING,
        "DescribeScalingPolicies",
        {"ScalingPolicies": [component_target() | policy | {TRACKING: tracking}]},
    )

    lines, (target,), (declared,), _ = pasted(aws, run, tmp_path, imported_component)

    assert target == component_target() | {"MinCapacity": 2, "MaxCapacity": 6}
    assert declared[TRACKING] == tracking
    (call,) = re.findall(r"# Import it with component = (.*)\.$", lines, re.MULTILINE)
    named = eval(call, {"InferenceComponent": InferenceComponent, "self": cdk.Stack()})
    assert (named.component_name, named.endpoint_name) == ("small", "ranker")


@pytest.mark.parametrize("strength", ["strong", "weak"])
def test_values_are_followed_through_stages_nested_stacks_and_references(aws, tmp_path, strength):
    app = cdk.App(outdir=str(tmp_path), context={"@aws-cdk/core:defaultCrossStackReferences": strength})
    stage = cdk.Stage(app, "Prod", env=cdk.Environment(account="123456789012", region="eu-west-1"))
    models, scalings = cdk.Stack(stage, "Models"), cdk.Stack(stage, "Scaling")
    data = cdk.CfnParameter(models, "Data").value_as_string
    nested = cdk.NestedStack(models, "Nested")
    endpoint = serve(nested, model_in(nested, data))
    other = Endpoint.from_endpoint_name(scalings, "Endpoint", endpoint.endpoint_name)
    other.auto_scale(max_capacity=500).scale_on_invocations(per_minute=5)
    app.synth()
    (gap,) = operate.check(aws, tmp_path).unread
    assert "give it with --parameter Data=VALUE" in gap
    check = operate.check(aws, tmp_path, parameters={"Data": ARCHIVE})
    assert ([each.code for each in check.findings], check.unread) == (["quota-maximum", "other-region"], [])
    assert "is in us-east-1, and SageMaker needs it in eu-west-1" in check.findings[1].message


def test_another_accounts_stack_is_not_a_pass_until_it_is_left_out(aws, run, app, stack):
    serve(stack)
    serve(cdk.Stack(app, "Prod", env=cdk.Environment(account="999999999999", region="us-east-1")))
    cdk.Stack(app, "Pipeline", env=cdk.Environment(account="888888888888", region="us-east-1"))
    folder = app.synth().directory
    shown = run("check", folder, exits=1).stdout
    assert shown.startswith("unread   could not read the stack Prod: it is for the account 999999999999")
    assert "Pipeline" not in shown
    run("check --stack Serv*", folder)
    assert "no stack matches 'Typo'" in run("check --stack Typo", folder, exits=1).stderr


def test_the_manuals_commands_run(aws, run, app, stack, tmp_path, monkeypatch):
    serve(stack)
    app.synth()
    deployed_with_tracking(aws)
    monkeypatch.chdir(tmp_path)
    lines = re.findall(r"^steadyserve (.*)", (ROOT / "docs" / "check.md").read_text(), re.MULTILINE)
    assert [run(line).exit_code for line in lines] == [0] * 4


def test_a_pipelines_model_is_looked_up_at_its_address(aws, app, stack, found):
    pipeline = declare(stack)
    serving = cdk.Stack(app, "Other")
    serve(serving, pipeline.model(serving, "Model"))
    assert found() == ["missing-archive"]
    assert "`steadyserve train`" in found.text
    parameters = app.synth().get_stack_by_name("Other").template["Parameters"]
    (name,) = [each["Default"] for each in parameters.values() if "steadyserve" in each["Default"]]
    aws.client("ssm").put_parameter(Name=name, Type="String", Value=ARCHIVE)
    assert found() == []


def test_no_refused_read_is_a_pass(aws, app, stack):
    serve(stack).auto_scale(max_capacity=4).scale_on_cpu(percent=70)
    folder, calls = app.synth().directory, []
    deployed_with_tracking(aws)
    aws.on_every_call = calls.append
    assert operate.check(aws, folder).passed
    # The tags only stand in for CloudFormation's own answer, and the caller's identity needs no permission.
    for denied in sorted(set(calls) - {"ListTags", "GetCallerIdentity"}):

        def deny(operation, denied=denied):
            if operation == denied:
                raise refusal("AccessDeniedException")

        aws.on_every_call = deny
        check = operate.check(aws, folder)
        assert (check.passed, bool(check.unread), check.findings) == (False, True, []), denied


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("manifest.json", None, "run `cdk synth`"),
        ("manifest.json", "{}", "holds no stack"),
        ("manifest.json", '{"artifacts": [1]}', "not as `cdk synth` writes it"),
        ("Serving.template.json", '{"Resources": {', "cannot be read as JSON"),
        ("Serving.template.json", "[" * 100_000, "cannot be read as JSON"),
        ("Serving.template.json", '{"Resources": {"A": 1}}', "not a CloudFormation template"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_damaged_folder_is_refused(run, app, stack, tmp_path, name, text, message):
    folder = app.synth().directory
    path = tmp_path / "cdk.out" / name
    path.unlink() if text is None else path.write_text(text)
    assert message in run("check", folder, exits=1).stderr


def test_a_watcher_neither_fights_nor_shrinks_nor_needs_quota_but_must_find_its_endpoint(aws, stack, found):
    imported(stack).auto_scale(max_capacity=1).scale_with(Hysteresis(4), observe_only=True)
    assert found() == ["not-found"]
    aws.add_endpoint()
    aws.add_target(a=predefined())
    aws.add_controller()
    aws.add_quotas({"ml.c5.xlarge for endpoint usage": 0})
    assert found() == []


def test_watchers_in_the_app_and_in_the_account_are_no_second_writers(aws, stack, found):
    aws.add_endpoint()
    aws.add_controller(settings={"observe_only": True})
    imported(stack).auto_scale(max_capacity=5).scale_on_cpu(percent=70).scale_with(Hysteresis(4), observe_only=True)
    assert found() == []


@pytest.mark.parametrize(
    ("instance_type", "codes", "words"),
    [
        ("ml.c5.2xlarge", [], ""),
        ("ml.c7i.xlarge", [], ""),
        ("ml.p4d.24xlarge", ["raises-bill?"], "from $292.00 to $43,800.00 a month"),
        ("ml.g5.48xlarge", ["bill-unknown?"], "moves to 2 ml.g5.48xlarge"),
    ],
)
def test_a_move_that_raises_the_bill_a_lot(aws, stack, found, instance_type, codes, words):
    serve(stack, instance_type=instance_type).auto_scale(max_capacity=4).scale_with(Hysteresis(target=4))
    aws.add_endpoint()
    aws.add_quotas({f"{instance_type} for endpoint usage": 100})
    deployed(aws)
    assert (found(), words in found.text) == (codes, True)


@pytest.mark.parametrize(("quota", "expected"), [(10, ["quota-maximum"]), (11, ["quota-rollout?"]), (21, [])])
def test_a_shared_limit_is_held_against_the_quota_in_place_of_the_maxima(aws, stack, found, quota, expected):
    """The other type's minimum takes 4 of the 16, and 2 go to `b`. So `a` may have 10, and the two of them 11."""
    gpus, model = SharedLimit(stack, "Gpus", total=16), model_in(stack)
    for name, each, instance_type in [("a", 1, "ml.c5.xlarge"), ("b", 2, "ml.c5.xlarge"), ("c", 4, "ml.m5.xlarge")]:
        served = serve(stack, model, name, endpoint_name=name, instance_type=instance_type)
        served.auto_scale(max_capacity=50).scale_with(Hysteresis(4), limit=gpus.share(each=each))
    aws.add_quotas({"ml.c5.xlarge for endpoint usage": quota, "ml.m5.xlarge for endpoint usage": 6})
    assert found() == expected
    assert quota > 10 or "is 10, but the app may grow to 11 within the limit Serving/Gpus" in found.text
