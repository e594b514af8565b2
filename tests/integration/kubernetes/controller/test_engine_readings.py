"""What the controller reads of vLLM and SGLang from a real Prometheus. Each case is two pods in a namespace."""

import itertools
from types import SimpleNamespace

import pytest
from pytest import approx

from steadyserve_control.kubernetes.load import PrometheusLoads
from steadyserve_control.kubernetes.transport import HttpServer
from steadyserve_control.loop.ports import LoadQuery
from steadyserve_control.loop.record import Record
from steadyserve_control.policy import Traits
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.spec.names import WorkloadKey
from steadyserve_control.spec.pod import PodSetup
from steadyserve_control.spec.settings import LoadSettings, Settings
from steadyserve_k8s import Keda, Load, prometheus_adapter_rules
from tests.integration.kubernetes.prometheus import Past, running_prometheus
from tests.support.engines import SGLANG, VLLM, Engine
from tests.support.kubernetes.charts import Manifests, existing_chart

NOW = 1_700_000_040
BOTH = Traits(goal_s=1, first_chunk=True, between_tokens_s=0.05)
WHOLE = Traits(goal_s=5)


def busy(engine):
    """In 15 s, so the fleet's minute has eight times as many."""
    engine.answer(20), engine.answer(2, first_s=2), engine.answer(3, pace_s=0.08)
    engine.values["waiting"] = 3


def filling(engine):
    engine.answer(25), engine.abandon(2, first_s=0.2), engine.abandon(1)
    engine._time(first=(0.2, 5))
    engine.values["running"] += 5


CASES = {
    "busy": busy,
    "idle": lambda engine: None,
    "timed-out": lambda engine: (engine.answer(25), engine.abandon(5), engine.values.__setitem__("waiting", 9)),
    "stopped": lambda engine: (engine.answer(25), engine.abandon(5, first_s=0.2)),
    "stopped-late": lambda engine: engine.abandon(5, first_s=2),
    "filling": filling,
    "shed": lambda engine: (engine.answer(25), engine.shed(5)),
    "shed-streams": lambda engine: (engine.answer(25), engine.shed(5, "200")),
    "stuck": lambda engine: engine.values.__setitem__("waiting", 9),
}
SERVERS = {"vllm": VLLM, "sglang": SGLANG, "older": {k: v for k, v in VLLM.items() if k not in ("pace", "cache")}}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    past = Past()
    for server, names in SERVERS.items():
        for case, serve in CASES.items():
            for pod in ("chat-5d9c7b6f4-bbbbb", "chat-5d9c7b6f4-ccccc"):
                engine = Engine(names)
                for time in range(NOW - 425, NOW, 15):
                    serve(engine)
                    past.add(time, engine.page(), namespace=f"{server}-{case}", pod=pod)

    for pod, (step, time) in itertools.product("bc", enumerate(range(NOW - 425, NOW, 15))):
        # In 15 s, each of a pod's two models answers 12 requests and fails half of one.
        values = {"request_success": 12 * step, "request_failure": step / 2, "request_duration_us": 18e6 * step}
        lines = itertools.product("ab", (values | {"pending_request_count": 1.5}).items())
        page = "\n".join(
            f'nv_inference_{name}{{model="{model}",version="1"}} {value}' for model, (name, value) in lines
        )
        past.add(time, page, namespace="triton-busy", pod=f"chat-5d9c7b6f4-{pod * 5}")

    def read(server, case, needs=BOTH, signal="invocations"):
        """Return the present reading, once the history is seen to agree with it."""
        setup = PodSetup("chat", url, "", 1, server="vllm" if server == "older" else server)
        loads = PrometheusLoads(Prometheus(HttpServer(url)), setup, SimpleNamespace(time=lambda: NOW))
        settings = Settings("deployment", {"class": "a:B", "settings": {}}, 1, 9, LoadSettings(signal))
        query = LoadQuery(WorkloadKey(f"{server}-{case}", "deployment", "chat"), settings, needs)
        record = Record(time=NOW, ready_counts=[(NOW - 900, 2)])
        reading = loads.read(query, record)
        for seen in loads.history(query, record, 120)[-1:]:
            assert seen.load == approx(reading.load)
            if needs:
                now = reading.traffic
                assert (seen.traffic.late, seen.traffic.slow_streams) == approx((now.late, now.slow_streams))
        return reading

    with running_prometheus(tmp_path_factory.mktemp("prometheus"), past=past) as url:
        read.prometheus = Prometheus(HttpServer(url))
        yield read


@pytest.mark.parametrize("server", SERVERS)
def test_both_goals_and_the_work_behind_them(read, server):
    reading = read(server, "busy")
    seen = reading.traffic
    assert (reading.load, seen.late, seen.slow_streams, seen.refused, reading.note) == approx((200, 16, 24, 0, ""))
    assert (seen.in_flight, seen.waiting, seen.input_tokens, seen.output_tokens) == approx((14, 6, 20_000, 2200))
    assert seen.mean_latency_s == approx((23 * 0.2 + 2 * 2) / 25)


@pytest.mark.parametrize("server", ["vllm", "sglang"])
@pytest.mark.parametrize(("signal", "busy", "idle"), [("waiting", 6, 0), ("kv_cache", 50, 50), ("tokens", 22_200, 0)])
def test_an_engine_s_loads_are_totals(read, server, signal, busy, idle):
    assert [read(server, case, None, signal).load for case in ("busy", "idle", "absent")] == approx([busy, idle, None])


@pytest.mark.parametrize(("signal", "load"), [("invocations", 200), ("in_flight", 5), ("waiting", 6)])
def test_triton_s_sum_of_times_gives_the_requests_in_flight(read, signal, load):
    assert read("triton", "busy", None, signal).load == approx(load)


@pytest.mark.parametrize("server", ["vllm", "sglang"])
@pytest.mark.parametrize(("load", "total"), [(Load.waiting(), 6), (Load.kv_cache(), 50), (Load.tokens(), 22_200)])
def test_keda_and_the_adapter_read_the_same_loads(read, server, load, total):
    def values(query):
        return [value for _, value in read.prometheus.minutes(query, NOW - 15, 1)[0]]

    chart = existing_chart(server, deployment="chat", namespace=f"{server}-busy")
    chart.auto_scale(max_replicas=9, keda=Keda(prometheus_url="http://p")).scale_on(load, target=5)
    assert values(Manifests.of(chart).spec("ScaledObject")["triggers"][0]["metadata"]["query"]) == approx([total])
    (rule,) = (each for each in prometheus_adapter_rules(server=server) if load.signal in each["name"]["as"])
    query = rule["metricsQuery"].replace("<<.LabelMatchers>>", f'namespace="{server}-busy"')
    assert values(query) == approx([total / 2] * 2)


def test_a_metric_that_the_engine_lacks_is_an_unknown_load(read):
    reading = read("older", "busy", None, "kv_cache")
    assert (reading.load, "Load.kv_cache()" in reading.note) == (None, True)


@pytest.mark.parametrize(
    ("server", "case", "needs", "requests", "late", "refused"),
    [
        pytest.param("vllm", "idle", BOTH, 0, 0, 0, id="idle"),
        pytest.param("vllm", "timed-out", BOTH, 240, 40, 40, id="abandoned in the queue"),
        pytest.param("sglang", "timed-out", BOTH, 240, 40, 40, id="the same on SGLang"),
        pytest.param("vllm", "stopped", BOTH, 240, 0, 0, id="stopped after a first token on time"),
        pytest.param("sglang", "stopped", BOTH, 240, 0, 0, id="which SGLang counts"),
        pytest.param("vllm", "stopped", WHOLE, 240, 40, 40, id="but that is no whole answer"),
        pytest.param("vllm", "stopped-late", BOTH, 40, 40, 0, id="stopped after a late one"),
        pytest.param("vllm", "filling", BOTH, 224, 8, 8, id="answers that still run were not stopped"),
        pytest.param("vllm", "shed", BOTH, 240, 40, 40, id="a shed request counts once"),
        pytest.param("vllm", "shed-streams", BOTH, 240, 40, 40, id="even if it got a 200"),
        pytest.param("sglang", "shed", BOTH, 240, 40, 40, id="and a failed probe is none"),
        pytest.param("vllm", "stuck", BOTH, 18, 18, 0, id="a queue that does not move"),
    ],
)
def test_requests_without_an_answer_never_look_like_calm(read, server, case, needs, requests, late, refused):
    traffic = read(server, case, needs).traffic
    assert (traffic.requests, traffic.late, traffic.refused) == approx((requests, late, refused))
