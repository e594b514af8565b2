import json

import pytest
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns

from steadyserve import AsyncEndpoint, ComponentEndpoint, DataCapture, Hysteresis, Rollback, Rollout, ServerlessEndpoint
from tests.support.cdk.building import language_model, model, serving
from tests.support.cdk.templates import (
    allowed,
    cfn_lint_findings,
    flat,
    new_stack,
    only,
    properties,
    resources,
    template_of,
    warnings_of,
)

S3 = "arn:<AWS::Partition>:s3:::"


def config_of(stack):
    return flat(only(template_of(stack), "SageMaker::EndpointConfig"))


def granted_to_caller(stack, target):
    target.grant_invoke(iam.Role(stack, "Caller", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com")))
    policies = resources(template_of(stack), "IAM::Policy")
    return allowed({"Resources": {id: body for id, body in policies.items() if id.startswith("Caller")}})


class TestServerless:
    def test_it_has_memory_and_concurrency_and_no_instances(self, stack):
        ServerlessEndpoint(stack, "Endpoint", model=model(stack), memory_mb=3072, provisioned_concurrency=2)
        (variant,) = config_of(stack)["ProductionVariants"]
        assert variant["ServerlessConfig"] == {"MemorySizeInMB": 3072, "MaxConcurrency": 5, "ProvisionedConcurrency": 2}
        assert not {"InstanceType", "InitialInstanceCount"} & variant.keys()

    def test_auto_scale_provisions_what_it_scales_and_says_that_this_is_unconfirmed(self, stack):
        serving(stack, "serverless").auto_scale(min_capacity=5, max_capacity=20)
        assert config_of(stack)["ProductionVariants"][0]["ServerlessConfig"]["ProvisionedConcurrency"] == 5
        assert "cannot autoscale provisioned concurrency" in warnings_of(stack)[0]

    def test_the_bounds_lie_within_max_concurrency(self, stack):
        with pytest.raises(ValueError, match=r"max_capacity \(21\) is above max_concurrency \(20\)"):
            serving(stack, "serverless").auto_scale(max_capacity=21)

    @pytest.mark.parametrize(
        ("model_props", "props", "message"),
        [
            ({}, {"memory_mb": 1500}, "memory_mb is 1500; give one of 1024, 2048"),
            ({}, {"max_concurrency": 201}, "1 to 200"),
            ({}, {"provisioned_concurrency": 0}, "provisioned_concurrency is 0"),
            ({}, {"provisioned_concurrency": 6}, "above max_concurrency"),
            ({}, {"instance_type": "ml.g5.xlarge"}, "serverless endpoint cannot have instance_type"),
            ({}, {"rollout": Rollout.canary()}, "cannot have rollout"),
            ({}, {"data_capture": DataCapture(destination="s3://captures")}, "cannot have data_capture"),
            ({"network_isolation": True}, {}, "vpc or network_isolation"),
            ({"multi_model": True, "model_data": "s3://models/"}, {}, "multi_model or a pipeline"),
        ],
    )
    def test_what_it_cannot_do_is_refused(self, stack, model_props, props, message):
        with pytest.raises(ValueError, match=message):
            ServerlessEndpoint(stack, "Endpoint", model=model(stack, **model_props), **props)


class TestAsync:
    def endpoint(self, stack, **props):
        return AsyncEndpoint(stack, "Endpoint", **{"model": model(stack), "instance_type": "ml.c5.large", **props})

    def test_by_default_it_has_a_bucket_that_outlives_the_stack(self, stack):
        self.endpoint(stack)
        ((id, bucket),) = resources(template_of(stack), "S3::Bucket").items()
        assert bucket["DeletionPolicy"] == "Retain"
        tags = flat(only(template_of(stack), "SageMaker::Endpoint"))["Tags"]
        assert tags == [{"Key": "steadyserve:input-location", "Value": f"s3://<{id}>/input/"}]
        assert config_of(stack)["AsyncInferenceConfig"] == {
            "OutputConfig": {"S3OutputPath": f"s3://<{id}>/output", "S3FailurePath": f"s3://<{id}>/output/failures"}
        }

    def test_the_role_reads_requests_writes_answers_and_publishes(self, stack):
        key = kms.Key(stack, "Key")
        self.endpoint(
            stack,
            input_location="s3://work/in",
            output_location="s3://work/out/",
            failure_location="s3://errors",
            error_topic=sns.Topic(stack, "Errors", master_key=key),
            max_concurrent_per_instance=2,
        )
        template = template_of(stack)
        assert not resources(template, "S3::Bucket")
        assert allowed(template) >= {
            ("s3:GetObject", f"{S3}work/in/*"),
            ("s3:PutObject", f"{S3}work/out/*"),
            ("s3:AbortMultipartUpload", f"{S3}work/out/*"),
            ("s3:PutObject", f"{S3}errors/*"),
            ("s3:ListBucket", f"{S3}work"),
            ("sns:Publish", f"<{next(iter(resources(template, 'SNS::Topic')))}>"),
            ("kms:GenerateDataKey", "<Key961B73FD.Arn>"),
        }
        assert ("s3:PutObject", f"{S3}work/in/*") not in allowed(template)
        settings = config_of(stack)["AsyncInferenceConfig"]
        assert settings["ClientConfig"] == {"MaxConcurrentInvocationsPerInstance": 2}
        assert settings["OutputConfig"]["NotificationConfig"].keys() == {"ErrorTopic"}

    def test_a_caller_writes_requests_and_reads_answers(self, stack):
        granted = granted_to_caller(
            stack, self.endpoint(stack, input_location="s3://w-1/in", output_location="s3://w-1/out")
        )
        assert granted >= {
            ("sagemaker:InvokeEndpointAsync", "<EndpointEEF1FD8F>"),
            ("s3:PutObject", f"{S3}w-1/in/*"),
            ("s3:GetObject", f"{S3}w-1/out/*"),
        }
        assert not any(action == "sagemaker:InvokeEndpoint" for action, _ in granted)

    def test_the_image_waits_as_long_as_a_request_may_take_unless_told_otherwise(self, stack):
        own = model(stack, "Own", environment={"SAGEMAKER_GUNICORN_TIMEOUT_SECONDS": "900"})
        AsyncEndpoint(stack, "Endpoint", model=own, instance_type="ml.c5.large")
        assert only(template_of(stack), "SageMaker::Model")["PrimaryContainer"]["Environment"] == {
            "SAGEMAKER_GUNICORN_TIMEOUT_SECONDS": "900",
            "SAGEMAKER_TFS_WAIT_TIME_SECONDS": "3600",
            "SAGEMAKER_NGINX_PROXY_READ_TIMEOUT_SECONDS": "3600",
        }

    @pytest.mark.parametrize(
        ("props", "message"),
        [
            ({"max_concurrent_per_instance": 0}, "1 to 1000"),
            ({"output_location": "/tmp/out"}, "output_location is '/tmp/out"),
            ({"data_capture": DataCapture(destination="s3://captures")}, "asynchronous endpoint cannot have data_c"),
            ({"variants": []}, "cannot have variants"),
        ],
    )
    def test_what_it_cannot_do_is_refused(self, stack, props, message):
        with pytest.raises(ValueError, match=message):
            self.endpoint(stack, **props)


class TestComponents:
    def shared(self, stack, **props):
        return ComponentEndpoint(stack, "Endpoint", **{"instance_type": "ml.g5.12xlarge", "max_instances": 2, **props})

    def test_the_configuration_has_a_role_and_no_model(self, stack):
        self.shared(stack, min_instances=0).add_component("A", model=model(stack), memory_mb=4096, cpus=2)
        config = config_of(stack)
        (variant,) = config["ProductionVariants"]
        assert config["ExecutionRoleArn"].startswith("<EndpointRole")
        assert not {"ModelName", "InitialVariantWeight", "EnableSSMAccess"} & variant.keys()
        assert variant["InitialInstanceCount"] == 1
        assert variant["ManagedInstanceScaling"] == {"Status": "ENABLED", "MinInstanceCount": 0, "MaxInstanceCount": 2}
        component = flat(only(template_of(stack), "SageMaker::InferenceComponent"))
        assert component["RuntimeConfig"] == {"CopyCount": 1}
        assert component["Specification"] == {
            "ModelName": "<Model0301700E.ModelName>",
            "ComputeResourceRequirements": {
                "MinMemoryRequiredInMb": 4096,
                "NumberOfCpuCoresRequired": 2,
                "NumberOfAcceleratorDevicesRequired": 1,
            },
        }

    def test_a_component_waits_until_the_endpoints_role_can_read_its_model(self, stack):
        serving(stack, "component")
        template = template_of(stack)
        (component,) = resources(template, "SageMaker::InferenceComponent").values()
        awaited = {id: template["Resources"][id] for id in component["DependsOn"]}
        assert ("s3:GetObject", f"{S3}models/a.tar.gz") in allowed({"Resources": awaited})

    def test_a_caller_of_one_component_cannot_reach_the_other(self, stack):
        shared = self.shared(stack)
        first = shared.add_component("A", model=model(stack, "One"), memory_mb=1024)
        shared.add_component("B", model=model(stack, "Two"), memory_mb=1024)
        assert sorted(resource[:10] for _, resource in granted_to_caller(stack, first)) == ["<EndpointA", "<EndpointE"]

    def test_the_endpoint_takes_the_network_of_its_models(self, stack):
        vpc = ec2.Vpc(stack, "Vpc", max_azs=2)
        network = {"vpc": vpc, "security_groups": (ec2.SecurityGroup(stack, "Group", vpc=vpc),)}
        shared = self.shared(stack)
        for id in "AB":
            shared.add_component(id, model=model(stack, id, **network), memory_mb=1024)
        with pytest.raises(ValueError, match="share instances but not a network"):
            shared.add_component("C", model=model(stack, "C"), memory_mb=1024)
        assert config_of(stack)["VpcConfig"] == flat(properties(template_of(stack), "SageMaker::Model"))[0]["VpcConfig"]

    def test_rollback_alarms_name_the_component(self, stack):
        added = self.shared(stack).add_component("A", model=model(stack), memory_mb=1024, rollback=Rollback())
        template = template_of(stack)
        deployment = only(template, "SageMaker::InferenceComponent")["DeploymentConfig"]
        assert deployment["RollingUpdatePolicy"]["MaximumBatchSize"] == {"Type": "CAPACITY_PERCENT", "Value": 25}
        assert len(deployment["AutoRollbackConfiguration"]["Alarms"]) == 2
        for alarm in properties(template, "CloudWatch::Alarm"):
            read = [each["MetricStat"]["Metric"] for each in alarm.get("Metrics", []) if "MetricStat" in each]
            for metric in read or [alarm]:
                assert metric["Dimensions"] == [{"Name": "InferenceComponentName", "Value": added.component_name}]

    @pytest.mark.parametrize(
        ("props", "message"),
        [
            ({"memory_mb": 127}, "memory_mb is 127.*at least 128"),
            ({"memory_mb": 200_000}, "memory_mb is 200000 for one copy, but ml.g5.12xlarge has 196608"),
            ({"cpus": 0.1}, "at least 0.25"),
            ({"gpus": 5}, "gpus is 5 for one copy"),
            ({"copies": 0}, "copies is 0"),
            ({"gpus": 3, "copies": 3}, r"need \(3\) is above max_instances \(2\)"),
            ({"component_name": "a_b"}, "component_name is 'a_b'"),
            ({"rollout": Rollout.canary()}, r"use Rollout\.rolling"),
        ],
    )
    def test_a_component_that_cannot_run_is_refused(self, stack, props, message):
        with pytest.raises(ValueError, match=message):
            self.shared(stack).add_component("A", model=model(stack), **{"memory_mb": 1024, **props})

    @pytest.mark.parametrize(
        ("props", "message"),
        [
            ({"min_instances": 3}, r"min_instances \(3\) is above max_instances \(2\)"),
            ({"instance_type": "ml.t2.large"}, "burstable"),
            ({"rollout": Rollout.rolling()}, "give it to add_component"),
        ],
    )
    def test_an_endpoint_that_cannot_run_is_refused(self, stack, props, message):
        with pytest.raises(ValueError, match=message):
            self.shared(stack, **props)

    @pytest.mark.parametrize("change", [{"endpoint_name": "two"}, {"variant_name": "Other"}])
    def test_a_component_that_would_have_to_move_is_replaced(self, change):
        found = []
        for props in ({}, change):
            stack = new_stack()
            added = self.shared(stack, **props).add_component("A", model=model(stack), memory_mb=1024)
            found.append((*resources(template_of(stack), "SageMaker::InferenceComponent"), added.component_name))
            assert added.node.default_child is added.resource
        assert set(found[0]).isdisjoint(found[1])

    def test_the_role_stays_within_iams_limit_or_the_component_is_refused(self, stack):
        shared = self.shared(stack, instance_type="ml.c5.xlarge", max_instances=99)
        with pytest.raises(ValueError, match="too long for IAM"):
            for index in range(99):
                served = model(stack, f"M{index}", model_data=f"s3://models/{index}/model.tar.gz")
                shared.add_component(f"C{index}", model=served, memory_mb=128)
        assert len(shared.components) > 40
        policies = resources(flat(template_of(stack)), "IAM::Policy")
        (policy,) = [body["Properties"] for id, body in policies.items() if id.startswith("EndpointRole")]
        assert len(json.dumps(policy["PolicyDocument"], separators=(",", ":"))) < 10_240

    def test_a_rolling_update_of_one_copy_draws_a_warning(self, stack):
        self.shared(stack).add_component("A", model=model(stack), memory_mb=1024, rollback=Rollback())
        template_of(stack)
        assert "at most half" in warnings_of(stack)[0]

    def test_the_instances_are_not_ours_to_scale(self, stack):
        with pytest.raises(ValueError, match="what add_component returns"):
            self.shared(stack).auto_scale(max_capacity=2)

    @pytest.mark.parametrize(("copies", "warned"), [(8, False), (9, True)])
    def test_a_maximum_that_cannot_be_placed_draws_a_warning(self, stack, copies, warned):
        added = self.shared(stack).add_component("A", model=model(stack), memory_mb=1024)
        added.auto_scale(max_capacity=copies).scale_on_invocations(per_minute=10)
        template_of(stack)
        assert any("at least 3 instances" in warning for warning in warnings_of(stack)) == warned

    @pytest.mark.parametrize("by_controller", [False, True])
    @pytest.mark.parametrize(("copies", "waits"), [(1, True), (3, False)])
    def test_a_minimum_that_resizes_waits_until_all_else_is_created(self, stack, by_controller, copies, waits):
        shared = self.shared(stack)
        served = language_model(stack, engine_options={"enable_lora": True})
        chat = shared.add_component("Chat", model=served, memory_mb=1024, copies=copies)
        scaling = chat.auto_scale(min_capacity=3, max_capacity=4)
        writer = scaling.scale_with(Hysteresis(target=4)).parameter if by_controller else scaling.target
        adapter = chat.add_adapter("Legal", model_data="s3://weights/legal.tar.gz")
        other = shared.add_component("Other", model=model(stack, "Small"), memory_mb=1024)
        others = adapter.resource, other.resource, other.auto_scale(max_capacity=2).target
        template = template_of(stack)
        awaited, waiting = set(), [stack.resolve(writer.logical_id)]
        while waiting:
            awaited |= (found := set(template["Resources"][waiting.pop()].get("DependsOn", [])) - awaited)
            waiting += found
        assert [stack.resolve(each.logical_id) in awaited for each in others] == [waits] * 3
        assert cfn_lint_findings(template) == []
