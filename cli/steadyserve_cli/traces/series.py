"""Decide which of a file's series make up its requests."""

from collections import Counter, defaultdict
from collections.abc import Collection

from steadyserve_cli.traces import names
from steadyserve_cli.traces.collecting import Buckets, Span
from steadyserve_cli.traces.columns import Column
from steadyserve_cli.traces.names import Holds
from steadyserve_cli.traces.spreading import distances_of, usual_step
from steadyserve_cli.traces.trace import AmbiguousError, Hints, option, quoted
from steadyserve_cli.words import plural

Key = tuple[Column, tuple[str, ...]]
"""A series: the column of its values, and its labels."""


def settle_series(
    series: dict[Key, Buckets], label_names: list[str], span: Span, hints: Hints, *, are_requests: bool
) -> list[str]:
    """Leave in ``series`` what adds up to the traffic, and return notes on the rest. Refuse if that is unclear."""
    notes = []
    for index, name in sorted(enumerate(label_names), key=lambda each: _turn_of(each[1])):
        groups: defaultdict[Key, list[Buckets]] = defaultdict(list)
        for (column, labels), buckets in series.items():
            groups[column, (*labels[:index], "", *labels[index + 1 :])].append(buckets)
        if names.names_a_series(name) or any(_run_side_by_side(group, span) for group in groups.values()):
            chosen = _choose_labels(name, {labels[index] for _, labels in series}, hints, are_requests=are_requests)
            dropped: Counter[str] = Counter()
            for key in [key for key in series if key[1][index] not in chosen]:
                dropped[key[1][index]] += len(series.pop(key))
            if dropped:
                listed = ", ".join(map(quoted, dropped))
                notes.append(f"Left out {plural(dropped.total(), 'row')} whose {name} is not requests: {listed}.")
        else:
            series.clear()
            for key, (first, *others) in groups.items():
                series[key] = first
                for other in others:
                    first.absorb(other)
    return notes


def _turn_of(name: str) -> int:
    """Order the labels. A metric is chosen before its unit, and a part explains the most, so it is given up last."""
    if names.names_a_series(name):
        return int(bool(names.words_of(name) & {"unit", "stat", "statistic"}))
    return 3 if names.names_a_part(name) else 2


def _run_side_by_side(series: Collection[Buckets], span: Span) -> bool:
    """Tell series from the pieces of one series that a remark or a weekday in another column cuts it into."""
    if len(series) < 2:
        return False
    for day in set().union(*(buckets.days for buckets in series)):
        taken: set[int] = set()
        for times, _ in (buckets.days[day] for buckets in series if day in buckets.days):
            if not taken.isdisjoint(times):
                return True
            taken.update(times)
    # Series that were sampled a moment apart have more rows than their span has room for.
    distances = distances_of(sorted(set(times)) for times, _ in max(series, key=len).days.values())
    step = usual_step(distances) if distances else 0
    return sum(map(len, series)) * step > 1.5 * (span.seconds + step)


def _choose_labels(column: str, labels: Collection[str], hints: Hints, *, are_requests: bool) -> Collection[str]:
    """Return the labels in a column whose series add up to the traffic.

    Args:
        are_requests: Whether the values are known to be requests, whatever their label.
    """
    if hints.add_series or any(names.words_of(name) == names.words_of(column) for name, _ in hints.where):
        return labels
    is_a_part = names.names_a_part(column)
    others = [label for label in labels if not is_a_part and names.holds(label) is Holds.SOMETHING_ELSE]
    if len(labels) <= 1:
        if others and names.names_a_kind(column) and not are_requests and not names.names_a_part(others[0]):
            raise AmbiguousError(
                f"its {column} is {quoted(others[0])}, which does not seem to count requests",
                {option("--where", f"{column}={others[0]}"): "if it does"},
            )
        return labels
    if not any(map(names.names_the_whole, labels)):
        rest = [label for label in labels if label not in others]
        if len(rest) == 1 and names.holds(rest[0]) is Holds.REQUESTS:
            return rest
        if is_a_part or (not others and (are_requests or names.are_parts(labels))):
            return labels
    raise series_doubt(f"it has {len(labels):,} series by {quoted(column)}, which may not add up", column, labels)


def series_doubt(doubt: str, column: str, labels: Collection[str]) -> AmbiguousError:
    """Return the refusal that offers each series, and their sum."""
    choices = {option("--where", f"{column}={label}"): "" for label in sorted(labels)}
    return AmbiguousError(doubt, choices | {"--add-series": "to add them all up"})
