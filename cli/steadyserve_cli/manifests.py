"""The chart that the options of `steadyserve manifests` describe. Importing this starts Node.js."""

import inspect
import warnings
from collections.abc import Iterable
from typing import Any

from cdk8s import App

from steadyserve_cli.replay.own_policy import own_policy
from steadyserve_cli.words import option
from steadyserve_control.spec.built_in_policies import TARGET_POLICIES
from steadyserve_k8s import Batching, Controller, Hysteresis, Keda, LatencyGoal, Load, Policy, TfServing, VllmServing
from steadyserve_k8s.serving import ScalableChart

Options = dict[str, Any]
"""The flags that were given, by their keywords."""

DEFAULT_CPU_PERCENT = 70

_CHARTS: dict[str, type[TfServing | VllmServing]] = {"tensorflow": TfServing, "vllm": VllmServing}
_FLAGS = {"batching": "max_batch_size", "version_labels": "version_label"}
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
# Each needs one of the others. The second table's go to `Keda` or `Controller` as they are.
_POLICY_NEEDS = {
    "latency": ["controller"],
    "percent": ["latency"],
    "first_chunk": ["latency"],
    "between_tokens": ["latency"],
    "policy": ["controller"],
    "controller": ["prometheus_url"],
    "controller_image": ["controller"],
}
_AUTOSCALER_NEEDS = {
    "prometheus_url": ["keda", "controller"],
    "prometheus_authentication": ["keda"],
    "prometheus_token_secret": ["controller"],
    "prometheus_ca_secret": ["controller"],
    "prometheus_headers": ["prometheus_url"],
    "prometheus_headers_secret": ["controller"],
    "check_keda": ["controller"],
    "dcgm_honor_labels": ["keda", "controller"],
}
_NEEDS = _POLICY_NEEDS | _AUTOSCALER_NEEDS
_EXCLUDES = {"keda": ["controller"], "latency": [*_TARGETS, *_DELAYS, "policy"]}
_SCALING = ("min_replicas", "max_replicas", "keda", *_TARGETS, *_DELAYS, *_NEEDS)


def build_chart(
    app: App,
    *,
    server: str = "tensorflow",
    max_batch_size: int | None = None,
    ingress_host: str | None = None,
    ingress_class: str | None = None,
    ingress_tls_secret: str | None = None,
    service_monitor: bool = False,
    service_monitor_labels: dict[str, str] | None = None,
    pod_monitoring: bool = False,
    **settings: Any,
) -> TfServing | VllmServing:
    """``settings`` holds the scaling options, and whatever goes to the server's chart as it is."""
    scaling = {name: settings.pop(name) for name in _SCALING if name in settings}
    if max_batch_size is not None:
        settings["batching"] = Batching(max_batch_size=max_batch_size)
    if unused := settings.keys() - inspect.signature(_CHARTS[server]).parameters.keys():
        raise ValueError(f"{option(_FLAGS.get(min(unused), min(unused)))} has no use with --server {server}")
    for name, text in settings.get("engine_options", {}).items():
        settings["engine_options"][name] = {"true": True, "false": False}.get(text.lower(), text)
    chart = _CHARTS[server](app, settings["model_name"], **settings)
    if scaling:
        _check_combination(scaling)
        _scale(chart, scaling, has_gpus=bool(settings.get("gpus", server == "vllm")))
    if ingress_host is not None:
        chart.add_ingress(host=ingress_host, class_name=ingress_class, tls_secret=ingress_tls_secret)
    elif ingress_class is not None or ingress_tls_secret is not None:
        raise ValueError("an Ingress needs a host; add --ingress-host")
    if service_monitor or service_monitor_labels:
        chart.add_service_monitor(labels=service_monitor_labels)
    if pod_monitoring:
        chart.add_pod_monitoring()
    return chart


def _check_combination(given: Options) -> None:
    if "max_replicas" not in given:
        raise ValueError("scaling needs an upper bound; add --max-replicas")
    for name in given:
        if name in _NEEDS and not _among(given, _NEEDS[name]):
            raise ValueError(f"{option(name)} needs {' or '.join(map(option, _NEEDS[name]))}; add that")
        if clash := _among(given, _EXCLUDES.get(name, [])):
            raise ValueError(f"{option(name)} does not go with {option(min(clash))}; give one of them")


def _scale(chart: ScalableChart, given: Options, *, has_gpus: bool) -> None:
    settings = _among(given, _AUTOSCALER_NEEDS)
    if "controller_image" in given:
        settings["image"] = given["controller_image"]
    scaling = chart.auto_scale(
        **_among(given, ["min_replicas", "max_replicas"]),
        keda=Keda(**settings) if "keda" in given else None,
        controller=Controller(**settings) if "controller" in given else None,
    )
    if "latency" in given:
        goal = _among(given, ["percent", "first_chunk"])
        scaling.scale_with(LatencyGoal(given["latency"], between_tokens_s=given.get("between_tokens"), **goal))
    else:
        for name, target in (_among(given, _TARGETS) or _default_target(given, has_gpus)).items():
            if _among(given, ["controller", *_DELAYS]):
                scaling.scale_with(_policy(given, target), load=_TARGETS[name])
            else:
                scaling.scale_on(_TARGETS[name], target=target)
    if objections := scaling.validate():
        raise ValueError(objections[0])


def _default_target(given: Options, has_gpus: bool) -> Options:
    flags = ", ".join(map(option, _TARGETS))
    if "controller" in given:
        raise ValueError(f"the controller needs a target; give --latency or one of {flags}")
    if has_gpus:
        risk = "with no target this scales on CPU, but a server on a GPU can be overloaded while its CPU is idle"
        warnings.warn(f"{risk}; give one of {flags}", stacklevel=1)
    return {"cpu_percent": DEFAULT_CPU_PERCENT}


def _policy(given: Options, target: float) -> Policy:
    name, delays = given.get("policy", "hysteresis"), _among(given, _DELAYS)
    if name == "hysteresis":
        return Hysteresis(target, **{f"{delay}_s": seconds for delay, seconds in delays.items()})
    if delays:
        raise ValueError(f"{option(min(delays))} is a setting of hysteresis, not of {name}; leave it out")
    if name not in TARGET_POLICIES and ":" not in name:
        raise ValueError(f"--policy is {name!r}; give {', '.join(TARGET_POLICIES)} or module:Class")
    make = TARGET_POLICIES[name].kind if name in TARGET_POLICIES else own_policy(name)
    return make(target)


def _among(given: Options, names: Iterable[str]) -> Options:
    return {name: given[name] for name in names if name in given}
