"""cdk8s charts for TensorFlow Serving."""

from steadyserve_control.policy import Bounds, Decision, Forecast, Hysteresis, LatencyGoal, Observation, Policy, Traffic
from steadyserve_control.policy.seconds import Seconds
from steadyserve_control.spec.checks import Timespan
from steadyserve_control.spec.minimums import ScheduledMinimum
from steadyserve_k8s.scaling import (
    Controller,
    Keda,
    Load,
    Scaling,
    Servers,
    prometheus_adapter_rules,
    prometheus_alert_rules,
)
from steadyserve_k8s.tensorflow.batching import Batching
from steadyserve_k8s.tensorflow.chart import TfServing
from steadyserve_k8s.tensorflow.flags import FlagValue
from steadyserve_k8s.tensorflow.model import Model
from steadyserve_k8s.tensorflow.versions import Versions

__all__ = [
    "Batching",
    "Bounds",
    "Controller",
    "Decision",
    "FlagValue",
    "Forecast",
    "Hysteresis",
    "Keda",
    "LatencyGoal",
    "Load",
    "Model",
    "Observation",
    "Policy",
    "Scaling",
    "ScheduledMinimum",
    "Seconds",
    "Servers",
    "TfServing",
    "Timespan",
    "Traffic",
    "Versions",
    "prometheus_adapter_rules",
    "prometheus_alert_rules",
]
