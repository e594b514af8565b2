"""Puts a bucket, a table or a topic under the key of rules that are created after it."""

from __future__ import annotations

from typing import Any

from aws_cdk import CfnResource, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.company.rules import when_rules_come
from steadyserve.permissions import statement_of, use_key
from steadyserve.services import kms
from steadyserve.synthesis import StackState


def encrypt_when_rules_come(resource: Construct, *handles: str) -> None:
    """`handles` are the tokens by which a policy can name the resource."""
    when_rules_come(resource, lambda rules: _encrypt(resource, rules.kms_key, handles))


def _encrypt(resource: Construct, key: kms.IKey | None, handles: tuple[str, ...]) -> None:
    if key is None:
        return
    declared = resource.node.default_child
    assert isinstance(declared, CfnResource)
    service, arn = declared.cfn_resource_type.split("::")[1].lower(), key.key_arn
    by_default = {"ServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": arn}}
    settings: dict[str, tuple[str, Any]] = {
        "s3": ("BucketEncryption.ServerSideEncryptionConfiguration", [by_default]),
        "dynamodb": ("SSESpecification", {"SSEEnabled": True, "SSEType": "KMS", "KMSMasterKeyId": arn}),
        "sns": ("KmsMasterKeyId", arn),
    }
    declared.add_property_override(*settings[service])
    stack_state = StackState.of(resource)
    (permission,) = use_key(key, through=f"{service}.{stack_state.region}.amazonaws.com")
    stack_state.when_complete(lambda: _extend_grants(stack_state.stack, handles, statement_of(permission)))


def _extend_grants(stack: Stack, handles: tuple[str, ...], statement: iam.PolicyStatement) -> None:
    """The CDK's grants know nothing of a key that comes later, so each policy that names the resource gets its use."""
    for policy in finished_policies(stack):
        document = policy.policy_document
        is_plain = isinstance(document, dict)
        text = str(document if is_plain else document.to_json())
        if not any(handle in text for handle in handles):
            continue
        if is_plain:
            policy.policy_document = document | {"Statement": [*document["Statement"], statement.to_json()]}
        else:
            document.add_statements(statement)


def finished_policies(stack: Stack) -> list[iam.CfnPolicy | iam.CfnManagedPolicy]:
    """Those of the whole app, once each stack has written its own."""
    app = stack.node.root.node
    for each in app.find_all():
        if isinstance(each, Stack):
            StackState.of(each).finish()
    return [each for each in app.find_all() if isinstance(each, iam.CfnPolicy | iam.CfnManagedPolicy)]
