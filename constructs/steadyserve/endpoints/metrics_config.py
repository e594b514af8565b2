"""Which metrics an endpoint publishes, and how often."""

from dataclasses import dataclass

from aws_cdk import Duration
from aws_cdk.aws_sagemaker import CfnEndpointConfig

from steadyserve.checks import check_type, seconds_or
from steadyserve_control.spec.checks import check_choice, is_token

USUAL_PERIOD_S = 60
_PERIODS_S = (10, 30, 60, 120, 180, 240, 300)


@dataclass(frozen=True, kw_only=True)
class MetricsConfig:
    """Settings for the whole endpoint. `None` keeps AWS's default. A change starts new instances.

    Attributes:
        enhanced: Adds a series for each instance and container, which CloudWatch bills for. Off by default.
        detailed_observability: Publishes the container's Prometheus metrics, and those of each GPU and host. AWS
            turns it **on** by default, and CloudWatch bills for it by the gigabyte.
        period: 10 or 30 seconds, or 1 to 5 minutes; 1 minute by default. It applies to utilisation, and with
            `enhanced` to requests too.
    """

    enhanced: bool | None = None
    detailed_observability: bool | None = None
    period: Duration | None = None

    def __post_init__(self) -> None:
        check_type("enhanced", self.enhanced, bool, "True or False")
        check_type("detailed_observability", self.detailed_observability, bool, "True or False")
        if not is_token(self.period_s):
            check_choice("period in seconds", self.period_s, _PERIODS_S)

    @property
    def period_s(self) -> float:
        """The seconds between two datapoints, whether stated or the default."""
        return seconds_or(USUAL_PERIOD_S, "period", self.period, 0)

    def configuration(self) -> CfnEndpointConfig.MetricsConfigProperty:
        """Return these settings as a property of the endpoint's configuration."""
        return CfnEndpointConfig.MetricsConfigProperty(
            enable_enhanced_metrics=self.enhanced,
            enable_detailed_observability=self.detailed_observability,
            metric_publish_frequency_in_seconds=self.period_s,
        )
