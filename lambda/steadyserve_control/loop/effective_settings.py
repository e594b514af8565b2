"""Which settings apply to a workload now: deployed, overridden, the last good ones, or what is known of later ones."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from steadyserve_control.loop.item import Item
from steadyserve_control.loop.overrides import read_overrides
from steadyserve_control.loop.ports import Deployment
from steadyserve_control.loop.record import Record
from steadyserve_control.spec.checks import LaterFormatError
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.stored_policy import is_built_in, policy_from_json


class EffectiveSettings(NamedTuple):
    """``settings`` is ``None`` only when there is a ``problem`` and no good settings are remembered."""

    settings: Settings | None
    deployed: Settings | None
    overrides: dict[str, Any]
    problem: str | None


def check_built_in(settings: Settings) -> None:
    """A user's class is never imported here: its name comes from the account, and its code may be absent."""
    if is_built_in(settings.policy):
        policy_from_json(settings.policy)


def effective_settings(
    deployment: Deployment, item: Item, record: Record, check: Callable[[Settings], object] = check_built_in
) -> EffectiveSettings:
    """Combine the deployed settings and the overrides. ``check`` raises ``ValueError`` for an unusable policy."""

    def check_each(settings: Settings) -> Settings:
        for one in settings.each_policy:
            check(one)
        return settings

    def with_overrides(deployed: Settings) -> EffectiveSettings:
        overrides = read_overrides(deployed, item.read_overrides(), check_each)
        return EffectiveSettings(deployed.with_values(overrides) if overrides else deployed, deployed, overrides, None)

    def fall_back(error: Exception) -> Settings | None:
        with suppress(ValueError):
            if not (good := Settings.from_json(record.good_settings)).partial:
                return check_each(good)
        known = None
        if isinstance(error, LaterFormatError):
            with suppress(Exception):
                known = _of_this_kind(deployment, check_each(Settings.known_part(json.loads(deployment.text))))
                return with_overrides(known).settings
        return known

    deployed = None
    try:
        deployed = _of_this_kind(deployment, check_each(Settings.from_text(deployment.text)))
        return with_overrides(deployed)
    except Exception as error:  # Whatever the text does to its reader, it must not stop other workloads.
        what = "the live overrides are" if deployed else f"{deployment.origin} is"
        problem = f"{what} {error}" if isinstance(error, LaterFormatError) else f"{what} damaged: {error}"
        return EffectiveSettings(fall_back(error), deployed, {}, problem)


def _of_this_kind(deployment: Deployment, settings: Settings) -> Settings:
    if settings.part != deployment.key.part:
        raise ValueError(f"kind is {settings.kind!r}, but the workload is a {deployment.key.part}")
    return settings
