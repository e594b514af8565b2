"""How models reach the server: volumes, and the containers that wait for versions and copy them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from steadyserve_k8s import checks
from steadyserve_k8s.containers import CONFIG_FOLDER, SMALL_RESOURCES, container
from steadyserve_k8s.names import digest, kubernetes_name
from steadyserve_k8s.objects import Json
from steadyserve_k8s.tensorflow.embedding import embed
from steadyserve_k8s.tensorflow.model import Model

_S3_COPIES, _CLAIMS = "/mnt/s3", "/mnt/claims"
_GCS_KEY_FOLDER = "/var/run/secrets/gcs"
_GCS_KEY = "key.json"
_LOCAL_POLL_S = 5


@dataclass
class _Place:
    """The models that one helper container looks after, and what it needs to reach them."""

    arguments: list[str] = field(default_factory=list)
    mounts: list[Json] = field(default_factory=list)
    takes_new_versions: bool = False

    def add(self, model: Model, source: str, destination: str = "-") -> None:
        versions = model.versions
        if versions.pinned:
            policy = "specific:" + ",".join(map(str, versions.pinned))
        else:
            self.takes_new_versions = True
            policy = "all" if versions.newest is None else f"latest:{versions.newest}"
        self.arguments += [source, policy, destination, model.ready_file or "-"]


class Storage:
    """The parts of a pod that follow from where its models are."""

    def __init__(
        self, name: str, models: Sequence[Model], *, credentials_secret: str | None, prefers_tflite: bool
    ) -> None:
        self.volumes: list[Json] = []
        self.server_mounts: list[Json] = []
        self.gcs_env: dict[str, str] = {}
        self.embedded: dict[str, dict[str, str]] = {}
        """The ``binaryData`` of each ConfigMap that holds a model, by the ConfigMap's name."""

        self._name = name
        self._prefers_tflite = prefers_tflite
        self._secret = credentials_secret
        self._image, self._claims, self._gcs, self._s3 = _Place(), _Place(), _Place(), _Place()
        self.base_paths = {model.name: self._add(model) for model in models}
        if credentials_secret is not None:
            self._add_credentials(checks.dns_name("credentials_secret", credentials_secret))

    def server_poll_s(self, poll_s: int) -> int:
        """How often the server itself lists its folders. Only the pod's own disk is free to look at."""
        return poll_s if self._gcs.arguments or self._claims.arguments else min(poll_s, _LOCAL_POLL_S)

    def init_containers(
        self, server_image: str, s3_image: str, gcs_image: str, *, env: Mapping[str, str], timeout_s: int, poll_s: int
    ) -> list[Json]:
        if self._prefers_tflite:
            env = {**env, "STEADYSERVE_PREFERS_TFLITE": "true"}

        def helper(name: str, place: _Place, image: str, mode: str, seconds: int) -> Json:
            spec = container(
                name,
                image=image,
                command=["/bin/sh", f"{CONFIG_FOLDER}/models.sh"],
                args=[mode, str(seconds), *place.arguments],
                env={**self.gcs_env, **env} if place is self._gcs else env,
                resources=SMALL_RESOURCES,
                mounts=place.mounts,
            )
            if place is self._s3 and self._secret is not None:
                spec["envFrom"] = [{"secretRef": {"name": self._secret}}]
            return spec

        waits = [
            ("check-image", self._image, server_image, 0),  # What an image lacks will never arrive.
            ("wait-for-claim", self._claims, server_image, timeout_s),
            ("wait-for-gcs", self._gcs, gcs_image, timeout_s),
            ("copy-from-s3", self._s3, s3_image, timeout_s),
        ]
        helpers = [helper(name, place, image, "wait", limit) for name, place, image, limit in waits if place.arguments]
        if self._s3.takes_new_versions and poll_s:
            helpers.append({**helper("follow-s3", self._s3, s3_image, "follow", poll_s), "restartPolicy": "Always"})
        return helpers

    def _add(self, model: Model) -> str:
        """Return the model's base path, as the server sees it."""
        scheme, path = model.source
        match scheme:
            case "gs":
                path = f"gs://{path}"
                self._gcs.add(model, path)
            case "s3":
                self._mount("s3", {"emptyDir": {}}, _S3_COPIES)
                self._s3.mounts = [{"name": "s3", "mountPath": _S3_COPIES}]
                uri, path = f"s3://{path}", f"{_S3_COPIES}/{model.name}"
                self._s3.add(model, uri, path)
            case "pvc":
                # The whole claim: a subPath that does not exist yet could not be mounted, and so not waited for.
                claim, path = path.partition("/")[0], f"{_CLAIMS}/{path}"
                volume: Json = {"persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
                mount = self._mount(kubernetes_name(f"claim-{claim}"), volume, f"{_CLAIMS}/{claim}")
                if mount not in self._claims.mounts:
                    self._claims.mounts.append(mount)
                self._claims.add(model, path)
            case "image":
                self._image.add(model, path)
            case _:
                data, items = embed(Path(path), model.versions, prefers_tflite=self._prefers_tflite)
                config_map = f"{self._name}-model-{digest(repr((data, items)))}"
                self.embedded[config_map] = data
                path = f"/mnt/embedded/{model.name}"
                volume = {"configMap": {"name": config_map, "items": items}}
                self._mount(kubernetes_name(f"model-{model.name}"), volume, path)
        return path

    def _add_credentials(self, secret: str) -> None:
        if not self._gcs.arguments and not self._s3.arguments:
            raise ValueError(f"credentials_secret ({secret!r}) is only for gs:// and s3:// models; remove it")
        if self._gcs.arguments:
            volume = {"secret": {"secretName": secret, "items": [{"key": _GCS_KEY, "path": _GCS_KEY}]}}
            self._gcs.mounts.append(self._mount("gcs-key", volume, _GCS_KEY_FOLDER))
            self.gcs_env["GOOGLE_APPLICATION_CREDENTIALS"] = f"{_GCS_KEY_FOLDER}/{_GCS_KEY}"

    def _mount(self, name: str, volume: Json, path: str) -> Json:
        """Give the server a volume, once however many models are on it."""
        mount = {"name": name, "mountPath": path, "readOnly": True}
        if mount not in self.server_mounts:
            self.server_mounts.append(mount)
            self.volumes.append({"name": name, **volume})
        return mount
