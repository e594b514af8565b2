"""What each Lambda function has around it, made to follow the rules: a role, a log group and a place in a VPC."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

import jsii
from aws_cdk import Annotations, CfnResource, IResolveContext, IStringProducer, Lazy, Names, RemovalPolicy, Token
from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from steadyserve.checks import TOKEN_PATTERN
from steadyserve.company.keys import let_logs_use, write_encrypted_logs
from steadyserve.company.late_key import finished_policies
from steadyserve.company.network import JOIN_VPC
from steadyserve.company.rules import Rules, retention_days, when_rules_come
from steadyserve.permissions import Permission, attach_policy, explain, grant, statement_of
from steadyserve.services import logs
from steadyserve.synthesis import StackState

_LAMBDA = "lambda.amazonaws.com"
_ROOM_IN_A_ROLE = 10_240  # For all its inline policies together.


class FunctionSetup:
    """Creates `Logs` and, unless the rules or `role` name one, `Role` in `scope`.

    Attributes:
        services: The VPC endpoints that the function calls, by the end of their names, such as `sagemaker.api`.
        is_own_role: Whether the role serves this function alone.
    """

    def __init__(
        self, scope: Construct, rules: Rules, services: Iterable[str], *, role: iam.IRole | None = None
    ) -> None:
        self.scope, self.rules, self.services = scope, rules, set(services)
        self._stack_state = StackState.of(scope)
        self.log_group = logs.LogGroup(
            scope,
            "Logs",
            retention=rules.log_retention or logs.RetentionDays.ONE_MONTH,
            encryption_key=rules.kms_key,
            removal_policy=RemovalPolicy.RETAIN if rules.log_retention else RemovalPolicy.DESTROY,
        )
        self.role = rules.role or role or iam.Role(scope, "Role", assumed_by=iam.ServicePrincipal(_LAMBDA))
        self.is_own_role = True
        self._policy: iam.Policy | None = None
        self._granted: list[Permission] = []
        if rules.role:
            self._share_role()
        when_rules_come(scope, self.follow)

    @property
    def write_logs(self) -> Permission:
        return Permission(("logs:CreateLogStream", "logs:PutLogEvents"), (self.log_group.log_group_arn,))

    @property
    def takes_policies(self) -> bool:
        """False for an immutable role, whose owner grants it everything."""
        resource = self._policy and self._policy.node.default_child
        return not isinstance(resource, iam.CfnPolicy) or bool(self._stack_state.stack.resolve(resource.roles))

    def allow(self, permissions: Iterable[Permission]) -> None:
        for permission in permissions:
            self._granted.append(permission)
            if self._policy is None:
                grant(self.role, [permission])
            else:
                self._policy.add_statements(statement_of(permission))
                explain(self._policy, permission)

    def allow_by_managed_policy(self, id: str, permissions: Iterable[Permission]) -> None:
        """For more than the role's inline policies hold. Call it after `protect`."""
        # As a child of the function's own role it is in place before the function, which depends on the role.
        scope = self.role if isinstance(self.role, Construct) and self.is_own_role else self.scope
        policy = iam.ManagedPolicy(scope, id, statements=list(map(statement_of, permissions)), roles=[self.role])
        if not self.is_own_role:
            self._function.node.add_dependency(policy)

    def function_props(self) -> dict[str, Any]:
        """The arguments for `lambda_.Function`. Give the result to `protect`."""
        network = self.rules.network
        return {
            "role": self.role,
            "log_group": self.log_group,
            "environment_encryption": self.rules.kms_key,
            "vpc": network and network.vpc,
            "vpc_subnets": network and network.subnets,
            "security_groups": network and network.security_groups,
        }

    def protect(self, function: Construct) -> None:
        """Grant what the key and the VPC call for, and create the function after all that it needs."""
        self._function = function
        self._protect(self.rules)

    def adopt(self, function: CfnResource) -> None:
        """The same for a function of the CDK's, which takes none of these arguments but the role."""
        function.add_property_override("LoggingConfig", {"LogGroup": self.log_group.log_group_name})
        _override(function, self.rules)
        self.allow([self.write_logs])
        self.protect(function)

    def follow(self, late: Rules) -> None:
        """Apply rules to a function that exists already, in the matters that were left open."""
        added = Rules(**{name: value for name, value in vars(late).items() if not getattr(self.rules, name)})
        self.rules = self.rules.over(added)
        group, function = _declared(self.log_group), _declared(self._function)
        if added.log_retention:
            group.add_property_override("RetentionInDays", retention_days(self.scope, added.log_retention))
            group.apply_removal_policy(RemovalPolicy.RETAIN)
        if added.kms_key:
            group.add_property_override("KmsKeyId", added.kms_key.key_arn)
        if added.role:
            own, self.role = self.role, added.role
            self._share_role()
            self.allow([self.write_logs])  # The CDK refuses an empty policy.
            function.add_property_override("Role", self.role.role_arn)
            self._stack_state.when_complete(lambda: self._retire(own))
        _override(function, added)
        self._protect(added)

    def _protect(self, rules: Rules) -> None:
        if key := rules.kms_key:
            let_logs_use(self.scope, key)
            # Lambda decrypts the variables in the role's name, as DynamoDB does a table, even for a write.
            self.allow([Permission(("kms:Decrypt",), (key.key_arn,)), write_encrypted_logs(self._stack_state, key)])
        if rules.network:
            self.allow([JOIN_VPC])
            rules.network.precede(self._function, self.services)
        if self._policy:
            self._function.node.add_dependency(self._policy)

    def _share_role(self) -> None:
        # The function waits for all of a role's own policy. If others added to that, it could wait for itself.
        self.is_own_role, self._policy = False, attach_policy(self.scope, "FunctionPolicy", [self.role], [])
        self._stack_state.at_synth(self._check_shared_role, last=True)

    def _retire(self, own: iam.IRole) -> None:
        """Move what was granted to the function's own role, by anyone, to the role of the rules."""
        stack, declared = self._stack_state.stack, _declared(own)
        tripwire = _Tripwire(self.scope)
        declared.override_logical_id(Lazy.uncached_string(tripwire))
        for policy in finished_policies(stack):
            if stack.resolve(policy.roles) != stack.resolve([own.role_name]):
                continue
            if not self.takes_policies:
                policy.node.scopes[-2].node.try_remove_child(policy.node.id)
            policy.roles = [self.role.role_name]
            if isinstance(policy, iam.CfnPolicy):  # The default name is not unique among stacks that share a role.
                policy.policy_name = Names.unique_resource_name(policy, max_length=128)
        for index, arn in enumerate(stack.resolve(getattr(declared, "managed_policy_arns", None)) or []):
            managed = iam.ManagedPolicy.from_managed_policy_arn(self.scope, f"Managed{index}", Token.as_string(arn))
            self.role.add_managed_policy(managed)
        own.node.try_remove_child(declared.node.id)
        if isinstance(function := self._function.node.default_child, CfnResource) and hasattr(function, "role"):
            function.role, tripwire.is_armed = self.role.role_arn, True

    def _check_shared_role(self) -> None:
        errors, path = Annotations.of(self.scope), self.role.node.path
        trust = self.role.assume_role_policy if isinstance(self.role, iam.Role) else None
        if trust and _LAMBDA not in json.dumps(self._stack_state.stack.resolve(trust.to_json())):
            errors.add_error(f"Lambda may not assume {path}; give it assumed_by=iam.ServicePrincipal({_LAMBDA!r})")
        if not self.takes_policies:
            return
        document = json.dumps([permission.to_json() for permission in self._granted], separators=(",", ":"))
        memory, key = self._stack_state.app_memory, (FunctionSetup, self.role.role_arn)
        memory[key] = memory.get(key, 0) + len(re.sub(TOKEN_PATTERN, _typical_value, document))
        if memory[key] > _ROOM_IN_A_ROLE:
            errors.add_error(
                f"With this function, the policies of {path} pass IAM's limit of {_ROOM_IN_A_ROLE} characters; leave "
                "role out, so that each function has its own, or give role.without_policy_updates() and grant it all"
            )


@jsii.implements(IStringProducer)
class _Tripwire:
    """The logical id of a role that is removed. A reference to it would only draw a warning from the CDK."""

    def __init__(self, scope: Construct) -> None:
        self._scope, self.is_armed = scope, False

    def produce(self, context: IResolveContext) -> str:
        if self.is_armed:
            message = "Something names this function's own role, which later CompanyRules replace; create those first"
            Annotations.of(self._scope).add_error(message)
        return f"Replaced{self._scope.node.addr}"


def _declared(construct: IConstruct) -> CfnResource:
    resource = construct.node.default_child or construct
    assert isinstance(resource, CfnResource)
    return resource


def _override(function: CfnResource, rules: Rules) -> None:
    if rules.kms_key:
        function.add_property_override("KmsKeyArn", rules.kms_key.key_arn)
    if network := rules.network:
        groups = [group.security_group_id for group in network.security_groups]
        function.add_property_override(
            "VpcConfig", {"SubnetIds": network.selected.subnet_ids, "SecurityGroupIds": groups}
        )


def _typical_value(token: re.Match[str]) -> str:
    """A stand-in as long as a region, an account or a partition, or else as a name or a short ARN."""
    return "x" * (12 if "[AWS." in token[0] else 90)
