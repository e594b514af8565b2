"""Which settings apply to a workload now: deployed, overridden, or the last good ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

from steadyserve_control.loop.item import Item
from steadyserve_control.loop.overrides import read_overrides
from steadyserve_control.loop.ports import Deployment
from steadyserve_control.loop.record import Record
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

    def check_each(settings: Settings) -> None:
        for one in settings.each_policy:
            check(one)

    try:
        deployed = Settings.from_text(deployment.text)
        if deployed.part != deployment.key.part:
            raise ValueError(f"kind is {deployed.kind!r}, but the workload is a {deployment.key.part}")
        check_each(deployed)
    except Exception as error:  # Whatever the text does to its reader, it must not stop other workloads.
        return EffectiveSettings(_last_good(record, check_each), None, {}, f"{deployment.origin} is damaged: {error}")
    try:
        overrides = read_overrides(deployed, item.read_overrides(), check_each)
    except Exception as error:
        return EffectiveSettings(
            _last_good(record, check_each), deployed, {}, f"the live overrides are damaged: {error}"
        )
    return EffectiveSettings(deployed.with_values(overrides) if overrides else deployed, deployed, overrides, None)


def _last_good(record: Record, check: Callable[[Settings], object]) -> Settings | None:
    try:
        settings = Settings.from_json(record.good_settings)
        check(settings)
    except ValueError:
        return None
    return settings
