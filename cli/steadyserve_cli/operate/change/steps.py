"""A change is planned in full before any of it is made, so that it can be shown, refused, or resumed."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from botocore.exceptions import BotoCoreError, ClientError

from steadyserve_cli.errors import explain
from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.change.removals import Keeping, Removals, document, merged
from steadyserve_cli.operate.model.parts import Part
from steadyserve_cli.operate.polling import Progress, silent


@dataclass
class Step:
    """`part` is such as `variant AllTraffic`."""

    part: str
    description: str
    action: Callable[[Progress], object] = field(repr=False)
    done: bool = False


@dataclass
class Change:
    """What a command does to an endpoint. It has no steps if the endpoint is already as asked.

    Attributes:
        removed: The autoscaling as it was, if the change removes any. `restore` puts it back. It includes what an
            interrupted run had already removed.
        keeping: How the account's copy of that is kept up to date.
    """

    endpoint: str
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    removed: Json | None = None
    keeping: Keeping | None = field(default=None, repr=False, compare=False)

    def keep_removed(self, removals: Removals, parts: list[Part], *, whole: bool) -> None:
        """Take in what earlier runs removed from these parts. `whole` says that this change leaves them no scaling."""
        keys, now = {part.key for part in parts}, self.removed["parts"] if self.removed else {}
        cut_short = {key: saved for key, saved in removals.saved(finished=False).items() if key in keys}
        for key, before in cut_short.items():
            now[key] = merged(before, now.get(key, {}))
            self.removed = document(self.endpoint, now)
            self.warn(f"an earlier change to {key} was cut short; what it removed is part of what can be restored")
        earlier = {key: saved for key, saved in removals.saved(finished=True).items() if key in keys}
        # A smaller change must not close an interrupted reset, whose next run would then start a copy afresh.
        closed = {key: saved for key, saved in now.items() if whole or key not in cut_short}
        self.keeping = Keeping(removals, now, lambda: removals.keep(closed, finished=True), earlier)

    def warn(self, warning: str) -> None:
        """Add a warning, unless the change has it already."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    def apply(self, progress: Progress = silent) -> None:
        """Take the steps that are not done yet, in order. After an error, calling it again carries on."""
        keeping = self.keeping
        if keeping and not all(step.done for step in self.steps) and (folder := keeping.begin()):
            self.warn(f"Parameter Store refused the copy of what is removed, so only this machine has it, in {folder}")
        for number, step in enumerate(self.steps, start=1):
            if step.done:
                continue
            try:
                step.action(progress)
            except Exception as error:
                error.add_note(f"stopped at step {number} of {len(self.steps)}")
                raise
            step.done = True
        try:
            if keeping:
                keeping.end()
        except (BotoCoreError, ClientError, OSError) as error:
            self.warn(f"the change is made, but the kept copy of the autoscaling is out of date: {explain(error)}")

    def finish(self, account: Account, dry_run: bool, progress: Progress = silent) -> Self:
        """End the planning, and apply the change unless this is a dry run."""
        self.warnings += account.unread
        if not dry_run:
            try:
                self.apply(progress)
            except BaseException as error:
                if self.removed:  # The caller never gets this object.
                    error.add_note(f"to put the autoscaling back: {self.restore_command()}")
                raise
        return self

    def restore_command(self) -> str:
        """The shell command that puts the removed scaling back."""
        saved = json.dumps(self.removed, separators=(",", ":"))
        return shlex.join(["steadyserve", "scale", self.endpoint, "--restore", saved])

    def to_json(self) -> Json:
        """Return the steps, the warnings and what was removed, as ``--json`` prints them."""
        steps = [{"part": step.part, "description": step.description, "done": step.done} for step in self.steps]
        # A shell empties the file that the first run's output went to, so a second run must say it all again.
        parts = (self.keeping.earlier if self.keeping else {}) | (self.removed["parts"] if self.removed else {})
        removed = document(self.endpoint, parts) if parts else None
        return {"endpoint": self.endpoint, "steps": steps, "warnings": self.warnings, "removed": removed}
