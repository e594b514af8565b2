"""A policy and its load, as the settings that the controller reads."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from steadyserve_control.policy import Policy, Traits
from steadyserve_control.spec import pod
from steadyserve_control.spec.checks import as_seconds, check_order
from steadyserve_control.spec.minimums import ScheduledMinimum
from steadyserve_control.spec.model_servers import Histogram, ModelServer
from steadyserve_control.spec.model_servers.buckets import judged_goals, why_unmeasured
from steadyserve_control.spec.settings import LoadSettings, Settings
from steadyserve_control.spec.stored_policy import policy_from_json, policy_to_json
from steadyserve_k8s.scaling.controller.options import Controller
from steadyserve_k8s.scaling.load import Load, PodLoad, QueryLoad, other_loads
from steadyserve_k8s.scaling.servers import Servers


def settings_of(
    policy: Policy,
    load: Load,
    controller: Controller,
    servers: Servers,
    goals: Sequence[tuple[Histogram, float]],
    *,
    min_replicas: int,
    max_replicas: int,
    minimums: Sequence[ScheduledMinimum],
    observe_only: bool,
) -> Settings:
    stored = policy_to_json(policy)
    policy_from_json(stored)
    if load == Load.cpu() and not servers.cores:
        raise ValueError(
            "cpu (None) is needed to take Load.cpu() as a share of it; give the chart the container's request"
        )
    for times, goal_s in () if servers.set_goals else goals:
        if doubt := why_unmeasured(servers.server, times, goal_s):
            warnings.warn(f"{doubt}, or pass load=Load.gateway(...)", stacklevel=3)
    if not isinstance(minimums, list | tuple) or not all(isinstance(each, ScheduledMinimum) for each in minimums):
        raise ValueError(f"minimums ({minimums!r}) is not valid; pass [ScheduledMinimum(4, '08:00', '18:00')]")
    for minimum in minimums:
        check_order("a scheduled min_capacity", minimum.min_capacity, "max_replicas", max_replicas)
    settings = Settings(
        kind=pod.DEPLOYMENT,
        policy=stored,
        min_capacity=min_replicas,
        max_capacity=max_replicas,
        load=_load_settings(load),
        capacity_timeout_s=as_seconds(controller.capacity_timeout_s),
        metric_settle_s=as_seconds(controller.metric_settle_s),
        minimums=tuple(minimums),
        observe_only=observe_only,
    )
    if objection := settings.objection:
        if objection.fatal:
            raise ValueError(objection.message)
        warnings.warn(objection.message, stacklevel=3)
    return settings


def joined(earlier: Settings, added: Settings) -> Settings:
    """Return settings that run the policy of ``added`` too."""
    if added.observe_only != earlier.observe_only:
        raise ValueError("observe_only differs between this Deployment's policies; give it to all of them or to none")
    if any((one.policy, one.load) == (added.policy, added.load) for one in earlier.each_policy):
        raise ValueError(f"policy ({added.policy_name}) is given twice with the same settings and load; give it once")
    also = (*earlier.also, (added.policy, added.load))
    return replace(earlier, also=also, minimums=earlier.minimums + added.minimums)


def goals_of(traits: Traits, load: Load, server: ModelServer) -> list[tuple[Histogram, float]]:
    """Return the server's histograms by which the policy is judged, each with its goal. Refuse what it lacks."""
    at_gateway = isinstance(load, QueryLoad) and load.traffic
    if at_gateway and traits.between_tokens_s:
        raise ValueError(f"between_tokens_s ({traits.between_tokens_s:g}) cannot be seen at a gateway; leave out one")
    if traits.goal_s is None or at_gateway:
        return []
    if load != Load.invocations():
        raise ValueError(
            f"load ({load}) tells a latency goal nothing of late requests; leave it out, or pass Load.gateway(...)"
        )
    times, instead = server.times(first_chunk=traits.first_chunk), f"{other_loads(server)} with Hysteresis"
    if times is None and traits.first_chunk and server.latency and server.latency.edges:
        raise ValueError(f"first_chunk (True) has no meaning for {server.label}, which does not stream; leave it out")
    if times is None or not times.edges:
        raise ValueError(
            f"{server.label} has no histogram of its latency; pass load=Load.gateway(...) with a goal, "
            f"or scale on {instead}"
        )
    if traits.between_tokens_s and not server.between_tokens:
        raise ValueError(
            f"between_tokens_s is {traits.between_tokens_s:g}, but {server.label} does not time the gaps between "
            f"tokens; leave it out, or scale on {instead}"
        )
    return list(judged_goals(server, traits.goal_s, traits.first_chunk, traits.between_tokens_s).values())


def _load_settings(load: Load) -> LoadSettings:
    match load:
        case PodLoad(signal):
            return LoadSettings(signal)
        case QueryLoad(query, traffic):
            queries = [{"Id": name, "Expression": text} for name, text in ((pod.LOAD_QUERY, query), *traffic)]
            return LoadSettings("metric", queries=queries)
    raise ValueError(
        f"load ({load}) is not in Prometheus, which is all that the controller reads; "
        "export it and pass Load.prometheus(...), or use keda=Keda() in place of controller"
    )
