"""Runs every check on each region of an app."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from boto3 import Session
from botocore.exceptions import NoRegionError

from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.diagnosis import ERROR, WARNING, Finding
from steadyserve_cli.operate.preflight.artifacts import check_artifacts
from steadyserve_cli.operate.preflight.assembly import Assembly, StackFile, read_assemblies
from steadyserve_cli.operate.preflight.bill import check_bill
from steadyserve_cli.operate.preflight.enrichment import check_enrichment
from steadyserve_cli.operate.preflight.plan import plans_of
from steadyserve_cli.operate.preflight.quotas import check_quotas
from steadyserve_cli.operate.preflight.takeover import check_scaling
from steadyserve_cli.operate.preflight.templates import NESTED_STACK, Stack
from steadyserve_cli.operate.preflight.updates import check_updates
from steadyserve_control.spec.kinds import NAMESPACE
from steadyserve_control.spec.names import PARAMETER_ROOT


@dataclass(frozen=True)
class Check:
    """What a deploy would run into.

    Attributes:
        passed: There is no error, and nothing was left unread.
        stacks: Those that were checked.
        findings: Errors first.
        lines: The live scaling as Python, under the `part` of each finding that tells you to paste it.
        unread: What could not be read or worked out.
    """

    passed: bool
    stacks: list[str]
    findings: list[Finding]
    lines: dict[str, list[str]]
    unread: list[str]


def check(
    session: Session,
    app: str | os.PathLike[str] = "cdk.out",
    *,
    stacks: Collection[str] = (),
    parameters: Mapping[str, str] | None = None,
    allow: Collection[str] = (),
) -> Check:
    """Find what synthesis cannot know, by reading the account. It changes nothing.

    Args:
        session: For the account. Its region is that of each stack that names none.
        app: The folder that `cdk synth` wrote.
        stacks: Names or patterns, such as `Prod/*`. By default, all.
        parameters: Values for the templates' parameters, by `NAME` or `STACK:NAME`, as `cdk deploy` takes them.
        allow: The codes of errors that are meant, such as `replaces-endpoint`. They become warnings.
    """
    (assembly,) = read_assemblies([Path(app)], parameters or {})
    chosen = _chosen(assembly, _names(stacks))
    account = Account(session)
    caller = account.client("sts").get_caller_identity()
    for key in assembly.missing_context:
        account.note_unread(f"the look-up {key}", "synthesis used a dummy value; run `cdk synth` with credentials")
    ours: list[Stack] = []
    for file in assembly.stacks:
        if file.account in (None, caller["Account"]):
            if not (region := file.region or session.region_name):
                raise NoRegionError
            ours.append(Stack(file, assembly, account.in_region(region), caller["Arn"], ours))
        elif file.path in chosen and _may_serve(file):
            why = f"it is for the account {file.account}, and these credentials are for {caller['Account']}"
            account.note_unread(
                f"the stack {file.path}", f"{why}; check it with that account's --profile, and choose with --stack"
            )
    checked = [stack for stack in ours if stack.path in chosen]
    findings: list[Finding] = []
    lines: dict[str, list[str]] = {}
    for plan in plans_of(checked):
        for run in (check_updates, check_scaling, check_enrichment, check_quotas, check_bill, check_artifacts):
            run(plan)
        findings += [replace(each, severity=WARNING) if each.code in _names(allow) else each for each in plan.findings]
        lines |= plan.lines
    findings.sort(key=lambda finding: finding.severity != ERROR)
    passed = not account.unread and all(finding.severity != ERROR for finding in findings)
    return Check(passed, [stack.path for stack in checked], findings, lines, account.unread)


def _names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _chosen(assembly: Assembly, patterns: list[str]) -> set[str]:
    chosen = set()
    for pattern in patterns or ["*"]:
        found = {
            file.path
            for file in assembly.stacks
            if any(fnmatchcase(name, pattern) for name in (file.path, file.path.partition(" (")[0], file.stack_name))
        }
        if not found:
            raise ValueError(
                f"no stack matches {pattern!r}; choose from {', '.join(file.path for file in assembly.stacks)}"
            )
        chosen |= found
    return chosen


def _may_serve(file: StackFile) -> bool:
    """Another account's stack without models or scaling, such as the pipeline's own, has nothing to check."""
    return any(
        each["Type"].startswith("AWS::SageMaker::")
        or each["Type"] == NESTED_STACK
        or each.get("Properties", {}).get("ServiceNamespace") == NAMESPACE
        or PARAMETER_ROOT in str(each.get("Properties", {}).get("Name"))
        for each in file.template.get("Resources", {}).values()
    )
