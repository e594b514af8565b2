"""Language models, on AWS's vLLM image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from aws_cdk import SecretValue
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from steadyserve.checks import check_type, warn
from steadyserve.models.artifacts.upload import LocalModel, json_object
from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.containers import Staged
from steadyserve.models.frameworks import framework
from steadyserve.models.frameworks.hub import Hub, HubSource
from steadyserve.models.frameworks.pretrained import CONFIG, check_pretrained, warn_without_tokenizer
from steadyserve.models.handlers import REQUIREMENTS, Contract, Handlers, StrPath
from steadyserve.models.hosting import Definition, Host
from steadyserve.models.images.host_images import BEFORE_TURING
from steadyserve.models.language.engine_options import as_variables, is_on, value_of, variable
from steadyserve.models.language.launch import plan_launch
from steadyserve.options import explain_keywords


def _check_language_model(model: LocalModel, variables: framework.Variables) -> None:
    in_mistrals_format = "params.json" in model.files and model.at_root(".safetensors")
    if value_of(variables, "model") == framework.MODEL_FOLDER and not in_mistrals_format:
        check_pretrained(model)
        if not value_of(variables, "tokenizer"):
            warn_without_tokenizer(model)


# The image runs one file by its path, so that file must put its neighbours within reach.
_HANDLERS = Contract(
    script="steadyserve_handlers.py",
    entry_point="model.py",
    functions=("custom_sagemaker_invocation_handler", "custom_sagemaker_ping_handler"),
    prelude="import os\nimport sys\n\nsys.path.append(os.path.dirname(os.path.abspath(__file__)))",
)
_VLLM = framework.Framework(
    images="vllm-server",
    server="vllm",
    check_loadable=_check_language_model,
    contract=_HANDLERS,
    with_handlers={"CUSTOM_SCRIPT_FILENAME": _HANDLERS.path},
    hub=Hub(variable("model"), variable("revision"), "HF_TOKEN", own_files=framework.MODEL_FOLDER),
    own_cuda=13,
    unfit_families=BEFORE_TURING,
)


@dataclass(frozen=True, kw_only=True)
class _VllmContainer(framework.FrameworkContainer):
    config: Mapping[str, Any] | None

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        definition = super().define(scope, host, data)
        environment, adapters = dict(definition.environment), is_on(definition.environment, "enable_lora")
        if adapters:  # Without it, the server has no route through which SageMaker can load one.
            environment.setdefault("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "true")
        config = self.config if self.config is not None or data.local is None else data.local.json(CONFIG)
        launch = plan_launch(host, config, environment, from_hub=self.model_data is None)
        for objection in launch.objections:
            if objection.certain:
                raise ValueError(f"{scope.node.path}: {objection.message}")
            warn(scope, "mayNotFit", objection.message)
        if launch.tensor_parallel_size:
            environment.setdefault(variable("tensor_parallel_size"), str(launch.tensor_parallel_size))
        needs = replace(
            definition.needs,
            download_timeout_s=launch.download_timeout_s,
            startup_timeout_s=launch.startup_timeout_s,
            least_busy=not host.asynchronous,
            streams=not host.asynchronous,
            serves_adapters=adapters,
        )
        return replace(definition, environment=environment, needs=needs, flavour=f"Gpus{launch.tensor_parallel_size}")

    def _handler_variables(self, handlers: Handlers | None) -> framework.Variables:
        variables = dict(super()._handler_variables(handlers))
        if handlers and handlers.requirements:  # By itself, the image looks for that file at the model's top.
            variables["STANDARD_PIP_ARGS"] = f"-r {framework.MODEL_FOLDER}/{REQUIREMENTS}"
        return variables


def _read_config(config: StrPath) -> dict[str, Any]:
    check_type("config", config, str | PathLike, f"the path of a local copy of the model's {CONFIG}")
    path = Path(config).expanduser()
    path = path / CONFIG if path.is_dir() else path
    if not path.is_file():
        raise ValueError(
            f"config is {str(config)!r}, which does not exist; give a local copy of the model's {CONFIG} "
            f"(a relative path starts at {Path.cwd()})"
        )
    return json_object(f"config {str(path)!r}", path.read_bytes())


class VllmModel(BaseModel):
    """A language model behind vLLM's OpenAI-style server, such as with `framework_version="2.6"`.

    The host image, the time-outs, the routing and the tensor parallel size follow from the endpoint's GPUs.

    Args:
        model_data: An S3 prefix that ends in `/`, an S3 URI of a `.tar.gz`, or a local folder or tar archive.
        model_id: Instead, a model on the Hugging Face Hub, which each container downloads when it starts.
        revision: Its commit, so that all instances serve the same weights. By default the newest.
        hub_token: For a gated model, as `SecretValue.secrets_manager(name)`.
        config: A local copy of the model's `config.json`, with which synthesis checks that the model fits.
        engine_options: vLLM's flags, such as `{"max_model_len": 8192, "enable_lora": True}`.
        framework_version: The version of AWS's image, which is not that of vLLM.
        image_uri: An image to use instead.
        entry_point: A script that replaces `/invocations` or `/ping`, for model-hosting-container-standards.
        source_dir: The folder of that script, which by default is `model.py`.
        environment: Variables for the container.
        kms_key: The key that `model_data` is encrypted with in S3.

    `BaseModel` has `model_name`, `role`, `vpc`, `vpc_subnets`, `security_groups`, `network_isolation` and `tags`.
    """

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model_data: StrPath | None = None,
        model_id: str | None = None,
        revision: str | None = None,
        hub_token: SecretValue | None = None,
        config: StrPath | None = None,
        engine_options: Mapping[str, object] | None = None,
        framework_version: str | None = None,
        image_uri: str | None = None,
        entry_point: StrPath | None = None,
        source_dir: StrPath | None = None,
        environment: Mapping[str, str] | None = None,
        kms_key: kms.IKey | None = None,
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        container = _VllmContainer(
            framework=_VLLM,
            model_data=model_data,
            hub_source=HubSource(model_id, revision, hub_token),
            config=None if config is None else _read_config(config),
            settings={name: ("engine_options", value) for name, value in as_variables(engine_options or {}).items()},
            framework_version=framework_version,
            image_uri=image_uri,
            entry_point=entry_point,
            source_dir=source_dir,
            environment=environment or {},
            kms_key=kms_key,
        )
        super().__init__(scope, id, [container], **model_options(locals()))
