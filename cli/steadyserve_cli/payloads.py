"""Reads what a user hands over on the command line: text, a file, or standard input."""

import json
import mimetypes
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

JSON, _JSON_LINES = "application/json", "application/jsonlines"

_CONTENT_TYPES = {
    ".csv": "text/csv",
    ".json": JSON,
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".libsvm": "text/libsvm",
    ".npy": "application/x-npy",
}
_TEXT_TYPES = (JSON, _JSON_LINES, "text/csv", "text/libsvm", "text/plain", "text/tab-separated-values")
_FILE_PREFIXES = ("@", "file://", "fileb://")  # Habits from curl and the AWS CLI.
_QUOTING = "in a shell, put JSON in single quotes"


class Payload(NamedTuple):
    body: bytes
    content_type: str


def read_payload(argument: str, content_type: str | None) -> Payload:
    """With a `content_type`, the bytes are sent as they are. Without, they are checked against the type inferred."""
    body, source = _read(argument)
    if content_type is not None:
        return Payload(body, content_type)
    if not body.strip():
        raise ValueError(f"{source or 'the payload'} is empty; give JSON or a file")
    content_type = content_type_of(source or "")
    if content_type is None or (content_type == "text/plain" and decode_text(body, source).lstrip()[:1] in "{["):
        content_type = JSON
    if content_type not in _TEXT_TYPES:
        return Payload(body, content_type)
    text = decode_text(body, source)
    if content_type == JSON:
        _parse(text, source, "for another format, add --content-type")
    return Payload(text.encode(), content_type)


def read_json(argument: str) -> Any:
    body, source = _read(argument)
    return _parse(decode_text(body, source), source, "give it as it was printed")


def content_type_of(name: str) -> str | None:
    """Return the type that a file's name tells, if it tells one."""
    guessed, compression = mimetypes.guess_type(name)
    return None if compression else _CONTENT_TYPES.get(Path(name).suffix.lower(), guessed)


def _read(argument: str) -> tuple[bytes, str | None]:
    """Return the bytes and where they came from, which is `None` for the argument itself."""
    if argument == "-":
        if sys.stdin.isatty():
            raise ValueError("""there is no input; give JSON such as '{"instances": [1, 2, 5]}', or a file""")
        return sys.stdin.buffer.read(), "standard input"
    for path in (argument, *(argument.removeprefix(prefix) for prefix in _FILE_PREFIXES)):
        if os.path.exists(path):  # noqa: PTH110  Unlike pathlib, it copes with text too long to be a name.
            return Path(path).read_bytes(), path
    if argument.startswith(_FILE_PREFIXES) or (
        re.fullmatch(r"[\w./~-]+\.[A-Za-z]+", argument) and content_type_of(argument)
    ):
        raise ValueError(f"there is no file {argument}")
    return os.fsencode(argument), None


def decode_text(body: bytes, source: str | None) -> str:
    """Windows tools write byte-order marks and UTF-16, which model servers do not read."""
    try:
        return body.decode(json.detect_encoding(body))
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{source or 'the payload'} is not UTF-8 text (byte {error.start}); "
            "save it as UTF-8, or give --content-type to send it as it is"
        ) from error


def _parse(text: str, source: str | None, advice: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError(f"{source or 'the payload'} is nested too deeply to be read as JSON; {advice}") from None
    except json.JSONDecodeError as error:
        fault = f"{error.msg} at line {error.lineno}, column {error.colno}"
        if source:
            raise ValueError(f"{source} is not JSON ({fault}); {advice}") from error
        raise ValueError(f"{text[:40]!r} is neither a file nor JSON ({fault}); {_QUOTING}; {advice}") from error


def read_payloads(argument: str, content_type: str | None, *, each_line: bool) -> list[Payload]:
    """Return one payload for each file of a folder, or for each line of JSON Lines, or else what `invoke` would send.

    Args:
        content_type: Sends the bytes unchecked. With JSON Lines' own type, such a file is one request.
        each_line: Split any text by line.
    """
    if os.path.isdir(argument):  # noqa: PTH112  Unlike pathlib, it copes with text too long to be a name.
        files = sorted(path for path in Path(argument).iterdir() if path.is_file() and not path.name.startswith("."))
        if not files:
            raise ValueError(f"the folder {argument} holds no files; put one request in each")
        return [payload for path in files for payload in read_payloads(str(path), content_type, each_line=each_line)]
    named_type = content_type_of(argument.strip())
    if not each_line and (named_type != _JSON_LINES or content_type not in (None, JSON)):
        return [read_payload(argument, content_type)]
    line_type = content_type or (named_type if named_type and named_type.startswith("text/") else JSON)
    payloads = []
    # Not splitlines(), which also splits at characters that JSON allows inside a string.
    for number, line in enumerate(re.split(r"\r\n?|\n", decode_text(_read(argument)[0], argument)), start=1):
        if line.strip():
            if line_type == JSON:
                advice = "put one whole request on each line; for another format, add --content-type"
                _parse(line, f"line {number} of {argument[:80]}", advice)
            payloads.append(Payload(line.encode(), line_type))
    if not payloads:
        raise ValueError(f"{argument} is empty; put one request on each line")
    return payloads
