"""What is stored for a workload: the controller's record, an operator's changes, and a pause."""

import json
import zlib
from dataclasses import dataclass, field
from typing import Any

from steadyserve_control.loop.record import Record
from steadyserve_control.spec.checks import LaterFormatError

_STAND_IN = "stand_in_"
TEXT_FIELDS = ("state", "checksum", f"{_STAND_IN}state", f"{_STAND_IN}checksum", "overrides")


@dataclass
class Item:
    """A field stays as it was read, even a damaged one, until it is set.

    Attributes:
        fields: Text under ``TEXT_FIELDS``, and ``True`` under ``paused``. A store keeps any others as they are.
        revision: The store's own mark of the version that was read; ``None`` for a new item.
        written: When the item was last written, in Unix seconds.
        keeps_later_record: Whether the record that was read is a later release's. That stays in its place, for the
            day when the release is back, and this one's stands in beside it.
    """

    key: str
    fields: dict[str, Any] = field(default_factory=dict)
    revision: Any = None
    written: float = 0
    keeps_later_record: bool = False

    def read_record(self) -> Record:
        """Return the controller's memory, blank at first. Raise ``ValueError`` if it is damaged."""
        try:
            return self._record("") or Record()
        except LaterFormatError:
            self.keeps_later_record = True
        return self._record(_STAND_IN) or Record.afresh(json.loads(self._text("state")).get("good_settings"))

    def set_record(self, record: Record) -> None:
        text = json.dumps(record.to_json(), separators=(",", ":"), allow_nan=False)
        prefix = _STAND_IN if self.keeps_later_record else ""
        self.fields = {name: value for name, value in self.fields.items() if not name.startswith(_STAND_IN)}
        self.fields |= {f"{prefix}state": text, f"{prefix}checksum": _checksum(text)}

    def read_overrides(self) -> str | None:
        """Return the operator's changes as stored. Raise ``ValueError`` if they are not text."""
        return self._text("overrides") if "overrides" in self.fields else None

    def set_overrides(self, text: str | None) -> None:
        self.fields.pop("overrides", None)
        if text is not None:
            self.fields["overrides"] = text

    @property
    def paused(self) -> bool:
        """Only a pause writes the field, so whatever else is found in it counts as one."""
        return self.fields.get("paused", False) is not False

    def set_paused(self, paused: bool) -> None:
        self.fields.pop("paused", None)
        if paused:
            self.fields["paused"] = True

    def _record(self, prefix: str) -> Record | None:
        if not self.fields.keys() & {f"{prefix}state", f"{prefix}checksum"}:
            return None
        text = self._text(f"{prefix}state")
        # Damage that still parses, such as an earlier start of a wait, could otherwise scale in early.
        if self._text(f"{prefix}checksum") != _checksum(text):
            raise ValueError("its checksum is wrong")
        try:
            return Record.from_json(json.loads(text))
        except (KeyError, TypeError) as error:
            raise ValueError(f"it has the wrong shape: {error}") from error

    def _text(self, name: str) -> str:
        text = self.fields.get(name)
        if not isinstance(text, str):
            raise ValueError(f"the attribute {name!r} is missing or is not text")
        return text


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"
