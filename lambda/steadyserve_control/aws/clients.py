"""The AWS clients that a tick uses, each made when it is first needed and kept while the Lambda stays warm."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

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


def _client(service: Any, *, attempts: int) -> cached_property[Any]:
    # boto3's default of 60 s for each attempt would let one stuck call use up the tick.
    config = Config(connect_timeout=2, read_timeout=5, retries={"mode": "standard", "total_max_attempts": attempts})
    return cached_property(lambda clients: clients.session.client(service, config=config))


class Clients:
    ssm: cached_property[SSMClient] = _client("ssm", attempts=3)
    dynamodb: cached_property[DynamoDBClient] = _client("dynamodb", attempts=2)
    cloudwatch: cached_property[CloudWatchClient] = _client("cloudwatch", attempts=2)
    autoscaling: cached_property[ApplicationAutoScalingClient] = _client("application-autoscaling", attempts=3)
    sqs: cached_property[SQSClient] = _client("sqs", attempts=2)
    sagemaker: cached_property[SageMakerClient] = _client("sagemaker", attempts=2)
    sagemaker_once: cached_property[SageMakerClient] = _client("sagemaker", attempts=1)
    """For resizes. The retry of one that had gone through would be refused, and look as if none had."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @cached_property
    def promql(self) -> SignedQueries:
        return SignedQueries(self.session, self.cloudwatch.meta.endpoint_url)
