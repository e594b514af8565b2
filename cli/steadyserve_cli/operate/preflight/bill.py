"""The instances that a deploy leaves running, and a warning if they cost much more than today's."""

from collections import Counter

from steadyserve_cli.operate.diagnosis import WARNING
from steadyserve_cli.operate.endpoints.idleness import idle_findings
from steadyserve_cli.operate.preflight.plan import Plan, PlannedEndpoint, types_of
from steadyserve_cli.prices import Prices
from steadyserve_cli.words import format_dollars
from steadyserve_control.spec import instance_types

# A rise is worth a warning from this many dollars a month, if it is also this share of the endpoint's bill.
_LARGE_RISE_USD, _LARGE_RISE_SHARE = 1000, 0.5


def check_bill(plan: Plan) -> None:
    prices = Prices(plan.account.session)
    for endpoint in plan.endpoints:
        with plan.reading(endpoint.label):
            _check_rise(plan, endpoint, prices)
            if live := plan.live(endpoint.name):
                for found in idle_findings(plan.account, live):
                    plan.report(found.severity, found.code, f"{endpoint.label}, {found.part}", found.message)


def _check_rise(plan: Plan, endpoint: PlannedEndpoint, prices: Prices) -> None:
    """A variant is taken to keep its present count, as far as its new bounds allow."""
    live = plan.live(endpoint.name)
    now = {part.name: part for part in (live.parts if live else []) if part.instance_type}
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    for part in now.values():
        before[part.instance_types[0]] += part.current or 0
    for name, variant in endpoint.variants.items():
        if types := types_of(variant):
            least, most = plan.count_range(endpoint, name)
            after[types[0]] += min(max(now[name].current or 0 if name in now else 0, least), most)
    if not after - before:
        return
    costs = {name: prices.monthly(name, plan.region) for name in before + after}
    old, new = (sum(count * (costs[name] or 0) for name, count in (+each).items()) for each in (before, after))
    fleet = ", ".join(f"{count} {name}" for name, count in (+after).items())
    if None in costs.values():
        # Many roles cannot read prices, so only a move to other GPUs is worth a word without them.
        if before and any((kind := instance_types.describe(name)) and kind.has_gpu for name in after.keys() - before):
            message = f"it moves to {fleet}, whose price could not be compared; see `steadyserve cost --app`"
            plan.report(WARNING, "bill-unknown", endpoint.label, message)
    elif new - old >= max(_LARGE_RISE_USD, _LARGE_RISE_SHARE * old):
        rise = f"from {format_dollars(old)} to {format_dollars(new)} a month at list prices, for {fleet}"
        plan.report(WARNING, "raises-bill", endpoint.label, f"the deploy raises its bill {rise}")
