"""The CPU time of `steadyserve tune` with a latency goal: `python benchmarks/tune_speed.py TRACE.csv`.

The trace is scaled so that its 99th-percentile minute needs 20 of the first kind of replica flat out.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

from steadyserve_cli.loadtest.fitting import Queue
from steadyserve_cli.replay.scenario import Replica, Scenario
from steadyserve_cli.replay.study import Study
from steadyserve_cli.replay.tuning import tune, tuning_to_json
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.simulation.server import Server
from steadyserve_cli.simulation.simulator import Fleet, default_capacity
from steadyserve_cli.traces.files import read_trace

GOAL = Goal(0.3)
SERVERS = {0.2: Server(4, 0.1), 0.4: Server(8, 0.1), 0.22: Server(4, 0.085)}


def main() -> None:
    trace = read_trace(Path(sys.argv[1]))
    scale = SERVERS[0.2].capacity / default_capacity(trace)
    trace = replace(trace, requests=[count * scale for count in trace.requests])
    scenarios = [
        Scenario(trace, Fleet.of(server, GOAL.seconds), Replica(f"${price}", price, None, Queue(server)), 0.01, GOAL)
        for price, server in SERVERS.items()
    ]
    for count in (1, len(scenarios)):
        start = time.process_time()
        found = tuning_to_json(tune(Study("", scenarios[:count], None, None, [])))
        print(f"{count} instance types: {time.process_time() - start:.1f} s, choosing {found['winner']}", flush=True)


if __name__ == "__main__":
    main()
