import pytest

from steadyserve_control.loop.record import Record, Streak


@pytest.mark.parametrize(("earlier", "wait_s"), [(0, -30), (1, -30), (2, 90), (3, 210), (4, 450), (9, 450)])
def test_only_failures_from_the_third_in_a_row_put_off_the_next_attempt(earlier, wait_s):
    assert Streak(earlier).extended(1000, "no", max_failures=3).retry_at == 1000 + wait_s


def test_the_first_replica_to_arrive_restarts_the_wait_for_the_others():
    record = Record(time=100)
    record.note_counts(0, 3)
    record.time = 700
    record.note_counts(1, 3)
    assert record.short_since == 700


@pytest.mark.parametrize(("seen_at", "expected"), [(600, 5), (601, None), (720, None), (721, 2)])
def test_a_minute_in_which_the_count_may_have_changed_has_none(seen_at, expected):
    assert Record(ready_counts=[(0, 2), (seen_at, 5)]).ready_during(600, 660) == expected


@pytest.mark.parametrize(("seen_at", "expected"), [(660, 5), (661, 2)])
def test_a_change_seen_by_a_minutes_end_counts_for_that_minute(seen_at, expected):
    assert Record(ready_counts=[(0, 2), (seen_at, 5)]).ready_in_minute(600) == expected
