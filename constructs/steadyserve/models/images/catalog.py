"""Finds AWS's own images. `scripts/generate_images.py` writes the tables, and only those in use are read."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from aws_cdk import Aws, CfnMapping
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.instances import resolve_instance
from steadyserve.models.images.ecr import Image
from steadyserve.models.images.host_images import is_blackwell
from steadyserve.synthesis import StackState, once_per_stack
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.instance_types import InstanceType

Use = Literal["inference", "training"]
Processor = Literal["cpu", "gpu", "arm", "other"]

_TABLES = Path(__file__).with_name("tables")


@dataclass(frozen=True)
class AwsImage:
    """One of AWS's serving images. As the `image_uri` of a `Model`, it follows the endpoint's region and hardware.

    Attributes:
        name: Its key in the SageMaker SDK, such as `djl-lmi`, `sglang-server` or `sagemaker-tritonserver`.
        version: Such as `0.38.0`. The last part of three is optional.
    """

    name: str
    version: str

    def __post_init__(self) -> None:
        if self.name not in (known := sorted(path.stem for path in _TABLES.glob("*.json"))):
            raise ValueError(f"name is {self.name!r}; choose from {', '.join(map(repr, known))}")
        self.release()

    def release(self) -> Release:
        """Look up this name and version in the table of AWS's images."""
        return Release.find(self.name, "inference", self.version, argument="version")

    def uri(self, scope: Construct, *, instance_type: str | None = None) -> str:
        """The URI in the region of `scope`: for that hardware, or by default the CPU build if there is one."""
        instance = None if instance_type is None else resolve_instance(scope, instance_type)
        return self.release().build_for(scope, StackState.of(scope), instance).image.uri


@dataclass(frozen=True)
class Build:
    """An image for one kind of processor. `cuda` is `None` if it needs no newer driver than any host has."""

    image: Image
    processor: Processor
    cuda: float | None


@dataclass(frozen=True)
class Release:
    """A version of an image. `versions` are the table's that it stands for, newest first: builds may differ in it."""

    name: str
    use: Use
    versions: tuple[str, ...]
    argument: str
    table: Mapping[str, dict[str, Any]] = field(repr=False, compare=False)

    @staticmethod
    def find(name: str, use: Use, version: str | None, *, argument: str = "framework_version") -> Release:
        """Take `2.19.0` or `2.19`, and `3.2-0` or `3.2`."""
        if isinstance(version, int | float):
            raise ValueError(f"{argument} is {version!r}, a number, in which 2.20 would be 2.2; put it in quotes")
        table = _read_table(name)
        known = list(table[use])
        longer = [each for each in known if "." in str(version) and each.startswith((f"{version}.", f"{version}-"))]
        if not (matches := [str(version)] if version in known else longer[::-1]):
            if holds := {each: row["holds"] for each, row in table[use].items() if "holds" in row}:
                raise ValueError(f"{argument} is {version!r}, but {_what_images_hold(holds, str(version))}")
            raise ValueError(
                f"{argument} is {version!r}, which has no {use} image; give one of "
                f"{', '.join(map(repr, known))} (a third part is optional), or the image itself as image_uri"
            )
        return Release(name, use, tuple(matches), argument, table)

    @property
    def version(self) -> str:
        return self.versions[0]

    @property
    def server_version(self) -> tuple[int, ...] | None:
        """The version of what the image runs. `None` for a tag that follows the newest release."""
        version = self._rows[self.version].get("holds", self.version)
        return tuple(map(int, re.findall(r"[0-9]+", version))) if "." in version else None

    @property
    def processors(self) -> set[str]:
        return {processor for version in self.versions for processor in self._rows[version]["builds"]}

    @property
    def is_patched(self) -> bool:
        """As of this release. A clock would make synthesis unrepeatable."""
        return bool(self._rows[self.version]["patched"])

    def warn_if_unpatched(self, scope: Construct) -> None:
        if not self.is_patched:
            patched = [version for version, row in self._rows.items() if row["patched"]]
            advice = f"Move to {patched[-1]}" if patched else "None of its versions gets them: build your own image"
            warn(
                scope,
                "patchesEnded",
                f"AWS no longer promises security patches for its {self.name} {self.use} image {self.version}. "
                f"{advice}, or acknowledge this warning.",
            )

    def build_for(self, scope: Construct, stack_state: StackState, instance: InstanceType | None) -> Build:
        """The build for an instance type, in the stack's region. `scope` gets any warning."""
        processor = self._processor_for(scope, instance)
        version = next(each for each in self.versions if processor in self._rows[each]["builds"])
        row = self._rows[version]["builds"][processor]
        if instance and processor == "gpu" and is_blackwell(instance) and not row["blackwell"]:
            self._object_to_blackwell(scope, instance)
        return Build(self._in_region(stack_state, row), processor, row.get("cuda"))

    @property
    def _rows(self) -> dict[str, Any]:
        return self.table[self.use]

    def _processor_for(self, scope: Construct, instance: InstanceType | None) -> Processor:
        if instance is None or (not instance.family and instance.gpus is None):
            if instance and {"cpu", "gpu"} <= self.processors:
                warn(
                    scope,
                    "assumedCpuImage",
                    "instance_type is a token, so the x86 CPU image is used. "
                    "To choose, state gpus=... on the endpoint, or give image_uri.",
                )
            return "cpu" if "cpu" in self.processors else "gpu"
        processor = processor_of(instance)
        if processor in self.processors:
            return processor
        if processor == "other":
            raise ValueError(
                f"instance_type is {instance.name!r}, whose accelerator AWS's {self.name} images cannot use; "
                "choose another type, or give an image built for it as image_uri"
            )
        if processor == "gpu" and "cpu" in self.processors:
            warn(scope, "unusedGpu", f"AWS's {self.name} image predicts on CPUs, so {instance.name} pays for idle GPUs")
            return "cpu"
        if "cpu" not in self.processors and "gpu" in self.processors:
            raise ValueError(
                f"instance_type is {instance.name!r}, but AWS's {self.name} image needs a GPU; "
                "use a type such as 'ml.g6.xlarge'"
            )
        others = [version for version, row in self._rows.items() if processor in row["builds"]]
        kind = "an Arm (Graviton)" if processor == "arm" else "an x86"
        raise ValueError(
            f"{self.argument} {self.version!r} has no {self.use} image for {kind} instance_type; "
            f"use another type, an image_uri, or one of these versions: {', '.join(others) or 'none'}"
        )

    def _object_to_blackwell(self, scope: Construct, instance: InstanceType) -> None:
        able = [version for version, row in self._rows.items() if row["builds"].get("gpu", {}).get("blackwell")]
        message = (
            f"instance_type is {instance.name!r}, for whose Blackwell GPU the {self.name} image {self.version} is not "
            f"built; use {f'{self.argument} {able[-1]!r}' if able else 'an image_uri'}, or a type such as g6e or p5"
        )
        if instance.family.startswith("g7"):
            raise ValueError(message)
        warn(scope, "gpuTooNew", message)  # AWS's notes speak of g7 only.

    def _in_region(self, stack_state: StackState, row: Mapping[str, Any]) -> Image:
        region = stack_state.region
        if is_token(region):
            account, suffix = _account_at_deployment(stack_state, self.name), _url_suffix(stack_state)
        else:
            registry = self.table["registries"].get(region)
            if registry is None or region in row["absent_from"]:
                raise ValueError(
                    f"{self.argument} {self.version!r} has no known {self.use} image in {region}; "
                    "choose another version or region, or give the image itself as image_uri"
                )
            account, suffix = registry["account"], registry["suffix"]
        repository = row["image"].partition(":")[0]
        return Image(
            f"{account}.dkr.ecr.{region}.{suffix}/{row['image']}",
            (f"arn:{stack_state.partition}:ecr:{region}:{account}:repository/{repository}",),
        )


def versions(name: str, use: Use) -> list[str]:
    """The full versions that have an image, oldest first."""
    return list(_read_table(name)[use])


def processor_of(instance: InstanceType) -> Processor:
    """Which build an instance needs. A type that is a token counts as CPU unless its GPUs are stated."""
    if instance.family.startswith(("inf", "trn", "dl")) or instance.family == "p2":
        return "other"
    if instance.gpus or (instance.family and instance.has_gpu):
        return "other" if instance.arm else "gpu"
    return "arm" if instance.arm else "cpu"


def _what_images_hold(holds: Mapping[str, str], version: str) -> str:
    fitting = [image for image, held in holds.items() if f"{held}.".startswith(f"{version.removeprefix('v')}.")]
    fix = f"give {fitting[-1]!r}, which has vLLM {holds[fitting[-1]]}" if fitting else "give one of those, or image_uri"
    listed = ", ".join(f"{image!r} has {held}" for image, held in holds.items())
    return f"that must be the version of AWS's image, not of the vLLM in it ({listed}); {fix}"


@once_per_stack
def _account_at_deployment(stack_state: StackState, name: str) -> str:
    accounts = {region: {"account": row["account"]} for region, row in _read_table(name)["registries"].items()}
    id = f"SteadyserveImageAccounts{'' if name == 'tensorflow' else name.title().replace('-', '')}"
    return CfnMapping(stack_state.stack, id, mapping=accounts).find_in_map(Aws.REGION, "account")


@cache
def _read_table(name: str) -> dict[str, dict[str, Any]]:
    table: dict[str, dict[str, Any]] = json.loads((_TABLES / f"{name}.json").read_text())
    return table


@once_per_stack
def _url_suffix(stack_state: StackState) -> str:
    return Aws.URL_SUFFIX
