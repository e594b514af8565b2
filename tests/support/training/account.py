"""An AWS account in this process: moto, with our functions run for real and held to their roles' policies."""

import importlib
import io
import json
import time
import uuid
from contextlib import contextmanager
from threading import Lock, current_thread, main_thread
from types import SimpleNamespace
from unittest import mock

import boto3
import pytest
from botocore.client import BaseClient
from moto import mock_aws

from steadyserve.training.runtime import steps
from tests.support.checkers.iam import allows
from tests.support.training import interpreter
from tests.support.training.deployment import ACCOUNT, REGION, Deployment
from tests.support.training.sagemaker import FakeSageMaker

_S3_ACTIONS = {
    "HeadObject": "GetObject",
    "ListObjectsV2": "ListBucket",
    **dict.fromkeys(["CopyObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"], "PutObject"),
}
_real_call = BaseClient._make_api_call


class Account:
    """`denied` gathers the calls that a role's policy would not have allowed."""

    def __init__(self):
        self.sagemaker = FakeSageMaker()
        self.denied = []
        self._s3_lock = Lock()
        self.deployment = self.machines = self._role = self._bystander = None

    def deploy(self, stack, values=None):
        self.deployment = Deployment(stack, values)
        self.machines = self.deployment.create()
        return self

    def machine(self, name="StateMachine"):
        (arn,) = [arn for logical_id, arn in self.machines.items() if name in logical_id]
        return arn

    def start(self, run_input=None, machine="StateMachine", name=None):
        return boto3.client("stepfunctions").start_execution(
            stateMachineArn=self.machine(machine), name=name or str(uuid.uuid4()), input=json.dumps(run_input or {})
        )["executionArn"]

    def finish(self, arn):
        client = boto3.client("stepfunctions")
        for attempt in range(1500):
            if (execution := client.describe_execution(executionArn=arn))["status"] != "RUNNING":
                return execution
            time.sleep(min(0.02 * attempt, 0.5))
        raise AssertionError("the execution did not end")

    def run(self, *endings, run_input=None, name=None):
        """Run the pipeline to its end, with jobs that end in these ways, and return the execution."""
        self.sagemaker.endings = list(endings)
        self.sagemaker.requests = []
        return self.finish(self.start(run_input, name=name))

    @property
    def address(self):
        found = boto3.client("ssm").get_parameters_by_path(Path="/steadyserve/models")["Parameters"]
        return found[0]["Value"] if found else None

    def invoke(self, arn, event):
        function = self.deployment.function(arn)
        module, _, name = function["Handler"].rpartition(".")
        variables = function.get("Environment", {}).get("Variables", {})
        # Not in os.environ, which the test's own thread reads meanwhile. No other function has variables to read.
        with self._acting_as(function["Role"]), mock.patch.object(steps, "os", SimpleNamespace(environ=variables)):
            return getattr(importlib.import_module(module), name)(event, None)

    def send(self, request_type, properties, **fields):
        """Send a custom resource's function what CloudFormation would, and return its answer."""
        event = {"StackId": "s", "RequestId": "r", "LogicalResourceId": "l", "ResponseURL": "http://127.0.0.1/answer"}
        event |= {"RequestType": request_type, "ResourceProperties": properties, **fields}
        with mock.patch("urllib.request.urlopen") as urlopen:
            self.invoke(properties["ServiceToken"], event)
        return json.loads(urlopen.call_args.args[0].data)

    def api_call(self, client, operation, parameters):
        service = client.meta.service_model.service_name
        # A function may start threads of its own, and the test goes on calling while an execution runs one.
        if self._role and service != "stepfunctions" and current_thread() is not self._bystander:
            self._authorize(self._role, service, operation, parameters)
        if service == "sagemaker":
            return self.sagemaker.describe(operation, parameters)
        if service == "s3":
            with self._s3_lock:  # moto closes an object that one thread replaces while another still reads it.
                return _real_call(client, operation, parameters)
        if service != "lambda":
            return _real_call(client, operation, parameters)
        try:
            result, failure = self.invoke(parameters["FunctionName"], json.loads(parameters["Payload"])), {}
        except Exception as error:
            result = {"errorType": type(error).__name__, "errorMessage": str(error)}
            failure = {"FunctionError": "Unhandled"}
        return {"StatusCode": 200, "Payload": io.BytesIO(json.dumps(result, allow_nan=False).encode()), **failure}

    def run_job(self, operation, request):
        (role,) = [
            machine["RoleArn"]
            for machine in self.deployment.properties("StepFunctions::StateMachine")
            if "Publish" in machine["DefinitionString"]
        ]
        kind = operation.removeprefix("Create")
        for action in (operation, f"Describe{kind}", f"Stop{kind}", "AddTags"):
            self._authorize(role, "sagemaker", action, request)
        self.require(role, "iam:PassRole", request["RoleArn"], {"iam:PassedToService": "sagemaker.amazonaws.com"})
        self.sagemaker.run(operation, request)

    def may(self, role, action, resource, context=None):
        """Whether iam-simulate allows the request. `context` has its condition keys."""
        if resource.startswith("s3://"):
            resource = resource.replace("s3://", "arn:aws:s3:::")
        return allows(role, self.deployment.policies(role), action, resource, context=context)

    def require(self, role, action, resource, context=None):
        if not self.may(role, action, resource, context):
            self.denied.append((action, resource))

    def _authorize(self, role, service, operation, parameters):
        prefix = f"arn:aws:{service}:{REGION}:{ACCOUNT}"
        if service == "s3":
            operation = _S3_ACTIONS.get(operation, operation)
            resource = "/".join(["s3:/", parameters["Bucket"], *filter(None, [parameters.get("Key")])])
            if key := parameters.get("SSEKMSKeyId"):
                self.require(role, "kms:GenerateDataKey", key)
        elif service == "ssm":
            resource = f"{prefix}:parameter{parameters['Name']}"
        else:
            kind = "Training" if "TrainingJobName" in parameters else "Processing"
            resource = f"{prefix}:{kind}-job/{parameters[f'{kind}JobName']}".lower()
        self.require(role, f"{service}:{operation}", resource)

    @contextmanager
    def _acting_as(self, role):
        self._role = role
        self._bystander = None if current_thread() is main_thread() else main_thread()
        try:
            yield
        finally:
            self._role = None


@contextmanager
def open_account():
    account = Account()
    # Without a reset, boto3 keeps the service models that it has loaded.
    config = {"stepfunctions": {"execute_state_machine": True}, "core": {"reset_boto3_session": False}}
    with pytest.MonkeyPatch.context() as patch, mock_aws(config=config):
        patch.setattr(BaseClient, "_make_api_call", lambda *arguments: account.api_call(*arguments))
        patch.setattr(steps, "time", SimpleNamespace(sleep=lambda seconds: None))
        interpreter.adapt(patch, account.run_job)
        try:
            yield account
        finally:
            interpreter.wait_for_executions()
    assert not account.denied, account.denied
