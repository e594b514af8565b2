"""LatencyGoal as a function: its settings, its state, and what it makes of odd observations."""

import copy
import json
import math
import random
import re
from functools import cache
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyserve_control.policy import MAX_STATE_BYTES, Bounds, LatencyGoal, Observation, Traffic
from steadyserve_control.policy.latency.memory import Memory
from steadyserve_control.spec.stored_policy import policy_from_json, policy_to_json
from tests.support.closed_loop import DAY, RANKER, START, Loop

POLICY, BOUNDS, RATE, LEARNED = LatencyGoal(seconds=0.3), Bounds(1, 40), 12_000, 10 * 60


STORED = Path(__file__).parents[1] / "stored"


def at(minute, requests=RATE, replicas=8, latency_s=0.11, late=0, **more):
    traffic = Traffic(requests, replicas, latency_s, late)
    fields = {"load": requests, "ready": replicas, "desired": replicas, "traffic": traffic} | more
    return Observation(START + 60 * minute, **fields)


@cache
def learned_state():
    return Loop(POLICY, 10, 0.3).run(RANKER, RATE, LEARNED).state


def drive(observations, state, bounds=BOUNDS, policy=POLICY):
    for observation in observations:
        decision = policy.decide(observation, bounds, state)
        state = decision.state
    return decision


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("seconds", value) for value in (0, -1, math.nan, math.inf, "0.3", True, None)),
        *(("percent", value) for value in (0.99, 100, math.nan, "99")),
        ("first_chunk", "yes"),
        *(("max_step_down", value) for value in (0, 1.5, True)),
        *(("between_tokens_s", value) for value in (0, "0.05")),
    ],
)
def test_bad_settings_name_the_argument_the_value_and_the_fix(name, value):
    with pytest.raises(ValueError, match=f"{name} is {re.escape(repr(value))}.*; "):
        LatencyGoal(**{"seconds": 0.3, name: value})


def test_it_is_stored_under_its_public_name():
    policy = LatencyGoal(2, percent=95, first_chunk=True)
    assert "steadyserve_control.policy:LatencyGoal" in json.dumps(policy_to_json(policy))
    assert policy_from_json(policy_to_json(policy)) == policy


def test_the_reason_gives_the_capacity_the_peak_and_the_allowance():
    decision = POLICY.decide(at(LEARNED), BOUNDS, learned_state())
    capacity, peak, left = decision.beliefs.values()
    assert decision.reason.startswith(
        f"a replica carries {capacity:,.0f} requests a minute within 0.3 s, expecting a peak of {peak:,.0f}, "
        f"{left:.0f}% of the allowance is left"
    )


@pytest.mark.parametrize("load", [None, math.nan, -1])
def test_an_unknown_load_holds(load):
    decision = drive([at(LEARNED + minute, replicas=30, load=load) for minute in range(30)], learned_state())
    assert (decision.replicas, decision.reason.startswith("the load is unknown")) == (30, True)


def test_without_traffic_it_holds_the_fleet_that_it_finds():
    decision = drive([at(minute, traffic=None) for minute in range(60)], None)
    assert (decision.replicas, decision.reason) == (8, "no latency has shown yet what a replica carries: holding 8")


def test_callers_own_errors_are_not_lateness():
    """Half of the requests are rejected at once: they halve the mean latency, and are not counted as late."""
    decision = drive([at(LEARNED + minute, latency_s=0.06) for minute in range(120)], learned_state())
    assert (decision.replicas <= 8, decision.problem) == (True, None)


def test_a_duplicate_tick_teaches_nothing_and_a_late_one_holds():
    overloaded = at(LEARNED, late=RATE / 2)
    once = drive([overloaded], learned_state())
    assert drive([overloaded], once.state).beliefs == once.beliefs
    assert drive([at(LEARNED - 5, 10 * RATE)], once.state).replicas == 8


@pytest.mark.parametrize("jump", [-DAY, DAY], ids=["back", "ahead"])
def test_it_still_scales_after_the_clock_jumps(jump):
    decision = drive([at(LEARNED + jump + minute, 2 * RATE) for minute in range(3)], learned_state())
    assert decision.replicas >= 2 * RATE / RANKER.capacity


def test_a_new_goal_keeps_the_forecast_and_starts_a_new_allowance():
    spent = drive([at(LEARNED + minute, late=RATE / 4) for minute in range(30)], learned_state())
    after = LatencyGoal(0.6).decide(at(LEARNED + 30), BOUNDS, spent.state)
    assert [list(decision.beliefs.values())[2] for decision in (spent, after)] == [0, 100]
    assert after.state["forecaster"]["seen"] > LEARNED


def test_it_goes_to_zero_after_two_idle_hours_and_a_queue_wakes_it():
    bounds, state, counts = Bounds(0, 5), None, [1]
    for minute in range(6 * 60):
        decision = POLICY.decide(at(minute, 3 * (minute < 5), counts[-1]), bounds, state)
        state = decision.state
        counts.append(decision.replicas)
    assert (set(counts[:120]), counts[-1]) == ({1}, 0)
    assert POLICY.decide(at(6 * 60, 0, 0, load=None, queued=1), bounds, state).replicas == 1


amounts = st.one_of(st.floats(0, 1e5), st.sampled_from([0, 1, 1e-9, 1e14, 1e300, -1, math.nan, math.inf]))
ticks = st.tuples(
    st.sampled_from([1, 1, 1, 1, 0, 0.3, 7, -3, -500, 5000]),
    amounts,
    st.integers(0, 50),
    st.none() | amounts,
    st.none() | amounts,
    st.integers(0, 3),
    st.integers(1, 8),
)


@settings(max_examples=60)
@given(st.lists(ticks, max_size=8), st.booleans())
def test_any_ticks_give_pure_bounded_decisions_that_survive_json(ticks, warm):
    state, minute = learned_state() if warm else None, LEARNED
    for step, requests, replicas, latency_s, late, starting, repeats in ticks:
        for _ in range(repeats):
            minute += step
            seen = at(minute, requests, replicas, latency_s, late, desired=replicas + starting)
            before = copy.deepcopy(state)
            decision = POLICY.decide(seen, Bounds(2, 20), state)
            assert state == before
            assert type(decision.replicas) is int and 2 <= decision.replicas <= 20
            assert "damaged" not in decision.reason
            assert all(map(math.isfinite, decision.beliefs.values()))
            assert decision == POLICY.decide(seen, Bounds(2, 20), json.loads(json.dumps(state, allow_nan=False)))
            state = decision.state


@settings(max_examples=30)
@given(st.integers(1, 30), st.floats(1, 4))
def test_it_never_plans_for_fewer_than_a_sustained_load_needs_flat_out(replicas, times):
    loop = Loop(POLICY, replicas, 0.3, startup=1)
    loop.state, loop.traffic, loop.loads = learned_state(), [Traffic(RATE, 8, 0.11, 0)] * LEARNED, [RATE] * LEARNED
    assert loop.run(RANKER, times * RATE, 12).desired >= times * RATE / RANKER.capacity


def test_the_state_fits_with_a_full_week_and_the_slowest_start():
    chance = random.Random(0)

    def noisy(minute):
        return at(minute, 1e13 * (1 + chance.random()), 7, chance.random() / 1e4, 1e11 * chance.random())

    memory = Memory.from_state(POLICY.warm_up_on(map(noisy, range(7 * DAY + 10))))
    memory.orders.startup = 45
    state = drive([*map(noisy, range(7 * DAY + 10, 7 * DAY + 100)), at(7 * DAY + 100, 9e14)], memory.to_state()).state
    assert 7 * DAY < len(json.dumps(state)) <= MAX_STATE_BYTES - 300  # A trial or a verdict adds up to this.


def damaged_states():
    good = learned_state()
    for junk in (None, "junk", -7, 1e308, math.nan, [], ["x"], {}):
        yield junk or "junk"
        for part, values in good.items():
            yield good | {part: junk}
            if isinstance(values, dict) and part != "forecaster":
                yield from (good | {part: values | {name: junk}} for name in values)


def test_no_damage_upsets_the_fleet():
    for state in damaged_states():
        decision = POLICY.decide(at(LEARNED), BOUNDS, state)
        assert 7 <= decision.replicas <= 10
        json.dumps(decision.state, allow_nan=False)


@pytest.mark.parametrize("damage", [{"format": 0}, {"allowance": {"price": math.nan}}, {"forecaster": {}}], ids=str)
def test_damage_is_reported(damage):
    decision = POLICY.decide(at(LEARNED), BOUNDS, learned_state() | damage)
    assert decision.restarted and decision.reason.startswith("damaged state restarted the learning")


def stored(name):
    """Each file is a day of `ranker` at 12,000 requests a minute, as a release stored it. Never regenerate one."""
    return json.loads((STORED / f"latency_goal_{name}.json").read_text())


@pytest.mark.parametrize("name", ["format_1", "format_2"])
def test_a_stored_state_keeps_its_forecast_and_its_capacity(name):
    assert Memory.from_state(stored(name)).forecaster.to_json() == stored(name)["forecaster"]
    decision = POLICY.decide(at(DAY), BOUNDS, stored(name))
    capacity, peak, _ = decision.beliefs.values()
    assert (decision.restarted, decision.replicas in (7, 8), decision.state["format"]) == (False, True, 2)
    assert capacity == pytest.approx(RANKER.highest_rate(0.3, 0.01), rel=0.1)
    assert peak == pytest.approx(RATE, rel=0.05)


def test_format_1_keeps_the_start_up_time_the_price_and_the_allowance():
    old = stored("format_1")
    memory, (price, _, requests, late, *_) = Memory.from_state(old), old["allowance"]
    assert (memory.orders.startup, memory.allowance.price) == (old["orders"][0], price)
    assert memory.account.late_share == pytest.approx(late / requests)


@pytest.mark.parametrize("times", [2, 100])
@pytest.mark.parametrize("out_of_reach", [0, 1])
def test_a_capacity_that_format_1_had_wrong_is_corrected(times, out_of_reach):
    old = stored("format_1")
    old["curve"][0] *= times
    old["reach"][0] = out_of_reach
    loop = Loop(POLICY, 2, 0.3)
    loop.state, loop.traffic, loop.loads = old, [Traffic(RATE, 2, 10, RATE, 7200)] * DAY, [RATE] * DAY
    loop.run(RANKER, RATE, 8 * 60)
    assert loop.bad_minutes(DAY) <= 30
    assert loop.late(-4 * 60) < 0.03
    assert next(iter(loop.decisions[-1].beliefs.values())) == pytest.approx(RANKER.highest_rate(0.3, 0.01), rel=0.2)


def test_max_step_down_limits_each_change_and_the_bounds_come_first():
    policy, quiet = LatencyGoal(0.3, max_step_down=1), [at(DAY + minute, 500) for minute in range(60)]
    assert drive(quiet, stored("format_2")).replicas < 7
    decision = drive(quiet, stored("format_2"), policy=policy)
    assert decision.reason.endswith("but max_step_down is 1: scaling in from 8 to 7")
    assert drive(quiet, stored("format_2"), Bounds(1, 3), policy).replicas == 3


def test_no_single_minute_moves_the_capacity_far():
    before = next(iter(POLICY.decide(at(LEARNED), BOUNDS, learned_state()).beliefs.values()))
    for requests, replicas, latency_s, late in product(
        (1, RATE, 50 * RATE), (1, 8), (None, 0.002, 0.11, 60), (0, 0.5, 1)
    ):
        odd = at(LEARNED, requests, replicas, latency_s, late * requests)
        after = drive([odd, at(LEARNED + 1), at(LEARNED + 2)], learned_state())
        assert 0.75 < next(iter(after.beliefs.values())) / before < 1.4, odd


def streaming(minute, slow_streams=0, late=0, output_tokens=200):
    """A language model whose first token is always quick."""
    traffic = Traffic(600, 6, 0.2, late, 0, 40, 0, 600 * 1000, 600 * output_tokens, slow_streams)
    return Observation(START + 60 * minute, 600, 6, 6, traffic=traffic)


@pytest.mark.parametrize(
    ("missed", "binding"), [({"slow_streams": 300}, "the time between tokens"), ({"late": 300}, "the first chunk")]
)
def test_it_keeps_two_goals_and_says_which_binds(missed, binding):
    policy = LatencyGoal(1, first_chunk=True, between_tokens_s=0.05)
    calm = drive(map(streaming, range(5)), None, policy=policy)
    assert "within 1 s and 0.05 s between tokens (neither binds)" in calm.reason
    decision = drive([streaming(5 + minute, **missed) for minute in range(3)], calm.state, policy=policy)
    assert (decision.replicas > 6, f"({binding} binds)" in decision.reason) == (True, True)


def test_longer_answers_count_as_more_work_before_any_is_late():
    policy = LatencyGoal(1, first_chunk=True)
    usual = drive(map(streaming, range(120)), None, policy=policy)
    longer = drive([streaming(120 + minute, output_tokens=1400) for minute in range(60)], usual.state, policy=policy)
    before, after = (next(iter(one.beliefs.values())) for one in (usual, longer))
    assert after < 0.7 * before
