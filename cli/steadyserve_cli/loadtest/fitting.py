"""Finds the queue that behaves as a tested replica did, so that other traffic can be tried on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

from steadyserve_cli.loadtest.measurements import LoadTest, Step, Verdict
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.simulation.server import Server, bisect_between

# Steps up to this share of the highest rate that held have hardly any queue, so they show the service times.
_UNQUEUED_SHARE = {"even": 0.8, "random": 0.4}


@dataclass(frozen=True)
class Queue:
    """A replica's queue. ``stream_s`` is how long an answer goes on after the first chunk that the goal is about."""

    server: Server
    stream_s: float = 0

    def goal_s(self, goal: Goal) -> float:
        """Return the goal for the whole answer, which is what the simulator times."""
        return goal.seconds + self.stream_s

    def rate_within(self, goal: Goal) -> float:
        """Return the most requests a minute that may arrive at random: 0 if an idle replica misses the goal."""
        return self.server.highest_rate(self.goal_s(goal), goal.budget)


def server_with(per_minute: float, mean_s: float, deviation_s: float, max_wait_s: float = 60) -> Server:
    """Return the server that serves ``per_minute`` flat out, with this latency when it is idle."""
    workers = max(math.floor(per_minute / 60 * mean_s + 0.25), 1)
    service_s = 60 * workers / per_minute
    return Server(workers, service_s, deviation_s / service_s, max_wait_s, overhead_s=max(mean_s - service_s, 0))


def fit_queue(test: LoadTest) -> Queue:
    """Take the service times from the lighter steps, and the flat-out rate from the heavier ones."""
    goal, carried = test.goal, test.per_minute
    if carried is None:
        raise ValueError(f"no step of the load test of {test.subject.name} held its goal; test it with a looser one")
    held = sorted((step for step in test.steps if step.verdict is Verdict.HELD), key=lambda step: step.per_second)
    broke = [step for step in test.steps if step.verdict is Verdict.BROKE]
    light = [step for step in held if step.per_second <= _UNQUEUED_SHARE[test.arrivals] * held[-1].per_second]
    # A server that batches slows down long before it queues, so the heaviest of these count most.
    mean_s, deviation_s, stream_s = _pooled(light or held[:1])
    refusing = [step.p99_s - mean_s for step in broke if step.failed > goal.allowed_late(step.requests) and step.p99_s]
    max_wait_s = max(*refusing, 0.001) if refusing else max(60, 3 * goal.seconds)

    def queue_at(flat_out: float) -> Queue:
        server = server_with(flat_out, mean_s + stream_s, deviation_s, max_wait_s)
        # The goal did hold, so a tail that says otherwise is thinner than a lognormal one.
        while server.variation > 0.01 and server.slower_than(goal.seconds + stream_s) > 0.8 * goal.budget:
            server = replace(server, variation=0.95 * server.variation)
        return Queue(server, stream_s)

    answered = [60 * min(step.answered_per_second or 0, step.per_second) / test.subject.replicas for step in broke]
    return at_most(queue_at, max([carried, *answered]) if test.arrivals == "even" else 20 * carried, carried, goal)


def at_most(queue_at: Callable[[float], Queue], flat_out: float, carried: float, goal: Goal) -> Queue:
    """Return the queue with this flat-out rate, or with a lower one if it would carry more than was ever seen."""
    if queue_at(flat_out).rate_within(goal) <= carried:
        return queue_at(flat_out)
    ends = math.log(carried), math.log(flat_out)
    return queue_at(math.exp(bisect_between(*ends, 12, lambda at: queue_at(math.exp(at)).rate_within(goal) <= carried)))


def _pooled(steps: list[Step]) -> tuple[float, float, float]:
    """Return the mean and the standard deviation of these steps' latencies, and the mean length of their streams."""
    weights = [step.requests for step in steps]
    mean_s = fmean([step.mean_s or 0 for step in steps], weights)
    variance = fmean([(step.deviation_s or 0) ** 2 + ((step.mean_s or 0) - mean_s) ** 2 for step in steps], weights)
    return mean_s, math.sqrt(variance), fmean([step.stream_s for step in steps], weights)
