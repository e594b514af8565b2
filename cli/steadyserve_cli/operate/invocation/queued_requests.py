"""A request to an async endpoint: its payload goes in through S3 or inline, and its answer comes out through S3."""

import io
import math
import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

from botocore.exceptions import ClientError

from steadyserve_cli.operate.account import Account, Json, code_of, is_denied, may_pass
from steadyserve_cli.operate.endpoints.descriptions import read_tags
from steadyserve_cli.operate.invocation.prediction import Prediction
from steadyserve_cli.operate.model.parts import Endpoint, EndpointError
from steadyserve_cli.operate.model.wording import duration
from steadyserve_cli.operate.polling import Deadline, Progress

_INLINE_BYTES = 128_000
_INPUT_TAG = "steadyserve:input-location"
_DEFAULT_PROCESSING_S, _LONGEST_PROCESSING_S = 900, 3600
_POLL_S = 2


class S3Object(NamedTuple):
    bucket: str
    key: str

    @classmethod
    def parse(cls, argument: str, uri: str) -> Self:
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        if not uri.startswith("s3://") or not bucket:
            raise ValueError(f"{argument} is {uri!r}; give an address such as s3://bucket/path")
        return cls(bucket, key)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def child(self, name: str) -> Self:
        return self._replace(key=f"{self.key.removesuffix('/')}/{name}" if self.key else name)

    def read(self, account: Account) -> Prediction:
        response = account.client("s3").get_object(Bucket=self.bucket, Key=self.key)
        return Prediction(response["Body"].read(), response.get("ContentType"))


class QueuedRequest:
    def __init__(self, account: Account, runtime: Any, request: Json, deadline: Deadline) -> None:
        self._account, self._runtime, self._request, self._deadline = account, runtime, request, deadline
        self._uploaded: S3Object | None = None
        self._denied = False
        self._advice = ""

    def send(self, source: bytes | S3Object, prefix: S3Object | None, endpoint: Endpoint | None) -> Prediction:
        """Queue the request, and return where its answer will be."""
        if isinstance(source, S3Object):
            return self._queue(InputLocation=str(source))
        if prefix is None and len(source) <= _INLINE_BYTES:
            try:
                return self._queue(Body=source)
            except ClientError as error:
                # Some regions take no inline payloads. Any other fault shows again below.
                if code_of(error) != "ValidationError" or endpoint is None:
                    raise
        self._uploaded = (prefix or self._default_prefix(endpoint)).child(f"steadyserve-input-{uuid.uuid4()}")
        self._account.client("s3").upload_fileobj(
            io.BytesIO(source), *self._uploaded, ExtraArgs={"ContentType": self._request["ContentType"]}
        )
        try:
            return self._queue(InputLocation=str(self._uploaded))
        except ClientError:
            self._delete_upload()
            raise

    def answer(self, receipt: Prediction, progress: Progress) -> Prediction:
        for _ in self._deadline.attempts(_POLL_S):
            if answer := self._fetch(receipt.output_location):
                self._delete_upload()
                return replace(receipt, body=answer.body, content_type=answer.content_type)
            if failure := self._fetch(receipt.failure_location):
                self._delete_upload()
                reason = failure.text() or f"see {receipt.failure_location}"
                raise EndpointError(f"the request failed: {reason}{self._advice}")
            progress(f"waiting for {receipt.output_location}" + (", which S3 denies so far" if self._denied else ""))
        message = f"no answer after {duration(self._deadline.timeout_s)}; it will appear at {receipt.output_location}"
        if self._denied:
            message += "; S3 denies reading there, which means either no object yet or no s3:GetObject"
        if receipt.failure_location is None:
            message += "; the endpoint has no failure location, so a failure shows only in its logs"
        raise TimeoutError(message + self._advice)

    def _default_prefix(self, endpoint: Endpoint | None) -> S3Object:
        """No API says where an endpoint's role may read, but most may read where they write."""
        with self._account.optional("the endpoint's tags"):
            if endpoint and (tagged := read_tags(self._account, endpoint).get(_INPUT_TAG)):
                return S3Object.parse(_INPUT_TAG, tagged)
        if endpoint and (output := (endpoint.async_output or {}).get("S3OutputPath")):
            self._advice = f"; if its role may not read under {output}, name another prefix with --upload-to"
            return S3Object.parse("S3OutputPath", output)
        raise ValueError("this payload must go through S3; name a prefix for it with --upload-to")

    def _queue(self, **payload: object) -> Prediction:
        if self._deadline.timeout_s > _DEFAULT_PROCESSING_S:
            payload["InvocationTimeoutSeconds"] = min(math.ceil(self._deadline.timeout_s), _LONGEST_PROCESSING_S)
        response = self._runtime.invoke_endpoint_async(**self._request, **payload)
        return Prediction(
            None,
            inference_id=response.get("InferenceId"),
            output_location=response.get("OutputLocation"),
            failure_location=response.get("FailureLocation"),
        )

    def _fetch(self, location: str | None) -> Prediction | None:
        if location is None:
            return None
        try:
            return S3Object.parse("location", location).read(self._account)
        except ClientError as error:
            # Without s3:ListBucket, S3 answers "denied" for an object that is not there yet.
            if code_of(error) != "NoSuchKey" and not is_denied(error) and not may_pass(error):
                raise
            self._denied |= is_denied(error)
            return None

    def _delete_upload(self) -> None:
        if self._uploaded:
            with suppress(ClientError):  # The answer matters more than a leftover object.
                self._account.client("s3").delete_object(Bucket=self._uploaded.bucket, Key=self._uploaded.key)
