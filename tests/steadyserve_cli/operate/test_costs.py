"""What `status` and `cost` make of an endpoint in moto, through real clients."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from steadyserve_cli.commands import cost
from tests.support.billed_account import BilledAccount, Past, daily
from tests.support.moto.operated_account import predefined, refusal, variant


def answer_with(aws, past):
    def answer(MetricDataQueries, StartTime, EndTime):
        [page] = BilledAccount({"ranker": past})._get_metric_data(MetricDataQueries, StartTime, EndTime)
        return page

    aws.answer("cloudwatch", "GetMetricData", answer)


@pytest.mark.parametrize(
    ("past", "days_old", "codes"),
    [(Past(), 2, ["idle"]), (Past(), 0, []), (Past(daily(60)), 2, []), (None, 2, [])],
)
def test_status_names_idle_gpus(aws, run, past, days_old, codes):
    aws.add_endpoint(variant(instance_type="ml.g5.12xlarge"))
    created = datetime.now(UTC) - timedelta(days=days_old)
    aws.amend("sagemaker", "DescribeEndpoint", lambda found: found.update(CreationTime=created))
    answer_with(aws, past) if past else aws.answer("cloudwatch", "GetMetricData", refusal("AccessDenied"))
    found = json.loads(run("status ranker --json --check").stdout)
    assert [each["code"] for each in found["findings"]] == codes


@pytest.mark.parametrize("tracked", [True, False])
def test_cost_only_reads_and_its_command_can_be_pasted(aws, run, monkeypatch, tracked):
    monkeypatch.setattr(cost, "open_session", lambda profile, region: aws)
    aws.add_endpoint(variant(count=10))
    aws.answer("pricing", "GetProducts", BilledAccount({}).get_products)
    aws.answer("application-autoscaling", "DescribeScalingActivities", {})
    if tracked:
        aws.add_target(low=10, high=12, old=predefined(target=50))
        answer_with(aws, Past(daily(6000), lambda minute: 10))
    else:  # It ran on three for a while, and that went well.
        answer_with(aws, Past(lambda minute: 600, lambda minute: 3 if minute % 1440 < 60 else 10))
    calls = []
    aws.on_every_call = calls.append
    [found] = json.loads(run("cost --days 1 --latency 300ms --json").stdout)["endpoints"]
    assert [call for call in calls if not call.startswith(("Describe", "List", "Get"))] == []
    assert ("target tracking" in found["scaled_by"], found["verdict"]) == (tracked, "oversized")

    run(found["findings"][0]["fix"][0].removeprefix("steadyserve "), "--yes")
    if tracked:
        [policy] = aws.tracking().values()
        assert (aws.bounds(), 200 < policy["TargetValue"] < 600) == ([(2, 11)], True)
    else:
        assert aws.counts() == {"AllTraffic": 3}
