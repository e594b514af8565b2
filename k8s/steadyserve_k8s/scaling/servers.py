"""What an autoscaler needs to know about the pods that it scales."""

from collections.abc import Sequence
from dataclasses import dataclass

from cdk8s import ApiObject

from steadyserve_control.spec.model_servers import SERVERS, TENSORFLOW, ModelServer


@dataclass(frozen=True, kw_only=True)
class Servers:
    """What a chart tells its ``Scaling``. ``cores`` and ``request_threads`` are those of one server.

    A server whose metrics show every request that waits has 0 for ``request_threads``.
    """

    deployment: ApiObject
    image: str
    image_pull_secrets: Sequence[str]
    cores: float
    request_threads: int
    server: str = TENSORFLOW.name


def server_of(servers: Servers | None) -> ModelServer:
    return TENSORFLOW if servers is None else SERVERS[servers.server]
