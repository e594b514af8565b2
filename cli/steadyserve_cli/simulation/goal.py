"""The latency that a user wants to keep."""

import math
from dataclasses import dataclass

from steadyserve_cli.words import format_latency


@dataclass(frozen=True)
class Goal:
    """``percent`` of the requests are to be answered within ``seconds``: whole, or as far as their first chunk."""

    seconds: float
    percent: float = 99.0
    first_chunk: bool = False

    @property
    def budget(self) -> float:
        """The share of requests that may be late."""
        return round(1 - self.percent / 100, 12)

    def allowed_late(self, requests: int) -> int:
        return math.floor(requests * self.budget + 1e-9)

    def __str__(self) -> str:
        what = "first chunks" if self.first_chunk else "requests"
        return f"{self.percent:g}% of {what} within {format_latency(self.seconds)}"
