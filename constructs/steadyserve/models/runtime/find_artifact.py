"""The custom resource that finds the model archive of a finished training job."""

from collections.abc import Mapping
from typing import Any

import boto3
from botocore.exceptions import ClientError

from steadyserve.models.runtime.custom_resource import Event, Resource, answer


def handler(event: Event, context: object) -> None:
    answer(event, put=_find)


def describe_job(kind: str, name: str) -> Mapping[str, Any] | None:
    """A `Training` or `Processing` job, or `None` if there is none of that name."""
    sagemaker = boto3.client("sagemaker")
    try:
        if kind == "Processing":
            return sagemaker.describe_processing_job(ProcessingJobName=name)
        return sagemaker.describe_training_job(TrainingJobName=name)
    except ClientError as error:
        if error.response["Error"]["Code"] in ("ValidationException", "ResourceNotFound"):
            return None
        raise


def _find(properties: Event) -> Resource:
    name = properties["TrainingJobName"]
    if (job := describe_job("Training", name)) is None:
        raise ValueError(f"there is no training job {name!r} in this account and region")
    if job["TrainingJobStatus"] != "Completed":
        reason = job.get("FailureReason") or job["SecondaryStatus"]
        raise ValueError(f"the training job {name!r} is {job['TrainingJobStatus']}, not Completed: {reason}")
    artifact = job["ModelArtifacts"]["S3ModelArtifacts"]
    if not artifact.endswith(".tar.gz"):
        raise ValueError(f"the training job {name!r} wrote {artifact}, which is no archive; train with compression")
    return Resource(name, {"ModelData": artifact})
