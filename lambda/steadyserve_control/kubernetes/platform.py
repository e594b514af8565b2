"""Puts the adapters together."""

from pathlib import Path

from steadyserve_control.kubernetes.api import Api
from steadyserve_control.kubernetes.fleet import DeploymentFleet
from steadyserve_control.kubernetes.load import PrometheusLoads
from steadyserve_control.kubernetes.store import ConfigMapStore
from steadyserve_control.loop.ports import Clock, Deployment, Ports, Reporter
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.pod import DEPLOYMENT, PodSetup, controller_name


def kubernetes_ports(
    api: Api,
    prometheus: Prometheus,
    setup: PodSetup,
    deployment: str,
    clock: Clock,
    reporter: Reporter,
    state: str = "",
) -> Ports:
    """Return the ports for one tick of the controller of this Deployment. ``state`` names its ConfigMap."""
    key, file = WorkloadKey(api.namespace, DEPLOYMENT, deployment), Path(setup.settings_file)
    return Ports(
        name=controller_name(deployment),
        clock=clock,
        deployments=lambda: [Deployment(key, f"the file {file}", file.read_text(encoding="utf-8", errors="replace"))],
        store=ConfigMapStore(api, key, state),
        fleet=DeploymentFleet(api, setup.container),
        loads=PrometheusLoads(prometheus, setup, clock),
        reporter=reporter,
    )
