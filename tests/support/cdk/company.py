"""A stack under a company's rules, with one of everything that creates a function, a table, a bucket or a topic."""

from functools import partial

from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs

from steadyserve import AsyncEndpoint, CompanyRules, Load, TensorFlowModel
from tests.support.cdk.building import endpoint, model
from tests.support.cdk.templates import new_stack
from tests.support.cdk.workloads import POLICY
from tests.support.environment import ROOT
from tests.support.training.pipelines import ENV, declare

GATEWAYS = ("dynamodb", "s3")


def isolated_vpc(stack, services=()):
    subnets = [ec2.SubnetConfiguration(name="Isolated", subnet_type=ec2.SubnetType.PRIVATE_ISOLATED)]
    vpc = ec2.Vpc(stack, "Vpc", subnet_configuration=subnets, max_azs=2)
    add_endpoints(vpc, services)
    return vpc


def add_endpoints(vpc, services):
    for service in services:
        if service in GATEWAYS:
            vpc.add_gateway_endpoint(service, service=ec2.GatewayVpcEndpointAwsService(service))
        else:
            vpc.add_interface_endpoint(service, service=ec2.InterfaceVpcEndpointAwsService(service))


def lambda_role(stack):
    return iam.Role(stack, "Shared", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))


def everything(outdir, *, shared_role, rules_last=False):
    """Return the stack. The VPC, the key and the role are in a stack `Platform`, and the VPC has no endpoints."""
    stack = new_stack(outdir, env=ENV)
    platform = Stack(stack.node.root, "Platform", env=ENV)
    add_rules = partial(
        CompanyRules,
        stack,
        "Rules",
        vpc=isolated_vpc(platform),
        kms_key=kms.Key(platform, "Key"),
        log_retention=logs.RetentionDays.ONE_YEAR,
        role=lambda_role(platform) if shared_role else None,
    )
    if not rules_last:
        add_rules()
    handled = model(stack, "Handled", entry_point=ROOT / "examples" / "handlers" / "inference.py")
    queued = AsyncEndpoint(stack, "Queued", model=handled, instance_type="ml.c5.xlarge")
    queued.auto_scale(max_capacity=4).scale_with(POLICY, load=Load.queue(sqs.Queue(stack, "Jobs")))
    queued.monitor()
    found = TensorFlowModel.from_training_job(stack, "Found", training_job_name="job", framework_version="2.19")
    endpoint(stack, "Elsewhere", model=found)
    pipeline = declare(stack)
    pipeline.start_on_new_data(s3.Bucket.from_bucket_name(stack, "Data", "data"))
    endpoint(stack, "Trained", model=pipeline.model())
    if rules_last:
        add_rules()
    return stack
