"""Policies of the kinds that users write, good and bad. They need a module that the controller can import."""

import asyncio
import json
import os
import time
from dataclasses import asdict, dataclass

from steadyserve_control.policy import Decision, Hysteresis, Traits


@dataclass(frozen=True)
class Fixed:
    replicas: object = 3

    def decide(self, observation, bounds, state):
        return Decision(self.replicas, "fixed")


@dataclass(frozen=True)
class Timely(Fixed):
    """Has a goal, and a wish for history that it has no method to take."""

    latency_goal_s: float = 0.5
    warm_up_s: float = 600


@dataclass(frozen=True)
class Faulty:
    fault: str

    def decide(self, observation, bounds, state):
        while self.fault == "hangs":
            try:
                sum(range(1000))
            except Exception:
                continue
        while self.fault == "retries whatever happens":
            try:
                time.sleep(1)
            except:  # noqa: E722
                continue
        if self.fault == "is cancelled":
            raise asyncio.CancelledError
        if self.fault == "kills its process" or (self.fault == "dies of its state" and state):
            os._exit(1)
        if self.fault == "raises":
            raise KeyError("oops")
        if self.fault == "exits":
            raise SystemExit(1)
        states = {"large state": "x" * 20_000, "odd state": {1, 2}, "NaN state": float("nan")}
        return None if self.fault == "no answer" else Decision(9, "faulty", states[self.fault])


@dataclass(frozen=True)
class Counter:
    """Holds, and counts its decisions under a key."""

    key: str = "calls"

    def decide(self, observation, bounds, state):
        calls = 1 if state is None else state[self.key] + 1
        return Decision(observation.desired, f"call {calls}", {self.key: calls})


@dataclass(frozen=True)
class Learner:
    """Holds, and reports what it has been shown."""

    target: float = 4
    warm_up_s: float = 3600

    def warm_up(self, history):
        return {"minutes": len(history), "seen": [list(point) for point in history[-100:]], "decisions": 0}

    def decide(self, observation, bounds, state):
        state = state or self.warm_up([])
        return Decision(observation.desired, "learning", state | {"decisions": state["decisions"] + 1})


class Plain:
    def __init__(self, hours: tuple[int, ...] = (), weights=None, inner=None):
        self.hours, self.weights, self.inner = hours, weights, inner or Hysteresis(target=1)

    def decide(self, observation, bounds, state):
        return self.inner.decide(observation, bounds, state)


class Forgetful:
    def __init__(self, target):
        self._target = target

    def decide(self, observation, bounds, state):
        return Decision(1, "forgetful")


@dataclass(frozen=True)
class Slow:
    """Takes its time to be built, and as long again for each decision."""

    seconds: float

    def __post_init__(self):
        time.sleep(self.seconds)

    def decide(self, observation, bounds, state):
        return Decision(observation.desired, "slow")


@dataclass(frozen=True)
class Watcher:
    """Holds, and keeps the latest observation and the end of its history as its state."""

    latency_goal_s: float | None = None
    first_chunk: bool = False
    uses_traffic: bool = True
    warm_up_s: float = 0
    problem: str | None = None

    def warm_up_on(self, observations):
        return {"past": [asdict(seen) for seen in observations[-20:]]}

    def decide(self, observation, bounds, state):
        state = (state or {}) | {"seen": asdict(observation), "bounds": [bounds.minimum, bounds.maximum]}
        beliefs = {"ReplicaCapacity": 700, "ExpectedPeak": float("inf"), "Unheard of": 1}
        return Decision(observation.desired, "watching", json.loads(json.dumps(state)), self.problem, beliefs)


@dataclass(frozen=True)
class TokenWatcher(Watcher):
    latency_goal_s: float | None = 1
    first_chunk: bool = True
    between_tokens_s: float | None = 0.05

    @property
    def traits(self):
        return Traits(between_tokens_s=self.between_tokens_s)


@dataclass(frozen=True)
class BadLearner(Learner):
    def warm_up(self, history):
        if history:
            raise KeyError("oops")
        return super().warm_up(history)


@dataclass(frozen=True)
class Impatient:
    """Holds, and has a problem after five minutes in which every request failed."""

    traits = Traits(goal_s=0.3)

    def decide(self, observation, bounds, state):
        bad = (state or 0) + 1 if observation.traffic.refused == observation.traffic.requests else 0
        return Decision(observation.desired, "waiting", bad, "every request fails" if bad >= 5 else None)


@dataclass(frozen=True)
class Amnesiac(Learner):
    """Loses its state every so many decisions."""

    lasts: int = 0

    def decide(self, observation, bounds, state):
        if state and state["decisions"] >= self.lasts:
            raise KeyError("decisions")
        return super().decide(observation, bounds, state)


@dataclass(frozen=True)
class Versioned:
    """Counts its decisions, in a state that no earlier version of it can read."""

    version: int

    def decide(self, observation, bounds, state):
        if state and state["format"] > self.version:
            raise ValueError("a later format")
        count = state["count"] + 1 if state else 1
        return Decision(observation.desired, f"decision {count}", {"format": self.version, "count": count})
