"""The code and the settings that `cdk synth -c policy=latency` produces, on the fake AWS's bad days."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.cdk.command_line import cdk
from tests.support.cdk.templates import only
from tests.support.environment import ROOT


def run_on_the_asset(program, folder, max_capacity):
    context = ["-c", "policy=latency", "-c", "latency_ms=300", "-c", f"max_capacity={max_capacity}"]
    cdk("synth", "-q", "-o", folder, *context, env=dict(os.environ))
    template = json.loads((folder / "Steadyserve.template.json").read_text())
    asset = folder / f"asset.{Path(only(template, 'Lambda::Function')['Code']['S3Key']).stem}"
    command = [sys.executable, "-m", f"tests.support.controller.{program}", only(template, "SSM::Parameter")["Value"]]
    found = json.loads(subprocess.check_output(command, cwd=asset, env=os.environ | {"PYTHONPATH": str(ROOT)}))
    assert Path(found["code"]).is_relative_to(asset)
    return found


def test_the_synthesized_asset_keeps_a_latency_goal_through_the_fault_test(tmp_path):
    found = run_on_the_asset("asset_in_chaos", tmp_path, 12)
    assert len(found["faults"]) >= 17
    assert all(1 <= after <= 12 for _, after in found["orders"])
    # The load rises three times and falls twice, between what 2 and 7 replicas carry.
    assert sum(before < 7 <= after for before, after in found["orders"]) >= 3
    assert sum(after <= 5 < before for before, after in found["orders"]) >= 2
    assert 7 <= found["ready"] <= 10
    assert found["late_share"] < 0.01
    assert found["concerned"] == {}


def test_the_synthesized_asset_weathers_the_storms(tmp_path):
    """The usual load needs 8 replicas to keep the goal, and 5 flat out."""
    storms = run_on_the_asset("asset_in_storms", tmp_path, 100)["storms"]
    assert len(storms) == 8
    for name, found in storms.items():
        assert found["bad_minutes"] <= 30, name
        assert 6 <= found["counts"][-1] <= 16, name
        assert not found["alarms"][-1], name
    for name in ("callers' quick errors", "the server's quick errors", "an outage with no latency"):
        assert 6 <= min(storms[name]["counts"]) <= max(storms[name]["counts"]) <= 16, name
    for name in ("the server's quick errors", "an outage with no latency", "a model too slow for a while"):
        assert storms[name]["alarms"].index(True) <= 12, name  # The alarm itself takes three more ticks.
    assert not any(storms["callers' quick errors"]["alarms"])
