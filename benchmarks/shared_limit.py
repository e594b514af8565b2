"""The limit that two workloads need if they share it, and with the best fixed split: python -m benchmarks.shared_limit

The real controller runs for a day on the fake AWS. docs/benchmarks.md has the rules.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count
from typing import Any

from steadyserve_control.policy import Hysteresis
from steadyserve_control.spec.shares import Share
from tests.support.controller.fake_aws import START, direct_session
from tests.support.controller.world import World

DAY, TARGET, CAPACITY, MOST = 1440, 4, 5, 12
ALLOWED_UNSERVED = 0.01

Outcome = tuple[float, float]
"""The share of the load that was not served, and the replica-hours."""


def load(peak_hour: int) -> Callable[[int], float]:
    """From 6 requests in flight at night to 48 at the peak."""
    return lambda minute: 6 + 42 * math.cos(math.pi * (minute - 60 * peak_hour) / DAY) ** 4


def run(peak_hours: Sequence[int], **settings: Any) -> Outcome:
    world, unserved, total, minutes = World(direct_session), 0.0, 0.0, 0
    fleets = [
        world.add(f"m{index}", count=math.ceil(each(0) / TARGET), in_flight=each, policy=Hysteresis(TARGET), **settings)
        for index, each in enumerate(map(load, peak_hours))
    ]
    for minute in range(DAY):
        world.run()
        world.lines.clear()
        for fleet in fleets:
            demand = fleet.in_flight(START + 60 * minute)
            unserved, total = unserved + max(demand - CAPACITY * fleet.ready, 0), total + demand
            minutes += max(fleet.ready, fleet.desired)
    return unserved / total, minutes / 60


@cache
def alone(most: int) -> Outcome:
    """A fixed share does not depend on the other workload, nor on the hour of its own peak."""
    return run([12], max_capacity=most)


def best_split(total: int) -> Outcome:
    """The loads are equally large, so their shares are averaged. A split that must fail is not run."""
    counts = range(fewest([12], 2 * ALLOWED_UNSERVED), MOST + 1)
    pairs = [(alone(most), alone(total - most)) for most in counts if total - most in counts]
    return min((((one[0] + other[0]) / 2, one[1] + other[1]) for one, other in pairs), default=(1, 0))


def fewest(peak_hours: Sequence[int], allowed: float = ALLOWED_UNSERVED) -> int:
    """No way of scaling could do with a lower limit, even if replicas moved in no time."""
    loads = [sum(load(hour)(minute) for hour in peak_hours) for minute in range(DAY)]
    return next(n for n in count(1) if sum(max(each - CAPACITY * n, 0) for each in loads) <= allowed * sum(loads))


def smallest(way: Callable[[int], Outcome], start: int) -> tuple[int, float]:
    """Return the lowest limit that serves enough, and the replica-hours under it."""
    outcomes = ((total, way(total)) for total in range(start, 2 * MOST + 1))
    return next((total, hours) for total, (unserved, hours) in outcomes if unserved <= ALLOWED_UNSERVED)


def shared(peak_hours: Sequence[int], total: int) -> Outcome:
    return run(peak_hours, max_capacity=MOST, share=Share("Instances", total))


def main() -> None:
    print("| Two workloads | Lowest limit | Replica-hours |\n| --- | ---: | ---: |")
    print("| The best fixed split | {} | {:.0f} |".format(*smallest(best_split, 2)), flush=True)
    for hours in (12, 12), (9, 15), (6, 18):
        total, paid = smallest(partial(shared, hours), fewest(hours))
        print(f"| Shared, with peaks {hours[1] - hours[0]} hours apart | {total} | {paid:.0f} |", flush=True)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
