"""A stand-in for TensorFlow Serving, written after its `http_server.cc` and `prometheus_exporter.cc`."""

import asyncio
import math
import time
from collections import Counter
from contextlib import contextmanager

from aiohttp import web

from tests.support.queueing_server import QueueingServer

LIMITS = [10 * 1.8**index for index in range(33)] + [math.inf]


class TfMetrics:
    """What one server has counted. It starts with the probe that made it ready."""

    def __init__(self):
        self._buckets, self._micros, self._statuses = Counter(), Counter(), Counter()
        self.answered(0.001, api="")

    def answered(self, latency_s, count=1, api="predict"):
        self._buckets[api, next(limit for limit in LIMITS if latency_s * 1e6 < limit)] += count
        self._micros[api] += latency_s * 1e6 * count
        self._statuses["OK"] += count

    def failed(self, status, count=1):
        self._statuses[status] += count

    def page(self, *, buckets=True):
        name, lines = ":tensorflow:serving:request_latency", []
        for api, micros in self._micros.items():
            labels, count = f'model_name="ranker",API="{api}",entrypoint="REST"', 0
            for limit in LIMITS:
                count += self._buckets[api, limit]
                if buckets:
                    printed = "+Inf" if limit == math.inf else f"{limit:g}"
                    lines.append(f'{name}_bucket{{{labels},le="{printed}"}} {count}')
            lines += [f"{name}_sum{{{labels}}} {micros:g}", f"{name}_count{{{labels}}} {count}"]
        for status, count in self._statuses.items():
            lines.append(f':tensorflow:serving:request_count{{model_name="ranker",status="{status}"}} {count}')
        return "\n".join(lines) + "\n"


class TfServer(QueueingServer):
    """Each request first waits for a thread, unrecorded. So does the metrics page."""

    threads, scrapes, clock_speed = 64, 0, 1

    @contextmanager
    def running(self, port=0):
        self._metrics, self._threads = TfMetrics(), asyncio.Semaphore(self.threads)
        with super().running(port):
            yield self

    async def _handle(self, request):
        async with self._threads:
            if request.method == "GET":
                self.scrapes += 1
                return web.Response(text=self._metrics.page())
            start = time.monotonic()
            response = await super()._handle(request)
            if response.status == 200:
                self._metrics.answered((time.monotonic() - start) * self.clock_speed)
            else:
                self._metrics.failed("DEADLINE_EXCEEDED")
            return response
