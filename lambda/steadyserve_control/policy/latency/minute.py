"""One minute's traffic, cleaned, and judged against the goal."""

from typing import NamedTuple

from steadyserve_control.policy.decision import Traffic, is_amount

FEW = 10
"""Fewer late requests than this may be chance."""
_TROUBLE = 2
"""Lateness within this many times the allowed share is part of ordinary spending."""
_OUTAGE = 0.2
"""A minute is bad when this share of the requests that had to be on time were not."""


class Goal(NamedTuple):
    seconds: float
    percent: float
    first_chunk: bool
    between_tokens_s: float | None = None

    @property
    def allowed(self) -> float:
        """The share of requests that may be late."""
        return 1 - self.percent / 100

    @property
    def bad_share(self) -> float:
        return self.allowed + _OUTAGE * (1 - self.allowed)

    @property
    def trouble_share(self) -> float:
        return min(_TROUBLE * self.allowed, self.bad_share)


class Minute(NamedTuple):
    """``late`` may exceed ``requests``, as a slow request is counted when it ends.

    Attributes:
        refused: The part of ``late`` that failed. Where ``refusals_known`` is false, it is a lower bound.
        latency_s: The mean, or 0 when it is unknown. Under two goals, it adds the time between tokens, scaled by
            the ratio of the goals.
        by_streams: Whether more missed the goal between tokens than the other.
        tokens: Those read and written for each request, or 0.
    """

    requests: float
    replicas: float
    late: float
    refused: float
    refusals_known: bool
    latency_s: float
    tokens: float = 0
    by_streams: bool = False

    @property
    def rate(self) -> float:
        """Requests a minute on one replica."""
        return self.requests / (self.replicas or 1)

    @property
    def late_share(self) -> float:
        return self.late / max(self.requests, self.late)

    @property
    def refused_share(self) -> float:
        return self.refused / max(self.requests, self.late)


def read_minute(traffic: Traffic | None, goal: Goal) -> Minute | None:
    """Return the minute, unless it had no requests or does not show how many were late."""
    if traffic is None or not is_amount(traffic.requests):
        return None
    requests, latency_s = traffic.requests, _amount(traffic.mean_latency_s)
    mostly_slow = latency_s > goal.seconds
    if not is_amount(traffic.late) and not mostly_slow:
        return None
    late = _amount(traffic.late)
    if mostly_slow and (late >= FEW or not is_amount(traffic.late)):
        late = max(late, requests / 2)  # A growing queue ends few requests, so it counts few as late.
    if not requests and not late:
        return None
    if known := is_amount(traffic.refused):
        refused = min(_amount(traffic.refused), late)
    else:  # No more than this share of the answers can be slower than the goal at this mean, so the others failed.
        slow = latency_s / goal.seconds
        refused = max(late - slow * max(requests, late), 0) / (1 - slow) if slow < 1 else 0
    tokens = (_amount(traffic.input_tokens) + _amount(traffic.output_tokens)) / max(requests - refused, 1)
    slow_streams = 0.0
    if goal.between_tokens_s:
        # Each running request gets a token at a time.
        running, written = _amount(traffic.in_flight) - _amount(traffic.waiting), _amount(traffic.output_tokens)
        pace = 60 * running / written / goal.between_tokens_s if written and running > 0 else 0
        slow_streams = traffic.slow_streams if is_amount(traffic.slow_streams) else (pace > 1) * requests / 2
        latency_s = latency_s + pace * goal.seconds if latency_s and pace else 0
    by_streams, late = refused + slow_streams > late, max(late, refused + slow_streams)
    replicas = _amount(traffic.replicas)
    return Minute(requests, replicas if replicas >= 1 / 2 else 0, late, refused, known, latency_s, tokens, by_streams)


def _amount(value: float | None) -> float:
    return value if is_amount(value) else 0
