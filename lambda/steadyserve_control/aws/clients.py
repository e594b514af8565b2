"""The AWS clients that a tick uses, each made when it is first needed and kept while the Lambda stays warm."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from botocore.config import Config

from steadyserve_control.aws.promql import SignedQueries

if TYPE_CHECKING:
    from boto3 import Session
    from mypy_boto3_application_autoscaling import ApplicationAutoScalingClient
    from mypy_boto3_cloudwatch import CloudWatchClient
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_sagemaker import SageMakerClient
    from mypy_boto3_sqs import SQSClient
    from mypy_boto3_ssm import SSMClient


def _config(attempts: int) -> Config:
    # boto3's default of 60 s for each attempt would let one stuck call use up the tick.
    return Config(connect_timeout=2, read_timeout=5, retries={"mode": "standard", "total_max_attempts": attempts})


class Clients:
    def __init__(self, session: Session) -> None:
        self._session = session

    @cached_property
    def ssm(self) -> SSMClient:
        return self._session.client("ssm", config=_config(3))

    @cached_property
    def dynamodb(self) -> DynamoDBClient:
        return self._session.client("dynamodb", config=_config(2))

    @cached_property
    def cloudwatch(self) -> CloudWatchClient:
        return self._session.client("cloudwatch", config=_config(2))

    @cached_property
    def promql(self) -> SignedQueries:
        return SignedQueries(self._session, self.cloudwatch.meta.endpoint_url)

    @cached_property
    def autoscaling(self) -> ApplicationAutoScalingClient:
        return self._session.client("application-autoscaling", config=_config(3))

    @cached_property
    def sqs(self) -> SQSClient:
        return self._session.client("sqs", config=_config(2))

    @cached_property
    def sagemaker(self) -> SageMakerClient:
        return self._session.client("sagemaker", config=_config(2))

    @cached_property
    def sagemaker_once(self) -> SageMakerClient:
        """For resizes. The retry of one that had gone through would be refused, and look as if none had."""
        return self._session.client("sagemaker", config=_config(1))
