"""Which versions of a model the server loads."""

from collections.abc import Iterable
from dataclasses import dataclass

from steadyserve_k8s import checks

# The most that the shell scripts compare safely. A timestamp in microseconds has 16 digits.
MAX_VERSION = 10**18 - 1


@dataclass(frozen=True)
class Versions:
    """A version policy. Make one with :meth:`latest`, :meth:`all` or :meth:`specific`."""

    newest: int | None = None
    pinned: tuple[int, ...] = ()

    @classmethod
    def latest(cls, count: int = 1) -> "Versions":
        """The highest numbers, following new ones as they arrive.

        Args:
            count: How many to keep loaded.
        """
        return cls(newest=checks.whole_number("count", count, minimum=1))

    @classmethod
    def all(cls) -> "Versions":
        """Every version in the folder. Each takes memory."""
        return cls()

    @classmethod
    def specific(cls, *numbers: int) -> "Versions":
        """Exactly these. A pod is ready only when all of them can answer.

        Args:
            numbers: The names of their folders.
        """
        if not numbers:
            raise ValueError("Versions.specific() names no version; give at least one, as in Versions.specific(7)")
        checked = {checks.whole_number("version", number, minimum=0, maximum=MAX_VERSION) for number in numbers}
        return cls(pinned=tuple(sorted(checked)))

    def select(self, available: Iterable[int]) -> list[int]:
        """The versions that the server would load, out of those available."""
        if self.pinned:
            return [number for number in available if number in self.pinned]
        return sorted(available, reverse=True)[: self.newest]
