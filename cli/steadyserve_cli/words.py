"""Numbers, times and names as the messages and results show them."""

from datetime import UTC, datetime

FIRST_DATED_S = 631_152_000
"""1990 in Unix seconds. Earlier times count from the start of a recording, and have no date."""


def format_rate(requests: float) -> str:
    """Return a rate to about three digits, without an exponent."""
    return f"{requests:,.0f}" if requests >= 100 else f"{requests:.3g}"


def format_share(share: float) -> str:
    """Return a share such as a budget as a percentage, without trailing zeros."""
    return f"{share * 100:g}%"


def format_latency(seconds: float) -> str:
    """Return ``104 ms`` or ``1.25 s``."""
    return f"{format_rate(seconds * 1000)} ms" if seconds < 1 else f"{format_rate(seconds)} s"


def format_dollars(amount: float | None) -> str:
    """Return dollars and cents, or more digits for an amount that would round to nothing."""
    if amount is None:
        return "unknown"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def three_digits(number: float) -> float:
    """Round a setting before it is tried, so that the printed value is the one that was measured."""
    return float(f"{number:.3g}")


def format_time(seconds: float) -> str:
    """Return Unix seconds as a UTC date and time, or as ``day 1 00:20`` if they have no date."""
    day = "%Y-%m-%d" if seconds >= FIRST_DATED_S else f"day {seconds // 86400 + 1:.0f}"
    return datetime.fromtimestamp(seconds, UTC).strftime(f"{day} %H:%M")


def format_duration(seconds: float) -> str:
    """Return a length of time in the largest unit that it fills, such as ``3.5 days``."""
    unit, length = next(
        (unit, length)
        for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
        if seconds >= length or length == 1
    )
    return plural(round(seconds / length, 1), unit)


def plural(count: float, noun: str) -> str:
    """Return ``1 row`` or ``2,000 rows``."""
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def option(name: str) -> str:
    """Return the flag for a keyword."""
    return f"--{name.replace('_', '-')}"


def one_line(text: str) -> str:
    """Reasons come from containers and may hold anything, including line breaks and escape codes."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
