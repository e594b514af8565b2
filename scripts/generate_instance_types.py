"""Writes the table of SageMaker instance types: botocore's lists, joined with the EC2 descriptions that moto ships."""

import gzip
import json
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

import botocore.session
from botocore.model import StringShape

TABLE = Path(__file__).parents[1] / "lambda" / "steadyserve_control" / "spec" / "instance_types.json"
USES = {
    "hosting": "ProductionVariantInstanceType",
    "training": "TrainingInstanceType",
    "processing": "ProcessingInstanceType",
    "transform": "TransformInstanceType",
}


def hardware(ec2: dict[str, Any]) -> dict[str, Any]:
    gpus = ec2.get("GpuInfo", {}).get("Gpus", [])
    return {
        "vcpus": ec2["VCpuInfo"]["DefaultVCpus"],
        "gpus": sum(gpu["Count"] for gpu in gpus),
        "memory_mib": ec2["MemoryInfo"]["SizeInMiB"],
        "arm": ec2["ProcessorInfo"]["SupportedArchitectures"] == ["arm64"],
        "local_storage": ec2["InstanceStorageSupported"],
        **({"gpu_memory_mib": gpus[0]["MemoryInfo"]["SizeInMiB"]} if gpus else {}),
    }


def render() -> str:
    api = botocore.session.get_session().get_service_model("sagemaker")
    names = {use: cast(StringShape, api.shape_for(shape)).enum for use, shape in USES.items()}
    ec2 = json.loads(gzip.decompress((files("moto") / "ec2/resources/instance_types.json.gz").read_bytes()))
    rows = []
    for name in sorted({name for listed in names.values() for name in listed}):
        row = {"uses": [use for use in USES if name in names[use]]}
        if description := ec2.get(name.removeprefix("ml.")):
            row |= hardware(description)
        rows.append(f"  {json.dumps(name)}: {json.dumps(row)}")
    return "{\n" + ",\n".join(rows) + "\n}\n"


if __name__ == "__main__":
    TABLE.write_text(render())
