"""A cap on what several workloads hold together."""

from __future__ import annotations

from typing import NamedTuple

from constructs import Construct

from steadyserve.checks import warn
from steadyserve.controller.controller import Controller
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import check_number, is_token
from steadyserve_control.spec.settings import Settings
from steadyserve_control.spec.shares import Share


class LimitShare(NamedTuple):
    """What ``SharedLimit.share`` returns, for ``scale_with(limit=...)``."""

    limit: SharedLimit
    terms: Share


class SharedLimit(Construct):
    """Caps what several workloads of one controller hold together. It creates no resource.

    Minimums come first, then priority, and equals share in proportion to their need. A replica is released before
    another is ordered in its place.

    Args:
        total: In any unit, such as the instances of a quota, GPUs, or dollars an hour.
    """

    def __init__(self, scope: Construct, id: str, *, total: float) -> None:
        check_number("total", total, above=0)
        super().__init__(scope, id)
        self._total = total
        self._controller: Controller | None = None
        self._members: dict[str, Settings] = {}
        StackState.of(self).at_synth(self._warn_of_risks)

    def share(self, *, each: float = 1, priority: int = 0) -> LimitShare:
        """Return a place under this limit, for one or several calls of ``scale_with``.

        Args:
            each: What one replica counts for, in the unit of ``total``.
            priority: A workload with a higher one takes replicas from those with a lower, down to their minimums.
        """
        return LimitShare(self, Share(self.node.path, self._total, each, priority))

    def admit(self, path: str, settings: Settings, controller: Controller) -> None:
        """Take on a workload, or its new settings. Raise ``ValueError`` if it does not fit."""
        if self._controller is not None and controller is not self._controller:
            raise ValueError(
                f"{path} is scaled by {controller.node.path}, but the other workloads of {self.node.path} by "
                f"{self._controller.node.path}, and a limit holds within one; give them all the same controller="
            )
        members = _known(self._members | {path: settings})
        least = sum(share.units(each.min_capacity) for share, each in members.values())
        for name, (share, each) in members.items():
            # Each must also be able to reach a scheduled minimum, or to wake from zero.
            if (needed := least + share.units(max(_highest_minimum(each), 1) - each.min_capacity)) > share.room:
                raise ValueError(
                    f"total is {self._total:g} for {self.node.path}, but its minimums take {needed}, with "
                    f"{max(_highest_minimum(each), 1)} for {name}; raise total to {needed}, or lower a min_capacity"
                )
        self._controller, self._members[path] = controller, settings

    def _warn_of_risks(self) -> None:
        highest = sum(share.units(_highest_minimum(each)) for share, each in _known(self._members).values())
        if not self._members:
            warn(self, "unusedLimit", "This limit caps nothing; pass its share(...) to scale_with(limit=...).")
        elif highest and float(highest) > self._total:
            text = f"If their times overlap, the scheduled minimums take {highest}, and total is {self._total:g}."
            warn(self, "minimumsMayNotFit", text)


def _known(members: dict[str, Settings]) -> dict[str, tuple[Share, Settings]]:
    """Those whose figures are known before the deploy."""
    return {
        path: (each.share, each)
        for path, each in members.items()
        if each.share and not any(map(is_token, (each.share.total, each.share.each, each.min_capacity)))
    }


def _highest_minimum(settings: Settings) -> int:
    return max([settings.min_capacity, *(minimum.min_capacity for minimum in settings.minimums)])
