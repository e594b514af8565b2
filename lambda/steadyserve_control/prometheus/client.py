"""Prometheus's query API."""

import math
from typing import Any, Protocol
from urllib.parse import quote, urlencode

Sample = tuple[dict[str, str], float]
"""The labels of a series, and its value."""


class Transport(Protocol):
    def request(self, method: str, path: str, body: str, content_type: str) -> Any:
        """Return the answer's JSON, or raise."""


class Prometheus:
    """Times are Unix seconds. A value that is not finite counts as none, and an answer that is not whole raises."""

    def __init__(self, server: Transport) -> None:
        self._server = server

    def minutes(self, query: str, start: float, count: int) -> list[list[Sample]]:
        """Return what the query gives at ``count`` times a minute apart, the first of which is ``start``."""
        if count == 1:
            found = self._series("query", query, time=f"{start:.3f}")
        else:
            end = start + 60 * (count - 0.5)
            found = self._series("query_range", query, start=f"{start:.3f}", end=f"{end:.3f}", step="60")
        minutes: dict[int, list[Sample]] = {}
        for series in found:
            if "histogram" in series or "histograms" in series:
                raise ValueError(f"the query {query!r} gives a histogram; put it in histogram_quantile(...)")
            for stamp, text in series.get("values") or [series["value"]]:
                if count == 1 and abs(stamp - start) > 1:
                    raise ValueError(f"Prometheus answered for a time {start - stamp:.0f} s before the one asked for")
                if math.isfinite(value := float(text)):
                    minutes.setdefault(round((stamp - start) / 60), []).append((series.get("metric", {}), value))
        return [minutes.get(minute, []) for minute in range(count)]

    def _series(self, call: str, query: str, **times: str) -> list[Any]:
        form = urlencode({"query": query, **times}, quote_via=quote)
        answer = self._server.request("POST", f"/api/v1/{call}", form, "application/x-www-form-urlencoded")
        if answer.get("status") == "error":
            raise ValueError(f"Prometheus could not answer: {answer.get('error')}")
        # With a store down, Thanos and remote reads warn, and VictoriaMetrics sets a flag. All answer from the rest.
        # CloudWatch warns when it cuts an answer short.
        faults = [text for text in answer.get("warnings") or [] if not text.startswith("PromQL info")]
        if faults or answer.get("isPartial"):
            raise ValueError(f"Prometheus's answer may be partial: {faults[0] if faults else 'it says isPartial'}")
        kind, result = answer["data"]["resultType"], answer["data"]["result"]
        if kind == "scalar":
            return [{"value": result}]
        if kind != "vector" and call == "query":
            raise ValueError(f"the query {query!r} gives more than one number; put it in sum(...)")
        return list(result or [])
