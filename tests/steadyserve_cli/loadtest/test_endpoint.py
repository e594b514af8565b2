"""The command against a SageMaker endpoint: the loopback server plays its runtime, its API and the price list."""

import json
import re
from pathlib import Path

import boto3
import pytest
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.environment import ROOT
from tests.support.price_list import price_answer
from tests.support.queueing_server import event

MANUAL = ROOT / "docs" / "loadtest.md"


class SageMaker:
    def __init__(self, server):
        self.server, self.invoked, self.denied = server, lambda: None, False
        self.live = {"VariantName": "AllTraffic", "CurrentInstanceCount": 2, "DesiredInstanceCount": 2}
        self.configured = {"VariantName": "AllTraffic", "ModelName": "ranker", "InstanceType": "ml.c5.xlarge"}
        self.endpoint = {
            "EndpointName": "ranker",
            "EndpointArn": "arn:aws:sagemaker:us-east-1:123456789012:endpoint/ranker",
            "EndpointStatus": "InService",
            "EndpointConfigName": "first",
            "CreationTime": 0,
            "LastModifiedTime": 0,
            "ProductionVariants": [self.live],
        }

    @property
    def invocations(self):
        return [seen for seen in self.server.seen if seen.path != "/"]

    def __call__(self, seen):
        if seen.path != "/":
            return self.invoked()
        if self.denied:
            return web.json_response({"__type": "AccessDeniedException", "message": "not you"}, status=400)
        answers = {
            "DescribeEndpoint": lambda: self.endpoint,
            "DescribeEndpointConfig": lambda: {"ProductionVariants": [self.configured]},
            "ListInferenceComponents": lambda: {"InferenceComponents": [{"InferenceComponentName": "chat"}]},
            "DescribeInferenceComponent": lambda: {
                "InferenceComponentName": "chat",
                "RuntimeConfig": {"CurrentCopyCount": 4, "DesiredCopyCount": 4},
            },
            "GetProducts": lambda: price_answer({("us-east-1", "ml.c5.xlarge"): 0.204}, json.loads(seen.body)),
        }
        return web.json_response(answers[seen.headers["X-Amz-Target"].partition(".")[2]]())


@pytest.fixture
def aws(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    server.intercept = SageMaker(server)
    return server.intercept


def test_the_fleet_and_the_price_are_looked_up(run, aws):
    test = json.loads(run("ranker [1] --yes --json").stdout)
    assert (test["subject"]["instance_type"], test["subject"]["price"], test["per_minute"]) == (
        "ml.c5.xlarge",
        0.204,
        40 * 60 / 2,
    )
    assert test["cost_per_million"] == pytest.approx(0.204 / 60 / test["per_minute_at_random"] * 1e6)
    assert list(test["python"]) == ["sagemaker"]


def test_a_request_is_the_one_that_boto3_sends_and_its_signature_covers_what_arrived(run, aws):
    run("ranker [1] --yes --start-rate 40 --accept text/csv --custom-attributes a=b --target-model a.tar.gz")
    boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName="ranker",
        Body=b"[1]",
        ContentType="application/json",
        Accept="text/csv",
        CustomAttributes="a=b",
        TargetModel="a.tar.gz",
        TargetVariant="AllTraffic",
    )
    ours, theirs = aws.invocations[-2:]

    def meaning(seen):
        incidental = ("authorization", "x-amz-date", "user-agent", "amz-sdk", "accept-encoding")
        headers = {name.lower(): value for name, value in seen.headers.items()}
        return seen.path, seen.body, {name: headers[name] for name in headers if not name.startswith(incidental)}

    assert meaning(ours) == meaning(theirs)
    scope, signed, signature = (part.partition("=")[2] for part in ours.headers["Authorization"].split(", "))
    assert scope.endswith("/us-east-1/sagemaker/aws4_request")
    headers = {name: value for name, value in ours.headers.items() if name.lower() in signed.split(";")}
    arrived = AWSRequest("POST", aws.server.url + ours.path, headers, ours.body)
    arrived.context["timestamp"] = ours.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("testing", "testing"), "sagemaker", "us-east-1")
    assert signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived) == signature


def test_a_component_streams(run, aws):
    del aws.configured["ModelName"]
    aws.server.chunks = 3
    test = json.loads(run("ranker [1] --yes --json --stream").stdout)
    assert (test["per_minute"], test["subject"]["price"], test["goal"]["first_chunk"]) == (40 * 60 / 4, None, True)
    assert {(seen.path, seen.headers["X-Amzn-SageMaker-Inference-Component"]) for seen in aws.invocations} == {
        ("/endpoints/ranker/invocations-response-stream", "chat")
    }


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (event(b"word") + event(b'{"Message": "out of memory"}', "exception", "ModelStreamError"), "out of memory"),
        (event(b'data: {"text": "a"}\n\ndata: {"err') + event(b'or": "no GPU"}\n\n'), "no GPU"),
        (event(b'{"token": {"text": "a"}}\n'), "cut short"),
        (event(b"word") + event(b"word")[:-3], "cut short"),
        (event(b": ping\n\n"), "no content"),
    ],
)
def test_a_stream_that_goes_wrong_is_a_failure(run, aws, body, message):
    aws.invoked = lambda: web.Response(body=body)
    assert message in run("ranker [1] --yes --stream", exits=1).stderr


@pytest.mark.parametrize(("original", "verdict"), [(503, "broke"), (0, "broke"), (500, "errors")])
def test_a_model_error_is_read_by_the_containers_own_status(run, aws, original, verdict):
    error = {"Message": "Received server error", "OriginalStatusCode": original}
    failure = {"status": 424, "headers": {"x-amzn-ErrorType": "ModelError:http://internal"}}
    aws.invoked = lambda: web.json_response(error, **failure) if len(aws.invocations) > 10 else None
    outcome = run("ranker [1] --yes --json --latency 3s", exits=1)
    assert json.loads(outcome.stdout)["steps"][1]["verdict"] == verdict
    assert "ModelError Received server error" in outcome.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda aws: aws.live.update(DesiredInstanceCount=3), "then 2 of 3 replicas ready"),
        (lambda aws: aws.endpoint.update(EndpointConfigName="second"), "its replicas were replaced"),
    ],
)
def test_a_change_of_the_fleet_stops_it(run, aws, change, message):
    aws.invoked = lambda: change(aws) if len(aws.invocations) > 10 else None
    outcome = run("ranker [1] --yes --json", exits=1)
    assert message in outcome.stderr
    assert json.loads(outcome.stdout)["per_minute"] == 20 * 60 / 2


def test_the_right_to_invoke_is_enough(run, aws):
    aws.denied = True
    assert "or pass --replicas" in run("ranker [1] --yes", exits=1).stderr
    assert json.loads(run("ranker [1] --yes --json --replicas 4").stdout)["per_minute"] == 600


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda aws: aws.endpoint.update(EndpointStatus="Updating"), "", "is Updating"),
        (lambda aws: aws.endpoint.update(AsyncInferenceConfig={"OutputConfig": {}}), "", "the kind 'async'"),
        (lambda aws: aws.live.update(CurrentServerlessConfig={}), "", "the kind 'serverless'"),
        (lambda aws: aws.live.update(DesiredInstanceCount=5), "", "2 of 5 replicas ready"),
        (lambda aws: aws.endpoint["ProductionVariants"].append({"VariantName": "B"}), "", "--variant B"),
        (lambda aws: None, "--replicas 3", "--replicas is 3, but ranker has 2"),
    ],
)
def test_what_cannot_be_measured_gets_no_load(run, aws, change, options, message):
    change(aws)
    assert message in run(f"ranker [1] --yes {options}", exits=1).stderr
    assert aws.invocations == []


@pytest.mark.parametrize("line", re.findall(r"^steadyserve loadtest (.*)", MANUAL.read_text(), re.M))
def test_the_manuals_examples(run, aws, line):
    Path("requests.jsonl").write_text("[1]\n[2]\n")
    aws.server.chunks = 2
    line = re.sub(r"http://localhost:\d+", aws.server.url, line)
    assert "One replica carries at least" in run(f"{line} --latency 20s --start-rate 40", input="y\n").stdout
