"""Where the load goes: any HTTP server, or a SageMaker endpoint."""

import json
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from aiohttp import ClientResponse

from steadyserve_cli.loadtest.answers import BUSY_STATUSES, Answer, Failure, excerpt
from steadyserve_cli.loadtest.measurements import Subject
from steadyserve_cli.payloads import Payload


class Fleet(NamedTuple):
    """The replicas behind a target. ``version`` changes when they are replaced."""

    ready: int
    desired: int
    version: str = ""

    def __str__(self) -> str:
        return f"{self.ready} of {self.desired} replicas ready"


@dataclass
class Target:
    """A server that takes a POST.

    Attributes:
        first_fleet: The replicas that `subject` counted, or ``None`` if they cannot be seen.
        fleet: Looks at them again.
        ca_file: The certificates to trust, or ``None`` for the system's.
    """

    subject: Subject
    url: str
    given_headers: Mapping[str, str]
    first_fleet: Fleet | None
    fleet: Callable[[], Fleet | None]
    ca_file: str | None = None

    def headers(self, payload: Payload) -> Mapping[str, str]:
        return {"content-type": payload.content_type, **self.given_headers}

    def failure(self, response: ClientResponse, body: bytes) -> Failure:
        """Explain an answer whose status is not a success."""
        return Failure(f"HTTP {response.status} {excerpt(body)}", busy=response.status in BUSY_STATUSES)

    def answer(self) -> Answer:
        """Return a judge for one answer."""
        return Answer()


def url_target(url: str, headers: Mapping[str, str], deployment: str | None, replicas: int | None) -> Target:
    """With a ``deployment``, kubectl counts its pods."""
    name, fleet = _without_secrets(url), _read_deployment(deployment)
    subject = Subject(name, "kubernetes" if deployment else None, count_replicas(fleet, replicas, name) or 1)
    return Target(subject, url, headers, fleet, lambda: _read_deployment(deployment))


def count_replicas(fleet: Fleet | None, given: int | None, name: str) -> int | None:
    """Return the replicas that share the load. A fleet that is changing, or is not as the user says, is refused."""
    if fleet is None:
        return given
    if fleet.ready != fleet.desired or not fleet.ready:
        raise ValueError(f"{name} has {fleet}; test it when it has at least one, and all are ready")
    if given not in (None, fleet.ready):
        raise ValueError(f"--replicas is {given}, but {name} has {fleet.ready}; leave it out")
    return fleet.ready


def proxy_for(url: str) -> str | None:
    """Return the environment's proxy. aiohttp would look it up again for each request, in a thread."""
    parts = urlsplit(url)
    local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return None if local or proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)


def _without_secrets(url: str) -> str:
    """Check the address, and return it without the password and the query, to show and to store."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(f"--url is {url!r}; give a whole address, such as http://localhost:8501/v1/models/m:predict")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _read_deployment(deployment: str | None) -> Fleet | None:
    if not deployment:
        return None
    namespace, _, name = deployment.rpartition("/")
    where = [f"--namespace={namespace}"] if namespace else []
    command = ["kubectl", "get", "deployment", "--output=json", "--request-timeout=20s", *where, "--", name]
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL)
    except FileNotFoundError as error:
        raise ValueError("--deployment needs kubectl; put it on PATH, or pass --replicas instead") from error
    if result.returncode:
        raise ValueError(f"kubectl could not read --deployment {deployment}: {result.stderr}")
    found = json.loads(result.stdout)
    revision = found["metadata"].get("annotations", {}).get("deployment.kubernetes.io/revision", "")
    return Fleet(found.get("status", {}).get("readyReplicas", 0), found["spec"]["replicas"], revision)
