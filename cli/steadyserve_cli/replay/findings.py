"""What `replay` or `tune` found, in the words and the table that the terminal and the report share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from steadyserve_cli.replay.outcome import Outcome, month_basis
from steadyserve_cli.replay.scenario import Scenario
from steadyserve_cli.replay.study import Study
from steadyserve_cli.replay.ways import LATENCY_GOAL, NEAR_TIE
from steadyserve_cli.simulation.contenders import FIXED
from steadyserve_cli.traces.trace import MINUTES_A_DAY
from steadyserve_cli.words import format_dollars, format_rate, format_share, plural

_QUEUES_FROM = 0.8


class Headline(NamedTuple):
    label: str
    figure: str
    detail: str


@dataclass(frozen=True)
class Findings:
    """Each range is of the trace's minutes.

    Attributes:
        scored: Those after the warm-up.
        chosen_on: Those that decided the settings.
        checked: Those by which the goal counts as kept. In a replay, all three are the same.
        method: Sentences that say so.
    """

    title: str
    study: Study
    outcomes: Sequence[Outcome]
    recommended: Outcome | None
    scored: range
    chosen_on: range
    checked: range
    method: Sequence[str]

    @property
    def scenario(self) -> Scenario:
        return self.recommended.scenario if self.recommended else self.study.scenarios[0]

    @property
    def rows(self) -> list[Outcome]:
        return [*self.outcomes, *filter(None, [self.study.today])]

    @property
    def has_check(self) -> bool:
        return self.checked != self.chosen_on

    def monthly_cost(self, outcome: Outcome) -> float:
        return outcome.monthly_cost(outcome.score(month_basis(self.scored)))

    def label(self, outcome: Outcome) -> str:
        several = len({each.scenario.replica.name for each in self.rows}) > 1
        return f"{outcome.name} on {outcome.scenario.replica.name}" if several else outcome.name

    def terms(self) -> list[str]:
        """Return the sentences that say what was run."""
        return [
            self.study.traffic,
            *(each.describe_replica() for each in self.study.scenarios),
            f"The goal is {self.scenario.aim}.",
            *self.method,
            f"A month is 730 hours like the {self.scenario.trace.stretch(month_basis(self.scored))}.",
        ]

    def table(self) -> list[tuple[str, ...]]:
        """Return the header, and a row for each outcome. A star marks a share that is over the budget."""
        missed, unit = self.scenario.missed.capitalize(), "Hours" if self.scenario.replica.price is None else "Cost"
        parts = (
            {f"{missed} (earlier)": self.chosen_on, f"{missed} (later)": self.checked}
            if self.has_check
            else {missed: self.scored}
        )
        table = [("Policy", "Target", f"{unit} a month", *parts, "Longest bad spell", "No replica", "Changes a day")]
        for each in self.rows:
            score, cost = each.score(self.scored), self.monthly_cost(each)
            table.append(
                (
                    self.label(each),
                    format_rate(each.settings["target"]) if "target" in each.settings else "",
                    f"{cost:,.0f}" if self.scenario.replica.price is None else format_dollars(cost),
                    *(
                        f"{'' if each.keeps_goal(part) else '*'}{each.score(part).missed:.2%}"
                        for part in parts.values()
                    ),
                    f"{each.longest_bad_spell(self.scored):,} min",
                    f"{score.minutes_unserved:,} min",
                    f"{score.changes * MINUTES_A_DAY / score.minutes:,.0f}",
                )
            )
        return table

    def headlines(self) -> list[Headline]:
        """Return today's cost, the recommended one, and whether that keeps the goal."""
        scenario, best = self.scenario, self.recommended
        if not scenario.capacity_known:
            return [Headline("Recommended", "Nothing yet", "What a replica carries is unknown; measure it first.")]
        baseline, what = self._baseline
        caveat = "" if self.study.today else " Today's set-up was not given."
        found = []
        if baseline:
            share = f"{baseline.score(self.checked).missed:.2%} {scenario.missed}"
            label = "Today" if baseline is self.study.today else "Without autoscaling"
            on = f" on {baseline.scenario.replica.name}" if baseline.scenario.replica.name else ""
            found.append(Headline(label, self._a_month(baseline), f"{what}{on}; {share}.{caveat}"))
        if best is None:
            advice = "No setting that can be deployed keeps the goal; raise --max, or try `steadyserve tune`."
            return [*found, Headline("Recommended", "Nothing", advice)]
        detail = f"{best.name} on {scenario.replica.name}" if scenario.replica.name else best.name
        if baseline and baseline is not best and (before := self.monthly_cost(baseline)):
            change = self.monthly_cost(best) - before
            detail += f": {scenario.money(abs(change))} {'more' if change > 0 else 'less'} ({abs(change) / before:.0%})"
        detail += f", with {format_dollars(best.controller_cost)} for the controller." if best.controller_cost else "."
        return [*found, Headline("Recommended", self._a_month(best), detail), self._goal_headline(best)]

    def _goal_headline(self, best: Outcome) -> Headline:
        scenario, score = self.scenario, best.score(self.checked)
        where = "on traffic held back as a check" if self.has_check else "with settings chosen in hindsight"
        where = "with no settings to choose" if best.name == LATENCY_GOAL and not self.has_check else where
        detail = f"The goal is {scenario.aim}. The result is {score.missed:.2%} {scenario.missed}, {where}."
        if spell := best.longest_bad_spell(self.scored):
            detail += f" The longest bad spell lasts {plural(spell, 'minute')}."
        if unserved := best.score(self.scored).minutes_unserved:
            detail += f" For {plural(unserved, 'minute')} there were requests and no replica."
        if scenario.goal:
            return Headline("Goal", "Kept" if best.keeps_goal(self.checked) else "Missed", detail)
        figure = "Latency not checked" if best.keeps_goal(self.checked) else "Missed"
        return Headline("Goal", figure, detail)

    @cached_property
    def _baseline(self) -> tuple[Outcome | None, str]:
        if self.study.today:
            return self.study.today, self.study.set_up or "The replicas that CloudWatch saw"
        fixed = next(each for each in self.outcomes if each.name == FIXED and each.scenario is self.scenario)
        return fixed, plural(fixed.settings["replicas"], "fixed replica")

    def _a_month(self, outcome: Outcome) -> str:
        return f"{self.scenario.money(self.monthly_cost(outcome))} a month"

    def notes(self) -> list[str]:
        """Return what the reader should know before deploying."""
        best = self.recommended
        if best is None or not best.code:
            return list(self.study.notes)
        return [*self.study.notes, *self._passed_over(best), *self._risks(best)]

    def _passed_over(self, best: Outcome) -> list[str]:
        cheaper = [each for each in self.outcomes if each.code and self.monthly_cost(each) < self.monthly_cost(best)]
        eligible = [each for each in cheaper if each.keeps_goal(self.chosen_on)]
        if not eligible:
            return []
        rival = min(eligible, key=self.monthly_cost)
        if rival.settings.get("target", 0) > rival.scenario.fleet.capacity:
            reason = "its target is above what a replica serves"
        elif not rival.keeps_goal(self.checked):
            reason = "it missed the goal on the later part"
        else:
            where = "" if best.keeps_goal(self.checked) else " on the earlier part"
            reason = f"it saves under {format_share(NEAR_TIE)}{where}, which is too little to count on"
        return [f"{self.label(rival)} is cheaper in the table, but {reason}."]

    def _risks(self, best: Outcome) -> list[str]:
        scenario, risks = self.scenario, []
        requests, ready, bounds = scenario.trace.requests, best.run.ready, scenario.fleet.bounds
        if not scenario.goal:
            limit = _QUEUES_FROM * scenario.fleet.capacity
            tight = sum(requests[minute] for minute in self.scored if requests[minute] > limit * ready[minute])
            risks.append(
                f"Queues were not simulated, and {tight / sum(requests[self.scored.start :]):.0%} of the requests "
                f"meet replicas that are over {_QUEUES_FROM:.0%} full. If --capacity is the flat-out rate, many of "
                "those will be slow; pass --loadtest to see how many."
            )
        if unserved := best.score(self.scored).minutes_unserved:
            risks.append(
                f"In {unserved:,} of {len(self.scored):,} minutes there were requests and no replica, so every one "
                "of them failed; --min 1 avoids that."
            )
        if scenario.goal and best.name != FIXED and any(ready[minute] == bounds.maximum for minute in self.scored):
            risks.append(f"The fleet reached --max ({bounds.maximum}), so a higher peak would find no more replicas.")
        if not best.keeps_goal(self.checked):
            risks.append(
                f"On the later part {best.name} had {best.score(self.checked).missed:.2%} {scenario.missed}, which is "
                "over the budget; tune with a lower --budget to leave a margin."
            )
            safe = [each for each in self.outcomes if each.code and each.keeps_goal(self.chosen_on)]
            if safe := [each for each in safe if each.keeps_goal(self.checked)]:
                other = min(safe, key=self.monthly_cost)
                risks[-1] += f" {self.label(other)} stayed within it on both parts, for {self._a_month(other)}."
        return risks

    def to_json(self) -> dict[str, Any]:
        """Return what both commands' documents share."""
        today, best = self.study.today, self.recommended

        def summary(outcome: Outcome) -> dict[str, Any]:
            return outcome.to_json(self.checked) | {
                "policy": outcome.name,
                "monthly_cost": round(self.monthly_cost(outcome), 2),
                "goal_kept": outcome.keeps_goal(self.checked),
            }

        return self.scenario.to_json() | {
            "notes": self.notes(),
            "warm_up_minutes": self.scored.start,
            "today": today and summary(today) | {"set_up": self.study.set_up},
            "recommended": summary(best) if best and best.code else None,
        }


def has_star(table: Sequence[Sequence[str]]) -> bool:
    """Tell whether any share in the table is over the budget."""
    return any(cell.startswith("*") for row in table for cell in row[1:])
