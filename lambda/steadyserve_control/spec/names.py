"""The names on which the constructs, the Lambda and the operator's commands must agree."""

from typing import NamedTuple

TABLE_VARIABLE = "STEADYSERVE_TABLE"
TABLE_KEY = "workload"
PARAMETER_ROOT = "/steadyserve/workloads"

PIPELINE_LISTINGS = "/steadyserve/pipelines/"
"""Followed by a training pipeline's name, the parameter that says where its parts are."""
LISTING_VERSION = 1
UNPUBLISHED_PREFIX = "s3://-/"
"""Starts a pipeline's address until its first run. No bucket can have this name."""

METRIC_NAMESPACE = "Steadyserve"
WORKLOAD_DIMENSION = "Workload"
CONTROLLER_DIMENSION = "Controller"

LOAD, READY, DESIRED, AT_MAXIMUM = "Load", "Ready", "Desired", "AtMaximum"
"""The metrics of each decision."""

WOULD_HOLD, SAVED = "WouldHold", "SavedPercent"
"""Those of a policy that only watches."""

HELD_BACK = "HeldBack"
"""The replicas that a shared limit withholds."""

CAPACITY, PEAK, ALLOWANCE = "ReplicaCapacity", "ExpectedPeak", "AllowanceLeft"
BELIEFS = {
    CAPACITY: "requests a minute that one replica carries within the goal",
    PEAK: "requests a minute expected at the next peak",
    ALLOWANCE: "percent of the allowance of late requests that is left",
}
"""What a decision's ``beliefs`` may hold. Each is a metric too."""

FAILING, CONFLICTING, DAMAGED = "FailingWorkloads", "ConflictingWorkloads", "DamagedSettings"
"""The metrics of each tick, behind the controller's alarms."""


class WorkloadKey(NamedTuple):
    """What a workload resizes: ``part`` is ``variant`` or ``component``, and ``name`` is that part's name."""

    endpoint: str
    part: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


def parameter_folder(table: str) -> str:
    """Return the Parameter Store path under which a controller, known by its table, finds its workloads."""
    return f"{PARAMETER_ROOT}/{table}"


def parameter_name(table: str, key: WorkloadKey, suffix: str) -> str:
    """Return a workload's parameter. The suffix lets an old and a new one coexist while a construct is renamed."""
    return f"{parameter_folder(table)}/{key}/{suffix}"


def parse_parameter_name(name: str) -> tuple[str, WorkloadKey] | None:
    """Return the table and the key in a name that ``parameter_name`` made, or ``None`` for any other."""
    match name.removeprefix(f"{PARAMETER_ROOT}/").split("/"):
        case [table, endpoint, "variant" | "component" as part, part_name, _] if table:
            return table, WorkloadKey(endpoint, part, part_name)
    return None
