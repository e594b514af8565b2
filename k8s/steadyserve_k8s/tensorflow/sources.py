"""Where a model's version folders are: the reading of ``model_path``."""

import os
from dataclasses import dataclass
from pathlib import Path

from steadyserve_k8s import checks

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
_CHOICES = "gs://BUCKET/FOLDER, s3://BUCKET/FOLDER, pvc://CLAIM/FOLDER, image:///FOLDER or a local folder"


@dataclass(frozen=True)
class GcsFolder:
    uri: str


@dataclass(frozen=True)
class S3Folder:
    uri: str


@dataclass(frozen=True)
class ClaimFolder:
    claim: str
    folder: str


@dataclass(frozen=True)
class ImageFolder:
    path: str


@dataclass(frozen=True)
class LocalFolder:
    path: Path


Source = GcsFolder | S3Folder | ClaimFolder | ImageFolder | LocalFolder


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
    owner, _, folder = location.rstrip("/").partition("/")
    if folder and {"", ".", ".."} & set(folder.split("/")):
        raise ValueError(f"model_path ({given!r}) holds '//', '.' or '..'; give the folder's plain path")
    match scheme:
        case "gs" | "s3":
            checks.matching("the bucket in model_path", owner, r"[a-z0-9][a-z0-9._-]*", "give the bucket's name")
            uri = given.rstrip("/")
            return GcsFolder(uri) if scheme == "gs" else S3Folder(uri)
        case "pvc":
            return ClaimFolder(checks.dns_name("the claim in model_path", owner), folder)
        case "image" if folder and not owner:
            return ImageFolder(f"/{folder}")
    raise ValueError(f"model_path ({given!r}) is not a place that a pod can read; give {_CHOICES}")


def _local_folder(given: str) -> LocalFolder:
    path = Path(given).expanduser()
    if not path.is_dir():
        in_image = f", or write 'image://{given}' if it is in the image" if given.startswith("/") else ""
        raise ValueError(f"model_path ({given!r}) is not a folder on this machine; give {_CHOICES}{in_image}")
    return LocalFolder(path)
