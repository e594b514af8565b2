"""A controller and its workloads on the fake AWS, a tick at a time."""

import json
import zlib
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from steadyserve_control.aws.clients import Clients
from steadyserve_control.aws.platform import aws_ports
from steadyserve_control.aws.telemetry import LogReporter
from steadyserve_control.loop.tick import Tick
from steadyserve_control.policy import Hysteresis, Policy
from steadyserve_control.spec.names import WorkloadKey, parameter_name
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.stored_policy import policy_to_json
from tests.support.controller.fake_aws import START, FakeAws, botocore_session
from tests.support.controller.fake_sagemaker import Replicas

TABLE = "Test-Table"
DEFAULT_POLICY = Hysteresis(target=4)


def key_of(replicas: Replicas) -> WorkloadKey:
    return WorkloadKey(replicas.endpoint, "component" if replicas.kind == "component" else "variant", replicas.name)


def minute_of(time: float) -> int:
    """Minutes since the first tick."""
    return int(time // 60 - START // 60)


class World:
    def __init__(self, make_session: Callable[[FakeAws], Any] = botocore_session) -> None:
        self.aws = FakeAws()
        self.session = make_session(self.aws)
        self.lines: list[Mapping[str, Any]] = []
        self.scheduled: float = START - 60

    def add(
        self,
        endpoint: str = "ranker",
        *,
        name: str = "AllTraffic",
        kind: str = "variant",
        count: int = 2,
        in_flight: float | Callable[[int], float] = 8,
        **settings: Any,
    ) -> Replicas:
        """Deploy a workload. `in_flight` is constant, or a function of the minutes since the first tick."""
        by_minute = in_flight if callable(in_flight) else lambda minute: in_flight
        replicas = Replicas(kind, endpoint, name, count, count, lambda time: by_minute(minute_of(time)))
        self.aws.sagemaker.add(replicas)
        self.deploy(replicas, **settings)
        return replicas

    def deploy(self, replicas: Replicas, policy: Policy = DEFAULT_POLICY, suffix: str = "a", **settings: Any) -> None:
        values: dict[str, Any] = {"min_capacity": 1, "max_capacity": 10, **settings}
        document = Settings(replicas.kind, policy_to_json(policy), **values).to_json()
        self.aws.parameters[self.parameter_of(replicas, suffix)] = (json.dumps(document), self.aws.now)

    def parameter_of(self, replicas: Replicas, suffix: str = "a") -> str:
        return parameter_name(TABLE, key_of(replicas), suffix)

    def item_of(self, replicas: Replicas) -> dict[str, Any]:
        return self.aws.items[str(key_of(replicas))]

    def state_of(self, replicas: Replicas) -> Any:
        """What the workload's policy remembers."""
        return json.loads(self.item_of(replicas)["state"]["S"]).get("policy_state")

    def edit_record(self, replicas: Replicas, **fields: Any) -> None:
        """Change fields of the stored record, as a writer who knows its checksum would."""
        item = self.item_of(replicas)
        text = json.dumps(json.loads(item["state"]["S"]) | fields)
        item.update(state={"S": text}, checksum={"S": f"{zlib.crc32(text.encode()):08x}"})

    def invoke(self, scheduled: float, clock_error_s: float = 0) -> None:
        """Run the Lambda now, from a cold start: nothing but the table carries over."""
        clock: Any = SimpleNamespace(time=lambda: self.aws.now + clock_error_s, sleep=self.aws.sleep)
        Tick(aws_ports(Clients(self.session), TABLE, clock, LogReporter(self.lines.append))).run(scheduled)

    def run(self, minutes: int = 1, clock_error_s: float = 0) -> None:
        for _ in range(minutes):
            self.scheduled += 60
            self.aws.now = max(self.aws.now, self.scheduled)
            self.invoke(self.scheduled, clock_error_s)

    def orders(self, replicas: Replicas | None = None) -> list[tuple[int, int]]:
        """The minute and the count of each accepted resize."""
        return [
            (minute_of(order.time), order.after)
            for order in self.aws.sagemaker.orders
            if replicas is None or order.replicas is replicas
        ]

    def lines_of(self, replicas: Replicas) -> list[Mapping[str, Any]]:
        return [line for line in self.lines if line.get("Workload") == str(key_of(replicas))]

    def last(self, replicas: Replicas) -> Mapping[str, Any]:
        return self.lines_of(replicas)[-1]

    @property
    def health(self) -> Mapping[str, Any]:
        """The latest tick's summary."""
        return [line for line in self.lines if "Controller" in line][-1]
