"""Whether the account lets the controller read an engine's metrics."""

from steadyserve_cli.operate.diagnosis import ERROR, WARNING
from steadyserve_cli.operate.preflight.plan import Plan
from steadyserve_control.spec.endpoint_queries import ENGINES, OWN_QUERY


def check_enrichment(plan: Plan) -> None:
    """A user's own query may be about metrics that need none, so that draws only a warning."""
    readers = [
        (ERROR if settings.server in ENGINES else WARNING, scaling.label)
        for scaling in plan.scalings
        if (settings := scaling.settings)
        and (settings.server in ENGINES or any(one.load.source == OWN_QUERY for one in settings.each_policy))
    ]
    with plan.reading(f"CloudWatch's enrichment in {plan.region}"):
        if readers and plan.account.client("cloudwatch").get_otel_enrichment()["Status"] != "Running":
            message = (
                f"its policy reads PromQL, for which SageMaker's guide requires enrichment, and {plan.region} has that "
                "off, so the count may never change; run `aws observabilityadmin start-telemetry-enrichment` and "
                "`aws cloudwatch start-otel-enrichment` there once, which CloudWatch bills for by the gigabyte"
            )
            for severity, label in readers:
                plan.report(severity, "no-enrichment", label, message)
