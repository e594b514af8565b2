"""The manual's app for a team on TypeScript or Terraform, run as the whole program that it claims to be."""

import json
import os
import re
import subprocess
import sys

from tests.support.cdk.templates import cfn_lint_findings, flat, properties
from tests.support.environment import ROOT


def test_the_app_scales_their_endpoint_and_creates_none(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "other-tools.md").read_text(), re.DOTALL)
    env = os.environ | {"CDK_OUTDIR": str(tmp_path), "CDK_VALIDATION": "false"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True)
    template = json.loads((tmp_path / "RankerScaling.template.json").read_text())
    assert cfn_lint_findings(template) == []
    assert not any(each["Type"].startswith("AWS::SageMaker") for each in template["Resources"].values())
    alarms, workload = sorted(each["Name"] for each in properties(flat(template), "SSM::Parameter"))
    assert (alarms, "/ranker/" in workload) == ("/ranker/alarms", True)
