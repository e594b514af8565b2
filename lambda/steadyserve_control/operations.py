"""Look at and steer the controller's workloads from outside, with a boto3 session.

Bad input raises ``ValueError``. AWS's own errors pass through. The session needs ``ssm:GetParametersByPath`` and
``ssm:GetParameter`` on ``/steadyserve/workloads``, and ``dynamodb:GetItem`` and ``dynamodb:PutItem`` on the table.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from steadyserve_control.aws.dynamodb import Table
from steadyserve_control.aws.parameter_store import Parameter, ParameterFolder
from steadyserve_control.loop.effective_settings import check_built_in, effective_settings
from steadyserve_control.loop.health import held_back, trouble
from steadyserve_control.loop.item import Item
from steadyserve_control.loop.overrides import dump_overrides
from steadyserve_control.loop.ports import Deployment, StaleItemError
from steadyserve_control.loop.record import Record
from steadyserve_control.spec.kinds import canonical
from steadyserve_control.spec.names import PARAMETER_ROOT, WorkloadKey
from steadyserve_control.spec.signals import Objection
from steadyserve_control.spec.stored_policy import is_built_in

if TYPE_CHECKING:
    from boto3 import Session

_WRITE_ATTEMPTS = 5
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class WorkloadStatus:
    """A workload that a controller scales. Every field is a plain JSON value, and times are Unix seconds.

    Attributes:
        part: ``variant`` or ``component``.
        name: The variant's or the component's name.
        table: The controller's DynamoDB table. Its name starts with the stack's.
        parameter: The SSM parameter that holds the deployed settings.
        policy: The policy's class, such as ``Hysteresis``.
        load_source: The name of its ``Load``, such as ``in_flight`` or ``metric``.
        settings: All that can be changed live, as the next tick will use it: ``min_capacity``, ``target`` and so on.
        deployed: The same settings as they were deployed.
        overrides: Those that an operator changed.
        settings_problem: Why the last good settings are in force, if they are.
        last_tick: When the controller last handled the workload. ``None`` before the first time.
        outcome: ``held``, ``resized``, ``deferred``, ``updating``, ``paused``, ``conflict``, ``failed``,
            ``backing_off``, ``held_back`` or ``watching``.
        conflict: Whether Application Auto Scaling also holds the workload.
        failures: Failures in a row. ``failure`` is the latest.
        backing_off_until: When the controller will try again, if it is backing off.
        trouble: Why the failing alarm counts the workload, if it does.
        objection: What is wrong with the policy's target: whether that is fatal, a code, and a message.
        beliefs: What the policy believed in its latest decision, by the names in ``spec.names.BELIEFS``.
        minimums: The scheduled minimums.
        load_devices: The cores or GPUs that a utilisation is divided by.
        last_resize: The ``time``, the ``previous`` count and the ``replicas`` of the latest order.
        log_group: Where each decision is logged. ``None`` before the first tick.
        observe_only: Whether its policy only watches.
        would_hold: The count that it would then have ordered.
        saved_percent: The share of the replica-hours that it would have saved so far. ``saving`` says it in words.
        share: Its shared ``limit``, with the ``total``, what ``each`` replica counts for, and its ``priority``.
        held_back: By how much that limit holds it back, in words, if it does.
    """

    endpoint: str
    part: str
    name: str
    table: str
    parameter: str
    policy: str | None
    load_source: str | None
    settings: dict[str, Any]
    deployed: dict[str, Any]
    overrides: dict[str, Any]
    settings_problem: str | None
    paused: bool
    last_tick: float | None
    outcome: str | None
    reason: str | None
    load: float | None
    ready: int | None
    desired: int | None
    conflict: bool
    failures: int
    failure: str | None
    backing_off_until: float | None
    trouble: str | None = None
    objection: Objection | None = None
    beliefs: dict[str, float] = field(default_factory=dict)
    minimums: list[dict[str, Any]] = field(default_factory=list)
    load_devices: int = 1
    last_resize: dict[str, float] | None = None
    log_group: str | None = None
    observe_only: bool = False
    would_hold: int | None = None
    saved_percent: float | None = None
    saving: str | None = None
    share: dict[str, Any] | None = None
    held_back: str | None = None

    @property
    def key(self) -> WorkloadKey:
        """What identifies this workload to the controller."""
        return WorkloadKey(self.endpoint, self.part, self.name)


@dataclass(frozen=True)
class SettingsChange:
    """The settings that differ, ``before`` and ``after``, and what the operator should know."""

    before: dict[str, Any]
    after: dict[str, Any]
    warnings: list[str]


def find_workloads(session: Session, endpoint_name: str | None = None) -> list[WorkloadStatus]:
    """Return the variants and components of an endpoint that a controller scales; without a name, all of them."""
    dynamodb = session.client("dynamodb")
    return [
        _status(parameter, Table(dynamodb, parameter.table).get(str(parameter.key)))
        for parameter in ParameterFolder(session.client("ssm"), PARAMETER_ROOT).parameters()
        if endpoint_name is None or canonical(parameter.key.endpoint) == canonical(endpoint_name)
    ]


def change_settings(
    session: Session,
    workload: WorkloadStatus,
    values: Mapping[str, Any] | None = None,
    *,
    reset: Collection[str] = (),
    dry_run: bool = False,
) -> SettingsChange:
    """Override settings from the next tick on, until a deploy changes those same settings.

    Args:
        session: For the workload's account and region.
        workload: From ``find_workloads``.
        values: New values, for names in ``workload.settings``. The deployed value ends an override.
        reset: Names to put back to their deployed values.
        dry_run: Check the change and describe it, but write nothing.
    """
    text = session.client("ssm").get_parameter(Name=workload.parameter)["Parameter"]["Value"]
    deployment = Parameter(workload.table, workload.key, workload.parameter, text).deployment
    return _edit(session, workload, lambda item: _override(deployment, item, values or {}, reset), dry_run)


def pause(session: Session, workload: WorkloadStatus) -> None:
    """Stop resizing the workload, across deploys, until ``resume``. The controller goes on watching and learning."""
    _edit(session, workload, lambda item: item.set_paused(True))


def resume(session: Session, workload: WorkloadStatus) -> None:
    """Let the controller resize the workload again."""
    _edit(session, workload, lambda item: item.set_paused(False))


def _edit(
    session: Session, workload: WorkloadStatus, edit: Callable[[Item], _Result], dry_run: bool = False
) -> _Result:
    table = Table(session.client("dynamodb"), workload.table)
    for _ in range(_WRITE_ATTEMPTS):
        item = table.get(str(workload.key))
        result = edit(item)
        try:
            if not dry_run:
                table.put(item, time.time())
        except StaleItemError:
            continue
        return result
    raise TimeoutError(f"something else keeps writing to {workload.key}, so nothing was changed; try again")


def _override(deployment: Deployment, item: Item, values: Mapping[str, Any], reset: Collection[str]) -> SettingsChange:
    current, deployed, _, problem = effective_settings(deployment, item, _record(item))
    if deployed is None:
        raise ValueError(f"{problem}; put its previous version back first, or use the release that wrote it")
    baseline = deployed.live_values()
    if both := values.keys() & set(reset):
        raise ValueError(f"{min(both)} is both set and reset; choose one")
    before = (current or deployed).live_values()
    # From damaged overrides, this carries over what the last good settings still have of them.
    start = before if current and current.basis == deployed.basis else baseline
    changed = deployed.with_values({**start, **{name: baseline.get(name) for name in reset}, **values})
    after = changed.live_values()
    check_built_in(changed)
    # One that was deployed must not stand in the way of other changes.
    objection = changed.objection if changed.objection != (current or deployed).objection else None
    if objection and objection.fatal:
        raise ValueError(objection.message)
    item.set_overrides(dump_overrides(deployed, {name: new for name, new in after.items() if new != baseline[name]}))

    differing = [name for name in after if after[name] != before.get(name)]
    warnings = [f"{problem}; this change replaces them"] if problem else []
    if objection:
        warnings.append(objection.message)
    if not is_built_in(changed.policy) and any(map(changed.belongs_to_policy, differing)):
        warnings.append(
            f"only the controller can check the settings of {changed.policy['class']}; "
            "if it refuses them, it keeps the last good ones and raises an alarm"
        )
    return SettingsChange(
        {name: before.get(name) for name in differing}, {name: after[name] for name in differing}, warnings
    )


def _record(item: Item) -> Record:
    try:
        return item.read_record()
    except ValueError as error:
        return Record(reason=f"the state is damaged, and the next tick will restart it: {error}")


def _status(parameter: Parameter, item: Item) -> WorkloadStatus:
    record = _record(item)
    settings, deployed, overrides, problem = effective_settings(parameter.deployment, item, record)
    if settings and not is_built_in(settings.policy):
        problem = problem or record.settings_problem
    streak, last = record.failures, record.last_resize
    observe_only = bool(settings and settings.observe_only)
    shadow = record.shadow if observe_only else None
    return WorkloadStatus(
        *parameter.key,
        table=parameter.table,
        parameter=parameter.name,
        policy=settings.policy_name if settings else None,
        load_source=settings.load.source if settings else None,
        settings=settings.live_values() if settings else {},
        deployed=deployed.live_values() if deployed else {},
        overrides=overrides,
        settings_problem=problem,
        paused=item.paused,
        last_tick=record.time or None,
        outcome=record.outcome,
        reason=record.reason,
        load=record.load,
        ready=record.ready,
        desired=record.desired,
        conflict=record.conflict,
        failures=streak.length,
        failure=streak.message or None,
        backing_off_until=streak.retry_at if streak.retry_at > record.time else None,
        trouble=None if item.paused else trouble(record, settings),
        objection=settings.objection if settings else None,
        beliefs=record.beliefs,
        load_devices=settings.load.devices if settings else 1,
        last_resize={"time": last.time, "previous": last.previous, "replicas": last.replicas} if last else None,
        log_group=record.log,
        share=dict(vars(settings.share)) if settings and settings.share else None,
        held_back=held_back(record, settings),
        observe_only=observe_only,
        would_hold=shadow.desired if shadow else None,
        saved_percent=shadow.saved_percent if shadow else None,
        saving=shadow.saving() if shadow else None,
        minimums=[minimum.to_json() for minimum in settings.minimums] if settings else [],
    )
