"""One run of the controller over all its workloads, within a minute and the platform's API rates."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from steadyserve_control.loop.item import Item
from steadyserve_control.loop.ports import Ports, Report, StaleItemError
from steadyserve_control.loop.reports import decision_report, tick_report
from steadyserve_control.loop.sandbox import Sandbox
from steadyserve_control.loop.sharing import LEDGER_PREFIX, Ledger
from steadyserve_control.loop.workload import Resize, Workload

BUDGET_S = 54
_OVERTIME_S = 10
_WARM_UP_RESERVE_S = 10
_LAST_RESIZES_S = 2
# So many warm-ups go before other workloads' reads, in up to half of a tick. Those then wait for one tick at most.
_WARM_UPS_DUE, _WARM_UP_SHARE_S = 10, BUDGET_S / 2
_KEEP_REMOVED_S = 3600
# A tick that overlaps this one started at most a time-out later.
_LONGEST_OVERLAP_S = 120


class Tick:
    """One thread is enough: resizes go out between the reads, which the API rates keep apart anyway."""

    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._workloads: list[Workload] = []
        self._clock, self._fleet = ports.clock, ports.fleet
        self._start = ports.clock.time()
        self._other_items: dict[str, Item] = {}
        self._asking: dict[Workload, Resize] = {}
        self._waiting: dict[Workload, Resize] = {}
        self._warm_ups_s: list[float] = []

    def run(self, scheduled: float | None = None) -> None:
        """Handle each workload that no tick of this or a later ``scheduled`` time has handled.

        If the list of workloads or the store cannot be read, this raises without acting, and reports no tick.
        """
        ports = self._ports
        tick = self._start if scheduled is None else min(scheduled, self._start)
        deployments = ports.deployments()
        items = self._other_items = ports.store.scan()
        with closing(Sandbox()) as sandbox:
            workloads = self._workloads = [
                Workload(one, items.pop(str(one.key), Item(str(one.key))), ports, sandbox) for one in deployments
            ]
            due = sorted((workload for workload in workloads if self._is_due(workload, tick)), key=_turn)
            ports.loads.prefetch([query for workload in due for query in workload.likely_queries(self._start)])
            # Policies that were slow get only the time that the others leave.
            for group in [[one for one in due if one.record.slow_policy is slow] for slow in (False, True)]:
                self._check_all(group, tick)
                self._share_out()
                while self._waiting:
                    self._serve_most_urgent()
        ports.reporter.tick(tick_report(ports.name, workloads, self._clock.time() - self._start), self._start)
        self._forget([items[key] for key in items.keys() - _ledgers_of(workloads)])

    @property
    def _left_s(self) -> float:
        return self._start + BUDGET_S - self._clock.time()

    def _is_due(self, workload: Workload, tick: float) -> bool:
        record = workload.record
        if record.time - self._start > _LONGEST_OVERLAP_S:
            if workload.restart_if_clock_was_wrong(self._start):
                return True
            with self._isolated(workload):
                workload.doubt_clock(self._start)
            return False
        if tick > record.tick and self._start >= record.time:
            return True
        self._pass_over(workload, "skipped", "this tick is a duplicate, or a later one has run")
        return False

    def _check_all(self, workloads: list[Workload], tick: float) -> None:
        for index, workload in enumerate(workloads):
            if self._left_s <= 0:
                self._leave_out(workloads[index:], ticks_for_all=len(workloads) / index if index else math.inf)
                return
            left_s = self._left_s
            with self._isolated(workload):
                if resize := workload.check(tick, self._start, may_warm_up=self._may_warm_up(len(workloads) - index)):
                    (self._asking if workload.share else self._waiting)[workload] = resize
            if workload.tried_warm_up:
                self._warm_ups_s.append(left_s - self._left_s)
            self._share_out(unread=workloads[index + 1 :])
            # A scale-in waits until every workload has had the chance to ask for more, but only in its first tick.
            if self._fleet.resize_wait_s == 0 and any(resize.is_pressing for resize in self._waiting.values()):
                self._serve_most_urgent()

    def _may_warm_up(self, unread: int) -> bool:
        spent, spare_s = self._warm_ups_s, self._left_s - unread * self._fleet.read_interval_s
        longest_s = max(spent, default=0)
        is_due = len(spent) < _WARM_UPS_DUE and sum(spent) + longest_s <= _WARM_UP_SHARE_S
        return self._left_s > _WARM_UP_RESERVE_S and (is_due or spare_s > longest_s + _LAST_RESIZES_S)

    def _leave_out(self, workloads: list[Workload], ticks_for_all: float) -> None:
        for workload in workloads:
            # At this pace, its looks may lie so far apart that its policy's wait never ends.
            workload.neglected = ticks_for_all > math.ceil(workload.max_gap_s / 60) - 1
            self._pass_over(workload, "skipped", "the tick ran out of time; the next one starts here")

    def _share_out(self, unread: Sequence[Workload] = ()) -> None:
        """Divide each limit of which every workload has said what it needs."""
        for name in sorted(_ledgers_of(self._asking) - _ledgers_of(unread)) if self._asking else ():
            asking = {one: self._asking.pop(one) for one in list(self._asking) if name in _ledgers_of([one])}
            ledger = Ledger(self._other_items.setdefault(name, Item(name)), self._ports.store, self._start)
            most = ledger.grant(self._workloads, {one: resize.replicas for one, resize in asking.items()})
            for workload, wanted in asking.items():
                with self._isolated(workload):
                    if resize := workload.keep_within(wanted, most[workload]):
                        self._waiting[workload] = resize

    def _serve_most_urgent(self) -> None:
        workload = max(self._waiting, key=lambda workload: self._waiting[workload].urgency)
        resize = self._waiting.pop(workload)
        with self._isolated(workload):
            if self._fleet.is_busy(workload.key):
                workload.put_off(resize, "another variant of the endpoint is being resized")
            elif self._left_s <= self._fleet.resize_wait_s:
                workload.put_off_for_lack_of_time(resize, ask_policy=self._left_s > -_OVERTIME_S)
            else:
                # Before the write, so that a pause made meanwhile is noticed.
                self._clock.sleep(self._fleet.resize_wait_s)
                workload.carry_out(resize)

    @contextmanager
    def _isolated(self, workload: Workload) -> Iterator[None]:
        """Keep a workload's failure from the others, and report it once it is done for this tick."""
        try:
            yield
        except StaleItemError:
            self._pass_over(workload, "skipped", "another tick or an operator wrote its state first")
        except Exception as error:
            workload.neglected = True
            self._pass_over(workload, "failed", f"the decision was not saved: {error}")
        else:
            if workload not in self._waiting and workload not in self._asking:
                self._ports.reporter.workload(decision_report(workload), self._start)

    def _pass_over(self, workload: Workload, outcome: str, reason: str) -> None:
        self._ports.reporter.workload(Report(str(workload.key), {"outcome": outcome, "reason": reason}), self._start)

    def _forget(self, removed: Sequence[Item]) -> None:
        """Delete what removed workloads left. The wait lets a deploy that rolls back find it again."""
        for item in removed:
            if self._start - item.written > _KEEP_REMOVED_S and self._left_s > 0:
                with suppress(Exception):  # Nothing acts on the item, and the next tick tries again.
                    self._ports.store.delete(item)


def _ledgers_of(workloads: Iterable[Workload]) -> set[str]:
    return {LEDGER_PREFIX + one.share.limit for one in workloads if one.share}


def _turn(workload: Workload) -> tuple[float, bool, bool]:
    """Whatever the last tick had no time to read, to resize or to warm up comes first."""
    record = workload.record
    return record.time, record.outcome != "deferred", not any(one.warm_ups_left for one in record.memories)
