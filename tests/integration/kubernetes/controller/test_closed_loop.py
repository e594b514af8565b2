"""The whole loop on real programs. A minute takes four seconds.

Each step waits for something that can be counted, and only then starts the next, so a slow machine takes longer and
gives the same result. The counts follow from what a pod can answer, and not from how the policy is tuned.
"""

import json
import re
import time
from contextlib import ExitStack

import urllib3

from steadyserve_k8s import Controller, LatencyGoal
from tests.integration.kubernetes.controller.rig import MINUTE_S, SPEED, Callers, ControllerPod, Pods, in_a_thread
from tests.integration.kubernetes.prometheus import Past, running_prometheus
from tests.support.kubernetes.charts import Manifests, new_chart, yaml_of
from tests.support.kubernetes.local_pod import eventually
from tests.support.kubernetes.tf_server import TfMetrics

# A pod answers at most 16 requests a second, so the busy rate needs 4 pods, and the quiet one a fraction of one.
SERVER = {"workers": 4, "mean_s": 0.25, "variation": 0.3, "max_wait_s": 2}
QUIET, USUAL, BUSY = 3, 8, 52
MINIMUM, NEEDED, MAXIMUM = 2, 4, 8
# Over a second above the service time, which a queue soon exceeds and a busy machine's delays do not.
# On the fast clock it is an edge of the server's histogram.
GOAL_S, PERCENT = 24.09 / SPEED, 95
PAST_MINUTES = 1600
PATIENCE_S = 300


def usual_past(namespace):
    """One pod that keeps the goal for over a day. On its first day, the policy holds on to the pods for any peak."""
    past, metrics, now, every_s = Past(), TfMetrics(), int(time.time()), 2
    for moment in range(now - int(PAST_MINUTES * MINUTE_S), now, every_s):
        metrics.answered(SERVER["mean_s"] * SPEED, USUAL * every_s)
        # The buckets of 10 to 100 seconds are enough, and are far quicker to write than all.
        lines = [line for line in metrics.page().splitlines() if "_bucket" not in line or re.search('e.07"|Inf', line)]
        past.add(moment, "\n".join(lines), namespace=namespace, pod="ranker-5d9c7b6f4-bbbbb")
    return past


def test_the_fleet_follows_real_load_through_a_restart_and_an_apply(api_server, namespace, tmp_path):
    def until(check):
        return eventually(check, PATIENCE_S)

    def replicas():
        return api_server.deployment(namespace)["spec"]["replicas"]

    def state():
        return json.loads(api_server.get(f"/api/v1/namespaces/{namespace}/configmaps/ranker")["data"]["state"])

    def decisions():
        return [line for line in pod.lines if "Desired" in line]

    def until_in_time(count):
        """Wait for that many requests in a row, all sent from now on, of which at most the allowed share is late."""
        first = len(callers.latencies)
        until(lambda: len(late := callers.late(GOAL_S, first)) >= count and sum(late[-count:]) <= count * allowed)

    api_server.start_controllers()
    allowed = 1 - PERCENT / 100
    pods = Pods(api_server, namespace, tmp_path / "pods.json", room=MAXIMUM, **SERVER)
    callers = Callers(pods, QUIET)
    with ExitStack() as stack:
        scrapes = [
            {"job_name": name, "file_sd_configs": [{"files": [str(tmp_path / f"{name}.json")]}]}
            for name in ("pods", "controller")
        ]
        config = {"global": {"scrape_interval": f"{15 // SPEED}s"}, "scrape_configs": scrapes}
        url = stack.enter_context(running_prometheus(tmp_path / "prometheus", config, usual_past(namespace)))
        chart = new_chart(namespace=namespace)
        controller = Controller(prometheus_url=url)
        scaling = chart.auto_scale(min_replicas=MINIMUM, max_replicas=MAXIMUM, controller=controller)
        scaling.scale_with(LatencyGoal(seconds=GOAL_S * SPEED, percent=PERCENT))
        api_server.apply(yaml_of(chart))
        pod = ControllerPod(api_server, Manifests.of(chart), tmp_path)
        (tmp_path / "controller.json").write_text(json.dumps([{"targets": [f"127.0.0.1:{pod.port}"]}]))
        stack.enter_context(in_a_thread(pods.follow))
        stack.enter_context(in_a_thread(callers.send))

        with pod.running():
            until(lambda: sum("Load" in line for line in decisions()) >= 3)
            until(lambda: replicas() == len(pods.ready_urls) == MINIMUM)
            assert any("warmed up on" in line["reason"] for line in decisions())
            until(lambda: pod.passes("readinessProbe"))

            # No further pod starts until callers have suffered, and the controller has asked for enough.
            pods.room, callers.per_second, first = MINIMUM, BUSY, len(callers.latencies)
            until(lambda: sum(callers.late(GOAL_S, first)) >= 100 and replicas() >= NEEDED)
            until(lambda: decisions()[-1].get("AllowanceLeft", 100) < 100)
            pods.room = MAXIMUM
            until(lambda: len(pods.ready_urls) >= NEEDED)
            until_in_time(400)

        # The block's end has killed the process. These labels make any write of its own that is under way fail.
        api_server.kubectl("label", "configmap/ranker", "deployment/ranker", "killed=yes", "-n", namespace)
        learned, peak = state(), replicas()
        api_server.apply(yaml_of(chart))
        api_server.apply(yaml_of(chart), "--server-side", "--force-conflicts")
        assert (state(), replicas()) == (learned, peak)
        assert NEEDED <= peak <= MAXIMUM

        with pod.running():
            # Without its state it would read the history again, and would have forgotten the late requests.
            resumed = until(decisions)[0]
            assert "warmed up" not in resumed["reason"] and "damaged" not in resumed["reason"]
            assert resumed["AllowanceLeft"] < 100
            assert learned["ready_counts"][-1] in state()["ready_counts"]

            callers.per_second = QUIET
            until(lambda: len(pods.ready_urls) < NEEDED)
            until_in_time(20)

            query = {"query": 'max_over_time(steadyserve_desired{deployment="ranker"}[1h])'}
            (most,) = urllib3.request("GET", f"{url}/api/v1/query", fields=query, timeout=60).json()["data"]["result"]
            assert NEEDED <= int(most["value"][1]) <= MAXIMUM

    events = api_server.kubectl("describe", "deployment", "ranker", "-n", namespace).partition("Events:")[2]
    assert "Resized" in events
