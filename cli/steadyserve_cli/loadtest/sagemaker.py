"""A SageMaker variant or component as a target. botocore words and signs each request, and aiohttp sends it."""

import json
import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from aiohttp import ClientResponse
from boto3 import Session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.eventstream import EventStreamBuffer, ParserError
from botocore.exceptions import NoCredentialsError
from botocore.httpsession import get_cert_path
from botocore.serialize import create_serializer

from steadyserve_cli.loadtest.answers import BUSY_STATUSES, Answer, Failure, excerpt
from steadyserve_cli.loadtest.measurements import Subject
from steadyserve_cli.loadtest.targets import Fleet, Target, count_replicas
from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.endpoints.descriptions import endpoint_name, read_endpoint
from steadyserve_cli.operate.model import Endpoint, EndpointError, Part
from steadyserve_cli.operate.model.selection import named_or_only, serving
from steadyserve_cli.payloads import Payload
from steadyserve_control.spec.signals import KINDS_WITH_TRAFFIC

# Signing costs as much as sending, and AWS takes a signature for five minutes.
_SIGNATURE_REUSED_S = 30


class _FramedAnswer(Answer):
    """The container's stream, within AWS's frames."""

    def __init__(self) -> None:
        super().__init__()
        self._frames, self._unframed_bytes = EventStreamBuffer(), 0

    def add(self, received: bytes) -> bool:
        self._frames.add_data(received)
        try:
            frames: list[Any] = list(self._frames)
        except ParserError as error:
            raise Failure("the answer is not an event stream") from error
        self._unframed_bytes += len(received) - sum(frame.prelude.total_length for frame in frames)
        for frame in frames:
            if frame.to_response_dict()["status_code"] != 200:
                message = excerpt(frame.payload) or frame.headers.get(":error-message")
                raise Failure(f"the stream failed: {message}", busy=b"ModelInvocationTimeExceeded" in frame.payload)
        return super().add(b"".join(frame.payload for frame in frames))

    def end(self) -> None:
        if self._unframed_bytes:
            raise Failure("the stream was cut short")
        super().end()


class EndpointTarget(Target):
    """Sends `InvokeEndpoint` with these ``parameters``. ``look`` returns the replicas behind it."""

    def __init__(
        self,
        session: Session,
        subject: Subject,
        parameters: Mapping[str, str],
        *,
        stream: bool = False,
        first_fleet: Fleet | None = None,
        look: Callable[[], Fleet | None] = lambda: None,
    ) -> None:
        if stream and "TargetModel" in parameters:
            raise ValueError("a multi-model endpoint cannot stream; leave out --stream or --target-model")
        runtime = session.client("sagemaker-runtime").meta
        operation = runtime.service_model.operation_model(f"InvokeEndpoint{'WithResponseStream' if stream else ''}")
        request = create_serializer("rest-json").serialize_to_request({**parameters, "Body": b""}, operation)
        if (credentials := session.get_credentials()) is None:
            raise NoCredentialsError
        self._credentials, self._stream = credentials, stream
        self._signed: dict[Payload, tuple[float, dict[str, str]]] = {}
        self._scope = runtime.service_model.signing_name, runtime.region_name
        url = runtime.endpoint_url.rstrip("/") + request["url_path"]
        ca_file = os.environ.get("AWS_CA_BUNDLE") or str(get_cert_path(True))
        super().__init__(subject, url, request["headers"], first_fleet, look, ca_file)

    def headers(self, payload: Payload) -> Mapping[str, str]:
        signed_at, headers = self._signed.get(payload, (-math.inf, {}))
        if time.monotonic() - signed_at > _SIGNATURE_REUSED_S:
            request = AWSRequest("POST", self.url, super().headers(payload), payload.body)
            SigV4Auth(self._credentials.get_frozen_credentials(), *self._scope).add_auth(request)
            headers = dict(request.headers.items())
            self._signed[payload] = time.monotonic(), headers
        return headers

    def failure(self, response: ClientResponse, body: bytes) -> Failure:
        code = response.headers.get("x-amzn-ErrorType", f"HTTP {response.status}").partition(":")[0]
        status, message = response.status, excerpt(body)
        with suppress(ValueError, AttributeError):
            error = json.loads(body)
            # Whatever the container answers arrives as a ModelError, which has the container's own status.
            status = error.get("OriginalStatusCode", status)
            message = str(error.get("Message") or error.get("message") or message)[:300]
        # A container that did not answer within SageMaker's minute has the status 0.
        timed_out = status == 0 or "server error (0)" in message
        return Failure(f"{code} {message}", busy=timed_out or status in BUSY_STATUSES or code == "ThrottlingException")

    def answer(self) -> Answer:
        return _FramedAnswer() if self._stream else Answer()


def find_target(
    session: Session,
    endpoint: str,
    *,
    variant: str | None,
    component: str | None,
    replicas: int | None,
    stream: bool,
    options: Mapping[str, str | None],
) -> EndpointTarget:
    """Aim at one variant or component, since the replicas of several carry different loads.

    Args:
        replicas: Needed only by a caller who may not describe the endpoint.
        options: Further parameters of `InvokeEndpoint`, such as `Accept`.
    """
    account, name = Account(session), endpoint_name(endpoint)
    part = fleet = None
    with account.optional("the endpoint", only_if_denied=True):
        found = read_endpoint(account, endpoint, component)
        part = named_or_only(found, variant, component, serving(found.parts))
        if part.kind not in KINDS_WITH_TRAFFIC:
            raise ValueError(
                f"the {part.label} of {found.name} is of the kind '{part.kind}', which has no latency for each "
                "replica; choose a real-time variant, or an inference component with --component"
            )
        if found.status != "InService" or part.shadow:
            state = "a shadow variant" if part.shadow else found.status
            raise EndpointError(f"{found.name}/{part.name} is {state}; test one that is in service")
        fleet = _fleet(found, part)
        variant, component = (None, part.name) if part.is_component else (part.name, None)
    count = count_replicas(fleet, replicas, name)
    if count is None:
        raise ValueError(f"{account.unread[0]}; allow sagemaker:DescribeEndpoint, or pass --replicas")
    subject = Subject(
        name="/".join(filter(None, (name, component or variant))),
        platform="sagemaker",
        replicas=count,
        instance_type=part.instance_type if part and not part.pools else None,
        region=session.region_name,
        component=component is not None,
    )

    def look() -> Fleet | None:
        if part is None:
            return None
        now = read_endpoint(account, name, component)
        return next((_fleet(now, each) for each in now.parts if each.resource_id == part.resource_id), Fleet(0, 0))

    given = {"EndpointName": name, "TargetVariant": variant, "InferenceComponentName": component, **options}
    parameters = {parameter: value for parameter, value in given.items() if value}
    return EndpointTarget(session, subject, parameters, stream=stream, first_fleet=fleet, look=look)


def _fleet(endpoint: Endpoint, part: Part) -> Fleet:
    return Fleet(part.current or 0, part.desired or 0, f"{endpoint.pending_config or endpoint.config} {part.model}")
