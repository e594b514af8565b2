"""Judges a variant or a component, by replaying its own history at loads that the same history shows it carrying."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from steadyserve_cli.cost.usage import Terms, Usage
from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.model import Endpoint, Kind, Part
from steadyserve_cli.replay.charts import demand_chart
from steadyserve_cli.replay.curve import Band, bands_of
from steadyserve_cli.replay.history import startup_minutes
from steadyserve_cli.replay.outcome import Outcome
from steadyserve_cli.replay.scenario import Replica, Scenario
from steadyserve_cli.replay.ways import AS_IT_RAN, LATENCY_GOAL, NEAR_TIE, Candidate, choose, fixed_outcome
from steadyserve_cli.simulation.contenders import TARGET_TRACKING
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.simulation.peers import TargetTracking
from steadyserve_cli.simulation.simulator import Fleet, Run
from steadyserve_cli.traces.trace import MINUTES_A_DAY
from steadyserve_cli.words import format_duration, format_latency, format_rate, plural, three_digits
from steadyserve_control.policy import Bounds, Traffic

SLOW, OVERSIZED, IDLE, UNKNOWN, FINE = VERDICTS = "missing latency", "oversized", "idle", "unknown", "fine"
"""The most pressing first."""

# Targets to try, as shares of what a replica carried.
_TARGET_SHARES = (0.95, 0.85, 0.75, 0.65, 0.55, 0.4, 0.25)
# One replica is an outage waiting to happen, so it is advised only for what has run on one.
_USUAL_MINIMUM = 2


@dataclass(frozen=True)
class Verdict:
    """`saves` is a share of the part's cost, negative where the fix costs more. `plots` are SVG, by their titles."""

    name: str
    why: str
    saves: float | None = 0
    fix: Sequence[str] = ()
    plots: dict[str, str] = field(default_factory=dict)


def judge(account: Account, endpoint: Endpoint, usage: Usage, terms: Terms) -> Verdict:
    part, trace = usage.part, usage.trace
    if trace.total < len(trace.requests) / MINUTES_A_DAY:  # Under one request a day.
        if usage.has_backlog():
            return Verdict(UNKNOWN, "requests wait in its queue, and none is answered", None)
        requests = plural(round(trace.total), "request") if trace.total else "no requests"
        return Verdict(IDLE, f"it had {requests} in {format_duration(60 * len(trace.requests))}", 1)
    if part.kind is Kind.SERVERLESS:
        return Verdict(FINE, "it is billed by use, and its latency is not judged")
    named = terms.goal or _own_goal(part)
    if not (usage.counts and (goal := named or usage.latency_today())):
        return Verdict(UNKNOWN, "CloudWatch lacks its latency or its replica count", None)
    traffic = usage.traffic(goal, usage.counts)
    standard, late = _standard(traffic, goal, is_named=named is not None)
    is_missed = late > standard.budget + 1e-9
    seen = f"{late:.2%} of its requests failed or took over {format_latency(goal.seconds)}"
    try:
        bands = bands_of(traffic, goal)
    except ValueError:
        why = f"{seen}, and too few steady minutes show what a replica carries; `steadyserve loadtest` measures it"
        return Verdict(SLOW if is_missed else UNKNOWN, why, None)
    if not (calm := [band for band in bands if band.keeps(standard)]):
        why = f"{seen}, as at every load, so more replicas cannot help; it needs a faster model or instance type"
        return Verdict(SLOW if is_missed else UNKNOWN, why, None)

    ran = [round(count) for count in usage.counts]
    carried, startup = calm[-1].rate, startup_minutes(account, part, trace, traffic)
    least = terms.minimum or max(min(_USUAL_MINIMUM, *ran), 1)
    bounds = Bounds(least, max(least, *ran, math.ceil(trace.peak / carried)))
    fleet = Fleet(carried, Fleet.startup_minutes if startup is None else startup, bounds)
    scenario = Scenario(trace, fleet, Replica("", None), standard.budget, standard, component=part.is_component)
    best = _cheapest(part, scenario, bands[: bands.index(calm[-1]) + 1])
    saves = None if best is None else 1 - sum(best.run.billed) / sum(usage.counts)
    load = f"a replica was seen to carry {format_rate(carried)} requests a minute"
    if not is_missed and (saves or 0) < NEAR_TIE:
        more = "; it was never busier, and `steadyserve loadtest` may show more" * (calm[-1] is bands[-1])
        return Verdict(FINE, f"{seen}, and {load}{more}")
    if best is None:
        return Verdict(SLOW, f"{seen}, and no replay kept the goal; `steadyserve tune --endpoint` tries more", None)
    why = (
        f"{seen}, and {load}. It ran {sum(ran) / len(ran):.1f} replicas on average; the replay runs "
        f"{sum(best.run.billed) / len(ran):.1f}, with {sum(best.run.late) / trace.total:.2%} late"
    )
    today = Outcome(AS_IT_RAN, scenario, Run(ran, ran, [minute.late or 0 for minute in traffic]))
    top, whole = 1.05 * max(trace.peak, carried * max(*ran, *best.run.ready)), range(len(ran))
    plots = {each.name: demand_chart(each, whole, top) for each in (today, best) if terms.plots}
    return Verdict(SLOW if is_missed else OVERSIZED, why, saves, _fix(account, endpoint, part, best), plots)


def _own_goal(part: Part) -> Goal | None:
    if (controller := part.acting_controller) and controller.policy == LATENCY_GOAL:
        return Goal(**{name: controller.settings[name] for name in vars(Goal(0)) if name in controller.settings})
    return None


def _standard(traffic: list[Traffic], goal: Goal, *, is_named: bool) -> tuple[Goal, float]:
    """Return the goal that a replay must keep, and the share of requests that missed it as the part really ran.

    Without a named goal, as many may be late as are today, unless too many of them fail.
    """
    total = sum(minute.requests for minute in traffic if minute.late is not None) or 1
    late = sum(minute.late or 0 for minute in traffic) / total
    failed = sum(minute.refused or 0 for minute in traffic) / total
    if not is_named and failed <= goal.budget:
        goal = replace(goal, percent=100 - 100 * max(goal.budget, late))
    return goal, late


def _cheapest(part: Part, scenario: Scenario, bands: list[Band]) -> Outcome | None:
    """A minute is as late as the part really was at that load, and wholly late above any load that it carried."""
    requests, bounds = scenario.trace.requests, scenario.fleet.bounds
    rates, shares = [band.rate * (1 + 1e-9) for band in bands], [*(band.late or 0 for band in bands), 1]

    def first_within(choices: Sequence[float], replay: Callable[[float], Outcome]) -> list[Outcome]:
        @cache
        def outcome(choice: float) -> Outcome:
            found = replay(choice)
            minutes = zip(requests, found.run.ready, strict=True)
            found.run.late[:] = [count * shares[bisect_left(rates, count / ready)] for count, ready in minutes]
            return found

        allowed = (scenario.budget + 1e-9) * scenario.trace.total
        index = bisect_left(choices, True, key=lambda choice: sum(outcome(choice).run.late) <= allowed)
        return [outcome(choice) for choice in choices[index : index + 1]]

    found = first_within(range(bounds.minimum, bounds.maximum + 1), lambda count: fixed_outcome(scenario, int(count)))
    if part.kind is not Kind.ASYNC and not part.burstable and bounds.minimum < bounds.maximum:
        targets = [three_digits(share * scenario.carried) for share in _TARGET_SHARES]
        found += first_within(
            targets, lambda target: Candidate(TARGET_TRACKING, TargetTracking).outcome(scenario, target)
        )
    return choose(found, range(len(requests)))


def _fix(account: Account, endpoint: Endpoint, part: Part, best: Outcome) -> list[str]:
    """What a stack deployed is changed in its code, since the next deploy would undo a command."""
    if part.writing_controllers or (part.scaling.stack if part.scaling else endpoint.stack):
        return ["# In its stack, in place of any scaling that it has:", *best.code]
    bounds, region = best.scenario.fleet.bounds, f"--region {account.session.region_name}"
    if "replicas" in best.settings:
        return [part.command("reset", f"--count {best.settings['replicas']} {region}").strip("`")]
    limits = f"--min {bounds.minimum} --max {bounds.maximum} --invocations {best.settings['target']:.12g}"
    rest = f"--scale-in-cooldown {TargetTracking.cooldown_minutes}m{' --delete-all-policies' * bool(part.scaling)}"
    return [part.command("scale", f"{limits} {rest} {region}").strip("`")]
