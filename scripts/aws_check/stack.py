"""The check's own stack: it is deployed by the CDK's command line, and deleted whatever state it is in."""

import os
import secrets
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boto3 import Session
from botocore.exceptions import BotoCoreError, ClientError

from scripts.aws_check.app import ROOT
from scripts.aws_check.report import CheckError, say
from steadyserve_cli.errors import explain
from steadyserve_cli.operate.polling import Deadline
from steadyserve_control.aws.sagemaker import is_missing
from steadyserve_control.spec.kinds import UPDATING

if TYPE_CHECKING:
    from mypy_boto3_cloudformation import CloudFormationClient
    from mypy_boto3_sagemaker import SageMakerClient

_DELETION_TIMEOUT_S = 2 * 3600
_DELETIONS = 3
_ERRORS_IN_A_ROW = 30


@dataclass
class Stack:
    """The endpoint has the stack's name. That is random, so the check cannot touch anything of the user's."""

    session: Session
    folder: Path
    poll_s: float
    name: str = field(default_factory=lambda: f"steadyserve-check-{secrets.token_hex(4)}")

    @cached_property
    def cloudformation(self) -> "CloudFormationClient":
        return self.session.client("cloudformation")

    @cached_property
    def sagemaker(self) -> "SageMakerClient":
        return self.session.client("sagemaker")

    @property
    def delete_command(self) -> str:
        return f"aws cloudformation delete-stack --stack-name {self.name} --region {self.session.region_name}"

    def synthesize(self, account: str) -> None:
        self._run("synthesis", sys.executable, "-m", "scripts.aws_check.app", self.folder, self.name, account)

    def deploy(self, version: str) -> None:
        options = ["--require-approval=never", "--method=direct", "--no-previous-parameters", "--no-notices"]
        cdk, assembly = ROOT / "node_modules" / ".bin" / "cdk", self.folder / version
        self._run("cdk deploy", cdk, "deploy", self.name, "--app", assembly, *options, "--progress=events")

    def _run(self, what: str, *command: str | Path) -> None:
        region = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), self.session.region_name)
        if status := subprocess.run(command, cwd=ROOT, env=os.environ | region, stdin=subprocess.DEVNULL).returncode:
            raise CheckError(f"{what} ended with status {status}; its output above has the reason")

    def endpoint(self) -> dict[str, Any]:
        return dict(self.sagemaker.describe_endpoint(EndpointName=self.name))

    def delete(self) -> None:
        """Wait until nothing is under way, since neither a stack nor an endpoint can be deleted in an update."""
        orders = errors = 0
        problem, last = "the time ran out", None
        for look, _ in enumerate(Deadline(_DELETION_TIMEOUT_S).attempts(self.poll_s)):
            try:
                status = self._status()
                if status is None and look:  # A deployment that was just interrupted may show only now.
                    return
                if status and status != last:
                    say(f"The stack is {(last := status)}")
                if status and not status.endswith("_IN_PROGRESS") and not self._endpoint_is_busy():
                    if orders == _DELETIONS:
                        problem = f"it is {status} after {orders} attempts, and its events have the reason"
                        break
                    self.cloudformation.delete_stack(StackName=self.name)
                    orders += 1
                errors = 0
            except (BotoCoreError, ClientError) as error:
                say(explain(error))
                if (errors := errors + 1) == _ERRORS_IN_A_ROW:
                    problem = explain(error)
                    break
        raise CheckError(f"THE STACK MAY STILL BE BILLED: {problem}. Run: {self.delete_command}")

    def _status(self) -> str | None:
        try:
            (stack,) = self.cloudformation.describe_stacks(StackName=self.name)["Stacks"]
        except ClientError as error:
            if "does not exist" in str(error):
                return None
            raise
        return stack["StackStatus"]

    def _endpoint_is_busy(self) -> bool:
        try:
            return self.endpoint()["EndpointStatus"] in UPDATING
        except ClientError as error:
            if not is_missing(error):  # The deletion may be allowed where this is not.
                say(explain(error))
            return False
