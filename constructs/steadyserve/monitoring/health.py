"""Alarms on errors and latency, for rollbacks and for people."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from aws_cdk import Duration, Token
from constructs import Construct

from steadyserve.monitoring.metrics import metric_of
from steadyserve.services import cloudwatch
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import check_number, is_token
from steadyserve_control.spec.failures import failure_counts
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import Measure, find_metric

MINUTES_TO_ALARM = 2
ERRORS, REJECTED, STREAM_ERRORS = RATES = "Errors", "Rejected", "StreamErrors"
_PERCENT_PER_SHARE = 100


class Limit(NamedTuple):
    """It is broken while `metric * factor > value`."""

    metric: cloudwatch.IMetric
    value: float
    factor: float
    description: str

    def create_alarm(self, scope: Construct, id: str) -> cloudwatch.Alarm:
        """An alarm that one bad minute does not set off."""
        if is_token(self.value):  # CloudFormation cannot divide.
            metric, threshold = _expression(f"raw * {self.factor}", raw=self.metric), self.value
        else:
            metric, threshold = self.metric, round(self.value / self.factor, 9)
        return cloudwatch.Alarm(
            scope,
            id,
            alarm_description=self.description,
            metric=metric,
            threshold=threshold,
            comparison_operator=cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
            evaluation_periods=MINUTES_TO_ALARM + 1,
            datapoints_to_alarm=MINUTES_TO_ALARM,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )


@dataclass(frozen=True, kw_only=True)
class Health:
    """What counts as unwell, in the words of `monitor()` and `Rollback`. `None` means no such limit."""

    error_percent: float | None
    rejected_percent: float | None
    stream_error_percent: float | Literal["auto"] | None
    latency: Duration | None
    first_chunk_latency: Duration | None

    def __post_init__(self) -> None:
        for argument in ("error_percent", "rejected_percent", "stream_error_percent"):
            percent = getattr(self, argument)
            if percent is not None and (argument, percent) != ("stream_error_percent", "auto"):
                check_number(argument, percent, at_least=0, at_most=100)
        for argument in ("latency", "first_chunk_latency"):
            if (latency := getattr(self, argument)) is not None:
                _milliseconds(argument, latency)

    @property
    def watches_streams(self) -> bool:
        """Whether the user asked for a limit that only streams have."""
        return self.first_chunk_latency is not None or self.stream_error_percent not in ("auto", None)

    def check(self, kind: Kind) -> None:
        if self.watches_streams and not find_metric(kind, Measure.MID_STREAM_ERRORS):
            raise ValueError(f"{kind.label} does not stream; leave first_chunk_latency and stream_error_percent out")

    def limits(self, subject: ScalingSubject) -> dict[str, Limit]:
        """Each limit that applies, by the id of its alarm."""
        self.check(subject.kind)
        stream_percent = self.stream_error_percent
        if stream_percent == "auto":
            stream_percent = self.error_percent if subject.streams else None
        found = {}
        if self.error_percent is not None:
            found[ERRORS] = _rate(_failed_share(subject), self.error_percent, "Too many requests fail or time out.")
        if self.latency is not None:
            # AWS lists no percentiles for an asynchronous endpoint.
            metric = metric_of(
                subject, Measure.MODEL_LATENCY, statistic="Average" if subject.kind is Kind.ASYNC else "p99"
            )
            found["Latency"] = _delay(metric, self.latency, "The model answers too slowly.")
        if self.first_chunk_latency is not None:
            metric = metric_of(subject, Measure.FIRST_CHUNK_LATENCY, statistic="p99")
            found["FirstChunk"] = _delay(metric, self.first_chunk_latency, "Streams begin too slowly.")
        if self.rejected_percent is not None:
            share = metric_of(subject, Measure.ERRORS_4XX, statistic="Average")
            found[REJECTED] = _rate(share, self.rejected_percent, "Too many requests are rejected with a 4XX status.")
        if stream_percent is not None:
            # Its own average would be a rate only if every good stream published a zero, which AWS does not say.
            broken = _expression(
                "broken / requests",
                broken=metric_of(subject, Measure.MID_STREAM_ERRORS),
                requests=metric_of(subject, Measure.INVOCATIONS),
            )
            found[STREAM_ERRORS] = _rate(broken, stream_percent, "Too many streams break off after they have begun.")
        return found


def any_of(limits: Sequence[Limit]) -> Limit:
    """One limit that is broken whenever one of several is."""
    inputs = {f"rate{index}": limit.metric for index, limit in enumerate(limits)}
    tests = [
        f"FILL({id}, 0) * {limit.factor} > {Token.as_string(limit.value) if is_token(limit.value) else limit.value}"
        for id, limit in zip(inputs, limits, strict=True)
    ]
    description = " Or: ".join(limit.description for limit in limits)
    return Limit(_expression(f"IF({' OR '.join(tests)}, 1, 0)", **inputs), 0, 1, description)


def _failed_share(subject: ScalingSubject) -> cloudwatch.IMetric:
    terms = failure_counts(subject.kind, subject.server)[0]
    # AWS says that the average of a status is a rate. It does not say so of the metric that has time-outs too.
    by_status = Measure.MODEL_ERRORS not in terms
    inputs = {one.name.lower(): metric_of(subject, one, statistic="Average" if by_status else "Sum") for one in terms}
    if by_status and len(inputs) == 1:
        return inputs.popitem()[1]
    first, *others = zip(inputs, terms.values(), strict=True)
    total = first[0] + "".join(f" {'+' if sign > 0 else '-'} FILL({id}, 0)" for id, sign in others)
    if by_status:
        return _expression(total, **inputs)
    return _expression(f"({total}) / requests", **inputs, requests=metric_of(subject, Measure.INVOCATIONS))


def _rate(share: cloudwatch.IMetric, percent: float, description: str) -> Limit:
    return Limit(share, percent, _PERCENT_PER_SHARE, description)


def _delay(microseconds: cloudwatch.IMetric, latency: Duration, description: str) -> Limit:
    return Limit(microseconds, _milliseconds("latency", latency), 0.001, description)


def _milliseconds(argument: str, latency: Duration) -> float:
    if not isinstance(latency, Duration):
        raise ValueError(f"{argument} is {latency!r}; give a Duration, such as Duration.millis(500)")
    milliseconds = latency.to_milliseconds(integral=False)
    check_number(f"{argument} in milliseconds", milliseconds, above=0)
    return milliseconds


def _expression(text: str, **inputs: cloudwatch.IMetric) -> cloudwatch.IMetric:
    return cloudwatch.MathExpression(expression=text, using_metrics=inputs, period=Duration.minutes(1))
