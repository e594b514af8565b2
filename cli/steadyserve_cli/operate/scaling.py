"""`scale`: register a target, put tracking on it, and take either away."""

from collections.abc import Collection, Mapping

from boto3 import Session

from steadyserve_cli.operate.change import edits
from steadyserve_cli.operate.change.planner import Planner
from steadyserve_cli.operate.change.removals import Removals
from steadyserve_cli.operate.change.steps import Change
from steadyserve_cli.operate.endpoints.containers import with_containers
from steadyserve_cli.operate.model.parts import Part, Scaling
from steadyserve_cli.operate.model.selection import named_or_only, serving
from steadyserve_cli.operate.model.tracking import signal_of, tracks_gpus
from steadyserve_control.spec.checks import check_choice, check_count
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.signals import SIGNALS


def scale(
    session: Session,
    endpoint: str,
    *,
    variant: str | None = None,
    component: str | None = None,
    min_capacity: int | None = None,
    max_capacity: int | None = None,
    invocations: float | None = None,
    concurrency: float | None = None,
    backlog: float | None = None,
    cpu: float | None = None,
    gpu: float | None = None,
    memory: float | None = None,
    gpu_memory: float | None = None,
    provisioned_concurrency: float | None = None,
    targets: Mapping[str, float | None] | None = None,
    scale_out_cooldown_s: int | None = None,
    scale_in_cooldown_s: int | None = None,
    vcpus: int | None = None,
    gpus: int | None = None,
    delete_policies: Collection[str] = (),
    delete_all_policies: bool = False,
    deregister: bool = False,
    dry_run: bool = False,
) -> Change:
    """Set up or change target tracking. What is not given stays as it is, so a second run changes nothing.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        variant: Needed if there are several.
        component: Needed if there are several inference components.
        min_capacity: 1 for a new target. With 0, a policy and an alarm that wake it are added if there are none.
        max_capacity: Needed for a new target.
        invocations: Requests a minute for each instance or copy.
        concurrency: Requests at once for each instance or copy.
        backlog: Queued requests for each instance of an async endpoint.
        cpu: Percent of all cores.
        gpu: Percent of the GPUs that the model's server works on.
        memory: Percent.
        gpu_memory: Percent.
        provisioned_concurrency: Percent of a serverless variant's provisioned concurrency that is in use.
        targets: The same by name, such as `{"cpu": 70}`. It takes every signal that tracking can follow.
        scale_out_cooldown_s: For the metrics given, or else for every tracking policy. A new one gets 10.
        scale_in_cooldown_s: Likewise. A new one gets 100.
        vcpus: Of one instance, if its type is unknown.
        gpus: Likewise.
        delete_policies: By name, or by metric, such as `cpu`.
        delete_all_policies: Keep only the metrics given.
        deregister: Remove the target, with its policies and schedules. The count stays.
        dry_run: Only plan. `Change.apply` then makes the change.
    """
    # Each signal that had a keyword before `targets` existed keeps it.
    keywords = {name: value for name, value in locals().items() if name in SIGNALS}
    aims = _given(targets or {}, keywords)
    units = {name: count for name, count in {"vcpus": vcpus, "gpus": gpus}.items() if count is not None}
    for name, count in units.items():
        check_count(name, count, at_least=1)
    cooldowns = edits.cooldowns(scale_out_cooldown_s, scale_in_cooldown_s)
    names = [delete_policies] if isinstance(delete_policies, str) else list(delete_policies)
    sets = bool(aims or cooldowns) or min_capacity is not None or max_capacity is not None
    if deregister and sets:
        raise ValueError("--deregister removes all of the autoscaling; give it without bounds, targets or cooldowns")
    if not (sets or deregister or names or delete_all_policies):
        raise ValueError("there is nothing to change; give bounds and a target, such as --max 10 --cpu 70")

    plan = Planner(session, endpoint, variant, component)
    part = named_or_only(plan.endpoint, variant, component, serving(plan.parts))
    if any(SIGNALS[signal].needs_gpu for signal in aims) or tracks_gpus(part):
        part = with_containers(plan.account, part, gpus)
    wanted = None
    if not deregister and (sets or part.scaling):
        wanted = part.scaling or _new_target(part, max_capacity)
        if delete_all_policies:
            names += [policy["PolicyName"] for policy in wanted.policies if signal_of(policy) not in aims]
        wanted = edits.without_policies(wanted, names, plan.change.warn)
        wanted = edits.with_bounds(part, wanted, min_capacity, max_capacity)
        for signal, value in aims.items():
            wanted = edits.with_tracking(part, wanted, signal, value, units)
        chosen = [policy for policy in wanted.tracking if not aims or signal_of(policy) in aims]
        if cooldowns and not chosen:
            raise ValueError(f"{part.label} has no tracking policy for the cooldowns; also give a target")
        wanted = edits.with_configuration(wanted, chosen, cooldowns)
    plan.set_scaling(part, wanted)
    if deregister or names or delete_all_policies:
        plan.change.keep_removed(Removals(plan.account, plan.endpoint), [part], whole=deregister)
    return plan.change.finish(plan.account, dry_run)


def _given(by_name: Mapping[str, float | None], by_keyword: Mapping[str, float | None]) -> dict[str, float]:
    given = {signal: value for signal, value in by_keyword.items() if value is not None}
    for signal, value in by_name.items():
        check_choice("a name in targets", signal, [name for name, each in SIGNALS.items() if each.tracks])
        if value is not None and given.setdefault(signal, value) is not value:
            raise ValueError(f"{signal} is given twice; give it as a keyword or in targets")
    return given


def _new_target(part: Part, max_capacity: int | None) -> Scaling:
    if part.running_controllers:
        raise ValueError(
            f"the controller scales {part.label}, and tracking would fight it; "
            "change its settings with `steadyserve set`, or `steadyserve pause` it first"
        )
    if part.kind is Kind.ADAPTER:
        raise ValueError(
            f"{part.label} is an adapter, with no copies of its own; scale its base component, {part.base}"
        )
    if part.burstable:
        raise ValueError(
            f"{' or '.join(part.instance_types)} is burstable, and those cannot autoscale; deploy it on another type"
        )
    if part.managed_instances:
        raise ValueError(f"SageMaker itself scales {part.label} to fit its components; scale those with --component")
    if part.kind is Kind.SERVERLESS and not (part.desired or part.initial):
        raise ValueError(
            f"{part.label} is serverless and scales by itself; only provisioned concurrency can be autoscaled, "
            "so deploy it with some first"
        )
    if max_capacity is None:
        raise ValueError(f"{part.label} has no autoscaling yet, so it needs an upper bound; add --max")
    return Scaling(min_capacity=1, max_capacity=max_capacity)
