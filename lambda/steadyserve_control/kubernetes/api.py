"""The API server, as far as one namespace goes."""

import json
from typing import Any

from steadyserve_control.kubernetes.transport import HttpServer

_GROUPS = {
    "configmaps": "api/v1",
    "events": "api/v1",
    "deployments": "apis/apps/v1",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
    "scaledobjects": "apis/keda.sh/v1alpha1",
}


class Api:
    """Each ``path`` starts at the resource, as ``deployments/ranker/scale`` does."""

    def __init__(self, server: HttpServer, namespace: str) -> None:
        self._server = server
        self.namespace = namespace

    def get(self, path: str) -> Any:
        return self._server.request("GET", self._whole(path))

    def create(self, path: str, document: dict[str, Any]) -> Any:
        return self._server.request("POST", self._whole(path), json.dumps(document), "application/json")

    def patch(self, path: str, version: str, changes: dict[str, Any]) -> Any:
        """Change an object if it still has this ``resourceVersion``. If not, the status is 409."""
        body = json.dumps({"metadata": {"resourceVersion": version}, **changes})
        return self._server.request("PATCH", self._whole(path), body, "application/merge-patch+json")

    def _whole(self, path: str) -> str:
        return f"/{_GROUPS[path.partition('/')[0]]}/namespaces/{self.namespace}/{path}"
