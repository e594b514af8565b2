"""Shows a change, asks, and makes it."""

import itertools
import shlex

import click

from steadyserve_cli.operate import Change
from steadyserve_cli.terminal.lines import ProgressLines, confirm, echo_json, echo_labelled


def carry_out(change: Change, *, dry_run: bool, yes: bool, as_json: bool) -> None:
    """With `as_json`, standard output gets one document whatever happens, and the words go to standard error."""
    try:
        if not (as_json and (dry_run or not change.steps)):
            _show(change, err=as_json)
        if not change.steps:
            outcome = f"{change.endpoint} is already as asked, so nothing was changed."
            if not dry_run:
                change.apply()  # An earlier run may have been cut short after its last step.
        elif dry_run:
            outcome = "This was a dry run, so nothing was changed."
        else:
            if not yes:
                confirm("Make this change?")
            if change.removed:  # Before anything goes, so that no interruption can lose it.
                click.echo(f"\nTo put the autoscaling back:\n{_restore_command(change)}\n", err=as_json)
            shown = len(change.warnings)
            try:
                change.apply(ProgressLines())
            finally:
                _warn(change.warnings[shown:])
            outcome = "Done."
    finally:
        if as_json:
            echo_json({"dry_run": dry_run, **change.to_json()})
    if not as_json:
        click.echo(outcome)


def _show(change: Change, *, err: bool) -> None:
    for part, steps in itertools.groupby(enumerate(change.steps, start=1), key=lambda numbered: numbered[1].part):
        click.secho(f"{change.endpoint}, {part}", bold=True, err=err)
        for number, step in steps:
            echo_labelled(f"{number:3}. ", step.description, err=err)
    _warn(change.warnings)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        echo_labelled("Warning: ", warning, colour="yellow", err=True)


def _restore_command(change: Change) -> str:
    given = click.get_current_context().params
    where = [word for name in ("profile", "region") if given.get(name) for word in (f"--{name}", given[name])]
    return f"{change.restore_command()} {shlex.join(where)}".rstrip()
