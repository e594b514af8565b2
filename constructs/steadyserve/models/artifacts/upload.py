"""Turns a local folder or archive into the one `.tar.gz` in S3 that SageMaker wants."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from constructs import Construct

from steadyserve import packing
from steadyserve.archives.writing import copy_members, writing_archive
from steadyserve.checks import warn
from steadyserve.models.artifacts import local_archive
from steadyserve.models.handlers import StrPath
from steadyserve.packing import Entry
from steadyserve.s3_location import S3Location
from steadyserve_control.spec.model_files import CODE, FileFacts, Files, is_secret, json_in, read_facts

Layout = Callable[[str, Files], Callable[[str], str]]
"""Checks a model's files and says where each belongs. Its name enters the hash of a repacked archive."""


def as_given(source: str, files: Files) -> Callable[[str], str]:
    if not files:
        raise ValueError(f"{source} holds no file; give the model's files")
    return lambda name: name


class LocalModel:
    """A folder or a tar archive on this machine. With `single_file`, any other file counts as a folder of one.

    Attributes:
        source: Starts an error's sentence, such as "model_data 'models/ranker'".
        files: What the container would find.
    """

    def __init__(
        self, scope: Construct, given: StrPath, *, argument: str = "model_data", single_file: bool = False
    ) -> None:
        self.scope, self._path = scope, Path(given).expanduser()
        self.source = f"{argument} {str(self._path)!r}"
        if given == "" or not (self._path.is_dir() or self._path.is_file()):
            raise ValueError(
                f"{argument} is {str(given)!r}, which does not exist; give an s3:// URI, "
                f"or the path of a folder or archive (a relative path starts at {Path.cwd()})"
            )
        self._entries: list[Entry] | None = None
        if self._path.is_dir():
            self._entries = packing.folder_entries(scope, self._path)
        elif single_file and not local_archive.seems_an_archive(self._path):
            if not self._path.stat().st_size:
                raise ValueError(f"{self.source} is empty; save or copy the model again")
            self._entries = [Entry(self._path.name, self._path)]
        if self._entries is None:
            found = local_archive.survey_archive(scope, self._path, self.source)
            self.files, self._left_out = found.files, found.left_out
            packing.warn_of_secrets(scope, list(filter(is_secret, found.left_out)))
            if found.links:
                warn(scope, "symbolicLinks", found.links_warning(self.source))
        else:
            self.files = {entry.name: self._facts_of(entry) for entry in self._entries}

    def at_root(self, *suffixes: str) -> list[str]:
        """The names that end in one of these ways, outside any folder. Hidden files do not count."""
        return [name for name in self.files if "/" not in name and name[0] != "." and name.endswith(suffixes or "")]

    def json(self, name: str) -> dict[str, Any] | None:
        """The object in a configuration file, or `None` if there is no such file to read."""
        return json_in(self.source, self.files, name)

    def lacks(self, what: str, fix: str, *suffixes: str) -> ValueError:
        """The error for a missing file. One of that kind in a subfolder suggests the usual cause."""
        if below := next((name for name in self.files if "/" in name and name.endswith(suffixes)), None):
            fix = f"it has {below!r}, so give that file's folder, or pack with `tar -czf model.tar.gz -C <folder> .`"
        return ValueError(f"{self.source} has no {what} at its top, where the image looks; {fix}")

    def upload(self, layout: Layout, code: Sequence[Entry] = ()) -> S3Location:
        """Pack it. `layout` checks and places its files, and `code` replaces any `code/` that it has."""
        where = layout(self.source, self.files)
        if code:
            self._warn_of_displaced(code)

        def place(name: str) -> str | None:
            return None if code and name.startswith(CODE) else where(name)

        if self._entries is not None:
            placed = [replace(entry, name=name) for entry in self._entries if (name := place(entry.name))]
            return packing.upload_entries(self.scope, [*placed, *code])
        unchanged = not self._left_out and not code and all(place(name) == name for name in self.files)

        def write(output: IO[bytes]) -> None:
            if unchanged and local_archive.is_gzip(self._path):
                local_archive.copy_whole(self._path, output)
                return
            with writing_archive(output) as target, local_archive.reading(self._path, self.source) as archive:
                copy_members(archive, self.source, target, place)
                packing.add_entries(target, code)

        # Release 0.1 uploaded credentials, and that copy must not be taken for this one.
        recipe = layout.__name__ + (" without credentials" if any(map(is_secret, self._left_out)) else "")
        return packing.upload(self.scope, [Entry("archive", self._path), *code], write, recipe=recipe)

    def _facts_of(self, entry: Entry) -> FileFacts:
        with entry.open() as content:
            return read_facts(self.source, entry.name, entry.header().size, content)

    def _warn_of_displaced(self, code: Sequence[Entry]) -> None:
        same = {
            entry.name for entry in code if entry.name in self.files and self._facts_of(entry) == self.files[entry.name]
        }
        if lost := [name for name in self.files if name.startswith(CODE) and name not in same]:
            warn(
                self.scope,
                "codeReplaced",
                f"The handlers replace the {CODE} folder of {self.source}, so these are left out: "
                f"{', '.join(lost[:10])}{' and more' if lost[10:] else ''}. Put what is still needed in source_dir.",
            )
