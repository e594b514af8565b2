"""`--endpoint`, on a history whose every request went through a queue that is not the simulator's."""

import math
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import groupby
from types import SimpleNamespace

import pytest

from steadyserve_cli.commands import study_options
from steadyserve_cli.operate.model import Endpoint, Kind, Part, Scaling
from steadyserve_cli.replay import history
from steadyserve_cli.replay.curve import fit_curve
from steadyserve_cli.simulation.goal import Goal
from steadyserve_control.policy import Traffic
from tests.support.loadtests import arrival_times, queue_latencies
from tests.support.price_list import price_answer

# Four workers that take half a second serve 480 a minute. Long runs of the queue put 1% over 1.5 s at 355.
SERVER, GOAL_S, CARRIED = (4, 0.5, 0.3), 1.5, 355


@cache
def recorded(busiest):
    """Return eight hours in which each replica's rate goes up and down. The fleet grows from 2 to 3 halfway."""
    rates = [busiest * (0.6 - 0.4 * math.cos(minute / 19)) for minute in range(480)]
    times = [60 * at + time for at, rate in enumerate(rates) for time in arrival_times(rate / 60, 60, "random", at)]
    minutes = []
    for at, pairs in groupby(zip(times, queue_latencies(times, *SERVER), strict=True), lambda pair: pair[0] // 60):
        latencies, replicas = [latency for _, latency in pairs], 2 if at < 240 else 3
        late = sum(latency > GOAL_S for latency in latencies)
        minutes.append(Traffic(replicas * len(latencies), replicas, sum(latencies) / len(latencies), replicas * late))
    return minutes


def test_the_curve_finds_the_limit_that_the_history_shows():
    queue, found_limit = fit_curve(recorded(450), Goal(GOAL_S))
    assert found_limit
    assert queue.rate_within(Goal(GOAL_S)) == pytest.approx(CARRIED, rel=0.1)
    assert queue.server.capacity == pytest.approx(480, rel=0.1)


def test_mean_latencies_alone_will_do():
    means = [Traffic(one.requests, one.replicas, one.mean_latency_s) for one in recorded(450)]
    assert fit_curve(means, Goal(GOAL_S)).queue.rate_within(Goal(GOAL_S)) == pytest.approx(CARRIED, rel=0.1)


def test_a_quiet_history_is_not_extrapolated():
    queue, found_limit = fit_curve(recorded(120), Goal(GOAL_S))
    assert not found_limit
    assert 100 < queue.rate_within(Goal(GOAL_S)) <= 120


@pytest.mark.parametrize(("minutes", "goal_s", "message"), [(20, GOAL_S, "only 19 steady"), (480, 0.1, "never kept")])
def test_a_history_that_shows_too_little_is_refused(minutes, goal_s, message):
    with pytest.raises(ValueError, match=message):
        fit_curve(recorded(120)[:minutes], Goal(goal_s))


class Aws:
    """Stands in for the session, and for each client that it makes."""

    region_name = "eu-west-1"

    def __init__(self, minutes):
        self.start = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=len(minutes) + 10)
        self.last_status, self.series = "Complete", defaultdict(list)
        for one in minutes:
            for key, value in {
                ("Invocations", "Sum"): one.requests,
                ("InvocationsPerInstance", "Sum"): one.requests / one.replicas,
                ("ModelLatency", "Sum"): one.requests * one.mean_latency_s * 1e6,
                ("ModelLatency", "SampleCount"): one.requests,
                ("ModelLatency", "PR(:1500000)"): 100 - 100 * one.late / one.requests,
            }.items():
                self.series[key].append(value)

    def client(self, *_, **__):
        return self

    def get_paginator(self, operation):
        return SimpleNamespace(paginate=getattr(self, operation))

    def get_products(self, **query):
        return price_answer({("eu-west-1", "ml.c5.xlarge"): 0.23, ("eu-west-1", "ml.g5.xlarge"): 1.5}, query)

    def describe_scaling_activities(self, **_):
        def activity(minute, minutes):
            start = self.start + timedelta(minutes=minute)
            return {"StatusCode": "Successful", "StartTime": start, "EndTime": start + timedelta(minutes=minutes)}

        # Only the second added a replica.
        yield {"ScalingActivities": [activity(50, 1), activity(232, 8)]}

    def get_metric_data(self, MetricDataQueries, **_):
        for page, status in ((slice(100), "PartialData"), (slice(100, None), self.last_status)):
            results = []
            for query in MetricDataQueries:
                values = self.series[query["MetricStat"]["Metric"]["MetricName"], query["MetricStat"]["Stat"]]
                times = [self.start + timedelta(minutes=minute) for minute in range(len(values))]
                results.append(
                    {"Id": query["Id"], "Timestamps": times[page], "Values": values[page], "StatusCode": status}
                )
            yield {"MetricDataResults": results}


@pytest.fixture
def aws(monkeypatch):
    aws = Aws(recorded(450))
    tracking = {
        "PredefinedMetricSpecification": {"PredefinedMetricType": "SageMakerVariantInvocationsPerInstance"},
        "TargetValue": 400,
    }
    scaling = Scaling(2, 8, policies=[{"TargetTrackingScalingPolicyConfiguration": tracking}])
    aws.part = Part("ranker", "A", Kind.REAL_TIME, "id", "InService", 3, instance_type="ml.c5.xlarge", scaling=scaling)
    monkeypatch.setattr(study_options, "open_session", lambda profile, region: aws)
    monkeypatch.setattr(history, "read_set_up", lambda *_, **__: Endpoint("ranker", "", "InService", None, [aws.part]))
    return aws


def test_the_row_for_what_it_ran(aws, document):
    found = document("replay --endpoint ranker --latency 1.5s --warm-up 0 --target 300")
    assert (found["price"], found["instance_type"], found["startup_minutes"]) == (0.23, "ml.c5.xlarge", 8)
    assert found["per_minute_within_goal"] == pytest.approx(CARRIED, rel=0.1)
    ran, minutes = found["results"][-1], recorded(450)
    assert (ran["policy"], ran["replica_minutes"]) == ("As it ran", 240 * 2 + 240 * 3 + 8)
    assert ran["late"] == pytest.approx(sum(one.late for one in minutes) / sum(one.requests for one in minutes))
    assert found["today"]["set_up"] == "2 to 8 instances, target tracking on invocations at 400"
    assert found["today"]["monthly_cost"] == pytest.approx(1208 / 480 * 730 * 0.23, abs=0.01)


def test_today_keeps_its_own_price_beside_another_instance_type(aws, document, loadtest):
    test = loadtest(instance_type="ml.g5.xlarge", goal_s=1.5)
    found = document(f"replay --endpoint ranker {test} --warm-up 0 --target 300 --startup 0")
    assert (found["price"], found["today"]["monthly_cost"]) == (1.5, pytest.approx(2.5 * 730 * 0.23))


def test_a_last_page_that_is_partial_is_refused(aws, run):
    aws.last_status = "PartialData"
    outcome = run("replay --endpoint ranker --capacity 400")
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert "incomplete: CloudWatch's answer is PartialData" in outcome.stderr


@pytest.mark.parametrize(
    ("tracks", "paused", "set_up"),
    [
        (True, False, "2 to 8 instances, target tracking on invocations at 400, while the controller stands down"),
        (False, True, "3 instances, not autoscaled, while the controller is paused"),
        (False, False, "LatencyGoal(seconds=1.5)"),
    ],
)
def test_today_is_whoever_really_scales_it(aws, document, tracks, paused, set_up):
    controller = SimpleNamespace(
        policy="LatencyGoal",
        settings={"seconds": 1.5},
        paused=paused,
        conflict=False,
        last_resize=None,
        observe_only=False,
    )
    aws.part = replace(aws.part, controller=controller, scaling=aws.part.scaling if tracks else None)
    assert document("replay --endpoint ranker --capacity 400 --target 300")["today"]["set_up"] == set_up


@pytest.mark.parametrize(
    ("invocations", "words"),
    [
        ([0] * 400, "is idle: CloudWatch has no requests"),
        ([], "is idle"),
        ([3], "nearly idle: CloudWatch has 3 requests"),
    ],
)
def test_an_idle_endpoint_is_told_what_it_costs(aws, run, invocations, words):
    aws.series.clear()
    aws.series["Invocations", "Sum"] = invocations
    message = run("tune --endpoint ranker --latency 1s").stderr
    assert words in message
    assert "It costs $503.70 a month, for 3 instances at $0.23 an hour" in message  # 3 x 0.23 x 730


def test_an_async_endpoint_without_that_metric_is_not_called_idle(aws, run):
    aws.series.clear()
    aws.part = replace(aws.part, kind=Kind.ASYNC)
    assert "ranker/A is async" in run("tune --endpoint ranker --latency 1s").stderr
