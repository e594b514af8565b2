"""Divides a shared limit among its workloads, and keeps their total within it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from steadyserve_control.loop.item import Item
from steadyserve_control.loop.ports import Store
from steadyserve_control.loop.workload import Workload
from steadyserve_control.spec.shares import Share

LEDGER_PREFIX = "limit/"
_LEDGER_FORMAT = 1
# A tick sends its orders within its time-out of 90 s, and the platform may take 45 s more to show them.
_BOOKING_LASTS_S = 180
_KEEP_NEW_REPLICAS_S = 900
_MOST_UNITS = 10**15


class Claim(NamedTuple):
    """What one workload asks of a limit.

    Attributes:
        least: What it gets in any case: its minimum, or all that it holds if the controller may not resize it.
        kept: What it does not give up to an equal, since those replicas have only just been started.
    """

    share: Share
    least: int
    need: int
    desired: int = 0
    kept: int = 0


def allot(claims: Sequence[Claim], room: Decimal) -> list[int]:
    """Give out replicas one by one: by priority, and then to whoever has the smallest part of its need."""
    counts = [claim.least for claim in claims]
    left = room - sum(claim.share.units(claim.least) for claim in claims)
    # In a tie, a replica stays where it is.
    turns = sorted(
        (-claim.share.priority, has >= max(claim.kept, 1), has / claim.need, has >= claim.desired, index)
        for index, claim in enumerate(claims)
        for has in range(claim.least, min(claim.need, int(room / claim.share.units())))
    )
    for *_, index in turns:
        if (units := claims[index].share.units()) <= left:
            counts[index], left = counts[index] + 1, left - units
    return counts


class Ledger:
    """The most that each workload of a limit may be holding, and when it last booked more.

    Growth is booked here before it is ordered. The item's lock keeps overlapping ticks from spending the same room,
    and the item remembers a workload that cannot be read or has lost its state.
    """

    def __init__(self, item: Item, store: Store, now: float) -> None:
        self._item, self._store, self._now = item, store, now
        self._entries: dict[str, tuple[float, Decimal]] = {}
        # A damaged ledger is rebuilt from the real counts.
        with suppress(ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            holds = json.loads(item.fields["state"])["holds"]
            self._entries = {
                key: (float(at), Decimal(units))
                for key, (at, units) in holds.items()
                if 0 <= Decimal(units) < _MOST_UNITS
            }

    def grant(self, workloads: Sequence[Workload], wanted: Mapping[Workload, int]) -> dict[Workload, int]:
        """Return the most that each workload in ``wanted`` may order now. Only room that is really free is given."""
        members = {
            one: one.share for one in workloads if one.share and LEDGER_PREFIX + one.share.limit == self._item.key
        }
        unreadable = {str(one.key) for one in workloads if one.settings is None}
        entries = {key: entry for key, entry in self._entries.items() if key in unreadable}
        # While a deploy changes the total, the lower one holds.
        room = min(share.room for share in members.values()) - sum(units for _, units in entries.values())
        entries |= {str(one.key): self._holding(one, share) for one, share in members.items()}
        held = {one: int(entries[str(one.key)][1] / share.units()) for one, share in members.items()}
        claims = {one: self._claim(one, share, held[one]) for one, share in members.items()}
        allotted = dict(zip(claims, allot(list(claims.values()), room), strict=True))

        free, most = max(room - sum(entries[str(one.key)][1] for one in members), Decimal()), {}
        for one in sorted(wanted, key=lambda one: (held[one] >= claims[one].least, -members[one].priority)):
            share = members[one]
            most[one] = min(allotted[one], held[one] + int(free / share.units()))
            if (replicas := min(wanted[one], most[one])) > claims[one].desired:
                free -= share.units(max(replicas - held[one], 0))
                entries[str(one.key)] = self._now, share.units(max(replicas, held[one]))
        try:
            self._write(entries)
        except Exception:  # What is not booked is not ordered. If that lasts, it shows as being held back.
            return {one: min(count, claims[one].desired) for one, count in most.items()}
        return most

    def _holding(self, workload: Workload, share: Share) -> tuple[float, Decimal]:
        record, entry = workload.record, self._entries.get(str(workload.key))
        if record.desired is None:
            assert workload.settings is not None
            return entry or (0, share.units(workload.settings.max_capacity))
        # Replicas count from their order until the update that removes them has ended.
        units = share.units(max(record.ready or 0, record.desired, record.order.previous if record.order else 0))
        if entry is None or (workload.counted and self._now - entry[0] > _BOOKING_LASTS_S):
            return 0, units
        return min(entry[0], self._now), max(entry[1], units)

    def _claim(self, workload: Workload, share: Share, held: int) -> Claim:
        record, settings = workload.record, workload.settings
        if record.need is None or settings is None:
            return Claim(share, held, held, held)
        last, desired = record.last_resize, record.desired or 0
        has_grown = last and last.replicas > last.previous and self._now - last.time < _KEEP_NEW_REPLICAS_S
        least = max(settings.bounds_at(self._now).minimum, desired * settings.partial)
        return Claim(share, least, record.need.replicas, desired, desired if has_grown else 0)

    def _write(self, entries: dict[str, tuple[float, Decimal]]) -> None:
        if entries != self._entries:
            self._item.fields["state"] = json.dumps({"format": _LEDGER_FORMAT, "holds": entries}, default=str)
            self._store.put(self._item, self._now)
            self._entries = entries
