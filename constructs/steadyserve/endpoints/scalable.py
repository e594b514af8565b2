"""The verbs that everything which serves requests shares: metrics and `auto_scale`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from constructs import Construct

from steadyserve.checks import check_type, warn
from steadyserve.controller import Controller
from steadyserve.monitoring.metrics import Measured
from steadyserve.options import keywords
from steadyserve.scaling.scaling import Scaling
from steadyserve.subject import ScalingSubject
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.kinds import canonical
from steadyserve_control.spec.signatures import ConstructorSignature


class Scalable(Measured):
    """Something that stands for one variant or one component."""

    __signature__ = ConstructorSignature()

    def _unit(self) -> ServingUnit:
        raise NotImplementedError

    def auto_scale(
        self,
        *,
        max_capacity: float,
        min_capacity: float = 1,
        enabled: bool = True,
        controller: Controller | None = None,
    ) -> Scaling:
        """Set the bounds, and return the object that takes policies.

        Args:
            max_capacity: The most instances, copies of a component, or provisioned concurrency.
            min_capacity: The least. An asynchronous endpoint or a component may use 0, and then wakes by itself.
            enabled: `False` removes the scalable target and leaves the live count alone. AWS wants that deployed
                before a variant's instance type changes, or the variant is removed.
            controller: The same as giving it to `scale_with`.
        """
        options = keywords(locals())
        check_type("enabled", enabled, bool, "True or False")
        unit = self._unit()
        subject = unit.subject
        stack_state = StackState.of(unit.scope)
        resource_ids = {
            canonical(subject.kind.resource_id(name, unit.name))
            for name in (subject.endpoint_name, subject.physical_name)
            if name
        }
        # One writer for each. Stacks that state the same account and region, or none, may well deploy side by side.
        keys = [(Scaling, stack_state.account, stack_state.region, id) for id in resource_ids]
        rivals: list[Scaling] = [scaling for key in keys for scaling in stack_state.app_memory.get(key, ())]
        for rival in rivals:
            if StackState.of(rival) is stack_state:
                raise ValueError(
                    f"auto_scale was already called for {unit.name!r}: {(rival.workload or rival).node.path} already "
                    f"scales this {subject.kind.facts.part}; add policies to what that call returned"
                )
        unit.scaling = Scaling(unit.scope, unit.scaling_id, subject=subject, **options)
        for key in keys:
            stack_state.app_memory.setdefault(key, []).append(unit.scaling)
        if rivals:
            stack_state.at_synth(lambda: unit._warn_of_rivals(rivals))
        if unit.scaling_warning:
            warn(unit.scope, *unit.scaling_warning)
        return unit.scaling


@dataclass(eq=False)
class ServingUnit(Scalable):
    """One variant of an endpoint, or one component.

    Attributes:
        scaling_warning: The rule and the text of the warning that scaling it draws.
        scaling: What `auto_scale` returned.
    """

    scope: Construct
    scaling_id: str
    subject: ScalingSubject
    scaling_warning: tuple[str, str] | None = None
    scaling: Scaling | None = None

    @property
    def name(self) -> str:
        """The name of the variant or component in SageMaker."""
        return self.subject.name

    @property
    def scaler(self) -> Scaling | None:
        """The same as `scaling`, unless all that it does is watch. Watching must change nothing in the endpoint."""
        return None if self.scaling and self.scaling.is_only_watched else self.scaling

    def _warn_of_rivals(self, rivals: Sequence[Scaling]) -> None:
        if self.scaler and (rival := next((each for each in rivals if not each.is_only_watched), None)):
            warn(
                self.scaler,
                "twoWriters",
                f"{rival.node.path} scales this {self.subject.kind.facts.part} too. If both stacks are deployed to one "
                "account and region, they undo each other; keep one.",
            )

    def warn_if_steps_do_not_fit(self, unscaled_count: float) -> None:
        """A step of a rollout may take at most half of what runs."""
        least = self.scaler.min_capacity if self.scaler else unscaled_count
        if not is_token(least) and least < 2:
            warn(
                self.scope,
                "stepOfOne",
                f"A step may take at most half of the instances or copies, and {self.name!r} can have {least:g}. "
                "AWS may refuse an update then; keep at least 2 while you deploy.",
            )

    def _unit(self) -> ServingUnit:
        return self


def start_in_order(scalings: Sequence[Scaling], after: Sequence[Construct] = ()) -> None:
    """Have CloudFormation start these one at a time, and only once `after` is in place."""
    for scaling in scalings:
        if writer := scaling.target or (scaling.workload and scaling.workload.parameter):
            writer.node.add_dependency(*after)
            after = [writer]
