"""What the controller tells a policy of the requests behind its load. A unit of `in_flight` is 120 a minute."""

from dataclasses import replace

import pytest

from steadyserve_control.operations import find_workloads
from steadyserve_control.policy import LatencyGoal
from steadyserve_control.spec.settings import LoadSettings
from tests.support.controller.fake_sagemaker import Answers, aws_error
from tests.support.controller.policies import Impatient, Watcher
from tests.support.controller.world import minute_of

REQUESTS = LoadSettings("invocations")
GOAL = Watcher(latency_goal_s=0.3)
# Of the answers, e^-2 or 13.5% take over 0.3 s.
QUEUED = Answers(least_s=0.1, wait_s=0.1)


def watch(world, answers=QUEUED, policy=GOAL, **options):
    replicas = world.add(**{"count": 3, "in_flight": 10, "policy": policy, "load": REQUESTS} | options)
    replicas.server = lambda per_minute: answers
    return replicas


def seen(world, replicas):
    world.run()
    return world.state_of(replicas)["seen"]


def known(traffic):
    return {name: value for name, value in traffic.items() if value is not None}


def refuse_statistics(world, *prefixes):
    def refuse(operation, arguments):
        if any(query["MetricStat"]["Stat"].startswith(prefixes) for query in arguments.get("MetricDataQueries", [])):
            raise aws_error("ValidationError", "The value for parameter Stat is not supported")

    world.aws.before = refuse


@pytest.mark.parametrize("kind", ["variant", "component"])
def test_a_policy_with_a_goal_is_told_how_many_were_late(world, kind):
    observation = seen(world, watch(world, kind=kind))
    assert (observation["load"], observation["age_s"]) == (1200, 120)
    expected = {"requests": 1200, "replicas": 3, "mean_latency_s": 0.2, "late": 162.4, "refused": 0, "in_flight": 4}
    assert known(observation["traffic"]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("kind", ["variant", "component"])
@pytest.mark.parametrize(
    ("answers", "server", "expected"),
    [
        pytest.param(Answers(0.1, refused_share=0.25), None, (300, 300, 0.1), id="a 5XX is late"),
        pytest.param(Answers(0.1, lost_share=0.5), None, (600, 600, 0.1), id="so is a time-out"),
        pytest.param(Answers(0.1, bad_share=0.5), None, (0, 0, 0.1), id="a caller's own error is not"),
        pytest.param(Answers(0.1, 0, 0.125, 0.5, 0.25), None, (450, 450, 0.1), id="each failure counts once"),
        pytest.param(Answers(0.1, bad_share=0.5), "tei", (600, 600, 0.1), id="TEI sheds load with a 4XX"),
        pytest.param(Answers(0.1, bad_share=0.5), "tensorflow", (0, 0, 0.1), id="TensorFlow Serving does not"),
        pytest.param(Answers(9, refused_share=0.25), None, (1200, 300, 9), id="all slow or refused"),
        pytest.param(Answers(refused_share=1), None, (1200, 1200, None), id="all refused, and none timed"),
        pytest.param(Answers(lost_share=1), None, (1200, 1200, None), id="all lost, and none timed"),
        pytest.param(Answers(0.002, bad_share=1), "tei", (1200, 1200, None), id="quick refusals are no answers"),
    ],
)
def test_what_counts_as_late_and_as_refused_now_and_in_the_past(world, kind, answers, server, expected):
    replicas = watch(world, answers, Watcher(latency_goal_s=0.3, warm_up_s=300), kind=kind, server=server)
    for observation in (seen(world, replicas), world.state_of(replicas)["past"][-1]):
        traffic = observation["traffic"]
        assert (observation["load"], traffic["requests"]) == (1200, 1200)
        assert (traffic["late"], traffic["refused"], traffic["mean_latency_s"]) == pytest.approx(expected)


def test_a_5xx_counts_even_where_the_metric_of_all_errors_has_no_data(world):
    world.aws.hidden_metrics = "InvocationModelErrors".__eq__
    assert seen(world, watch(world, Answers(0.1, refused_share=0.25)))["traffic"]["refused"] == 300


@pytest.mark.parametrize(("answers", "metrics", "calls"), [(QUEUED, 5, 2), (Answers(0.1, lost_share=0.5), 7, 3)])
def test_the_kinds_of_error_are_read_only_when_there_are_errors_and_for_all_at_once(world, answers, metrics, calls):
    for name in "abc":
        watch(world, answers, LatencyGoal(0.3), endpoint=name, in_flight=lambda minute: 10 * (minute > -9))
    world.run()
    world.aws.metrics_requested = world.aws.calls["get_metric_data"] = 0
    world.run()
    assert (world.aws.metrics_requested, world.aws.calls["get_metric_data"]) == (3 * metrics, calls)


def test_the_requests_in_flight_are_unknown_if_some_were_not_timed(world):
    assert seen(world, watch(world, Answers(0.1, lost_share=0.5)))["traffic"]["in_flight"] is None


def test_a_goal_on_the_first_chunk_ignores_the_rest_of_a_stream(world):
    replicas = watch(world, Answers(1.0), Watcher(latency_goal_s=0.3, first_chunk=True))
    traffic = seen(world, replicas)["traffic"]
    assert (traffic["mean_latency_s"], traffic["late"], traffic["in_flight"]) == (pytest.approx(0.2), 0, None)


def test_without_a_goal_nothing_is_late_and_only_what_is_used_is_read(world):
    traffic = seen(world, watch(world, policy=Watcher()))["traffic"]
    assert (traffic["requests"], traffic["late"], world.aws.metrics_requested) == (1200, None, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"policy": Watcher(uses_traffic=False)},
        {"kind": "async", "load": LoadSettings(), "policy": Watcher()},
        {
            "load": LoadSettings("metric", queries=[{"Id": "a", "Expression": "jobs", "Period": 60}]),
            "policy": Watcher(),
        },
    ],
)
def test_traffic_is_left_out_where_it_is_of_no_use(world, options):
    world.aws.other_metrics["jobs"] = lambda time: 5
    observation = seen(world, watch(world, **options))
    assert (observation["load"] > 0, observation["traffic"]) == (True, None)


def test_an_idle_minute_has_no_requests_and_none_late(world):
    traffic = seen(world, watch(world, in_flight=0))["traffic"]
    assert known(traffic) == {"requests": 0, "replicas": 3, "late": 0, "refused": 0, "in_flight": 0}


def test_a_minute_that_stands_in_comes_with_its_own_traffic_and_age(world):
    observation = seen(world, watch(world, in_flight=lambda minute: {-4: 5}.get(minute, 0)))
    assert (observation["load"], observation["traffic"]["requests"], observation["age_s"]) == (600, 600, 240)


def test_a_long_period_is_as_old_as_it_is(world):
    metric = {"Namespace": "App", "MetricName": "Jobs", "Dimensions": []}
    load = LoadSettings(
        "metric",
        queries=[{"Id": "a", "MetricStat": {"Metric": metric, "Period": 900, "Stat": "Average"}}],
        period_s=900,
    )
    world.aws.other_metrics["Jobs"] = lambda time: 5
    replicas = watch(world, load=load, policy=Watcher())
    assert [seen(world, replicas)["age_s"] for _ in range(3)] == [1800, 960, 1020]


def test_the_replicas_are_those_of_the_minute_described(world):
    replicas = watch(world)
    world.run(2)
    replicas.desired = 5
    replicas.set_ready(world.scheduled + 40, 5)
    assert [seen(world, replicas)["traffic"]["replicas"] for _ in range(4)] == [3, 3, 5, 5]


@pytest.mark.parametrize("wait_s", [0.01, 0.035, 0.05, 0.1, 0.5, 1.5, 30])
@pytest.mark.parametrize("refused", [True, False], ids=["refused", "empty"])
def test_percentiles_stand_in_for_the_late_share_and_the_reason_says_so(world, wait_s, refused):
    answers = Answers(0.1, wait_s)
    replicas, other = watch(world, answers), world.add("other")
    true = replicas.datapoint
    replicas.datapoint = lambda *at: None if at[3].startswith("PR") else true(*at)
    if refused:
        refuse_statistics(world, "PR")
    late = seen(world, replicas)["traffic"]["late"]
    assert late == pytest.approx(1200 * answers.slower_than(0.3), rel=0.01, abs=1.2)
    assert "estimated from percentiles" in world.last(replicas)["reason"]
    assert (world.last(other)["Load"], "failure" in world.last(replicas)) == (8, False)


def test_a_goal_whose_late_requests_stay_unknown_raises_the_alarm(world):
    replicas = watch(world)
    refuse_statistics(world, "PR", "p")
    world.run(9)
    assert seen(world, replicas)["traffic"]["late"] is None
    assert "the share of late requests has been unknown" in world.last(replicas)["trouble"]


@pytest.mark.parametrize("kind", ["variant", "component"])
@pytest.mark.parametrize(
    ("in_flight", "answers", "minutes"),
    [
        pytest.param(10, QUEUED, 10, id="steady"),
        pytest.param(10, Answers(refused_share=0.01), 10, id="a few failures do not hide it"),
        pytest.param(lambda minute: minute % 20 == 0, QUEUED, 27, id="nor do idle spells"),
    ],
)
def test_requests_without_a_first_chunk_raise_the_alarm_until_there_is_one(world, kind, in_flight, answers, minutes):
    world.aws.hidden_metrics = "FirstChunkModelLatency".__eq__
    replicas = watch(world, answers, Watcher(latency_goal_s=0.3, first_chunk=True), kind=kind, in_flight=in_flight)
    world.run(minutes - 1)
    assert world.health["FailingWorkloads"] == 0
    assert seen(world, replicas)["traffic"]["late"] is None
    assert "CloudWatch has no FirstChunkModelLatency" in world.last(replicas)["reason"]
    assert world.last(replicas)["trouble"].endswith("or leave first_chunk out")
    world.aws.hidden_metrics = lambda name: False
    world.run(20)
    assert world.health["FailingWorkloads"] == 0


@pytest.mark.parametrize("kind", ["variant", "component"])
@pytest.mark.parametrize("outage", [Answers(refused_share=1), Answers(lost_share=1)], ids=["5XX", "time-outs"])
def test_an_outage_raises_the_alarm_within_15_minutes(world, kind, outage):
    replicas = watch(world, Answers(0.1), Impatient(), kind=kind)
    healthy = replicas.datapoint
    broken = replace(replicas, server=lambda per_minute: outage).datapoint
    replicas.datapoint = lambda *at: (broken if minute_of(at[-1]) >= 0 else healthy)(*at)
    world.run(15)
    # The alarm takes three such minutes, so it fires in the ninth.
    assert [line["FailingWorkloads"] for line in world.lines if "Controller" in line] == [0] * 6 + [1] * 9


def test_a_failure_to_read_the_traffic_keeps_the_load(world):
    replicas = watch(world)
    refuse_statistics(world, "SampleCount")
    observation = seen(world, replicas)
    assert (observation["load"], observation["traffic"]) == (1200, None)
    assert "cannot read the traffic" in world.last(replicas)["reason"]


@pytest.mark.parametrize("kind", ["variant", "component"])
def test_history_has_each_minutes_traffic_and_replicas(world, kind):
    policy = Watcher(latency_goal_s=0.3, warm_up_s=360)
    replicas = watch(world, policy=policy, kind=kind, in_flight=lambda minute: 0 if minute == -5 else 10)
    replicas.earlier_ready = [(world.aws.now - 4 * 60, 7)]
    world.run()
    past = world.state_of(replicas)["past"]
    rows = [(minute_of(one["time"]), one["load"], one["ready"], round(one["traffic"]["late"])) for one in past]
    assert rows == [(-5, 1200, 7, 162), (-4, 1200, 7, 162), (-3, 0, 7, 0), (-2, 1200, 3, 162), (-1, 1200, 3, 162)]


def test_a_policys_problem_raises_the_alarm_and_its_beliefs_are_published(world):
    replicas = watch(world, policy=Watcher(problem="the goal is out of reach"))
    world.run()
    line, (status,) = world.last(replicas), find_workloads(world.session)
    assert (world.health["FailingWorkloads"], status.trouble) == (1, "the goal is out of reach")
    assert {"Name": "ReplicaCapacity"} in line["_aws"]["CloudWatchMetrics"][0]["Metrics"]
    assert status.beliefs == {"ReplicaCapacity": line["ReplicaCapacity"]} == {"ReplicaCapacity": 700}
