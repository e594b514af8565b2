"""Numbers as options take them. Importing this loads only click."""

import math
import re
from typing import Any

import click


class Finite(click.FloatRange):
    """A range that also refuses NaN and infinity."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class Latency(click.ParamType):  # type: ignore[type-arg]
    """A time in seconds. It needs a unit, since 300 could mean either."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s)", str(value).strip().lower())
        if match is None:
            self.fail(f"{value!r} is not a latency; give a number with its unit, such as 300ms or 1.5s", param, ctx)
        seconds = float(match[1]) / (1000 if match[2] == "ms" else 1)
        if not 0.001 <= seconds <= 3600:
            self.fail(f"{value!r} is out of range; give a latency from 1ms to 3600s", param, ctx)
        return seconds


POSITIVE = Finite(min=0, min_open=True)
PERCENT_ON_TIME = Finite(50, 100, max_open=True)
