"""Language models, on AWS's vLLM image."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike

from aws_cdk import Annotations, SecretValue
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import check_type, raise_or_warn, warn
from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.containers import Staged, container_of
from steadyserve.models.frameworks.framework import MODEL_FOLDER, Framework, FrameworkContainer, Variables, Version
from steadyserve.models.frameworks.hub import Hub, HubSource
from steadyserve.models.frameworks.pretrained import check_pretrained
from steadyserve.models.handlers import REQUIREMENTS, Contract, Handlers, StrPath
from steadyserve.models.hosting import Definition, Host
from steadyserve.models.images.host_images import BEFORE_TURING
from steadyserve.models.language.adapters import RANKS
from steadyserve.models.language.engine_options import as_variables, options_in, variable
from steadyserve.models.language.launch import gpus_on_offer, timeouts
from steadyserve.options import explain_keywords
from steadyserve.services import ec2, kms
from steadyserve_control.spec.checks import check_choice
from steadyserve_control.spec.language.checkpoint import Checkpoint, files_at, loads_mistrals_format
from steadyserve_control.spec.language.options import is_on, number_of
from steadyserve_control.spec.language.plan import Gpus, length_objection, objections_anywhere, plan
from steadyserve_control.spec.model_files import Files
from steadyserve_control.spec.signals import Objection
from steadyserve_control.spec.weights import CONFIG

_TOKENIZER = re.compile(r"(tokenizer|tekken|vocab)\.(json|model|txt)|\.tiktoken")


def _check_language_model(model: LocalModel, variables: Variables, version: Version | None) -> None:
    options = options_in(variables)
    if options.get("model") == MODEL_FOLDER:
        check_pretrained(model, mistrals=loads_mistrals_format(model.files, options))
        if "tokenizer" not in options and not any(map(_TOKENIZER.search, model.at_root())):
            warn(
                model.scope, "noTokenizer", f"{model.source} seems to hold no tokenizer; save that into the same folder"
            )


# The image runs one file by its path, so that file must put its neighbours within reach.
_HANDLERS = Contract(
    script="steadyserve_handlers.py",
    entry_point="model.py",
    functions=("custom_sagemaker_invocation_handler", "custom_sagemaker_ping_handler"),
    prelude="import os\nimport sys\n\nsys.path.append(os.path.dirname(os.path.abspath(__file__)))",
)
_VLLM = Framework(
    images="vllm-server",
    server="vllm",
    check_loadable=_check_language_model,
    contract=_HANDLERS,
    with_handlers={"CUSTOM_SCRIPT_FILENAME": _HANDLERS.path},
    hub=Hub(variable("model"), variable("revision"), "HF_TOKEN", own_files=MODEL_FOLDER),
    own_cuda=13,
    unfit_families=BEFORE_TURING,
)


@dataclass(frozen=True, kw_only=True)
class _VllmContainer(FrameworkContainer):
    config: Files
    engine_options: Mapping[str, object] | None

    @property
    def settings(self) -> Mapping[str, tuple[str, str]]:
        flags = as_variables(self.engine_options or {})
        return {**super().settings, **{name: ("engine_options", value) for name, value in flags.items()}}

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        definition = super().define(scope, host, data)
        environment, options = dict(definition.environment), options_in(definition.environment)
        if adapters := is_on(options, "enable_lora"):  # Without it, SageMaker has no route through which to load one.
            environment.setdefault("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "true")
        needs = replace(
            definition.needs, least_busy=not host.asynchronous, streams=not host.asynchronous, serves_adapters=adapters
        )
        size = 0
        if host.instance:
            gpus = Gpus(host.instance.name, host.visible_gpus, host.instance.gpu_memory_mib)
            launch = plan(self._checkpoint(data.local), options, gpus, gpus_on_offer())
            # The endpoint warns of idle GPUs, so it is told why they are.
            idle = next((each for each in launch.objections if each.code == "idleGpus"), None)
            _report(scope, (each for each in launch.objections if each is not idle))
            if launch.note:
                Annotations.of(scope).add_info(launch.note)
            if size := launch.tensor_parallel_size:
                environment.setdefault(variable("tensor_parallel_size"), str(size))
            download_s, startup_s = timeouts(launch.weight_bytes, gpus, from_hub=self.model_data is None)
            needs = replace(needs, download_timeout_s=download_s, startup_timeout_s=startup_s)
            needs = replace(needs, why_gpus_idle=idle.message if idle else None)
        return replace(definition, environment=environment, needs=needs, flavour=f"Gpus{size}")

    def _check_start(self, scope: Construct, model: LocalModel | None, handlers: Handlers | None) -> Variables:
        super()._check_start(scope, model, handlers)
        options = options_in(self._variables)
        if (rank := number_of(options, "max_lora_rank")) is not None:
            check_choice("vLLM's max_lora_rank", int(rank), RANKS)
        if checkpoint := self._checkpoint(model):
            _report(scope, objections_anywhere(checkpoint, options, self._version))
            if "VLLM_ALLOW_LONG_MAX_MODEL_LEN" not in self.environment:
                _report(scope, filter(None, [length_objection(checkpoint, options)]))
        # By itself, the image looks for the requirements at the model's top.
        return {"STANDARD_PIP_ARGS": f"-r {MODEL_FOLDER}/{REQUIREMENTS}"} if handlers and handlers.requirements else {}

    def _checkpoint(self, model: LocalModel | None) -> Checkpoint | None:
        """A `config` stands in for a local model's own, but not for its weights."""
        files = dict(model.files if model else self.config)
        if self.config:
            files[CONFIG] = self.config[CONFIG]
        return Checkpoint.of(model.source if model else "the folder of config", files, options_in(self._variables))


def _report(scope: Construct, objections: Iterable[Objection]) -> None:
    for each in objections:
        raise_or_warn(scope, each._replace(message=f"{scope.node.path}: {each.message}") if each.fatal else each)


class VllmModel(BaseModel):
    """A language model behind vLLM's OpenAI-style server, such as with `framework_version="2.6"`.

    The host image, the time-outs, the routing and the tensor parallel size follow from the endpoint's GPUs.
    The download gets 15 minutes and 20 seconds for each GiB of weights, and the start 15 minutes and 10 seconds for
    each (30 from the Hub), both up to an hour. A setting of your own wins over any of these.

    Args:
        model_data: An S3 prefix that ends in `/`, an S3 URI of a `.tar.gz`, or a local folder or tar archive.
        model_id: Instead, a model on the Hugging Face Hub, which each container downloads when it starts.
        revision: Its commit, so that all instances serve the same weights. By default the newest.
        hub_token: For a gated model, as `SecretValue.secrets_manager(name)`.
        config: A local copy of the model's `config.json`, with which synthesis checks that the model fits.
            Its `model.safetensors.index.json` and `hf_quant_config.json` count too, if they lie beside it.
        engine_options: vLLM's flags, such as `{"max_model_len": 8192, "enable_lora": True}`. `False` sends a
            switch's `--no-` form, and a list or a dict is sent as JSON.
        framework_version: The version of AWS's image, which is not that of vLLM: 2.6 has vLLM 0.30.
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
        check_type("config", config, str | PathLike, f"the path of a local copy of the model's {CONFIG}")
        source = HubSource(model_id, revision, hub_token)
        files = {} if config is None else files_at("config", config)
        container = container_of(_VllmContainer, locals(), framework=_VLLM, hub_source=source, config=files)
        super().__init__(scope, id, [container], **model_options(locals()))
