"""Read numbers with either decimal mark, with thousands separators, and with the units that dashboards add."""

import re
from collections.abc import Callable, Iterable

from steadyserve_cli.traces.trace import AmbiguousError, DecimalMark, quoted
from steadyserve_cli.traces.units import stated_scale

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "undefined", "no data", "--", "\u2013", "\u2014"}
_LARGEST = 1e18
_SPACING = re.compile(r"[\s'\u2019]")
_DIGITS = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
# As Grafana writes them: 1.20K req/s, 3.4 Mil.
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "Bil": 1e9, "m": 1e-3}
_WITH_UNIT = re.compile(
    r"(?P<number>.*\d)\s*(?P<multiple>(?:Mil|Bil|[kKM])\b|[mkKM](?=req|ops))?\s*(?P<unit>[A-Za-z/][A-Za-z/ ]*)?"
)
_COUNT_UNITS = {"req", "reqs", "request", "requests", "count"}
_WRITTEN_WITH: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d\d\d?)*,\d{3}|\d*)(\.\d*)?(e[+-]?\d+)?", re.IGNORECASE),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?(e[+-]?\d+)?", re.IGNORECASE),
}


class CountReader:
    """Turns the texts of one column into counts.

    Args:
        decimal: The decimal mark, if the user named it.
        column: Returns all the column's texts, to look for one that shows the mark.
        usual: The mark to assume if none shows it. Without one, a number such as 1,234 is refused.
        unit: What follows each number, such as ``req/s``.
    """

    def __init__(
        self, decimal: DecimalMark | None, column: Callable[[], Iterable[str]], usual: DecimalMark | None, unit: str
    ) -> None:
        self._decimal, self._column, self._usual, self._unit = decimal, column, usual, unit

    def read(self, text: str) -> float | None:
        """Return the count, or ``None`` for a cell that is empty or says so. Raise ``ValueError`` for anything else."""
        if text.isdecimal() and not self._unit:
            return check_count(float(text))
        if is_missing(text):
            return None
        number, multiple, unit = split_unit(text)
        digits = _SPACING.sub("", number)
        if not _DIGITS.fullmatch(digits):
            raise ValueError(f"{quoted(text)} is not a number; give the requests as a plain number, or pass --column")
        count = check_count(float(self._plain(digits) if "." in digits or "," in digits else digits) * multiple)
        if count and unit != self._unit and stated_scale(unit) != stated_scale(self._unit):
            raise ValueError(f"{quoted(text)} is not in the unit of the first rows; export with one unit throughout")
        return count

    def _plain(self, digits: str) -> str:
        self._decimal = self._decimal or self._find_mark(digits)
        if not _WRITTEN_WITH[self._decimal].fullmatch(digits):
            raise ValueError(f"{digits!r} is not a number with {self._decimal!r} as its decimal mark, as others are")
        return digits.replace("," if self._decimal == "." else ".", "").replace(",", ".")

    def _find_mark(self, digits: str) -> DecimalMark:
        for text in self._column():
            other = _SPACING.sub("", split_unit(text)[0])
            marks = [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(other)]
            if len(marks) == 1:
                return marks[0]
        if self._usual is None:
            raise AmbiguousError(
                f"the mark in {digits!r} could separate decimals or thousands",
                {"--decimal .": "for decimal points", "--decimal ,": "for decimal commas"},
            )
        return self._usual


def check_count(count: float) -> float:
    """Return ``count``, or raise ``ValueError`` if no number of requests could be that."""
    if not 0 <= count < _LARGEST:
        raise ValueError(f"{count:g} is not a number of requests; correct it, or leave it empty")
    return count


def is_missing(text: str) -> bool:
    """Tell whether a cell is empty, or says that it has no value."""
    return text.strip().lower() in _MISSING


def split_unit(text: str) -> tuple[str, float, str]:
    """Return a cell's number, its multiple and its unit. A unit that requests cannot have, such as ms, stays on."""
    match = _WITH_UNIT.fullmatch(text.strip()) if text[-1:].isalpha() or text[-1:].isspace() else None
    unit = (match and match["unit"]) or ""
    unit = "ops/s" if unit == "ops" else unit  # As older versions of Grafana write it.
    is_a_rate = not re.search(r"(?i)(b|bytes?|bits?)/", unit) and stated_scale(unit) is not None
    if match is None or (unit and not is_a_rate and unit.lower() not in _COUNT_UNITS):
        return text, 1, ""
    return match["number"], _MULTIPLES.get(match["multiple"], 1), unit


def looks_like_number(text: str) -> bool:
    """Tell whether a cell is a number, with whichever decimal mark."""
    return _DIGITS.fullmatch(_SPACING.sub("", text)) is not None
