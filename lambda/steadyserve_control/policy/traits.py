"""What a policy needs from whoever runs it, and how it is warmed up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from steadyserve_control.policy.decision import Observation, State
from steadyserve_control.spec.checks import check_number, is_finite

TWO_WEEKS_S = 14 * 86_400
"""Enough history to show whether one week is like the last."""

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Traits:
    """What a policy needs. It gives one as its attribute ``traits``, or else it needs nothing but the load.

    Attributes:
        goal_s: The latency above which a request counts as late. With it, the load is requests a minute.
        first_chunk: Whether the goal is on the first chunk of a streamed answer.
        traffic: Whether it uses ``Observation.traffic``, for which CloudWatch bills. A goal implies it.
        warm_up_s: How much history its pure method ``warm_up_on(observations) -> state`` wants. That gets one
            observation for each past minute, oldest first.
        max_gap_s: How far apart its observations may be before they are of no use to it.
        between_tokens_s: With a goal, the time between tokens above which an answer counts in ``slow_streams``.
        target: The load that it keeps on one replica, which synthesis checks against the load's unit.
    """

    goal_s: float | None = None
    first_chunk: bool = False
    traffic: bool = False
    warm_up_s: float = 0
    max_gap_s: float = 240
    between_tokens_s: float | None = None
    target: float | None = None


def traits_of(policy: Any) -> Traits:
    """Return what a policy needs, in plain values. An attribute with a trait's name, or its earlier one, sets it."""
    if isinstance(policy, type):  # It is no policy yet, which storing it will say.
        return Traits()
    given = getattr(policy, "traits", None)
    given = given if isinstance(given, Traits) else Traits()
    if (goal_s := getattr(policy, "latency_goal_s", given.goal_s)) is not None:
        check_number("latency_goal_s", goal_s, above=0)
    warms_up = hasattr(policy, "warm_up_on") or hasattr(policy, "warm_up")
    max_gap_s, target = getattr(policy, "max_gap_s", None), getattr(policy, "target", None)
    return Traits(
        goal_s=goal_s and float(goal_s),
        first_chunk=bool(goal_s and getattr(policy, "first_chunk", given.first_chunk)),
        traffic=bool(goal_s or getattr(policy, "uses_traffic", given.traffic)),
        warm_up_s=float(getattr(policy, "warm_up_s", given.warm_up_s) if warms_up else 0),
        max_gap_s=float(max_gap_s if is_finite(max_gap_s) else given.max_gap_s),
        between_tokens_s=float(given.between_tokens_s) if goal_s and given.between_tokens_s else None,
        target=float(target) if is_finite(target) else given.target,
    )


def warmed_up(policy: Any, history: Sequence[Observation]) -> State:
    """Return a policy's state after past minutes. One for release 0.1 takes only their times and loads."""
    if hasattr(policy, "warm_up_on"):
        return policy.warm_up_on(history)
    return policy.warm_up([(seen.time, seen.load) for seen in history])


class _Released(Generic[_Value]):
    """One trait, as the attribute that programs for earlier releases read, also from the class."""

    def __init__(self, trait: str, of_class: _Value) -> None:
        self._trait, self._of_class = trait, of_class

    def __get__(self, policy: Any, owner: type) -> _Value:
        return self._of_class if policy is None else getattr(policy.traits, self._trait)


class BuiltIn:
    """Gives a built-in policy the attributes that it had before ``traits``."""

    uses_traffic = _Released("traffic", True)


class Learning(BuiltIn):
    """The same for one that warms up."""

    warm_up_s = _Released[float]("warm_up_s", TWO_WEEKS_S)

    def warm_up(self, history: Iterable[tuple[float, float | None]]) -> State:
        """Return the state after ``(Unix seconds, total load or None)`` for each minute, oldest first."""
        return self.warm_up_on(Observation(time, load, 0, 0) for time, load in history)

    def warm_up_on(self, observations: Iterable[Observation]) -> State:
        """Return the state after past observations, one for each minute, oldest first."""
        raise NotImplementedError
