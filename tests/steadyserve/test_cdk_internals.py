"""What the constructs assume of the CDK beyond its public API. A newer CDK that changes one fails here, by name."""

import re

from aws_cdk import Aws, Fn, Token
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns

from steadyserve.checks import TOKEN_PATTERN
from steadyserve.services import IConnectable
from steadyserve_control.spec.checks import is_token
from tests.support.cdk.building import number_token, text_token


def test_tokens_are_told_from_values_as_the_cdk_tells_them(stack):
    """The spec cannot import the CDK, so it knows a token by its text, and a number by its bits."""
    numbers = [number_token(stack, f"Number{index}") for index in range(20)]
    texts = [text_token(stack), f"s3://{Aws.REGION}/a", Fn.join("-", ["a", Aws.REGION]), Token.as_string(numbers[0])]
    plain = [0, 2.5, -1, -1e300, "ranker", "${Name}"]
    for value in (*numbers, *texts, *plain):
        assert is_token(value) == Token.is_unresolved(value) == (value not in plain), value


def test_the_pattern_matches_one_whole_token(stack):
    first, second = text_token(stack), Aws.PARTITION
    assert re.split(f"({TOKEN_PATTERN})", f"a{first}b{second}") == ["a", first, "b", second, ""]


def test_a_stack_without_an_env_uses_the_shared_pseudo_parameters(stack):
    assert (stack.partition, stack.region, stack.account) == (Aws.PARTITION, Aws.REGION, Aws.ACCOUNT_ID)


def test_a_topic_has_a_child_named_policy_once_it_has_a_policy(stack):
    topic = sns.Topic(stack, "Topic")
    assert topic.node.try_find_child("Policy") is None
    topic.grant_publish(iam.ServicePrincipal("events.amazonaws.com"))
    assert isinstance(topic.node.find_child("Policy"), sns.TopicPolicy)


def test_our_connectable_is_the_cdks_to_jsii():
    def described(interface):
        members = {name: each.fget.__jsii_name__ for name, each in vars(interface).items() if name[0] != "_"}
        return interface.__jsii_type__, members

    assert described(IConnectable) == described(ec2.IConnectable)
