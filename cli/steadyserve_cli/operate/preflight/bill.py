"""The instances that a deploy leaves running, and a warning if they cost much more than today's."""

from steadyserve_cli.operate.preflight.plan import Plan, PlannedEndpoint
from steadyserve_control.spec.kinds import canonical


def count_range(plan: Plan, endpoint: PlannedEndpoint, name: str) -> tuple[int, int]:
    """Return the fewest and the most instances of a planned variant."""
    variant = endpoint.variants[name]
    initial, managed = int(variant.get("InitialInstanceCount", 1)), variant.get("ManagedInstanceScaling", {})
    if scalings := [each for each in plan.scalings if each.key == (canonical(endpoint.name), canonical(name))]:
        return min(each.min_capacity for each in scalings), max(each.highest for each in scalings)
    if managed.get("Status") == "ENABLED":
        return int(managed.get("MinInstanceCount", initial)), int(managed.get("MaxInstanceCount", initial))
    return initial, initial
