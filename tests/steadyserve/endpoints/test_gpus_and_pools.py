"""Targets and settings that depend on the hardware: GPUs that a model leaves idle, and pools of several types."""

import json

import pytest
from aws_cdk import Duration

from steadyserve import (
    AsyncEndpoint,
    ComponentEndpoint,
    Endpoint,
    Hysteresis,
    Load,
    Model,
    Rollback,
    ServerlessEndpoint,
    Shadow,
    Variant,
)
from tests.support.cdk.building import IMAGE, endpoint, language_model, model
from tests.support.cdk.templates import (
    cfn_lint_findings,
    flat,
    only,
    properties,
    resources,
    template_of,
    warning_ids,
    warnings_of,
)
from tests.support.cdk.workloads import deployed_settings
from tests.support.language_models import PUBLISHED

PLAN = "arn:aws:sagemaker:us-east-1:111122223333:training-plan/chat"
MODELS = {
    "tensorflow": model,
    "two servers": lambda s: model(s, environment={"SAGEMAKER_TFS_INSTANCE_COUNT": "2"}),
    "vllm": language_model,
    "an image of the user's": lambda s: Model(s, "Model", image_uri=IMAGE),
}


def target_of(stack):
    policy = only(template_of(stack), "ApplicationAutoScaling::ScalingPolicy")
    return policy["TargetTrackingScalingPolicyConfiguration"]["TargetValue"]


def variant_of(stack):
    return flat(only(template_of(stack), "SageMaker::EndpointConfig"))["ProductionVariants"][0]


def shared(stack, **props):
    return ComponentEndpoint(stack, "Endpoint", **{"instance_type": "ml.g5.12xlarge", "max_instances": 4, **props})


class TestGpusInUse:
    @pytest.mark.parametrize(("name", "busy"), list(zip(MODELS, [1, 2, 4, 4], strict=True)))
    def test_targets_count_only_those_and_idle_ones_draw_a_warning(self, stack, name, busy):
        served = MODELS[name](stack)
        endpoint(stack, model=served, instance_type="ml.g5.12xlarge").auto_scale(max_capacity=4).scale_on_gpu(
            percent=70
        )
        queued = AsyncEndpoint(stack, "Queued", model=served, instance_type="ml.g5.12xlarge")
        queued.auto_scale(max_capacity=4).scale_with(Hysteresis(target=70), load=Load.gpu())
        assert target_of(stack) == 70 * busy
        assert deployed_settings(template_of(stack), {})[0].load.devices == busy
        assert sum(f"works on {busy} of the 4 GPUs" in each for each in warnings_of(stack)) == 2 * (busy < 4)

    @pytest.mark.parametrize(
        ("name", "gpus", "target"), [("tensorflow", 1, 70), ("tensorflow", 4, 17.5), ("vllm", 4, 70)]
    )
    def test_a_components_metric_is_a_mean_over_all_that_it_reserves(self, stack, name, gpus, target):
        added = shared(stack).add_component("A", model=MODELS[name](stack), memory_mb=1024, gpus=gpus)
        added.auto_scale(max_capacity=4).scale_on_gpu(percent=70)
        assert target_of(stack) == target
        assert ("idleGpus" in warning_ids(stack)) == (target != 70)

    def test_a_model_that_does_not_divide_draws_one_warning_with_the_reason(self, stack, tmp_path):
        (config := tmp_path / "config.json").write_text(json.dumps(PUBLISHED["Qwen2.5-7B"][0]))
        endpoint(stack, model=language_model(stack, config=config), instance_type="ml.g5.48xlarge")
        (warning,) = (each for each in warnings_of(stack) if "idleGpus" in each)
        assert "works on 4 of the 8 GPUs" in warning
        assert "since 8 does not divide" in warning
        assert "raise tensor_parallel_size" not in warning

    def test_the_controller_cannot_correct_that_mean(self, stack):
        scaling = (
            shared(stack).add_component("A", model=model(stack), memory_mb=1024, gpus=2).auto_scale(max_capacity=4)
        )
        with pytest.raises(ValueError, match=r"works on 50% of the GPUs.*reserve fewer gpus"):
            scaling.scale_with(Hysteresis(target=70), load=Load.gpu())

    @pytest.mark.parametrize(
        ("name", "warned"), [("vllm", True), ("tensorflow", True), ("an image of the user's", False)]
    )
    def test_memory_that_is_taken_at_start_is_no_signal(self, stack, name, warned):
        created = endpoint(stack, model=MODELS[name](stack), instance_type="ml.g5.xlarge")
        created.auto_scale(max_capacity=4).scale_on_gpu_memory(percent=70)
        assert ("gpuMemoryIsFull" in warning_ids(stack)) == warned

    @pytest.mark.parametrize("by_controller", [False, True])
    @pytest.mark.parametrize(
        ("name", "metric", "target", "expected"),
        [
            pytest.param("tensorflow", "GPUUtilization", 280, ["unreachableTarget"], id="one of 4 GPUs reads 100"),
            pytest.param("tensorflow", "GPUUtilization", 70, [], id="within that"),
            pytest.param("vllm", "GPUUtilization", 280, [], id="all 4 read 400"),
            pytest.param("vllm", "CPUUtilization", 4800, ["unreachableTarget"], id="48 cores read 4800"),
            pytest.param("vllm", "GPUMemoryUtilization", 280, ["gpuMemoryIsFull"], id="memory"),
            pytest.param("vllm", "InvocationsPerInstance", 9000, [], id="no ceiling"),
        ],
    )
    def test_its_own_metric_is_judged_by_any_route(self, stack, by_controller, name, metric, target, expected):
        created = endpoint(stack, model=MODELS[name](stack), instance_type="ml.g5.12xlarge")
        scaling = created.auto_scale(max_capacity=4)
        if by_controller:
            scaling.scale_with(Hysteresis(target=target), load=Load.metric(created.metric(metric), per_replica=True))
        else:
            scaling.scale_on_metric("Own", metric=created.metric(metric), target=target)
        assert [rule for rule in warning_ids(stack) if rule != "idleGpus"] == expected

    def test_another_endpoints_metric_is_not_judged(self, stack):
        larger = endpoint(stack, "Larger", instance_type="ml.c5.9xlarge").metric_cpu_utilization()
        endpoint(stack).auto_scale(max_capacity=4).scale_on_metric("Theirs", metric=larger, target=2000)
        assert warning_ids(stack) == []


class TestPools:
    @pytest.mark.parametrize("kind", [Endpoint, AsyncEndpoint, ComponentEndpoint])
    def test_the_types_replace_the_one_in_order(self, stack, kind):
        pool = {"instance_type": "ml.g5.xlarge", "fallback_instance_types": ["ml.g6.xlarge", "ml.g4dn.xlarge"]}
        if kind is ComponentEndpoint:
            shared(stack, **pool).add_component("A", model=model(stack), memory_mb=1024)
        else:
            kind(stack, "Endpoint", model=model(stack), **pool)
        variant = variant_of(stack)
        assert "InstanceType" not in variant
        assert variant["InstancePools"] == [
            {"InstanceType": "ml.g5.xlarge", "Priority": 1},
            {"InstanceType": "ml.g6.xlarge", "Priority": 2},
            {"InstanceType": "ml.g4dn.xlarge", "Priority": 3},
        ]
        assert variant["VariantInstanceProvisionTimeoutInSeconds"] == 1200
        least_busy = {"RoutingStrategy": "LEAST_OUTSTANDING_REQUESTS"}
        assert variant.get("RoutingConfig") == (None if kind is AsyncEndpoint else least_busy)
        assert cfn_lint_findings(template_of(stack)) == []

    def test_a_type_with_other_gpus_gets_its_own_model(self, stack):
        fallbacks = ["ml.g6.12xlarge", "ml.g5.48xlarge"]
        endpoint(stack, model=language_model(stack), instance_type="ml.g5.12xlarge", fallback_instance_types=fallbacks)
        variant, models = variant_of(stack), resources(template_of(stack), "SageMaker::Model")
        names = [pool.get("ModelNameOverride", variant["ModelName"]) for pool in variant["InstancePools"]]
        environments = [
            models[name[1:].split(".")[0]]["Properties"]["PrimaryContainer"]["Environment"] for name in names
        ]
        assert [each["SM_VLLM_TENSOR_PARALLEL_SIZE"] for each in environments] == ["4", "4", "8"]

    def test_a_percent_holds_for_types_with_the_same_counts(self, stack):
        created = endpoint(stack, fallback_instance_types=["ml.m5.xlarge"])
        created.auto_scale(max_capacity=4).scale_on_cpu(percent=70)
        assert target_of(stack) == 280

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda s: s.scale_on_cpu(percent=70), "ml.g5.12xlarge uses 48, ml.g5.48xlarge uses 192"),
            (lambda s: s.scale_on_gpu(percent=70), "ml.g5.12xlarge uses 4, ml.g5.48xlarge uses 8"),
            (lambda s: s.scale_with(Hysteresis(target=70), load=Load.gpu()), "no percent is right for the whole pool"),
        ],
    )
    def test_one_that_would_be_wrong_for_a_type_is_refused(self, stack, call, message):
        pool = {"instance_type": "ml.g5.12xlarge", "fallback_instance_types": ["ml.g5.48xlarge"]}
        created = endpoint(stack, model=language_model(stack), **pool)
        scaling = created.auto_scale(max_capacity=4)
        with pytest.raises(ValueError, match=message):
            call(scaling)
        scaling.scale_on_concurrency(requests=8)
        created.monitor()
        assert "GPU (summed)" in str(properties(template_of(stack), "CloudWatch::Dashboard"))

    @pytest.mark.parametrize(
        ("props", "message"),
        [
            ({"fallback_instance_types": "ml.m5.xlarge"}, "give a list"),
            ({"fallback_instance_types": ["m5.xlarge"]}, "an entry of fallback_instance_types is 'm5.xlarge'"),
            ({"fallback_instance_types": ["ml.c5.xlarge"]}, "repeats 'ml.c5.xlarge'"),
            (
                {"fallback_instance_types": [f"ml.m5.{n}xlarge" for n in ("", 2, 4, 12, 24)]},
                "5 entries; give at most 4",
            ),
            ({"fallback_instance_types": ["ml.c7g.xlarge"]}, "ml.c7g.xlarge"),
            ({"fallback_instance_types": ["ml.g5.xlarge"]}, "ml.g5.xlarge"),
            ({"fallback_instance_types": ["ml.m5d.xlarge"], "volume_size_gb": 50}, "ml.m5d.xlarge has local disks"),
            ({"fallback_instance_types": ["ml.t2.large"]}, "burstable"),
            ({"fallback_instance_types": ["ml.m5.xlarge"], "capacity_reservation_arn": PLAN}, "keep one of the two"),
            ({"provision_timeout": Duration.minutes(4)}, "provision_timeout in seconds is 240"),
            ({"capacity_reservation_arn": "cr-123"}, "give the ARN of a SageMaker training plan"),
        ],
    )
    def test_one_that_cannot_work_is_refused(self, stack, props, message):
        with pytest.raises(ValueError, match=message):
            endpoint(stack, **props).auto_scale(max_capacity=2)

    def test_a_copy_must_fit_every_type(self, stack):
        with pytest.raises(ValueError, match=r"gpus is 4 for one copy, but ml\.g5\.xlarge has 1"):
            shared(stack, fallback_instance_types=["ml.g5.xlarge"]).add_component(
                "A", model=model(stack), memory_mb=1024, gpus=4
            )

    def test_a_serverless_endpoint_has_none(self, stack):
        with pytest.raises(ValueError, match="cannot have fallback_instance_types"):
            ServerlessEndpoint(stack, "Endpoint", model=model(stack), fallback_instance_types=["ml.m5.xlarge"])

    def test_the_controller_waits_as_long_as_sagemaker_may_take(self, stack):
        waits = {"provision_timeout": Duration.hours(1), "startup_timeout": Duration.minutes(10)}
        created = endpoint(stack, rollback=Rollback(), fallback_instance_types=["ml.m5.xlarge"], **waits)
        created.auto_scale(max_capacity=4).scale_with(Hysteresis(target=4))
        assert deployed_settings(template_of(stack))[0].capacity_timeout_s == 4200


class TestReservation:
    def test_it_is_the_only_source_of_instances_and_no_shadow_takes_any(self, stack):
        endpoint(stack, capacity_reservation_arn=PLAN, shadow=Shadow(model=model(stack)))
        assert variant_of(stack)["CapacityReservationConfig"] == {
            "CapacityReservationPreference": "capacity-reservations-only",
            "MlReservationArn": PLAN,
        }
        assert str(template_of(stack)).count(PLAN) == 1

    def test_an_endpoint_has_one(self, stack):
        served = model(stack)
        variants = [
            Variant(name, model=served, instance_type="ml.c5.large", capacity_reservation_arn=PLAN + name)
            for name in "AB"
        ]
        with pytest.raises(ValueError, match="one for each endpoint"):
            Endpoint(stack, "Endpoint", variants=variants)
