"""`steadyserve invoke`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from steadyserve_cli.aws_options import aws_options
from steadyserve_cli.terminal.lines import ProgressLines, echo_json
from steadyserve_cli.terminal.options import duration_option, part_options

if TYPE_CHECKING:
    from boto3 import Session


@click.command("invoke")
@part_options
@click.argument("payload", default="-")
@click.option("--target-model", metavar="PATH", help="A multi-model endpoint's artifact, such as a.tar.gz.")
@click.option("--container", metavar="HOSTNAME", help="One container of several.")
@click.option("--content-type", metavar="TYPE", help="Send the bytes unchecked, as this type.")
@click.option("--accept", metavar="TYPE", help="The type to answer in.")
@click.option("--custom-attributes", metavar="TEXT", help="Handed to the container.")
@click.option("--stream", is_flag=True, help="Print the answer piece by piece, as the model sends it.")
@click.option("--upload-to", metavar="S3_URI", help="Async: a prefix that the endpoint's role can read.")
@click.option("--no-wait", is_flag=True, help="Async: print where the answer will be, and return.")
@click.option("--async", "asynchronous", is_flag=True, help="Async: needed if you may not describe the endpoint.")
@duration_option("--timeout", "timeout_s", "15m", "For an async answer, or for a model to load or wake.")
@aws_options
def command(
    session: Session,
    as_json: bool,
    endpoint: str,
    payload: str,
    content_type: str | None,
    no_wait: bool,
    stream: bool,
    **options: Any,
) -> None:
    """Send one request to an endpoint, and print the prediction.

    PAYLOAD is JSON, a file or an s3:// object. Without it, standard input is read.

    \b
    steadyserve invoke ranker '{"instances": [1, 2, 5]}'
    steadyserve invoke ranker rows.csv > scores.json
    steadyserve invoke chat request.json --stream
    """
    from steadyserve_cli import operate
    from steadyserve_cli.payloads import read_payload

    if payload.startswith("s3://"):
        options["input_location"] = payload
    else:
        options["payload"], content_type = read_payload(payload, content_type)
    last_piece = b"\n"

    def show(piece: bytes) -> None:
        nonlocal last_piece
        if not as_json:
            last_piece = piece
            click.echo(piece, nl=False)

    options |= {"content_type": content_type, "wait": not no_wait, "stream": show if stream else None}
    try:
        prediction = operate.invoke(session, endpoint, progress=ProgressLines(), **options)
    finally:
        if sys.stdout.isatty() and not last_piece.endswith(b"\n"):
            click.echo()
    if as_json:
        echo_json(prediction.to_json())
    elif stream:
        return
    elif prediction.body is None:
        click.echo(prediction.output_location)
    elif not sys.stdout.isatty():
        click.echo(prediction.body, nl=False)
    elif (text := prediction.text()) is not None:
        click.echo(text.removesuffix("\n"))
    else:
        size = f"{len(prediction.body):,} bytes of {prediction.content_type}"
        click.echo(f"The answer is {size}. To keep it, send the output to a file.", err=True)
