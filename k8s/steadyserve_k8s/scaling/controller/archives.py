"""The controller's code and a user's policy, as zip files that Python imports from a mounted ConfigMap."""

import base64
import io
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

import steadyserve_control
from steadyserve_control.spec.policy_files import POD, policy_files
from steadyserve_k8s.objects import MAX_BYTES

_PACKAGE = Path(steadyserve_control.__file__).parent
_ONLY_FOR_SYNTHESIS = _PACKAGE / "spec" / "language"


def controller_archive() -> str:
    folders = [_PACKAGE / package.rpartition(".")[2] for package in POD.packages]
    sources = [_PACKAGE / "__init__.py", *(source for folder in folders for source in folder.rglob("*.py"))]
    sources = [source for source in sources if source.parent != _ONLY_FOR_SYNTHESIS]
    return _archive({PurePosixPath(*source.relative_to(_PACKAGE.parent).parts): source for source in sources})


def policy_archive(modules: Iterable[str]) -> str | None:
    """Return ``None`` if the pod has all that these modules need. Raise ``ValueError`` if they could not run there."""
    files = {name: source for module in modules for name, source in policy_files(module, POD).items()}
    return _archive(files) if files else None


def _archive(files: Mapping[PurePosixPath, Path]) -> str:
    """Return base64, which follows from the files' names and contents alone."""
    # Python finds a package without an __init__.py only by its folder's own entry.
    folders = {f"{folder}/": b"" for name in files for folder in name.parents[:-1]}
    entries = folders | {str(name): source.read_bytes() for name, source in files.items()}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(entries.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, wherever this runs.
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=9)
    if (size := len(packed.getvalue())) > MAX_BYTES:
        largest = max(entries, key=lambda name: len(entries[name]))
        raise ValueError(
            f"the policy's code packs to {size:,} bytes, and a ConfigMap that kubectl can apply takes {MAX_BYTES:,}; "
            f"import less, starting with {largest}"
        )
    return base64.b64encode(packed.getvalue()).decode()
