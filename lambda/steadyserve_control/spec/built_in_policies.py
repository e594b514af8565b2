"""One row for each policy that steadyserve ships."""

import importlib
from typing import Any, NamedTuple

BUILT_IN_MODULE = "steadyserve_control.policy"
"""They are stored under this public name, so that their modules are free to move."""


class BuiltInPolicy(NamedTuple):
    """One row of ``BUILT_IN_POLICIES``.

    Attributes:
        name: Its class's.
        option: What ``-c policy=`` and ``--policy`` call it, if a target is all that it needs.
        monthly_usd: A controller with one such workload, at us-east-1 list prices with no free tier. A test holds it
            to what ``benchmarks/controller_tick.py`` works out.
        first_settings: How many settings it was released with. One added since is stored only when it differs from
            its default, so that an unchanged stack keeps its stored settings.
    """

    name: str
    option: str | None
    monthly_usd: float
    first_settings: int

    @property
    def kind(self) -> Any:
        """Its class."""
        return getattr(importlib.import_module(BUILT_IN_MODULE), self.name)


_ROWS = (
    BuiltInPolicy("Hysteresis", "hysteresis", monthly_usd=4.12, first_settings=10),
    BuiltInPolicy("Forecast", "forecast", monthly_usd=4.5, first_settings=5),
    BuiltInPolicy("LatencyGoal", None, monthly_usd=6.39, first_settings=3),
)
BUILT_IN_POLICIES = {f"{BUILT_IN_MODULE}:{row.name}": row for row in _ROWS}
"""By the name under which each is stored."""

TARGET_POLICIES = {row.option: row for row in _ROWS if row.option}
CONTROLLER_MONTHLY_USD = {row.name: row.monthly_usd for row in _ROWS}
CONTROLLER_SHARED_USD, CONTROLLER_ALARMS_USD = 1.5, 0.4
"""The part of each ``monthly_usd`` that a controller's workloads share, and the part of that which is its alarms."""
