"""Every fault at once on the fake AWS, judged against the fake's own truth and not the controller's records."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from botocore.exceptions import ClientError, ReadTimeoutError

from steadyserve_control.spec.shares import Share
from tests.support.controller.chaos import CALM_TICKS, MAXIMUM, POLICY, Chaos, Crash, plateaus, wrong_orders
from tests.support.controller.fake_aws import START, direct_session
from tests.support.controller.fake_sagemaker import SECONDS_PER_REQUEST, Order, Replicas, aws_error
from tests.support.controller.world import World, key_of


class AwsChaos(Chaos):
    def __init__(self, world: World, workloads: list[Replicas], seed: int) -> None:
        super().__init__(seed)
        self.world, self.aws, self.workloads = world, world.aws, workloads
        self._good_parameters = dict(self.aws.parameters)

    def run(self, ticks: int) -> None:
        self.aws.before, self.aws.after = self._before, self._after
        for _ in range(ticks):
            self._disturb(self.random.choice(self.workloads))
            self.world.scheduled += 60
            self.aws.now = max(self.aws.now, self.world.scheduled + self.random.uniform(0, 8))
            self.ticks_of_a_minute(self.world.scheduled)
            self.world.lines.clear()
        self._heal()
        self.aws.before = self.aws.after = lambda operation, arguments: None

    def orders_of(self, replicas: Replicas) -> list[Order]:
        return [order for order in self.aws.sagemaker.orders if order.replicas is replicas]

    def wrong_orders(self) -> list[str]:
        return [
            f"{key_of(one)}: {complaint}"
            for one in self.workloads
            for complaint in wrong_orders(self.orders_of(one), one.in_flight, _minimum(one.kind))
        ]

    def invoke(self, scheduled: float, clock_error_s: float = 0) -> None:
        with suppress(Crash, ClientError, ReadTimeoutError):
            self.world.invoke(scheduled, clock_error_s)

    def _before(self, operation: str, arguments: dict[str, Any]) -> None:
        # Often enough that a client's retries fail too.
        if self.happens("throttling", 0.05):
            raise aws_error("ThrottlingException", "Rate exceeded")
        if self.happens("server error", 0.01):
            raise aws_error("InternalFailure", status=500)
        self.perhaps_overlap(self.world.scheduled, self.aws.now)

    def _after(self, operation: str, arguments: dict[str, Any]) -> None:
        weight = 10 if operation.startswith("update") else 1
        if self.happens("time-out", 0.004 * weight):
            self.aws.sleep(5)
            raise ReadTimeoutError(endpoint_url=operation)
        if self.happens("server error after the work", 0.003 * weight):
            raise aws_error("InternalFailure", status=500)
        if self.happens("crash", 0.004 * weight):
            raise Crash

    def _disturb(self, replicas: Replicas) -> None:
        aws, item = self.aws, self.aws.items.get(str(key_of(replicas)), {})
        if self.random.random() < 0.15:
            self._heal()
        if self.happens("missing metrics", 0.01):
            aws.hidden_metrics = lambda name: True
        if self.happens("missing traffic metrics", 0.01):
            aws.hidden_metrics = lambda name: "Utilization" not in name
        if self.happens("incomplete metrics", 0.005):
            aws.metric_status = "InternalError"
        if self.happens("damaged settings", 0.03):
            name = self.world.parameter_of(replicas)
            text = self._good_parameters[name][0]
            wider = text.replace(f'"max_capacity": {MAXIMUM}', '"max_capacity": 99, "typo": 1')
            aws.parameters[name] = (self.random.choice([wider, text[:50], "null"]), aws.now)
        if self.happens("damaged overrides", 0.005):
            item["overrides"] = {"S": '{"values": {"max_capacity": 99}}'}
        if self.happens("damaged state", 0.01) and "state" in item:
            text = item["state"]["S"]
            item["state"] = {"S": self.random.choice([text.replace('"since":18', '"since":17'), text[1:], ""])}
        if self.happens("lost state", 0.002):
            aws.items.pop(str(key_of(replicas)), None)
        if self.happens("no capacity", 0.02):
            replicas.outcome = self.random.choice(["rolls back", "never arrives", "hangs", "over quota"])
        if self.happens("change by hand", 0.004) and not replicas.done_at:
            replicas.desired = self.random.randint(1, MAXIMUM + 5)
            replicas.set_ready(aws.now, replicas.desired)

    def _heal(self) -> None:
        self.aws.parameters = dict(self._good_parameters)
        self.aws.hidden_metrics, self.aws.metric_status = lambda name: False, "Complete"
        for item in self.aws.items.values():
            item.pop("overrides", None)
        for replicas in self.workloads:
            replicas.outcome = "arrives"


def late_share(replicas: Replicas, goal_s: float, minutes: range) -> float:
    """The true share of requests that were slow or refused, in those minutes since the first tick."""
    late = total = 0.0
    for time in (START // 60 * 60 + 60 * minute for minute in minutes):
        requests = replicas.in_flight(time) * 60 / SECONDS_PER_REQUEST
        answers = replicas.server(requests / replicas.ready_at(time + 30))
        late += requests * (answers.refused_share + (1 - answers.refused_share) * answers.slower_than(goal_s))
        total += requests
    return late / total


def _minimum(kind: str) -> int:
    return 2 if kind == "variant" else 0


def four_workloads_in_chaos(seed: int, ticks: int, shares: Sequence[Share | None] = (None,) * 4) -> AwsChaos:
    """Run each kind, and two variants that share an endpoint, through the faults and then through a calm spell."""
    world = World(direct_session)
    shapes = [("a", "A", "variant"), ("a", "B", "variant"), ("b", "A", "async"), ("c", "small", "component")]
    workloads = [
        world.add(
            endpoint,
            name=name,
            kind=kind,
            in_flight=plateaus(f"{seed} {endpoint} {name}", ticks),
            policy=POLICY,
            min_capacity=_minimum(kind),
            max_capacity=MAXIMUM,
            share=share,
        )
        for (endpoint, name, kind), share in zip(shapes, shares, strict=True)
    ]
    chaos = AwsChaos(world, workloads, seed)
    chaos.run(ticks)
    world.run(CALM_TICKS)
    return chaos
