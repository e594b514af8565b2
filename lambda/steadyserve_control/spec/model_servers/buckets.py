"""What a histogram's buckets can tell about a latency goal. Synthesis and the controller judge by the same rule."""

import math
from collections.abc import Iterable, Mapping

from steadyserve_control.spec.model_servers.description import Histogram, ModelServer

BUCKETS, PACE_BUCKETS = "buckets", "pace_buckets"
# Three significant digits are enough to name an edge.
_ON_AN_EDGE = 0.005
# What to take for a count of 0, which would make the tail fall off infinitely fast.
_NEXT_TO_NONE = 0.1
_ROUNDING = 1e-6


def judged_goals(
    server: ModelServer, goal_s: float | None, first_chunk: bool, between_tokens_s: float | None
) -> dict[str, tuple[Histogram, float]]:
    """Return each goal that the server can judge, with its histogram, by the name of the query for its buckets."""
    goals = {
        BUCKETS: (server.times(first_chunk=first_chunk), goal_s),
        PACE_BUCKETS: (server.between_tokens, between_tokens_s),
    }
    return {name: (times, limit_s) for name, (times, limit_s) in goals.items() if times and limit_s}


def edges_around(goal_s: float, edges_s: Iterable[float]) -> tuple[float, float]:
    """Return the edges below and above a goal, which are the same if it is on one, and may be 0 and infinity."""
    edges = [0, *edges_s, math.inf]
    nearest = min(edges, key=lambda edge: abs(edge - goal_s))
    if math.isclose(nearest, goal_s, rel_tol=_ON_AN_EDGE):
        return nearest, nearest
    return max(edge for edge in edges if edge < goal_s), min(edge for edge in edges if edge > goal_s)


def why_unmeasured(server: ModelServer, times: Histogram, goal_s: float) -> str | None:
    """Say why the server's buckets cannot count what misses a goal, and name the goals for which they can."""
    low, high = edges_around(goal_s, (edge / times.per_second for edge in times.edges))
    if low == high:
        return None
    measurable = [f"{edge:.3g} s" for edge in (low, high) if 0 < edge < math.inf]
    told = "an estimate that may be several times too high or too low" if len(measurable) == 2 else "unknown"
    what = "times between tokens" if times == server.between_tokens else "latency"
    return (
        f"the goal is {goal_s:g} s, where no bucket of {server.label}'s {what} ends, so the late share "
        f"is {told}; give {' or '.join(measurable)}, which can be measured"
    )


def slower_than(goal_s: float, within: Mapping[float, float], mean_s: float | None) -> tuple[float | None, str]:
    """Return how many requests were slower than the goal, and a note if that is not an exact count.

    ``within`` counts those that took no longer than each edge, in seconds, and has all of them under infinity.
    """
    low, high = edges_around(goal_s, within)
    total = within.get(math.inf, 0)
    # An edge that only some pods have counts too few, but never fewer than a lower one.
    over_low, over_high = (
        total - max((count for each, count in within.items() if each <= edge), default=0) for edge in (low, high)
    )
    if total and over_low <= total * _ROUNDING:
        return 0, ""
    if total and over_low - over_high <= total * _ROUNDING:
        return over_high, ""
    if not total or not low or high == math.inf:
        return None, "Prometheus has no buckets of the servers' latency around the goal; do not drop them"
    # A queue's tail falls off exponentially. A straight line would count several times too many.
    fall = max(over_high, _NEXT_TO_NONE * min(over_low, 1)) / over_low
    slow = float(over_low * fall ** ((goal_s - low) / (high - low)))
    # Where the goal is among the usual latencies, and not in their tail, only the mean tells on which side they lie.
    if over_low - over_high > total / 2 and (mean_s or 0) > goal_s:
        slow = max(slow, total / 2)
    return slow, f"lateness is an estimate, since the goal lies between the buckets of {low:.3g} and {high:.3g} s"
