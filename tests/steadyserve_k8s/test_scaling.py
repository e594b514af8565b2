import dataclasses

import pytest

from steadyserve_control.policy import Hysteresis
from steadyserve_k8s import Keda, Load
from tests.support.kubernetes.charts import Manifests, new_chart, yaml_of

QUEUE_URL = "https://sqs.eu-west-1.amazonaws.com/111122223333/jobs"
QUEUE = Load.queue(QUEUE_URL)
PROMETHEUS = Keda(prometheus_url="http://prometheus:9090")


def scaled(add_signals, *, chart=None, **bounds):
    chart = chart or new_chart(gpus=1)
    add_signals(chart.auto_scale(**{"min_replicas": 2, "max_replicas": 20, **bounds}))
    return Manifests.of(chart)


def pods_metric(name, value):
    return {
        "type": "Pods",
        "pods": {"metric": {"name": name}, "target": {"type": "AverageValue", "averageValue": value}},
    }


@pytest.mark.parametrize(("keda", "kind"), [(None, "HorizontalPodAutoscaler"), (Keda(), "ScaledObject")])
def test_one_autoscaler_owns_the_count(keda, kind):
    found = scaled(lambda scaling: scaling.scale_on_cpu(percent=70), keda=keda)
    assert "replicas" not in found.spec("Deployment")
    assert {"HorizontalPodAutoscaler", "ScaledObject"} & set(found.kinds) == {kind}
    assert found.spec(kind)["scaleTargetRef"]["name"] == found.only("Deployment")["metadata"]["name"]


def test_hpa_signals():
    found = scaled(
        lambda scaling: (
            scaling.scale_on_cpu(percent=70).scale_on_gpu(percent=62.5).scale_on_invocations(per_minute=6000)
        )
    )
    spec = found.spec("HorizontalPodAutoscaler")
    cpu = {"name": "cpu", "container": "server", "target": {"type": "Utilization", "averageUtilization": 70}}
    assert (spec["minReplicas"], spec["maxReplicas"]) == (2, 20)
    assert spec["metrics"] == [
        {"type": "ContainerResource", "containerResource": cpu},
        pods_metric("tfserving_gpu_percent", "62500m"),
        pods_metric("tfserving_requests_per_minute", "6k"),
    ]


@pytest.mark.parametrize(
    ("settings", "up", "down"),
    [
        pytest.param({}, (30, 20, 15), (600, 20, 15), id="no step limit means the whole range"),
        pytest.param({"upscale_delay_s": 0, "downscale_delay_s": 0}, (0, 20, 15), (0, 20, 15), id="0 stays 0"),
        pytest.param({"upscale_delay_s": 0.2}, (1, 20, 15), (600, 20, 15), id="a delay is never shortened"),
        pytest.param({"max_step_up": 5, "max_step_down": 1}, (30, 5, 30), (600, 1, 600), id="one step for each delay"),
        pytest.param(
            {"downscale_delay_s": 3600, "max_step_down": 2}, (30, 20, 15), (3600, 2, 1800), id="longest period"
        ),
        pytest.param(
            {"tolerance": 0.1, "upscale_smoothing_factor": 1}, (30, 20, 15), (600, 20, 15), id="as the cluster"
        ),
    ],
)
def test_hysteresis_is_the_same_behaviour_for_both_engines(settings, up, down):
    def rules(window_s, pods, period_s):
        policies = [{"type": "Pods", "value": pods, "periodSeconds": period_s}]
        return {"stabilizationWindowSeconds": window_s, "selectPolicy": "Max", "policies": policies}

    def follow(scaling):
        scaling.scale_with(Hysteresis(target=4, **settings))

    hpa = scaled(follow).spec("HorizontalPodAutoscaler")
    keda = scaled(follow, keda=PROMETHEUS).spec("ScaledObject")
    assert hpa["behavior"] == {"scaleUp": rules(*up), "scaleDown": rules(*down)}
    assert hpa["metrics"] == [pods_metric("tfserving_requests_in_flight", "4")]
    assert keda["advanced"]["horizontalPodAutoscalerConfig"]["behavior"] == hpa["behavior"]
    assert (keda["minReplicaCount"], keda["maxReplicaCount"], keda["triggers"][0]["metadata"]["threshold"]) == (
        2,
        20,
        "4",
    )


@pytest.mark.parametrize("setting", [field.name for field in dataclasses.fields(Hysteresis)])
def test_no_setting_is_dropped_in_silence(setting):
    changed = Hysteresis(**{"target": 4, setting: 0.3 if setting == "tolerance" else 7})
    try:
        found = scaled(lambda scaling: scaling.scale_with(changed))
    except ValueError as error:
        assert str(error).startswith(f"{setting} (")
    else:
        assert found != scaled(lambda scaling: scaling.scale_with(Hysteresis(target=4)))


@pytest.mark.parametrize(("tolerance", "written"), [(0, "0"), (0.05, "50m")])
def test_a_newer_cluster_can_have_the_tolerance(tolerance, written):
    found = scaled(lambda scaling: scaling.scale_with(Hysteresis(target=4, tolerance=tolerance), set_tolerance=True))
    assert [rules["tolerance"] for rules in found.spec("HorizontalPodAutoscaler")["behavior"].values()] == [written] * 2


def test_a_queue_wakes_from_zero_and_the_delay_covers_the_last_pod():
    policy = Hysteresis(target=20, downscale_delay_s=900)
    spec = scaled(lambda scaling: scaling.scale_with(policy, load=QUEUE), min_replicas=0, keda=Keda()).spec(
        "ScaledObject"
    )
    metadata = {"queueURL": QUEUE_URL, "awsRegion": "eu-west-1", "queueLength": "20", "identityOwner": "operator"}
    assert spec["triggers"] == [{"type": "aws-sqs-queue", "metricType": "AverageValue", "metadata": metadata}]
    assert (spec["minReplicaCount"], spec["cooldownPeriod"], spec["initialCooldownPeriod"]) == (0, 900, 900)


def test_a_queue_s_own_authentication_replaces_the_operator_s():
    load = Load.sqs_queue(QUEUE_URL, authentication="aws")
    (trigger,) = scaled(lambda scaling: scaling.scale_on(load, target=5), keda=Keda()).spec("ScaledObject")["triggers"]
    assert trigger["authenticationRef"] == {"name": "aws"}
    assert "identityOwner" not in trigger["metadata"]


def test_a_query_stays_text_and_no_data_is_not_no_load():
    query = 'sum(rate(gateway_requests{route="a: $(b)"}[1m]))\n  or vector(0)'
    found = scaled(
        lambda scaling: scaling.scale_on(Load.prometheus(query), target=0.25), min_replicas=0, keda=PROMETHEUS
    )
    assert found.spec("ScaledObject")["triggers"][0]["metadata"] == {
        "serverAddress": "http://prometheus:9090",
        "query": query,
        "threshold": "0.25",
        "ignoreNullValues": "false",
    }


@pytest.mark.parametrize(
    "load",
    [Load.cpu(), Load.gpu(), Load.in_flight(), Load.prometheus("sum(:tensorflow:serving:request_count)")],
    ids=str,
)
def test_a_minimum_of_0_fails_at_synth_when_nothing_can_wake_it(load):
    with pytest.raises(RuntimeError, match=r"min_replicas \(0\) would never wake"):
        scaled(lambda scaling: scaling.scale_on(load, target=5), min_replicas=0, keda=PROMETHEUS)


@pytest.mark.parametrize(
    ("query", "wakes"),
    [
        ("sum(:tensorflow:serving:request_count)", False),
        ("sum(vllm:num_requests_waiting)", False),
        ("sum(rate(route_requests_total[1m]))", True),
    ],
)
def test_no_server_s_own_metric_can_wake_it(query, wakes):
    assert Load.prometheus(query).can_wake is wakes


def test_keda_sends_a_tenant_s_header():
    keda = Keda(prometheus_url="http://mimir", prometheus_headers={"X-Scope-OrgID": "a", "X-Zone": "b"})
    (trigger,) = scaled(lambda scaling: scaling.scale_on_concurrency(requests=4), keda=keda).spec("ScaledObject")[
        "triggers"
    ]
    assert (trigger["metadata"]["customHeaders"], trigger["metadata"]["threshold"]) == ("X-Scope-OrgID=a,X-Zone=b", "4")


def test_an_autoscaler_without_a_signal_fails_at_synth():
    chart = new_chart()
    chart.auto_scale(max_replicas=5)
    with pytest.raises(RuntimeError, match="has no signal"):
        yaml_of(chart)


def test_a_percent_within_the_tolerance_of_100_fails_at_synth():
    with pytest.raises(RuntimeError, match=r"the target for CPU is 91, .* below 90\.9"):
        scaled(lambda scaling: scaling.scale_on_cpu(percent=91))
    exact = Hysteresis(target=4, tolerance=0.05)
    found = scaled(lambda scaling: scaling.scale_on_cpu(percent=91).scale_with(exact, set_tolerance=True))
    assert (
        found.spec("HorizontalPodAutoscaler")["metrics"][0]["containerResource"]["target"]["averageUtilization"] == 91
    )


def test_gpus_that_the_server_leaves_idle_draw_a_warning_at_the_user_s_line():
    with pytest.warns(UserWarning, match="gpus is 4, .* give gpus=1") as caught:
        new_chart(gpus=4)
    assert caught[0].filename.endswith("charts.py")


def test_an_in_flight_target_beyond_the_request_threads_draws_a_warning():
    with pytest.warns(UserWarning, match="target is 70 requests in flight, .* its 64 request threads"):
        scaled(lambda scaling: scaling.scale_with(Hysteresis(target=70)))


class OwnPolicy(Hysteresis):
    pass


@pytest.mark.parametrize(
    ("bounds", "add_signals", "message"),
    [
        ({"min_replicas": 0}, None, r"min_replicas \(0\) .* keda=Keda\(\)"),
        ({"min_replicas": 21}, None, r"min_replicas \(21\) is above max_replicas \(20\)"),
        ({"max_replicas": 2.5}, None, r"max_replicas is 2.5; .* whole number"),
        ({"keda": True}, None, r"keda \(True\) .* pass Keda"),
        ({}, lambda s: s.scale_on_cpu(percent=0.7), r"percent is 0.7, .* 70 means 70%"),
        ({}, lambda s: s.scale_on_cpu(percent=280), "percent is 280, .* would never grow"),
        ({}, lambda s: s.scale_on_gpu(percent=100), "percent is 100, .* would never grow"),
        ({}, lambda s: s.scale_with(Hysteresis(target=100), load=Load.cpu()), "target is 100, .* would never grow"),
        ({}, lambda s: s.scale_on_cpu(percent=70.5), r"percent \(70.5\) must be whole"),
        ({}, lambda s: s.scale_on_requests(per_minute=float("nan")), r"per_minute is nan"),
        ({}, lambda s: s.scale_on_requests(per_minute=1e-4), "finer than Kubernetes counts"),
        ({}, lambda s: s.scale_on_cpu(percent=70).scale_on_cpu(percent=50), r"load \(CPU\) already has a target"),
        ({}, lambda s: s.scale_on("cpu", target=70), r"load \('cpu'\) is not a signal"),
        ({}, lambda s: s.scale_on(QUEUE, target=5), "plain HPA; pass keda"),
        ({}, lambda s: s.scale_with(OwnPolicy(target=4)), r"policy \(OwnPolicy\) cannot run on Kubernetes"),
        (
            {},
            lambda s: s.scale_with(Hysteresis(target=4, downscale_delay_s=3601)),
            r"downscale_delay_s \(3601\) .* 3600",
        ),
        ({}, lambda s: s.scale_with(Hysteresis(target=4)).scale_with(Hysteresis(5, max_step_up=1)), "is the second"),
        ({"keda": Keda()}, lambda s: s.scale_on_requests(per_minute=60), r"prometheus_url \(None\) is needed"),
        ({"keda": Keda()}, lambda s: s.scale_on(QUEUE, target=2.5), r"target \(2.5\) must be whole"),
        (
            {"keda": Keda(), "min_replicas": 0},
            lambda s: s.scale_with(Hysteresis(target=4, max_step_down=1), load=QUEUE),
            r"max_step_down \(1\) .* zero in one step",
        ),
    ],
)
def test_refusals(bounds, add_signals, message):
    with pytest.raises(ValueError, match=message):
        scaled(add_signals, **bounds)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"replicas": 3}, r"replicas \(3\) would undo the autoscaler"),
        ({"gpus": 0}, r"gpus \(0\) leaves no GPU"),
        ({"gpus": 1, "namespace": None}, r"namespace \(None\) is needed"),
    ],
)
def test_refusals_that_follow_from_the_chart(settings, message):
    with pytest.raises(ValueError, match=message):
        scaled(lambda scaling: scaling.scale_on_gpu(percent=70), chart=new_chart(**settings), keda=PROMETHEUS)


def test_a_second_autoscaler_is_refused():
    chart = new_chart()
    chart.auto_scale(max_replicas=5)
    with pytest.raises(ValueError, match="already has an autoscaler"):
        chart.auto_scale(max_replicas=5, keda=Keda())


def test_a_bound_that_is_assigned_later_is_refused_and_not_ignored():
    scaling = new_chart().auto_scale(max_replicas=5)
    with pytest.raises(AttributeError, match="max_replicas cannot be set to 9 here; give it to auto_scale"):
        scaling.max_replicas = 9
