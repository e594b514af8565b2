import pytest

from steadyserve_control.policy import Hysteresis
from steadyserve_control.spec.kinds import STORED_KINDS
from steadyserve_control.spec.settings import KINDS, LoadSettings
from steadyserve_control.spec.signals import SIGNALS
from tests.support.cdk.documented_metrics import DOCUMENTED
from tests.support.controller.fake_sagemaker import aws_error
from tests.support.controller.policies import Learner, Watcher
from tests.support.controller.world import minute_of

QUEUE = "https://sqs.us-east-1.amazonaws.com/123456789012/jobs"


def custom(period_s=60, **options):
    metric = {"Namespace": "App", "MetricName": "Jobs", "Dimensions": []}
    queries = [{"Id": "load", "MetricStat": {"Metric": metric, "Period": period_s, "Stat": "Sum"}}]
    return LoadSettings("metric", queries=queries, period_s=period_s, **options)


def load_seen(world, replicas):
    world.run()
    return world.last(replicas).get("Load")


@pytest.mark.parametrize(
    ("kind", "load", "expected", "billed_metrics"),
    [
        ("variant", LoadSettings("in_flight"), 6, 3),
        ("variant", LoadSettings("invocations"), 720, 1),
        ("variant", LoadSettings("cpu", devices=4), 60, 4),
        ("variant", LoadSettings("gpu", devices=4), 60, 4),
        ("async", LoadSettings("in_flight"), 6, 1),
        ("async", LoadSettings("cpu", devices=4), 60, 1),
        ("component", LoadSettings("in_flight"), 6, 4),
        ("component", LoadSettings("invocations"), 720, 1),
        ("component", LoadSettings("cpu"), 60, 4),
        ("component", LoadSettings("gpu"), 60, 4),
    ],
)
def test_each_load_is_a_total_in_its_own_unit(world, kind, load, expected, billed_metrics):
    """Six requests in flight on three replicas, each taking half a second and 10% of a replica."""
    replicas = world.add(kind=kind, count=3, in_flight=6, load=load, min_capacity=3, max_capacity=3)
    assert load_seen(world, replicas) == pytest.approx(expected)
    world.run(3)
    world.aws.metrics_requested = 0
    assert load_seen(world, replicas) == pytest.approx(expected)
    assert world.aws.metrics_requested == billed_metrics


@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize("blind_spot", ["missed ticks", "lost state"])
def test_a_change_that_went_unseen_does_not_distort_a_load_of_each_copy(world, blind_spot, count):
    replicas = world.add(kind="component", count=5, in_flight=18)
    world.run(5)
    replicas.desired = count
    replicas.set_ready(world.aws.now + 5, count)
    if blind_spot == "missed ticks":
        world.scheduled += 180
    else:
        world.aws.items.clear()
    world.lines.clear()
    world.run(3)
    assert {round(line["Load"]) for line in world.lines_of(replicas) if "Load" in line} == {18}


def test_no_minute_of_a_components_requests_is_lost_while_copies_arrive(world):
    load = LoadSettings("invocations")
    replicas = world.add(kind="component", in_flight=lambda minute: 10 + minute, load=load, policy=Watcher())
    for count in range(3, 11):
        replicas.desired = count
        replicas.set_ready(world.aws.now + 5, count)
        world.run()
    assert [line["Load"] for line in world.lines_of(replicas)] == [120 * (8 + minute) for minute in range(8)]


@pytest.mark.parametrize(("delay_s", "expected"), [(60, 98), (120, 97), (0, 99 / 2)])
def test_the_newest_minute_that_has_had_time_to_fill_is_used(world, delay_s, expected):
    assert load_seen(world, world.add(in_flight=lambda minute: 100 + minute, metric_settle_s=delay_s)) == expected


def test_a_late_datapoint_is_not_a_drop_in_load(world):
    assert load_seen(world, world.add(in_flight=lambda minute: 8 if minute < -3 else 0)) == 8


@pytest.mark.parametrize(
    ("kind", "in_flight", "hidden", "expected"),
    [
        pytest.param("variant", 0, (), 0, id="silent but alive is idle"),
        pytest.param("async", 0, (), 0, id="so is an asynchronous endpoint"),
        pytest.param("component", 0, (), 0, id="so is a component"),
        pytest.param("variant", 0, ("CPUUtilization", "GPUUtilization"), None, id="nothing at all is unknown"),
        pytest.param(
            "component", 0, ("CPUUtilizationNormalized", "GPUUtilizationNormalized"), None, id="for a component too"
        ),
        pytest.param("variant", 8, ("ModelLatency",), None, id="requests that never finish are not idleness"),
    ],
)
def test_idle_or_unknown(world, kind, in_flight, hidden, expected):
    world.aws.hidden_metrics = hidden.__contains__
    assert load_seen(world, world.add(kind=kind, in_flight=in_flight)) == expected


@pytest.mark.parametrize("kind", ["variant", "async", "component"])
@pytest.mark.parametrize("unused", ["CPU", "GPU"])
@pytest.mark.parametrize("late_minutes", [7, 90])
def test_replicas_at_work_are_not_idle_while_traffic_metrics_are_late(world, kind, unused, late_minutes):
    replicas = world.add(kind=kind, count=9, in_flight=36)
    traffic = "ModelLatency Invocations InvocationsPerCopy ConcurrentRequestsPerCopy ApproximateBacklogSize"
    world.aws.late_s = dict.fromkeys(traffic.split(), late_minutes * 60)
    true = replicas.datapoint
    replicas.datapoint = lambda space, name, *rest: 0 if name.startswith(unused) else true(space, name, *rest)
    world.run(33)
    assert (world.orders(), world.health["FailingWorkloads"]) == ([], 1)
    assert "the load has been unknown for 32 minutes" in world.last(replicas)["trouble"]


@pytest.mark.parametrize(("kind", "cpu"), [("variant", 20), ("component", 8)])
def test_the_cpu_that_a_server_uses_at_rest_is_idle(world, kind, cpu):
    replicas = world.add(kind=kind)
    replicas.datapoint = lambda namespace, metric, *_: cpu if metric.startswith("CPU") else None
    assert load_seen(world, replicas) == 0


@pytest.mark.parametrize("kind", KINDS)
def test_every_metric_that_the_lambda_reads_is_documented_for_its_kind(world, kind):
    read = set()

    def note(operation, arguments):
        for metric in (query["MetricStat"]["Metric"] for query in arguments.get("MetricDataQueries", [])):
            read.add((kind, metric["Namespace"], metric["MetricName"], tuple(d["Name"] for d in metric["Dimensions"])))

    world.aws.before = note
    for name, signal in SIGNALS.items():
        for in_flight in (0, 8) if STORED_KINDS[kind] in signal.totals else ():
            settings = {"load": LoadSettings(name), "min_capacity": int(kind == "variant")}
            policy = Watcher(latency_goal_s=1, warm_up_s=600)
            name_now = f"{name}-{in_flight}"
            world.add(name_now, name=name_now, kind=kind, in_flight=in_flight, policy=policy, **settings)
    world.run()
    assert len(read) >= 3
    assert read <= DOCUMENTED


def test_a_count_of_zero_requests_is_idle_without_a_heartbeat(world):
    replicas = world.add()
    replicas.datapoint = lambda namespace, metric, *_: 0 if metric == "Invocations" else None
    assert load_seen(world, replicas) == 0


def test_a_long_unknown_load_holds_and_raises_the_alarm(world):
    world.add(count=5)
    world.aws.hidden_metrics = lambda name: True
    world.run(31)
    assert world.health["FailingWorkloads"] == 0
    world.run()
    assert (world.orders(), world.health["FailingWorkloads"]) == ([], 1)
    world.aws.hidden_metrics = lambda name: False
    world.run()
    assert world.health["FailingWorkloads"] == 0


@pytest.mark.parametrize("status", ["PartialData", "InternalError", "Forbidden"])
def test_an_incomplete_answer_changes_nothing(world, status):
    replicas = world.add(count=5, in_flight=1, policy=Hysteresis(4, downscale_delay_s=0))
    world.aws.metric_status = status
    assert load_seen(world, replicas) is None
    assert world.orders() == []
    assert status in world.last(replicas)["failure"]


def test_the_bounds_hold_even_when_the_load_cannot_be_read(world):
    world.add(count=30)
    world.aws.metric_status = "InternalError"
    world.run()
    assert world.orders() == [(0, 10)]


def test_pages_are_followed(world):
    world.aws.points_per_page = 3
    workloads = [world.add(f"e{load}", in_flight=load) for load in (1, 2, 3)]
    world.run()
    assert [world.last(replicas)["Load"] for replicas in workloads] == [1, 2, 3]
    assert world.aws.calls["get_metric_data"] > 3


def test_a_queue_counts_waiting_and_working_messages_and_wakes(world):
    world.aws.queue_depths[QUEUE] = (7, 2)
    load = LoadSettings("queue", queue_url=QUEUE)
    assert load_seen(world, world.add(kind="async", count=0, min_capacity=0, in_flight=0, load=load)) == 9
    assert world.orders() == [(0, 3)]


@pytest.mark.parametrize(
    ("load", "value", "expected"),
    [
        pytest.param(custom(), 7, 7, id="a total"),
        pytest.param(custom(per_replica=True), 7, 14, id="for each replica"),
        pytest.param(custom(period_s=300), 7, 7, id="only whole five-minute periods"),
        pytest.param(custom(), None, None, id="missing is unknown"),
        pytest.param(custom(missing_is_idle=True), None, 0, id="unless the user says idle"),
        pytest.param(custom(), float("nan"), None, id="not a number"),
    ],
)
def test_a_users_metric(world, load, value, expected):
    world.aws.other_metrics["Jobs"] = lambda time: value if time % load.period_s == 0 else None
    assert load_seen(world, world.add(load=load)) == expected


def test_a_refused_expression_fails_only_its_own_workload(world):
    def refuse(operation, arguments):
        if any("Expression" in query for query in arguments.get("MetricDataQueries", [])):
            raise aws_error("ValidationError", "Error in expression")

    world.aws.before = refuse
    broken = world.add("broken", load=LoadSettings("metric", queries=[{"Id": "load", "Expression": "1 +"}]))
    assert load_seen(world, world.add()) == 8
    assert "Error in expression" in world.last(broken)["failure"]


def test_an_expression_with_several_series_is_refused(world):
    results = [{"Id": "load", "Label": label, "StatusCode": "Complete"} for label in "ab"]
    world.aws.get_metric_data = lambda **arguments: {"MetricDataResults": results}
    replicas = world.add(load=custom(missing_is_idle=True))
    assert load_seen(world, replicas) is None
    assert "several series" in world.last(replicas)["failure"]


def history_seen(world, replicas):
    return [(minute_of(time), load) for time, load in world.state_of(replicas)["seen"]]


def test_warm_up_gets_history_on_the_clock_of_live_ticks_once(world):
    loads = {-6: 1, -5: 2, -3: 4, -2: 5}
    replicas = world.add(policy=Learner(), in_flight=lambda minute: loads.get(minute, 0))
    assert load_seen(world, replicas) == 5
    assert history_seen(world, replicas) == [(-4, 1), (-3, 2), (-2, 0), (-1, 4)]
    assert "warmed up on 4 minutes" in world.last(replicas)["reason"]
    world.run(2)
    assert (world.state_of(replicas)["minutes"], world.state_of(replicas)["decisions"]) == (4, 3)


@pytest.mark.parametrize(
    ("kind", "load", "expected"),
    [
        ("variant", LoadSettings("invocations"), {960}),
        ("variant", LoadSettings("cpu", devices=4), {80}),
        ("async", LoadSettings(), {8}),
        ("component", LoadSettings("invocations"), {960}),
        ("component", LoadSettings(), set()),
        ("variant", LoadSettings("queue", queue_url=QUEUE), {9}),
        ("variant", custom(period_s=300), {7}),
        ("variant", custom(per_replica=True), set()),
    ],
)
def test_history_is_in_the_unit_of_the_live_load(world, kind, load, expected):
    world.aws.queue_depths[QUEUE] = (7, 2)
    world.aws.other_metrics = {
        "Jobs": lambda time: 7,
        "ApproximateNumberOfMessagesVisible": lambda time: 7,
        "ApproximateNumberOfMessagesNotVisible": lambda time: 2,
    }
    replicas = world.add(kind=kind, load=load, policy=Learner())
    replicas.earlier_ready = [(world.aws.now - 1800, 5)]
    live = load_seen(world, replicas)
    history = history_seen(world, replicas)
    assert {load for _, load in history} == expected
    assert expected <= {live}
    assert [minute for minute, _ in history] == list(range(-1 - len(history) + 1, 0)) or load.source == "queue"


def test_history_stops_where_one_minute_points_expire(world):
    replicas = world.add(policy=Learner(warm_up_s=28 * 86400))
    world.run()
    assert 14 * 1440 < world.state_of(replicas)["minutes"] < 15 * 1440


def test_what_was_learned_outlasts_a_new_target_and_a_gap_but_not_a_new_unit(world):
    replicas = world.add(policy=Learner())
    world.run(2)
    world.deploy(replicas, Learner(target=9), max_capacity=20)
    world.scheduled += 3 * 86400
    world.run()
    assert world.state_of(replicas)["decisions"] == 3
    world.deploy(replicas, Learner(target=9), load=LoadSettings("invocations"))
    world.run()
    assert (world.state_of(replicas)["decisions"], history_seen(world, replicas)[0][1]) == (1, 960)
