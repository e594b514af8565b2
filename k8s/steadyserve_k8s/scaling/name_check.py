"""Stops a pod that KEDA's queries would not find.

A query holds the namespace and the name as text. When Kustomize changes those, it would read another environment's
pods, and nothing else would object.
"""

from cdk8s import JsonPatch

from steadyserve_control.spec.pod_queries import pod_pattern
from steadyserve_k8s.containers import SMALL_RESOURCES, container, field_variable
from steadyserve_k8s.scaling.servers import Servers

CONTAINER = "check-names"

_SCRIPT = """[[ $POD_NAMESPACE == "$1" && $POD_NAME =~ ^$2$ ]] && exit
echo "KEDA reads the pods $1/$2, but this is $POD_NAMESPACE/$POD_NAME: the manifests were moved or renamed."
echo "Render them with this namespace and name, or as a Kustomize base whose references the overlay updates."
exit 1
"""


def add_name_check(servers: Servers, namespace: str, name: str) -> None:
    if servers.deployment is None:
        return
    check = container(
        CONTAINER,
        image=servers.image,
        command=["/bin/bash", "-c", _SCRIPT, CONTAINER],
        args=[namespace, pod_pattern(name)],
        env={},
        resources=SMALL_RESOURCES,
        mounts=[],
    )
    check["env"] += [field_variable("POD_NAMESPACE", "metadata.namespace"), field_variable("POD_NAME", "metadata.name")]
    path = "/spec/template/spec/initContainers"
    others = servers.deployment.to_json()["spec"]["template"]["spec"].get("initContainers", [])
    if all(other["name"] != CONTAINER for other in others):
        servers.deployment.add_json_patch(JsonPatch.add(f"{path}/-", check) if others else JsonPatch.add(path, [check]))
