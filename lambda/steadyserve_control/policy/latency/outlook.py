"""The requests that the coming minutes may bring, and how likely each number is."""

import math
from bisect import bisect
from dataclasses import dataclass, field

from steadyserve_control.policy.forecast.forecaster import Forecaster, Horizon
from steadyserve_control.policy.forecast.history import WEEK
from steadyserve_control.policy.latency.minute import FEW, Minute

_ERRORS = (-12, -6, -3.5, -2, -1, 0, 0.8, 1.6, 2.5, 3.5, 5, 7, 10, 14, 20, 30)
"""How far a minute may fall from the peak that was forecast for it, in expected errors."""
_FIRST_CHANCES = (0, 0.02, 0.08, 0.2, 0.28, 0.22, 0.1, 0.05, 0.025, 0.012, 0.007, 0.004, 0.002, 0, 0, 0)
"""How often each comes on ordinary traffic. They count for three hours of this workload's own."""
_FIRST_WEIGHTS = (0.7, 0.3, 0.004, 0.05, 0.02)
"""Of the five signs of a coming error that ``_signs`` lists, on ordinary traffic."""
_WEIGHT_GAIN = 0.012
"""How far one surprise moves those weights. At this pace they fit a workload in about a day."""
_TAIL = 1.2
"""The worst surprises are too rare to have been seen, so each also counts this many times as the next larger one."""
_SMOOTHED_MINUTES = 3
"""An expected error that jumped about would make the count do the same."""

# Each of the errors stands for those halfway to its neighbours.
_BLURS = tuple(0.1 * (_ERRORS[min(index + 1, 15)] - _ERRORS[max(index - 1, 0)]) for index in range(16))


@dataclass
class Outlook:
    """A record of how wrong the forecaster has been. The lists are replaced, never changed.

    Attributes:
        chances: How often a minute fell at each of ``_ERRORS``, over ``weight`` minutes.
        weights: What each sign adds to the expected error.
        peak: The present forecast, with its expected ``error``.
        earlier_peak: An earlier one, to be judged by the minutes up to ``due``.
        earlier_shares: The share of ``earlier_error`` that came from each sign.
        jumpy: Whether the load has ever doubled or halved within minutes.
        refused: The requests that the last minute turned away, if it answered others.
    """

    chances: list[float] = field(default_factory=lambda: list(_FIRST_CHANCES))
    weight: float = 180
    weights: list[float] = field(default_factory=lambda: list(_FIRST_WEIGHTS))
    peak: float = 0
    error: float = 0
    earlier_peak: float = 0
    earlier_error: float = 0
    earlier_shares: list[float] = field(default_factory=list)
    due: int = 0
    jumpy: bool = False
    refused: float = 0

    def learn(
        self, forecaster: Forecaster, index: int, requests: float, minute: Minute | None, horizon: Horizon
    ) -> None:
        """Teach the forecaster a new minute, and judge its earlier forecast by it."""
        if self.refused and forecaster.recent:  # Those that were turned away may be back, and are no new demand.
            requests = min(requests, max(forecaster.recent[-1], requests - self.refused))
        self.refused = minute.refused if minute and minute.requests - minute.refused >= FEW else 0
        usual = forecaster.levels.load_15 if forecaster.seen else requests
        self.jumpy = self.jumpy or max(requests, usual) > 2 * min(requests, usual) + FEW
        forecaster.observe(index, requests, horizon)
        wait = self.due - forecaster.minute
        if forecaster.doubts(requests):  # No margin is worth holding for a load that is many times the week's top.
            self.earlier_error, self.due, wait = 0, forecaster.minute + horizon.window, horizon.window
        if 0 <= wait < horizon.window and self.earlier_error > 0:
            self._judge(min(max((requests - self.earlier_peak) / self.earlier_error, _ERRORS[0]), _ERRORS[-1]))

        peak, spread = forecaster.predict(horizon.ahead)
        # A load that has lasted is a measurement, and no forecast overrules it. After a step to a new height the
        # forecaster swings widely for hours, so it may look past the week's top only as far as the load is moving.
        lowest, highest = min(forecaster.recent), max(forecaster.recent)
        ceiling = max(forecaster.history.top, highest) + highest - lowest
        self.peak = min(max(peak, lowest), ceiling)
        spread = min(spread, (ceiling - lowest) / 2)
        signs = _signs(forecaster, horizon, self.peak, spread)
        parts = [weight * sign for weight, sign in zip(self.weights, signs, strict=True)]
        error = sum(parts)
        self.error += (error - self.error) / min(forecaster.seen, _SMOOTHED_MINUTES)
        if not 0 < wait <= horizon.ahead:
            self.earlier_peak, self.earlier_error, self.due = self.peak, self.error, forecaster.minute + horizon.ahead
            self.earlier_shares = [round(part / (error or 1), 3) for part in parts]

    def _judge(self, error: float) -> None:
        above = min(bisect(_ERRORS, error), len(_ERRORS) - 1)
        share = (error - _ERRORS[above - 1]) / (_ERRORS[above] - _ERRORS[above - 1])
        self.weight = min(self.weight + 1, WEEK)
        self.chances = [(1 - 1 / self.weight) * chance for chance in self.chances]
        self.chances[above] += share / self.weight
        self.chances[above - 1] += (1 - share) / self.weight
        if error > 0:  # Only a forecast that was too low makes requests late, so those are to miss by 1 on average.
            surprise = _WEIGHT_GAIN * min(error - 1, 10)
            self.weights = [
                min(max(weight * math.exp(surprise * share), min(_FIRST_WEIGHTS) / 2), 3)
                for weight, share in zip(self.weights, self.earlier_shares, strict=True)
            ]

    def cases(self, peak: float) -> list[tuple[float, float, float]]:
        """Return each possible minute as its requests, those times its chance, and how far it is blurred."""
        cases, smaller = [], 0.0
        for errors, seen, blur in zip(_ERRORS, self.chances, _BLURS, strict=True):
            chance, smaller = seen + _TAIL * smaller * (errors > 0), seen
            if chance > 1 / (10 * WEEK) and (requests := peak + errors * self.error) > 0:
                cases.append((requests, chance * requests, blur * self.error))
        return cases


def _signs(forecaster: Forecaster, horizon: Horizon, peak: float, spread: float) -> list[float]:
    """The forecaster's own doubt, chance, the last hours' top, and what this hour often and ever brought this week."""
    lately = forecaster.levels.highest_600
    often, ever = forecaster.history.highest(horizon.ahead, (0.85, 1)) or (lately, lately)
    return [spread, math.sqrt(peak), lately, max(often - peak, 0), max(ever - peak, 0)]
