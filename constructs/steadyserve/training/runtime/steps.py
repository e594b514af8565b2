"""The pipeline's function. The state machine calls it between jobs, and `steadyserve rollback` calls it directly."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import boto3

from steadyserve.models.runtime.archives import bucket_and_key, encryption, reading, repack
from steadyserve.models.runtime.find_artifact import describe_job
from steadyserve.training.runtime.releases import Release, ReleaseLog, sortable
from steadyserve.training.runtime.review import final_metrics, review

Event = Mapping[str, Any]
Result = dict[str, Any]

_METRIC_CHECKS = 4
_METRIC_PAUSE_S = 10
_PARALLEL_UPLOADS = 8


def handler(event: Event, context: object) -> Result:
    return _ACTIONS[event["action"]](event)


def _stage(event: Event) -> Result:
    """Copy code, and unpack local data, from the app's assets into the run's folder."""
    s3 = boto3.client("s3")
    for item in event["items"]:
        if item["unpack"]:
            _unpack(item["source"], item["destination"])
        else:
            source: Any = bucket_and_key(item["source"])
            s3.copy(source, **bucket_and_key(item["destination"]), ExtraArgs=encryption(_kms_key()))
    return {}


def _unpack(source: str, destination: str) -> None:
    s3 = boto3.client("s3")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_PARALLEL_UPLOADS) as pool:
        with reading(source) as archive:
            archive.extractall(folder, filter="data")

        def upload(path: Path) -> None:
            target = bucket_and_key(f"{destination}{path.relative_to(folder).as_posix()}")
            s3.upload_file(str(path), **target, ExtraArgs=encryption(_kms_key()))

        list(pool.map(upload, filter(Path.is_file, Path(folder).rglob("*"))))


def _review(kind: str, event: Event) -> Result:
    job, gate = describe_job(kind, event["job"]), event.get("gate")
    # Metrics are read from the job's log, and may trail its end.
    for _ in range(_METRIC_CHECKS - 1):
        if not (gate and job and job["TrainingJobStatus"] == "Completed") or gate["metric"] in final_metrics(job):
            break
        time.sleep(_METRIC_PAUSE_S)
        job = describe_job(kind, event["job"])
    return asdict(review(kind, event["job"], job, event["ending"], gate))


def _publish(event: Event) -> Result:
    trained = event["trained"]
    artifact = f"{os.environ['ARTIFACTS']}{trained['job']}/model.tar.gz"
    try:
        repack(trained["artifact"], artifact, handlers=event.get("handlers"), kms_key=_kms_key())
    except (FileNotFoundError, ValueError) as error:
        raise ValueError(
            f"{trained['job']} left no model that can be served: {error}. "
            "The script must save a SavedModel under SM_MODEL_DIR, such as in SM_MODEL_DIR/1"
        ) from error
    started = sortable(datetime.fromisoformat(event["started"]))
    release = Release(started, event["run"], trained["job"], artifact, trained["metrics"])
    return {**asdict(release), "current": asdict(_log().add(release))}


def _log() -> ReleaseLog:
    return ReleaseLog(os.environ["RELEASES"], os.environ["ADDRESS_PARAMETER"], _kms_key())


def _kms_key() -> str | None:
    return os.environ.get("KMS_KEY")


_ACTIONS: dict[str, Callable[[Event], Result]] = {
    "stage": _stage,
    "review processing": partial(_review, "Processing"),
    "review training": partial(_review, "Training"),
    "publish": _publish,
    "list": lambda event: {"releases": [asdict(release) for release in _log().entries()]},
    "restore": lambda event: asdict(_log().restore(event.get("to"))),
}
