"""`cost` on an account. A replica answers in 0.1 s and a wait that grows with its load, up to 1,200 a minute."""

import json
import math
import re
import time

import pytest
from click.testing import CliRunner

from steadyserve_cli.commands import cost
from steadyserve_cli.cost.usage import MOST_METRICS
from steadyserve_cli.main import main
from steadyserve_cli.simulation.peers import TargetTracking
from steadyserve_cli.simulation.simulator import Fleet, simulate
from steadyserve_cli.traces.trace import Trace
from steadyserve_control.policy import Bounds
from tests.support.billed_account import BilledAccount, Past, daily
from tests.support.controller.fake_sagemaker import Answers, queueing

C5 = 146  # Dollars a month.


def fixed(count):
    return lambda minute: count


@pytest.fixture
def run(monkeypatch):
    def run(endpoints, line="--json", exits=0, **options):
        run.account = BilledAccount(endpoints, **options)
        monkeypatch.setattr(cost, "open_session", lambda profile, region: run.account)
        run.result = CliRunner().invoke(main, f"cost --days 2 {line}", catch_exceptions=False)
        assert run.result.exit_code == exits, run.result.output
        return json.loads(run.result.stdout) if "--json" in line else run.result.output

    return run


@pytest.fixture
def one(run):
    return lambda past, line="", **options: run({"ranker": past}, f"--json {line}", **options)["endpoints"][0]


def replayed(fix, requests):
    """Run the advice against the true server, and return its mean replicas and its share of requests over each time."""
    least, most, target = map(float, re.search(r"--min (\S+) --max (\S+) --invocations (\S+)", fix).groups())
    start = int(time.time() // 60) - 2882
    trace = Trace("", 0, [requests(minute) for minute in range(start, start + 2880)])
    done = simulate(TargetTracking(target), trace, Fleet(target, 5, Bounds(int(least), int(most))))
    pairs = list(zip(trace.requests, done.ready, strict=True))
    return (
        sum(done.billed) / 2880,
        lambda seconds: (
            sum(count * queueing(count / ready).slower_than(seconds) for count, ready in pairs) / trace.total
        ),
    )


def test_two_idle_instances_cost_and_save_their_whole_bill(one):
    found = one(Past(instance_type="ml.g5.12xlarge"))
    assert (found["verdict"], found["monthly_usd"], found["saving_usd"]) == ("idle", 10_220, 10_220)
    assert (found["usd_per_1000_requests"], found["scaled_by"]) == (None, "2 instances, not autoscaled")
    assert found["findings"][0]["fix"][-1] == "aws sagemaker delete-endpoint --endpoint-name ranker --region us-east-1"


@pytest.mark.parametrize("requests", [fixed(0), fixed(600), lambda minute: 600 * (minute % 2)])
def test_the_cost_is_of_the_instances_that_really_ran(one, requests):
    found = one(Past(requests, lambda minute: 6 if minute % 1440 < 360 else 2))
    assert found["monthly_usd"] == pytest.approx(3 * C5)


def test_a_recent_resize_does_not_change_the_past(one):
    resized = int(time.time() // 60) - 6
    assert one(Past(replicas=lambda minute: 8 if minute >= resized else 2))["monthly_usd"] == pytest.approx(
        2 * C5, 0.01
    )


def test_a_fixed_fleet_under_daily_traffic_is_oversized_and_the_advice_holds_on_the_true_server(run, one):
    found = one(Past(daily(6000), fixed(10)))
    [finding] = found["findings"]
    assert (found["verdict"], found["monthly_usd"]) == ("oversized", 10 * C5)
    assert found["usd_per_1000_requests"] == pytest.approx(
        1000 * 10 * C5 / (6000 * (0.05 + 0.95 * 3 / 8) * 43_800), 1e-3
    )
    replicas, late = replayed(finding["fix"][0], daily(6000))
    assert 0.3 * 10 * C5 < found["saving_usd"] == pytest.approx((10 - replicas) * C5, rel=0.02)
    assert late(float(re.search(r"over (\d+) ms", finding["why"])[1]) / 1000) < 0.012
    assert float(re.search(r"--invocations (\S+)", finding["fix"][0])[1]) <= 600  # It never carried more.
    assert run.account.used["metrics"] <= MOST_METRICS
    assert run.result.stderr.startswith("Reading 1 endpoint from CloudWatch costs up to about $0.0002")


def test_a_load_that_was_never_seen_is_not_assumed(one):
    found = one(Past(fixed(100), fixed(10)), "--latency 5s")
    assert (found["verdict"], found["saving_usd"]) == ("fine", 0)
    assert "never busier" in found["findings"][0]["why"]


def test_a_fleet_that_follows_its_load_is_fine(one):
    assert one(Past(daily(6000), lambda minute: max(math.ceil(daily(6000)(minute) / 600), 2)))["verdict"] == "fine"


def test_a_named_latency_that_is_missed_gets_a_fix_that_keeps_it(one):
    found = one(Past(daily(3300), fixed(3)), "--latency 300ms")
    assert found["verdict"] == "missing latency"
    assert replayed(found["findings"][0]["fix"][0], daily(3300))[1](0.3) < 0.01


def test_an_overloaded_fleet_is_not_held_to_its_own_bad_days(one):
    [finding] = one(Past(daily(4000), fixed(3)))["findings"]
    assert finding["verdict"] == "missing latency"
    assert (
        replayed(finding["fix"][0], daily(4000))[1](float(re.search(r"over (\d+) ms", finding["why"])[1]) / 1000) < 0.01
    )


@pytest.mark.parametrize(
    ("past", "line"),
    [(Past(daily(600)), "--latency 50ms"), (Past(daily(600), server=lambda _: Answers(refused_share=0.2)), "")],
)
def test_more_replicas_are_not_advised_where_they_cannot_help(one, past, line):
    [finding] = one(past, line)["findings"]
    assert (finding["verdict"], finding["fix"], finding["saving_usd"]) == ("missing latency", [], None)


def test_what_a_stack_owns_gets_lines_for_its_code(one):
    fix = one(Past(daily(6000), fixed(10), stack="Serving"), "--min 3")["findings"][0]["fix"]
    assert "scaling = endpoint.auto_scale(min_capacity=3, max_capacity=11)" in fix
    assert "Remove it from the stack Serving" in one(Past(stack="Serving"))["findings"][0]["fix"][-1]


def test_an_async_endpoint_that_sleeps_is_neither_idle_nor_billed_meanwhile(one):
    woke = int(time.time() // 60) - 200

    def awake(minute):
        return (minute - woke) % 1440 < 360

    found = one(Past(lambda minute: 50 * awake(minute), lambda minute: 2 * awake(minute), kind="async"))
    assert (found["verdict"], found["monthly_usd"]) == ("fine", pytest.approx(0.5 * C5))


def test_a_serverless_endpoint_costs_its_work(one):
    found = one(Past(fixed(60), kind="serverless", server=lambda _: Answers(0.5)))
    assert (found["verdict"], found["monthly_usd"]) == ("fine", pytest.approx(0.5 * 730 * 2 * 0.072))


def test_an_idle_component_saves_its_share_of_the_host(one):
    components = {"busy": Past(fixed(600), fixed(3)), "unused": Past(replicas=fixed(1))}
    found = one(Past(replicas=fixed(1), instance_type="ml.g5.12xlarge", components=components))
    assert (found["verdict"], found["monthly_usd"], found["saving_usd"]) == ("oversized", 5110, 5110 / 4)
    assert "--inference-component-name unused" in found["findings"][0]["fix"][-1]


def test_failures_are_unknown_and_the_scan_goes_on_dearest_first(run):
    endpoints = {
        "secret": Past(denied=["describe_endpoint"]),
        "unread": Past(denied=["get_metric_data"]),
        "unpriced": Past(instance_type="ml.p5.48xlarge"),
        "small": Past(),
        "abroad": Past(region="eu-west-1"),
    }
    regions = "--region us-east-1 --region ap-south-1 --region eu-west-1"
    found = run(endpoints, f"--json {regions}", denied=["ap-south-1", "describe_scalable_targets"])
    assert [
        (each["name"], each["verdict"], each["monthly_usd"], each["saving_usd"]) for each in found["endpoints"]
    ] == [
        ("abroad", "idle", 365, 365),
        ("small", "idle", 292, 292),
        ("secret", "unknown", None, None),
        ("unread", "unknown", None, None),
        ("unpriced", "idle", None, None),
    ]
    assert {each["scaled_by"] for each in found["endpoints"]} == {"unknown"}
    assert (found["monthly_usd"], found["complete"], found["unread_regions"]) == (657, False, ["ap-south-1"])
    text = run(endpoints, regions, denied=["ap-south-1"])
    assert (
        "Total: $657.00 a month. That is for 5 endpoints. It leaves out what is unknown: 3 endpoints and ap-south-1."
        in text
    )
    assert "Under a Savings Plan" in text


def test_with_no_price_the_total_is_unknown_until_the_user_gives_one(run, tmp_path):
    assert run({"a": Past()}, denied=["get_products"])["monthly_usd"] is None
    (tmp_path / "p.json").write_text('{"ml.c5.xlarge": 0.1}')
    assert run({"a": Past()}, f"--json --prices {tmp_path}/p.json", denied=["get_products"])["monthly_usd"] == 146


def test_an_account_that_cannot_be_listed_is_an_error_and_an_empty_one_is_not(run):
    assert "AccessDenied" in run({}, "", exits=1, denied=["list_endpoints"])
    assert run({})["monthly_usd"] == 0
