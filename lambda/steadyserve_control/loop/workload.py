"""One workload during one tick: observe, propose, limit, act."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from steadyserve_control.loop.effective_settings import effective_settings
from steadyserve_control.loop.health import held_back
from steadyserve_control.loop.item import Item
from steadyserve_control.loop.limits import (
    Limit,
    allowed,
    first_obstacle,
    limited,
    obstacle_to_watching,
    own_limits,
)
from steadyserve_control.loop.orders import follow_order, overdue_capacity
from steadyserve_control.loop.overrides import dump_overrides
from steadyserve_control.loop.policy_runner import PolicyRunner
from steadyserve_control.loop.ports import BusyError, Capacity, Deployment, LoadQuery, Ports, RefusedError
from steadyserve_control.loop.proposals import Proposer, highest, load_query
from steadyserve_control.loop.record import Order, Record, Streak
from steadyserve_control.loop.sandbox import PolicyError, Sandbox
from steadyserve_control.loop.shadow import Shadow
from steadyserve_control.policy import Decision, Traits
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.shares import Share
from steadyserve_control.spec.stored_policy import is_built_in

_SLOW_POLICY_S = 0.5
_MAX_TEXT = 600
_NO_SETTINGS = "failed", "there are no good settings to fall back on"


class Resize(NamedTuple):
    """A change that waits for its turn. ``waited_s`` is how long earlier ticks have had no time for it."""

    desired: int
    replicas: int
    reason: str
    waited_s: float = 0

    @property
    def is_pressing(self) -> bool:
        return self.replicas > self.desired or self.waited_s > 0

    @property
    def urgency(self) -> tuple[bool, bool, float, float]:
        """Waking comes first, then scaling out. Among equals it is the longest wait, then the largest growth."""
        return not self.desired, self.replicas > self.desired, self.waited_s, self.replicas / max(self.desired, 1)


class Workload:
    """Every change goes into ``record``, and counts only once the conditional write of that has succeeded.

    Attributes:
        counted: Whether this tick has read the real counts.
        neglected: Whether this tick failed the workload in a way that its record cannot show.
    """

    def __init__(self, deployment: Deployment, item: Item, ports: Ports, sandbox: Sandbox) -> None:
        self.key = deployment.key
        self.paused = item.paused
        self.counted = self.neglected = self._overdue = False
        self._deployment, self._item, self._ports, self._sandbox = deployment, item, ports, sandbox
        self._runners: dict[str, PolicyRunner] = {}
        self._proposers: list[Proposer] = []
        self._notes: list[str] = []
        try:
            self.record = item.read_record()
        except ValueError as error:
            self.record = Record()
            self._notes.append(f"damaged state restarted the wait ({error})")
        if item.keeps_later_record:
            self._notes.append("the state of a later release is kept as it is")
        self._effective = effective_settings(deployment, item, self.record, self._traits_if_built_in)

    @property
    def settings(self) -> Settings | None:
        """Those in force. Until ``check`` has run, a user's policy has not vetted them."""
        return self._effective.settings

    @property
    def share(self) -> Share | None:
        return self.settings.share if self.settings else None

    @property
    def max_gap_s(self) -> float:
        return min(traits.max_gap_s for traits in (Traits(), *map(self._traits_if_built_in, self._each_policy)))

    @property
    def tried_warm_up(self) -> bool:
        return any(one.tried_warm_up for one in self._proposers)

    def likely_queries(self, now: float) -> list[LoadQuery]:
        """Return what ``check`` will read, as far as that is known without running a user's code."""
        each = () if self.record.check_failures.backing_off(now) else self._each_policy
        return [load_query(self.key, one, self._traits_if_built_in(one)) for one in each]

    def doubt_clock(self, now: float) -> None:
        """Note that the record is from the future. Either clock may be the wrong one, so the next tick decides."""
        self.record.clock_doubted_at, self.neglected = now, True
        self._save("failed", f"the last tick ran {self.record.time - now:.0f} s in the future; a clock is wrong")

    def restart_if_clock_was_wrong(self, now: float) -> bool:
        """If the last tick doubted the record too, drop every time in it. A policy's state is full of them."""
        doubted_at = self.record.clock_doubted_at
        if doubted_at is None or not 30 < now - doubted_at < 600:
            return False
        self.record = Record.afresh(self.record.good_settings)
        self._notes.append("a tick with a wrong clock restarted the wait")
        return True

    def check(self, tick: float, now: float, *, may_warm_up: bool) -> Resize | None:
        """Return the resize that is wanted, or save the record if there is none.

        Under a shared limit even an unchanged count is returned, for ``keep_within``, since it may have to shrink.
        """
        record = self.record
        waited_s = now - (record.deferred_since or now)
        record.tick, record.time, record.log = tick, now, self._ports.log
        record.load = record.clock_doubted_at = record.deferred_since = None
        self._adopt_settings()
        if self.settings and (backing_off := record.check_failures.backing_off(now)):
            self._save("backing_off", backing_off)
            return None
        try:
            verdict = self._decide(self.settings, may_warm_up) if self.settings else _NO_SETTINGS
        except Exception as error:
            record.check_failures = self._failed(record.check_failures, str(error) or repr(error))
            verdict = "failed", record.check_failures.message
        record.slow_policy = sum(runner.spent_s for runner in self._runners.values()) > _SLOW_POLICY_S
        if isinstance(verdict, Resize):
            return verdict._replace(waited_s=waited_s)
        self._save(*verdict)
        return None

    def _decide(self, settings: Settings, may_warm_up: bool) -> Resize | tuple[str, str]:
        """Return what to order, or else the outcome and the reason."""
        record = self.record
        # Observe.
        capacity = self._ports.fleet.capacity(self.key)
        if capacity.ready is None or capacity.desired is None:
            record.check_failures = Streak()
            return "updating", f"the status is {capacity.status}, with no count yet"
        record.note_counts(capacity.ready, capacity.desired)
        self.counted = True
        if settings.observe_only:
            obstacle = self._follow_shadow(settings, capacity.ready, capacity.desired)
        else:
            obstacle = self._follow_fleet(settings, capacity)
        proposers = self._read_loads(may_act=not obstacle)

        # Propose.
        limits = list(own_limits(settings, record, proposers))
        for proposer in proposers:
            proposer.propose(allowed(limits), may_warm_up=may_warm_up)
        proposal = self._take_in(proposers)

        # Limit.
        replicas = limited(proposal.replicas, limits)
        self._notes += [limit.reason for limit in (*limits, obstacle) if limit and limit.reason]
        reason = proposal.reason + ("" if replicas == proposal.replicas else f" (bounded to {replicas})")

        if shadow := record.shadow:
            return self._watch(shadow, obstacle, replicas, reason)

        if self.paused or record.conflict:
            record.need = None
        elif settings.share:
            record.note_need(replicas, updating=obstacle is not None and obstacle.outcome == "updating")

        # Act, when the tick gives the turn. Ordering an overdue count again makes the platform look for it again.
        if not obstacle and (replicas != capacity.desired or self._overdue or settings.share):
            return Resize(capacity.desired, replicas, reason)
        self._remember(capacity.desired)
        return obstacle.outcome if obstacle else "failed" if record.check_failures.length else "held", reason

    def keep_within(self, resize: Resize, most: int) -> Resize | None:
        """Apply what a shared limit allows. Return what is left to order, or save the record if nothing is."""
        record, replicas = self.record, min(resize.replicas, most)
        assert record.need is not None
        since = (record.need.held_since or record.time) if most < record.need.replicas else None
        record.need = record.need._replace(allowed=most, held_since=since)
        self._notes += filter(None, [held_back(record, self.settings)])
        reason = resize.reason + ("" if replicas == resize.replicas else f" (bounded to {replicas})")
        if replicas != resize.desired or self._overdue:
            return resize._replace(replicas=replicas, reason=reason)
        self._remember(replicas)
        self._save("failed" if record.check_failures.length else "held_back" if since else "held", reason)
        return None

    def carry_out(self, resize: Resize) -> None:
        """Write the order down, and only then send it: a tick that loses the write, or dies, never acts twice."""
        record = self.record
        self._remember(resize.replicas)
        order = Order(self._ports.clock.time(), resize.desired, resize.replicas)
        earlier = record.order, record.last_resize, record.desired
        record.order, record.last_resize, record.desired = order, order, order.replicas
        self._save("resized", resize.reason)
        try:
            self._ports.fleet.resize(self.key, order.replicas)
        except (BusyError, RefusedError) as error:
            record.order, record.last_resize, record.desired = earlier
            if isinstance(error, BusyError):
                self.put_off(resize, "another update is under way")
            else:
                record.resize_failures = self._failed(record.resize_failures, str(error))
                self.put_off(resize, record.resize_failures.message, outcome="failed")
        except Exception as error:
            record.order = order._replace(counted_as_failure=True)
            record.resize_failures = self._failed(record.resize_failures, f"the resize may have been lost: {error}")
            self._save("failed", record.resize_failures.message)

    def put_off_for_lack_of_time(self, resize: Resize, *, ask_policy: bool) -> None:
        self.record.deferred_since = self.record.time - resize.waited_s
        self.put_off(resize, "the tick ran out of time", ask_policy=ask_policy)

    def put_off(self, resize: Resize, why: str, *, outcome: str = "deferred", ask_policy: bool = True) -> None:
        self._remember(resize.desired, ask_policy=ask_policy)
        self._save(outcome, f"cannot resize from {resize.desired} to {resize.replicas} yet: {why}")

    def _follow_fleet(self, settings: Settings, capacity: Capacity) -> Limit | None:
        """Follow up on the last order, and return what stands in the way of another."""
        record, rival = self.record, self._ports.fleet.rival(self.key)
        record.conflict = rival is not None
        self._count_resize_failure(follow_order(record, capacity))
        obstacle = first_obstacle(record, capacity, paused=self.paused, rival=rival)
        # Counted after the obstacle is known, so that each back-off ends in a new attempt.
        self._count_resize_failure(overdue := overdue_capacity(record, capacity, settings))
        self._overdue = overdue is not None
        return obstacle

    def _follow_shadow(self, settings: Settings, ready: int, desired: int) -> Limit | None:
        """The real fleet is someone else's, and so is whatever goes wrong with its resizes."""
        record = self.record
        if record.shadow is None:
            record.shadow = Shadow(record.time, record.time, desired, desired, desired)
            record.order, record.conflict, record.resize_failures = None, False, Streak()
        record.shadow.advance(record.time, ready, desired, paused=self.paused)
        return obstacle_to_watching(settings, record.shadow, paused=self.paused)

    def _watch(self, shadow: Shadow, obstacle: Limit | None, replicas: int, reason: str) -> tuple[str, str]:
        record, seen = self.record, self._proposers[0].seen
        shadow.note_load(seen.known_load or 0, record.ready_in_minute(60 * seen.minute()))
        shadow.order(shadow.desired if obstacle else replicas)
        self._remember(shadow.desired)
        # A goal that another autoscaler misses is worth a note, but must not page anyone.
        self._notes += [f"would hold {shadow.desired}, beside {record.desired}", *filter(None, [record.problem])]
        record.problem = None
        return obstacle.outcome if obstacle else "failed" if record.check_failures.length else "watching", reason

    @property
    def _each_policy(self) -> list[Settings]:
        return self.settings.each_policy if self.settings else []

    def _runner(self, settings: Settings) -> PolicyRunner:
        return self._runners.setdefault(json.dumps(settings.policy), PolicyRunner(settings.policy, self._sandbox))

    def _traits(self, settings: Settings) -> Traits:
        return self._runner(settings).traits()

    def _traits_if_built_in(self, settings: Settings) -> Traits:
        """A user's code runs only in its workload's own turn, where it cannot hold up the others."""
        return self._traits(settings) if is_built_in(settings.policy) else Traits()

    def _adopt_settings(self) -> None:
        if not all(is_built_in(one.policy) for one in self._each_policy):
            self._effective = effective_settings(self._deployment, self._item, self.record, self._traits)
        settings, deployed, overrides, problem = self._effective
        self.record.settings_problem = problem and problem[:_MAX_TEXT]
        if deployed and not problem:
            self._item.set_overrides(dump_overrides(deployed, overrides))  # Drops those that a deploy has replaced.
        if settings:
            self.record.adopt(settings)

    def _read_loads(self, *, may_act: bool) -> list[Proposer]:
        record = self.record
        for settings, memory in zip(self._each_policy, record.memories, strict=True):
            query = load_query(self.key, settings, self._traits(settings))
            self._proposers.append(Proposer(query, self._runner(settings), memory, self._ports.loads, record, may_act))
        return self._proposers

    def _take_in(self, proposers: Sequence[Proposer]) -> Decision:
        """Record what the policies saw and said, and return the proposal that wins."""
        record, proposal = self.record, highest(proposers)
        self._notes += [note for one in proposers for note in one.notes]
        if not any(one.answered for one in proposers):
            raise PolicyError(proposers[0].failure)
        record.note_loads([one.seen.known_load for one in proposers], [one.sees_late for one in proposers])
        record.problem, record.beliefs = proposal.problem and proposal.problem[:_MAX_TEXT], dict(proposal.beliefs)
        failures = [one.failure for one in proposers if one.failure]
        record.check_failures = self._failed(record.check_failures, failures[0]) if failures else Streak()
        if len(failures) < len(proposers):  # A back-off would stop the policies that work.
            record.check_failures = record.check_failures._replace(retry_at=0)
        return proposal

    def _remember(self, replicas: int, *, ask_policy: bool = True) -> None:
        for proposer in self._proposers:
            proposer.remember(replicas, ask_policy=ask_policy)

    def _count_resize_failure(self, failure: str | None) -> None:
        """Only the controller's own doing counts, and nothing does during a back-off."""
        record = self.record
        if failure and not (self.paused or record.conflict or record.resize_failures.backing_off(record.time)):
            record.resize_failures = self._failed(record.resize_failures, failure)
            self._notes.append(failure)

    def _failed(self, streak: Streak, message: str) -> Streak:
        assert self.settings is not None
        return streak.extended(self.record.time, message[:_MAX_TEXT], self.settings.max_failures)

    def _save(self, outcome: str, reason: str) -> None:
        self.record.outcome = outcome
        self.record.reason = "; ".join(text[:_MAX_TEXT] for text in (*self._notes, reason))
        self._item.set_record(self.record)
        self._ports.store.put(self._item, self._ports.clock.time())
