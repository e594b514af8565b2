"""Prometheus's alerts on the controller."""

from steadyserve_control.spec import names, pod
from steadyserve_k8s.names import checked_name
from steadyserve_k8s.objects import Json


def prometheus_alert_rules(name: str) -> list[Json]:
    """Return the alerts on a chart's controller: the ``rules`` of one group in a Prometheus rule file.

    Args:
        name: The chart's ``name``. The rules hold whatever namespace or prefix Kustomize then gives it.
    """

    def series(metric: str) -> str:
        return f'{pod.metric_name(metric)}{{chart="{checked_name(name)}"}}'

    def rule(alert: str, expression: str, summary: str) -> Json:
        annotations = {"summary": summary, "description": f"`kubectl describe deployment` tells more of {name}."}
        return {
            "alert": alert,
            "expr": expression,
            "for": "3m",
            "labels": {"severity": "warning"},
            "annotations": annotations,
        }

    each = "max by (namespace, deployment)"
    # The first half finds one environment's silence beside another's ticks; the second, a controller that never ran.
    last_tick = f"{series(pod.LAST_TICK)}[6h]"
    return [
        rule(
            "SteadyserveControllerSilent",
            f"time() - {each} (max_over_time({last_tick})) > 180 or absent_over_time({last_tick})",
            "The controller is down or is not scraped, so the number of pods is held.",
        ),
        rule(
            "SteadyserveControllerFailing",
            f"{each} ({series(names.FAILING)} + {series(names.DAMAGED)}) > 0",
            "The controller cannot read the load, get the pods that it wants, or keep its goal.",
        ),
        rule(
            "SteadyserveControllerStandingDown",
            f"{each} ({series(names.CONFLICTING)}) > 0",
            "A HorizontalPodAutoscaler or a ScaledObject holds the same Deployment, so the controller does nothing.",
        ),
    ]
