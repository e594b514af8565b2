"""Reads the two ends of a history's window, as an operator writes them."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo

Moment = float | time | datetime
"""Seconds before now, a time of day, or a date and time."""


def read_clock(text: str) -> time | datetime:
    """Return a time of day such as ``3:00``, or an ISO 8601 date with or without one."""
    if re.match(r"\d\d?:", text):
        return time.fromisoformat(text if text[2] == ":" else f"0{text}")
    return datetime.fromisoformat(text)


def window(since: Moment | None, until: Moment | None, zone: tzinfo | None, now: datetime) -> tuple[datetime, datetime]:
    """Return the start and the end. A time without a zone is in ``zone``, or for ``None`` in this machine's.

    A time of day is its latest in the past, but an end that follows a start on the clock is its first after that.
    The start is by default a day before the end. An hour that the clocks show twice is taken in whole.
    """

    def resolve(moment: Moment, after: datetime | None, fold: int) -> datetime:
        if isinstance(moment, int | float):
            return now - timedelta(seconds=moment)
        if isinstance(moment, datetime):
            return moment.replace(tzinfo=moment.tzinfo or zone, fold=fold).astimezone(UTC)
        day = (after or now).astimezone(moment.tzinfo or zone).date()
        near = [resolve(datetime.combine(day + timedelta(days), moment), None, fold) for days in (-1, 0, 1)]
        return min(each for each in near if each > after) if after else max(each for each in near if each <= now)

    try:
        start = None if since is None else resolve(since, None, 0)
        on_the_clock = start if isinstance(since, time | datetime) else None
        end = now if until is None else min(resolve(until, on_the_clock, 1), now)
        start = start or end - timedelta(days=1)
    except OverflowError:
        raise ValueError("--since or --until is too far from now; give a time within the last year") from None
    if not now - timedelta(days=366) <= start < end:
        shown = (f"{each.astimezone(zone):%Y-%m-%d %H:%M %Z}" for each in (start, end))
        raise ValueError(f"the window runs from {' to '.join(shown)}; give a --since within a year, before its end")
    return start, end
