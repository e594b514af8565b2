"""Reads a tar archive on this machine."""

import json
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from constructs import Construct

from steadyserve import packing
from steadyserve.archives.reading import UNREADABLE, StrictHeader, Survey, survey
from steadyserve_control.spec.model_files import FileFacts

_NOTE_FORMAT = "survey 3"


def is_gzip(path: Path) -> bool:
    with path.open("rb") as content:
        return content.read(2) == b"\x1f\x8b"


def seems_an_archive(path: Path) -> bool:
    """Whether it is meant as one, even if it is damaged or of a kind that SageMaker does not read."""
    if path.suffix in (".tar", ".gz", ".tgz", ".bz2", ".xz", ".zip") or is_gzip(path):
        return True
    with path.open("rb") as content:
        return content.read(262).endswith(b"ustar")


def survey_archive(scope: Construct, path: Path, source: str) -> Survey:
    def read() -> str:
        with reading(path, source) as archive:
            found = survey(archive, source)
            # tar stops at its own end mark, and gzip checks its sum only at the very end.
            while archive.fileobj and archive.fileobj.read(2**20):
                pass
        files = {name: (each.size, each.start.hex(), each.has_variables) for name, each in found.files.items()}
        return json.dumps([files, found.left_out, found.links])

    files, *lists = json.loads(packing.remembered(packing.asset_folder(scope), path, _NOTE_FORMAT, read))
    return Survey(
        {name: FileFacts(size, bytes.fromhex(start), flag) for name, (size, start, flag) in files.items()}, *lists
    )


def copy_whole(path: Path, output: IO[bytes]) -> None:
    with path.open("rb") as content:
        shutil.copyfileobj(content, output)


@contextmanager
def reading(path: Path, source: str) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(path, tarinfo=StrictHeader) as archive:
            yield archive
    except UNREADABLE as error:
        hint = "export a Keras model with model.export(folder), then " if path.suffix in (".keras", ".h5") else ""
        raise ValueError(
            f"{source} is not a whole tar archive; {hint}give the model's folder, "
            "or pack it with `tar -czf model.tar.gz -C <folder> .`"
        ) from error
