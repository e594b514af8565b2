"""Transformers pipelines, on AWS's huggingface-pytorch-inference image."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aws_cdk import SecretValue
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import raise_or_warn, warn
from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.containers import Staged, container_of
from steadyserve.models.frameworks.framework import FrameworkContainer, Variables, on_toolkit
from steadyserve.models.frameworks.hub import Hub, HubSource
from steadyserve.models.frameworks.pipeline_tasks import judge_inferred_task, judge_task
from steadyserve.models.frameworks.pretrained import check_pretrained
from steadyserve.models.handlers import Handlers, StrPath
from steadyserve.models.hosting import Definition, Host
from steadyserve.options import explain_keywords
from steadyserve.services import ec2, kms
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.signals import Objection

# The GPU builds that Hugging Face reports as unable to import torch.
_BROKEN_ON_GPUS = ((4, 48), (5, 5, 3))
_OWN_TRANSFORMERS = re.compile(r"-r|(.*/)?transformers(?![\w-])", re.IGNORECASE)

_HUGGING_FACE = on_toolkit(
    images="huggingface",
    server="huggingface-pytorch-inference",
    hub=Hub("HF_MODEL_ID", "HF_MODEL_REVISION", "HF_API_TOKEN"),
    size_limits=("MMS_MAX_REQUEST_SIZE", "MMS_MAX_RESPONSE_SIZE"),
)


@dataclass(frozen=True, kw_only=True)
class _HuggingFaceContainer(FrameworkContainer):
    task: str | None

    @property
    def settings(self) -> Mapping[str, tuple[str, str]]:
        return super().settings if self.task is None else {**super().settings, "HF_TASK": ("task", self.task)}

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        if host.on_gpu and self._version and _BROKEN_ON_GPUS[0] <= self._version <= _BROKEN_ON_GPUS[1]:
            warn(
                scope,
                "brokenGpuImage",
                "AWS's Hugging Face GPU images from 4.48 to 5.5.3 are reported to fail at `import torch` while /ping "
                "answers, so the endpoint may be in service and fail every request. Use a CPU type, TeiModel, "
                "VllmModel or an image_uri, or send a request after you deploy.",
            )
        return super().define(scope, host, data)

    def _check_start(self, scope: Construct, model: LocalModel | None, handlers: Handlers | None) -> Variables:
        if not self._loads_by_itself(handlers):
            return {}
        replaced = handlers and any(map(_OWN_TRANSFORMERS.match, handlers.requirements))
        version, task = None if replaced else self._version, self._variables.get("HF_TASK")
        if model and "model_index.json" not in model.files:  # A diffusion pipeline's parts lie in subfolders.
            config = check_pretrained(model)
            if task is None:
                raise_or_warn(scope, judge_inferred_task(model.source, config, version))
        if task is not None and not is_token(task) and (fault := judge_task(str(task), version)):
            # Files in S3 may hold a model_fn, and a model's own code may add a pipeline.
            unseen = self.model_data is not None and model is None and handlers is None
            sure = not unseen and "HF_TRUST_REMOTE_CODE" not in self.environment
            raise_or_warn(scope, Objection(sure, "unknownTask", f"task is {task!r}, {fault}"))
        return {}


class HuggingFaceModel(BaseModel):
    """A Transformers pipeline. `framework_version` is that of Transformers, such as `5.5`.

    Args:
        model_data: An S3 prefix that ends in `/`, an S3 URI of a `.tar.gz`, or a local folder or tar archive.
        model_id: Instead, a model on the Hugging Face Hub, which each container downloads when it starts.
        revision: Its commit, so that all instances serve the same weights. By default the newest.
        hub_token: For a gated model, as `SecretValue.secrets_manager(name)`.
        task: The pipeline's task, such as `text-classification`. By default the image goes by the architecture.
        framework_version: With the instance type, it chooses the image.
        image_uri: An image to use instead.
        entry_point: A script with `model_fn`, and `transform_fn` or `input_fn`, `predict_fn` and `output_fn`.
        source_dir: The folder of that script, with its modules and `requirements.txt`.
        environment: Variables for the container.
        kms_key: The key that `model_data` is encrypted with in S3.
        multi_model: Whether `model_data` is an S3 prefix of many archives, each loaded on its first request.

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
        task: str | None = None,
        framework_version: str | None = None,
        image_uri: str | None = None,
        entry_point: StrPath | None = None,
        source_dir: StrPath | None = None,
        environment: Mapping[str, str] | None = None,
        kms_key: kms.IKey | None = None,
        multi_model: bool = False,
        model_name: str | None = None,
        role: iam.IRole | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        network_isolation: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        source = HubSource(model_id, revision, hub_token)
        container = container_of(_HuggingFaceContainer, locals(), framework=_HUGGING_FACE, hub_source=source)
        super().__init__(scope, id, [container], **model_options(locals()))
