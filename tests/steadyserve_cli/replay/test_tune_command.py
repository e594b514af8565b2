import json
import math
import re
from pathlib import Path
from statistics import fmean

import pytest

from steadyserve_cli.replay.outcome import Outcome, month_basis
from steadyserve_cli.replay.scenario import Replica, Scenario
from steadyserve_cli.replay.ways import choose
from steadyserve_cli.simulation.peers import TargetTracking
from steadyserve_cli.simulation.server import Server
from steadyserve_cli.simulation.simulator import Fleet, Run, simulate
from steadyserve_cli.traces.trace import Trace
from steadyserve_control.spec.built_in_policies import CONTROLLER_MONTHLY_USD
from tests.support.loadtests import arrival_times, queue_latencies

TUNE = "tune traffic.csv --capacity 100 --max 30"
WAVES = [100 + 15 * abs(minute % 120 - 60) for minute in range(360)]
JOBS = [2000 if minute % 60 < 5 else 100 for minute in range(1500)]


def tuned(outcome):
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout)


def test_the_later_part_has_no_say_in_the_choice(run):
    usual, surge = (tuned(run(f"{TUNE} --json", WAVES[:240] + later)) for later in (WAVES[240:], [100, 2900] * 60))
    assert usual["split_minute"] == 240
    for before, after in zip(usual["choices"], surge["choices"], strict=True):
        assert (before["python"], before["earlier"]) == (after["python"], after["earlier"])
        assert before["later"] != after["later"]
    assert "over the budget" in surge["notes"][-1]
    assert "Hysteresis stayed within it on both parts" in usual["notes"][-1]


def test_the_winner_is_near_the_cheapest_within_the_budget(run):
    document = tuned(run(f"{TUNE} --json", WAVES))
    costs = {one["policy"]: one["earlier"]["cost"] for one in document["choices"] if one["earlier"]["overload"] <= 0.01}
    assert len(costs) == 4
    assert 0.95 * costs[document["winner"]] <= min(costs.values()) < 0.8 * max(costs.values())


def test_forecast_wins_on_a_scheduled_job_and_the_text_ends_with_its_line(run):
    outcome = run(TUNE, JOBS)
    assert "100%" in outcome.stderr
    line = outcome.stdout.splitlines()[-1]
    assert line.startswith("scaling.scale_with(Forecast(target=")
    assert line.endswith("), load=Load.invocations())")


def test_a_flat_load_needs_no_policy(run):
    assert tuned(run(f"{TUNE} --json", [500] * 60))["python"] == (
        "scaling = endpoint.auto_scale(min_capacity=5, max_capacity=5)"
    )


def test_the_printed_settings_replay_to_the_printed_cost(run):
    choices = tuned(run(f"{TUNE} --json", WAVES))["choices"]
    [tracking] = [one for one in choices if one["policy"] == "AWS target tracking"]
    target = tracking["python"].rpartition("=")[2].rstrip(")")
    replayed = tuned(run(f"replay traffic.csv --capacity 100 --max 30 --warm-up 240 --target {target} --json", WAVES))
    assert replayed["results"][2]["cost"] == tracking["later"]["cost"]


def test_no_target_is_above_the_capacity_and_queues_are_owned_up_to(document):
    found = document("tune traffic.csv --capacity 100 --budget 10", WAVES)
    assert max(one["settings"].get("target", 0) for one in found["choices"]) == 100
    assert any("Queues were not simulated" in note for note in found["notes"])


def test_an_invented_capacity_gives_no_code(run, document):
    found = document("tune traffic.csv", WAVES[:27])
    assert {found["python"], found["recommended"], *(one["python"] for one in found["choices"])} == {None}
    printed = run("tune traffic.csv --report out.html", WAVES[:27]).stdout
    assert "auto_scale" not in printed + Path("out.html").read_text()


def test_the_controllers_cost_can_outweigh_what_it_saves(document):
    dear, cheap = (document(f"{TUNE} --price {price}", JOBS) for price in (1, 0.0001))
    assert (dear["winner"], cheap["winner"]) == ("Forecast", "Fixed fleet")
    later = dear["choices"][0]["later"]
    assert later["monthly_cost"] == pytest.approx(
        later["replica_minutes"] / (len(JOBS) / 3) * 730 + CONTROLLER_MONTHLY_USD["Forecast"], abs=0.01
    )


@pytest.mark.parametrize(("forecast", "winner"), [(96, "AWS target tracking"), (94, "Forecast")])
def test_a_near_tie_goes_to_the_simpler(forecast, winner):
    scenario = Scenario(Trace("flat", 0, [1] * 10), Fleet(10), Replica("", None), 0.01)
    fleets = {"Forecast": forecast, "AWS target tracking": 100, "Fixed fleet": 200}
    outcomes = [Outcome(name, scenario, Run([count] * 10, [count] * 10)) for name, count in fleets.items()]
    assert choose(outcomes, range(10)).name == winner


def test_a_month_is_judged_by_whole_weeks_or_days():
    assert [len(month_basis(range(50, 50 + 1440 * days + 7))) / 1440 for days in (10, 3)] == [7, 3]


def test_minutes_without_a_replica_are_counted_and_the_lines_are_for_a_component(document):
    found = document(
        f"{TUNE} --min 0 --budget 30", ([1] + [0] * 39) * 6 + ([150] * 100 + [0] * 40 + [1] + [0] * 39) * 2
    )
    assert found["recommended"]["minutes_without_replica"] > 0
    assert any("requests and no replica" in note for note in found["notes"])
    assert "component.auto_scale(min_capacity=0" in found["python"]


def test_the_recommendation_keeps_the_goal_request_by_request(document, loadtest):
    requests = [round(2500 + 1800 * math.sin(minute / 60)) for minute in range(750)]
    found = document(f"tune traffic.csv {loadtest(price=0.2)}", requests)
    assert (found["winner"], found["recommended"]["goal_kept"]) == ("AWS target tracking", True)
    policy = TargetTracking(**found["choices"][0]["settings"])
    ready = simulate(policy, Trace("", 0, requests), Fleet.of(Server(4, 0.1), 0.3)).ready
    # Each request goes to one replica at random, so the first replica stands for all.
    later = range(500, 750)
    times = [60 * at + time for at in later for time in arrival_times(requests[at] / 60 / ready[at], 60, "random", at)]
    late = [latency > 0.3 for latency in queue_latencies(times, 4, 0.1, 0.3)]
    assert 0.0005 < fmean(late, [ready[int(time // 60)] for time in times]) < 0.01


def test_what_missed_the_goal_in_the_check_is_passed_over(document, loadtest):
    ramps = [1000 + 30 * min(minute, 240 - minute) for minute in range(240)]
    found = document(f"tune traffic.csv {loadtest()}", ramps + ([1000] * 40 + [4500] * 20) * 2)
    assert found["recommended"]["goal_kept"]
    assert any("missed the goal on the later part" in note for note in found["notes"])


def test_the_instance_type_is_chosen_by_its_bill(document, loadtest):
    tests = [
        loadtest("a.json", instance_type="ml.c5.xlarge", price=0.2),
        loadtest("b.json", instance_type="ml.c5.2xlarge", price=0.25, workers=8),
        loadtest("c.json", instance_type="ml.t3.xlarge", price=0.01, mean_s=0.4, goal_s=2),
    ]
    line, requests = f"tune traffic.csv {' '.join(tests)} --latency 300ms", [20 * count for count in WAVES[:90]]
    found = document(line, requests)
    assert (found["instance_type"], found["price"]) == ("ml.c5.2xlarge", 0.25)
    assert "instance_type='ml.c5.2xlarge'" in found["python"]
    assert any(note.startswith("ml.t3.xlarge is left out") for note in found["notes"])
    assert document(f"{line} --price 0.2 --price 0.9 --price 1", requests)["instance_type"] == "ml.c5.xlarge"


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ({"price": 1, "goal_s": 0.5}, "", "had different goals"),
        ({}, "", "b.json holds no price"),
        ({"price": 1}, "--price 1", "give --price once for each"),
        ({"price": 1, "platform": "kubernetes"}, "", "choose one with --platform"),
        ({"price": 1}, "--latency 50ms", "even when idle"),
        ({"price": 1}, "--stream", "timed whole answers"),
        ({"price": 1}, "--budget 0", "give above 0"),
    ],
)
def test_load_tests_that_cannot_be_compared(run, loadtest, second, options, message):
    outcome = run(f"tune traffic.csv {loadtest('a.json', price=1)} {loadtest('b.json', **second)} {options}", WAVES)
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert message in outcome.stderr


def test_the_report_opens_with_the_decision_and_defines_its_columns(run, loadtest):
    run(f"tune traffic.csv {loadtest(price=0.5)} --today-replicas 4 --report out.html", [3000] * 60)
    opening, _, rest = Path("out.html").read_text().partition("<body>")[2].partition("<h2>What was compared")
    figures = re.findall(r'class="figure">(.*?)<', opening)
    assert figures == [f"${4 * 730 * 0.5:,.2f} a month", f"${2 * 730 * 0.5:,.2f} a month", "Kept"]
    assert "auto_scale(min_capacity=2, max_capacity=2)</pre>" in opening
    assert {"Late", "Target", "Longest bad spell", "No replica", "Fixed fleet"} <= set(re.findall("<dt>(.*?)<", rest))


@pytest.mark.parametrize(
    ("arguments", "requests", "message"),
    [
        ("--capacity 10 --max 2", WAVES[:60], "nothing stays within the budget"),
        ("", [0] * 50 + [9] * 10, "has no requests from 2024-01-01 00:13 to 2024-01-01 00:40"),
    ],
)
def test_it_recommends_nothing_that_it_cannot_back(run, arguments, requests, message):
    outcome = run(f"tune traffic.csv {arguments}", requests)
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert message in outcome.stderr
