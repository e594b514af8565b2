"""Reads what a training or processing job has said since it was last asked."""

from collections.abc import Iterator
from typing import Any

from boto3 import Session
from botocore.exceptions import ClientError


class JobWatcher:
    """Follows one job. `kind` is `Training` or `Processing`."""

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
