"""What a chart's ``auto_scale`` returns."""

import warnings
from collections.abc import Callable, Sequence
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
from steadyserve_k8s.objects import Collector, Json, add_object
from steadyserve_k8s.scaling.behavior import CLUSTER_TOLERANCE, as_hysteresis, behavior
from steadyserve_k8s.scaling.controller.engine import ControllerEngine
from steadyserve_k8s.scaling.controller.options import Controller
from steadyserve_k8s.scaling.controller.settings import goals_of, settings_of
from steadyserve_k8s.scaling.hpa import hpa_metric, hpa_spec
from steadyserve_k8s.scaling.keda import Keda, scaled_object_spec, trigger
from steadyserve_k8s.scaling.load import Load, QueueLoad, check_reported, outlives
from steadyserve_k8s.scaling.servers import Servers

_SMALLEST_TARGET = 0.001
_PERCENTS = (Load.cpu(), Load.gpu(), Load.kv_cache())
_UNKNOWN_SERVERS = Servers(deployment=None, image="", image_pull_secrets=(), cores=0, request_threads=0)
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
        self._chart, self._name, self._keda, self._has_gpus = chart, name, keda, has_gpus
        self._servers = servers or _UNKNOWN_SERVERS
        self._deployment = self._servers.existing or name
        self._collectors: list[tuple[Collector, dict[str, str]]] = []
        self._targets: dict[Load, float | None] = {}  # None where the controller's policy has it.
        self._metrics: list[Json] = []
        self._tolerance = CLUSTER_TOLERANCE
        self._rules: Json | None = None
        self._goals: list[tuple[Histogram, float]] = []
        # KEDA's object or an HPA, which is made when it is first needed, since scale_with may yet bring a controller.
        self._autoscaler: ApiObject | None = None
        self._pod: ControllerEngine | None = None
        self._replicas = replicas
        if controller is not None and keda is not None:
            raise ValueError(f"keda and controller would undo each other's changes; pass one of them{_OR_WATCH}")
        if controller is not None:
            self._pod = self._new_pod(controller)
        elif keda is not None:
            self._check_not_fixed()
            if not isinstance(keda, Keda):
                raise ValueError(f"keda ({keda!r}) is not valid; pass Keda() or Keda(prometheus_url=...)")
            self._autoscaler = self._add_autoscaler("ScaledObject", scaled_object_spec)
        else:
            self._check_hpa()
        chart.node.add_validation(self)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("min_replicas", "max_replicas"):
            raise AttributeError(f"{name} cannot be set to {value!r} here; give it to auto_scale")
        super().__setattr__(name, value)

    @property
    def autoscaler(self) -> ApiObject:
        """The HorizontalPodAutoscaler, the ScaledObject or the controller's Deployment, for JSON patches."""
        return self._pod.api_object if self._pod and not self._autoscaler else self._settled_autoscaler()

    @property
    def controller(self) -> Controller | None:
        """The controller that runs the policy, if one does."""
        return self._pod.options if self._pod else None

    @property
    def is_only_watched(self) -> bool:
        """Whether a policy watches and nothing here scales, so that the Deployment is as it would be without this."""
        return self._autoscaler is None and self._pod is not None and self._pod.only_watches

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
        traits = traits_of(policy)
        if load is None:
            load = Load.in_flight() if traits.goal_s is None else Load.invocations()
        if pod := self._pod_for(controller, observe_only):
            servers = self._servers
            goals = goals_of(traits, load, servers.server)
            self._check_load(load, traits.target)
            settings = settings_of(
                policy, load, pod.options, servers, goals, minimums=minimums, observe_only=observe_only, **self._bounds
            )
            pod.run(settings)
            self._pod = pod
            self._goals += goals
            if servers.set_goals:
                servers.set_goals(self._goals)
            if not observe_only:
                self._targets[load] = None
            self._monitor_with([])
        elif minimums:
            raise ValueError("minimums need the controller; pass controller=Controller(...) to auto_scale()")
        else:
            self._follow(policy, load, set_tolerance)
        return self

    def validate(self) -> list[str]:
        """The rules that need every signal. cdk8s calls this at synth."""
        if self.is_only_watched:
            if self._replicas is None and not self._servers.existing:
                warnings.warn(
                    f"nothing in the chart scales {self._name} while its policy only watches, so each apply sets the "
                    "default count; give the chart replicas=..., or add a signal such as scale_on_cpu(percent=70)",
                    stacklevel=2,
                )
            return []
        if not self._targets and not self._autoscaler and self._pod:
            return ["the controller has no policy; call scale_with(...) on what auto_scale() returns"]
        if not self._targets:
            return ["auto_scale() has no signal; call scale_on_cpu(percent=70) or scale_with(...) on what it returns"]
        if self._bounds["min_replicas"] == 0 and not any(
            outlives(load, self._servers.server) for load in self._targets
        ):
            return [
                "min_replicas (0) would never wake, because every signal comes from the pods themselves; "
                "raise it to 1, or scale on Load.queue(...) or on a gateway's Load.prometheus(...)"
            ]
        # An HPA ignores a load within its tolerance of the target, and only now is that tolerance known.
        objections = [
            judge_percent(f"the target for {load}", target, tolerance=self._tolerance)
            for load, target in self._targets.items()
            if load in _PERCENTS
        ]
        return [objection.message for objection in objections if objection]

    def _pod_for(self, controller: Controller | None, observe_only: bool) -> ControllerEngine | None:
        """Return the controller that is to run a policy, or ``None`` if that is up to an HPA or KEDA."""
        if not observe_only:
            self._check_not_fixed()
            if controller is None:
                return None if self._autoscaler else self._pod
            if controller != self.controller and (self._autoscaler or self._pod):
                raise ValueError("controller would be this Deployment's second autoscaler; give it to auto_scale alone")
        if self._pod and controller not in (None, self.controller):
            raise ValueError("controller is not the one that auto_scale was given; give it in one place")
        return self._pod or self._new_pod(controller)

    def _check_not_fixed(self) -> None:
        if self._replicas is not None:
            raise ValueError(
                f"replicas ({self._replicas}) would undo the autoscaler at each apply; leave it out, "
                "or to watch that count, give auto_scale the controller and scale_with observe_only=True"
            )

    def _check_hpa(self) -> None:
        self._check_not_fixed()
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
        self._add(load, "target", hysteresis.target)
        self._rules = rules
        if set_tolerance:
            self._tolerance = hysteresis.tolerance

    def _add(self, load: Load, argument: str, target: float) -> Self:
        if self._pod and not self._pod.only_watches:
            raise ValueError(
                f"the controller runs policies, and takes no bare target for {load}; "
                f"call scale_with(Hysteresis(target=...), load=...), or leave out controller{_OR_WATCH}"
            )
        self._settled_autoscaler()
        self._check_load(load, target)
        if load in self._targets:
            raise ValueError(f"load ({load}) already has a target; give each signal once")
        _check_target(load, argument, target)
        if self._keda:
            metric = trigger(self._keda, self._servers, self._chart.namespace, self._deployment, load, target)
        else:
            metric = hpa_metric(self._servers, load, target)
        self._metrics.append(metric)
        self._targets[load] = target
        return self

    def _check_load(self, load: Load, target: object) -> None:
        if not isinstance(load, Load):
            raise ValueError(f"load ({load!r}) is not a signal; pass one from steadyserve_k8s.Load, such as Load.cpu()")
        check_reported(load, self._servers.server)
        if load == Load.gpu() and not self._has_gpus:
            raise ValueError("gpus (0) leaves no GPU to scale on; pass gpus=1 to the chart, or scale on CPU")
        threads = self._servers.request_threads
        if load == Load.in_flight() and is_finite(target) and 0 < FULL_SHARE_OF_THREADS * threads <= target:
            warnings.warn(
                f"target is {target:g} requests in flight, but a server counts at most its {threads} request threads, "
                "so a pod is overloaded before that is reached; lower it, or raise the threads with server_flags",
                stacklevel=2,
            )

    def _new_pod(self, controller: Controller | None) -> ControllerEngine:
        if not isinstance(controller, Controller) or self._servers is _UNKNOWN_SERVERS:
            raise ValueError(f"controller ({controller!r}) is not valid; pass Controller(prometheus_url=...)")
        return ControllerEngine(self._chart, self._name, controller, self._servers)

    def _settled_autoscaler(self) -> ApiObject:
        if self._autoscaler is None:
            self._check_hpa()
            self._autoscaler = self._add_autoscaler("HorizontalPodAutoscaler", hpa_spec)
        return self._autoscaler

    def _add_autoscaler(self, kind: str, spec_of: Callable[..., Json]) -> ApiObject:
        def fields() -> Json:
            return {"spec": spec_of(self._deployment, self._metrics, self._rules, **self._bounds)}

        return add_object(self._chart, kind, self._name, fields)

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
