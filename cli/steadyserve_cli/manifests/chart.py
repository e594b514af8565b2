"""The chart that the command's options describe. Importing this starts Node.js."""

from collections.abc import Mapping
from typing import Any

from cdk8s import App

from steadyserve_cli.manifests.scaling import ScalingOptions
from steadyserve_k8s import Batching, TfServing


def build_chart(
    app: App,
    *,
    max_batch_size: int | None = None,
    ingress_host: str | None = None,
    ingress_class: str | None = None,
    ingress_tls_secret: str | None = None,
    service_monitor: bool = False,
    service_monitor_labels: Mapping[str, str] | None = None,
    pod_monitoring: bool = False,
    **settings: Any,
) -> TfServing:
    """``settings`` holds the scaling options, and whatever goes to ``TfServing`` as it is."""
    scaling = ScalingOptions.take_from(settings)
    batching = None if max_batch_size is None else Batching(max_batch_size=max_batch_size)
    chart = TfServing(app, settings["model_name"], batching=batching, **settings)
    scaling.apply(chart, has_gpus=bool(settings.get("gpus")))
    if ingress_host is not None:
        chart.add_ingress(host=ingress_host, class_name=ingress_class, tls_secret=ingress_tls_secret)
    elif ingress_class is not None or ingress_tls_secret is not None:
        raise ValueError("an Ingress needs a host; add --ingress-host")
    if service_monitor or service_monitor_labels:
        chart.add_service_monitor(labels=service_monitor_labels)
    if pod_monitoring:
        chart.add_pod_monitoring()
    return chart
