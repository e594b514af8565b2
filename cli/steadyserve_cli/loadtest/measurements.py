"""What a load test found, and the file that keeps it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Any, get_type_hints

from steadyserve_cli.deploy_lines import PLATFORMS
from steadyserve_cli.simulation.goal import Goal
from steadyserve_control.spec.checks import check_choice, check_number

FORMAT = 1
ARRIVALS = ("even", "random")

_KIND = "steadyserve-loadtest"
_LARGEST_FILE_BYTES = 10_000_000


class Verdict(StrEnum):
    """How a step went. Only the first two say anything about the server's capacity."""

    HELD = "held"
    BROKE = "broke"
    ERRORS = "errors"
    GENERATOR = "generator"
    FLEET_CHANGED = "fleet-changed"


class Ending(StrEnum):
    """Why the test stopped."""

    FOUND = "found"
    TOO_SLOW = "too-slow"
    MAX_RATE = "max-rate"
    MAX_TIME = "max-time"
    ERRORS = "errors"
    GENERATOR = "generator"
    FLEET_CHANGED = "fleet-changed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Step:
    """One rate, held for a while. The latencies are those of the answers, and ``None`` if there were none.

    Attributes:
        per_second: The requests sent, to all replicas together.
        late: The requests that were slower than the goal, or failed.
        failed: Those that got an error, or no answer.
        answered_per_second: The rate at which answers came back.
        lag_s: The longest that the generator itself was behind.
        stream_s: How long an answer went on after its first chunk, on average, where the goal is on that chunk.
        between_tokens_s: With that goal, the mean time from one piece of an answer to the next.
    """

    per_second: float
    verdict: Verdict
    requests: int
    late: int
    failed: int
    answered_per_second: float | None
    mean_s: float | None
    deviation_s: float | None
    p50_s: float | None
    p90_s: float | None
    p99_s: float | None
    lag_s: float
    stream_s: float
    between_tokens_s: float | None = None


_UNKNOWN_WITHOUT_ANSWERS = {name for name, kind in get_type_hints(Step).items() if kind == float | None}


@dataclass(frozen=True)
class Subject:
    """What was tested. A bare address has no ``platform``, and ``price`` is US dollars for one replica and hour."""

    name: str
    platform: str | None
    replicas: int
    instance_type: str | None = None
    region: str | None = None
    component: bool = False
    price: float | None = None


@dataclass(frozen=True)
class LoadTest:
    """A whole test. ``detail`` says more about the ending, such as the server's error."""

    subject: Subject
    goal: Goal
    arrivals: str
    started: str
    steps: tuple[Step, ...]
    ending: Ending
    detail: str = ""

    @property
    def per_minute(self) -> float | None:
        """The most requests a minute that one replica carried within the goal."""
        held = [step.per_second for step in self.steps if step.verdict is Verdict.HELD]
        return 60 * max(held) / self.subject.replicas if held else None

    @property
    def found_limit(self) -> bool:
        """If not, a replica may carry more than ``per_minute``."""
        return self.ending is Ending.FOUND

    def to_json(self) -> dict[str, Any]:
        return {"kind": _KIND, "format": FORMAT, **asdict(self), "per_minute": self.per_minute}


def write_loadtest(test: LoadTest, path: Path) -> None:
    path.write_text(json.dumps(test.to_json(), indent=2) + "\n", encoding="utf-8")


def read_loadtest(path: Path) -> LoadTest:
    """Read what `steadyserve loadtest` wrote, or printed with --json."""
    with path.open("rb") as file:
        content = file.read(_LARGEST_FILE_BYTES)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise ValueError(f"{path} is not a load test's file; give the one that `steadyserve loadtest` wrote")
    if document.get("format") != FORMAT:
        raise ValueError(f"{path} has the format {document.get('format')!r}, not {FORMAT}; upgrade steadyserve")
    try:
        return _parse(document)
    except KeyError as error:
        raise ValueError(f"{path} lacks {error}; run the load test again") from error
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error}); run the load test again") from error


def _parse(document: dict[str, Any]) -> LoadTest:
    subject, goal = Subject(**_known(Subject, document["subject"])), Goal(**_known(Goal, document["goal"]))
    check_choice("platform", subject.platform, (*PLATFORMS, None))
    check_choice("arrivals", document["arrivals"], ARRIVALS)
    check_number("replicas", subject.replicas, at_least=1, whole=True)
    check_number("price", subject.price or 0, at_least=0)
    check_number("seconds", goal.seconds, above=0)
    check_number("percent", goal.percent, above=0, below=100)
    if not all(isinstance(text, str) for text in (subject.name, subject.instance_type or "", subject.region or "")):
        raise ValueError("a name is not text")
    steps = tuple(_step(_known(Step, {"between_tokens_s": None, **step})) for step in document["steps"])
    ending = Ending(document["ending"])
    return LoadTest(subject, goal, document["arrivals"], str(document["started"]), steps, ending, document["detail"])


def _step(values: dict[str, Any]) -> Step:
    verdict = Verdict(values.pop("verdict"))
    for name, value in values.items():
        if value is not None or name not in _UNKNOWN_WITHOUT_ANSWERS:
            check_number(name, value, at_least=0, below=1e9)
    for name in ("per_second", "requests", "mean_s") if verdict is Verdict.HELD else ("per_second",):
        check_number(name, values[name], above=1e-6)
    return Step(verdict=verdict, **values)


def _known(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    """A later release may add fields without a new format."""
    return {field.name: values[field.name] for field in fields(kind)}
