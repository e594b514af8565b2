import json
import os
import random
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

NAMES = ["Forecast", "Hysteresis", "AWS target tracking", "Ray Serve", "Kubernetes HPA", "Fixed fleet", "Foresight"]
STEP = [20] * 30 + [60] * 30
BY_HAND = "replay traffic.csv --capacity 10 --target 10 --price 6 --warm-up 0"


def results(outcome):
    assert outcome.exit_code == 0, outcome.output
    return {one["policy"]: one for one in json.loads(outcome.stdout)["results"]}


def test_costs_worked_out_by_hand(run):
    found = results(run(f"{BY_HAND} --json", STEP))
    assert list(found) == NAMES
    # Ray sees the step at minute 32 and has the replicas at 37: 7 minutes with 40 of the 2,400 requests too many.
    assert found["Ray Serve"] == {
        "policy": "Ray Serve",
        "target": 10,
        "within_budget": False,
        "cost": (32 * 2 + 28 * 6) / 10,
        "monthly_cost": pytest.approx(23.2 * 730),
        "replica_minutes": 232,
        "overload": pytest.approx(7 * 40 / 2400),
        "late": None,
        "longest_bad_spell_minutes": 7,
        "minutes_without_replica": 0,
        "changes": 1,
        "changes_per_hour": 1,
    }
    assert (found["Fixed fleet"]["cost"], found["Foresight"]["cost"]) == (36, 26)


def test_the_table_states_its_terms_and_marks_what_is_over_the_budget(run):
    output = run(BY_HAND, STEP).stdout
    assert "traffic.csv: 2,400 requests in 1 hour from 2024-01-01 00:00 UTC." in output
    assert "serves 10 requests a minute, starts in 5 minutes and costs $6 an hour; 1 to 100 replicas" in output
    assert re.search(r"Ray Serve +10 +\$16,936.00 +\*11.67% +7 min +0 min +24\n", output)
    assert "Fixed fleet is the cheapest with at most 1% overload." in output
    assert "models of their documented rules" in output


def test_the_fleet_options_reach_the_simulator(run):
    found = results(run(f"{BY_HAND} --startup 0 --min 3 --max 5 --budget 20 --json", STEP))
    assert found["Ray Serve"]["replica_minutes"] == 32 * 3 + 28 * 5
    assert found["Ray Serve"]["within_budget"]


def test_without_a_target_every_policy_meets_the_budget(run):
    found = results(run("replay traffic.csv --capacity 10 --warm-up 20 --json", STEP))
    assert all(one["overload"] <= 0.01 for one in found.values())


def test_without_a_trace_the_traffic_is_labelled_synthetic(run):
    document = json.loads(run("replay --target 60 --json").stdout)
    assert document["trace"]["name"] == "built-in synthetic trace"
    assert "synthetic" in document["notes"][0]
    assert "capacity is assumed" in document["notes"][1]


def test_standard_input(run):
    from_file = results(run(f"{BY_HAND} --json", STEP))
    piped = run(f"{BY_HAND} --json".replace("traffic.csv", "-"), input=Path("traffic.csv").read_text())
    assert results(piped) == from_file


def test_a_policy_of_the_users_own(run, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("always_seven.py").write_text(
        "from steadyserve_control.policy import Decision\n"
        "class Seven:\n"
        "    def __init__(self, target): self.target = target\n"
        "    def decide(self, observation, bounds, state): return Decision(7, 'seven')\n"
    )
    assert results(run(f"{BY_HAND} --policy always_seven:Seven --json", STEP))["always_seven:Seven"]["cost"] == 42


def test_the_report_is_self_contained_and_keeps_names_as_text(run):
    run("replay traffic.csv", STEP)
    Path("traffic.csv").rename("<img src=x>&.csv")
    assert run(["replay", "<img src=x>&.csv", "--report", "out.html", "--price", "0"]).exit_code == 0
    page = Path("out.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;&amp;.csv" in page
    assert not re.search(r"<(img|script|link)|url\(|https?:", page)
    charts = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page)]
    assert {chart.get("aria-label") for chart in charts} == {
        "Cost against requests overloaded",
        *(f"{name}: requests against capacity" for name in NAMES),
    }


def test_the_report_paints_only_the_overloaded_minutes(run):
    run(f"{BY_HAND} --report out.html", STEP)
    page = Path("out.html").read_text(encoding="utf-8")
    painted = re.findall(r'aria-label="([^"]*): requests.*?<path class="overload" d="(.*?)"', page)
    minutes = {name: path.count("Z") for name, path in painted}
    assert (minutes["Ray Serve"], minutes["AWS target tracking"], minutes["Foresight"]) == (7, 9, 0)


def test_file_names_that_are_not_utf_8_reach_the_report(run, loadtest):
    run("replay traffic.csv", STEP)
    loadtest(price=1)
    trace, test, report = (os.fsdecode(b"caf\xe9." + suffix) for suffix in (b"csv", b"json", b"html"))
    Path("traffic.csv").rename(trace)
    Path("ranker.json").rename(test)
    assert run(["replay", trace, "--loadtest", test, "--report", report]).exit_code == 0
    assert Path(report).read_text(encoding="utf-8").endswith("</html>\n")


def test_with_a_load_test_requests_queue_long_before_they_overload(run, loadtest):
    # Two replicas at 92% of their flat-out rate serve everything, and keep most of it waiting.
    line = f"replay traffic.csv {loadtest()} --target 2300 --json"
    found = results(run(line, [4400] * 120))
    assert list(found) == ["LatencyGoal", *NAMES]
    assert found["Ray Serve"]["overload"] == 0
    assert 0.15 < found["Ray Serve"]["late"] < 0.45
    assert found["Ray Serve"]["longest_bad_spell_minutes"] == 60
    assert [found[name]["replica_minutes"] for name in ("Ray Serve", "Fixed fleet", "Foresight")] == [120, 180, 180]
    assert results(run(f"{line} --latency 5s", [4400] * 120))["Fixed fleet"]["replica_minutes"] == 120


def test_coarse_buckets_show_about_the_overload_of_their_minutes(document):
    chance = random.Random(0)
    minutes = [round(chance.gammavariate(8, 100)) for _ in range(900)]
    buckets = [sum(minutes[start : start + 5]) for start in range(0, 900, 5)]
    line = "replay traffic.csv --capacity 100 --target 100 --warm-up 0 --min 11 --max 11"
    real, coarse = document(line, minutes), document(line, buckets, bucket_s=300)
    assert coarse["trace"] == real["trace"]
    assert coarse["results"][0]["overload"] == pytest.approx(real["results"][0]["overload"], rel=0.35)
    assert any("Short spikes stay hidden" in note for note in coarse["notes"])


@pytest.mark.parametrize(
    ("arguments", "requests", "message"),
    [
        ("missing.csv", STEP, "No such file or directory: 'missing.csv'"),
        ("traffic.csv", [1] * 5, "covers 5 minutes; give at least 10"),
        ("traffic.csv", [0] * 60, "holds no requests"),
        ("traffic.csv --warm-up 60", STEP, "lower --warm-up"),
        ("traffic.csv --min 9 --max 3", STEP, "--min (9) is above --max (3)"),
        ("traffic.csv --capacity 0", STEP, "--capacity"),
        ("traffic.csv --capacity nan", STEP, "nan is not a finite number"),
        ("traffic.csv --timezone Mars/Olympus", STEP, "--timezone is 'Mars/Olympus'"),
        ("traffic.csv --endpoint ranker", STEP, "either TRACE or --endpoint"),
        ("traffic.csv --variant A", STEP, "--variant needs --endpoint"),
        ("traffic.csv --policy nowhere", STEP, "give module:Class"),
        ("traffic.csv --latency 300ms", STEP, "add --loadtest"),
        ("traffic.csv --loadtest traffic.csv", STEP, "traffic.csv is not a load test's file"),
        ("traffic.csv --loadtest a.json --capacity 5", STEP, "--capacity has no use with a latency goal"),
        ("traffic.csv --percent 95", STEP, "need --latency or --loadtest"),
        ("traffic.csv --loadtest a.json --percent 95 --budget 5", STEP, "say the same"),
        ("traffic.csv --platform kubernetes --min 0", STEP, "nothing counts the requests that would wake one"),
        ("--report traffic.csv", STEP, "give a name that ends in .html"),
        ("--report nowhere/out.html", STEP, "there is no folder 'nowhere'"),
    ],
)
def test_errors_are_one_line(run, arguments, requests, message):
    outcome = run(f"replay {arguments}", requests)
    assert outcome.exit_code != 0
    assert message in outcome.stderr.splitlines()[-1]
    assert outcome.stdout == ""


def test_more_queues_than_are_simulated_are_refused(run, document, loadtest):
    line = f"replay traffic.csv {loadtest()} --max 1000000000 --target 1500"
    outcome = run(line, [2.4e11] * 20)
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert re.search(r"takes [\d,]{10,11} replicas, and queues are simulated for at most 10,000", outcome.stderr)
    assert document(line, [5000] * 20)["max"] == 10_000


def test_the_demo_shows_both_bills_and_says_that_it_is_a_simulation(run):
    printed = run("demo --report demo.html").stdout
    bills = re.findall(r"^(LatencyGoal|AWS target tracking) .*\$([\d,.]+) +(\*?)", printed, re.M)
    [(_, ours, missed), (_, theirs, _)] = bills
    assert (float(ours.replace(",", "")) < float(theirs.replace(",", "")), missed) == (True, "")
    page = Path("demo.html").read_text()
    assert all("This is a simulation" in text and ours in text and theirs in text for text in (printed, page))
    assert page.count("<svg") == 7


@pytest.mark.parametrize("command", ["replay", "tune"])
def test_no_arguments_include_latency_goal(run, command):
    assert re.search(r"^LatencyGoal +\$", run(command).stdout, re.M)
