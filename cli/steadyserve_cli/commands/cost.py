"""`steadyserve cost`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steadyserve_cli.aws_options import one_line_errors, open_session
from steadyserve_cli.terminal.lines import echo_json, echo_labelled, echo_table
from steadyserve_cli.terminal.options import named_values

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
@click.option("--app", type=_FOLDER, required=True, metavar="CDK_OUT", help="Price this synthesized app.")
@click.option("--against", type=_FOLDER, metavar="CDK_OUT", help="With --app: show the change from this one.")
@click.option("--max-increase", metavar="USD|PERCENT%", callback=_limit, help="Exit with 1 if a month rises by more.")
@click.option("--parameter", multiple=True, metavar="NAME=VALUE", callback=named_values, help="Of the app's templates.")
@click.option("--markdown", is_flag=True, help="With --app: print Markdown, for a pull request.")
@click.option("--prices", "file", type=_FILE, metavar="FILE", help="JSON of US dollars an hour by instance type.")
@click.option("--save-prices", type=_FILE, metavar="FILE", help="Write the list prices that were used, for --prices.")
@click.option("--profile", metavar="NAME", help="An AWS profile.")
@click.option("--region", "regions", multiple=True, metavar="NAME", help="By default AWS_REGION, or the profile's.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def cost(profile: str | None, regions: tuple[str, ...], file: Path | None, **options: Any) -> None:
    """Show what a synthesized app would cost. It only reads.

    \b
    steadyserve cost --app cdk.out --against main.out --prices prices.json --max-increase 500
    """
    from steadyserve_cli.prices import Prices

    has = {name for name, value in options.items() if value}
    faults = {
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
        objection = _price_app(session, prices, options)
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
