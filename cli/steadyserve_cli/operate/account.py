"""One account and region, as the operator's commands read it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

from boto3 import Session
from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

from steadyserve_cli.errors import explain
from steadyserve_control.aws.cloudwatch import MetricError

Json = dict[str, Any]

AUTOSCALING = "application-autoscaling"
_SLOW_DOWN = ("Throttl", "TooMany", "RequestLimitExceeded", "SlowDown")


class Account:
    """A session's clients, each made once. `unread` lists the optional reads that AWS refused."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.unread: list[str] = []
        self._clients: dict[str, Any] = {}
        self._regions: dict[str, Account] = {}

    def client(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = self.session.client(service)  # type: ignore[call-overload]
        return self._clients[service]

    def in_region(self, region: str) -> "Account":
        """Return the same account in a region. What it cannot read goes on the same list."""
        if region == self.session.region_name:
            return self
        if region not in self._regions:
            session = SimpleNamespace(region_name=region, client=partial(self.session.client, region_name=region))
            self._regions[region] = Account(cast(Session, session))
            self._regions[region].unread = self.unread
        return self._regions[region]

    def pages(self, service: str, operation: str, **parameters: Any) -> Iterator[Json]:
        yield from self.client(service).get_paginator(operation).paginate(**parameters)

    def every(self, service: str, operation: str, key: str, **parameters: Any) -> list[Json]:
        """Return the items under `key` from every page."""
        return [item for page in self.pages(service, operation, **parameters) for item in page.get(key, [])]

    @contextmanager
    def optional(self, what: str, *, only_if_denied: bool = False) -> Iterator[None]:
        """Carry on without `what` if AWS refuses it. Operators seldom hold every permission."""
        try:
            yield
        except (ClientError, MetricError) as error:
            if only_if_denied and not (isinstance(error, ClientError) and is_denied(error)):
                raise
            self.note_unread(what, error)

    def note_unread(self, what: str, why: Exception | str) -> None:
        note = f"could not read {what}: {why if isinstance(why, str) else explain(why)}"
        if note not in self.unread:
            self.unread.append(note)


@contextmanager
def ignoring(expected: str | Callable[[ClientError], bool]) -> Iterator[None]:
    """Carry on after an error of AWS's with this code, or one that passes this test."""
    try:
        yield
    except ClientError as error:
        if not (expected(error) if callable(expected) else code_of(error) == expected):
            raise


def code_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def is_denied(error: ClientError) -> bool:
    return code_of(error) in ("AccessDenied", "AccessDeniedException", "403")


def may_pass(error: BaseException) -> bool:
    """Tell whether the same call may work a little later: it was throttled, AWS failed, or the connection did."""
    if not isinstance(error, ClientError):
        return isinstance(error, ConnectionError | HTTPClientError)
    return is_throttled(error) or _status(error) >= 500


def is_throttled(error: ClientError) -> bool:
    return _status(error) == 429 or any(word in code_of(error) for word in _SLOW_DOWN)


def _status(error: ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
