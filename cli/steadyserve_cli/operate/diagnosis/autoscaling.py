"""What is wrong with a scalable target and its policies."""

import shlex

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.diagnosis.findings import ERROR, WARNING, Finding, Found, judged
from steadyserve_cli.operate.model.parts import STEPS, TRACKING, Part, Scaling
from steadyserve_cli.operate.model.tracking import (
    DEVICES,
    dimensions_of,
    full_scale,
    metric_of,
    signal_for,
    tracks_gpus,
    what_is_tracked,
    why_mixed,
    why_no_data,
)
from steadyserve_cli.operate.model.waking import misses_one_request, waking_alarms
from steadyserve_cli.operate.model.wording import number, suspensions
from steadyserve_cli.words import option
from steadyserve_control.spec.metrics import Measure, Metric
from steadyserve_control.spec.signals import POLICY_PREFIX, judge_percent
from steadyserve_control.spec.tracking import CUSTOM


def diagnose_scaling(part: Part) -> list[Finding]:
    """Return what is wrong with a part's autoscaling, which may also be one that is only planned."""
    if part.scaling is None:
        return []
    found = [*_target(part, part.scaling), *_zero(part, part.scaling), *_twins(part, part.scaling)]
    for policy in part.scaling.tracking:
        found += _tracking(part, policy)
    if tracks_gpus(part):
        found += idle_gpus(part)
    return [Finding(*each, part.label) for each in found]


def idle_gpus(part: Part) -> Found:
    for key, gpus in part.devices("gpus").items():
        if gpus and (use := part.gpu_use.get(key)) and use.count < gpus:
            yield WARNING, "idle-gpus", f"it works on {use.count} of the {gpus} GPUs of {key or 'a copy'}; {use.remedy}"


def _target(part: Part, scaling: Scaling) -> Found:
    if part.running_controllers:
        fix = part.command("scale", "--deregister")
        yield ERROR, "two-writers", f"both Application Auto Scaling and the controller hold it; run {fix}"
    if part.burstable:
        yield (
            ERROR,
            "burstable",
            f"{' or '.join(part.instance_types)} is burstable, and those cannot autoscale; use another type",
        )
    if scaling.suspended:
        yield WARNING, "paused", f"paused: {suspensions(scaling.suspended)}; {part.command('resume')} ends that"
    if not scaling.schedules:
        if scaling.min_capacity == scaling.max_capacity and scaling.policies:
            yield WARNING, "pinned", f"both bounds are {scaling.min_capacity}, so its policies can change nothing"
        elif scaling.min_capacity < scaling.max_capacity and not scaling.policies:
            yield WARNING, "no-policy", "it has bounds but no policy or schedule; add one with `steadyserve scale`"
    for name, alarms in scaling.alarms.items():
        if not alarms:
            yield ERROR, "no-alarm", f"no alarm runs the step policy {name}; attach one, or delete the policy"
    if scaling.policies and not scaling.schedules and not any(map(_can_scale_in, scaling.policies)):
        yield WARNING, "never-scales-in", "no policy can scale it in, so it will stay at its largest size"


def _can_scale_in(policy: Json) -> bool:
    if STEPS not in policy:
        return not policy.get(TRACKING, {}).get("DisableScaleIn")
    steps = policy[STEPS]
    exact = steps.get("AdjustmentType") == "ExactCapacity"
    return exact or any(step["ScalingAdjustment"] < 0 for step in steps.get("StepAdjustments", []))


def _zero(part: Part, scaling: Scaling) -> Found:
    if scaling.min_capacity > 0:
        return
    if part.kind.facts.why_not_zero:
        yield ERROR, "cannot-wake", f"the minimum is 0, but {part.kind.facts.why_not_zero}"
    alarms = waking_alarms(part, scaling) if part.reaches_zero else None
    if alarms == []:
        scheduled = any(each.get("ScalableTargetAction", {}).get("MinCapacity") for each in scaling.schedules)
        yield (
            WARNING if scheduled else ERROR,
            "cannot-wake",
            f"the minimum is 0, and {'only a schedule' if scheduled else 'nothing'} wakes it for a request; "
            f"{part.command('scale', '--min 0')} adds the policy and the alarm that do",
        )
    elif alarms and all(map(misses_one_request, alarms)):
        message = f"the alarm {alarms[0]['AlarmName']} does not wake it for a single request; make it fire at >= 1"
        yield WARNING, "wakes-late", message


def _twins(part: Part, scaling: Scaling) -> Found:
    names: dict[str, list[str]] = {}
    for policy in scaling.tracking:
        names.setdefault(what_is_tracked(policy), []).append(policy["PolicyName"])
    for first, *others in names.values():
        if others:
            fix = part.command("scale", shlex.join(word for name in others for word in ("--delete-policy", name)))
            fault = f"{' and '.join([first, *others])} track the same metric, so only the lowest target counts"
            yield WARNING, "two-policies", f"{fault}; {fix} keeps the first"


def _tracking(part: Part, policy: Json) -> Found:
    name, metric, target = policy["PolicyName"], metric_of(policy, part), policy[TRACKING]["TargetValue"]
    if reason := why_no_data(policy, part):
        yield ERROR, "no-data", f"{name} never sees its load: {reason}; replace it with `steadyserve scale`"
        return
    if metric is None:
        return
    if metric.measure is Measure.GPU_MEMORY and any(use.fills_memory for use in part.gpu_use.values()):
        fault = f"{name} tracks GPU memory, nearly all of which this server takes at start, whatever the load"
        yield WARNING, "memory-always-full", f"{fault}; scale on a count of requests"
    # A policy on one pool's own series is in that type's units.
    if "InstanceType" in dimensions_of(policy[TRACKING].get(CUSTOM, {})):
        return
    if reason := why_mixed(metric, part):
        yield ERROR, "mixed-pools", f"{name} aims at {number(target)}, but {reason}"
    elif full := full_scale(metric, part):
        yield from _percent(part, policy, metric, full)


def _percent(part: Part, policy: Json, metric: Metric, full: float) -> Found:
    name, target = policy["PolicyName"], policy[TRACKING]["TargetValue"]
    percent = round(100 * target / full, 6)
    meant = number(target) if 1 <= target < 100 else "70"
    fix = f"{part.command('scale', f'{option(str(signal_for(metric)))} {meant}')} aims at {meant}%"
    objection = judge_percent(f"the percent that {name} aims at", percent)
    if objection and objection.fatal:
        fault = f"{name} aims at {number(target)}, but {metric.name} reads {number(full)} at most"
        yield ERROR, objection.code, f"{fault}, so it never scales out; {fix}"
    elif objection:
        yield judged(objection)
    # The constructs and `scale` convert a percentage, so only another tool's policy can have the wrong unit.
    elif full > 100 >= target and percent < 50 and not name.startswith(POLICY_PREFIX):
        units = f"{number(full / 100)} {DEVICES[str(metric.summed_over)]}"
        yield (
            ERROR,
            "ignores-cores",
            f"{name} aims at {number(target)}, but {metric.name} is summed over the {units} of {part.instance_type}, "
            f"so that is only {percent:.3g}%; {fix}",
        )
