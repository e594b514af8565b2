"""The token benchmark's simulator, against queues whose means have a closed form."""

import random
from itertools import accumulate
from statistics import fmean

from pytest import approx

from benchmarks.token_fleet import Engine, Fleet


def one_request_a_second(engine):
    """Serve Poisson arrivals with prompts of 100 tokens, and answers of 10 or 30."""
    chance, count = random.Random(0), 30_000
    times = accumulate(chance.expovariate(1) for _ in range(count))
    scrape = Fleet(engine, 1, 0).serve([(time, 100, chance.choice((10, 30))) for time in times], until=2 * count)
    assert len(scrape.paces_s) == count
    return scrape


def test_one_slot_waits_as_pollaczek_and_khinchine_say():
    scrape = one_request_a_second(Engine(slots=1, queue_limit=999, step_s=0.02, prefill_token_s=0.001, sequence_s=0))
    # A request takes 0.3 or 0.7 s, so the server is busy half of the time.
    wait_s = fmean([0.3**2, 0.7**2]) / (2 * (1 - 0.5))
    assert fmean(scrape.first_tokens_s) == approx(wait_s + 0.1 + 0.02, rel=0.04)


def test_a_batch_slows_its_streams_as_a_shared_processor_does():
    scrape = one_request_a_second(Engine(slots=999, queue_limit=999, step_s=0, prefill_token_s=0, sequence_s=0.025))
    assert fmean(scrape.paces_s) == approx(0.025 / (1 - 0.5), rel=0.04)
