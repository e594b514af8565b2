"""Reads and writes the metric in a tracking policy. AWS accepts a wrong name or dimension, and then sees no data."""

import json

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.model.parts import Part
from steadyserve_cli.words import option
from steadyserve_control.spec.metrics import PUBLISHED, Metric
from steadyserve_control.spec.signals import SIGNALS
from steadyserve_control.spec.tracking import CUSTOM, OF_GPUS, PREDEFINED, TRACKING, gpu_share, specification

DEVICES = {"vcpus": "vCPUs", "gpus": "GPUs"}


def metric_for(signal: str, part: Part) -> Metric:
    if metric := SIGNALS[signal].tracked_metric(part.kind):
        return metric
    choices = ", ".join(option(name) for name, each in SIGNALS.items() if each.tracked_metric(part.kind))
    raise ValueError(f"{option(signal)} cannot scale {part.kind} {part.label}, which lacks that metric; use {choices}")


def metric_of(policy: Json, part: Part | None = None) -> Metric | None:
    """Return the metric of the signal that a policy follows: the part's own, if it publishes one of that name."""
    configuration = policy.get(TRACKING, {})
    rows = [*(PUBLISHED[part.kind] if part else ()), *(metric for rows in PUBLISHED.values() for metric in rows)]
    if PREDEFINED in configuration:
        rows = [metric for metric in rows if metric.predefined == configuration[PREDEFINED]["PredefinedMetricType"]]
    elif "aws/sagemaker" in configuration.get(CUSTOM, {}).get("Namespace", "").lower():
        rows = [metric for metric in rows if metric.name == configuration[CUSTOM].get("MetricName")]
    else:
        return None  # Metric math, or the user's own metric.
    return next(filter(signal_for, rows), None)


def signal_for(metric: Metric) -> str | None:
    return next((name for name, signal in SIGNALS.items() if signal.tracks is metric.measure), None)


def signal_of(policy: Json) -> str | None:
    metric = metric_of(policy)
    return signal_for(metric) if metric else None


def needs_gpu(signal: str | None) -> bool:
    return signal in SIGNALS and SIGNALS[signal].needs_gpu


def tracks_gpus(part: Part) -> bool:
    return part.scaling is not None and any(needs_gpu(signal_of(policy)) for policy in part.scaling.tracking)


def ceilings(metric: Metric, part: Part, devices: int | None = None) -> dict[str, float | None]:
    """Return the most that a percent metric can read on each of the part's types. `devices` overrides their counts."""
    if metric.full is None:
        return {}
    uses = part.gpu_use if metric.measure in OF_GPUS else {}
    if metric.summed_over is None:
        shares = {key: gpu_share(uses[key].count, count) for key, count in part.reserved_gpus.items() if key in uses}
        return {key: metric.full * share for key, share in shares.items()} or {"": metric.full}
    counts = part.devices(metric.summed_over)
    counts = {key: count or devices if part.pools else devices or count for key, count in counts.items()}
    counts |= {key: use.count for key, use in uses.items()}
    return {key: None if count is None else metric.full * count for key, count in counts.items()}


def full_scale(metric: Metric, part: Part, devices: int | None = None) -> float | None:
    """Return the reading at 100%, if there is one, it is known, and all of the part's types share it."""
    found = set(ceilings(metric, part, devices).values())
    return found.pop() if len(found) == 1 else None


def why_mixed(metric: Metric, part: Part) -> str | None:
    """Return why no one target is right for all of the part's instance pools, if that is so."""
    known = {name: full for name, full in ceilings(metric, part).items() if full is not None}
    if len(set(known.values())) < 2:
        return None
    readings = ", ".join(f"{full:g} on {name}" for name, full in known.items())
    return f"{metric.name} reads up to {readings}, so no one target suits every pool; scale on a count of requests"


def what_is_tracked(policy: Json) -> str:
    """Return text that is the same for two policies on one metric, whether predefined or spelled out."""
    custom = policy[TRACKING].get(CUSTOM, {})
    dimensions = dimensions_of(custom)
    if signal := signal_of(policy):
        return signal + str(dimensions.get("InstanceType", ""))
    named = [custom.get(key) for key in ("Namespace", "MetricName", "Metrics")]
    return json.dumps([policy[TRACKING].get(PREDEFINED), named, dimensions], sort_keys=True)


def metric_name_of(policy: Json) -> str:
    configuration = policy[TRACKING]
    if PREDEFINED in configuration:
        return str(configuration[PREDEFINED]["PredefinedMetricType"])
    return str(configuration.get(CUSTOM, {}).get("MetricName", "metric math"))


def with_metric(configuration: Json, metric: Metric, part: Part) -> Json:
    rest = {name: value for name, value in configuration.items() if name not in (CUSTOM, PREDEFINED)}
    return rest | specification(metric, part.dimensions(metric))


def dimensions_of(metric: Json) -> Json:
    return {dimension["Name"]: dimension["Value"] for dimension in metric.get("Dimensions", [])}


def why_no_gpu(part: Part) -> str:
    return "its image does not use the GPUs" if part.gpu_use else f"{part.instance_type} has no GPU"


def why_no_data(policy: Json, part: Part) -> str | None:
    """Return why a tracking policy cannot see this part's load, if that is so."""
    metric = metric_of(policy, part)
    if metric is None:
        return None
    if metric not in PUBLISHED[part.kind]:
        return f"{part.kind} {part.noun}s do not publish {metric.name}"
    if full_scale(metric, part) == 0:
        return why_no_gpu(part)
    custom = policy[TRACKING].get(CUSTOM)
    if custom is None:
        return None
    if custom["Namespace"] != metric.namespace:
        return f"{metric.name} is in the namespace {metric.namespace}, not {custom['Namespace']}"
    # Instance pools also publish each metric by type.
    given = {
        name: value for name, value in dimensions_of(custom).items() if not (part.pools and name == "InstanceType")
    }
    if given != part.dimensions(metric):
        wanted = ", ".join(f"{name}={value}" for name, value in part.dimensions(metric).items())
        return f"the dimensions of {metric.name} must be exactly {wanted}"
    if metric.full == 100 and custom.get("Unit", "Percent") != "Percent":
        return f"the unit of {metric.name} is Percent, not {custom['Unit']}"
    if metric.statistic == "Sum" != custom.get("Statistic"):
        return f"{metric.name} has only the statistic Sum, not {custom.get('Statistic')}"
    return None
