"""What one server container may use."""

import math
import re
from decimal import Decimal

from steadyserve_k8s import checks
from steadyserve_k8s.objects import Json

GPU = "nvidia.com/gpu"


def quantity(value: float) -> str:
    """Spell a number as the API server stores it, so that a second apply finds nothing to change."""
    thousandths = round(value * 1000)
    if thousandths % 1000:
        return f"{thousandths}m"
    return _with_largest_unit(thousandths // 1000, 1000, ["", "k", "M", "G", "T", "P"])


def _with_largest_unit(count: int, step: int, units: list[str]) -> str:
    while count and count % step == 0 and len(units) > 1:
        count, units = count // step, units[1:]
    return f"{count}{units[0]}"


def cores_of(cpu: float | str) -> float:
    if isinstance(cpu, str):
        checks.matching("cpu", cpu, r"[0-9]+m|[0-9]*\.?[0-9]+", "give cores, such as 2, 0.5 or '500m'")
        cores = int(cpu[:-1]) / 1000 if cpu.endswith("m") else float(cpu)
    else:
        cores = checks.positive_number("cpu", cpu)
    if cores < 0.001:
        raise ValueError(f"cpu ({cpu!r}) is too low; give at least '1m'")
    return cores


def _memory(memory: str) -> str:
    # A unit is required: '512m' is half a byte to Kubernetes, and '512' is 512 bytes.
    parts = re.fullmatch(r"([0-9]*\.?[0-9]+)([MGT])(i?)", str(memory))
    if parts is None or Decimal(parts[1]) == 0:
        raise ValueError(f"memory ({memory!r}) is not valid; give a size with its unit, such as '512Mi' or '2Gi'")
    step, units = (1024, ["Ki", "Mi", "Gi", "Ti"]) if parts[3] else (1000, ["k", "M", "G", "T"])
    smallest_units = Decimal(parts[1]) * step ** units.index(parts[2] + parts[3])
    return _with_largest_unit(math.ceil(smallest_units), step, units)


class Resources:
    def __init__(self, *, cpu: float | str, memory: str, gpus: int) -> None:
        self.cores, self.memory = cores_of(cpu), _memory(memory)
        self.gpus = checks.whole_number("gpus", gpus, minimum=0)
        # Left alone, TensorFlow counts the node's cores, and the pod is throttled.
        self.threads = math.ceil(self.cores)

    def to_json(self) -> Json:
        # Requests equal limits, so that a CPU target is a share of all that the server can have.
        amounts = {"cpu": quantity(self.cores), "memory": self.memory}
        if self.gpus:
            amounts[GPU] = str(self.gpus)
        return {"requests": amounts, "limits": dict(amounts)}
