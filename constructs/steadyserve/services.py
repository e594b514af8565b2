"""The CDK's modules that a plain endpoint does without. Each is loaded when it is first used, since that is slow.

A file that takes one from here needs `from __future__ import annotations`, or its annotations would load it.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import jsii

__all__ = [
    "IConnectable",
    "cloudwatch",
    "cloudwatch_actions",
    "dynamodb",
    "ec2",
    "events",
    "events_targets",
    "kms",
    "lambda_",
    "logs",
    "s3",
    "s3_assets",
    "sns",
    "sqs",
    "ssm",
]


class _OnFirstUse:
    def __init__(self, service: str) -> None:
        self._service = service

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(f"aws_cdk.aws_{self._service}"), name)


if TYPE_CHECKING:
    from aws_cdk import aws_cloudwatch as cloudwatch
    from aws_cdk import aws_cloudwatch_actions as cloudwatch_actions
    from aws_cdk import aws_dynamodb as dynamodb
    from aws_cdk import aws_ec2 as ec2
    from aws_cdk import aws_events as events
    from aws_cdk import aws_events_targets as events_targets
    from aws_cdk import aws_kms as kms
    from aws_cdk import aws_lambda as lambda_
    from aws_cdk import aws_logs as logs
    from aws_cdk import aws_s3 as s3
    from aws_cdk import aws_s3_assets as s3_assets
    from aws_cdk import aws_sns as sns
    from aws_cdk import aws_sqs as sqs
    from aws_cdk import aws_ssm as ssm
else:

    def __getattr__(name: str) -> _OnFirstUse:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _OnFirstUse(name.rstrip("_"))


class IConnectable:
    """All that `jsii.implements` reads of `ec2.IConnectable`, whose module is the largest of the CDK."""

    __jsii_type__ = "aws-cdk-lib.aws_ec2.IConnectable"

    @property
    @jsii.member(jsii_name="connections")
    def connections(self) -> ec2.Connections:
        raise NotImplementedError
