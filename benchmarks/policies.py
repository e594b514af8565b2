"""Print what Forecast costs against its peers on each trace of a folder: `python benchmarks/policies.py FOLDER`.

docs/benchmarks.md has the rules. The exit status is 1 if a folder holds no traces, whatever the scores.
"""

import math
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from steadyserve_cli.replay.comparison import first_scored_minute
from steadyserve_cli.simulation.contenders import FIXED, FORECAST, FORESIGHT, PEERS, Contest, built_in_policies
from steadyserve_cli.simulation.simulator import Fleet, default_capacity
from steadyserve_cli.traces.files import read_trace

RIVALS = (*PEERS, FIXED)
COLUMNS = (FORECAST, "Hysteresis", *RIVALS, FORESIGHT)


def measure(path: Path) -> tuple[list[float], float]:
    """Return each column's cost over the best rival's (infinite if over the budget), and Forecast's changes an hour."""
    trace = read_trace(path)
    fleet = Fleet(default_capacity(trace))
    contest = Contest(trace, fleet, first_scored_minute(trace, None))
    results = {name: contest.search(make) for name, make in built_in_policies(fleet).items()}
    results |= {FIXED: contest.fixed_fleet(), FORESIGHT: contest.foresight()}
    costs = {name: one.score.replica_minutes if one.within_budget else math.inf for name, one in results.items()}
    best_rival = min(costs[name] for name in RIVALS)
    return [costs[name] / best_rival for name in COLUMNS], results[FORECAST].score.changes_per_hour


def trace_files(folder: Path) -> list[Path]:
    """Return the folder's traces, or exit with status 1 if it has none."""
    paths = sorted(folder.glob("*.csv"))
    if not paths:
        sys.exit(f"{folder} holds no .csv traces; run `make bench TRACES=folder`")
    return paths


def print_header(names: Sequence[str], figures: Sequence[str]) -> None:
    print_row(*names, *figures)
    print_row(*["---"] * len(names), *["---:"] * len(figures))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def format_ratio(ratio: float, digits: int) -> str:
    return f"{ratio:.{digits}f}" if 0 < ratio < math.inf else "-"


def main(folder: Path) -> None:
    paths = trace_files(folder)
    print("Cost at 1% overload or less, over that of the best peer. A dash: no run was within the budget.")
    print("Nothing queues here, and the peers keep their default delays. Against tuned ones it gains far less.\n")
    print_header(["Trace"], [*COLUMNS, "Forecast's changes an hour"])
    with ProcessPoolExecutor() as pool:
        measured = list(pool.map(measure, paths))
    table = []
    for path, (ratios, changes) in zip(paths, measured, strict=True):
        print_row(path.stem, *(format_ratio(ratio, 2) for ratio in ratios), f"{changes:.1f}")
        # Where no rival is within the budget, there is nothing to divide by.
        if not any(map(math.isnan, ratios)):
            table.append(ratios)
    means = (statistics.geometric_mean(column) for column in zip(*table, strict=True))
    print_row("Geometric mean", *(format_ratio(mean, 3) for mean in means), "")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python benchmarks/policies.py FOLDER")
    main(Path(sys.argv[1]))
