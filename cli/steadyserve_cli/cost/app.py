"""A synthesized app's monthly bill, and how it differs from another's. Only prices are ever asked of AWS."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from boto3 import Session
from botocore.exceptions import NoRegionError

from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.preflight.assembly import read_assemblies
from steadyserve_cli.operate.preflight.plan import TARGET, Plan, PlannedEndpoint, plans_of, types_of
from steadyserve_cli.operate.preflight.templates import COMPONENT, ENDPOINT, NESTED_STACK, Stack
from steadyserve_cli.prices import ALARM_MONTHLY_USD, DASHBOARD_MONTHLY_USD, Prices
from steadyserve_control.spec.built_in_policies import (
    CONTROLLER_ALARMS_USD,
    CONTROLLER_MONTHLY_USD,
    CONTROLLER_SHARED_USD,
)
from steadyserve_control.spec.names import PARAMETER_ROOT
from steadyserve_control.spec.tracking import TRACKING

_Key = tuple[str, str]
_ALARM, _DASHBOARD = "AWS::CloudWatch::Alarm", "AWS::CloudWatch::Dashboard"
_POLICY, _PARAMETER = "AWS::ApplicationAutoScaling::ScalingPolicy", "AWS::SSM::Parameter"
_PRICED_OR_FREE = (
    *(ENDPOINT, COMPONENT, NESTED_STACK, TARGET, _ALARM, _DASHBOARD, _POLICY, _PARAMETER),
    *("AWS::SageMaker::Model", "AWS::IAM::", "AWS::CDK::", "AWS::Lambda::Permission", "AWS::EC2::SecurityGroup"),
)
_BY_USE = "what is billed by use: data processed and transferred, storage, logs, detailed observability, and tax"


class Range(NamedTuple):
    """US dollars a month at the minimum and at the maximum counts. `None` is unknown."""

    minimum: float | None
    maximum: float | None


@dataclass(frozen=True)
class Line:
    """`count` of something, at one `end` of the range. `each_usd` is for one of them and a month."""

    stack: str
    item: str
    unit: str
    end: str
    count: float
    each_usd: float | None


@dataclass(frozen=True)
class Bill:
    """`unread` names what could not be worked out, and makes the total unknown."""

    stacks: list[str]
    lines: list[Line]
    left_out: list[str]
    unread: list[str]

    def total(self, stack: str | None = None, item: str | None = None, *, less: "Bill | None" = None) -> Range:
        """Return the whole bill or a part of it. What both bills hold cancels, even if its price is unknown."""
        if item is None and (self.unread or (less and less.unread)):
            return Range(None, None)
        counts: dict[str, dict[tuple[str, float | None], float]] = {end: defaultdict(float) for end in Range._fields}
        for sign, lines in ((1, self.lines), (-1, less.lines if less else [])):
            for line in lines:
                if stack in (None, line.stack) and item in (None, line.item):
                    counts[line.end][line.unit, line.each_usd] += sign * line.count
        return Range(*(_dollars((price, count) for (_, price), count in each.items()) for each in counts.values()))

    def to_json(self) -> dict[str, Any]:
        def stack(name: str) -> dict[str, Any]:
            items = dict.fromkeys(line.item for line in self.lines if line.stack == name)
            parts = [{"item": item, "monthly_usd": self.total(name, item)._asdict()} for item in items]
            return {"stack": name, "monthly_usd": self.total(name)._asdict(), "items": parts}

        stacks = list(map(stack, self.stacks))
        return {"monthly_usd": self.total()._asdict(), "stacks": stacks, "left_out": self.left_out}


def _dollars(prices_and_counts: Iterable[tuple[float | None, float]]) -> float | None:
    held = [(price, count) for price, count in prices_and_counts if count]
    if any(price is None for price, _ in held):
        return None
    return round(sum((price or 0) * count for price, count in held), 2) + 0.0  # Never -0.0.


def read_bills(session: Session, apps: Sequence[Path], prices: Prices, parameters: Mapping[str, str]) -> list[Bill]:
    """Return the bill of each folder that `cdk synth` wrote."""
    bills = []
    for assembly in read_assemblies(apps, parameters):
        account = Account(session)
        stacks: list[Stack] = []
        for file in assembly.stacks:
            # A file's prices hold everywhere, so there the region only fills in names.
            if not (region := file.region or session.region_name or (prices.file and "us-east-1")):
                raise NoRegionError
            caller = f"arn:aws:iam::{file.account or '0' * 12}:root"
            stacks.append(Stack(file, assembly, account.in_region(region), caller, stacks, offline=True))
        plans = list(plans_of(stacks))
        lines = [line for plan in plans for line in _lines(plan, prices)]
        left_out = [*dict.fromkeys(each for plan in plans for each in _left_out(plan)), _BY_USE]
        bills.append(Bill([stack.path for plan in plans for stack in plan.stacks], lines, left_out, account.unread))
    return bills


def _lines(plan: Plan, prices: Prices) -> Iterator[Line]:
    instances: list[tuple[_Key, Line]] = []
    for endpoint in plan.endpoints:
        with plan.reading(endpoint.label):
            instances += _instances(plan, endpoint, prices)
    limited = dict(_within_limits(plan, {key: line for key, line in instances if line.end == "maximum"}))
    for key, line in instances:
        yield replace(line, count=limited[key]) if key in limited and line.end == "maximum" else line
    for stack in plan.stacks:
        with plan.reading(f"the controller and the alarms of {stack.path}"):
            for item, dollars in (*_controllers(plan, stack), *_monitoring(stack)):
                yield from (Line(stack.path, item, "dollars", end, dollars, 1) for end in Range._fields if dollars)


def _instances(plan: Plan, endpoint: PlannedEndpoint, prices: Prices) -> Iterator[tuple[_Key, Line]]:
    """With instance pools, the minimum is of the first choice, and the maximum of the dearest."""
    for name, variant in endpoint.variants.items():
        if costs := {each: prices.monthly(each, plan.region) for each in types_of(variant)}:
            dearest = max(costs, key=lambda each: (costs[each] is None, costs[each] or 0))
            ends = zip(Range._fields, (next(iter(costs)), dearest), plan.count_range(endpoint, name), strict=True)
            key, item = endpoint.key_of(name), f"{endpoint.label}, variant {name}"
            for end, instance_type, count in ends:
                yield key, Line(endpoint.resource.stack.path, item, instance_type, end, count, costs[instance_type])


def _within_limits(plan: Plan, maxima: Mapping[_Key, Line]) -> Iterator[tuple[_Key, float]]:
    """Give a shared limit's room to whatever costs most for it. The last may get part of an instance, to fill it."""
    for _, room, members in plan.shared_limits():
        free = room
        priced = [(share, each) for share, each in members if each.key in maxima]
        # An unknown price comes first, so that it shows in the total.
        priced.sort(key=lambda one: -(math.inf if (usd := maxima[one[1].key].each_usd) is None else usd) / one[0].each)
        for share, scaling in priced:
            wanted = min(scaling.max_capacity - scaling.min_capacity, int(room / share.units()))
            more = max(min(Decimal(wanted), free / share.units()), Decimal(0))
            free -= more * share.units()
            yield scaling.key, float(scaling.min_capacity + more)


def _controllers(plan: Plan, stack: Stack) -> Iterator[tuple[str, float]]:
    """A controller's alarms are counted with the others. A user's own policy costs about what our plainest does."""
    tables = set()
    plainest = min(CONTROLLER_MONTHLY_USD.values())
    for workload in (*plan.scalings, *plan.watchers):
        if workload.settings and workload.resource.stack is stack:
            tables.add(workload.resource.get("Name").removeprefix(PARAMETER_ROOT).split("/")[1])
            names = [each.policy_name for each in workload.settings.each_policy]
            yield (
                "controller",
                max(CONTROLLER_MONTHLY_USD.get(name, plainest) for name in names) - CONTROLLER_SHARED_USD,
            )
    yield "controller", len(tables) * (CONTROLLER_SHARED_USD - CONTROLLER_ALARMS_USD)


def _monitoring(stack: Stack) -> Iterator[tuple[str, float]]:
    """An alarm is billed for each metric that it reads, and three times over for periods under a minute."""
    for alarm in stack.resources(_ALARM):
        metrics = [each["MetricStat"] for each in alarm.properties.get("Metrics", []) if "MetricStat" in each]
        periods = [int(stack.value(each.get("Period", 60))) for each in metrics or [alarm.properties]]
        yield "alarms", sum(ALARM_MONTHLY_USD * (3 if period < 60 else 1) for period in periods)
    # Target tracking makes two alarms of its own for each policy.
    yield "alarms", 2 * ALARM_MONTHLY_USD * sum(TRACKING in each.properties for each in stack.resources(_POLICY))
    yield "dashboards", DASHBOARD_MONTHLY_USD * len(list(stack.resources(_DASHBOARD)))


def _left_out(plan: Plan) -> Iterator[str]:
    for endpoint in plan.endpoints:
        if any("ServerlessConfig" in variant for variant in endpoint.variants.values()):
            yield f"the serverless {endpoint.label}, which is billed by use and for any provisioned concurrency"
    for scaling in plan.scalings:
        with plan.reading(scaling.label):
            if not plan.creates(scaling):
                bounds = f"{scaling.min_capacity} to {scaling.highest}"
                yield f"the instances of {scaling.label}, which the app scales from {bounds} but does not create"
    others = Counter(each.type for each in plan.resources() if not each.type.startswith(_PRICED_OR_FREE))
    if others:
        listed = ", ".join(f"{count} {name.removeprefix('AWS::')}" for name, count in sorted(others.items()))
        yield f"these resources in {plan.region}, except those that are the controller's: {listed}"
