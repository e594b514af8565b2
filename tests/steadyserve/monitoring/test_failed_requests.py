"""`Rollback`, `monitor()` and the controller count the same requests as failed."""

import pytest

from steadyserve import AsyncEndpoint, Endpoint, Hysteresis, LatencyGoal, Rollback, TeiModel
from tests.support.cdk.building import model
from tests.support.cdk.templates import cfn_lint_findings, flat, properties, template_of
from tests.support.cdk.workloads import deployed_settings

# A minute of 1,000 requests: 100 got a 4XX, 20 a 5XX, and 300 timed out.
SUMS = {"Invocations": 1000, "InvocationModelErrors": 420, "Invocation4XXErrors": 100, "Invocation5XXErrors": 20}


def tei(stack):
    return TeiModel(stack, "Tei", model_data="s3://models/embed/model.tar.gz", framework_version="1.8.2")


def value_of(metric_name, statistic):
    return SUMS[metric_name] / {"Sum": 1, "Average": SUMS["Invocations"]}[statistic]


def reading(alarm):
    """What an alarm sees in that minute. Its metric math is arithmetic, which Python can work out."""
    if "Metrics" not in alarm:
        return value_of(alarm["MetricName"], alarm["Statistic"])
    expression, *inputs = alarm["Metrics"]
    values = {
        one["Id"]: value_of(one["MetricStat"]["Metric"]["MetricName"], one["MetricStat"]["Stat"]) for one in inputs
    }
    return eval(expression["Expression"], {"FILL": lambda value, default: value}, values)


@pytest.mark.parametrize(
    ("kind", "make_model", "share"),
    [
        pytest.param(Endpoint, model, 0.32, id="time-outs count, and callers' errors do not"),
        pytest.param(Endpoint, tei, 0.42, id="TEI's 4XX count"),
        pytest.param(AsyncEndpoint, model, 0.02, id="an asynchronous endpoint publishes only statuses"),
        pytest.param(AsyncEndpoint, tei, 0.12, id="of which TEI's 4XX count"),
    ],
)
def test_the_share_that_the_alarms_see(stack, kind, make_model, share):
    kind(stack, "E", model=make_model(stack), instance_type="ml.c5.xlarge", rollback=Rollback()).monitor()
    template = template_of(stack)
    alarms = [one for one in flat(properties(template, "CloudWatch::Alarm")) if "time out" in one["AlarmDescription"]]
    assert [(reading(one), one["Threshold"]) for one in alarms] == [(pytest.approx(share), 0.01)] * 2
    assert cfn_lint_findings(template) == []


@pytest.mark.parametrize(
    ("make_model", "policy", "stored"),
    [(tei, LatencyGoal(1), ("tei", 3)), (tei, Hysteresis(4), (None, 1)), (model, LatencyGoal(1), (None, 1))],
)
def test_the_controller_is_told_the_server_only_where_that_changes_what_is_late(stack, make_model, policy, stored):
    endpoint = Endpoint(stack, "E", model=make_model(stack), instance_type="ml.c5.xlarge")
    endpoint.auto_scale(max_capacity=4).scale_with(policy)
    (settings,) = deployed_settings(template_of(stack))
    assert (settings.server, settings.to_json()["format"]) == stored
