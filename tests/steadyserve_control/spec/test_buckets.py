import math

import pytest

from steadyserve_control.spec.model_servers.buckets import slower_than


@pytest.mark.parametrize(
    ("goal_s", "within", "mean_s", "least", "most", "estimated"),
    [
        pytest.param(0.3, (1000, 1000), 0.1, 0, 0, False, id="all are fast"),
        pytest.param(0.3, (0, 0), 0.5, 1000, 1000, False, id="all are slow"),
        pytest.param(0.306, (900, 999), 0.1, 9.9, 10.1, True, id="halfway from 100 to 1 is 10"),
        pytest.param(0.3, (0, 1000), 0.35, 500, 1000, True, id="all take 350 ms"),
        pytest.param(0.3, (0, 1000), 0.25, 0, 20, True, id="all take 250 ms"),
        pytest.param(0.393, (0, 1000), 0.35, 0, 0, False, id="a goal just under an edge"),
        pytest.param(0.219, (979, 1000), 0.1, 21, 21, False, id="a goal just over an edge"),
        pytest.param(0.393, (990, 400), 0.1, 10, 10, False, id="an edge that only some pods have"),
        pytest.param(1e6, (0, 1000), 0.3, 0, 0, False, id="a goal beyond the last edge"),
    ],
)
def test_the_slow_of_1000_requests(goal_s, within, mean_s, least, most, estimated):
    slow, note = slower_than(goal_s, {0.218591: within[0], 0.393464: within[1], math.inf: 1000}, mean_s)
    assert least <= slow <= most
    assert ("0.219 and 0.393 s" in note) == estimated


@pytest.mark.parametrize("within", [{}, {math.inf: 9}, {0.1: 5, math.inf: 9}, {5: 9, math.inf: 9}, {0.3: 5}])
def test_buckets_that_do_not_enclose_the_goal_tell_nothing(within):
    slow, note = slower_than(0.3, within, 0.2)
    assert slow is None and "do not drop them" in note
