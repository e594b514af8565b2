"""What TensorFlow Serving needs of a SavedModel. Its chart's `models.sh` applies the same rules in a pod."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from steadyserve_control.spec.file_formats import shard_sizes
from steadyserve_control.spec.model_files import CODE, Files

GRAPH = "saved_model.pb"
GRAPHS = (GRAPH, "saved_model.pbtxt")
TFLITE = "model.tflite"
_INDEX = "variables/variables.index"
_SHARD = re.compile(r"variables/variables\.data-(?P<number>[0-9]+)-of-(?P<count>[0-9]+)")
_VERSION = re.compile(r"[0-9]+")


def is_version(folder_name: str) -> bool:
    return _VERSION.fullmatch(folder_name) is not None


def what_is_lacking(files: Files, *, prefers_tflite: bool = False) -> str | None:
    """Name a file that is missing, empty or cut short in one version folder, or return `None` if it can serve."""

    def has(name: str) -> bool:
        return name in files and files[name].size > 0

    if prefers_tflite and TFLITE in files:
        return None if has(TFLITE) else TFLITE
    graph = next((name for name in GRAPHS if name in files), GRAPH)
    if not has(graph):
        return GRAPH
    shards = list(filter(None, map(_SHARD.fullmatch, files)))
    # TensorFlow loads a graph without its variables in silence, and then fails every request.
    if not has(_INDEX):
        return _INDEX if shards or _INDEX in files or files[graph].has_variables else None
    if {int(shard["count"]) for shard in shards} != {len(shards)} or not any(has(shard[0]) for shard in shards):
        return "variables/variables.data-*"
    sizes = shard_sizes(files[_INDEX].whole or b"")
    return next((shard[0] for shard in shards if files[shard[0]].size < sizes.get(int(shard["number"]), 0)), None)


def serving_layout(source: str, files: Files) -> Callable[[str], str]:
    """Check a model for AWS's image, and return where each file belongs. `source` starts an error's sentence.

    The image needs `[<model name>/]<digits>/saved_model.pb`. A bare SavedModel becomes version 1.
    """
    bare = GRAPH in files
    for folder in [""] if bare else [f"{version}/" for version in _versions(source, files)]:
        inside = {name.removeprefix(folder): facts for name, facts in files.items() if name.startswith(folder)}
        if lacking := what_is_lacking(inside):
            raise ValueError(
                f"{source} lacks {folder}{lacking}, or it is empty or cut short; export or copy the model again"
            )
    return lambda name: f"1/{name}" if bare and not name.startswith(CODE) else name


def _versions(source: str, files: Files) -> list[PurePosixPath]:
    folders = [path.parent for path in map(PurePosixPath, files) if path.name == GRAPH]
    if not folders:
        raise ValueError(
            f"{source} is no SavedModel: it holds no {GRAPH}; "
            "write one with model.export(folder) in Keras 3, or tf.saved_model.save(model, folder)"
        )
    versions = [folder for folder in folders if is_version(folder.name)]
    if not versions:
        raise ValueError(
            f"{source} has its SavedModel in {str(folders[0])!r}, where TensorFlow Serving does not "
            "look; rename that folder to a version number such as '1', or give that folder itself"
        )
    # The image asks for every numbered folder beside a version, and does not start if one is empty.
    bases = {version.parent for version in versions}
    for name in files:
        for folder in (PurePosixPath(name), *PurePosixPath(name).parents):
            if is_version(folder.name) and folder.parent in bases and folder not in versions:
                raise ValueError(f"{source} has a version folder {str(folder)!r} with no {GRAPH}; remove that folder")
    return versions
