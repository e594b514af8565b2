"""The time and the memory of `steadyserve cost`, on a fake account: python -m benchmarks.account_cost [ENDPOINTS]

Every endpoint has two weeks of traffic and gets a replay and its plots, which is the slowest case.
"""

import resource
import sys
import time
from typing import Any

from steadyserve_cli.cost.account import Scan
from steadyserve_cli.cost.usage import Terms
from steadyserve_cli.prices import Prices
from tests.support.billed_account import BilledAccount, Past, daily

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    pasts = {f"model-{index}": Past(daily(3000 + 50 * index), lambda minute: 12) for index in range(count)}
    account: Any = BilledAccount(pasts)
    peaks_mb: list[float] = []
    unit = 2**20 if sys.platform == "darwin" else 2**10
    wall, cpu = time.perf_counter(), time.process_time()
    survey = Scan(account, (), Prices(account), Terms(14, plots=True)).run(
        lambda total: peaks_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)
    )
    print(f"{count} endpoints: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU")
    print(f"Peak memory: {peaks_mb[count // 10]:.0f} MB after a tenth of them, and {peaks_mb[-1]:.0f} MB after all")
    print(f"{account.used['metrics']} metrics were read. {survey.headlines()[1].detail}")
