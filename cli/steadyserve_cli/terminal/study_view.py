"""Findings and progress, on the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from steadyserve_cli.replay.findings import Findings, has_star
from steadyserve_cli.replay.report import write_report
from steadyserve_cli.terminal.lines import echo_labelled, echo_table


@contextmanager
def progress_bar(description: str, *, keep: bool) -> Iterator[Callable[[int], None]]:
    """Show a bar on standard error, and yield what advances it, given the total. ``keep`` leaves it in logs too."""
    console = Console(stderr=True)
    with Progress(console=console, transient=not keep, disable=not keep and not console.is_terminal) as progress:
        task = progress.add_task(description, total=None)
        yield lambda total: progress.update(task, total=total, advance=1)


def echo_findings(findings: Findings) -> None:
    """Print what was run, the table and the notes."""
    for line in findings.terms():
        echo_labelled("", line)
    table = findings.table()
    echo_table(table)
    if has_star(table):
        click.echo("* Over the budget.")
    click.echo()
    for note in findings.notes():
        echo_labelled("Note: ", note)


def echo_recommendation(findings: Findings) -> None:
    """Print the headlines, and last the lines to deploy."""
    headlines = findings.headlines()
    width = max(len(each.label) for each in headlines) + 2
    click.echo()
    for label, figure, detail in headlines:
        echo_labelled(f"{label}:".ljust(width), f"{figure}. {detail}")
    if findings.recommended and findings.recommended.code:
        click.echo(f"\nTo deploy it on {findings.scenario.platform.title}:\n")
        click.echo("\n".join(findings.recommended.code))


def save_report(findings: Findings, path: Path | None) -> None:
    if path:
        write_report(findings, path)
        click.echo(f"Wrote {click.format_filename(path)}", err=True)
