"""Transformers pipelines, on AWS's huggingface-pytorch-inference image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from aws_cdk import SecretValue
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.models.artifacts.upload import LocalModel
from steadyserve.models.base import BaseModel, model_options
from steadyserve.models.frameworks import framework
from steadyserve.models.frameworks.hub import Hub, HubSource
from steadyserve.models.frameworks.pretrained import check_pretrained
from steadyserve.models.handlers import StrPath, toolkit_contract
from steadyserve.options import explain_keywords

# The toolkit finds the task of an architecture whose name ends in one of these.
ARCHITECTURES_WITH_A_TASK = (
    *("ForQuestionAnswering", "ForTokenClassification", "ForSequenceClassification", "ForMultipleChoice"),
    *("ForMaskedLM", "ForCausalLM", "ForConditionalGeneration", "MTModel", "EncoderDecoderModel"),
    *("GPT2LMHeadModel", "T5WithLMHeadModel"),
)


def _check_pipeline(model: LocalModel, variables: framework.Variables) -> None:
    if "model_index.json" in model.files:  # A diffusion pipeline, whose parts lie in subfolders.
        return
    architectures = check_pretrained(model).get("architectures")
    if "HF_TASK" in variables:
        return
    fix = "give task, such as 'feature-extraction'"
    if not architectures or not isinstance(architectures, list):
        warn(model.scope, "noTask", f"The image finds the task by the architecture, which {model.source} lacks; {fix}")
    elif not str(architectures[0]).endswith(ARCHITECTURES_WITH_A_TASK):
        raise ValueError(f"{model.source} is a {architectures[0]}, for which the image knows no task; {fix}")


_HUGGING_FACE = framework.Framework(
    images="huggingface",
    server="huggingface-pytorch-inference",
    check_loadable=_check_pipeline,
    contract=toolkit_contract(needs_model_fn=False),
    with_handlers=framework.SCRIPT_MODE,
    hub=Hub("HF_MODEL_ID", "HF_MODEL_REVISION", "HF_API_TOKEN"),
    when_async={
        "SAGEMAKER_MODEL_SERVER_TIMEOUT": framework.LONGEST_REQUEST_S,
        "MMS_MAX_REQUEST_SIZE": framework.LARGEST_REQUEST_BYTES,
        "MMS_MAX_RESPONSE_SIZE": framework.LARGEST_REQUEST_BYTES,
    },
    when_serverless=framework.ONE_WORKER,
)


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
        container = framework.FrameworkContainer(
            framework=_HUGGING_FACE,
            model_data=model_data,
            hub_source=HubSource(model_id, revision, hub_token),
            settings={} if task is None else {"HF_TASK": ("task", task)},
            framework_version=framework_version,
            image_uri=image_uri,
            entry_point=entry_point,
            source_dir=source_dir,
            environment=environment or {},
            kms_key=kms_key,
            multi_model=multi_model,
        )
        super().__init__(scope, id, [container], **model_options(locals()))
