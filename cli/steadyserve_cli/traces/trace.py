"""A trace, the refusal of a file that can be read in more than one way, and the hints that settle it."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Literal

from steadyserve_cli.words import FIRST_DATED_S, format_duration, format_time, plural

_MOST_LISTED = 12
MINUTES_A_DAY = 24 * 60
FEWEST_MINUTES, LONGEST_SPAN_DAYS = 10, 400
TIME_UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "min": 60}

DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal[".", ","]
Duplicates = Literal["add", "highest"]
Gaps = Literal["repeat", "zero"]
Unit = Literal["count", "per-second", "per-minute", "counter"]

MEANING_OF_UNIT: dict[Unit, str] = {
    "count": "the requests in each bucket",
    "per-second": "requests per second",
    "per-minute": "requests per minute",
    "counter": "a running counter",
}


@dataclass(frozen=True)
class Trace:
    """The requests of consecutive minutes.

    Attributes:
        name: Where it came from.
        start: The first minute, in Unix seconds.
        notes: What the reader assumed or repaired, for the user to check.
        bucket_s: The seconds that each of the source's values stood for, or 0 where it lists single requests. Above
            60, a bucket is spread evenly over its minutes, so the real minutes had higher peaks than these.
    """

    name: str
    start: int
    requests: list[float]
    notes: tuple[str, ...] = ()
    bucket_s: int = 60

    @property
    def total(self) -> float:
        """All the requests."""
        return math.fsum(self.requests)

    @property
    def peak(self) -> float:
        """The requests of the busiest minute."""
        return max(self.requests)

    @property
    def is_dated(self) -> bool:
        """If not, its times count from the start of the recording."""
        return self.start >= FIRST_DATED_S

    def stretch(self, minutes: range) -> str:
        """Return how long some of its minutes last, and from when."""
        return f"{format_duration(60 * len(minutes))} from {self.time_of(minutes.start)}{' UTC' * self.is_dated}"

    def summary(self) -> str:
        """Return a line with the total, the span and the peak, by which a user can tell a misread file."""
        peak = plural(round(self.peak, None if self.peak >= 100 else 2), "request")
        averaged = f", averaged over {format_duration(self.bucket_s)}" if self.bucket_s > 60 else ""
        return (
            f"{self.name}: {plural(round(self.total), 'request')} in {self.stretch(range(len(self.requests)))}. "
            f"The peak is {peak} a minute, "
            f"at {self.time_of(self.requests.index(self.peak))}{averaged}."
        )

    def time_of(self, minute: int) -> str:
        """Return the UTC time of a minute, counted from the first."""
        return format_time(self.start + 60 * minute)


@dataclass(frozen=True)
class Hints:
    """Answers to what a file leaves open. ``None`` lets the reader work it out.

    Attributes:
        where: Pairs of a column or a label, and a value in which ``*`` stands for any text. Only matching rows count.
        add_series: Whether all series are known to be parts of the traffic.
        duplicates: What to do with rows of one series that have the same time.
        time_unit: One of ``TIME_UNITS``, for times that count from the start.
    """

    column: str | None = None
    time_column: str | None = None
    per_request: bool = False
    unit: Unit | None = None
    gaps: Gaps | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    timezone: tzinfo = UTC
    where: tuple[tuple[str, str], ...] = ()
    add_series: bool = False
    duplicates: Duplicates | None = None
    time_unit: str | None = None


class AmbiguousError(ValueError):
    """Nothing in the file tells which reading is meant. ``readings`` has what each choice of options would mean."""

    def __init__(self, doubt: str, readings: Mapping[str, str]) -> None:
        listed = [f"{options} {meaning}".strip() for options, meaning in readings.items()]
        if len(listed) > _MOST_LISTED:  # The general readings come last, and must stay.
            listed[_MOST_LISTED - 2 : -2] = [f"the like for {len(listed) - _MOST_LISTED} more"]
        super().__init__(f"{doubt}; pass {', or '.join(listed)}")


def option(flag: str, value: str) -> str:
    """Return an option with a value from the file, safe to paste into a shell."""
    # * matches what a terminal would act on.
    return f"{flag} {shlex.quote(''.join(character if character.isprintable() else '*' for character in value))}"


def quoted(text: str) -> str:
    """Return a text from the file for a message, cut short if it is long."""
    return repr(text if len(text) <= 80 else f"{text[:77]}...")
