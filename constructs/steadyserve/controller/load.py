"""What a policy's ``target`` is measured in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from typing import Any

from aws_cdk import Stack

from steadyserve.checks import known_to_differ
from steadyserve.services import cloudwatch, sqs
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.endpoint_queries import OWN_QUERY
from steadyserve_control.spec.metrics import metric_of
from steadyserve_control.spec.pod import LOAD_QUERY
from steadyserve_control.spec.settings import LoadSettings
from steadyserve_control.spec.signals import SIGNALS

_LOAD_QUERY_ID = "steadyserve_load"


@dataclass(frozen=True)
class Load:
    """The load that the controller gives a policy. Make one with a factory, such as ``Load.invocations()``."""

    _settings: LoadSettings
    sqs_queue: Any = None
    """``Load.sqs_queue(queue)`` is ``Load.queue(queue)``, as on Kubernetes. On a load, this is its queue, if any."""
    _metric: cloudwatch.IMetric | None = None

    @classmethod
    def in_flight(cls) -> Load:
        """Requests being served or waiting in the container; for an asynchronous endpoint, its backlog."""
        return cls(LoadSettings("in_flight"))

    @classmethod
    def invocations(cls) -> Load:
        """Requests per minute."""
        return cls(LoadSettings("invocations"))

    @classmethod
    def cpu(cls) -> Load:
        """Percent of a whole replica's CPU: ``target=70`` means 70% however many cores there are."""
        return cls(LoadSettings("cpu"))

    @classmethod
    def gpu(cls) -> Load:
        """Percent of the GPUs that a replica's model works on: ``target=70`` means 70% however many there are."""
        return cls(LoadSettings("gpu"))

    @classmethod
    def waiting(cls) -> Load:
        """Requests that wait in the queue of vLLM or SGLang. It is 0 until the replicas are full."""
        return cls(LoadSettings("waiting"))

    @classmethod
    def kv_cache(cls) -> Load:
        """Percent of a replica's KV cache that vLLM or SGLang has in use."""
        return cls(LoadSettings("kv_cache"))

    @classmethod
    def tokens(cls) -> Load:
        """Tokens that vLLM or SGLang reads and writes in a minute."""
        return cls(LoadSettings("tokens"))

    @classmethod
    def prometheus(cls, query: str) -> Load:
        """PromQL on CloudWatch that gives one number, the total over all replicas. No result is an unknown load."""
        if not (isinstance(query, str) and query.strip()):
            raise ValueError(f"query is {query!r}; give a PromQL expression")
        return cls(LoadSettings(OWN_QUERY, queries=[{"Id": LOAD_QUERY, "Expression": query}]))

    @classmethod
    def queue(cls, queue: sqs.IQueue) -> Load:
        """Messages in an SQS queue, both waiting and being worked on."""
        if not hasattr(queue, "queue_url"):
            raise ValueError(f"queue is {queue!r}; give an sqs.Queue, or import one with sqs.Queue.from_queue_arn")
        return cls(LoadSettings("queue", queue_url=queue.queue_url), sqs_queue=queue)

    @classmethod
    def metric(cls, metric: cloudwatch.IMetric, *, per_replica: bool = False, missing_is_idle: bool = False) -> Load:
        """Any CloudWatch metric, or an expression that gives one series.

        Args:
            metric: Its statistic and period are kept. The CDK's default period is five minutes, so give one minute
                for a quick response.
            per_replica: Whether the metric is an average over the replicas, rather than their total.
            missing_is_idle: Whether no datapoints mean no load. By default they mean an unknown load, which holds.
        """
        if not hasattr(metric, "to_metric_config"):
            raise ValueError(f"metric is {metric!r}; give a cloudwatch.Metric or a cloudwatch.MathExpression")
        return cls(LoadSettings(per_replica=per_replica, missing_is_idle=missing_is_idle), _metric=metric)

    def bind(self, stack: Stack, subject: ScalingSubject) -> LoadSettings:
        """Return the stored form of this load, for one variant or component."""
        if self._metric is not None:
            queries = _queries(stack, _LOAD_QUERY_ID, self._metric)
            period_s = queries[0].get("Period") or queries[0]["MetricStat"]["Period"]
            return replace(self._settings, source="metric", queries=queries, period_s=period_s)
        if self.sqs_queue is not None:
            _check_region(stack, "queue", self.sqs_queue.env.region)
        signal = SIGNALS.get(self._settings.source)
        if signal is None or subject.kind not in signal.totals:
            return self._settings
        if signal.needs_gpu:
            subject.require_gpu()
        if signal.needs_gpu and subject.busy_gpu_share < 1:
            raise ValueError(
                f"load is Load.{signal.name}(), but the model works on {subject.busy_gpu_share:.0%} of the GPUs that "
                f"{subject.name!r} reserves, so a target may never be reached; reserve fewer gpus, or use another load"
            )
        metric = metric_of(subject.kind, signal.totals[subject.kind].measure)
        return replace(self._settings, devices=subject.devices(metric))


# Each load has its own `sqs_queue`, which hides this one. So it is a plain callable, and no method of theirs.
Load.sqs_queue = update_wrapper(partial(Load.queue), Load.queue)


def _queries(stack: Stack, query_id: str, metric: cloudwatch.IMetric) -> list[dict[str, Any]]:
    """Return ``GetMetricData`` queries: the metric's own first, then those that it is computed from."""
    config = metric.to_metric_config()
    query: dict[str, Any] = {"Id": query_id, "ReturnData": query_id == _LOAD_QUERY_ID}
    if stat := config.metric_stat:
        _check_region(stack, "metric", stat.region)
        dimensions = [{"Name": dimension.name, "Value": str(dimension.value)} for dimension in stat.dimensions or []]
        query["MetricStat"] = {
            "Metric": {"Namespace": stat.namespace, "MetricName": stat.metric_name, "Dimensions": dimensions},
            "Period": stat.period.to_seconds(),
            "Stat": stat.statistic,
        }
        return [query | _account(stack, stat.account)]
    expression = config.math_expression or config.search_expression
    assert expression is not None
    _check_region(stack, "metric", expression.search_region)
    query |= {"Expression": expression.expression, "Period": expression.period}
    inputs = [one for name, used in expression.using_metrics.items() for one in _queries(stack, name, used)]
    return [query | _account(stack, expression.search_account), *{one["Id"]: one for one in inputs}.values()]


def _account(stack: Stack, account: str | None) -> dict[str, str]:
    return {"AccountId": account} if account and not is_token(account) and account != stack.account else {}


def _check_region(stack: Stack, argument: str, region: str | None) -> None:
    if known_to_differ(region, stack.region):
        raise ValueError(
            f"the load's {argument} is in {region}, but the controller reads only its own region, {stack.region}; "
            f"use a {argument} in {stack.region}"
        )
