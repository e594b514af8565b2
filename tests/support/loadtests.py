"""Load tests of a queue that is worked out on paper, so that they take no time and no machine can disturb them."""

import heapq
import math
import random

from steadyserve_cli.loadtest.judging import judge
from steadyserve_cli.loadtest.measurements import Ending, LoadTest, Subject
from steadyserve_cli.loadtest.search import Plan, next_rate
from steadyserve_cli.loadtest.sender import Request, Volley
from steadyserve_cli.simulation.goal import Goal


def queue_latencies(times, workers, mean_s, variation, seed=0):
    chance, free, spread = random.Random(seed), [0.0] * workers, math.log1p(variation**2)
    for time in times:
        done = max(time, free[0]) + mean_s * chance.lognormvariate(-spread / 2, math.sqrt(spread))
        heapq.heapreplace(free, done)
        yield done - time


def arrival_times(per_second, seconds, arrivals="even", seed=1):
    count, chance = round(per_second * seconds), random.Random(seed)
    if arrivals == "even":
        return [index / per_second for index in range(count)]
    return sorted(chance.uniform(0, seconds) for _ in range(count))


def paper_loadtest(workers=4, mean_s=0.1, variation=0.3, goal_s=0.3, arrivals="even", step_s=None, **subject):
    """Search as the command does. By default the server is the latency benchmark's ranker."""
    goal = Goal(goal_s)
    plan = Plan(goal, arrivals, None, 10_000, step_s or max(15, 10 * goal_s), math.inf)
    steps, rate = [], 0.5 / mean_s
    while not isinstance(rate, Ending):
        times = arrival_times(rate, plan.step_s, arrivals, seed=len(steps))
        latencies = queue_latencies(times, workers, mean_s, variation, seed=100 + len(steps))
        steps.append(judge(Volley(len(times), list(map(Request, times, latencies))), rate, goal))
        rate = next_rate(steps, plan)
    subject = Subject(**{"name": "ranker/AllTraffic", "platform": "sagemaker", "replicas": 1} | subject)
    return LoadTest(subject, goal, arrivals, "2026-01-01T00:00:00+00:00", tuple(steps), rate)
