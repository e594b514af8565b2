"""The Python that deploys a way of scaling, for users to paste after their `endpoint` or their `chart`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from steadyserve_cli.simulation.goal import Goal
from steadyserve_control.policy import Bounds


def format_settings(settings: Mapping[str, float]) -> str:
    """Return settings as Python's keyword arguments."""
    return ", ".join(f"{name}={value if value is True else f'{value:.12g}'}" for name, value in settings.items())


def goal_settings(goal: Goal) -> dict[str, float]:
    """Return the arguments of the `LatencyGoal` that keeps a goal."""
    usual = vars(Goal(seconds=0))
    return {name: value for name, value in vars(goal).items() if value != usual[name]}


@dataclass(frozen=True)
class Platform:
    """The words of one library.

    Attributes:
        auto_scale: The call, with ``{}`` for the two bounds and for further arguments.
        controller: The argument that a policy of ours needs there.
        fixed: What must follow bounds that are equal.
        streams: Whether what the library deploys can stream its answers.
    """

    title: str
    library: str
    auto_scale: str
    controller: str = ""
    fixed: tuple[str, ...] = ()
    streams: bool = True

    def fixed_fleet(self, replicas: int) -> list[str]:
        return [self._scaling(Bounds(replicas, replicas)), *self.fixed]

    def tracking(self, bounds: Bounds, per_minute: float, cooldown_minutes: float | None = None) -> list[str]:
        cooldown = f"scale_in_cooldown=Duration.minutes({cooldown_minutes}), " if cooldown_minutes else ""
        return [
            *["from aws_cdk import Duration", ""] * bool(cooldown),
            self._scaling(bounds),
            f"scaling.scale_on_invocations({cooldown}per_minute={per_minute:.12g})",
        ]

    def schedule(self, minimums: Sequence[tuple[int, int]]) -> list[str]:
        """``minimums`` holds each minute of the UTC day at which the minimum changes, with its new value."""
        times = ", ".join(f"({minute // 60}, {minute % 60}, {least})" for minute, least in minimums)
        return [
            f"for hour, minute, least in [{times}]:  # In UTC.",
            '    cron = f"cron({minute} {hour} * * ? *)"',
            '    scaling.scale_on_schedule(f"At{hour:02}{minute:02}", schedule=cron, min_capacity=least)',
        ] * bool(minimums)

    def policy(self, bounds: Bounds, name: str, settings: Mapping[str, float]) -> list[str]:
        """A policy with a target counts requests a minute, which is not the default load."""
        counts = "target" in settings
        imports = sorted([name, *["Load"] * counts, *["Controller"] * bool(self.controller)])
        return [
            f"from {self.library} import {', '.join(imports)}",
            "",
            *[f"controller = {self.controller}  # Give your own Prometheus."] * bool(self.controller),
            self._scaling(bounds, ", controller=controller" * bool(self.controller)),
            f"scaling.scale_with({name}({format_settings(settings)}){', load=Load.invocations()' * counts})",
        ]

    def _scaling(self, bounds: Bounds, more: str = "") -> str:
        return f"scaling = {self.auto_scale.format(bounds.minimum, bounds.maximum, more)}"


PLATFORMS = {
    "sagemaker": Platform("SageMaker", "steadyserve", "endpoint.auto_scale(min_capacity={}, max_capacity={}{})"),
    "kubernetes": Platform(
        "Kubernetes",
        "steadyserve_k8s",
        "chart.auto_scale(min_replicas={}, max_replicas={}{})",
        controller='Controller(prometheus_url="http://prometheus.monitoring:9090")',
        fixed=("scaling.scale_on_cpu(percent=70)  # An autoscaler needs a signal, even between equal bounds.",),
        streams=False,
    ),
}
_COMPONENT = Platform("SageMaker", "steadyserve", "component.auto_scale(min_capacity={}, max_capacity={}{})")


def platform_of(name: str, component: bool = False) -> Platform:
    return _COMPONENT if component and name == "sagemaker" else PLATFORMS[name]
