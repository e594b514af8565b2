"""`make aws-check` against moto. moto neither scales nor runs a schedule, so the tests do that in its place."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from tests.support.controller.deployed_lambda import DeployedController
from tests.support.environment import ROOT
from tests.support.moto.assemblies import bootstrap
from tests.support.moto.server import ACCOUNT

RIGHT_ANSWERS = ([3.5, 4.0, 5.5], [4.0, 4.5, 6.0], [4.0, 4.5, 6.0])


@pytest.fixture
def moto(emptied_moto):
    bootstrap(emptied_moto)
    return emptied_moto


class Check:
    def __init__(self, process):
        self.process, self.output = process, ""

    def read_until(self, text):
        for line in self.process.stdout:
            self.output += line
            if text in line:
                return
        raise AssertionError(f"the check ended before {text!r}:\n{self.output}")

    def finish(self):
        self.output += self.process.stdout.read()
        return self.process.wait()

    @property
    def name(self):
        return re.search(r"steadyserve-check-\w+", self.output)[0]

    def verdicts(self):
        report = self.output.rpartition("\nSteps\n")[2]
        return {
            claim: verdict for verdict, claim in re.findall(r"^  (holds|FAILS|note|not settled) +(.*)", report, re.M)
        }


@contextmanager
def started(moto, *options, answer="yes\n"):
    """Run the Makefile's own command, in a process group of its own as a terminal would."""
    recipe = re.search(r"^aws-check:.*\n\t@?\$\(BIN\)/python (.*) \$\(ARGS\)", (ROOT / "Makefile").read_text(), re.M)
    command = [sys.executable, *shlex.split(recipe[1]), "--poll=0.2", "--wait=600", "--scale-in-delay=0", *options]
    env = moto.env | {"CDK_HOME": str(moto.log.parent / "cdk"), "CDK_VALIDATION": "false"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=env, text=True, start_new_session=True, **pipes) as process:
        process.stdin.write(answer)
        process.stdin.close()
        try:
            yield Check(process)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def queue_answers(moto, *predictions):
    """moto gives each new request the next answer."""
    fields = {"ContentType": "application/json", "InvokedProductionVariant": "AllTraffic", "CustomAttributes": ""}
    results = [{"Body": json.dumps({"predictions": each}), **fields} for each in predictions]
    moto.post("static/sagemaker/endpoint-results", {"results": results})


def what_is_left(moto):
    stacks = moto.client("cloudformation").describe_stacks()["Stacks"]
    scaling = moto.client("application-autoscaling").describe_scalable_targets(ServiceNamespace="sagemaker")
    endpoints, functions = moto.client("sagemaker").list_endpoints(), moto.client("lambda").list_functions()
    return [*stacks, *scaling["ScalableTargets"], *endpoints["Endpoints"], *functions["Functions"]]


def run_the_controller(moto, name, folder):
    dimensions = [{"Name": "EndpointName", "Value": name}, {"Name": "VariantName", "Value": "AllTraffic"}]
    times = [datetime.fromtimestamp(time.time() - 60 * ago, UTC) for ago in range(6)]
    data = [
        {"MetricName": metric, "Dimensions": dimensions, "Timestamp": moment, "Value": value}
        for metric, value in (("ModelLatency", 6e6), ("Invocations", 240))
        for moment in times
    ]
    moto.client("cloudwatch").put_metric_data(Namespace="AWS/SageMaker", MetricData=data)
    template = moto.client("cloudformation").get_template(StackName=name)["TemplateBody"]
    return DeployedController(moto, template, folder).tick()


def test_a_whole_run(moto, tmp_path):
    queue_answers(moto, *RIGHT_ANSWERS)
    with started(moto) as check:
        check.read_until("Checking: Target tracking")
        moto.client("sagemaker").update_endpoint_weights_and_capacities(
            EndpointName=check.name,
            DesiredWeightsAndCapacities=[{"VariantName": "AllTraffic", "DesiredInstanceCount": 2}],
        )
        check.read_until("Waiting for the controller")
        assert run_the_controller(moto, check.name, tmp_path)[0]["outcome"] == "resized"
        status = check.finish()
    verdicts = check.verdicts()
    assert list(verdicts.values())[:7] == ["holds"] * 7, check.output
    assert verdicts["An update keeps the live instance count"] == "holds"
    assert verdicts["An idle variant publishes zeros"] == "not settled"
    assert verdicts["CloudFormation tags an endpoint with its stack's name"] == "note"  # moto does not.
    assert status == 0, check.output
    assert what_is_left(moto) == []


def test_a_step_that_fails_ends_the_run_and_the_stack(moto):
    queue_answers(moto, *RIGHT_ANSWERS)
    with started(moto, "--yes", "--wait=1", answer="") as check:
        assert check.finish() == 1
    assert "for tracking to add an instance; the endpoint is InService with 1 of 1" in check.output
    assert list(check.verdicts().values())[:7] == ["holds", "holds", "FAILS", *["not settled"] * 3, "holds"]
    assert what_is_left(moto) == []


def test_ctrl_c_during_a_deployment_deletes_the_stack_even_when_it_is_pressed_again(moto):
    queue_answers(moto, *RIGHT_ANSWERS)
    with started(moto) as check:
        check.read_until("Checking: The default app deploys")
        while not what_is_left(moto):
            assert check.process.poll() is None
            time.sleep(0.05)
        os.killpg(check.process.pid, signal.SIGINT)
        check.read_until("Deleting the stack")
        os.killpg(check.process.pid, signal.SIGINT)
        assert check.finish() == 1
    assert "interrupted" in check.output
    assert check.verdicts()["The stack is deleted"] == "holds"
    assert what_is_left(moto) == []


@pytest.mark.parametrize("answer", ["y\n", "\n", ""], ids=["a letter", "return", "no input"])
def test_it_states_the_cost_and_deploys_nothing_without_a_yes(moto, answer):
    with started(moto, answer=answer) as check:
        assert check.finish() == 1
    assert f"to account {ACCOUNT} in us-east-1" in check.output
    assert re.search(r"at most \$\d\.\d\d an hour", check.output)[0] in (ROOT / "docs" / "aws-check.md").read_text()
    assert "Checking" not in check.output
    assert what_is_left(moto) == []


def test_an_account_that_is_not_bootstrapped_gets_the_command(moto):
    moto.reset()
    with started(moto) as check:
        assert check.finish() == 1
    assert f"npx cdk bootstrap aws://{ACCOUNT}/us-east-1" in check.output
