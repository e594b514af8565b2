"""The PromQL for an engine on SageMaker, whose detailed observability puts its metrics into CloudWatch.

AWS's sources disagree on whether a name keeps its colon, and on whether a histogram is native or has ``_bucket``
series. A wrong guess gives an empty answer and costs nothing, so each query asks for every form.
"""

from dataclasses import dataclass
from typing import ClassVar

from steadyserve_control.spec.model_servers import Histogram, Metric
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.pod_queries import PodQueries, answers_of

ENGINES = ("vllm", "sglang")
"""The servers whose own metrics SageMaker is documented to publish."""
OWN_QUERY = "prometheus"
"""The source of a load that is the user's own PromQL."""
READ_ACTION = "cloudwatch:ListMetrics"
"""What a query takes besides ``cloudwatch:GetMetricData``."""


def series_of(key: WorkloadKey) -> str:
    """Return the label matchers that select a variant's or a component's series."""
    part = "inference_component" if key.part == "component" else "variant"
    return f'"aws.sagemaker.endpoint.name"="{key.endpoint}","aws.sagemaker.{part}.name"="{key.name}"'


@dataclass(frozen=True)
class EndpointQueries(PodQueries):
    store: ClassVar[str] = "CloudWatch"
    replicas: ClassVar[str] = "replicas"
    _pod: ClassVar[str] = '"aws.sagemaker.container.id", "@resource.host.id"'

    def buckets(self, times: Histogram, edges: str, goal_s: float) -> str:
        """A native histogram has no fixed edges, so it is made to give two buckets: the goal's and the last."""
        edge = goal_s * times.per_second
        share = f"histogram_fraction(-Inf, {edge!r}, {self._native(times)})"
        answers = f"sum({self.per_minute(answers_of(self.server))})"
        # The power is 1 wherever there is a native histogram, even an empty one, whose share is not a number.
        parts = {repr(edge): share, "+Inf": f"{share} ^ 0"}
        native = (f'label_replace({part} * {answers}, "le", "{le}", "", "")' for le, part in parts.items())
        return " or ".join([super().buckets(times, edges, goal_s), *native])

    def quantile(self, times: Histogram, share: float) -> str:
        """The seconds within which that share of the times lie, over all replicas."""
        forms = self._native(times), f"sum by (le) ({self._rate(times.part('bucket'))})"
        return " or ".join(f"histogram_quantile({share:g}, {form}) / {times.per_second}" for form in forms)

    def _native(self, times: Histogram) -> str:
        return f"sum({self._rate(Metric(times.name, times.matchers))})"

    def _over(self, function: str, metric: Metric, window: str | None = None) -> str:
        window = self._range() if window is None else window
        stem, _, part = metric.name.rpartition("_")
        forms = [f"{each}{window}" for each in self._spellings(metric)]
        if part == "total":
            forms += [f"{each}{window}" for each in self._spellings(metric._replace(name=stem))]
        if part in ("count", "sum"):
            # AWS warns that the count of a native histogram's rate can be many times too high, so take the count first.
            natives = self._spellings(metric._replace(name=stem))
            forms += [f"histogram_{part}({each}){window.replace(']', ':1m]')}" for each in natives]
        return f"({' or '.join(f'{function}({form})' for form in forms)})"

    def _spellings(self, metric: Metric) -> list[str]:
        matchers = ",".join(filter(None, (self.matchers, metric.matchers)))
        names = dict.fromkeys([metric.name, metric.name.replace(":", "_")])
        return [f'{{__name__="{name}",{matchers}}}' for name in names]
