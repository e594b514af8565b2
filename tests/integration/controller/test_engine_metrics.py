"""The Lambda's ticks on an engine's metrics, in each form that AWS's sources give them. Each case is an endpoint."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import boto3
import pytest
from pytest import approx

from steadyserve import Endpoint, InferenceComponent
from steadyserve_control.aws.clients import Clients
from steadyserve_control.aws.promql import SignedQueries
from steadyserve_control.policy import Hysteresis
from steadyserve_control.prometheus.client import Prometheus
from steadyserve_control.spec.settings import LoadSettings
from steadyserve_control.spec.stored_policy import policy_to_json
from tests.integration.controller import cloudwatch_promql as stand_in
from tests.integration.kubernetes.prometheus import running_prometheus
from tests.support.cdk.templates import flat, new_stack, only, template_of
from tests.support.controller.fake_aws import START, direct_session
from tests.support.controller.fake_sagemaker import Answers
from tests.support.controller.policies import TokenWatcher, Watcher
from tests.support.controller.world import World
from tests.support.engines import SGLANG, VLLM, Engine

REQUESTS = LoadSettings("invocations")
FORMS = {
    "native": {"native": True},
    "native-underscores": {"native": True, "spell": lambda text: text.replace(":", "_")},
    "classic": {"native": False},
    "classic-underscores": {"native": False, "spell": lambda text: text.replace(":", "_")},
    "no-total": {"native": True, "spell": lambda text: text.replace("_total", "")},
}


def busy(engine):
    """One replica's minute."""
    engine.answer(80), engine.answer(8, first_s=2), engine.answer(12, pace_s=0.08)
    engine.values["waiting"] = 3


@dataclass
class Case:
    form: str = "native"
    serve: object = busy
    server: str = "vllm"
    part: str = "variant"
    until: int = 300


CASES = {form: Case(form) for form in FORMS} | {
    "sglang": Case(server="sglang"),
    "shared": Case(part="inference_component"),
    "idle": Case(serve=lambda engine: None),
    "abandoned": Case(serve=lambda engine: (busy(engine), engine.abandon(10))),
    "delayed": Case(until=-200),
}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), more_flags=stand_in.FLAGS) as url:
        for endpoint, case in CASES.items():
            # A neighbour's series must stay out. Two copies of a component can share a host.
            for part, replica in [("AllTraffic", "a"), ("AllTraffic", "b"), ("Neighbour", "c")]:
                labels = {"aws_sagemaker_endpoint_name": endpoint, f"aws_sagemaker_{case.part}_name": part}
                labels["_resource_host_id" if case.part == "variant" else "aws_sagemaker_container_id"] = replica
                engine, scrapes = Engine(VLLM if case.server == "vllm" else SGLANG), b""
                for time in range(START - 907, START + case.until, 60):
                    case.serve(engine)
                    scrapes += stand_in.scraped(engine, time, labels, **FORMS[case.form])
                stand_in.write(url, scrapes)
        yield url


@pytest.fixture
def cloudwatch(prometheus):
    with stand_in.serving_promql(prometheus) as server:
        yield server


def session(secret=stand_in.SECRET):
    return boto3.Session(stand_in.KEY, secret, stand_in.TOKEN, stand_in.REGION)


@pytest.fixture
def world(cloudwatch):
    def make_session(aws):
        def client(service, config=None):
            made = direct_session(aws).client(service, config)
            made.meta = SimpleNamespace(endpoint_url=cloudwatch.url)
            return made

        return SimpleNamespace(client=client, get_credentials=session().get_credentials, region_name=stand_in.REGION)

    return World(make_session)


def deploy(world, endpoint, policy=None, load=REQUESTS, answers=None, **options):
    """SageMaker itself counts 120 requests a minute for each unit of `in_flight`."""
    case = CASES.get(endpoint, Case())
    kind = "variant" if case.part == "variant" else "component"
    options = {"in_flight": 1, "server": case.server, "kind": kind} | options
    replicas = world.add(endpoint, policy=policy or TokenWatcher(), load=load, **options)
    replicas.server = lambda per_minute: answers or Answers(0.1)
    return replicas


def seen(world, replicas):
    world.run()
    return SimpleNamespace(**world.state_of(replicas)["seen"])


@pytest.mark.parametrize("endpoint", [*FORMS, "sglang", "shared", "delayed"])
def test_both_goals_are_judged_by_the_engine(world, endpoint):
    observation = seen(world, deploy(world, endpoint))
    expected = {"requests": 200, "replicas": 2, "mean_latency_s": 0.344, "late": 16, "refused": 0, "in_flight": 14}
    expected |= {"waiting": 6, "input_tokens": 20_000, "output_tokens": 2200, "slow_streams": 24}
    assert observation.traffic == approx(expected, rel=1e-3)
    assert (observation.load, observation.age_s) == (approx(200), 345 if endpoint == "delayed" else 165)


@pytest.mark.parametrize(
    ("endpoint", "in_flight", "answers", "policy", "expected"),
    [
        pytest.param("idle", 0, None, None, (0, 0, 0, 0), id="idle"),
        pytest.param("abandoned", 1, None, None, (220, 36, 20, 24), id="abandoned in the queue"),
        pytest.param("native", 2, Answers(0.1, lost_share=0.125), None, (240, 46, 30, 24), id="SageMaker's time-outs"),
        pytest.param("abandoned", 2, Answers(0.1, lost_share=0.125), None, (240, 46, 30, 24), id="count once"),
        pytest.param("native", 2, Answers(9), TokenWatcher(first_chunk=False), (240, 240, 0, 24), id="whole answers"),
    ],
)
def test_sagemaker_s_own_counts_are_joined(world, endpoint, in_flight, answers, policy, expected):
    traffic = seen(world, deploy(world, endpoint, policy, answers=answers, in_flight=in_flight)).traffic
    assert [traffic[name] for name in ("requests", "late", "refused", "slow_streams")] == approx(expected, abs=0.01)


def own(query):
    return LoadSettings("prometheus", queries=[{"Id": "load", "Expression": query}])


@pytest.mark.parametrize(
    ("load", "total"),
    [
        (LoadSettings("waiting"), 6),
        (LoadSettings("kv_cache"), 50),
        (LoadSettings("tokens"), 22_200),
        (own('sum({__name__="vllm:num_requests_running","aws.sagemaker.endpoint.name"="native"}) + 1'), 13),
    ],
)
def test_each_load_and_its_history(world, load, total):
    replicas = deploy(world, "native", Watcher(warm_up_s=300), load)
    assert seen(world, replicas).load == approx(total)
    assert [minute["load"] for minute in world.state_of(replicas)["past"]] == approx([total] * 5)
    assert world.aws.metrics_requested == 0


def test_a_goal_s_history_is_sagemaker_s_and_then_the_engine_s(world):
    replicas = deploy(world, "native", TokenWatcher(warm_up_s=1800))
    world.run()
    past = world.state_of(replicas)["past"]
    assert (past[0]["load"], past[0]["traffic"]["output_tokens"]) == (120, None)
    assert (past[-1]["traffic"]["late"], past[-1]["traffic"]["slow_streams"]) == approx((16, 24), rel=1e-3)
    assert [minute["time"] for minute in past] == sorted({minute["time"] for minute in past})


def test_the_load_that_wants_the_most_wins(world):
    eager = {"upscale_delay_s": 0, "smoothing_factor": 1.0}
    also = ((policy_to_json(Hysteresis(target=10, **eager)), LoadSettings("kv_cache")),)
    replicas = deploy(world, "native", Hysteresis(target=2, **eager), LoadSettings("waiting"), also=also)
    world.run()
    assert world.orders() == [(0, 5)]
    assert "Hysteresis on kv_cache wants the most" in world.last(replicas)["reason"]


@pytest.mark.parametrize(
    ("endpoint", "spoil", "minutes", "reason"),
    [
        ("absent", lambda *same: same, 33, "CloudWatch has fresh metrics of 0 of the 2 ready replicas"),
        ("idle", lambda status, answer: (200, answer | {"warnings": ["truncated to 500"]}), 3, "truncated to 500"),
        ("idle", lambda status, answer: (403, {"message": "not authorized"}), 3, "HTTP 403"),
    ],
)
def test_an_empty_or_cut_answer_holds_and_raises_the_alarm(world, cloudwatch, endpoint, spoil, minutes, reason):
    cloudwatch.spoil = spoil
    replicas = deploy(world, endpoint, Hysteresis(target=4, downscale_delay_s=0), LoadSettings("waiting"))
    world.run()
    assert reason in world.last(replicas)["reason"]
    assert world.health["FailingWorkloads"] == 0
    world.run(minutes - 1)
    assert (world.orders(), world.health["FailingWorkloads"]) == ([], 1)


@pytest.mark.parametrize(("between_tokens_s", "load"), [(0.05, None), (None, 120)])
def test_without_the_engine_only_a_first_chunk_that_sagemaker_timed_will_do(world, between_tokens_s, load):
    assert seen(world, deploy(world, "absent", TokenWatcher(between_tokens_s=between_tokens_s))).load == load


def test_a_component_at_zero_is_idle_until_a_request_wakes_it(world, cloudwatch):
    options = {"count": 0, "min_capacity": 0, "in_flight": lambda minute: minute >= 3}
    deploy(world, "shared", Hysteresis(target=4), LoadSettings("waiting"), **options)
    world.run(4)
    assert (world.orders(), cloudwatch.queries) == ([(3, 1)], [])


def test_a_policy_that_needs_no_engine_sends_no_query(world, cloudwatch):
    assert seen(world, deploy(world, "native", Watcher(latency_goal_s=1))).load == 120
    assert cloudwatch.queries == []


@pytest.mark.parametrize("endpoint", [*FORMS, "sglang", "shared"])
def test_the_dashboard_s_queries(cloudwatch, endpoint):
    stack, case = new_stack(), CASES[endpoint]
    if case.part == "variant":
        Endpoint.from_endpoint_name(stack, "Chat", endpoint, server=case.server).monitor()
    else:
        InferenceComponent.from_component_name(
            stack, "Chat", "AllTraffic", endpoint_name=endpoint, server="vllm"
        ).monitor()
    widgets = json.loads(flat(only(template_of(stack), "CloudWatch::Dashboard")["DashboardBody"]))["widgets"]
    lines = [line for each in widgets if each["type"] == "chart" for line in each["properties"]["data"]["queries"]]
    prometheus = Prometheus(SignedQueries(session(), cloudwatch.url))
    *exact, first_s, between_s = (prometheus.minutes(line["query"], START, 1)[0][0][1] for line in lines)
    assert exact == approx([20_000, 2200, 6, 25])
    assert (first_s, between_s) == approx((2, 0.08), rel=0.25)  # They are read between two edges.


def test_a_throttled_query_is_sent_again_and_a_wrong_signature_is_not(cloudwatch):
    statuses = [200, 429]
    cloudwatch.spoil = lambda status, answer: (statuses.pop(), answer)
    assert Prometheus(SignedQueries(session(), cloudwatch.url)).minutes("2 + 5", START, 1) == [[({}, 7)]]
    with pytest.raises(ValueError, match=r"HTTP 403.*signature"):
        Prometheus(SignedQueries(session("another"), cloudwatch.url)).minutes("2 + 5", START, 1)


def test_queries_go_to_the_region_s_own_host(monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_CLOUDWATCH"):
        monkeypatch.delenv(name, raising=False)
    assert Clients(session()).promql._url == "https://monitoring.eu-west-1.amazonaws.com"
