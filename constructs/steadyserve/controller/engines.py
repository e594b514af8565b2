"""What a policy needs of an endpoint in order to read its engine's own metrics."""

from typing import cast

from aws_cdk.aws_sagemaker import CfnEndpointConfig
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.subject import ScalingSubject
from steadyserve_control.policy import Traits
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.endpoint_queries import ENGINES
from steadyserve_control.spec.model_servers import ModelServer
from steadyserve_control.spec.model_servers.buckets import judged_goals, why_unmeasured
from steadyserve_control.spec.signals import ENGINE_SIGNALS, KINDS_WITH_TRAFFIC

_LONGEST_PERIOD_S = 60


def why_unheard(subject: ScalingSubject) -> str | None:
    """Say why CloudWatch will not have the engine's metrics, and what to do instead; ``None`` if it will."""
    stated = _metrics_config(subject)
    if subject.kind not in KINDS_WITH_TRAFFIC:
        return f"SageMaker is not known to publish them for {subject.kind.label}; scale on Load.in_flight()"
    if not subject.server or subject.server.name not in ENGINES:
        runs = f"runs {subject.server.label}" if subject.server else "is not known to run either"
        fix = "" if subject.resource else 'import it with server="vllm" or "sglang", or '
        return (
            f"SageMaker publishes those of vLLM and SGLang, and {subject.name!r} {runs}; "
            f"{fix}scale on Load.in_flight(), Load.prometheus(...) or a LatencyGoal on whole answers"
        )
    if stated.enable_detailed_observability is False:
        return "metrics_config has detailed_observability=False; leave that out, or scale on Load.in_flight()"
    period_s = stated.metric_publish_frequency_in_seconds or 0
    if not is_token(period_s) and period_s > _LONGEST_PERIOD_S:
        return f"metrics_config publishes them only every {period_s:g} s; give a period of at most 1 minute"
    return None


def reads_engine(subject: ScalingSubject, source: str, traits: Traits) -> bool:
    """Tell whether a policy reads the engine. Raise ``ValueError`` if it must and cannot."""
    needs = [f"Load.{source}()"] if source in ENGINE_SIGNALS else []
    needs += ["between_tokens_s"] if traits.between_tokens_s else []
    if not (needs or traits.first_chunk):
        return False
    fault = why_unheard(subject)
    if needs and fault:
        raise ValueError(f"{needs[0]} needs the engine's own metrics, but {fault}")
    return not fault  # SageMaker times a first chunk too.


def warn_between_buckets(scope: Construct, server: ModelServer, traits: Traits) -> None:
    """Only a native histogram would spare the estimate, and AWS's sources disagree on whether CloudWatch keeps one."""
    for times, goal_s in judged_goals(server, traits.goal_s, traits.first_chunk, traits.between_tokens_s).values():
        if not is_token(goal_s) and (doubt := why_unmeasured(server, times, goal_s)):
            warn(scope, "goalBetweenBuckets", f"On the engine's own metrics, {doubt}.")


def publish_engine_metrics(scope: Construct, subject: ScalingSubject, *, observe_only: bool) -> None:
    """Turn detailed observability on, unless the user has said what it is to be."""
    if subject.config is None or _metrics_config(subject).enable_detailed_observability is not None:
        return
    if observe_only:
        warn(
            scope,
            "observabilityNotStated",
            "The policy reads PromQL, but one that only watches changes nothing in the endpoint. If that was deployed "
            "before AWS made it the default, give metrics_config=MetricsConfig(detailed_observability=True).",
        )
    else:
        subject.config.add_property_override("MetricsConfig.EnableDetailedObservability", True)


def _metrics_config(subject: ScalingSubject) -> CfnEndpointConfig.MetricsConfigProperty:
    stated = subject.config and subject.config.metrics_config
    return cast(CfnEndpointConfig.MetricsConfigProperty, stated or CfnEndpointConfig.MetricsConfigProperty())
