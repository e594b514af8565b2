"""Where CloudFormation lacks one of SageMaker's resources. `scripts/generate_regions.py` writes the table."""

import json
from functools import cache
from pathlib import Path

from constructs import Construct

from steadyserve.checks import warn
from steadyserve.synthesis import StackState


def warn_if_absent(scope: Construct, resource: str) -> None:
    """`resource` is the last part of its type. AWS adds regions over time, so this is never an error."""
    if (region := StackState.of(scope).region) in _regions_without()[resource]:
        warn(
            scope,
            "notInRegion",
            f"CloudFormation had no AWS::SageMaker::{resource} in {region} when this release was made, so the "
            "deployment will likely fail. Choose another region, or acknowledge this warning if it has come since.",
        )


@cache
def _regions_without() -> dict[str, list[str]]:
    table: dict[str, list[str]] = json.loads(Path(__file__).with_suffix(".json").read_text())
    return table
