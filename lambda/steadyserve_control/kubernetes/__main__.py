"""The pod's entry point: a tick each minute, until it is told to stop."""

import json
import os
import signal
import threading
import time
from pathlib import Path

from steadyserve_control.kubernetes.api import Api
from steadyserve_control.kubernetes.pages import serve_pages
from steadyserve_control.kubernetes.platform import kubernetes_ports
from steadyserve_control.kubernetes.reporter import PodReporter
from steadyserve_control.kubernetes.transport import HttpServer
from steadyserve_control.loop.reports import print_line
from steadyserve_control.loop.tick import Tick
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.spec import pod

_HUNG_AFTER_S = 600


def main() -> None:
    stopping = _set_on_sigterm()
    setup = pod.PodSetup.from_environment(os.environ)
    account = os.environ[pod.ACCOUNT_VARIABLE]
    deployment, state = setup.deployment_name(account), setup.state_name(account)
    api = _api(Path(setup.account_folder))
    prometheus = Prometheus(
        HttpServer(
            setup.prometheus_url,
            token_file=setup.prometheus_token_file,
            ca_file=setup.prometheus_ca_file,
            headers=json.loads(setup.prometheus_headers or "{}"),
            headers_folder=setup.prometheus_headers_folder,
        )
    )
    reporter = PodReporter(api, setup.chart, deployment, print_line)
    began = time.monotonic()
    pages = {
        pod.METRICS_PATH: reporter.metrics_page,
        pod.READY_PATH: lambda: "ok" if reporter.is_working else None,
        pod.LIVE_PATH: lambda: "ok" if time.monotonic() - began < _HUNG_AFTER_S else None,
    }
    serve_pages(os.environ[pod.ADDRESS_VARIABLE], setup.port, pages)
    while True:
        began = time.monotonic()
        # Every copy calls a tick by its minute, so the loop takes a second copy's for a duplicate.
        minute = time.time() // 60 * 60
        try:
            Tick(kubernetes_ports(api, prometheus, setup, deployment, time, reporter, state)).run(minute)
        except Exception as error:
            reporter.failure(error, minute)
        if stopping.wait(max(minute + 60 - time.time(), 0)):
            return


def _set_on_sigterm() -> threading.Event:
    """The event is looked at only between ticks, so a rollout cuts none short. Call this before any thread starts."""
    stopping = threading.Event()

    # Not sigtimedwait, which makes up a signal when the process was frozen past its time-out.
    def wait() -> None:
        signal.sigwait({signal.SIGTERM})
        stopping.set()

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait, daemon=True).start()
    return stopping


def _api(account: Path) -> Api:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    server = HttpServer(url, token_file=str(account / "token"), ca_file=str(account / "ca.crt"))
    return Api(server, (account / "namespace").read_text().strip())


if __name__ == "__main__":
    main()
