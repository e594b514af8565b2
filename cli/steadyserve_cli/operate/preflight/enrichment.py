"""Whether the account lets the controller read an engine's metrics."""

from steadyserve_cli.operate.diagnosis import ERROR, WARNING
from steadyserve_cli.operate.preflight.plan import Plan, PlannedScaling
from steadyserve_control.spec.endpoint_queries import ENGINES, OWN_QUERY


def check_enrichment(plan: Plan) -> None:
    """A user's own query may be about metrics that need none, so that draws only a warning."""
    for scaling in plan.scalings:
        if not (settings := scaling.settings):
            continue
        with plan.reading(f"whether {scaling.label} can be read with PromQL"):
            if settings.server in ENGINES:
                _check_account(plan, scaling, ERROR)
                _check_import(plan, scaling)
            elif any(one.load.source == OWN_QUERY for one in settings.each_policy):
                _check_account(plan, scaling, WARNING)


def _check_account(plan: Plan, scaling: PlannedScaling, severity: str) -> None:
    if plan.account.client("cloudwatch").get_otel_enrichment()["Status"] != "Running":
        message = (
            f"its policy reads PromQL, for which SageMaker's guide requires enrichment, and {plan.region} has that "
            "off, so the count may never change; run `aws observabilityadmin start-telemetry-enrichment` and "
            "`aws cloudwatch start-otel-enrichment` there once, which CloudWatch bills for by the gigabyte"
        )
        plan.report(severity, "no-enrichment", scaling.label, message)


def _check_import(plan: Plan, scaling: PlannedScaling) -> None:
    """Synthesis turns detailed observability on only for the app's own endpoints."""
    endpoint = None if plan.creates(scaling) else plan.live_part(scaling)[0]
    if endpoint and endpoint.config and not endpoint.config_missing:
        config = plan.account.client("sagemaker").describe_endpoint_config(EndpointConfigName=endpoint.config)
        if config.get("MetricsConfig", {}).get("EnableDetailedObservability") is False:
            message = f"its policy reads the engine's metrics; turn EnableDetailedObservability on for {endpoint.name}"
            plan.report(ERROR, "no-data", scaling.label, message)
