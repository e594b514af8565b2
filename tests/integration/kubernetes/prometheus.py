"""A real Prometheus on loopback, which scrapes, or holds a past that a test wrote."""

import json
import subprocess
from collections import defaultdict
from contextlib import contextmanager

import urllib3

from tests.integration.kubernetes import programs
from tests.support.environment import free_port
from tests.support.kubernetes.local_pod import eventually


class Past:
    """Samples that promtool turns into Prometheus's blocks."""

    def __init__(self):
        self._series = defaultdict(list)

    def add(self, time, page, **labels):
        """Store a metrics page as a scrape with these target labels would."""
        target = ",".join(f'{name}="{value}"' for name, value in labels.items())
        for line in page.splitlines():
            if not line.startswith("#"):
                series, _, value = line.rpartition(" ")
                name, _, own = series.rstrip("}").partition("{")
                self._series[f"{name}{{{','.join(filter(None, [own, target]))}}}"].append((value, time))

    def write(self, folder):
        lines = [f"{series} {value} {time}\n" for series, samples in self._series.items() for value, time in samples]
        (folder / "past.txt").write_text("".join(lines) + "# EOF\n")
        create = ["tsdb", "create-blocks-from", "--max-block-duration=72h", "openmetrics"]
        programs.run(programs.promtool(), *create, folder / "past.txt", folder / "data")


@contextmanager
def running_prometheus(folder, config=None, past=None, more_flags=()):
    """Yield its address."""
    folder.mkdir(exist_ok=True)
    if past is not None:
        past.write(folder)
    (folder / "prometheus.yml").write_text(json.dumps(config or {}))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    flags += more_flags

    def is_ready():
        assert process.poll() is None, (folder / "log").read_text()
        try:
            return urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    with (folder / "log").open("w") as log:
        process = subprocess.Popen([programs.prometheus(), *flags], cwd=folder, env={}, stdout=log, stderr=log)
    try:
        eventually(is_ready)
        yield f"http://{address}"
    finally:
        process.kill()
        process.wait()
