import pytest
from aws_cdk import Stack

from steadyserve import Controller, Load, ScheduledMinimum, SharedLimit
from steadyserve_control.spec.shares import Share
from tests.support.cdk.building import endpoint, number_token
from tests.support.cdk.templates import flat, only, template_of, warning_ids
from tests.support.cdk.workloads import POLICY, deployed_settings, scale


def test_each_workload_s_settings_hold_its_share(stack):
    gpus = SharedLimit(stack, "Gpus", total=24)
    workload = scale(stack, "chat", bounds=(5, 9), limit=gpus.share(each=4, priority=1))
    workload.scaling.schedule_minimum(min_capacity=5, start="08:00", end="09:00")
    scale(stack, "embed", bounds=(4, 9), limit=gpus.share())
    scale(stack, "free")
    shares = [each.share for each in deployed_settings(template_of(stack))]
    assert (shares, warning_ids(stack)) == ([Share("Test/Gpus", 24, 4, 1), Share("Test/Gpus", 24), None], [])


@pytest.mark.parametrize(
    ("bounds", "options", "message"),
    [
        ((3, 9), {}, "total is 10 for Test/Gpus, but its minimums take 11.*raise total to 11"),
        ((1, 9), {"minimums": [ScheduledMinimum(4, "08:00", "09:00")]}, "take 12, with 4 for Test/b"),
    ],
)
def test_minimums_that_cannot_fit_are_refused(stack, bounds, options, message):
    gpus = SharedLimit(stack, "Gpus", total=10)
    first = scale(stack, "a", bounds=(2, 9), limit=gpus.share(each=4))
    with pytest.raises(ValueError, match=message):
        scale(stack, "b", bounds=bounds, limit=gpus.share(), **options)
    with pytest.raises(ValueError, match="take 12"):
        first.scaling.schedule_minimum(min_capacity=3, start="08:00", end="09:00")


def test_schedules_that_fit_only_one_at_a_time_and_an_unused_limit_draw_warnings(stack):
    gpus = SharedLimit(stack, "Gpus", total=10)
    for name in "ab":
        scale(stack, name, limit=gpus.share(), minimums=[ScheduledMinimum(6, "08:00", "09:00")])
    SharedLimit(stack, "Unused", total=1)
    template_of(stack)
    assert warning_ids(stack) == ["minimumsMayNotFit", "unusedLimit"]


def test_a_limit_spans_stacks_but_only_one_controller(stack):
    gpus, mine, other = SharedLimit(stack, "Gpus", total=10), Controller(stack, "Mine"), Stack(stack.node.root, "Other")
    scale(stack, "a", limit=gpus.share(), controller=mine)
    scale(other, "b", limit=gpus.share(), controller=mine)
    with pytest.raises(ValueError, match="give them all the same controller="):
        scale(other, "c", limit=gpus.share())


def test_a_total_may_be_a_token(stack):
    scale(stack, limit=SharedLimit(stack, "Gpus", total=number_token(stack)).share(each=4))
    assert deployed_settings(template_of(stack), {"Number": "24"})[0].share.total == 24


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda stack: SharedLimit(stack, "A", total=0), "total is 0"),
        (lambda stack: SharedLimit(stack, "A", total="24"), "total is '24'"),
        (lambda stack: SharedLimit(stack, "A", total=4).share(each=-1), "each is -1"),
        (lambda stack: SharedLimit(stack, "A", total=4).share(priority="high"), "priority is 'high'"),
        (lambda stack: scale(stack, limit=SharedLimit(stack, "A", total=4)), r"limit is .*share\(each="),
    ],
)
def test_bad_input(stack, build, message):
    with pytest.raises(ValueError, match=message):
        build(stack)


def test_the_dashboard_shows_what_is_held_back(stack):
    served = endpoint(stack)
    served.auto_scale(max_capacity=9).scale_with(POLICY, limit=SharedLimit(stack, "Gpus", total=4).share())
    served.monitor()
    assert '"Steadyserve","HeldBack"' in flat(only(template_of(stack), "CloudWatch::Dashboard")["DashboardBody"])


def test_the_first_call_s_limit_holds_for_further_policies(stack):
    gpus = SharedLimit(stack, "Gpus", total=4)
    scaling = scale(stack, limit=gpus.share()).scaling
    with pytest.raises(ValueError, match="limit holds for all the policies"):
        scaling.scale_with(POLICY, load=Load.invocations(), limit=gpus.share(each=2))
    with pytest.raises(ValueError, match="take 5"):
        scaling.scale_with(POLICY, load=Load.invocations(), minimums=[ScheduledMinimum(5, "08:00", "09:00")])
    scaling.scale_with(POLICY, load=Load.invocations())
    (settings,) = deployed_settings(template_of(stack))
    assert (settings.share, len(settings.also)) == (Share("Test/Gpus", 4), 1)
