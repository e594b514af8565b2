"""An account whose endpoints have a past, in memory. It passes for a session and its clients, and has only reads."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace

from tests.support.controller.fake_sagemaker import aws_error, queueing
from tests.support.price_list import price_answer

PRICES = {"ml.c5.xlarge": 0.2, "ml.g5.12xlarge": 7.0}
_POINTS_A_PAGE = 100_800


def daily(peak):
    """Requests a minute that go from a twentieth of the peak to the peak and back each day."""
    return lambda minute: round(peak * (0.05 + 0.95 * math.sin(math.pi * minute / 1440) ** 4))


@dataclass
class Past:
    """One endpoint with one variant. `requests` and `replicas` take a Unix minute. Its replicas are `queueing`."""

    requests: object = daily(0)
    replicas: object = lambda minute: 2
    instance_type: str = "ml.c5.xlarge"
    kind: str = "real-time"
    region: str = "us-east-1"
    server: object = queueing
    components: dict = field(default_factory=dict)
    denied: tuple = ()
    stack: str = ""

    def datapoint(self, metric, stat, minute):
        requests, replicas = self.requests(minute), self.replicas(minute)
        if metric.startswith("CPUUtilization"):  # Each replica reports twice a minute.
            return 2 * replicas if stat == "SampleCount" and replicas else None
        if not requests or (self.kind == "async" and metric.startswith("Invocations")):
            return None
        if metric in ("Invocations", "InvocationsPerInstance", "InvocationsPerCopy"):
            return requests if metric == "Invocations" else requests / replicas
        answers = self.server(requests / replicas)
        if metric == "ModelLatency":
            return answers.mean_s * 1e6 if stat == "Average" else answers.statistic(stat, requests, 1)
        if metric in ("InvocationModelErrors", "Invocation5XXErrors"):
            return requests * answers.refused_share
        return answers.mean_s * 1000 if metric == "TotalProcessingTime" else None


@cache
def _at(minute):
    return datetime.fromtimestamp(60 * minute, UTC)


class BilledAccount:
    def __init__(self, endpoints, region_name="us-east-1", denied=(), used=None):
        self.endpoints, self.region_name, self.denied = endpoints, region_name, denied
        self.used = Counter() if used is None else used

    def client(self, service, region_name=None, config=None):
        return BilledAccount(self.endpoints, region_name or self.region_name, self.denied, self.used)

    def get_paginator(self, operation):
        def paginate(**arguments):
            self._allow(self.denied, operation, self.region_name)
            return getattr(self, f"_{operation}")(**arguments)

        return SimpleNamespace(paginate=paginate)

    @staticmethod
    def _allow(denied, *names):
        if set(denied) & set(names):
            raise aws_error("AccessDeniedException", "not <b>authorized</b>")

    def get_products(self, **query):
        self._allow(self.denied, "get_products")
        prices = {("us-east-1", name): price for name, price in PRICES.items()}
        return price_answer(prices | {("eu-west-1", "ml.c5.xlarge"): 0.25}, query)

    def describe_endpoint(self, EndpointName):
        past, created = self.endpoints[EndpointName], datetime.now(UTC) - timedelta(days=90)
        self._allow(past.denied, "describe_endpoint")
        count = past.replicas(int(time.time() // 60) - 4)
        sizes = {"CurrentInstanceCount": count, "DesiredInstanceCount": count}
        if past.kind == "serverless":
            sizes = {"CurrentServerlessConfig": {"MemorySizeInMB": 2048, "MaxConcurrency": 5}}
        return {
            **dict.fromkeys(("EndpointName", "EndpointConfigName", "EndpointArn"), EndpointName),
            **dict.fromkeys(("CreationTime", "LastModifiedTime"), created),
            "EndpointStatus": "InService",
            "ProductionVariants": [{"VariantName": "AllTraffic", **sizes}],
        }

    def describe_endpoint_config(self, EndpointConfigName):
        past = self.endpoints[EndpointConfigName]
        variant = {"VariantName": "AllTraffic", "InstanceType": past.instance_type}
        queue = {"AsyncInferenceConfig": {"OutputConfig": {}}} if past.kind == "async" else {}
        return {"ProductionVariants": [variant | ({} if past.components else {"ModelName": "model"})], **queue}

    def describe_inference_component(self, InferenceComponentName):
        copies = self._components()[InferenceComponentName].replicas(0)
        return {
            "InferenceComponentName": InferenceComponentName,
            "VariantName": "AllTraffic",
            "RuntimeConfig": {"CurrentCopyCount": copies, "DesiredCopyCount": copies},
            "Specification": {"ComputeResourceRequirements": {"NumberOfAcceleratorDevicesRequired": 1}},
        }

    def describe_stack_resources(self, PhysicalResourceId):
        stack = self.endpoints[PhysicalResourceId].stack
        return {"StackResources": [{"StackName": stack, "ResourceStatus": "CREATE_COMPLETE"}] * bool(stack)}

    def _components(self):
        return {name: each for past in self.endpoints.values() for name, each in past.components.items()}

    def _list_endpoints(self):
        for name, past in self.endpoints.items():
            yield {"Endpoints": [{"EndpointName": name}] * (past.region == self.region_name)}

    def _list_inference_components(self, EndpointNameEquals):
        names = self.endpoints[EndpointNameEquals].components
        return [{"InferenceComponents": [{"InferenceComponentName": name} for name in names]}]

    def _nothing(self, **_):
        return [{"Parameters": [], "ScalableTargets": []}]

    _list_tags = _get_parameters_by_path = _describe_scalable_targets = _describe_scaling_activities = _nothing

    def _get_metric_data(self, MetricDataQueries, StartTime, EndTime):
        assert len(MetricDataQueries) * (EndTime - StartTime) // 60 <= _POINTS_A_PAGE, "this fake has one page"
        self.used["metrics"] += len(MetricDataQueries)
        results = []
        for query in MetricDataQueries:
            metric, stat = query["MetricStat"]["Metric"], query["MetricStat"]["Stat"]
            names = {each["Name"]: each["Value"] for each in metric["Dimensions"]}
            past = self.endpoints.get(names.get("EndpointName")) or self._components()[names["InferenceComponentName"]]
            self._allow(past.denied, "get_metric_data")
            minutes = reversed(range(StartTime // 60, EndTime // 60))
            values = ((minute, past.datapoint(metric["MetricName"], stat, minute)) for minute in minutes)
            points = {_at(minute): value for minute, value in values if value is not None}
            results.append(
                {"Id": query["Id"], "Timestamps": [*points], "Values": [*points.values()], "StatusCode": "Complete"}
            )
        return [{"MetricDataResults": results}]
