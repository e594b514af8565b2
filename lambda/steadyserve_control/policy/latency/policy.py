"""Choose the count at which replicas and late requests together cost least."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from steadyserve_control.policy.decision import Bounds, Decision, Observation, State, describe_change, is_amount
from steadyserve_control.policy.forecast.forecaster import DAY, HOUR, Forecaster
from steadyserve_control.policy.forecast.memory import DAMAGE
from steadyserve_control.policy.formula import round_up
from steadyserve_control.policy.latency.curve import FEW, Minute
from steadyserve_control.policy.latency.memory import Memory
from steadyserve_control.policy.latency.reach import KEEPING_UP
from steadyserve_control.policy.seconds import Seconds
from steadyserve_control.policy.traits import TWO_WEEKS_S, Learning, Traits
from steadyserve_control.spec.checks import check_number
from steadyserve_control.spec.names import ALLOWANCE, CAPACITY, PEAK

# What a replica must save before it is added, and below which it is removed, as a share of its cost. A new replica
# is billed while it starts, and a removed one may be missed. Once it scales in at all, it goes down to the third.
_WORTH_ADDING, _WORTH_KEEPING, _WORTH_STOPPING_AT = 3.4, 0.56, 0.78
_CHANGES_PER_HOUR = 7
_PRICE_OF_KEEPING_UP = 0.04
_IDLE_BEFORE_ZERO = 2 * HOUR
_LARGEST = 1e15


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
            if (requests := seen.known_load) is not None:
                memory = memory or self._new_memory(seen)
                self._learn(memory, seen, requests, at_maximum=False)
        return memory.to_state() if memory else None

    def decide(self, observation: Observation, bounds: Bounds, state: State = None) -> Decision:
        """Return the count to have, the reason, what it believes, and the state for the next call."""
        if state is None:
            return self._decide(observation, bounds, self._new_memory(observation))
        try:
            return self._decide(observation, bounds, Memory.from_state(state))
        except DAMAGE:
            fresh = self.decide(observation, bounds)
            reason = f"damaged state restarted the learning; {fresh.reason}"
            return Decision(fresh.replicas, reason, fresh.state, fresh.problem, fresh.beliefs)

    def _decide(self, seen: Observation, bounds: Bounds, memory: Memory) -> Decision:
        memory.adopt(self._goal)
        requests, orders = seen.known_load, memory.orders
        minutes_late = memory.forecaster.minute - seen.minute()
        if minutes_late > HOUR and requests is not None:  # The clock went back, or was ahead.
            memory.move_to(seen.minute() - 1)
        elif minutes_late > 0:
            requests = None
        if requests is not None and (minute := self._learn(memory, seen, requests, seen.ready >= bounds.maximum)):
            self._spend(memory, minute)
        orders.look(seen)

        wanted, notes, beliefs = seen.desired, [], {}
        if seen.known_load is None:
            notes.append("the load is unknown")
        elif requests is None:
            notes.append("the observation is older than the last one")
        if memory.curve.rate and memory.forecaster.seen:
            peak = self._peak(seen, memory, requests or 0)
            if requests is not None:
                wanted = self._plan(seen, bounds, memory, peak)
            beliefs = {
                CAPACITY: memory.curve.rate_at(KEEPING_UP if memory.reach.idle_late else self._allowed),
                PEAK: peak,
                ALLOWANCE: memory.allowance.left(self._allowed),
            }
            notes.append(self._describe(memory, beliefs))
        elif requests is not None:
            notes.append("no latency has shown yet what a replica carries")
        if requests is not None or not seen.desired:
            idle = seen.time / 60 - orders.last_busy > _IDLE_BEFORE_ZERO
            if seen.queued > 0 or requests or (seen.desired and not idle):
                wanted = max(wanted, 1)
            elif idle and not beliefs:
                wanted = 0

        replicas, action = describe_change(wanted, seen.desired, bounds)
        if replicas > seen.desired == seen.ready and seen.can_resize:
            orders.ordered_at, orders.ordered = seen.time / 60, replicas
        state = memory.to_state() if memory.forecaster.seen else None
        return Decision(replicas, ", ".join(notes) + action, state, self._problem(memory), beliefs)

    def _learn(self, memory: Memory, seen: Observation, requests: float, at_maximum: bool) -> Minute | None:
        """Take in a minute that is new. Return it if it showed how late its requests were."""
        index, horizon = seen.minute(), memory.orders.horizon()
        if index <= memory.forecaster.minute:
            return None
        memory.forecaster.observe(index, requests, horizon)
        memory.outlook.learn(memory.forecaster, requests, horizon)
        minute = self._read_traffic(seen, index)
        if minute and minute.replicas:
            memory.spell = memory.reach.learn(
                minute, memory.spell, memory.curve, self.seconds, self._allowed, at_maximum
            )
        return minute

    def _read_traffic(self, seen: Observation, index: int) -> Minute | None:
        traffic = seen.traffic
        if traffic is None or not is_amount(traffic.requests) or traffic.requests < 1e-6:
            return None
        latency_s = traffic.mean_latency_s if is_amount(traffic.mean_latency_s) else 0
        if is_amount(traffic.late):
            late = min(traffic.late / traffic.requests, 1)
        elif latency_s > self.seconds:
            late = 0.5
        else:
            return None
        replicas = traffic.replicas if is_amount(traffic.replicas) and traffic.replicas >= 0.5 else 0
        return Minute(index, traffic.requests, replicas, late, latency_s if latency_s > 1e-6 else 0)

    def _spend(self, memory: Memory, minute: Minute) -> None:
        allowance, late = memory.allowance, minute.late * minute.requests
        allowance.count(minute.requests, late)
        if memory.reach.idle_late:
            allowance.pardon()
        else:
            usual = memory.forecaster.levels.load_1440
            allowance.reprice(minute.requests, late, self._allowed, memory.curve.floor, usual)

    def _peak(self, seen: Observation, memory: Memory, requests: float) -> float:
        """Return the most requests to expect in a minute, from now until a replica ordered now has started."""
        forecaster, peak = memory.forecaster, memory.outlook.peak
        age = min(max(int(seen.time // 60) - forecaster.minute, 0), HOUR)
        if (horizon := memory.orders.horizon(age)) != memory.orders.horizon():
            peak = max(peak, forecaster.predict(horizon.ahead)[0])
        # Whatever came once today may come again, unless it was only a few requests that met by chance.
        if forecaster.seen < DAY and not memory.reach.idle_late and forecaster.levels.highest_600 > FEW:
            peak = max(peak, forecaster.levels.highest_600)
        return max(peak, min(requests, _LARGEST)) if forecaster.doubts(requests) else peak

    def _plan(self, seen: Observation, bounds: Bounds, memory: Memory, peak: float) -> int:
        reach, desired = memory.reach, seen.desired
        cost_of_lateness = self._cost_of_lateness(memory, peak)
        least = round_up(peak / (memory.curve.middle - memory.curve.width) - 0.01)
        if reach.test_rate:
            least = max(least, round_up(peak / reach.test_rate))
        most = bounds.maximum
        if reach.step_rate and not reach.test_rate:
            step = max(desired, round_up(peak / reach.step_rate))
            least, most = min(least, step), min(most, step)
        if least >= most:
            return least

        def saving(replicas: int) -> float:
            return cost_of_lateness(replicas - 1) - cost_of_lateness(replicas)

        busyness = (memory.orders.changes_per_hour / _CHANGES_PER_HOUR) ** 4
        if least > desired or (desired < most and saving(desired + 1) > _WORTH_ADDING * (1 + busyness)):
            # No order can follow while this one starts, so it has to last until a second could arrive.
            later = memory.orders.horizon().ahead + max(round(memory.orders.startup) - 2, 0)
            lasting = self._cost_of_lateness(memory, max(peak, memory.forecaster.predict(later)[0]))
            return _walk(lasting, max(desired + 1, least), most, 1)
        least = max(least, bounds.minimum)
        if seen.ready < desired or desired <= least or saving(desired) >= _WORTH_KEEPING * (1 - busyness):
            return desired
        return _walk(cost_of_lateness, desired, least, _WORTH_STOPPING_AT * (1 - busyness))

    def _cost_of_lateness(self, memory: Memory, peak: float) -> Callable[[int], float]:
        """Return what the late requests to expect on a count are worth, in replicas."""
        price = _PRICE_OF_KEEPING_UP / KEEPING_UP if memory.reach.idle_late else memory.allowance.price / self._allowed
        curve, cases = memory.curve, memory.outlook.cases(peak)

        def cost(replicas: int) -> float:
            late, carried, blurred = 0.0, replicas * curve.middle, replicas * curve.width
            for requests, expected, blur in cases:
                spare = (carried - requests) / math.hypot(blurred, blur)
                if spare < 14:
                    late += expected / (1 + math.exp(spare))
            return late * price / curve.rate

        return cost

    def _describe(self, memory: Memory, beliefs: dict[str, float]) -> str:
        limit = "without a long queue" if memory.reach.idle_late else f"within {self.seconds:g} s"
        text = (
            f"a replica carries {_rounded(beliefs[CAPACITY])} requests a minute {limit}, "
            f"expecting a peak of {_rounded(beliefs[PEAK])}, {beliefs[ALLOWANCE]:.0f}% of the allowance is left"
        )
        if memory.reach.idle_late:
            text = f"the goal is out of reach, so it only keeps up with the traffic; {text}"
        return f"{text}, testing whether more replicas help" if memory.reach.test_rate else text

    def _problem(self, memory: Memory) -> str | None:
        reach = memory.reach
        if not reach.idle_late:
            return None
        latency = f" (the mean latency is {reach.idle_latency_s:.3g} s)" if reach.idle_latency_s else ""
        return (
            f"the goal of {self.percent:g}% within {self.seconds:g} s is out of reach: "
            f"{reach.idle_late:.1%} of requests are late or fail even with replicas to spare{latency}; "
            "look at the model and at what it calls, or loosen the goal"
        )

    def _new_memory(self, seen: Observation) -> Memory:
        return Memory(Forecaster(seen.minute() - 1), self._goal)

    @property
    def _goal(self) -> list[float]:
        return [self.seconds, self.percent, int(self.first_chunk)]

    @property
    def _allowed(self) -> float:
        return 1 - self.percent / 100


def _walk(cost: Callable[[int], float], start: int, end: int, worth: float) -> int:
    """Go from one count towards another, for as long as that pays with each replica at this worth."""
    here, paid = start, cost(start)
    while here != end:
        step = min(1 + here // 50, abs(end - here)) * (1 if end > here else -1)
        if (after := cost(here + step)) + worth * step >= paid:
            break
        here, paid = here + step, after
    return here


def _rounded(requests: float) -> str:
    return f"{requests:,.0f}" if requests >= 10 else f"{requests:.2g}"
