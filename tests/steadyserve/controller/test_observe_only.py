"""`observe_only`: the role cannot act, and nothing else in the stack changes."""

import pytest
from aws_cdk import Stack

from steadyserve import Endpoint, InferenceComponent, Variant
from tests.support.cdk.building import endpoint, model
from tests.support.cdk.templates import flat, new_stack, only, resources, template_of, warning_ids
from tests.support.cdk.workloads import POLICY, controller_grants, deployed_settings, scale


def sagemaker_actions(stack):
    return {action for action, _ in controller_grants(template_of(stack)) if action.startswith("sagemaker:")}


def watch(scaling):
    scaling.scale_with(POLICY, observe_only=True)
    return scaling


def serving_resources(stack):
    found = template_of(stack)["Resources"].items()
    return {
        name: body for name, body in found if body["Type"].split("::")[1] in ("SageMaker", "ApplicationAutoScaling")
    }


def test_the_role_can_only_describe(stack):
    scale(stack, observe_only=True)
    watch(
        InferenceComponent.from_component_name(stack, "Small", "small", endpoint_name="big").auto_scale(max_capacity=4)
    )
    assert sagemaker_actions(stack) == {"sagemaker:DescribeEndpoint", "sagemaker:DescribeInferenceComponent"}
    assert [each.observe_only for each in deployed_settings(template_of(stack))] == [True, True]
    assert serving_resources(stack) == {}  # A target would overwrite that of whoever scales them.


@pytest.mark.parametrize("first", [True, False])
def test_beside_tracking_in_either_order_the_tracking_is_as_it_was(stack, first):
    plain = new_stack()
    endpoint(plain).auto_scale(max_capacity=9).scale_on_cpu(percent=70)
    scaling = endpoint(stack).auto_scale(max_capacity=9)
    if first:
        watch(scaling).scale_on_cpu(percent=70)
    else:
        watch(scaling.scale_on_cpu(percent=70))
    assert serving_resources(stack) == serving_resources(plain)
    assert resources(template_of(stack), "ApplicationAutoScaling::ScalingPolicy")
    with pytest.raises(ValueError, match="call scale_with once for each"):
        scaling.scale_with(POLICY, observe_only=True)


def test_a_fixed_fleet_is_neither_replaced_nor_moved_into_the_bounds(stack):
    plain = new_stack()
    endpoint(plain, initial_instance_count=2)
    scaling = endpoint(stack, initial_instance_count=2).auto_scale(min_capacity=3, max_capacity=9)
    assert scaling.target is not None
    watch(scaling)
    assert (serving_resources(stack), warning_ids(stack)) == (serving_resources(plain), [])


def test_removing_the_argument_beside_tracking_is_refused(stack):
    with pytest.raises(ValueError, match=r"would undo each other.*observe_only=True"):
        endpoint(stack).auto_scale(max_capacity=9).scale_on_cpu(percent=70).scale_with(POLICY)
    with pytest.raises(ValueError, match="observe_only is 'false'"):
        scale(stack, observe_only="false")


def test_watching_what_another_stack_scales_is_no_conflict(stack):
    endpoint(stack, endpoint_name="ranker").auto_scale(max_capacity=2).scale_on_cpu(percent=70)
    second = Stack(stack.node.root, "Second")
    scale(second, observe_only=True)
    template_of(second)
    assert warning_ids(second) == []


def test_a_watched_variant_does_not_take_the_permission_of_a_scaled_one(stack):
    served = model(stack)
    both = Endpoint(
        stack, "Both", variants=[Variant(name, model=served, instance_type="ml.c5.xlarge") for name in "AB"]
    )
    both.variant("A").auto_scale(max_capacity=4).scale_with(POLICY)
    watch(both.variant("B").auto_scale(max_capacity=4))
    assert "sagemaker:UpdateEndpointWeightsAndCapacities" in sagemaker_actions(stack)
    assert warning_ids(stack) == ["watcherMayResize"]


def test_the_dashboard_shows_both_counts_and_the_saving(stack):
    served = endpoint(stack)
    watch(served.auto_scale(max_capacity=9))
    served.monitor()
    template = template_of(stack)
    body = flat(only(template, "CloudWatch::Dashboard")["DashboardBody"])
    assert all(f'"Steadyserve","{name}"' in body for name in ("WouldHold", "Desired", "SavedPercent"))
    assert not [name for name in resources(template, "CloudWatch::Alarm") if "AtMaximum" in name]
