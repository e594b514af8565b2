"""Judges an answer's body. A server sends the status 200 before it knows how a stream will end."""

import json
import re
from typing import Any

BUSY_STATUSES = (429, 503, 504)
"""What a server answers when it is overloaded rather than broken."""

_FIELDS = (b"data:", b"event:", b"error:", b"id:", b"retry:", b":")
_OPENS_A_RECORD = re.compile(rb'\{\s*("|\}|$)')
# Where OpenAI's and Anthropic's formats, TGI, LMI, SGLang, Triton, llama.cpp and Ollama put a piece of the answer.
_CONTENT = {"content", "text", "text_output", "generated_text", "outputs", "response", "refusal", "audio"}
_CONTENT |= {"reasoning", "reasoning_content", "thinking", "tool_calls", "function_call", "partial_json"}
_WRAPPERS = {"choices", "delta", "message", "token", "details", "meta_info"}
# A stream with one of these fields marks its end too.
_PROMISES_AN_END = {"choices", "meta_info", "done", "stop"}
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_BOOKKEEPING = re.compile(r"ping|keep.?alive|heartbeat|(message|content_block)_(start|stop)|response\.(?!.*delta).*")
# LMI streams this one document in pieces.
_OPEN_TEXT = re.compile(rb'\{\s*"generated_text":\s*"[^"]')


class Failure(Exception):
    """A request that got no good answer. ``busy`` tells that less load would cure it."""

    def __init__(self, message: str, *, busy: bool = False) -> None:
        super().__init__(message)
        self.busy = busy


class Answer:
    """One answer, as server-sent events, as JSON records or as plain bytes. Each method may raise `Failure`."""

    def __init__(self) -> None:
        self._rest, self._data, self._event = b"", b"", ""
        self._form: str | None = None
        self._owes_an_end = self._ended = False
        self.pieces = 0
        """The events or records so far that had content. A language model sends one for each token."""

    def add(self, received: bytes) -> bool:
        """Take the next bytes, which may end anywhere, and tell whether they bring some of the content."""
        self._rest += received
        self._form = self._form or _form_of(self._rest.lstrip())
        if self._form == "events":
            complete = self._rest[: max(self._rest.rfind(b"\n"), self._rest.rfind(b"\r", 0, -1)) + 1]
            self._rest = self._rest[len(complete) :]
            self.pieces += (found := sum(map(self._line, complete.splitlines())))
            return found > 0
        if self._form == "records":
            return self._records()
        if self._form:
            self._rest = b""
        return bool(self._form and received.strip())

    def end(self) -> None:
        """Refuse a stream that stopped within a record, or before the mark with which its format ends."""
        if self._form == "events":
            self._line(self._rest.rstrip())
        if self._data or (self._form == "records" and self._rest) or (self._owes_an_end and not self._ended):
            raise Failure("the stream was cut short")

    def whole(self, body: bytes) -> None:
        """Judge an answer that was not timed as a stream, though it may be one. A large one is costly to parse."""
        if body.lstrip().startswith(_FIELDS) or b'}\n{"' in body:
            self.add(body)
            self.end()
        elif b'"error"' in body:
            self.add(body)

    def _line(self, line: bytes) -> bool:
        field, _, value = (part.strip() for part in line.partition(b":"))
        if not line:
            # Data that never became a record is the model's own text.
            was_text, self._data, self._event = bool(self._data), b"", ""
            return was_text
        if field == b"event":
            self._event = excerpt(value)
        elif field == b"error" or (field == b"data" and self._event == "error"):
            raise _failure(_parse(value) or excerpt(value))
        elif field == b"data" and value == b"[DONE]":
            self._ended = True
        elif field == b"data":
            data, self._data = self._data + value, b""
            if isinstance(record := _parse(data), dict):
                return self._record(record)
            if not _OPENS_A_RECORD.match(data):
                return bool(data) and not _BOOKKEEPING.fullmatch(self._event)
            self._data = data  # A record may take several lines.
        return False

    def _records(self) -> bool:
        text, found = self._rest.decode(errors="surrogateescape").lstrip(), 0
        try:
            while text:
                record, end = json.JSONDecoder(strict=False).raw_decode(text)
                text, found = text[end:].lstrip(), found + (isinstance(record, dict) and self._record(record))
        except (ValueError, RecursionError):
            pass  # The rest of it is still to come.
        self._rest = text.encode(errors="surrogateescape")
        self.pieces += found
        return found > 0 or _OPEN_TEXT.match(self._rest) is not None

    def _record(self, record: dict[str, Any]) -> bool:
        kind, fields = str(record.get("type") or record.get("object") or self._event), _leaves(record)
        reasons = [value for name, value in fields if name == "finish_reason"]
        # A number under this name may be a model's own output.
        has_error = record.get("error") and isinstance(record["error"], str | dict)
        if has_error or kind in ("error", "response.failed") or re.search("'(error|abort)'", str(reasons)):
            raise _failure(record)
        self._owes_an_end |= not _PROMISES_AN_END.isdisjoint(record) or isinstance(record.get("token"), dict)
        self._owes_an_end |= kind.endswith(("_delta", ".delta"))
        self._ended |= bool(reasons or record.get("generated_text")) or kind in _LAST_EVENTS
        self._ended |= record.get("done") is True or record.get("stop") is True
        if _BOOKKEEPING.fullmatch(kind):
            return False
        if record.keys().isdisjoint(_CONTENT | _WRAPPERS):  # A format of the user's own.
            return bool(record)
        return any(name in _CONTENT or name in ("delta", "message", "token") for name, _ in fields)


def excerpt(body: bytes) -> str:
    return body[:300].decode(errors="replace")


def _form_of(start: bytes) -> str | None:
    """Return ``None`` while too little has come to tell."""
    if start.startswith(_FIELDS):
        return "events"
    if any(field.startswith(start) for field in _FIELDS):
        return None
    return "records" if _OPENS_A_RECORD.match(start) else "plain"


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _leaves(record: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the fields that are not empty, with those of a wrapper in its place."""
    found = []
    for name, value in record.items():
        for each in value if isinstance(value, list) else [value]:
            found += _leaves(each) if name in _WRAPPERS and isinstance(each, dict) else [(name, each)] * bool(each)
    return found


def _failure(report: Any) -> Failure:
    text = json.dumps(report, ensure_ascii=False)
    status = re.search(r'"(?:code|status|status_code|http_status_code)": "?(\d+)', text)
    busy = bool(status and int(status[1]) in BUSY_STATUSES) or "overloaded" in text.lower()
    return Failure(f"the answer reports an error: {text[:300]}", busy=busy)
