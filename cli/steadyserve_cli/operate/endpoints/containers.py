"""Reads what a variant or component runs: its images, its archives, and the GPUs that those work on."""

from dataclasses import replace

from botocore.exceptions import ClientError

from steadyserve_cli.errors import explain
from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.model.parts import Container, Part
from steadyserve_control.aws.sagemaker import is_missing
from steadyserve_control.spec.model_servers import GpuUse, gpu_use


def with_containers(account: Account, part: Part, gpus: int | None = None) -> Part:
    """Return the part with its models' containers. `gpus` stands in for the count of its instance type."""
    models = {pool.instance_type: pool.model or part.model for pool in part.pools} or {
        part.instance_type or "": part.model
    }
    if not any(models.values()):
        return part
    try:
        defined = {model: _definitions(account, model) for model in dict.fromkeys(models.values()) if model}
    except ClientError as error:
        if is_missing(error):
            return replace(part, model_missing=True)
        return _unread(account, part, error)
    digests = {container.image: container.digest for container in part.containers}
    containers = [
        Container(each.get("Image"), digests.get(each.get("Image")), model_data_of(each), each.get("ModelPackageName"))
        for definitions in defined.values()
        for each in definitions
    ]
    if not any(container.image for container in containers):  # A model package names its images only once deployed.
        containers += part.containers
    uses = {}
    for instance_type, model in models.items():
        given = gpus or part.devices("gpus").get(instance_type)
        if model and given and (use := _busiest(defined[model], given)):
            uses[instance_type] = use
    return replace(part, containers=list(dict.fromkeys(containers)), gpu_use=part.gpu_use | uses)


def definitions_of(model: Json) -> list[Json]:
    """Return a model's containers. The API and CloudFormation share the shape."""
    return [model["PrimaryContainer"]] if model.get("PrimaryContainer") else list(model.get("Containers", []))


def model_data_of(definition: Json) -> str | None:
    source = definition.get("ModelDataSource", {}).get("S3DataSource", {})
    found: str | None = definition.get("ModelDataUrl") or definition.get("ArtifactUrl") or source.get("S3Uri")
    return found


def _busiest(definitions: list[Json], gpus: int) -> GpuUse | None:
    uses = [gpu_use(each["Image"], each.get("Environment", {}), gpus) for each in definitions if each.get("Image")]
    return max(uses, key=lambda use: use.count, default=None)


def _definitions(account: Account, model: str) -> list[Json]:
    return definitions_of(account.client("sagemaker").describe_model(ModelName=model))


def _unread(account: Account, part: Part, error: ClientError) -> Part:
    """It counts as a gap only where it could hide a finding."""
    if any(count != 0 and count != 1 for count in part.devices("gpus").values()):
        account.note_unread(f"the model of {part.label}, which tells how many GPUs it uses", error)
    return replace(part, model_unread=explain(error))
