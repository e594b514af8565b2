"""How the controller runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from steadyserve_control.spec.checks import Timespan, check_choice, is_token
from steadyserve_control.spec.settings import MAX_METRIC_SETTLE_S
from steadyserve_k8s import checks, workload
from steadyserve_k8s.containers import PYTHON_IMAGE


@dataclass(frozen=True, kw_only=True)
class Controller:
    """Has a small pod do the scaling, once a minute, with any policy. Each chart that uses it gets its own pod.

    Its metrics have the labels ``chart`` and ``deployment``. After ``steadyserve_``, they are ``load``, ``ready``,
    ``desired``, ``at_maximum``, ``paused`` and ``resizes_total``; a latency goal's ``replica_capacity``,
    ``expected_peak`` and ``allowance_left``; and those that the alerts read. It reads its Secrets anew for each query.

    Args:
        prometheus_url: Where the pod reaches Prometheus, or anything else with its query API.
        prometheus_token_secret: A Secret in the namespace whose key ``token`` is sent as a bearer token.
        prometheus_ca_secret: A Secret in the namespace whose key ``ca.crt`` signs Prometheus's certificate.
            By default, the public authorities are trusted.
        prometheus_headers: Sent with each query, such as ``{"X-Scope-OrgID": "team"}`` for Mimir. They stand in
            the manifest, so one that looks like a secret is refused.
        prometheus_headers_secret: A Secret in the namespace, each of whose keys is sent as a header.
        check_keda: Stand down for a ScaledObject even while it is paused. Turn it off if whoever applies the chart
            may not list ScaledObjects, and so cannot grant that right.
        metric_settle_s: How far behind the present it reads. Raise it if samples take longer to be stored.
        capacity_timeout_s: How long ordered pods may stay away before that counts as a failure.
        dcgm_honor_labels: Whether the GPU exporter's series name the GPU's user in ``pod``, not ``exported_pod``.
        image: Any image with Python 3.11 or later as ``python3``. The chart's pull secrets apply.
        node_selector: As in a pod's spec. The servers' own placement does not apply.
        tolerations: As in a pod's spec.
    """

    prometheus_url: str
    prometheus_token_secret: str | None = None
    prometheus_ca_secret: str | None = None
    prometheus_headers: Mapping[str, str] | None = None
    prometheus_headers_secret: str | None = None
    check_keda: bool = True
    metric_settle_s: int | Timespan = 15
    capacity_timeout_s: int | Timespan = 1800
    dcgm_honor_labels: bool = False
    image: str = PYTHON_IMAGE
    node_selector: Mapping[str, str] | None = None
    tolerations: Sequence[Mapping[str, Any]] = ()

    def __post_init__(self) -> None:
        url = checks.url("prometheus_url", self.prometheus_url)
        if "@" in url.split("/")[2]:
            raise ValueError("prometheus_url holds a login; leave it out, and pass prometheus_token_secret")
        fix = "give Prometheus's own address, such as http://prometheus.monitoring:9090, without /api/v1 or a query"
        checks.matching(
            "prometheus_url", url, r"(?a)(?!.*/api/v1(/.*)?$)https?://(\[.*\]|[\w.-]+)(:\d{1,5})?(/[\w./%~:-]*)?", fix
        )
        try:
            _ = is_token(url) or urlsplit(url).port
        except ValueError as error:
            raise ValueError(f"prometheus_url ({url!r}) is not valid ({error}); {fix}") from None
        for argument in ("prometheus_token_secret", "prometheus_ca_secret", "prometheus_headers_secret"):
            if getattr(self, argument) is not None:
                checks.dns_name(argument, getattr(self, argument))
        if self.prometheus_ca_secret is not None and url.startswith("http://"):
            raise ValueError(f"prometheus_ca_secret has no use with {url!r}; give an https:// address, or leave it out")
        for argument, low, high in [("metric_settle_s", 0, MAX_METRIC_SETTLE_S), ("capacity_timeout_s", 60, 86_400)]:
            seconds = checks.whole_seconds(argument, getattr(self, argument), minimum=low, maximum=high)
            object.__setattr__(self, argument, seconds)
        checks.plain_headers("prometheus_headers", self.prometheus_headers, "pass prometheus_headers_secret")
        check_choice("check_keda", self.check_keda, (True, False))
        check_choice("dcgm_honor_labels", self.dcgm_honor_labels, (True, False))
        checks.image("image", self.image)
        checks.labels("node_selector", self.node_selector)
        workload.checked_tolerations(self.tolerations)
