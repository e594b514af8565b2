"""The optional job before training, as a `CreateProcessingJob` request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aws_cdk import Duration

from steadyserve.checks import seconds_or
from steadyserve.instances import resolve_instance
from steadyserve.models.environment import job_environment
from steadyserve.models.execution_role import write_logs
from steadyserve.models.handlers import StrPath
from steadyserve.training.channels import Inputs, channels_of, check_channel_names
from steadyserve.training.expressions import Expression, as_expression
from steadyserve.training.scripts import Script
from steadyserve.training.workspace import DEFAULT_MAX_RUN_S, MAX_VOLUME_GB, Workspace
from steadyserve_control.spec.checks import check_number

_ROOT = "/opt/ml/processing"
_CODE = "code"
# A processing job has no toolkit, so this does its part. The folder is $0 and the rest is the script's command line.
_START = (
    'set -e; cd "$0"; python3 -m tarfile -e ./*.gz .; '
    "if [ -f requirements.txt ]; then python3 -m pip install -r requirements.txt; fi; "
    'exec python3 "$@"'
)
_MAX_CHANNELS = 10
_MAX_ARGUMENTS = 100
_MAX_TEXT_LENGTH = 256
_MAX_RUN_S = 777_600


@dataclass(frozen=True, kw_only=True)
class Processing:
    """A script that prepares data. It runs on the pipeline's image, in its network and under its keys.

    Attributes:
        entry_point: The script, inside `source_dir` if there is one.
        source_dir: Its folder. A `requirements.txt` there is installed first.
        inputs: Each is placed in `/opt/ml/processing/input/<name>`.
        outputs: What the script writes to `/opt/ml/processing/output/<name>` becomes the training channel `<name>`.
        arguments: The script's command line.
        environment: Variables for the script.
        instance_type: The job's own type.
        instance_count: Its instances. Shard an input to give each a share.
        volume_size_gb: The EBS volume. Types with local disks use those instead.
        max_run: One day by default, and nine at most.
        image_uri: An image to use instead. It needs `bash` and `python3`.
    """

    entry_point: StrPath
    source_dir: StrPath | None = None
    inputs: Inputs | None = None
    outputs: Sequence[str] = ("training",)
    arguments: Sequence[str] = ()
    environment: Mapping[str, str] | None = None
    instance_type: str = "ml.m5.xlarge"
    instance_count: int = 1
    volume_size_gb: int = 30
    max_run: Duration | None = None
    image_uri: str | None = None

    def channels(self, workspace: Workspace) -> dict[str, Expression]:
        """The URI of each output."""
        if isinstance(self.outputs, str) or not self.outputs:
            raise ValueError(
                f"outputs is {self.outputs!r}; list the channels that the script writes, as in ['training']"
            )
        check_channel_names("outputs", self.outputs, _MAX_CHANNELS)
        return {name: workspace.in_run(f"processed/{name}/") for name in self.outputs}

    def request(self, workspace: Workspace) -> dict[str, Any]:
        """Check the settings, and return the request that creates the processing job."""
        script = workspace.script(self.entry_point, self.source_dir, self.environment)
        instance = resolve_instance(workspace.scope, self.instance_type, use="processing")
        check_number("instance_count", self.instance_count, at_least=1, at_most=100, whole=True)
        check_number("volume_size_gb", self.volume_size_gb, at_least=1, at_most=MAX_VOLUME_GB, whole=True)
        max_run = seconds_or(DEFAULT_MAX_RUN_S, "max_run", self.max_run, 1, _MAX_RUN_S)
        workspace.execution.allow([write_logs(workspace.stack_state, "/aws/sagemaker/ProcessingJobs")])
        outputs = [
            {
                "OutputName": name,
                "S3Output": {"S3Uri": uri, "LocalPath": f"{_ROOT}/output/{name}", "S3UploadMode": "EndOfJob"},
            }
            for name, uri in self.channels(workspace).items()
        ]
        return {
            "ProcessingJobName": workspace.job_name("p"),
            "RoleArn": workspace.execution.arn,
            "AppSpecification": {
                "ImageUri": workspace.image(instance, self.image_uri),
                "ContainerEntrypoint": ["/bin/bash", "-c", _START, f"{_ROOT}/input/{_CODE}", script.name],
                "ContainerArguments": self._checked_arguments() or None,
            },
            "ProcessingInputs": self._inputs(workspace, script),
            "ProcessingOutputConfig": {"Outputs": outputs, "KmsKeyId": workspace.output_key},
            "ProcessingResources": {
                "ClusterConfig": workspace.cluster(instance, self.instance_count, self.volume_size_gb)
            },
            "StoppingCondition": {"MaxRuntimeInSeconds": max_run},
            "Environment": job_environment(self.environment, _MAX_TEXT_LENGTH),
            "NetworkConfig": workspace.vpc_config and {"VpcConfig": workspace.vpc_config},
            "Tags": workspace.tags,
        }

    def _inputs(self, workspace: Workspace, script: Script) -> list[dict[str, Any]]:
        channels = channels_of(self.inputs)
        check_channel_names(f"inputs (with the pipeline's own {_CODE!r})", [*channels, _CODE], _MAX_CHANNELS)
        inputs = []
        for name, channel in channels.items():
            if channel.input_mode not in (None, "File") or channel.content_type:
                raise ValueError(f"inputs[{name!r}] has an input_mode or content_type; processing takes neither")
            uri = channel.locate(workspace, f"inputs[{name!r}]", f"raw/{name}")
            inputs.append(_input(name, uri, channel.distribution_type))
        return [*inputs, _input(_CODE, workspace.code(script, "processing"), "FullyReplicated")]

    def _checked_arguments(self) -> list[str]:
        if isinstance(self.arguments, str) or len(self.arguments) > _MAX_ARGUMENTS:
            raise ValueError(f"arguments is {self.arguments!r}; give a list of up to {_MAX_ARGUMENTS} texts")
        for argument in self.arguments:
            if not isinstance(argument, str) or len(argument) > _MAX_TEXT_LENGTH or "\n" in argument:
                raise ValueError(f"arguments holds {argument!r}; give one line of up to {_MAX_TEXT_LENGTH} characters")
            if as_expression(argument):
                raise ValueError("arguments holds a JsonPath, which a list cannot take; pass it in environment")
        return list(self.arguments)


def _input(name: str, uri: str | Expression, distribution_type: str) -> dict[str, Any]:
    return {
        "InputName": name,
        "S3Input": {
            "S3Uri": uri,
            "LocalPath": f"{_ROOT}/input/{name}",
            "S3CompressionType": "None",
            "S3DataType": "S3Prefix",
            "S3InputMode": "File",
            "S3DataDistributionType": distribution_type,
        },
    }
