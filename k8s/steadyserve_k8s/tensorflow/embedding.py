"""A small local model as the content of a ConfigMap."""

import base64
import json
import re
from pathlib import Path

from steadyserve_control.spec.model_files import FileFacts, is_litter, read_facts
from steadyserve_control.spec.saved_model import GRAPHS, TFLITE, is_version, what_is_lacking
from steadyserve_k8s.objects import MAX_BYTES, Json
from steadyserve_k8s.tensorflow.versions import Versions

_MAX_ENCODED_BYTES = 255_000


def embed(folder: Path, versions: Versions, *, prefers_tflite: bool = False) -> tuple[dict[str, str], list[Json]]:
    """Return a ConfigMap's ``binaryData``, and the volume ``items`` that lay it out as version folders."""
    files = {
        f"{number}/{name}": file
        for number, version_folder in _wanted_versions(folder, versions).items()
        for name, file in _checked_files(f"model_path ({str(folder)!r})", version_folder, prefers_tflite).items()
    }
    size = sum(file.stat().st_size for file in files.values())
    if size <= MAX_BYTES:
        # Keys cannot hold a slash, and the position keeps a/b apart from a-b.
        keys = {
            path: f"{position}-{re.sub(r'[^A-Za-z0-9_.]', '-', path)[-200:]}" for position, path in enumerate(files)
        }
        data = {keys[path]: base64.b64encode(file.read_bytes()).decode() for path, file in files.items()}
        if len(json.dumps(data)) <= _MAX_ENCODED_BYTES:
            return data, [{"key": key, "path": path} for path, key in keys.items()]
    raise ValueError(
        f"model_path ({str(folder)!r}) holds {size:,} bytes in {len(files)} files, and a ConfigMap that kubectl can "
        f"apply takes a few files of {MAX_BYTES:,} in all; put the model in a bucket, a volume claim or the image"
    )


def _wanted_versions(folder: Path, versions: Versions) -> dict[int, Path]:
    available = _version_folders(folder)
    missing = sorted(set(versions.pinned) - set(available))
    if missing:
        raise ValueError(f"model_path ({str(folder)!r}) has no version {missing[0]}; choose from {sorted(available)}")
    return {number: available[number] for number in sorted(versions.select(available))}


def _checked_files(source: str, version_folder: Path, prefers_tflite: bool) -> dict[str, Path]:
    files = {file.relative_to(version_folder).as_posix(): file for file in _files_in(version_folder)}
    facts: dict[str, FileFacts] = {}
    for name, file in files.items():
        with file.open("rb") as content:
            facts[name] = read_facts(source, name, file.stat().st_size, content)
    if lacking := what_is_lacking(facts, prefers_tflite=prefers_tflite):
        flag = f", or set the server flag prefer_tflite_model for its {TFLITE}" if TFLITE in files else ""
        raise ValueError(
            f"{source} lacks {lacking} in {version_folder}, or it is empty or cut short; "
            f"export the model again{'' if prefers_tflite else flag}"
        )
    return files


def _version_folders(folder: Path) -> dict[int, Path]:
    if _has_graph(folder):
        name = folder.resolve().name
        return {int(name) if is_version(name) else 1: folder}
    found = {}
    for child in sorted(folder.iterdir()):
        if child.is_dir() and is_version(child.name):
            found[int(child.name)] = child
        elif _has_graph(child) and not child.name.startswith("."):
            raise ValueError(
                f"model_path ({str(folder)!r}) holds a model in {child.name!r}, which the server would skip; "
                "rename that folder to a whole number, such as 1"
            )
    if not found:
        raise ValueError(
            f"model_path ({str(folder)!r}) holds no model; give a SavedModel folder, or one with 1/saved_model.pb in it"
        )
    return found


def _has_graph(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (*GRAPHS, TFLITE))


def _files_in(folder: Path, ancestors: tuple[Path, ...] = ()) -> list[Path]:
    if folder.resolve() in ancestors:
        raise ValueError(f"{folder} links back to a folder that holds it; remove the link")
    files = []
    for child in sorted(folder.iterdir()):
        if child.name.startswith(".") or is_litter(child.name) or child.name.endswith(".k8s.yaml"):
            continue
        if not child.is_dir() and not child.is_file():
            raise ValueError(f"{child} is a broken link or a special file, which cannot be embedded; remove it")
        files += _files_in(child, (*ancestors, folder.resolve())) if child.is_dir() else [child]
    return files
