"""A fleet that a policy scales, one minute at a time."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from steadyserve_cli.simulation.queues import Queues, Served
from steadyserve_cli.simulation.server import Server
from steadyserve_cli.traces.trace import Trace
from steadyserve_control.policy import Bounds, Observation, Policy, Traffic
from steadyserve_control.policy.formula import round_up
from steadyserve_control.policy.traits import traits_of

METRIC_DELAY_MINUTES = 2

# Each signal's total, from a minute's requests, its replicas, how it was served, and what one replica serves flat out.
LOADS: Mapping[str, Callable[[float, int, Served, float], float]] = {
    "invocations": lambda requests, replicas, served, capacity: requests,
    "in_flight": lambda requests, _, served, __: requests * (1 - served.refused) * (served.mean_latency_s or 0) / 60,
    "cpu": lambda requests, replicas, served, capacity: 100 * min(requests / capacity, replicas),
}


@dataclass(frozen=True)
class Fleet:
    """What is being scaled. Without a ``server`` nothing queues: a request is served in its minute or overloads it.

    Attributes:
        capacity: The requests that one replica can serve in a minute.
        startup_minutes: The time from an order until its replicas serve. They are billed from the order.
        server: The replica whose queue the requests meet. ``Fleet.of`` fills in its capacity.
        goal_s: The latency above which a request is late.
        load: The signal that the policy gets as its load, one of ``LOADS``.
        noise_seed: Treats the trace as a rate, and shows the policy Poisson counts. A recording has its own noise.
    """

    capacity: float
    startup_minutes: int = 5
    bounds: Bounds = Bounds(1, 100)  # noqa: RUF009 (it is frozen)
    server: Server | None = None
    goal_s: float = math.inf
    load: str = "invocations"
    noise_seed: int | None = None

    @classmethod
    def of(
        cls,
        server: Server,
        goal_s: float,
        startup_minutes: int = 5,
        bounds: Bounds = bounds,
        load: str = "invocations",
        noise_seed: int | None = None,
    ) -> "Fleet":
        """Return a fleet in which requests queue."""
        return cls(server.capacity, startup_minutes, bounds, server, goal_s, load, noise_seed)

    def enough_for(self, requests: float) -> int:
        """Return the fewest replicas allowed that serve a minute's requests."""
        return self.bounds.clamp(round_up(requests / self.capacity))

    def billed_for(self, ready: list[int]) -> list[int]:
        """Return the replicas to pay for, if these are to serve in each minute: a replica is billed from its order."""
        return [max(ready[minute : minute + self.startup_minutes + 1]) for minute in range(len(ready))]

    def queues(self) -> Queues | None:
        """Return empty queues for one run."""
        return Queues(self.server, self.goal_s, self.noise_seed or 0) if self.server else None


@dataclass(frozen=True)
class Run:
    """What happened in each minute.

    Attributes:
        ready: The replicas that served.
        billed: Those that served or were starting.
        late: The requests that were slower than the goal or were refused. It is empty without a server.
        mean_latency_s: Of the answers, or ``None`` where there were none. It is empty without a server.
    """

    ready: list[int]
    billed: list[int]
    late: list[float] = field(default_factory=list)
    mean_latency_s: list[float | None] = field(default_factory=list)

    def record(self, requests: float, served: Served) -> None:
        self.late.append(requests * served.late)
        self.mean_latency_s.append(served.mean_latency_s if requests else None)


@dataclass(frozen=True)
class Score:
    """How a run did over some of its minutes.

    Attributes:
        overload: The share of the requests that were above the capacity of their minute.
        late: The share that was late or refused, or ``None`` without a server.
        minutes_unserved: The minutes with requests and no replica.
    """

    minutes: int
    replica_minutes: int
    overload: float
    changes: int
    late: float | None = None
    minutes_unserved: int = 0

    @property
    def changes_per_hour(self) -> float:
        return self.changes * 60 / self.minutes

    @property
    def missed(self) -> float:
        """What a budget limits: the late share, or without a server the overload."""
        return self.overload if self.late is None else self.late


def default_capacity(trace: Trace) -> float:
    """Return the capacity at which the 99th-percentile minute needs 20 replicas."""
    ordered = sorted(trace.requests)
    below, fraction = divmod(0.99 * (len(ordered) - 1), 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return (low + (high - low) * fraction or ordered[-1]) / 20


def simulate(policy: Policy, trace: Trace, fleet: Fleet) -> Run:
    """Ask the policy once a minute, and carry out what it decides unless replicas are starting.

    A fleet with a server starts with twice what its first minute needs flat out, and any other with just that.
    """
    requests, bounds, queues = trace.requests, fleet.bounds, fleet.queues()
    counted = requests if fleet.noise_seed is None else _poisson_counts(requests, fleet.noise_seed)
    load_of = LOADS[fleet.load]
    uses_traffic = queues is not None and traits_of(policy).traffic
    has_goal = traits_of(policy).goal_s is not None
    ready = desired = fleet.enough_for(requests[0] * (2 if queues else 1))
    ready_at, state = 0, None
    run = Run([], [])
    served: list[Served] = []
    for minute in range(len(requests)):
        if minute >= ready_at:
            ready = desired
        load, traffic, turned_away = None, None, 0.0
        if (seen := minute - METRIC_DELAY_MINUTES) >= 0:
            count, replicas = counted[seen], run.ready[seen]
            load = load_of(count, replicas, served[seen], fleet.capacity) if queues else count
            turned_away = 0 if replicas else count
            if uses_traffic:
                late, refused, latency_s = served[seen]
                # A refusal is always late, though the two shares are estimated apart.
                missed = (late * count, min(refused, late) * count) if has_goal else (None, None)
                traffic = Traffic(count, replicas, latency_s if count else None, *missed)
        now = trace.start + 60 * minute
        observation = Observation(now, load, ready, desired, turned_away, ready == desired, traffic)
        decision = policy.decide(observation, bounds, state)
        state = decision.state
        if ready == desired != decision.replicas:
            desired = bounds.clamp(decision.replicas)
            ready_at = minute + fleet.startup_minutes
            if desired < ready or ready_at == minute:
                ready = desired
        run.ready.append(ready)
        run.billed.append(desired)
        if queues:
            served.append(queues.serve(requests[minute], ready))
            run.record(requests[minute], served[-1])
    return run


def follow(ready: list[int], billed: list[int], trace: Trace, fleet: Fleet) -> Run:
    """Run counts that are already known, such as an endpoint's past ones."""
    run = Run(ready, billed)
    if queues := fleet.queues():
        for requests, replicas in zip(trace.requests, ready, strict=True):
            run.record(requests, queues.serve(requests, replicas))
    return run


def hold(replicas: int, trace: Trace, fleet: Fleet) -> Run:
    """Run a fleet that never changes."""
    counts = [replicas] * len(trace.requests)
    return follow(counts, counts, trace, fleet)


def score(run: Run, trace: Trace, fleet: Fleet, first_minute: int, end: int | None = None) -> Score:
    """Score the minutes from ``first_minute`` until ``end``."""
    requests, capacity = trace.requests[first_minute:end], fleet.capacity
    minutes, total = list(zip(requests, run.ready[first_minute:end], strict=True)), sum(requests) or 1
    excess = sum(count - ready * capacity for count, ready in minutes if count > ready * capacity)
    changes = sum(before != after for before, after in pairwise(run.billed[max(first_minute - 1, 0) : end]))
    late = sum(run.late[first_minute:end]) / total if run.late else None
    unserved = sum(1 for count, ready in minutes if count and not ready)
    return Score(len(requests), sum(run.billed[first_minute:end]), excess / total, changes, late, unserved)


def _poisson_counts(rates: Sequence[float], seed: int) -> list[float]:
    chance = random.Random(f"arrivals {seed}")

    def draw(rate: float) -> int:
        if rate > 30:
            return max(round(chance.gauss(rate, math.sqrt(rate))), 0)
        count, elapsed = 0, chance.expovariate(1)
        while elapsed < rate:
            count, elapsed = count + 1, elapsed + chance.expovariate(1)
        return count

    return [draw(rate) for rate in rates]
