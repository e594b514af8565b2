import re
from itertools import pairwise

import pytest
from aws_cdk import App, Duration, Environment, NestedStack, RemovalPolicy, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms

from steadyserve import AsyncEndpoint, DataCapture, Endpoint, Hysteresis, MetricsConfig, Routing, Shadow, Variant
from tests.support.cdk.building import endpoint, model, number_token, text_token
from tests.support.cdk.templates import (
    allowed,
    cfn_lint_findings,
    flat,
    new_stack,
    only,
    properties,
    resources,
    template_of,
    warning_ids,
    warnings_of,
)


def config_of(stack):
    return flat(only(template_of(stack), "SageMaker::EndpointConfig"))


def caller(stack):
    return iam.Role(stack, "Caller", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))


def invokable(stack):
    return {resource for action, resource in allowed(template_of(stack)) if action == "sagemaker:InvokeEndpoint"}


def two_variants(stack, **second):
    shared = model(stack)
    return [
        Variant("A", model=shared, instance_type="ml.c5.xlarge", weight=3),
        Variant(**{"name": "B", "model": shared, "instance_type": "ml.c5.large", **second}),
    ]


def test_the_parts_are_wired_by_name_and_only_the_endpoint_has_a_fixed_one(stack):
    created = endpoint(stack, model=model(stack))
    template = flat(template_of(stack))
    assert config_of(stack) == {
        "ProductionVariants": [
            {
                "VariantName": "AllTraffic",
                "ModelName": "<Model0301700E.ModelName>",
                "InstanceType": "ml.c5.xlarge",
                "InitialInstanceCount": 1,
                "InitialVariantWeight": 1,
                "EnableSSMAccess": False,
            }
        ]
    }
    assert only(template, "SageMaker::Endpoint")["EndpointConfigName"] == "<EndpointConfig24AD0A28.EndpointConfigName>"
    assert only(template, "SageMaker::Endpoint")["EndpointName"] == created.physical_name
    assert created.node.default_child is created.resource


@pytest.mark.parametrize("id", ["Endpoint", "my_odd.id--", "é", "X" * 200])
def test_generated_names_are_valid_lower_case_and_differ_between_stacks(id):
    app = App()
    scopes = [Stack(app, "One"), Stack(app, "Two"), NestedStack(Stack(app, "Three"), "Nested")]
    names = {endpoint(scope, id).physical_name for scope in scopes}
    assert len(names) == 3
    assert all(re.fullmatch(r"[a-z0-9](-*[a-z0-9]){0,62}", name) and len(name) <= 63 for name in names)


def test_each_variant_has_its_weight_and_its_own_scaling(stack):
    both = Endpoint(stack, "Endpoint", variants=two_variants(stack, weight=0))
    both.variant("A").auto_scale(max_capacity=8).scale_on_cpu(percent=50)
    both.variant("B").auto_scale(max_capacity=2).scale_on_cpu(percent=50)
    template = flat(template_of(stack))
    assert [variant["InitialVariantWeight"] for variant in config_of(stack)["ProductionVariants"]] == [3, 0]
    targets = properties(template, "ApplicationAutoScaling::ScalableTarget")
    assert [(target["ResourceId"][-1], target["MaxCapacity"]) for target in targets] == [("A", 8), ("B", 2)]
    policies = properties(template, "ApplicationAutoScaling::ScalingPolicy")
    assert [policy["TargetTrackingScalingPolicyConfiguration"]["TargetValue"] for policy in policies] == [200, 100]


def test_several_variants_need_a_choice(stack):
    both = Endpoint(stack, "Endpoint", variants=two_variants(stack))
    with pytest.raises(ValueError, match=r"'A', 'B'; choose one with \.variant"):
        both.auto_scale(max_capacity=2)
    with pytest.raises(ValueError, match="no variant 'C'; use one of 'A', 'B'"):
        both.variant("C")


def test_options_reach_the_configuration(stack):
    key = kms.Key(stack, "Key")
    endpoint(
        stack,
        kms_key=key,
        volume_size_gb=100,
        download_timeout=Duration.minutes(20),
        startup_timeout=Duration.minutes(2),
        routing=Routing.LEAST_BUSY,
        tags={"team": "ranking"},
    )
    config = config_of(stack)
    (variant,) = config["ProductionVariants"]
    assert config["KmsKeyId"] == "<Key961B73FD.Arn>"
    assert variant["VolumeSizeInGB"] == 100
    assert variant["ModelDataDownloadTimeoutInSeconds"] == 1200
    assert variant["ContainerStartupHealthCheckTimeoutInSeconds"] == 120
    assert variant["RoutingConfig"] == {"RoutingStrategy": "LEAST_OUTSTANDING_REQUESTS"}
    tags = [{"Key": "team", "Value": "ranking"}]
    assert config["Tags"] == only(template_of(stack), "SageMaker::Endpoint")["Tags"] == tags


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"endpoint_name": "half_plus_three"}, "endpoint_name is 'half_plus_three'.*'half-plus-three'"),
        ({"endpoint_name": "a" * 64}, "up to 63"),
        ({"endpoint_name": "ranker-"}, "inner hyphens"),
        ({"endpoint_name": "ranker\n"}, "inner hyphens"),
        ({"endpoint_name": ""}, "endpoint_name is ''"),
        ({"variant_name": "v1.2"}, "'v1.2'"),
        ({"instance_type": "c5.xlarge"}, "'c5.xlarge'.*such as ml.c5.xlarge"),
        ({"instance_type": "ml.c5.3xlarge"}, "does not offer for hosting"),
        ({"instance_type": "ml.t3.medium"}, "does not offer for hosting"),
        ({"instance_type": None}, "give both, or variants"),
        ({"instance_type": "ml.g5.xlarge", "volume_size_gb": 100}, "volume_size_gb is 100, but ml.g5.xlarge"),
        ({"volume_size_gb": 0}, "volume_size_gb is 0.*1 to 512"),
        ({"initial_instance_count": 0}, "initial_instance_count is 0.*at least 1"),
        ({"initial_instance_count": "2"}, "initial_instance_count is '2'"),
        ({"startup_timeout": Duration.seconds(0)}, "startup_timeout in seconds is 0.*60 to 3600"),
        ({"download_timeout": 600}, "give a Duration"),
        ({"routing": "FASTEST"}, "FASTEST"),
        ({"inference_ami_version": "gpu-3-1"}, "inference_ami_version is 'gpu-3-1'"),
        ({"rollback": True}, r"give Rollback\(\)"),
        ({"rollout": "canary"}, "rollout is 'canary'"),
        ({"data_capture": "s3://captures"}, "give DataCapture"),
        ({"variants": []}, "model is given beside variants"),
    ],
)
def test_what_would_fail_at_deployment_is_refused(stack, props, message):
    with pytest.raises(ValueError, match=message):
        endpoint(stack, **props)


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        (lambda stack: [], "0 entries; give 1 to 10"),
        (lambda stack: two_variants(stack, name="A"), "more than one variant is named 'A'"),
        (lambda stack: two_variants(stack, weight=0)[1:], "every variant's weight is 0"),
        (lambda stack: two_variants(stack, weight=-1), "weight is -1"),
    ],
)
def test_bad_variants_are_refused(stack, variants, message):
    with pytest.raises(ValueError, match=message):
        Endpoint(stack, "Endpoint", variants=variants(stack))


def test_a_startup_timeout_lets_the_image_wait_for_the_model_too(stack):
    endpoint(stack, startup_timeout=Duration.minutes(10))
    environment = only(template_of(stack), "SageMaker::Model")["PrimaryContainer"]["Environment"]
    assert environment == {"SAGEMAKER_TFS_WAIT_TIME_SECONDS": "3600"}


def test_a_start_above_the_maximum_is_refused(stack):
    with pytest.raises(ValueError, match=r"initial_instance_count \(8\) is above max_capacity \(2\)"):
        endpoint(stack, initial_instance_count=8).auto_scale(max_capacity=2)


def test_a_name_is_used_once_in_a_stack(stack):
    endpoint(stack, "One", endpoint_name="ranker")
    with pytest.raises(ValueError, match="'Ranker' is already used"):
        endpoint(NestedStack(stack, "Nested"), "Two", endpoint_name="Ranker")


def test_what_is_unconfirmed_is_a_warning(stack):
    endpoint(stack, "Disks", instance_type="ml.g5.xlarge", kms_key=kms.Key(stack, "Key"))
    endpoint(stack, "New", instance_type="ml.c9i.xlarge")
    disks, new = warnings_of(stack)
    assert "local disks of ml.g5.xlarge" in disks
    assert "ml.c9i.xlarge is not in this release's table" in new


def test_tokens_pass_everywhere(stack):
    number = number_token(stack)
    created = endpoint(
        stack,
        endpoint_name=text_token(stack, "Name"),
        variant_name=text_token(stack, "Variant"),
        instance_type=text_token(stack, "Type"),
        vcpus=4,
        gpus=0,
        initial_instance_count=number,
        volume_size_gb=number,
        startup_timeout=Duration.seconds(number),
        tags={"team": text_token(stack, "Team")},
    )
    scaling = created.auto_scale(min_capacity=number, max_capacity=number_token(stack, "Most"))
    scaling.scale_on_invocations(per_minute=number, scale_in_cooldown=Duration.seconds(number))
    scaling.scale_on_cpu(percent=number)
    scaling.scale_on_schedule("Night", schedule=text_token(stack, "When"), min_capacity=number)
    created.monitor(error_percent=number)
    assert cfn_lint_findings(template_of(stack)) == []
    assert "e+289" not in str(template_of(stack))


def test_grant_invoke_uses_the_arn_that_iam_matches(stack):
    grant = endpoint(stack, endpoint_name="MixedCase").grant_invoke(caller(stack))
    assert grant.success
    assert invokable(stack) == {"<EndpointEEF1FD8F>"}


@pytest.mark.parametrize(
    ("grantee", "warned"),
    [
        (caller, False),
        (lambda s: iam.Role.from_role_arn(s, "Ours", "arn:aws:iam::111122223333:role/app"), False),
        (lambda s: iam.Role.from_role_arn(s, "Theirs", "arn:aws:iam::444455556666:role/app"), True),
        (lambda s: iam.AccountPrincipal("444455556666"), True),
        (lambda s: iam.ArnPrincipal("arn:aws:iam::111122223333:role/app"), True),
        (lambda s: iam.ServicePrincipal("apigateway.amazonaws.com"), True),
        (lambda s: iam.OrganizationPrincipal("o-a1b2c3d4e5"), True),
    ],
)
def test_a_grant_that_cannot_work_points_to_a_role_in_this_account(grantee, warned):
    stack = new_stack(env=Environment(account="111122223333", region="us-east-1"))
    endpoint(stack).grant_invoke(grantee(stack))
    assert ["Grant to a role in this account" in each for each in warnings_of(stack) if "grant" in each] == [
        True
    ] * warned
    assert bool(invokable(stack)) != warned


@pytest.mark.parametrize("imported", [False, True])
def test_api_gateway_takes_an_endpoint(stack, imported):
    target = Endpoint.from_endpoint_name(stack, "Endpoint", "ranker") if imported else endpoint(stack)
    apigateway.RestApi(stack, "Api").root.add_method("POST", apigateway.SagemakerIntegration(target))
    uri = flat(only(template_of(stack), "ApiGateway::Method"))["Integration"]["Uri"]
    assert uri.endswith(f"/endpoints/{'ranker' if imported else '<EndpointEEF1FD8F.EndpointName>'}/invocations")
    assert invokable(stack) == {flat(stack.resolve(target.endpoint_ref.endpoint_arn))}


def test_it_is_a_resource_of_its_stack(stack):
    created = endpoint(stack)
    created.apply_removal_policy(RemovalPolicy.RETAIN)
    assert (created.stack, created.env.region) == (stack, stack.region)
    assert template_of(stack)["Resources"]["EndpointEEF1FD8F"]["DeletionPolicy"] == "Retain"


class TestTwoScaledVariants:
    def starts(self, stack):
        return [variant["InitialInstanceCount"] for variant in config_of(stack)["ProductionVariants"]]

    @pytest.mark.parametrize("by_lambda", [False, True])
    def test_each_starts_at_its_minimum_so_that_registering_resizes_nothing(self, stack, by_lambda):
        both = Endpoint(stack, "Endpoint", variants=two_variants(stack, initial_instance_count=5))
        first = both.variant("A").auto_scale(min_capacity=3, max_capacity=8)
        both.variant("B").auto_scale(min_capacity=2, max_capacity=8)
        if by_lambda:
            first.scale_with(Hysteresis(target=4))
        assert self.starts(stack) == [3, 5]

    def test_alone_a_minimum_stays_out_of_the_configuration(self, stack):
        Endpoint(stack, "Endpoint", variants=two_variants(stack)).variant("A").auto_scale(
            min_capacity=3, max_capacity=8
        )
        assert self.starts(stack) == [1, 1]

    def test_one_that_may_still_resize_the_endpoint_registers_last(self, stack):
        both = Endpoint(stack, "Endpoint", variants=two_variants(stack, initial_instance_count=2)[::-1])
        both.variant("B").auto_scale(min_capacity=number_token(stack), max_capacity=8)
        both.variant("A").auto_scale(min_capacity=number_token(stack, "Least"), max_capacity=8)
        assert self.starts(stack) == [2, "<Least>"]
        targets = resources(template_of(stack), "ApplicationAutoScaling::ScalableTarget")
        settled, unsure = sorted(targets)
        assert settled in targets[unsure]["DependsOn"]

    @pytest.mark.parametrize(
        ("minimums", "controlled", "expected"),
        [
            pytest.param((3, 2), None, ["A", "wait for 3 of A", "B"], id="two that may rise"),
            pytest.param((3, 1), None, ["B", "A"], id="one that may rise"),
            pytest.param((3, 2), "A", ["B", "A"], id="the controller needs no wait"),
        ],
    )
    def test_on_a_live_endpoint_none_registers_during_anothers_resize(self, stack, minimums, controlled, expected):
        both = Endpoint(stack, "Endpoint", variants=two_variants(stack))
        for name, least in zip("AB", minimums, strict=True):
            scaling = both.variant(name).auto_scale(min_capacity=least, max_capacity=8)
            scaling.scale_with(Hysteresis(target=4)) if name == controlled else scaling.scale_on_cpu(percent=70)
        found, names = template_of(stack)["Resources"], {}
        for id, body in found.items():
            if body["Type"] == "Custom::SteadyserveSettled":
                names[id] = "wait for {Minimum} of {VariantName}".format(**body["Properties"])
            elif body["Type"].endswith(("ScalableTarget", "SSM::Parameter")):
                names[id] = id.removeprefix("Endpoint")[0]
        ids = {name: id for id, name in names.items()}
        assert sorted(ids) == sorted(expected)
        assert all(ids[earlier] in found[ids[later]]["DependsOn"] for earlier, later in pairwise(expected))


class TestMetricsConfig:
    def test_it_reaches_the_configuration(self, stack):
        settings = MetricsConfig(enhanced=True, detailed_observability=False, period=Duration.seconds(10))
        endpoint(stack, metrics_config=settings)
        assert config_of(stack)["MetricsConfig"] == {
            "EnableEnhancedMetrics": True,
            "EnableDetailedObservability": False,
            "MetricPublishFrequencyInSeconds": 10,
        }
        assert warning_ids(stack) == []

    def test_a_period_that_scaling_cannot_follow_draws_a_warning(self, stack):
        endpoint(stack, metrics_config=MetricsConfig(period=Duration.minutes(2)))
        assert warning_ids(stack) == ["slowMetrics"]

    @pytest.mark.parametrize("props", [{"period": Duration.seconds(45)}, {"period": 60}, {"enhanced": "yes"}])
    def test_bad_settings_are_refused(self, props):
        with pytest.raises(ValueError, match=next(iter(props))):
            MetricsConfig(**props)


class TestImported:
    @pytest.mark.parametrize("kind", [Endpoint, AsyncEndpoint])
    def test_the_counts_that_the_error_asks_for_can_be_given(self, stack, kind):
        scaling = kind.from_endpoint_name(stack, "Theirs", "ranker", vcpus=8, gpus=2).auto_scale(max_capacity=3)
        scaling.scale_on_cpu(percent=50).scale_on_gpu(percent=50)
        policies = properties(template_of(stack), "ApplicationAutoScaling::ScalingPolicy")
        assert [each["TargetTrackingScalingPolicyConfiguration"]["TargetValue"] for each in policies] == [400, 100]

    def test_both_spellings_are_granted(self, stack):
        Endpoint.from_endpoint_name(stack, "Theirs", "MixedCase").grant_invoke(caller(stack))
        assert {arn.rpartition(":")[2] for arn in invokable(stack)} == {"endpoint/MixedCase", "endpoint/mixedcase"}

    def test_it_scales_and_creates_no_endpoint(self, stack):
        theirs = Endpoint.from_endpoint_name(stack, "Theirs", "ranker", variant_name="B", instance_type="ml.c5.2xlarge")
        theirs.auto_scale(max_capacity=3).scale_on_cpu(percent=50)
        template = template_of(stack)
        assert len(template["Resources"]) == 2
        assert only(template, "ApplicationAutoScaling::ScalableTarget")["ResourceId"] == "endpoint/ranker/variant/B"
        policy = only(template, "ApplicationAutoScaling::ScalingPolicy")
        assert policy["TargetTrackingScalingPolicyConfiguration"]["TargetValue"] == 400

    def test_cpu_tracking_needs_the_type(self, stack):
        scaling = Endpoint.from_endpoint_name(stack, "Theirs", "ranker").auto_scale(max_capacity=3)
        with pytest.raises(ValueError, match="known instance_type, or state vcpus"):
            scaling.scale_on_cpu(percent=50)

    def test_importing_an_owned_endpoint_gives_no_second_writer(self, stack):
        endpoint(stack, endpoint_name="ranker").auto_scale(max_capacity=2)
        with pytest.raises(ValueError, match="already called"):
            Endpoint.from_endpoint_name(stack, "Again", "ranker").auto_scale(max_capacity=2)


class TestShadow:
    def test_its_weight_is_its_share_of_the_production_weight(self, stack):
        endpoint(stack, shadow=Shadow(model=model(stack, "Candidate"), percent=20))
        (shadow,) = config_of(stack)["ShadowProductionVariants"]
        assert (shadow["VariantName"], shadow["InitialVariantWeight"]) == ("Shadow", 0.2)
        assert shadow["InstanceType"] == "ml.c5.xlarge"
        assert shadow["ModelName"].startswith("<Candidate")

    def test_it_needs_one_production_variant(self, stack):
        with pytest.raises(ValueError, match="exactly one production variant"):
            Endpoint(stack, "Endpoint", variants=two_variants(stack), shadow=Shadow(model=model(stack, "Candidate")))

    def test_scaling_it_is_unconfirmed(self, stack):
        endpoint(stack, shadow=Shadow(model=model(stack, "Candidate"))).variant("Shadow").auto_scale(max_capacity=1)
        assert "shadow variant" in warnings_of(stack)[0]


class TestDataCapture:
    def test_the_role_may_write_before_the_configuration_exists(self, stack):
        endpoint(stack, data_capture=DataCapture(destination="s3://captures/ranker/", percent=0, outputs=False))
        assert config_of(stack)["DataCaptureConfig"] == {
            "EnableCapture": True,
            "DestinationS3Uri": "s3://captures/ranker",
            "InitialSamplingPercentage": 0,
            "CaptureOptions": [{"CaptureMode": "Input"}],
            "CaptureContentTypeHeader": {"JsonContentTypes": ["application/json"], "CsvContentTypes": ["text/csv"]},
        }
        template = template_of(stack)
        assert ("s3:PutObject", "arn:<AWS::Partition>:s3:::captures/ranker/*") in allowed(template)
        assert template["Resources"]["EndpointConfig24AD0A28"]["DependsOn"][0].startswith("EndpointPolicy")

    @pytest.mark.parametrize(
        ("props", "message"),
        [
            ({"percent": 101}, "percent is 101"),
            ({"percent": 0.5}, "whole number"),
            ({"inputs": False, "outputs": False}, "both False"),
            ({"destination": "captures"}, "give an S3 URI"),
            ({"destination": "s3://captures/" + "a" * 512}, "512"),
            ({"csv_content_types": "text/csv"}, "give a list"),
        ],
    )
    def test_bad_settings_are_refused(self, props, message):
        with pytest.raises(ValueError, match=message):
            DataCapture(**{"destination": "s3://captures", **props})
