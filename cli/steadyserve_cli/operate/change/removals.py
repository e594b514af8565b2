"""Keeps the autoscaling that a command removes, from before the first step until it is restored.

A second run can see only what the first one left, so without this copy it would report too little to restore.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import click

from steadyserve_cli.operate.account import Account, Json, ignoring, is_denied, may_pass
from steadyserve_cli.operate.model.parts import Endpoint
from steadyserve_cli.operate.model.tracking import signal_of
from steadyserve_control.spec.kinds import canonical

REMOVED_FORMAT = 1
_PARAMETER_ROOT = "/steadyserve/removed"


class Removals:
    """One endpoint's copies, by part, such as `variant/AllTraffic`.

    They are in Parameter Store, where any machine finds them. If that is refused, they are in a local file.
    """

    def __init__(self, account: Account, endpoint: Endpoint) -> None:
        self._account = account
        self._created = endpoint.created and endpoint.created.timestamp()
        self._folder = f"{_PARAMETER_ROOT}/{canonical(endpoint.name)}"
        digest = hashlib.sha256(canonical(endpoint.arn).encode()).hexdigest()[:12]
        self._local = Path(click.get_app_dir("steadyserve"), "removed", f"{canonical(endpoint.name)}-{digest}")
        self._in_account = False
        texts = {str(path): path.read_text("ascii", "replace") for path in self._local.glob("*.saved")}
        with ignoring(is_denied):
            found = account.every("ssm", "get_parameters_by_path", "Parameters", Path=self._folder, Recursive=True)
            texts |= {each.get("Name", self._folder): each.get("Value", "") for each in found}
            self._in_account = True
        copies = sorted((_decode(where, text) for where, text in texts.items()), key=lambda copy: copy["time"])
        # An endpoint of the same name may have come before this one.
        self._copies = {copy["part"]: copy for copy in copies if copy["endpoint_created"] == self._created}

    def saved(self, *, finished: bool | None = None) -> dict[str, Json]:
        """Return what was removed from each part: by commands that ran to their end, that did not, or by either."""
        return {key: copy["saved"] for key, copy in self._copies.items() if finished in (None, copy["finished"])}

    def keep(self, parts: dict[str, Json], *, finished: bool) -> Path | None:
        """Write the copies. Return the local folder, if it had to take any."""
        local = None
        for key, saved in parts.items():
            stamp = {"format": REMOVED_FORMAT, "time": datetime.now(UTC).isoformat(), "endpoint_created": self._created}
            text = _encode(stamp | {"part": key, "finished": finished, "saved": saved})
            if not self._put_parameter(key, text):
                local = self._local
                local.mkdir(parents=True, exist_ok=True)
                partial = self._file(key).with_suffix(".partial")
                partial.write_text(text)
                partial.replace(self._file(key))
        return local

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._file(key).unlink(missing_ok=True)
            if self._in_account and key in self._copies:
                with ignoring("ParameterNotFound"):
                    self._account.client("ssm").delete_parameter(Name=f"{self._folder}/{key}")

    def _put_parameter(self, key: str, text: str) -> bool:
        if not self._in_account:
            return False
        with ignoring(lambda error: not may_pass(error)):
            self._account.client("ssm").put_parameter(
                Name=f"{self._folder}/{key}",
                Description="Autoscaling that steadyserve removed. `steadyserve scale --restore-last` puts it back.",
                Value=text,
                Type="String",
                Tier="Intelligent-Tiering",
                Overwrite=True,
            )
            return True
        return False

    def _file(self, key: str) -> Path:
        return self._local / f"{key.replace('/', '.')}.saved"


@dataclass(frozen=True)
class Keeping:
    """What one change does about the copies.

    Attributes:
        parts: What must be safe before its first step.
        end: Runs after its last step.
        earlier: What finished changes removed, and nobody has restored.
    """

    removals: Removals
    parts: dict[str, Json]
    end: Callable[[], object]
    earlier: dict[str, Json] = field(default_factory=dict)

    def begin(self) -> Path | None:
        return self.removals.keep(self.parts, finished=False)


def document(endpoint: str, parts: dict[str, Json]) -> Json:
    """Return the form in which removed autoscaling is printed, and which `restore` takes."""
    return {"format": REMOVED_FORMAT, "endpoint": endpoint, "parts": parts}


def merged(before: Json, now: Json) -> Json:
    """Add what an interrupted command had already removed from a part to what is left of it."""
    both = before | now
    if "resume_tables" in both:
        both["resume_tables"] = sorted({*before.get("resume_tables", ()), *now.get("resume_tables", ())})
    if "scaling" in before and "scaling" in now:
        old, new = before["scaling"], now["scaling"]
        # A policy that has been replaced since would now be a second one on its metric.
        tracked = set(filter(None, map(signal_of, new.get("policies", []))))
        policies = [policy for policy in old.get("policies", []) if signal_of(policy) not in tracked]
        both["scaling"] = new | {
            "policies": _union("PolicyName", policies, new.get("policies", [])),
            "schedules": _union("ScheduledActionName", old.get("schedules", []), new.get("schedules", [])),
            "alarms": old.get("alarms", {}) | new.get("alarms", {}),
        }
    return both


def _union(name: str, old: list[Json], new: list[Json]) -> list[Json]:
    return list({item[name]: item for item in [*old, *new]}.values())


def _encode(copy: Json) -> str:
    """A parameter holds 8 KB at most, and may not contain `{{`."""
    return base64.b64encode(zlib.compress(json.dumps(copy).encode(), 9)).decode()


def _decode(where: str, text: str) -> Json:
    with suppress(ValueError, zlib.error):
        match json.loads(zlib.decompress(base64.b64decode(text))):
            case {"format": version} if version != REMOVED_FORMAT:
                pass
            case {"time": str(), "endpoint_created": _, "part": str(), "finished": bool(), "saved": dict()} as copy:
                return dict(copy)
    raise ValueError(f"{where} should hold removed autoscaling, but is damaged or from a newer steadyserve; delete it")
