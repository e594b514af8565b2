"""What an autoscaler needs to know about the pods that it scales."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cdk8s import ApiObject

from steadyserve_control.spec.model_servers import TENSORFLOW, Histogram, ModelServer
from steadyserve_control.spec.pod_queries import SERVER_CONTAINER

SetGoals = Callable[[Sequence[tuple[Histogram, float]]], None]


@dataclass(frozen=True, kw_only=True)
class Servers:
    """What a chart tells its ``Scaling``. ``cores`` and ``request_threads`` are those of one server.

    A server whose metrics show every request that waits has 0 for ``request_threads``. For a Deployment that the
    chart did not make, ``existing`` has its name, and there is no ``deployment``. A chart that can place its server's
    buckets gives ``set_goals``, which takes each histogram with a goal in seconds.
    """

    deployment: ApiObject | None
    image: str
    image_pull_secrets: Sequence[str]
    cores: float
    request_threads: int
    server: ModelServer = TENSORFLOW
    container: str = SERVER_CONTAINER
    existing: str = ""
    set_goals: SetGoals | None = None
