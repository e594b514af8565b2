"""The metrics that an HPA or KEDA reads for each pod."""

from steadyserve_control.spec.model_servers import TENSORFLOW, Metric, ModelServer
from steadyserve_control.spec.pod_queries import GPU_PERCENT, PodQueries, label_prefix, metrics_behind
from steadyserve_control.spec.signals import ENGINE_SIGNALS
from steadyserve_k8s.objects import Json
from steadyserve_k8s.scaling.own_server import checked_server

_NAMES = {
    "invocations": "requests_per_minute",
    "in_flight": "requests_in_flight",
    "gpu": "gpu_percent",
    "waiting": "requests_waiting",
    "kv_cache": "kv_cache_percent",
    "tokens": "tokens_per_minute",
}


def adapter_name(server: ModelServer, signal: str) -> str:
    """Return a signal's name in the custom metrics API."""
    return f"{server.adapter_prefix or server.name}_{_NAMES[signal]}"


def prometheus_adapter_rules(
    *, dcgm_honor_labels: bool = False, server: str | ModelServer = TENSORFLOW.name
) -> list[Json]:
    """Return the rules that let an HPA read each pod's load: ``rules.custom`` in prometheus-adapter's chart.

    Args:
        dcgm_honor_labels: Whether NVIDIA's DCGM exporter is scraped with ``honorLabels``, so that its series
            name the GPU's user in ``pod`` and not in ``exported_pod``.
        server: The model server whose metrics they read, as for ``ExistingServing``. Join the lists of several.
    """
    server, rules = checked_server(server), []
    for signal in _NAMES:
        metrics = [Metric(GPU_PERCENT)] if signal == "gpu" else metrics_behind(signal, server)
        if not metrics:
            continue
        # One that every pod with this signal has.
        series = server.heartbeat if signal in ENGINE_SIGNALS else metrics[0].name
        prefix = label_prefix(signal, dcgm_honor_labels)
        rules.append(
            {
                "seriesQuery": f'{series}{{{prefix}namespace!="",{prefix}pod!=""}}',
                "resources": {"overrides": {f"{prefix}{kind}": {"resource": kind} for kind in ("namespace", "pod")}},
                "name": {"matches": "^.*$", "as": adapter_name(server, signal)},
                "metricsQuery": PodQueries(server, "<<.LabelMatchers>>").load(signal, prefix),
            }
        )
    return rules
