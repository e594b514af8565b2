"""The model server's container."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from steadyserve_control.spec.model_servers import TENSORFLOW
from steadyserve_control.spec.pod_queries import SERVER_CONTAINER
from steadyserve_k8s import checks
from steadyserve_k8s.containers import CONFIG_FOLDER, container, ports_and_probes
from steadyserve_k8s.objects import Json
from steadyserve_k8s.resources import Resources
from steadyserve_k8s.tensorflow.batching import Batching
from steadyserve_k8s.tensorflow.config_files import MONITORING_CONFIG, batching_config, models_config
from steadyserve_k8s.tensorflow.flags import FlagValue, as_arguments
from steadyserve_k8s.tensorflow.images import script
from steadyserve_k8s.tensorflow.model import Model
from steadyserve_k8s.tensorflow.storage import Storage

_MIN_REQUEST_THREADS = 64


@dataclass(frozen=True, kw_only=True)
class Server:
    models: Sequence[Model]
    storage: Storage
    resources: Resources
    batching: Batching | None
    warmup_iterations: int
    poll_s: int
    load_timeout_s: int
    drain_s: int
    extra_flags: Mapping[str, FlagValue]

    def __post_init__(self) -> None:
        checks.whole_number("warmup_iterations", self.warmup_iterations, minimum=0)
        if not isinstance(self.batching, Batching | None):
            raise ValueError(f"batching ({self.batching!r}) is not valid; pass Batching(max_batch_size=...)")

    def files(self) -> dict[str, str]:
        """What the server needs in the pod's ConfigMap."""
        files = {
            "models.config": models_config(self.models, self.storage.base_paths),
            "monitoring.config": MONITORING_CONFIG,
        }
        if self.batching is not None:
            files["batching.config"] = batching_config(self.batching, default_threads=self.resources.threads)
        if len(self._probe_paths()) > 1:
            files["ready.sh"] = script("ready.sh")
        return files

    def container(self, *, image: str, env: Mapping[str, str]) -> Json:
        return container(
            SERVER_CONTAINER,
            image=image,
            command=["tensorflow_model_server"],
            args=as_arguments({**self._flags(), **self.extra_flags}),
            env={**self.storage.gcs_env, **env},
            resources=self.resources.to_json(),
            mounts=self.storage.server_mounts,
        ) | ports_and_probes(
            TENSORFLOW, is_ready=self._readiness_check(), load_timeout_s=self.load_timeout_s, drain_s=self.drain_s
        )

    @property
    def request_threads(self) -> int:
        """How many requests the server takes at once, on whichever of its ports takes fewer."""
        flags = {**self._flags(), **self.extra_flags}
        counts = [str(flags[flag]) for flag in ("rest_api_num_threads", "grpc_max_threads")]
        return min((int(count) for count in counts if count.isdecimal()), default=self._default_request_threads())

    def _default_request_threads(self) -> int:
        # Request threads mostly wait, and a batch fills only if enough of them do.
        batch_rows = 0 if self.batching is None else self.batching.max_batch_size
        return max(_MIN_REQUEST_THREADS, 4 * self.resources.threads, 2 * batch_rows)

    def _probe_paths(self) -> list[str]:
        return [path for model in self.models for path in model.probe_paths]

    def _readiness_check(self) -> Json:
        paths = self._probe_paths()
        if len(paths) == 1:
            return {"httpGet": {"path": paths[0], "port": "http"}}
        # The ports open once each model has any version, which may be the canary alone.
        return {"exec": {"command": ["/bin/bash", f"{CONFIG_FOLDER}/ready.sh", str(TENSORFLOW.port), *paths]}}

    def _flags(self) -> dict[str, FlagValue]:
        flags: dict[str, FlagValue] = {
            "port": TENSORFLOW.ports["grpc"],
            "rest_api_port": TENSORFLOW.port,
            "model_config_file": f"{CONFIG_FOLDER}/models.config",
            "monitoring_config_file": f"{CONFIG_FOLDER}/monitoring.config",
            "file_system_poll_wait_seconds": self.storage.server_poll_s(self.poll_s),
            "tensorflow_intra_op_parallelism": self.resources.threads,
            "tensorflow_inter_op_parallelism": self.resources.threads,
            "rest_api_num_threads": self._default_request_threads(),
            "grpc_max_threads": self._default_request_threads(),
            "enable_profiler": False,
            "enable_model_warmup": self.warmup_iterations > 0,
        }
        if self.warmup_iterations > 1:
            flags["num_request_iterations_for_warmup"] = self.warmup_iterations
        if self.batching is not None:
            flags["enable_batching"] = True
            flags["batching_parameters_file"] = f"{CONFIG_FOLDER}/batching.config"
        if any(model.version_labels for model in self.models):
            flags["allow_version_labels_for_unavailable_models"] = True
        if self.drain_s:
            # A gRPC client keeps its connection for ever: it would never find a new pod, nor leave a stopping one.
            flags["grpc_channel_arguments"] = f"grpc.max_connection_age_ms={self.drain_s * 1000 * 2 // 3}"
        return flags
