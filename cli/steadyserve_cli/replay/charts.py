"""The report's charts, as SVG that needs no script."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape

from steadyserve_cli.replay.findings import Findings
from steadyserve_cli.replay.outcome import Outcome
from steadyserve_cli.words import format_rate, format_share

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 960, 76, 40, 12, 44
_TIME_STEPS = (1, 5, 15, 30, 60, 120, 240, 360, 720, 1440, 2880, 10080, 20160, 40320, 120960)
# The share that missed is drawn on a logarithmic axis, whose left edge stands for this much or less.
_LEAST_SHARE = 1e-4

_Ticks = Sequence[tuple[float, str]]


@dataclass(frozen=True)
class _Frame:
    """Axes that map data to pixels. The vertical one starts at 0."""

    left: float
    right: float
    top: float
    height: int

    def x(self, value: float) -> float:
        return round(_LEFT + (value - self.left) / (self.right - self.left) * (_WIDTH - _LEFT - _RIGHT), 1)

    def y(self, value: float) -> float:
        return round(self.height - _BOTTOM - min(value / self.top, 1) * (self.height - _TOP - _BOTTOM), 1)

    def svg(self, title: str, x_ticks: _Ticks, x_label: str, y_label: str, marks: Sequence[str]) -> str:
        parts = []
        step = _round_step(self.top / 5)
        for value in (index * step for index in range(int(self.top / step) + 1)):
            parts.append(f'<path class="grid" d="M{_LEFT} {self.y(value)}H{_WIDTH - _RIGHT}"/>')
            parts.append(f'<text x="{_LEFT - 6}" y="{self.y(value) + 4}" text-anchor="end">{_short(value)}</text>')
        for value, text in x_ticks:
            parts.append(f'<path class="grid" d="M{self.x(value)} {_TOP}V{self.y(0) + 4}"/>')
            parts.append(f'<text x="{self.x(value)}" y="{self.y(0) + 18}" text-anchor="middle">{escape(text)}</text>')
        parts.append(f'<text x="{_WIDTH / 2}" y="{self.height - 6}" text-anchor="middle">{x_label}</text>')
        parts.append(
            f'<text transform="translate(14 {self.y(self.top / 2)}) rotate(-90)" text-anchor="middle">{y_label}</text>'
        )
        opening = f'<svg viewBox="0 0 {_WIDTH} {self.height}" role="img" aria-label="{escape(title)}">'
        return "".join([opening, *parts, *marks, "</svg>"])


def demand_chart(outcome: Outcome, minutes: range, top: float) -> str:
    """Draw the requests against the ready capacity. Where a pixel covers several minutes, it shows their highest."""
    trace, capacity = outcome.scenario.trace, outcome.scenario.carried
    frame = _Frame(minutes.start, minutes.stop, top, height=230)
    stride = math.ceil(len(minutes) / (_WIDTH - _LEFT - _RIGHT))
    columns = [minutes[index : index + stride] for index in range(0, len(minutes), stride)]
    requests, ready = trace.requests, outcome.run.ready

    def steps(value: Callable[[int], float]) -> str:
        return "".join(f"V{frame.y(max(map(value, column)))}H{frame.x(column.stop)}" for column in columns)

    overloads = []
    for column in columns:
        worst = max(column, key=lambda minute: requests[minute] - ready[minute] * capacity)
        if outcome.scenario.goal:
            if any(outcome.bad_minutes(column)):  # A strip along the foot, since lateness has no height.
                overloads.append(
                    f"M{frame.x(column.start)} {frame.y(0)}H{frame.x(column.stop)}v-10H{frame.x(column.start)}Z"
                )
        elif requests[worst] > ready[worst] * capacity:
            overloads.append(
                f"M{frame.x(column.start)} {frame.y(requests[worst])}H{frame.x(column.stop)}"
                f"V{frame.y(ready[worst] * capacity)}H{frame.x(column.start)}Z"
            )
    start = f"M{frame.x(minutes.start)}"
    marks = [
        f'<path class="demand" d="{start} {frame.y(0)}{steps(requests.__getitem__)}V{frame.y(0)}Z"/>',
        f'<path class="capacity" d="{start} {frame.y(ready[minutes.start] * capacity)}'
        f'{steps(lambda minute: ready[minute] * capacity)}"/>',
        f'<path class="overload" d="{"".join(overloads)}"/>',
    ]
    step = next((step for step in _TIME_STEPS if len(minutes) / step <= 8), _TIME_STEPS[-1])
    label = slice(5 * trace.is_dated, -6 if step >= 1440 else None)  # Without the year, and perhaps the time of day.
    ticks = [(minute, trace.time_of(minute)[label]) for minute in minutes if (trace.start // 60 + minute) % step == 0]
    clock = "UTC" if trace.is_dated else "from the start of the recording"
    return frame.svg(f"{outcome.name}: requests against capacity", ticks, clock, "requests a minute", marks)


def cost_chart(findings: Findings, outcomes: Sequence[Outcome], colours: Sequence[str]) -> str:
    """Draw every run's cost against the share that it missed, with a line for each policy and its choice marked."""
    scenario = findings.scenario
    chosen = [each.score(findings.chosen_on) for each in outcomes]
    top = 1.3 * max(each.monthly_cost(score) for each, score in zip(outcomes, chosen, strict=True)) or 1
    frame = _Frame(math.log10(_LEAST_SHARE), 0, top, height=400)

    def x(share: float) -> float:
        return frame.x(math.log10(max(share, _LEAST_SHARE)))

    marks = [
        f'<path class="budget" d="M{x(scenario.budget)} {_TOP}V{frame.y(0)}"/>',
        f'<text x="{x(scenario.budget) + 6}" y="{frame.y(0) - 8}">goal: {format_share(scenario.budget)}</text>',
    ]
    for each, best, colour in zip(outcomes, chosen, colours, strict=True):
        runs = {(score.missed, each.monthly_cost(score)): score == best for score in (*each.tried, best)}
        shown = sorted((run for run in runs if run[1] <= top), key=lambda run: (run[0], -run[1]))
        points = " ".join(f"{x(share)},{frame.y(cost)}" for share, cost in shown)
        marks.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
        marks += [
            f'<circle cx="{x(share)}" cy="{frame.y(cost)}" r="{6 if runs[share, cost] else 2.5}" fill="{colour}">'
            f"<title>{escape(findings.label(each))}: {scenario.money(cost)} at {share:.2%}</title></circle>"
            for share, cost in shown
        ]
    ticks = [(-4.0, "\N{LESS-THAN OR EQUAL TO} 0.01%"), *((power, format_share(10**power)) for power in range(-3, 1))]
    unit = "replica-hours" if scenario.replica.price is None else "US dollars"
    missed = "late" if scenario.goal else "overloaded"
    return frame.svg(f"Cost against requests {missed}", ticks, f"share of requests {missed}", f"{unit} a month", marks)


def _round_step(least: float) -> float:
    magnitude = 10.0 ** math.floor(math.log10(least))
    return next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= least)


def _short(value: float) -> str:
    return f"{value / 1e6:,g}M" if value >= 1e6 else format_rate(value)
