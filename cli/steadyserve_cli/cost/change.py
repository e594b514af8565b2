"""An app's bill beside an earlier one, as a table, as Markdown and as JSON, and the limit on its rise."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from steadyserve_cli.cost.app import Bill, Range
from steadyserve_cli.prices import HOURS_A_MONTH, Prices
from steadyserve_cli.words import format_dollars, one_line


class Limit(NamedTuple):
    """The most that a bill may rise: US dollars a month, or a percentage of the earlier bill."""

    amount: float
    is_percent: bool

    def __str__(self) -> str:
        return f"{self.amount:g}%" if self.is_percent else format_dollars(self.amount)


@dataclass(frozen=True)
class Comparison:
    """Without `before`, it is one bill alone."""

    bill: Bill
    before: Bill | None
    prices: Prices
    limit: Limit | None = None

    @property
    def unknown(self) -> list[str]:
        earlier = [f"in the earlier app, {each}" for each in self.before.unread] if self.before else []
        return [*self.prices.unknown, *self.bill.unread, *earlier]

    @property
    def objection(self) -> str | None:
        """Why the change fails the limit, if it does. A change that is unknown fails."""
        if not (self.limit and self.before):
            return None
        for end, change, earlier in zip(
            Range._fields, self.bill.total(less=self.before), self.before.total(), strict=True
        ):
            if change is None or (change > 0 and self.limit.is_percent and earlier is None):
                return f"the rise cannot be held to {self.limit}, since {self.unknown[0]}"
            if change > ((earlier or 0) * self.limit.amount / 100 if self.limit.is_percent else self.limit.amount):
                return f"the bill at the {end} counts rises by {format_dollars(change)} a month, over {self.limit}"
        return None

    def table(self) -> list[list[str]]:
        """Return the header, each stack followed by its items, and the total."""
        bills = [self.bill, *filter(None, [self.before])]

        def row(name: str, stack: str | None = None, item: str | None = None) -> list[str]:
            counts = [self._counts(bill, stack, item) for bill in reversed(bills)] if item else []
            shown = " \N{RIGHTWARDS ARROW} ".join(each or "none" for each in dict.fromkeys(counts)) * any(counts)
            changes = map(_signed, self.bill.total(stack, item, less=self.before) if self.before else ())
            return [name, shown, *map(format_dollars, self.bill.total(stack, item)), *changes]

        rows = [["A month", "Instances", "Minimum", "Maximum", *["Change at minimum", "At maximum"] * (len(bills) - 1)]]
        for stack in dict.fromkeys(stack for bill in bills for stack in bill.stacks):
            items = dict.fromkeys(line.item for bill in bills for line in bill.lines if line.stack == stack)
            rows += [row(one_line(stack), stack), *(row(f"  {one_line(item)}", stack, item) for item in items)]
        return [*rows, row("Total")]

    @staticmethod
    def _counts(bill: Bill, stack: str | None, item: str | None) -> str:
        lines = (line for line in bill.lines if (line.stack, line.item) == (stack, item) and line.unit != "dollars")
        ends = list(dict.fromkeys((line.count, one_line(line.unit)) for line in lines))
        return " to ".join(
            f"{count:g}" + f" {unit}" * ((count, unit) == ends[-1] or unit != ends[-1][1]) for count, unit in ends
        )

    def notes(self) -> list[str]:
        return [
            *(f"Unknown: {each}." for each in self.unknown),
            *(f"Left out: {each}." for each in self.bill.left_out),
            f"A month is {HOURS_A_MONTH} hours. {self.prices.basis}",
            "The controller, alarms and dashboards are estimates, at the list prices of us-east-1.",
        ]

    def to_markdown(self) -> str:
        header, *rows = self.table()
        rows = [
            [_text(cell) if row[0].startswith(" ") or not cell else f"**{_text(cell)}**" for cell in row]
            for row in rows
        ]
        table = [header, ["---", "---", *["---:"] * (len(header) - 2)], *rows]
        failed = [f"**Failed:** {_text(self.objection)}.", ""] if self.objection else []
        notes = [f"- {_text(note)}" for note in self.notes()]
        return "\n".join(["### Serving cost", "", *failed, *(f"| {' | '.join(row)} |" for row in table), "", *notes])

    def to_json(self) -> dict[str, Any]:
        document = {"format": 1, **self.bill.to_json(), "unknown": self.unknown, "prices": self.prices.basis}
        if self.before:
            document |= {"against": self.before.to_json(), "change_usd": self.bill.total(less=self.before)._asdict()}
        return document | ({"passed": self.objection is None} if self.limit else {})


def _signed(amount: float | None) -> str:
    return f"{'+' if amount > 0 else '-'}{format_dollars(abs(amount))}" if amount else format_dollars(amount)


def _text(words: str) -> str:
    """Keep names as text in Markdown. GitHub would also take what lies between two dollar signs for a formula."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", one_line(words))
