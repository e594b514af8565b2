"""The pipeline: it wires the jobs, the state machine and the published address together."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, cast

import jsii
from aws_cdk import Duration, Fn, RemovalPolicy
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from steadyserve import packing
from steadyserve.company.rules import rules_of, when_rules_come
from steadyserve.models.artifacts.remote_handlers import model_bucket
from steadyserve.models.base import model_options
from steadyserve.models.containers import container_of
from steadyserve.models.frameworks.batching import Batching
from steadyserve.models.frameworks.tensorflow import HANDLERS
from steadyserve.models.handlers import Handlers, StrPath
from steadyserve.models.network import connections_of
from steadyserve.models.runtime_function import RuntimeFunction
from steadyserve.options import explain_keywords, keywords
from steadyserve.permissions import Permission, grant, use_key
from steadyserve.s3_location import WRITE_OBJECTS, S3Location
from steadyserve.synthesis import StackState
from steadyserve.tagging import apply_tags
from steadyserve.training import trained_model
from steadyserve.training.address import PublishedAddress, top_stack
from steadyserve.training.channels import Inputs
from steadyserve.training.definition import Jobs, RunDefinition
from steadyserve.training.distribution import Distribution
from steadyserve.training.machine import Machine, describe_jobs, run_jobs
from steadyserve.training.metrics import MetricGate
from steadyserve.training.options import TrainingOptions
from steadyserve.training.processing import Processing
from steadyserve.training.training_job import training_requests
from steadyserve.training.triggers import NewDataTrigger, ScheduleTrigger
from steadyserve.training.workspace import Workspace
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.names import LISTING_VERSION, PIPELINE_LISTINGS
from steadyserve_control.spec.signatures import ConstructorSignature

# A job's name has 63 characters, and adds "-2026-12-25-1a2b3c4d-1" to the pipeline's.
_MAX_NAME_LENGTH = 41


@jsii.implements(iam.IGrantable, ec2.IConnectable)
class TrainingPipeline(Construct):
    """A state machine that trains a TensorFlow model and publishes it. The next deployment of `model()` serves it.

    Args:
        entry_point: The training script. It must save a SavedModel under `SM_MODEL_DIR`.
        instance_type: A type, or a list that is tried in order while capacity or quota is lacking.
        source_dir: The folder of `entry_point`. A `requirements.txt` there is installed first.
        framework_version: Such as `2.21`. With each instance type, it chooses the CPU or GPU image.
        image_uri: An image to use instead.
        inputs: Channels by name. The script finds each in `SM_CHANNEL_<NAME>`.
        hyperparameters: The script gets each as `--name value`, and all with their types in `SM_HPS`.
        environment: Variables for the script.
        metric_definitions: Names, each with a regular expression whose group captures a number in the log.
        gate: A bound that a final metric must meet for the model to be published.
        processing: A job that runs first, and whose outputs become channels.
        model_dir: The script's `--model_dir`: a path, an S3 URI, or `False` for no such argument.
            By default `/opt/ml/model`, or with a parameter server an S3 folder of the run.
        instance_count: The instances of each job.
        distribution: How several instances work together.
        volume_size_gb: The EBS volume. Types with local disks use those instead.
        max_run: One day by default, and 28 at most.
        max_pending: How long a job may wait for accelerated instances before the next type is tried.
        use_spot_instances: Cheaper instances that may be taken away.
        max_wait: With spot, the limit on waiting and running together. Twice `max_run` by default.
        max_retry_attempts: How often SageMaker restarts a job after a fault of its own.
        checkpoint_s3_uri: Where checkpoints are kept, in a folder for each run. By default the run's own folder.
        checkpoint_local_path: The folder that is kept in step with it; `/opt/ml/checkpoints` by default.
            Either of the two, or spot, turns checkpoints on.
        share_checkpoints: Uses `checkpoint_s3_uri` itself, so that each run starts from what the last one left.
        disable_profiler: By default no profiling is requested. `True` also says so to SageMaker; `False` turns it on.
        inference_entry_point: Request handlers, which are packed into each published model.
        inference_source_dir: Their folder.
        output_path: An S3 prefix for all that runs write. By default a new bucket, which outlives the stack.
        kms_key: Encrypts code, output, published models and volumes. Without `output_path`, the default is the key
            of the stack's `CompanyRules`.
        volume_kms_key: Another key for the volumes.
        vpc: Attaches the jobs to this VPC, which needs a route to S3.
        vpc_subnets: By default, the private ones.
        security_groups: By default, a new one that allows all outbound traffic.
        role: Your own role for the jobs. It is granted what they need, unless it is immutable.
        tags: For the pipeline, its jobs, its model and the endpoints that host that.
        pipeline_name: What `steadyserve train` calls it, and the start of its jobs' names. Generated by default.

    Attributes:
        pipeline_name: What `steadyserve train` calls it.
        state_machine: Each execution is one run.
        role: The role of the jobs.
        bucket: The bucket that it created, unless `output_path` was given.
        function: Reviews jobs and publishes models.
        address_parameter_name: The SSM parameter that holds the current model's S3 URI.
    """

    __signature__ = ConstructorSignature()

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        entry_point: StrPath,
        instance_type: str | Sequence[str],
        source_dir: StrPath | None = None,
        framework_version: str | None = None,
        image_uri: str | None = None,
        inputs: Inputs | None = None,
        hyperparameters: Mapping[str, object] | None = None,
        environment: Mapping[str, str] | None = None,
        metric_definitions: Mapping[str, str] | None = None,
        gate: MetricGate | None = None,
        processing: Processing | None = None,
        model_dir: str | Literal[False] | None = None,
        instance_count: int = 1,
        distribution: Distribution | None = None,
        volume_size_gb: int = 30,
        max_run: Duration | None = None,
        max_pending: Duration | None = None,
        use_spot_instances: bool = False,
        max_wait: Duration | None = None,
        max_retry_attempts: int | None = None,
        checkpoint_s3_uri: str | None = None,
        checkpoint_local_path: str | None = None,
        share_checkpoints: bool = False,
        disable_profiler: bool | None = None,
        inference_entry_point: StrPath | None = None,
        inference_source_dir: StrPath | None = None,
        output_path: str | None = None,
        kms_key: kms.IKey | None = None,
        volume_kms_key: kms.IKey | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        role: iam.IRole | None = None,
        tags: Mapping[str, str] | None = None,
        pipeline_name: str | None = None,
    ) -> None:
        options = cast(TrainingOptions, keywords(locals()))
        super().__init__(scope, id)
        self._tags = tags or {}
        apply_tags(self, self._tags)
        self._handlers = _handlers_of(self, inference_entry_point, inference_source_dir)
        self.pipeline_name = _name_of(self, pipeline_name)
        self.bucket = None
        if output_path is None:
            kms_key = kms_key or rules_of(self).kms_key
            self.bucket = model_bucket(self, "Bucket", RemovalPolicy.RETAIN, kms_key)
            output_path = f"s3://{self.bucket.bucket_name}"
        self._runs = Machine(self, "StateMachine")
        self.state_machine = self._runs.state_machine
        workspace = Workspace(self, self.pipeline_name, output_path, kms_key, self._runs.tags, options)
        self._workspace, self._options = workspace, options
        self.role = workspace.execution.role

        def write_jobs() -> Jobs:
            workspace.staged.clear()
            jobs = {"Training": training_requests(workspace, entry_point, instance_type, options)}
            return {**jobs, "Processing": [processing.request(workspace)]} if processing else jobs

        jobs = write_jobs()
        counts = (instance_count, processing.instance_count if processing else 1)
        if workspace.network and counts != (1, 1):
            workspace.network.connections.allow_internally(ec2.Port.all_traffic(), "Between the instances of a job")

        self._artifacts = S3Location.of_prefix("output_path", f"{workspace.own.uri}models")
        self._address = PublishedAddress(self, self.pipeline_name, self._artifacts.uri)
        self.address_parameter_name = self._address.parameter_name
        self._packed = packing.upload_entries(self, self._handlers.entries) if self._handlers else None
        self._steps = self._create_function(jobs)
        self.function = self._steps.function
        self._define_run(jobs)
        self.state_machine.node.add_dependency(self.role)
        # The listing's name is unique, so a second pipeline of this name fails before it can touch the address.
        self._address.keeper.node.add_dependency(self._create_listing())
        when_rules_come(self, lambda rules: self._follow(rules.kms_key, write_jobs))

    @property
    def grant_principal(self) -> iam.IPrincipal:
        """Lets you grant the jobs more, as in `secret.grant_read(pipeline)`."""
        return self.role

    @property
    def connections(self) -> ec2.Connections:
        """Lets the jobs through, as in `database.connections.allow_default_port_from(pipeline)`."""
        return connections_of(self, self._workspace.network)

    def model(
        self,
        scope: Construct | None = None,
        id: str = "Model",
        *,
        fallback: StrPath | None = None,
        framework_version: str | None = None,
        image_uri: str | None = None,
        entry_point: StrPath | None = None,
        source_dir: StrPath | None = None,
        environment: Mapping[str, str] | None = None,
        batching: Batching | None = None,
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> trained_model.TrainedModel:
        """The model that is published when a deployment starts.

        Args:
            scope: Where to create it; by default in the pipeline. Pass the endpoint's stack if that is another.
            fallback: The `model_data` to serve while nothing is published. Without one, another stack's deployment
                stops with a message, and the pipeline's own serves a placeholder that answers with that message.
            framework_version: By default the one that it is trained with.
            entry_point: Handlers that replace the published ones at deployment, with no new run.

        `image_uri`, `source_dir`, `environment` and `batching` are as on `TensorFlowModel`.
        `BaseModel` has `model_name`, `role`, `vpc`, `vpc_subnets`, `security_groups`, `network_isolation` and `tags`.
        """
        scope = scope or self
        workspace = self._workspace
        if framework_version is None and image_uri is None:
            framework_version = trained_model.serving_version(scope, self._options["framework_version"])
        stand_in = trained_model.fallback_location(scope, fallback, self._handlers)
        locate = trained_model.locator(scope, self._address, stand_in)
        container = container_of(
            trained_model.PublishedContainer,
            locals(),
            locate=locate,
            packed_handlers=self._handlers,
            model_data=locate(StackState.of(scope)).uri,
            kms_key=workspace.kms_key,
        )
        tags = {**self._tags, **(tags or {})}
        model = trained_model.TrainedModel(scope, id, container, **model_options(locals()))
        # The outgoing model serves until an update is over, and again if that is rolled back.
        for location in filter(None, (self._artifacts_seen_from(scope, locate(StackState.of(scope))), stand_in)):
            grant(model.role, location.allow(StackState.of(scope).partition, "s3:GetObject"))
        when_rules_come(self, lambda _: self._let_decrypt(model))
        return model

    def start_on_schedule(
        self, schedule: scheduler.ScheduleExpression | events.Schedule, *, id: str = "Schedule"
    ) -> ScheduleTrigger:
        """Start runs at set times. A rate starts its first at deployment. Give each further schedule its own `id`."""
        return ScheduleTrigger(self, id, self._runs, schedule)

    def start_on_new_data(
        self, bucket: s3.IBucket, *, prefix: str = "", quiet_period: Duration | None = None, id: str = "NewData"
    ) -> NewDataTrigger:
        """Start one run once nothing more has been written below `prefix` for `quiet_period` (5 minutes by default).

        It turns the bucket's EventBridge notifications on. Give each further trigger its own `id`.
        """
        quiet_period = Duration.minutes(5) if quiet_period is None else quiet_period
        return NewDataTrigger(
            self, id, self._runs, self._workspace, bucket=bucket, prefix=prefix, quiet_period=quiet_period
        )

    def _artifacts_seen_from(self, scope: Construct, published: S3Location) -> S3Location:
        """Another stack works the prefix out from the address, and so needs no export of the bucket."""
        if self._address.is_beside(scope):
            return self._artifacts
        folder = f"/{self.pipeline_name}/models/"
        return replace(published, path=Fn.select(0, Fn.split(folder, published.path)) + folder, is_prefix=True)

    def _create_function(self, jobs: Jobs) -> RuntimeFunction:
        workspace = self._workspace
        environment = {
            "ARTIFACTS": self._artifacts.uri,
            "RELEASES": f"{workspace.own.uri}releases/",
            "ADDRESS_PARAMETER": self._address.parameter_name,
            **({"KMS_KEY": workspace.output_key} if workspace.output_key else {}),
        }
        return RuntimeFunction(
            self,
            "Steps",
            module="training.runtime.steps",
            calls=("s3", "sagemaker.api", "ssm"),
            moves_archives=True,
            environment=environment,
            permissions=self._function_permissions(jobs),
        )

    def _function_permissions(self, jobs: Jobs) -> list[Permission]:
        workspace, stack_state = self._workspace, self._workspace.stack_state
        assets = filter(None, [*(item.source for item in workspace.staged), self._packed])
        runs = workspace.runs_in(workspace.output)
        return [
            *(describe_jobs(stack_state, kind, workspace.name) for kind in jobs),
            *(Permission(("s3:GetObject",), (asset.objects_arn(stack_state.partition),)) for asset in assets),
            *runs.allow(stack_state.partition, "s3:GetObject", *(WRITE_OBJECTS if workspace.staged else ())),
            *workspace.own.allow(stack_state.partition, "s3:GetObject", *WRITE_OBJECTS),
            *use_key(workspace.kms_key),
            self._address.access(self),
        ]

    def _define_run(self, jobs: Jobs) -> None:
        workspace, function_arn = self._workspace, self.function.function_arn
        run = RunDefinition(workspace, function_arn, function_sleeps=rules_of(self).network is not None)
        permissions = [Permission(("lambda:InvokeFunction",), (function_arn,))]
        for kind in jobs:
            permissions += run_jobs(workspace.stack_state, kind, workspace.name, self.role.role_arn)
        handlers_uri = self._packed.uri if self._packed else None
        self._runs.define(run.states(jobs, self._options["gate"], handlers_uri), permissions)

    def _follow(self, key: kms.IKey | None, write_jobs: Callable[[], Jobs]) -> None:
        """Write the run again, under rules that came after the pipeline."""
        workspace = self._workspace
        if key and self.bucket and not workspace.kms_key:
            workspace.kms_key = key
            workspace.execution.allow(use_key(key))
            self.function.add_environment("KMS_KEY", key.key_arn)
        self._define_run(jobs := write_jobs())
        self._steps.allow(self._function_permissions(jobs))

    def _let_decrypt(self, model: trained_model.TrainedModel) -> None:
        """The model, and any function that copies it, find the bucket by an address that names no key."""
        if key_arn := self._workspace.output_key:
            decrypt = [Permission(("kms:Decrypt",), (key_arn,))]
            grant(model.role, decrypt)
            for child in model.node.children:
                if isinstance(child, RuntimeFunction):
                    child.allow(decrypt)

    def _create_listing(self) -> ssm.CfnParameter:
        """Tell the `steadyserve` command where this pipeline's parts are."""
        listing = {
            "version": LISTING_VERSION,
            "state_machine": self.state_machine.state_machine_arn,
            "function": self.function.function_arn,
        }
        return ssm.CfnParameter(
            self,
            "Listing",
            name=f"{PIPELINE_LISTINGS}{self.pipeline_name}",
            type="String",
            value=self._workspace.stack_state.stack.to_json_string(listing),
        )


def _name_of(pipeline: Construct, name: str | None) -> str:
    """In lower case, since IAM sees jobs' names that way."""
    if name is None:
        stack_name = top_stack(pipeline).stack_name
        identity = f"{'' if is_token(stack_name) else stack_name} {pipeline.node.path}"
        start = re.sub(r"[^a-z0-9]+", "-", pipeline.node.path.lower())[-(_MAX_NAME_LENGTH - 9) :].strip("-")
        return f"{start or 'pipeline'}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", str(name)) or len(name) > _MAX_NAME_LENGTH:
        raise ValueError(
            f"pipeline_name is {name!r}; use up to {_MAX_NAME_LENGTH} lower-case letters, digits and inner hyphens, "
            "and no token, since a template's parameters need the name as text"
        )
    return name


def _handlers_of(scope: Construct, entry_point: StrPath | None, source_dir: StrPath | None) -> Handlers | None:
    try:
        return Handlers.of(scope, HANDLERS, entry_point, source_dir)
    except ValueError as error:
        raise ValueError(re.sub(r"\b(?=entry_point |source_dir )", "inference_", str(error))) from error
