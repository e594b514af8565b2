"""The Lambda that scales variants and inference components by a policy."""

from steadyserve.controller.controller import Controller
from steadyserve.controller.load import Load
from steadyserve.controller.shared_limit import LimitShare, SharedLimit
from steadyserve.controller.workload import Workload, WorkloadOptions, attach

__all__ = ["Controller", "LimitShare", "Load", "SharedLimit", "Workload", "WorkloadOptions", "attach"]
