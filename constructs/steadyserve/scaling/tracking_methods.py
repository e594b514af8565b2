"""The methods of `Scaling` that track a target. Each spells its keywords out, so that editors show them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from aws_cdk import Duration
from constructs import Construct

from steadyserve.checks import check_resource, raise_or_warn, warn
from steadyserve.options import explain_keywords
from steadyserve.scaling import risks, tracking
from steadyserve.scaling.target import Target, unsuitable
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import check_number
from steadyserve_control.spec.signals import SIGNALS
from steadyserve_control.spec.tracking import judge_target, target_keyword


class TrackingMethods(Construct):
    """One method for each signal that target tracking can follow."""

    _subject: ScalingSubject
    _target: Target

    @explain_keywords()
    def scale_on_invocations(
        self,
        *,
        per_minute: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Keep each instance, or each copy of a component, at this many requests a minute."""
        return self._track("invocations", per_minute, locals())

    scale_on_requests = scale_on_invocations
    """The same, under the name that it has on Kubernetes."""

    @explain_keywords()
    def scale_on_concurrency(
        self,
        *,
        requests: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Keep each instance or copy at this many requests in flight. Its 10-second points scale out soonest."""
        return self._track("concurrency", requests, locals())

    @explain_keywords()
    def scale_on_cpu(
        self,
        *,
        percent: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Keep CPU use at this share of the whole instance: 70 on 4 vCPUs tracks CloudWatch's 280."""
        return self._track("cpu", percent, locals())

    @explain_keywords()
    def scale_on_gpu(
        self,
        *,
        percent: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Keep GPU use at this share of the GPUs that the model works on."""
        return self._track("gpu", percent, locals())

    @explain_keywords()
    def scale_on_memory(
        self,
        *,
        percent: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Keep memory use at this share. It helps only if memory follows the load."""
        return self._track("memory", percent, locals())

    @explain_keywords()
    def scale_on_gpu_memory(
        self,
        *,
        percent: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Keep GPU memory use at this share. It is no use for a server that takes nearly all of it at start."""
        return self._track("gpu_memory", percent, locals())

    @explain_keywords()
    def scale_on_backlog(
        self,
        *,
        per_instance: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Keep an asynchronous endpoint at this many requests, queued or in progress, for each instance."""
        return self._track("backlog", per_instance, locals())

    @explain_keywords()
    def scale_on_provisioned_concurrency(
        self,
        *,
        percent: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Keep this share of a serverless endpoint's provisioned concurrency busy."""
        return self._track("provisioned_concurrency", percent, locals())

    @explain_keywords()
    def scale_on_metric(
        self,
        id: str,
        *,
        metric: cloudwatch.IMetric,
        target: float,
        scale_out_cooldown: Duration | None = None,
        scale_in_cooldown: Duration | None = None,
        disable_scale_in: bool = False,
    ) -> Self:
        """Track a metric or expression that falls as capacity rises. AWS reads it by the minute."""
        check_resource("metric", metric, "cloudwatch.IMetric")
        check_number("target", target, above=0)
        self._target.track(id, tracking.from_cloudwatch(metric), target, locals())
        risks.warn_of_metric(self, self._subject, metric, target)
        if tracking.has_own_period(metric):
            warn(self, "periodIgnored", f"Target tracking ignores the period of {id!r}; scale_on_steps honours it.")
        return self

    def _track(self, name: str, target: float, arguments: Mapping[str, Any]) -> Self:
        signal, subject = SIGNALS[name], self._subject
        metric = signal.tracked_metric(subject.kind)
        if metric is None:
            raise unsuitable(f"scale_on_{name}", subject.kind)
        check_number(target_keyword(name), target, above=0, at_most=100 if metric.full else None)
        raise_or_warn(self, judge_target(target_keyword(name), target, metric))
        if signal.needs_gpu:
            subject.require_gpu()
        self._target.track(signal.policy_id, *tracking.published(subject, metric, target), arguments)
        risks.warn_of_measure(self, subject, metric.measure)
        if metric.measure in risks.NEVER_ZERO and not arguments["disable_scale_in"]:
            self._target.never_zero.append(f"scale_on_{name}")
        return self
