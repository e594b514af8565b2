"""`wait`: until an endpoint settles. `InService` alone proves nothing, since it also follows a rollback."""

from collections.abc import Iterator

from boto3 import Session

from steadyserve_cli.errors import explain
from steadyserve_cli.operate.account import Account, may_pass
from steadyserve_cli.operate.endpoints.descriptions import read_endpoint
from steadyserve_cli.operate.model.parts import Endpoint, EndpointError
from steadyserve_cli.operate.model.selection import named_or_all
from steadyserve_cli.operate.model.wording import duration, state_in_words
from steadyserve_cli.operate.polling import Deadline, Progress, silent
from steadyserve_control.spec.checks import check_number
from steadyserve_control.spec.kinds import UPDATING

POLL_S = 10
NO_REASON = "SageMaker gives no reason; look at the rollback alarms and the endpoint's logs"


def wait(
    session: Session,
    endpoint: str,
    *,
    component: str | None = None,
    config: str | None = None,
    ignore_past_failure: bool = False,
    timeout_s: float = 3600,
    interval_s: float = POLL_S,
    progress: Progress = silent,
) -> Endpoint:
    """Return the endpoint once it and its components are in service, at their desired counts.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        component: Wait for this inference component and not for the others.
        config: The endpoint config that must be live in the end.
        ignore_past_failure: Accept an update that had already been rolled back when the wait began.
        timeout_s: When to give up. With 0, it looks once.
        interval_s: The time between looks.
        progress: Gets a line after each look.

    Raises:
        EndpointError: It is missing or has failed, or an update was rolled back. The message has the reason.
        TimeoutError: It has not settled in time.
    """
    check_number("interval_s", interval_s, above=0)
    deadline = Deadline(timeout_s)
    history = None
    for seen in watch(Account(session), endpoint, component, deadline, interval_s, progress):
        history = history or _History(seen, ignore_past_failure)
        history.add(seen)
        if component is not None and seen.status == "InService":
            named_or_all(seen, None, component)
        for part in seen.parts:
            if part.status == "Failed":
                raise EndpointError(f"{part.label} of {seen.name} has failed: {part.failure_reason or NO_REASON}")
        if seen.busy:
            continue
        history.check(seen)
        if config is not None and (seen.config or "").lower() != config.lower():
            raise EndpointError(f"{seen.name} serves the config {seen.config}, not {config}, and no update is running")
        if not any(part.is_short for part in seen.parts):
            break
    return seen


def watch(
    account: Account, name: str, component: str | None, deadline: Deadline, interval_s: float, progress: Progress
) -> Iterator[Endpoint]:
    """Yield the endpoint again and again. It ends only by raising: at the deadline, or if the endpoint has failed."""
    state = "it has not been seen"
    seen = None
    for _ in deadline.attempts(interval_s):
        try:
            seen = read_endpoint(account, name, component)
        except Exception as error:
            if not may_pass(error):
                raise
            if seen is None:
                state = f"it could not be read: {explain(error)}"
            progress(f"trying again: {explain(error)}")
            continue
        state = state_in_words(seen)
        progress(state)
        if seen.status == "Deleting":
            raise EndpointError(f"{seen.name} is being deleted")
        if seen.status not in ("InService", *UPDATING):
            raise EndpointError(f"{seen.name} is {seen.status}: {seen.failure_reason or NO_REASON}")
        yield seen
    raise TimeoutError(f"{name} has not settled after {duration(deadline.timeout_s)} ({state}); AWS carries on")


class _History:
    """What was under way during the wait, to hold against how the endpoint ends up."""

    def __init__(self, first: Endpoint, ignore_past_failure: bool) -> None:
        self._rolled_back = False
        self._new_config: str | None = None
        self._resizes: dict[str, tuple[int | None, int | None]] = {}
        self._ignored = set(_failures(first)) if ignore_past_failure else set()

    def add(self, seen: Endpoint) -> None:
        self._ignored &= set(_failures(seen))
        if seen.pending_config and seen.pending_config != seen.config:
            self._new_config = seen.pending_config
        self._rolled_back |= seen.status == "RollingBack"
        for part in seen.parts:
            if part.label in self._resizes and part.current == self._resizes[part.label][1]:
                del self._resizes[part.label]
            if part.status == "Updating" and part.is_short and self._new_config is None:
                self._resizes.setdefault(part.label, (part.current, part.desired))

    def check(self, settled: Endpoint) -> None:
        for what, reason in _failures(settled):
            if (what, reason) not in self._ignored:
                raise EndpointError(f"the last update of {what} failed and was rolled back: {reason}")
        if self._rolled_back or self._new_config not in (None, settled.config):
            raise EndpointError(f"the update of {settled.name} was rolled back to {settled.config}: {NO_REASON}")
        for part in settled.parts:
            before, wanted = self._resizes.get(part.label, (None, None))
            if wanted is not None and part.desired == before:
                raise EndpointError(f"{part.label} went back to {part.count(before)} instead of {wanted}: {NO_REASON}")


def _failures(endpoint: Endpoint) -> list[tuple[str, str]]:
    """SageMaker keeps the reason for a failed update until the next update starts."""
    states = [(endpoint.name, endpoint.status, endpoint.failure_reason)]
    states += [(part.label, part.status, part.failure_reason) for part in endpoint.parts]
    return [(what, reason) for what, status, reason in states if status == "InService" and reason]
