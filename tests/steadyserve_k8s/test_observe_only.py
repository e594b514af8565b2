"""`observe_only`: the Role cannot scale, and nothing else in the chart changes."""

import pytest

from steadyserve_control.spec.settings import Settings
from steadyserve_k8s import Controller, Hysteresis, Keda, LatencyGoal, Load
from tests.support.kubernetes.charts import Manifests, new_chart

CONTROLLER = Controller(prometheus_url="http://prometheus:9090")
GOAL = LatencyGoal(seconds=0.393)


def watch(scaling, policy=GOAL, **options):
    return scaling.scale_with(policy, observe_only=True, **{"controller": CONTROLLER} | options)


def on_cpu(scaling):
    return scaling.scale_on_cpu(percent=70)


@pytest.mark.parametrize(
    ("options", "signal", "first"),
    [
        ({}, on_cpu, False),
        ({}, on_cpu, True),
        ({"keda": Keda()}, on_cpu, False),
        ({}, lambda scaling: scaling.scale_with(Hysteresis(70), load=Load.cpu()), False),
    ],
)
def test_beside_an_autoscaler_the_rest_is_as_it_was_and_the_role_cannot_scale(options, signal, first):
    plain, chart = new_chart(), new_chart()
    signal(plain.auto_scale(max_replicas=9, **options))
    scaling = chart.auto_scale(max_replicas=9, **options)
    for step in (watch, signal) if first else (signal, watch):
        step(scaling)
    found = Manifests.of(chart)
    assert [each for each in found if each not in found.controller] == Manifests.of(plain)
    rules = {rule["resources"][0]: rule["verbs"] for rule in found.controller.only("Role")["rules"]}
    assert rules == {"deployments": ["get"], "configmaps": ["get", "patch"], "events": ["create"]}
    assert Settings.from_text(found.controller.files["settings.json"]).observe_only


def test_a_fixed_count_stays_and_the_controller_is_monitored():
    chart = new_chart(replicas=6)
    chart.add_service_monitor()
    watch(chart.auto_scale(max_replicas=9, controller=CONTROLLER), controller=None)
    found = Manifests.of(chart)
    assert (found.serving.spec("Deployment")["replicas"], "PodMonitor" in found.controller.kinds) == (6, True)
    assert "HorizontalPodAutoscaler" not in found.kinds


def test_with_neither_a_count_nor_a_signal_the_default_count_stays_and_draws_a_warning():
    chart = new_chart()
    watch(chart.auto_scale(max_replicas=9))
    with pytest.warns(UserWarning, match="give the chart replicas="):
        assert Manifests.of(chart).serving == Manifests.of(new_chart()).serving


def fixed():
    return new_chart(replicas=6).auto_scale(max_replicas=9, controller=CONTROLLER)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fixed().scale_with(GOAL), r"replicas \(6\) would undo"),
        (lambda: on_cpu(watch(fixed())), r"replicas \(6\) would undo"),
        (lambda: watch(fixed()).scale_with(GOAL), "would undo the autoscaler"),
        (lambda: watch(fixed(), controller=Controller(prometheus_url="http://other")), "in one place"),
        (lambda: watch(new_chart().auto_scale(max_replicas=9), controller=None), "pass Controller"),
        (lambda: fixed().scale_with(GOAL, observe_only="no"), "observe_only is 'no'"),
        (
            lambda: on_cpu(watch(new_chart().auto_scale(min_replicas=0, max_replicas=9, controller=CONTROLLER))),
            "too low",
        ),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()
