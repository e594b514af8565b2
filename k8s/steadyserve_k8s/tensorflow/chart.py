"""The chart for TensorFlow Serving."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from steadyserve_control.spec.checks import Timespan
from steadyserve_control.spec.model_servers import TENSORFLOW
from steadyserve_control.spec.pod_queries import SERVER_CONTAINER
from steadyserve_control.spec.signatures import ConstructorSignature
from steadyserve_k8s import checks
from steadyserve_k8s.containers import CONFIG_FOLDER, checked_env, container, ports_and_probes
from steadyserve_k8s.names import chart_name
from steadyserve_k8s.objects import Json
from steadyserve_k8s.resources import Resources
from steadyserve_k8s.serving import ServerPod, ServingChart
from steadyserve_k8s.tensorflow.batching import Batching
from steadyserve_k8s.tensorflow.config_files import config_files
from steadyserve_k8s.tensorflow.flags import FlagValue, as_arguments, checked_flags, derived_flags, request_threads
from steadyserve_k8s.tensorflow.images import GCS_IMAGE, S3_IMAGE, script, server_image
from steadyserve_k8s.tensorflow.model import Model
from steadyserve_k8s.tensorflow.storage import Storage
from steadyserve_k8s.tensorflow.versions import Versions

_DAY_S = 86_400


class TfServing(ServingChart):
    """TensorFlow Serving: a Deployment, a Service, a service account, a disruption budget and their configuration.

    An argument that ends in ``_s`` takes whole seconds or a ``Duration``.

    Args:
        model_name: What clients call the model, exactly as given.
        model_path: The folder that holds its numbered versions: ``gs://BUCKET/FOLDER``, ``s3://BUCKET/FOLDER``,
            ``pvc://CLAIM/FOLDER``, ``image:///FOLDER``, or a small local folder, which goes into a ConfigMap.
        versions: Which versions to load. By default the labelled ones, or without labels the latest.
        version_labels: Names for versions, such as ``{"stable": 7, "canary": 8}``.
        ready_file: For S3, a file that your upload writes last in each version folder.
        models: Several models for one server, in place of the five arguments above.
        namespace: By default none is written, and kubectl's current one applies.
        create_namespace: Also create it, enforcing the ``restricted`` level. Deleting the chart then deletes it.
        name: The name of the Deployment, the Service and the rest. By default it follows from the construct's path,
            and one that Kubernetes would refuse is tidied and gets a hash.
        labels: For every object and pod. They are not part of the selector, so they may change.
        replicas: A fixed count, 2 by default. Not together with :meth:`auto_scale`.
        cpu: Cores for each server, as both request and limit. The thread pools follow from it.
        memory: Leave room for two versions: a new one loads before the old one unloads.
        gpus: NVIDIA GPUs for each pod, by its device plugin. Selects the GPU image, and tolerates the usual taint.
        batching: Off by default. It raises the request threads from 64 to twice the batch size, if that is more.
        warmup_iterations: How often a loading version replays its ``assets.extra/tf_serving_warmup_requests``.
        poll_s: Seconds between looks for a new version. 0 loads once.
        wait_timeout_s: How long a new pod waits for a version to appear. 0 looks once.
        load_timeout_s: How long the server may then take to load, before it is restarted.
        drain_s: How long a stopping pod keeps answering, while load balancers and clients move away.
        credentials_secret: A Secret for the bucket, in place of workload identity. For S3 its keys become
            variables, such as ``AWS_ACCESS_KEY_ID`` or ``AWS_ENDPOINT_URL``;
            for GCS it holds ``key.json``.
        service_account_annotations: For workload identity, such as ``eks.amazonaws.com/role-arn``.
        service_account_name: Use this existing service account, and create none.
        image: The server's image. It needs ``tensorflow_model_server`` on its path, bash and awk.
        s3_image: Copies from S3. It needs ``aws``, a shell and awk.
        gcs_image: Waits for a version in GCS. It needs ``rclone``, a shell and awk.
        image_pull_secrets: Names of Secrets for a private registry.
        node_selector: Added to ``kubernetes.io/arch: amd64``, which it may replace.
        tolerations: As in a pod's spec.
        affinity: As in a pod's spec.
        pod_annotations: Added to the ``prometheus.io`` ones, which they may replace.
        env: Variables for every container, such as ``AWS_REGION``.
        server_flags: Further flags, such as ``{"rest_api_timeout_in_ms": 5000}``. They win over derived ones.

    Attributes:
        name: The Service's name, and that of the other objects.
        service_account_name: What a workload identity binding has to name.
        deployment: With ``service``, ``service_account``, ``disruption_budget`` and ``config_map``, the cdk8s
            objects. ``add_json_patch`` on them reaches any field.
    """

    __signature__ = ConstructorSignature()

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        model_name: str | None = None,
        model_path: str | os.PathLike[str] | None = None,
        versions: Versions | None = None,
        version_labels: Mapping[str, int] | None = None,
        ready_file: str | None = None,
        models: Sequence[Model] = (),
        namespace: str | None = None,
        create_namespace: bool = False,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        replicas: int | None = None,
        cpu: float | str = 1,
        memory: str = "2Gi",
        gpus: int = 0,
        batching: Batching | None = None,
        warmup_iterations: int = 1,
        poll_s: int | Timespan = 60,
        wait_timeout_s: int | Timespan = 600,
        load_timeout_s: int | Timespan = 600,
        drain_s: int | Timespan = 30,
        credentials_secret: str | None = None,
        service_account_annotations: Mapping[str, str] | None = None,
        service_account_name: str | None = None,
        image: str | None = None,
        s3_image: str = S3_IMAGE,
        gcs_image: str = GCS_IMAGE,
        image_pull_secrets: Sequence[str] = (),
        node_selector: Mapping[str, str] | None = None,
        tolerations: Sequence[Mapping[str, Any]] = (),
        affinity: Mapping[str, Any] | None = None,
        pod_annotations: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        server_flags: Mapping[str, FlagValue] | None = None,
    ) -> None:
        served = _served_models(
            models, model_name, model_path, versions=versions, version_labels=version_labels, ready_file=ready_file
        )
        name = chart_name(scope, id, name)
        resources = Resources(cpu=cpu, memory=memory, gpus=gpus)
        poll_s = checks.whole_seconds("poll_s", poll_s, minimum=0)
        wait_timeout_s = checks.whole_seconds("wait_timeout_s", wait_timeout_s, minimum=0, maximum=_DAY_S)
        load_timeout_s = checks.whole_seconds("load_timeout_s", load_timeout_s, minimum=1, maximum=_DAY_S)
        drain_s = checks.whole_seconds("drain_s", drain_s, minimum=0, maximum=_DAY_S)
        if gpus > 1:
            warnings.warn(
                f"gpus is {gpus}, but TensorFlow Serving works on the first alone unless the model's graph names "
                "others; give gpus=1 and run more pods",
                stacklevel=3,  # Past jsii's metaclass.
            )

        image = server_image(image, served, gpus)
        images = image, checks.image("s3_image", s3_image), checks.image("gcs_image", gcs_image)
        variables = checked_env(env)
        flags = checked_flags(server_flags)
        prefers_tflite = str(flags.get("prefer_tflite_model")).lower() in ("true", "1")
        storage = Storage(name, served, credentials_secret=credentials_secret, prefers_tflite=prefers_tflite)
        derived = derived_flags(
            served,
            batching,
            cores=resources.threads,
            warmup_iterations=warmup_iterations,
            poll_s=storage.server_poll_s(poll_s),
            drain_s=drain_s,
        )
        helpers = storage.init_containers(*images, env=variables, timeout_s=wait_timeout_s, poll_s=poll_s)
        is_ready = _readiness_check(served)
        server = container(
            SERVER_CONTAINER,
            image=image,
            command=["tensorflow_model_server"],
            args=as_arguments(derived | flags),
            env=storage.gcs_env | variables,
            resources=resources.to_json(),
            mounts=storage.server_mounts,
        ) | ports_and_probes(TENSORFLOW, is_ready=is_ready, load_timeout_s=load_timeout_s, drain_s=drain_s)
        files = config_files(served, storage.base_paths, batching, resources.threads)
        if "exec" in is_ready:
            files["ready.sh"] = script("ready.sh")
        if helpers:
            files["models.sh"] = script("models.sh")
        pod = ServerPod(
            server=TENSORFLOW,
            app="tensorflow-serving",
            container=server,
            resources=resources,
            startup_s=wait_timeout_s + load_timeout_s,
            drain_s=drain_s,
            files=files,
            init_containers=helpers,
            volumes=storage.volumes,
            binary_maps=storage.embedded,
            request_threads=request_threads(derived, flags),
        )
        super().__init__(
            scope,
            id,
            pod,
            name=name,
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


def _readiness_check(models: Sequence[Model]) -> Json:
    paths = [path for model in models for path in model.probe_paths]
    if len(paths) == 1:
        return {"httpGet": {"path": paths[0], "port": "http"}}
    # The ports open once each model has any version, which may be the canary alone.
    return {"exec": {"command": ["/bin/bash", f"{CONFIG_FOLDER}/ready.sh", str(TENSORFLOW.port), *paths]}}


def _served_models(
    models: Sequence[Model], name: str | None, path: str | os.PathLike[str] | None, **settings: Any
) -> list[Model]:
    if not models:
        if name is None or path is None:
            raise ValueError(f"model_name ({name!r}) and model_path ({path!r}) are both needed; or pass models=[...]")
        return [Model(name, path, **settings)]
    for argument, value in {"model_name": name, "model_path": path, **settings}.items():
        if value is not None:
            raise ValueError(f"{argument} ({value!r}) does not go with models; move it into a Model in that list")
    if not isinstance(models, Sequence) or not all(isinstance(model, Model) for model in models):
        raise ValueError(f"models ({models!r}) is not a list of models; pass [Model(name, path), ...]")
    names = [model.name for model in models]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"models ({names}) names {repeated[0]!r} twice; give each model its own name")
    return list(models)
