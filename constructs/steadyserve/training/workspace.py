"""What a pipeline's jobs share: a name, a place in S3, keys, a network and a role."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from aws_cdk import aws_kms as kms
from constructs import Construct

from steadyserve import packing
from steadyserve.models.execution_role import PUBLISH_METRICS, ExecutionRole
from steadyserve.models.handlers import PYPI_DOWNLOAD, StrPath, needs_pypi, requirements_in
from steadyserve.models.images.catalog import Release
from steadyserve.models.images.ecr import Image
from steadyserve.models.network import MANAGE_INTERFACES, place_in_vpc
from steadyserve.permissions import Permission, use_key
from steadyserve.s3_location import WRITE_OBJECTS, S3Location
from steadyserve.synthesis import StackState
from steadyserve.training.expressions import Expression, as_expression
from steadyserve.training.scripts import Script
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.instance_types import InstanceType

if TYPE_CHECKING:
    from steadyserve.training.options import TrainingOptions

# A run keeps its own values under this field, beside the execution's input.
RUN = "$.steadyserve"
DEFAULT_MAX_RUN_S = 24 * 3600
MAX_VOLUME_GB = 16_384


@dataclass(frozen=True)
class Staged:
    """An asset that each run first copies, or unpacks, into its folder."""

    source: S3Location
    destination: Expression
    unpack: bool


class Workspace:
    """Jobs describe themselves against this, which grants their role what they need on the way.

    Attributes:
        name: Starts the name of every run, and so of every job and of every folder that a job writes.
        output: The prefix that holds those folders.
        tags: The jobs' tags, known when the app is complete.
        folders: The prefixes that hold a folder for each run, by the field of `RUN` that carries each.
        written: Every prefix that the pipeline writes to.
    """

    def __init__(
        self, scope: Construct, name: str, output_path: str, key: kms.IKey | None, tags: Any, options: TrainingOptions
    ) -> None:
        self.scope, self.stack_state = scope, StackState.of(scope)
        self.name, self.kms_key, self.tags, self._options = name, key, tags, options
        placement = options["vpc"], options["vpc_subnets"], options["security_groups"]
        self.network = place_in_vpc(scope, *placement, min_zones=1)
        self.execution = ExecutionRole(scope, self.stack_state, options["role"])
        self.execution.allow([PUBLISH_METRICS, *use_key(key), *([MANAGE_INTERFACES] if self.network else [])])
        self.output = folder_of("output_path", output_path)
        self.folders: dict[str, S3Location] = {}
        self.written = [self.own]
        self.staged: list[Staged] = []
        self.add_folder("output", self.output)

    @property
    def own(self) -> S3Location:
        """The pipeline's own folder, for published models and its records. Jobs cannot write there."""
        return S3Location.of_prefix("output_path", f"{self.output.uri}{self.name}")

    def add_folder(self, field_name: str, folder: S3Location) -> None:
        """Give each run a folder of its own below `folder`."""
        self.folders[field_name] = folder
        self.allow_writing(self.runs_in(folder))

    def runs_in(self, folder: S3Location) -> S3Location:
        return S3Location(f"{folder.uri}{self.name}-", folder.bucket, f"{folder.path}{self.name}-", is_prefix=True)

    def in_run(self, path: str, folder: str = "output") -> Expression:
        """A URI in the run's folder. `path` is ours, or a checked name."""
        return Expression(f"States.Format('{{}}{{}}/{path}', {RUN}.{folder}, {RUN}.id)")

    def job_name(self, suffix: str) -> Expression:
        return Expression(f"States.Format('{{}}-{suffix}', {RUN}.id)")

    def allow_writing(self, location: S3Location) -> None:
        self.written.append(location)
        actions = ("s3:DeleteObject", "s3:GetObject", *WRITE_OBJECTS)
        bucket = f"arn:{self.stack_state.partition}:s3:::{location.bucket}"
        locate = Permission(("s3:GetBucketLocation",), (bucket,))  # The toolkit asks where model_dir is.
        self.execution.allow([*location.allow(self.stack_state.partition, *actions), locate])

    def stage(self, source: S3Location, path: str, *, unpack: bool) -> Expression:
        self.staged.append(Staged(source, self.in_run(path), unpack))
        return self.in_run(path)

    def script(self, entry_point: StrPath, source_dir: StrPath | None, environment: Mapping[str, str] | None) -> Script:
        script = Script.of(self.scope, entry_point, source_dir)
        if self.network and needs_pypi(requirements_in(script.entries, "requirements.txt"), environment or {}):
            self.network.warn_if_cut_off(self.scope, [PYPI_DOWNLOAD])
        return script

    def code(self, script: Script, folder: str) -> str | Expression:
        """Where a job reads its code. The CDK's asset bucket has its own key, so with ours each run makes a copy."""
        archive = packing.upload_entries(self.scope, script.entries)
        if self.kms_key:
            return self.stage(archive, f"{folder}/sourcedir.tar.gz", unpack=False)
        self.execution.allow(archive.allow(self.stack_state.partition, "s3:GetObject"))
        return archive.uri

    def image(self, instance: InstanceType, image_uri: str | None = None) -> str:
        """The image for an instance type. One from the execution's input is the user's to grant."""
        image_uri = image_uri or self._options["image_uri"]
        if not image_uri:
            release = Release.find("tensorflow", "training", self._options["framework_version"])
            release.warn_if_unpatched(self.scope)
            image = release.build_for(self.scope, self.stack_state, instance).image
        elif as_expression(image_uri):
            return image_uri
        else:
            image = Image.from_uri(self.stack_state, "image_uri", image_uri)
        self.execution.allow(image.allow_pull())
        return image.uri

    def cluster(self, instance: InstanceType, count: int, volume_size_gb: int) -> dict[str, Any]:
        """A job's instances. SageMaker refuses a key for local disks, which their hardware encrypts."""
        cluster = {"InstanceType": instance.name, "InstanceCount": count, "VolumeSizeInGB": volume_size_gb}
        if (key := self._options["volume_kms_key"] or self.kms_key) and not instance.local_storage:
            self.execution.allow([Permission(("kms:CreateGrant", "kms:DescribeKey"), (key.key_arn,))])
            cluster["VolumeKmsKeyId"] = key.key_arn
        return cluster

    @property
    def output_key(self) -> str | None:
        return self.kms_key.key_arn if self.kms_key else None

    @property
    def vpc_config(self) -> dict[str, list[str]] | None:
        if self.network is None:
            return None
        return {"Subnets": self.network.subnet_ids, "SecurityGroupIds": self.network.security_group_ids}


def folder_of(argument: str, uri: str) -> S3Location:
    """A prefix that runs write below. It must end in a slash, which a token could hide."""
    if as_expression(uri) or (is_token(uri) and not re.match(r"s3://[^/]", uri)):
        raise ValueError(
            f"{argument} is one token, which hides its bucket from the role's policy; "
            "write it as f's3://{bucket.bucket_name}/prefix', or use bucket.s3_url_for_object('prefix')"
        )
    return S3Location.of_prefix(argument, f"{uri.rstrip('/')}/" if isinstance(uri, str) else uri)
