"""vLLM's row against the page of a real vLLM 0.32, which `make real-vllm` left.

That server had edges added at 1.7 s and 0.12 s. It had answered seven requests, and one caller had given up.
"""

import math
import re
from pathlib import Path

import pytest

from steadyserve_control.spec.model_servers import VLLM, Histogram, Metric

PAGE = Path(__file__).with_name("vllm_metrics.txt").read_text()
PAIR = r'(\w+)=~?"(.*?)"'


def series(metric):
    """The labels and the value of each series that a metric of the row selects."""
    lines = re.findall(rf"^{metric.name}{{(.*)}} (.*)$", PAGE, re.MULTILINE)
    found = [(dict(re.findall(PAIR, labels)), float(value)) for labels, value in lines]
    wanted = re.findall(PAIR, metric.matchers)
    return [each for each in found if all(re.fullmatch(pattern, each[0][name]) for name, pattern in wanted)]


@pytest.mark.parametrize(
    "metric", [one for one in (*VLLM, *VLLM.failures) if isinstance(one, Metric | Histogram)], ids=lambda one: one.name
)
def test_each_metric_is_there_and_the_row_s_labels_tell_its_series_apart(metric):
    found = series(metric if isinstance(metric, Metric) else metric.part("count"))
    assert len({tuple(map(labels.get, VLLM.labels)) for labels, _ in found}) == len(found) > 0


@pytest.mark.parametrize(
    ("times", "added"),
    [(VLLM.latency, []), (VLLM.first_chunk, [1.7]), (VLLM.between_tokens, [0.12]), (VLLM.answer_pace, [0.12])],
)
def test_the_edges_are_the_row_s_and_the_chart_s(times, added):
    assert [float(labels["le"]) for labels, _ in series(times.part("bucket"))] == sorted(
        [*times.edges, *added, math.inf]
    )


def test_an_abandoned_request_shows_only_as_ended():
    counters = VLLM.answers, VLLM.ended, *VLLM.failures
    assert [sum(value for _, value in series(counter)) for counter in counters] == [7, 8, 0, 0]
