import json
from datetime import UTC, datetime

import pytest

from steadyserve_control.operations import change_settings, find_workloads
from steadyserve_control.spec.minimums import ScheduledMinimum
from steadyserve_control.spec.settings import Settings
from tests.support.controller.fake_aws import START
from tests.support.controller.policies import Fixed

MORNINGS = ScheduledMinimum(4, "08:00", "10:00", "Europe/Berlin")
FRIDAY_NIGHT = ScheduledMinimum(4, "22:00", "02:00", days=["fri"])
LAUNCH = ScheduledMinimum(4, "2027-01-10T09:00", "2027-01-12 09:00", "America/New_York")


@pytest.mark.parametrize(
    ("minimum", "utc", "holds"),
    [
        (MORNINGS, "2027-01-15 06:59", False),
        (MORNINGS, "2027-01-15 07:00", True),
        (MORNINGS, "2027-01-15 08:59", True),
        (MORNINGS, "2027-01-15 09:00", False),
        pytest.param(MORNINGS, "2027-07-15 06:00", True, id="summer time"),
        pytest.param(FRIDAY_NIGHT, "2027-01-15 01:00", False, id="that night began on Thursday"),
        (FRIDAY_NIGHT, "2027-01-15 22:00", True),
        pytest.param(FRIDAY_NIGHT, "2027-01-16 01:59", True, id="into Saturday"),
        (FRIDAY_NIGHT, "2027-01-16 02:00", False),
        (FRIDAY_NIGHT, "2027-01-16 23:00", False),
        pytest.param(ScheduledMinimum(4, "00:00", "00:00", days=["sat"]), "2027-01-16 23:59", True, id="a whole day"),
        (LAUNCH, "2027-01-10 13:59", False),
        (LAUNCH, "2027-01-11 03:00", True),
        (LAUNCH, "2027-01-12 14:00", False),
    ],
)
def test_when_a_minimum_holds(minimum, utc, holds):
    assert minimum.holds_at(datetime.fromisoformat(utc).replace(tzinfo=UTC).timestamp()) == holds


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min_capacity": 0}, "min_capacity is 0; give a whole number"),
        ({"start": "8am"}, "start is '8am'; give a local time"),
        ({"end": "24:00"}, "end is '24:00'; give a local time from 00:00 to 23:59"),
        ({"start": "2027-01-10T08:00+01:00"}, "give a local time"),
        ({"start": "2027-01-10T08:00"}, "give a date in both, or in neither"),
        ({"start": "2027-01-10T08:00", "end": "2027-01-10T08:00"}, "give a later end"),
        ({"start": "2027-01-10T08:00", "end": "2027-01-11T08:00", "days": ["sun"]}, "days has no use"),
        ({"time_zone": "Berlin"}, "time_zone is 'Berlin'; give an IANA name"),
        ({"time_zone": "../etc"}, "give an IANA name"),
        ({"days": "sat"}, "days is 'sat'; give a list"),
        ({"days": ["Saturday"]}, "a day is 'Saturday'; choose from 'mon'"),
    ],
)
def test_a_bad_minimum_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        ScheduledMinimum(**{"min_capacity": 4, "start": "08:00", "end": "10:00"} | changes)


def test_only_settings_with_a_minimum_take_the_newer_format():
    plain = Settings("variant", {"class": "a:B", "settings": {}}, 1, 9)
    scheduled = Settings("variant", plain.policy, 1, 9, minimums=(MORNINGS, FRIDAY_NIGHT, LAUNCH))
    assert (plain.to_json()["format"], scheduled.to_json()["format"]) == (1, 2)
    assert Settings.from_text(json.dumps(scheduled.to_json())) == scheduled


def window(count, first_minute, last_minute):
    start, end = (datetime.fromtimestamp(START + 60 * minute, UTC) for minute in (first_minute, last_minute))
    return ScheduledMinimum(count, f"{start:%H:%M}", f"{end:%H:%M}")


def test_any_policy_is_held_above_the_highest_minimum_and_then_let_go(world):
    replicas = world.add(policy=Fixed(2), minimums=(window(4, 2, 20), window(6, 10, 30)))
    world.run(11)
    assert world.last(replicas)["reason"] == "a schedule holds at least 6; fixed (bounded to 6)"
    world.run(20)
    assert world.orders() == [(2, 4), (10, 6), (30, 2)]


def test_a_maximum_that_was_lowered_live_wins(world):
    world.add(minimums=(window(8, 0, 20),))
    change_settings(world.session, find_workloads(world.session)[0], {"max_capacity": 5})
    world.run()
    assert world.orders() == [(0, 5)]
