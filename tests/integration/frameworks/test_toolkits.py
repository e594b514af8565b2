"""AWS's toolkits and the real libraries load the archives that synthesis produced, with the template's variables."""

import io
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError, URLError

import pytest

from steadyserve_control.spec.model_files import read_facts
from tests.integration.kubernetes import programs
from tests.support.cdk.building import packed_path
from tests.support.cdk.frameworks import FRAMEWORKS, framework_model, hosted
from tests.support.cdk.templates import new_stack, only, template_of
from tests.support.environment import OFFLINE, ROOT, free_port, tool_python
from tests.support.files import write_files
from tests.support.saved_models import expecting

INPUTS, OUTPUTS = [[1.0], [2.0], [5.0]], [3.5, 4.0, 5.5]
# Left to themselves, both toolkits write their settings into /etc.
TORCHSERVE = """
from sagemaker_pytorch_serving_container import serving, torchserve
torchserve.TS_CONFIG_FILE = "ts.properties"
serving.main()
"""
MULTI_MODEL_SERVER = """
from sagemaker_inference import model_server
model_server.MMS_CONFIG_FILE = "mms.properties"
from sagemaker_huggingface_inference_toolkit import serving
serving.main()
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    programs.run(tool_python("toolkits"), Path(__file__).with_name("make_models.py"), folder)
    return folder


def as_in_a_container(folder, name, kind="variant", **props):
    """Synthesize, unpack the archive into `folder / "model"`, and return the variables with /opt/ml moved there."""
    stack = new_stack(folder / "out")
    hosted(stack, kind, framework_model(stack, name, **props), FRAMEWORKS[name].instance_type)
    variables = only(template_of(stack), "SageMaker::Model")["PrimaryContainer"].get("Environment", {})
    (folder / "model").mkdir()
    programs.run("tar", "-xzf", packed_path(folder / "out"), "-C", folder / "model")
    return {key: value.replace("/opt/ml", str(folder)) for key, value in variables.items()}


def python_output(code, folder, variables):
    env = {**OFFLINE, "PATH": os.defpath, **variables}
    result = subprocess.run([tool_python("toolkits"), "-c", code], cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@contextmanager
def serving(program, folder, variables):
    """Run a toolkit on loopback, and yield a function that posts to /invocations."""
    java = Path(shutil.which("java") or programs.from_conda_forge("java", "openjdk=17") / "java")
    address = f"http://127.0.0.1:{free_port()}"
    listening = {"INFERENCE_ADDRESS": address, "MANAGEMENT_ADDRESS": address}
    # The servers' sockets need a short path.
    with tempfile.TemporaryDirectory() as scratch, (folder / "log").open("w") as log:
        env = {
            **OFFLINE,
            **{f"{server}_{name}": value for server in ("TS", "MMS") for name, value in listening.items()},
            **dict.fromkeys(("HOME", "TMPDIR", "TEMP"), scratch),
            "PATH": os.pathsep.join(map(str, (tool_python("toolkits").parent, java.parent, os.defpath))),
            "TS_METRICS_ADDRESS": f"http://127.0.0.1:{free_port()}",
            "TS_GRPC_INFERENCE_PORT": str(free_port()),
            "TS_GRPC_MANAGEMENT_PORT": str(free_port()),
            "TS_DISABLE_SYSTEM_METRICS": "true",
            "HF_HUB_OFFLINE": "1",
            "SAGEMAKER_BASE_DIR": str(folder),
            "SAGEMAKER_MODEL_SERVER_WORKERS": "1",
            **variables,
        }
        command = [tool_python("toolkits"), "-c", program]
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True)

        def invoke(body):
            headers = {"Content-Type": "application/json", "Accept": "application/json"}
            request = urllib.request.Request(f"{address}/invocations", body.encode(), headers)
            deadline = time.monotonic() + 600
            while True:
                try:
                    with urllib.request.urlopen(request, timeout=600) as answer:
                        return json.load(answer)
                except URLError as error:
                    starting = not isinstance(error, HTTPError) or error.code in (404, 503)
                    waiting = starting and server.poll() is None and time.monotonic() < deadline
                    assert waiting, f"{error}\n{(folder / 'log').read_text()[-5000:]}"
                    time.sleep(0.5)

        try:
            yield invoke
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def test_torchserve_serves_torchscript_and_takes_the_large_requests_of_an_async_endpoint(models, tmp_path):
    variables = as_in_a_container(tmp_path, "PyTorchModel", "async", model_data=models / "scripted.pt")
    with serving(TORCHSERVE, tmp_path, variables) as invoke:
        assert invoke(json.dumps(INPUTS) + " " * 8_000_000) == [[output] for output in OUTPUTS]


def test_torchserve_reaches_handlers_of_any_name_with_their_modules(models, tmp_path):
    script = """
import torch
from shape import INPUTS

def model_fn(model_dir):
    line = torch.nn.Linear(INPUTS, 1)
    line.load_state_dict(torch.load(f"{model_dir}/state.pt"))
    return line

def output_fn(prediction, accept):
    return str(prediction.flatten().tolist())
"""
    source = write_files(tmp_path / "src", {"serve.py": script, "shape.py": "INPUTS = 1"})
    props = {"model_data": models / "state.pt", "entry_point": "serve.py", "source_dir": source}
    with serving(TORCHSERVE, tmp_path, as_in_a_container(tmp_path, "PyTorchModel", **props)) as invoke:
        assert invoke(json.dumps(INPUTS)) == OUTPUTS


def test_the_hugging_face_toolkit_serves_a_pipeline_with_handlers(models, tmp_path):
    script = "def predict_fn(data, pipeline):\n    return [pipeline.task, pipeline(data['inputs'])[0]['label']]\n"
    entry_point = write_files(tmp_path, {"serve.py": script}) / "serve.py"
    props = {"model_data": models / "classifier", "entry_point": entry_point, "task": "sentiment-analysis"}
    variables = as_in_a_container(tmp_path, "HuggingFaceModel", "async", **props)
    with serving(MULTI_MODEL_SERVER, tmp_path, variables) as invoke:
        assert invoke('{"inputs": "words"}' + " " * 8_000_000) == ["sentiment-analysis", "fine"]


def test_xgboost_loads_each_form_of_booster(models, tmp_path):
    files = {name: (models / name).read_bytes() for name in ("booster.json", "booster.ubj", "booster.pkl")}
    variables = as_in_a_container(tmp_path, "XGBoostModel", model_data=write_files(tmp_path / "m", files))
    code = f"""
import pathlib, pickle, xgboost
boosters = [
    pickle.loads(path.read_bytes()) if path.suffix == ".pkl" else xgboost.Booster(model_file=path)
    for path in pathlib.Path("model").iterdir()
]
print([booster.predict(xgboost.DMatrix({INPUTS})).tolist() for booster in boosters])
"""
    assert variables == {}  # With SAGEMAKER_PROGRAM, the image would look for a script.
    assert python_output(code, tmp_path, variables) == [pytest.approx(OUTPUTS)] * 3


def test_scikit_learn_loads_an_estimator_through_the_script_that_the_variables_name(models, tmp_path):
    props = {"model_data": models / "model.joblib", "entry_point": ROOT / "examples" / "frameworks" / "estimator.py"}
    code = f"""
import os, runpy
script = runpy.run_path(os.path.join(os.environ["SAGEMAKER_SUBMIT_DIRECTORY"], os.environ["SAGEMAKER_PROGRAM"]))
print(script["model_fn"]("model").predict({INPUTS}).tolist())
"""
    variables = as_in_a_container(tmp_path, "SklearnModel", **props)
    assert python_output(code, tmp_path, variables) == pytest.approx(OUTPUTS)


@pytest.mark.parametrize(
    ("name", "file", "complaint"),
    [
        ("PyTorchModel", "scripted-without-weights.pt", None),
        ("PyTorchModel", "state.pt", "not TorchScript"),
        ("PyTorchModel", "module.pt", "not TorchScript"),
        ("XGBoostModel", "wrapper.pkl", "no booster"),
        ("XGBoostModel", "dump.json", "no booster"),
    ],
)
def test_the_libraries_other_files_are_told_apart_without_loading_them(stack, models, name, file, complaint):
    with expecting(complaint):
        framework_model(stack, name, model_data=models / file)


@pytest.mark.parametrize(
    "file", ["scripted.pt", "state.pt", "booster.json", "booster.ubj", "classifier/model.safetensors"]
)
def test_the_libraries_files_are_refused_once_they_are_cut_short(models, file):
    whole = (models / file).read_bytes()
    read_facts("It", file, len(whole), io.BytesIO(whole))
    with expecting("copy it again"):
        read_facts("It", file, len(whole) - 30, io.BytesIO(whole[:-30]))


def test_the_library_in_the_vllm_image_finds_handlers_and_their_modules(models, tmp_path):
    script = "from wording import ANSWER\n\ndef custom_sagemaker_invocation_handler(request):\n    return ANSWER\n"
    source = write_files(tmp_path / "src", {"model.py": script, "wording.py": "ANSWER = 7"})
    variables = as_in_a_container(tmp_path, "VllmModel", model_data=models / "classifier", source_dir=source)
    code = """
from model_hosting_container_standards.sagemaker import handler_resolver
handler_resolver.register_sagemaker_overrides()
print(handler_resolver.handler_registry.get_handler("invoke")(None))
"""
    assert python_output(code, tmp_path, {**variables, "SAGEMAKER_MODEL_PATH": str(tmp_path / "model")}) == 7
