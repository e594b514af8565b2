"""Sends requests in an open loop: each goes when it is due, whatever has become of the earlier ones."""

import asyncio
import errno
import random
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp

from steadyserve_cli.loadtest.answers import Failure
from steadyserve_cli.loadtest.targets import Target, proxy_for
from steadyserve_cli.payloads import Payload
from steadyserve_cli.simulation.goal import Goal

_WATCH_S = 0.02
_OUR_OWN_LIMITS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
# Once a step is this many requests past its allowance, more load would teach nothing.
_SURE_MARGIN = 5
_MOST_ERRORS = 10


@dataclass(slots=True)
class Request:
    """``latency_s`` runs from when the request was due, so a slow generator cannot hide a slow server."""

    due: float
    latency_s: float | None = None
    failure: Failure | None = None
    stream_s: float = 0
    between_tokens_s: float | None = None


@dataclass
class Volley:
    """The requests of one step so far.

    Attributes:
        lag_s: The longest that this process was behind its schedule.
        exhausted: What this machine ran out of, if anything.
        errors: The failures that less load would not cure.
    """

    planned: int
    requests: list[Request] = field(default_factory=list)
    lag_s: float = 0.0
    exhausted: str | None = None
    errors: list[Failure] = field(default_factory=list)

    def too_many_errors(self, goal: Goal) -> bool:
        return len(self.errors) > min(goal.allowed_late(self.planned), _MOST_ERRORS)

    def excused_s(self, goal: Goal) -> float:
        """The latency up to which the generator may be to blame: it can delay both the sending and the reading."""
        return goal.seconds + 2 * self.lag_s


class Sender:
    """Holds the connections, which are kept from step to step.

    Attributes:
        unanswered_since: When the first request went out since the server last gave any content.
    """

    def __init__(self, http: aiohttp.ClientSession, target: Target, payloads: Sequence[Payload], goal: Goal) -> None:
        self._http, self._target, self._goal = http, target, goal
        self._payloads = _shuffled_rounds(payloads)
        self._proxy = proxy_for(target.url)
        self._timeout_s = max(10 * goal.seconds, 10)
        self.unanswered_since: float | None = None

    async def one(self) -> Request:
        """Send one request on its own. It gets SageMaker's whole minute, since a first request may load the model."""
        request = Request(asyncio.get_running_loop().time())
        await self._send(request, Volley(1), max(self._timeout_s, 60))
        return request

    async def volley(self, offsets: Sequence[float], on_sent: Callable[[Volley], None]) -> Volley:
        """Send a request at each offset in seconds, and await the answers. Stop early if the outcome is certain."""
        clock = asyncio.get_running_loop().time
        volley, start = Volley(len(offsets)), clock()
        judged = surely_late = 0
        pending: set[asyncio.Task[None]] = set()

        async def sleep_until(moment: float) -> None:
            await asyncio.sleep(max(moment - clock(), 0))
            volley.lag_s = max(volley.lag_s, clock() - moment)

        def is_settled() -> bool:
            nonlocal judged, surely_late
            limit = volley.excused_s(self._goal)
            while judged < len(volley.requests) and volley.requests[judged].due + limit < clock():
                latency_s = volley.requests[judged].latency_s
                surely_late += latency_s is None or latency_s > limit
                judged += 1
            return (
                surely_late > self._goal.allowed_late(volley.planned) + _SURE_MARGIN
                or volley.too_many_errors(self._goal)
                or volley.exhausted is not None
                or volley.lag_s > max(self._goal.seconds, 1)
            )

        async with asyncio.TaskGroup() as group:
            for offset in offsets:
                # Short sleeps, so that a stall between two requests is noticed too.
                while start + offset - clock() > _WATCH_S and not is_settled():
                    await sleep_until(clock() + _WATCH_S)
                if is_settled():
                    break
                await sleep_until(start + offset)
                volley.requests.append(Request(start + offset))
                task = group.create_task(self._send(volley.requests[-1], volley, self._timeout_s))
                pending.add(task)
                task.add_done_callback(pending.discard)
                on_sent(volley)
            while pending:
                await sleep_until(clock() + _WATCH_S)
        return volley

    async def _send(self, request: Request, volley: Volley, timeout_s: float) -> None:
        try:
            await self._exchange(request, timeout_s)
            return
        except Failure as failure:
            request.failure = failure
        except TimeoutError:
            request.failure = Failure(f"no answer in {timeout_s:g} s", busy=True)
        except (aiohttp.ClientError, OSError) as error:
            if getattr(error, "errno", None) in _OUR_OWN_LIMITS:
                volley.exhausted = str(error)
            # A server under strain drops connections, but one that takes none is down.
            down = isinstance(error, aiohttp.ClientConnectorError) and not volley.exhausted
            request.failure = Failure(str(error) or type(error).__name__, busy=not down)
        request.latency_s = None
        if not request.failure.busy:
            volley.errors.append(request.failure)

    async def _exchange(self, request: Request, timeout_s: float) -> None:
        clock, payload = asyncio.get_running_loop().time, next(self._payloads)
        headers, self.unanswered_since = self._target.headers(payload), self.unanswered_since or time.monotonic()
        async with (
            asyncio.timeout(timeout_s) as deadline,
            self._http.post(
                self._target.url, data=payload.body, headers=headers, proxy=self._proxy, allow_redirects=False
            ) as response,
        ):
            if not 200 <= response.status < 300:
                raise self._target.failure(response, await response.read())
            answer = self._target.answer()
            if not self._goal.first_chunk:
                body = await response.read()
                request.latency_s = clock() - request.due
                answer.whole(body)
                self.unanswered_since = None
                return
            # Read to the end: hanging up would free the server of work that real callers leave it.
            async for received in response.content.iter_any():
                if answer.add(received):  # A ping neither stops the clock nor puts off the time-out.
                    request.latency_s = request.latency_s or clock() - request.due
                    if answer.pieces > 1:
                        request.between_tokens_s = (clock() - request.due - request.latency_s) / (answer.pieces - 1)
                    self.unanswered_since = None
                    deadline.reschedule(clock() + timeout_s)
            answer.end()
            if request.latency_s is None:
                raise Failure("the stream had no content")
            request.stream_s = clock() - request.due - request.latency_s


@asynccontextmanager
async def open_sender(target: Target, payloads: Sequence[Payload], goal: Goal) -> AsyncIterator[Sender]:
    tls = ssl.create_default_context(cafile=target.ca_file) if target.url.startswith("https:") else True
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls),  # A limit on connections would close the loop.
        timeout=aiohttp.ClientTimeout(total=None),
        cookie_jar=aiohttp.DummyCookieJar(),  # A load balancer's cookie would tie every request to one replica.
        skip_auto_headers=["Accept", "Accept-Encoding"],
    ) as http:
        yield Sender(http, target, payloads, goal)


def _shuffled_rounds(payloads: Sequence[Payload]) -> Iterator[Payload]:
    """A file that is sorted by size would otherwise give each step different work."""
    chance = random.Random(0)
    while True:
        yield from chance.sample(payloads, len(payloads))
