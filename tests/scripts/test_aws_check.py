"""What moto cannot show of `make aws-check`: each verdict, and a deletion that meets trouble."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import Stubber
from click.testing import CliRunner

from scripts.aws_check import __main__ as command
from scripts.aws_check import steps
from scripts.aws_check.assumptions import Assumption, Probes, attempt
from scripts.aws_check.report import CheckError, Finding, Verdict
from scripts.aws_check.stack import Stack
from steadyserve_cli.operate import Prediction
from steadyserve_control.spec.names import WorkloadKey
from tests.support.environment import ROOT

HOLDS, FAILS, OPEN = Verdict.HOLDS, Verdict.FAILS, Verdict.OPEN
START = 1_800_000_000
THEN = datetime.fromtimestamp(START, UTC)


class StubbedSession:
    region_name = "us-east-1"

    def __init__(self):
        self.stubs, self.now = {}, START

    def client(self, service, config=None):
        return self.stub(service).client

    def stub(self, service):
        if service not in self.stubs:
            self.stubs[service] = Stubber(boto3.client(service))
            self.stubs[service].activate()
        return self.stubs[service]

    def metric(self, values):
        """Answer the next read with these values, by minutes after the start."""
        times = [datetime.fromtimestamp(START + 60 * minute, UTC) for minute in values]
        result = {"Id": "m0", "StatusCode": "Complete", "Timestamps": times, "Values": list(values.values())}
        self.stub("cloudwatch").add_response("get_metric_data", {"MetricDataResults": [result]})


@pytest.fixture
def aws():
    yield (session := StubbedSession())
    for stub in session.stubs.values():
        stub.assert_no_pending_responses()


@pytest.fixture
def probes(aws):
    return Probes(aws, WorkloadKey("check", "variant", "AllTraffic"), lambda: aws.now)


def test_the_manual_lists_each_assumption_with_its_verdict_if_it_is_wrong():
    table = (ROOT / "docs" / "aws-check.md").read_text().partition("| Assumption |")[2]
    listed = re.findall(r"^\| (\w.*?) \| `(\w+)` \|", table, re.MULTILINE)
    assert dict(listed) == {each.value: each.weigh(Finding(FAILS, "")).verdict for each in Assumption}


@pytest.mark.parametrize(
    ("wrong", "verdict", "status"),
    [(Assumption.STACK_TAG, "note", 0), (Assumption.IDLE_ZEROS, "note", 0), (Assumption.RETENTION, "FAILS", 3)],
)
def test_only_an_assumption_that_we_need_fails_the_run(aws, monkeypatch, wrong, verdict, status):
    def run(stack, steps):
        steps.findings = {each: Finding.of(each is not wrong, "seen") for each in Assumption}
        return {"a step": Finding(HOLDS, "")}

    monkeypatch.setattr(command, "run", run)
    monkeypatch.setattr(command, "open_session", lambda *_: aws)
    monkeypatch.setattr(command, "_account_of", lambda _: "123456789012")
    monkeypatch.setattr(Stack, "synthesize", lambda *_: None)
    result = CliRunner().invoke(command.main, ["--yes"])
    assert re.findall(r"^  (note|FAILS) +(.*)", result.output, re.MULTILINE) == [(verdict, wrong.value)]
    assert result.exit_code == status


@pytest.mark.parametrize(("minutes_in", "verdict"), [(15, HOLDS), (10, FAILS)])
def test_tracking_is_judged_by_its_alarms(aws, probes, minutes_in, verdict):
    policy = {
        **dict.fromkeys(("PolicyARN", "PolicyName", "ResourceId"), "x"),
        "ServiceNamespace": "sagemaker",
        "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
        "PolicyType": "TargetTrackingScaling",
        "CreationTime": THEN,
        "Alarms": [{"AlarmName": name, "AlarmARN": name} for name in ("high", "low")],
    }
    alarms = [
        {"ComparisonOperator": "GreaterThanThreshold", "Period": 60, "EvaluationPeriods": 3},
        {"ComparisonOperator": "LessThanThreshold", "Period": 60, "EvaluationPeriods": minutes_in},
    ]
    aws.stub("application-autoscaling").add_response("describe_scaling_policies", {"ScalingPolicies": [policy]})
    aws.stub("cloudwatch").add_response("describe_alarms", {"MetricAlarms": alarms}, {"AlarmNames": ["high", "low"]})
    assert probes.tracking_waits() == (verdict, f"its alarms scale in after {minutes_in} minutes, out after 3 minutes")


@pytest.mark.parametrize(
    ("code", "message", "verdict"),
    [
        ("ValidationException", 'Cannot update in-progress endpoint "check".', HOLDS),
        ("ValidationException", "The endpoint is busy.", FAILS),
        ("AccessDeniedException", "Not authorized.", OPEN),
    ],
)
def test_the_busy_error_is_judged_by_the_controllers_own_adapter(aws, probes, code, message, verdict):
    aws.stub("sagemaker").add_client_error("update_endpoint_weights_and_capacities", code, message)
    assert attempt(lambda: probes.busy(2)).verdict is verdict


def test_a_stack_is_found_from_its_target(aws, probes):
    resource = {"LogicalResourceId": "T", "ResourceType": "T", "Timestamp": THEN, "ResourceStatus": "CREATE_COMPLETE"}
    asked = {"PhysicalResourceId": "endpoint/check/variant/AllTraffic|sagemaker:variant:DesiredInstanceCount|sagemaker"}
    found = {"StackResources": [{**resource, "StackName": "check"}]}
    aws.stub("cloudformation").add_response("describe_stack_resources", found, asked)
    aws.stub("cloudformation").add_client_error("describe_stack_resources", "ValidationError", "does not exist")
    assert [probes.target_stack().verdict, probes.target_stack().verdict] == [HOLDS, FAILS]


@pytest.mark.parametrize(
    ("looks", "verdict"),
    [
        pytest.param({70: 100, 110: 240, 250: 240}, HOLDS, id="complete between 10 and 50 s after"),
        pytest.param({70: 100, 130: 200, 140: 240}, FAILS, id="still incomplete 70 s after"),
        pytest.param({70: None, 150: None, 160: 240}, FAILS, id="still absent 90 s after"),
        pytest.param({70: 100, 110: 240}, OPEN, id="it may yet change"),
    ],
)
def test_the_delay_of_the_first_minutes_metric(aws, probes, looks, verdict):
    for second, count in looks.items():
        aws.now = START + second
        aws.metric({} if count is None else {0: count})
        probes.watch_metrics(START)
    assert probes.metric_delay().verdict is verdict


@pytest.mark.parametrize("probe", [Probes.concurrency, Probes.percent_rank])
@pytest.mark.parametrize(
    ("answers", "verdict"), [([{0: 240}, {0: 1}], HOLDS), ([{0: 240}, {}], FAILS), ([{0: 0}], OPEN)]
)
def test_a_metric_is_missed_only_where_there_were_requests(aws, probes, probe, answers, verdict):
    aws.now += 600
    for values in answers:
        aws.metric(values)
    assert probe(probes, START).verdict is verdict


@pytest.mark.parametrize(("values", "verdict"), [({2: 0, 3: 0}, HOLDS), ({}, FAILS)])
def test_idle_minutes(aws, probes, values, verdict):
    aws.now += 420
    aws.metric(values)
    assert probes.idle_zeros(START).verdict is verdict


@pytest.mark.parametrize("body", [b'{"predictions": [3.5, 4.0, 5.6]}', b'{"predictions": [3.5]}', b"[]", b"<html>"])
def test_a_wrong_prediction_fails_its_step(aws, tmp_path, monkeypatch, body):
    monkeypatch.setattr(steps, "operate", SimpleNamespace(invoke=lambda *_, **__: Prediction(body)))
    predict = steps.Steps(Stack(aws, tmp_path, 0), wait_s=0, scale_in_delay_s=0).in_order()["The endpoint predicts"]
    with pytest.raises(CheckError, match=r"should give the predictions \[3.5, 4.0, 5.5\]"):
        predict()


def script(aws, *events):
    """Each event is the stack's status, "endpoint <status>", or what the next call must be or meet."""
    stacks, sagemaker = aws.stub("cloudformation"), aws.stub("sagemaker")
    for event in events:
        if event == "delete":
            stacks.add_response("delete_stack", {}, {"StackName": "check"})
        elif event == "gone":
            stacks.add_client_error("describe_stacks", "ValidationError", "Stack with id check does not exist")
        elif event in ("Throttling", "ExpiredToken"):
            stacks.add_client_error("describe_stacks", event)
        elif event.startswith("endpoint "):
            names = dict.fromkeys(("EndpointName", "EndpointArn"), "arn:aws:sagemaker:::endpoint/check")
            times = dict.fromkeys(("CreationTime", "LastModifiedTime"), THEN)
            sagemaker.add_response("describe_endpoint", {**names, **times, "EndpointStatus": event.split()[1]})
        else:
            stack = {"StackName": "check", "CreationTime": THEN, "StackStatus": event}
            stacks.add_response("describe_stacks", {"Stacks": [stack]})


DELETION = ("endpoint InService", "delete", "DELETE_IN_PROGRESS")


@pytest.mark.parametrize(
    "events",
    [
        pytest.param(["UPDATE_IN_PROGRESS", "UPDATE_COMPLETE", *DELETION], id="the stack is updating"),
        pytest.param(["CREATE_COMPLETE", "endpoint Updating", "CREATE_COMPLETE", *DELETION], id="it is resizing"),
        pytest.param(["gone", "CREATE_IN_PROGRESS", "ROLLBACK_COMPLETE", *DELETION], id="the stack shows late"),
        pytest.param(["Throttling", "CREATE_COMPLETE", *DELETION, "DELETE_FAILED", *DELETION], id="a second try"),
        pytest.param(["gone"], id="nothing was created"),
    ],
)
def test_the_deletion_waits_and_tries_again(aws, tmp_path, events):
    script(aws, *events, "gone")
    Stack(aws, tmp_path, 0, "check").delete()
    aws.stub("cloudformation").assert_no_pending_responses()  # Each call came, and in this order.


@pytest.mark.parametrize(
    "events", [["ExpiredToken"] * 30, [*("DELETE_FAILED", *DELETION) * 3, "DELETE_FAILED", "endpoint InService"]]
)
def test_a_deletion_that_fails_gives_the_command(aws, tmp_path, events):
    script(aws, *events)
    with pytest.raises(CheckError, match=r"MAY STILL BE BILLED.*delete-stack --stack-name check --region us-east-1"):
        Stack(aws, tmp_path, 0, "check").delete()
