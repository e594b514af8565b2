"""What goes into a scaling decision, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeGuard, runtime_checkable

from steadyserve_control.spec.bounds import Bounds as Bounds
from steadyserve_control.spec.checks import is_finite

State: TypeAlias = Any
"""What a policy remembers between decisions: plain JSON values, at most ``MAX_STATE_BYTES`` when dumped."""

MAX_STATE_BYTES = 16 * 1024
USUAL_AGE_S = 120


@dataclass(frozen=True, slots=True)
class Traffic:
    """The requests of the minute that an observation's load describes, as totals over the fleet.

    Any but the first two is ``None`` when it is unknown.

    Attributes:
        requests: How many arrived.
        replicas: How many replicas were ready then.
        mean_latency_s: The mean latency of the answers.
        late: How many were slower than the policy's goal, or were refused. Callers' own errors do not count.
            It is ``None`` for a policy without a goal.
        refused: The part of ``late`` that failed or was turned away.
        in_flight: The mean number of requests in the servers, running or waiting.
        waiting: The mean number that had not started.
        input_tokens: The prompts' tokens that a language model read.
        output_tokens: The tokens that it wrote.
        slow_streams: How many answers' tokens came further apart than the policy's goal for that.
    """

    requests: float
    replicas: float
    mean_latency_s: float | None = None
    late: float | None = None
    refused: float | None = None
    in_flight: float | None = None
    waiting: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    slow_streams: float | None = None


@dataclass(frozen=True, slots=True)
class Observation:
    """One look at a workload.

    Attributes:
        time: When it was taken, in Unix seconds.
        load: The total over all replicas, or ``None`` when it is unknown.
        ready: Replicas in service.
        desired: Replicas ordered, in service or not.
        queued: Requests that wait for a replica, or were turned away for lack of one.
        can_resize: False when the caller will not carry the decision out, as during an update or a pause.
            A policy may use it to keep a finished wait, so that it can act as soon as a change is possible.
        traffic: The requests behind the load, where the caller knows them.
        age_s: How long before ``time`` the load's period began, where the caller knows it.
    """

    time: float
    load: float | None
    ready: int
    desired: int
    queued: float = 0
    can_resize: bool = True
    traffic: Traffic | None = None
    age_s: float | None = None

    @property
    def known_load(self) -> float | None:
        """The load, or ``None`` when it is unknown, negative or not finite."""
        return self.load if is_finite(self.load) and self.load >= 0 else None

    def minute(self, usual_age_s: float = USUAL_AGE_S) -> int:
        """Return the minute in which the load's period began, counted from the Unix epoch."""
        return int((self.time - (self.age_s if is_amount(self.age_s) else usual_age_s)) // 60)


@dataclass(frozen=True, slots=True)
class Decision:
    """A policy's answer.

    Attributes:
        replicas: The count to have. The observation's ``desired`` means no change.
        reason: Why, in words for an operator.
        state: What to pass to the next decision.
        problem: What no count can cure, such as a goal out of reach. The controller raises an alarm for it.
        beliefs: What the policy believes, for ``status`` and the dashboard, by the names in ``spec.names.BELIEFS``.
        restarted: Whether it could not use the state that it was given, and began afresh. The controller then
            warms it up again.
    """

    replicas: int
    reason: str
    state: State = None
    problem: str | None = None
    beliefs: Mapping[str, float] = field(default_factory=dict, hash=False)
    restarted: bool = False


@runtime_checkable
class Policy(Protocol):
    """Anything that turns observations into replica counts. One that needs more than the load has ``Traits``."""

    def decide(self, observation: Observation, bounds: Bounds, state: State) -> Decision:
        """Decide without a clock, I/O or any change to the arguments. ``state`` is ``None`` at first."""
        ...


def is_amount(value: object) -> TypeGuard[float]:
    """Tell whether a reading is a number that a real workload could give."""
    return is_finite(value) and (value == 0 or 1e-15 < value < 1e15)


def describe_change(wanted: int, desired: int, bounds: Bounds) -> tuple[int, str]:
    """Return the allowed count nearest to ``wanted``, and the end of a reason that says what is done."""
    replicas = bounds.clamp(wanted)
    outside = "" if replicas == wanted else f", {wanted} is outside {bounds.minimum} to {bounds.maximum}"
    if replicas == desired:
        return replicas, f"{outside}: holding {replicas}"
    return replicas, f"{outside}: scaling {'out' if replicas > desired else 'in'} from {desired} to {replicas}"
