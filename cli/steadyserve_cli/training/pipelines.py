"""Finds deployed pipelines, and calls their parts."""

import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from boto3 import Session
from botocore.config import Config
from botocore.exceptions import ClientError, ParamValidationError

from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.endpoints.descriptions import endpoint_name
from steadyserve_control.spec.names import LISTING_VERSION, PIPELINE_LISTINGS


@dataclass(frozen=True)
class Pipeline:
    """A deployed `TrainingPipeline`. A run is an execution of its state machine."""

    account: Account
    name: str
    state_machine: str
    function: str

    def start(self, run_input: dict[str, Any]) -> str:
        """Start a run, and return its name."""
        run = f"{datetime.now(UTC):%Y-%m-%d-%H%M%S}-{secrets.token_hex(2)}"
        client = self.account.client("stepfunctions")
        client.start_execution(stateMachineArn=self.state_machine, name=run, input=json.dumps(run_input))
        return run

    def find_run(self, run: str | None) -> str:
        """Check that a run exists. By default, take the newest that is still running, or else the newest."""
        client = self.account.client("stepfunctions")
        if run:
            try:
                return str(client.describe_execution(executionArn=self.execution_arn(run)).get("name", run))
            except (client.exceptions.ExecutionDoesNotExist, client.exceptions.InvalidArn) as error:
                raise ValueError(f"{self.name} has no run {run!r}; --attach alone takes the newest") from error
        for wanted in ({"statusFilter": "RUNNING"}, {}):
            if runs := client.list_executions(stateMachineArn=self.state_machine, maxResults=1, **wanted)["executions"]:
                return str(runs[0]["name"])
        raise ValueError(f"{self.name} has not run yet; start it with `steadyserve train {self.name}`")

    def execution_arn(self, run: str) -> str:
        return f"{self.state_machine.replace(':stateMachine:', ':execution:')}:{run}"

    def call(self, action: str, **arguments: object) -> dict[str, Any]:
        """Call the pipeline's own function, which alone knows how releases are stored."""
        # Sent twice, "go back one" would go back two.
        once = Config(retries={"total_max_attempts": 1}, read_timeout=300)
        client = self.account.session.client("lambda", config=once)
        response = client.invoke(FunctionName=self.function, Payload=json.dumps({"action": action, **arguments}))
        result: dict[str, Any] = json.load(response["Payload"])
        if response.get("FunctionError"):
            raise ValueError(result.get("errorMessage", result))
        return result


def _is_endpoint(session: Session, name: str) -> bool:
    try:
        session.client("sagemaker").describe_endpoint(EndpointName=endpoint_name(name))
    except (ClientError, ParamValidationError):
        return False
    return True


def find_pipeline(session: Session, name: str | None) -> Pipeline:
    """The pipeline of that name, or with no name the only one."""
    found = Account(session).every("ssm", "get_parameters_by_path", "Parameters", Path=PIPELINE_LISTINGS.rstrip("/"))
    listings = {each.get("Name", "").removeprefix(PIPELINE_LISTINGS): each.get("Value", "{}") for each in found}
    if name is not None and name not in listings and _is_endpoint(session, name):
        pipelines = f"name one of {', '.join(sorted(listings))}" if listings else f"{session.region_name} has none"
        raise ValueError(
            f"{name} is an endpoint, and this command takes a training pipeline ({pipelines}). To put an endpoint "
            f"back on an earlier model, deploy the app with that model; `steadyserve status {name}` shows the live one"
        )
    if not listings:
        missing = "no training pipeline is" if name is None else f"there is no training pipeline {name!r}: none is"
        raise ValueError(f"{missing} deployed in {session.region_name}; run `cdk deploy`, or pass --region")
    if name is None and len(listings) == 1:
        (name,) = listings
    if name is None or name not in listings:
        problem = "there are several pipelines" if name is None else f"there is no pipeline {name!r}"
        raise ValueError(f"{problem} in {session.region_name}; name one of {', '.join(sorted(listings))}")
    listing = json.loads(listings[name])
    if listing.get("version") != LISTING_VERSION:
        raise ValueError(f"{name} was deployed by a newer steadyserve; upgrade this one")
    return Pipeline(Account(session), name, listing["state_machine"], listing["function"])
