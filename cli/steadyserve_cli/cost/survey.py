"""What a scan of an account found, in the words and the table that the terminal, the page and the JSON share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from steadyserve_cli.cost.verdicts import UNKNOWN, VERDICTS
from steadyserve_cli.replay.findings import Headline
from steadyserve_cli.words import format_dollars, plural


@dataclass(frozen=True)
class Finding:
    """`saving_usd` is for a month, and negative where the `fix` costs more. `None` is unknown."""

    part: str
    verdict: str
    why: str
    saving_usd: float | None
    fix: Sequence[str]

    @property
    def sentence(self) -> str:
        saving = self.saving_usd
        worth = "The saving is unknown" if saving is None else f"This saves {format_dollars(saving)} a month"
        if saving and saving < 0:
            worth = f"This costs {format_dollars(-saving)} a month more"
        return f"{self.verdict.capitalize()} ({self.part}): {self.why}." + f" {worth}:" * bool(self.fix)


@dataclass
class EndpointCost:
    """Figures are for a month, and `None` where they are unknown. `plots` are SVG, by their titles."""

    name: str
    region: str
    kind: str = UNKNOWN
    scaled_by: str = UNKNOWN
    monthly_usd: float | None = None
    monthly_requests: float | None = None
    verdict: str = UNKNOWN
    saving_usd: float | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    plots: dict[str, str] = field(default_factory=dict)

    @property
    def usd_per_1000_requests(self) -> float | None:
        if self.monthly_usd is None or not self.monthly_requests:
            return None
        return 1000 * self.monthly_usd / self.monthly_requests

    @property
    def heading(self) -> str:
        return f"{self.name} in {self.region} (scaling: {self.scaled_by})"


@dataclass(frozen=True)
class Survey:
    """`endpoints` have the largest saving first, and `unread_regions` could not be listed."""

    endpoints: list[EndpointCost]
    unread_regions: list[str]
    notes: list[str]

    @property
    def monthly_usd(self) -> float | None:
        return self._known_sum(each.monthly_usd for each in self.endpoints)

    @property
    def saving_usd(self) -> float | None:
        """A fix that costs more, to keep a latency, takes nothing from the savings."""
        return self._known_sum(each.saving_usd and max(each.saving_usd, 0) for each in self.endpoints)

    def _known_sum(self, amounts: Iterable[float | None]) -> float | None:
        """If all that is known adds up to nothing, the sum is unknown."""
        listed = [*amounts, *[None] * len(self.unread_regions)]
        return round(sum(filter(None, listed)), 2) or (None if None in listed else 0)

    def _left_out(self, figure: str) -> list[str]:
        unknown = sum(getattr(each, figure) is None for each in self.endpoints)
        return [plural(unknown, "endpoint")] * bool(unknown) + self.unread_regions

    def headlines(self) -> list[Headline]:
        def headline(label: str, figure: str, detail: str) -> Headline:
            amount, left_out = getattr(self, figure), self._left_out(figure)
            rest = f" It leaves out what is unknown: {' and '.join(left_out)}." * bool(left_out)
            words = "Unknown" if amount is None else f"{format_dollars(amount)} a month"
            return Headline(label, words, detail + rest)

        verdicts = Counter(each.verdict for each in self.endpoints)
        tally = ", ".join(f"{verdicts[name]} {name}" for name in VERDICTS if verdicts[name])
        return [
            headline("Total", "monthly_usd", f"That is for {plural(len(self.endpoints), 'endpoint')}."),
            headline("Saving", "saving_usd", f"Verdicts: {tally}." * bool(verdicts)),
        ]

    def table(self) -> list[tuple[str, ...]]:
        rows = [
            (
                *(each.name, each.region, each.kind, each.verdict, format_dollars(each.monthly_usd)),
                "no requests" if each.monthly_requests == 0 else format_dollars(each.usd_per_1000_requests),
                format_dollars(each.saving_usd).replace("$-", "-$"),
            )
            for each in self.endpoints
        ]
        return [("Endpoint", "Region", "Kind", "Verdict", "A month", "1,000 requests", "Saving"), *rows]

    def to_json(self) -> dict[str, Any]:
        """The totals are of what is known, and `complete` tells whether that is all."""
        return {
            "format": 1,
            "monthly_usd": self.monthly_usd,
            "saving_usd": self.saving_usd,
            "complete": not (self._left_out("monthly_usd") or self._left_out("saving_usd")),
            "endpoints": [
                {name: value for name, value in vars(each).items() if name != "plots"}
                | {"usd_per_1000_requests": each.usd_per_1000_requests}
                for each in self.endpoints
            ],
            "unread_regions": self.unread_regions,
            "notes": self.notes,
        }
