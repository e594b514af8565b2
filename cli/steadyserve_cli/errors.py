"""Says in one line what went wrong."""

from botocore import exceptions

from steadyserve_cli.words import one_line

_BAD_CREDENTIALS = {
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}


def explain(error: BaseException) -> str:
    """Return one line that says what went wrong and, where that is known, what to do. It includes the error's notes."""
    match error:
        case exceptions.NoCredentialsError():
            text = "no AWS credentials were found; pass --profile, or run `aws configure` or `aws sso login`"
        case exceptions.NoRegionError():
            text = "no AWS region is set; pass --region, or set AWS_REGION"
        case exceptions.ProfileNotFound():
            text = f"there is no AWS profile {error.kwargs['profile']!r}; `aws configure list-profiles` lists them"
        case exceptions.SSOError() | exceptions.TokenRetrievalError():
            text = f"{error}; run `aws sso login`"
        case exceptions.ConnectionError():
            text = f"{error}; check the network and the region"
        case exceptions.ClientError():
            text = _explain_refusal(error)
        case _:
            text = str(error)
    return one_line("; ".join([text, *getattr(error, "__notes__", [])]))


def _explain_refusal(error: exceptions.ClientError) -> str:
    details = error.response.get("Error", {})
    code, message = details.get("Code", "unknown error"), (details.get("Message") or "").rstrip(".")
    if message.startswith("<"):  # A whole error page, from a proxy or an emulator.
        message = ""
    if code in _BAD_CREDENTIALS:
        return f"AWS refused the credentials ({code}: {message}); renew them, or check --profile and --region"
    return f"{error.operation_name} failed ({code}): {message}".removesuffix(": ")
