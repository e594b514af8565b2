"""What came of the policy's own orders."""

import math
from dataclasses import dataclass

from steadyserve_control.policy.decision import USUAL_AGE_S, Observation
from steadyserve_control.policy.forecast.forecaster import HOUR, Horizon

_LONGEST_STARTUP = 45
"""In minutes. The forecast keeps a load for each of them, and more would not fit in the state."""
_CHANGE_MEMORY = 2 * HOUR


@dataclass
class Orders:
    """What came of the policy's own orders. Times are in minutes.

    Attributes:
        startup: From ordering a replica until it serves.
        ordered_at: When the replicas that are starting were ordered, or 0, and ``ordered`` the count asked for.
        desired: The count at the last look, which was at ``looked_at``.
        changes_per_hour: A running average over about two hours.
        last_busy: When there was last a request, a queue or a replica starting.
    """

    startup: float = 5.0
    ordered_at: float = 0.0
    ordered: int = 0
    desired: int = -1
    looked_at: float = 0.0
    changes_per_hour: float = 0.0
    last_busy: float = 0.0

    def look(self, seen: Observation) -> None:
        """Take in the counts. Changes are counted when they show, as not every order is carried out."""
        now = seen.time / 60
        elapsed = max(now - self.looked_at, 0)
        if self.ordered_at and seen.desired == self.ordered <= seen.ready and elapsed < 2.5:
            taken = min(max(now - self.ordered_at, 1), _LONGEST_STARTUP, 3 * self.startup)
            self.startup += 0.3 * (taken - self.startup)
        if seen.desired != self.ordered or seen.ready >= seen.desired:
            self.ordered_at = 0
        self.changes_per_hour *= math.exp(-elapsed / _CHANGE_MEMORY)
        if self.desired not in (-1, seen.desired):
            self.changes_per_hour += HOUR / _CHANGE_MEMORY
        if self.desired == -1 or seen.known_load or seen.queued > 0 or seen.ready < seen.desired:
            self.last_busy = now
        self.desired, self.looked_at = seen.desired, now

    def note(self, seen: Observation, replicas: int) -> None:
        """Start the clock, if this decision orders replicas."""
        if replicas > seen.desired == seen.ready and seen.can_resize:
            self.ordered_at, self.ordered = seen.time / 60, replicas

    def horizon(self, age_minutes: int = USUAL_AGE_S // 60) -> Horizon:
        """From now until a replica ordered now is ready, and a minute more."""
        minutes = round(self.startup) + 1
        return Horizon(ahead=age_minutes + minutes, window=minutes + 1)
