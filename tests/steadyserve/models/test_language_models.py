import json
import re

import pytest
from aws_cdk import CfnParameter

from steadyserve.models.hosting import Host
from steadyserve.synthesis import StackState
from steadyserve_control.spec.instance_types import describe
from tests.support.cdk.frameworks import framework_model, hosted
from tests.support.cdk.templates import flat, new_stack, only, template_of, warnings_of
from tests.support.files import write_files
from tests.support.language_models import config_file, config_of
from tests.support.saved_models import expecting

TENSOR_SIZE = "SM_VLLM_TENSOR_PARALLEL_SIZE"


def place(instance_type, *fallbacks, gpus=None, name="VllmModel", **props):
    """What the model tells an endpoint, and its warnings."""
    stack = new_stack()
    host = Host(StackState.of(stack), describe(instance_type), gpus=gpus, fallbacks=list(map(describe, fallbacks)))
    return framework_model(stack, name, **props).host_on(stack, host, "/logs"), " ".join(warnings_of(stack))


def verdict(instance_type, config, gpus=None, **options):
    try:
        _, warnings = place(instance_type, gpus=gpus, config=config, engine_options=options)
    except ValueError as error:
        return "refused", str(error)
    return "warned" if warnings else "fits", warnings


@pytest.mark.parametrize(
    ("name", "instance_type", "options", "expected"),
    [
        # A g5's GPU has 22.35 GiB. This model has 15.0 GiB of weights, and 1 GiB of cache for each 8,192 tokens.
        ("Llama-3.1-8B", "ml.g5.xlarge", {}, "refused"),
        ("Llama-3.1-8B", "ml.g5.xlarge", {"max_model_len": 8192}, "fits"),
        ("Llama-3.1-8B", "ml.g5.xlarge", {"max_model_len": "32K"}, "warned"),
        ("Llama-3.1-8B", "ml.g5.xlarge", {"max_model_len": 32768, "kv_cache_dtype": "fp8"}, "fits"),
        ("Llama-3.1-8B", "ml.g5.xlarge", {"max_model_len": 32768, "quantization": "fp8"}, "fits"),
        ("Llama-3.1-8B", "ml.g5.xlarge", {"max_model_len": 8192, "gpu_memory_utilization": 0.5}, "refused"),
        ("Llama-3.1-8B", "ml.g5.xlarge", {"max_model_len": 1024, "dtype": "float32"}, "refused"),
        ("Llama-3.1-8B", "ml.g5.xlarge", {"max_model_len": "auto"}, "fits"),
        ("Llama-3.1-8B", "ml.g5.12xlarge", {}, "fits"),
        ("Llama-3.1-8B", "ml.g5.12xlarge", {"data_parallel_size": 4}, "refused"),
        ("Llama-3.1-8B", "ml.g5.12xlarge", {"tensor_parallel_size": 1, "pipeline_parallel_size": 4}, "fits"),
        ("Llama-3.1-8B", "ml.g6e.xlarge", {}, "fits"),
        ("Llama-2-13B", "ml.g5.xlarge", {"max_model_len": 512}, "refused"),
        ("Llama-2-13B", "ml.g5.xlarge", {"cpu_offload_gb": 10}, "warned"),
        ("Llama-2-13B", "ml.g5.xlarge", {"quantization": "bitsandbytes"}, "warned"),
        ("Llama-2-13B", "ml.g5.12xlarge", {}, "fits"),
        ("Llama-2-13B", "ml.g5.12xlarge", {"max_model_len": 8192}, "refused"),
        ("Llama-3.1-70B", "ml.g5.12xlarge", {"max_model_len": 1024}, "refused"),
        ("Llama-3.1-70B", "ml.g5.48xlarge", {"max_model_len": 8192}, "fits"),
        ("Llama-3.1-70B", "ml.p4d.24xlarge", {}, "fits"),
        ("Mistral-7B-v0.3", "ml.g5.xlarge", {}, "fits"),
        ("Qwen2.5-14B", "ml.g6e.xlarge", {}, "refused"),
        ("Qwen3-32B", "ml.g6.12xlarge", {"max_model_len": 16384}, "fits"),
    ],
)
def test_what_surely_cannot_fit_is_refused_and_what_is_close_draws_a_warning(
    tmp_path, name, instance_type, options, expected
):
    assert verdict(instance_type, config_file(tmp_path, name), **options)[0] == expected


@pytest.mark.parametrize(("name", "shorter_helps"), [("Llama-3.1-8B", True), ("Llama-3.1-70B", False)])
def test_the_type_and_the_length_that_a_refusal_names_do_fit(tmp_path, name, shorter_helps):
    config = config_file(tmp_path, name)
    _, message = verdict("ml.g5.xlarge", config)
    assert verdict(re.search(r"ml\.\S+$", message)[0], config)[0] == "fits"
    length = re.search(r"'max_model_len': (\d+)", message)
    assert bool(length) == shorter_helps
    assert not length or verdict("ml.g5.xlarge", config, max_model_len=int(length[1]))[0] == "fits"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_type": "novel"}, "an estimate for a 'novel' model"),
        ({"quantization_config": {"quant_method": "quark"}}, "quantized with quark"),
        ({"hidden_size": "8192"}, "cannot be worked out"),
        ({"num_attention_heads": 0}, "cannot be worked out"),
    ],
)
def test_a_model_whose_size_is_in_doubt_is_never_refused(tmp_path, changes, reason):
    outcome, message = verdict("ml.g5.xlarge", config_file(tmp_path, "Llama-3.1-70B", **changes))
    assert (outcome, reason in message) == ("warned", True)


class TestFilesBesideTheConfig:
    """Llama 3.1 70B has 131 GiB of weights in 16 bits, and four L4s have 89 GiB."""

    FP8 = json.dumps({"producer": {"name": "x" * 600}, "quantization": {"quant_algo": "FP8"}})

    @pytest.mark.parametrize("argument", ["config", "model_data"])
    def test_a_quantization_in_a_file_of_its_own_counts(self, tmp_path, argument):
        folder = write_files(tmp_path / "m", {"model.safetensors": b"weights", "tokenizer.json": b"{}"})
        config_file(folder, "Llama-3.1-70B")
        with expecting("cannot start"):
            place("ml.g6.12xlarge", **{argument: folder}, engine_options={"max_model_len": 8192})
        write_files(folder, {"hf_quant_config.json": self.FP8})
        assert place("ml.g6.12xlarge", **{argument: folder}, engine_options={"max_model_len": 8192})[1] == ""

    @pytest.mark.parametrize(("gib", "expected"), [(10, "fits"), (19, "warned"), (40, "refused")])
    def test_an_index_settles_the_fit_of_any_architecture(self, tmp_path, gib, expected):
        index = {"metadata": {"total_size": gib * 2**30}, "weight_map": {"a": "model-00001-of-00001.safetensors"}}
        files = {"config.json": '{"model_type": "novel"}', "model.safetensors.index.json": json.dumps(index)}
        assert verdict("ml.g5.xlarge", write_files(tmp_path, files) / "config.json")[0] == expected

    def test_a_copy_under_another_name_has_no_neighbours(self, tmp_path):
        write_files(tmp_path, {"hf_quant_config.json": self.FP8, "big.json": json.dumps(config_of("Llama-3.1-70B"))})
        assert verdict("ml.g6.12xlarge", tmp_path / "big.json", max_model_len=8192)[0] == "refused"


@pytest.mark.parametrize(
    ("props", "complaint", "warning"),
    [
        ({"framework_version": "2.6"}, "activation ordering", None),
        ({"framework_version": "2.4"}, None, None),
        ({"framework_version": "2"}, None, "activation ordering"),
    ],
)
def test_a_quantization_is_judged_by_the_vllm_in_the_image(tmp_path, props, complaint, warning):
    reordered = {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": True}
    config = config_file(tmp_path, "Mistral-7B-v0.3", quantization_config=reordered)
    with expecting(complaint):
        _, warnings = place("ml.g5.xlarge", config=config, **props)
        assert warning in warnings if warning else warnings == ""


@pytest.mark.parametrize(
    ("version", "advice"),
    [("0.30.0", "give '2.6', which has vLLM 0.30.0"), ("v0.27", "give '2.4'"), ("0.3", "one of those, or image_uri")],
)
def test_a_version_of_vllm_is_answered_with_the_image_that_has_it(version, advice):
    with pytest.raises(ValueError, match=f"version of AWS's image, not of the vLLM in it.*{advice}"):
        place("ml.g5.xlarge", framework_version=version)


def test_a_component_is_judged_by_its_own_gpus(tmp_path):
    config = config_file(tmp_path, "Llama-2-13B")
    assert [verdict("ml.g5.12xlarge", config, gpus=gpus)[0] for gpus in (1, 2)] == ["refused", "fits"]


def test_a_local_model_is_its_own_config(tmp_path):
    folder = write_files(tmp_path / "m", {"model.safetensors": b"weights", "tokenizer.json": b"{}"})
    config_file(folder, "Llama-2-13B")
    with expecting("cannot start"):
        place("ml.g5.xlarge", model_data=folder)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"", "not JSON"), (b"[]", "no JSON object"), (b"[" * 10**5, "not JSON"), (None, "exist")],
)
def test_a_config_that_cannot_be_read_is_refused(tmp_path, content, complaint):
    write_files(tmp_path, {} if content is None else {"config.json": content})
    with expecting(complaint):
        place("ml.g5.xlarge", config=tmp_path / "config.json")


def test_a_config_is_a_path():
    with expecting("the path of a local copy"):
        place("ml.g5.xlarge", config={"model_type": "llama"})


@pytest.mark.parametrize(
    ("name", "instance_type", "gpus", "options", "size", "used"),
    [
        (None, "ml.g5.xlarge", None, {}, 1, 1),
        (None, "ml.g5.48xlarge", None, {}, 8, 8),
        (None, "ml.g5.48xlarge", 2, {}, 2, 2),
        (None, "ml.g5.48xlarge", None, {"data_parallel_size": 2}, 4, 8),
        (None, "ml.g5.48xlarge", None, {"tensor_parallel_size": 2}, 2, 2),
        pytest.param("Qwen2.5-7B", "ml.g5.48xlarge", None, {}, 4, 4, id="28 heads cannot be split 8 ways"),
    ],
)
def test_the_tensor_parallel_size_follows_the_gpus(tmp_path, name, instance_type, gpus, options, size, used):
    placed, _ = place(instance_type, gpus=gpus, config=name and config_file(tmp_path, name), engine_options=options)
    assert placed.definitions[0].environment[TENSOR_SIZE] == str(size)
    assert placed.gpu_use(describe(instance_type)).count == used


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tensor_parallel_size": 16}, "need 16 GPUs, but it gets 8"),
        ({"tensor_parallel_size": 8}, "does not divide the model's 28 heads; use 4"),
        ({"tensor_parallel_size": "all"}, "give a number"),
        ({"tensor_parallel_size": 1.5}, "give a whole number"),
        ({"max_lora_rank": 48}, "choose from 1, 8, 16"),
        ({"enable_expert_parallel": True}, "has no experts"),
        ({"gpu_memory_utilization": 90}, "at most 1"),
        ({"max model len": 1}, "has the name"),
        ({"max_model_len": 1, "--max-model-len": 2}, "once"),
        ({"model": "gpt2"}, "give model_id"),
        ({"chat_template": object()}, "give a number, a boolean"),
    ],
)
def test_options_that_vllm_would_stop_on_are_refused(tmp_path, options, complaint):
    with expecting(complaint):
        place("ml.g5.48xlarge", config=config_file(tmp_path, "Qwen2.5-7B"), engine_options=options)


def test_engine_options_become_the_images_variables(stack):
    options = {
        "max-model-len": CfnParameter(stack, "Length", type="Number").value_as_number,
        "enable_lora": True,
        "enable_prefix_caching": False,
        "disable_log_stats": False,
        "seed": None,
        "limit_mm_per_prompt": {"image": 2},
        "served_model_name": ["chat", "a b"],
    }
    hosted(stack, "variant", framework_model(stack, "VllmModel", engine_options=options), "ml.g5.xlarge")
    assert flat(only(template_of(stack), "SageMaker::Model"))["PrimaryContainer"]["Environment"] == {
        "SM_VLLM_MODEL": "/opt/ml/model",
        "SM_VLLM_MAX_MODEL_LEN": "<Length>",
        "SM_VLLM_ENABLE_LORA": "true",
        "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "true",
        "SM_VLLM_NO_ENABLE_PREFIX_CACHING": "true",
        "SM_VLLM_LIMIT_MM_PER_PROMPT": '{"image":2}',
        "SM_VLLM_SERVED_MODEL_NAME": '["chat","a b"]',
        TENSOR_SIZE: "1",
    }


def test_an_option_that_is_set_twice_is_refused():
    with expecting("in engine_options only"):
        place("ml.g5.xlarge", engine_options={"seed": 1}, environment={"SM_VLLM_SEED": "2"})


def test_the_endpoint_is_told_what_the_model_needs(tmp_path):
    small, _ = place("ml.g5.xlarge", config=config_file(tmp_path, "SmolLM2-135M"))
    assert (small.ami_version, small.serves_adapters) == ("al2023-ami-sagemaker-inference-gpu-4-1", False)
    assert all((small.least_busy, small.streams, small.fills_gpu_memory))
    large, _ = place("ml.p5.48xlarge", config=config_file(tmp_path, "Llama-3.1-70B"))
    from_hub, _ = place("ml.p5.48xlarge", config=tmp_path, model_data=None, model_id="org/model")
    timeouts = [(each.download_timeout_s, each.startup_timeout_s) for each in (small, large, from_hub)]
    assert timeouts == [(1200, 1200), (3600, 2400), (None, 3600)]


class TestPool:
    def test_types_with_as_many_gpus_share_a_model_and_others_get_their_own(self):
        types = ("ml.g5.12xlarge", "ml.g6.12xlarge", "ml.g6e.2xlarge")
        placed, _ = place(*types)
        first, second, third = (placed.name_on(describe(name)) for name in types)
        assert placed.name == first == second != third
        assert [each.environment[TENSOR_SIZE] for each in placed.definitions] == ["4", "4", "1"]

    def test_the_model_must_fit_every_type(self, tmp_path):
        with expecting("of ml.g6.xlarge"):
            place("ml.g5.12xlarge", "ml.g6.xlarge", config=config_file(tmp_path, "Llama-2-13B"))

    def test_the_newest_driver_that_any_type_needs_serves_all(self):
        placed, _ = place("ml.g5.xlarge", "ml.g7e.2xlarge", name="TensorFlowModel")
        assert placed.ami_version == "al2023-ami-sagemaker-inference-gpu-4-1"

    @pytest.mark.parametrize(
        "types",
        [("ml.g5.xlarge", "ml.c5.xlarge"), ("ml.c5.xlarge", "ml.c7g.xlarge"), ("ml.p3.2xlarge", "ml.g5.xlarge")],
    )
    def test_types_that_cannot_share_a_host_image_are_refused(self, types):
        with expecting(f"fallback_instance_types has '{types[1]}'"):
            place(*types, name="PyTorchModel")
