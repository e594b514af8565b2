"""A controller that the user creates: its options, and workloads in other stacks."""

import json

import pytest
from aws_cdk import Environment, NestedStack, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sqs as sqs
from aws_cdk.assertions import Annotations, Match

from steadyserve import Controller, Load
from tests.support.cdk.building import endpoint, serving, text_token
from tests.support.cdk.templates import (
    allowed,
    cfn_lint_findings,
    findings,
    flat,
    only,
    properties,
    resources,
    template_of,
    warning_ids,
)
from tests.support.cdk.workloads import POLICY, scale

RESIZE = "sagemaker:UpdateEndpointWeightsAndCapacities"
SAGEMAKER = "arn:<AWS::Partition>:sagemaker:<AWS::Region>:<AWS::AccountId>:"


def reached(template, action=RESIZE):
    return {resource for granted, resource in allowed(template) if granted == action}


def test_it_is_the_only_one_and_runs_in_the_users_network_with_their_key(stack):
    vpc, key = ec2.Vpc(stack, "Vpc", max_azs=2), kms.Key(stack, "Key", enable_key_rotation=True)
    mine = Controller(stack, "Mine", vpc=vpc, kms_key=key, log_retention=logs.RetentionDays.ONE_YEAR)
    assert scale(stack, controller=mine).controller is mine
    app = stack.node.root
    assert [each for each in findings(app, app.synth()) if "/Vpc/" not in each] == []
    template = flat(template_of(stack))
    function, group = only(template, "Lambda::Function"), only(template, "Logs::LogGroup")
    arn = "<Key961B73FD.Arn>"
    assert len(function["VpcConfig"]["SubnetIds"]) == 2
    assert (function["KmsKeyArn"], group["KmsKeyId"], group["RetentionInDays"]) == (arn, arn, 365)
    assert only(template, "DynamoDB::Table")["SSESpecification"]["KMSMasterKeyId"] == arn
    assert {("kms:Decrypt", arn), ("ec2:CreateNetworkInterface", "*")} <= allowed(template)
    _, for_logs = only(template, "KMS::Key")["KeyPolicy"]["Statement"]
    assert for_logs["Principal"] == {"Service": "logs.<AWS::Region>.amazonaws.com"}
    assert warning_ids(stack) == []


def test_it_may_be_given_to_auto_scale_as_on_kubernetes(stack):
    mine, other = Controller(stack, "Mine"), Controller(stack, "Other")
    scaling = endpoint(stack).auto_scale(max_capacity=4, controller=mine)
    with pytest.raises(ValueError, match="give it in one place"):
        scaling.scale_with(POLICY, controller=other)
    assert scaling.controller is None
    workload = scaling.scale_with(POLICY)
    assert workload.controller is mine and workload.scaling is scaling
    assert scaling.controller is mine


def test_one_that_is_given_to_auto_scale_needs_a_policy(stack):
    endpoint(stack).auto_scale(max_capacity=4, controller=Controller(stack, "Mine")).scale_on_requests(per_minute=60)
    Annotations.from_stack(stack).has_error("*", Match.string_like_regexp("controller has no policy"))


def test_what_would_leave_it_useless_draws_a_warning(stack):
    subnets = [ec2.SubnetConfiguration(name="Isolated", subnet_type=ec2.SubnetType.PRIVATE_ISOLATED)]
    key = kms.Key.from_key_arn(stack, "Key", "arn:aws:kms:us-east-1:111122223333:key/a")
    Controller(stack, "Mine", vpc=ec2.Vpc(stack, "Vpc", subnet_configuration=subnets), kms_key=key)
    template_of(stack)
    assert warning_ids(stack) == ["logKey", "idleController", "missingVpcEndpoints"]


class TestInAnotherStack:
    @pytest.fixture
    def mine(self, stack):
        return Controller(Stack(stack.node.root, "Platform"), "Mine")

    def test_the_controllers_stack_comes_first_and_grants_by_name(self, stack, mine):
        created = endpoint(stack, "Owned", endpoint_name="Ranker")
        created.auto_scale(max_capacity=4).scale_with(POLICY, controller=mine)
        created.monitor()
        component = serving(stack, "component")
        component.auto_scale(max_capacity=2).scale_with(POLICY, controller=mine)
        home = Stack.of(mine)
        platform, own = template_of(home), template_of(stack)
        assert (stack.dependencies, home.dependencies) == ([home], [])
        assert reached(platform) == {f"{SAGEMAKER}endpoint/Ranker", f"{SAGEMAKER}endpoint/ranker"}
        assert reached(platform, "sagemaker:UpdateInferenceComponentRuntimeConfig") == {
            f"{SAGEMAKER}inference-component/{component.component_name}"
        }
        assert resources(own, "DynamoDB::Table") == resources(platform, "SSM::Parameter") == {}
        assert all("MineTable" in str(each["Name"]) for each in properties(own, "SSM::Parameter"))
        told = [each for each in properties(own, "CloudWatch::Alarm") if "MineTable" in str(each.get("Dimensions"))]
        assert [len(alarm["AlarmActions"]) for alarm in told] == [1] * 4
        assert cfn_lint_findings(platform) == cfn_lint_findings(own) == []

    @pytest.mark.parametrize("nested", [False, True])
    def test_what_only_the_workloads_stack_can_name_is_granted_there(self, stack, mine, nested):
        stack = NestedStack(Stack.of(mine), "Nested") if nested else stack
        scaling = endpoint(stack, endpoint_name=text_token(stack)).auto_scale(max_capacity=4)
        scaling.scale_with(POLICY, controller=mine, load=Load.queue(sqs.Queue(stack, "Jobs")))
        own = template_of(stack)
        assert reached(template_of(Stack.of(mine))) == set()
        assert reached(own) == {"<EndpointEEF1FD8F>"}
        assert len(reached(own, "sqs:GetQueueAttributes")) == 1
        (policy,) = [id for id in resources(own, "IAM::Policy") if "Workload" in id]
        (parameter,) = resources(own, "SSM::Parameter").values()
        assert policy in parameter["DependsOn"]

    def test_those_policies_stay_within_iams_limit_for_a_role(self, stack, mine):
        for index in range(30):
            scale(stack, f"E{index:02}".ljust(63, "x"), controller=mine)
        with pytest.raises(ValueError, match="no room for another policy"):
            for index in range(99):
                scale(stack, f"q{index}", controller=mine, load=Load.queue(sqs.Queue(stack, f"Q{index}")))
        inline = [each for made in (stack, Stack.of(mine)) for each in properties(template_of(made), "IAM::Policy")]
        texts = [json.dumps(flat(each["PolicyDocument"]), separators=(",", ":")) for each in inline]
        assert len(inline) == 20
        longest_queue_arn = 130
        assert sum(map(len, texts)) + 19 * longest_queue_arn < 10_240

    def test_another_account_or_region_is_refused(self, stack, mine):
        abroad = Stack(stack.node.root, "Abroad", env=Environment(region="eu-west-1"))
        with pytest.raises(ValueError, match="own account and region only"):
            scale(abroad, controller=mine)
