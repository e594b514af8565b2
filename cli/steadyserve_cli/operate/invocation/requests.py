"""`invoke`: one request to an endpoint of any kind."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from boto3 import Session
from botocore.config import Config
from botocore.eventstream import ParserError
from botocore.exceptions import ClientError, EventStreamError
from urllib3.exceptions import HTTPError

from steadyserve_cli.errors import explain
from steadyserve_cli.operate.account import Account, Json, code_of
from steadyserve_cli.operate.endpoints.descriptions import endpoint_name, read_endpoint
from steadyserve_cli.operate.invocation.prediction import Prediction
from steadyserve_cli.operate.invocation.queued_requests import QueuedRequest, S3Object
from steadyserve_cli.operate.model.parts import Endpoint, EndpointError
from steadyserve_cli.operate.model.selection import named_or_all, named_or_only
from steadyserve_cli.operate.model.wording import duration
from steadyserve_cli.operate.polling import Deadline, Progress, silent
from steadyserve_cli.payloads import JSON, content_type_of
from steadyserve_control.spec.kinds import Kind

# A model has 60 s, which is also botocore's limit. Its retries would run the model again.
_RUNTIME = Config(read_timeout=70, retries={"total_max_attempts": 1})
# A stream may last 8 minutes, and be silent for much of that.
_STREAMING = _RUNTIME.merge(Config(read_timeout=490))
_RETRY_S = 10


def invoke(
    session: Session,
    endpoint: str,
    payload: Any = None,
    *,
    input_location: str | None = None,
    content_type: str | None = None,
    accept: str | None = None,
    custom_attributes: str | None = None,
    variant: str | None = None,
    component: str | None = None,
    target_model: str | None = None,
    container: str | None = None,
    asynchronous: bool = False,
    upload_to: str | None = None,
    wait: bool = True,
    stream: Callable[[bytes], object] | None = None,
    timeout_s: float = 900,
    progress: Progress = silent,
) -> Prediction:
    """Send one request and return the answer. While a model loads or wakes from zero, it tries again.

    Args:
        session: For the endpoint's account and region.
        endpoint: Its name or ARN.
        payload: Bytes and text are sent as they are, and anything else as JSON.
        input_location: An `s3://` object to send instead.
        content_type: By default JSON, or what the name of `input_location` tells.
        accept: The type to answer in.
        custom_attributes: Text that SageMaker hands to the container.
        variant: Bypass the weights.
        component: Needed if there are several inference components.
        target_model: The artifact, under a multi-model endpoint's prefix.
        container: The host name of one container of several.
        asynchronous: Needed only for an async endpoint that the caller may not describe.
        upload_to: An `s3://` prefix that an async endpoint's role can read. By default, a small payload is sent
            inline, and a large one goes to an `AsyncEndpoint`'s input location, or else under the output location.
        wait: With `False`, return as soon as an async endpoint has queued the request.
        stream: Ask for a streamed answer, and call this with each piece as it arrives. A piece may end anywhere,
            even inside a character. The result still has the whole body.
        timeout_s: How long to wait for an async answer, or for capacity.
        progress: Gets a line while waiting.

    Raises:
        EndpointError: The endpoint is missing, or the model gave an error.
        TimeoutError: There was no answer in time.
    """
    if (payload is None) == (input_location is None):
        raise ValueError("give either a payload or an input_location")
    source = _body(payload) if input_location is None else S3Object.parse("input_location", input_location)
    prefix = None if upload_to is None else S3Object.parse("upload_to", upload_to)
    deadline = Deadline(timeout_s)
    account = Account(session)
    found = None
    # A caller may hold nothing but the right to invoke.
    with account.optional("the endpoint", only_if_denied=True):
        found = read_endpoint(account, endpoint, component)
    request = _given(
        EndpointName=found.name if found else endpoint_name(endpoint),
        ContentType=content_type or content_type_of(input_location or "") or JSON,
        Accept=accept,
        CustomAttributes=custom_attributes,
    )
    routing = _given(
        TargetVariant=variant,
        InferenceComponentName=_component(found, variant, component) if found else component,
        TargetModel=target_model,
        TargetContainerHostname=container,
    )
    is_async = found.async_output is not None if found else asynchronous
    if stream and is_async:
        raise ValueError(f"{endpoint} is async, so it answers through S3 and cannot stream; leave out --stream")
    if stream and target_model is not None:
        raise ValueError("a streamed request cannot name a model; leave out --stream or --target-model")
    runtime = session.client("sagemaker-runtime", config=_STREAMING if stream else _RUNTIME)
    if not is_async:
        if asynchronous or prefix or not wait:
            raise ValueError(f"{endpoint} is not known to be async; leave out --async, --upload-to and --no-wait")
        body = source if isinstance(source, bytes) else source.read(account).body
        return _invoke_now(runtime, request | routing | {"Body": body}, stream, deadline, progress)
    if routing.keys() - {"TargetVariant"}:
        raise ValueError(
            f"{endpoint} is async and has one model; leave out --component, --target-model and --container"
        )
    queued = QueuedRequest(account, runtime, request, deadline)
    receipt = queued.send(source, prefix, found)
    return queued.answer(receipt, progress) if wait else receipt


def _body(payload: Any) -> bytes:
    if isinstance(payload, bytes | bytearray):
        return bytes(payload)
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode()


def _given(**values: str | None) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _component(endpoint: Endpoint, variant: str | None, component: str | None) -> str | None:
    if endpoint.status in ("Creating", "Failed", "OutOfService"):
        advice = endpoint.failure_reason or f"`steadyserve wait {endpoint.name}` returns once it is in service"
        raise EndpointError(f"{endpoint.name} is {endpoint.status}: {advice}")
    named = named_or_all(endpoint, variant, component)
    if not any(part.kind is Kind.HOST for part in named):
        return component
    components = [part for part in endpoint.parts if part.is_component and variant in (None, part.host)]
    return named_or_only(endpoint, None, None, components).name


def _read_stream(events: Iterable[Json], stream: Callable[[bytes], object]) -> bytes:
    """The model has been reached by now, so nothing here is tried again."""
    pieces = []
    try:
        for event in events:
            if piece := event.get("PayloadPart", {}).get("Bytes"):
                pieces.append(piece)
                stream(piece)
    except (EventStreamError, ParserError, HTTPError) as error:
        reason = explain(error) if isinstance(error, EventStreamError) else f"the connection failed: {error}"
        raise EndpointError(f"the answer broke off after {sum(map(len, pieces)):,} bytes: {reason}") from error
    return b"".join(pieces)


def _invoke_now(
    runtime: Any, request: Json, stream: Callable[[bytes], object] | None, deadline: Deadline, progress: Progress
) -> Prediction:
    send = runtime.invoke_endpoint_with_response_stream if stream else runtime.invoke_endpoint
    for _ in deadline.attempts(_RETRY_S):
        try:
            response = send(**request)
        except ClientError as error:
            delay = _why_not_yet(error)
            progress(f"waiting: {delay}")
        else:
            return Prediction(
                _read_stream(response["Body"], stream) if stream else response["Body"].read(),
                response.get("ContentType"),
                variant=response.get("InvokedProductionVariant"),
                custom_attributes=response.get("CustomAttributes"),
            )
    name = request["EndpointName"]
    raise TimeoutError(f"no answer after {duration(deadline.timeout_s)}: {delay}; see `steadyserve status {name}`")


def _why_not_yet(error: ClientError) -> str:
    """Return why the model was not reached, if that will pass. Raise for anything else."""
    message = error.response.get("Error", {}).get("Message", "")
    if code_of(error) == "ModelError":
        raise EndpointError(f"the model failed: {message}") from error
    if code_of(error) == "ModelNotReadyException":
        return "the model is loading"
    if code_of(error) == "ThrottlingException":
        return "the endpoint is throttling requests"
    if "has no capacity" in message:
        return "the component has no copies, and takes minutes to wake"
    if "targetmodel" in message.lower().replace(" ", ""):
        error.add_note("a multi-model endpoint needs --target-model, and no other kind takes it")
    raise error
