"""cdk8s charts for model servers and their autoscalers."""

from steadyserve_control.policy import Bounds, Decision, Forecast, Hysteresis, LatencyGoal, Observation, Policy, Traffic
from steadyserve_control.policy.seconds import Seconds
from steadyserve_control.spec.checks import Timespan
from steadyserve_control.spec.minimums import ScheduledMinimum
from steadyserve_control.spec.model_servers import Histogram, Metric, ModelServer
from steadyserve_k8s.existing import ExistingServing
from steadyserve_k8s.scaling import (
    Controller,
    Keda,
    Load,
    Scaling,
    Servers,
    prometheus_adapter_rules,
    prometheus_alert_rules,
)
from steadyserve_k8s.scaling.own_server import describe_server
from steadyserve_k8s.tensorflow.batching import Batching
from steadyserve_k8s.tensorflow.chart import TfServing
from steadyserve_k8s.tensorflow.flags import FlagValue
from steadyserve_k8s.tensorflow.model import Model
from steadyserve_k8s.tensorflow.versions import Versions
from steadyserve_k8s.vllm.chart import VllmServing

__all__ = [
    "Batching",
    "Bounds",
    "Controller",
    "Decision",
    "ExistingServing",
    "FlagValue",
    "Forecast",
    "Histogram",
    "Hysteresis",
    "Keda",
    "LatencyGoal",
    "Load",
    "Metric",
    "Model",
    "ModelServer",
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
    "VllmServing",
    "describe_server",
    "prometheus_adapter_rules",
    "prometheus_alert_rules",
]
