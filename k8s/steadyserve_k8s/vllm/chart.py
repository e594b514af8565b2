"""The chart for vLLM."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from steadyserve_control.spec.checks import Timespan
from steadyserve_control.spec.language.plan import Gpus
from steadyserve_control.spec.model_servers import VLLM, Histogram
from steadyserve_control.spec.pod_queries import SERVER_CONTAINER
from steadyserve_control.spec.signatures import ConstructorSignature
from steadyserve_k8s import checks
from steadyserve_k8s.containers import checked_env, container, ports_and_probes
from steadyserve_k8s.names import chart_name
from steadyserve_k8s.objects import Json
from steadyserve_k8s.resources import Resources
from steadyserve_k8s.serving import ServerPod, ServingChart
from steadyserve_k8s.vllm.launch import arguments, bucket_arguments, checked_flags, fitted
from steadyserve_k8s.vllm.weights import weights_at

_VERSION = (0, 33, 0)
_TAG = f"v{'.'.join(map(str, _VERSION))}"
GPU_IMAGE, CPU_IMAGE = f"vllm/vllm-openai:{_TAG}", f"vllm/vllm-openai-cpu:{_TAG}"

_DAY_S = 86_400
# Once it drains, vLLM fails new requests while it still looks healthy, so the routes must have moved away before.
_LEAVE_ROUTES_S = 15
_EXIT_S = 25
_IMAGES_USER = {"runAsUser": 2000, "runAsGroup": 0}  # The only one besides root that the image supports.
_SHARED_MEMORY_GIB = 2


class VllmServing(ServingChart):
    """A language model behind vLLM's OpenAI-style server: a Deployment, a Service, an account and a disruption budget.

    Args:
        model_name: What clients call the model.
        model_path: The folder of its ``config.json`` and weights: ``s3://BUCKET/FOLDER``, ``gs://BUCKET/FOLDER``,
            ``pvc://CLAIM/FOLDER`` or ``image:///FOLDER``. Or ``hf://OWNER/MODEL``, on the Hugging Face Hub.
        gpus: NVIDIA GPUs for each pod. The tensor parallel size follows from it. 0 selects the CPU image.
        gpu_memory_gib: The memory of one GPU, as ``nvidia-smi`` shows it. The check that the model fits needs it.
        config: A local copy of the model's ``config.json``, for that check.
            Its ``model.safetensors.index.json`` and ``hf_quant_config.json`` count too, if they lie beside it.
        engine_options: vLLM's flags, such as ``{"max_model_len": 8192, "revision": "0a1b2c3"}``. ``False`` sends a
            switch's ``--no-`` form, a dict is sent as JSON, and a list as one word for each item.
        api_key_secret: A Secret whose key ``token`` callers of ``/v1`` must send. **Other routes stay open.**
        hub_token_secret: A Secret whose key ``token`` opens a gated model on the Hub.
        credentials_secret: A Secret whose keys become variables, such as ``AWS_ACCESS_KEY_ID``, in place of
            workload identity.
        cpu: Cores for each pod, as both request and limit. By default 2, and 1 more for each GPU.
        memory: Includes the shared memory, which may take 2 GiB for each GPU. By default 16 GiB for each GPU.
        load_timeout_s: How long a pod may take to fetch, load and compile the model, before it is restarted.
        drain_s: How long a stopping pod may take to finish its requests. It exits as soon as they are done.
        image: It needs ``vllm`` on its path, with ``--shutdown-timeout`` and ``--custom-histogram-buckets``.

    ``TfServing`` explains the other arguments, and the attributes. There is no ``config_map``.
    """

    __signature__ = ConstructorSignature()

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model_name: str,
        model_path: str,
        gpus: int = 1,
        gpu_memory_gib: float | None = None,
        config: str | os.PathLike[str] | None = None,
        engine_options: Mapping[str, object] | None = None,
        api_key_secret: str | None = None,
        hub_token_secret: str | None = None,
        credentials_secret: str | None = None,
        namespace: str | None = None,
        create_namespace: bool = False,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        replicas: int | None = None,
        cpu: float | str | None = None,
        memory: str | None = None,
        load_timeout_s: int | Timespan = 3600,
        drain_s: int | Timespan = 300,
        service_account_annotations: Mapping[str, str] | None = None,
        service_account_name: str | None = None,
        image: str | None = None,
        image_pull_secrets: Sequence[str] = (),
        node_selector: Mapping[str, str] | None = None,
        tolerations: Sequence[Mapping[str, Any]] = (),
        affinity: Mapping[str, Any] | None = None,
        pod_annotations: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        checks.matching("model_name", model_name, r"\S+", "give a name without spaces, such as 'chat'")
        workers = max(checks.whole_number("gpus", gpus, minimum=0), 1)
        resources = Resources(
            cpu=2 + workers if cpu is None else cpu, memory=f"{16 * workers}Gi" if memory is None else memory, gpus=gpus
        )
        load_timeout_s = checks.whole_seconds("load_timeout_s", load_timeout_s, minimum=1, maximum=_DAY_S)
        drain_s = checks.whole_seconds("drain_s", drain_s, minimum=0, maximum=_DAY_S)
        weights = weights_at(model_path, has_own_image=image is not None)
        variables = {**weights.env, **checked_env(env)}
        flags = fitted(
            {**weights.options, **checked_flags(engine_options)},
            config,
            _gpus(gpus, gpu_memory_gib),
            version=_VERSION if image is None else None,
            any_length="VLLM_ALLOW_LONG_MAX_MODEL_LEN" in variables,
        )
        own_flags = [f"--served-model-name={model_name}", f"--shutdown-timeout={drain_s}"]
        server = container(
            SERVER_CONTAINER,
            image=(GPU_IMAGE if gpus else CPU_IMAGE) if image is None else checks.image("image", image),
            command=["vllm", "serve"],
            args=[weights.model, *own_flags, *arguments(flags)],
            env=variables,
            resources=resources.to_json(),
            mounts=[{"name": "shm", "mountPath": "/dev/shm"}, *weights.mounts],
        )
        server["securityContext"] |= _IMAGES_USER
        server["env"] += _from_secret("VLLM_API_KEY", "api_key_secret", api_key_secret, variables)
        server["env"] += _from_secret("HF_TOKEN", "hub_token_secret", hub_token_secret, variables)
        if credentials_secret is not None:
            server["envFrom"] = [{"secretRef": {"name": checks.dns_name("credentials_secret", credentials_secret)}}]
        is_ready = {"httpGet": {"path": VLLM.ready_path, "port": "http"}}
        server |= ports_and_probes(VLLM, is_ready=is_ready, load_timeout_s=load_timeout_s, drain_s=_LEAVE_ROUTES_S)
        plain_arguments = server["args"]

        def set_goals(goals: Sequence[tuple[Histogram, float]]) -> None:
            server["args"] = [*plain_arguments, *bucket_arguments(goals)]

        shared_memory = {"medium": "Memory", "sizeLimit": f"{_SHARED_MEMORY_GIB * workers}Gi"}
        pod = ServerPod(
            server=VLLM,
            app="vllm",
            container=server,
            resources=resources,
            startup_s=load_timeout_s,
            drain_s=_LEAVE_ROUTES_S + drain_s + _EXIT_S,
            volumes=[{"name": "shm", "emptyDir": shared_memory}, *weights.volumes],
            set_goals=set_goals,
        )
        super().__init__(
            scope,
            id,
            pod,
            name=chart_name(scope, id, name),
            namespace=namespace,
            create_namespace=create_namespace,
            labels=labels,
            replicas=replicas,
            service_account_annotations=service_account_annotations,
            service_account_name=service_account_name,
            image_pull_secrets=image_pull_secrets,
            node_selector=node_selector,
            tolerations=tolerations,
            affinity=affinity,
            pod_annotations=pod_annotations,
        )


def _gpus(count: int, memory_gib: float | None) -> Gpus:
    if memory_gib is None:
        return Gpus("GPUs with no gpu_memory_gib", count, None)
    if not count or checks.positive_number("gpu_memory_gib", memory_gib) > 1024:
        raise ValueError(f"gpu_memory_gib ({memory_gib!r}) is not that of a GPU; give GiB such as 80, and gpus above 0")
    return Gpus(f"{memory_gib:g} GiB", count, round(memory_gib * 1024))


def _from_secret(variable: str, argument: str, secret: str | None, env: Mapping[str, str]) -> list[Json]:
    if variable in env:
        raise ValueError(f"env[{variable!r}] is a secret, which the manifest would show; pass {argument}")
    if secret is None:
        return []
    source = {"name": checks.dns_name(argument, secret), "key": "token"}
    return [{"name": variable, "valueFrom": {"secretKeyRef": source}}]
