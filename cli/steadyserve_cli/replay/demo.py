"""A made-up service, for seeing `LatencyGoal` at work with no account and no files."""

from steadyserve_cli.loadtest.fitting import Queue
from steadyserve_cli.replay.comparison import first_scored_minute
from steadyserve_cli.replay.findings import Findings
from steadyserve_cli.replay.outcome import Outcome
from steadyserve_cli.replay.scenario import Replica, Scenario
from steadyserve_cli.replay.study import Study
from steadyserve_cli.replay.ways import latency_goal_outcome, smallest_fixed_outcome
from steadyserve_cli.simulation.contenders import TARGET_TRACKING, Contest
from steadyserve_cli.simulation.experts import aws_recipe
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.simulation.server import Server
from steadyserve_cli.simulation.simulator import Fleet
from steadyserve_cli.traces.synthetic import synthetic_trace

_SERVER, _GOAL, _HOURLY_USD = Server(workers=4, mean_service_s=1), Goal(seconds=3), 1.4
_NOTE = (
    "This is a simulation, of synthetic traffic on a made-up server at a made-up price. It says nothing of your costs; "
    "`steadyserve cost` measures those."
)


def embedded_study() -> Study:
    trace, replica = synthetic_trace(), Replica("", _HOURLY_USD, queue=Queue(_SERVER))
    scenario = Scenario(trace, Fleet.of(_SERVER, _GOAL.seconds), replica, _GOAL.budget, _GOAL)
    return Study(trace.summary(), [scenario], None, None, [_NOTE])


def demo() -> Findings:
    """Run `LatencyGoal` beside AWS's recipe, which stands for what runs today, and the smallest fixed fleet."""
    study = embedded_study()
    [scenario] = study.scenarios
    scored = range(first_scored_minute(scenario.trace, None), len(scenario.trace.requests))
    contest = Contest(scenario.trace, scenario.fleet, scored.start, scenario.budget)
    recipe, ours = aws_recipe(contest), latency_goal_outcome(scenario)
    today = Outcome(TARGET_TRACKING, scenario, recipe.run, {"target": recipe.target})
    study = Study(study.traffic, [scenario], today, "AWS's recipe", study.notes)
    method = [
        "AWS's recipe is target tracking at half of what a load test shows a replica to carry. LatencyGoal is told "
        "only the goal. The fixed fleet is the smallest that keeps it, chosen in hindsight.",
        f"Scored: {scenario.trace.stretch(scored)}.",
    ]
    outcomes = [ours, smallest_fixed_outcome(scenario, contest)]
    return Findings("A simulation of LatencyGoal", study, outcomes, ours, scored, scored, scored, method)
