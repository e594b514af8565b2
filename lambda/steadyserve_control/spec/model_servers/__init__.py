"""What each model server publishes, and how it behaves. The queries, the charts and the checks all read it here."""

from steadyserve_control.spec.model_servers.description import Histogram, Metric, ModelServer
from steadyserve_control.spec.model_servers.gpus import Environment, GpuUse, gpu_use, server_gpu_use
from steadyserve_control.spec.model_servers.table import SERVERS, TENSORFLOW, VLLM, repository_of, server_in

__all__ = [
    "SERVERS",
    "TENSORFLOW",
    "VLLM",
    "Environment",
    "GpuUse",
    "Histogram",
    "Metric",
    "ModelServer",
    "gpu_use",
    "repository_of",
    "server_gpu_use",
    "server_in",
]
