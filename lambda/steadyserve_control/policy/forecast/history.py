"""A week of one-minute peaks, kept as one character each so that it fits in a policy's state.

The characters are steps on a logarithmic scale below the week's highest value. Being a string, the history passes
through JSON as it is, and a slice with a stride picks the same minute of earlier days without decoding the rest.
"""

import math
from dataclasses import dataclass

_DAY = 24 * 60
WEEK = 7 * _DAY

_UNKNOWN = " "
# In rising order, and none that JSON would escape.
_CODES = "".join(character for character in map(chr, range(33, 127)) if character not in '"\\')
_TOP_STEP = len(_CODES) - 1
# 8% from one code to the next spans a factor of 1,000. Anything lower is kept as 0.
_RATIO = 1.08
_SHARE_OF_TOP = {code: _RATIO ** (step - _TOP_STEP) if step else 0.0 for step, code in enumerate(_CODES)}
_decode = _SHARE_OF_TOP.__getitem__


@dataclass(slots=True)
class History:
    """``codes`` has a character for each minute, oldest first. ``top`` is the value of the highest code."""

    codes: str = ""
    top: float = 0.0

    def append(self, value: float) -> None:
        """Record the next minute."""
        step = 0
        if value > 0:
            self.top = self.top or value
            step = _TOP_STEP + round(math.log(value / self.top, _RATIO))
            if step > _TOP_STEP:
                self._move_top(step - _TOP_STEP)
                step = _TOP_STEP
        self.codes = self.codes[-WEEK:] + _CODES[step if step > 0 else 0]

    def skip(self, minutes: int) -> None:
        """Record that nothing is known of the next minutes."""
        self.codes = self.codes[-WEEK:] + _UNKNOWN * min(minutes, WEEK + 1)

    def lower_top(self) -> None:
        """Give the scale back to the values that remain, once the highest has aged out."""
        step = _CODES.find(max(self.codes))
        if step <= 0:
            self.top = 0.0
        elif step < _TOP_STEP:
            self._move_top(step - _TOP_STEP)

    def usual(self, ahead: int, period: int, count: int, default: float) -> float:
        """Return the mean of the known values 1 to ``count`` periods before the minute ``ahead`` minutes from now."""
        first = ahead % period - period - 1
        codes = self.codes[first : first - count * period : -period].replace(_UNKNOWN, "")
        return self.top * sum(map(_decode, codes)) / len(codes) if codes else default

    def highest(self, ahead: int, shares: tuple[float, ...]) -> list[float]:
        """Return quantiles of what earlier days had in the hour around ``ahead`` minutes from now, if any is known."""
        starts = range(len(self.codes) - 1 + ahead - 30 - _DAY, -61, -_DAY)
        hours = "".join([self.codes[start if start >= 0 else start % 10 : start + 61 : 10] for start in starts])
        codes = sorted(hours.replace(_UNKNOWN, ""))
        return [self.top * _decode(codes[int(share * (len(codes) - 1))]) for share in shares] if codes else []

    def latest(self, minutes: int) -> list[float]:
        """Return the last minutes as shares of ``top``, oldest first, with 0 for the unknown ones."""
        return list(map(_decode, self.codes[-minutes:].replace(_UNKNOWN, _CODES[0])))

    def _move_top(self, steps: int) -> None:
        moved = "".join(_CODES[min(max(step - steps, 0), _TOP_STEP)] for step in range(1, len(_CODES)))
        self.codes = self.codes.translate(str.maketrans(_CODES[1:], moved))
        self.top *= _RATIO**steps
