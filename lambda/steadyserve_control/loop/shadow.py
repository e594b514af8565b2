"""The fleet that a policy would have held, had it not only watched, and what that would have saved."""

from dataclasses import dataclass, field

_ASSUMED_STARTUP_S = 300
_SHORTEST_STARTUP_S, _LONGEST_STARTUP_S = 60, 3600
_LONGEST_GAP_S = 300


@dataclass
class Shadow:
    """Its replicas start as slowly as the real ones last did. Both are paid for from the moment that they are ordered.

    Attributes:
        since: When the watch began, in Unix seconds. ``time`` is its latest look.
        arrivals: When each open order will be ready, and its count.
        real_desired: The real fleet's ordered count at that look, and ``real_paid`` the replicas that it paid for.
        real_order: When the real fleet began to grow, and to what count, until it has got there.
        startup_s: How long that last took, if it was ever seen.
        real_hours: The replica-hours of the real fleet, and ``hours`` those of this one.
        real_peak: The most load on one real replica, and ``peak`` the same here.
    """

    since: float
    time: float
    ready: int
    desired: int
    real_desired: int
    real_paid: int = 0
    arrivals: list[tuple[float, int]] = field(default_factory=list)
    real_order: tuple[float, int] | None = None
    startup_s: float | None = None
    real_hours: float = 0
    hours: float = 0
    real_peak: float = 0
    peak: float = 0

    def advance(self, now: float, real_ready: int, real_desired: int, *, paused: bool) -> None:
        """Move on to this look. A gap or a pause counts for neither fleet, since the policy had no say in it."""
        if now - self.time > _LONGEST_GAP_S:
            self.real_order, self.real_desired = None, real_desired
        elif not paused:
            self.real_hours += self.real_paid * (now - self.time) / 3600
            self.hours += max(self.ready, self.desired) * (now - self.time) / 3600
        self._time_startup(now, real_ready, real_desired)
        self.time, self.real_desired, self.real_paid = now, real_desired, max(real_ready, real_desired)
        # Half a tick more, so that jitter does not cost a whole one.
        self.ready = max([self.ready, *(count for due, count in self.arrivals if due <= now + 30)])
        self.arrivals = [(due, count) for due, count in self.arrivals if count > self.ready]

    def order(self, replicas: int) -> None:
        if replicas > self.desired:
            self.arrivals.append((self.time + (self.startup_s or _ASSUMED_STARTUP_S), replicas))
        self.ready, self.desired = min(self.ready, replicas), replicas
        self.arrivals = [(due, min(count, replicas)) for due, count in self.arrivals if replicas > self.ready]

    def note_load(self, load: float, real_replicas: int) -> None:
        if real_replicas and self.ready:
            self.real_peak, self.peak = max(self.real_peak, load / real_replicas), max(self.peak, load / self.ready)

    @property
    def saved_percent(self) -> float:
        return round(100 * (1 - self.hours / self.real_hours), 1) if self.real_hours else 0

    def saving(self) -> str:
        """Say what it would have saved so far, and what that rests on."""
        verdict = f"{abs(self.saved_percent):g}% {'less' if self.saved_percent >= 0 else 'more'}"
        startup = f"the {self.startup_s / 60:.0f} min last seen" if self.startup_s else "an assumed 5 min"
        more = self.peak / self.real_peak if self.real_peak else 0
        reach = f"; it would have given one {more:.2f} times the most seen" if more > 1.005 else ""
        return (
            f"{self.hours:,.1f} replica-hours in place of {self.real_hours:,.1f} ({verdict}) in "
            f"{(self.time - self.since) / 3600:,.1f} h, with {startup} for a replica to start. "
            f"It cannot know how replicas behave under more load than they have had{reach}"
        )

    def _time_startup(self, now: float, ready: int, desired: int) -> None:
        if self.real_order is None and desired > self.real_desired:
            self.real_order = now, desired
        if self.real_order:
            began, count = self.real_order
            if ready >= count:
                self.startup_s = max(now - began, _SHORTEST_STARTUP_S)
            if ready >= count or desired < count or now - began > _LONGEST_STARTUP_S:
                self.real_order = None
