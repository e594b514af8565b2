"""Holds the app's largest size, and the second fleet of an update, against the account's quotas."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.diagnosis import ERROR, WARNING
from steadyserve_cli.operate.endpoints.descriptions import read_endpoint
from steadyserve_cli.operate.model.parts import EndpointError, Part
from steadyserve_cli.operate.preflight.plan import Plan, PlannedEndpoint, types_of
from steadyserve_control.spec.kinds import Kind, canonical

_ALL_INSTANCES = "Number of instances across active endpoints"
_PER_ENDPOINT = "Maximum number of instances per endpoint"
_SERVERLESS = "Maximum total concurrency that can be allocated across all serverless endpoints"


def _quota_of(instance_type: str) -> str:
    return f"{instance_type} for endpoint usage"


@dataclass(frozen=True)
class _Demand:
    """What one variant of the app may ask for.

    Attributes:
        quotas: The names of those that it counts against.
        fallbacks: The quotas of its other instance pools.
        next_fleet: The size at which the next update would start it; 0 if the app does not update it.
        rollout: Its `DeploymentConfig`, which is empty for the default. `None` if the app does not update it.
        count: The size at which it starts, which no shared limit can prevent.
    """

    key: tuple[str, str]
    label: str
    quotas: list[str]
    maximum: int
    fallbacks: list[str]
    next_fleet: int = 0
    rollout: Json | None = None
    count: int = 0

    def second_fleet(self, count: int) -> int:
        """Blue/green starts a whole new fleet beside the old one, and a rolling update one batch."""
        if self.rollout is None or not count:
            return 0
        batch = self.rollout.get("RollingUpdatePolicy", {}).get("MaximumBatchSize")
        if batch is None:
            return count
        size = int(batch["Value"])
        return min(count, math.ceil(count * size / 100) if batch["Type"] == "CAPACITY_PERCENT" else size)


def check_quotas(plan: Plan) -> None:
    demands: list[_Demand] = []
    for planned in plan.endpoints:
        with plan.reading(planned.label):
            demands += _owned(plan, planned)
    for scaling in plan.scalings:
        with plan.reading(scaling.label):
            if scaling.endpoint and not plan.creates(scaling) and (part := plan.live_part(scaling)[1]):
                if part.kind is not Kind.SERVERLESS and not part.instance_types:
                    plan.account.note_unread(f"the instance type of {scaling.label}", "its config cannot be read")
                elif part.instance_types:
                    first, *others = map(_quota_of, part.instance_types)
                    label = f"endpoint {part.endpoint}"
                    demands.append(_Demand(scaling.key, label, [first, _ALL_INSTANCES], scaling.highest, others))
    if demands:
        with plan.reading(f"SageMaker's quotas in {plan.region}"):
            _Quotas(plan, demands).check()


def _owned(plan: Plan, planned: PlannedEndpoint) -> Iterator[_Demand]:
    live = None
    with plan.reading(planned.label):
        live = plan.live(planned.name)
    counts = {part.name: part.desired or 0 for part in live.parts if not part.is_component} if live else {}
    from_config = {each["VariantPropertyType"] for each in planned.resource.get("ExcludeRetainedVariantProperties", [])}
    retains = str(planned.resource.get("RetainAllVariantProperties")).lower() == "true"
    for name, variant in planned.variants.items():
        key = planned.key_of(name)
        if serverless := variant.get("ServerlessConfig"):
            yield _Demand(key, planned.label, [_SERVERLESS], int(serverless["MaxConcurrency"]), [])
            continue
        if "CapacityReservationConfig" in variant:  # Its instances come from the reservation.
            continue
        count = int(variant.get("InitialInstanceCount", 1))
        if retains and "DesiredInstanceCount" not in from_config:
            count = counts.get(name, count)
        managed = variant.get("ManagedInstanceScaling", {})
        maxima = [each.highest for each in plan.scalings if each.key == key]
        maxima += [int(managed.get("MaxInstanceCount", 0))] * (managed.get("Status") == "ENABLED")
        first, *others = map(_quota_of, types_of(variant))
        rollout = planned.resource.get("DeploymentConfig", {})
        maximum, quotas = max([count, *maxima]), [first, _ALL_INSTANCES]
        yield _Demand(key, planned.label, quotas, maximum, others, count if live else 0, rollout, count)


class _Quotas:
    def __init__(self, plan: Plan, demands: list[_Demand]) -> None:
        self._plan = plan
        self._demands = [replace(demand, maximum=self._most([demand])[0]) for demand in demands]
        self._applied = self._list("list_service_quotas")
        self._in_use: Counter[str] = Counter()
        self._by_others: Counter[str] = Counter()
        with plan.reading(f"the other endpoints in {plan.region}, which share the quotas"):
            self._count_use()

    def check(self) -> None:
        for name in dict.fromkeys(name for demand in self._demands for name in demand.quotas):
            if quota := self._find(name):
                self._check_one(quota, [demand for demand in self._demands if name in demand.quotas])
        for demand in self._demands:
            for name in demand.fallbacks:
                if (quota := self._find(name)) and self._room(name) <= 0:
                    why, asked = "a fallback to that type needs room", self._by_others[name] + demand.maximum
                    self._report(WARNING, "quota-fallback", quota, why, asked, [demand])
        # Accounts list this one, but we could not confirm that SageMaker enforces it.
        for demands in _by_endpoint(self._demands):
            size = sum(demand.maximum for demand in demands if _ALL_INSTANCES in demand.quotas)
            if (quota := self._applied.get(_PER_ENDPOINT)) and size > quota["Value"]:
                self._report(WARNING, "quota-maximum", quota, f"the endpoint may grow to {size}", size, demands)

    def _most(self, demands: list[_Demand]) -> tuple[int, list[str]]:
        """Return the most instances that these can have at once, and the shared limits that have a say in it."""
        left = {demand.key: demand for demand in demands}
        most = 0
        names: list[str] = []
        for name, free, members in self._plan.shared_limits():
            grown = starting = 0
            # The most instances fit if the spare room goes to those that count the least.
            for share, scaling in sorted(members, key=lambda member: member[0].each):
                if demand := left.pop(scaling.key, None):
                    more = max(min(demand.maximum - scaling.min_capacity, int(free / share.units())), 0)
                    free -= share.units(more)
                    grown, starting = grown + scaling.min_capacity + more, starting + demand.count
            most, names = most + max(grown, starting), names + [name] * bool(grown)
        return most + sum(demand.maximum for demand in demands if demand.key in left), names

    def _check_one(self, quota: Json, demands: list[_Demand]) -> None:
        name, limit = quota["QuotaName"], quota["Value"]
        others, (maximum, limits) = self._by_others[name], self._most(demands)
        # One endpoint's variants are updated together.
        endpoints = _by_endpoint(demands)
        next_update = max(sum(one.second_fleet(one.next_fleet) for one in each) for each in endpoints)
        updates = [sum(one.second_fleet(one.maximum) for one in each) for each in endpoints]
        chosen = [size for size, each in zip(updates, endpoints, strict=True) if any(one.rollout for one in each)]
        asked, in_use = others + maximum + max(updates), self._in_use[name]
        shared = f" within the limit {' and '.join(limits)}" if limits else ""
        shared += f", and other endpoints use {others}" if others else ""
        # AWS does not say whether a pool falls back when its quota is used up.
        fallbacks = {each for demand in demands for each in demand.fallbacks} if name != _ALL_INSTANCES else set()
        spare = sum(max(self._room(each), 0) for each in fallbacks)
        update = f"an update starts {next_update} more beside the {in_use} in use"
        rollout = f"a rollout at the maximum of {maximum} starts up to {max(updates)} more{shared}"
        needs = (
            ("quota-maximum", others + maximum, f"the app may grow to {maximum}{shared}"),
            ("quota-rollout", in_use + next_update if next_update else 0, update),
            ("quota-rollout", others + maximum + max(chosen, default=0), rollout),
        )
        if short := [need for need in needs if need[1] > limit]:
            code, need, why = next((each for each in short if each[1] > limit + spare), short[0])
            self._report(ERROR if need > limit + spare else WARNING, code, quota, why, max(asked, need), demands)
        elif asked > limit:
            why = f"an update at the maximum of {maximum} would start {max(updates)} more{shared}"
            self._report(WARNING, "quota-rollout", quota, why, asked, demands)

    def _report(self, severity: str, code: str, quota: Json, why: str, asked: int, demands: list[_Demand]) -> None:
        request = (
            "aws service-quotas request-service-quota-increase --service-code sagemaker "
            f"--quota-code {quota['QuotaCode']} --desired-value {asked} --region {self._plan.region}"
        )
        message = f'the quota "{quota["QuotaName"]}" is {quota["Value"]:g}, but {why}; ask for less, or run `{request}`'
        self._plan.report(severity, code, ", ".join(dict.fromkeys(demand.label for demand in demands)), message)

    def _room(self, name: str) -> int:
        quota = self._find(name)
        return int(quota["Value"]) - self._by_others[name] if quota else 0

    def _find(self, name: str) -> Json | None:
        """A quota that was never changed may be listed only among the defaults. Not every account has the totals."""
        if name in self._applied or name in (_ALL_INSTANCES, _SERVERLESS):
            return self._applied.get(name)
        if name not in self._defaults:
            why = "Service Quotas does not list it, so the region may not offer that type"
            self._plan.account.note_unread(f'the quota "{name}" in {self._plan.region}', why)
        return self._defaults.get(name)

    @cached_property
    def _defaults(self) -> dict[str, Json]:
        with self._plan.reading(f"SageMaker's default quotas in {self._plan.region}"):
            return self._list("list_aws_default_service_quotas")
        return {}

    def _list(self, operation: str) -> dict[str, Json]:
        pages = {"PageSize": 100}
        found = self._plan.account.every(
            "service-quotas", operation, "Quotas", ServiceCode="sagemaker", PaginationConfig=pages
        )
        return {quota["QuotaName"]: quota for quota in found if "Value" in quota}

    def _count_use(self) -> None:
        ours = {demand.key for demand in self._demands}
        for summary in self._plan.account.every("sagemaker", "list_endpoints", "Endpoints"):
            if summary["EndpointStatus"] != "Failed":
                with suppress(EndpointError):  # It was deleted since it was listed.
                    for part in read_endpoint(self._plan.account, summary["EndpointName"], components=False).parts:
                        self._in_use += _use(part)
                        is_scaled = (canonical(part.endpoint), canonical(part.name)) in ours
                        if not (is_scaled or self._plan.planned(part.endpoint)):
                            self._by_others += _use(part)


def _by_endpoint(demands: list[_Demand]) -> list[list[_Demand]]:
    labels = dict.fromkeys(demand.label for demand in demands)
    return [[demand for demand in demands if demand.label == label] for label in labels]


def _use(part: Part) -> Counter[str]:
    if part.kind is Kind.SERVERLESS:
        return Counter({_SERVERLESS: part.max_concurrency or 0})
    total = max(part.current or 0, part.desired or 0) if part.desired is not None else part.initial or 0
    use = Counter({_quota_of(pool.instance_type): pool.current or 0 for pool in part.pools})
    if part.instance_type:
        use[_quota_of(part.instance_type)] += max(total - use.total(), 0)
    use[_ALL_INSTANCES] = total
    return use
