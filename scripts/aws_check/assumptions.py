"""What the manual marks as unconfirmed and a run of the default app can settle, and how each is judged."""

import time
from collections.abc import Callable
from enum import Enum

from boto3 import Session
from botocore.exceptions import BotoCoreError, ClientError

from scripts.aws_check.report import Finding, Verdict
from steadyserve_cli.errors import explain
from steadyserve_control.aws.cloudwatch import MetricError, MetricWindow, Points
from steadyserve_control.aws.sagemaker import resize
from steadyserve_control.aws.series import series_of
from steadyserve_control.loop.ports import BusyError
from steadyserve_control.spec.kinds import NAMESPACE, Kind
from steadyserve_control.spec.metrics import MICROSECONDS_PER_SECOND, Measure
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.settings import Settings

_SETTLE_S = Settings.metric_settle_s
# A metric that is absent this long after its minute is taken not to be published.
_SURELY_PUBLISHED_S = 180


class Assumption(Enum):
    CREATION = "Creating an endpoint ignores RetainAllVariantProperties"
    STACK_TAG = "CloudFormation tags an endpoint with its stack's name"
    TARGET_STACK = "CloudFormation finds a stack from a scalable target's id"
    TRACKING_WAITS = "Target tracking waits 3 minutes to scale out, and 15 to scale in"
    BUSY = "The controller recognises the error of an endpoint that is updating"
    RETENTION = "An update keeps the live instance count"
    NO_DOWNTIME = "No request fails during an update"
    METRIC_DELAY = f"A minute's metrics are complete {_SETTLE_S:g} s after its end"
    CONCURRENCY = "A CPU instance publishes ConcurrentRequestsPerModel"
    PERCENT_RANK = "ModelLatency has percentile ranks, from which a latency goal counts late requests"
    IDLE_ZEROS = "An idle variant publishes zeros"

    def weigh(self, finding: Finding) -> Finding:
        """An assumption that we can do without gives a note where it does not hold, and so fails no run."""
        if finding.verdict is Verdict.FAILS and self in _DISPENSABLE:
            return Finding(Verdict.NOTE, f"it does not hold: {finding.seen}")
        return finding


# The product has another way for each of these, warns of it already, or only loses a hint or an estimate.
_DISPENSABLE = (
    Assumption.STACK_TAG,
    Assumption.TARGET_STACK,
    Assumption.TRACKING_WAITS,
    Assumption.CONCURRENCY,
    Assumption.PERCENT_RANK,
    Assumption.IDLE_ZEROS,
)


def attempt(judge: Callable[[], Finding]) -> Finding:
    """What could not be read is not settled either way."""
    try:
        return judge()
    except (BotoCoreError, ClientError, MetricError) as error:
        return Finding(Verdict.OPEN, explain(error))


class Probes:
    """Each method judges one assumption. The endpoint and its stack share the name in `key`."""

    def __init__(self, session: Session, key: WorkloadKey, clock: Callable[[], float] = time.time) -> None:
        self._session, self._key, self._clock = session, key, clock
        self._sagemaker, self._cloudwatch = session.client("sagemaker"), session.client("cloudwatch")
        self._resource_id = Kind.REAL_TIME.resource_id(key.endpoint, key.name)
        self._last_seen: Points = {}
        self._last_look: float | None = None
        self._incomplete_at: dict[int, float] = {}

    def stack_tag(self) -> Finding:
        arn = self._sagemaker.describe_endpoint(EndpointName=self._key.endpoint)["EndpointArn"]
        tags = {tag["Key"]: tag["Value"] for tag in self._sagemaker.list_tags(ResourceArn=arn)["Tags"]}
        return Finding.of(tags.get("aws:cloudformation:stack-name") == self._key.endpoint, f"its tags are {tags}")

    def target_stack(self) -> Finding:
        target_id = f"{self._resource_id}|{Kind.REAL_TIME.facts.dimension}|{NAMESPACE}"
        try:
            found = self._session.client("cloudformation").describe_stack_resources(PhysicalResourceId=target_id)
        except ClientError as error:
            if error.response["Error"]["Code"] != "ValidationError":
                raise
            return Finding.of(False, explain(error))
        stacks = {resource["StackName"] for resource in found["StackResources"]}
        return Finding.of(stacks == {self._key.endpoint}, f"it found {sorted(stacks)}")

    def tracking_waits(self) -> Finding:
        policies = self._session.client("application-autoscaling").describe_scaling_policies(
            ServiceNamespace="sagemaker", ResourceId=self._resource_id
        )["ScalingPolicies"]
        if not (names := [alarm["AlarmName"] for policy in policies for alarm in policy.get("Alarms", [])]):
            return Finding(Verdict.OPEN, "the policies list no alarms")
        waits = {
            (
                "out" if alarm["ComparisonOperator"].startswith("Greater") else "in",
                alarm.get("Period", 60) * alarm["EvaluationPeriods"] / 60,
            )
            for alarm in self._cloudwatch.describe_alarms(AlarmNames=names)["MetricAlarms"]
        }
        seen = ", ".join(f"{direction} after {minutes:g} minutes" for direction, minutes in sorted(waits))
        return Finding.of(waits == {("out", 3), ("in", 15)}, f"its alarms scale {seen}")

    def busy(self, desired: int) -> Finding:
        """Order the count that the endpoint is already moving to, which changes nothing if it is accepted."""
        try:
            resize(self._sagemaker, self._key, desired)
        except BusyError as error:
            return Finding.of(True, str(error))
        except ClientError as error:
            if error.response["Error"]["Code"] != "ValidationException":
                raise
            return Finding.of(False, str(error))
        return Finding(Verdict.OPEN, "the order was accepted")

    def watch_metrics(self, since: float) -> None:
        """Call this often under steady traffic. It notes the last look at which each minute was still incomplete."""
        now = self._clock()
        seen = self._points(Measure.INVOCATIONS, "Sum", since, now + 60)
        if self._last_look is not None:
            changed = [start for start, value in seen.items() if value != self._last_seen.get(start)]
            self._incomplete_at |= dict.fromkeys(changed, self._last_look)
        self._last_seen, self._last_look = seen, now

    def metric_delay(self) -> Finding:
        delays = [looked - (start + 60) for start, looked in self._incomplete_at.items()]
        watched = [start for start in self._incomplete_at if start + 60 + _SURELY_PUBLISHED_S <= (self._last_look or 0)]
        if not watched and max(delays, default=0) <= _SETTLE_S:
            return Finding(Verdict.OPEN, "no minute was watched for long enough")
        latest = max(*delays, 0)
        return Finding.of(latest <= _SETTLE_S, f"the slowest of {len(delays)} was incomplete {latest:.0f} s after")

    def concurrency(self, since: float) -> Finding:
        return self._beside_invocations(Measure.CONCURRENCY, "Maximum", since)

    def percent_rank(self, since: float) -> Finding:
        return self._beside_invocations(Measure.MODEL_LATENCY, f"PR(:{MICROSECONDS_PER_SECOND})", since)

    def idle_zeros(self, idle_since: float) -> Finding:
        first, last = _minute(idle_since) + 120, _minute(self._clock() - _SURELY_PUBLISHED_S)
        if last <= first:
            return Finding(Verdict.OPEN, "the endpoint was not idle for long enough")
        points, minutes = self._points(Measure.INVOCATIONS, "Sum", first, last), (last - first) // 60
        zeros = list(points.values()).count(0)
        return Finding.of(zeros == minutes, f"{zeros} of {minutes} idle minutes have a zero")

    def _beside_invocations(self, measure: Measure, statistic: str, since: float) -> Finding:
        until = self._clock() - _SURELY_PUBLISHED_S
        busy = {start for start, count in self._points(Measure.INVOCATIONS, "Sum", since, until).items() if count}
        if not busy:
            return Finding(Verdict.OPEN, "no minute with requests is old enough")
        found = busy & self._points(measure, statistic, since, until).keys()
        return Finding.of(bool(found), f"{len(found)} of {len(busy)} minutes with requests have it")

    def _points(self, measure: Measure, statistic: str, start: float, end: float) -> Points:
        if _minute(end) <= _minute(start):
            return {}
        window = MetricWindow(self._cloudwatch, _minute(start), _minute(end))
        return window.points(series_of(Kind.REAL_TIME, self._key, measure, statistic))


def _minute(moment: float) -> int:
    return int(moment // 60 * 60)
