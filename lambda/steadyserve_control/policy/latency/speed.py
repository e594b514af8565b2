"""Follow how much work a request is, which changes with the requests' size and with the model."""

import math
from dataclasses import dataclass

from steadyserve_control.policy.forecast.forecaster import DAY
from steadyserve_control.policy.latency.minute import Minute

_MEMORY_MINUTES = 12
"""Request sizes drift over hours, and one minute's mean is noisy."""
_TELLING_REQUESTS = 100
"""A minute with this many requests counts half."""
_LARGEST_SURPRISE = 0.3
"""A minute counts as at most this share quicker or heavier than expected."""


@dataclass
class Speed:
    """The speed of an answer, ``1 / latency``, falls in a straight line as the rate on a replica rises.

    That is exact for one worker, and errs on the safe side for many. The line's slope depends on the server alone,
    and its height on how much work a request is.

    Attributes:
        speed: A running average of the last minutes, like ``rate``, and like ``tokens`` for each request.
        covariance: Of the speed and the rate over about a day, and ``variance`` that of the rate. They give the slope.
        unseen_work: How much more the tokens have grown in the last days than the latency shows, as a logarithm.
    """

    speed: float = 0
    rate: float = 0
    covariance: float = 0
    variance: float = 0
    tokens: float = 0
    unseen_work: float = 0

    def learn(self, minute: Minute, rate: float) -> float:
        """Take in a minute whose answers met this rate. Return how many times as light a request has become."""
        weight = minute.requests / (minute.requests + _TELLING_REQUESTS)
        faster = self._follow_latency(60 / minute.latency_s, rate, weight) if minute.latency_s else 1
        if not minute.tokens:
            return faster
        # Longer answers fill an engine, and its first token is as quick as ever until it is full.
        heavier = 1 + weight * _clipped(minute.tokens / self.tokens - 1) / _MEMORY_MINUTES if self.tokens else 1
        self.tokens = heavier * self.tokens or minute.tokens
        before, self.unseen_work = self.unseen_work, self.unseen_work * (1 - 1 / (3 * DAY)) + math.log(heavier * faster)
        return faster * math.exp(max(before, 0) - max(self.unseen_work, 0))

    def was_too_quick_for(self, minute: Minute) -> bool:
        """Tell whether answers now take ten times as long, which no queue does while they stay on time."""
        return self.speed * minute.latency_s > 10 * 60

    def _follow_latency(self, speed: float, rate: float, weight: float) -> float:
        if not self.speed:
            self.speed, self.rate = speed, rate
            return 1
        # While the rate has hardly moved, as on a quiet endpoint, the slope stays near 0.
        slope = max(-self.covariance / (self.variance + 0.01 / DAY), 0)
        idle, busier = self.speed + slope * self.rate, rate - self.rate
        # A leap in the rate would outweigh a day of ordinary minutes.
        leverage = weight / (1 + (4 * busier / (self.rate + rate)) ** 2) / DAY
        quicker = 2 * _clipped((speed / self.speed - 1) / 2) * self.speed
        self.covariance += leverage * (busier * quicker / idle**2 - self.covariance)
        self.variance += leverage * ((busier / idle) ** 2 - self.variance)

        surprise = _clipped((speed + slope * rate) / idle - 1) * idle
        self.speed = max(self.speed + weight * (surprise - slope * busier) / _MEMORY_MINUTES, self.speed / 2)
        self.rate += weight * busier / _MEMORY_MINUTES
        return 1 + weight * surprise / idle / _MEMORY_MINUTES


def _clipped(share: float) -> float:
    return min(max(share, -_LARGEST_SURPRISE), _LARGEST_SURPRISE)
