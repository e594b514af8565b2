"""The CPU time that `steadyserve loadtest` takes for each request: `python -m benchmarks.loadtest_speed`.

It sends 500 requests a second for 10 s to a server of its own on loopback, plain and signed as for SageMaker.
"""

import os
import subprocess
import sys
import time

from boto3 import Session

from steadyserve_cli.loadtest.measurements import Subject
from steadyserve_cli.loadtest.sagemaker import EndpointTarget
from steadyserve_cli.loadtest.search import Plan, Search
from steadyserve_cli.loadtest.targets import Target, url_target
from steadyserve_cli.payloads import JSON, Payload
from steadyserve_cli.simulation.goal import Goal

RATE, SECONDS = 500, 10


def measure(name: str, target: Target) -> None:
    plan = Plan(Goal(30), "even", RATE, RATE, SECONDS, max_time_s=1.9 * SECONDS)
    start = time.process_time()
    steps = Search(target, [Payload(b"[%s]" % b",".join([b"0.5"] * 250), JSON)], plan).run().steps
    step = steps[0]
    each_s = (time.process_time() - start) / sum(each.requests for each in steps)
    print(
        f"| {name} | {step.requests:,} | {step.verdict} | {1000 * each_s:.2f} ms | {RATE * each_s:.0%} "
        f"| {1 / each_s:,.0f} |"
    )


def main() -> None:
    command = [sys.executable, "-m", "tests.support.queueing_server", "workers=200", "mean_s=0.02"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            url = server.stdout.readline().strip()
            print(f"| Target | Requests | Goal | CPU for each | Of one core, at {RATE} a second | A core's worth |")
            print("| --- | --- | --- | --- | --- | --- |")
            measure("--url", url_target(url, {}, None, None))
            os.environ["AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME"] = url
            session = Session("testing", "testing", region_name="us-east-1")
            subject = Subject("ranker", "sagemaker", 1)
            measure("An endpoint", EndpointTarget(session, subject, {"EndpointName": "ranker"}))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
