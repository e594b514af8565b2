"""The JSON of a Prometheus range query, from its HTTP API or from promtool."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

from steadyserve_cli.traces import names
from steadyserve_cli.traces.collecting import collect, in_order
from steadyserve_cli.traces.names import Holds
from steadyserve_cli.traces.spreading import spread
from steadyserve_cli.traces.table import row_filter
from steadyserve_cli.traces.trace import AmbiguousError, Hints, Trace, option, quoted
from steadyserve_cli.traces.units import Scale, Trend, stated_scale
from steadyserve_cli.words import plural

_SAMPLED, _SAMPLED_SERIES = 2000, 20
_LONGEST_WINDOW_S = 3600
# So few values may share a factor by chance.
_FEW_VALUES = 5
_BLUR = 1e-3


def read_document(name: str, document: Any, hints: Hints) -> Trace | None:
    """Add up the series of one metric."""
    match document:
        case {"status": "error"}:
            raise ValueError(f"it holds Prometheus's error {document.get('error')!r}; run the query again")
        case {"data": {"resultType": "matrix", "result": [*series]}} | {"resultType": "matrix", "result": [*series]}:
            return _read(name, series, hints)
        case [{"metric": {}, "values": [*_]}, *_]:
            return _read(name, document, hints)
    return None


def _read(name: str, found: list[Any], hints: Hints) -> Trace:
    if not found:
        raise ValueError("the query matched no series; check its labels and its range")
    is_wanted = row_filter(hints)
    series = [one for one in found if is_wanted(one.get("metric", {}))]
    if not series:
        raise ValueError("no series matches --where; check the label and the value, in which * stands for any text")
    metric = _choose_metric(list(dict.fromkeys(map(_name_of, series))), hints)
    # A histogram's buckets each include the smaller ones, so the last has every request.
    series = [one for one in series if metric in (None, _name_of(one)) and _label(one, "le") in ("", "+Inf")]
    if not series:
        raise ValueError('it has buckets of a histogram, but not le="+Inf"; query the histogram\'s _count instead')

    # Counters restart apart and pods come and go, so each series becomes requests before they are added.
    buckets, notes = collect((one["values"] for one in series), hints)
    points, repairs = in_order(buckets, hints.duplicates)
    scale = Scale(hints.unit) if hints.unit else _find_scale(_name_of(series[0]), [each.values for each in points])
    reading = f"It was read as Prometheus's {plural(sum(len(each.times) for each in points), 'sample')} of {scale}."
    if len(series) > 1:
        notes.append(f"Its {len(series):,} series were added up.")
    if len(series) < len(found):
        notes.append(f"Left out {len(found) - len(series):,} series of other metrics, labels or histogram buckets.")
    return spread(name, [reading, *notes, *repairs], points, scale, hints.gaps)


def _label(series: Any, label: str) -> str:
    return str(series.get("metric", {}).get(label, ""))


def _name_of(series: Any) -> str:
    return _label(series, "__name__")


def _choose_metric(metrics: list[str], hints: Hints) -> str | None:
    """Return the metric to read, or ``None`` for all."""
    if hints.column in metrics:
        return hints.column
    choices = {option("--column", metric): "" for metric in metrics}
    if len(metrics) > 1:
        if hints.add_series:
            return None
        raise AmbiguousError("it has several metrics", choices | {"--add-series": "to add them all up"})
    [metric] = metrics
    # Whatever a histogram measures, its count is of the things measured.
    is_a_histogram = metric.endswith(("_count", "_bucket")) and names.names_a_measure(metric)
    if hints.unit is None and not is_a_histogram and names.holds(metric) is Holds.SOMETHING_ELSE:
        raise AmbiguousError(
            f"its metric {quoted(metric)} does not seem to count requests", dict.fromkeys(choices, "if it does")
        )
    return metric


def _find_scale(metric: str, series: list[Sequence[float]]) -> Scale:
    """Return what the query computed. The answer does not say, and a function even drops the metric's name."""
    if scale := stated_scale(metric):
        return scale
    trend = Trend(series)
    is_named_a_counter = metric.endswith(("_total", "_count", "_bucket"))
    if (is_named_a_counter and trend.seldom_falls) or (trend.are_whole and trend.is_like_a_counter):
        return Scale("counter")
    # A sum of counters falls too, when a pod goes, but far less often than it rises.
    is_up_and_down = trend.falls > 0 and trend.falls >= trend.rises / 3
    if not is_named_a_counter and trend.are_whole and is_up_and_down and not trend.seldom_falls:
        return Scale("count")
    if not is_named_a_counter and not trend.are_whole and _is_from_rate(series):
        return Scale("per-second")
    raise AmbiguousError(
        "Prometheus's answer does not say what the query computed",
        {
            "--unit per-second": "for rate()",
            "--unit per-minute": "for increase() over 1m or rate() * 60",
            "--unit count": "for increase() over the query's step",
            "--unit counter": "for a counter",
        },
    )


def _is_from_rate(series: list[Sequence[float]]) -> bool:
    """Tell rate() from increase() and from rate() * 60, by what one request adds to a value.

    With scrapes 15 s apart and a window of a minute, it adds 1/45 to the rate, and 4/3 to the increase.
    """
    samples = [values[:_SAMPLED] for values in series[:_SAMPLED_SERIES]]
    broken = [value for values in samples for value in values if not value.is_integer()]
    nearest = {value: Fraction(value).limit_denominator(_LONGEST_WINDOW_S) for value in broken}
    exact = [nearest[value] for value in broken if math.isclose(nearest[value], value, rel_tol=1e-13)]
    if len(exact) > len(broken) / 2:
        [(denominator, _)] = Counter(each.denominator for each in exact).most_common(1)
        numerators = {each.numerator for each in exact if each.denominator == denominator}
        shared = math.gcd(*numerators)
        return shared % (denominator + 1) != 0 and (shared == 1 or len(numerators) < _FEW_VALUES)
    # Uneven scrapes blur those fractions, but an increase still cannot change by a part of a request.
    changes = [
        abs(later - earlier)
        for values in samples
        for earlier, later in pairwise(values)
        if not math.isclose(earlier, later, rel_tol=_BLUR)
    ]
    return sum(change < 1 for change in changes) > len(changes) / 3
