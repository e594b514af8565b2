"""Finds what Application Auto Scaling holds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from steadyserve_control.spec.kinds import NAMESPACE, canonical

if TYPE_CHECKING:
    from mypy_boto3_application_autoscaling import ApplicationAutoScalingClient


def scalable_targets(autoscaling: ApplicationAutoScalingClient) -> list[dict[str, Any]]:
    """Return all of SageMaker's targets. Asking by id would miss one that was registered in another case."""
    service: Any = NAMESPACE
    pages = autoscaling.get_paginator("describe_scalable_targets").paginate(ServiceNamespace=service)
    return [dict(target) for page in pages for target in page.get("ScalableTargets", [])]


def targets_of(targets: Iterable[dict[str, Any]], resource_id: str) -> list[dict[str, Any]]:
    """Return the targets of one variant or component, one with the very same spelling first."""
    wanted = canonical(resource_id)
    matching = [target for target in targets if canonical(target["ResourceId"]) == wanted]
    return sorted(matching, key=lambda target: target["ResourceId"] != resource_id)
