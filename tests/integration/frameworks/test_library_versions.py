"""Our tables of what each version of Transformers and XGBoost loads, held against those versions."""

import ast
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from steadyserve.models.frameworks import pipeline_tasks
from steadyserve.models.images.catalog import Release, versions
from steadyserve_control.spec.language.architecture import COUNTED_TYPES, Architecture
from tests.integration.kubernetes import programs
from tests.support.cdk.frameworks import framework_model
from tests.support.cdk.templates import new_stack, warning_ids
from tests.support.environment import OFFLINE, tool_python

*OLDER, NEWEST = versions("huggingface", "inference")
TAPAS = "TapasForQuestionAnswering"


def pip(name, package, *arguments):
    def install(folder):
        programs.run(sys.executable, "-m", "pip", *arguments, folder, "--only-binary=:all:", package)

    return programs.installed(name, [package], install)


def run_with(packages, *arguments):
    """Run the toolkits' Python, with a folder of packages ahead of its own."""
    env = {**OFFLINE, "PATH": os.defpath, "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(packages or "")}
    return subprocess.run([tool_python("toolkits"), *arguments], env=env, capture_output=True, text=True)


def ask(packages, *arguments):
    result = run_with(packages, *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def newest():
    packages = pip("transformers-newest", f"transformers=={NEWEST}", "install", "--target")
    answer = ask(packages, Path(__file__).with_name("ask_transformers.py"), *COUNTED_TYPES)
    assert answer["version"] == NEWEST
    return answer


def our_tasks(version):
    numbers = Release.find("huggingface", "inference", version).server_version
    return {task for task in pipeline_tasks.TASKS if not pipeline_tasks.judge_task(task, numbers)} - {"text-to-image"}


def test_the_tasks_are_those_of_the_newest_images_transformers(newest):
    assert our_tasks(NEWEST) == set(newest["tasks"])


@pytest.mark.parametrize("version", OLDER)
def test_the_tasks_are_those_in_the_source_of_each_older_one(version):
    (path,) = pip(f"transformers-{version}", f"transformers=={version}", "download", "--no-deps", "-d").glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        body = ast.parse(wheel.read("transformers/pipelines/__init__.py")).body
    tables = [node.value for node in body if ast.unparse(node).startswith(("SUPPORTED_TASKS =", "TASK_ALIASES ="))]
    assert our_tasks(version) == {key.value for table in tables for key in table.keys}


def test_the_toolkit_picks_the_tasks_that_we_expect(tmp_path):
    code = """
import json, pathlib, sys
from sagemaker_huggingface_inference_toolkit import transformers_utils as toolkit
def inferred(name, path=pathlib.Path(sys.argv[1])):
    path.write_text(json.dumps({"architectures": [name]}))
    return toolkit.infer_task_from_model_architecture(path)
print(json.dumps({name: inferred(name) for name in toolkit.ARCHITECTURES_2_TASK}))
"""
    # It lists Tapas with a task of its own, but a later entry wins.
    assert ask(None, "-c", code, tmp_path / "config.json") == {**pipeline_tasks.INFERRED, TAPAS: "question-answering"}


@pytest.mark.parametrize("model_type", sorted(COUNTED_TYPES))
def test_the_count_of_parameters_is_that_of_the_real_model_or_a_little_short(newest, model_type):
    config, parameters = newest["models"][model_type]
    assert Architecture(config).is_counted
    assert 0.97 <= Architecture(config).parameters / parameters <= 1
    untied = {name: value for name, value in config.items() if name != "tie_word_embeddings"}
    assert Architecture(untied).parameters <= parameters


def test_a_booster_draws_a_warning_if_the_images_xgboost_cannot_load_it(tmp_path):
    libraries = {"1.5-1": pip("xgboost-oldest", "xgboost==1.5.2", "install", "--no-deps", "--target"), "3.2-0": None}
    start = "import pickle, sys; sys.modules['sklearn'] = sys.modules['pandas'] = None; import numpy, xgboost\n"
    write = """
booster = xgboost.train({}, xgboost.DMatrix(numpy.ones((2, 1)), label=numpy.ones(2)), 1)
for name in ("bare", "booster.json"):
    booster.save_model(f"{sys.argv[1]}-{name}")
open(f"{sys.argv[1]}-booster.pkl", "wb").write(pickle.dumps(booster))
"""
    read = "pickle.load(open(sys.argv[1], 'rb')) if '.pkl' in sys.argv[1] else xgboost.Booster(model_file=sys.argv[1])"
    for version, packages in libraries.items():
        assert run_with(packages, "-c", start + write, tmp_path / version).returncode == 0
    failed, warned = set(), set()
    for path in sorted(tmp_path.iterdir()):
        for version, packages in libraries.items():
            if run_with(packages, "-c", start + read, path).returncode:
                failed.add((path.name, version))
            framework_model(stack := new_stack(), "XGBoostModel", model_data=path, framework_version=version)
            if warning_ids(stack):
                warned.add((path.name, version))
    # JSON states the version that wrote it only at its end, which synthesis does not keep.
    assert warned == failed - {("3.2-0-booster.json", "1.5-1")}
    assert ("1.5-1-booster.pkl", "3.2-0") in failed
