"""GetMetricData, with its paging and its status codes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from mypy_boto3_cloudwatch import CloudWatchClient

Points: TypeAlias = dict[int, float]
"""Values by the start of their period, in Unix seconds."""

ONE_MINUTE_RETENTION_S = 15 * 86400 - 3600
"""An hour short of it, since a read that starts earlier gets no one-minute points at all."""

_QUERIES_PER_CALL = 500


class MetricError(Exception):
    """CloudWatch did not give a whole answer. That says nothing about the load."""


class Series(NamedTuple):
    """One statistic of one metric, by the minute."""

    namespace: str
    name: str
    dimensions: tuple[tuple[str, str], ...]
    statistic: str

    def query(self, query_id: str) -> dict[str, Any]:
        dimensions = [{"Name": name, "Value": value} for name, value in self.dimensions]
        metric = {"Namespace": self.namespace, "MetricName": self.name, "Dimensions": dimensions}
        return {"Id": query_id, "MetricStat": {"Metric": metric, "Period": 60, "Stat": self.statistic}}


def read_query(cloudwatch: CloudWatchClient, queries: Sequence[dict[str, Any]], start: int, end: int) -> Points:
    """Return the points of the first query, which may use the others."""
    return _points_of(_read(cloudwatch, queries, start, end)[queries[0]["Id"]])


class MetricWindow:
    """Series over one span of time. Each is read once, and many in one call.

    Times are Unix seconds on whole minutes, and ``end`` is left out.
    """

    def __init__(self, cloudwatch: CloudWatchClient, start: int, end: int) -> None:
        self._cloudwatch = cloudwatch
        self.start, self.end = start, end
        self._results: dict[Series, Points | Exception] = {}

    def fetch(self, wanted: Iterable[Series | None]) -> None:
        """Read what has not been read. A failure is kept, for ``points`` to raise for the series that it concerns."""
        missing = [series for series in dict.fromkeys(wanted) if series and series not in self._results]
        for offset in range(0, len(missing), _QUERIES_PER_CALL):
            batch = {f"m{index}": one for index, one in enumerate(missing[offset : offset + _QUERIES_PER_CALL])}
            queries = [one.query(query_id) for query_id, one in batch.items()]
            try:
                found = _read(self._cloudwatch, queries, self.start, self.end)
            except Exception as error:
                found = dict.fromkeys(batch, error)
            self._results |= {one: found[query_id] for query_id, one in batch.items()}

    def points(self, series: Series) -> Points:
        """Return a whole series. Raise ``MetricError`` for a partial one; AWS's own errors pass through."""
        self.fetch([series])
        return _points_of(self._results[series])

    def points_or_none(self, series: Series) -> Points | None:
        self.fetch([series])
        result = self._results[series]
        return None if isinstance(result, Exception) else result


def _points_of(result: Points | Exception) -> Points:
    if isinstance(result, Exception):
        raise result
    return result


def _read(cloudwatch: CloudWatchClient, queries: Any, start: int, end: int) -> dict[str, Points | Exception]:
    points: dict[str, Points] = {query["Id"]: {} for query in queries}
    statuses: dict[str, str] = {}
    labels: dict[str, set[str]] = {query_id: set() for query_id in points}
    window: Any = {"StartTime": start, "EndTime": end}
    for page in cloudwatch.get_paginator("get_metric_data").paginate(MetricDataQueries=queries, **window):
        for result in page.get("MetricDataResults", []):
            if (query_id := result.get("Id")) is None:
                continue
            times = (int(time.timestamp()) for time in result.get("Timestamps", []))
            points[query_id].update(zip(times, result.get("Values", []), strict=True))
            labels[query_id].add(result.get("Label", ""))
            statuses[query_id] = result.get("StatusCode", "missing")  # Every page but a query's last says PartialData.

    def checked(query_id: str) -> Points | Exception:
        if len(labels[query_id]) > 1:
            return MetricError("the load's expression gives several series; reduce them to one, as with SUM(...)")
        if statuses.get(query_id) != "Complete":
            return MetricError(f"CloudWatch's answer is {statuses.get(query_id, 'missing')}, not Complete")
        return points[query_id]

    return {query_id: checked(query_id) for query_id in points}
