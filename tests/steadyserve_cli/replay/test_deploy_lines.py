"""Every kind of line that `loadtest` and `tune` print is run, and must declare what was simulated."""

import json
from dataclasses import replace
from itertools import count

import pytest

from steadyserve_cli.replay.scenario import Replica, Scenario
from steadyserve_cli.replay.ways import SCHEDULE, candidates
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.simulation.simulator import Fleet
from steadyserve_cli.terminal.loadtest_view import advice
from steadyserve_cli.traces.trace import Trace
from steadyserve_control.policy import Bounds, Observation
from tests.support.cdk.building import serving
from tests.support.cdk.templates import new_stack, template_of
from tests.support.kubernetes.charts import Manifests, new_chart
from tests.support.loadtests import paper_loadtest

WAVES = [1000 + 150 * abs(minute % 120 - 60) for minute in range(180)]
OFFICE = Trace("office", 1_704_067_200, [900 if 9 <= minute // 60 % 24 < 17 else 150 for minute in range(2880)])


@pytest.fixture
def on_sagemaker(tmp_path):
    """Return a function that runs lines, and returns the properties of each type of resource."""
    numbers = count()

    def synthesize(code):
        stack = new_stack(tmp_path / f"out{next(numbers)}")
        name, kind = ("component", "component") if "component." in code else ("endpoint", "variant")
        exec(code, {name: serving(stack, kind)})
        found = {}
        for resource in template_of(stack)["Resources"].values():
            found.setdefault(resource["Type"].rpartition("::")[2], []).append(resource.get("Properties"))
        return found

    return synthesize


def on_kubernetes(code):
    chart = new_chart()
    exec(code, {"chart": chart})
    return Manifests.of(chart)


def stored_settings(value):
    """Return the controller's settings from a parameter's value, whose tokens stand inside strings."""
    parts = [value] if isinstance(value, str) else value["Fn::Join"][1]
    return json.loads("".join(part for part in parts if isinstance(part, str)))


def controller_settings(manifests):
    return json.loads(manifests.controller.files["settings.json"])


def assert_runs(choice, stored):
    assert stored["policy"]["class"].endswith(f":{choice['policy']}")
    assert stored["policy"]["settings"].items() >= choice["settings"].items()
    assert (stored["load"]["source"], stored["max_capacity"]) == ("invocations", 30)


@pytest.mark.parametrize("minimum", [1, 0])
def test_tune_on_sagemaker(document, loadtest, on_sagemaker, minimum):
    test = loadtest(instance_type="ml.c5.xlarge", price=0.2)
    found = document(f"tune traffic.csv {test} --min {minimum} --max 30 --startup 7 --percent 98", WAVES)
    choices = {one["policy"]: one for one in found["choices"]}
    assert choices["Forecast"]["settings"]["startup_s"] == 420
    assert choices["LatencyGoal"]["settings"]["percent"] >= 98
    for name in ("Forecast", "Hysteresis", "LatencyGoal"):
        [parameter] = on_sagemaker(choices[name]["python"])["Parameter"]
        assert_runs(choices[name], stored_settings(parameter["Value"]))

    tracking = choices["AWS target tracking"]
    policies = on_sagemaker(tracking["python"])["ScalingPolicy"]
    [configuration] = filter(None, (one.get("TargetTrackingScalingPolicyConfiguration") for one in policies))
    assert configuration["TargetValue"] == tracking["settings"]["target"]
    assert "InvocationsPer" in json.dumps(configuration)

    [target] = on_sagemaker(choices["Fixed fleet"]["python"])["ScalableTarget"]
    assert target["MinCapacity"] == target["MaxCapacity"] == choices["Fixed fleet"]["settings"]["replicas"]


def test_tune_on_kubernetes(document, loadtest):
    found = document(f"tune traffic.csv {loadtest(platform='kubernetes')} --max 30", WAVES)
    choices = {one["policy"]: one for one in found["choices"]}
    for name in ("Forecast", "Hysteresis", "LatencyGoal"):
        assert_runs(choices[name], controller_settings(on_kubernetes(choices[name]["python"])))
    [metric] = on_kubernetes(choices["Kubernetes HPA"]["python"]).spec("HorizontalPodAutoscaler")["metrics"]
    assert float(metric["pods"]["target"]["averageValue"]) == choices["Kubernetes HPA"]["settings"]["target"]
    fixed = on_kubernetes(choices["Fixed fleet"]["python"]).spec("HorizontalPodAutoscaler")
    assert fixed["minReplicas"] == fixed["maxReplicas"] == choices["Fixed fleet"]["settings"]["replicas"]


def test_each_cooldown_is_deployed_as_it_was_simulated(on_sagemaker):
    scenario = Scenario(OFFICE, Fleet(100), Replica("", None), 0.01, Goal(1))
    for candidate in [each for each in candidates(scenario, 0) if each.name == "AWS target tracking"]:
        [policy] = on_sagemaker("\n".join(candidate.outcome(scenario, 80).code))["ScalingPolicy"]
        cooldown_s = policy["TargetTrackingScalingPolicyConfiguration"]["ScaleInCooldown"]
        assert cooldown_s == 60 * candidate.make(target=80).cooldown_minutes


def test_the_schedule_sets_the_minimums_that_were_simulated(on_sagemaker):
    scenario = Scenario(OFFICE, Fleet(100, 7, Bounds(1, 10)), Replica("", None), 0.01)
    candidate = next(each for each in candidates(scenario, 2880) if each.name == SCHEDULE)
    [target] = on_sagemaker("\n".join(candidate.outcome(scenario, 80).code))["ScalableTarget"]
    actions = {one["Schedule"]: one["ScalableTargetAction"]["MinCapacity"] for one in target["ScheduledActions"]}
    assert actions == {"cron(53 8 * * ? *)": 10, "cron(0 17 * * ? *)": 2}
    assert target["MinCapacity"] == 2

    def simulated(minute):
        idle = Observation(OFFICE.start + 60 * minute, 0, 1, 1)
        return candidate.make(target=80).decide(idle, scenario.fleet.bounds, None).replicas

    assert [simulated(minute) for minute in (8 * 60 + 52, 8 * 60 + 53, 17 * 60 - 1, 17 * 60)] == [2, 10, 10, 2]


def test_loadtest(on_sagemaker):
    test = paper_loadtest(platform=None)
    found = advice(test)
    half = pytest.approx(found["per_minute_at_random"] / 2, rel=0.01)
    [policy] = on_sagemaker(found["python"]["sagemaker"]["recipe"])["ScalingPolicy"]
    assert policy["TargetTrackingScalingPolicyConfiguration"]["TargetValue"] == half
    [metric] = on_kubernetes(found["python"]["kubernetes"]["recipe"]).spec("HorizontalPodAutoscaler")["metrics"]
    assert float(metric["pods"]["target"]["averageValue"]) == half
    assert (
        controller_settings(on_kubernetes(found["python"]["kubernetes"]["goal"]))["policy"]["settings"]["seconds"]
        == 0.3
    )

    [streamed] = advice(replace(test, goal=Goal(0.3, 95, first_chunk=True)))["python"].values()
    [parameter] = on_sagemaker(streamed["goal"])["Parameter"]
    settings = stored_settings(parameter["Value"])["policy"]["settings"]
    assert settings.items() >= {"seconds": 0.3, "percent": 95, "first_chunk": True}.items()
