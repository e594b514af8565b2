"""The state machine of a run, in the Amazon States Language.

The CDK's own tasks have no processing job, spot training or checkpoints, so the states are written out here.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from steadyserve.training.expressions import Expression
from steadyserve.training.machine import State, retry, task
from steadyserve.training.metrics import MetricGate
from steadyserve.training.workspace import RUN, Workspace

Jobs = dict[str, list[dict[str, Any]]]
"""The requests of a run by their kind, `Training` or `Processing`. Several of a kind are tried in order."""

_DATE = "States.ArrayGetItem(States.StringSplit($$.Execution.StartTime, 'T'), 0)"
_RANDOM = "States.ArrayGetItem(States.StringSplit(States.UUID(), '-'), 0)"
_ENDING = f"{RUN}.ending"
_REVIEW = f"{RUN}.review"
_LAMBDA_FAULTS = (
    "Lambda.AWSLambdaException",
    "Lambda.ClientExecutionTimeoutException",
    "Lambda.SdkClientException",
    "Lambda.ServiceException",
    "Lambda.TooManyRequestsException",
    "ClientError",
    "S3UploadFailedError",
)
# Lambda takes back the network interfaces of a function that is idle for two weeks, and refuses calls for some minutes.
_WHILE_IT_WAKES = {
    "ErrorEquals": [
        "Lambda.AWSLambdaException",
        "Lambda.CodeArtifactUserPendingException",
        "Lambda.ResourceConflictException",
        "Lambda.ResourceNotReadyException",
    ],
    "IntervalSeconds": 30,
    "BackoffRate": 1,
    "MaxAttempts": 20,
}
# The first of these covers throttling too, and a role that is seconds old.
_SAGEMAKER_FAULTS = ("SageMaker.AmazonSageMakerException", "SageMaker.ThrottlingException")


class RunDefinition:
    """Writes the states. `function_arn` is the function of `runtime/steps.py`, which sleeps if in a VPC."""

    def __init__(self, workspace: Workspace, function_arn: str, *, function_sleeps: bool) -> None:
        self._retries = [*([_WHILE_IT_WAKES] if function_sleeps else []), retry(_LAMBDA_FAULTS, 5)]
        self._workspace = workspace
        self._function_arn = function_arn

    def states(self, jobs: Jobs, gate: MetricGate | None, handlers_uri: str | None) -> dict[str, State]:
        staged, first_job = self._workspace.staged, "Process" if "Processing" in jobs else "Train 1"
        states = {"Name the run": self._naming(then="Stage files" if staged else first_job)}
        if staged:
            items = [{**vars(item), "source": item.source.uri} for item in staged]
            states["Stage files"] = self._call("stage", {"items": items}, ResultPath=f"{RUN}.staged", Next=first_job)
        for request in jobs.get("Processing", ()):
            states |= self._job("Process", "Processing", request, {"passed": "Train 1"})
        for attempt, request in enumerate(jobs["Training"], 1):
            next_type = f"Train {attempt + 1}" if attempt < len(jobs["Training"]) else "No capacity"
            routes = {"passed": "Publish", "no capacity": next_type, **({"gated": "Gate failed"} if gate else {})}
            states |= self._job(f"Train {attempt}", "Training", request, routes, gate)
        execution = {"run": Expression("$$.Execution.Name"), "started": Expression("$$.Execution.StartTime")}
        release = {"trained": Expression(_REVIEW), "handlers": handlers_uri, **execution}
        states["Publish"] = self._call("publish", release, End=True)
        for name in ("Job failed", "No capacity", *(["Gate failed"] if gate else [])):
            states[name] = {"Type": "Fail", "Error": name.title().replace(" ", ""), "CausePath": f"{_REVIEW}.reason"}
        return states

    def _naming(self, then: str) -> State:
        """An execution's name may be too long for a job, hold other characters, or be used again after 90 days."""
        run_id = Expression(f"States.Format('{self._workspace.name}-{{}}-{{}}', {_DATE}, {_RANDOM})")
        folders = {field: folder.uri for field, folder in self._workspace.folders.items()}
        return {"Type": "Pass", "Parameters": {"id": run_id, **folders}, "ResultPath": RUN, "Next": then}

    def _job(
        self, name: str, kind: str, request: dict[str, Any], routes: dict[str, str], gate: MetricGate | None = None
    ) -> dict[str, State]:
        """Run a job, review it however it ended, and branch on the verdict."""
        reviewing, branching = f"Review {name.lower()}", f"After {name.lower()}"
        review = {"job": request[f"{kind}JobName"], "ending": Expression(_ENDING), "gate": gate and asdict(gate)}
        return {
            name: task(
                f"arn:{self._workspace.stack_state.partition}:states:::sagemaker:create{kind}Job.sync",
                request,
                [retry(_SAGEMAKER_FAULTS, 3)],
                Catch=[{"ErrorEquals": ["States.ALL"], "ResultPath": _ENDING, "Next": reviewing}],
                ResultSelector={"finished": True},
                ResultPath=_ENDING,
                Next=reviewing,
            ),
            reviewing: self._call(f"review {kind.lower()}", review, ResultPath=_REVIEW, Next=branching),
            branching: {
                "Type": "Choice",
                "Choices": [
                    {"Variable": f"{_REVIEW}.verdict", "StringEquals": verdict, "Next": target}
                    for verdict, target in routes.items()
                ],
                "Default": "Job failed",
            },
        }

    def _call(self, action: str, arguments: Mapping[str, object], **fields: object) -> State:
        return task(self._function_arn, {"action": action, **arguments}, self._retries, **fields)
