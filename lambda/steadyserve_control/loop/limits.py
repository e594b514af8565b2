"""What has the last word over the policies. Each limit leaves its reason in the decision's."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from steadyserve_control.loop.orders import order_is_unseen
from steadyserve_control.loop.ports import Capacity
from steadyserve_control.loop.proposals import Proposer
from steadyserve_control.loop.record import Record
from steadyserve_control.loop.shadow import Shadow
from steadyserve_control.policy import Bounds
from steadyserve_control.spec.kinds import STORED_KINDS
from steadyserve_control.spec.settings import Settings

_SATURATED_GROWTH = 1.5
_RESIZE_SHOWS_WITHIN_S = 300


class Limit(NamedTuple):
    """The counts that one rule allows. Where two disagree, the later one wins.

    Attributes:
        reason: Empty for the workload's own bounds, which are named only when they change the count.
        outcome: What the tick reports if this limit leaves no change to make.
    """

    reason: str
    least: int = 0
    most: int = sys.maxsize
    outcome: str = "deferred"


def limited(replicas: int, limits: Iterable[Limit]) -> int:
    for limit in limits:
        replicas = min(max(replicas, limit.least), limit.most)
    return replicas


def allowed(limits: Sequence[Limit]) -> Bounds:
    return Bounds(limited(0, limits), limited(sys.maxsize, limits))


def own_limits(settings: Settings, record: Record, proposers: Sequence[Proposer]) -> Iterator[Limit]:
    """Yield what holds for one workload. Its policies are told of these beforehand, as their bounds."""
    bounds, (_, desired) = settings.bounds_at(record.time), record.own_counts
    if bounds.minimum > settings.min_capacity:
        yield Limit(f"a schedule holds at least {bounds.minimum}", bounds.minimum)
    if any(one.reading.saturated for one in proposers):
        # Saturated replicas can fail their readiness probes, so the wait for our last order to be ready has an end.
        wait_s = _RESIZE_SHOWS_WITHIN_S * (2 if record.order else 1)
        has_shown = record.last_resize is None or record.time - record.last_resize.time > wait_s
        least = bounds.clamp(math.ceil((record.desired or 0) * (_SATURATED_GROWTH if has_shown else 1)))
        yield Limit(f"saturation holds at least {least}", least)
    if len(proposers) > 1 and (blind := [one.name for one in proposers if one.seen.known_load is None]):
        yield Limit(f"the load of {' and '.join(blind)} is unknown, so nothing scales in", desired)
    yield Limit("", settings.min_capacity, settings.max_capacity)
    if settings.partial:  # What could not be read may be a higher minimum, or another policy.
        yield Limit("a later release wrote some of the settings, so nothing scales in", desired)


def obstacle_to_watching(settings: Settings, shadow: Shadow, *, paused: bool) -> Limit | None:
    """The same as ``first_obstacle`` for a shadow. SageMaker would take no order while another is under way."""
    if paused:
        return Limit("paused", outcome="paused")
    starting = shadow.arrivals and settings.kind in STORED_KINDS
    return Limit("its replicas would still be starting", outcome="watching") if starting else None


def first_obstacle(record: Record, capacity: Capacity, *, paused: bool, rival: str | None) -> Limit | None:
    """Return why the count must not be changed now, if there is a reason. The policies go on learning."""
    candidates = (
        ("paused", paused and "paused"),
        ("conflict", rival),
        ("backing_off", record.resize_failures.backing_off(record.time)),
        ("updating", not capacity.settled and f"the status is {capacity.status}"),
        ("updating", order_is_unseen(record) and "a resize has just been ordered"),
    )
    return next((Limit(reason, outcome=outcome) for outcome, reason in candidates if reason), None)
