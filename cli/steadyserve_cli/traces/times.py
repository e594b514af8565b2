"""Read the many ways of writing a time."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from steadyserve_cli.traces.trace import TIME_UNITS, AmbiguousError, DateOrder, quoted
from steadyserve_cli.words import FIRST_DATED_S

_EPOCH = datetime(1970, 1, 1)
_LONGEST_TIME = 80
_YEAR_3000 = 32_503_680_000
_NUMBER = re.compile(r"\d+([.,]\d*)?(e\+?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"\d{1,3}((\s\d{3})+|([.,]\d{3}){2,})")
_COMPACT = re.compile(r"20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d([0-5]\d)?")
# Hours east of UTC.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10}
_ZONES |= {"AEDT": 11, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_ZONE_NAME = "|".join(_ZONES)
_CLOCK = re.compile(
    rf"""(?:T|@\s*|at\s+|(?<=\d\d\d\d):|(?<![\d:]))
    (?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?(?![\d:])
    \s*(?:(?P<half>[ap])\.?m\b\.?)?
    \s*(?P<zone>{_ZONE_NAME})?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?:\s*(?:{_ZONE_NAME}))?)?""",
    re.IGNORECASE | re.VERBOSE,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ]+(\d\d?)[-/. ]+(\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_IGNORED_WORDS = {"mon", "tue", "wed", "thu", "fri", "sat", "sun", "st", "nd", "rd", "th", "of"}
# Spreadsheets count days from the end of 1899. These are the years 1982 to 2064.
SPREADSHEET_DAYS = (30_000, 60_000)
_SPREADSHEET_DAY_OF_1970 = 25_569


class TimeReader:
    """Turns the texts of one column into Unix seconds.

    Args:
        zone: The zone of times that name none.
        unit: That of numbers that count from the start of the recording.
        order: Whether the day or the month comes first in a date such as 01/02/2024.
        column: Returns all the column's texts, to look for a date that settles the order.
    """

    def __init__(
        self,
        zone: tzinfo = UTC,
        order: DateOrder | None = None,
        column: Callable[[], Iterable[str]] = tuple,
        unit: str | None = None,
    ) -> None:
        self._zone, self._order, self._column, self._unit = zone, order, column, unit
        self._dates: dict[str, date] = {}
        self._last_local: float | None = None
        self._twins: tuple[float, float] | None = None

    def read(self, text: str) -> float:
        """Return Unix seconds, or raise ``ValueError``."""
        text = text.strip()
        if len(text) > _LONGEST_TIME:
            raise ValueError(f"{quoted(text)} is not a time")
        if text[4:5] != "-" and _NUMBER.fullmatch(text):
            seconds = self._from_number(text)
        else:
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                moment = self._from_words(text)
            seconds = self._seconds(moment)
        if not -_YEAR_3000 < seconds < _YEAR_3000:
            raise ValueError(f"{quoted(text)} is not a time of this age")
        return seconds

    def twin_of(self, seconds: float) -> float | None:
        """Return the other moment that the time just read could mean, if the clocks showed it twice."""
        if self._twins is None or seconds not in self._twins:
            return None
        return self._twins[self._twins[0] == seconds]

    def _seconds(self, moment: datetime) -> float:
        if moment.tzinfo is not None:
            return moment.timestamp()
        if self._zone is UTC:
            return (moment - _EPOCH).total_seconds()
        seconds, later = (moment.replace(tzinfo=self._zone, fold=fold).timestamp() for fold in (0, 1))
        if later < seconds:
            raise AmbiguousError(
                f"the clocks of {self._zone} skipped {moment}", {"--timezone NAME": "with the zone that the file uses"}
            )
        if later > seconds:  # The clocks went back. The row before tells which of the two hours this is.
            self._twins = seconds, later
            if self._last_local is not None and abs(later - self._last_local) <= min(
                abs(seconds - self._last_local), later - seconds
            ):
                seconds = later
        self._last_local = seconds
        return seconds

    def _from_number(self, text: str) -> float:
        if _COMPACT.fullmatch(text):
            return self._seconds(datetime.fromisoformat(f"{text[:8]}T{text[8:]}"))
        number = float(text.replace(",", "."))
        if self._unit and (elapsed := number * TIME_UNITS[self._unit]) < FIRST_DATED_S:
            return round(elapsed, 6)
        if SPREADSHEET_DAYS[0] < number < SPREADSHEET_DAYS[1]:
            return self._seconds(_EPOCH + timedelta(seconds=round((number - _SPREADSHEET_DAY_OF_1970) * 86400)))
        # Seconds, or milli-, micro- or nanoseconds: at most one of them gives a year between 1990 and 5138.
        for per_second in (1, 1e3, 1e6, 1e9):
            if FIRST_DATED_S <= number / per_second < 1e11:
                return round(number / per_second, 6)
        raise ValueError(f"{quoted(text)} is not a date; correct it, or pass --time-unit if times count from the start")

    def _from_words(self, text: str) -> datetime:
        clock = _CLOCK.search(text)
        day_text = _without_clock(text, clock)
        if day_text not in self._dates:
            self._dates[day_text] = self._date(day_text, text)
        if clock is None:
            return datetime.combine(self._dates[day_text], time())
        hour, second = int(clock["hour"]), float((clock["second"] or "0").replace(",", "."))
        if clock["half"]:
            hour = hour % 12 + (12 if clock["half"] in "pP" else 0)
        if hour > 24 or int(clock["minute"]) > 59 or second >= 61:
            raise ValueError(f"{quoted(text)} is not a time of day")
        midnight = datetime.combine(self._dates[day_text], time(), _zone_of(clock))
        return midnight + timedelta(hours=hour, minutes=int(clock["minute"]), seconds=second)

    def _date(self, day_text: str, text: str) -> date:
        if match := _YEAR_FIRST.fullmatch(day_text):
            year, month, day = map(int, match.groups())
        elif match := _YEAR_LAST.fullmatch(day_text):
            day, month, year = map(int, match.groups())
            self._order = self._order or self._find_order(text)
            if self._order == "mdy":
                day, month = month, day
        else:
            year, month, day = _named_month(day_text, text)
        if year < 100:
            year += 2000 if year < 69 else 1900
        try:
            return date(year, month, day)
        except ValueError:
            raise ValueError(f"{quoted(text)} is not a date (day {day} of month {month})") from None

    def _find_order(self, text: str) -> DateOrder:
        for other in self._column():
            if match := _YEAR_LAST.search(other):
                if int(match[1]) > 12:
                    return "dmy"
                if int(match[2]) > 12:
                    return "mdy"
        raise AmbiguousError(
            f"the date {text!r} could have the day or the month first", {"--date-order dmy": "", "--date-order mdy": ""}
        )


def looks_like_time(text: str) -> bool:
    """Tell whether a cell could be a time."""
    orders: tuple[DateOrder, ...] = ("dmy", "mdy")
    for order in orders:
        with suppress(ValueError):
            TimeReader(order=order).read(text)
            return True
    return False


def small_number(text: str, below: float = FIRST_DATED_S) -> float | None:
    """Return about what a cell's number is, if it is too small for Unix time. A lone comma counts as a point."""
    if _GROUPED.fullmatch(text.strip()):
        text = re.sub(r"\D", "", text)
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text.strip()) else below
    return number if number < below else None


def is_time_of_day(text: str) -> bool:
    """Tell whether a cell has a time of day and no date."""
    return _CLOCK.fullmatch(text.strip()) is not None


def _without_clock(text: str, clock: re.Match[str] | None) -> str:
    return (text if clock is None else f"{text[: clock.start()]} {text[clock.end() :]}").strip(" ,'[]")


def _zone_of(clock: re.Match[str]) -> tzinfo | None:
    if not clock["sign"]:
        return timezone(timedelta(hours=_ZONES[clock["zone"].upper()])) if clock["zone"] else None
    offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
    return timezone(-offset if clock["sign"] == "-" else offset)


def _named_month(day_text: str, text: str) -> tuple[int, int, int]:
    """Return the year, month and day of a date such as ``Mon, 15 Jul 2019`` or ``July 15th, 2019``."""
    words = [word[:3] for word in re.findall(r"[^\W\d]+", day_text.lower()) if word[:3] not in _IGNORED_WORDS]
    numbers = re.findall(r"\d+", day_text)
    if len(words) != 1 or words[0] not in _MONTHS or len(numbers) != 2:
        raise ValueError(
            f"{quoted(text)} is not a time that can be read; write it as 2024-01-31 09:30:00, "
            "with any zone as an offset such as +01:00, or as Unix time"
        )
    day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
    return int(year), _MONTHS.index(words[0]) + 1, int(day)
