"""A workload's place under a limit that it shares with others."""

from dataclasses import dataclass
from decimal import Decimal

from steadyserve_control.spec.checks import check_number


@dataclass(frozen=True)
class Share:
    """The workloads of one controller with the same ``limit`` hold at most ``total``, and a replica counts ``each``."""

    limit: str
    total: float
    each: float = 1
    priority: float = 0

    def __post_init__(self) -> None:
        if not (self.limit and isinstance(self.limit, str)):
            raise ValueError(f"limit is {self.limit!r}; give the name of a SharedLimit")
        check_number("total", self.total, above=0)
        check_number("each", self.each, above=0)
        check_number("priority", self.priority, whole=True)

    @property
    def room(self) -> Decimal:
        """The total as it was written. As floats, three replicas at 0.1 would not fit in 0.3."""
        return Decimal(str(self.total))

    def units(self, replicas: int = 1) -> Decimal:
        return Decimal(str(self.each)) * replicas
