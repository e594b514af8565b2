"""Follows a run through its steps to its end."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from botocore.exceptions import ClientError

from steadyserve_cli.errors import explain
from steadyserve_cli.operate.account import Json, code_of, may_pass
from steadyserve_cli.training.pipelines import Pipeline

POLL_S = 5


@dataclass(frozen=True)
class Outcome:
    """How a run stands. `current` is false when a newer run, or a rollback, has already taken its place."""

    pipeline: str
    run: str
    status: str
    reason: str | None = None
    artifact: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    current: bool | None = None


def outcome_of(pipeline: Pipeline, run: str) -> Outcome:
    execution = pipeline.account.client("stepfunctions").describe_execution(executionArn=pipeline.execution_arn(run))
    status = execution["status"]
    if status == "SUCCEEDED" and "output" in execution:
        release = json.loads(execution["output"])
        is_current = release["current"]["job"] == release["job"]
        return Outcome(pipeline.name, run, status, None, release["artifact"], release["metrics"], is_current)
    return Outcome(pipeline.name, run, status, _reason(execution.get("cause")) or execution.get("error"))


def follow(pipeline: Pipeline, run: str, show: Callable[[str], None]) -> Outcome:
    """Show the run's steps and its jobs' logs from the start, until it ends."""
    progress = _Progress(pipeline, run)
    while True:
        try:
            outcome = outcome_of(pipeline, run)  # Asked first, so that the look that follows misses nothing.
            for line in progress.news():
                show(line)
        except Exception as error:
            if not may_pass(error):
                raise
            show(f"trying again: {explain(error)}")
        else:
            if outcome.status != "RUNNING":
                return outcome
        time.sleep(POLL_S)


class _Progress:
    """Reads what a run and its jobs have said since it was last asked."""

    def __init__(self, pipeline: Pipeline, run: str) -> None:
        self._account, self._arn = pipeline.account, pipeline.execution_arn(run)
        self._seen: set[object] = set()
        self._kinds: dict[str, str] = {}  # `Training` or `Processing`, for each job that may be read.
        self._positions: dict[str, str] = {}

    def news(self) -> Iterator[str]:
        for event in self._account.every("stepfunctions", "get_execution_history", "events", executionArn=self._arn):
            if self._is_new(event["id"]):
                yield from self._describe(event)
        yield from self._job_news()

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _describe(self, event: Json) -> Iterator[str]:
        if event["type"] == "TaskStateEntered":
            yield from self._job_news()  # What the last step's job said comes first.
            yield f"{event['timestamp'].astimezone():%H:%M:%S} {event['stateEnteredEventDetails']['name']}"
        elif event["type"] == "ChoiceStateEntered" and "input" in event["stateEnteredEventDetails"]:
            review = json.loads(event["stateEnteredEventDetails"]["input"])["steadyserve"]["review"]
            if review["verdict"] == "no capacity":
                yield f"  {review['reason']}"
        elif event["type"] == "TaskScheduled":
            request = json.loads(event["taskScheduledEventDetails"]["parameters"])
            kind = "Training" if "TrainingJobName" in request else "Processing"
            if self._is_new(name := request[f"{kind}JobName"]):
                self._kinds[name] = kind
                cluster = request.get("ResourceConfig") or request["ProcessingResources"]["ClusterConfig"]
                yield f"  job {name} on {cluster['InstanceCount']} x {cluster['InstanceType']}"

    def _job_news(self) -> Iterator[str]:
        for job, kind in list(self._kinds.items()):
            try:
                if kind == "Training":
                    yield from self._stages(job)
                yield from self._log_lines(f"/aws/sagemaker/{kind}Jobs", job)
            except ClientError as error:
                if code_of(error) == "AccessDeniedException":
                    del self._kinds[job]
                    yield f"  (the job's output is not shown: {error.response['Error']['Message']})"
                # The job or its log may not exist yet, and throttling passes. The next look catches up.
                elif code_of(error) not in ("ValidationException", "ResourceNotFoundException", "ThrottlingException"):
                    raise

    def _stages(self, job: str) -> Iterator[str]:
        description = self._account.client("sagemaker").describe_training_job(TrainingJobName=job)
        for transition in description.get("SecondaryStatusTransitions", []):
            if self._is_new((job, transition["Status"], transition["StartTime"])):
                yield f"  {transition['Status']}: {transition.get('StatusMessage', '')}".removesuffix(": ")

    def _log_lines(self, group: str, job: str) -> Iterator[str]:
        where = {"logGroupName": group, "logStreamNamePrefix": f"{job}/"}
        for each in self._account.every("logs", "describe_log_streams", "logStreams", **where):
            if stream := each.get("logStreamName"):
                host = stream.partition("/")[2].rpartition("-")[0]  # <job>/algo-1-<start time>
                for message in self._read(group, stream):
                    yield from (f"  {host} | {line}" for line in message.splitlines())

    def _read(self, group: str, stream: str) -> Iterator[str]:
        """An empty page is not the end of a stream; getting the same token back is."""
        logs = self._account.client("logs")
        while True:
            position = {"nextToken": self._positions[stream]} if stream in self._positions else {}
            page = logs.get_log_events(logGroupName=group, logStreamName=stream, startFromHead=True, **position)
            yield from (event.get("message", "") for event in page.get("events", []))
            if page.get("nextForwardToken") in (None, position.get("nextToken")):
                return
            self._positions[stream] = page["nextForwardToken"]


def _reason(cause: str | None) -> str | None:
    """A function's error arrives as JSON, and a job's as text."""
    try:
        return str(json.loads(cause or "")["errorMessage"])
    except (ValueError, KeyError, TypeError):
        return cause
