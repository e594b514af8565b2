"""The fault test on the Kubernetes adapters: a real API server and Prometheus, on a clock that the test moves."""

from contextlib import suppress
from math import ceil
from types import SimpleNamespace

import pytest

from steadyserve_control.kubernetes.api import Api
from steadyserve_control.kubernetes.platform import kubernetes_ports
from steadyserve_control.kubernetes.reporter import PodReporter
from steadyserve_control.kubernetes.transport import HttpError, HttpServer
from steadyserve_control.loop.tick import Tick
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.spec.pod import PodSetup
from steadyserve_k8s import Controller
from tests.integration.kubernetes.prometheus import Past, running_prometheus
from tests.support.controller.chaos import FINAL_LOAD, MAXIMUM, POLICY, TARGET, Chaos, Crash, plateaus, wrong_orders
from tests.support.kubernetes.charts import Manifests, new_chart, yaml_of
from tests.support.kubernetes.tf_server import TfMetrics

START, TICKS, CALM_TICKS, MINIMUM = 1_700_000_040, 500, 40, 2
LOAD = plateaus("kubernetes", TICKS)
DEPLOYMENT = "/apis/apps/v1/namespaces/serving/deployments/ranker"
STATE = "/api/v1/namespaces/serving/configmaps/ranker"
HPAS = "/apis/autoscaling/v2/namespaces/serving/horizontalpodautoscalers"
HPA = {
    "metadata": {"name": "old"},
    "spec": {"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "ranker"}},
}


def load_at(time):
    return LOAD(int(time - START) // 60)


def scraped_past():
    """Twelve pods share the load. Under the heaviest, for longer than the delay, none or only one is scraped."""
    past, pods = Past(), {f"ranker-5d9c7b6f4-{letter * 5}": TfMetrics() for letter in "bcdfghjklmnp"}
    busy = [start for start in range(0, TICKS, 25) if LOAD(start) >= 30]
    gaps = {minute: number % 2 for number, start in enumerate(busy[::2]) for minute in range(start + 6, start + 22)}
    for time in range(START - 300, START + (TICKS + CALM_TICKS + 1) * 60, 15):
        for number, (pod, metrics) in enumerate(pods.items()):
            metrics.answered(0.999 * 15 / len(pods) / 10, load_at(time) * 10)
            if number < gaps.get((time - START) // 60, len(pods)):
                past.add(time, metrics.page(buckets=False), namespace="serving", pod=pod)
    assert set(gaps.values()) == {0, 1}
    return past


class KubernetesChaos(Chaos):
    def __init__(self, cluster, prometheus_url, folder):
        super().__init__(seed=1)
        self.cluster, self.orders, self.lines, self.now, self.calm = cluster, [], [], START, False
        chart = new_chart()
        controller = Controller(prometheus_url=prometheus_url)
        chart.auto_scale(min_replicas=MINIMUM, max_replicas=MAXIMUM, controller=controller).scale_with(POLICY)
        cluster.apply(yaml_of(chart))
        self._good_settings = Manifests.of(chart).controller.files["settings.json"]
        self._settings = folder / "settings.json"
        self._setup = PodSetup("ranker", prometheus_url, str(self._settings), cores=1, request_threads=64)
        self._token = cluster.write_account("serving", "ranker-controller", folder) / "token"
        self._good_token = self._token.read_text()
        self._expired_token = cluster.expired(self._good_token)
        self._api_server = HttpServer(cluster.url, token_file=str(self._token), ca_file=str(cluster.certificate))
        self._prometheus = HttpServer(prometheus_url)
        self._api = Api(SimpleNamespace(request=self._ask_api_server), "serving")
        self.reporter = PodReporter(self._api, "ranker", "ranker", self.lines.append)
        self._held = set()
        self._heal()

    def happens(self, fault, chance):
        """The run is short, so a fault that has yet to happen is made more likely."""
        return not self.calm and super().happens(fault, chance * (1 if self.faults[fault] else 8))

    def run(self):
        for minute in range(TICKS + CALM_TICKS):
            self.calm = minute >= TICKS
            self.scheduled = START + minute * 60
            self.now = max(self.now, self.scheduled + self.random.uniform(0, 8))
            self._disturb()
            self.ticks_of_a_minute(self.scheduled)

    def invoke(self, scheduled, clock_error_s=0):
        clock = SimpleNamespace(time=lambda: self.now + clock_error_s, sleep=lambda seconds: None)
        prometheus = Prometheus(SimpleNamespace(request=self._ask_prometheus))
        with suppress(Crash):
            try:
                Tick(kubernetes_ports(self._api, prometheus, self._setup, "ranker", clock, self.reporter)).run(
                    scheduled
                )
            except (HttpError, TimeoutError) as error:
                self.reporter.failure(error, scheduled)

    @property
    def replicas(self):
        return self.cluster.get(DEPLOYMENT)["spec"]["replicas"]

    def _ask_api_server(self, method, path, *content):
        self.perhaps_overlap(self.scheduled, self.now)
        resizes = method == "PATCH" and path.endswith("/scale")
        weight = 15 if resizes else 1
        if self.happens("429", 0.006 * weight):
            raise HttpError(429, "Too many requests")
        if method == "PATCH" and self.happens("conflict", 0.01 * weight):
            self._patch(
                path.removesuffix("/scale"), {"metadata": {"labels": {"touched": str(self.faults["conflict"])}}}
            )
        before = self.replicas if resizes else None
        answer = self._api_server.request(method, path, *content)
        if resizes:
            self.orders.append(SimpleNamespace(time=self.now, before=before, after=self.replicas, held=set(self._held)))
        for fault, error in [("time-out", TimeoutError()), ("late 500", HttpError(500, "etcd")), ("crash", Crash())]:
            if self.happens(fault, 0.003 * weight):
                raise error
        return answer

    def _ask_prometheus(self, *request):
        self.perhaps_overlap(self.scheduled, self.now)
        if "prometheus is down" in self._held:
            raise ConnectionError("refused")
        answer = self._prometheus.request(*request)
        for series in answer["data"]["result"]:
            stamp = series["value"][0]
            if "stale answers" in self._held:
                series["value"] = [stamp - 3600, "0" if "sum%28" in request[2][:12] else series["value"][1]]
            if "partial answers" in self._held and "sum%28" in request[2][:12]:
                series["value"], answer["warnings"] = [stamp, "0"], ["a store did not answer"]
        return answer

    def _disturb(self):
        if self.calm or self.random.random() < 0.2:
            self._heal()
        for fault in ("prometheus is down", "stale answers", "partial answers", "no capacity"):
            if self.happens(fault, 0.008):
                self._held.add(fault)
        if self.happens("expired token", 0.008):
            self._held.add("expired token")
            self._token.write_text(self._expired_token)
        if self.happens("an HPA", 0.008):
            self._held.add("an HPA")
            self.cluster.request("POST", HPAS, HPA)
        if self.happens("pause", 0.008):
            self._held.add("pause")
            self._patch(STATE, {"metadata": {"annotations": {"steadyserve/paused": "true"}}})
        if self.happens("damaged settings", 0.01):
            wider = self._good_settings.replace(f'"max_capacity": {MAXIMUM}', '"max_capacity": 99, "typo": 1')
            self._settings.write_text(self.random.choice([wider, "null"]))
        if self.happens("damaged state", 0.008):
            state = self.cluster.get(STATE).get("data", {}).get("state", "")
            self._patch(STATE, {"data": {"state": self.random.choice([state.replace(":17", ":16"), state[1:], None])}})
        if self.happens("change by hand", 0.006):
            self._patch(DEPLOYMENT, {"spec": {"replicas": self.random.randint(MINIMUM, MAXIMUM + 5)}})
        deployment = self.cluster.get(DEPLOYMENT)
        desired, ready = deployment["spec"]["replicas"], deployment["status"].get("readyReplicas", MINIMUM)
        count = max(min(desired, ready) if "no capacity" in self._held else desired, MINIMUM)
        if count != deployment["status"].get("readyReplicas"):
            self._patch(f"{DEPLOYMENT}/status", {"status": {"replicas": count, "readyReplicas": count}})

    def _heal(self):
        if "an HPA" in self._held:
            self.cluster.request("DELETE", f"{HPAS}/old")
        if "pause" in self._held:
            self._patch(STATE, {"metadata": {"annotations": {"steadyserve/paused": None}}})
        self._held.clear()
        self._token.write_text(self._good_token)
        self._settings.write_text(self._good_settings)

    def _patch(self, path, changes):
        response = self.cluster.request("PATCH", path, changes)
        assert response.status == 200, response.data


@pytest.fixture(scope="module")
def chaos(api_server, tmp_path_factory):
    api_server.add_namespace("serving")
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), past=scraped_past()) as url:
        chaos = KubernetesChaos(api_server, url, tmp_path_factory.mktemp("pod"))
        chaos.run()
    return chaos


def test_every_fault_happened_and_the_controller_kept_scaling(chaos):
    assert len(chaos.faults) == 20
    assert min(chaos.faults.values()) >= 1, chaos.faults
    assert sum(order.after > order.before for order in chaos.orders) >= 3
    assert sum(order.after < order.before for order in chaos.orders) >= 3
    reasons = " ".join(line["reason"] for line in chaos.lines)
    for seen in ("HTTP 401", "HTTP 429", "wrote its state first", "of 0 of the", "of 1 of the"):
        assert seen in reasons


def test_no_order_is_wrong(chaos):
    assert wrong_orders(chaos.orders, load_at, MINIMUM, lag_minutes=1) == []
    assert [order for order in chaos.orders if order.held & {"an HPA", "pause", "expired token"}] == []


def test_without_prometheus_only_the_bounds_change_the_count(chaos):
    blind = {"prometheus is down", "stale answers", "partial answers"}
    moved = [order for order in chaos.orders if order.held & blind and order.after != order.before]
    assert [order for order in moved if MINIMUM <= order.before <= MAXIMUM] == []


def test_it_converges_once_faults_stop(chaos):
    assert chaos.replicas == ceil(FINAL_LOAD / TARGET)
    assert chaos.reporter.is_working
    assert 'steadyserve_failing_workloads{chart="ranker",deployment="ranker"} 0' in chaos.reporter.metrics_page()
