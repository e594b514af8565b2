"""`--endpoint` reads CloudWatch, here moto's."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.moto.server import ACCOUNT

STEADYSERVE = Path(sys.executable).with_name("steadyserve")


def create_endpoint(sagemaker, name, variants):
    sagemaker.create_model(ModelName=name, ExecutionRoleArn=f"arn:aws:iam::{ACCOUNT}:role/serving")
    sagemaker.create_endpoint_config(
        EndpointConfigName=name,
        ProductionVariants=[
            {"VariantName": variant, "ModelName": name, "InstanceType": "ml.c5.xlarge", "InitialInstanceCount": 1}
            for variant in variants
        ],
    )
    sagemaker.create_endpoint(EndpointName=name, EndpointConfigName=name)


def publish(cloudwatch, endpoint, variant, by_minutes_ago):
    now = datetime.now(UTC).replace(second=0, microsecond=0)
    dimensions = [{"Name": "EndpointName", "Value": endpoint}, {"Name": "VariantName", "Value": variant}]
    points = [
        {
            "MetricName": "Invocations",
            "Dimensions": dimensions,
            "Timestamp": now - timedelta(minutes=ago),
            "Value": value,
        }
        for ago, value in by_minutes_ago.items()
    ]
    cloudwatch.put_metric_data(Namespace="AWS/SageMaker", MetricData=points)


def test_history_of_an_endpoint(moto):
    def run(arguments):
        command = [STEADYSERVE, *arguments.split(), "--days", "0.1", "--json"]
        return subprocess.run(command, env=moto.env, capture_output=True, text=True)

    sagemaker, cloudwatch = moto.client("sagemaker"), moto.client("cloudwatch")
    create_endpoint(sagemaker, "ranker", ["AllTraffic"])
    create_endpoint(sagemaker, "split", ["A", "B"])
    publish(cloudwatch, "split", "B", dict.fromkeys(range(10, 40), 7))
    # One minute is missing, and the newest is still being filled.
    publish(cloudwatch, "ranker", "AllTraffic", {ago: 100 for ago in range(10, 70) if ago != 30} | {0: 3})

    replayed = json.loads(run("replay --endpoint ranker").stdout)
    assert (replayed["trace"]["minutes"], replayed["trace"]["requests"]) == (60, 5900)
    assert "1 bucket missing" in replayed["notes"][0]
    assert json.loads(run("tune --endpoint split --variant B").stdout)["trace"]["requests"] == 210

    for arguments, message in {
        "--endpoint split": "choose from --variant A, --variant B",
        "--endpoint split --variant A": "split/A is idle: CloudWatch has no requests for it",
        "--endpoint nowhere": "there is no endpoint 'nowhere'",
    }.items():
        refused = run(f"replay {arguments}")
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
        assert message in refused.stderr
