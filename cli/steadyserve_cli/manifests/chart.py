"""The chart that the command's options describe. Importing this starts Node.js."""

import inspect
from collections.abc import Mapping
from typing import Any

from cdk8s import App

from steadyserve_cli.manifests.scaling import ScalingOptions
from steadyserve_cli.words import option
from steadyserve_k8s import Batching, TfServing, VllmServing

_CHARTS: dict[str, type[TfServing | VllmServing]] = {"tensorflow": TfServing, "vllm": VllmServing}
_FLAGS = {"batching": "max_batch_size", "version_labels": "version_label"}


def build_chart(
    app: App,
    *,
    server: str = "tensorflow",
    max_batch_size: int | None = None,
    ingress_host: str | None = None,
    ingress_class: str | None = None,
    ingress_tls_secret: str | None = None,
    service_monitor: bool = False,
    service_monitor_labels: Mapping[str, str] | None = None,
    pod_monitoring: bool = False,
    **settings: Any,
) -> TfServing | VllmServing:
    """``settings`` holds the scaling options, and whatever goes to the server's chart as it is."""
    scaling = ScalingOptions.take_from(settings)
    if max_batch_size is not None:
        settings["batching"] = Batching(max_batch_size=max_batch_size)
    if unused := settings.keys() - inspect.signature(_CHARTS[server]).parameters.keys():
        raise ValueError(f"{option(_FLAGS.get(min(unused), min(unused)))} has no use with --server {server}")
    for name, text in settings.get("engine_options", {}).items():
        settings["engine_options"][name] = {"true": True, "false": False}.get(text.lower(), text)
    chart = _CHARTS[server](app, settings["model_name"], **settings)
    scaling.apply(chart, has_gpus=bool(settings.get("gpus", server == "vllm")))
    if ingress_host is not None:
        chart.add_ingress(host=ingress_host, class_name=ingress_class, tls_secret=ingress_tls_secret)
    elif ingress_class is not None or ingress_tls_secret is not None:
        raise ValueError("an Ingress needs a host; add --ingress-host")
    if service_monitor or service_monitor_labels:
        chart.add_service_monitor(labels=service_monitor_labels)
    if pod_monitoring:
        chart.add_pod_monitoring()
    return chart
