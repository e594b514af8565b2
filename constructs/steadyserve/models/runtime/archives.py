"""Rewrites a model archive in S3 for serving. It streams the source, so memory does not grow with the model."""

import gzip
import logging
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import boto3

from steadyserve.archives.reading import UNREADABLE, StrictHeader, survey
from steadyserve.archives.writing import Placement, copy_members, writing_archive
from steadyserve_control.spec.model_files import CODE, refuse_stray_handlers
from steadyserve_control.spec.saved_model import serving_layout


def bucket_and_key(uri: str) -> dict[str, Any]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def encryption(kms_key: str | None) -> dict[str, Any]:
    """The arguments that make S3 encrypt an object with a key."""
    return {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": kms_key} if kms_key else {}


def repack(
    source: str, destination: str, *, handlers: str | None, kms_key: str | None, saved_model: bool = True
) -> None:
    """Copy a model, with a SavedModel where the serving image looks for it.

    The archive `handlers` replaces any `code/` that the source has. A source that cannot serve is a `ValueError`.
    """
    with reading(source) as archive:
        found = survey(archive, source)
    where: Placement = serving_layout(source, found.files) if saved_model else lambda name: name
    if not handlers:
        refuse_stray_handlers(source, found.files, "inference.py")
    replaced = [name for name in found.files if handlers and name.startswith(CODE)]
    if left_out := [*replaced, *found.left_out]:
        logging.warning("Left out of the copy of %s: %s", source, ", ".join(left_out))
    if found.links:
        logging.warning(found.links_warning(source))
    with tempfile.NamedTemporaryFile() as packed:
        with writing_archive(packed) as target:
            _copy(source, target, lambda name: None if handlers and name.startswith(CODE) else where(name))
            if handlers:
                _copy(handlers, target, lambda name: name)
        packed.flush()
        boto3.client("s3").upload_file(packed.name, **bucket_and_key(destination), ExtraArgs=encryption(kms_key))


@contextmanager
def reading(uri: str) -> Iterator[tarfile.TarFile]:
    """Open an archive whose members must be read in order."""
    s3 = boto3.client("s3")
    try:
        body: Any = s3.get_object(**bucket_and_key(uri))["Body"]
    except (s3.exceptions.NoSuchKey, s3.exceptions.NoSuchBucket) as error:
        raise FileNotFoundError(f"{uri} does not exist") from error
    try:
        with closing(body), gzip.open(body) as plain:
            with tarfile.open(fileobj=plain, mode="r|", tarinfo=StrictHeader) as archive:
                yield archive
            while plain.read(2**20):  # gzip checks its sum only at the very end.
                pass
    except UNREADABLE as error:
        raise ValueError(f"{uri} is not a whole .tar.gz ({error}); pack it with `tar -czf`") from error


def _copy(uri: str, target: tarfile.TarFile, place: Placement) -> None:
    with reading(uri) as archive:
        copy_members(archive, uri, target, place)
