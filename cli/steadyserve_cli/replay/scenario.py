"""The traffic, the replica and the prices of one replay, and how to describe them."""

from dataclasses import asdict, dataclass
from typing import Any

from steadyserve_cli.deploy_lines import Platform, platform_of
from steadyserve_cli.loadtest.fitting import Queue
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.simulation.simulator import Fleet
from steadyserve_cli.traces.trace import Trace
from steadyserve_cli.words import format_dollars, format_latency, format_rate, format_share, plural


@dataclass(frozen=True)
class Replica:
    """One kind of replica. ``price`` is in US dollars for an hour, and ``queue`` is known only with a latency goal."""

    name: str
    price: float | None
    instance_type: str | None = None
    queue: Queue | None = None


@dataclass(frozen=True)
class Scenario:
    """One kind of replica under one trace.

    Attributes:
        budget: The share of requests that may be late, or without a goal overloaded.
        capacity_known: False if the fleet's capacity was made up from the trace.
        component: The lines to deploy are for an inference component.
    """

    trace: Trace
    fleet: Fleet
    replica: Replica
    budget: float
    goal: Goal | None = None
    capacity_known: bool = True
    platform_name: str = "sagemaker"
    component: bool = False

    @property
    def platform(self) -> Platform:
        return platform_of(self.platform_name, self.component)

    @property
    def price(self) -> float:
        """Without a price, costs are replica-hours."""
        return 1.0 if self.replica.price is None else self.replica.price

    @property
    def carried(self) -> float:
        """The steady requests a minute that one replica carries within the goal, or without a goal its capacity."""
        return self.replica.queue.rate_within(self.goal) if self.replica.queue and self.goal else self.fleet.capacity

    @property
    def missed(self) -> str:
        """What the budget limits, as a word."""
        return "late" if self.goal else "overload"

    @property
    def aim(self) -> str:
        return str(self.goal or f"at most {format_share(self.budget)} overload")

    def money(self, amount: float) -> str:
        return f"{amount:,.0f} replica-hours" if self.replica.price is None else format_dollars(amount)

    def describe_replica(self) -> str:
        fleet, replica = self.fleet, self.replica
        work = f"serves {format_rate(fleet.capacity)} requests a minute"
        if replica.queue:
            idle = format_latency(replica.queue.server.idle_latency_s - replica.queue.stream_s)
            work = f"answers in {idle} when idle, {work} flat out and {format_rate(self.carried)} within the goal"
        starts = f"starts in {plural(fleet.startup_minutes, 'minute')}"
        rest = f" and {starts}" if replica.price is None else f", {starts} and costs ${replica.price:g} an hour"
        return (
            f"A replica{f' ({replica.name})' if replica.name else ''} {work}{rest}; "
            f"{fleet.bounds.minimum} to {fleet.bounds.maximum} replicas."
        )

    def to_json(self) -> dict[str, Any]:
        """Return the terms of the replay."""
        trace, fleet = self.trace, self.fleet
        return {
            "format": 1,
            "trace": {
                "name": trace.name,
                "start": trace.start,
                "minutes": len(trace.requests),
                "requests": round(trace.total, 3),
            },
            "capacity": fleet.capacity,
            "startup_minutes": fleet.startup_minutes,
            "min": fleet.bounds.minimum,
            "max": fleet.bounds.maximum,
            "price": self.price,
            "price_known": self.replica.price is not None,
            "budget": self.budget,
            "platform": self.platform_name,
            "instance_type": self.replica.instance_type,
            "goal": self.goal,
            "server": self.replica.queue and asdict(self.replica.queue.server),
            "per_minute_within_goal": self.goal and self.carried,
        }
