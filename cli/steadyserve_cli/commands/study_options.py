"""The options that `replay` and `tune` share: which traffic, and what fleet. Importing this loads only click."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from steadyserve_cli.aws_options import account_options, one_line_errors, open_session
from steadyserve_cli.terminal.options import PERCENT_ON_TIME, POSITIVE, Finite, Latency, pairs, zone_option
from steadyserve_cli.traces.trace import TIME_UNITS, DateOrder, DecimalMark, Duplicates, Gaps, Hints, Unit

if TYPE_CHECKING:
    from steadyserve_cli.replay.study import Study
_FILE = click.Path(dir_okay=False, path_type=Path)
_option = functools.partial(click.option, show_default=True)


# Each is named after the field of `Hints` that it fills.
FILE_OPTIONS = [
    click.option(
        "--column", metavar="NAME", help="The column (or its number from 1), or the metric, that holds the requests."
    ),
    click.option("--time-column", metavar="NAME", help="The column that holds the times."),
    click.option("--time-unit", type=click.Choice(list(TIME_UNITS)), help="Of times that count from the start."),
    click.option("--per-request", is_flag=True, help="Each row is one request."),
    click.option("--unit", type=click.Choice(get_args(Unit)), help="What the values are."),
    click.option("--gaps", type=click.Choice(get_args(Gaps)), help="What a missing bucket held."),
    click.option(
        "--where",
        multiple=True,
        metavar="NAME=VALUE",
        callback=pairs,
        help="Read only the rows or series with this value in this column or label; * stands for any text.",
    ),
    click.option("--add-series", is_flag=True, help="Add up all the series, or all the columns of counts."),
    click.option("--duplicates", type=click.Choice(get_args(Duplicates)), help="For rows with the same time."),
    click.option("--date-order", type=click.Choice(get_args(DateOrder)), help="For dates such as 01/02/2024."),
    click.option(
        "--decimal", type=click.Choice(get_args(DecimalMark)), help="The decimal mark, for numbers such as 1,234."
    ),
    zone_option("UTC", "Of times that name no zone, such as Europe/Paris."),
]
_OPTIONS: list[Callable[..., Any]] = [
    click.argument("trace", required=False, type=click.Path(dir_okay=False, allow_dash=True, path_type=Path)),
    _option("--loadtest", "loadtests", type=_FILE, multiple=True, help="From `steadyserve loadtest`; requests queue."),
    _option("--latency", type=Latency(), show_default="the load test's", help="The goal, such as 300ms."),
    _option("--percent", type=PERCENT_ON_TIME, help="Of the requests that must meet it: 100 less --budget."),
    _option("--stream", is_flag=True, help="With --endpoint: the goal is on the first chunk."),
    _option(
        "--budget",
        type=Finite(0, 100),
        metavar="PERCENT",
        show_default="1, or the load test's",
        help="The share of requests that may be late, or without a goal find no capacity.",
    ),
    _option(
        "--capacity",
        type=POSITIVE,
        show_default="the 99th-percentile minute / 20",
        help="Without a goal: requests that one replica can serve in a minute.",
    ),
    _option(
        "--startup",
        type=click.IntRange(0, 59),
        metavar="MINUTES",
        show_default="5, or the endpoint's",
        help="From ordering a replica until it serves.",
    ),
    _option("--min", "minimum", type=click.IntRange(min=0), default=1, help="The fewest replicas."),
    _option("--max", "maximum", type=click.IntRange(min=1), default=100, help="The most replicas."),
    _option(
        "--price",
        "prices",
        type=Finite(min=0),
        multiple=True,
        show_default="AWS's list price",
        help="US dollars for one replica and hour; once for each load test.",
    ),
    _option("--instance-type", metavar="TYPE", help="Look up this type's price, such as ml.c5.xlarge."),
    _option("--platform", type=click.Choice(["sagemaker", "kubernetes"]), help="Where it will run."),
    _option("--today-replicas", type=click.IntRange(min=1), help="Compare with this fixed fleet."),
    _option("--today-target", type=POSITIVE, help="Compare with tracking this many requests a minute on each replica."),
    _option("--report", type=_FILE, metavar="FILE.html", help="Also write a page with advice and plots."),
    _option("--endpoint", metavar="NAME", help="Read this endpoint's history from CloudWatch, instead of TRACE."),
    _option("--variant", metavar="NAME", help="Needed if the endpoint has several."),
    _option("--component", metavar="NAME", help="One inference component of the endpoint."),
    _option(
        "--days",
        type=Finite(0, 14.9, min_open=True),
        default=14,
        help="Of the endpoint's history; CloudWatch keeps minutes for 15.",
    ),
    account_options,
    *FILE_OPTIONS,
]


def study_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options, and call the function with ``study``, ``report`` and ``as_json``.

    Errors become one line.
    """

    @functools.wraps(function)
    def with_study(**options: Any) -> None:
        with one_line_errors():
            _check_usage(options)
            study = _take_study(options)
            function(study=study, **options)

    command: Callable[..., None] = with_study
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def _check_usage(options: dict[str, Any]) -> None:
    from steadyserve_cli.replay.report import check_report_path
    from steadyserve_control.spec.checks import check_range

    has = {name for name, value in options.items() if value is not None and value is not False and value != ()}
    has_goal = bool(has & {"latency", "loadtests"})
    faults = {
        "give either TRACE or --endpoint, not both": {"trace", "endpoint"} <= has,
        "--variant needs --endpoint": "variant" in has and "endpoint" not in has,
        "--component needs --endpoint": "component" in has and "endpoint" not in has,
        "--latency needs to know how a replica queues; add --loadtest with the file from `steadyserve loadtest`, "
        "or use --endpoint": "latency" in has and not has & {"loadtests", "endpoint"},
        "--capacity has no use with a latency goal, which takes it from the measurements; leave it out": has_goal
        and "capacity" in has,
        "--percent and --stream need --latency or --loadtest": not has_goal and bool(has & {"percent", "stream"}),
        "--percent and --budget say the same; give one": {"percent", "budget"} <= has,
        "give either --today-replicas or --today-target, not both": {"today_replicas", "today_target"} <= has,
        "--instance-type cannot name several load tests; give --price for each": "instance_type" in has
        and len(options["loadtests"]) > 1,
    }
    if fault := next((message for message, holds in faults.items() if holds), None):
        raise click.UsageError(fault)
    check_range("--min", options["minimum"], "--max", options["maximum"])
    if options["report"]:
        check_report_path(options["report"])


def _take_study(options: dict[str, Any]) -> Study:
    """Build the study, and remove the options that went into it."""
    from steadyserve_cli.replay.demo import embedded_study
    from steadyserve_cli.replay.study import Gatherer
    from steadyserve_control.policy import Bounds

    source, take = click.get_current_context().get_parameter_source, options.pop
    is_bare = all(source(name) is click.core.ParameterSource.DEFAULT for name in options.keys() - {"as_json", "report"})
    percent, budget = take("percent"), take("budget")
    budget = budget if percent is None else round(100 - percent, 9)
    options |= {
        "hints": take_hints(options),
        "bounds": Bounds(take("minimum"), take("maximum")),
        "budget": None if budget is None else budget / 100,
        "session": functools.cache(functools.partial(open_session, take("profile"), take("region"))),
    }
    gatherer = Gatherer(**{field.name: take(field.name) for field in fields(Gatherer) if field.init})
    return embedded_study() if is_bare else gatherer.study()


def take_hints(options: dict[str, Any]) -> Hints:
    """Build the hints from a command's options, and remove those that went into them."""
    given = {field.name: options.pop(field.name) for field in fields(Hints)}
    return Hints(**{name: value for name, value in given.items() if value is not None})
