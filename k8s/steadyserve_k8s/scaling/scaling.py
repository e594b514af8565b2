"""What a chart's ``auto_scale`` returns."""

import warnings
from collections.abc import Sequence
from typing import Self

import jsii
from cdk8s import ApiObject, Chart
from constructs import IValidation

from steadyserve_control.policy import Policy
from steadyserve_control.policy.traits import traits_of
from steadyserve_control.spec.checks import check_choice, check_order, is_finite
from steadyserve_control.spec.minimums import ScheduledMinimum
from steadyserve_control.spec.model_servers import Histogram
from steadyserve_control.spec.pod import FULL_SHARE_OF_THREADS
from steadyserve_control.spec.signals import judge_percent
from steadyserve_k8s import checks
from steadyserve_k8s.objects import Collector, Json
from steadyserve_k8s.scaling.behavior import CLUSTER_TOLERANCE, as_hysteresis, behavior
from steadyserve_k8s.scaling.controller.engine import ControllerEngine
from steadyserve_k8s.scaling.controller.options import Controller
from steadyserve_k8s.scaling.controller.settings import default_load, goals_of, settings_of
from steadyserve_k8s.scaling.hpa import HpaEngine
from steadyserve_k8s.scaling.keda import Keda, KedaEngine
from steadyserve_k8s.scaling.load import Load, QueueLoad, check_reported
from steadyserve_k8s.scaling.servers import Servers, server_of

_SMALLEST_TARGET = 0.001
_PERCENTS = (Load.cpu(), Load.gpu(), Load.kv_cache())
_OR_WATCH = ", or to watch, give the controller to scale_with(..., observe_only=True) instead"


@jsii.implements(IValidation)
class Scaling:
    """A Deployment's autoscaler, which a chart's ``auto_scale`` makes.

    An HPA or KEDA takes one or more signals, and the controller one or more policies. The one that asks for the most
    pods wins. A controller that only watches may run beside either of the others.
    """

    def __init__(
        self,
        chart: Chart,
        name: str,
        *,
        min_replicas: int,
        max_replicas: int,
        keda: Keda | None,
        has_gpus: bool,
        servers: Servers | None = None,
        controller: Controller | None = None,
        replicas: int | None = None,
    ) -> None:
        self._bounds = {
            "min_replicas": checks.whole_number("min_replicas", min_replicas, minimum=0),
            "max_replicas": checks.whole_number("max_replicas", max_replicas, minimum=1),
        }
        check_order("min_replicas", min_replicas, "max_replicas", max_replicas)
        self._chart, self._name, self._servers, self._has_gpus = chart, name, servers, has_gpus
        self._collectors: list[tuple[Collector, dict[str, str]]] = []
        self._loads: list[Load] = []
        self._percents: dict[Load, float] = {}
        self._tolerance = CLUSTER_TOLERANCE
        self._rules: Json | None = None
        self._goals: list[tuple[Histogram, float]] = []
        # An HPA is made when it is first needed, since scale_with may yet bring a controller.
        self._engine: HpaEngine | KedaEngine | ControllerEngine | None = None
        self._watcher: ControllerEngine | None = None
        self._replicas = replicas
        if controller is not None and keda is not None:
            raise ValueError(f"keda and controller would undo each other's changes; pass one of them{_OR_WATCH}")
        if controller is None:
            self._check_not_fixed()
        if controller is not None:
            self._engine = self._controller_engine(controller)
        elif keda is not None:
            self._engine = KedaEngine(chart, name, keda, servers=servers, **self._bounds)
        else:
            self._check_hpa_minimum()
        chart.node.add_validation(self)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("min_replicas", "max_replicas"):
            raise AttributeError(f"{name} cannot be set to {value!r} here; give it to auto_scale")
        super().__setattr__(name, value)

    @property
    def autoscaler(self) -> ApiObject:
        """The HorizontalPodAutoscaler, the ScaledObject or the controller's Deployment, for JSON patches."""
        return (self._engine or self._watcher or self._settled_engine()).api_object

    @property
    def controller(self) -> Controller | None:
        """The controller that runs the policy, if one does."""
        return self._pod.options if self._pod else None

    @property
    def is_only_watched(self) -> bool:
        """Whether a policy watches and nothing here scales, so that the Deployment is as it would be without this."""
        return self._engine is None and self._watcher is not None

    @property
    def scaling(self) -> Self:
        """This object. What ``scale_with`` returns for a SageMaker endpoint leads back in the same way."""
        return self

    def scale_on_cpu(self, *, percent: int) -> Self:
        """Keep the server at this share of its CPU limit.

        Args:
            percent: A whole number, below 91. Sidecars do not count.
        """
        return self._add(Load.cpu(), "percent", percent)

    def scale_on_gpu(self, *, percent: float) -> Self:
        """Keep each pod's busiest GPU this busy.

        Args:
            percent: The share of the time that it works, below 91.
        """
        return self._add(Load.gpu(), "percent", percent)

    def scale_on_requests(self, *, per_minute: float) -> Self:
        """Keep each pod at this many predictions in a minute.

        Args:
            per_minute: Those that it answers. Probes and failed requests do not count.
        """
        return self._add(Load.invocations(), "per_minute", per_minute)

    scale_on_invocations = scale_on_requests
    """The same, under the name that it has for a SageMaker endpoint."""

    def scale_on_concurrency(self, *, requests: float) -> Self:
        """Keep each pod at this many requests in flight.

        Args:
            requests: Keep it well below the server's request threads.
        """
        return self._add(Load.in_flight(), "requests", requests)

    def scale_on(self, load: Load, *, target: float) -> Self:
        """Keep each pod's share of ``load`` at ``target``.

        Args:
            load: The signal, from one of the factories of :class:`Load`.
            target: In the unit that the factory names.
        """
        return self._add(load, "target", target)

    def scale_with(
        self,
        policy: Policy,
        *,
        controller: Controller | None = None,
        load: Load | None = None,
        set_tolerance: bool = False,
        minimums: Sequence[ScheduledMinimum] = (),
        observe_only: bool = False,
    ) -> Self:
        """Scale as the policy decides. Call it again to add another: the highest count wins.

        Args:
            policy: The controller runs any policy. An HPA or KEDA takes a ``Hysteresis``, whose delays and steps
                then govern every other signal too, so several must agree on them.
                A setting that they cannot follow is refused.
            controller: The same as giving it to ``auto_scale``, which a ``min_replicas`` of 0 needs.
            load: What the policy is fed. By default requests in flight, or for a latency goal requests a minute.
            set_tolerance: Write ``policy.tolerance`` into the HPA, which needs the cluster's
                HPAConfigurableTolerance feature. Otherwise the cluster's own band applies, normally 10%.
                The controller always follows the policy's.
            minimums: Higher minimums for set times. They need the controller.
            observe_only: Have the controller only record what the policy would do, beside an HPA, KEDA or the
                chart's ``replicas``. Its Role cannot scale.
        """
        check_choice("observe_only", observe_only, (True, False))
        load = default_load(policy) if load is None else load
        engine = self._engine_to_watch(controller) if observe_only else self._engine_to_scale(controller)
        if isinstance(engine, ControllerEngine):
            servers = engine.servers
            goals = goals_of(policy, load, servers.server)
            self._check_load(load, traits_of(policy).target)
            engine.run(
                settings_of(
                    policy, load, engine.options, servers, minimums=minimums, observe_only=observe_only, **self._bounds
                )
            )
            self._goals += goals
            if servers.set_goals:
                servers.set_goals(self._goals)
            if observe_only:
                self._watcher, self._engine = engine, None if self._engine is engine else self._engine
            else:
                self._engine = engine
                self._loads.append(load)
            self._monitor_with([])
        elif minimums:
            raise ValueError("minimums need the controller; pass controller=Controller(...) to auto_scale()")
        else:
            self._follow(policy, load, set_tolerance)
        return self

    def validate(self) -> list[str]:
        """The rules that need every signal. cdk8s calls this at synth."""
        if self.is_only_watched:
            if self._replicas is None and not (self._servers and self._servers.existing):
                warnings.warn(
                    f"nothing in the chart scales {self._name} while its policy only watches, so each apply sets the "
                    "default count; give the chart replicas=..., or add a signal such as scale_on_cpu(percent=70)",
                    stacklevel=2,
                )
            return []
        if not self._loads and isinstance(self._engine, ControllerEngine):
            return ["the controller has no policy; call scale_with(...) on what auto_scale() returns"]
        if not self._loads:
            return ["auto_scale() has no signal; call scale_on_cpu(percent=70) or scale_with(...) on what it returns"]
        if self._bounds["min_replicas"] == 0 and not any(
            load._outlives(server_of(self._servers)) for load in self._loads
        ):
            return [
                "min_replicas (0) would never wake, because every signal comes from the pods themselves; "
                "raise it to 1, or scale on Load.queue(...) or on a gateway's Load.prometheus(...)"
            ]
        # An HPA ignores a load within its tolerance of the target, and only now is that tolerance known.
        objections = [
            judge_percent(f"the target for {load}", target, tolerance=self._tolerance)
            for load, target in self._percents.items()
        ]
        return [objection.message for objection in objections if objection]

    @property
    def _pod(self) -> ControllerEngine | None:
        return self._engine if isinstance(self._engine, ControllerEngine) else self._watcher

    def _engine_to_watch(self, controller: Controller | None) -> ControllerEngine:
        if self._pod and controller not in (None, self.controller):
            raise ValueError("controller is not the one that auto_scale was given; give it in one place")
        return self._pod or self._controller_engine(controller)

    def _engine_to_scale(self, controller: Controller | None) -> HpaEngine | KedaEngine | ControllerEngine | None:
        self._check_not_fixed()
        if controller is None or controller == self.controller:
            return self._watcher if self._watcher and (controller or not self._engine) else self._engine
        if self._engine is not None:
            raise ValueError("controller would be this Deployment's second autoscaler; give it to auto_scale alone")
        return self._controller_engine(controller)

    def _check_not_fixed(self) -> None:
        if self._replicas is not None:
            raise ValueError(
                f"replicas ({self._replicas}) would undo the autoscaler at each apply; leave it out, "
                "or to watch that count, give auto_scale the controller and scale_with observe_only=True"
            )

    def _check_hpa_minimum(self) -> None:
        if self._bounds["min_replicas"] == 0:
            raise ValueError(
                "min_replicas (0) is too low for an HPA; give at least 1, or pass keda=Keda() or controller=... here "
                "and scale on a signal that can wake the pods, such as Load.queue(...)"
            )

    def _follow(self, policy: Policy, load: Load, set_tolerance: bool) -> None:
        hysteresis = as_hysteresis(policy)
        if self._bounds["min_replicas"] == 0 and hysteresis.max_step_down is not None:
            raise ValueError(
                f"max_step_down ({hysteresis.max_step_down}) cannot hold with min_replicas of 0, since KEDA "
                "goes to zero in one step; leave it out, or raise min_replicas to 1"
            )
        rules = behavior(hysteresis, max_replicas=self._bounds["max_replicas"], set_tolerance=set_tolerance)
        if self._rules not in (None, rules):
            raise ValueError(
                f"policy ({policy!r}) is the second for an autoscaler that has one set of delays and steps; "
                "give both the same, or pass controller=Controller(...) to auto_scale()"
            )
        self._add(load, "target", hysteresis.target, rules)
        self._rules = rules
        if set_tolerance:
            self._tolerance = hysteresis.tolerance

    def _add(self, load: Load, argument: str, target: float, rules: Json | None = None) -> Self:
        if isinstance(engine := self._settled_engine(), ControllerEngine):
            raise ValueError(
                f"the controller runs policies, and takes no bare target for {load}; "
                f"call scale_with(Hysteresis(target=...), load=...), or leave out controller{_OR_WATCH}"
            )
        self._check_load(load, target)
        if load in self._loads:
            raise ValueError(f"load ({load}) already has a target; give each signal once")
        _check_target(load, argument, target)
        engine.add_signal(load, target)
        if rules:
            engine.set_behavior(rules)
        self._loads.append(load)
        if load in _PERCENTS:
            self._percents[load] = target
        return self

    def _check_load(self, load: Load, target: object) -> None:
        if not isinstance(load, Load):
            raise ValueError(f"load ({load!r}) is not a signal; pass one from steadyserve_k8s.Load, such as Load.cpu()")
        check_reported(load, server_of(self._servers))
        if load == Load.gpu() and not self._has_gpus:
            raise ValueError("gpus (0) leaves no GPU to scale on; pass gpus=1 to the chart, or scale on CPU")
        threads = self._servers.request_threads if self._servers else 0
        if load == Load.in_flight() and is_finite(target) and 0 < FULL_SHARE_OF_THREADS * threads <= target:
            warnings.warn(
                f"target is {target:g} requests in flight, but a server counts at most its {threads} request threads, "
                "so a pod is overloaded before that is reached; lower it, or raise the threads with server_flags",
                stacklevel=2,
            )

    def _controller_engine(self, controller: Controller | None) -> ControllerEngine:
        if not isinstance(controller, Controller) or self._servers is None:
            raise ValueError(f"controller ({controller!r}) is not valid; pass Controller(prometheus_url=...)")
        return ControllerEngine(self._chart, self._name, controller, self._servers)

    def _settled_engine(self) -> HpaEngine | KedaEngine | ControllerEngine:
        if self._engine is None:
            self._check_not_fixed()
            self._check_hpa_minimum()
            self._engine = HpaEngine(self._chart, self._name, self._servers, **self._bounds)
        return self._engine

    def _monitor_with(self, collectors: Sequence[tuple[Collector, dict[str, str]]]) -> None:
        """A monitor and the controller may come in either order, and the second one adds the controller's monitor."""
        self._collectors += collectors
        while self._collectors and self._pod:
            self._pod.add_monitoring(*self._collectors.pop(0))


def _check_target(load: Load, argument: str, target: float) -> None:
    if checks.positive_number(argument, target) < _SMALLEST_TARGET:
        raise ValueError(f"{argument} ({target!r}) is finer than Kubernetes counts; give at least {_SMALLEST_TARGET}")
    if load in _PERCENTS and (objection := judge_percent(argument, target)):
        raise ValueError(objection.message)
    if (load == Load.cpu() or isinstance(load, QueueLoad)) and target != int(target):
        raise ValueError(f"{argument} ({target!r}) must be whole for {load}; give {max(round(target), 1)}")
