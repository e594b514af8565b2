"""The AWS that the controller talks to, in memory and on a made-up clock, with paging and API rates.

It honours conditions on writes, and each client's retries and time-out.

`direct_session` is the quick way in. `botocore_session` goes through real clients, which check every request.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import boto3
from botocore import xform_name
from botocore.exceptions import ClientError, ReadTimeoutError

from tests.support.controller.fake_sagemaker import FakeSageMaker, aws_error

START = 1_800_000_000 + 12  # A schedule fires at some second of the minute.
CALLS_PER_SECOND = {
    "update_endpoint_weights_and_capacities": 1,
    "update_inference_component_runtime_config": 1,
    "describe_endpoint": 5,
    "describe_inference_component": 5,
    "get_parameters_by_path": 40,
    "get_metric_data": 50,
}
METRIC_FILLS_S = 45

Hook = Callable[[str, dict[str, Any]], None]


class ConditionFailed(ClientError):
    pass


class ClientSettings(NamedTuple):
    attempts: int
    read_timeout_s: float

    @classmethod
    def of(cls, config: Any) -> "ClientSettings":
        """What a `botocore.config.Config` asks for, with botocore's defaults for the rest."""
        retries = getattr(config, "retries", None) or {}
        retried = retries.get("max_attempts", 2 if retries.get("mode") == "standard" else 4)
        return cls(retries.get("total_max_attempts", retried + 1), getattr(config, "read_timeout", 60))


class FakeAws:
    """It is the controller's clock too.

    Attributes:
        before: Called with each operation and its arguments. It may raise, as may `after`, when the call has worked.
        latency_s: The time that each call takes, by operation.
        hidden_metrics: Tells which metrics, by name, have no datapoints at all.
        late_s: How much later than usual a metric's points arrive, by its name.
        other_metrics: Values by minute, for a metric's name or an expression's text.
        retention_s: How far back from the end of a query there are points.
    """

    def __init__(self) -> None:
        self.now: float = START
        self.sagemaker = FakeSageMaker(self.time)
        self.parameters: dict[str, tuple[str, float]] = {}
        self.items: dict[str, dict[str, Any]] = {}
        self._lagging_items: dict[str, dict[str, Any]] = {}
        self.scalable_targets: set[str] = set()
        self.queue_depths: dict[str, tuple[int, int]] = {}
        self.other_metrics: dict[str, Callable[[int], float | None]] = {}
        self.hidden_metrics: Callable[[str], bool] = lambda name: False
        self.late_s: dict[str, float] = {}
        self.metric_status = "Complete"
        self.retention_s = 15 * 86400
        self.points_per_page = 100_800
        self.before: Hook = lambda operation, arguments: None
        self.after: Hook = lambda operation, arguments: None
        self.latency_s: dict[str, float] = defaultdict(lambda: 0.03)
        self.calls: Counter[str] = Counter()
        self.metrics_requested = 0
        self.throttled = 0
        self._recent: dict[str, deque[float]] = {name: deque(maxlen=rate) for name, rate in CALLS_PER_SECOND.items()}

    def time(self) -> float:
        return self.now

    def sleep(self, seconds: float) -> None:
        self.now += seconds

    def call(self, client: ClientSettings, operation: str, **arguments: Any) -> dict[str, Any]:
        """Make a call as botocore would: again after throttling, a 5xx or a time-out, while attempts are left."""
        for attempt in range(1, client.attempts):
            try:
                return self._attempt(client, operation, arguments)
            except ReadTimeoutError:
                pass
            except ClientError as error:
                if "Throttl" not in str(error) and error.response["ResponseMetadata"]["HTTPStatusCode"] < 500:
                    raise
            self.sleep(2**attempt / 4)
        return self._attempt(client, operation, arguments)

    def _attempt(self, client: ClientSettings, operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self.calls[operation] += 1
        self.before(operation, arguments)
        recent = self._recent.get(operation)
        if recent is not None:
            if len(recent) == recent.maxlen and self.now - recent[0] < 0.999:
                self.throttled += 1
                raise aws_error("ThrottlingException", "Rate exceeded")
            recent.append(self.now)
        self.now += min(self.latency_s[operation], client.read_timeout_s)
        answer: dict[str, Any] = getattr(self if hasattr(self, operation) else self.sagemaker, operation)(**arguments)
        self.after(operation, arguments)
        if self.latency_s[operation] > client.read_timeout_s:
            raise ReadTimeoutError(endpoint_url=operation)
        return answer

    def get_parameters_by_path(self, Path: str, Recursive: bool, NextToken: str = "0") -> dict[str, Any]:
        names = [name for name in self.parameters if name.startswith(f"{Path}/") and Recursive]
        start = int(NextToken)
        page = [self.get_parameter(name)["Parameter"] for name in names[start : start + 10]]
        return {"Parameters": page} | ({"NextToken": str(start + 10)} if start + 10 < len(names) else {})

    def get_parameter(self, Name: str) -> dict[str, Any]:
        value, modified = self.parameters[Name]
        return {"Parameter": {"Name": Name, "Value": value, "LastModifiedDate": datetime.fromtimestamp(modified, UTC)}}

    def scan(self, TableName: str, ConsistentRead: bool = False, ExclusiveStartKey: Any = None) -> dict[str, Any]:
        items = self._readable(ConsistentRead)
        after = ExclusiveStartKey["workload"]["S"] if ExclusiveStartKey else ""
        page, size = [], 0
        for key in sorted(key for key in items if key > after):
            page.append(dict(items[key]))
            size += item_bytes(items[key])
            if size > 2**20:
                return {"Items": page, "LastEvaluatedKey": {"workload": {"S": key}}}
        return {"Items": page}

    def get_item(self, TableName: str, Key: Any, ConsistentRead: bool = False) -> dict[str, Any]:
        item = self._readable(ConsistentRead).get(Key["workload"]["S"])
        return {"Item": dict(item)} if item else {}

    def put_item(self, TableName: str, Item: Any, **condition: Any) -> dict[str, Any]:
        self._check(Item["workload"]["S"], **condition)
        self._lagging_items = dict(self.items)
        self.items[Item["workload"]["S"]] = dict(Item)
        return {}

    def delete_item(self, TableName: str, Key: Any, **condition: Any) -> dict[str, Any]:
        self._check(Key["workload"]["S"], **condition)
        self.items.pop(Key["workload"]["S"], None)
        return {}

    def _readable(self, consistent: bool) -> dict[str, dict[str, Any]]:
        """An eventually consistent read always misses the latest write."""
        return self.items if consistent else self._lagging_items

    def _check(
        self,
        key: str,
        ConditionExpression: str | None = None,
        ExpressionAttributeNames: Any = None,
        ExpressionAttributeValues: Any = None,
        ReturnValuesOnConditionCheckFailure: str = "NONE",
    ) -> None:
        item = self.items.get(key, {})
        if ConditionExpression is None:
            return
        if not _holds(ConditionExpression, item, ExpressionAttributeNames or {}, ExpressionAttributeValues or {}):
            old = {"Item": item} if item and ReturnValuesOnConditionCheckFailure == "ALL_OLD" else {}
            response: Any = aws_error("ConditionalCheckFailedException").response | old
            raise ConditionFailed(response, "PutItem")

    def describe_scalable_targets(self, ServiceNamespace: str, NextToken: str = "0") -> dict[str, Any]:
        start, held = int(NextToken), sorted(self.scalable_targets) if ServiceNamespace == "sagemaker" else []
        page = [{"ResourceId": one} for one in held[start : start + 50]]
        return {"ScalableTargets": page} | ({"NextToken": str(start + 50)} if start + 50 < len(held) else {})

    def get_queue_attributes(self, QueueUrl: str, AttributeNames: list[str]) -> dict[str, Any]:
        names = ("ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible")
        depths = dict(zip(names, self.queue_depths[QueueUrl], strict=True))
        return {"Attributes": {name: str(depths[name]) for name in AttributeNames}}

    def get_metric_data(
        self, MetricDataQueries: list[Any], StartTime: int, EndTime: int, NextToken: str = "0"
    ) -> dict[str, Any]:
        assert 1 <= len(MetricDataQueries) <= 500
        assert StartTime % 60 == EndTime % 60 == 0
        assert self.now - 15 * 86400 < StartTime < EndTime
        self.metrics_requested += sum("MetricStat" in query for query in MetricDataQueries)
        results, skip, room, more = [], int(NextToken), self.points_per_page, False
        for query in MetricDataQueries:
            if not query.get("ReturnData", True):
                continue
            points = self._points(query, max(StartTime, EndTime - self.retention_s), EndTime)
            shown, left = points[skip : skip + room], len(points) > skip + room
            skip, room, more = max(skip - len(points), 0), room - len(shown), more or left
            results.append(
                {
                    "Id": query["Id"],
                    "Timestamps": [datetime.fromtimestamp(time, UTC) for time, _ in shown],
                    "Values": [value for _, value in shown],
                    "StatusCode": "PartialData" if left else self.metric_status,
                }
            )
        token = {"NextToken": str(int(NextToken) + self.points_per_page)} if more else {}
        return {"MetricDataResults": results, **token}

    def _points(self, query: Any, start: int, end: int) -> list[tuple[int, float]]:
        """Newest first. A sum holds only half of its minute until it has had time to fill."""
        stat = query.get("MetricStat", {})
        metric = stat.get("Metric", {})
        name = query.get("Expression") or metric["MetricName"]
        dimensions = {dimension["Name"]: dimension["Value"] for dimension in metric.get("Dimensions", [])}
        value_at = self.other_metrics.get(name)
        if replicas := self.sagemaker.find(dimensions):
            value_at = partial(replicas.datapoint, metric["Namespace"], name, set(dimensions), stat["Stat"])
        if value_at is None or self.hidden_metrics(name):
            return []
        period = query.get("Period") or stat["Period"]
        points = []
        for time in reversed(range(start, min(end, int(self.now - self.late_s.get(name, 0))), period)):
            if (value := value_at(time)) is not None:
                filling = stat.get("Stat") == "Sum" and self.now < time + period + METRIC_FILLS_S
                points.append((time, value / 2 if filling else value))
        return points


def _holds(expression: str, item: dict[str, Any], names: dict[str, str], values: dict[str, Any]) -> bool:
    """Evaluate as much of DynamoDB's condition language as one comparison. Anything else fails the test."""
    match re.split(r"[ ()]+", expression.strip(" )")):
        case ["attribute_exists" | "attribute_not_exists" as function, name]:
            return (names.get(name, name) in item) == (function == "attribute_exists")
        case [name, "=" | "<>" as operator, value]:
            return bool(item.get(names.get(name, name)) == values[value]) == (operator == "=")
    raise AssertionError(f"the fake cannot evaluate {expression!r}")


def item_bytes(item: dict[str, Any]) -> int:
    return sum(len(name) + len(str(*value.values())) for name, value in item.items())


class _DirectClient:
    exceptions = SimpleNamespace(ConditionalCheckFailedException=ConditionFailed)

    def __init__(self, aws: FakeAws, config: Any) -> None:
        self._call = partial(aws.call, ClientSettings.of(config))

    def __getattr__(self, operation: str) -> Any:
        return partial(self._call, operation)

    def get_paginator(self, operation: str) -> Any:
        return SimpleNamespace(paginate=partial(self._pages, operation))

    def _pages(self, operation: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        while True:
            yield (page := self._call(operation, **arguments))
            if "NextToken" in page:
                arguments["NextToken"] = page["NextToken"]
            elif "LastEvaluatedKey" in page:
                arguments["ExclusiveStartKey"] = page["LastEvaluatedKey"]
            else:
                return


def direct_session(aws: FakeAws) -> Any:
    return SimpleNamespace(client=lambda service, config=None: _DirectClient(aws, config))


def botocore_session(aws: FakeAws) -> Any:
    """Real clients, which take long to make, are shared: they answer for the latest fake that was given."""
    _current.aws = aws
    return SimpleNamespace(client=lambda service, config=None: _real_client(service, ClientSettings.of(config)))


_current = SimpleNamespace(aws=None)


@cache
def _boto3_session() -> boto3.Session:
    return boto3.Session(aws_access_key_id="testing", aws_secret_access_key="testing", region_name="us-east-1")


@cache
def _real_client(service: Any, settings: ClientSettings) -> Any:
    def remember(params: Any, context: Any, **_: Any) -> None:
        context["arguments"] = dict(params)

    def answer(model: Any, context: Any, **_: Any) -> Any:
        try:
            found = _current.aws.call(settings, xform_name(model.name), **context["arguments"])
            return SimpleNamespace(status_code=200), found
        except ClientError as error:
            return SimpleNamespace(status_code=400), error.response

    client = _boto3_session().client(service)
    client.meta.events.register("before-parameter-build", remember)
    client.meta.events.register("before-call", answer)
    return client
