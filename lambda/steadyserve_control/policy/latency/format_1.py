"""Open what release 0.2 stored, where each part was a list of its fields."""

from typing import Any

from steadyserve_control.policy.decision import State
from steadyserve_control.policy.forecast.forecaster import DAY, HOUR
from steadyserve_control.policy.latency.allowance import FIRST_PRICE
from steadyserve_control.policy.latency.guard import REACH


def migrated(state: State) -> dict[str, Any]:
    """Return the same knowledge in format 2, without the two things that release 0.2 could get badly wrong.

    A verdict that the goal is out of reach is dropped, to be tested again. A capacity is kept only as far as rates
    that were answered on time bear it out.
    """
    forecaster = state["forecaster"]
    chances, weight, peak, error, *_ = state["outlook"]
    rate, slope, floor, _, settled_until, proven_rate, *_, usual_latency_s, _ = state["curve"]
    out_of_reach, _, good_rate, good_latency_s, *_ = state["reach"]
    price, minutes, requests, late, burst, lumps = state["allowance"]
    shown_rate = max(proven_rate, good_rate)
    rate = min(rate, 2 * REACH * shown_rate) if shown_rate else rate
    days = min(max(round(minutes / DAY), 1), 7)
    hours_allowance = HOUR * forecaster["levels"][1] * (1 - state["goal"][1] / 100)
    orders = ("startup", "ordered_at", "ordered", "desired", "looked_at", "changes_per_hour", "last_busy")
    return {
        "format": 2,
        "forecaster": forecaster,
        "goal": dict(zip(("seconds", "percent", "first_chunk"), state["goal"], strict=True)),
        "outlook": {"chances": chances, "weight": weight, "peak": peak, "error": error},
        "curve": {
            "speed": {},
            "rate": rate,
            "slope": slope,
            "floor": floor,
            "evidence": hours_allowance if settled_until > forecaster["minute"] else 0,
        },
        "record": {
            "trial": {"mode": {"name": "Tracking"}, "sample": {}},
            "proven_rate": min(shown_rate, rate),
            "usual_latency_s": max(usual_latency_s, good_latency_s),
            "busiest": forecaster["top"],
        },
        "takeover": {"minutes": round(minutes)},
        "account": {
            "requests": [requests / days] * days,
            "late": [late / days] * days,
            "minutes_today": round(min(minutes, DAY - 1)),
        },
        "allowance": {"price": FIRST_PRICE if out_of_reach else price, "burst": burst, "lumps": lumps},
        "orders": dict(zip(orders, state["orders"], strict=True)),
    }
