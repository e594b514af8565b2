"""LatencyGoal with two goals, beside llm-d's latency rule and KEDA: `python -m benchmarks.tokens FOLDER`.

docs/benchmarks.md has the rules.
"""

import argparse
import math
import random
import statistics
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.policies import format_ratio, print_header, print_row, trace_files
from benchmarks.token_fleet import Engine, Fleet, Request, Scrape
from steadyserve_cli.traces.files import read_trace
from steadyserve_control.policy import Bounds, LatencyGoal, Observation, State, Traffic

CASES = 10
TICK_S = 15  # Prometheus scrapes this often, and the HPA decides this often.
MINUTE, HOUR, DAY = (seconds // TICK_S for seconds in (60, 3600, 86_400))
SCORED = 2 * DAY
BUSY_MINUTE_REQUESTS = 160
SIZE_SIGMA, DRIFT = 0.5, 0.3
FIRST_REPLICAS, MAX_REPLICAS = 6, 12
MINIMUMS = (1, 2, 3, 4, 5, 6, 8)
BANDS = ((0.8, 1.0), (0.65, 0.9), (0.55, 0.8), (0.5, 0.65), (0.40, 0.55), (0.33, 0.45))
THRESHOLDS = (5, 2, 1)
ALLOWED = 0.01


class Workload(NamedTuple):
    name: str
    engine: Engine
    prompt_tokens: int
    output_tokens: int
    first_token_s: float
    between_tokens_s: float


# The times are inference-sim's fits for vLLM: Qwen3-14B on an H100, and Llama-3.1-8B on an A100.
WORKLOADS = (
    Workload("reasoning", Engine(12, 48, 13_578e-6, 39.44e-6, 27.32e-6, 8888e-6, 0.18e-6), 1500, 1000, 2.5, 0.05),
    Workload(
        "documents", Engine(32, 128, 16_442e-6, 47.84e-6, 18.21e-6, 7740e-6, 2.31e-6, 6276e-6), 12_000, 300, 7.5, 0.075
    ),
)


class Case(NamedTuple):
    name: str
    workload: Workload
    startup_s: int
    start: int
    requests: list[list[Request]]  # Those of each tick.


class Score(NamedTuple):
    mean_replicas: float
    late_first_tokens: float
    slow_streams: float

    @property
    def kept(self) -> bool:
        return max(self.late_first_tokens, self.slow_streams) <= ALLOWED

    def __str__(self) -> str:
        return f"{self.mean_replicas:.2f} ({self.late_first_tokens:.2%}, {self.slow_streams:.2%})"


Autoscaler = Callable[[int, Sequence[Scrape], Fleet], int]
"""Returns the count to have, from the tick, the scrapes of the last two minutes and the fleet."""


def draw_case(seed: int, paths: Sequence[Path], end: int) -> Case:
    """Take the traces in turn. A second use of one begins where the first ended, and a short one repeats."""
    lap, index = divmod(seed, len(paths))
    trace, chance = read_trace(paths[index]), random.Random(seed)
    workload, drift, startup_min = WORKLOADS[(seed + lap) % 2], DRIFT * (seed // 2 % 2), (2, 4, 6)[seed % 3]
    minutes = [trace.requests[(lap * end // MINUTE + minute) % len(trace.requests)] for minute in range(end // MINUTE)]
    scale = BUSY_MINUTE_REQUESTS / (statistics.quantiles(minutes, n=100)[-1] or 1)
    requests: list[list[Request]] = [[] for _ in range(end)]
    for tick, arrivals in enumerate(requests):
        rate, now = minutes[tick // MINUTE] * scale / 60, float(tick * TICK_S)
        shift = math.log(1 + drift * math.sin(math.tau * tick / DAY + seed)) - SIZE_SIGMA**2 / 2
        while rate and (now := now + chance.expovariate(rate)) < (tick + 1) * TICK_S:
            prompt = math.ceil(workload.prompt_tokens * math.exp(chance.gauss(shift, SIZE_SIGMA)))
            output = math.ceil(workload.output_tokens * math.exp(chance.gauss(shift, SIZE_SIGMA)))
            arrivals.append((now, prompt, output))
    name = f"`{paths[index].stem}`, {workload.name}{', drifting' if drift else ''}, {startup_min} min"
    return Case(name, workload, 60 * startup_min, trace.start + lap * end * TICK_S, requests)


def missed(scrape: Scrape, workload: Workload) -> tuple[int, int]:
    """Return how many first tokens were late, and how many streams were slow."""
    return (
        len([seconds for seconds in scrape.first_tokens_s if seconds > workload.first_token_s]),
        len([seconds for seconds in scrape.paces_s if seconds > workload.between_tokens_s]),
    )


class Ours:
    """Decide once a minute, on the minute that began two minutes ago."""

    def __init__(self, case: Case) -> None:
        self._case, goals = case, case.workload
        self._policy = LatencyGoal(goals.first_token_s, first_chunk=True, between_tokens_s=goals.between_tokens_s)
        self._state: State = None

    def __call__(self, tick: int, scrapes: Sequence[Scrape], fleet: Fleet) -> int:
        if tick % MINUTE:
            return fleet.desired
        minute = list(scrapes)[:MINUTE]
        first_tokens_s = [seconds for scrape in minute for seconds in scrape.first_tokens_s]
        late, slow = map(sum, zip(*(missed(scrape, self._case.workload) for scrape in minute), strict=True))
        refused = sum(scrape.refused for scrape in minute)
        traffic = Traffic(
            requests=sum(scrape.arrived for scrape in minute),
            replicas=sum(scrape.ready for scrape in minute) / MINUTE,
            mean_latency_s=statistics.fmean(first_tokens_s) if first_tokens_s else None,
            late=late + refused,
            refused=refused,
            in_flight=sum(scrape.in_flight for scrape in minute) / MINUTE,
            waiting=sum(scrape.waiting for scrape in minute) / MINUTE,
            input_tokens=sum(scrape.input_tokens for scrape in minute),
            output_tokens=sum(scrape.output_tokens for scrape in minute),
            slow_streams=slow,
        )
        now = self._case.start + tick * TICK_S
        seen = Observation(now, traffic.requests, fleet.ready, fleet.desired, traffic=traffic)
        decision = self._policy.decide(seen, Bounds(1, MAX_REPLICAS), self._state)
        self._state = decision.state
        return decision.replicas


def last(seconds: int) -> deque[float]:
    return deque(maxlen=seconds // TICK_S)


class Keda:
    """Waiting requests for each replica, through the HPA. The threshold is that of vLLM's production stack."""

    def __init__(self, threshold: float = 5, down_window_s: int = 300) -> None:
        self._threshold, self._wanted = threshold, last(down_window_s)

    def __call__(self, tick: int, scrapes: Sequence[Scrape], fleet: Fleet) -> int:
        count, needed = fleet.desired, scrapes[-2].waiting / self._threshold
        wanted = count if abs(needed - count) <= 0.1 * count else math.ceil(needed)
        self._wanted.append(wanted)
        return min(wanted, max(2 * count, count + 4)) if wanted >= count else min(int(max(self._wanted)), count)


class LlmD:
    """The worse of the two 90th percentiles over its goal, kept within a band, under the HPA rules of llm-d's guide."""

    def __init__(self, workload: Workload, band: tuple[float, float] = (0.40, 0.55), down_window_s: int = 180) -> None:
        self._workload, self._band = workload, band
        self._signals, self._counts = last(45), last(120)
        self._up_window, self._down_window = last(30), last(down_window_s)

    def __call__(self, tick: int, scrapes: Sequence[Scrape], fleet: Fleet) -> int:
        first_tokens_s: list[float] = []
        paces_s: list[float] = []
        for scrape in list(scrapes)[-MINUTE - 1 : -1]:
            first_tokens_s += scrape.first_tokens_s
            paces_s += scrape.paces_s
        goals, count, (low, high) = self._workload, fleet.desired, self._band
        self._signals.append(
            min(2, max(p90(first_tokens_s) / goals.first_token_s, p90(paces_s) / goals.between_tokens_s))
        )
        signal, wanted = sum(self._signals) / len(self._signals), count
        if signal > high:  # Replicas that are starting count against the signal.
            wanted += max(0, math.ceil(signal * fleet.ready / high - count))
        elif signal < low:
            wanted -= math.floor(count * (1 - signal / low))
        self._up_window.append(wanted)
        self._down_window.append(wanted)
        self._counts.append(count)
        if wanted >= count:
            before = list(self._counts)[-MINUTE:][0]
            return int(max(count, min(*self._up_window, max(2 * before, before + 4))))
        return int(min(count, max(max(self._down_window), self._counts[0] - 1)))


def p90(values: list[float]) -> float:
    return sorted(values)[int(0.9 * len(values))] if values else 0


def run(case: Case, autoscaler: Autoscaler, first: int, minimum: int = 1, to_beat: float | None = None) -> Score:
    """Score from the third day. Given mean replicas ``to_beat``, stop once it must cost more or has missed a goal."""
    end = len(case.requests)
    fleet, scrapes = Fleet(case.workload.engine, max(FIRST_REPLICAS, minimum), case.startup_s), deque[Scrape]()
    total = sum(map(len, case.requests[SCORED:])) or 1
    billed = late = slow = 0
    for tick in range(first, end):
        if len(scrapes) == 2 * MINUTE:
            wanted = min(max(autoscaler(tick, scrapes, fleet), minimum), MAX_REPLICAS)
            if wanted != fleet.desired:
                fleet.resize(wanted, tick * TICK_S)
            scrapes.popleft()
        scrapes.append(scrape := fleet.serve(case.requests[tick], (tick + 1) * TICK_S))
        if tick >= SCORED:
            now_late, now_slow = missed(scrape, case.workload)
            billed += fleet.desired
            late, slow = late + now_late + scrape.refused, slow + now_slow + scrape.refused
            least_cost = (billed + minimum * (end - 1 - tick)) / (end - SCORED)
            if to_beat is not None and (least_cost >= to_beat or max(late, slow) > ALLOWED * total):
                return Score(math.inf, late / total, slow / total)
    return Score(billed / (end - SCORED), late / total, slow / total)


def tuned(case: Case, settings: Sequence[Callable[[], Autoscaler]]) -> float:
    """Return the fewest mean replicas that keep both goals, raising each setting's minimum until it keeps them."""
    best = math.inf
    for setting in settings:
        for minimum in (minimum for minimum in MINIMUMS if minimum < best):
            score = run(case, setting(), SCORED - HOUR, minimum, to_beat=best)
            if score.kept:
                best = min(best, score.mean_replicas)
                break
    return best


def main(folder: Path, days: int) -> None:
    paths = trace_files(folder)
    print("Mean replicas (late first tokens, slow streams). A dash: no setting kept both goals.\n")
    print_header(["Case"], ["LatencyGoal", "llm-d", "KEDA", "llm-d, tuned", "KEDA, tuned", "Cost"])
    scores, costs = [], []
    for seed in range(CASES):
        case = draw_case(seed, paths, SCORED + days * DAY)
        llm_d = partial(LlmD, case.workload)
        row = run(case, Ours(case), 0), run(case, llm_d(), SCORED - HOUR), run(case, Keda(), SCORED - HOUR)
        best = (
            tuned(case, [partial(llm_d, band, window_s) for band in BANDS for window_s in (180, 900)]),
            tuned(case, [partial(Keda, threshold, window_s) for threshold in THRESHOLDS for window_s in (300, 1800)]),
        )
        cost = row[0].mean_replicas / min(best)
        print_row(case.name, *map(str, row), *(format_ratio(figure, 2) for figure in (*best, cost)))
        scores.append(row)
        costs += [cost] if cost and row[0].kept else []
    kept = (f"{sum(score.kept for score in column)} of {CASES}" for column in zip(*scores, strict=True))
    mean = statistics.geometric_mean(costs) if costs else math.inf
    print_row("Both goals kept; mean cost where LatencyGoal kept them", *kept, "", "", format_ratio(mean, 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=int, default=1, help="how many days are scored")
    main(**vars(parser.parse_args()))
