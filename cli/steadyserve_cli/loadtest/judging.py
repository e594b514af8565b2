"""Turns the requests of one step into its figures and its verdict."""

import math
import statistics
from collections.abc import Sequence

from steadyserve_cli.loadtest.measurements import Step, Verdict
from steadyserve_cli.loadtest.sender import Volley
from steadyserve_cli.simulation.goal import Goal

# A lag under this share of the goal is the ordinary jitter of any machine.
_HARMLESS_LAG = 0.1
# Latency that grows by this much each second shows a queue that would not have stopped growing.
_GROWTH = 0.02


def judge(volley: Volley, per_second: float, goal: Goal) -> Step:
    answers = [(one.due, one.latency_s) for one in volley.requests if one.latency_s is not None]
    latencies = sorted(latency for _, latency in answers)
    ends = sorted(due + latency for due, latency in answers)
    failed = len(volley.requests) - len(answers)

    def late(limit_s: float) -> int:
        return failed + sum(latency > limit_s for latency in latencies)

    gaps = [one.between_tokens_s for one in volley.requests if one.between_tokens_s and not one.failure]
    allowed = goal.allowed_late(volley.planned)
    whole = len(volley.requests) == volley.planned
    lagged = volley.lag_s > _HARMLESS_LAG * goal.seconds
    if volley.too_many_errors(goal):
        verdict = Verdict.ERRORS
    elif volley.exhausted:
        verdict = Verdict.GENERATOR
    elif whole and late(goal.seconds) <= allowed:
        verdict = Verdict.BROKE if _is_falling_behind(answers, volley.lag_s) else Verdict.HELD
    elif lagged and late(volley.excused_s(goal)) <= allowed:
        verdict = Verdict.GENERATOR
    else:
        verdict = Verdict.BROKE
    return Step(
        per_second=per_second,
        verdict=verdict,
        requests=len(volley.requests),
        late=late(goal.seconds),
        failed=failed,
        answered_per_second=(len(ends) - 1) / (ends[-1] - ends[0]) if ends and ends[-1] > ends[0] else None,
        mean_s=statistics.fmean(latencies) if latencies else None,
        deviation_s=statistics.pstdev(latencies) if latencies else None,
        p50_s=_percentile(latencies, 50),
        p90_s=_percentile(latencies, 90),
        p99_s=_percentile(latencies, 99),
        lag_s=volley.lag_s,
        stream_s=sum(one.stream_s for one in volley.requests) / (len(answers) or 1),
        between_tokens_s=statistics.fmean(gaps) if gaps else None,
    )


def _percentile(ordered: Sequence[float], percent: float) -> float | None:
    return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else None


def _is_falling_behind(answers: Sequence[tuple[float, float]], lag_s: float) -> bool:
    """Tell whether latency rose from each third of the step to the next. A longer step would then have broken."""
    third = len(answers) // 3
    if third < 5:
        return False
    first, middle, last = (
        statistics.quantiles([latency for _, latency in answers[start : start + third]], n=4)
        for start in (0, third, len(answers) - third)
    )
    least_rise = max(_GROWTH * (answers[third][0] - answers[0][0]), lag_s)
    return last[0] > first[2] and min(middle[1] - first[1], last[1] - middle[1]) > least_rise
