"""`set`: change the settings of whatever already scales a part."""

import json
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from boto3 import Session

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.change import edits
from steadyserve_cli.operate.change.planner import Planner
from steadyserve_cli.operate.change.steps import Change
from steadyserve_cli.operate.diagnosis import target_objection
from steadyserve_cli.operate.endpoints.containers import with_containers
from steadyserve_cli.operate.model.parts import Part, Scaling
from steadyserve_cli.operate.model.selection import named_or_only
from steadyserve_cli.operate.model.tracking import needs_gpu, signal_of, tracks_gpus
from steadyserve_cli.operate.model.wording import controller_name
from steadyserve_control.operations import WorkloadStatus, change_settings
from steadyserve_control.spec.checks import check_number

_SHORT_NAMES = {"min": "min_capacity", "max": "max_capacity"}
_OF_EVERY_POLICY = ("scale_out_cooldown_s", "scale_in_cooldown_s", "disable_scale_in")


def set_settings(
    session: Session,
    endpoint: str,
    values: Mapping[str, Any] | None = None,
    *,
    unset: Collection[str] = (),
    variant: str | None = None,
    component: str | None = None,
    dry_run: bool = False,
) -> Change:
    """Change the controller's live settings, or those of target tracking.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        values: By name. Both kinds take `min_capacity`, `max_capacity` and `target`; an unknown name lists the rest.
        unset: The controller's settings to put back to their deployed values.
        variant: Needed if several are autoscaled.
        component: Likewise.
        dry_run: Only plan. `Change.apply` then makes the change.
    """
    named = {_full_name(name): value for name, value in (values or {}).items()}
    if len(named) < len(values or {}):
        raise ValueError(f"a setting is given twice among {', '.join(values or {})}; give each once")
    unset = [_full_name(name) for name in ([unset] if isinstance(unset, str) else unset)]
    plan = Planner(session, endpoint, variant, component)
    part = named_or_only(plan.endpoint, variant, component, plan.autoscaled())
    if not named and not unset:
        raise ValueError(f"there is nothing to change; give NAME=VALUE for any of {', '.join(_names(part))}")

    if tracks_gpus(part) or any(needs_gpu(controller.load_source) for controller in part.controllers):
        part = with_containers(plan.account, part)
    if part.scaling:
        if unset:
            raise ValueError(f"target tracking keeps no deployed value of {unset[0]} to go back to; give a value")
        plan.set_scaling(part, _tracking_with(part, part.scaling, named))
    else:
        for workload in part.controllers:
            _plan_override(plan, part, workload, named, unset)
    return plan.change.finish(plan.account, dry_run)


def _full_name(name: str) -> str:
    return _SHORT_NAMES.get(name, name.replace("-", "_"))


def _names(part: Part) -> list[str]:
    if part.scaling is None:
        return list(part.controller.settings if part.controller else ())
    tracking = part.scaling.tracking
    return [
        *_SHORT_NAMES.values(),
        *(["target"] if len(tracking) == 1 else []),
        *dict.fromkeys(filter(None, map(signal_of, tracking))),
        *(_OF_EVERY_POLICY if tracking else ()),
    ]


def _tracking_with(part: Part, scaling: Scaling, values: Json) -> Scaling:
    for name, value in values.items():
        if name not in _names(part):
            raise ValueError(f"{part.label} has no setting {name!r}; choose from {', '.join(_names(part))}")
        if value is None:
            raise ValueError(f"{name} is null; give a value")
    scaling = edits.with_bounds(part, scaling, values.get("min_capacity"), values.get("max_capacity"))
    for policy in scaling.tracking:
        signal = signal_of(policy)
        if "target" in values and signal in values:
            raise ValueError(f"target and {signal} are the same setting; give one")
        value = values.get("target", values.get(signal or "target"))
        if value is None:
            continue
        if signal:
            scaling = edits.with_tracking(part, scaling, signal, value, units={})
        else:
            check_number("target", value, above=0)
            scaling = edits.with_configuration(scaling, [policy], {"TargetValue": float(value)})
    shared = edits.cooldowns(values.get("scale_out_cooldown_s"), values.get("scale_in_cooldown_s"))
    if "disable_scale_in" in values:
        if not isinstance(values["disable_scale_in"], bool):
            raise ValueError(f"disable_scale_in is {values['disable_scale_in']!r}; give true or false")
        shared["DisableScaleIn"] = values["disable_scale_in"]
    return edits.with_configuration(scaling, scaling.tracking, shared)


def _plan_override(plan: Planner, part: Part, workload: WorkloadStatus, values: Json, unset: list[str]) -> None:
    change, override = plan.change, partial(change_settings, plan.account.session, workload, values, reset=unset)
    planned = override(dry_run=True)
    for warning in planned.warnings:
        change.warn(warning)
    if "target" in planned.after and (objection := target_objection(part, workload, workload.settings | planned.after)):
        if objection.fatal:
            raise ValueError(objection.message)
        change.warn(objection.message)
    if not planned.after and not workload.settings_problem:
        return
    words = [
        f"{name} from {json.dumps(planned.before[name])} to {json.dumps(new)}" for name, new in planned.after.items()
    ]
    whose = controller_name(part, workload)
    description = f"change {whose}'s {', '.join(words)}" if words else f"replace {whose}'s damaged overrides"
    plan.add(part, description, override)
    if any(new != workload.deployed.get(name) for name, new in planned.after.items()):
        change.warn(
            "CloudFormation owns the deployed settings. This override lasts until `steadyserve set --unset NAME`, "
            "or until a deploy changes the same setting"
        )
    if workload.paused:
        change.warn(f"the controller of {part.label} is paused, so nothing moves until `steadyserve resume`")
