"""Pure scaling decisions: the standard library only, no clock and no I/O."""

from steadyserve_control.policy.decision import MAX_STATE_BYTES, Bounds, Decision, Observation, Policy, State, Traffic
from steadyserve_control.policy.forecast import Forecast
from steadyserve_control.policy.formula import desired_replicas
from steadyserve_control.policy.hysteresis import Hysteresis
from steadyserve_control.policy.latency import LatencyGoal
from steadyserve_control.policy.traits import Traits

__all__ = [
    "MAX_STATE_BYTES",
    "Bounds",
    "Decision",
    "Forecast",
    "Hysteresis",
    "LatencyGoal",
    "Observation",
    "Policy",
    "State",
    "Traffic",
    "Traits",
    "desired_replicas",
]
