"""What we assume of vLLM, held against the source in its makers' own wheel. That needs a GPU, so it is mostly read."""

import ast
import dataclasses
import math
import re
import sys
import zipfile
from types import SimpleNamespace
from unittest import mock

import pytest

from steadyserve.models.language import adapters
from steadyserve_control.spec.language import fit, quantization, splitting
from steadyserve_control.spec.language.options import SWITCHES_WITHOUT_A_NO
from tests.integration.kubernetes import programs
from tests.support.cdk.frameworks import framework_model, hosted
from tests.support.cdk.templates import only, template_of

PACKAGE = "vllm==0.30.0"  # What AWS's image 2.6 has.


@pytest.fixture(scope="module")
def source():
    def download(folder):
        programs.run(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "-d", folder, PACKAGE)

    (path,) = programs.installed("vllm-wheel", [PACKAGE], download).glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        yield lambda *names: "".join(wheel.read(f"vllm/{name}.py").decode() for name in names)


def flag(option):
    return f'"--{option.lower().replace("_", "-")}"'


def test_every_variable_in_the_template_is_a_flag_or_a_variable_of_vllms(stack, source):
    props = {"model_data": None, "model_id": "org/model", "revision": "1f2e", "engine_options": {"enable_lora": True}}
    hosted(stack, "variant", framework_model(stack, "VllmModel", **props), "ml.g5.12xlarge")
    variables = only(template_of(stack), "SageMaker::Model")["PrimaryContainer"]["Environment"]
    assert len(variables) == 5
    for name in variables:
        if name.startswith("SM_VLLM_"):
            assert flag(name.removeprefix("SM_VLLM_")) in source("engine/arg_utils")
        else:
            assert f'"{name}": ' in source("envs")


def test_the_options_that_the_fit_check_reads_exist(source):
    assert [option for option in fit.OPTIONS_READ if flag(option) not in source("engine/arg_utils")] == []


def test_the_switches_without_a_no_form_are_the_listed_ones(source):
    text = source("engine/arg_utils", "entrypoints/launchers/cli_args")
    plain = re.findall(r'"--([a-z-]+)",(?:(?!add_argument).)*?"store_true"', text, re.DOTALL)
    assert {name.replace("-", "_") for name in plain} == SWITCHES_WITHOUT_A_NO


def test_a_refusal_allows_for_all_the_memory_that_vllm_takes_by_default(source):
    default = re.search(r"gpu_memory_utilization: float = Field\(default=([0-9.]+)", source("config/cache"))
    assert float(default[1]) == max(fit.DEFAULT_SHARES)


def definition(text, name, **names):
    """One function or class of vLLM's, run without the imports of its module."""
    (node,) = (node for node in ast.parse(text).body if getattr(node, "name", None) == name)
    exec(f"from typing import *\n{ast.unparse(node)}", names)
    return names[name]


def refuses(call, *arguments):
    try:
        call(*arguments)
    except ValueError:
        return True
    return False


def test_the_tables_of_the_checks_are_vllms(source):
    assert f"MaxLoRARanks = Literal{list(adapters.RANKS)}" in source("config/lora")
    assert f"max_lora_rank: MaxLoRARanks = {adapters.USUAL_RANK}\n" in source("config/lora")
    padding = f"DEFAULT_VOCAB_PADDING_SIZE = {splitting.VOCABULARY_PADDING}\n"
    assert padding in source("model_executor/layers/vocab_parallel_embedding")
    methods = source("model_executor/layers/quantization/__init__", "model_executor/layers/quantization/inc/inc")
    assert [name for name in (*quantization.METHODS, "bitsandbytes") if f'"{name}"' not in methods] == ["bitsandbytes"]


@pytest.mark.parametrize(
    "change",
    [
        *(
            {},
            {"r": 17},
            {"r": 0},
            {"lora_alpha": ...},
            {"target_modules": ...},
            {"use_dora": True},
            {"use_rslora": True},
        ),
        *(
            {"bias": "all"},
            {"bias": None},
            {"modules_to_save": ["lm_head"]},
            {"modules_to_save": []},
            {"use_dora": None},
        ),
    ],
    ids=str,
)
def test_an_adapter_is_refused_exactly_if_vllms_own_check_refuses_it(source, change):
    config = {"r": 16, "lora_alpha": 32, "target_modules": ["q_proj"], **change}
    config = {name: value for name, value in config.items() if value is not ...}
    names = {name: getattr(dataclasses, name) for name in dataclasses.__all__}
    helper = definition(
        source("lora/peft_helper"), "PEFTHelper", **names, math=math, logger=mock.Mock(), LoRAConfig=object
    )
    theirs = refuses(lambda: helper.from_dict(config).validate_legal(SimpleNamespace(max_lora_rank=16)))
    assert refuses(adapters.check_adapter, "It", config, {}) == theirs


@pytest.mark.parametrize("group", [-1, 128])
@pytest.mark.parametrize("ordered", [False, True])
def test_activation_ordering_is_refused_exactly_if_vllms_own_check_refuses_it(source, ordered, group):
    check = definition(
        source("model_executor/layers/quantization/utils/gptq_utils"), "normalize_and_validate_gptq_desc_act"
    )
    ours = quantization.Quantization({"quant_method": "gptq", "bits": 4, "group_size": group, "desc_act": ordered})
    assert bool(ours.objection(quantization.RELEASE)) == refuses(check, ordered, group, {})
