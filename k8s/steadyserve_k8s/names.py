"""The names of a chart's objects."""

import hashlib
import re

from constructs import Construct

from steadyserve_control.spec.pod_queries import MAX_WHOLE_NAME
from steadyserve_k8s import checks

CHART_LABEL = "steadyserve/chart"
"""What monitors select by. Argo CD's label tracking overwrites ``app.kubernetes.io/instance`` on each object."""

_VALID = rf"[a-z]([-a-z0-9]{{0,{MAX_WHOLE_NAME - 2}}}[a-z0-9])?"


def digest(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:8]


def kubernetes_name(given: str) -> str:
    """Return a valid name as it is, and any other tidied, with a hash that keeps ``a_b`` apart from ``a.b``."""
    if re.fullmatch(_VALID, given):
        return given
    stem = re.sub(r"[^a-z0-9]+", "-", given.lower()).strip("-")
    if not stem[:1].isalpha():
        stem = f"model-{stem}"
    suffix = f"-{digest(given)}"
    return stem[: MAX_WHOLE_NAME - len(suffix)].rstrip("-") + suffix


def chart_name(scope: Construct, id: str, name: str | None) -> str:
    """Return the name that was given, or else the one that follows from the chart's path."""
    path = f"{scope.node.path}/{checks.text('id', id)}".removeprefix("/")
    return kubernetes_name(path) if name is None else checked_name(name)


def checked_name(name: str) -> str:
    fix = f"use at most {MAX_WHOLE_NAME} of a-z, 0-9 and '-', starting with a letter and not ending in '-'"
    return checks.matching("name", name, _VALID, fix)
