"""Each of a workload's policies reads its own load, keeps its own state, and proposes a count."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from steadyserve_control.loop.policy_runner import PolicyRunner
from steadyserve_control.loop.ports import LoadQuery, LoadSource, Reading
from steadyserve_control.loop.record import Memory, Record
from steadyserve_control.loop.sandbox import PolicyError
from steadyserve_control.policy import Bounds, Decision, Observation, Traits
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.stored_policy import is_built_in


def load_query(key: WorkloadKey, settings: Settings, traits: Traits) -> LoadQuery:
    # Reads may be billed. Without a goal, ours use traffic only to see the requests behind another kind of load.
    needless = traits.goal_s is None and settings.load.source == "invocations" and is_built_in(settings.policy)
    return LoadQuery(key, settings, traits if traits.traffic and not needless else None)


class Proposer:
    """One policy during one tick. Making it reads its load; call ``propose``, and then ``remember``.

    Attributes:
        name: Tells it from the workload's other policies.
        notes: What happened on the way, for the reason.
        failure: Why its load could not be read, or why the policy gave no answer.
        decision: Its proposal. Without an answer, that is to hold.
    """

    def __init__(
        self, query: LoadQuery, runner: PolicyRunner, memory: Memory, loads: LoadSource, record: Record, may_act: bool
    ) -> None:
        self._query, self._runner, self._memory, self._loads, self._record = query, runner, memory, loads, record
        self.name = f"{query.settings.policy_name} on {query.settings.load.source}"
        self.failure: str | None = None
        self.answered = self.tried_warm_up = False
        try:
            reading = loads.read(query, record)
        except Exception as error:  # It is an unknown load: the policy's wait restarts, and the limits still hold.
            reading, self.failure = Reading(None), f"cannot read the load: {error}"
        self.reading, self.notes = reading, [note] if (note := self.failure or reading.note) else []
        self.seen = Observation(
            record.time, reading.load, *record.own_counts, reading.queued, may_act, reading.traffic, reading.age_s
        )

    @property
    def sees_late(self) -> bool | None:
        """Whether a goal has its count of late requests. A minute without requests or answers proves nothing."""
        traits, traffic = self._query.traffic, self.seen.traffic
        if traits is None or traits.goal_s is None:
            return True
        if traffic is None or traffic.late is None:
            return False if self.seen.known_load else None
        return traffic.mean_latency_s is not None or traffic.late < traffic.requests or None

    def propose(self, bounds: Bounds, *, may_warm_up: bool) -> None:
        self._bounds, memory = bounds, self._memory
        may_warm_up &= not self.failure
        if not self._runner.traits().warm_up_s:
            memory.warm_ups_left = 0
            self._decide()
            return
        if may_warm_up:
            self._warm_up()
        self._decide()
        memory.note_restart(self.decision.restarted, self.seen.time)
        # What it decided without its state is acted on only if there is nothing better.
        if may_warm_up and not self.tried_warm_up and self._warm_up():
            self.notes.insert(0, "the policy could not use its state")
            self._decide()
        if memory.warm_ups_left and not self.tried_warm_up:
            self.notes.append("it has no history until its turn to warm up")

    def remember(self, replicas: int, *, ask_policy: bool = True) -> None:
        """Keep the state that fits the count which the workload gets. A later call replaces an earlier one's.

        A policy whose change is not made decides again as one that cannot resize, so that its wait is not lost.
        """
        seen, state = self.seen, self.decision.state
        if seen.can_resize and self._bounds.clamp(self.decision.replicas) not in (replicas, seen.desired):
            state = self._state
            if ask_policy and self.answered:
                with suppress(PolicyError):
                    state = self._runner.decide(replace(seen, can_resize=False), self._bounds, state).state
        self._memory.keep(state, afresh=self.decision.restarted)

    def _decide(self) -> None:
        self._state = self._memory.state
        try:
            self.decision, self.answered = self._runner.decide(self.seen, self._bounds, self._state), True
        except PolicyError as error:
            self.failure, self.answered = str(error) or repr(error), False
            self.decision = Decision(self.seen.desired, self.failure, self._state)

    def _warm_up(self) -> bool:
        """Give the policy its history, if that is due. It covers any ticks without, so their state can go."""
        memory = self._memory
        if not memory.warm_ups_left:
            return False
        self.tried_warm_up = True
        try:
            if history := self._loads.history(self._query, self._record, self._runner.traits().warm_up_s):
                memory.keep(self._runner.warm_up(history), afresh=True)
        except Exception as error:
            # A failure to read the history will pass, so only the policy's own use up its attempts.
            memory.warm_ups_left -= isinstance(error, PolicyError)
            self.notes.append(f"the warm-up failed ({error})")
            return False
        memory.warm_ups_left = 0
        self.notes.append(f"warmed up on {len(history)} minutes of history")
        return bool(history)


def highest(proposers: Sequence[Proposer]) -> Decision:
    """Return the proposal that wins, with what any of the policies believes or sees as a problem."""
    winner = max(proposers, key=lambda one: one.decision.replicas)
    decisions = [one.decision for one in proposers]
    return Decision(
        winner.decision.replicas,
        (f"{winner.name} wants the most: " if len(proposers) > 1 else "") + winner.decision.reason,
        problem=next(filter(None, (one.reading.problem or one.decision.problem for one in proposers)), None),
        beliefs={name: value for one in reversed(decisions) for name, value in one.beliefs.items()},
    )
