"""Checked edits of a part's autoscaling. Each returns a new `Scaling` and does no I/O."""

from collections.abc import Callable
from dataclasses import replace

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.change.portable import THIS_POLICY, by_name
from steadyserve_cli.operate.model.parts import TRACKING, Part, Scaling
from steadyserve_cli.operate.model.tracking import (
    DEVICES,
    full_scale,
    metric_for,
    metric_of,
    signal_of,
    what_is_tracked,
    why_mixed,
    why_no_data,
    why_no_gpu,
    with_metric,
)
from steadyserve_cli.operate.model.waking import wake_alarm, waking_alarms
from steadyserve_cli.words import option
from steadyserve_control.spec.checks import check_count, check_range
from steadyserve_control.spec.kinds import Kind, check_minimum
from steadyserve_control.spec.metrics import Metric
from steadyserve_control.spec.model_servers import gpu_use
from steadyserve_control.spec.signals import SIGNALS
from steadyserve_control.spec.tracking import judge_target, target_value, tracking_policy
from steadyserve_control.spec.waking import WAKE_POLICY, wake_policy


def with_bounds(part: Part, scaling: Scaling, low: int | None, high: int | None) -> Scaling:
    """Set the bounds that are given. A minimum of 0 also gets what wakes the part, unless it has that."""
    scaling = replace(
        scaling,
        min_capacity=scaling.min_capacity if low is None else low,
        max_capacity=scaling.max_capacity if high is None else high,
    )
    check_range("min_capacity", scaling.min_capacity, "max_capacity", scaling.max_capacity)
    if part.kind is Kind.SERVERLESS and part.max_concurrency and scaling.max_capacity > part.max_concurrency:
        raise ValueError(
            f"max_capacity ({scaling.max_capacity}) is above the variant's maximum concurrency; "
            f"give at most {part.max_concurrency}"
        )
    if low != 0:
        return scaling
    check_reaches_zero(part, "min_capacity")
    if waking_alarms(part, scaling) != []:
        return scaling
    alarm = wake_alarm(part) | {"AlarmActions": [THIS_POLICY]}
    return replace(_with_policies(scaling, [wake_policy(part.kind)]), alarms=scaling.alarms | {WAKE_POLICY: [alarm]})


def check_reaches_zero(part: Part, argument: str) -> None:
    check_minimum(part.kind, argument, 0)
    if not part.reaches_zero:
        raise ValueError(f"{argument} is 0, but nothing would wake {part.label}, {part.kind.label}; give at least 1")


def with_tracking(part: Part, scaling: Scaling, signal: str, value: float, units: Json) -> Scaling:
    """Aim at `value`. A target takes one policy for each metric, so one that exists is updated, whatever its name.

    `units` may give the `vcpus` and `gpus` of the part's instances.
    """
    metric = metric_for(signal, part)
    existing = [policy for policy in scaling.tracking if what_is_tracked(policy) == signal]
    working = [policy for policy in existing if why_no_data(policy, part) is None]
    if working:
        policy = working[0]
        metric = metric_of(policy, part) or metric
    else:
        policy = existing[0] if existing else _own_policy(scaling, signal)
        policy = policy | {TRACKING: with_metric(policy[TRACKING], metric, part)}
    return with_configuration(scaling, [policy], {"TargetValue": _target_value(part, signal, metric, value, units)})


def with_configuration(scaling: Scaling, policies: list[Json], values: Json) -> Scaling:
    return _with_policies(scaling, [policy | {TRACKING: policy[TRACKING] | values} for policy in policies])


def cooldowns(scale_out_s: int | None, scale_in_s: int | None) -> Json:
    values = {}
    for name, key, value in (
        ("scale_out_cooldown_s", "ScaleOutCooldown", scale_out_s),
        ("scale_in_cooldown_s", "ScaleInCooldown", scale_in_s),
    ):
        if value is not None:
            check_count(name, value, at_least=0)
            values[key] = value
    return values


def without_policies(scaling: Scaling, names: list[str], warn: Callable[[str], None]) -> Scaling:
    """`names` are those of policies, or of the metrics that they track, such as `cpu`.

    A policy that is already gone is no error, so that a script can run twice. A typing slip still shows.
    """
    present = by_name("PolicyName", scaling.policies)
    gone = []
    for name in names:
        tracking = [each for each in present if signal_of(present[each]) == name.replace("-", "_")]
        if name not in present and not tracking:
            warn(f"there is no policy {name!r} to delete; the policies are: {', '.join(present) or 'none'}")
        gone += [name] if name in present else tracking
    alarms = {name: each for name, each in scaling.alarms.items() if name not in gone}
    return replace(scaling, policies=[each for name, each in present.items() if name not in gone], alarms=alarms)


def _own_policy(scaling: Scaling, signal: str) -> Json:
    new = tracking_policy(SIGNALS[signal].policy_id, {})
    name = new["PolicyName"]
    policy = by_name("PolicyName", scaling.policies).get(name, new)
    # A construct writes metric math when the target is known only at deployment.
    if TRACKING not in policy or signal_of(policy):
        raise ValueError(f"the policy {name} follows another metric; delete it first with --delete-policy {name}")
    return policy


def _with_policies(scaling: Scaling, policies: list[Json]) -> Scaling:
    return replace(scaling, policies=list(by_name("PolicyName", scaling.policies + policies).values()))


def _check_gpus_are_known(part: Part) -> None:
    """Without the model, only its image is known. Some images use fewer GPUs than they are given, unless told to."""
    gpus = max(filter(None, part.devices("gpus").values()), default=0)
    images = [container.image for container in part.containers if container.image]
    if not part.gpu_use and any(gpu_use(image, {}, gpus).count < gpus for image in images):
        raise ValueError(
            f"the image of {part.label} may use only some of its {gpus} GPUs, and its model cannot be read; "
            "allow sagemaker:DescribeModel, or give the number that it uses with `scale --gpus`"
        )


def _target_value(part: Part, signal: str, metric: Metric, value: float, units: Json) -> float:
    judge_target(signal, value, metric)
    if metric.full is None:
        return float(value)
    if reason := why_mixed(metric, part):
        raise ValueError(reason)
    devices = metric.summed_over or ""
    if devices == "gpus" and "gpus" not in units:
        _check_gpus_are_known(part)
    full = full_scale(metric, part, units.get(devices))
    if full is None:
        raise ValueError(
            f"{metric.name} is summed over an instance's {DEVICES[devices]}, and their "
            f"number is unknown for {', '.join(part.instance_types) or part.label}; "
            f"give it with `scale {option(devices)}`"
        )
    if full == 0:
        raise ValueError(f"{why_no_gpu(part)}, so {option(signal)} would never scale it; use --cpu")
    return target_value(value, full)
