"""`steadyserve cost`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steadyserve_cli.aws_options import one_line_errors, open_session
from steadyserve_cli.terminal.lines import echo_json, echo_labelled, echo_table
from steadyserve_cli.terminal.options import PERCENT_ON_TIME, Finite, Latency, named_values

if TYPE_CHECKING:
    from boto3 import Session

    from steadyserve_cli.prices import Prices

_FILE, _FOLDER = click.Path(dir_okay=False, path_type=Path), click.Path(file_okay=False, path_type=Path)


def _limit(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[float, bool] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)(%?)", text.strip())):
        raise click.BadParameter(f"{text!r} is not a limit; give US dollars a month, such as 500, or a share, as 10%")
    return float(match[1]), bool(match[2])


@click.command()
@click.option("--latency", type=Latency(), show_default="each endpoint's own", help="The goal, such as 300ms.")
@click.option("--percent", type=PERCENT_ON_TIME, show_default="99", help="Of the requests that must meet --latency.")
@click.option("--days", type=Finite(0, 14.9, min_open=True), show_default="14", help="Of each endpoint's history.")
@click.option("--min", "minimum", type=click.IntRange(min=1), show_default="2", help="The fewest replicas to advise.")
@click.option("--report", type=_FILE, metavar="FILE.html", help="Also write a page with plots.")
@click.option("--app", type=_FOLDER, metavar="CDK_OUT", help="Price this synthesized app, instead of the account.")
@click.option("--against", type=_FOLDER, metavar="CDK_OUT", help="With --app: show the change from this one.")
@click.option("--max-increase", metavar="USD|PERCENT%", callback=_limit, help="Exit with 1 if a month rises by more.")
@click.option("--parameter", multiple=True, metavar="NAME=VALUE", callback=named_values, help="Of the app's templates.")
@click.option("--markdown", is_flag=True, help="With --app: print Markdown, for a pull request.")
@click.option("--prices", "file", type=_FILE, metavar="FILE", help="JSON of US dollars an hour by instance type.")
@click.option("--save-prices", type=_FILE, metavar="FILE", help="Write the list prices that were used, for --prices.")
@click.option("--profile", metavar="NAME", help="An AWS profile.")
@click.option("--region", "regions", multiple=True, metavar="NAME", help="Once for each. By default AWS_REGION.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def cost(profile: str | None, regions: tuple[str, ...], file: Path | None, **options: Any) -> None:
    """Show what the account's endpoints cost and could save, or what an app would cost.

    It only reads.

    \b
    steadyserve cost --region us-east-1 --region eu-west-1 --report cost.html
    steadyserve cost --app cdk.out --against main.out --prices prices.json --max-increase 500
    """
    from steadyserve_cli.prices import Prices

    has = {name for name, value in options.items() if value}
    faults = {
        "--against, --parameter and --markdown need --app": "app" not in has
        and has & {"against", "parameter", "markdown"},
        "--latency, --percent, --days, --min and --report are for an account, so leave out --app": "app" in has
        and has & {"latency", "percent", "days", "minimum", "report"},
        "--percent needs --latency": "percent" in has and "latency" not in has,
        "--max-increase needs --against": "max_increase" in has and "against" not in has,
        "give either --json or --markdown, not both": {"as_json", "markdown"} <= has,
        "--save-prices saves AWS's list, so leave out --prices": file and "save_prices" in has,
        "with --app, give one --region, for the stacks that name none": "app" in has and len(regions) > 1,
    }
    if fault := next((message for message, holds in faults.items() if holds), None):
        raise click.UsageError(fault)
    with one_line_errors():
        session = open_session(profile, next(iter(regions), None))
        prices = Prices(session, file)
        objection = None
        if "app" in has:
            objection = _price_app(session, prices, options)
        else:
            _price_account(session, regions, prices, options)
        if options["save_prices"]:
            prices.save(options["save_prices"])
    if objection:
        raise click.ClickException(objection)


def _price_app(session: Session, prices: Prices, options: dict[str, Any]) -> str | None:
    """Print the bill, and return why it fails the limit, if it does."""
    from steadyserve_cli.cost.app import read_bills
    from steadyserve_cli.cost.change import Comparison, Limit

    apps, limit = [options["app"], *filter(None, [options["against"]])], options["max_increase"]
    bill, *before = read_bills(session, apps, prices, options["parameter"])
    comparison = Comparison(bill, next(iter(before), None), prices, limit and Limit(*limit))
    if options["as_json"]:
        echo_json(comparison.to_json())
    elif options["markdown"]:
        click.echo(comparison.to_markdown())
    else:
        echo_table(comparison.table(), left=2)
        click.echo()
        for note in comparison.notes():
            echo_labelled("", note)
    return comparison.objection


def _price_account(session: Session, regions: tuple[str, ...], prices: Prices, options: dict[str, Any]) -> None:
    from steadyserve_cli.cost.account import Scan
    from steadyserve_cli.cost.page import write_survey
    from steadyserve_cli.cost.usage import Terms
    from steadyserve_cli.replay.report import check_report_path
    from steadyserve_cli.simulation.goal import Goal
    from steadyserve_cli.terminal.cost_view import show_survey
    from steadyserve_cli.terminal.study_view import progress_bar

    if report := options["report"]:
        check_report_path(report)
    goal = options["latency"] and Goal(options["latency"], options["percent"] or Goal.percent)
    scan = Scan(session, regions, prices, Terms(options["days"] or 14, goal, options["minimum"], plots=bool(report)))
    echo_labelled("", scan.own_cost(), err=True)
    with progress_bar("Reading", keep=bool(scan.listed)) as advance:
        survey = scan.run(advance)
    if options["as_json"]:
        echo_json(survey.to_json())
    else:
        show_survey(survey)
    if report:
        write_survey(survey, report)
        click.echo(f"Wrote {click.format_filename(report)}", err=True)
