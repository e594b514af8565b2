"""The fit check and the tensor parallel size, with no CDK: GPUs are a count and a memory."""

import json
import random
import subprocess
import sys

import pytest

from steadyserve_control.spec.language.architecture import Architecture
from steadyserve_control.spec.language.checkpoint import Checkpoint
from steadyserve_control.spec.language.plan import Gpus, length_objection, objections_anywhere, plan
from steadyserve_control.spec.model_files import FileFacts
from tests.support.language_models import PUBLISHED, config_of

GIB = 2**30
A10, H100, H200 = 22888, 81920, 144384
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128}
FP8_BLOCKS = {"quant_method": "fp8", "weight_block_size": [128, 128]}
W4A16 = {"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": {"num_bits": 4, "group_size": 128}}}}
TEN_KV_HEADS = {"num_attention_heads": 40, "num_key_value_heads": 10, "hidden_size": 5120, "intermediate_size": 15360}


def checkpoint(config, files=(), options=()):
    """Each of `files` is a size in GiB, or the content of a JSON file."""
    facts = {}
    for name, value in {"config.json": config, **dict(files)}.items():
        text = json.dumps(value).encode()
        facts[name] = FileFacts(len(text), text) if isinstance(value, dict) else FileFacts(int(value * GIB), b"")
    return Checkpoint.of("It", facts, dict(options))


def planned(config, count, memory_mib=H100, files=(), **options):
    options = {name: str(value).lower() for name, value in options.items()}
    return plan(config and checkpoint(config, files, options), options, Gpus("these", count, memory_mib))


def codes(result):
    return [("refused " if each.fatal else "") + each.code for each in result.objections]


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_parameters_are_the_published_ones(name):
    config, billions = PUBLISHED[name]
    assert Architecture(config).parameters / 1e9 == pytest.approx(billions, rel=0.006)


@pytest.mark.parametrize(
    ("name", "changes", "tensor_size", "values"),
    [
        pytest.param("Qwen2.5-14B", {}, 1, 24 * GIB // 2, id="a published error of vLLM's asks for 24 GiB"),
        pytest.param("Qwen2.5-7B", {}, 8, 28 * 131072 * 256, id="heads are copied when GPUs outnumber them"),
        pytest.param("DeepSeek-V3", {}, 8, 61 * 131072 * 576, id="every GPU keeps the whole latent"),
        pytest.param("Mistral-7B-v0.3", {"sliding_window": 4096}, 1, 32 * 4096 * 2048, id="a window"),
        pytest.param("Gemma-3-27B", {}, 1, (10 * 131072 + 52 * 1024) * 4096, id="a window in five layers of six"),
        pytest.param(
            "Llama-3.1-8B",
            {"layer_types": ["linear_attention", "full_attention"] * 16},
            1,
            16 * 131072 * 2048,
            id="hybrid",
        ),
    ],
)
def test_the_cache_for_131072_tokens(name, changes, tensor_size, values):
    assert Architecture(config_of(name, **changes)).cache_values(131072, tensor_size) == values


@pytest.mark.parametrize(
    ("name", "changes", "gpus", "size", "reason"),
    [
        ("Llama-3.1-8B", {}, 8, 8, None),
        ("Llama-3.1-8B", TEN_KV_HEADS, 8, 2, "8 does not divide the model's 10 key-value heads"),
        ("Llama-3.1-8B", {**TEN_KV_HEADS, "vocab_size": 32000}, 8, 5, "10 key-value heads"),
        ("Llama-3.1-8B", {**TEN_KV_HEADS, "vocab_size": 31999}, 5, 5, None),
        ("Llama-3.1-8B", TEN_KV_HEADS, 5, 2, "padded vocabulary of 128256"),
        ("Llama-3.1-8B", {"intermediate_size": 14340}, 8, 4, "feed-forward size of 14340"),
        ("Llama-3.1-8B", {"intermediate_size": 11520}, 4, 4, None),
        ("Llama-3.1-8B", {"intermediate_size": 11520, "quantization_config": AWQ}, 4, 2, "groups of 128"),
        ("Llama-3.1-8B", {"intermediate_size": 11520, "quantization_config": W4A16}, 4, 2, "groups of 128"),
        ("Llama-3.1-8B", {"intermediate_size": 11520, "quantization_config": FP8_BLOCKS}, 4, 2, "groups of 128"),
        ("Llama-3.1-8B", {"intermediate_size": 11520, "quantization_config": AWQ | {"group_size": -1}}, 4, 4, None),
        ("Llama-3.1-8B", {"head_dim": 80, "quantization_config": AWQ}, 8, 4, "attention size of 2560"),
        ("Llama-3.1-8B", {"head_dim": 64, "quantization_config": FP8_BLOCKS}, 8, 4, "key size of 512"),
        ("Llama-3.1-8B", {"linear_num_key_heads": 4}, 8, 4, "linear_num_key_heads of 4"),
        ("Llama-3.1-8B", {"model_type": "novel", "num_key_value_heads": 10, "num_attention_heads": 40}, 4, 2, "10 key"),
        ("Qwen3-30B-A3B", {}, 8, 8, None),
        ("Qwen3-30B-A3B", {"quantization_config": FP8_BLOCKS}, 8, 2, "experts' size of 768"),
        ("Gemma-3-27B", {"vision_config": {"num_attention_heads": 12}}, 8, 4, "12 vision heads"),
    ],
)
def test_the_size_is_the_largest_that_divides_everything(name, changes, gpus, size, reason):
    result = planned(config_of(name, **changes), gpus)
    assert (result.tensor_parallel_size, codes(result)) == (size, ["idleGpus"] if reason else [])
    assert not reason or reason in result.objections[0].message


def test_whole_experts_need_not_divide():
    config = config_of("Qwen3-30B-A3B", quantization_config=FP8_BLOCKS)
    assert planned(config, 8, enable_expert_parallel=True).tensor_parallel_size == 8


def test_a_size_that_is_only_in_doubt_is_chosen_if_the_model_needs_it():
    result = planned(config_of("Qwen3-30B-A3B", quantization_config=FP8_BLOCKS), 4, 16384)
    assert (result.tensor_parallel_size, codes(result)) == (4, ["unevenSplit"])
    assert "enable_expert_parallel" in result.objections[0].message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"quantization_config": AWQ}, "refused unevenSplit"),
        ({"quantization_config": AWQ | {"modules_to_not_convert": ["mlp"]}}, "unevenSplit"),
        ({"quantization_config": AWQ, "model_type": "novel"}, "unevenSplit"),
        ({"num_attention_heads": 14, "model_type": "novel"}, "refused unevenSplit"),
    ],
)
def test_a_stated_size_is_refused_only_if_it_surely_fails(changes, expected):
    config = config_of("Llama-3.1-8B", intermediate_size=11520, **changes)
    assert codes(planned(config, 4, tensor_parallel_size=4)) == [expected]


@pytest.mark.parametrize(
    ("gpus", "options", "size", "expected"),
    [
        (1, {}, 1, []),
        (4, {}, 4, []),
        (8, {}, 8, ["splitNotChecked"]),
        (6, {}, 4, ["idleGpus"]),
        (6, {"tensor_parallel_size": 6}, 6, []),
    ],
)
def test_an_unknown_model_gets_a_power_of_two_and_is_told(gpus, options, size, expected):
    result = planned(None, gpus, **options)
    assert bool(result.note) == (gpus == 4)
    assert (result.tensor_parallel_size, codes(result)) == (size, expected)


@pytest.mark.parametrize(
    ("name", "changes", "gpus", "memory", "options", "expected"),
    [
        # An A10G has 22.35 GiB. Mixtral has 87 GiB of weights in 16 bits, and 4 GiB of cache.
        ("Mixtral-8x7B", {}, 4, A10, {}, ["refused mayNotFit"]),
        ("Mixtral-8x7B", {}, 8, A10, {}, []),
        ("Mixtral-8x7B", {"quantization_config": AWQ}, 1, A10, {}, ["refused mayNotFit"]),
        ("Mixtral-8x7B", {"quantization_config": AWQ}, 2, A10, {}, []),
        ("Mixtral-8x7B", {}, 8, A10, {"data_parallel_size": 8, "max_model_len": 8192}, []),
        ("DeepSeek-V3", {"quantization_config": FP8_BLOCKS}, 8, H100, {}, ["refused mayNotFit"]),
        ("DeepSeek-V3", {"quantization_config": FP8_BLOCKS}, 8, H200, {}, []),
        # 51 GiB of weights, and 10.4 GiB of cache where full attention would take 62.
        ("Gemma-3-27B", {}, 1, H100, {}, []),
        ("Gemma-3-27B", {}, 2, A10, {}, ["refused mayNotFit"]),
        ("Llama-3.1-70B", {"quantization_config": W4A16}, 4, A10, {"max_model_len": 32768}, []),
        # 7.5 GiB of weights at least, and 16 GiB of cache in 16 bits.
        ("Llama-3.1-8B", {"quantization_config": {"quant_algo": "FP8"}}, 1, A10, {}, ["refused mayNotFit"]),
        ("Llama-3.1-8B", {"quantization_config": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}, 1, A10, {}, []),
    ],
)
def test_experts_images_and_quantization_are_counted(name, changes, gpus, memory, options, expected):
    assert codes(planned(config_of(name, **changes), gpus, memory, **options)) == expected


@pytest.mark.parametrize(
    ("config", "files", "options", "gib"),
    [
        pytest.param({}, {"a.safetensors": 6, "b.safetensors": 4, "pytorch_model.bin": 10}, {}, 10, id="one form"),
        pytest.param({}, {"consolidated.safetensors": 9, "model.safetensors": 10}, {}, 9, id="Mistral's first"),
        pytest.param({}, {"model.safetensors": 10, "model.fp16.safetensors": 10}, {}, 10, id="no variants"),
        pytest.param({"torch_dtype": "float32"}, {"model.safetensors": 30}, {}, 15, id="float32 is halved"),
        pytest.param({}, {"model.safetensors": 30}, {"quantization": "fp8"}, 15, id="quantized as it loads"),
        pytest.param(
            {"quantization_config": {"quant_method": "quark"}}, {"model.safetensors": 7}, {}, 7, id="as it is"
        ),
        pytest.param(
            {},
            {"a": 5, "model.safetensors.index.json": {"metadata": {"total_size": 20 * GIB}, "weight_map": {"x": "a"}}},
            {},
            5,
            id="the files over a stale index",
        ),
        pytest.param(
            {},
            {
                "a": 5,
                "model.safetensors.index.json": {"metadata": {"total_size": 20 * GIB}, "weight_map": {1: "a", 2: "b"}},
            },
            {},
            20,
            id="the index over some of the files",
        ),
    ],
)
def test_the_size_on_disk_gives_the_weights(config, files, options, gib):
    assert planned({"model_type": "novel", **config}, 1, files=files, **options).weight_bytes == gib * GIB


def test_the_cache_of_an_unknown_architecture_refuses_nothing():
    config = config_of("Llama-3.1-8B", model_type="novel")
    assert codes(planned(config, 1, A10, {"model.safetensors": 15})) == ["mayNotFit"]


def test_gpus_that_a_tensor_split_cannot_use_are_offered_as_a_pipeline():
    config = config_of("Llama-3.1-8B", **TEN_KV_HEADS, num_hidden_layers=80, max_position_embeddings=8192)
    assert "{'pipeline_parallel_size': 2}" in planned(config, 4, A10).objections[-1].message
    assert codes(planned(config, 4, A10, pipeline_parallel_size=2)) == []


@pytest.mark.parametrize(
    ("quantization", "vllm", "expected"),
    [
        (AWQ, (0, 30, 0), []),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, (0, 30, 0), [False]),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, (0, 27, 1), []),
        ({**W4A16, "config_groups": {"a": {"weights": {"actorder": "group"}}}}, (0, 30, 0), [True]),
        ({**W4A16, "config_groups": {"a": {"weights": {"actorder": "weight"}}}}, (0, 30, 0), []),
    ],
)
def test_a_quantization_that_vllm_dropped_is_objected_to(quantization, vllm, expected):
    found = objections_anywhere(checkpoint({"quantization_config": quantization}), {}, vllm)
    assert [each.fatal for each in found] == expected


def test_no_value_in_a_configuration_breaks_the_checks():
    odd, chance = [None, 0, -1, 1, 1.5, 1e308, 10**30, True, "", "8", [], [[]], [{}], {}, {"a": []}], random.Random(0)
    more = ["layer_types", "rope_scaling", "quantization_config", "text_config", "moe", "vision_config", "head_dim"]
    for _ in range(2000):
        config = config_of(chance.choice(list(PUBLISHED)))
        quantization = {**AWQ, chance.choice([*AWQ, "weight_block_size", "actorder"]): chance.choice(odd)}
        config |= {"quantization_config": quantization} if chance.random() < 0.5 else {}
        config |= {name: chance.choice(odd) for name in chance.sample([*config, *more], 2)}
        assert 1 <= planned(config, 8, A10).tensor_parallel_size <= 8
        assert length_objection(checkpoint(config), {}) is None


def test_the_controller_starts_without_any_of_this():
    code = "import sys, steadyserve_control.handler; print([name for name in sys.modules if 'spec.language' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
