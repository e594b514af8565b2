"""Where vLLM finds a model's weights: the reading of ``model_path``."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from steadyserve_k8s import checks
from steadyserve_k8s.objects import Json

_MOUNT = "/models"
_CHOICES = "s3://BUCKET/FOLDER, gs://BUCKET/FOLDER, pvc://CLAIM/FOLDER, hf://OWNER/MODEL or image:///FOLDER"
_FOLDERS = r"(/(?!\.\.?(/|$))[^/\s]+)*/?"
_PATH = rf"((s3|gs|pvc)://[a-z0-9][a-z0-9._-]*|image://(?=/[^/])){_FOLDERS}|hf://\w[\w.-]*/[\w.-]+/?"
# Left alone, the streamer buffers up to 40 GB, and the pod is killed. This holds the largest tensor of any usual model.
_STREAMER_BYTES = 6 * 10**9


class Weights(NamedTuple):
    """``model`` is the first argument of ``vllm serve``."""

    model: str
    options: Mapping[str, str] = {}
    env: Mapping[str, str] = {}
    volumes: Sequence[Json] = ()
    mounts: Sequence[Json] = ()


def weights_at(model_path: str, *, has_own_image: bool) -> Weights:
    checks.matching("model_path", model_path, _PATH, f"give {_CHOICES}")
    if model_path.endswith((".tar.gz", ".tgz", ".tar", ".zip", ".safetensors", ".json")):
        raise ValueError(f"model_path ({model_path!r}) is a file; give the folder of config.json and the weights")
    scheme, _, location = model_path.rstrip("/").partition("://")
    if scheme == "image" and not has_own_image:
        raise ValueError(f"model_path ({model_path!r}) is not in the stock image; pass the image that holds it")
    if scheme in ("hf", "image"):
        return Weights(location)
    if scheme == "pvc":
        claim, slash, folder = location.partition("/")
        source = {"claimName": checks.dns_name("the claim in model_path", claim), "readOnly": True}
        return Weights(
            _MOUNT + slash + folder,
            volumes=[{"name": "weights", "persistentVolumeClaim": source}],
            mounts=[{"name": "weights", "mountPath": _MOUNT, "readOnly": True}],
        )
    # Without its slash, the prefix would also take in the files of `chat-old` beside `chat`.
    env = {"RUNAI_STREAMER_MEMORY_LIMIT": str(_STREAMER_BYTES)}
    return Weights(f"{scheme}://{location}/", {"load_format": "runai_streamer"}, env)
