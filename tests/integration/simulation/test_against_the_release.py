"""The policies, against the first release's own code."""

import json
import subprocess
import sys

import pytest

from steadyserve_control.policy import Bounds, Forecast, Observation, Traffic
from tests.integration.simulation import released_decisions
from tests.support.release.source import importing_from, releases, unpack


@pytest.fixture(scope="module")
def from_the_release(tmp_path_factory):
    tree = unpack(releases()[0]["commit"], tmp_path_factory.mktemp("release"))

    def run(what):
        command = [sys.executable, "-S", released_decisions.__file__, what]
        return json.loads(subprocess.check_output(command, env=importing_from(tree)))

    return run


def test_without_traffic_hysteresis_decides_exactly_as_it_did(from_the_release):
    theirs = from_the_release("hysteresis")
    assert list(released_decisions.hysteresis()) == theirs
    assert len({replicas for replicas, _, _ in theirs}) == 31


def test_forecast_orders_ahead_of_a_rush_that_the_release_learned(from_the_release):
    [state], replicas, counts = from_the_release("forecast"), 1, []
    for minute in range(3 * 1440 - 60, 3 * 1440):
        time, traffic = released_decisions.START + 60 * minute, Traffic(2400, replicas, 0.1)
        seen = Observation(time, 4, replicas, replicas, traffic=traffic, age_s=120)
        decision = Forecast(4).decide(seen, Bounds(1, 100), state)
        replicas, state = decision.replicas, decision.state
        counts.append(replicas)
    assert max(counts[:40]) <= 5
    assert counts[-7] >= 20
