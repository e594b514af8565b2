"""The commands that simulate recorded traffic: `replay`, `tune` and `demo`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from steadyserve_cli.aws_options import one_line_errors
from steadyserve_cli.commands.study_options import study_options
from steadyserve_cli.terminal.lines import echo_json
from steadyserve_cli.terminal.options import POSITIVE

if TYPE_CHECKING:
    from steadyserve_cli.replay.study import Study


@click.command()
@click.option("--target", type=POSITIVE, help="Give every policy this target, in requests a minute for each replica.")
@click.option(
    "--warm-up",
    type=click.IntRange(min=0),
    metavar="MINUTES",
    show_default="half the trace, at most a week",
    help="Run but do not score the first minutes.",
)
@click.option(
    "--policy", "own", multiple=True, metavar="MODULE:CLASS", help="Also run your own policy, which takes `target`."
)
@study_options
def replay(
    study: Study, as_json: bool, report: Path | None, target: float | None, warm_up: int | None, own: tuple[str, ...]
) -> None:
    """Show what each policy would have cost on recorded traffic.

    TRACE is a file of requests over time, or - for standard input. Without it or --endpoint, the traffic is synthetic.
    Each policy runs at its cheapest target that keeps the goal, unless you give --target.
    """
    from steadyserve_cli.replay.comparison import first_scored_minute, replay_to_json, run_contenders, verdict
    from steadyserve_cli.replay.own_policy import own_policy
    from steadyserve_cli.replay.report import PEERS_CAVEAT
    from steadyserve_cli.terminal import study_view

    if len(study.scenarios) > 1:
        raise click.UsageError("give one --loadtest; `steadyserve tune` compares several")
    first_scored = first_scored_minute(study.scenarios[0].trace, warm_up)
    policies = {path: own_policy(path) for path in own}
    with study_view.progress_bar("Replaying", keep=False) as advance:
        findings = run_contenders(study, first_scored, target, policies, advance)
    if as_json:
        echo_json(replay_to_json(findings))
    else:
        study_view.echo_findings(findings)
        click.echo(f"Note: {PEERS_CAVEAT}\n\n{verdict(findings)}")
    study_view.save_report(findings, report)


@click.command()
@study_options
def tune(study: Study, as_json: bool, report: Path | None) -> None:
    """Find the cheapest instance type, policy and settings for recorded traffic.

    It chooses settings on the first two thirds of TRACE, checks them on the last third, and prints a month's cost and
    the Python that deploys the winner. Give one --loadtest for each instance type to choose from.

    \b
    steadyserve tune traffic.csv --loadtest c5.json --loadtest c7i.json --report advice.html
    steadyserve tune --endpoint ranker --latency 300ms
    """
    from steadyserve_cli.replay import tuning
    from steadyserve_cli.terminal import study_view

    with study_view.progress_bar("Tuning", keep=True) as advance:
        findings = tuning.tune(study, advance)
    if as_json:
        echo_json(tuning.tuning_to_json(findings))
    else:
        study_view.echo_findings(findings)
        study_view.echo_recommendation(findings)
    study_view.save_report(findings, report)


@click.command()
@click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE.html", help="Also write a page."
)
def demo(report: Path | None) -> None:
    """Simulate LatencyGoal beside AWS's recipe, with no account."""
    from steadyserve_cli.replay import demo
    from steadyserve_cli.replay.report import check_report_path
    from steadyserve_cli.terminal import study_view

    with one_line_errors():
        if report:
            check_report_path(report)
        findings = demo.demo()
        study_view.echo_findings(findings)
        study_view.echo_recommendation(findings)
        study_view.save_report(findings, report)
