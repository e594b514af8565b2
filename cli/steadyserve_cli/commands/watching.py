"""The commands that only look at an endpoint: `status`, `history` and `wait`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from steadyserve_cli.aws_options import aws_options
from steadyserve_cli.terminal.lines import ProgressLines, echo_json
from steadyserve_cli.terminal.options import duration_option, part_options, seconds, zone_option

if TYPE_CHECKING:
    from boto3 import Session


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> object:
    from steadyserve_cli.operate.timeline.window import read_clock

    try:
        return read_clock(text) if text and (":" in text or "-" in text) else seconds(context, parameter, text)
    except (ValueError, click.BadParameter):
        raise click.BadParameter(f"{text!r} is not a time; give one such as 90m, 03:00 or 2027-01-10T03:00") from None


@click.command()
@click.argument("endpoint", required=False)
@click.option("--variant", metavar="NAME", help="One variant.")
@click.option("--component", metavar="NAME", help="One inference component.")
@click.option("--activities", default=5, metavar="COUNT", show_default=True, help="Recent scalings to show.")
@click.option("--check", is_flag=True, help="Exit with 1 on an error, or if anything was unreadable.")
@aws_options
def status(session: Session, as_json: bool, endpoint: str | None, check: bool, **options: Any) -> None:
    """Show an endpoint's capacity and scaling, and what cannot work.

    Without ENDPOINT, list the region's endpoints.
    """
    from steadyserve_cli import operate
    from steadyserve_cli.terminal.status_view import show_endpoints, show_status

    if endpoint is None:
        if check or options["variant"] or options["component"]:
            raise click.UsageError("--check, --variant and --component need an ENDPOINT")
        summaries = operate.list_endpoints(session)
        if as_json:
            echo_json(summaries)
        else:
            show_endpoints(summaries, session.region_name)
        return
    status = operate.status(session, endpoint, **options)
    if as_json:
        echo_json(status)
    else:
        show_status(status, session.region_name, click.get_current_context().params["profile"])
    if check and (status.unread or any(finding.severity == "error" for finding in status.findings)):
        raise click.exceptions.Exit(1)


@click.command()
@part_options
@click.option("--since", metavar="TIME", callback=_moment, help="90m, 03:00 or 2027-01-10T03:00. By default 24h.")
@click.option("--until", metavar="TIME", callback=_moment, help="Likewise. By default now.")
@zone_option("this machine's", "Of those times and of the timeline, such as Europe/Paris.")
@click.option("--all", "everything", is_flag=True, help="A line for every tick, and every change of an alarm.")
@click.option("--no-pager", is_flag=True, help="Print it all at once, even on a terminal.")
@aws_options
def history(session: Session, as_json: bool, endpoint: str, no_pager: bool, **options: Any) -> None:
    """Show what happened: decisions, scalings, alarms and failures.

    It is one timeline, under a plot of the load against the capacity.
    """
    from steadyserve_cli import operate
    from steadyserve_cli.terminal.history_view import show_history

    history = operate.history(session, endpoint, **options)
    if as_json:
        echo_json(history)
    else:
        show_history(history, may_page=not no_pager, zone=options["timezone"])


@click.command()
@click.argument("endpoint")
@click.option("--component", metavar="NAME", help="Wait for this inference component only.")
@click.option("--config", metavar="NAME", help="The endpoint config that must be live in the end.")
@click.option("--ignore-past-failure", is_flag=True, help="Accept an update that was rolled back before the wait.")
@duration_option("--timeout", "timeout_s", "1h", "When to give up.")
@duration_option("--interval", "interval_s", "10s", "The time between looks.")
@aws_options
def wait(session: Session, as_json: bool, endpoint: str, **options: Any) -> None:
    """Wait until an endpoint settles, and fail if it rolled back.

    It exits with 1 and the reason if the endpoint or a component has failed, if its last update was rolled back,
    or if the time runs out.
    """
    from steadyserve_cli import operate

    try:
        settled = operate.wait(session, endpoint, progress=ProgressLines(), **options)
    except (operate.EndpointError, TimeoutError) as error:
        if as_json:
            echo_json({"outcome": "timeout" if isinstance(error, TimeoutError) else "failed", "reason": str(error)})
        raise
    if as_json:
        echo_json({"outcome": "settled", "endpoint": settled})
    else:
        counts = [f"{part.name} has {part.count(part.current)}" for part in settled.parts if part.current is not None]
        click.echo(", ".join([f"{settled.name} is InService", *counts]) + ".")
