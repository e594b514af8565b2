"""Put a price on a late request, such that the allowance is just about spent.

Spending is counted in days' allowances: 1 is as many late requests as a whole day may have.
"""

import math
from dataclasses import dataclass

from steadyserve_control.policy.forecast.forecaster import DAY, HOUR
from steadyserve_control.policy.latency.account import Account
from steadyserve_control.policy.latency.minute import FEW, Goal, Minute

FIRST_PRICE = 0.1
"""A little above what smooth traffic settles at. It stays above a third of this, or it would take days to come back."""
_HIGHEST_PRICE = 3
"""Beyond this, more replicas no longer buy fewer late requests."""
_GAIN = 0.32
"""A day's allowance too many multiplies the price by e to this power, and by up to three times that if it was even."""
_AIM = 0.925
"""The share of the allowance to spend when lateness comes evenly, so that an unlucky week still keeps the goal."""
_RESERVE = 0.85
"""Lateness that comes in lumps needs more than that in hand: this many of its standard deviations over a day."""
_LARGEST_LUMP = 2
"""What one incident can count for. It is unlikely to come again, and must not raise the bill for weeks."""
_LUMP_MINUTES = 30
"""Lateness within about this time is one lump."""


@dataclass
class Allowance:
    """The price, and how unevenly the allowance has been spent.

    Attributes:
        price: What a whole allowance of late requests costs, as a share of the replicas that the traffic needs.
        burst: The present lump.
        lumps: The squares of a day's lumps, added up, on average over the last five days.
        late_streams: The last hour's requests that the goal between tokens made late, and ``late_answers`` the rest.
    """

    price: float = FIRST_PRICE
    burst: float = 0
    lumps: float = 0
    late_streams: float = 0
    late_answers: float = 0

    def reprice(self, minute: Minute, goal: Goal, floor: float, account: Account, usual_requests: float) -> None:
        """Move the price by a minute. ``floor`` is the share that no count saves."""
        daily, room = (
            max(goal.allowed * (account.daily_requests or DAY * usual_requests), FEW),
            max(_LARGEST_LUMP - self.burst, 0),
        )

        # The first two days' lateness is mostly the learning's, and says little about the days after them.
        weight = 1 if len(account.requests) > 2 else 1 / 2

        def overspent(share: float) -> float:
            most = _LARGEST_LUMP / 5
            return weight * min(max((minute.late - share * minute.requests) / daily, -most), most, room)

        if goal.between_tokens_s:
            self.late_streams += minute.late * minute.by_streams - self.late_streams / HOUR
            self.late_answers += minute.late * (not minute.by_streams) - self.late_answers / HOUR
        before, self.burst = self.burst, max(self.burst * (1 - 1 / _LUMP_MINUTES) + overspent(goal.allowed), 0)
        self.lumps += (max(self.burst**2 - before**2, 0) - self.lumps / DAY) / 5
        unevenness = math.sqrt(self.lumps)
        # A week with much of its allowance left needs no reserve.
        share = max(_AIM - _RESERVE * unevenness, _AIM / 3) + max(account.left(goal) / 100 - 0.4, 0)
        aim = max(share * goal.allowed, floor + goal.allowed / 10)
        gain = _GAIN * (1 + 2 / (1 + (10 * unevenness) ** 2))
        self.price = min(max(self.price * math.exp(gain * overspent(aim)), FIRST_PRICE / 3), _HIGHEST_PRICE)

    def binding(self, goal: Goal) -> str:
        """Say which of two goals has lately been missed more."""
        if self.late_streams + self.late_answers < 1:
            return "neither binds"
        first = "the first chunk" if goal.first_chunk else "the whole answer"
        return f"{'the time between tokens' if self.late_streams > self.late_answers else first} binds"

    def pardon(self) -> None:
        """Forget the present lump, which no count could have cured."""
        self.price = max(self.price / math.exp(_GAIN * self.burst), FIRST_PRICE / 3)
        self.lumps, self.burst = max(self.lumps - self.burst**2 / 5, 0), 0
