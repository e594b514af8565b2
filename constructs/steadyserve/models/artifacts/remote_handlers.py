"""Adds handlers to a model archive that is already in S3.

Synthesis cannot read that archive, so a custom resource writes a copy with the handlers during the deployment.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace

from aws_cdk import CustomResource, Duration, RemovalPolicy
from aws_cdk import aws_sagemaker as sagemaker
from constructs import Construct

from steadyserve import packing
from steadyserve.company.late_key import encrypt_when_rules_come
from steadyserve.company.rules import rules_of
from steadyserve.models.handlers import Handlers
from steadyserve.models.runtime_function import RuntimeFunction
from steadyserve.nag import acknowledge
from steadyserve.permissions import Permission, use_key
from steadyserve.s3_location import WRITE_OBJECTS, S3Location
from steadyserve.services import kms, s3
from steadyserve.synthesis import StackState


def add_handlers(
    scope: Construct, data: S3Location, handlers: Handlers, kms_key: kms.IKey | None, *, saved_model: bool
) -> S3Location:
    """Return where the copy will be. The original is only read."""
    stack_state = StackState.of(scope)
    copies = stack_state.once(_Copies, lambda: _Copies(stack_state))
    code = packing.upload_entries(scope, handlers.entries)
    folder = S3Location.of_prefix("copy", f"s3://{copies.bucket.bucket_name}/{scope.node.addr[-12:]}")
    # Other handlers or another source make another address, which is what replaces the model.
    version = hashlib.sha256(json.dumps(stack_state.stack.resolve(code.uri)).encode()).hexdigest()[:16]
    copy = S3Location.of_object("model_data", f"{folder.uri}{version}/{data.path}")
    function = RuntimeFunction(
        scope,
        "Handlers",
        module="models.runtime.add_handlers",
        calls=("s3",),
        moves_archives=True,
        permissions=[
            *data.allow(stack_state.partition, "s3:GetObject"),
            Permission(("s3:GetObject",), (code.objects_arn(stack_state.partition),)),
            *folder.allow(stack_state.partition, *WRITE_OBJECTS, "s3:DeleteObject"),
            *use_key(kms_key),
            *use_key(None if kms_key else copies.key),
        ],
    )
    key_arn, layout = kms_key.key_arn if kms_key else None, None if saved_model else "AsGiven"
    copies.writers[copy.uri] = function.custom_resource(
        "Copy",
        "ModelWithHandlers",
        {"Source": data.uri, "Handlers": code.uri, "Destination": copy.uri, "KmsKey": key_arn, "Layout": layout},
    )
    # Without a key of its own, the copy is under the bucket's.
    return copy if kms_key or not copies.key else replace(copy, key_arn=copies.key.key_arn)


def model_bucket(scope: Construct, id: str, removal_policy: RemovalPolicy, key: kms.IKey | None = None) -> s3.Bucket:
    """A private, encrypted bucket for model archives."""
    bucket = s3.Bucket(
        scope,
        id,
        block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
        enforce_ssl=True,
        encryption=s3.BucketEncryption.KMS if key else s3.BucketEncryption.S3_MANAGED,
        encryption_key=key,
        lifecycle_rules=[s3.LifecycleRule(abort_incomplete_multipart_upload_after=Duration.days(7))],
        removal_policy=removal_policy,
    )
    if key is None:
        encrypt_when_rules_come(bucket, bucket.bucket_arn, bucket.bucket_name)
    acknowledge(bucket, "S1", "Access logs would need a second bucket; CloudTrail data events can audit this one.")
    return bucket


class _Copies:
    """A stack's bucket of copies. Each custom resource deletes its own, so the bucket is empty when the stack goes."""

    def __init__(self, stack_state: StackState) -> None:
        self._stack = stack_state.stack
        self.key = rules_of(self._stack).kms_key
        self.bucket = model_bucket(self._stack, "SteadyserveModelCopies", RemovalPolicy.DESTROY, self.key)
        self.writers: dict[str, CustomResource] = {}
        stack_state.at_synth(self._order_models)

    def _order_models(self) -> None:
        """Make each model wait for its copy. A reference would do that too, but could not change once exported."""
        for model in self._stack.node.find_all():
            if isinstance(model, sagemaker.CfnModel):
                containers = model.containers if isinstance(model.containers, list) else [model.primary_container]
                for container in containers:
                    if writer := self.writers.get(getattr(container, "model_data_url", "")):
                        model.node.add_dependency(writer)
