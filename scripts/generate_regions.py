"""Writes the regions that lack each of SageMaker's resources, from the CloudFormation schemas that cfn-lint ships."""

import json
from pathlib import Path

from cfnlint.helpers import REGIONS
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

TABLE = Path(__file__).parents[1] / "constructs" / "steadyserve" / "models" / "regions.json"
RESOURCES = ("Model", "InferenceComponent")  # Endpoints and their configurations are wherever models are.


def regions_without(resource: str) -> list[str]:
    name = f"AWS::SageMaker::{resource}"
    return sorted(region for region in REGIONS if name not in PROVIDER_SCHEMA_MANAGER.get_resource_types(region))


def render() -> str:
    return json.dumps({resource: regions_without(resource) for resource in RESOURCES}, indent=2) + "\n"


if __name__ == "__main__":
    TABLE.write_text(render())
