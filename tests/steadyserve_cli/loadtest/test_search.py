"""The verdict on a step and the choice of the next, on made-up times."""

from dataclasses import replace

import pytest

from steadyserve_cli.loadtest.answers import Failure
from steadyserve_cli.loadtest.fitting import fit_queue
from steadyserve_cli.loadtest.judging import judge
from steadyserve_cli.loadtest.measurements import Ending, Verdict
from steadyserve_cli.loadtest.search import Plan, next_rate
from steadyserve_cli.loadtest.sender import Request, Volley
from steadyserve_cli.simulation.goal import Goal
from tests.support.loadtests import arrival_times, paper_loadtest, queue_latencies

GOAL = Goal(0.3)
PLAN = Plan(GOAL, "even", None, max_rate=100, step_s=10, max_time_s=600)
BROKEN = Failure("HTTP 500", busy=False)


def step(latencies, **volley):
    requests = [Request(index / 20, latency) for index, latency in enumerate(latencies)]
    return judge(Volley(**{"planned": len(requests), "requests": requests} | volley), 20, GOAL)


@pytest.mark.parametrize(
    ("latencies", "volley", "verdict"),
    [
        pytest.param([0.1] * 198 + [9, None], {}, "held", id="1% may be late or refused"),
        pytest.param([0.1] * 197 + [0.31] * 3, {}, "broke", id="one more breaks it"),
        pytest.param([0.1] * 197 + [None] * 3, {}, "broke", id="refusals are late"),
        pytest.param([0.1] * 197 + [None] * 3, {"errors": [BROKEN] * 3}, "errors", id="errors are not overload"),
        pytest.param([0.05 + index / 500 for index in range(100)], {}, "broke", id="a growing queue, still in time"),
        pytest.param(
            [0.05 + index / 500 for index in range(100)], {"lag_s": 0.1}, "held", id="growth that may be ours"
        ),
        pytest.param([0.1] * 100 + [0.25] * 50, {}, "held", id="one rise is no growth"),
        pytest.param([0.1] * 190 + [0.5] * 10, {"lag_s": 0.4}, "generator", id="our own stall explains it"),
        pytest.param([0.1] * 190 + [2] * 10, {"lag_s": 0.4}, "broke", id="later than our stall explains"),
        pytest.param([0.1] * 197 + [0.31] * 3, {"lag_s": 0.01}, "broke", id="jitter is no excuse"),
        pytest.param([0.1] * 200, {"lag_s": 0.15}, "held", id="it held despite the stall"),
        pytest.param([0.1] * 50, {"planned": 200, "lag_s": 2}, "generator", id="we gave up sending"),
        pytest.param([0.1] * 200, {"exhausted": "Too many open files"}, "generator", id="no more sockets"),
    ],
)
def test_verdict(latencies, volley, verdict):
    assert step(latencies, **volley).verdict == verdict


def test_figures():
    found = step([0.1] * 89 + [0.2] * 9 + [0.4, 0.5, None])
    assert (found.requests, found.late, found.failed) == (101, 3, 1)
    assert (found.p50_s, found.p90_s, found.p99_s) == (0.1, 0.2, 0.4)
    assert found.mean_s == pytest.approx(0.116)
    assert found.answered_per_second == pytest.approx(99 / (99 / 20 + 0.4))


@pytest.mark.parametrize(
    ("so_far", "expected"),
    [
        pytest.param("10 held", 20, id="doubles"),
        pytest.param("80 held", 100, id="up to the cap"),
        pytest.param("80 held, 100 held", Ending.MAX_RATE, id="and no further"),
        pytest.param("10 held, 40 broke", 20, id="narrows"),
        pytest.param("10 held, 20 broke, 10.4 broke", Ending.FOUND, id="to within 5%"),
        pytest.param("10 held, 20 broke, 19.2 held", 20, id="a lone break is tried again"),
        pytest.param("10 held, 20 broke, 19.2 held, 20 held", 40, id="and was a hiccup"),
        pytest.param("10 held, 20 broke, 19.2 held, 20 broke", Ending.FOUND, id="or was not"),
        pytest.param("8 broke", 4, id="a start too high"),
        pytest.param("1 broke, 0.5 broke", Ending.TOO_SLOW, id="no rate is low enough"),
        pytest.param("10 held, 20 generator", 20, id="our own hiccup"),
        pytest.param("10 held, 20 generator, 20 generator", Ending.GENERATOR, id="our own limit"),
    ],
)
def test_next_rate(so_far, expected):
    pairs = (words.split() for words in so_far.split(", "))
    steps = [replace(step([0.1]), per_second=float(rate), verdict=Verdict(verdict)) for rate, verdict in pairs]
    assert next_rate(steps, PLAN) == expected


SERVERS = {
    "ranker": (4, 0.1, 0.3, 0.3),
    "generator": (16, 5, 0.4, 15),
    "one worker": (1, 0.05, 0.2, 0.3),
    "uneven work": (8, 0.04, 0.8, 0.3),
}


@pytest.mark.parametrize("name", SERVERS)
def test_even_steps_end_near_the_flat_out_rate(name):
    workers, mean_s, *_ = SERVERS[name]
    test = paper_loadtest(*SERVERS[name])
    assert test.ending is Ending.FOUND
    assert 0.88 < test.per_minute / (60 * workers / mean_s) < 1.03


@pytest.mark.parametrize("name", SERVERS)
def test_the_rate_to_plan_on_is_the_one_that_random_traffic_allows(name):
    *server, goal_s = SERVERS[name]
    planned = fit_queue(paper_loadtest(*server, goal_s)).rate_within(Goal(goal_s)) / 60

    def late_share(per_second):
        times = arrival_times(per_second, 60_000 / per_second, "random")
        return sum(latency > goal_s for latency in queue_latencies(times, *server)) / len(times)

    assert late_share(0.96 * planned) < 0.01 < late_share(1.12 * planned)


def test_random_steps_are_taken_as_they_were_measured():
    test = paper_loadtest(arrivals="random", step_s=60)
    assert fit_queue(test).rate_within(test.goal) == pytest.approx(test.per_minute, rel=0.02)


def test_a_stream_keeps_its_worker_after_the_first_chunk():
    whole = paper_loadtest(16, 5, 0.02, 5.8)
    steps = tuple(replace(step, mean_s=step.mean_s - 4.8, stream_s=4.8) for step in whole.steps)
    streamed = replace(whole, goal=Goal(1, first_chunk=True), steps=steps)
    assert fit_queue(streamed).server.workers in (15, 16)
    assert fit_queue(streamed).rate_within(streamed.goal) == pytest.approx(fit_queue(whole).rate_within(whole.goal))
