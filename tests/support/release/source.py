"""The releases: the record of their public surfaces, and their source from git."""

import io
import json
import os
import subprocess
import tarfile

from tests.support.environment import OFFLINE, ROOT

RECORD = ROOT / "tests" / "release" / "surface.json"
EXAMPLES = "examples/sagemaker"
_SOURCE_ROOTS = ("constructs", "k8s", "lambda", "cli", ".")


def releases():
    """Oldest first."""
    return json.loads(RECORD.read_text())


def git(*arguments):
    result = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    assert result.returncode == 0, (
        f"git {' '.join(arguments)} failed: {result.stderr.decode().strip()}\n"
        "This needs the history back to the first release; in a shallow clone, run `git fetch --unshallow`."
    )
    return result.stdout


def unpack(commit, folder):
    with tarfile.open(fileobj=io.BytesIO(git("archive", commit))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Early releases of Python 3.11 lack it.
        archive.extractall(folder)
    return folder


def importing_from(tree):
    """The environment of a Python process that takes steadyserve from this tree, not from the installed one."""
    return {**os.environ, **OFFLINE, "PYTHONPATH": os.pathsep.join(str(tree / name) for name in _SOURCE_ROOTS)}
