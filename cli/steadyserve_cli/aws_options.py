"""What every command that talks to AWS shares: its options, its session and its one-line errors."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from boto3 import Session

_CONNECT_TIMEOUT_S = 10


def account_options(function: Callable[..., None]) -> Callable[..., None]:
    function = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(function)
    function = click.option("--region", metavar="NAME", help="By default AWS_REGION, or else the profile's.")(function)
    return click.option("--profile", metavar="NAME", help="An AWS profile.")(function)


def aws_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add `--profile`, `--region` and `--json`, and call the function with `session` and `as_json`.

    AWS's errors, `ValueError` and `OSError` (which includes `TimeoutError`) become one line and exit status 1.
    Put this decorator last, just above the function.
    """

    @account_options
    @functools.wraps(function)
    def with_session(*, profile: str | None, region: str | None, **options: Any) -> None:
        with one_line_errors():
            function(session=open_session(profile, region), **options)

    return with_session


def open_session(profile: str | None, region: str | None) -> Session:
    """Return a session. Credentials and the region are not needed until it is used."""
    import boto3
    import botocore.config
    import botocore.session

    core = botocore.session.get_session()
    core.set_default_client_config(botocore.config.Config(connect_timeout=_CONNECT_TIMEOUT_S))
    # The CDK and the AWS CLI prefer AWS_REGION, which boto3 ignores; this must find what they deployed.
    region = region or os.environ.get("AWS_REGION") or None
    return boto3.Session(botocore_session=core, profile_name=profile, region_name=region)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn the failures that a user can cause, or meet, into a message without a traceback."""
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    from steadyserve_cli.errors import explain

    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly when a reader such as `head` has had enough.
    except (Boto3Error, BotoCoreError, ClientError, ValueError, OSError) as error:
        raise click.ClickException(explain(error)) from error
