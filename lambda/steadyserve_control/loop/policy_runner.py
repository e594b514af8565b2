"""Runs a policy, which may be a user's, so that its faults stay its own and its answers are safe to act on."""

import json
import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from steadyserve_control.loop.sandbox import PolicyError, PolicyLostError, Sandbox, complaint
from steadyserve_control.policy import MAX_STATE_BYTES, Bounds, Decision, Observation, State
from steadyserve_control.policy.traits import Traits, traits_of, warmed_up
from steadyserve_control.spec.checks import is_finite
from steadyserve_control.spec.names import BELIEFS
from steadyserve_control.spec.stored_policy import is_built_in, policy_from_json

DECIDE_LIMIT_S = 3.0
WARM_UP_LIMIT_S = 25.0

_Result = TypeVar("_Result")


class PolicyRunner:
    """One stored policy. Every failure is a ``PolicyError``, that of building it included.

    Attributes:
        spent_s: The real time that a user's code has taken, apart from warm-ups.
    """

    def __init__(self, policy: dict[str, Any], sandbox: Sandbox) -> None:
        self._policy = policy
        self._sandbox = None if is_built_in(policy) else sandbox
        self._traits: Traits | PolicyError | None = None
        self.spent_s = 0.0

    def traits(self) -> Traits:
        """Build the policy, which also checks its settings."""
        if self._traits is None:
            try:
                self._traits = self._timed(_traits)
            except PolicyError as error:
                self._traits = error
        if isinstance(self._traits, PolicyError):
            raise self._traits
        return self._traits

    def warm_up(self, history: Sequence[Observation]) -> State:
        return self._call(WARM_UP_LIMIT_S, _warm_up, history)

    def decide(self, observation: Observation, bounds: Bounds, state: State) -> Decision:
        """Return a decision whose state can be stored."""
        try:
            return self._timed(_decide, observation, bounds, state)
        except PolicyError as error:
            if state is None or isinstance(error, PolicyLostError):
                raise
        # If it works without its state, the state was at fault, perhaps left by an earlier version of the class.
        fresh = self._timed(_decide, observation, bounds, None)
        return replace(fresh, reason=f"damaged state restarted the policy; {fresh.reason}", restarted=True)

    def _timed(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        start = time.monotonic()
        try:
            return self._call(DECIDE_LIMIT_S, function, *arguments)
        finally:
            self.spent_s += time.monotonic() - start if self._sandbox else 0

    def _call(self, limit_s: float, function: Callable[..., _Result], *arguments: object) -> _Result:
        if self._sandbox:
            return self._sandbox.call(limit_s, function, self._policy, *arguments)
        try:
            return function(self._policy, *arguments)
        except Exception as error:
            raise PolicyError(complaint(error)) from error


# These three may run in the sandbox, so they take and return only plain values and our own types.


def _traits(stored: dict[str, Any]) -> Traits:
    return traits_of(policy_from_json(stored))


def _warm_up(stored: dict[str, Any], history: Sequence[Observation]) -> State:
    return _storable(warmed_up(policy_from_json(stored), history))


def _decide(stored: dict[str, Any], observation: Observation, bounds: Bounds, state: State) -> Decision:
    decision = policy_from_json(stored).decide(observation, bounds, _storable(state))
    replicas, reason = int(operator.index(decision.replicas)), str(decision.reason)
    problem = getattr(decision, "problem", None)
    given = getattr(decision, "beliefs", {})
    beliefs = {name: float(given[name]) for name in BELIEFS if is_finite(given.get(name))}
    restarted = bool(getattr(decision, "restarted", False))
    return Decision(replicas, reason, _storable(decision.state), str(problem) if problem else None, beliefs, restarted)


def _storable(state: State) -> State:
    """Return a copy, as it would come back from the store."""
    text = json.dumps(state, separators=(",", ":"), allow_nan=False)
    if len(text) > MAX_STATE_BYTES:
        raise ValueError(f"the policy's state is {len(text)} bytes of JSON; keep it within {MAX_STATE_BYTES}")
    return json.loads(text)
