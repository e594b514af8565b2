"""An asynchronous endpoint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk.aws_sagemaker import CfnEndpointConfig
from constructs import Construct

from steadyserve.checks import check_key, check_resource
from steadyserve.company.late_key import encrypt_when_rules_come
from steadyserve.company.rules import rules_of, when_rules_come
from steadyserve.endpoints.base import DEFAULT_VARIANT
from steadyserve.endpoints.dedicated import DedicatedEndpoint
from steadyserve.endpoints.imported import ImportedEndpoint
from steadyserve.endpoints.metrics_config import MetricsConfig
from steadyserve.endpoints.rollback import Rollback
from steadyserve.endpoints.rollout import Rollout
from steadyserve.endpoints.variants import (
    Routing,
    Variant,
    check_single_model,
    instance_options,
    only_real_time,
)
from steadyserve.models.base import BaseModel
from steadyserve.nag import acknowledge
from steadyserve.options import explain_keywords, keywords
from steadyserve.permissions import Permission, statement_of, use_key
from steadyserve.s3_location import WRITE_OBJECTS, S3Location
from steadyserve.services import kms, s3, sns
from steadyserve.tagging import fits_a_tag
from steadyserve_control.spec.checks import check_number
from steadyserve_control.spec.kinds import Kind


class AsyncEndpoint(DedicatedEndpoint):
    """Queues requests of up to 1 GB and an hour, reads them from S3, and writes the answers there.

    `Variant` describes the keywords from `fallback_instance_types` on. A queue has no `routing`, so that is refused.

    Args:
        input_location: The S3 prefix that callers put requests under. The model can read no other.
        output_location: The prefix for answers. Without one of these two, the endpoint gets a bucket of its own.
        failure_location: The prefix for error reports; by default `failures/` under the answers.
        success_topic: Told of each answer.
        error_topic: Told of each failure.
        max_concurrent_per_instance: Requests that one instance gets at once. By default SageMaker chooses.
        kms_key: Encrypts the instances' volumes.
        output_kms_key: Encrypts the answers and the endpoint's own bucket; requests may use it too.
            By default, that bucket and the answers in it get the key of the stack's `CompanyRules`.
        variant_name: The name of the one variant.
        endpoint_name: By default, one made from the stack's name and this construct's path.
        rollout: How an update replaces the instances.
        rollback: Creates alarms that undo an update.
        metrics_config: Which metrics are published, and how often.
        tags: For the endpoint and all that it creates.

    Attributes:
        bucket: The endpoint's own bucket, if it has one. It outlives the stack.
        input_location: The prefix in use; `output_location` and `failure_location` likewise.
    """

    @explain_keywords(**only_real_time(Kind.ASYNC, "routing"))
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model: BaseModel,
        instance_type: str,
        input_location: str | None = None,
        output_location: str | None = None,
        failure_location: str | None = None,
        success_topic: sns.ITopic | None = None,
        error_topic: sns.ITopic | None = None,
        max_concurrent_per_instance: float | None = None,
        variant_name: str = DEFAULT_VARIANT,
        endpoint_name: str | None = None,
        kms_key: kms.IKey | None = None,
        output_kms_key: kms.IKey | None = None,
        rollout: Rollout | None = None,
        rollback: Rollback | None = None,
        metrics_config: MetricsConfig | None = None,
        tags: Mapping[str, str] | None = None,
        fallback_instance_types: Sequence[str] | None = None,
        provision_timeout: Duration | None = None,
        capacity_reservation_arn: str | None = None,
        initial_instance_count: float | None = None,
        vcpus: int | None = None,
        gpus: int | None = None,
        volume_size_gb: float | None = None,
        download_timeout: Duration | None = None,
        startup_timeout: Duration | None = None,
        routing: Routing | None = None,
        inference_ami_version: str | None = None,
    ) -> None:
        options = instance_options(locals())
        check_single_model(Kind.ASYNC, model)
        variant = Variant(variant_name, model=model, instance_type=instance_type, **options)
        check_key("output_kms_key", output_kms_key)
        check_resource("success_topic", success_topic, "sns.ITopic")
        check_resource("error_topic", error_topic, "sns.ITopic")
        if max_concurrent_per_instance is not None:
            check_number(
                "max_concurrent_per_instance", max_concurrent_per_instance, at_least=1, at_most=1000, whole=True
            )
        super().__init__(scope, id, endpoint_name, tags)

        self.bucket: s3.IBucket | None = None
        has_bucket = input_location is None or output_location is None
        self._data_key = output_kms_key or (rules_of(self).kms_key if has_bucket else None)
        if output_location is None:
            output_kms_key = self._data_key
        self._input = self._location("input", input_location)
        self._output = self._location("output", output_location)
        beside_output = f"{self._output.uri.rstrip('/')}/failures/"
        self._failure = self._location("failure", beside_output if failure_location is None else failure_location)
        self.input_location, self.output_location = self._input.uri, self._output.uri
        self.failure_location = self._failure.uri

        topics = [topic for topic in (success_topic, error_topic) if topic]
        notifications = CfnEndpointConfig.AsyncInferenceNotificationConfigProperty(
            success_topic=success_topic.topic_arn if success_topic else None,
            error_topic=error_topic.topic_arn if error_topic else None,
        )
        client = CfnEndpointConfig.AsyncInferenceClientConfigProperty(
            max_concurrent_invocations_per_instance=max_concurrent_per_instance
        )
        configuration = CfnEndpointConfig.AsyncInferenceConfigProperty(
            output_config=CfnEndpointConfig.AsyncInferenceOutputConfigProperty(
                s3_output_path=self.output_location.rstrip("/"),
                s3_failure_path=self.failure_location.rstrip("/"),
                kms_key_id=output_kms_key.key_arn if output_kms_key else None,
                notification_config=notifications if topics else None,
            ),
            client_config=None if max_concurrent_per_instance is None else client,
        )
        self._deploy(
            Kind.ASYNC,
            [variant],
            config={"async_inference_config": configuration},
            permissions=[
                *self._exchange(requests=("s3:GetObject",), answers=WRITE_OBJECTS),
                *(permission for topic in topics for permission in _publish(topic)),
            ],
            kms_key=kms_key,
            rollout=rollout,
            rollback=rollback,
            metrics_config=metrics_config,
        )
        if self.bucket and not self._data_key:
            encrypt_when_rules_come(self.bucket, self.bucket.bucket_arn, self.bucket.bucket_name)
            when_rules_come(self, lambda rules: rules.kms_key and self._use_late_key(rules.kms_key, output_location))
        if fits_a_tag(self.input_location):
            # No API tells where the role may read, and `steadyserve invoke` must upload there.
            self.resource.tags.set_tag("steadyserve:input-location", self.input_location)

    @staticmethod
    def from_endpoint_name(
        scope: Construct,
        id: str,
        name: str,
        *,
        variant_name: str = DEFAULT_VARIANT,
        instance_type: str | None = None,
        vcpus: int | None = None,
        gpus: int | None = None,
    ) -> ImportedEndpoint:
        """As `Endpoint.from_endpoint_name`, for an asynchronous one. `grant_invoke` does not cover its buckets."""
        return ImportedEndpoint(scope, id, kind=Kind.ASYNC, endpoint_name=name, **keywords(locals(), "name"))

    def _invoke_permissions(self) -> list[Permission]:
        return [*super()._invoke_permissions(), *self._exchange(requests=WRITE_OBJECTS, answers=("s3:GetObject",))]

    def _use_late_key(self, key: kms.IKey, output_location: str | None) -> None:
        self._data_key = key
        cast(iam.Policy, self.node.find_child("Policy")).add_statements(*map(statement_of, use_key(key)))
        if output_location is None:
            self.config.add_property_override("AsyncInferenceConfig.OutputConfig.KmsKeyId", key.key_arn)

    def _exchange(self, *, requests: tuple[str, ...], answers: tuple[str, ...]) -> list[Permission]:
        partition = self._stack_state.partition
        permissions = [
            *self._input.allow(partition, *requests),
            *self._output.allow(partition, *answers),
            *self._failure.allow(partition, *answers),
            *use_key(self._data_key),
        ]
        return list(dict.fromkeys(permissions))

    def _location(self, purpose: str, uri: str | None) -> S3Location:
        if uri is None:
            self.bucket = self.bucket or self._own_bucket()
            uri = f"s3://{self.bucket.bucket_name}/{purpose}/"
        return S3Location.of_prefix(f"{purpose}_location", uri)

    def _own_bucket(self) -> s3.IBucket:
        bucket = s3.Bucket(
            self,
            "Bucket",
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.KMS if self._data_key else s3.BucketEncryption.S3_MANAGED,
            encryption_key=self._data_key,
            enforce_ssl=True,
        )
        acknowledge(bucket, "S1", "Access logs need a second bucket; give locations in your own bucket to have them.")
        return bucket


def _publish(topic: sns.ITopic) -> list[Permission]:
    if topic.fifo:
        raise ValueError(f"{topic.node.path} is a FIFO topic, which SageMaker cannot publish to; use a standard one")
    return [Permission(("sns:Publish",), (topic.topic_arn,)), *use_key(topic.master_key)]
