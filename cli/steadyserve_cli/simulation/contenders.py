"""Run each contender at the same quality of service, so that their costs can be compared."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from steadyserve_cli.simulation.peers import Hpa, RayServe, TargetTracking
from steadyserve_cli.simulation.simulator import Fleet, Run, Score, follow, hold, score, simulate
from steadyserve_cli.traces.trace import Trace
from steadyserve_control.policy import Policy
from steadyserve_control.spec.built_in_policies import TARGET_POLICIES

BISECTIONS = 7
FORECAST, TARGET_TRACKING, FIXED, FORESIGHT = "Forecast", "AWS target tracking", "Fixed fleet", "Foresight"

PolicyFactory = Callable[..., Policy]
"""Makes a policy from the keyword argument ``target``."""

PEERS: Mapping[str, PolicyFactory] = {TARGET_TRACKING: TargetTracking, "Ray Serve": RayServe, "Kubernetes HPA": Hpa}

# The targets searched, as shares of one replica's capacity.
LOWEST_TARGET, _HIGHEST_TARGET = 0.02, 1.6


@dataclass(frozen=True)
class Attempt:
    """One run. ``target`` is 0 where no policy ran, and ``tried`` scores the runs that it was chosen from."""

    target: float
    run: Run
    score: Score
    within_budget: bool
    tried: Sequence[Score] = ()


@dataclass(frozen=True)
class Contest:
    """The terms on which every contender runs.

    Attributes:
        first_scored: The minutes before this one are warm-up.
        budget: The share of requests that may be late, or in a fleet without a server overloaded.
    """

    trace: Trace
    fleet: Fleet
    first_scored: int
    budget: float = 0.01

    def attempt(self, make: PolicyFactory, target: float) -> Attempt:
        """Run a policy at one target."""
        return self._scored(simulate(make(target=target), self.trace, self.fleet), target)

    def bisect(self, make: PolicyFactory, steps: int) -> Iterator[Attempt]:
        """Close in geometrically on the highest target that is within the budget."""
        low, high = LOWEST_TARGET * self.fleet.capacity, _HIGHEST_TARGET * self.fleet.capacity
        for _ in range(steps):
            yield (attempt := self.attempt(make, target := math.sqrt(low * high)))
            low, high = (target, high) if attempt.within_budget else (low, target)

    def search(self, make: PolicyFactory, target: float | None = None) -> Attempt:
        """Return how a policy does at ``target``, or else at its own best."""
        return self.best(self.bisect(make, BISECTIONS) if target is None else [self.attempt(make, target)])

    def fixed_fleet(self) -> Attempt:
        """Find the smallest constant count within the budget."""
        attempts = []

        def is_enough(replicas: int) -> bool:
            attempts.append(self._scored(hold(replicas, self.trace, self.fleet)))
            return attempts[-1].within_budget

        is_enough(self.fleet.bounds.maximum)
        bisect_left(range(self.fleet.bounds.minimum, self.fleet.bounds.maximum), True, key=is_enough)
        return self.best(attempts)

    def foresight(self) -> Attempt:
        """Know the future, and order each replica just in time. Only the maximum can overload it."""
        needed = [self.fleet.enough_for(requests) for requests in self.trace.requests]
        billed = self.fleet.billed_for(needed)
        # A replica that is kept for a later minute serves meanwhile, but one that is starting does not.
        ready = [min(billed[max(minute - self.fleet.startup_minutes, 0) : minute + 1]) for minute in range(len(needed))]
        return self._scored(follow(ready, billed, self.trace, self.fleet))

    def _scored(self, run: Run, target: float = 0) -> Attempt:
        found = score(run, self.trace, self.fleet, self.first_scored)
        return Attempt(target, run, found, found.missed <= self.budget)

    def rank(self, attempt: Attempt) -> tuple[float, int]:
        """Order attempts: those within the budget by their cost, and then the others by what they miss."""
        return max(attempt.score.missed, self.budget), attempt.score.replica_minutes

    def best(self, attempts: Iterable[Attempt]) -> Attempt:
        """Return the cheapest attempt within the budget, or failing that the one that missed least."""
        ranked = sorted(attempts, key=self.rank)
        return replace(ranked[0], tried=[attempt.score for attempt in ranked])


def built_in_policies(fleet: Fleet) -> dict[str, PolicyFactory]:
    """Return steadyserve's policies that take a target, the newest first, and then the peers."""
    ours = {
        row.name: partial(row.kind, startup_s=60 * fleet.startup_minutes)
        if hasattr(row.kind, "startup_s")
        else row.kind
        for row in reversed(TARGET_POLICIES.values())
    }
    return {**ours, **PEERS}
