"""Finds the log groups of a part's containers, and of its controllers."""

from contextlib import suppress

from botocore.exceptions import ClientError

from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.model.parts import Part
from steadyserve_control.operations import WorkloadStatus
from steadyserve_control.spec.log_groups import component_log_group, endpoint_log_group
from steadyserve_control.spec.names import TABLE_VARIABLE


def log_groups(account: Account, part: Part) -> list[str]:
    """An adapter runs in its base component's containers."""
    groups = [component_log_group(part.base or part.name) if part.is_component else endpoint_log_group(part.endpoint)]
    for controller in part.controllers:
        with suppress(ClientError):  # Only a hint is lost.
            groups += filter(None, [controller_log_group(account, controller)])
    return groups


def controller_log_group(account: Account, controller: WorkloadStatus) -> str | None:
    """A controller notes its group at each tick. One from version 0.1, or one that cannot run, must be looked for."""
    if controller.log_group:
        return controller.log_group
    for function in account.every("lambda", "list_functions", "Functions"):
        if function.get("Environment", {}).get("Variables", {}).get(TABLE_VARIABLE) == controller.table:
            usual = f"/aws/lambda/{function.get('FunctionName')}"
            return str(function.get("LoggingConfig", {}).get("LogGroup") or usual)
    return None
