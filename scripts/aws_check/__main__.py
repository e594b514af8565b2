"""States the cost, asks, runs the steps, deletes the stack whatever happened, and prints the report."""

import signal
import sys
import tempfile
from pathlib import Path
from types import FrameType

import click
from boto3 import Session
from botocore.exceptions import ClientError

from scripts.aws_check.app import INSTANCE_TYPE, MAX_CAPACITY
from scripts.aws_check.report import NOT_REACHED, CheckError, Finding, Verdict, say, section, show
from scripts.aws_check.stack import Stack
from scripts.aws_check.steps import Steps
from steadyserve_cli.aws_options import one_line_errors, open_session
from steadyserve_cli.errors import explain
from steadyserve_control.spec.log_groups import endpoint_log_group

HOURLY_USD = 0.102
_PEAK = 2 * MAX_CAPACITY  # An update starts a second fleet.
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_DELETED = "The stack is deleted"


@click.command()
@click.option("--yes", is_flag=True, help="Do not ask before spending.")
@click.option("--wait", type=click.IntRange(0), default=1800, help="Seconds that each wait for a resize may take.")
@click.option("--scale-in-delay", type=click.IntRange(0), default=420, help="The controller's delay, in seconds.")
@click.option("--poll", type=click.FloatRange(0.1, 60), default=10.0, help="Seconds between two looks.")
def main(yes: bool, wait: int, scale_in_delay: int, poll: float) -> None:
    """Run the default app through its life in your AWS account. This costs money."""
    with tempfile.TemporaryDirectory() as folder:
        with one_line_errors():
            stack = Stack(open_session(None, None), Path(folder), poll)
            account = _account_of(stack.session)
        show(_terms(stack, account))
        if not yes and click.prompt("Type yes to go on", default="no", show_default=False).strip().lower() != "yes":
            raise click.ClickException("nothing was deployed")
        try:
            stack.synthesize(account)
        except CheckError as error:
            raise click.ClickException(f"{error}; nothing was deployed") from error
        steps = Steps(stack, wait_s=wait, scale_in_delay_s=scale_in_delay)
        results = run(stack, steps)
    show("\n" + section("Steps", results.items()))
    findings = {claim.value: claim.weigh(finding) for claim, finding in steps.findings.items()}
    show("\n" + section("Assumptions", findings.items()))
    show(
        "\nThe check leaves its files in the CDK's bootstrap bucket, and SageMaker leaves the log group "
        f"{endpoint_log_group(stack.name)}."
    )
    if any(result.verdict is not Verdict.HOLDS for result in results.values()):
        sys.exit(1)
    if any(finding.verdict is Verdict.FAILS for finding in findings.values()):
        sys.exit(3)  # click has 2 for a bad option.


def _account_of(session: Session) -> str:
    if not session.region_name:
        raise ValueError("no AWS region is set; set AWS_REGION")
    account: str = session.client("sts").get_caller_identity()["Account"]
    try:
        session.client("ssm").get_parameter(Name="/cdk-bootstrap/hnb659fds/version")
    except ClientError as error:
        if error.response["Error"]["Code"] != "ParameterNotFound":
            raise
        target = f"aws://{account}/{session.region_name}"
        raise ValueError(f"the CDK is not bootstrapped here; run `npx cdk bootstrap {target}` first") from error
    return account


def _terms(stack: Stack, account: str) -> str:
    return f"""\
This deploys the stack {stack.name} to account {account} in {stack.session.region_name}, and deletes it
at the end, also after a failure or Ctrl-C.

It runs up to {_PEAK} {INSTANCE_TYPE} instances at once, and needs that much endpoint quota.
At about ${HOURLY_USD} an hour for each in us-east-1, that is at most ${_PEAK * HOURLY_USD:.2f} an hour,
and some cents for the other services. Expect one to two hours.

If this machine or its credentials do not last that long, the stack stays and is billed until you run:
  {stack.delete_command}
"""


def run(stack: Stack, steps: Steps) -> dict[str, Finding]:
    """Take the steps until one fails, and then delete the stack."""
    results = dict.fromkeys([*steps.in_order(), _DELETED], NOT_REACHED)
    deleting = False

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal deleting
        if not deleting:
            deleting = True
            raise KeyboardInterrupt

    for number in _STOPS:
        signal.signal(number, stop)
    claim = next(iter(results))
    try:
        try:
            for claim, step in steps.in_order().items():
                say(f"Checking: {claim}")
                results[claim] = Finding(Verdict.HOLDS, step())
        finally:
            deleting = True
    except KeyboardInterrupt:
        results[claim] = Finding(Verdict.OPEN, "interrupted")
    except Exception as error:  # Whatever it is, the stack must go.
        results[claim] = Finding(Verdict.FAILS, explain(error) or repr(error))
    steps.traffic.stop()
    say("Deleting the stack. Ctrl-C has no effect from here on.")
    try:
        stack.delete()
        results[_DELETED] = Finding(Verdict.HOLDS, "CloudFormation no longer has it")
    except CheckError as error:
        results[_DELETED] = Finding(Verdict.FAILS, str(error))
    return results


if __name__ == "__main__":
    main(prog_name="make aws-check")
