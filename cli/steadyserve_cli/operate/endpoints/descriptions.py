"""Reads an endpoint's variants and components from SageMaker."""

from dataclasses import replace

from boto3 import Session
from botocore.exceptions import ClientError

from steadyserve_cli.operate.account import Account, Json, ignoring, is_throttled
from steadyserve_cli.operate.model.parts import Container, Endpoint, EndpointError, Part, Pool
from steadyserve_control.aws.sagemaker import component_counts, is_missing, variant_counts
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.model_servers import GpuUse, gpu_use


def list_endpoints(session: Session) -> list[Json]:
    """Return the region's endpoints by name, as SageMaker's `ListEndpoints` gives them."""
    found = Account(session).every("sagemaker", "list_endpoints", "Endpoints")
    return sorted(found, key=lambda summary: summary["EndpointName"].lower())


def endpoint_name(name_or_arn: str) -> str:
    """A template's `Ref` to an endpoint is its ARN, so that is what stacks often output."""
    return name_or_arn.rpartition(":endpoint/")[2]


def read_endpoint(account: Account, name: str, component: str | None = None, *, components: bool = True) -> Endpoint:
    """Return the endpoint without its autoscaling. Naming a component saves describing the others."""
    description = _describe(account, name)
    config: Json | None = {}
    if "EndpointConfigName" in description:
        with account.optional("the endpoint's config", only_if_denied=True):
            config = _read_config(account, description["EndpointConfigName"])
    queue = description.get("AsyncInferenceConfig") or (config or {}).get("AsyncInferenceConfig")
    parts = _variants(description, config or {}, is_async=bool(queue))
    if components and any(part.kind is Kind.HOST for part in parts):
        parts += _components(account, description["EndpointName"], component)
    elif components and not config and any(part.kind is Kind.REAL_TIME for part in parts):
        # Without the config, only the components themselves show which variants host them.
        try:
            hosted = _components(account, description["EndpointName"], component)
        except ClientError as error:
            if is_throttled(error):  # A wait must look again, not settle without them.
                raise
            account.note_unread("the inference components", error)
        else:
            hosts = {each.host for each in hosted}
            parts = [replace(part, kind=Kind.HOST) if part.name in hosts else part for part in parts] + hosted
    return Endpoint(
        name=description["EndpointName"],
        arn=description["EndpointArn"],
        status=description["EndpointStatus"],
        modified=description["LastModifiedTime"],
        parts=parts,
        created=description["CreationTime"],
        config=description.get("EndpointConfigName"),
        config_missing=config is None,
        pending_config=description.get("PendingDeploymentSummary", {}).get("EndpointConfigName"),
        failure_reason=description.get("FailureReason") or None,
        async_output=queue["OutputConfig"] if queue else None,
    )


def read_tags(account: Account, endpoint: Endpoint) -> dict[str, str]:
    tags = account.every("sagemaker", "list_tags", "Tags", ResourceArn=endpoint.arn)
    return {tag["Key"]: tag["Value"] for tag in tags}


def _describe(account: Account, name: str) -> Json:
    region = account.session.region_name
    if name.startswith("arn:") and region and f":{region}:" not in name:
        raise ValueError(f"{name} is not in {region}; pass its region with --region")
    with ignoring(is_missing):
        return dict(account.client("sagemaker").describe_endpoint(EndpointName=endpoint_name(name)))
    raise EndpointError(
        f"there is no endpoint {endpoint_name(name)!r} in {region}; "
        "check --region and --profile, or list the endpoints with `steadyserve status`"
    )


def _read_config(account: Account, name: str) -> Json | None:
    """An endpoint outlives its config, which tools delete after an update that they took for a success."""
    with ignoring(is_missing):
        return dict(account.client("sagemaker").describe_endpoint_config(EndpointConfigName=name))
    return None


def _variants(description: Json, config: Json, *, is_async: bool) -> list[Part]:
    parts = []
    for key in ("ProductionVariants", "ShadowProductionVariants"):
        live = {variant["VariantName"]: variant for variant in description.get(key, [])}
        configured = {variant["VariantName"]: variant for variant in config.get(key, [])}
        # While an endpoint is created, and after that fails, only the config names its variants.
        for name in live or configured:
            summary, settings = live.get(name, {}), configured.get(name, {})
            kind = _kind(summary, settings, is_async=is_async)
            parts.append(_variant(description, name, kind, summary, settings, shadow=key.startswith("Shadow")))
    return parts


def _kind(summary: Json, settings: Json, *, is_async: bool) -> Kind:
    if "CurrentServerlessConfig" in summary or "ServerlessConfig" in settings:
        return Kind.SERVERLESS
    if is_async:
        return Kind.ASYNC
    has_model = "ModelName" in settings or any(pool.model for pool in pools_of(settings))
    return Kind.HOST if settings and not has_model else Kind.REAL_TIME


def pools_of(settings: Json, summary: Json | None = None) -> list[Pool]:
    """Return a variant's instance pools from its config, first choice first, with any counts from its summary."""
    counts = {
        each["InstanceType"]: each.get("CurrentInstanceCount") for each in (summary or {}).get("InstancePools", [])
    }
    configured = sorted(settings.get("InstancePools", []), key=lambda pool: int(pool["Priority"]))
    models = {pool["InstanceType"]: pool.get("ModelNameOverride") for pool in configured}
    return [Pool(name, counts.get(name, 0 if counts else None), models.get(name)) for name in models | counts]


def _variant(description: Json, name: str, kind: Kind, summary: Json, settings: Json, *, shadow: bool) -> Part:
    serverless = summary.get("CurrentServerlessConfig") or settings.get("ServerlessConfig", {})
    current, desired = variant_counts(summary)
    initial = settings.get("ServerlessConfig", {}).get("ProvisionedConcurrency", settings.get("InitialInstanceCount"))
    pools = pools_of(settings, summary)
    managed = summary.get("ManagedInstanceScaling") or settings.get("ManagedInstanceScaling", {})
    bounds = (managed.get("MinInstanceCount"), managed.get("MaxInstanceCount"))
    return Part(
        endpoint=description["EndpointName"],
        name=name,
        kind=kind,
        resource_id=kind.resource_id(description["EndpointName"], name),
        status=description["EndpointStatus"],
        current=current,
        desired=desired,
        initial=initial,
        instance_type=pools[0].instance_type if pools else settings.get("InstanceType"),
        pools=pools,
        containers=[_deployed(image) for image in summary.get("DeployedImages", [])],
        model=settings.get("ModelName"),
        weight=summary.get("CurrentWeight"),
        shadow=shadow,
        max_concurrency=serverless.get("MaxConcurrency"),
        memory_mb=serverless.get("MemorySizeInMB"),
        managed_instances=bounds if managed.get("Status") == "ENABLED" else None,
    )


def _components(account: Account, endpoint: str, only: str | None) -> list[Part]:
    listed = account.every("sagemaker", "list_inference_components", "InferenceComponents", EndpointNameEquals=endpoint)
    names = sorted(summary["InferenceComponentName"] for summary in listed)
    parts = []
    for name in [only] if only in names else names:
        with ignoring(is_missing):  # It may have been deleted since it was listed.
            description = account.client("sagemaker").describe_inference_component(InferenceComponentName=name)
            parts.append(_component(endpoint, description))
    return parts


def _component(endpoint: str, description: Json) -> Part:
    name, specifications = description["InferenceComponentName"], _specifications(description)
    first = next(iter(specifications.values()))
    base = first.get("BaseInferenceComponentName")
    current, desired = (None, None) if base else component_counts(description)  # An adapter has no copies of its own.
    placed = _placed_copies(description)
    gpus = {key: count for key, each in specifications.items() if (count := _reserved_gpus(each))}
    own = [each["Container"] for each in specifications.values() if "Container" in each]
    return Part(
        endpoint=endpoint,
        name=name,
        kind=Kind.ADAPTER if base else Kind.COMPONENT,
        resource_id=Kind.COMPONENT.resource_id(endpoint, name),
        status=description.get("InferenceComponentStatus", "InService"),
        current=current,
        desired=desired,
        modified=description.get("LastModifiedTime"),
        failure_reason=description.get("FailureReason") or None,
        model=first.get("ModelName"),
        host=description.get("VariantName"),
        pools=[
            Pool(key, placed.get(key), each.get("ModelName"))
            for key, each in specifications.items()
            if key and not base
        ],
        base=base,
        containers=list(
            dict.fromkeys(_deployed(each.get("DeployedImage", {}), each.get("ArtifactUrl")) for each in own)
        ),
        reserved_gpus=gpus,
        gpu_use={key: use for key, count in gpus.items() if (use := _gpu_use(specifications[key], count))},
    )


def _specifications(description: Json) -> dict[str, Json]:
    """Return a component's specification for each instance pool, or under `""` if it has no pools."""
    shared: Json = description.get("Specification", {})
    per_type = {each.get("InstanceType", ""): each for each in description.get("Specifications", [])}
    return per_type or dict.fromkeys(_placed_copies(description) or [""], shared)


def _placed_copies(description: Json) -> dict[str, int]:
    placements = description.get("RuntimeConfig", {}).get("PlacementStatus", [])
    return {each["InstanceType"]: each["CurrentCopyCount"] for each in placements}


def _reserved_gpus(specification: Json) -> int:
    return int(specification.get("ComputeResourceRequirements", {}).get("NumberOfAcceleratorDevicesRequired", 0))


def _gpu_use(specification: Json, gpus: int) -> GpuUse | None:
    """For a component that holds its container itself, instead of naming a model."""
    container = {} if "ModelName" in specification else specification.get("Container", {})
    image = container.get("DeployedImage", {}).get("SpecifiedImage")
    return gpu_use(image, container.get("Environment", {}), gpus) if image else None


def _deployed(image: Json, model_data: str | None = None) -> Container:
    return Container(image.get("SpecifiedImage"), image.get("ResolvedImage", "").partition("@")[2] or None, model_data)
