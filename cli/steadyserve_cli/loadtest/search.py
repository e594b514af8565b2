"""Raises the rate until the goal breaks, and then narrows down where."""

import asyncio
import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from botocore.exceptions import BotoCoreError, ClientError

from steadyserve_cli.errors import explain
from steadyserve_cli.loadtest.judging import judge
from steadyserve_cli.loadtest.measurements import Ending, LoadTest, Step, Verdict
from steadyserve_cli.loadtest.sender import Request, Sender, Volley, open_sender
from steadyserve_cli.loadtest.targets import Target
from steadyserve_cli.payloads import Payload
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.words import format_latency, format_rate, three_digits

LONE_REQUESTS = 5
"""Sent one at a time before the first step. The first warms the server up, and the others set the first rate."""

_PRECISION = 1.05
_FEWEST_REQUESTS = 5


@dataclass(frozen=True)
class Plan:
    """What a test may send. Rates are requests a second, to all replicas together."""

    goal: Goal
    arrivals: str
    start_rate: float | None
    max_rate: float
    step_s: float
    max_time_s: float


def next_rate(steps: Sequence[Step], plan: Plan) -> float | Ending:
    """Return the rate to try after these steps, or why there is none."""
    last = steps[-1]
    if last.verdict is Verdict.GENERATOR:  # Once may be a hiccup of this machine.
        twice = [(step.per_second, step.verdict) for step in steps].count((last.per_second, last.verdict)) > 1
        return Ending.GENERATOR if twice else last.per_second
    held = max((step.per_second for step in steps if step.verdict is Verdict.HELD), default=0)
    above = [step.per_second for step in steps if step.verdict is Verdict.BROKE and step.per_second > held]
    if not above:
        return Ending.MAX_RATE if held >= plan.max_rate else min(three_digits(2 * held), plan.max_rate)
    broke = min(above)
    if not held:
        return three_digits(broke / 2) if broke / 2 * plan.step_s >= _FEWEST_REQUESTS else Ending.TOO_SLOW
    if broke / held > _PRECISION:
        return three_digits(math.sqrt(held * broke))
    # A break that no other step bears out may have been a hiccup of the server.
    return broke if len(above) == 1 else Ending.FOUND


class _Stop(Exception):
    def __init__(self, ending: Ending, detail: str = "") -> None:
        self.ending, self.detail = ending, detail


class Search:
    """One load test. ``on_sent`` gets the rate and its step so far, and ``on_step`` the test after each step."""

    def __init__(
        self,
        target: Target,
        payloads: Sequence[Payload],
        plan: Plan,
        on_sent: Callable[[float, Volley], None] = lambda rate, volley: None,
        on_step: Callable[[LoadTest], None] = lambda test: None,
    ) -> None:
        self._target, self._payloads, self._plan = target, payloads, plan
        self._on_sent, self._on_step = on_sent, on_step
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self._so_far = LoadTest(target.subject, plan.goal, plan.arrivals, started, (), Ending.INTERRUPTED)
        self._chance = random.Random(0)
        self._task: asyncio.Task[_Stop] | None = None

    def run(self) -> LoadTest:
        """Return the steps that were finished, however the test ends."""
        self._deadline = time.monotonic() + self._plan.max_time_s
        try:
            stop = asyncio.run(self._run_until_stopped())
        except (KeyboardInterrupt, asyncio.CancelledError):
            return self._so_far
        return replace(self._so_far, ending=stop.ending, detail=stop.detail)

    def interrupt(self) -> None:
        """End the test as Ctrl-C does. A signal's handler may call this."""
        if self._task and not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    async def _run_until_stopped(self) -> _Stop:
        self._task, plan = asyncio.current_task(), self._plan
        try:
            async with open_sender(self._target, self._payloads, plan.goal) as sender, asyncio.timeout(plan.max_time_s):
                rate: float | Ending = await self._first_rate(sender)
                while not isinstance(rate, Ending):
                    await self._step(sender, rate)
                    rate = next_rate(self._so_far.steps, plan)
                return _Stop(rate)
        except _Stop as stop:
            return stop
        except TimeoutError:
            silent_s = time.monotonic() - (sender.unanswered_since or math.inf)
            if silent_s > plan.goal.seconds:
                return _Stop(Ending.ERRORS, f"the time ran out, with no answer for the last {format_latency(silent_s)}")
            return _Stop(Ending.MAX_TIME)
        except ExceptionGroup as group:  # Such as credentials that could not be renewed.
            return _Stop(Ending.ERRORS, explain(group.exceptions[0]))
        except (BotoCoreError, ClientError, ValueError, OSError) as error:
            return _Stop(Ending.ERRORS, explain(error))

    async def _first_rate(self, sender: Sender) -> float:
        plan = self._plan
        lone = []
        for _ in range(LONE_REQUESTS):
            lone.append(await self._lone_request(sender))
            await asyncio.sleep(lone[-1].due + 1 / plan.max_rate - asyncio.get_running_loop().time())
        latencies = [request.latency_s or 0 for request in lone]
        if min(latencies) > plan.goal.seconds:
            raise _Stop(Ending.TOO_SLOW, f"the fastest lone request took {format_latency(min(latencies))}")
        # At this rate, even a replica that serves one request at a time is only half busy.
        busy_s = statistics.fmean((one.latency_s or 0) + one.stream_s for one in lone[1:])
        gentle = self._target.subject.replicas / 2 / busy_s
        return min(plan.start_rate or three_digits(gentle), plan.max_rate)

    async def _lone_request(self, sender: Sender) -> Request:
        request = await sender.one()
        if request.latency_s is None:
            raise _Stop(Ending.ERRORS, f"a lone request failed: {request.failure}")
        return request

    async def _step(self, sender: Sender, rate: float) -> None:
        offsets = self._offsets(rate)
        if time.monotonic() + offsets[-1] > self._deadline:
            raise _Stop(Ending.MAX_TIME)
        volley = await sender.volley(offsets, lambda volley: self._on_sent(rate, volley))
        step = judge(volley, rate, self._plan.goal)
        before, fleet = self._target.first_fleet, await asyncio.to_thread(self._target.fleet)
        if fleet != before:
            step = replace(step, verdict=Verdict.FLEET_CHANGED)
        self._so_far = replace(self._so_far, steps=(*self._so_far.steps, step))
        self._on_step(self._so_far)
        if step.verdict is Verdict.FLEET_CHANGED:
            how = "its replicas were replaced" if str(fleet) == str(before) else f"{before}, then {fleet}"
            raise _Stop(Ending.FLEET_CHANGED, how)
        if step.verdict is Verdict.ERRORS:
            raise _Stop(Ending.ERRORS, f"at {format_rate(rate)} a second: {volley.errors[0]}")
        if volley.exhausted:
            raise _Stop(Ending.GENERATOR, volley.exhausted)
        if step.failed and step.verdict is Verdict.BROKE:
            # Refusals mean overload only if they end with the load.
            await asyncio.sleep(self._plan.goal.seconds)
            await self._lone_request(sender)

    def _offsets(self, rate: float) -> list[float]:
        count = max(round(rate * self._plan.step_s), _FEWEST_REQUESTS)
        if self._plan.arrivals == "even":
            return [index / rate for index in range(count)]
        # A Poisson stream, given how many requests it holds.
        return sorted(self._chance.uniform(0, count / rate) for _ in range(count))
