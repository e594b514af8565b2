"""What `steadyserve loadtest` shows: the plan, the steps as they pass, and the result."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from steadyserve_cli.deploy_lines import PLATFORMS, goal_settings, platform_of
from steadyserve_cli.loadtest.fitting import fit_queue
from steadyserve_cli.loadtest.measurements import Ending, LoadTest, Step, Verdict
from steadyserve_cli.loadtest.search import LONE_REQUESTS, Plan
from steadyserve_cli.loadtest.sender import Volley
from steadyserve_cli.loadtest.targets import Target
from steadyserve_cli.payloads import Payload
from steadyserve_cli.terminal.lines import echo_labelled
from steadyserve_cli.words import format_dollars, format_duration, format_latency, format_rate, plural, three_digits
from steadyserve_control.policy import Bounds

_ROW = "{:>10}  {:>8}  {:>6}  {:>6}  {:>8}  {:>8}  {}"
_UNCOUNTED = {
    Verdict.GENERATOR: "not counted: the generator fell behind",
    Verdict.FLEET_CHANGED: "not counted: the fleet changed",
}
_ENDINGS = {
    Ending.TOO_SLOW: "The model misses the goal even when nearly idle{}, so more replicas cannot help.",
    Ending.MAX_RATE: "The goal still held at --max-rate{}; raise it to find the limit.",
    Ending.MAX_TIME: "The time ran out{}; raise --max-time, or --start-rate.",
    Ending.ERRORS: "Stopped on errors{}.",
    Ending.GENERATOR: "The generator was the limit, not the server{}; use a quieter machine, or test fewer replicas.",
    Ending.FLEET_CHANGED: "Stopped because the fleet changed{}; hold it still, as `steadyserve pause` does.",
    Ending.INTERRUPTED: "Interrupted{}.",
}
_EXAMPLE_BOUNDS = Bounds(1, 20)


def echo_plan(target: Target, payloads: Sequence[Payload], plan: Plan) -> None:
    subject, sizes = target.subject, [len(payload.body) for payload in payloads]
    size = f"{min(sizes):,} to " * (min(sizes) < max(sizes)) + plural(max(sizes), "byte")
    types = ", ".join(sorted({payload.content_type for payload in payloads}))
    start = f"{format_rate(plan.start_rate)} a second" if plan.start_rate else "a rate that half fills one worker"
    fleet = plural(subject.replicas, "replica") + (f" of {subject.instance_type}" if subject.instance_type else "")
    lines = {
        "To": f"{subject.name}, with {fleet}" + ("" if target.first_fleet else " (not checked; --replicas sets it)"),
        "Send": f"{plural(len(payloads), 'payload')} of {size} ({types})",
        "Steps": f"{LONE_REQUESTS} lone requests, then {format_duration(plan.step_s)} a step, doubling from {start}",
        "Until": f"the goal breaks: {plan.goal}",
        "Caps": f"{format_rate(plan.max_rate)} requests a second, and {format_duration(plan.max_time_s)} in all",
        "Warning": "This overloads the server on purpose. Other callers will be slowed, an autoscaler may add "
        "replicas, and their traffic makes the result too low.",
    }
    for label, text in lines.items():
        echo_labelled(f"{label}:".ljust(9), text, colour="yellow" if label == "Warning" else None, err=True)


class StepTable:
    """Prints each step as it ends, under a line that counts its requests on a terminal."""

    def __init__(self, *, err: bool) -> None:
        self._err, self._headed, self._shown_at = err, False, 0.0
        self._live = sys.stderr.isatty()

    def sent(self, rate: float, volley: Volley) -> None:
        due = volley.requests[-1].due
        if due - self._shown_at >= (0.25 if self._live else 30):
            count = f"{format_rate(rate)} a second: sent {len(volley.requests):,} of {volley.planned:,}"
            if self._live:
                click.echo(f"\r{count}\x1b[K", nl=False, err=True)
            elif self._shown_at:
                click.echo(count, err=True)
            self._shown_at = due

    def finished(self, step: Step) -> None:
        self.clear()
        if not self._headed:
            self._headed = True
            header = _ROW.format("Per second", "Requests", "Late", "Failed", "Median", "p99", "Goal")
            click.secho(f"\n{header}", bold=True, err=self._err)
        latencies = ("-" if value is None else format_latency(value) for value in (step.p50_s, step.p99_s))
        counts = (f"{count:,}" for count in (step.requests, step.late, step.failed))
        row = _ROW.format(format_rate(step.per_second), *counts, *latencies, _UNCOUNTED.get(step.verdict, step.verdict))
        pace = f" ({format_latency(step.between_tokens_s)} between tokens)" if step.between_tokens_s else ""
        click.echo(row + pace, err=self._err)

    def clear(self) -> None:
        self._shown_at = 0
        if self._live:
            click.echo("\r\x1b[K", nl=False, err=True)


def advice(test: LoadTest) -> dict[str, Any]:
    """Return what follows from the measurements, as `--json` adds it to them."""
    subject, per_minute = test.subject, test.per_minute and fit_queue(test).rate_within(test.goal)
    if not per_minute:
        return {"per_minute_at_random": None, "cost_per_million": None, "python": {}}
    platforms = {
        name: platform_of(name, subject.component)
        for name, platform in PLATFORMS.items()
        if subject.platform in (name, None) and (platform.streams or not test.goal.first_chunk)
    }
    return {
        "per_minute_at_random": per_minute,
        "cost_per_million": None if subject.price is None else subject.price / (60 * per_minute) * 1e6,
        "python": {
            name: {
                "goal": "\n".join(platform.policy(_EXAMPLE_BOUNDS, "LatencyGoal", goal_settings(test.goal))),
                "recipe": "\n".join(platform.tracking(_EXAMPLE_BOUNDS, three_digits(per_minute / 2))),
            }
            for name, platform in platforms.items()
        },
    }


def why_it_stopped(test: LoadTest) -> str | None:
    return None if test.found_limit else _ENDINGS[test.ending].format(f" ({test.detail})" if test.detail else "")


def echo_result(test: LoadTest) -> None:
    if test.per_minute is None:
        return
    found, least = advice(test), "" if test.found_limit else "at least "
    lines = [
        f"One replica carries {least}{format_rate(test.per_minute)} requests a minute "
        f"({format_rate(test.per_minute / 60)} a second) with {test.goal}."
    ]
    if test.arrivals == "even" and found["per_minute_at_random"]:
        lines.append(
            "Those were evenly spaced. Real requests come at random and queue sooner, so plan on "
            f"{format_rate(found['per_minute_at_random'])} a minute."
        )
    if found["cost_per_million"] is not None:
        lines.append(
            f"A million requests cost {format_dollars(found['cost_per_million'])} on replicas that are kept this busy, "
            f"at ${test.subject.price:g} an hour each."
        )
    click.echo()
    for line in lines:
        echo_labelled("", line)
    for name, code in found["python"].items():
        click.echo(f"\nTo scale on the goal itself, on {PLATFORMS[name].title}:\n\n{code['goal']}")
        click.echo(f"\nOr by AWS's recipe, at half of the rate to plan on:\n\n{code['recipe']}")
    click.echo()
