"""What an endpoint did, and how it is scaled now."""

import time
from contextlib import suppress
from math import ceil
from statistics import median

from botocore.exceptions import ClientError

from steadyserve_cli.deploy_lines import format_settings
from steadyserve_cli.operate.account import AUTOSCALING, Account
from steadyserve_cli.operate.endpoints.autoscalers import read_set_up
from steadyserve_cli.operate.endpoints.descriptions import endpoint_name
from steadyserve_cli.operate.model import EndpointError, Part
from steadyserve_cli.operate.model.parts import TRACKING
from steadyserve_cli.operate.model.selection import named_or_only, serving
from steadyserve_cli.operate.model.tracking import signal_of
from steadyserve_cli.operate.model.wording import suspensions
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.traces.spreading import Points, spread
from steadyserve_cli.traces.trace import FEWEST_MINUTES, MINUTES_A_DAY, Gaps, Trace
from steadyserve_cli.traces.units import Scale
from steadyserve_cli.words import format_duration, format_time, plural
from steadyserve_control.aws.cloudwatch import MetricError, MetricWindow
from steadyserve_control.aws.series import series_of
from steadyserve_control.aws.traffic import TrafficReader
from steadyserve_control.policy import Traffic, Traits
from steadyserve_control.spec.failures import known_server
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import Measure
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.signals import KINDS_WITH_TRAFFIC

LONGEST_STARTUP_MINUTES = 59
_UNFINISHED_MINUTES = 2


class IdleError(ValueError):
    """An endpoint has too little traffic to replay, and is billed for its ``part`` all the same."""

    def __init__(self, message: str, part: Part) -> None:
        super().__init__(message)
        self.part = part


class History:
    """A variant's or a component's past.

    Attributes:
        traffic: For each minute of the trace. It is empty where CloudWatch has no replica counts.
        stream_s: How long answers went on after their first chunk, where the goal is on that chunk.
        startup_minutes: How long its scale-outs took, if any are on record.
        set_up: What scales it now, in words, if that could be read.
        policy: The class that the controller runs for it, if any.
    """

    def __init__(
        self,
        account: Account,
        endpoint: str,
        variant: str | None,
        component: str | None,
        days: float,
        gaps: Gaps | None,
        goal: Goal | None,
    ) -> None:
        self._part = part = _find_part(account, endpoint, variant, component)
        self.component = part.is_component if part else bool(component)
        self._kind = Kind.COMPONENT if self.component else Kind.REAL_TIME
        names = (part.endpoint, part.name) if part else (endpoint_name(endpoint), component or variant or "")
        self._key, self._window = WorkloadKey(names[0], self._kind.facts.part, names[1]), recent_window(account, days)
        try:
            self.trace = self._invocations(gaps)
            self.traffic = self._traffic(Traits(goal.seconds, goal.first_chunk) if goal else Traits())
            whole = self._traffic(Traits()) if goal and goal.first_chunk else self.traffic
        except MetricError as error:
            raise ValueError(f"the history of {names[0]} is incomplete: {error}; try again") from error
        streams = [
            full.mean_latency_s - first.mean_latency_s
            for full, first in zip(whole, self.traffic, strict=True)
            if full.mean_latency_s and first.mean_latency_s
        ]
        self.stream_s = max(median(streams or [0]), 0)
        self.startup_minutes = startup_minutes(account, part, self.trace, self.traffic) if part else None
        self.set_up = (
            set_up_in_words(part) if part and (part.scaling or part.controller or not account.unread) else None
        )
        self.policy = part.controller.policy if part and part.controller else None
        self.instance_type = part.instance_type if part and not part.pools else None

    def _invocations(self, gaps: Gaps | None) -> Trace:
        """A minute without a datapoint is idle by default."""
        window, key, part = self._window, self._key, self._part
        points, name = window.points(series_of(self._kind, key, Measure.INVOCATIONS)), f"{key.endpoint}/{key.name}"
        busy = sorted(start for start, count in points.items() if count)
        if not busy or max(points) - min(points) < 60 * (FEWEST_MINUTES - 1):
            requests = plural(sum(points.values()), "request") if busy else "no requests"
            seen = f"CloudWatch has {requests} for it in the last {format_duration(window.end - window.start)}"
            if part is None:
                raise ValueError(f"{name} is idle, or does not exist: {seen}; check the names and the region")
            if part.kind not in KINDS_WITH_TRAFFIC:
                raise ValueError(f"{name} is {part.kind}, and {seen}; choose a real-time variant or a component")
            raise IdleError(f"{name} is {'nearly ' * bool(busy)}idle: {seen}", part)
        notes = [f"It has been idle since {format_time(busy[-1])} UTC."] * (window.end - busy[-1] > 60 * MINUTES_A_DAY)
        series = Points(*zip(*sorted(points.items()), strict=True))
        return spread(f"{name} in CloudWatch", notes, [series], Scale("count"), gaps or "zero", step=60)

    def _traffic(self, needs: Traits) -> list[Traffic]:
        if not any(self._window.points(series_of(self._kind, self._key, Measure.INVOCATIONS_PER_REPLICA)).values()):
            return []
        server = known_server(each.image for each in self._part.containers) if self._part else None
        by_start = TrafficReader(self._window, self._kind, self._key, needs, server).minutes()
        minutes = [by_start[self.trace.start + 60 * minute] for minute in range(len(self.trace.requests))]
        # An idle minute shows no count, and keeps the one before. If the next is lower, the fleet shrank meanwhile.
        for minute in reversed(range(len(minutes) - 1)):
            if not minutes[minute].requests and minutes[minute + 1].replicas < minutes[minute].replicas:
                minutes[minute] = Traffic(0, minutes[minute + 1].replicas, None, minutes[minute].late)
        return minutes


def recent_window(account: Account, days: float) -> MetricWindow:
    """Return the last days, without the newest minutes, which are still being filled."""
    end = 60 * (int(time.time() // 60) - _UNFINISHED_MINUTES)
    return MetricWindow(account.client("cloudwatch"), end - 60 * max(round(days * MINUTES_A_DAY), 1), end)


def _find_part(account: Account, endpoint: str, variant: str | None, component: str | None) -> Part | None:
    """A part that is named needs only CloudWatch: it may be gone, or the user may have no right to describe it."""
    if variant and component:
        raise ValueError("both a variant and a component are given; choose one")
    with suppress(*(ClientError, EndpointError, ValueError) if variant or component else ()):
        found = read_set_up(account, endpoint, component, partial=True)
        return named_or_only(found, variant, component, serving(found.parts))
    return None


def startup_minutes(account: Account, part: Part, trace: Trace, traffic: list[Traffic]) -> int | None:
    """Return the median time from an order for more replicas until they served."""
    counts = [minute.replicas for minute in traffic]
    seconds = []

    def minutes_from(time: float) -> list[float]:
        first = int(time - trace.start) // 60
        return counts[first : first + LONGEST_STARTUP_MINUTES + 1] if first >= 0 else []

    with account.optional("the scaling activities"):
        for activity in account.every(AUTOSCALING, "describe_scaling_activities", "ScalingActivities", **part.target):
            if activity["StatusCode"] == "Successful" and "EndTime" in activity:
                took_s = (activity["EndTime"] - activity["StartTime"]).total_seconds()
                during = minutes_from(activity["StartTime"].timestamp())[: ceil(took_s / 60) + 2]
                seconds += [took_s] if during and during[-1] > during[0] else []
    if part.controller and (order := part.controller.last_resize) and order["replicas"] > order["previous"]:
        waited = (minute for minute, count in enumerate(minutes_from(order["time"])) if count > order["previous"])
        seconds += [60 * minutes] if (minutes := next(waited, None)) else []
    return min(ceil(median(seconds) / 60), LONGEST_STARTUP_MINUTES) if seconds else None


def set_up_in_words(part: Part) -> str:
    """Return who really scales a part, and how."""
    if controller := part.acting_controller:
        numbers = {name: value for name, value in controller.settings.items() if isinstance(value, int | float)}
        return f"{controller.policy}({format_settings(numbers)})"
    if scaling := part.scaling:
        words = [f"{scaling.min_capacity} to {part.count(scaling.max_capacity)}"] + [
            f"target tracking on {signal_of(policy) or 'a metric of its own'} at {policy[TRACKING]['TargetValue']:g}"
            if TRACKING in policy
            else "step scaling"
            for policy in scaling.policies
        ]
        words += [plural(len(scaling.schedules), "schedule")] * bool(scaling.schedules)
        words += [f"paused for {suspensions(scaling.suspended)}"] * bool(scaling.suspended)
    elif part.managed_instances:
        words = [f"{part.managed_instances[0]} to {part.count(part.managed_instances[1])}", "managed by SageMaker"]
    else:
        words = [
            part.count(part.current),
            "under Application Auto Scaling" if part.running_controllers else "not autoscaled",
        ]
    if part.writing_controllers:
        words.append(f"while the controller {'stands down' if part.running_controllers else 'is paused'}")
    return ", ".join(words)
