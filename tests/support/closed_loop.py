"""A policy in charge of replicas whose requests queue. It sees whole, noisy counts, as CloudWatch would give them."""

import copy
import heapq
import math
from dataclasses import replace
from itertools import pairwise

import numpy

from steadyserve_cli.simulation.queues import Queues, Served
from steadyserve_cli.simulation.server import Server
from steadyserve_cli.simulation.simulator import LOADS
from steadyserve_control.policy import Bounds, Observation, Traffic

START, HOUR, DAY = 1_800_000_000, 60, 1440
RANKER, RANKER_GOAL_S = Server(workers=4, mean_service_s=0.1, variation=0.3, max_wait_s=10), 0.3
GENERATOR, GENERATOR_GOAL_S = Server(workers=16, mean_service_s=5, variation=0.4, max_wait_s=45), 15


def slowed(server, factor):
    return replace(server, mean_service_s=factor * server.mean_service_s)


def daily(mean, swing=0.4):
    return lambda minute: mean * (1 + swing * math.sin(2 * math.pi * minute / DAY))


class RequestByRequest:
    """Stands in for `Queues`, and shares none of its mathematics."""

    def __init__(self, server, goal_s, seed):
        self.server, self.goal_s, self.chance, self.free_at = server, goal_s, numpy.random.default_rng(seed), []

    def serve(self, requests, replicas):
        server, chance, latencies, arrived = self.server, self.chance, [], 0
        variance = math.log1p(server.variation**2)
        self.free_at = (self.free_at + [[0] * server.workers for _ in range(replicas)])[:replicas]
        for workers in self.free_at:
            times = sorted(chance.uniform(0, 60, chance.poisson(requests / replicas)).tolist())
            lengths = chance.lognormal(math.log(server.mean_service_s) - variance / 2, variance**0.5, len(times))
            arrived += len(times)
            for time, length in zip(times, lengths.tolist(), strict=True):
                if workers[0] - time <= server.max_wait_s:
                    done = max(workers[0], time) + length
                    heapq.heapreplace(workers, done)
                    latencies.append(done - time + server.overhead_s)
            workers[:] = [time - 60 for time in workers]
        if not latencies:
            return Served(arrived > 0, arrived > 0, None)
        on_time = sum(latency <= self.goal_s for latency in latencies)
        return Served(1 - on_time / arrived, 1 - len(latencies) / arrived, sum(latencies) / len(latencies))


class Loop:
    """Each `run` carries on from the last, so a test can change the traffic or the server in between."""

    def __init__(self, policy, replicas, goal_s, load="invocations", startup=5, bounds=None, queues=Queues):
        self.tells_refusals = True
        self.policy, self.goal_s, self.load, self.startup, self.queues = policy, goal_s, load, startup, queues
        self.bounds = bounds or Bounds(1, 100)
        self.ready = self.desired = replicas
        self.ready_at, self.state = 0, None
        self.traffic, self.loads, self.needed, self.billed, self.decisions = [], [], [], [], []

    def fork(self):
        twin = copy.copy(self)
        vars(twin).update({name: list(value) for name, value in vars(self).items() if isinstance(value, list)})
        return twin

    def run(self, server, rate, minutes, failing=0, shown=None):
        """`rate` is a number or a function of the minute. `failing` is the share that fails whatever the fleet.

        `shown` turns each minute's traffic into what the metrics say of it.
        """
        first = len(self.traffic)
        queues, chance = self.queues(server, self.goal_s, first), numpy.random.default_rng(first)
        for minute in range(first, first + minutes):
            self._decide(minute)
            expected = rate(minute) if callable(rate) else rate
            requests, served = int(chance.poisson(expected)), queues.serve(expected, self.ready)
            late = int(chance.binomial(requests, min(served.late + failing * (1 - served.late), 1)))
            refused = min(round(requests * (served.refused + failing * (1 - served.refused))), late)
            traffic = Traffic(requests, self.ready, served.mean_latency_s if requests else None, late, refused)
            self.traffic.append(shown(traffic) if shown else traffic)
            self.loads.append(LOADS[self.load](requests, self.ready, served, server.capacity))
            self.needed.append(expected / server.capacity)
        return self

    def _decide(self, minute):
        if minute >= self.ready_at:
            self.ready = self.desired
        load, traffic = (self.loads[-2], self.traffic[-2]) if minute >= 2 else (None, None)
        if traffic and not hasattr(self.policy, "latency_goal_s"):
            traffic = replace(traffic, late=None)
        if traffic and (traffic.late is None or not self.tells_refusals):
            traffic = replace(traffic, refused=None)
        seen = Observation(START + 60 * minute, load, self.ready, self.desired, traffic=traffic)
        decision = self.policy.decide(seen, self.bounds, self.state)
        assert "damaged" not in decision.reason
        if self.ready == self.desired != decision.replicas:
            self.desired, self.ready_at = decision.replicas, minute + self.startup
            self.ready = min(self.ready, self.desired)
        self.state = decision.state
        self.decisions.append(replace(decision, state=None))
        self.billed.append(self.desired)

    def late(self, first=0, end=None):
        minutes = self.traffic[first:end]
        return sum(one.late for one in minutes) / sum(one.requests for one in minutes)

    def over_need(self, first=0):
        """The bill, over what the requests need with every worker flat out."""
        return sum(self.billed[first:]) / sum(self.needed[first:])

    def changes(self, first=0):
        return sum(before != after for before, after in pairwise(self.billed[first:]))

    def minutes_short(self, first=0):
        return sum(need > one.replicas for need, one in zip(self.needed[first:], self.traffic[first:], strict=True))

    def bad_minutes(self, first=0):
        return sum(one.late >= 0.2 * max(one.requests, 1) for one in self.traffic[first:])

    def problems(self, first=0):
        return [decision.problem for decision in self.decisions[first:]]
