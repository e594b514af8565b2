"""Open a file as text, whatever its compression and encoding, as often as its reader needs."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, TextIO, TypeVar, cast

from steadyserve_cli.traces.table import Ledger
from steadyserve_cli.traces.trace import quoted

_Record = TypeVar("_Record")
_SNIFFED_BYTES = 64 * 1024
_HEAD_LINES = 300
_LONGEST_LINE, _LARGEST_DOCUMENT = 10_000_000, 150_000_000
_COMPRESSED: dict[bytes, Callable[[Path], object]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"PAR1": "a Parquet file",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}
# Excel saves in Windows-1252, whose other characters are not valid UTF-8.
codecs.register_error("as-cp1252", lambda at: (at.object[at.start : at.end].decode("cp1252", "replace"), at.end))  # type: ignore


class Source:
    """A file of text. ``head`` has its first lines, by which its format is recognised."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self._path = name, path
        with self._open_bytes() as file:
            start = file.read(_SNIFFED_BYTES)
        if kind := _NOT_TEXT.get(start[:4]):
            raise ValueError(f"it is {kind}; save the trace as CSV")
        if start[257:262] == b"ustar":
            raise ValueError(
                "it is a tar archive; give the files in it, as with `tar -xOf FILE | steadyserve replay -`"
            )
        self._encoding = json.detect_encoding(start)
        self.head: list[str] = []
        with self._open() as text:
            while len(self.head) < _HEAD_LINES and (line := text.readline(_LONGEST_LINE + 1)):
                self.head.append(line)
                if len(line) > _LONGEST_LINE:  # Only a JSON document may have such a line.
                    break
        if not any(line.strip() for line in self.head):
            raise ValueError("it is empty")

    def lines(self) -> Iterator[str]:
        """Yield the lines from the first, and never hold one that is past the limit."""
        with self._open() as text:
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE + 1), ""), start=1):
                if len(line) > _LONGEST_LINE:
                    raise ValueError(f"line {number} is over {_LONGEST_LINE:,} characters; give each row its own line")
                yield line

    def whole(self) -> str:
        """Return all of the text, once it is known to be within the limit."""
        with self._open_bytes() as file:
            file.seek(_LARGEST_DOCUMENT)
            if file.read(1):
                raise ValueError(f"it is one JSON document of over {_LARGEST_DOCUMENT:,} bytes; give JSON Lines or CSV")
        with self._open() as text:
            return text.read()

    def _open(self) -> TextIO:
        return io.TextIOWrapper(self._open_bytes(), self._encoding, errors="as-cp1252")

    def records(
        self, parse: Callable[[str], _Record | None], resembles: re.Pattern[str], kind: str, ledger: Ledger
    ) -> Iterator[tuple[int, _Record]]:
        """Yield the record that ``parse`` finds in each line of a log.

        A log also holds messages, which are left out. A line that ``resembles`` a record but is none is refused,
        unless a copy or a rotation may have cut it: the first line at its start, or the last at its end.
        """
        for line, text in enumerate(self.lines(), start=1):
            if (record := parse(text)) is not None:
                yield line, record
            elif not resembles.search(text):
                if not text.isspace():
                    ledger.leave_out("of other text", line)
            elif not text.endswith(("\n", "}")) or (line == 1 and not text.startswith("{")):
                ledger.leave_out("cut short", line)
            else:
                raise ValueError(f"line {line}: {quoted(text.strip())} is not {kind}; correct or remove it")

    def _open_bytes(self) -> BinaryIO:
        with self._path.open("rb") as file:
            start = file.read(8)
        for magic, open_compressed in _COMPRESSED.items():
            if start.startswith(magic):
                return cast(BinaryIO, open_compressed(self._path))
        return self._path.open("rb")
