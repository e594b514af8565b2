"""Data capture: copies of requests and answers, written to S3."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk.aws_sagemaker import CfnEndpointConfig

from steadyserve.checks import check_key
from steadyserve.permissions import Permission, use_key
from steadyserve.s3_location import S3Location
from steadyserve.services import kms
from steadyserve_control.spec.checks import check_number, is_token

_MAX_URI_LENGTH = 512
_MAX_CONTENT_TYPES = 10


@dataclass(frozen=True, kw_only=True)
class DataCapture:
    """What to keep, and where. Capture stops while an instance's disk is over 75% full.

    Attributes:
        destination: An S3 prefix.
        percent: The share of requests to keep.
        inputs: Whether to keep requests; `outputs` likewise for answers.
        json_content_types: Bodies of these types are kept as JSON; a type in neither list is kept as base64.
        csv_content_types: Bodies of these types are kept as text.
        kms_key: Encrypts what is kept.
    """

    destination: str
    percent: float = 100
    inputs: bool = True
    outputs: bool = True
    json_content_types: Sequence[str] = ("application/json",)
    csv_content_types: Sequence[str] = ("text/csv",)
    kms_key: kms.IKey | None = None

    def __post_init__(self) -> None:
        check_key("kms_key", self.kms_key)
        check_number("percent", self.percent, at_least=0, at_most=100, whole=True)
        if len(self._location.uri) > _MAX_URI_LENGTH and not is_token(self.destination):
            raise ValueError(f"destination is {self.destination!r}; keep it under {_MAX_URI_LENGTH} characters")
        if not self.inputs and not self.outputs:
            raise ValueError("inputs and outputs are both False; keep one, or leave data_capture out")
        for argument in ("json_content_types", "csv_content_types"):
            types = getattr(self, argument)
            if isinstance(types, str) or len(types) > _MAX_CONTENT_TYPES:
                raise ValueError(f"{argument} is {types!r}; give a list of up to {_MAX_CONTENT_TYPES} types")

    @property
    def _location(self) -> S3Location:
        return S3Location.of_prefix("destination", self.destination)

    def permissions(self, partition: str) -> list[Permission]:
        """Return what the model's role needs to write the captures."""
        return [*self._location.allow(partition, "s3:PutObject"), *use_key(self.kms_key)]

    def configuration(self) -> CfnEndpointConfig.DataCaptureConfigProperty:
        """Return these settings as a property of the endpoint's configuration."""
        modes = [mode for mode, wanted in (("Input", self.inputs), ("Output", self.outputs)) if wanted]
        header = CfnEndpointConfig.CaptureContentTypeHeaderProperty(
            json_content_types=list(self.json_content_types) or None,
            csv_content_types=list(self.csv_content_types) or None,
        )
        return CfnEndpointConfig.DataCaptureConfigProperty(
            enable_capture=True,
            destination_s3_uri=self.destination.rstrip("/"),
            initial_sampling_percentage=self.percent,
            capture_options=[CfnEndpointConfig.CaptureOptionProperty(capture_mode=mode) for mode in modes],
            capture_content_type_header=header if self.json_content_types or self.csv_content_types else None,
            kms_key_id=self.kms_key.key_arn if self.kms_key else None,
        )
