"""How one way of scaling did: its bill, and what callers saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from steadyserve_cli.prices import HOURS_A_MONTH
from steadyserve_cli.replay.scenario import Scenario
from steadyserve_cli.simulation.simulator import Run, Score, score
from steadyserve_cli.traces.trace import MINUTES_A_DAY
from steadyserve_control.spec.built_in_policies import CONTROLLER_MONTHLY_USD

MINUTES_A_MONTH = HOURS_A_MONTH * 60
BAD_MINUTE_SHARE = 0.05
"""A minute is bad if more than this share of its requests is late, or overloaded."""


@dataclass(frozen=True)
class Outcome:
    """A run over the whole trace.

    Attributes:
        code: The lines that deploy it; none for what cannot be deployed, or rests on an invented capacity.
        controller: The class that the controller runs for it, if any.
        tried: The scores of the runs from which this one was chosen.
    """

    name: str
    scenario: Scenario
    run: Run
    settings: Mapping[str, float] = field(default_factory=dict)
    code: Sequence[str] = ()
    controller: str | None = None
    tried: Sequence[Score] = ()

    @property
    def controller_cost(self) -> float:
        """For a month. It cannot be added to replica-hours, and on Kubernetes it is a small pod."""
        if self.controller is None or self.scenario.replica.price is None or self.scenario.platform_name != "sagemaker":
            return 0
        # A user's own policy costs about what the plainest of ours does.
        return CONTROLLER_MONTHLY_USD.get(self.controller, min(CONTROLLER_MONTHLY_USD.values()))

    def score(self, minutes: range) -> Score:
        return score(self.run, self.scenario.trace, self.scenario.fleet, minutes.start, minutes.stop)

    def keeps_goal(self, minutes: range) -> bool:
        return self.score(minutes).missed <= self.scenario.budget

    def monthly_cost(self, of: Score) -> float:
        """Return what a month like the scored minutes costs, with the controller."""
        return of.replica_minutes / of.minutes * MINUTES_A_MONTH / 60 * self.scenario.price + self.controller_cost

    @cached_property
    def missed(self) -> list[float]:
        """The requests of each minute that were late, or without a goal overloaded."""
        capacity, minutes = self.scenario.fleet.capacity, zip(self.scenario.trace.requests, self.run.ready, strict=True)
        return self.run.late or [max(count - ready * capacity, 0) for count, ready in minutes]

    def bad_minutes(self, minutes: range) -> list[bool]:
        requests, share = self.scenario.trace.requests, max(BAD_MINUTE_SHARE, self.scenario.budget)
        return [self.missed[minute] > share * requests[minute] for minute in minutes]

    def longest_bad_spell(self, minutes: range) -> int:
        return max((len(list(spell)) for bad, spell in groupby(self.bad_minutes(minutes)) if bad), default=0)

    def to_json(self, minutes: range) -> dict[str, Any]:
        """``cost`` is that of the replicas in these minutes."""
        found = self.score(minutes)
        return {
            "cost": round(found.replica_minutes / 60 * self.scenario.price, 4),
            "monthly_cost": round(self.monthly_cost(found), 2),
            "replica_minutes": found.replica_minutes,
            "overload": round(found.overload, 8),
            "late": None if found.late is None else round(found.late, 8),
            "longest_bad_spell_minutes": self.longest_bad_spell(minutes),
            "minutes_without_replica": found.minutes_unserved,
            "changes": found.changes,
            "changes_per_hour": round(found.changes_per_hour, 3),
        }


def month_basis(scored: range) -> range:
    """Return the latest whole weeks, or else whole days, so that no weekday or hour counts double in a month."""
    cycle = next(length for length in (7 * MINUTES_A_DAY, MINUTES_A_DAY, 1) if len(scored) >= length)
    return scored[len(scored) % cycle :]
