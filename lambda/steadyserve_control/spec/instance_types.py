"""What each SageMaker instance type has. CloudWatch sums utilisation over cores and GPUs, so targets depend on it.

`scripts/generate_instance_types.py` writes the table.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_NAME = re.compile(r"ml\.(?P<family>[a-z][a-z0-9-]*)\.(medium|large|\d*xlarge)")
_GPU_FAMILY = re.compile(r"[gp]\d.*")
_ARM_FAMILY = re.compile(r"[a-z]+\d+g[a-z]*|.*-gb\d+")
_LOCAL_STORAGE_FAMILY = re.compile(r"[a-z]+\d+[a-z]*d[a-z]*|(g|p|trn|dl)\d.*")


@dataclass(frozen=True)
class InstanceType:
    """An instance type. A count is `None` when the table lacks it, and `uses` is empty for a type that is too new."""

    name: str
    family: str
    uses: frozenset[str]
    vcpus: int | None
    gpus: int | None
    memory_mib: int | None
    arm: bool
    local_storage: bool
    gpu_memory_mib: int | None = None  # Of each GPU.

    @property
    def has_gpu(self) -> bool:
        return self.gpus != 0

    @property
    def burstable(self) -> bool:
        return re.fullmatch(r"t\d[a-z]?", self.family) is not None


def describe(name: str) -> InstanceType | None:
    """Return what is known of a type such as `ml.c5.xlarge`, or `None` if the name does not have that form."""
    match = _NAME.fullmatch(name)
    if match is None:
        return None
    family = match["family"]
    # For a type outside the table, the family's name still tells the kind of hardware.
    row = _table().get(name, {})
    old_gpu_without_disk = family in ("p2", "p3")
    return InstanceType(
        name=name,
        family=family,
        uses=frozenset(row.get("uses", ())),
        vcpus=row.get("vcpus"),
        gpus=row.get("gpus", None if _GPU_FAMILY.fullmatch(family) else 0),
        memory_mib=row.get("memory_mib"),
        arm=row.get("arm", bool(_ARM_FAMILY.fullmatch(family))),
        local_storage=row.get(
            "local_storage", bool(_LOCAL_STORAGE_FAMILY.fullmatch(family)) and not old_gpu_without_disk
        ),
        gpu_memory_mib=row.get("gpu_memory_mib"),
    )


def names(use: str) -> list[str]:
    """The types that SageMaker offers for `hosting`, `training`, `processing` or `transform`."""
    return [name for name, row in _table().items() if use in row["uses"]]


@cache
def _table() -> dict[str, dict[str, Any]]:
    table: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_suffix(".json").read_text())
    return table
