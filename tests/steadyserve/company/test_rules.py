"""CompanyRules reaches all that we create, and what it sets could work on AWS."""

import ast
import json
import re
from functools import cache
from graphlib import TopologicalSorter

import boto3
import pytest
from aws_cdk import Environment, NestedStack, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk.assertions import Annotations, Match

from steadyserve import AsyncEndpoint, CompanyRules, Controller, Endpoint, TensorFlowModel
from tests.support.cdk.building import endpoint, model, serving
from tests.support.cdk.company import add_endpoints, everything, isolated_vpc, lambda_role
from tests.support.cdk.templates import (
    as_list,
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
from tests.support.cdk.workloads import POLICY, scale
from tests.support.checkers.iam import allows
from tests.support.environment import ROOT
from tests.support.training.pipelines import ENV, declare

KEY = f"arn:aws:kms:{ENV.region}:{ENV.account}:key/company"
ROLE = f"arn:aws:iam::{ENV.account}:role/any"
LOGS = f"logs.{ENV.region}.amazonaws.com"


class Synthesized:
    def __init__(self, outdir, shared_role, rules_last):
        self.stack, self.shared_role = everything(outdir, shared_role=shared_role, rules_last=rules_last), shared_role
        templates = {each.stack_name: each.template for each in self.stack.node.root.synth().stacks}
        self.platform, self.raw = templates.pop("Platform"), list(templates.values())
        # What the stacks import from the platform, by its kind.
        text = re.sub(r'\{"Fn::ImportValue": "[^"]*FnGetAttKey[^"]*"\}', json.dumps(KEY), json.dumps(self.raw))
        text = re.sub(r'\{"Fn::ImportValue": "[^"]*(FnGetAtt|Ref)Shared[^"]*"\}', '"shared"', text)
        self.main, self.earlier = sorted(flat(json.loads(text)), key=lambda each: -len(each["Resources"]))

    def each(self, kind):
        return [found for template in (self.main, self.earlier) for found in properties(template, kind)]


@pytest.fixture(scope="module", params=["own roles", "one role", "own roles, rules last", "one role, rules last"])
def app(request, tmp_path_factory):
    return Synthesized(tmp_path_factory.mktemp("out"), "one role" in request.param, "last" in request.param)


def may_use_key(template, role, action, context=None, among=None):
    """Asks iam-simulate, with the statements that the template gives a role."""
    statements = [
        statement
        for id, policy in resources(template, "IAM::Policy").items()
        if (among is None or id in among) and any(re.match(f"<?{role}", each) for each in policy["Properties"]["Roles"])
        for statement in policy["Properties"]["PolicyDocument"]["Statement"]
        if KEY in as_list(statement["Resource"])
    ]
    document = {"Version": "2012-10-17", "Statement": statements}
    return bool(statements) and allows(ROLE, [document], action, KEY, context=context)


def test_the_templates_are_valid(app):
    notes = [note for each in app.stack.node.root.node.find_all() for note in each.node.metadata]
    # Eight functions are more than one role holds, whenever the rules come.
    errors = {"IAM's limit" in note.data for note in notes if note.type == "aws:cdk:error"}
    assert errors == ({True} if app.shared_role else set())
    assert [finding for template in app.raw for finding in cfn_lint_findings(template)] == []


def test_every_function_is_in_the_vpc_with_the_key_and_a_log_group_of_ours(app):
    functions = app.each("Lambda::Function")
    assert sorted(function["Handler"].split(".")[-2] for function in functions) == [
        *("add_handlers", "address", "address", "find_artifact", "handler", "index", "log_group", "steps")
    ]
    for function in functions:
        assert (len(function["VpcConfig"]["SubnetIds"]), function["KmsKeyArn"]) == (2, KEY)
        assert "Logs" in function["LoggingConfig"]["LogGroup"]
        assert (function["Role"] == "shared") == app.shared_role
    lambda_roles = [role for role in app.each("IAM::Role") if "lambda" in str(role["AssumeRolePolicyDocument"])]
    assert len(lambda_roles) == (0 if app.shared_role else 8)


def test_all_that_stores_data_is_under_the_key(app):
    assert [(group["KmsKeyId"], group["RetentionInDays"]) for group in app.each("Logs::LogGroup")] == [(KEY, 365)] * 8
    assert {group["DeletionPolicy"] for group in resources(app.main, "Logs::LogGroup").values()} == {"Retain"}
    assert only(app.main, "DynamoDB::Table")["SSESpecification"]["KMSMasterKeyId"] == KEY
    assert only(app.main, "SNS::Topic")["KmsMasterKeyId"] == KEY
    rules = [bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"] for bucket in app.each("S3::Bucket")]
    assert [rule["ServerSideEncryptionByDefault"]["KMSMasterKeyID"] for (rule,) in rules] == [KEY] * 3
    (containers,) = [each for each in app.main["Resources"].values() if each["Type"] == "Custom::SteadyserveLogGroup"]
    assert (containers["Properties"]["KmsKey"], containers["Properties"]["Days"]) == (KEY, "365")
    (queued,) = [each for each in app.each("SageMaker::EndpointConfig") if "AsyncInferenceConfig" in each]
    assert queued["AsyncInferenceConfig"]["OutputConfig"]["KmsKeyId"] == KEY


def test_the_keys_policy_lets_logs_and_alarms_in_once_and_for_this_account_only(app):
    _, *statements = flat(only(app.platform, "KMS::Key"))["KeyPolicy"]["Statement"]
    groups = f"arn:<AWS::Partition>:logs:{ENV.region}:{ENV.account}:log-group:*"
    assert [(each["Principal"], each["Condition"]) for each in statements] == [
        ({"Service": LOGS}, {"ArnLike": {"kms:EncryptionContext:aws:logs:arn": groups}}),
        ({"Service": "cloudwatch.amazonaws.com"}, {"StringEquals": {"aws:SourceAccount": ENV.account}}),
    ]


def test_each_function_waits_for_what_lets_it_join_the_vpc_and_write_its_log(app):
    for template in (app.main, app.earlier):
        for function in resources(template, "Lambda::Function").values():
            role, before = function["Properties"]["Role"].strip("<>").partition(".")[0], function["DependsOn"]
            assert may_use_key(template, role, "kms:GenerateDataKey", {"kms:ViaService": LOGS}, among=before)
            granted = str([template["Resources"][id] for id in before])
            assert "ec2:CreateNetworkInterface" in granted
            assert function["Properties"]["LoggingConfig"]["LogGroup"].strip("<>") in granted


@pytest.mark.parametrize(
    ("role", "action", "through", "expected"),
    [
        pytest.param("HandledRole", "kms:Decrypt", "s3", True, id="a model reads its copy, and requests"),
        pytest.param("HandledRole", "kms:GenerateDataKey", "s3", True, id="and writes answers"),
        pytest.param("HandledRole", "kms:DescribeKey", "logs", True, id="and its log"),
        pytest.param("PipelineRole", "kms:GenerateDataKey", "s3", True, id="a job writes its output"),
        pytest.param("PipelineModelRole", "kms:Decrypt", "s3", True, id="the trained model reads it"),
        pytest.param("PipelineNewDataWaiter", "kms:GenerateDataKey", "s3", True, id="the trigger writes its mark"),
        pytest.param("SteadyserveEvents", "kms:GenerateDataKey", "sns", True, id="a failure is published"),
        pytest.param("FoundRole", "kms:Decrypt", "s3", False, id="a model that needs no key gets none"),
    ],
)
def test_who_may_use_the_key(app, role, action, through, expected):
    context = {"kms:ViaService": f"{through}.{ENV.region}.amazonaws.com"}
    assert may_use_key(app.main, role, action, context) is expected


def test_a_copy_with_handlers_can_be_written_and_read_under_the_buckets_key(tmp_path):
    stack = new_stack(tmp_path, env=ENV)
    CompanyRules(stack, "Rules", kms_key=kms.Key.from_key_arn(stack, "Key", KEY))
    endpoint(stack, model=model(stack, entry_point=ROOT / "examples" / "handlers" / "inference.py"))
    template = flat(template_of(stack))
    assert may_use_key(template, "ModelHandlersRole", "kms:GenerateDataKey")
    assert may_use_key(template, "ModelRole", "kms:Decrypt")
    assert warning_ids(stack) == ["logKey"]


def test_nothing_waits_for_itself(app):
    for template in app.raw:
        ids = template["Resources"].keys()
        needs = {
            id: ids & set(re.findall(r"\w+", json.dumps(body))) - {id} for id, body in template["Resources"].items()
        }
        assert len(list(TopologicalSorter(needs).static_order())) == len(ids)


def test_a_run_waits_for_a_function_that_has_gone_to_sleep(app):
    (run,) = [each["DefinitionString"] for each in app.each("StepFunctions::StateMachine") if "Publish" in str(each)]
    first = json.loads(run)["States"]["Publish"]["Retry"][0]
    assert "Lambda.ResourceNotReadyException" in first["ErrorEquals"]
    assert first["IntervalSeconds"] * first["MaxAttempts"] == 600


def called_services(*paths):
    """The VPC endpoints behind each `client(...)` in these files, and in the runtime modules that they import."""
    found = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and re.match(r"steadyserve\.\w+\.runtime\.", node.module or ""):
                found |= called_services(module_path(node.module))
            elif isinstance(node, ast.Call) and re.search(r"\b_?client$", ast.unparse(node.func)):
                found |= {vpc_endpoint_of(each.value) for each in node.args[:1] if isinstance(each, ast.Constant)}
            elif isinstance(node, ast.Constant) and node.value == "ResponseURL":
                found.add("s3")
    return found


def module_path(module):
    return (ROOT / "constructs").joinpath(*module.split(".")).with_suffix(".py")


@cache
def vpc_endpoint_of(service):
    """A VPC endpoint's name is the service's host name, backwards."""
    return ".".join(reversed(boto3.client(service).meta.service_model.endpoint_prefix.split(".")))


def test_the_endpoints_that_we_ask_for_and_the_manual_lists_are_those_that_the_code_calls(app):
    called, asked = {}, {}
    for function in app.stack.node.root.node.find_all():
        warnings = [each.data for each in function.node.metadata if "missingVpcEndpoints" in str(each.data)]
        for warning in warnings:
            handler = function.stack.resolve(getattr(function.node.default_child, "handler", "the CDK's"))
            asked[handler] = set(re.search(r"there for (.*?)\. Make", warning)[1].split(", "))
    assert asked.pop("the CDK's") == {"s3"}
    for handler in asked:
        if handler.startswith("steadyserve_control"):
            called[handler] = called_services(*(ROOT / "lambda" / "steadyserve_control" / "aws").glob("*.py"))
        else:
            called[handler] = called_services(module_path(handler.rpartition(".")[0]))
    assert (asked, len(asked)) == (called, 6)
    section = (ROOT / "docs" / "company.md").read_text().partition("## VPC endpoints")[2].partition("\n## ")[0]
    rows = [set(re.findall(r"`([a-z3.-]+)`", row.split("|")[2])) for row in re.findall(r"^\|.*", section, re.M)[2:]]
    assert sorted(map(sorted, rows)) == sorted(map(sorted, [*called.values(), {"s3"}]))


def test_a_function_comes_after_the_endpoints_that_it_calls_even_if_they_are_declared_later(stack):
    vpc = isolated_vpc(stack)
    CompanyRules(stack, "Rules", vpc=vpc)
    endpoint(stack).monitor()
    add_endpoints(vpc, ["s3", "logs", "sagemaker.runtime"])
    (function,) = resources(template_of(stack), "Lambda::Function").values()
    waits = {re.sub("[0-9A-F]{8}$", "", id) for id in function["DependsOn"]}
    assert {"Vpcs3", "Vpclogs", "VpclogsSecurityGroup", "RulesSecurityGroup"} <= waits
    assert not any("runtime" in id for id in waits)
    assert warning_ids(stack) == []


def test_behind_a_nat_a_function_waits_for_the_route_and_needs_no_endpoints(stack):
    CompanyRules(stack, "Rules", vpc=ec2.Vpc(stack, "Vpc", max_azs=2))
    scale(stack)
    (function,) = resources(template_of(stack), "Lambda::Function").values()
    assert sum("DefaultRoute" in id for id in function["DependsOn"]) == 2
    assert warning_ids(stack) == []


@pytest.mark.parametrize("kind", ["variant", "component"])
def test_containers_start_after_their_log_is_under_the_key_and_they_may_use_it(stack, kind):
    CompanyRules(stack, "Rules", kms_key=kms.Key(stack, "Key"), log_retention=logs.RetentionDays.INFINITE)
    serving(stack, kind)
    stack.node.find_child("Endpoint").monitor()
    template = template_of(stack)
    groups = {id: body for id, body in template["Resources"].items() if body["Type"] == "Custom::SteadyserveLogGroup"}
    hosts = {**resources(template, "SageMaker::Endpoint"), **resources(template, "SageMaker::InferenceComponent")}
    assert len(groups) == len(hosts) == (2 if kind == "component" else 1)
    assert all(groups.keys() & set(host["DependsOn"]) for host in hosts.values())
    for group in groups.values():
        (policy,) = group["DependsOn"]
        assert len(template["Resources"][policy]["Properties"]["Roles"]) == len(hosts)
        assert group["Properties"]["Days"] == "forever"
    assert cfn_lint_findings(template) == []


def test_what_is_someone_elses_keeps_its_own_key(stack):
    CompanyRules(stack, "Rules", kms_key=kms.Key(stack, "Key"), log_retention=logs.RetentionDays.ONE_YEAR)
    Endpoint.from_endpoint_name(stack, "Theirs", "tagger").monitor()
    Endpoint.from_endpoint_name(stack, "Asked", "ranker").monitor(log_retention=logs.RetentionDays.ONE_WEEK)
    AsyncEndpoint(stack, "Queued", model=model(stack), instance_type="ml.c5.xlarge", output_location="s3://mine/out/")
    template = template_of(stack)
    (group,) = [body["Properties"] for body in template["Resources"].values() if body["Type"].startswith("Custom")]
    assert (group["Name"], group["Days"], group.get("KmsKey")) == ("/aws/sagemaker/Endpoints/ranker", "7", None)
    assert "KmsKeyId" not in only(template, "SageMaker::EndpointConfig")["AsyncInferenceConfig"]["OutputConfig"]
    assert "KMSMasterKeyID" in str(only(template, "S3::Bucket"))


def test_a_controllers_own_keywords_win_and_the_rest_is_inherited_also_in_a_nested_stack(stack):
    CompanyRules(stack, "Rules", kms_key=kms.Key(stack, "Key"), log_retention=logs.RetentionDays.ONE_YEAR)
    nested = NestedStack(stack, "Nested")
    scale(nested, controller=Controller(nested, "Mine", log_retention=logs.RetentionDays.ONE_WEEK))
    group = only(template_of(nested), "Logs::LogGroup")
    assert (group["RetentionInDays"], "Key" in group["KmsKeyId"]["Ref"]) == (7, True)


def test_rules_that_set_nothing_change_nothing():
    def template(with_rules):
        stack = new_stack()
        if with_rules:
            CompanyRules(stack, "Rules")
        created = endpoint(stack)
        created.auto_scale(max_capacity=4).scale_with(POLICY)
        created.monitor()
        return template_of(stack)

    assert template(True) == template(False)


class TestRulesThatComeLast:
    def test_a_run_is_the_same_as_under_rules_that_came_first(self, tmp_path):
        def run(rules_last):
            machines = Synthesized(tmp_path / str(rules_last), False, rules_last).each("StepFunctions::StateMachine")
            return [json.loads(each["DefinitionString"]) for each in machines]

        assert (late := run(True)) == run(False)
        assert str(late).count(KEY) == 2  # The output and the volume.

    def test_the_users_own_grants_gain_the_key_for_that_service_alone(self, stack):
        other = Stack(stack.node.root, "Other")
        reader, bystander = (iam.Role(other, id, assumed_by=iam.AccountRootPrincipal()) for id in ("Reader", "By"))
        queued = AsyncEndpoint(stack, "Queued", model=model(stack), instance_type="ml.c5.xlarge")
        queued.bucket.grant_read(reader)
        s3.Bucket(stack, "Theirs").grant_read(bystander)
        CompanyRules(stack, "Rules", kms_key=kms.Key.from_key_arn(stack, "Key", KEY))
        template = flat(template_of(other))
        through = {service: {"kms:ViaService": f"{service}.<AWS::Region>.amazonaws.com"} for service in ("s3", "sns")}
        assert may_use_key(template, "Reader", "kms:Decrypt", through["s3"])
        assert not may_use_key(template, "Reader", "kms:Decrypt", through["sns"])
        assert not may_use_key(template, "By", "kms:Decrypt", through["s3"])

    def test_a_trained_model_in_another_stack_and_its_copier_can_read_it(self, tmp_path):
        stack = new_stack(tmp_path, env=ENV)
        serving_stack = Stack(stack.node.root, "Serving", env=ENV)
        handlers = ROOT / "examples" / "handlers" / "inference.py"
        endpoint(serving_stack, model=declare(stack).model(serving_stack, entry_point=handlers))
        CompanyRules(stack, "Rules", kms_key=kms.Key.from_key_arn(stack, "Key", KEY))
        template = flat(template_of(serving_stack))
        assert may_use_key(template, "ModelRole", "kms:Decrypt")
        assert may_use_key(template, "ModelHandlersRole", "kms:Decrypt")

    def test_a_controllers_own_keywords_still_win_also_in_a_nested_stack(self, stack):
        nested = NestedStack(stack, "Nested")
        scale(nested, controller=Controller(nested, "Mine", log_retention=logs.RetentionDays.ONE_WEEK))
        CompanyRules(stack, "Rules", kms_key=kms.Key(stack, "Key"), log_retention=logs.RetentionDays.ONE_YEAR)
        group = only(template_of(nested), "Logs::LogGroup")
        assert (group["RetentionInDays"], "Key" in group["KmsKeyId"]["Ref"]) == (7, True)

    def test_logs_can_be_kept_for_ever(self, stack):
        scale(stack)
        CompanyRules(stack, "Rules", log_retention=logs.RetentionDays.INFINITE)
        assert "RetentionInDays" not in (only(template_of(stack), "Logs::LogGroup") or {})

    @pytest.mark.parametrize("mutable", [True, False])
    def test_what_the_user_granted_a_controller_moves_to_the_role(self, stack, mutable):
        mine = Controller(stack, "Mine")
        scale(stack, controller=mine)
        s3.Bucket.from_bucket_name(stack, "Calendar", "calendar").grant_read(mine)
        CompanyRules(stack, "Rules", role=iam.Role.from_role_arn(stack, "Role", ROLE, mutable=mutable))
        template = template_of(stack)
        assert (only(template, "Lambda::Function")["Role"], resources(template, "IAM::Role")) == (ROLE, {})
        policies = properties(template, "IAM::Policy") + properties(template, "IAM::ManagedPolicy")
        assert {role for policy in policies for role in policy["Roles"]} == ({"any"} if mutable else set())
        assert all((word in str(policies)) == mutable for word in ("calendar", "dynamodb:Scan", "DescribeEndpoint"))
        assert cfn_lint_findings(template) == []
        Annotations.from_stack(stack).has_no_error("*", Match.any_value())

    def test_any_other_reference_to_a_replaced_role_is_an_error(self, stack):
        s3.Bucket(stack, "Calendar").add_to_resource_policy(
            iam.PolicyStatement(actions=["s3:GetObject"], resources=["*"], principals=[Controller(stack, "Mine").role])
        )
        CompanyRules(stack, "Rules", role=lambda_role(stack))
        Annotations.from_stack(stack).has_error("/Test/Mine", Match.string_like_regexp("create those first"))


class TestRole:
    def test_a_controllers_workloads_leave_the_inline_room_to_others(self, stack):
        mine = Controller(stack, "Mine", role=lambda_role(stack))
        for index in range(41):
            scale(stack, f"e{index}", controller=mine)
        template = template_of(stack)
        managed = resources(template, "IAM::ManagedPolicy")
        (function,) = resources(template, "Lambda::Function").values()
        assert (len(managed), len(resources(template, "IAM::Role"))) == (2, 1)
        assert managed.keys() <= set(function["DependsOn"])
        assert "sagemaker" not in str(only(template, "IAM::Policy"))

    @pytest.mark.parametrize(
        "role",
        [
            pytest.param(lambda stack: lambda_role(stack).without_policy_updates(), id="owned"),
            pytest.param(lambda stack: iam.Role.from_role_arn(stack, "Role", ROLE, mutable=False), id="imported"),
        ],
    )
    def test_an_immutable_one_is_left_alone(self, stack, role):
        CompanyRules(stack, "Rules", role=role(stack), vpc=ec2.Vpc(stack, "Vpc"))
        scale(stack)
        template = template_of(stack)
        assert resources(template, "IAM::Policy") == resources(template, "IAM::ManagedPolicy") == {}
        assert cfn_lint_findings(template) == []

    def test_one_that_lambda_may_not_assume_is_an_error(self, stack):
        Controller(stack, "Mine", role=iam.Role(stack, "Role", assumed_by=iam.ServicePrincipal("ec2.amazonaws.com")))
        Annotations.from_stack(stack).has_error("*", Match.string_like_regexp("Lambda may not assume Test/Role"))

    def test_one_with_more_policies_than_iam_holds_is_an_error(self, stack):
        CompanyRules(stack, "Rules", role=lambda_role(stack), vpc=ec2.Vpc(stack, "Vpc"), kms_key=kms.Key(stack, "Key"))
        for index in range(10):
            TensorFlowModel.from_training_job(stack, f"M{index}", training_job_name="job", framework_version="2.19")
        Annotations.from_stack(stack).has_error("*", Match.string_like_regexp("pass IAM's limit of 10240"))


class TestRefusals:
    def test_a_nested_stacks_own_rules_after_it_has_followed_its_parents(self, stack):
        CompanyRules(stack, "Rules")
        scale(nested := NestedStack(stack, "Nested"))
        with pytest.raises(ValueError, match=r"^Test/Nested/SteadyserveController already follows"):
            CompanyRules(nested, "Rules", log_retention=logs.RetentionDays.ONE_YEAR)

    def test_a_second_set_or_one_for_a_whole_app(self, stack):
        CompanyRules(stack, "Rules")
        with pytest.raises(ValueError, match="Test/Rules already sets the rules"):
            CompanyRules(stack, "More")
        with pytest.raises(ValueError, match="in no stack"):
            CompanyRules(stack.node.root, "All")

    @pytest.mark.parametrize("construct", [CompanyRules, Controller])
    def test_bad_arguments_leave_nothing_behind(self, construct):
        stack = new_stack(env=Environment(account="999999999999", region="eu-west-1"))
        vpc = ec2.Vpc(stack, "Vpc")
        for props, message in [
            ({"vpc": "vpc-123"}, "vpc is 'vpc-123'"),
            ({"vpc_subnets": ec2.SubnetSelection()}, "but vpc is not"),
            ({"vpc": vpc, "vpc_subnets": ec2.SubnetSelection(subnet_type=ec2.SubnetType.PUBLIC)}, "public subnets"),
            ({"vpc": vpc, "security_groups": "sg-1"}, "give a list"),
            ({"vpc": vpc, "security_groups": []}, "has 0 entries"),
            ({"kms_key": "alias/mine"}, "kms_key is 'alias/mine'"),
            ({"kms_key": kms.Alias.from_alias_name(stack, "Alias", "alias/mine")}, "is the alias"),
            ({"kms_key": kms.Key.from_key_arn(stack, "Key", KEY)}, f"in the region {ENV.region}"),
            ({"log_retention": 365}, "log_retention is 365"),
            ({"role": ROLE}, "role is 'arn"),
            ({"role": iam.Role.from_role_arn(stack, "Role", ROLE)}, f"in the account {ENV.account}"),
        ]:
            with pytest.raises(ValueError, match=message):
                construct(stack, "Rules", **props)
        construct(stack, "Rules")

    def test_a_key_that_the_stack_of_addresses_would_need_too_early(self, stack):
        CompanyRules(stack, "Rules", kms_key=kms.Key(stack, "Key"))
        with pytest.raises(ValueError, match="Test/Key of the CompanyRules would not exist yet"):
            declare(stack).model()

    def test_a_bucket_in_a_stack_without_rules_draws_a_warning(self, stack):
        CompanyRules(stack, "Rules", log_retention=logs.RetentionDays.ONE_YEAR)
        declare(stack).start_on_new_data(s3.Bucket(Stack(stack.node.root, "Data"), "Bucket"))
        template_of(stack)
        assert sum("adds a function to Data," in each for each in warnings_of(stack)) == 1
