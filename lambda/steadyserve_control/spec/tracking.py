"""A target tracking policy, in the shape that Application Auto Scaling's API and CloudFormation share.

The constructs and the command both write policies from here, so each recognises the other's.
"""

from collections.abc import Mapping
from typing import Any

from steadyserve_control.spec.checks import check_number, is_token
from steadyserve_control.spec.metrics import Measure, Metric
from steadyserve_control.spec.signals import (
    PERCENT,
    POLICY_PREFIX,
    SCALE_IN_COOLDOWN_S,
    SCALE_OUT_COOLDOWN_S,
    Objection,
    judge_percent,
)

Json = dict[str, Any]

TRACKING = "TargetTrackingScalingPolicyConfiguration"
CUSTOM = "CustomizedMetricSpecification"
PREDEFINED = "PredefinedMetricSpecification"
NEW_POLICY = {"ScaleOutCooldown": SCALE_OUT_COOLDOWN_S, "ScaleInCooldown": SCALE_IN_COOLDOWN_S}
COOLDOWN_KEYWORDS = {"ScaleOutCooldown": "scale_out_cooldown", "ScaleInCooldown": "scale_in_cooldown"}
OF_GPUS = (Measure.GPU, Measure.GPU_MEMORY)
_TARGET_KEYWORDS = {"invocations": "per_minute", "concurrency": "requests", "backlog": "per_instance"}


def target_keyword(signal: str) -> str:
    """Return the keyword by which ``scale_on_<signal>`` takes its target."""
    return _TARGET_KEYWORDS.get(signal, PERCENT)


def tracking_policy(id: str, configuration: Json) -> Json:
    return {
        "PolicyName": POLICY_PREFIX + id,
        "PolicyType": "TargetTrackingScaling",
        TRACKING: NEW_POLICY | configuration,
    }


def specification(metric: Metric, dimensions: Mapping[str, str], unit: str | None = None) -> Json:
    """Return the part of a configuration that names one of SageMaker's metrics."""
    if metric.predefined:
        return {PREDEFINED: {"PredefinedMetricType": metric.predefined}}
    return {CUSTOM: custom_metric(metric.namespace, metric.name, dimensions, metric.statistic, unit)}


def custom_metric(namespace: str, name: str, dimensions: Mapping[str, str], statistic: str, unit: str | None) -> Json:
    listed = [{"Name": key, "Value": value} for key, value in dimensions.items()]
    fields = {"Namespace": namespace, "MetricName": name, "Dimensions": listed, "Statistic": statistic, "Unit": unit}
    return {key: value for key, value in fields.items() if value}


def judge_target(name: str, target: float, metric: Metric) -> Objection | None:
    """Raise ``ValueError`` for a target that cannot work, and return any lesser objection."""
    check_number(name, target, above=0)
    objection = None if metric.full is None else judge_percent(name, target)
    if objection and objection.fatal:
        raise ValueError(objection.message)
    return objection


def gpu_share(used: int | None, reserved: float | None) -> float:
    """Return how much of a component's GPU metric can be reached. CloudWatch averages over all that it reserves."""
    return used / reserved if used is not None and reserved and not is_token(reserved) else 1


def target_value(percent: float, ceiling: float) -> float:
    """Return what the metric reads at a percent of its ``ceiling``: 70% of 4 vCPUs is 280."""
    return round(percent * ceiling / 100, 9)
