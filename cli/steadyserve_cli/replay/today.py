"""What runs now, to compare the others with."""

from dataclasses import replace

from steadyserve_cli.replay.history import History
from steadyserve_cli.replay.outcome import Outcome
from steadyserve_cli.replay.scenario import Scenario
from steadyserve_cli.replay.ways import TRACKING, fixed_outcome
from steadyserve_cli.simulation.contenders import PEERS
from steadyserve_cli.simulation.simulator import follow, simulate
from steadyserve_cli.words import plural

TODAY, AS_IT_RAN = "Today", "As it ran"


def as_given(scenario: Scenario, replicas: int | None, target: float | None) -> tuple[Outcome, str]:
    """Simulate a fixed fleet, or else the platform's own autoscaler at a target. Return it with its description."""
    if replicas:
        return Outcome(TODAY, scenario, fixed_outcome(scenario, replicas).run), plural(replicas, "fixed replica")
    name = TRACKING[scenario.platform_name]
    run = simulate(PEERS[name](target=target), scenario.trace, scenario.fleet)
    return Outcome(TODAY, scenario, run), f"{name} at {target:g} requests a minute"


def as_it_ran(scenario: Scenario, history: History) -> Outcome:
    """Take the replicas that CloudWatch saw, and the late requests too wherever it counted them."""
    ready = [round(minute.replicas) for minute in history.traffic]
    # CloudWatch sees a replica once it serves, and the other rows pay from the order.
    billed = [max(ready[minute : minute + scenario.fleet.startup_minutes + 1]) for minute in range(len(ready))]
    run = follow(ready, billed, scenario.trace, scenario.fleet)
    if scenario.goal:
        minutes = zip(history.traffic, run.late, strict=True)
        run = replace(run, late=[modelled if seen.late is None else seen.late for seen, modelled in minutes])
    return Outcome(AS_IT_RAN, scenario, run, controller=history.policy)
