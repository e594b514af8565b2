"""The graphs of a language model's engine. They are PromQL, for which the CDK has no widget."""

from __future__ import annotations

from typing import Any

from aws_cdk import Aws

from steadyserve.monitoring.unit import WatchedUnit
from steadyserve.services import cloudwatch
from steadyserve_control.spec.endpoint_queries import EndpointQueries, series_of
from steadyserve_control.spec.names import WorkloadKey

_WINDOW_S = 180
_WIDTH, _HEIGHT = 8, 6


class _Chart(cloudwatch.ConcreteWidget):
    def __init__(self, title: str, lines: dict[str, str]) -> None:
        super().__init__(_WIDTH, _HEIGHT)
        queries = [
            {"id": f"q{index}", "type": "cloudwatch-metrics", "language": "PromQL", "query": query, "label": label}
            for index, (label, query) in enumerate(lines.items())
        ]
        self._properties = {"view": "line", "title": title, "region": Aws.REGION, "data": {"queries": queries}}

    def to_json(self) -> list[Any]:
        place = {"x": self._x, "y": self._y, "width": _WIDTH, "height": _HEIGHT}
        return [{"type": "chart", **place, "properties": self._properties}]


def engine_charts(unit: WatchedUnit) -> list[cloudwatch.IWidget]:
    subject, server = unit.subject, unit.subject.server
    assert server and server.input_tokens and server.output_tokens and server.first_chunk and server.between_tokens
    key = WorkloadKey(subject.physical_name or subject.endpoint_name, subject.kind.facts.part, subject.name)
    queries = EndpointQueries(server, series_of(key), _WINDOW_S)
    charts = {
        "tokens a minute": {
            "read": f"sum({queries.per_minute(server.input_tokens)})",
            "written": f"sum({queries.per_minute(server.output_tokens)})",
        },
        "waiting requests": {"waiting": f"sum({queries.load('waiting')})"},
        "KV cache, %": {"mean": f"avg({queries.load('kv_cache')})"},
        "first token, s": {"p99": queries.quantile(server.first_chunk, 0.99)},
        "between tokens, s": {"p99": queries.quantile(server.between_tokens, 0.99)},
    }
    return [_Chart(f"{subject.name}: {title}", lines) for title, lines in charts.items()]
