import pytest

from benchmarks.controller_tick import POLICIES, steady_costs
from steadyserve_control.spec.built_in_policies import CONTROLLER_MONTHLY_USD


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: type(policy).__name__)
def test_the_cost_that_tune_counts_is_that_of_the_calls_made(policy):
    worked_out = sum(steady_costs(1, policy).values())
    assert CONTROLLER_MONTHLY_USD[type(policy).__name__] == pytest.approx(worked_out, abs=0.1)
