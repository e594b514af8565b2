"""import-linter can forbid only the libraries that it is told of. This holds the Lambda to an allow-list."""

import ast
import subprocess
import sys

import pytest

from tests.support.environment import ROOT

CONTROL = ROOT / "lambda" / "steadyserve_control"


def libraries_of(folder):
    found = set()
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                found.add(node.module.partition(".")[0])
    return {name for name in found - sys.stdlib_module_names if not name.startswith("mypy_boto3")}


@pytest.mark.parametrize("part", ["spec", "policy", "loop", "kubernetes"])
def test_what_runs_in_a_pod_needs_only_the_standard_library(part):
    assert libraries_of(CONTROL / part) == {"steadyserve_control"}


def test_the_lambda_imports_only_what_its_runtime_has():
    assert libraries_of(CONTROL) == {"steadyserve_control", "boto3", "botocore"}


def test_every_public_name_resolves():
    import steadyserve

    assert all(getattr(steadyserve, name).__name__ == name for name in steadyserve.__all__)


PLAIN_APP = """
import sys
from aws_cdk import App, Stack
from steadyserve import Endpoint, TensorFlowModel

stack = Stack(App(), "Stack")
model = TensorFlowModel(stack, "Model", model_data="s3://models/model.tar.gz", framework_version="2.20")
endpoint = Endpoint(stack, "Endpoint", model=model, instance_type="ml.c5.xlarge")
endpoint.auto_scale(max_capacity=2).scale_on_cpu(percent=70)
print(*{name.split(".")[1] for name in sys.modules if name.startswith("aws_cdk.aws_")})
"""


def test_a_plain_endpoint_loads_only_the_services_that_it_uses():
    loaded = subprocess.run([sys.executable, "-c", PLAIN_APP], check=True, capture_output=True, text=True).stdout
    assert set(loaded.split()) == {"aws_applicationautoscaling", "aws_iam", "aws_sagemaker"}
