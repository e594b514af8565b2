"""Scales a Deployment that something else made."""

from collections.abc import Mapping, Sequence

from constructs import Construct

from steadyserve_control.spec.model_servers import ModelServer
from steadyserve_control.spec.signatures import ConstructorSignature
from steadyserve_k8s import checks
from steadyserve_k8s.names import chart_name
from steadyserve_k8s.objects import PROMETHEUS_OPERATOR
from steadyserve_k8s.resources import cores_of
from steadyserve_k8s.scaling import Servers
from steadyserve_k8s.scaling.own_server import checked_server
from steadyserve_k8s.serving import ScalableChart


class ExistingServing(ScalableChart):
    """An autoscaler for a Deployment that Helm or anyone else made. It emits nothing of that Deployment.

    Args:
        deployment: The Deployment's name. Whoever applies it must leave ``replicas`` out.
        container: The name of the server's container in its pods.
        server: ``"vllm"``, ``"sglang"``, ``"triton"``, ``"tei"``, ``"llama.cpp"``, ``"tensorflow"``, or what
            :func:`describe_server` returns.
        namespace: The Deployment's. By default none is written, and kubectl's current one applies.
        name: The name of the autoscaler's objects. By default it follows from the construct's path.
        labels: For those objects.
        cpu: The container's CPU request, of which the controller takes ``Load.cpu()`` as a share.
        image_pull_secrets: For the controller's image.
    """

    __signature__ = ConstructorSignature()

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        deployment: str,
        container: str,
        server: str | ModelServer,
        namespace: str | None = None,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        cpu: float | str | None = None,
        image_pull_secrets: Sequence[str] = (),
    ) -> None:
        self.name, self._has_gpus = chart_name(scope, id, name), True  # Only its owner knows.
        self._servers = Servers(
            deployment=None,
            existing=checks.dns_name("deployment", deployment),
            container=checks.dns_label("container", container),
            server=checked_server(server),
            image="",
            image_pull_secrets=image_pull_secrets,
            cores=0 if cpu is None else cores_of(cpu),
            request_threads=0,
        )
        all_labels = {"app.kubernetes.io/managed-by": "steadyserve", **checks.labels("labels", labels)}
        super().__init__(scope, id, namespace=namespace, labels=all_labels)

    def add_controller_monitor(self, *, labels: Mapping[str, str] | None = None) -> None:
        """Give the controller a PodMonitor and alert rules. Scraping the servers is up to their own chart.

        Args:
            labels: Those by which your Prometheus selects its monitors and rules.
        """
        self._add_collector(PROMETHEUS_OPERATOR, checks.labels("labels", labels))
