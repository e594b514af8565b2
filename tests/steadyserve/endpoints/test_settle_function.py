"""The wait between the registrations of two variants."""

from datetime import UTC, datetime

import boto3
import pytest
from botocore.stub import Stubber

from steadyserve.endpoints.runtime import settle

FIXED = {
    **dict.fromkeys(("EndpointName", "EndpointArn"), "arn:aws:sagemaker:::endpoint/ranker"),
    **dict.fromkeys(("CreationTime", "LastModifiedTime"), datetime(2030, 1, 1, tzinfo=UTC)),
}


@pytest.mark.parametrize(
    "looks",
    [
        pytest.param([("InService", 5)], id="it is above its minimum already"),
        pytest.param([("InService", 1), ("Updating", 1), ("Updating", 3), ("InService", 3)], id="a resize starts late"),
        pytest.param([("Updating", 1)] * 52, id="the time runs out, and the deployment goes on"),
    ],
)
def test_it_waits_for_the_count_and_the_status(monkeypatch, looks):
    stub, pauses = Stubber(boto3.client("sagemaker")), []
    monkeypatch.setattr(settle.boto3, "client", lambda _: stub.client)
    monkeypatch.setattr(settle.time, "sleep", pauses.append)
    for status, count in looks:
        variants = [
            {"VariantName": "B", "CurrentInstanceCount": 9},
            {"VariantName": "A", "CurrentInstanceCount": count},
        ]
        stub.add_response("describe_endpoint", FIXED | {"EndpointStatus": status, "ProductionVariants": variants})
    with stub:
        assert settle._wait({"EndpointName": "ranker", "VariantName": "A", "Minimum": "3"}).id == "A"
    stub.assert_no_pending_responses()
    assert sum(pauses) < 14 * 60
