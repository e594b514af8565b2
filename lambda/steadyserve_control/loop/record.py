"""What the controller remembers about a workload between ticks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from steadyserve_control.loop.shadow import Shadow
from steadyserve_control.policy import State
from steadyserve_control.spec.checks import LaterFormatError, format_of
from steadyserve_control.spec.settings import Settings, bases_of

RECORD_FORMAT = 3
"""Each format only added fields with defaults. The third is written only for a record that uses one of its own."""
_FIELDS_OF_FORMAT_3 = {"other_memories", "blind_minutes", "restarts", "restarted_at", "stand_in", "shadow", "need"}
WARM_UP_ATTEMPTS = 3
_MOST_RESTARTS = 3
_FORGET_RESTARTS_AFTER_S = 86_400
_BACK_OFF_MINUTES = (2, 4, 8)
_COUNTS_KEPT = 30
_LONGEST_TICK_S = 90
_OLDEST_PERIOD_S = 3600
_NEED_LASTS_S = 300


class Order(NamedTuple):
    """A resize that was sent, or was about to be, and has not been seen to finish."""

    time: float
    previous: int
    replicas: int
    counted_as_failure: bool = False


class Streak(NamedTuple):
    """Failures in a row, and the latest of them."""

    length: int = 0
    time: float = 0
    message: str = ""
    retry_at: float = 0

    def extended(self, time: float, message: str, max_failures: int) -> "Streak":
        excess = self.length + 1 - max_failures
        minutes = 0 if excess < 0 else _BACK_OFF_MINUTES[min(excess, len(_BACK_OFF_MINUTES) - 1)]
        # Half a tick less, so that jitter does not cost a whole one.
        return Streak(self.length + 1, time, message, time + minutes * 60 - 30)

    def backing_off(self, now: float) -> str | None:
        """Say why nothing is to be tried now, if that is so."""
        if now >= self.retry_at:
            return None
        return f"backing off for {self.retry_at - now:.0f} s after {self.length} failures in a row ({self.message})"


class Need(NamedTuple):
    """The count that the policies wanted at ``time``, and what a shared limit has ``allowed`` while ``held_since``."""

    replicas: int
    time: float
    allowed: int = 0
    held_since: float | None = None

    @property
    def unmet(self) -> int:
        return 0 if self.held_since is None else max(self.replicas - self.allowed, 0)

    @property
    def held_s(self) -> float:
        return 0 if self.held_since is None else max(self.time - self.held_since, 0)


@dataclass
class Memory:
    """What is kept for one policy.

    Attributes:
        warm_ups_left: Attempts left at giving the policy its history.
        restarts: How often it has lost its state after a warm-up, with never a day between, last at ``restarted_at``.
        stand_in: The state that it works on for as long as ``policy_state`` is that of a later release.
    """

    policy_state: State = None
    warm_ups_left: int = 0
    restarts: int = 0
    restarted_at: float = 0
    stand_in: State = None

    @property
    def state(self) -> State:
        return self.policy_state if self.stand_in is None else self.stand_in

    def keep(self, state: State, *, afresh: bool) -> None:
        """Store a new state. One that was begun ``afresh`` never replaces one in a later format."""
        stored, new = format_of(self.policy_state), format_of(state)
        if self.stand_in is not None and new >= stored:
            self.stand_in = None  # The later release is back, and carries on where it stopped.
        elif (afresh or self.stand_in is not None) and new < stored and (new or state is None):
            self.stand_in = state
        else:
            self.policy_state, self.stand_in = state, None

    def note_restart(self, restarted: bool, now: float) -> None:
        """Ask for a new warm-up for a policy that lost its state, unless it keeps losing it."""
        if now - self.restarted_at > _FORGET_RESTARTS_AFTER_S:
            self.restarts = self.restarted_at = 0
        if restarted and not self.warm_ups_left:
            self.restarts, self.restarted_at = self.restarts + 1, now
            self.warm_ups_left = WARM_UP_ATTEMPTS if self.restarts <= _MOST_RESTARTS else 0


@dataclass
class Record(Memory):
    """The memory of the workload's first policy, and all the rest. Times are Unix seconds.

    Attributes:
        tick: The scheduled time of the latest tick that handled the workload.
        time: When that tick really ran.
        good_settings: The latest settings that passed their checks.
        other_memories: Those of any further policies in them.
        ready_counts: ``[time first seen, ready replicas]`` for the latest changes.
        counted_at: When the counts were last read.
        unwatched: A recent span without ticks, at some moment of which the ready count changed.
        short_since: Since when fewer replicas are ready than desired, with none arriving.
        unknown_since: Since when a load is unknown.
        blind_minutes: The ticks with requests since a latency goal last knew how many were late.
        deferred_since: Since when each tick has run out of time for a resize.
        clock_doubted_at: When a tick found that ``time`` lay in the future.
        slow_policy: Whether a user's policy took so long that its turn now comes last.
        problem: What the policy said that no count can cure, in its latest decision.
        beliefs: What it believed then.
        last_resize: The latest order that the platform took.
        log: Where the controller's reports are kept, such as its log group.
        check_failures: Failures to read the workload or to decide. Any clean tick ends the streak.
        resize_failures: Failures to get a count. The waits between attempts do not end the streak.
        shadow: The fleet that the policies would have held, while they only watch.
        need: Under a shared limit, what it asks for, unless the controller may not resize it.
    """

    tick: float = 0
    time: float = 0
    good_settings: dict[str, Any] | None = None
    other_memories: list[Memory] = field(default_factory=list)
    ready_counts: list[tuple[float, int]] = field(default_factory=list)
    order: Order | None = None
    short_since: float | None = None
    unknown_since: float | None = None
    blind_minutes: int = 0
    check_failures: Streak = field(default_factory=Streak)
    resize_failures: Streak = field(default_factory=Streak)
    conflict: bool = False
    settings_problem: str | None = None
    outcome: str | None = None
    reason: str | None = None
    load: float | None = None
    ready: int | None = None
    desired: int | None = None
    deferred_since: float | None = None
    clock_doubted_at: float | None = None
    slow_policy: bool = False
    problem: str | None = None
    beliefs: dict[str, float] = field(default_factory=dict)
    last_resize: Order | None = None
    log: str | None = None
    counted_at: float | None = None
    unwatched: tuple[float, float] | None = None
    shadow: Shadow | None = None
    need: Need | None = None

    @property
    def own_counts(self) -> tuple[int, int]:
        """The ready and the desired replicas of the fleet that the policies decide for."""
        fleet = self.shadow or self
        return fleet.ready or 0, fleet.desired or 0

    @property
    def failures(self) -> Streak:
        """The longer of the two streaks."""
        return max(self.check_failures, self.resize_failures)

    @property
    def memories(self) -> list[Memory]:
        return [self, *self.other_memories]

    def set_memories(self, memories: Sequence[Memory]) -> None:
        first, *self.other_memories = [Memory(*(getattr(one, name) for name in vars(Memory()))) for one in memories]
        vars(self).update(vars(first))

    @classmethod
    def afresh(cls, good_settings: Any) -> Self:
        """Return a record that knows only the settings, so that each of their policies warms up."""
        if not (bases := bases_of(good_settings)):
            return cls()
        record = cls(good_settings=good_settings)
        record.set_memories([Memory(warm_ups_left=WARM_UP_ATTEMPTS) for _ in bases])
        return record

    def adopt(self, settings: Settings) -> None:
        """Make these the good settings. A policy keeps its memory for as long as its class and its load stay."""
        if (document := settings.to_json()) == self.good_settings:
            return
        earlier = list(zip(bases_of(self.good_settings), self.memories, strict=False))

        def memory_for(basis: list[Any]) -> Memory:
            index = next((index for index, one in enumerate(earlier) if one[0] == basis), None)
            return Memory(warm_ups_left=WARM_UP_ATTEMPTS) if index is None else earlier.pop(index)[1]

        self.set_memories([memory_for(basis) for basis in bases_of(document)])
        if not settings.observe_only or bases_of(document) != bases_of(self.good_settings):
            self.shadow = None
        if settings.observe_only or not settings.share:
            self.need = None
        self.good_settings = document
        # The change may be the cure, so try it at once.
        self.check_failures = self.check_failures._replace(retry_at=0)
        self.resize_failures = self.resize_failures._replace(retry_at=0)

    def note_counts(self, ready: int, desired: int) -> None:
        if ready >= desired:
            self.short_since = None
        elif self.short_since is None or ready > (self.ready or 0):
            self.short_since = self.time
        if self.unwatched and self.time - self.unwatched[1] > _OLDEST_PERIOD_S:
            self.unwatched = None
        if not self.ready_counts or self.ready_counts[-1][1] != ready:
            self.ready_counts = [*self.ready_counts, (self.time, ready)][-_COUNTS_KEPT:]
            if self.counted_at is not None and self.time - self.counted_at > _LONGEST_TICK_S:
                self.unwatched = self.counted_at, self.time
        self.ready, self.desired, self.counted_at = ready, desired, self.time

    def note_loads(self, loads: Sequence[float | None], sees_late: Sequence[bool | None]) -> None:
        """Take in each policy's load, and whether it could count late requests, if the minute could show that."""
        self.load = loads[0]
        # With no replica ready, there is nothing that should have reported.
        self.unknown_since = (self.unknown_since or self.time) if self.ready and None in loads else None
        if all(sees_late):
            self.blind_minutes = 0
        elif self.ready and False in sees_late:
            self.blind_minutes += 1

    def note_need(self, replicas: int, *, updating: bool) -> None:
        """After a resize, a policy may hold for a while before it asks for more. What was unmet stands meanwhile."""
        need = self.need or Need(replicas, self.time)
        if not need.unmet or replicas != self.desired or not (updating or self.time - need.time <= _NEED_LASTS_S):
            need = need._replace(replicas=replicas, time=self.time)
        self.need = need._replace(time=self.time) if updating else need

    def ready_in_minute(self, start: float) -> int:
        """Return the likeliest count in the middle of a past minute. A change is seen half a tick late, on average."""
        seen = [count for seen_at, count in self.ready_counts if seen_at <= start + 60]
        return seen[-1] if seen else self.ready_counts[0][1]

    def ready_during(self, start: float, end: float) -> int | None:
        """Return how many replicas were ready throughout a past period, or ``None`` if that may have changed.

        For a period before the first count, this can only be that count.
        """
        if self.unwatched and self.unwatched[0] <= end and start < self.unwatched[1]:
            return None
        (_, ready), *changes = self.ready_counts
        for seen_at, count in changes:
            if seen_at <= start:
                ready = count
            elif seen_at <= end + 60:  # A change is seen up to a tick after it happens.
                return None
        return ready

    def had_counted_by(self, time: float) -> bool:
        return self.ready_counts[0][0] <= time

    def to_json(self) -> dict[str, Any]:
        """Fields at their defaults are left out, since a store bills by the kilobyte written."""
        values = {name: value for name, value in vars(self).items() if value != _BLANK[name]}
        if self.other_memories:
            values["other_memories"] = list(map(vars, self.other_memories))
        if self.shadow:
            values["shadow"] = vars(self.shadow)
        return {"format": RECORD_FORMAT if values.keys() & _FIELDS_OF_FORMAT_3 else 2} | values

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        LaterFormatError.check(document, RECORD_FORMAT)
        values = dict(document)
        if values.pop("format") not in range(1, RECORD_FORMAT + 1):
            raise ValueError(f"its format is {document['format']!r}, not {RECORD_FORMAT}")
        if unknown := values.keys() - _BLANK.keys():
            raise LaterFormatError(f"from a later release, which added {min(unknown)}")
        record = cls(**values)
        record.other_memories = [Memory(**one) for one in values.get("other_memories", ())]
        record.shadow = Shadow(**values["shadow"]) if record.shadow else None
        record.need = Need(*record.need) if record.need else None
        record.order = Order(*record.order) if record.order else None
        record.last_resize = Order(*record.last_resize) if record.last_resize else None
        record.check_failures = Streak(*record.check_failures)
        record.resize_failures = Streak(*record.resize_failures)
        return record


_BLANK = vars(Record())
