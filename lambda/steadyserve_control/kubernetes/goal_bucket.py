"""How many requests were slower than a goal that lies between two limits of the server's histogram."""

from bisect import bisect_right
from typing import NamedTuple, Self

from steadyserve_control.spec.metrics import MICROSECONDS_PER_SECOND

# What to take for a count of 0, which would make the tail fall off infinitely fast.
_NEXT_TO_NONE = 0.1
_ON_A_LIMIT = 0.02


class GoalBucket(NamedTuple):
    """The bucket that holds the goal, in microseconds."""

    low: float
    goal: float
    high: float

    @classmethod
    def of(cls, goal_s: float, limits: tuple[float, ...]) -> Self:
        goal = min(max(goal_s * MICROSECONDS_PER_SECOND, limits[0]), limits[-1])
        above = min(bisect_right(limits, goal), len(limits) - 1)
        return cls(limits[above - 1], goal, limits[above])

    def slow(self, answered: float, within_low: float, within_high: float, mean_s: float) -> tuple[float, str]:
        """Return the estimate, and a note if it cannot be trusted."""
        over_low, over_high = answered - within_low, answered - within_high
        if over_low <= 0:
            return 0, ""
        # A queue's tail falls off exponentially. A straight line would count several times too many.
        fall = min(max(over_high, _NEXT_TO_NONE * min(over_low, 1)) / over_low, 1)
        position = (self.goal - self.low) / (self.high - self.low)
        slow = float(over_low * fall**position)
        if over_low - over_high <= answered / 2 or not _ON_A_LIMIT < position < 1 - _ON_A_LIMIT:
            return slow, ""
        # The goal is among the usual latencies, not in their tail. Only the mean tells on which side they lie.
        if mean_s * MICROSECONDS_PER_SECOND > self.goal:
            slow = max(slow, answered / 2)
        between = f"{self.low / 1000:.0f} to {self.high / 1000:.0f} ms"
        return slow, f"lateness is a guess, since most requests take {between}; put the goal on one of those two"
