"""Scheduled changes to the bounds."""

import re
import zoneinfo
from datetime import UTC, datetime
from difflib import get_close_matches

from aws_cdk import TimeZone
from aws_cdk.aws_applicationautoscaling import CfnScalableTarget, Schedule

from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.minimums import zone_of

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# Each field's name, range, and the words or letters that it allows.
_CRON_FIELDS: tuple[tuple[str, int, int, list[str]], ...] = (
    ("minute", 0, 59, []),
    ("hour", 0, 23, []),
    ("day of month", 1, 31, ["L", "W", "LW"]),
    ("month", 1, 12, _MONTHS),
    ("day of week", 1, 7, [*_DAYS, "L"]),
    ("year", 1970, 2199, []),
)
_EXAMPLES = "'cron(0 8 ? * MON-FRI *)', 'at(2030-01-31T08:00:00)' or 'rate(6 hours)'"


def scheduled_action(
    id: str,
    schedule: Schedule | str,
    min_capacity: float | None,
    max_capacity: float | None,
    time_zone: TimeZone | str | None,
    start: datetime | None,
    end: datetime | None,
) -> CfnScalableTarget.ScheduledActionProperty:
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f:/|]{1,256}", id) or id != id.strip():
        raise ValueError(f"a schedule's id is {id!r}; use up to 256 characters, without :, / or | or outer spaces")
    expression = schedule if isinstance(schedule, str) else schedule.expression_string
    _check_expression(expression)
    # A time with no zone would depend on the machine that synthesizes.
    for argument, time in (("start_time", start), ("end_time", end)):
        if time is not None and time.tzinfo is None:
            raise ValueError(f"{argument} is {time.isoformat()}, with no zone; give it a tzinfo")
    if start and end and start >= end:
        raise ValueError(f"start_time ({start.isoformat()}) is not before end_time ({end.isoformat()}); swap them")
    return CfnScalableTarget.ScheduledActionProperty(
        scheduled_action_name=id,
        schedule=expression,
        timezone=None if time_zone is None else zone_name(time_zone),
        scalable_target_action=CfnScalableTarget.ScalableTargetActionProperty(
            min_capacity=min_capacity, max_capacity=max_capacity
        ),
        start_time=start and start.astimezone(UTC),
        end_time=end and end.astimezone(UTC),
    )


def _check_expression(expression: str) -> None:
    if is_token(expression) or re.fullmatch(r"rate\([1-9]\d* (minute|hour|day)s?\)", expression):
        return
    if match := re.fullmatch(r"cron\((.*)\)", expression):
        problem = _cron_problem(match[1].upper().split())
    else:
        try:
            datetime.strptime(expression, "at(%Y-%m-%dT%H:%M:%S)")
        except ValueError:
            problem = "it is no cron, rate or valid date"
        else:
            return
    if problem:
        raise ValueError(f"schedule is {expression!r}, and {problem}; write it like {_EXAMPLES}")


def zone_name(time_zone: TimeZone | str) -> str:
    name = time_zone.timezone_name if isinstance(time_zone, TimeZone) else time_zone
    try:
        if not is_token(name):
            zone_of(name)
    except ValueError as error:
        known = zoneinfo.available_timezones()
        if close := get_close_matches(str(name), known, n=1):
            raise ValueError(f"time_zone is {name!r}; give an IANA name, such as {close[0]!r}") from error
        if known:  # Some systems have no zone database.
            raise
    return name


def _cron_problem(fields: list[str]) -> str | None:
    if len(fields) != 6:
        return f"it has {len(fields)} fields where AWS's cron has 6"
    if (fields[2] == "?") == (fields[4] == "?"):
        return "exactly one of the day of month and the day of week must be '?'"
    for text, (name, low, high, words) in zip(fields, _CRON_FIELDS, strict=True):
        values = re.sub(r"[/#]\d+", "", text)
        if any(not low <= int(number) <= high for number in re.findall(r"\d+", values)) or any(
            word not in words for word in re.findall(r"[A-Z]+", values)
        ):
            return f"its {name} ({text}) is not from {low} to {high}"
    return None
