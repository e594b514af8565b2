"""The adapters' answers to what a real server seldom does. tests/integration/kubernetes/controller has the rest."""

import json
import socket
import struct
import threading
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from steadyserve_control.kubernetes.api import Api
from steadyserve_control.kubernetes.fleet import DeploymentFleet
from steadyserve_control.kubernetes.load import PrometheusLoads
from steadyserve_control.kubernetes.pages import serve_pages
from steadyserve_control.kubernetes.reporter import PodReporter
from steadyserve_control.kubernetes.store import ConfigMapStore
from steadyserve_control.kubernetes.transport import HttpError, HttpServer
from steadyserve_control.loop.item import Item
from steadyserve_control.loop.ports import BusyError, Capacity, LoadQuery, RefusedError, Report, StaleItemError
from steadyserve_control.loop.record import Record
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.pod import PodSetup
from steadyserve_control.spec.settings import LoadSettings, Settings
from tests.support.environment import free_port
from tests.support.json_server import serving_json

KEY = WorkloadKey("serving", "deployment", "ranker")
METADATA = {"namespace": "serving", "name": "ranker", "uid": "u", "resourceVersion": "7"}
DEPLOYMENT = {"metadata": METADATA, "spec": {"replicas": 3}, "status": {"replicas": 4, "readyReplicas": 2}}


class Scripted:
    """Gives these answers in turn, and then the last one for ever."""

    def __init__(self, *answers):
        self._answers, self.writes = list(answers), []

    def request(self, method, path, body=None, content_type=""):
        if method != "GET" and "json" in content_type:
            self.writes.append(json.loads(body))
        answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
        if isinstance(answer, Exception):
            raise answer
        return answer


@pytest.mark.parametrize(
    ("answers", "error", "writes"),
    [
        pytest.param([{"metadata": METADATA, "spec": {}}], BusyError, 0, id="someone has scaled it to 0 meanwhile"),
        pytest.param([HttpError(500, "")], RefusedError, 0, id="the read fails, so nothing was sent"),
        pytest.param([DEPLOYMENT, HttpError(409, "")], BusyError, 1, id="a conflict"),
        pytest.param([DEPLOYMENT, HttpError(429, "")], RefusedError, 1, id="throttled"),
        pytest.param([DEPLOYMENT, HttpError(504, "")], HttpError, 1, id="a 5xx may have been carried out"),
        pytest.param([DEPLOYMENT, HttpError(500, "")], HttpError, 1, id="even a plain 500"),
        pytest.param([DEPLOYMENT, ConnectionError()], ConnectionError, 1, id="so may a lost answer"),
    ],
)
def test_a_resize_is_conditional_is_never_retried_and_says_whether_it_may_have_happened(answers, error, writes):
    server = Scripted(DEPLOYMENT, *answers)
    fleet = DeploymentFleet(Api(server, "serving"))
    assert fleet.capacity(KEY)[2:4] == (2, 3)
    with pytest.raises(error):
        fleet.resize(KEY, 5)
    assert server.writes == [{"metadata": {"resourceVersion": "7"}, "spec": {"replicas": 5}}] * writes


def test_a_deployment_at_zero_is_woken_although_its_scale_has_no_count():
    idle = {"metadata": METADATA, "spec": {"replicas": 0}}
    server = Scripted(idle, {"metadata": METADATA, "spec": {}})
    fleet = DeploymentFleet(Api(server, "serving"))
    assert (fleet.capacity(KEY), fleet.is_busy(KEY)) == (Capacity(True, "Active", 0, 0, ""), False)
    fleet.resize(KEY, 1)
    assert [write["spec"] for write in server.writes] == [{"replicas": 1}]


def test_a_deployment_that_is_being_deleted_is_not_settled_and_a_quota_s_refusal_is_its_reason():
    conditions = [{"type": "Available", "message": "fine"}, {"type": "ReplicaFailure", "message": "exceeded quota"}]
    found = DEPLOYMENT | {"metadata": METADATA | {"deletionTimestamp": "now"}, "status": {"conditions": conditions}}
    capacity = DeploymentFleet(Api(Scripted(found), "serving")).capacity(KEY)
    assert capacity == Capacity(False, "Terminating", 0, 3, "exceeded quota")


@pytest.mark.parametrize(("status", "error"), [(409, StaleItemError), (500, HttpError)])
def test_only_a_conflict_means_that_another_copy_wrote_the_state_first(status, error):
    with pytest.raises(error):
        ConfigMapStore(Api(Scripted(HttpError(status, "")), "serving"), KEY).put(Item(str(KEY), {}, "7"), 0)


@pytest.mark.parametrize(
    ("kind", "name", "holds"),
    [("Deployment", "ranker", True), ("Deployment", "ranker-v2", False), ("StatefulSet", "ranker", False)],
)
def test_only_an_hpa_of_this_deployment_is_a_rival(kind, name, holds):
    hpa = {"metadata": {"name": "keda-hpa-any"}, "spec": {"scaleTargetRef": {"kind": kind, "name": name}}}
    assert (
        DeploymentFleet(Api(Scripted({"items": [hpa]}, HttpError(404, "")), "serving")).rival(KEY) is not None
    ) == holds


@pytest.mark.parametrize(
    ("target", "holds"),
    [({"name": "ranker"}, True), ({"name": "other"}, False), ({"name": "ranker", "kind": "Rollout"}, False)],
)
def test_a_scaled_object_is_a_rival_without_its_hpa(target, holds):
    paused = {"metadata": {"name": "old"}, "spec": {"scaleTargetRef": target}}
    rival = DeploymentFleet(Api(Scripted({"items": []}, {"items": [paused]}), "serving")).rival(KEY)
    assert rival == ("the ScaledObject old also holds this Deployment; delete it" if holds else None)


def test_scaled_objects_that_it_may_not_list_are_no_obstacle_but_a_failed_list_is():
    assert DeploymentFleet(Api(Scripted({"items": []}, HttpError(403, "")), "serving")).rival(KEY) is None
    with pytest.raises(HttpError):
        DeploymentFleet(Api(Scripted({"items": []}, HttpError(500, "")), "serving")).rival(KEY)


@pytest.mark.parametrize(("value", "paused"), [("true", True), ("", True), ("back at 5", True), ("False", False)])
def test_any_pause_annotation_but_false_pauses(value, paused):
    found = {"metadata": {**METADATA, "annotations": {"steadyserve/paused": value}}}
    assert ConfigMapStore(Api(Scripted(found), "serving"), KEY).scan()[str(KEY)].paused == paused


def vector(time, value, **more):
    return {"data": {"resultType": "vector", "result": [{"value": [time, value]}]}, **more}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (vector(400, "1"), "600 s before"),
        (vector(1000, "1", warnings=["a store is down"]), "may be partial"),
        (vector(1000, "1", isPartial=True), "may be partial"),
        ({"status": "error", "error": "too many samples"}, "too many samples"),
    ],
)
def test_a_cached_or_partial_answer_is_an_error(answer, message):
    with pytest.raises(ValueError, match=message):
        Prometheus(Scripted(answer)).minutes("up", 1000, 1)


def test_prometheus_s_remark_on_the_counters_names_is_no_fault():
    remark = 'PromQL info: metric might not be a counter, name does not end in _total/_sum/_count/_bucket: "a"'
    assert Prometheus(Scripted(vector(1000, "2", warnings=[remark], isPartial=False))).minutes("up", 1000, 1) == [
        [({}, 2)]
    ]


def days_of_history(*, readable_days, query_s):
    """How many of 14 days are read, with two queries for each."""
    now, spent = 1_800_000_000, []

    def minutes(query, start, count):
        if count == 1:
            return [[({}, 2)]]
        spent.append(query_s)
        if start < now - readable_days * 86_400 - 60:
            raise HttpError(503, "query timed out")
        return [[({}, 5)]] * count

    load = LoadSettings("metric", queries=[{"Id": "load", "Expression": "5"}])
    policy = {"class": "own:Rule", "settings": {}}
    settings = Settings(kind="deployment", policy=policy, min_capacity=1, max_capacity=9, load=load, metric_settle_s=15)
    loads = PrometheusLoads(
        SimpleNamespace(minutes=minutes),
        PodSetup("ranker", "http://p", "settings.json", cores=1, request_threads=64),
        SimpleNamespace(time=lambda: now + sum(spent)),
    )
    history = loads.history(LoadQuery(KEY, settings, None), Record(time=now, ready_counts=[(now, 2)]), 14 * 86_400)
    assert history[-1].time == now - 60
    return len(history) / 1440


def test_the_latest_days_are_kept_when_older_ones_fail_or_take_too_long():
    assert days_of_history(readable_days=14, query_s=0) == 14
    assert days_of_history(readable_days=3, query_s=0) == 3
    assert days_of_history(readable_days=14, query_s=4) == 4
    with pytest.raises(HttpError):
        days_of_history(readable_days=0, query_s=0)


def test_each_request_sends_the_token_that_is_there_now_and_a_bad_one_is_not_quoted(tmp_path):
    token = tmp_path / "token"
    with serving_json(lambda path, query, headers: headers["Authorization"]) as port:
        server = HttpServer(f"http://127.0.0.1:{port}", token_file=str(token))
        for content, sent in [(b"first", "first"), (b"\xef\xbb\xbfsecond\r\n", "second")]:
            token.write_bytes(content)
            assert server.request("GET", "/") == f"Bearer {sent}"
        for content in (b"secret\nsecret", b""):
            token.write_bytes(content)
            with pytest.raises(ValueError, match=r"does not hold a token; give it as one line of UTF-8 text$"):
                server.request("GET", "/")


def test_headers_come_from_the_chart_and_from_a_secret_and_none_may_come_twice(tmp_path):
    (tmp_path / "..data").mkdir()
    (tmp_path / "Authorization").write_text("Basic c2VjcmV0\n")
    with serving_json(lambda path, query, headers: [headers["X-Scope-OrgID"], headers["Authorization"]]) as port:
        server = HttpServer(f"http://127.0.0.1:{port}", headers={"X-Scope-OrgID": "a|b"}, headers_folder=str(tmp_path))
        assert server.request("GET", "/") == ["a|b", "Basic c2VjcmV0"]
        (tmp_path / "x-scope-orgid").write_text("c")
        with pytest.raises(ValueError, match="x-scope-orgid is given twice"):
            server.request("GET", "/")


def test_events_tell_of_each_resize_and_each_change_of_condition_and_repeat_a_warning():
    server = Scripted(DEPLOYMENT)
    reporter = PodReporter(Api(server, "serving"), "ranker", "ranker", lambda line: None)
    outcomes = ["held", "resized", "skipped", "resized", *["conflict"] * 32, "paused", *["held"] * 40]
    for minute, outcome in enumerate(outcomes):
        reporter.workload(Report("ranker", {"outcome": outcome, "reason": "why"}, {"Desired": 4}), minute * 60)
    told = [event["reason"] for event in server.writes]
    assert told == ["Scaling", "Resized", "Resized", "StandingDown", "StandingDown", "Paused", "Scaling"]
    assert server.writes[1]["message"] == "to 4: why"


def test_a_lost_event_is_logged_and_sent_again():
    lines, server = [], Scripted(HttpError(429, "slow down"), DEPLOYMENT)
    reporter = PodReporter(Api(server, "serving"), "ranker", "ranker", lines.append)
    for minute in range(3):
        reporter.failure(ConnectionError("no route"), minute * 60)
    assert [line["lost_event"] for line in lines if "lost_event" in line] == ["Failing"]
    assert [(event["type"], event["message"]) for event in server.writes] == [("Warning", "the tick failed: no route")]
    assert (reporter.is_working, "last_tick" in reporter.metrics_page()) == (False, False)


def test_the_deployment_s_name_follows_the_account_s_or_the_pod_does_not_start():
    setup = PodSetup("ranker", "http://p", "settings.json", cores=1, request_threads=64)
    assert setup.deployment_name("eu-ranker-controller-v2") == "eu-ranker-v2"
    with pytest.raises(ValueError, match="keep 'ranker-controller' in its name"):
        setup.deployment_name("default")


def test_a_scrape_that_gives_up_leaves_nothing_in_the_log(capsys):
    port, handlers, gone = free_port(), SimpleQueue(), threading.Event()

    def page():
        handlers.put(threading.current_thread())
        gone.wait()
        return "text"

    serve_pages("127.0.0.1", port, {"/metrics": page})
    with socket.create_connection(("127.0.0.1", port)) as scrape:
        scrape.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Closing then resets it.
        scrape.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        handler = handlers.get(timeout=60)
    gone.set()
    handler.join()
    assert capsys.readouterr().err == ""


def test_a_watcher_is_ready_and_tells_of_its_saving_in_an_event_and_in_metrics():
    server = Scripted(DEPLOYMENT)
    reporter = PodReporter(Api(server, "serving"), "ranker", "ranker", lambda line: None)
    fields = {"outcome": "watching", "reason": "would hold 2, beside 3", "saving": "33% less"}
    reporter.workload(Report(str(KEY), fields, {"WouldHold": 2}), 0)
    assert [(each["reason"], each["message"]) for each in server.writes] == [
        ("Watching", "33% less; would hold 2, beside 3")
    ]
    assert reporter.is_working
    assert 'steadyserve_would_hold{chart="ranker",deployment="ranker"} 2' in reporter.metrics_page()
