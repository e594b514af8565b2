"""Finds GPUs that are paid for and not called."""

import time

from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.diagnosis import WARNING, Finding
from steadyserve_cli.operate.model.parts import Endpoint
from steadyserve_control.aws.cloudwatch import MetricWindow
from steadyserve_control.aws.series import series_of
from steadyserve_control.spec.kinds import Kind
from steadyserve_control.spec.metrics import Measure

_A_DAY_S = 86_400


def idle_findings(account: Account, endpoint: Endpoint) -> list[Finding]:
    """It is only a hint, so a refused read is not a gap: that would fail the builds of roles without CloudWatch."""
    now, findings = int(time.time()) // 60 * 60, []
    if endpoint.created and endpoint.created.timestamp() < now - _A_DAY_S:
        for part in endpoint.parts:
            if part.kind is Kind.REAL_TIME and part.current and any(part.devices("gpus").values()):
                window = MetricWindow(account.client("cloudwatch"), now - _A_DAY_S, now)
                requests = window.points_or_none(series_of(part.kind, part.workload_key, Measure.INVOCATIONS))
                if requests is not None and not any(requests.values()):
                    fleet = f"{part.count(part.current)} of {part.instance_type}"
                    message = f"it runs {fleet}, and had no request for a day; `steadyserve cost` shows what that costs"
                    findings.append(Finding(WARNING, "idle", message, part.label))
    return findings
