"""IAM permissions as plain values, so that they can be compared, gathered and given to more than one role."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from aws_cdk import Names
from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from steadyserve.nag import acknowledge_wildcards
from steadyserve.services import kms
from steadyserve.synthesis import StackState


@dataclass(frozen=True)
class Permission:
    """One statement that allows actions.

    Attributes:
        why_wildcard: The reason for a `*` in a resource, which cdk-nag asks for.
        condition: The operator, the key and its values.
    """

    actions: tuple[str, ...]
    resources: tuple[str, ...]
    why_wildcard: str = ""
    condition: tuple[str, str, tuple[str, ...]] | None = None

    def to_json(self) -> dict[str, Any]:
        statement: dict[str, Any] = {"Effect": "Allow", "Action": list(self.actions), "Resource": list(self.resources)}
        if self.condition:
            operator, key, values = self.condition
            statement["Condition"] = {operator: {key: list(values)}}
        return statement


class LocalPolicy(iam.Policy):
    """A policy for what one endpoint or component needs. That alone waits for it."""


def merged(permissions: Iterable[Permission]) -> list[Permission]:
    """One statement for each set of actions, since IAM limits the length of a role's policies."""
    groups: dict[Permission, dict[str, None]] = {}
    for permission in permissions:
        groups.setdefault(replace(permission, resources=()), {}).update(dict.fromkeys(permission.resources))
    return [replace(permission, resources=tuple(resources)) for permission, resources in groups.items()]


def use_key(key: kms.IKey | None, *, through: str | None = None) -> list[Permission]:
    """Read and write what is encrypted with a key, and with `through` only by way of that service."""
    actions = ("kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey")
    condition = ("StringEquals", "kms:ViaService", (through,)) if through else None
    return [Permission(actions, (key.key_arn,), condition=condition)] if key else []


def grant(grantee: iam.IPrincipal, permissions: Iterable[Permission]) -> None:
    """Add permissions to a principal's own policy."""
    for permission in permissions:
        grantee.add_to_principal_policy(statement_of(permission))
        if isinstance(grantee, Construct):
            explain(grantee, permission)


def attach_policy(
    scope: Construct, id: str, roles: Sequence[iam.IRole], permissions: Sequence[Permission]
) -> iam.Policy:
    """Give roles a policy that lives in `scope`, for what their own stack cannot name without a cycle."""
    policy = attach_statements(scope, id, roles, list(map(statement_of, merged(permissions))))
    explain(policy, *permissions)
    return policy


def attach_statements(
    scope: Construct, id: str, roles: Sequence[iam.IRole], statements: Sequence[iam.PolicyStatement]
) -> iam.Policy:
    # The CDK's default name is the logical id, which two stacks that share a role can both have.
    name = f"{Names.unique_resource_name(scope, max_length=100)}{id}"
    policy = LocalPolicy(scope, id, policy_name=name, statements=statements)
    for role in roles:
        role.attach_inline_policy(policy)  # Unlike `roles=`, this leaves an immutable role alone.
    return policy


def explain(scope: IConstruct, *permissions: Permission, stack_state: StackState | None = None) -> None:
    """Give cdk-nag the reason for each wildcard."""
    reasons = {
        resource: permission.why_wildcard
        for permission in permissions
        for resource in permission.resources
        if "*" in resource and permission.why_wildcard
    }
    if reasons:
        acknowledge_wildcards(scope, stack_state or StackState.of(scope), reasons)


def statement_of(permission: Permission) -> iam.PolicyStatement:
    return iam.PolicyStatement.from_json(permission.to_json())
