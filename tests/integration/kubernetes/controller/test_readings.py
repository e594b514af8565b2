"""What the controller reads from a real Prometheus that holds a known past. Each case has a namespace."""

import math
import random
import re
from dataclasses import astuple
from types import SimpleNamespace

import pytest
from pytest import approx

from steadyserve_control.kubernetes.load import PrometheusLoads
from steadyserve_control.kubernetes.transport import HttpError, HttpServer
from steadyserve_control.loop.ports import LoadQuery
from steadyserve_control.loop.record import Record
from steadyserve_control.policy import Traits
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.spec.model_servers import SERVERS, Histogram, Metric, ModelServer
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.pod import PodSetup
from steadyserve_control.spec.settings import Settings
from steadyserve_k8s import Controller, Hysteresis, Load
from tests.integration.kubernetes.prometheus import Past, running_prometheus
from tests.support.kubernetes.charts import Manifests, new_chart
from tests.support.kubernetes.tf_server import TfMetrics

NOW = 1_700_000_040
GOAL = Traits(goal_s=0.3)
LONG_NAME = "a-prefix-from-an-overlay-" + "r" * 30
# Latencies of 100 ms and an exponential wait of 50 ms in the mean, of which e ** -4 are over 300 ms.
QUEUED = [0.1 - 0.05 * math.log(1 - (index + 0.5) / 600) for index in range(600)]
ERRORS = Metric("e_ended_total", 'why="error"')
ENGINE = ModelServer(
    *("engine", "An engine", "engine", 80, "/health"),
    heartbeat="e_running",
    metric_prefix="e_",
    labels=("why",),
    latency=Histogram("e_latency", (1, 5)),
    first_chunk=Histogram("e_first", (1,)),
    failures=(ERRORS, Metric("e_shed_total")),
    timed_failures=ERRORS,
    running=Metric("e_running"),
    waiting=Metric("e_waiting"),
    input_tokens=Metric("e_in_total"),
    output_tokens=Metric("e_out_total"),
)


def steady(metrics, seconds, per_minute=600, latency_s=0.1):
    metrics.answered(latency_s, per_minute * seconds // 60)


def with_a_tail(metrics, seconds):
    for latency_s in QUEUED:
        metrics.answered(latency_s)


def with_errors(metrics, seconds):
    steady(metrics, seconds)
    metrics.failed("UNAVAILABLE", 5)
    metrics.failed("INVALID_ARGUMENT", 50)


def full(metrics, seconds):
    """All 64 threads are taken, by answers that look well within the goal."""
    steady(metrics, seconds, per_minute=38_400)


def add_pods(past, namespace, count, serve=steady, *, every_s=15, until=NOW, minutes=5, name="ranker", via=str, **page):
    chance = random.Random(f"{namespace} {serve.__name__} {until}")
    pods = [f"{name}-5d9c7b6f4-"[:58] + "".join(chance.choices("bcdfghjk", k=5)) for _ in range(count)]
    for pod in pods:
        metrics = TfMetrics()
        for time in range(NOW - minutes * 60 - chance.randrange(every_s), until, every_s):
            serve(metrics, every_s)
            past.add(time, via(metrics.page(**page)), namespace=namespace, pod=pod)
    return pods


def all_failing(metrics, seconds):
    metrics.failed("UNAVAILABLE", 10 * seconds)


def all_rejected(metrics, seconds):
    metrics.failed("INVALID_ARGUMENT", 10 * seconds)


def slow_tenth(metrics, seconds):
    """Of 600 a minute, 60 lie just above the edge at 1.27 s, which the server prints with an exponent."""
    steady(metrics, seconds, per_minute=540, latency_s=1)
    steady(metrics, seconds, per_minute=60, latency_s=1.5)


def through_open_telemetry(page):
    page = page.replace("request_count{", "request_count_total{")
    return re.sub(r'le="(\d[^"]*)"', lambda found: f'le="{float(found[1]):f}"', page)


def as_a_second_job(page):
    return page.replace("{", '{job="second",')


def add_story(past, namespace, events, *, pod="ranker-5d9c7b6f4-bbbbb", scraped_from=-900):
    """`events` has what happens by the second, counted from now. The pod also answers 10 a second from its start."""
    metrics = TfMetrics()
    for second in range(min(events) + 5, 0, 15):
        steady(metrics, 15)
        for when in [when for when in events if second - 15 < when <= second and events[when]]:
            events[when](metrics)
        if second >= scraped_from:
            past.add(NOW + second, metrics.page(), namespace=namespace, pod=pod)


def refusing(count):
    return lambda metrics: metrics.failed("UNAVAILABLE", count)


def add_engine(past, namespace):
    """Two pods of a server with gauges and tokens. Each ends 120 requests a minute, 24 of them at once in error."""
    for pod in ("ranker-5d9c7b6f4-bbbbb", "ranker-5d9c7b6f4-ccccc"):
        for step, time in enumerate(range(NOW - 905, NOW, 15)):
            each_step = {
                "e_latency_count": 30, "e_latency_sum": 24 * 2, 'e_latency_bucket{le="1"}': 6,
                'e_latency_bucket{le="5"}': 27, 'e_latency_bucket{le="+Inf"}': 30,
                "e_first_count": 24, "e_first_sum": 12, 'e_first_bucket{le="1"}': 23, 'e_first_bucket{le="+Inf"}': 24,
                'e_ended_total{why="error"}': 6, 'e_ended_total{why="stop"}': 24, "e_shed": 5,
                "e_in_total": 1000, "e_out_total": 100,
            }  # fmt: skip
            lines = [f"{name} {step * count}" for name, count in each_step.items()]
            past.add(time, "\n".join([*lines, "e_running 4", "e_waiting 3"]), namespace=namespace, pod=pod)


def add_failing_scrapes(past, namespace, pods, took_s):
    for pod in pods:
        past.add(NOW - 20, f"up 0\nscrape_duration_seconds {took_s}", namespace=namespace, pod=pod)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    past = Past()
    for pod in add_pods(past, "steady", 3):
        for time in range(NOW - 300, NOW, 30):
            for container, cores in [("server", 1.5), ("follow-s3", 1), ("", 2.5)]:
                used = f'container_cpu_usage_seconds_total{{container="{container}"}} {time * cores}'
                past.add(time, used, namespace="steady", pod=pod)
            gpus = 'DCGM_FI_DEV_GPU_UTIL{gpu="0"} 80\nDCGM_FI_DEV_GPU_UTIL{gpu="1"} 0'
            past.add(time, gpus, exported_namespace="steady", exported_pod=pod)
    add_pods(past, "steady", 2, name="ranker-v2")
    add_pods(past, "renamed", 3, name=LONG_NAME)
    add_pods(past, "idle", 3, lambda metrics, seconds: None)
    add_pods(past, "seldom", 3, every_s=60)
    add_pods(past, "tail", 1, with_a_tail)
    add_pods(past, "errors", 3, with_errors)
    add_pods(past, "all-failing", 3, all_failing)
    add_pods(past, "all-rejected", 3, all_rejected)
    add_pods(past, "errors-by-otel", 3, with_errors, via=through_open_telemetry)
    add_pods(past, "exponent", 2, slow_tenth)
    add_pods(past, "digits", 2, slow_tenth, via=through_open_telemetry)
    (
        add_pods(past, "mixed", 1, slow_tenth),
        add_pods(past, "mixed", 1, slow_tenth, via=through_open_telemetry, until=NOW - 1),
    )
    add_pods(past, "twice", 2, slow_tenth, via=lambda page: f"{page}{as_a_second_job(through_open_telemetry(page))}")
    add_story(past, "first-refusals", {-900: None, -50: refusing(600)})
    add_story(past, "last-scrape", {-900: None, -26: refusing(600)})
    add_story(past, "earlier-refusals", {-900: None, -200: refusing(600)})
    add_story(past, "new-pod", {-75: refusing(600)})
    add_story(past, "seen-once", {-90: refusing(600)})
    add_story(past, "newly-scraped", {-9000: refusing(10**6)}, scraped_from=-75)
    add_engine(past, "engine")
    add_pods(past, "no-buckets", 3, buckets=False)
    add_pods(past, "full", 3, full)
    add_pods(past, "one-full", 2), add_pods(past, "one-full", 1, full)
    add_pods(past, "four", 4, buckets=False)
    add_pods(past, "stale", 3, until=NOW - 55)
    add_failing_scrapes(past, "stalled", add_pods(past, "stalled", 3, until=NOW - 60), took_s=10)
    add_failing_scrapes(past, "refused", add_pods(past, "refused", 3, until=NOW - 60), took_s=0.001)
    add_failing_scrapes(past, "walled-off", ["ranker-5d9c7b6f4-bbbbb"], took_s=10)
    add_pods(past, "old", 1, every_s=30, minutes=1500, buckets=False)
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), past=past) as url:
        yield url


@pytest.fixture
def source(prometheus):
    """Builds the adapter from what a chart tells its pod."""

    def build(namespace, load=None, needs=GOAL, *, ready=3, name="ranker", **of_the_pod):
        chart = new_chart(cpu=2, gpus=1)
        scaling = chart.auto_scale(max_replicas=9, controller=Controller(prometheus_url=prometheus))
        scaling.scale_with(Hysteresis(target=4), load=load or Load.invocations())
        found = Manifests.of(chart).controller
        variables = {each["name"]: each.get("value") for each in found.containers["controller"]["env"]}
        setup, clock = PodSetup.from_environment(variables)._replace(**of_the_pod), SimpleNamespace(time=lambda: NOW)
        loads = PrometheusLoads(Prometheus(HttpServer(setup.prometheus_url)), setup, clock)
        query = LoadQuery(
            WorkloadKey(namespace, "deployment", name), Settings.from_text(found.files["settings.json"]), needs
        )
        record = Record(time=NOW, ready_counts=[(NOW - 900, ready)])
        return SimpleNamespace(
            read=lambda: loads.read(query, record), history=lambda s: loads.history(query, record, s)
        )

    return build


@pytest.mark.parametrize(
    ("namespace", "name", "age_s"), [("steady", "ranker", 75), ("seldom", "ranker", 120), ("renamed", LONG_NAME, 75)]
)
def test_a_minute_s_traffic_whatever_the_scrape_interval_or_the_name(source, namespace, name, age_s):
    reading = source(namespace, name=name).read()
    traffic = reading.traffic
    assert (reading.load, traffic.requests, traffic.mean_latency_s) == approx((1800, 1800, 0.1), rel=1e-3)
    assert (traffic.replicas, traffic.late, reading.age_s, reading.saturated, reading.note) == (3, 0, age_s, False, "")


@pytest.mark.parametrize(
    ("load", "total"),
    [(Load.in_flight(), 3), (Load.cpu(), 3 * 75), (Load.gpu(), 3 * 80), (Load.prometheus("2 + 5"), 7)],
    ids=str,
)
def test_each_load_is_a_total_and_comes_with_traffic_only_if_asked(source, load, total):
    assert source("steady", load, needs=None).read()[:3] == (approx(total, rel=1e-3), 0, None)
    assert source("steady", load, Traits()).read().traffic.requests == approx(1800)


def test_idle_pods_are_no_load(source):
    reading = source("idle").read()
    assert (reading.load, reading.traffic.late, reading.traffic.mean_latency_s) == (0, 0, None)


def test_a_goal_between_two_limits_is_read_along_the_tail(source):
    truly_late = 4 * sum(latency_s > 0.3 for latency_s in QUEUED)
    reading = source("tail", ready=1).read()
    assert reading.traffic.late == approx(truly_late, rel=0.1)
    assert source("tail", ready=1).history(120)[-1].traffic.late == approx(reading.traffic.late)
    assert "between the buckets of 0.219 and 0.393 s" in reading.note


@pytest.mark.parametrize("namespace", ["exponent", "digits", "mixed", "twice"])
def test_an_edge_is_found_however_it_is_spelt(source, namespace):
    loads = source(namespace, needs=Traits(goal_s=1.27), ready=2)
    for seen in (loads.read(), loads.history(600)[-1]):
        assert (seen.traffic.requests, seen.traffic.late) == approx((1200, 120))
    assert loads.read().note == ""


@pytest.mark.parametrize("namespace", ["errors", "errors-by-otel"])
def test_the_server_s_failures_are_late_and_callers_errors_are_not(source, namespace):
    traffic = source(namespace).read().traffic
    assert (traffic.requests, traffic.late, traffic.refused) == approx((1860, 60, 60))
    assert traffic.mean_latency_s == approx(0.1, rel=1e-3)
    assert (traffic.in_flight, traffic.waiting, traffic.input_tokens, traffic.output_tokens) == (None,) * 4


@pytest.mark.parametrize(("namespace", "refused"), [("all-failing", 1800), ("all-rejected", 0)])
def test_a_minute_without_an_answer_is_not_an_idle_one(source, namespace, refused):
    for seen in (source(namespace).read(), source(namespace).history(600)[-1]):
        traffic = seen.traffic
        assert (seen.load, traffic.requests, traffic.refused) == approx((1800, 1800, refused))
        assert (traffic.late, traffic.mean_latency_s) == (traffic.refused, None)


@pytest.mark.parametrize(("namespace", "load"), [("errors", approx(3 * 1860 / 1800, rel=1e-3)), ("all-failing", None)])
def test_failures_do_not_lower_the_requests_in_flight(source, namespace, load):
    assert source(namespace, Load.in_flight(), needs=None).read().load == load


@pytest.mark.parametrize(
    ("namespace", "answered", "refused"),
    [
        pytest.param("first-refusals", 600, 600, id="a new series"),
        pytest.param("last-scrape", 600, 600, id="with one sample"),
        pytest.param("earlier-refusals", 600, 0, id="only once"),
        pytest.param("new-pod", 600, 600, id="a new pod"),
        pytest.param("seen-once", 750, 600, id="whose first scrape fell in the minute before"),
        pytest.param("newly-scraped", 600, 0, id="but not an old pod's whole life"),
    ],
)
def test_what_a_counter_held_at_its_first_scrape_counts(source, namespace, answered, refused):
    traffic = source(namespace, ready=1).read().traffic
    assert (traffic.requests, traffic.late, traffic.refused) == approx((answered + refused, refused, refused))
    assert traffic.mean_latency_s == approx(0.1, rel=0.05)


def test_the_history_has_first_refusals_once(source):
    history = source("earlier-refusals", ready=1).history(600)
    assert [seen.traffic.refused for seen in history] == approx([0] * 8 + [600, 0])


@pytest.mark.parametrize(
    ("needs", "mean_s", "slow"), [(Traits(goal_s=5), 2, 24), (Traits(goal_s=1, first_chunk=True), 0.5, 8)]
)
def test_a_row_is_all_that_another_server_needs(source, monkeypatch, needs, mean_s, slow):
    monkeypatch.setitem(SERVERS, ENGINE.name, ENGINE)
    loads = source("engine", Load.in_flight(), needs, ready=2, server=ENGINE.name, request_threads=0)
    for seen in (loads.read(), loads.history(300)[-1]):
        assert seen.load == approx(14)
        assert astuple(seen.traffic) == approx((192 + 88, 2, mean_s, slow + 88, 88, 14, 6, 8000, 800, None))


def test_without_buckets_lateness_is_unknown(source):
    traffic = source("no-buckets").read().traffic
    assert (traffic.requests, traffic.late) == (approx(1800), None)


@pytest.mark.parametrize(("namespace", "late", "saturated"), [("full", 115_200, True), ("one-full", 38_400, False)])
def test_a_pod_with_no_thread_free_is_late_however_fast_it_looks(source, namespace, late, saturated):
    reading = source(namespace).read()
    assert reading.traffic.mean_latency_s < GOAL.goal_s
    assert (reading.traffic.late, reading.saturated) == (approx(late), saturated)


@pytest.mark.parametrize(
    ("namespace", "saturated"),
    [("stalled", True), ("refused", False), ("walled-off", False), ("stale", False), ("empty", False)],
)
def test_silent_pods_are_an_unknown_load_and_saturated_only_if_their_pages_began_to_time_out(
    source, namespace, saturated
):
    reading = source(namespace).read()
    assert (reading.load, reading.traffic, reading.saturated) == (None, None, saturated)
    assert reading.note


@pytest.mark.parametrize(("ready", "load"), [(4, 2400), (5, 3000), (6, None)])
def test_a_few_missing_pods_are_filled_in_and_more_make_the_load_unknown(source, ready, load):
    assert source("four", ready=ready).read().load == approx(load)


def test_a_gateway_s_queries_replace_the_servers_metrics(source):
    gateway = Load.gateway(
        requests_per_minute="vector(900)", late_per_minute="vector(9)", mean_latency_s="0 / 0", refused_per_minute="4"
    )
    reading = source("empty", gateway, ready=0).read()
    assert (reading.load, reading.traffic.replicas, reading.traffic.late, reading.traffic.refused) == (900, 0, 9, 4)
    assert reading.traffic.mean_latency_s is None


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [("DCGM_FI_DEV_GPU_UTIL", ValueError, "more than one number"), ("sum(", HttpError, "parse error")],
)
def test_a_bad_query_says_what_is_wrong(source, query, error, message):
    with pytest.raises(error, match=message):
        source("steady", Load.prometheus(query)).read()


def test_history_is_what_each_past_tick_would_have_read(source):
    history = source("old", needs=Traits(), ready=1).history(3 * 86_400)
    assert 1498 <= len(history) <= 1500
    assert [seen.time for seen in history] == list(range(NOW - 60 * len(history), NOW, 60))
    for seen in history[2:]:
        assert (seen.load, seen.traffic.mean_latency_s) == approx((600, 0.1), rel=0.02)
        assert (seen.ready, seen.traffic.replicas, seen.can_resize) == (1, 1, False)
    assert source("empty").history(86_400) == []
