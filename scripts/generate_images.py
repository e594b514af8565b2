"""Writes the tables of AWS's images from the SageMaker SDK's own data (the sagemaker-core package).

What the SDK lacks is from docs/ of aws/deep-learning-containers, as of December 2026.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

from botocore.loaders import Loader
from botocore.regions import EndpointResolver
from sagemaker.core import image_uris

FOLDER = Path(__file__).parents[1] / "constructs" / "steadyserve" / "models" / "images" / "tables"
INSTANCE_TYPES = {"cpu": "ml.c5.xlarge", "gpu": "ml.g5.xlarge", "arm": "ml.c7g.xlarge"}
NONE_YET = "9999"


@dataclass(frozen=True)
class Family:
    """Images under one key of the SDK.

    Attributes:
        oldest: The first version to list.
        patched: For each use, the oldest version that still gets patches, if AWS says.
        cuda: For tags that do not say, the CUDA version from each version on.
        cpu_key: The key under which the SDK keeps the CPU build, if that is another.
    """

    oldest: str = "0"
    builds: tuple[str, ...] = ("cpu", "gpu")
    uses: tuple[str, ...] = ("inference",)
    patched: tuple[str, ...] = ("0",)
    cuda: tuple[tuple[str, float], ...] = ()
    cpu_key: str | None = None


FAMILIES = {
    "tensorflow": Family("2.12", uses=("inference", "training"), patched=("2.20", "2.21"), cuda=(("2.20", 12.9),)),
    "pytorch": Family("2.0", patched=(NONE_YET,), cuda=(("2.2", 12.1), ("2.4", 12.4))),
    "huggingface": Family("4.28", patched=(NONE_YET,)),  # All are built on those PyTorch images.
    "xgboost": Family("1.5", builds=("cpu",), patched=("3.2",)),
    "sklearn": Family("1.0", builds=("cpu",), patched=("1.9",)),
    "huggingface-tei": Family(cpu_key="huggingface-tei-cpu"),
    "huggingface-llm": Family("3", builds=("gpu",)),
    "huggingface-vllm": Family(builds=("gpu",)),
    "vllm": Family(builds=("gpu",), patched=(NONE_YET,)),  # AWS promises none for the Ubuntu builds.
    "vllm-server": Family(builds=("gpu",), patched=("2.6",), cuda=(("1", 12.9), ("2", 13.0))),
    "sglang": Family(builds=("gpu",), patched=(NONE_YET,)),
    "sglang-server": Family(builds=("gpu",), patched=("1.4",), cuda=(("1", 13.0),)),
    "djl-lmi": Family("0.32", builds=("gpu",)),
    "sagemaker-tritonserver": Family("24", cuda=(("24", 12.3), ("25.01", 12.8), ("25.08", 13.0))),
    "ray-serve": Family(cuda=(("1", 12.9),)),
}
# TensorFlow images that the SDK lacks. Each is taken to be in the regions of the version beside it.
NOT_IN_THE_SDK = {
    ("2.19.0", "arm"): ("tensorflow-inference-arm64:2.19.0-cpu-py312-ubuntu22.04-sagemaker", "2.19.0"),
    ("2.21.0", "cpu"): ("tensorflow-inference:2.21.0-cpu-py312-amzn2023-sagemaker", "2.20.0"),
    ("2.21.0", "gpu"): ("tensorflow-inference:2.21.0-gpu-py312", "2.20.0"),
}
# The vLLM in each version of AWS's own build.
HOLDS = {
    "vllm-server": {
        "2.1": "0.24.0",
        "2.2": "0.26.0",
        "2.3": "0.27.0",
        "2.4": "0.27.1",
        "2.5": "0.30.0",
        "2.6": "0.30.0",
    }
}
FIRST_CUDA_FOR_BLACKWELL = 12.8
FIRST_TENSORFLOW_FOR_BLACKWELL = "2.21"

Accounts = dict[str, str]


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def sdk_key(name: str, build: str) -> str:
    return (FAMILIES[name].cpu_key if build == "cpu" else None) or name


def sdk_releases(name: str, use: str, build: str) -> dict[str, Any]:
    config = image_uris.config_for_framework(sdk_key(name, build))
    scope = config.get(f"{use}_graviton", {}) if build == "arm" else config.get(use, config)
    releases: dict[str, Any] = scope.get("versions", {})
    return releases


def retrieve(name: str, use: str, version: str, build: str, region: str) -> str:
    """What the SDK answers."""
    bases = [key for key in sdk_releases(name, use, build).get(version, {}) if key.startswith("pytorch")]
    details = {"base_framework_version": bases[-1]} if bases else {}
    if python_versions := _details(name, use, version, build).get("py_versions"):
        details["py_version"] = python_versions[-1]
    arguments = {"version": version, "instance_type": INSTANCE_TYPES[build], "image_scope": use, **details}
    with mock.patch.object(image_uris.utils, "_botocore_resolver", _resolver):  # It would parse a large file each time.
        return str(image_uris.retrieve(sdk_key(name, build), region, **arguments))


def _details(name: str, use: str, version: str, build: str) -> dict[str, Any]:
    """Hugging Face's versions have one more level, for the PyTorch version."""
    release: dict[str, Any] = sdk_releases(name, use, build)[version]
    return next((release[key] for key in reversed(release) if key.startswith("pytorch")), release)


def _images(name: str, use: str) -> Iterator[tuple[str, str, str, Accounts]]:
    for build in (*FAMILIES[name].builds, "arm"):
        for version in sdk_releases(name, use, build):
            if numbers(version) >= numbers(FAMILIES[name].oldest):
                image = retrieve(name, use, version, build, "us-east-1").partition("/")[2]
                yield version, build, image, _details(name, use, version, build)["registries"]
    if (name, use) == ("tensorflow", "inference"):
        for (version, build), (image, beside) in NOT_IN_THE_SDK.items():
            yield version, build, image, _details(name, use, beside, "cpu")["registries"]


def _hardware(name: str, version: str, image: str) -> dict[str, Any]:
    stated = [cuda for since, cuda in FAMILIES[name].cuda if numbers(version) >= numbers(since)]
    in_tag = re.search(r"cu(\d\d)(\d)", image)
    cuda = float(f"{in_tag[1]}.{in_tag[2]}") if in_tag else stated[-1] if stated else None
    too_old = name == "tensorflow" and numbers(version) < numbers(FIRST_TENSORFLOW_FOR_BLACKWELL)
    return {"cuda": cuda, "blackwell": (cuda or 0) >= FIRST_CUDA_FOR_BLACKWELL and not too_old}


def _is_patched(version: str, oldest: str) -> bool:
    """A version of one number is a tag that follows the newest release."""
    return numbers(version) >= numbers(oldest)[: len(numbers(version))]


@cache
def _resolver() -> EndpointResolver:
    return EndpointResolver(Loader().load_data("endpoints"))


def render(name: str) -> str:
    family = FAMILIES[name]
    found = {use: sorted(_images(name, use), key=lambda row: numbers(row[0])) for use in family.uses}
    accounts: Accounts = {}
    for *_, registries in (row for rows in found.values() for row in rows):
        for region, account in registries.items():
            if accounts.setdefault(region, account) != account:
                raise SystemExit(f"{name} has more than one registry in {region}, which the table cannot express")

    table: dict[str, dict[str, Any]] = {use: {} for use in family.uses}
    for use, oldest_patched in zip(family.uses, family.patched, strict=True):
        for version, build, image, registries in found[use]:
            release = table[use].setdefault(version, {"patched": _is_patched(version, oldest_patched), "builds": {}})
            if name in HOLDS and "." in version:
                release["holds"] = HOLDS[name][version]
            release["builds"][build] = {
                "image": image,
                **(_hardware(name, version, image) if build == "gpu" else {}),
                "absent_from": sorted(accounts.keys() - registries.keys()),
            }
    table["registries"] = {
        region: {
            "account": accounts[region],
            "suffix": _resolver().get_partition_dns_suffix(_resolver().get_partition_for_region(region)),
        }
        for region in sorted(accounts)
    }
    sections = [
        f'  "{section}": {{\n' + ",\n".join(f'    "{key}": {json.dumps(row)}' for key, row in rows.items()) + "\n  }"
        for section, rows in table.items()
    ]
    return "{\n" + ",\n".join(sections) + "\n}\n"


if __name__ == "__main__":
    for family_name in FAMILIES:
        (FOLDER / f"{family_name}.json").write_text(render(family_name))
