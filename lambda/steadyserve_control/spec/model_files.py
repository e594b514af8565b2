"""What the checks of a model know about its files. They read bytes, and never load or unpickle anything."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

from steadyserve_control.spec.file_formats import lacks_its_ending, stated_size

CODE = "code/"
LFS_POINTER = b"version https://git-lfs"

_LITTER = {
    *(".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX", ".git", ".hg", ".svn", "cdk.out"),
    *("__pycache__", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
}
_SECRET = re.compile(
    r".*\.env|\.env\..*|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.(envrc|aws|ssh|netrc|pypirc|npmrc|git-credentials|boto|s3cfg|pgpass|docker|kube|gnupg|huggingface)"
)
_READ_WHOLE = re.compile(
    rf"{CODE}[^/]+\.(py|txt)|(.*/)?variables\.index"
    r"|((adapter_|hf_quant_|sentence_[^/]+_|1_Pooling/)?config|params|[^/]+\.index)\.json"
)
_GRAPH = re.compile(r"(.*/)?saved_model\.pb(txt)?")
_VARIABLE_OPERATIONS = (b"VarHandleOp", b"VariableV2")
_START_BYTES = 512
_MOST_BYTES = 32 * 2**20


@dataclass(frozen=True)
class FileFacts:
    """One file of a model.

    Attributes:
        start: Its first bytes, or all of them for a script, a configuration or an index.
        has_variables: Whether it is a TensorFlow graph that needs a checkpoint.
    """

    size: int
    start: bytes
    has_variables: bool = False

    @property
    def whole(self) -> bytes | None:
        return self.start if len(self.start) == self.size else None


Files = Mapping[str, FileFacts]


def is_litter(name: str) -> bool:
    """Whether a path is, or lies in, something that a desktop or a tool left behind."""
    return any(part in _LITTER or part.startswith("._") for part in name.split("/"))


def is_secret(name: str) -> bool:
    """Whether a path is, or lies in, a usual home of credentials."""
    return any(map(_SECRET.fullmatch, name.split("/")))


def read_facts(source: str, name: str, size: int, content: IO[bytes]) -> FileFacts:
    """Describe a file, and refuse one that is surely not all there. `source` starts an error's sentence."""
    start = content.read(size if is_read_whole(name, size) else _START_BYTES)
    refuse_pointer(source, name, start)
    if size < (stated := stated_size(name, start, content)):
        raise ValueError(f"{source} holds {size:,} of the {stated:,} bytes of {name!r}; download or copy it again")
    if lacks_its_ending(name, size, start, content):
        raise ValueError(f"{source} holds only the first {size:,} bytes of {name!r}; download or copy it again")
    return FileFacts(size, start, bool(_GRAPH.fullmatch(name)) and _names_a_variable(start, content))


def is_read_whole(name: str, size: int) -> bool:
    return size <= _MOST_BYTES and _READ_WHOLE.fullmatch(name) is not None


def json_in(source: str, files: Files, name: str) -> dict[str, Any] | None:
    """The object in a configuration file, or `None` if there is no such file to read."""
    if name not in files or (content := files[name].whole) is None:
        return None
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} in {source} is not JSON ({error}); copy the model's own file again") from error
    if not isinstance(parsed, dict):
        raise ValueError(f"{name} in {source} holds no JSON object; copy the model's own file again")
    return parsed


def size_in(config: Mapping[str, Any], *names: str) -> int:
    """The first of these settings that is a whole number, or 0."""
    return next((value for name in names if type(value := config.get(name)) is int and 0 < value < 2**40), 0)


def section(config: Mapping[str, Any], *names: str) -> Mapping[str, Any]:
    """The first of these settings that is an object with content, or an empty one."""
    return next((value for name in names if isinstance(value := config.get(name), dict) and value), {})


def refuse_pointer(source: str, name: str, start: bytes) -> None:
    if start.startswith(LFS_POINTER):
        raise ValueError(f"{source} holds a Git LFS pointer for {name!r}; run `git lfs pull`, or remove that file")


def refuse_stray_handlers(source: str, files: Files, script: str) -> None:
    """Refuse a model whose only handlers lie in a `code/` folder below its top, where no image looks."""
    stray = [name for name in files if name.endswith(f"/{CODE}{script}")]
    if stray and f"{CODE}{script}" not in files:
        raise ValueError(
            f"{source} has handlers in {stray[0]!r}, where the image never looks; "
            f"move that {CODE} folder to the top, or give it as source_dir"
        )


def _names_a_variable(seen: bytes, content: IO[bytes]) -> bool:
    while not any(operation in seen for operation in _VARIABLE_OPERATIONS):
        if not (more := content.read(2**20)):
            return False
        seen = seen[-max(map(len, _VARIABLE_OPERATIONS)) :] + more
    return True
