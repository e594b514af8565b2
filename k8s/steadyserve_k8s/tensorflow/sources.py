"""Where a model's version folders are: the reading of ``model_path``."""

import os
from pathlib import Path
from typing import NamedTuple

from steadyserve_k8s import checks

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
_CHOICES = "gs://BUCKET/FOLDER, s3://BUCKET/FOLDER, pvc://CLAIM/FOLDER, image:///FOLDER or a local folder"


class Source(NamedTuple):
    """The parts of ``model_path`` before and after ``://``, with no slash at the end. A local folder has no scheme."""

    scheme: str
    location: str


def parse_source(model_path: str | os.PathLike[str]) -> Source:
    given = os.fspath(model_path) if isinstance(model_path, os.PathLike) else model_path
    checks.matching("model_path", given, r"\S([^\n\t]*\S)?", f"give {_CHOICES}, on one line with no space at its ends")
    if given.endswith(_ARCHIVE_SUFFIXES):
        raise ValueError(
            f"model_path ({given!r}) is an archive, which TensorFlow Serving cannot read; "
            "unpack it, and give the folder that holds the numbered versions"
        )
    if "://" not in given:
        return _local_folder(given)

    scheme, _, location = given.partition("://")
    location = location.rstrip("/")
    owner, _, folder = location.partition("/")
    if folder and {"", ".", ".."} & set(folder.split("/")):
        raise ValueError(f"model_path ({given!r}) holds '//', '.' or '..'; give the folder's plain path")
    if scheme in ("gs", "s3"):
        checks.matching("the bucket in model_path", owner, r"[a-z0-9][a-z0-9._-]*", "give the bucket's name")
    elif scheme == "pvc":
        checks.dns_name("the claim in model_path", owner)
    elif scheme != "image" or owner or not folder:
        raise ValueError(f"model_path ({given!r}) is not a place that a pod can read; give {_CHOICES}")
    return Source(scheme, location)


def _local_folder(given: str) -> Source:
    path = Path(given).expanduser()
    if not path.is_dir():
        in_image = f", or write 'image://{given}' if it is in the image" if given.startswith("/") else ""
        raise ValueError(f"model_path ({given!r}) is not a folder on this machine; give {_CHOICES}{in_image}")
    return Source("", str(path))
