"""Training in script mode, as one `CreateTrainingJob` request for each instance type."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from steadyserve.checks import seconds_of, seconds_or, warn
from steadyserve.instances import resolve_instance
from steadyserve.models.environment import job_environment
from steadyserve.models.execution_role import write_logs
from steadyserve.models.handlers import StrPath
from steadyserve.s3_location import is_remote
from steadyserve.training import hyperparameters
from steadyserve.training.channels import channels_of, check_channel_names
from steadyserve.training.distribution import Distribution
from steadyserve.training.expressions import Expression
from steadyserve.training.metrics import metric_definitions_of
from steadyserve.training.options import TrainingOptions
from steadyserve.training.workspace import DEFAULT_MAX_RUN_S, MAX_VOLUME_GB, Workspace, folder_of
from steadyserve_control.spec.checks import check_number, check_order, is_token

MAX_INSTANCE_TYPES = 9  # A job's name ends in one digit.
_MAX_CHANNELS = 20
_MAX_ENVIRONMENT_LENGTH = 512
_MAX_RUN_S = 28 * 24 * 3600
_MODEL_FOLDER = "/opt/ml/model"


def training_requests(
    workspace: Workspace, entry_point: StrPath, instance_type: str | Sequence[str], options: TrainingOptions
) -> list[dict[str, Any]]:
    """The requests to try, in order."""
    instances = [resolve_instance(workspace.scope, name, use="training") for name in _type_names(instance_type)]
    check_number("instance_count", options["instance_count"], at_least=1, whole=True)
    check_number("volume_size_gb", options["volume_size_gb"], at_least=1, at_most=MAX_VOLUME_GB, whole=True)
    workspace.execution.allow([write_logs(workspace.stack_state, "/aws/sagemaker/TrainingJobs")])
    images = [workspace.image(instance) for instance in instances]
    metrics = metric_definitions_of(options["metric_definitions"] or {}, options["gate"])
    shared = {
        "RoleArn": workspace.execution.arn,
        "StoppingCondition": _stopping_condition(options),
        "EnableManagedSpotTraining": options["use_spot_instances"] or None,
        "RetryStrategy": _retry_strategy(options),
        "CheckpointConfig": _checkpoints(workspace, options),
        "Environment": job_environment(options["environment"], _MAX_ENVIRONMENT_LENGTH),
        "ProfilerConfig": _profiler(workspace, options),
        "OutputDataConfig": {"S3OutputPath": workspace.output.uri, "KmsKeyId": workspace.output_key},
        "VpcConfig": workspace.vpc_config,
        "Tags": workspace.tags,
    }
    settings = _script_settings(workspace, entry_point, options)
    channels = _channels(workspace, options)
    return [
        {
            "TrainingJobName": (name := workspace.job_name(str(attempt))),
            "AlgorithmSpecification": {
                "TrainingImage": image,
                "TrainingInputMode": "File",
                "MetricDefinitions": metrics,
                "EnableSageMakerMetricsTimeSeries": True,
            },
            "ResourceConfig": workspace.cluster(instance, options["instance_count"], options["volume_size_gb"]),
            "HyperParameters": hyperparameters.encode({**settings, "sagemaker_job_name": name}),
            "InputDataConfig": channels,
            **shared,
        }
        for attempt, (instance, image) in enumerate(zip(instances, images, strict=True), 1)
    ]


def _type_names(instance_type: str | Sequence[str]) -> Sequence[str]:
    names = instance_type if isinstance(instance_type, list | tuple) else [instance_type]
    if not 1 <= len(names) <= MAX_INSTANCE_TYPES or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f"instance_type is {instance_type!r}; give a type such as 'ml.m5.xlarge', "
            f"or a list of 1 to {MAX_INSTANCE_TYPES} to try in order"
        )
    return [str(name) for name in names]


def _script_settings(workspace: Workspace, entry_point: StrPath, options: TrainingOptions) -> dict[str, object]:
    """The user's hyperparameters, and those that tell the toolkit what to run and how."""
    script = workspace.script(entry_point, options["source_dir"], options["environment"])
    settings = dict(options["hyperparameters"] or {})
    hyperparameters.check_names(settings)
    distribution = _distribution(workspace, options)
    model_dir = _model_dir(workspace, options, distribution)
    # A bucket's name is safe whatever it turns out to be; any other token may not be.
    plain_model_dir = workspace.output.uri if isinstance(model_dir, Expression) else model_dir or "/"
    plain_model_dir = re.sub(r"^s3://[^/]+", "", plain_model_dir)
    if not all(map(hyperparameters.survives_a_shell, [*settings.values(), plain_model_dir or "/"])):
        script, launcher_settings = hyperparameters.with_launcher(script)
        settings |= launcher_settings
    if model_dir:
        settings["model_dir"] = model_dir
    return {
        **settings,
        **(distribution.hyperparameters if distribution else {}),
        "sagemaker_program": script.name,
        "sagemaker_submit_directory": workspace.code(script, "source"),
        "sagemaker_region": workspace.stack_state.region,
        "sagemaker_container_log_level": logging.INFO,
    }


def _distribution(workspace: Workspace, options: TrainingOptions) -> Distribution | None:
    distribution, count = options["distribution"], options["instance_count"]
    if distribution is not None and not isinstance(distribution, Distribution):
        raise ValueError(
            f"distribution is {distribution!r}, but a job has exactly one strategy; "
            "give Distribution.parameter_server(), Distribution.mpi() or Distribution.multi_worker_mirrored()"
        )
    if distribution is None and not is_token(count) and count > 1:
        warn(
            workspace.scope,
            "noDistribution",
            f"instance_count is {count} with no distribution, so each instance runs the whole script by itself",
        )
    return distribution


def _model_dir(
    workspace: Workspace, options: TrainingOptions, distribution: Distribution | None
) -> str | Expression | None:
    model_dir = options["model_dir"]
    if model_dir is False:
        return None
    if model_dir is None:
        return workspace.in_run("model") if distribution and distribution.needs_shared_model_dir else _MODEL_FOLDER
    if is_remote(model_dir):
        workspace.allow_writing(folder_of("model_dir", model_dir))
    elif not isinstance(model_dir, str) or not model_dir.startswith("/"):
        raise ValueError(f"model_dir is {model_dir!r}; give a path in the container, an S3 URI, or False")
    return model_dir


def _channels(workspace: Workspace, options: TrainingOptions) -> list[dict[str, Any]] | None:
    given, processing = channels_of(options["inputs"]), options["processing"]
    processed = processing.channels(workspace) if processing else {}
    argument = "inputs (with the outputs of processing)" if processing else "inputs"
    check_channel_names(argument, [*given, *processed], _MAX_CHANNELS)
    channels = [
        {
            **_channel(name, each.locate(workspace, f"inputs[{name!r}]", f"input/{name}"), each.distribution_type),
            "ContentType": each.content_type,
            "InputMode": each.input_mode,
        }
        for name, each in given.items()
    ]
    return [*channels, *(_channel(name, uri, "FullyReplicated") for name, uri in processed.items())] or None


def _channel(name: str, uri: str | Expression, distribution_type: str) -> dict[str, Any]:
    source = {"S3DataType": "S3Prefix", "S3Uri": uri, "S3DataDistributionType": distribution_type}
    return {"ChannelName": name, "DataSource": {"S3DataSource": source}}


def _stopping_condition(options: TrainingOptions) -> dict[str, float]:
    max_run = seconds_or(DEFAULT_MAX_RUN_S, "max_run", options["max_run"], 1, _MAX_RUN_S)
    condition = {"MaxRuntimeInSeconds": max_run}
    if (max_pending := options["max_pending"]) is not None:
        condition["MaxPendingTimeInSeconds"] = seconds_of("max_pending", max_pending, 1800, _MAX_RUN_S)
    max_wait = options["max_wait"]
    if not options["use_spot_instances"]:
        if max_wait is not None:
            raise ValueError("max_wait is given, but only spot jobs wait; set use_spot_instances=True, or leave it out")
        return condition
    if max_wait is None and is_token(max_run):
        raise ValueError("max_run is a token, so max_wait cannot be worked out from it; give max_wait too")
    wait = seconds_or(min(2 * max_run, _MAX_RUN_S), "max_wait", max_wait, 1)
    check_order("max_run in seconds", max_run, "max_wait", wait)
    return {**condition, "MaxWaitTimeInSeconds": wait}


def _retry_strategy(options: TrainingOptions) -> dict[str, int] | None:
    attempts = options["max_retry_attempts"]
    if attempts is not None:
        check_number("max_retry_attempts", attempts, at_least=0, at_most=30, whole=True)
    return {"MaximumRetryAttempts": attempts} if attempts else None


def _checkpoints(workspace: Workspace, options: TrainingOptions) -> dict[str, Any] | None:
    uri, path = options["checkpoint_s3_uri"], options["checkpoint_local_path"]
    if path is not None and not is_token(path) and not (isinstance(path, str) and path.startswith("/")):
        raise ValueError(
            f"checkpoint_local_path is {path!r}; give a path in the container, such as '/opt/ml/checkpoints'"
        )
    if uri is None:
        if options["share_checkpoints"]:
            raise ValueError("share_checkpoints is set, but checkpoint_s3_uri is not; give the prefix that runs share")
        wanted = path is not None or options["use_spot_instances"]
        return {"S3Uri": workspace.in_run("checkpoints"), "LocalPath": path} if wanted else None
    folder = folder_of("checkpoint_s3_uri", uri)
    if options["share_checkpoints"]:
        workspace.allow_writing(folder)
        return {"S3Uri": uri, "LocalPath": path}
    # SageMaker restores whatever lies under the prefix, so a shared one would resume the last run's finished model.
    workspace.add_folder("checkpoints", folder)
    return {"S3Uri": workspace.in_run("checkpoints", "checkpoints"), "LocalPath": path}


def _profiler(workspace: Workspace, options: TrainingOptions) -> dict[str, Any] | None:
    """Nothing by default: some regions refuse any `ProfilerConfig`."""
    disable = options["disable_profiler"]
    if disable is None:
        return None
    return {"DisableProfiler": True} if disable else {"S3OutputPath": workspace.output.uri}
