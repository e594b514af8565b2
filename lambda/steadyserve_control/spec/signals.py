"""What can be scaled on: each signal with its unit, its metrics, and the targets that it can reach."""

from collections.abc import Mapping
from typing import NamedTuple

from steadyserve_control.spec.checks import is_finite, is_token
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import MICROSECONDS_PER_SECOND, Measure, Metric, find_metric

PERCENT = "percent"
POLICY_PREFIX = "steadyserve-"
"""Starts the name of each scaling policy that the constructs or the command write."""
SCALE_OUT_COOLDOWN_S, SCALE_IN_COOLDOWN_S = 10, 100
"""What they give a new tracking policy."""


class Total(NamedTuple):
    """How the controller gets a signal's total over all replicas from one metric.

    Attributes:
        statistic: Replaces the metric's usual one.
        scale: What to multiply its values by.
        per_replica: Whether they must also be multiplied by the replicas that were ready at the time.
        requests: Counts the requests, for a metric that is silent without any. It tells idle from unknown.
    """

    measure: Measure
    statistic: str | None = None
    scale: float = 1
    per_replica: bool = False
    requests: Measure | None = None


class Signal(NamedTuple):
    """One row of ``SIGNALS``.

    Attributes:
        unit: What a target is measured in, for one replica.
        tracks: What target tracking follows; ``None`` if it cannot use the signal.
        totals: How the controller reads it on each kind that has it.
        needs_gpu: Whether there is no data without a GPU.
        of_engine: For one that only the server itself reports, the fields of its row whose metrics add up to it.
    """

    name: str
    unit: str
    tracks: Measure | None = None
    totals: Mapping[Kind, Total] = {}
    needs_gpu: bool = False
    of_engine: tuple[str, ...] = ()

    @property
    def policy_id(self) -> str:
        """The construct id of its tracking policy, which is also the policy's name after ``POLICY_PREFIX``."""
        return self.name.title().replace("_", "")

    def tracked_metric(self, kind: Kind) -> Metric | None:
        """Return what target tracking follows on a kind, or ``None`` if the kind cannot scale on this signal."""
        metric = find_metric(kind, self.tracks) if self.tracks else None
        # Provisioned concurrency takes only its predefined metric.
        return metric if metric and (metric.predefined or kind is not Kind.SERVERLESS) else None


def _usage(name: str, measure: Measure, *, needs_gpu: bool = False) -> Signal:
    total = Total(measure, per_replica=True)
    return Signal(name, PERCENT, measure, dict.fromkeys((Kind.REAL_TIME, Kind.ASYNC, Kind.COMPONENT), total), needs_gpu)


_ROWS = (
    Signal(
        "in_flight",
        "requests at a time",
        totals={
            # Little's law: the time that requests spent in the model, over the time that passed.
            Kind.REAL_TIME: Total(
                Measure.MODEL_LATENCY, "Sum", 1 / (60 * MICROSECONDS_PER_SECOND), requests=Measure.INVOCATIONS
            ),
            Kind.ASYNC: Total(Measure.BACKLOG, "Maximum", requests=Measure.BACKLOG),
            Kind.COMPONENT: Total(Measure.CONCURRENCY, per_replica=True, requests=Measure.INVOCATIONS),
        },
    ),
    Signal(
        "invocations",
        "requests a minute",
        Measure.INVOCATIONS_PER_REPLICA,
        dict.fromkeys((Kind.REAL_TIME, Kind.COMPONENT), Total(Measure.INVOCATIONS, requests=Measure.INVOCATIONS)),
    ),
    Signal("concurrency", "requests at a time", Measure.CONCURRENCY),
    Signal("backlog", "requests queued or in progress", Measure.BACKLOG_PER_REPLICA),
    Signal("provisioned_concurrency", PERCENT, Measure.PROVISIONED_CONCURRENCY),
    _usage("cpu", Measure.CPU),
    _usage("gpu", Measure.GPU, needs_gpu=True),
    Signal("memory", PERCENT, Measure.MEMORY),
    Signal("gpu_memory", PERCENT, Measure.GPU_MEMORY, needs_gpu=True),
    Signal("waiting", "waiting requests", of_engine=("waiting",)),
    Signal("kv_cache", PERCENT, of_engine=("kv_cache",)),
    Signal("tokens", "tokens a minute", of_engine=("input_tokens", "output_tokens")),
)
SIGNALS = {signal.name: signal for signal in _ROWS}
ENGINE_SIGNALS = tuple(signal.name for signal in _ROWS if signal.of_engine)

KINDS_WITH_TRAFFIC = tuple(SIGNALS["invocations"].totals)
"""The kinds whose requests and latency the controller can read, and so the only ones for a latency goal."""


class Objection(NamedTuple):
    """What is wrong with a setting. One that is ``fatal`` cannot work and is refused; any other is a warning."""

    fatal: bool
    code: str
    message: str


def judge_percent(name: str, percent: object, *, tolerance: float = 0) -> Objection | None:
    """Judge a target that is a share of a whole replica. ``tolerance`` is how far above it nothing happens."""
    if not is_finite(percent) or is_token(percent):
        return None
    limit = 100 / (1 + tolerance)
    if percent >= limit:
        fault = f"{name} is {percent:g}, but use never reads above 100% of a replica, so the fleet would never grow"
        return Objection(True, "unreachable-target", f"{fault}; give a percent below {limit:.3g}, such as 70")
    if 0 < percent < 1:
        return Objection(False, "percent-below-one", f"{name} is {percent:g}, which is under one percent; 70 means 70%")
    return None
