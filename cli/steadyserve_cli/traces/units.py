"""Find what a series' values stand for: from the unit that is written, or from how the values move."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from steadyserve_cli.traces.trace import MEANING_OF_UNIT, AmbiguousError, Unit
from steadyserve_cli.words import format_duration

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PERIOD = r"(?P<length>[1-9]\d*)?[ _-]?(?P<period>s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|r)?|d(?:ays?)?)"
_PER = r"(?<![a-z])per[ _.-]?|per(?=sec|min|hour)|/ ?"
_PER_PERIOD = re.compile(rf"(?:{_PER}){_PERIOD}(?![a-z/-])|(?:(?<=req)|(?<=reqs)|(?<=requests))[ _](?P<bare>sec|s)$")
_ABBREVIATION = re.compile(r"(?:(?<![a-z])k?|avg|max|mean|peak|total)(?:[rqt]|req)p(?P<period>[smh])(?![a-z])")
# In a query, as Grafana names a series after it, and in the customary name of a recording rule.
_PROMQL_RATE = re.compile(r"\bi?rate ?\([^()]*\[|:(?:\w+_)?i?rate\d*[smh]?\b")
_PROMQL_INCREASE = re.compile(rf"(?:\bincrease ?\(.*\[|:(?:\w+_)?increase){_PERIOD}\b")
_PROMQL_LABELS = re.compile(r"\{.*?\}")
_THOUSANDS = re.compile(r"thousands|\(k\)|[_ ]k$|x ?1,?000\b|'000|(?<![a-z])k ?(?:[rq]ps|req|/)")
_LONG_ENOUGH = 10


@dataclass(frozen=True)
class Scale:
    """What a value stands for: ``factor`` times the ``unit``."""

    unit: Unit
    factor: float = 1

    @classmethod
    def per(cls, seconds: int) -> "Scale":
        """Return the scale of a rate."""
        return cls("per-second") if seconds == 1 else cls("per-minute", 60 / seconds)

    def __str__(self) -> str:
        if self.unit == "per-minute" and self.factor != 1:
            return f"requests in {format_duration(60 / self.factor)}"
        return MEANING_OF_UNIT[self.unit] + (f", times {self.factor:,g}" if self.factor != 1 else "")


@functools.lru_cache(maxsize=1024)
def stated_scale(name: str) -> Scale | None:
    """Return the scale that a name or a unit states, such as ``avg_rps``, ``req/m`` or ``rate(x[5m])``."""
    text = _PROMQL_LABELS.sub("", _spaced(name)).replace("(hz)", "/s")
    if _PROMQL_RATE.search(text) or _PROMQL_INCREASE.search(text):
        if re.search(r"[*/]", text):  # The query goes on to compute something else.
            return None
        match = _PROMQL_INCREASE.search(text)
        return Scale.per(_seconds(match) if match else 1)
    match = _PER_PERIOD.search(text) or _ABBREVIATION.search(text)
    scale = Scale.per(_seconds(match)) if match else None
    if _THOUSANDS.search(text):
        return Scale(scale.unit, scale.factor * 1000) if scale else Scale("count", 1000)
    return scale


def without_rate(name: str) -> str:
    """Return a name without its ``per second`` or ``/min``."""
    rest, found = _PER_PERIOD.subn(" ", _spaced(name))
    return rest if found else name


def unit_doubt(doubt: str) -> AmbiguousError:
    """Return the refusal that offers every unit."""
    return AmbiguousError(doubt, {f"--unit {unit}": f"for {meaning}" for unit, meaning in MEANING_OF_UNIT.items()})


class Trend:
    """How the values of one or more series move from each to the next.

    Attributes:
        restarts: The falls that end near zero, as a counter's do.
        jolts: The times that a rise was clearly smaller than the one before, which a ramp's is not.
        leaps: The rises by more than a tenth.
    """

    def __init__(self, series: Iterable[Sequence[float]]) -> None:
        """Measure each series, which is in the order of time."""
        self.are_whole = True
        self.steps = self.rises = self.falls = self.restarts = self.jolts = self.leaps = 0
        for values in series:
            self.are_whole = self.are_whole and all(map(float.is_integer, values))
            self.steps += max(len(values) - 1, 0)
            largest = max((later - earlier for earlier, later in pairwise(values)), default=0)
            last_rise = 0.0
            for earlier, later in pairwise(values):
                if later > earlier:
                    self.rises += 1
                    self.jolts += later - earlier < 0.9 * last_rise - 1
                    self.leaps += later > 1.1 * earlier
                    last_rise = later - earlier
                elif later < earlier:
                    self.falls += 1
                    self.restarts += later <= min(2 * largest, earlier / 2)

    @property
    def seldom_falls(self) -> bool:
        """Whether a counter could have done this."""
        return self.falls <= max(self.steps / 20, 1)

    @property
    def is_like_a_counter(self) -> bool:
        """Whether the values climb for longer than traffic does by chance, or creep up from a high level."""
        if self.falls != self.restarts or self.falls > max(self.rises / 100, 1):
            return False
        return self.rises >= _LONG_ENOUGH or (
            self.steps >= _LONG_ENOUGH and self.rises > 0 and not self.leaps + self.falls
        )


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def _seconds(match: re.Match[str]) -> int:
    parts = match.groupdict()
    return int(parts.get("length") or 1) * _SECONDS[(parts["period"] or parts["bare"])[0]]
