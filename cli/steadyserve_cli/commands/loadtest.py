"""`steadyserve loadtest`"""

from __future__ import annotations

import itertools
import os
import re
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steadyserve_cli.aws_options import aws_options
from steadyserve_cli.terminal.lines import confirm, echo_json, echo_labelled
from steadyserve_cli.terminal.options import PERCENT_ON_TIME, POSITIVE, Finite, Latency, duration_option
from steadyserve_cli.words import option

if TYPE_CHECKING:
    from boto3 import Session

    from steadyserve_cli.loadtest.measurements import LoadTest, Subject
    from steadyserve_cli.loadtest.search import Plan
    from steadyserve_cli.loadtest.targets import Target
    from steadyserve_cli.simulation.goal import Goal

_INVOKE_PARAMETERS = {
    "target_model": "TargetModel",
    "container": "TargetContainerHostname",
    "custom_attributes": "CustomAttributes",
}
_ONLY_FOR_ENDPOINTS = ("variant", "component", *_INVOKE_PARAMETERS)
_ONLY_FOR_URLS = ("header", "deployment")


@click.command("loadtest")
@click.argument("words", nargs=-1, metavar="[ENDPOINT] PAYLOAD")
@click.option("--latency", type=Latency(), required=True, help="The goal, such as 300ms.")
@click.option("--percent", type=PERCENT_ON_TIME, default=99, show_default=True, help="Of requests that must meet it.")
@click.option("--stream", is_flag=True, help="Time each answer to its first chunk.")
@click.option("--url", metavar="URL", help="POST here, instead of to a SageMaker endpoint.")
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="With --url.")
@click.option("--deployment", metavar="[NAMESPACE/]NAME", help="With --url: count and watch its pods, with kubectl.")
@click.option("--replicas", type=click.IntRange(min=1), help="How many share the load, where that cannot be seen.")
@click.option("--variant", metavar="NAME", help="Needed if the endpoint has several.")
@click.option("--component", metavar="NAME", help="One inference component.")
@click.option("--target-model", metavar="PATH", help="A multi-model endpoint's artifact.")
@click.option("--container", metavar="HOSTNAME", help="One container of several.")
@click.option("--custom-attributes", metavar="TEXT", help="Handed to the container.")
@click.option("--content-type", metavar="TYPE", help="Send the bytes unchecked, as this type.")
@click.option("--accept", metavar="TYPE", help="The type to answer in.")
@click.option("--each-line", is_flag=True, help="Each line of PAYLOAD is one request, as in a .jsonl file.")
@click.option("--arrivals", type=click.Choice(["even", "random"]), default="even", show_default=True, help="Spacing.")
@click.option("--start-rate", type=POSITIVE, help="Requests a second in the first step. By default, a gentle rate.")
@click.option("--max-rate", type=Finite(0.001, 1e5), default=1000, show_default=True, help="Requests a second.")
@duration_option("--step", "step_s", None, "How long each rate is held. By default 10 goals, and at least 15s.")
@duration_option("--max-time", "max_time_s", None, "For the whole test. By default 24 steps.")
@click.option("--price", type=Finite(min=0), help="US dollars for one replica and hour. By default, AWS's list price.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="By default loadtest-NAME.json.")
@click.option("--dry-run", is_flag=True, help="Only show what would be sent.")
@click.option("-y", "--yes", is_flag=True, help="Start without asking.")
@aws_options
def command(session: Session, as_json: bool, words: tuple[str, ...], **options: Any) -> None:
    """Measure how many requests one replica carries within a latency goal.

    It raises the load in steps until the goal breaks, and writes a file for `steadyserve tune`. PAYLOAD is JSON, a
    file, or for varied requests a .jsonl file or a folder.

    \b
    steadyserve loadtest ranker requests.jsonl --latency 300ms
    steadyserve loadtest --url http://localhost:8501/v1/models/m:predict request.json --latency 300ms
    """
    from dataclasses import replace

    from steadyserve_cli.loadtest.measurements import Ending, write_loadtest
    from steadyserve_cli.loadtest.search import Search
    from steadyserve_cli.payloads import read_payloads
    from steadyserve_cli.simulation.goal import Goal
    from steadyserve_cli.terminal import loadtest_view as view

    _check_usage(words, options)
    plan = _plan(Goal(options["latency"], options["percent"], options["stream"]), options)
    payloads = read_payloads(words[-1], options["content_type"], each_line=options["each_line"])
    target = _target(session, words[0], options)
    output = _output_path(options["output"], target.subject, words[-1])
    if (price := options["price"]) is None:
        price = _list_price(session, target.subject)
    target.subject = replace(target.subject, price=price)
    view.echo_plan(target, payloads, plan)
    if options["dry_run"]:
        if as_json:
            echo_json({"dry_run": True, "subject": target.subject, "plan": plan, "payloads": len(payloads)})
        click.echo("This was a dry run, so nothing was sent.", err=True)
        return
    if not options["yes"]:
        confirm("Send this load?", "nothing was sent")

    table = view.StepTable(err=as_json)

    def keep_step(so_far: LoadTest) -> None:
        """The file comes first, since the terminal may be gone, and the process may not live to the end."""
        write_loadtest(so_far, output)
        table.finished(so_far.steps[-1])

    search = Search(target, payloads, plan, table.sent, keep_step)
    with _stopping_on_signals(search.interrupt) as signals:
        test = search.run()
        if test.steps:
            write_loadtest(test, output)
    table.clear()
    if as_json:
        echo_json(test.to_json() | view.advice(test))
    else:
        view.echo_result(test)
    if test.steps:
        tune = f"steadyserve tune TRACE --loadtest {shlex.quote(str(output))}"
        next_step = f" `{tune}` tries these lines on your traffic." if test.per_minute else ""
        click.echo(f"Wrote {click.format_filename(output)}.{next_step}", err=True)
    if reason := view.why_it_stopped(test):
        echo_labelled("", reason, err=True)
        if test.ending is Ending.INTERRUPTED:
            raise click.exceptions.Exit(128 + next(iter(signals), signal.SIGINT))
        if test.per_minute is None or test.ending not in (Ending.MAX_RATE, Ending.MAX_TIME):
            raise click.exceptions.Exit(1)


@contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Yield the signals that came. One that is ignored, as under `nohup`, stays so."""
    came: list[int] = []

    def handle(number: int, frame: object) -> None:
        came.append(number)
        stop()

    with ExitStack() as restoring:
        for number in signal.Signals:
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
                restoring.callback(signal.signal, number, signal.signal(number, handle))
        yield came


def _check_usage(words: tuple[str, ...], options: dict[str, Any]) -> None:
    by_url = options["url"] is not None
    if len(words) != (1 if by_url else 2):
        raise click.UsageError("give ENDPOINT and PAYLOAD, or --url and PAYLOAD")
    if not by_url and "://" in words[0]:
        raise click.UsageError(f"{words[0]} is an address, not an endpoint's name; put --url before it")
    for name in _ONLY_FOR_ENDPOINTS if by_url else _ONLY_FOR_URLS:
        if options[name]:
            raise click.UsageError(f"{option(name)} {'has no use with' if by_url else 'needs'} --url; leave it out")
    if words[-1] == "-" and not (options["yes"] or options["dry_run"]):
        raise click.UsageError("with the payload on standard input there is nobody to ask; add --yes")
    if words[-1].startswith("s3://"):
        raise click.UsageError(f"PAYLOAD is {words[-1]}; download it, and give the file")


def _plan(goal: Goal, options: dict[str, Any]) -> Plan:
    from steadyserve_cli.loadtest.search import Plan
    from steadyserve_control.spec.checks import check_number, check_order

    step_s = max(15, 10 * goal.seconds) if options["step_s"] is None else options["step_s"]
    max_time_s = 24 * step_s if options["max_time_s"] is None else options["max_time_s"]
    check_number("--step", step_s, above=0, at_most=3600)
    if max_time_s <= step_s:
        raise ValueError(f"--max-time ({max_time_s:g} s) holds no step of {step_s:g} s; raise it, or lower --step")
    check_order("--start-rate", options["start_rate"] or 0, "--max-rate", options["max_rate"])
    return Plan(goal, options["arrivals"], options["start_rate"], options["max_rate"], step_s, max_time_s)


def _target(session: Session, endpoint: str, options: dict[str, Any]) -> Target:
    from steadyserve_cli.loadtest.sagemaker import find_target
    from steadyserve_cli.loadtest.targets import url_target

    if options["url"] is not None:
        headers = {"accept": options["accept"]} if options["accept"] else {}
        for header in options["header"]:
            if not (match := re.fullmatch(r"([\w-]+):[ \t]*([ -~]*)", header, re.ASCII)):
                raise click.UsageError("a --header is not a name, a colon and a value, such as 'X-Team: search'")
            headers[match[1].lower()] = match[2]
        return url_target(options["url"], headers, options["deployment"], options["replicas"])
    parameters = {parameter: options[name] for name, parameter in (_INVOKE_PARAMETERS | {"accept": "Accept"}).items()}
    chosen = {name: options[name] for name in ("variant", "component", "replicas", "stream")}
    return find_target(session, endpoint, options=parameters, **chosen)


def _list_price(session: Session, subject: Subject) -> float | None:
    """The measurement is worth having without a price."""
    from steadyserve_cli.prices import hourly_price

    try:
        if subject.instance_type and subject.region:
            return hourly_price(session, subject.instance_type, subject.region)
        reason = "what one replica costs is unknown; pass --price to see the cost of a million requests"
    except ValueError as error:
        reason = str(error)
    click.echo(f"Note: {reason}.", err=True)
    return None


def _output_path(given: Path | None, subject: Subject, payload: str) -> Path:
    """Refuse now what could not be written afterwards. A name of our own choosing never replaces a file."""
    name = re.sub(r"[^\w.]+", "-", f"{subject.name.partition('://')[2] or subject.name} {subject.instance_type or ''}")
    stem = f"loadtest-{name.strip('-')[:120]}"
    unused = (Path(f"{stem}{f'-{number}' * (number > 1)}.json") for number in itertools.count(1))
    path = given or next(path for path in unused if not path.exists())
    if not os.access(path if path.exists() else path.parent, os.W_OK) or not path.parent.is_dir():
        raise ValueError(f"{path} cannot be written; create its folder, or choose another --output")
    if path.exists() and os.path.exists(payload) and path.samefile(payload):  # noqa: PTH110
        raise ValueError(f"--output is the payload's own file, {path}; choose another")
    return path
