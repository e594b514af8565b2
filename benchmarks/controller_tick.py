"""What a tick takes and costs, on the tests' fake AWS: python -m benchmarks.controller_tick

Calls, bytes and metrics are counted. Seconds are simulated, from the latencies below and the fake's API rates.
"""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from steadyserve.controller.controller import MAX_WORKLOADS, MEMORY_MB
from steadyserve_cli.prices import ALARM_MONTHLY_USD, METRIC_READ_USD
from steadyserve_control.policy import Hysteresis, LatencyGoal, Policy
from steadyserve_control.spec.built_in_policies import TARGET_POLICIES
from steadyserve_control.spec.settings import LoadSettings
from tests.support.controller.fake_aws import direct_session, item_bytes
from tests.support.controller.world import World

LATENCY_S = {
    "get_parameters_by_path": 0.05,
    "scan": 0.1,
    "put_item": 0.02,
    "describe_scalable_targets": 0.1,
    "get_metric_data": 0.3,
    "describe_endpoint": 0.1,
    "update_endpoint_weights_and_capacities": 0.3,
}
POLICIES: list[Policy] = [*(row.kind(target=4) for row in TARGET_POLICIES.values()), LatencyGoal(seconds=1)]
TICKS_PER_MONTH = 730 * 60
ALARMS = 4
LAMBDA_LOG_BYTES = 300  # Its own START, END and REPORT lines.

# US dollars, us-east-1 list prices, with no free tier.
PER_GB_SECOND = 0.0000166667
PER_INVOCATION = 0.20e-6
PER_WRITE_UNIT = 0.625e-6
PER_READ_UNIT = 0.125e-6
PER_METRIC_MONTH = 0.30
PER_LOG_GB = 0.50


def fleet(size: int, policy: Policy, in_flight: Callable[[int], float], **settings: Any) -> World:
    world = World(direct_session)
    world.aws.latency_s.update(LATENCY_S)
    load = LoadSettings("invocations" if isinstance(policy, LatencyGoal) else "in_flight")
    for index in range(size):
        world.add(f"model-{index:03}", count=5, in_flight=in_flight(index), policy=policy, load=load, **settings)
    return world


def copy_warm_state(world: World, policy: Policy, publish_metrics: bool) -> None:
    """Give every workload the item of one that has warmed up, which saves minutes of doing so for each."""
    first = fleet(1, policy, lambda index: 18, publish_metrics=publish_metrics, min_capacity=5)
    first.run()
    (item,) = first.aws.items.values()
    for endpoint in world.aws.sagemaker.endpoints:
        key = f"{endpoint}/variant/AllTraffic"
        world.aws.items[key] = item | {"workload": {"S": key}}
    world.scheduled = first.scheduled


def measure_one_tick(world: World) -> float:
    world.aws.calls.clear()
    world.aws.metrics_requested = 0
    world.lines.clear()
    world.run()
    return world.aws.now - world.scheduled


def monthly_cost(world: World, seconds: float) -> dict[str, float]:
    sizes = [item_bytes(item) for item in world.aws.items.values()]
    metrics = sum(len(line["_aws"]["CloudWatchMetrics"][0]["Metrics"]) for line in world.lines if "_aws" in line)
    log_bytes = LAMBDA_LOG_BYTES + sum(len(json.dumps(line)) for line in world.lines)
    write_units, read_units = sum(math.ceil(size / 1024) for size in sizes), math.ceil(sum(sizes) / 4096)
    return {
        "Lambda": TICKS_PER_MONTH * (PER_INVOCATION + seconds * MEMORY_MB / 1024 * PER_GB_SECOND),
        "DynamoDB": TICKS_PER_MONTH * (write_units * PER_WRITE_UNIT + read_units * PER_READ_UNIT),
        "Reading metrics": TICKS_PER_MONTH * world.aws.metrics_requested * METRIC_READ_USD,
        "Own metrics, alarms": metrics * PER_METRIC_MONTH + ALARMS * ALARM_MONTHLY_USD,
        "Logs": TICKS_PER_MONTH * log_bytes / 2**30 * PER_LOG_GB,
    }


def print_table(rows: dict[str, dict[str, str]]) -> None:
    columns = list(next(iter(rows.values())))
    for cells in (
        ["", *columns],
        ["---"] * (len(columns) + 1),
        *([name, *row.values()] for name, row in rows.items()),
    ):
        print(f"| {' | '.join(cells)} |")
    print()


def report_calls() -> None:
    at_once = Hysteresis(target=4, upscale_delay_s=0, downscale_delay_s=0)
    cases: dict[str, tuple[int, Callable[[int], float]]] = {
        "1, steady": (1, lambda index: 18),
        "200, steady": (MAX_WORKLOADS, lambda index: 18),
        "200: the last 30 want more, the rest fewer": (MAX_WORKLOADS, lambda index: 4 if index < 170 else 40),
        "200, all want more": (MAX_WORKLOADS, lambda index: 40),
    }
    rows = {}
    for name, (size, in_flight) in cases.items():
        world = fleet(size, at_once, in_flight)
        seconds = measure_one_tick(world)
        grew = [order.after > order.before for order in world.aws.sagemaker.orders]
        rows[name] = {operation: str(world.aws.calls[operation]) for operation in LATENCY_S} | {
            "out, in": f"{sum(grew)}, {len(grew) - sum(grew)}",
            "outs first": str(grew == sorted(grew, reverse=True)),
            "throttled": str(world.aws.throttled),
            "seconds": f"{seconds:.1f}",
        }
    print_table(rows)


def report_warm_ups() -> None:
    """Each workload has half an hour of history, and its warm-up is charged a made-up time to compute."""
    rows = {}
    for compute_s in (0, 2, 5):
        world = fleet(MAX_WORKLOADS, LatencyGoal(seconds=1), lambda index: 18, min_capacity=5)
        world.aws.retention_s = 1800
        world.aws.after = partial(_charge_warm_up, world, compute_s)
        while sum("warmed up on" in line.get("reason", "") for line in world.lines) < MAX_WORKLOADS:
            world.run()
        ticks = sum("Controller" in line for line in world.lines)
        skipped = sum(line.get("outcome") == "skipped" for line in world.lines)
        rows[f"{compute_s} s to compute"] = {"ticks": str(ticks), "reads put off": str(skipped)}
    print_table(rows)


def _charge_warm_up(world: World, seconds: float, operation: str, arguments: dict[str, Any]) -> None:
    is_history = operation == "get_metric_data" and arguments["EndTime"] - arguments["StartTime"] > 3600
    if is_history and arguments["MetricDataQueries"][0]["MetricStat"]["Metric"]["MetricName"] == "Invocations":
        world.aws.sleep(seconds)


def steady_costs(size: int, policy: Policy, *, publish_metrics: bool = True) -> dict[str, float]:
    """Return a month's dollars for so many workloads on steady load, by what they are spent on."""
    world = fleet(size, policy, lambda index: 18, publish_metrics=publish_metrics, min_capacity=5)
    copy_warm_state(world, policy, publish_metrics)
    world.run()
    costs = monthly_cost(world, measure_one_tick(world))
    assert not world.health["concerned"] and not any("failure" in line for line in world.lines)
    return costs


def report_costs() -> None:
    cases = [(size, policy, True) for size in (1, MAX_WORKLOADS) for policy in POLICIES]
    rows = {}
    for size, policy, publish_metrics in [*cases, (MAX_WORKLOADS, POLICIES[0], False)]:
        costs = steady_costs(size, policy, publish_metrics=publish_metrics)
        name = f"{size}, `{type(policy).__name__}`" + ("" if publish_metrics else ", `publish_metrics=False`")
        rows[name] = {part: f"${cost:.2f}" for part, cost in (costs | {"A month": sum(costs.values())}).items()}
    print_table(rows)


if __name__ == "__main__":
    report_calls()
    report_warm_ups()
    report_costs()
