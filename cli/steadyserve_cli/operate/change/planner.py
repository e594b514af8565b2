"""Plans one change to an endpoint. Every command that writes goes through here."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

from boto3 import Session

from steadyserve_cli.operate.account import Account, Json
from steadyserve_cli.operate.change.portable import portable
from steadyserve_cli.operate.change.removals import document
from steadyserve_cli.operate.change.steps import Change, Step
from steadyserve_cli.operate.change.target import Target
from steadyserve_cli.operate.diagnosis import diagnose_scaling, two_controllers
from steadyserve_cli.operate.endpoints.autoscalers import read_set_up
from steadyserve_cli.operate.model.parts import Part, Scaling
from steadyserve_cli.operate.model.selection import named_or_all
from steadyserve_cli.operate.model.wording import controller_name
from steadyserve_control import operations


class Planner:
    """An `endpoint` as it was read, the `parts` that a command is about, and the `change` as planned so far."""

    def __init__(self, session: Session, name: str, variant: str | None = None, component: str | None = None) -> None:
        self.account = Account(session)
        self.endpoint = read_set_up(self.account, name, component)
        self.parts = named_or_all(self.endpoint, variant, component)
        self.change = Change(self.endpoint.name)

    def autoscaled(self) -> list[Part]:
        """Return the parts that Application Auto Scaling or the controller scales. There must be some."""
        if found := [part for part in self.parts if part.scaling or part.controller]:
            return found
        fault = f"nothing autoscales {self.parts[0].label if len(self.parts) == 1 else self.endpoint.name}"
        raise ValueError("; ".join([fault, "`steadyserve scale` sets that up", *self.account.unread]))

    def add(self, part: Part, description: str, action: Callable[[], object]) -> None:
        self.change.steps.append(Step(part.label, description, lambda progress: action()))

    def set_scaling(self, part: Part, wanted: Scaling | None) -> None:
        """Plan whatever differs. `None` deregisters the target."""
        before, after = (portable(self.account, each or Scaling(0, 0)) for each in (part.scaling, wanted))
        target = Target(self.account, part, before, after)
        deletions = list(target.deletions())
        if part.scaling is None:
            if wanted is None:
                return
            self._check_in_service(part)
            steps = [target.registration(), *target.additions()]
        elif wanted is None:
            steps = deletions = [*deletions, target.deregistration()]
        else:
            # The bounds are last, so that a minimum of 0 applies only once the policy that wakes it exists.
            steps = [*deletions, *target.additions(), *target.updates()]
        if deletions:
            self._saved(part)["scaling"] = {key: value for key, value in asdict(before).items() if value or value == 0}
        for description, action in steps:
            self.add(part, description, action)
        if steps:
            self.warn_of_stack(part, deregisters=wanted is None)
            for finding in diagnose_scaling(replace(part, scaling=wanted)):
                if finding.code != "paused":  # That repeats what the operator has just asked for.
                    self.change.warn(f"{finding.part}: {finding.message}")

    def set_paused(self, part: Part, paused: bool, *, remember: bool = False, tables: list[str] | None = None) -> None:
        """Plan to pause or resume the part's controllers: all of them, or those with one of `tables`."""
        verb, switch = ("pause", operations.pause) if paused else ("resume", operations.resume)
        controllers = part.controllers
        # A lone controller may have been deployed again, with another table.
        chosen = [each for each in controllers if tables is None or each.table in tables or len(controllers) == 1]
        for each in chosen:
            if each.paused != paused:
                self.add(part, f"{verb} {controller_name(part, each)}", partial(switch, self.account.session, each))
                if remember:
                    self._saved(part)["resume_controller"] = True
                    self._saved(part).setdefault("resume_tables", []).append(each.table)
        if not paused and sum(not each.observe_only for each in chosen) > 1:
            self.change.warn(f"{part.label}: {two_controllers(part)}")

    def warn_of_stack(self, part: Part, *, deregisters: bool = False) -> None:
        owner = part.scaling and part.scaling.stack
        if owner and deregisters:
            self.change.warn(
                f"the CloudFormation stack {owner} owns this autoscaling. A deploy will not bring it back, and may "
                "fail without it: restore it before the next deploy, or remove it from the app"
            )
        elif owner or self.endpoint.stack:
            self.change.warn(
                f"the CloudFormation stack {owner or self.endpoint.stack} owns "
                f"{'this autoscaling' if owner else 'the endpoint'}. A deploy may undo this change or collide "
                "with it: make a lasting change in the app"
            )

    def _check_in_service(self, part: Part) -> None:
        for state in (self.endpoint.status, part.status):
            if state != "InService":
                raise ValueError(
                    f"{part.label} is {state}, and can be registered only in service; "
                    f"`steadyserve wait {self.endpoint.name}` returns then"
                )

    def _saved(self, part: Part) -> Json:
        self.change.removed = self.change.removed or document(self.endpoint.name, {})
        saved: Json = self.change.removed["parts"].setdefault(part.key, {})
        return saved
