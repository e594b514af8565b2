"""The generated files, read by TensorFlow Serving's own proto and by TensorFlow."""

import json
import os
import subprocess

from steadyserve_k8s import Model, Versions
from tests.integration.kubernetes import programs
from tests.support.environment import tool_python
from tests.support.kubernetes.charts import EMBEDDED_MODEL, EXAMPLES, Manifests, example_yaml, manifests
from tests.support.kubernetes.local_pod import LocalPod

PARSE = """
import json, sys
from google.protobuf import json_format, text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig
config = text_format.Parse(sys.stdin.read(), ModelServerConfig())
print(json.dumps(json_format.MessageToDict(config, preserving_proto_field_name=True)))
"""

PREDICT = """
import sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
(answer,) = model.signatures["serving_default"](tf.constant([1.0, 2.0, 5.0])).values()
print(answer.numpy().tolist())
"""


def python_with_tensorflow(code, *arguments, text=None):
    env = {**os.environ, "PYTHONPATH": str(programs.serving_protos())}
    command = [tool_python("tensorflow"), "-c", code, *arguments]
    result = subprocess.run(command, input=text, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def parsed_models(found):
    return python_with_tensorflow(PARSE, text=found.files["models.config"])["model_config_list"]["config"]


def test_each_policy_parses_to_what_was_asked():
    path = """gs://b/a "quoted" \\n $(word) é' } config { name: "other"""
    models = [
        Model("My.Model", path, versions=Versions.latest(3)),
        Model("every", "gs://b/every", versions=Versions.all()),
        Model("labelled", "s3://b/labelled", version_labels={"stable": 0, "canary": 1_800_000_000_000}),
    ]
    platform = {"model_platform": "tensorflow"}

    assert parsed_models(manifests(models=models)) == [
        {"name": "My.Model", "base_path": path, **platform, "model_version_policy": {"latest": {"num_versions": 3}}},
        {"name": "every", "base_path": "gs://b/every", **platform, "model_version_policy": {"all": {}}},
        {
            "name": "labelled",
            "base_path": "/mnt/s3/labelled",
            **platform,
            "model_version_policy": {"specific": {"versions": ["0", "1800000000000"]}},
            "version_labels": {"stable": "0", "canary": "1800000000000"},
        },
    ]


def test_every_example_s_configuration_parses():
    for path in (each for each in EXAMPLES if "vllm" not in each.name):
        assert parsed_models(Manifests(example_yaml(path)).serving), path


def test_the_embedded_model_answers_from_where_the_server_would_load_it(tmp_path):
    (base_path,) = LocalPod(manifests(model_path=EMBEDDED_MODEL), tmp_path).base_paths
    assert python_with_tensorflow(PREDICT, base_path / "1") == [3.5, 4.0, 5.5]
