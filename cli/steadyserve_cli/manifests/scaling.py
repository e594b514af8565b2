"""The scaling options, and the calls on a chart that they stand for."""

import warnings
from dataclasses import dataclass, fields
from typing import Any

from steadyserve_cli.replay.own_policy import own_policy
from steadyserve_cli.words import option
from steadyserve_control.spec.built_in_policies import TARGET_POLICIES
from steadyserve_k8s import Controller, Hysteresis, Keda, LatencyGoal, Load, Policy
from steadyserve_k8s.serving import ScalableChart

DEFAULT_CPU_PERCENT = 70

_TARGETS = {
    "cpu_percent": Load.cpu(),
    "gpu_percent": Load.gpu(),
    "requests_per_minute": Load.invocations(),
    "in_flight": Load.in_flight(),
    "waiting": Load.waiting(),
    "kv_cache_percent": Load.kv_cache(),
    "tokens_per_minute": Load.tokens(),
}
_DELAYS = ("upscale_delay", "downscale_delay")
_NEEDS = {
    "latency": ["controller"],
    "policy": ["controller"],
    "percent": ["latency"],
    "first_chunk": ["latency"],
    "between_tokens": ["latency"],
    "controller": ["prometheus_url"],
    "prometheus_url": ["keda", "controller"],
    "prometheus_authentication": ["keda"],
    "prometheus_token_secret": ["controller"],
    "prometheus_ca_secret": ["controller"],
    "prometheus_headers": ["prometheus_url"],
    "prometheus_headers_secret": ["controller"],
    "check_keda": ["controller"],
    "controller_image": ["controller"],
    "dcgm_honor_labels": ["keda", "controller"],
}
_EXCLUDES = {"keda": ["controller"], "latency": [*_TARGETS, *_DELAYS, "policy"]}


@dataclass(frozen=True, kw_only=True)
class ScalingOptions:
    """Each field is the flag of the same name, and is ``None`` if that was not given."""

    min_replicas: int | None = None
    max_replicas: int | None = None
    cpu_percent: int | None = None
    gpu_percent: float | None = None
    requests_per_minute: float | None = None
    in_flight: float | None = None
    waiting: float | None = None
    kv_cache_percent: float | None = None
    tokens_per_minute: float | None = None
    upscale_delay: float | None = None
    downscale_delay: float | None = None
    latency: float | None = None
    percent: float | None = None
    first_chunk: bool | None = None
    between_tokens: float | None = None
    policy: str | None = None
    keda: bool | None = None
    controller: bool | None = None
    controller_image: str | None = None
    prometheus_url: str | None = None
    prometheus_authentication: str | None = None
    prometheus_token_secret: str | None = None
    prometheus_ca_secret: str | None = None
    prometheus_headers: dict[str, str] | None = None
    prometheus_headers_secret: str | None = None
    check_keda: bool | None = None
    dcgm_honor_labels: bool | None = None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> "ScalingOptions":
        return cls(**{field.name: options.pop(field.name) for field in fields(cls) if field.name in options})

    def apply(self, chart: ScalableChart, *, has_gpus: bool) -> None:
        if not self._given(*vars(self)):
            return
        if self.max_replicas is None:
            raise ValueError("scaling needs an upper bound; add --max-replicas")
        self._check_combination()
        scaling = chart.auto_scale(
            min_replicas=1 if self.min_replicas is None else self.min_replicas,
            max_replicas=self.max_replicas,
            keda=Keda(**self._prometheus()) if self.keda else None,
            controller=Controller(**self._prometheus(), **self._image()) if self.controller else None,
        )
        if self.latency is not None:
            given = self._given("percent", "first_chunk")
            scaling.scale_with(LatencyGoal(self.latency, between_tokens_s=self.between_tokens, **given))
        else:
            for name, target in self._targets(has_gpus).items():
                if self.controller or self._given(*_DELAYS):
                    scaling.scale_with(self._policy(target), load=_TARGETS[name])
                else:
                    scaling.scale_on(_TARGETS[name], target=target)
        if objections := scaling.validate():
            raise ValueError(objections[0])

    def _check_combination(self) -> None:
        for name in self._given(*vars(self)):
            if name in _NEEDS and not self._given(*_NEEDS[name]):
                raise ValueError(f"{option(name)} needs {' or '.join(map(option, _NEEDS[name]))}; add that")
            if clash := self._given(*_EXCLUDES.get(name, [])):
                raise ValueError(f"{option(name)} does not go with {option(min(clash))}; give one of them")

    def _targets(self, has_gpus: bool) -> dict[str, float]:
        targets = self._given(*_TARGETS)
        if self.controller and not targets:
            raise ValueError(f"the controller needs a target; give --latency or one of {_flags(_TARGETS)}")
        if not targets and has_gpus:
            warnings.warn(
                "with no target this scales on CPU, but a server on a GPU can be overloaded while its CPU is idle; "
                f"give one of {_flags(_TARGETS)}",
                stacklevel=1,
            )
        return targets or {"cpu_percent": DEFAULT_CPU_PERCENT}

    def _policy(self, target: float) -> Policy:
        delays = self._given(*_DELAYS)
        if self.policy in (None, "hysteresis"):
            return Hysteresis(target, **{f"{name}_s": seconds for name, seconds in delays.items()})
        if delays:
            raise ValueError(f"{option(min(delays))} is a setting of hysteresis, not of {self.policy}; leave it out")
        if self.policy in TARGET_POLICIES:
            built_in: Policy = TARGET_POLICIES[self.policy].kind(target)
            return built_in
        if ":" not in str(self.policy):
            raise ValueError(f"--policy is {self.policy!r}; give {', '.join(TARGET_POLICIES)} or module:Class")
        return own_policy(str(self.policy))(target)

    def _prometheus(self) -> dict[str, Any]:
        return self._given(
            "dcgm_honor_labels", "check_keda", *(name for name in vars(self) if name.startswith("prometheus_"))
        )

    def _image(self) -> dict[str, Any]:
        return {} if self.controller_image is None else {"image": self.controller_image}

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def _flags(names: dict[str, Any]) -> str:
    return ", ".join(map(option, names))
