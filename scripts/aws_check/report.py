"""What the check says while it runs, and at its end."""

import time
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "FAILS"
    OPEN = "not settled"
    NOTE = "note"


class Finding(NamedTuple):
    verdict: Verdict
    seen: str

    @classmethod
    def of(cls, holds: bool, seen: str) -> "Finding":
        return cls(Verdict.HOLDS if holds else Verdict.FAILS, seen)


NOT_REACHED = Finding(Verdict.OPEN, "the run did not get this far")


class CheckError(Exception):
    """AWS did not do what a step expects."""


def show(text: str) -> None:
    # A terminal or a pipe that has closed must not keep the stack from being deleted.
    with suppress(OSError):
        print(text, flush=True)


def say(text: str) -> None:
    show(f"[{time.strftime('%H:%M:%S')}] {text}")


def section(title: str, findings: Iterable[tuple[str, Finding]]) -> str:
    return "\n".join([title, *(f"  {verdict:<12}{claim}\n{'':<16}{seen}" for claim, (verdict, seen) in findings)])
