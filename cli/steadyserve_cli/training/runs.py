"""Follows a run through its steps to its end."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from boto3 import Session
from botocore.exceptions import ClientError

from steadyserve_cli.errors import explain
from steadyserve_cli.operate.account import may_pass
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
    execution = pipeline.session.client("stepfunctions").describe_execution(executionArn=pipeline.execution_arn(run))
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
    def __init__(self, pipeline: Pipeline, run: str) -> None:
        self._session = pipeline.session
        self._history = pipeline.session.client("stepfunctions").get_paginator("get_execution_history")
        self._arn = pipeline.execution_arn(run)
        self._last_event = 0
        self._jobs: dict[str, _JobWatcher] = {}

    def news(self) -> Iterator[str]:
        for page in self._history.paginate(executionArn=self._arn):
            for event in page["events"]:
                if event["id"] > self._last_event:
                    self._last_event = event["id"]
                    yield from self._describe(event)
        yield from self._job_news()

    def _describe(self, event: Mapping[str, Any]) -> Iterator[str]:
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
            if (name := request[f"{kind}JobName"]) not in self._jobs:
                self._jobs[name] = _JobWatcher(self._session, kind, name)
                cluster = request.get("ResourceConfig") or request["ProcessingResources"]["ClusterConfig"]
                yield f"  job {name} on {cluster['InstanceCount']} x {cluster['InstanceType']}"

    def _job_news(self) -> Iterator[str]:
        for job in self._jobs.values():
            yield from (f"  {line}" for line in job.news())


def _reason(cause: str | None) -> str | None:
    """A function's error arrives as JSON, and a job's as text."""
    try:
        return str(json.loads(cause or "")["errorMessage"])
    except (ValueError, KeyError, TypeError):
        return cause


class _JobWatcher:
    """Reads what one job has said since it was last asked. `kind` is `Training` or `Processing`."""

    def __init__(self, session: Session, kind: str, name: str) -> None:
        self._sagemaker = session.client("sagemaker")
        self._logs = session.client("logs")
        self._kind = kind
        self._name = name
        self._group = f"/aws/sagemaker/{kind}Jobs"
        self._positions: dict[str, str] = {}
        self._stages_seen: set[tuple[str, str]] = set()
        self._denied = False

    def news(self) -> Iterator[str]:
        if self._denied:
            return
        try:
            if self._kind == "Training":
                yield from self._stages()
            yield from self._log_lines()
        except ClientError as error:
            code = error.response["Error"]["Code"]
            if code == "AccessDeniedException":
                self._denied = True
                yield f"(the job's output is not shown: {error.response['Error']['Message']})"
            # The job or its log may not exist yet, and throttling passes. The next look catches up.
            elif code not in ("ValidationException", "ResourceNotFoundException", "ThrottlingException"):
                raise

    def _stages(self) -> Iterator[str]:
        job = self._sagemaker.describe_training_job(TrainingJobName=self._name)
        for transition in job.get("SecondaryStatusTransitions", []):
            if (stage := (transition["Status"], str(transition["StartTime"]))) not in self._stages_seen:
                self._stages_seen.add(stage)
                yield f"{transition['Status']}: {transition.get('StatusMessage', '')}".removesuffix(": ")

    def _log_lines(self) -> Iterator[str]:
        pages = self._logs.get_paginator("describe_log_streams").paginate(
            logGroupName=self._group, logStreamNamePrefix=f"{self._name}/"
        )
        for stream in list(pages.search("logStreams[].logStreamName || `[]`")):
            host = stream.partition("/")[2].rpartition("-")[0]  # <job>/algo-1-<start time>
            for message in self._read(stream):
                yield from (f"{host} | {line}" for line in message.splitlines())

    def _read(self, stream: str) -> Iterator[str]:
        """An empty page is not the end of a stream; getting the same token back is."""
        while True:
            position: dict[str, Any] = {"nextToken": self._positions[stream]} if stream in self._positions else {}
            page = self._logs.get_log_events(
                logGroupName=self._group, logStreamName=stream, startFromHead=True, **position
            )
            yield from (event.get("message", "") for event in page.get("events", []))
            if page.get("nextForwardToken") in (None, position.get("nextToken")):
                return
            self._positions[stream] = page["nextForwardToken"]
