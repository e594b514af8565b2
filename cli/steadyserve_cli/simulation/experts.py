"""What a skilled person could have set up, given hindsight, and what AWS's recipe sets up."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from steadyserve_cli.simulation.contenders import Attempt, Contest, PolicyFactory
from steadyserve_cli.simulation.peers import Hpa, RayServe, TargetTracking, hourly_loads
from steadyserve_cli.traces.trace import MINUTES_A_DAY

# The search ends with targets that are 2% apart.
_BISECTIONS = 8


class Expert(NamedTuple):
    """The cheapest rule within the budget."""

    rule: str
    best: Attempt


def rules(contest: Contest) -> Iterator[tuple[str, PolicyFactory]]:
    """Yield the peers with each of the delays and schedules that an expert tries."""
    for window in (5, 15, 30, 60):
        yield f"HPA, window {window}", partial(Hpa, window_minutes=window)
    for quantile in (0.5, 0.75, 0.9, 0.97, 1):
        loads = hourly_loads(contest.trace, contest.first_scored, quantile)
        lead = contest.fleet.startup_minutes
        yield f"schedule, p{100 * quantile:g}", partial(TargetTracking, hourly_loads=loads, lead_minutes=lead)
    for delay in (2, 10, 30, 60):
        yield f"Ray Serve, delay {delay}", partial(RayServe, delay_minutes=delay)
    for cooldown in (5, 30, 60):
        yield f"target tracking, cooldown {cooldown}", partial(TargetTracking, cooldown_minutes=cooldown)


def find_expert(contest: Contest) -> Expert | None:
    """Choose the rule and its target knowing the scored minutes. ``None`` means that nothing is within the budget."""
    # No rule remembers more than an hour, so most of the warm-up can be left out.
    trace, skipped = contest.trace, max(contest.first_scored - MINUTES_A_DAY // 8, 0)
    shorter = replace(trace, start=trace.start + 60 * skipped, requests=trace.requests[skipped:])
    quick = replace(contest, trace=shorter, first_scored=contest.first_scored - skipped)
    fixed = quick.fixed_fleet()
    expert = Expert("fixed", fixed) if fixed.within_budget else None
    for rule, make in rules(contest):
        for attempt in quick.bisect(make, _BISECTIONS):
            cheaper = expert is None or attempt.score.replica_minutes < expert.best.score.replica_minutes
            if attempt.within_budget:
                expert = Expert(rule, attempt) if cheaper else expert
            elif not cheaper:  # It is already too dear, and a lower target costs more still.
                break
    return expert


def aws_recipe(contest: Contest) -> Attempt:
    """Run target tracking at half of the highest steady rate that one replica carries within the budget."""
    server = contest.fleet.server
    assert server is not None
    return contest.attempt(TargetTracking, server.highest_rate(contest.fleet.goal_s, contest.budget) / 2)
