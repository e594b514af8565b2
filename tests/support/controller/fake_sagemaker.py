"""A SageMaker that takes minutes to resize and refuses meanwhile, and the metrics that it would publish."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

VCPUS = 4
SECONDS_PER_REQUEST = 0.5
CPU_PERCENT_PER_REQUEST = 10
FIRST_CHUNK_SHARE = 0.2


def aws_error(code: str, message: str = "", status: int = 400) -> ClientError:
    response: Any = {"Error": {"Code": code, "Message": message}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(response, "Call")


class Answers(NamedTuple):
    """How one replica answers in a minute: after `least_s`, plus a wait that is exponential with the mean `wait_s`.

    Attributes:
        refused_share: The requests that get a 5XX, and no latency.
        bad_share: Those that get a 4XX, such as a 429.
        lost_share: Those that time out or lose their socket, and have neither a status nor a latency.
    """

    least_s: float = SECONDS_PER_REQUEST
    wait_s: float = 0
    refused_share: float = 0
    bad_share: float = 0
    lost_share: float = 0

    @property
    def mean_s(self) -> float:
        return self.least_s + self.wait_s

    def slower_than(self, seconds: float) -> float:
        if seconds < self.least_s:
            return 1
        return math.exp(-(seconds - self.least_s) / self.wait_s) if self.wait_s else 0

    def statistic(self, stat: str, requests: float, scale: float) -> float | None:
        """A latency's statistic in microseconds, after "CloudWatch statistics definitions"."""
        answered, microseconds = requests * (1 - self.refused_share - self.lost_share), 1e6 * scale
        if not answered:
            return None
        if rank := re.fullmatch(r"PR\(:(\d+)\)", stat):
            return 100 * (1 - self.slower_than(int(rank[1]) / microseconds))
        if percentile := re.fullmatch(r"p([\d.]+)", stat):
            return (self.least_s - self.wait_s * math.log(1 - float(percentile[1]) / 100)) * microseconds
        return {"Sum": answered * self.mean_s * microseconds, "SampleCount": answered}.get(stat)


def queueing(per_minute: float) -> Answers:
    """A server that takes 0.1 s, does 1,200 requests a minute flat out, and refuses the rest."""
    use = per_minute / 1200
    return Answers(0.1, min(0.02 * use / (1 - use), 10) if use < 1 else 10, max(1 - 1 / use, 0))


@dataclass
class Replicas:
    """A variant or a component.

    Attributes:
        in_flight: The load by Unix time, as requests in flight if each took `SECONDS_PER_REQUEST`.
        server: How a replica answers, by the requests that it gets in a minute.
        outcome: How the next scale-outs end: `arrives`, `rolls back`, `never arrives`, `hangs` or `over quota`.
    """

    kind: str
    endpoint: str
    name: str
    ready: int
    desired: int
    in_flight: Callable[[float], float] = lambda time: 0
    outcome: str = "arrives"
    done_at: float | None = None
    failure_reason: str = ""
    earlier_ready: list[tuple[float, int]] = field(default_factory=list)
    server: Callable[[float], Answers] = lambda per_minute: Answers()

    def set_ready(self, time: float, ready: int) -> None:
        self.earlier_ready.append((time, self.ready))
        self.ready = ready

    def ready_at(self, time: float) -> int:
        later = bisect_right(self.earlier_ready, time, key=lambda change: change[0])
        return self.earlier_ready[later][1] if later < len(self.earlier_ready) else self.ready

    def advance(self, now: float) -> None:
        if self.done_at is None or now < self.done_at:
            return
        outcome = self.outcome if self.desired > self.ready else "arrives"
        if outcome == "hangs":
            return
        self.failure_reason = "" if outcome in ("arrives", "over quota") else "InsufficientInstanceCapacity"
        if outcome == "rolls back":
            self.desired = self.ready
        elif outcome != "never arrives":
            self.set_ready(self.done_at, self.desired)
        self.done_at = None

    def datapoint(self, namespace: str, metric: str, dimensions: set[str], stat: str, minute: int) -> float | None:
        """Only the documented names answer, and idle traffic metrics publish nothing, which is the harder case."""
        load, ready = self.in_flight(minute), self.ready_at(minute + 30)
        requests = load * 60 / SECONDS_PER_REQUEST
        is_component = self.kind == "component"
        if self.kind == "async" and dimensions == {"EndpointName"}:
            backlog = (namespace, metric, stat) == ("AWS/SageMaker", "ApproximateBacklogSize", "Maximum")
            return load if backlog and load else None
        if dimensions != ({"InferenceComponentName"} if is_component else {"EndpointName", "VariantName"}):
            return None
        if not ready:
            refused = (namespace, metric, stat) == ("AWS/SageMaker", "NoCapacityInvocationFailures", "Sum")
            return requests if refused and is_component and load else None
        if namespace == "AWS/SageMaker":
            return self._traffic(metric, stat, requests, ready) if load and self.kind != "async" else None
        percent = load * CPU_PERCENT_PER_REQUEST / ready
        if is_component:
            usage = metric in ("CPUUtilizationNormalized", "GPUUtilizationNormalized") and stat == "Average"
            return percent if usage and namespace == "/aws/sagemaker/InferenceComponents" else None
        if namespace != "/aws/sagemaker/Endpoints" or metric not in ("CPUUtilization", "GPUUtilization"):
            return None
        # Each instance reports twice a minute, as with a publishing frequency of 30 s.
        return {"Average": percent * VCPUS, "Sum": percent * VCPUS * ready * 2, "SampleCount": ready * 2}.get(stat)

    def _traffic(self, metric: str, stat: str, requests: float, ready: int) -> float | None:
        answers = self.server(requests / ready)
        if metric in ("ModelLatency", "FirstChunkModelLatency"):
            return answers.statistic(stat, requests, FIRST_CHUNK_SHARE if metric != "ModelLatency" else 1)
        table = {
            ("Invocations", "Sum"): requests,
            ("Invocation4XXErrors", "Sum"): requests * answers.bad_share,
            ("Invocation5XXErrors", "Sum"): requests * answers.refused_share or None,
            ("InvocationModelErrors", "Sum"): requests
            * (answers.bad_share + answers.refused_share + answers.lost_share),
        }
        if self.kind == "component":
            table["InvocationsPerCopy", "Sum"] = requests / ready
            table["ConcurrentRequestsPerCopy", "Maximum"] = requests / 60 * answers.mean_s / ready
        else:
            table["InvocationsPerInstance", "Sum"] = requests / ready
        return table.get((metric, stat))


class Order(NamedTuple):
    time: float
    replicas: Replicas
    before: int
    after: int
    held: tuple[tuple[Replicas, int], ...] = ()
    """What each workload had running or on order, just after this was taken."""


class FakeSageMaker:
    scale_out_s = 300
    scale_in_s = 90

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self.endpoints: dict[str, dict[str, Replicas]] = {}
        self.components: dict[str, Replicas] = {}
        self.forced_status: dict[str, str] = {}
        self.orders: list[Order] = []

    def add(self, replicas: Replicas) -> None:
        if replicas.kind == "component":
            self.components[replicas.name] = replicas
        else:
            self.endpoints.setdefault(replicas.endpoint, {})[replicas.name] = replicas

    def find(self, dimensions: dict[str, str]) -> Replicas | None:
        if "InferenceComponentName" in dimensions:
            found = self.components.get(dimensions["InferenceComponentName"])
        else:
            variants = self.endpoints.get(dimensions.get("EndpointName", ""), {})
            found = variants.get(dimensions.get("VariantName") or next(iter(variants), ""))
        if found:
            found.advance(self._now())
        return found

    def describe_endpoint(self, EndpointName: str) -> dict[str, Any]:
        if EndpointName not in self.endpoints:
            raise aws_error("ValidationException", f'Could not find endpoint "{EndpointName}".')
        variants = list(self.endpoints[EndpointName].values())
        status = self._status(EndpointName, variants)
        summaries = [
            {"VariantName": one.name, "CurrentInstanceCount": one.ready, "DesiredInstanceCount": one.desired}
            for one in variants
        ]
        return {
            "EndpointStatus": status,
            "FailureReason": max(one.failure_reason for one in variants),
            **({} if status == "Creating" else {"ProductionVariants": summaries}),
        }

    def describe_inference_component(self, InferenceComponentName: str) -> dict[str, Any]:
        one = self.components[InferenceComponentName]
        return {
            "InferenceComponentStatus": self._status(one.name, [one]),
            "FailureReason": one.failure_reason,
            "RuntimeConfig": {"CurrentCopyCount": one.ready, "DesiredCopyCount": one.desired},
        }

    def update_endpoint_weights_and_capacities(
        self, EndpointName: str, DesiredWeightsAndCapacities: list[dict[str, Any]]
    ) -> dict[str, Any]:
        if self.describe_endpoint(EndpointName)["EndpointStatus"] != "InService":
            raise aws_error("ValidationException", f'Cannot update in-progress endpoint "{EndpointName}".')
        (change,) = DesiredWeightsAndCapacities
        return self._order(self.endpoints[EndpointName][change["VariantName"]], change["DesiredInstanceCount"])

    def update_inference_component_runtime_config(
        self, InferenceComponentName: str, DesiredRuntimeConfig: dict[str, int]
    ) -> dict[str, Any]:
        one = self.components[InferenceComponentName]
        if self._status(one.name, [one]) != "InService":
            message = f"Cannot update inference component {one.name} while it is in state UPDATE_RC_IN_PROGRESS."
            raise aws_error("ValidationException", message)
        return self._order(one, DesiredRuntimeConfig["CopyCount"])

    def _status(self, name: str, group: list[Replicas]) -> str:
        for one in group:
            one.advance(self._now())
        return self.forced_status.get(name, "Updating" if any(one.done_at for one in group) else "InService")

    def _order(self, one: Replicas, count: int) -> dict[str, Any]:
        if one.outcome == "over quota" and count > one.ready:
            raise aws_error("ResourceLimitExceeded", "The account-level service limit for endpoint usage is reached.")
        everyone = [*(each for group in self.endpoints.values() for each in group.values()), *self.components.values()]
        for each in everyone:
            each.advance(self._now())
        before, one.desired = one.desired, count
        held = tuple((each, max(each.ready, each.desired)) for each in everyone)
        self.orders.append(Order(self._now(), one, before, count, held))
        one.done_at = self._now() + (self.scale_out_s if count > one.ready else self.scale_in_s)
        return {}
