"""One workload during one tick: read, decide, and perhaps act."""

import json
import math
from dataclasses import replace
from typing import NamedTuple

from steadyserve_control.loop.effective_settings import effective_settings
from steadyserve_control.loop.item import Item
from steadyserve_control.loop.orders import follow_order, order_is_unseen, overdue_capacity
from steadyserve_control.loop.overrides import dump_overrides
from steadyserve_control.loop.policy_runner import PolicyRunner
from steadyserve_control.loop.ports import BusyError, Capacity, Deployment, LoadQuery, Ports, Reading, RefusedError
from steadyserve_control.loop.record import Order, Record, Streak
from steadyserve_control.loop.sandbox import PolicyError, Sandbox
from steadyserve_control.policy import Bounds, Decision, Observation, Traits
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.stored_policy import is_built_in

_WARM_UP_ATTEMPTS = 3
_SLOW_POLICY_S = 0.5
_SATURATED_GROWTH = 1.5
_RESIZE_SHOWS_WITHIN_S = 300
_MAX_TEXT = 600


class Resize(NamedTuple):
    """A decision that waits for its turn, and what is needed to take it back."""

    observation: Observation
    bounds: Bounds
    decision: Decision
    runner: PolicyRunner
    deferred_since: float | None

    @property
    def is_pressing(self) -> bool:
        return self.decision.replicas > self.observation.desired or self.deferred_since is not None

    @property
    def urgency(self) -> tuple[bool, bool, float, float]:
        """Waking comes first, then scaling out. Among equals it is the longest wait, then the largest growth."""
        desired, replicas = self.observation.desired, self.decision.replicas
        waited_s = self.observation.time - (self.deferred_since or self.observation.time)
        return not desired, replicas > desired, waited_s, replicas / max(desired, 1)


class Workload:
    """Every change goes into ``record``, and counts only once the conditional write of that has succeeded.

    Attributes:
        settings: Those in force. Until ``check`` has run, a user's policy has not vetted them.
        counted: Whether this tick has read the real counts.
        tried_warm_up: Whether this tick has spent time on a warm-up.
        neglected: Whether this tick failed the workload in a way that its record cannot show.
    """

    def __init__(self, deployment: Deployment, item: Item, ports: Ports, sandbox: Sandbox) -> None:
        self.key = deployment.key
        self.paused = item.paused
        self.counted = self.tried_warm_up = self.neglected = False
        self._deployment, self._item, self._ports, self._sandbox = deployment, item, ports, sandbox
        self._runners: dict[str, PolicyRunner] = {}
        self._notes: list[str] = []
        try:
            self.record = item.read_record()
        except ValueError as error:
            self.record = Record()
            self._notes.append(f"damaged state restarted the wait ({error})")
        self._effective = effective_settings(deployment, item, self.record, self._traits_if_built_in)

    @property
    def settings(self) -> Settings | None:
        return self._effective.settings

    @property
    def max_gap_s(self) -> float:
        traits = self.settings and self._traits_if_built_in(self.settings)
        return min((traits or Traits()).max_gap_s, Traits.max_gap_s)

    def likely_query(self, now: float) -> LoadQuery | None:
        """Return what ``check`` will read, as far as that is known without running a user's code."""
        if self.settings is None or now < self.record.check_failures.retry_at:
            return None
        return self._query(self.settings, self._traits_if_built_in(self.settings))

    def doubt_clock(self, now: float) -> None:
        """Note that the record is from the future. Either clock may be the wrong one, so the next tick decides."""
        self.record.clock_doubted_at, self.neglected = now, True
        self._conclude("failed", f"the last tick ran {self.record.time - now:.0f} s in the future; a clock is wrong")
        self._save()

    def restart_if_clock_was_wrong(self, now: float) -> bool:
        """If the last tick doubted the record too, drop every time in it. A policy's state is full of them."""
        doubted_at = self.record.clock_doubted_at
        if doubted_at is None or not 30 < now - doubted_at < 600:
            return False
        self.record = Record(good_settings=self.record.good_settings, warm_ups_left=_WARM_UP_ATTEMPTS)
        self._notes.append("a tick with a wrong clock restarted the wait")
        return True

    def check(self, tick: float, now: float, *, may_warm_up: bool) -> Resize | None:
        """Read and decide. Return the resize that is wanted, or save the record if there is none."""
        record = self.record
        record.tick, record.time, record.load, record.clock_doubted_at = tick, now, None, None
        deferred_since, record.deferred_since = record.deferred_since, None
        record.log = self._ports.log
        self._adopt_settings()
        resize = None
        if self.settings is None:
            self._conclude("failed", "there are no good settings to fall back on")
        elif now < record.check_failures.retry_at:
            self._conclude("backing_off", _backing_off(record.check_failures, now))
        else:
            try:
                resize = self._decide(self.settings, may_warm_up, deferred_since)
            except Exception as error:
                record.check_failures = self._failed(record.check_failures, str(error) or repr(error))
                self._conclude("failed", record.check_failures.message)
        if record.outcome != "backing_off":
            record.slow_policy = sum(runner.spent_s for runner in self._runners.values()) > _SLOW_POLICY_S
        if resize is None:
            self._save()
        return resize

    def carry_out(self, resize: Resize) -> None:
        """Write the order down, and only then send it: a tick that loses the write, or dies, never acts twice."""
        record, decision = self.record, resize.decision
        earlier_state, record.policy_state = record.policy_state, decision.state
        order = Order(self._ports.clock.time(), resize.observation.desired, decision.replicas)
        earlier_order, record.order, record.desired = record.order, order, order.replicas
        earlier_resize, record.last_resize = record.last_resize, order
        self._conclude("resized", decision.reason)
        self._save()
        try:
            self._ports.fleet.resize(self.key, order.replicas)
        except (BusyError, RefusedError) as error:
            record.policy_state, record.order, record.desired = earlier_state, earlier_order, order.previous
            record.last_resize = earlier_resize
            if isinstance(error, BusyError):
                self.put_off(resize, "another update is under way")
            else:
                record.resize_failures = self._failed(record.resize_failures, str(error))
                self.put_off(resize, record.resize_failures.message, outcome="failed")
        except Exception as error:
            record.order = order._replace(counted_as_failure=True)
            record.resize_failures = self._failed(record.resize_failures, f"the resize may have been lost: {error}")
            self._conclude("failed", record.resize_failures.message)
            self._save()

    def put_off_for_lack_of_time(self, resize: Resize, *, ask_policy: bool) -> None:
        self.record.deferred_since = resize.deferred_since or self.record.time
        self.put_off(resize, "the tick ran out of time", ask_policy=ask_policy)

    def put_off(self, resize: Resize, why: str, *, outcome: str = "deferred", ask_policy: bool = True) -> None:
        """Save the record as if the policy had known that it could not resize, so that its wait is not lost."""
        held = replace(resize.observation, can_resize=False)
        if ask_policy:
            self.record.policy_state = resize.runner.decide(held, resize.bounds, self.record.policy_state).state
        self._conclude(outcome, f"cannot resize from {held.desired} to {resize.decision.replicas} yet: {why}")
        self._save()

    def _runner(self, settings: Settings) -> PolicyRunner:
        return self._runners.setdefault(json.dumps(settings.policy), PolicyRunner(settings.policy, self._sandbox))

    def _traits_if_built_in(self, settings: Settings) -> Traits | None:
        """A user's code runs only in its workload's own turn, where it cannot hold up the others."""
        return self._runner(settings).traits() if is_built_in(settings.policy) else None

    def _query(self, settings: Settings, traits: Traits | None) -> LoadQuery:
        needs = traits if traits and traits.traffic else None
        # Reads may be billed. Without a goal, ours use traffic only to see the requests behind another kind of load.
        if needs and needs.goal_s is None and settings.load.source == "invocations" and is_built_in(settings.policy):
            needs = None
        return LoadQuery(self.key, settings, needs)

    def _adopt_settings(self) -> None:
        record = self.record
        if self.settings and not is_built_in(self.settings.policy):
            self._effective = effective_settings(
                self._deployment, self._item, record, lambda settings: self._runner(settings).traits()
            )
        settings, deployed, overrides, problem = self._effective
        record.settings_problem = problem and problem[:_MAX_TEXT]
        if deployed and not problem:
            self._item.set_overrides(dump_overrides(deployed, overrides))  # Drops those that a deploy has replaced.
        if settings and settings.to_json() != record.good_settings:
            earlier = record.good_settings
            if earlier is None or [earlier["policy"]["class"], earlier["load"]] != settings.basis:
                record.policy_state, record.warm_ups_left = None, _WARM_UP_ATTEMPTS
            # The change may be the cure, so try it at once.
            record.check_failures = record.check_failures._replace(retry_at=0)
            record.resize_failures = record.resize_failures._replace(retry_at=0)
            record.good_settings = settings.to_json()

    def _decide(self, settings: Settings, may_warm_up: bool, deferred_since: float | None) -> Resize | None:
        record, fleet = self.record, self._ports.fleet
        capacity = fleet.capacity(self.key)
        if capacity.ready is None or capacity.desired is None:
            record.check_failures = Streak()
            self._conclude("updating", f"the status is {capacity.status}, with no count yet")
            return None
        record.note_counts(capacity.ready, capacity.desired)
        self.counted = True
        rival = fleet.rival(self.key)
        record.conflict = rival is not None
        self._count_resize_failure(follow_order(record, capacity))
        obstacle = self._obstacle(capacity, rival)
        # Counted after the obstacle is known, so that each back-off ends in a new attempt.
        overdue = overdue_capacity(record, capacity, settings)
        self._count_resize_failure(overdue)

        runner = self._runner(settings)
        query = self._query(settings, runner.traits())
        reading, load_failure = self._read(query)
        if may_warm_up and not load_failure:
            self._warm_up(runner, query)
        seen = Observation(
            record.time,
            reading.load,
            capacity.ready,
            capacity.desired,
            queued=reading.queued,
            can_resize=not obstacle,
            traffic=reading.traffic,
            age_s=reading.age_s,
        )
        bounds = self._bounds(settings, seen, saturated=reading.saturated)
        decision = runner.decide(seen, bounds, record.policy_state)
        record.note_load(seen.known_load, complete=_is_complete(query, reading))
        record.problem, record.beliefs = decision.problem and decision.problem[:_MAX_TEXT], dict(decision.beliefs)
        record.check_failures = self._failed(record.check_failures, load_failure) if load_failure else Streak()

        # Ordering an overdue count again makes the platform look for the capacity again.
        if not obstacle and (decision.replicas != seen.desired or overdue):
            self._conclude("deferred", decision.reason)
            return Resize(seen, bounds, decision, runner, deferred_since)
        record.policy_state = decision.state
        if obstacle:
            self._conclude(obstacle[0], f"{obstacle[1]}; {decision.reason}")
        else:
            self._conclude("failed" if load_failure else "held", decision.reason)
        return None

    def _bounds(self, settings: Settings, seen: Observation, *, saturated: bool) -> Bounds:
        bounds, last = settings.bounds_at(seen.time), self.record.last_resize
        if bounds.minimum > settings.min_capacity:
            self._notes.append(f"a schedule holds at least {bounds.minimum}")
        if not saturated:
            return bounds
        # Saturated replicas can fail their readiness probes, so the wait for our last order to be ready has an end.
        wait_s = _RESIZE_SHOWS_WITHIN_S * (2 if self.record.order else 1)
        has_shown = last is None or seen.time - last.time > wait_s
        least = bounds.clamp(math.ceil(seen.desired * (_SATURATED_GROWTH if has_shown else 1)))
        self._notes.append(f"saturation holds at least {least}")
        return Bounds(least, bounds.maximum)

    def _read(self, query: LoadQuery) -> tuple[Reading, str | None]:
        """A failed query is an unknown load: the policy's wait restarts, and the bounds still hold."""
        try:
            reading, failure = self._ports.loads.read(query, self.record), None
        except Exception as error:
            reading, failure = Reading(None), f"cannot read the load: {error}"
        if note := failure or reading.note:
            self._notes.append(note)
        return reading, failure

    def _count_resize_failure(self, failure: str | None) -> None:
        """Only the controller's own doing counts, and nothing does during a back-off."""
        record = self.record
        if failure and not (self.paused or record.conflict) and record.time >= record.resize_failures.retry_at:
            record.resize_failures = self._failed(record.resize_failures, failure)
            self._notes.append(failure)

    def _obstacle(self, capacity: Capacity, rival: str | None) -> tuple[str, str] | None:
        """Return the outcome and the reason, if the count must not be changed now."""
        record = self.record
        if self.paused:
            return "paused", "paused"
        if rival is not None:
            return "conflict", rival
        if record.time < record.resize_failures.retry_at:
            return "backing_off", _backing_off(record.resize_failures, record.time)
        if not capacity.settled:
            return "updating", f"the status is {capacity.status}"
        if order_is_unseen(record):
            return "updating", "a resize has just been ordered"
        return None

    def _warm_up(self, runner: PolicyRunner, query: LoadQuery) -> None:
        """Give the policy its history. That covers any ticks that it has run without, so their state can go."""
        record, seconds = self.record, runner.traits().warm_up_s
        if not seconds:
            record.warm_ups_left = 0
        if not record.warm_ups_left:
            return
        self.tried_warm_up = True
        try:
            if history := self._ports.loads.history(query, record, seconds):
                record.policy_state = runner.warm_up(history)
        except Exception as error:
            # A failure to read the history will pass, so only the policy's own use up its attempts.
            record.warm_ups_left -= isinstance(error, PolicyError)
            self._notes.append(f"the warm-up failed ({error})")
        else:
            record.warm_ups_left = 0
            self._notes.append(f"warmed up on {len(history)} minutes of history")

    def _failed(self, streak: Streak, message: str) -> Streak:
        assert self.settings is not None
        return streak.extended(self.record.time, message[:_MAX_TEXT], self.settings.max_failures)

    def _conclude(self, outcome: str, reason: str) -> None:
        self.record.outcome = outcome
        self.record.reason = "; ".join(text[:_MAX_TEXT] for text in (*self._notes, reason))

    def _save(self) -> None:
        self._item.set_record(self.record)
        self._ports.store.put(self._item, self._ports.clock.time())


def _is_complete(query: LoadQuery, reading: Reading) -> bool:
    """A policy with a latency goal is blind without the count of late requests."""
    has_goal = query.traffic is not None and query.traffic.goal_s is not None
    return not has_goal or (reading.traffic is not None and reading.traffic.late is not None)


def _backing_off(streak: Streak, now: float) -> str:
    return f"backing off for {streak.retry_at - now:.0f} s after {streak.length} failures in a row ({streak.message})"
