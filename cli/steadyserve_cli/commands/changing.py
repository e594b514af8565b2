"""The commands that plan a change to an endpoint's scaling, show it, ask, and make it."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from steadyserve_cli.aws_options import aws_options
from steadyserve_cli.terminal.options import duration_option, named_values, part_options
from steadyserve_cli.words import option
from steadyserve_control.spec.signals import PERCENT, SIGNALS

if TYPE_CHECKING:
    from boto3 import Session

    from steadyserve_cli.operate import Change


def _planned(plan: Callable[..., Change]) -> Callable[..., None]:
    """Make a command of a function that only plans a change."""

    @click.option("--dry-run", is_flag=True, help="Only show the change.")
    @click.option("-y", "--yes", is_flag=True, help="Make the change without asking.")
    @aws_options
    @functools.wraps(plan)
    def command(as_json: bool, dry_run: bool, yes: bool, **options: Any) -> None:
        from steadyserve_cli.terminal.change_view import carry_out

        carry_out(plan(**options), dry_run=dry_run, yes=yes, as_json=as_json)

    return command


_controller_only = click.option("--controller-only", is_flag=True, help="Leave target tracking as it is.")


def _signal_options(function: Callable[..., None]) -> Callable[..., None]:
    for name, signal in reversed(SIGNALS.items()):
        if signal.tracks:
            metavar, whose = ("PERCENT", "of a whole") if signal.unit == PERCENT else ("COUNT", "for each")
            words = f"{signal.unit.capitalize()} {whose} instance or copy."
            function = click.option(option(name), type=float, metavar=metavar, help=words)(function)
    return function


@click.command()
@part_options
@click.option("--min", "min_capacity", type=int, metavar="COUNT", help="The lower bound. A new target gets 1.")
@click.option("--max", "max_capacity", type=int, metavar="COUNT", help="The upper bound. A new target needs it.")
@_signal_options
@duration_option("--scale-out-cooldown", "scale_out_cooldown_s", None, "A new policy gets 10s.")
@duration_option("--scale-in-cooldown", "scale_in_cooldown_s", None, "A new policy gets 100s.")
@click.option("--vcpus", type=int, metavar="COUNT", help="Of one instance, if its type is unknown.")
@click.option("--gpus", type=int, metavar="COUNT", help="Of one instance, if its type is unknown.")
@click.option("--delete-policy", "delete_policies", multiple=True, metavar="NAME", help="Or a metric, such as cpu.")
@click.option("--delete-all-policies", is_flag=True, help="But for the metrics that are given.")
@click.option("--deregister", is_flag=True, help="Remove the target, policies and schedules.")
@click.option("--restore", metavar="JSON|FILE", help="Put back what `reset` or `scale` removed.")
@click.option("--restore-last", is_flag=True, help="The same, from the copy that the account keeps.")
@_planned
def scale(session: Session, endpoint: str, restore: str | None, restore_last: bool, **options: Any) -> Change:
    """Set up, change or remove target tracking.

    What you do not give stays as it is, and a second run changes nothing.

    \b
    steadyserve scale ranker --min 2 --max 20 --invocations 600 --cpu 70
    steadyserve scale ranker --delete-policy cpu
    """
    from steadyserve_cli import operate
    from steadyserve_cli.payloads import read_json

    if restore is None and not restore_last:
        targets = {name: options.pop(name) for name in SIGNALS if name in options}
        return operate.scale(session, endpoint, targets=targets, dry_run=True, **options)
    if (restore is not None and restore_last) or any(
        value is not None and value is not False and value != () for value in options.values()
    ):
        raise click.UsageError("--restore and --restore-last each put back a whole set-up; give one, and no settings")
    return operate.restore(session, endpoint, "last" if restore is None else read_json(restore), dry_run=True)


@click.command()
@part_options
@click.option("--scale-in-only", is_flag=True, help="Tracking: still scale out, and run schedules.")
@_controller_only
@_planned
def pause(session: Session, endpoint: str, **options: Any) -> Change:
    """Stop an endpoint's autoscaling, and keep its settings.

    It pauses policies, schedules and the controller, on every variant and component unless you name one.
    """
    from steadyserve_cli import operate

    return operate.pause(session, endpoint, dry_run=True, **options)


@click.command()
@part_options
@_controller_only
@_planned
def resume(session: Session, endpoint: str, **options: Any) -> Change:
    """Let a paused endpoint scale again.

    It resumes policies, schedules and the controller, on every variant and component unless you name one.
    """
    from steadyserve_cli import operate

    return operate.resume(session, endpoint, dry_run=True, **options)


def _settings(context: click.Context, argument: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, text in named_values(context, argument, pairs).items():
        try:
            values[name] = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            values[name] = text
    return values


@click.command()
@part_options
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...", callback=_settings)
@click.option("--unset", multiple=True, metavar="NAME", help="Controller: go back to the deployed value.")
@_planned
def set_command(session: Session, endpoint: str, **options: Any) -> Change:
    """Change live settings of the controller or of tracking.

    Without a setting, it lists the names that the endpoint has.

    \b
    steadyserve set ranker max_capacity=30 target=5
    steadyserve set ranker --unset target
    """
    from steadyserve_cli import operate

    return operate.set_settings(session, endpoint, dry_run=True, **options)


@click.command()
@part_options
@click.option("--count", type=int, metavar="COUNT", help="Instances or copies. By default the initial count.")
@duration_option("--timeout", "timeout_s", "1h", "When to stop waiting.")
@_planned
def reset(session: Session, endpoint: str, **options: Any) -> Change:
    """Remove the autoscaling, return to a fixed count, and wait.

    It covers every variant and component unless you name one, and prints the command that puts the autoscaling back.
    """
    from steadyserve_cli import operate

    return operate.reset(session, endpoint, dry_run=True, **options)
