"""A workload's load, now and in the past, from its servers' own metrics."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import dropwhile

from steadyserve_control.loop.ports import Clock, LoadQuery, Reading
from steadyserve_control.loop.record import Record
from steadyserve_control.policy import Observation
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.prometheus.figures import Answers, Figures, numbers_in

LONG_WINDOW_S = 150
"""A rate needs two scrapes. This holds them where there is only one a minute."""
_MINUTES_IN_A_QUERY = 1440


class QueriedLoads(ABC):
    """A platform says which series are a workload's, in ``_figures``."""

    _windows: Sequence[tuple[float, float]] = ((60, 0), (LONG_WINDOW_S, 0))
    """Each window to try, the best first: its length, and how much earlier than the settle time it ends."""
    _history_budget_s = 30
    _queries_at_once = 1

    def __init__(self, prometheus: Prometheus, clock: Clock) -> None:
        self._prometheus, self._clock = prometheus, clock

    @abstractmethod
    def _figures(self, query: LoadQuery, window_s: float) -> Figures: ...

    def prefetch(self, queries: Sequence[LoadQuery]) -> None:  # noqa: B027
        """Each workload has queries of its own, so there is nothing to gain."""

    def read(self, query: LoadQuery, record: Record) -> Reading:
        figures, coverage, end = self._best_window(query, record)
        (answers,) = self._ask(figures.queries() | figures.stalls(), end)
        expected = _fewest_ready_since(record, end - figures.pods.window_s)
        reading = figures.reading({**coverage, **answers}, ready=record.ready_in_minute(end - 60), expected=expected)
        return reading._replace(age_s=_age_s(figures, record.time - end))

    def history(self, query: LoadQuery, record: Record, seconds: float) -> list[Observation]:
        """Read a day at a time, the latest first, until the time for it is used up or an older day cannot be read."""
        deadline = self._clock.time() + self._history_budget_s
        figures = self._best_window(query, record)[0]
        history: list[Observation] = []
        minutes = int(seconds // 60)
        for done in range(0, minutes, _MINUTES_IN_A_QUERY):
            count = min(minutes - done, _MINUTES_IN_A_QUERY)
            try:
                history[:0] = self._past(figures, record.time - 60 * (done + count), count)
            except Exception:
                # Old data is often in a slower store. Raising would ask for all of it again at each tick, for ever.
                if not history:
                    raise
                break
            if self._clock.time() > deadline:
                break
        return list(dropwhile(lambda seen: seen.load is None, history))

    def _past(self, figures: Figures, first_tick: float, count: int) -> list[Observation]:
        """The pods that were scraped stand for those that were ready, which no metric of ours records."""
        start = first_tick - figures.query.settings.metric_settle_s
        # A day of every bucket takes Prometheus longer than all else together.
        ends = (start, start + 60 * (count - 1))
        edges = figures.edges_needed(
            lambda text: [one for at in ends for one in self._prometheus.minutes(text, at, 1)[0]]
        )
        past, age_s = [], _age_s(figures, first_tick - start)
        for minute, answers in enumerate(self._ask(figures.coverage() | figures.queries(edges), start, count)):
            values = numbers_in(answers)
            pods = int(values.get("pods") or values.get("measured") or 0)
            reading = figures.reading(answers, ready=pods, expected=pods)
            traffic = reading.traffic if pods else None
            time = first_tick + 60 * minute
            past.append(Observation(time, reading.load, pods, pods, can_resize=False, traffic=traffic, age_s=age_s))
        return past

    def _best_window(self, query: LoadQuery, record: Record) -> tuple[Figures, Answers, float]:
        """Return the first window that has every pod's metrics, or else the one that has most, and its end."""
        tried = []
        for window_s, earlier_s in self._windows:
            figures, end = self._figures(query, window_s), record.time - query.settings.metric_settle_s - earlier_s
            (coverage,) = self._ask(figures.coverage(), end)
            pods = numbers_in(coverage).get("pods", 0)
            if pods >= max(_fewest_ready_since(record, end - window_s), 1):
                return figures, coverage, end
            tried.append((pods, figures, coverage, end))
        return max(tried, key=lambda one: one[0])[1:]

    def _ask(self, queries: Mapping[str, str], start: float, count: int = 1) -> list[Answers]:
        """Return the answers for each minute. A query that has two names is sent once."""
        texts = list(dict.fromkeys(queries.values()))
        with ThreadPoolExecutor(self._queries_at_once) as pool:
            answers = pool.map(lambda text: self._prometheus.minutes(text, start, count), texts)
            columns = dict(zip(texts, answers, strict=True))
        return [{name: columns[text][minute] for name, text in queries.items()} for minute in range(count)]


def _fewest_ready_since(record: Record, start: float) -> int:
    earlier = [count for seen_at, count in record.ready_counts if seen_at <= start]
    return min(earlier[-1:] + [count for seen_at, count in record.ready_counts if seen_at > start])


def _age_s(figures: Figures, ended_s_ago: float) -> float:
    """The age of the minute in the middle of the window."""
    return round(ended_s_ago + (figures.pods.window_s + 60) / 2, 3)
