"""Count the last seven days' requests, and those of them that were late."""

from dataclasses import dataclass, field

from steadyserve_control.policy.forecast.forecaster import DAY
from steadyserve_control.policy.forecast.history import WEEK
from steadyserve_control.policy.latency.minute import FEW, Goal, Minute


@dataclass
class Account:
    """Each list has a sum for each day, and ends with today's. The lists are replaced, never changed.

    Attributes:
        overspent_minutes: How long the allowance has been spent without a break.
    """

    requests: list[float] = field(default_factory=lambda: [0.0])
    late: list[float] = field(default_factory=lambda: [0.0])
    minutes_today: int = 0
    overspent_minutes: int = 0

    def count(self, elapsed: int, minute: Minute | None, goal: Goal) -> None:
        new_days, self.minutes_today = divmod(self.minutes_today + min(elapsed, WEEK), DAY)

        def extended(days: list[float], amount: float) -> list[float]:
            *earlier, today = [*days, *[0.0] * new_days][-WEEK // DAY :]
            return [*earlier, today + amount]

        self.requests = extended(self.requests, minute.requests if minute else 0)
        self.late = extended(self.late, minute.late if minute else 0)
        overspent = sum(self.late) >= FEW and not self.left(goal)
        self.overspent_minutes = self.overspent_minutes + elapsed if overspent else 0

    @property
    def late_share(self) -> float:
        late = sum(self.late)
        return late / max(sum(self.requests), late) if late else 0

    @property
    def daily_requests(self) -> float:
        """The mean, or 0 until a day has been counted."""
        days = len(self.requests) - 1 + self.minutes_today / DAY
        return sum(self.requests) / days if days >= 1 else 0

    def left(self, goal: Goal) -> float:
        """Return the percentage of the allowance that is not spent."""
        return max(100 * (1 - self.late_share / goal.allowed), 0)
