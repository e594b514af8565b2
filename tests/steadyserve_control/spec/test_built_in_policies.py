import pytest

from benchmarks.controller_tick import POLICIES, steady_costs
from steadyserve_control.spec.built_in_policies import CONTROLLER_MONTHLY_USD, CONTROLLER_SHARED_USD


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: type(policy).__name__)
def test_the_cost_that_tune_counts_is_that_of_the_calls_made(policy):
    worked_out = sum(steady_costs(1, policy).values())
    assert CONTROLLER_MONTHLY_USD[type(policy).__name__] == pytest.approx(worked_out, abs=0.1)


def test_the_shared_cost_is_paid_once_for_many_workloads():
    reckoned = 20 * (CONTROLLER_MONTHLY_USD[type(POLICIES[0]).__name__] - CONTROLLER_SHARED_USD) + CONTROLLER_SHARED_USD
    assert reckoned == pytest.approx(sum(steady_costs(20, POLICIES[0]).values()), rel=0.05)
