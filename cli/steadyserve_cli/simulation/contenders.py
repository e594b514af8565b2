"""Run each contender at the same quality of service, so that their costs can be compared."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from steadyserve_cli.simulation.peers import Hpa, RayServe, TargetTracking
from steadyserve_cli.simulation.simulator import Fleet, Run, Score, follow, score, simulate
from steadyserve_cli.traces.trace import Trace
from steadyserve_control.policy import Forecast, Hysteresis, Policy

BISECTIONS = 7
FORECAST, TARGET_TRACKING, FIXED, FORESIGHT = "Forecast", "AWS target tracking", "Fixed fleet", "Foresight"

PolicyFactory = Callable[..., Policy]
"""Makes a policy from the keyword argument ``target``."""

PEERS: Mapping[str, PolicyFactory] = {TARGET_TRACKING: TargetTracking, "Ray Serve": RayServe, "Kubernetes HPA": Hpa}

# The targets searched, as shares of one replica's capacity.
LOWEST_TARGET, _HIGHEST_TARGET = 0.02, 1.6


@dataclass(frozen=True)
class Attempt:
    """One run. ``target`` is ``None`` where no policy ran."""

    target: float | None
    run: Run
    score: Score


@dataclass(frozen=True)
class Result:
    """A contender's cheapest attempt within the budget, or failing that the one that missed least."""

    name: str
    best: Attempt
    within_budget: bool
    tried: list[Score]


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
        return self._scored(target, simulate(make(target=target), self.trace, self.fleet))

    def bisect(self, make: PolicyFactory, steps: int) -> Iterator[Attempt]:
        """Close in geometrically on the highest target that is within the budget."""
        low, high = LOWEST_TARGET * self.fleet.capacity, _HIGHEST_TARGET * self.fleet.capacity
        for _ in range(steps):
            yield (attempt := self.attempt(make, target := math.sqrt(low * high)))
            low, high = (target, high) if attempt.score.missed <= self.budget else (low, target)

    def search(self, name: str, make: PolicyFactory, target: float | None = None) -> Result:
        """Return how a policy does at ``target``, or else at its own best."""
        return self.result(name, self.bisect(make, BISECTIONS) if target is None else [self.attempt(make, target)])

    def constant(self, replicas: int) -> Attempt:
        """Run a fleet that never changes."""
        counts = [replicas] * len(self.trace.requests)
        return self._scored(None, follow(counts, counts, self.trace, self.fleet))

    def fixed_fleet(self) -> Result:
        """Find the smallest constant count within the budget."""
        attempts = [self.constant(self.fleet.bounds.maximum)]

        def is_enough(replicas: int) -> bool:
            attempts.append(self.constant(replicas))
            return attempts[-1].score.missed <= self.budget

        bisect_left(range(self.fleet.bounds.minimum, self.fleet.bounds.maximum), True, key=is_enough)
        return self.result(FIXED, attempts)

    def foresight(self) -> Result:
        """Know the future, and order each replica just in time. Only the maximum can overload it."""
        needed = [self.fleet.enough_for(requests) for requests in self.trace.requests]
        billed = self.fleet.billed_for(needed)
        # A replica that is kept for a later minute serves meanwhile, but one that is starting does not.
        ready = [min(billed[max(minute - self.fleet.startup_minutes, 0) : minute + 1]) for minute in range(len(needed))]
        return self.result(FORESIGHT, [self._scored(None, follow(ready, billed, self.trace, self.fleet))])

    def _scored(self, target: float | None, run: Run) -> Attempt:
        return Attempt(target, run, score(run, self.trace, self.fleet, self.first_scored))

    def rank(self, attempt: Attempt) -> tuple[float, int]:
        """Order attempts: those within the budget by their cost, and then the others by what they miss."""
        return max(attempt.score.missed, self.budget), attempt.score.replica_minutes

    def result(self, name: str, attempts: Iterable[Attempt]) -> Result:
        best = min(tried := list(attempts), key=self.rank)
        return Result(name, best, best.score.missed <= self.budget, [attempt.score for attempt in tried])


def built_in_policies(fleet: Fleet) -> dict[str, PolicyFactory]:
    """Return steadyserve's policies and the peers, by name."""
    return {FORECAST: partial(Forecast, startup_s=60 * fleet.startup_minutes), "Hysteresis": Hysteresis, **PEERS}


def compare(contest: Contest, policies: Mapping[str, PolicyFactory], target: float | None = None) -> list[Result]:
    """Run the policies, each at ``target`` or else at its own best, then the fixed fleet and foresight."""
    results = [contest.search(name, make, target) for name, make in policies.items()]
    return [*results, contest.fixed_fleet(), contest.foresight()]
