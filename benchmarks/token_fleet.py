"""Language-model servers with continuous batching, simulated request by request."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import NamedTuple

Request = tuple[float, int, int]
"""When it arrives, the prompt's tokens, and the answer's."""


class Engine(NamedTuple):
    """A step writes one token of each running answer, and takes ``step_s`` plus ``sequence_s`` for each of them.

    Reading a prompt stalls them all. The last three are delays outside the GPU, which hold up no other request.
    """

    slots: int
    queue_limit: int
    step_s: float
    prefill_token_s: float
    sequence_s: float
    request_delay_s: float = 0
    prompt_token_delay_s: float = 0
    output_token_delay_s: float = 0


@dataclass(slots=True)
class Scrape:
    """What the fleet did since the last scrape, and its gauges now. A pace is an answer's mean time between tokens."""

    first_tokens_s: list[float] = field(default_factory=list)
    paces_s: list[float] = field(default_factory=list)
    arrived: int = 0
    refused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    in_flight: int = 0
    waiting: int = 0
    ready: int = 0


class Replica:
    """All running answers advance together, so a heap of the steps at which they end stands in for the steps."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.queue: deque[Request] = deque()
        self.in_flight = 0
        self.next_event = math.inf
        self._running: list[tuple[float, float, int]] = []  # The last step, when the writing began, and the tokens.
        self._steps = 0.0
        self._clock = 0.0  # When the steps stood at that count. It is in the future while a prompt is read.

    def accept(self, request: Request) -> None:
        self.queue.append(request)
        self.in_flight += 1
        if len(self._running) < self.engine.slots:
            self.next_event = max(request[0], self._clock)

    def advance(self, until: float, scrape: Scrape) -> None:
        slots, _, step_s, prefill_s, sequence_s, delay_s, prompt_delay_s, output_delay_s = self.engine
        running, queue, now = self._running, self.queue, self.next_event
        while now <= until:
            self._steps += (now - self._clock) / (step_s + sequence_s * len(running)) if running else 0
            if queue and len(running) < slots:
                arrived, prompt, output = queue.popleft()
                now += prefill_s * prompt
                heappush(running, (self._steps + output, now, output))
                delays_s = delay_s + prompt_delay_s * prompt + output_delay_s
                scrape.first_tokens_s.append(now - arrived + step_s + sequence_s * len(running) + delays_s)
                scrape.input_tokens += prompt
            else:
                _, began, output = heappop(running)
                self.in_flight -= 1
                scrape.paces_s.append((now - began) / output + output_delay_s)
                scrape.output_tokens += output
            self._clock = now
            if not queue or len(running) == slots:
                now += (running[0][0] - self._steps) * (step_s + sequence_s * len(running)) if running else math.inf
        self.next_event = now


class Fleet:
    """Each request goes to the ready replica with the fewest in flight. One that is removed finishes its work."""

    def __init__(self, engine: Engine, replicas: int, startup_s: float) -> None:
        self._engine, self._startup_s = engine, startup_s
        self._ready = [Replica(engine) for _ in range(replicas)]
        self._draining: list[Replica] = []
        self._ready_at: deque[float] = deque()

    @property
    def ready(self) -> int:
        return len(self._ready)

    @property
    def desired(self) -> int:
        return len(self._ready) + len(self._ready_at)

    def resize(self, replicas: int, now: float) -> None:
        self._ready_at.extend([now + self._startup_s] * (replicas - self.desired))
        for _ in range(self.desired - replicas):
            if self._ready_at:
                self._ready_at.pop()
            else:
                self._draining.append(self._ready.pop())

    def serve(self, requests: Iterable[Request], until: float) -> Scrape:
        ready, scrape = self._ready, Scrape(ready=self.ready)
        for request in requests:
            now, chosen = request[0], ready[0]
            for replica in ready:
                if replica.next_event <= now:
                    replica.advance(now, scrape)
                if replica.in_flight < chosen.in_flight:
                    chosen = replica
            scrape.arrived += 1
            if len(chosen.queue) < self._engine.queue_limit:
                chosen.accept(request)
            else:
                scrape.refused += 1
        for replica in ready + self._draining:
            if replica.next_event <= until:
                replica.advance(until, scrape)
            scrape.in_flight += replica.in_flight
            scrape.waiting += len(replica.queue)
        self._draining = [replica for replica in self._draining if replica.in_flight]
        while self._ready_at and self._ready_at[0] <= until:
            self._ready_at.popleft()
            ready.append(Replica(self._engine))
        return scrape
