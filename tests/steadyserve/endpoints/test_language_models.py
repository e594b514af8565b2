"""What endpoints do for a language model: its needs, its streams, its adapters, and going to zero."""

import json
from contextlib import nullcontext

import pytest
from aws_cdk import Duration
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms

from steadyserve import AsyncEndpoint, ComponentEndpoint, Rollback, Routing
from tests.support.cdk.building import EMBEDDED, endpoint, files_of, language_model, model, packed_path
from tests.support.cdk.documented_metrics import sagemaker_metrics, undocumented_metrics
from tests.support.cdk.templates import (
    allowed,
    cfn_lint_findings,
    flat,
    new_stack,
    only,
    properties,
    resources,
    template_of,
    warning_ids,
)
from tests.support.files import write_files

GPU = "ml.g6.2xlarge"
LORA = {"r": 16, "lora_alpha": 32, "target_modules": ["q_proj"]}
LEGAL = "s3://adapters/legal.tar.gz"
STREAM_METRICS = {"MidStreamErrors", "FirstChunkLatency"}


def variant_of(stack):
    return flat(only(template_of(stack), "SageMaker::EndpointConfig"))["ProductionVariants"][0]


def base(stack, lora=True, min_instances=0, options=None, **props):
    shared = ComponentEndpoint(stack, "Endpoint", instance_type=GPU, min_instances=min_instances, max_instances=4)
    served = language_model(stack, engine_options={"enable_lora": lora, **(options or {})})
    return shared.add_component("Chat", model=served, memory_mb=1024, **props)


def test_the_variant_takes_the_models_needs(stack):
    endpoint(stack, model=language_model(stack), instance_type=GPU)
    variant = variant_of(stack)
    assert variant["InferenceAmiVersion"] == "al2023-ami-sagemaker-inference-gpu-4-1"
    assert variant["RoutingConfig"] == {"RoutingStrategy": "LEAST_OUTSTANDING_REQUESTS"}
    assert variant["ContainerStartupHealthCheckTimeoutInSeconds"] >= 900


def test_what_the_user_states_wins(stack):
    endpoint(
        stack,
        model=language_model(stack),
        instance_type=GPU,
        routing=Routing.RANDOM,
        startup_timeout=Duration.minutes(2),
    )
    variant = variant_of(stack)
    assert (variant["RoutingConfig"]["RoutingStrategy"], variant["ContainerStartupHealthCheckTimeoutInSeconds"]) == (
        "RANDOM",
        120,
    )


def test_components_share_the_newest_host_image_and_the_endpoints_time_outs(stack):
    shared = ComponentEndpoint(
        stack, "Endpoint", instance_type=GPU, max_instances=4, download_timeout=Duration.minutes(7)
    )
    shared.add_component("Chat", model=language_model(stack, "Chat"), memory_mb=1024)
    shared.add_component("Ranker", model=model(stack, framework_version="2.20"), memory_mb=1024)
    assert variant_of(stack)["InferenceAmiVersion"].endswith("gpu-4-1")
    chat, ranker = (
        each["Specification"]["StartupParameters"]
        for each in properties(template_of(stack), "SageMaker::InferenceComponent")
    )
    assert ranker == {"ModelDataDownloadTimeoutInSeconds": 420}
    assert chat["ModelDataDownloadTimeoutInSeconds"] == 420
    assert chat["ContainerStartupHealthCheckTimeoutInSeconds"] >= 900


class TestStreams:
    def test_broken_streams_roll_back_and_alarm_by_default(self, stack):
        limit = {"first_chunk_latency": Duration.seconds(2)}
        created = endpoint(stack, model=language_model(stack), instance_type=GPU, rollback=Rollback(**limit))
        assert [alarm.node.id for alarm in created.monitor(**limit).alarms] == ["Errors", "FirstChunk", "StreamErrors"]
        template = template_of(stack)
        rules = only(template, "SageMaker::Endpoint")["DeploymentConfig"]["AutoRollbackConfiguration"]
        _, slow, _, broken = (template["Resources"][each["AlarmName"]["Ref"]]["Properties"] for each in rules["Alarms"])
        assert (slow["MetricName"], slow["ExtendedStatistic"], slow["Threshold"]) == ("FirstChunkLatency", "p99", 2e6)
        share, *inputs = broken["Metrics"]
        assert (share["Expression"], broken["Threshold"]) == ("broken / requests", 0.01)
        assert {
            each["Id"]: (each["MetricStat"]["Metric"]["MetricName"], each["MetricStat"]["Stat"]) for each in inputs
        } == {
            "broken": ("MidStreamErrors", "Sum"),
            "requests": ("Invocations", "Sum"),
        }
        assert all(name in str(properties(template, "CloudWatch::Dashboard")) for name in STREAM_METRICS)
        assert undocumented_metrics(template) == cfn_lint_findings(template) == []

    def test_they_are_left_out_where_nothing_streams(self, stack):
        endpoint(stack, rollback=Rollback()).monitor()
        AsyncEndpoint(stack, "Queued", model=language_model(stack), instance_type=GPU, rollback=Rollback()).monitor()
        assert STREAM_METRICS.isdisjoint(name for _, name, _ in sagemaker_metrics(template_of(stack)))


class TestZero:
    @pytest.mark.parametrize(("min_instances", "expected"), [(0, []), (1, ["instancesStay"])])
    def test_a_component_wakes_and_an_instance_that_stays_draws_a_warning(self, stack, min_instances, expected):
        base(stack, min_instances=min_instances).auto_scale(min_capacity=0, max_capacity=4).scale_on_concurrency(
            requests=8
        )
        assert only(template_of(stack), "CloudWatch::Alarm")["MetricName"] == "NoCapacityInvocationFailures"
        assert warning_ids(stack) == expected

    def test_an_asynchronous_endpoint_wakes_and_has_no_routing(self, stack):
        queued = AsyncEndpoint(stack, "Endpoint", model=language_model(stack), instance_type=GPU)
        queued.auto_scale(min_capacity=0, max_capacity=2).scale_on_backlog(per_instance=4)
        assert only(template_of(stack), "CloudWatch::Alarm")["MetricName"] == "HasBacklogWithoutCapacity"
        assert "RoutingConfig" not in variant_of(stack)

    def test_adapters_may_not_wake_their_base(self, stack):
        chat = base(stack)
        chat.add_adapter("Legal", model_data=LEGAL)
        chat.auto_scale(min_capacity=0, max_capacity=4).scale_on_concurrency(requests=8)
        template_of(stack)
        assert warning_ids(stack) == ["adaptersAtZero"]


class TestAdapters:
    def resource_of(self, stack, adapter):
        return flat(template_of(stack)["Resources"][stack.resolve(adapter.resource.logical_id)])

    def test_it_names_its_base_and_waits_until_both_roles_can_read_it(self, stack):
        chat = base(stack)
        legal = chat.add_adapter("Legal", model_data=LEGAL, kms_key=kms.Key(stack, "Key"))
        resource, template = self.resource_of(stack, legal), template_of(stack)
        assert resource["Properties"] == {
            "EndpointName": "<EndpointEEF1FD8F.EndpointName>",
            "InferenceComponentName": legal.component_name,
            "Specification": {"BaseInferenceComponentName": chat.component_name, "Container": {"ArtifactUrl": LEGAL}},
        }
        assert stack.resolve(chat.resource.logical_id) in resource["DependsOn"]
        for role in ("ModelRole", "EndpointRole"):
            awaited = {id: template["Resources"][id] for id in resource["DependsOn"] if id.startswith(role)}
            assert allowed({"Resources": awaited}) >= {
                ("s3:GetObject", "arn:<AWS::Partition>:s3:::adapters/legal.tar.gz"),
                ("kms:Decrypt", "<Key961B73FD.Arn>"),
            }
        assert cfn_lint_findings(template) == []

    def test_a_local_folder_is_packed(self, stack, tmp_path):
        files = {"adapter_config.json": json.dumps(LORA), "adapter_model.safetensors": "weights"}
        legal = base(stack).add_adapter("Legal", model_data=write_files(tmp_path / "legal", files))
        assert self.resource_of(stack, legal)["Properties"]["Specification"]["Container"]["ArtifactUrl"].endswith(
            ".tar.gz"
        )
        assert files_of(packed_path(tmp_path / "out")).keys() == files.keys()

    @pytest.mark.parametrize(
        ("config", "options", "message"),
        [
            ({}, {}, None),
            ({"modules_to_save": [], "use_dora": False, "bias": "none"}, {}, None),
            ({"r": 48}, {}, "rank 48.*max_lora_rank of 16; add 'max_lora_rank': 64"),
            ({"r": 48}, {"max_lora_rank": 64}, None),
            ({}, {"max-lora-rank": 8}, "max_lora_rank of 8; add 'max_lora_rank': 16"),
            ({"r": 1024}, {}, "rank 1024.*merge it"),
            ({"modules_to_save": ["lm_head"]}, {}, r"modules_to_save=\['lm_head'\]"),
            ({"use_dora": True}, {}, "use_dora=True"),
            ({"bias": "lora_only"}, {}, "bias='lora_only'"),
            ({"r": 0}, {}, "no LoRA adapter"),
            ('{"peft_type": "IA3", "target_modules": ["k_proj"]}', {}, "no LoRA adapter"),
            ('\ufeff{\r\n"r": 48\r\n}', {}, "rank 48"),
            ('{"r": 4', {}, r"adapter_config\.json in .* is not JSON"),
        ],
    )
    def test_a_local_adapter_must_be_one_that_vllm_loads(self, stack, tmp_path, config, options, message):
        text = config if isinstance(config, str) else json.dumps(LORA | config).ljust(1000)  # As long as PEFT's.
        folder = write_files(tmp_path / "legal", {"adapter_config.json": text, "adapter_model.bin": "weights"})
        chat = base(stack, options=options)
        with pytest.raises(ValueError, match=message) if message else nullcontext():
            chat.add_adapter("Legal", model_data=folder)
        assert len(chat.adapters) == (message is None)

    @pytest.mark.parametrize(
        ("of", "components"), [("adapter", ["Legal"]), ("base", [""]), ("endpoint", ["", "Legal"])]
    )
    def test_grants(self, stack, of, components):
        chat = base(stack)
        targets = {"adapter": chat.add_adapter("Legal", model_data=LEGAL), "base": chat, "endpoint": chat.node.scope}
        targets[of].grant_invoke(iam.Role(stack, "Caller", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com")))
        granted = {arn for action, arn in allowed(template_of(stack)) if action == "sagemaker:InvokeEndpoint"}
        assert {arn.partition("On")[0] for arn in granted} == {
            "<EndpointEEF1FD8F>",
            *(f"<EndpointChat{id}" for id in components),
        }

    def test_one_whose_base_is_renamed_is_replaced(self):
        found = []
        for name in ("one", "two"):
            stack = new_stack()
            base(stack, component_name=name).add_adapter("Legal", model_data=LEGAL)
            found.append(resources(template_of(stack), "SageMaker::InferenceComponent").keys())
        assert found[0].isdisjoint(found[1])

    @pytest.mark.parametrize(
        ("lora", "props", "message"),
        [
            (False, {}, "does not load adapters.*enable_lora"),
            (True, {"model_data": "s3://adapters/legal/"}, "names no object"),
            (True, {"model_data": "s3://adapters/legal.zip"}, r"one \.tar\.gz"),
            (True, {"model_data": EMBEDDED}, r"lacks adapter_config\.json"),
            (True, {"model_data": None}, "model_data is None"),
            (True, {"component_name": "a_b"}, "component_name is 'a_b'"),
            (True, {"id": "Scaling"}, "already uses"),
        ],
    )
    def test_one_that_cannot_load_is_refused(self, stack, lora, props, message):
        with pytest.raises(ValueError, match=message):
            base(stack, lora).add_adapter(**{"id": "Legal", "model_data": LEGAL, **props})
