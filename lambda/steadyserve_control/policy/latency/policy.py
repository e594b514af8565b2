"""Learn from each minute, plan the cheapest count, and let the guard have the last word."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from steadyserve_control.policy.decision import Bounds, Decision, Observation, State, describe_change
from steadyserve_control.policy.forecast.forecaster import HOUR, Forecaster
from steadyserve_control.policy.forecast.memory import DAMAGE
from steadyserve_control.policy.latency.allowance import FIRST_PRICE
from steadyserve_control.policy.latency.guard import Limited, limit, problem
from steadyserve_control.policy.latency.memory import Memory
from steadyserve_control.policy.latency.minute import Goal, Minute, read_minute
from steadyserve_control.policy.latency.plan import expected_peak, plan
from steadyserve_control.policy.latency.trial import Unreachable
from steadyserve_control.policy.seconds import Seconds
from steadyserve_control.policy.traits import TWO_WEEKS_S, Learning, Traits
from steadyserve_control.spec.checks import check_count, check_number
from steadyserve_control.spec.names import ALLOWANCE, CAPACITY, PEAK


@dataclass(frozen=True)
class LatencyGoal(Learning):
    """Answer ``percent`` of the requests within ``seconds``, on as few replicas as that takes.

    It learns from live traffic how many requests a replica carries, how long one takes to start, and when the requests
    come. The percentage is kept over about a week, not in each minute. Its load is requests a minute.

    Attributes:
        seconds: The goal: a slower request is late, and so is a refused one. A ``Duration`` will do.
        percent: The share of requests that must not be late. The rest is the allowance.
        first_chunk: Put the goal on the first chunk of a streamed answer, instead of on the whole answer.
        max_step_down: The most replicas that one change removes. The bounds come first.
        between_tokens_s: A second goal, for a language model: an answer whose tokens come further apart is late too.
    """

    seconds: Seconds = Seconds()  # noqa: RUF009
    percent: float = 99
    first_chunk: bool = False
    max_step_down: int | None = None
    between_tokens_s: float | None = None

    def __post_init__(self) -> None:
        check_number("seconds", self.seconds, above=0)
        check_number("percent", self.percent, at_least=50, at_most=99.99)
        if not isinstance(self.first_chunk, bool):
            raise ValueError(f"first_chunk is {self.first_chunk!r}; give True or False")
        if self.max_step_down is not None:
            check_count("max_step_down", self.max_step_down, at_least=1)
        if self.between_tokens_s is not None:
            check_number("between_tokens_s", self.between_tokens_s, above=0)

    @property
    def traits(self) -> Traits:
        """What it needs from whoever runs it."""
        return Traits(self.seconds, self.first_chunk, True, TWO_WEEKS_S, between_tokens_s=self.between_tokens_s)

    @property
    def latency_goal_s(self) -> float:
        """The latency above which the controller counts a request as late."""
        return self.seconds

    def warm_up_on(self, observations: Iterable[Observation]) -> State:
        """Return the state after past minutes, oldest first. What was late in them is not held against it."""
        memory = None
        for seen in observations:
            if (load := _load(seen)) is not None:
                memory = memory or self._new_memory(seen)
                if seen.minute() > memory.forecaster.minute:
                    _learn(memory, seen, load, read_minute(seen.traffic, memory.goal))
        return memory.to_state() if memory else None

    def decide(self, observation: Observation, bounds: Bounds, state: State = None) -> Decision:
        """Return the count to have, the reason, what it believes, and the state for the next call."""
        if state is None:
            return self._decide(observation, bounds, self._new_memory(observation))
        try:
            return self._decide(observation, bounds, Memory.from_state(state))
        except DAMAGE:
            fresh = self.decide(observation, bounds)
            return replace(fresh, reason=f"damaged state restarted the learning; {fresh.reason}", restarted=True)

    def _decide(self, seen: Observation, bounds: Bounds, memory: Memory) -> Decision:
        memory.adopt(self._goal)
        load, minute = _load(seen), read_minute(seen.traffic, memory.goal)
        if memory.forecaster.minute - seen.minute() > HOUR and load is not None:  # The clock went back, or was ahead.
            memory.move_to(seen.minute() - 1)
        elapsed = seen.minute() - memory.forecaster.minute
        if load is not None and elapsed > 0:
            _learn(memory, seen, load, minute)
            _spend(memory, elapsed, minute)
        memory.orders.look(seen)

        peak = expected_peak(memory, seen)
        beliefs = _beliefs(memory, peak, load or 0)
        notes = [self._describe(memory, beliefs)] if beliefs else []
        if load is None or elapsed < 0:
            notes.insert(0, "the load is unknown" if load is None else "the observation is older than the last one")
            chosen = Limited(max(seen.desired, int(seen.queued > 0 or bool(load))))
        else:
            notes = notes or ["no latency has shown yet what a replica carries"]
            planned = plan(memory, seen, bounds, load, peak)
            chosen = limit(planned, memory.record, memory.goal, minute, desired=seen.desired, load=load, peak=peak)
            if chosen.replicas > planned:
                memory.curve.distrust(memory.record.proven_rate)
            chosen = memory.takeover.limit(chosen, seen, bounds, elapsed)
            if self.max_step_down and chosen.replicas < seen.desired - self.max_step_down:
                chosen = Limited(seen.desired - self.max_step_down, f"max_step_down is {self.max_step_down}")

        replicas, action = describe_change(chosen.replicas, seen.desired, bounds)
        memory.orders.note(seen, replicas)
        return Decision(
            replicas,
            ", ".join(notes) + (chosen.reason and f", but {chosen.reason}") + action,
            memory.to_state() if memory.forecaster.seen else None,
            problem(memory.record, memory.account, memory.goal, at_maximum=seen.desired >= bounds.maximum),
            beliefs,
        )

    def _describe(self, memory: Memory, beliefs: dict[str, float]) -> str:
        trial = memory.record.trial
        within = "without a long queue" if trial.keeps_up else f"within {self.seconds:g} s"
        if self.between_tokens_s and not trial.keeps_up:
            within += f" and {self.between_tokens_s:g} s between tokens ({memory.allowance.binding(memory.goal)})"
        text = (
            f"a replica carries {_rounded(beliefs[CAPACITY])} requests a minute {within}, "
            f"expecting a peak of {_rounded(beliefs[PEAK])}, {beliefs[ALLOWANCE]:.0f}% of the allowance is left"
        )
        if isinstance(trial.mode, Unreachable):
            return f"the goal is out of reach, so it only keeps up with the traffic; {text}"
        return text

    def _new_memory(self, seen: Observation) -> Memory:
        return Memory(Forecaster(seen.minute() - 1), self._goal)

    @property
    def _goal(self) -> Goal:
        return Goal(self.seconds, self.percent, self.first_chunk, self.between_tokens_s)


def _load(seen: Observation) -> float | None:
    """Beyond any real load, a reading would only overflow the sums."""
    return None if seen.known_load is None else min(seen.known_load, 1e15)


def _learn(memory: Memory, seen: Observation, load: float, minute: Minute | None) -> None:
    """Take in a minute that is new."""
    record, curve = memory.record, memory.curve
    believed = minute if minute and record.believes(minute) else None
    shown_rate = record.observe(seen.minute() - memory.forecaster.minute, load, minute, memory.goal)
    memory.outlook.learn(memory.forecaster, seen.minute(), load, minute, memory.orders.horizon())
    if keeps_up := record.trial.keeps_up:
        # What was late until now was not the replicas' fault.
        memory.allowance.pardon()
        curve.restore(min(record.proven_rate, keeps_up))
    else:
        # Looking again for a limit that was once found costs late requests, so it waits until they are cheap.
        curve.learn(believed, memory.goal, shown_rate, record, may_explore=memory.allowance.price <= 2 * FIRST_PRICE)


def _spend(memory: Memory, elapsed: int, minute: Minute | None) -> None:
    """Count a minute in which the fleet was ours. No price would have prevented the rest of a long outage."""
    memory.account.count(elapsed, minute, memory.goal)
    if minute and memory.record.bad_minutes <= HOUR / 2 and not memory.record.trial.keeps_up:
        usual_requests = memory.forecaster.levels.load_1440
        memory.allowance.reprice(minute, memory.goal, memory.curve.floor, memory.account, usual_requests)


def _beliefs(memory: Memory, peak: float, load: float) -> dict[str, float]:
    capacity = memory.record.trial.keeps_up or memory.curve.rate_at(memory.goal.allowed)
    # It knows none of them to more than three digits.
    capacity, peak, left = (float(f"{value:.3g}") for value in (capacity, peak, memory.account.left(memory.goal)))
    return {CAPACITY: capacity, PEAK: max(peak, load), ALLOWANCE: left} if capacity else {}


def _rounded(requests: float) -> str:
    return f"{requests:,.0f}" if requests >= 10 else f"{requests:.2g}"
