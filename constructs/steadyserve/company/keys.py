"""What CloudWatch Logs and its writers need in order to use a key of the user's."""

from __future__ import annotations

from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import warn
from steadyserve.permissions import Permission
from steadyserve.services import kms
from steadyserve.synthesis import StackState

_FOR_LOGS = (
    "kms:Decrypt",
    "kms:DescribeKey",
    "kms:Encrypt",
    "kms:GenerateDataKey",
    "kms:GenerateDataKeyWithoutPlaintext",
    "kms:ReEncryptFrom",
    "kms:ReEncryptTo",
)


def let_logs_use(scope: Construct, key: kms.IKey) -> None:
    """CloudWatch Logs uses a key in its own name, and refuses to create the group unless the key's policy allows it."""
    stack_state = StackState.of(scope)
    done = stack_state.app_memory.setdefault((let_logs_use, key.key_arn), set())
    groups = stack_state.arn("logs", "log-group:*")  # Naming one would be a cycle, since it waits for the key.
    if groups in done:
        return
    done.add(groups)
    statement = iam.PolicyStatement(
        principals=[iam.ServicePrincipal(_logs_service(stack_state))],
        actions=list(_FOR_LOGS),
        resources=["*"],
        conditions={"ArnLike": {"kms:EncryptionContext:aws:logs:arn": groups}},
    )
    if not key.add_to_resource_policy(statement, True).statement_added:
        warn(
            scope,
            "logKey",
            "kms_key is imported, so its policy cannot be changed here. The deployment fails unless it lets "
            "logs.<region>.amazonaws.com use the key.",
        )


def write_encrypted_logs(stack_state: StackState, key: kms.IKey) -> Permission:
    """CloudWatch Logs also uses the key in the name of whoever writes to the group."""
    through_logs = ("StringEquals", "kms:ViaService", (_logs_service(stack_state),))
    return Permission(_FOR_LOGS, (key.key_arn,), condition=through_logs)


def _logs_service(stack_state: StackState) -> str:
    return f"logs.{stack_state.region}.amazonaws.com"
