"""The commands on a training pipeline: `train` and `rollback`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from steadyserve_cli.aws_options import aws_options
from steadyserve_cli.terminal.lines import echo_json

if TYPE_CHECKING:
    from boto3 import Session

    from steadyserve_cli.training.runs import Outcome

_INTERRUPTED = 130


def _json_object(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise click.BadParameter(f"""{text!r} is no JSON object; write it like '{{"epochs": 5}}'""")
    return value


@click.command()
@click.argument("name", metavar="[PIPELINE]", required=False)
@click.option("--no-wait", is_flag=True, help="Return at once. With --attach, say how the run stands.")
@click.option("--attach", metavar="[RUN]", is_flag=False, flag_value="", help="Follow a run; by default the newest.")
@click.option("--input", "run_input", metavar="JSON", callback=_json_object, help="For the pipeline's JsonPath values.")
@aws_options
def train(
    name: str | None,
    no_wait: bool,
    attach: str | None,
    run_input: dict[str, Any] | None,
    session: Session,
    as_json: bool,
) -> None:
    """Start a training run, and follow its steps and logs.

    PIPELINE may be left out if there is only one. The exit status is 1 if the run fails or is gated.
    """
    from steadyserve_cli.training.pipelines import find_pipeline
    from steadyserve_cli.training.runs import Outcome, follow, outcome_of

    if attach is not None and run_input is not None:
        raise click.UsageError("--input is for a new run, and --attach follows one that has started")
    pipeline = find_pipeline(session, name)
    run = pipeline.start(run_input or {}) if attach is None else pipeline.find_run(attach)
    if no_wait:
        outcome = Outcome(pipeline.name, run, "RUNNING") if attach is None else outcome_of(pipeline, run)
    else:
        click.echo(f"Run {run} of {pipeline.name}", err=as_json)
        try:
            outcome = follow(pipeline, run, lambda line: click.echo(line, err=as_json))
        except KeyboardInterrupt:
            click.echo(f"\n{_still_running(pipeline.name, run)}", err=True)
            raise SystemExit(_INTERRUPTED) from None
        except Exception as error:  # Such as credentials that expire during a long run.
            error.add_note(_still_running(pipeline.name, run))
            raise
    if as_json:
        echo_json(outcome)
    if outcome.status not in ("RUNNING", "SUCCEEDED"):
        ending = outcome.status.lower().replace("_", " ")
        raise click.ClickException(f"run {run} {ending}{': ' if outcome.reason else ''}{outcome.reason or ''}")
    if not as_json:
        click.echo(_summary(outcome))


def _still_running(pipeline: str, run: str) -> str:
    return f"The run goes on. Follow it with: steadyserve train {pipeline} --attach {run}"


def _summary(outcome: Outcome) -> str:
    if outcome.status == "RUNNING":
        return _still_running(outcome.pipeline, outcome.run)
    metrics = "".join(f"{name} = {value:g}\n" for name, value in outcome.metrics.items())
    if outcome.current:
        return f"{metrics}Published {outcome.artifact}\nThe next `cdk deploy` serves it."
    return (
        f"{metrics}Kept {outcome.artifact}, but a later run or rollback is current.\n"
        f"To use it anyway: steadyserve rollback {outcome.pipeline} --to {outcome.run}"
    )


@click.command()
@click.argument("name", metavar="[PIPELINE]", required=False)
@click.option("--to", metavar="RUN", help="A run or a job. By default, the model that the current one replaced.")
@click.option("--list", "only_list", is_flag=True, help="Show what has been published, and change nothing.")
@aws_options
def rollback(name: str | None, to: str | None, only_list: bool, session: Session, as_json: bool) -> None:
    """Make an earlier trained model the current one.

    The next `cdk deploy` serves it. Runs that start afterwards replace it as usual.
    """
    from steadyserve_cli.training.pipelines import find_pipeline

    if only_list and to is not None:
        raise click.UsageError("--list changes nothing, so it takes no --to")
    pipeline = find_pipeline(session, name)
    result = pipeline.call("list") if only_list else pipeline.call("restore", to=to)
    if as_json:
        echo_json(result)
    elif only_list:
        click.echo(_history(result["releases"]))
    else:
        click.echo(f"Published {result['artifact']} again, from run {result['run']}\nThe next `cdk deploy` serves it.")


def _history(releases: list[dict[str, Any]]) -> str:
    lines = []
    for release in releases:
        notes = [f"{name}={value:g}" for name, value in release["metrics"].items()]
        notes += ["(rollback)"] * release["restored"] + ["(current)"] * (release is releases[-1])
        lines.append("  ".join([f"{release['time'][:19]}Z", release["run"], *notes]))
    return "\n".join(lines) or "No run has published a model yet."
