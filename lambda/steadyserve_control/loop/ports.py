"""What the loop needs of a platform. One folder of adapters, such as ``aws/``, provides all of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from steadyserve_control.loop.item import Item
from steadyserve_control.loop.record import Record
from steadyserve_control.policy import Observation, Traffic, Traits
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.settings import Settings


class Clock(Protocol):
    """The ``time`` module is one."""

    def time(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Deployment(NamedTuple):
    """A workload's settings as they were deployed. ``origin`` names their place, for an operator."""

    key: WorkloadKey
    origin: str
    text: str


class StaleItemError(Exception):
    """Another tick, or an operator, wrote the item first."""


class Store(Protocol):
    """One item for each workload. Its optimistic lock is all that keeps two ticks from acting twice."""

    def scan(self) -> dict[str, Item]:
        """Return the items by key, as of the latest write."""

    def put(self, item: Item, now: float) -> None:
        """Write the item and renew its ``revision``, or raise ``StaleItemError`` if it changed since it was read."""

    def delete(self, item: Item) -> None:
        """Delete the item, unless it changed since it was read."""


class Capacity(NamedTuple):
    """A workload's real counts, which are ``None`` while the platform reports none, as during creation.

    Attributes:
        settled: Whether the count may be changed now. If not, ``status`` says why.
    """

    settled: bool
    status: str
    ready: int | None
    desired: int | None
    failure_reason: str = ""


class BusyError(Exception):
    """Another update is under way, so nothing was changed."""


class RefusedError(Exception):
    """The platform turned the resize down, so nothing was changed."""


class Fleet(Protocol):
    """The replicas of every workload, as one tick sees them."""

    @property
    def read_interval_s(self) -> float:
        """The least time that ``capacity`` takes for each workload, at the platform's API rate."""

    @property
    def resize_wait_s(self) -> float:
        """How long it is until the API rate allows another resize."""

    def capacity(self, key: WorkloadKey) -> Capacity:
        """Read the counts. Raise if that fails, or if the workload is in no state to be scaled."""

    def rival(self, key: WorkloadKey) -> str | None:
        """Say which other autoscaler holds the workload, and how to end that. Raise if that cannot be learned."""

    def is_busy(self, key: WorkloadKey) -> bool:
        """Tell whether a resize earlier in this tick holds the workload up."""

    def resize(self, key: WorkloadKey, replicas: int) -> None:
        """Order a count, with no retry. After any error but ``BusyError`` and ``RefusedError``, it may be taken."""


class LoadQuery(NamedTuple):
    """What to read for one workload. ``traffic`` holds the policy's traits, or ``None`` if it uses none."""

    key: WorkloadKey
    settings: Settings
    traffic: Traits | None = None


class Reading(NamedTuple):
    """The parts of an ``Observation`` that come from metrics.

    Attributes:
        note: Goes into the decision's reason.
        saturated: Whether the replicas are so busy that their metrics hide the true load. No policy can see that,
            so the loop itself then keeps the fleet from shrinking, and grows it.
        problem: Why the load will stay unknown until an operator acts.
    """

    load: float | None
    queued: float = 0
    traffic: Traffic | None = None
    age_s: float | None = None
    note: str = ""
    saturated: bool = False
    problem: str | None = None


class LoadSource(Protocol):
    """The load on every workload, as one tick sees it. Each ``record`` has the counts of this tick."""

    def prefetch(self, queries: Sequence[LoadQuery]) -> None:
        """Fetch in bulk what ``read`` will need. It must not raise, and ``read`` may also ask for more."""

    def read(self, query: LoadQuery, record: Record) -> Reading:
        """Return the present load, which is ``None`` if there is no data. A failed query raises."""

    def history(self, query: LoadQuery, record: Record, seconds: float) -> list[Observation]:
        """Return what a tick would have seen in each past minute, oldest first, short of the present tick."""


class Report(NamedTuple):
    """What became of one workload, or of a whole tick.

    Attributes:
        subject: The workload's key, or the controller's name.
        fields: Plain JSON values. A workload's have ``outcome`` and ``reason``.
        metrics: Figures, by the names in ``spec.names``.
        publish: Whether the metrics are to be published, which may be billed, or only logged.
    """

    subject: str
    fields: Mapping[str, Any]
    metrics: Mapping[str, float] = {}
    publish: bool = False


class Reporter(Protocol):
    def workload(self, report: Report, now: float) -> None:
        """Tell of one workload. It is called once for each in a tick."""

    def tick(self, report: Report, now: float) -> None:
        """Tell of a finished tick. The absence of these is what shows that the controller has stopped."""


class Ports(NamedTuple):
    """A platform, for one tick. ``name`` tells this controller from others, and ``log`` is where reports are kept."""

    name: str
    clock: Clock
    deployments: Callable[[], Sequence[Deployment]]
    """Returns each workload once. Nothing acts on one that is left out."""
    store: Store
    fleet: Fleet
    loads: LoadSource
    reporter: Reporter
    log: str | None = None
