"""An account's costs and savings as text."""

import click

from steadyserve_cli.cost.survey import Survey
from steadyserve_cli.terminal.lines import echo_labelled, echo_table


def show_survey(survey: Survey) -> None:
    if survey.endpoints:
        echo_table(survey.table(), left=4)
    for endpoint in survey.endpoints:
        click.echo()
        echo_labelled("", endpoint.heading, colour="yellow")
        for finding in endpoint.findings:
            echo_labelled("  ", finding.sentence)
            for line in finding.fix:
                click.echo(f"    {line}".rstrip())
        for note in endpoint.notes:
            echo_labelled("  Note: ", note)
    click.echo()
    for note in survey.notes:
        echo_labelled("Note: ", note)
    for label, figure, detail in survey.headlines():
        echo_labelled(f"{label}: ", f"{figure}. {detail}")
