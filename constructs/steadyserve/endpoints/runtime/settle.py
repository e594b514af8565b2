"""The custom resource that waits until a variant has reached its minimum, and its endpoint takes changes again."""

import time

import boto3

from steadyserve.models.runtime.custom_resource import Event, Resource, answer

_PAUSE_S = 15
_LOOKS = 52  # They fit in Lambda's 15 minutes, beside the answer.


def handler(event: Event, context: object) -> None:
    answer(event, put=_wait)


def _wait(properties: Event) -> Resource:
    """If the time runs out, the deployment goes on: the next registration says for itself whether it is refused."""
    sagemaker, name = boto3.client("sagemaker"), properties["VariantName"]
    for _ in range(_LOOKS):
        endpoint = sagemaker.describe_endpoint(EndpointName=properties["EndpointName"])
        variants = [*endpoint.get("ProductionVariants", []), *endpoint.get("ShadowProductionVariants", [])]
        count = sum(each.get("CurrentInstanceCount", 0) for each in variants if each["VariantName"] == name)
        # The resize begins some time after the registration, so the status alone would say yes too early.
        if endpoint["EndpointStatus"] == "InService" and count >= float(properties["Minimum"]):
            break
        time.sleep(_PAUSE_S)
    return Resource(name)
