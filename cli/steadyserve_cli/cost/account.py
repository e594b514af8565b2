"""Scans an account's endpoints. It holds one part's history at a time, and keeps only what it made of each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from boto3 import Session
from botocore.exceptions import BotoCoreError, ClientError, NoRegionError

from steadyserve_cli.cost.survey import EndpointCost, Finding, Survey
from steadyserve_cli.cost.usage import MOST_METRICS, Terms, Usage
from steadyserve_cli.cost.verdicts import IDLE, OVERSIZED, UNKNOWN, VERDICTS, Verdict, judge
from steadyserve_cli.errors import explain
from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.endpoints.autoscalers import read_set_up
from steadyserve_cli.operate.model import Endpoint, Kind, Part
from steadyserve_cli.prices import HOURS_A_MONTH, METRIC_READ_USD, SERVERLESS, Prices
from steadyserve_cli.replay.history import set_up_in_words
from steadyserve_cli.replay.outcome import MINUTES_A_MONTH
from steadyserve_cli.words import format_dollars, plural
from steadyserve_control.aws.cloudwatch import MetricError

MOST_PLOTTED = 10
_FAILURES = (BotoCoreError, ClientError, MetricError, ValueError, LookupError)


@dataclass
class _Measured:
    """One part in a month. `replicas` is their mean, and a component's `dollars` are a share of its host's."""

    part: Part
    requests: float
    replicas: float | None = None
    dollars: float | None = None
    verdict: Verdict | None = None


class Scan:
    """It lists the endpoints at once, which is free, and reads CloudWatch only in `run`."""

    def __init__(self, session: Session, regions: Sequence[str], prices: Prices, terms: Terms) -> None:
        if not (regions or session.region_name):
            raise NoRegionError
        self._prices, self._terms, self._unlisted = prices, terms, {}
        self.listed: list[tuple[Account, str]] = []
        accounts = list(map(Account(session).in_region, dict.fromkeys(regions or [session.region_name])))
        for account in accounts:
            try:
                found = account.every("sagemaker", "list_endpoints", "Endpoints")
                self.listed += [(account, each["EndpointName"]) for each in found]
            except _FAILURES as error:
                self._unlisted[account.session.region_name] = explain(error)
                if len(self._unlisted) == len(accounts):
                    raise

    def own_cost(self) -> str:
        each = MOST_METRICS * METRIC_READ_USD
        return (
            f"Reading {plural(len(self.listed), 'endpoint')} from CloudWatch costs up to about "
            f"{format_dollars(each * len(self.listed))}, and "
            f"{format_dollars(each)} for each extra variant or component."
        )

    def run(self, on_endpoint: Callable[[int], None] = lambda total: None) -> Survey:
        found: list[EndpointCost] = []
        for account, name in self.listed:
            account.unread.clear()
            cost = EndpointCost(name, account.session.region_name)
            try:
                self._fill(cost, account)
            except _FAILURES as error:
                account.note_unread("the endpoint or its history", error)
            cost.notes += [f"It {each}." for each in account.unread]
            found = sorted([*found, cost], key=lambda each: (-abs(each.saving_usd or 0), -(each.monthly_usd or 0)))
            for each in [each for each in found if each.plots][MOST_PLOTTED:]:
                each.plots = {}
            on_endpoint(len(self.listed))
        notes = [
            *(f"The endpoints of {region} are unknown: {why}." for region, why in self._unlisted.items()),
            *(f"T{each[1:]}." for each in self._prices.unknown),
            f"A month is {HOURS_A_MONTH} hours like the last {plural(self._terms.days, 'day')}, for instances alone. "
            "Savings are estimates, from a replay of each endpoint's history at loads that it was seen to carry.",
            self._prices.basis,
        ]
        return Survey(found, list(self._unlisted), notes)

    def _fill(self, cost: EndpointCost, account: Account) -> None:
        """What is filled in before a failure stays."""
        endpoint = read_set_up(account, cost.name, partial=True)
        variants = [part for part in endpoint.parts if not part.is_component]
        cost.kind = ", ".join(dict.fromkeys(part.kind.replace(Kind.HOST, "components") for part in variants)) or UNKNOWN
        cost.scaled_by = "; ".join(
            f"{part.name}: " * (len(endpoint.parts) > 1) + _scaled_by(part, account.unread)
            for part in endpoint.parts
            if part.kind is not Kind.ADAPTER
        )
        if not variants or any("the inference components" in each for each in account.unread):
            raise ValueError(f"what it runs is unknown, and its status is {endpoint.status}")
        parts = [self._measure(account, endpoint, part, cost.notes) for part in endpoint.parts]
        _share_hosts(parts)
        cost.monthly_usd = _sum(each.dollars for each in parts if not each.part.is_component)
        cost.monthly_requests = round(sum(each.requests for each in parts if not each.part.shadow), 3)
        judged = [(each, each.verdict) for each in parts if each.verdict]
        if all(verdict.name == IDLE for _, verdict in judged):
            why = judged[0][1].why if len(judged) == 1 else "none of its parts had a request a day"
            fix = _removal(account, endpoint, None) * (cost.monthly_usd != 0)
            cost.findings = [Finding("the endpoint", IDLE, why, cost.monthly_usd, fix)]
            cost.verdict, cost.saving_usd = IDLE, cost.monthly_usd
            return
        for each, verdict in judged:
            saving = verdict.saves and (None if each.dollars is None else round(verdict.saves * each.dollars, 2))
            lines = _removal(account, endpoint, each.part) if verdict.name == IDLE else verdict.fix
            cost.findings.append(Finding(each.part.label, verdict.name, verdict.why, saving, lines))
            cost.plots |= {f"{each.part.label}: {title}": svg for title, svg in verdict.plots.items()}
            if each.part.is_component and saving:
                cost.notes.append(f"The saving on {each.part.name} comes only once SageMaker releases its instances.")
        cost.findings.sort(key=lambda finding: -abs(finding.saving_usd or 0))
        cost.verdict = min((each.verdict for each in cost.findings), key=VERDICTS.index).replace(IDLE, OVERSIZED)
        savings = [each.saving_usd for each in cost.findings]
        cost.saving_usd = _sum(filter(None, savings)) or _sum(savings)

    def _measure(self, account: Account, endpoint: Endpoint, part: Part, notes: list[str]) -> _Measured:
        usage, region = Usage(account, endpoint, part, self._terms.days), account.session.region_name
        months = len(usage.trace.requests) / MINUTES_A_MONTH
        measured = _Measured(part, usage.trace.total / months)
        if part.kind is Kind.SERVERLESS and part.current:
            notes.append(f"The price of the provisioned concurrency of {part.label} is unknown.")
        elif part.kind is Kind.SERVERLESS:
            hours = usage.busy_hours()
            price = hours and self._prices.hourly(SERVERLESS, region)
            if hours is not None and price is not None and part.memory_mb:
                measured.dollars = hours * price * part.memory_mb / 1024 / months
                notes += [f"The cost of {part.label} is an estimate, at ${price:g} a GB-hour of work."] * bool(hours)
        elif part.kind is not Kind.ADAPTER and usage.counts:
            measured.replicas = fmean(usage.counts)
            price = measured.replicas and self._instance_price(part, region, notes)
            measured.dollars = price and price * measured.replicas
        if part.kind not in (Kind.HOST, Kind.ADAPTER):
            measured.verdict = judge(account, endpoint, usage, self._terms)
        notes += usage.notes
        return measured

    def _instance_price(self, part: Part, region: str, notes: list[str]) -> float | None:
        """Return a month of one instance. CloudWatch does not tell pools apart, so they count as they are mixed now."""
        if part.is_component:
            return None
        if not part.instance_type:
            notes.append(f"The instance type of {part.label} is unknown, since its config is gone or was not read.")
            return None
        mix = {pool.instance_type: pool.current for pool in part.pools if pool.current} or {part.instance_type: 1}
        prices = [(self._prices.monthly(name, region), count) for name, count in mix.items()]
        return _sum(price and price * count / sum(mix.values()) for price, count in prices)


def _sum(amounts: Iterable[float | None]) -> float | None:
    listed = list(amounts)
    return None if None in listed else round(sum(filter(None, listed)), 4)


def _scaled_by(part: Part, unread: list[str]) -> str:
    gaps = ("could not read the autoscaling", "could not read the controller")
    if not part.scaling and any(each.startswith(gaps) for each in unread):
        return UNKNOWN
    return "by SageMaker, with use" if part.kind is Kind.SERVERLESS and not part.current else set_up_in_words(part)


def _share_hosts(parts: list[_Measured]) -> None:
    """Share each host's cost among its components by their GPUs, and judge none whose adapters take requests."""
    components = [each for each in parts if each.part.kind is Kind.COMPONENT]
    for each in components:
        host = next((other.dollars for other in parts if other.part.key == f"variant/{each.part.host}"), None)
        guests = [other for other in components if other.part.host == each.part.host]
        gpus = {one.part.name: max(one.part.reserved_gpus.values(), default=int(len(guests) == 1)) for one in guests}
        held = {one.part.name: (one.replicas or 0) * gpus[one.part.name] for one in guests}
        if any(other.part.base == each.part.name and other.requests for other in parts):
            each.verdict = Verdict(UNKNOWN, "its copies also serve adapters", None)
        elif host is not None and all(gpus.values()) and any(held.values()):
            each.dollars = host * held[each.part.name] / sum(held.values())


def _removal(account: Account, endpoint: Endpoint, part: Part | None) -> list[str]:
    """Return how to remove an idle part, or else the whole endpoint."""
    ask, region = "# Ask its owner first: a standby or a monthly job looks idle too.", account.session.region_name
    if endpoint.stack:
        return [ask, f"# Remove it from the stack {endpoint.stack}, and deploy."]
    if part and not part.is_component:
        return [ask, "# Update the endpoint to a config without this variant."]
    components = [part] if part else [each for each in endpoint.parts if each.is_component]
    commands = [
        f"delete-inference-component --inference-component-name {each.name}"
        for each in sorted(components, key=lambda each: each.kind is not Kind.ADAPTER)
    ] + [f"delete-endpoint --endpoint-name {endpoint.name}"] * (part is None)
    return [ask, *(f"aws sagemaker {command} --region {region}" for command in commands)]
