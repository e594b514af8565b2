"""`steadyserve check`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from steadyserve_cli.aws_options import aws_options
from steadyserve_cli.terminal.lines import echo_json
from steadyserve_cli.terminal.options import named_values

if TYPE_CHECKING:
    from boto3 import Session


@click.command("check")
@click.argument("app", metavar="[CDK_OUT]", default="cdk.out")
@click.option("--stack", "stacks", multiple=True, metavar="PATTERN", help="Only these stacks, such as 'Prod/*'.")
@click.option(
    "--parameter",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=named_values,
    help="As the deploy will get it.",
)
@click.option("--allow", multiple=True, metavar="CODE", help="An error that is meant, such as replaces-endpoint.")
@aws_options
def command(session: Session, as_json: bool, app: str, **options: Any) -> None:
    """Check a synthesized app against the account, before the deploy.

    It looks at quotas, archives, images, live endpoints and their scaling, and changes nothing.
    It exits with 1 on an error, or if anything could not be read.
    """
    from steadyserve_cli import operate
    from steadyserve_cli.terminal.findings_view import show_check

    result = operate.check(session, app, **options)
    if as_json:
        echo_json(result)
    else:
        show_check(result)
    if not result.passed:
        raise click.exceptions.Exit(1)
