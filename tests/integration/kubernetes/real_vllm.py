"""A real vLLM on the CPU, started by the chart's own command. Only `make real-vllm` collects this file.

It leaves its metrics page in build/, from where it may replace tests/steadyserve_control/spec/vllm_metrics.txt.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3
from pytest import approx

from steadyserve_control.kubernetes.load import PrometheusLoads
from steadyserve_control.kubernetes.transport import HttpServer
from steadyserve_control.loop.ports import LoadQuery
from steadyserve_control.loop.record import Record
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.pod import PodSetup
from steadyserve_control.spec.settings import Settings
from steadyserve_k8s import Controller, LatencyGoal
from tests.integration.kubernetes import programs
from tests.integration.kubernetes.prometheus import running_prometheus
from tests.support.environment import ROOT, free_port, tool_python
from tests.support.files import write_files
from tests.support.kubernetes.charts import Manifests, vllm_chart
from tests.support.kubernetes.local_pod import LocalPod, eventually

GOAL = LatencyGoal(seconds=1.7, first_chunk=True, between_tokens_s=0.12)
KEY = {"Authorization": "Bearer the-key"}
HTTP = urllib3.PoolManager(maxsize=8, retries=False, timeout=120)
ON_THIS_MACHINE = {
    **{"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"},
    **{"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1"},
}


def body(tokens, **more):
    return {"model": "chat", "prompt": "The capital of France is", "max_tokens": tokens, "ignore_eos": True, **more}


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    folder, port, model = tmp_path_factory.mktemp("vllm"), free_port(), programs.small_language_model()
    options = {"host": "127.0.0.1", "dtype": "float32", "max_model_len": 256, "max_num_seqs": 2, "enforce_eager": True}
    chart = vllm_chart(
        model_path="pvc://store/smol",
        config=model,
        gpus=0,
        engine_options=options,
        api_key_secret="key",
        env=ON_THIS_MACHINE,
    )
    chart.auto_scale(max_replicas=2, controller=Controller(prometheus_url="http://p")).scale_with(GOAL)
    found = Manifests.of(chart)
    found.serving.server["args"].append(f"--port={port}")
    path = f"{tool_python('vllm-cpu').parent}:{os.defpath}"
    pod = LocalPod(found.serving, folder / "pod", secrets={"key": {"token": "the-key"}}, path=path)
    pod.local("/models/smol").symlink_to(model)
    # The command asks for the version of a distribution named vllm, which this build is not.
    write_files(folder, {"site/vllm-0.32.0.dist-info/METADATA": b"Name: vllm\nVersion: 0.32.0+cpu\n"})
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        assert process.poll() is None, pod.log("server")
        with suppress(urllib3.exceptions.HTTPError):
            return HTTP.request("GET", url + found.serving.server["startupProbe"]["httpGet"]["path"]).status == 200

    target = {"targets": [f"127.0.0.1:{port}"], "labels": {"namespace": "serving", "pod": "chat-5d9c7b6f4-bbbbb"}}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "vllm", "static_configs": [target]}]}
    with pod.running("server", PYTHONPATH=str(folder / "site")) as process:
        eventually(is_ready, 800)
        with running_prometheus(folder / "prometheus", config) as prometheus:
            settings = Settings.from_text(found.controller.files["settings.json"])
            stream(url, 2)  # The first answer is slow, and brings the HTTP counter into being.
            yield SimpleNamespace(url=url, process=process, prometheus=prometheus, settings=settings)


def stream(url, tokens):
    """Return the caller's own times to the first token and between tokens, and the usage that the answer states."""
    sent, request = time.monotonic(), body(tokens, stream=True, stream_options={"include_usage": True})
    response = HTTP.request("POST", f"{url}/v1/completions", json=request, headers=KEY, preload_content=False)
    *chunks, (_, usage) = ((time.monotonic(), json.loads(line[5:])) for line in response if line.startswith(b"data: {"))
    return chunks[0][0] - sent, (chunks[-1][0] - chunks[0][0]) / (tokens - 1), usage["usage"]


def totals(vllm, name):
    page = HTTP.request("GET", f"{vllm.url}/metrics").data.decode()
    return sum(map(float, re.findall(rf"^vllm:{name}{{.*}} (.*)$", page, re.MULTILINE)))


def test_the_controller_reads_what_the_callers_saw(vllm):
    time.sleep(15)
    began = time.time()
    time.sleep(3)
    with ThreadPoolExecutor(6) as callers:
        firsts, gaps, usages = zip(*callers.map(lambda _: stream(vllm.url, 12), range(6)), strict=True)
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        HTTP.request("POST", f"{vllm.url}/v1/completions", json=body(200), headers=KEY, timeout=1)
    assert time.time() < began + 55, "the machine is too busy for the requests to fit in one minute"
    now = began + 60 + vllm.settings.metric_settle_s
    time.sleep(began + 62 - time.time())

    loads = PrometheusLoads(Prometheus(HttpServer(vllm.prometheus)), PodSetup("chat", "", "", server="vllm"), time)
    query = LoadQuery(WorkloadKey("serving", "deployment", "chat"), vllm.settings, GOAL.traits)
    reading = loads.read(query, Record(time=now, ready_counts=[(began - 60, 1)]))
    print(reading, firsts, gaps, usages)
    (ROOT / "build").mkdir(exist_ok=True)
    (ROOT / "build" / "vllm_metrics.txt").write_bytes(HTTP.request("GET", f"{vllm.url}/metrics").data)

    seen, close = reading.traffic, 0.03  # Prometheus stretches 59 seconds of samples to the minute.
    assert (seen.requests, reading.note) == (approx(7, rel=close), "")
    assert seen.input_tokens == approx(7 * usages[0]["prompt_tokens"], rel=close)
    assert seen.output_tokens == approx(totals(vllm, "generation_tokens_total") - 2, rel=close)
    assert sum(usage["completion_tokens"] for usage in usages) == 72 <= seen.output_tokens
    # A caller's clock starts a little earlier than the server's.
    assert sum(s > GOAL.seconds + 0.3 for s in firsts) <= round(seen.late) <= sum(s > GOAL.seconds for s in firsts)
    pace_s = GOAL.between_tokens_s
    assert sum(s > pace_s * 1.1 for s in gaps) <= round(seen.slow_streams) <= sum(s > pace_s * 0.9 for s in gaps)


def test_loadtest_measures_the_token_times_that_the_server_does(vllm, tmp_path):
    names = [
        f"{name}_seconds_{part}"
        for name in ("time_to_first_token", "request_time_per_output_token")
        for part in ("sum", "count")
    ]
    before = [totals(vllm, name) for name in names]
    command = [Path(sys.executable).with_name("steadyserve"), "loadtest", "--url", f"{vllm.url}/v1/completions"]
    command += [json.dumps(body(8, stream=True)), "--header", f"Authorization: {KEY['Authorization']}", "--stream"]
    command += shlex.split("--latency 10s --percent 80 --start-rate 0.25 --max-rate 0.25 --step 20s --json --yes")
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    step = json.loads(result.stdout)["steps"][-1]
    first_s, firsts, gap_s, gaps = (totals(vllm, name) - earlier for name, earlier in zip(names, before, strict=True))
    print(step, first_s / firsts, gap_s / gaps)
    # The server's means take in the lone requests before the step too.
    assert (step["mean_s"], step["between_tokens_s"]) == approx((first_s / firsts, gap_s / gaps), rel=0.5)


def test_the_key_guards_v1_alone(vllm):
    routes = ("/v1/completions", "/invocations")
    assert [HTTP.request("POST", vllm.url + route, json=body(1)).status for route in routes] == [401, 200]


def test_a_stopping_pod_finishes_its_running_and_waiting_requests(vllm):
    with ThreadPoolExecutor(3) as callers:
        answers = callers.map(lambda _: stream(vllm.url, 40), range(3))
        eventually(lambda: totals(vllm, "num_requests_waiting") == 1)
        vllm.process.terminate()
        assert [usage["completion_tokens"] for *_, usage in answers] == [40] * 3
    assert vllm.process.wait(120) == 0
