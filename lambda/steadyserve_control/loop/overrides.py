"""An operator's changes on top of the deployed settings.

An override lasts until it is reset, or until a deploy changes that same setting: the later change wins.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from steadyserve_control.spec.checks import LaterFormatError
from steadyserve_control.spec.settings import Settings

OVERRIDES_FORMAT = 1


def dump_overrides(deployed: Settings, values: Mapping[str, Any]) -> str | None:
    """Return the text to store. It includes what was deployed, so that a later deploy can be recognised."""
    if not values:
        return None
    document = {"format": OVERRIDES_FORMAT, "values": values, "basis": deployed.basis, "over": deployed.live_values()}
    return json.dumps(document, separators=(",", ":"))


def read_overrides(deployed: Settings, text: str | None, check: Callable[[Settings], object]) -> dict[str, Any]:
    """Return the overrides that still apply. Raise ``ValueError`` if they are damaged.

    Args:
        deployed: The settings that CloudFormation wrote.
        text: What ``dump_overrides`` returned, perhaps before the latest deploy.
        check: Raises ``ValueError`` for settings that the policy refuses.
    """
    if text is None:
        return {}
    values, basis, earlier = _parse(text)
    current = deployed.live_values()
    if earlier == current and basis == deployed.basis:
        check(deployed.with_values(values))
        return values
    kept = {
        name: value
        for name, value in values.items()
        if name in current
        and earlier.get(name) == current[name]
        and (basis == deployed.basis or not deployed.belongs_to_policy(name))
    }
    try:
        check(deployed.with_values(kept))
    except ValueError:  # Such as an overridden minimum above a newly deployed maximum.
        return {}
    return kept


def _parse(text: str) -> tuple[dict[str, Any], Any, dict[str, Any]]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"they are not JSON: {error}") from error
    LaterFormatError.check(document, OVERRIDES_FORMAT)
    match document:
        case {"format": version, "values": dict(values), "basis": basis, "over": dict(earlier)}:
            if version == OVERRIDES_FORMAT:
                return values, basis, earlier
    raise ValueError(f"they are not overrides of format {OVERRIDES_FORMAT}")
