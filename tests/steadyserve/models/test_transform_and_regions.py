import json
import re

import botocore.session
import pytest
from aws_cdk import App, Environment, Stack
from aws_cdk.assertions import Annotations, Match
from botocore.validate import validate_parameters

from scripts import generate_regions
from tests.support.cdk.frameworks import framework_model, hosted
from tests.support.cdk.templates import allowed, flat, new_stack, only, template_of, warning_ids
from tests.support.environment import ROOT
from tests.support.saved_models import expecting

TRANSFORM = botocore.session.get_session().get_service_model("sagemaker").shape_for("CreateTransformJobRequest")


class TestTransformJob:
    @pytest.mark.parametrize(
        ("name", "instance_type", "build", "host_image"),
        [
            ("PyTorchModel", "ml.c5.xlarge", "-cpu-", None),
            ("PyTorchModel", "ml.g5.xlarge", "-gpu-", "al2-ami-sagemaker-batch-gpu-535"),
            ("VllmModel", "ml.g6.xlarge", "-cuda-", "al2-ami-sagemaker-batch-gpu-580"),
        ],
    )
    def test_the_image_and_the_driver_follow_its_hardware(self, stack, name, instance_type, build, host_image):
        request = framework_model(stack, name).for_transform_job(stack, instance_type=instance_type)
        assert request["TransformResources"].get("TransformAmiVersion") == host_image
        assert build in flat(only(template_of(stack), "SageMaker::Model"))["PrimaryContainer"]["Image"]
        logs = {arn for action, arn in allowed(template_of(stack)) if action == "logs:PutLogEvents"}
        assert [arn.partition("log-group:")[2] for arn in logs] == ["/aws/sagemaker/TransformJobs:*"]
        assert warning_ids(stack) == []

    def test_an_endpoint_on_cpus_keeps_its_own_model(self, stack):
        model = framework_model(stack, "PyTorchModel")
        hosted(stack, "variant", model)
        name = model.for_transform_job(stack, instance_type="ml.g5.xlarge")["ModelName"]
        resource = template_of(stack)["Resources"][stack.resolve(name)["Fn::GetAtt"][0]]
        assert "-gpu-" in flat(resource)["Properties"]["PrimaryContainer"]["Image"]
        assert len(model.resources) == 2

    def test_another_stack_gets_a_model_of_its_own(self):
        app = App()
        models, jobs = Stack(app, "Models"), Stack(app, "Jobs")
        framework_model(models, "PyTorchModel").for_transform_job(jobs, instance_type="ml.g5.xlarge")
        assert "-gpu-" in flat(only(template_of(jobs), "SageMaker::Model"))["PrimaryContainer"]["Image"]

    def test_a_type_that_only_endpoints_have_is_refused(self, stack):
        with expecting("does not offer for transform"):
            framework_model(stack, "PyTorchModel").for_transform_job(stack, instance_type="ml.p5.48xlarge")

    @pytest.mark.parametrize(("name", "notes"), [("PyTorchModel", 1), ("XGBoostModel", 0)])
    def test_a_model_without_hardware_says_so_if_that_matters(self, stack, name, notes):
        framework_model(stack, name)
        assert len(Annotations.from_stack(stack).find_info("*", Match.string_like_regexp("for_transform_job"))) == notes

    def test_the_manuals_recipe_sends_a_request_that_the_api_takes(self, stack):
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "models.md").read_text(), re.DOTALL)
        exec(next(block for block in blocks if "for_transform_job" in block), {"self": stack})
        template = template_of(stack)
        request = json.loads(flat(only(template, "Scheduler::Schedule"))["Target"]["Input"])
        validate_parameters(request, TRANSFORM)
        assert request["TransformJobName"] == "nightly-<aws.scheduler.execution-id>"
        assert request["TransformResources"]["InstanceType"] == "ml.g5.xlarge"
        actions = {action for action, _ in allowed(template)}
        assert {"sagemaker:CreateTransformJob", "s3:PutObject"} <= actions


def test_the_table_of_regions_is_what_the_script_writes():
    assert generate_regions.TABLE.read_text() == generate_regions.render()


@pytest.mark.parametrize(
    ("region", "kind", "warnings"),
    [
        ("us-west-1", "component", ["notInRegion"]),
        ("eu-west-3", "component", ["notInRegion"]),
        ("eu-west-3", "variant", []),
        ("eu-west-1", "component", []),
        ("me-central-1", "variant", ["notInRegion"]),
    ],
)
def test_a_resource_that_the_region_lacks_draws_a_warning(region, kind, warnings):
    stack = new_stack(env=Environment(region=region))
    hosted(stack, kind, framework_model(stack, "TensorFlowModel"))
    assert warning_ids(stack) == warnings
