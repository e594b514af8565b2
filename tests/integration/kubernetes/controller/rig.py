"""What a cluster has besides its control plane: pods that serve, callers, and the controller's own process."""

import asyncio
import json
import math
import random
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import urllib3

from tests.integration.kubernetes.cluster import is_ready
from tests.support.environment import free_port
from tests.support.kubernetes.local_pod import LocalPod
from tests.support.kubernetes.tf_server import TfServer

SPEED = 15
MINUTE_S = 60 / SPEED
_CATCH_UP_S = 0.5
_FAST_CLOCK = Path(__file__).with_name("fast_clock.py")


class FastTfServer(TfServer):
    clock_speed = SPEED


@contextmanager
def in_a_thread(work):
    """Run `work(stop)` until the block ends, and then raise what it raised."""
    stop, errors = threading.Event(), []

    def run():
        try:
            work(stop)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if errors:
            raise errors[0]


class Pods:
    """Runs a server for each of a Deployment's pods, and lists it for Prometheus.

    A pod is ready once it is scraped, but no more than `room` are, as in a cluster that has yet to add a node.
    """

    def __init__(self, cluster, namespace, targets_file, *, room, **server_settings):
        self._cluster, self._namespace, self._targets_file = cluster, namespace, targets_file
        self._settings, self._servers = server_settings, {}
        self.room, self.ready_urls = room, []

    def follow(self, stop):
        with ExitStack() as every_server:
            while not stop.wait(0.25):
                pods = {
                    pod["metadata"]["name"]: pod
                    for pod in self._cluster.pods(self._namespace)
                    if pod["metadata"]["labels"]["app.kubernetes.io/name"] == "tensorflow-serving"
                }
                if pods.keys() != self._servers.keys():
                    self._servers = {
                        name: self._servers.get(name)
                        or every_server.enter_context(FastTfServer(**self._settings).running())
                        for name in pods
                    }
                    list_targets(
                        self._targets_file, self._namespace, {name: one.url for name, one in self._servers.items()}
                    )
                self.ready_urls = [self._servers[name].url for name, pod in pods.items() if is_ready(pod)]
                scraped = [pod for name, pod in pods.items() if not is_ready(pod) and self._servers[name].scrapes]
                for pod in scraped[: max(self.room - len(self.ready_urls), 0)]:
                    self._cluster.make_ready(pod)


def list_targets(file, namespace, urls):
    """Tell Prometheus where each pod is."""
    targets = [
        {"targets": [urlsplit(url).netloc], "labels": {"namespace": namespace, "pod": pod}} for pod, url in urls.items()
    ]
    file.with_suffix(".new").write_text(json.dumps(targets))
    file.with_suffix(".new").replace(file)


class Callers:
    """Poisson arrivals at `per_second`, which wait for no answer.

    `latencies` is in the order of sending. It has None for a request under way, and infinity for one that failed.
    """

    def __init__(self, pods, per_second):
        self._pods, self.per_second, self.latencies = pods, per_second, []

    def send(self, stop):
        asyncio.run(self._send(stop))

    def late(self, goal_s, first):
        """Whether each request was late, from the number `first` up to the oldest that is still under way."""
        return [each > goal_s for each in takewhile(lambda each: each is not None, self.latencies[first:])]

    async def _send(self, stop):
        chance, due = random.Random(0), time.monotonic()
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
            asyncio.TaskGroup() as calls,
        ):
            while not stop.is_set():
                # What a stalled machine missed is dropped, since catching up would be a surge that no test asked for.
                due = max(due, time.monotonic() - _CATCH_UP_S) + chance.expovariate(self.per_second)
                await asyncio.sleep(due - time.monotonic())
                if urls := self._pods.ready_urls:
                    self.latencies.append(None)
                    calls.create_task(self._call(session, chance.choice(urls), len(self.latencies) - 1))

    async def _call(self, session, url, number):
        sent, answered = time.monotonic(), False
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(5), session.post(f"{url}/v1/models/ranker:predict", json={}) as response:
                answered = response.status == 200
        self.latencies[number] = time.monotonic() - sent if answered else math.inf


class ControllerPod:
    """The manifest's own command and files, on a Python that has no package installed, and on a faster clock."""

    def __init__(self, cluster, manifests, folder, *, secrets=None):
        found, self.port = manifests.controller, free_port()
        namespace, account = found.only("Deployment")["metadata"]["namespace"], found.pod["serviceAccountName"]
        cluster.write_account(namespace, account, folder / "account")
        python = folder / "bin" / "python3"
        python.parent.mkdir()
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{_FAST_CLOCK}" "$@"\n')
        python.chmod(0o755)
        self._pod = LocalPod(
            found,
            folder / "pod",
            secrets=secrets,
            path=str(python.parent),
            image={"/var/run/secrets/kubernetes.io/serviceaccount": folder / "account"},
            fields={"spec.serviceAccountName": account, "status.podIP": "127.0.0.1"},
        )
        api = urlsplit(cluster.url)
        self._env = {"KUBERNETES_SERVICE_HOST": api.hostname, "KUBERNETES_SERVICE_PORT": str(api.port)}
        self._probes = found.containers["controller"]

    def running(self, speed=SPEED):
        return self._pod.running("controller", STEADYSERVE_PORT=str(self.port), SPEED=str(speed), **self._env)

    @property
    def lines(self):
        """What the latest process has logged. Anything but JSON, such as a traceback, is an error."""
        log = self._pod.log("controller")
        assert "Traceback" not in log, log
        return [json.loads(line) for line in log.splitlines(keepends=True) if line.endswith("\n")]

    def outcomes(self):
        return [line["outcome"] for line in self.lines if "outcome" in line]

    def metrics(self):
        """The metrics page, or nothing while the process is starting."""
        try:
            return urllib3.request("GET", f"http://127.0.0.1:{self.port}/metrics", retries=False).data.decode()
        except urllib3.exceptions.HTTPError:
            return ""

    def passes(self, probe):
        path = self._probes[probe]["httpGet"]["path"]
        return urllib3.request("GET", f"http://127.0.0.1:{self.port}{path}").status == 200
