"""ExistingServing on a Deployment whose pods are real llama.cpp servers. A minute takes five seconds.

A fixed number of callers each stream one answer after another, so the load is the same on a machine of any speed.
"""

import json
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest
import urllib3

from steadyserve_k8s import Controller, Hysteresis, Load, describe_server
from tests.integration.kubernetes import programs
from tests.integration.kubernetes.cluster import is_ready
from tests.integration.kubernetes.controller.rig import ControllerPod, in_a_thread, list_targets
from tests.integration.kubernetes.prometheus import running_prometheus
from tests.support.environment import free_port
from tests.support.kubernetes.charts import Manifests, existing_chart, yaml_of
from tests.support.kubernetes.local_pod import eventually

SPEED, PATIENCE_S, SLOTS, BUSY = 12, 300, 2, 6
NAMESPACE, LABELS = "llama", {"app.kubernetes.io/instance": "theirs"}
AS_HELM_MADE_IT = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "theirs", "namespace": NAMESPACE},
    "spec": {
        "selector": {"matchLabels": LABELS},
        "template": {"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "main", "image": "llama.cpp"}]}},
    },
}
HTTP = urllib3.PoolManager(num_pools=20, maxsize=BUSY, retries=False, timeout=PATIENCE_S)


@contextmanager
def llama_server(program, model, log):
    port = free_port()
    flags = f"--host 127.0.0.1 --port {port} --metrics -np {SLOTS} -t 1 -c 512 --threads-http 16 --offline --no-webui"
    with log.open("w") as file:
        process = subprocess.Popen([program, "-m", model, *flags.split()], env={}, stdout=file, stderr=file)

    def is_healthy():
        assert process.poll() is None, log.read_text()
        with suppress(urllib3.exceptions.HTTPError):
            return HTTP.request("GET", f"http://127.0.0.1:{port}/health").status == 200

    try:
        eventually(is_healthy, PATIENCE_S)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


class Fleet:
    """The kubelet and the callers. `answers` has the address and the text of each stream that came whole."""

    def __init__(self, cluster, folder):
        self._cluster, self._folder = cluster, folder
        self._program, self._model = programs.llama_server(), programs.small_language_model() / "model.gguf"
        self.urls, self.callers, self.answers = {}, 0, []

    def follow(self, stop):
        with ExitStack() as every_server:
            servers = {}
            while not stop.wait(0.25):
                listed = (
                    pod for pod in self._cluster.pods(NAMESPACE) if LABELS.items() <= pod["metadata"]["labels"].items()
                )
                pods = {pod["metadata"]["name"]: pod for pod in listed}
                if pods.keys() != servers.keys():
                    urls = {name: url for name, url in self.urls.items() if name in pods}
                    for name in pods.keys() - servers.keys():
                        servers[name] = every_server.enter_context(ExitStack())
                        urls[name] = servers[name].enter_context(
                            llama_server(self._program, self._model, self._folder / name)
                        )
                    self.urls = urls
                    list_targets(self._folder / "pods.json", NAMESPACE, urls)
                    for name in servers.keys() - pods.keys():
                        servers.pop(name).close()
                for pod in (pod for pod in pods.values() if not is_ready(pod)):
                    self._cluster.make_ready(pod)

    def call(self, number, stop):
        body = {"prompt": "The capital of France is", "max_tokens": 16, "temperature": 0, "stream": True}
        while not stop.wait(0.01):
            if number < self.callers and (urls := sorted(self.urls.values())):
                url = urls[number % len(urls)]
                with suppress(urllib3.exceptions.HTTPError):  # Its pod was removed.
                    stream = HTTP.request("POST", f"{url}/v1/completions", json=body).data.decode()
                    *chunks, end = (each.removeprefix("data: ") for each in stream.strip().split("\n\n"))
                    assert end == "[DONE]", stream
                    self.answers.append((url, "".join(json.loads(each)["choices"][0]["text"] for each in chunks)))


@pytest.fixture(scope="module")
def fleet(api_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    fleet = Fleet(api_server, folder)
    api_server.start_controllers()
    api_server.kubectl("create", "namespace", NAMESPACE)
    api_server.apply(json.dumps(AS_HELM_MADE_IT))
    scrape = {"job_name": "pods", "file_sd_configs": [{"files": [str(folder / "pods.json")]}]}
    with ExitStack() as stack:
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}
        fleet.controller = Controller(prometheus_url=stack.enter_context(running_prometheus(folder / "store", config)))
        for number in range(BUSY):
            stack.enter_context(in_a_thread(lambda stop, number=number: fleet.call(number, stop)))
        stack.enter_context(in_a_thread(fleet.follow))
        yield fleet


def applied(cluster, chart, folder):
    cluster.apply(yaml_of(chart))
    return ControllerPod(cluster, Manifests.of(chart), folder)


def events(cluster, kind):
    found = cluster.get(f"/api/v1/namespaces/{NAMESPACE}/events")["items"]
    return "\n".join(
        each["message"] for each in found if (each["type"], each["involvedObject"]["name"]) == (kind, "theirs")
    )


def test_the_fleet_follows_streamed_load_up_and_down(api_server, fleet, tmp_path):
    def until(check):
        return eventually(check, PATIENCE_S)

    chart = existing_chart("llama.cpp", namespace=NAMESPACE)
    scaling = chart.auto_scale(max_replicas=3, controller=fleet.controller)
    # Six callers leave one pod with four waiting. Three pods have no queue, so only the second policy keeps them.
    scaling.scale_with(Hysteresis(1, upscale_delay_s=0, downscale_delay_s=60), load=Load.waiting())
    scaling.scale_with(Hysteresis(2.5, upscale_delay_s=0, downscale_delay_s=60), load=Load.in_flight())
    # This one never wants a second pod, but would keep the others from scaling in if its load could not be read.
    scaling.scale_with(Hysteresis(10**9, downscale_delay_s=0), load=Load.tokens())
    pod = applied(api_server, chart, tmp_path)

    fleet.callers = 1
    with pod.running(SPEED):
        until(lambda: fleet.answers and any(line.get("Load") is not None for line in pod.lines))
        assert (len(fleet.urls), "Paris" in fleet.answers[0][1]) == (1, True)

        fleet.callers = BUSY
        until(lambda: len({url for url, _ in fleet.answers}) >= 3)
        assert "Hysteresis on waiting wants the most" in events(api_server, "Normal")
        first = len(pod.lines)
        until(
            lambda: any(
                "on in_flight wants the most" in line.get("reason", "") and line.get("Ready") == 3
                for line in pod.lines[first:]
            )
        )

        fleet.callers = 1
        until(lambda: len(fleet.urls) == 1)
        served = len(fleet.answers)
        until(lambda: len(fleet.answers) > served)
    assert (
        api_server.deployment(NAMESPACE, "theirs")["spec"]["template"]["spec"]["containers"][0]["image"] == "llama.cpp"
    )


MISSPELT = describe_server("mine", labels=[], running="llamacpp:requests_processing", answers="llamacpp:answers_total")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"server": MISSPELT}, "Prometheus has no llamacpp:answers_total for the pods of theirs"),
        ({"server": "vllm"}, "Prometheus has no vllm:request_success_total"),
        ({"server": "vllm", "container": "server"}, "container is 'server', which theirs lacks; give main"),
    ],
)
def test_a_wrong_name_is_an_event_and_no_idle_fleet(api_server, fleet, tmp_path, settings, said):
    fleet.callers = 0
    api_server.kubectl("scale", "deployment/theirs", "--replicas=2", "-n", NAMESPACE)
    eventually(lambda: api_server.deployment(NAMESPACE, "theirs")["status"].get("readyReplicas") == 2, PATIENCE_S)
    chart = existing_chart(namespace=NAMESPACE, **settings)
    scaling = chart.auto_scale(max_replicas=3, controller=fleet.controller)
    scaling.scale_with(Hysteresis(60, downscale_delay_s=0), load=Load.invocations())
    pod = applied(api_server, chart, tmp_path)
    with pod.running(SPEED):
        eventually(lambda: said in events(api_server, "Warning"), PATIENCE_S)
    assert not any("Load" in line for line in pod.lines)
    assert api_server.deployment(NAMESPACE, "theirs")["spec"]["replicas"] == 2
