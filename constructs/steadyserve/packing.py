"""Packs files into a gzipped tar among the app's assets: streamed, repeatable, and only when it is not there yet."""

import hashlib
import io
import os
import re
import sys
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from aws_cdk import FileAssetPackaging, Stack, Stage
from constructs import Construct

from steadyserve.archives.writing import writing_archive
from steadyserve.checks import warn
from steadyserve.s3_location import S3Location
from steadyserve.services import s3_assets
from steadyserve.synthesis import StackState, once_per_stack
from steadyserve_control.spec.model_files import LFS_POINTER, is_litter, is_secret, refuse_pointer

if sys.platform != "win32":
    import fcntl

# Raise it when the same inputs would give an archive of other files, so that no stale one is reused.
_LAYOUT_VERSION = "1"
_LARGE_FILE_BYTES = 64 * 2**20
_ASSET = re.compile(r"asset\.[0-9a-f]{64}\.tar\.gz.*")


@dataclass(frozen=True)
class Entry:
    """A file of an archive: its name there, and the path or the bytes that it comes from."""

    name: str
    source: Path | bytes

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")

    def header(self) -> tarfile.TarInfo:
        """A header with no time and no owner, which would differ between checkouts."""
        header = tarfile.TarInfo(self.name)
        if isinstance(self.source, bytes):
            header.size = len(self.source)
        else:
            status = self.source.stat()
            header.size = status.st_size
            header.mode = 0o755 if status.st_mode & 0o100 else 0o644
        return header


def folder_entries(scope: Construct, folder: Path, prefix: str = "") -> list[Entry]:
    """A folder's files in a fixed order. Links are followed; litter, credentials and apps' output are left out."""
    output = asset_folder(scope).resolve()
    if folder.resolve() == output:
        raise ValueError(f"{folder} is also where the app writes its output; give the app another outdir")
    secrets: list[str] = []

    def walk(folder: Path, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[Entry]:
        if (real := folder.resolve()) in ancestors:
            raise ValueError(f"{folder} links back to a folder that holds it; remove the link")
        for path in sorted(folder.iterdir(), key=lambda child: child.name):
            if is_litter(path.name) or (path.is_dir() and (path.resolve() == output or _is_generated(path))):
                continue
            if is_secret(path.name):
                secrets.append(str(path))
            elif path.is_dir():
                yield from walk(path, f"{prefix}{path.name}/", (*ancestors, real))
            elif path.is_file():
                yield Entry(f"{prefix}{path.name}", path)
            else:
                raise ValueError(f"{path} is a broken link or a special file, which cannot be packed; remove it")

    entries = list(walk(folder, prefix, ancestors=()))
    warn_of_secrets(scope, secrets)
    return entries


def warn_of_secrets(scope: Construct, names: Sequence[str]) -> None:
    if names:
        warn(
            scope,
            "credentialsLeftOut",
            f"Left out of the archive, since such files often hold credentials: {', '.join(names)}. "
            "Pass settings in environment, or rename a file that the code needs.",
        )


def upload_entries(scope: Construct, entries: Sequence[Entry]) -> S3Location:
    """Make an asset of an archive that holds these entries."""

    def write(output: IO[bytes]) -> None:
        with writing_archive(output) as archive:
            add_entries(archive, entries)

    return upload(scope, entries, write)


def upload(
    scope: Construct, inputs: Sequence[Entry], write: Callable[[IO[bytes]], None], *, recipe: str = ""
) -> S3Location:
    """Make an asset of what `write` produces, which must depend on `inputs` and `recipe` alone."""
    folder = asset_folder(scope)
    identities = {entry.source: _identity(entry.source) for entry in inputs if isinstance(entry.source, Path)}
    digest = _digest(inputs, recipe, folder)
    path = folder / f"asset.{digest}.tar.gz"
    if not path.exists():
        with _written_whole(path) as output:
            try:
                write(output)
            finally:  # Also when `write` fails: a file that shrinks makes it fail obscurely.
                changed = [str(source) for source, identity in identities.items() if _identity(source) != identity]
                if changed or _digest(inputs, recipe, folder) != digest:
                    raise ValueError(
                        f"{changed[0] if changed else 'A file'} changed while {scope.node.path} was being packed; "
                        "wait until nothing writes to it, and synthesize again"
                    )
    return S3Location.of_object("asset", _publish(scope, path, digest))


def add_entries(archive: tarfile.TarFile, entries: Iterable[Entry]) -> None:
    for entry in entries:
        with entry.open() as content:
            archive.addfile(entry.header(), content)


def asset_folder(scope: Construct) -> Path:
    return _asset_folder(StackState.of(scope))


def remembered(folder: Path, path: Path, topic: str, work_out: Callable[[], str]) -> str:
    """What `work_out` says about a file. For a large one, a note in `folder` spares reading it at each synthesis."""
    if path.stat().st_size < _LARGE_FILE_BYTES:
        return work_out()
    identity = _identity(path)
    note = folder / ".steadyserve" / hashlib.sha256(ascii((topic, identity)).encode()).hexdigest()
    with suppress(FileNotFoundError):
        if (text := note.read_text()).endswith("\n"):  # Otherwise its writer was interrupted.
            return text[:-1]
    text = work_out()
    note.parent.mkdir(exist_ok=True)
    note.write_text(f"{text}\n")
    return text


@once_per_stack
def _asset_folder(stack_state: StackState) -> Path:
    stage = Stage.of(stack_state.stack)
    assert stage is not None
    folder = Path(stage.asset_outdir)
    folder.mkdir(parents=True, exist_ok=True)
    for partial in folder.glob("asset.*.partial"):
        _remove_if_abandoned(partial)
    return folder


@contextmanager
def _written_whole(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with _claimed(partial):
            with partial.open("wb") as output:
                yield output
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _claimed(partial: Path) -> Iterator[None]:
    """Hold a lock on a new file. It ends with this process, however that ends."""
    if sys.platform == "win32":  # There, a file that is open cannot be removed.
        yield
        return
    while True:
        with partial.open("ab") as claim:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(claim, fcntl.LOCK_EX)
            if partial.exists():  # Otherwise another synthesis removed it just before it was locked.
                yield
                return


def _remove_if_abandoned(partial: Path) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            partial.unlink()
            return
        with partial.open("r+b") as content:
            fcntl.flock(content, fcntl.LOCK_EX | fcntl.LOCK_NB)
            partial.unlink()


def _publish(scope: Construct, path: Path, digest: str) -> str:
    synthesizer, stage = Stack.of(scope).synthesizer, Stage.of(scope)
    assert stage is not None
    if synthesizer.bootstrap_qualifier is None:
        # Python sees a synthesizer of the user's own as it was before binding, so only the CDK can call it.
        id = f"Archive{len(scope.node.children)}"
        return s3_assets.Asset(scope, id, path=str(path), asset_hash=digest).s3_object_url
    location = synthesizer.add_file_asset(
        file_name=os.path.relpath(path, stage.outdir),
        packaging=FileAssetPackaging.FILE,
        # The CDK keeps one extension only, and SageMaker documents that the key ends in ".tar.gz".
        source_hash=f"{digest}.tar",
        display_name=scope.node.path,
    )
    return f"s3://{location.bucket_name}/{location.object_key}"


def _is_generated(folder: Path) -> bool:
    """Whether it is a virtual environment, or what another synthesis wrote under any name."""
    holds_assets = any(_ASSET.fullmatch(path.name) for path in folder.glob("asset.*"))
    return holds_assets or any((folder / mark).is_file() for mark in ("pyvenv.cfg", "conda-meta/history", "cdk.out"))


def _identity(path: Path) -> tuple[object, ...]:
    """Any write moves the change time, even one that restores the modification time."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(entries: Sequence[Entry], recipe: str, notes: Path) -> str:
    described = [(entry.name, entry.header().mode, _content_digest(entry, notes)) for entry in entries]
    return hashlib.sha256(ascii((_LAYOUT_VERSION, recipe, described)).encode()).hexdigest()


def _content_digest(entry: Entry, notes: Path) -> str:
    if isinstance(path := entry.source, bytes):
        return hashlib.sha256(path).hexdigest()

    def read() -> str:
        with path.open("rb") as content:
            refuse_pointer(str(path.parent), path.name, content.read(len(LFS_POINTER)))
            content.seek(0)
            return hashlib.file_digest(content, "sha256").hexdigest()

    return remembered(notes, path, "digest", read)
