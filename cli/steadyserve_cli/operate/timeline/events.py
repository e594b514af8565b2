"""What a history is made of."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple


class Span(NamedTuple):
    """``now`` is when the reading began."""

    start: datetime
    end: datetime
    now: datetime

    def holds(self, time: datetime) -> bool:
        """In a span that ends now, what arrives while we are reading is welcome."""
        return self.start <= time and (time <= self.end or self.end == self.now)


@dataclass(frozen=True)
class Event:
    """One line of a history.

    Attributes:
        source: `controller`, `autoscaling`, `alarm`, `requests`, `endpoint` or `stack`.
        outcome: One word in the source's own terms, such as `resized` or `ALARM`.
        failed: Whether something went wrong.
        part: `None` for the whole endpoint.
        until: For something that lasted or was repeated, its last time. `count` says how often it was seen.
    """

    time: datetime
    source: str
    outcome: str
    message: str
    failed: bool = False
    part: str | None = None
    until: datetime | None = None
    count: int = 1


@dataclass(frozen=True)
class Minute:
    """The total load, and the instances or copies that carried it. `None` is unknown.

    `would_hold` is the count of a policy that only watched.
    """

    time: datetime
    load: float | None
    replicas: float | None
    would_hold: float | None = None


@dataclass(frozen=True)
class Usage:
    """One part's load against its capacity. `unit` is the load's, and `saving` the latest of a policy that watched."""

    part: str
    unit: str
    replica_unit: str
    minutes: list[Minute]
    saving: str | None = None


def at(unix_s: float) -> datetime:
    return datetime.fromtimestamp(unix_s, UTC)
