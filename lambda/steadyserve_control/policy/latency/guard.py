"""The rules between the learning and the order. Each holds whatever count is proposed, and says when it changes one."""

from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from steadyserve_control.policy.decision import Bounds, Observation
from steadyserve_control.policy.forecast.forecaster import DAY, HOUR
from steadyserve_control.policy.formula import round_up
from steadyserve_control.policy.latency.account import Account
from steadyserve_control.policy.latency.minute import FEW, Goal, Minute
from steadyserve_control.policy.latency.record import Record
from steadyserve_control.policy.latency.trial import SMALLEST_STEP, Probing, Unreachable

REACH = 1.3
"""A replica may be given this many times the proven rate, and a fleet that is new to us may shrink by as much."""
_MOST_SPARE = 3
"""No margin for a forecast's error is worth more than this many times the busiest minute's need."""
_STEP_MINUTES = 10
"""Between the steps down on a new fleet: time for a scale-in, for its metrics, and for a queue to show."""
_NEW_MINUTES = 3 * HOUR
"""A fleet is new for this long, in which those steps can take it to a hundredth."""
_ALARM_MINUTES = 10
"""An outage this long is more than a replica's start. The metrics' age and the alarm's ticks bring it to 15."""

_count = attrgetter("replicas")


class Limited(NamedTuple):
    """A count, and the rule that set it, if one did."""

    replicas: int
    reason: str = ""


def limit(
    wanted: int, record: Record, goal: Goal, minute: Minute | None, *, desired: int, load: float, peak: float
) -> Limited:
    """Return the count to order in place of ``wanted``. ``peak`` is the load that the proposal expects."""
    most = _most(record, minute, desired, min(max(load, peak), record.busiest))
    least = max(_floors(record, goal, minute, desired, load), key=_count)
    return min(max(Limited(wanted), least, key=_count), most, key=_count)


def _floors(record: Record, goal: Goal, minute: Minute | None, desired: int, load: float) -> list[Limited]:
    mode, proven = record.trial.mode, record.proven_rate
    if isinstance(mode, Unreachable):
        return [Limited(round_up(load / mode.keeps_up), "fewer replicas would not keep up")]
    floors = [Limited(desired if record.bad_minutes else 0, "it does not shrink while many requests are late")]
    if isinstance(mode, Probing):
        lasting = not record.since_bad and record.outage_minutes and mode.before.late >= goal.bad_share
        if lasting or mode.verdicts or mode.minutes >= HOUR:
            floors.append(Limited(round_up(mode.replicas), "it is testing whether more replicas help"))

    if not proven:
        needed = desired if load else 0
    elif minute is None:
        needed = round_up(load / proven)
    elif record.since_bad < HOUR:
        needed = round_up(load / max(min(REACH * proven, record.bad_rate / SMALLEST_STEP), proven))
    else:  # A small fleet could never try one replica fewer within its reach.
        needed = min(round_up(load / (REACH * proven)), max(round_up(load / proven) - 1, 1))
    if minute and (record.since_bad or record.outage_late < FEW):  # The present fleet carries this load.
        needed = min(needed, desired)
    return [*floors, Limited(needed, "fewer replicas would carry more than any has answered on time")]


def _most(record: Record, minute: Minute | None, desired: int, expected: float) -> Limited:
    mode = record.trial.mode
    most: float
    if isinstance(mode, Unreachable):
        return Limited(
            max(round_up(SMALLEST_STEP * record.busiest / mode.keeps_up), 1), "more replicas have not helped"
        )
    if isinstance(mode, Probing) and minute and not record.since_bad and 0 < minute.replicas < desired:
        most, reason = desired, "it waits to see whether the last replicas help"
    elif isinstance(mode, Probing):
        most, reason = max(mode.replicas, REACH * expected / mode.try_rate), "it grows only while growing helps"
    else:
        rate = max(record.proven_rate, record.last_rate)
        most = _MOST_SPARE * record.busiest / rate if rate else SMALLEST_STEP * desired
        reason = "no recent minute has needed nearly so many replicas"
    return Limited(max(round_up(most), desired, 1), reason)


@dataclass
class Takeover:
    """Brings a fleet down in steps if someone else has sized it.

    Attributes:
        minutes: For how long the fleet has been ours to resize.
        since_step: The minutes since it last shrank.
        desired: Its count at the last decision, and ``highest`` the most that we then asked for or had to have.
    """

    minutes: int = 0
    since_step: int = 0
    desired: int = 0
    highest: int = 0

    def limit(self, limited: Limited, seen: Observation, bounds: Bounds, elapsed: int) -> Limited:
        desired = seen.desired
        if elapsed > HOUR or 0 < self.highest < (desired - 1) / REACH:
            self.minutes = self.since_step = 0
        else:
            self.minutes += elapsed * seen.can_resize
            self.since_step = 0 if desired < self.desired else self.since_step + elapsed
        self.desired, self.highest = desired, max(desired, limited.replicas, bounds.minimum)
        if self.minutes >= _NEW_MINUTES:
            return limited
        least = min(round_up(desired / REACH), desired - 1) if self.since_step >= _STEP_MINUTES else desired
        return max(limited, Limited(least, "a fleet that is new to it comes down in steps"), key=_count)


def problem(record: Record, account: Account, goal: Goal, *, at_maximum: bool) -> str | None:
    """Say how the promise is broken, if it is."""
    promise, mode = f"the goal of {goal.percent:g}% within {goal.seconds:g} s", record.trial.mode
    advice = "look at the model and at what it calls, or loosen the goal"
    if isinstance(mode, Unreachable):
        found = f"{mode.idle.late:.1%} of requests are late or fail even with replicas to spare"
        if mode.idle.latency_s and not goal.between_tokens_s:
            found += f" (the mean latency is {mode.idle.latency_s:.3g} s)"
        return f"{promise} is out of reach: {found}; {advice}"
    if isinstance(mode, Probing) and mode.verdicts:
        return f"{promise} was out of reach even with replicas to spare, which is being tested again; {advice}"
    if at_maximum:
        advice = f"the fleet is at its maximum, so raise that, or {advice}"
    if record.bad_minutes >= _ALARM_MINUTES and record.outage_late >= FEW / 2:
        return f"{promise} is broken: many requests have been late for {record.bad_minutes} minutes; {advice}"
    if account.overspent_minutes >= DAY:
        found = f"{account.late_share:.2%} of the week's requests were late"
        return f"{promise} has been broken for {account.overspent_minutes // HOUR} hours: {found}; {advice}"
    return None
