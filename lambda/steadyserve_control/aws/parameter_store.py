"""The workloads that CloudFormation has deployed: one parameter each. Without its parameter, nothing acts."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from steadyserve_control.loop.ports import Deployment
from steadyserve_control.spec.names import WorkloadKey, parse_parameter_name

if TYPE_CHECKING:
    from mypy_boto3_ssm import SSMClient

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Parameter(NamedTuple):
    table: str
    key: WorkloadKey
    name: str
    text: str

    @property
    def deployment(self) -> Deployment:
        return Deployment(self.key, f"the parameter {self.name}", self.text)


class ParameterFolder(NamedTuple):
    """The workloads under a Parameter Store path."""

    ssm: SSMClient
    path: str

    def parameters(self) -> list[Parameter]:
        """Return each workload once for each controller that has it."""
        pages = self.ssm.get_paginator("get_parameters_by_path").paginate(Path=self.path, Recursive=True)
        found = [parameter for page in pages for parameter in page.get("Parameters", [])]
        newest = {}
        # A renamed construct has two parameters until CloudFormation cleans up.
        for parameter in sorted(found, key=lambda parameter: parameter.get("LastModifiedDate", _LONG_AGO)):
            if place := parse_parameter_name(parameter.get("Name", "")):
                newest[place] = Parameter(*place, parameter["Name"], parameter.get("Value", ""))
        return sorted(newest.values())

    def deployments(self) -> list[Deployment]:
        return [parameter.deployment for parameter in self.parameters()]
