"""What the failing alarm counts. ``steadyserve status`` asks the same question here."""

from steadyserve_control.loop.record import Record
from steadyserve_control.spec.settings import Settings

_UNKNOWN_FOR_TOO_LONG_S = 1800
_BLIND_FOR_TOO_LONG_MINUTES = 10
# The alarm takes three more ticks, and must fire within ten.
_DEFERRED_FOR_TOO_LONG_S = 390
# Longer than it takes for one workload to release replicas and for another to order them.
_HELD_BACK_FOR_TOO_LONG_MINUTES = 15


def trouble(record: Record, settings: Settings | None) -> str | None:
    """Say why a workload needs an operator, as of its latest tick. Conflicts and damage have alarms of their own."""
    if settings is None:
        return None
    if record.failures.length >= settings.max_failures:
        return f"the controller failed ({record.failures.length} in a row): {record.failures.message}"
    if minutes := _minutes_past(record, record.unknown_since, _UNKNOWN_FOR_TOO_LONG_S):
        return f"the load has been unknown for {minutes} minutes; check that its metric has data"
    if record.blind_minutes >= _BLIND_FOR_TOO_LONG_MINUTES:
        hint = ", or leave first_chunk out" if settings.policy["settings"].get("first_chunk") else ""
        return (
            f"the share of late requests has been unknown for {record.blind_minutes} minutes with requests; "
            f"check that its metric has data{hint}"
        )
    if minutes := _minutes_past(record, record.deferred_since, _DEFERRED_FOR_TOO_LONG_S):
        return f"a resize has waited {minutes} minutes for its turn; give this controller fewer workloads"
    # A goal that is missed for lack of replicas is put down to the limit, not to the model.
    minutes = round(record.need.held_s / 60) if record.need else 0
    if (shortage := held_back(record, settings)) and (minutes > _HELD_BACK_FOR_TOO_LONG_MINUTES or record.problem):
        return f"for {minutes} minutes it has been {shortage}; raise the total or its priority"
    if (objection := settings.objection) and objection.fatal:
        return objection.message
    return record.problem


def held_back(record: Record, settings: Settings | None) -> str | None:
    """Say by how much a shared limit holds the workload back, if it does."""
    need, share = record.need, settings.share if settings else None
    if not (need and need.unmet and share):
        return None
    leaves = f"the limit {share.limit} of {share.total:g} leaves it {need.allowed}"
    return f"held back by {need.unmet}: it needs {need.replicas}, and {leaves}"


def _minutes_past(record: Record, since: float | None, limit_s: float) -> int:
    return round((record.time - since) / 60) if since is not None and record.time - since > limit_s else 0
