"""Builds cdk8s charts and reads their manifests."""

import copy
import runpy

import yaml
from cdk8s import App

from steadyserve_k8s import ExistingServing, TfServing, VllmServing
from tests.support.environment import ROOT

EMBEDDED_MODEL = ROOT / "stacks" / "half_plus_three"
EXAMPLES = [ROOT / "cdk8s_app.py", *sorted((ROOT / "examples" / "kubernetes").glob("*.py"))]


def new_chart(id="ranker", **settings):
    """A chart in an app of its own."""
    model = {} if "models" in settings else {"model_name": "ranker", "model_path": "gs://models/ranker"}
    return TfServing(App(), id, **{**model, "namespace": "serving", **settings})


def vllm_chart(**settings):
    model = {"model_name": "chat", "model_path": "s3://weights/chat/", "namespace": "serving"}
    return VllmServing(App(), "chat", **{**model, **settings})


def existing_chart(server="sglang", **settings):
    theirs = {"deployment": "theirs", "container": "main", "namespace": "serving"}
    return ExistingServing(App(), "search", server=server, **{**theirs, **settings})


def yaml_of(chart):
    return App.of(chart).synth_yaml()


def example_yaml(path):
    return runpy.run_path(str(path))["app"].synth_yaml()


class Manifests(list):
    """The objects in a YAML text."""

    def __init__(self, text):
        super().__init__(yaml.safe_load_all(text))

    @classmethod
    def of(cls, chart):
        return cls(yaml_of(chart))

    @property
    def controller(self):
        """The controller's objects alone."""
        return self._labelled("steadyserve-controller")

    @property
    def serving(self):
        """The servers' objects alone."""
        return self._labelled("tensorflow-serving", "vllm")

    def _labelled(self, *names):
        chosen = copy.copy(self)
        chosen[:] = [each for each in self if each["metadata"]["labels"].get("app.kubernetes.io/name") in names]
        return chosen

    @property
    def kinds(self):
        return [found["kind"] for found in self]

    def only(self, kind):
        (found,) = (found for found in self if found["kind"] == kind)
        return found

    def spec(self, kind):
        return self.only(kind)["spec"]

    def config_map(self, name):
        (found,) = (found for found in self if found["kind"] == "ConfigMap" and found["metadata"]["name"] == name)
        return found

    @property
    def pod(self):
        return self.spec("Deployment")["template"]["spec"]

    @property
    def containers(self):
        return {
            container["name"]: container for container in self.pod.get("initContainers", []) + self.pod["containers"]
        }

    @property
    def server(self):
        return self.containers["server"]

    @property
    def flags(self):
        return dict(argument.removeprefix("--").split("=", 1) for argument in self.server["args"] if "=" in argument)

    @property
    def files(self):
        (volume,) = (volume for volume in self.pod["volumes"] if volume["name"] == "config")
        return self.config_map(volume["configMap"]["name"])["data"]


def manifests(**settings):
    return Manifests.of(new_chart(**settings))
