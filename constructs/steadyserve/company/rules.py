"""The rules of a stack: how they are set, and how a construct finds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import jsii
from aws_cdk import Resource, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from steadyserve.checks import check_key, check_resource, check_type, known_to_differ
from steadyserve.company.network import FunctionNetwork, check_function_subnets, check_placement
from steadyserve.options import explain_keywords
from steadyserve.services import IConnectable, ec2, kms, logs
from steadyserve.synthesis import StackState, once_per_stack


@dataclass(frozen=True)
class Rules:
    """What applies to one construct. `None` leaves a matter to the defaults."""

    network: FunctionNetwork | None = None
    kms_key: kms.IKey | None = None
    log_retention: logs.RetentionDays | None = None
    role: iam.IRole | None = None

    def over(self, others: Rules) -> Rules:
        """These, and `others` for each matter that these leave open."""
        return Rules(**{name: value or getattr(others, name) for name, value in vars(self).items()})


@dataclass(frozen=True)
class GivenRules:
    """The keywords that `CompanyRules` and `Controller` share, checked before either joins the tree."""

    vpc: ec2.IVpc | None
    vpc_subnets: ec2.SubnetSelection | None
    security_groups: Sequence[ec2.ISecurityGroup] | None
    kms_key: kms.IKey | None
    log_retention: logs.RetentionDays | None
    role: iam.IRole | None

    def check(self, scope: Construct) -> None:
        check_placement(self.vpc, self.vpc_subnets, self.security_groups)
        if self.vpc:
            check_function_subnets(self.vpc, self.vpc_subnets)
        check_key("kms_key", self.kms_key)
        check_resource("role", self.role, "iam.IRole")
        if self.log_retention is not None:
            check_type("log_retention", self.log_retention, logs.RetentionDays, "a logs.RetentionDays")
        here = StackState.of(scope)
        # A key may belong to another account, and a role has no region.
        for argument, part in (("vpc", "account"), ("vpc", "region"), ("kms_key", "region"), ("role", "account")):
            resource, own = getattr(self, argument), getattr(here, part)
            if resource and known_to_differ(theirs := getattr(resource.env, part), own):
                raise ValueError(
                    f"{argument} is in the {part} {theirs}, but {here.stack.node.path} deploys to {own}; "
                    f"give one of the stack's own {part}"
                )

    def create(self, scope: Construct) -> Rules:
        network = FunctionNetwork(scope, self.vpc, self.vpc_subnets, self.security_groups) if self.vpc else None
        return Rules(network, self.kms_key, self.log_retention, self.role)


@jsii.implements(IConnectable)
class CompanyRules(Construct):
    """Applies to each Lambda function, table, bucket, topic and log group that steadyserve creates in this stack.

    It may come before or after those. Nested stacks follow it, unless they have one of their own. A construct's own
    keyword, such as `Controller(kms_key=...)`, wins over it.

    Args:
        vpc: The functions run in this VPC, from which they must reach AWS's APIs. By default they are in none.
        vpc_subnets: By default, the private ones, or else the isolated ones.
        security_groups: By default, one new group that allows all outbound traffic.
        kms_key: Encrypts tables, buckets, topics, log groups and the functions' variables.
        log_retention: How long logs are kept, even after the stack is deleted. By default one month, and not after.
        role: All the functions run as this role. It is granted what they need, unless it is immutable.
            By default, each has a role of its own.
    """

    @explain_keywords()
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        kms_key: kms.IKey | None = None,
        log_retention: logs.RetentionDays | None = None,
        role: iam.IRole | None = None,
    ) -> None:
        if not any(map(Stack.is_stack, scope.node.scopes)):
            raise ValueError(f"{id} is in no stack; a VPC and a key belong to one region, so create it in each stack")
        slot = _slot(StackState.of(scope))
        if slot.owner:
            raise ValueError(f"{slot.owner.node.path} already sets the rules of this stack; keep one of the two")
        if slot.follower:
            raise ValueError(
                f"{slot.follower} already follows the rules of an outer stack; "
                "create a nested stack's own CompanyRules before its other steadyserve constructs"
            )
        self._given = GivenRules(vpc, vpc_subnets, security_groups, kms_key, log_retention, role)
        self._given.check(scope)
        super().__init__(scope, id)
        self._rules = self._given.create(self)
        slot.owner = self
        for step in slot.waiting:
            step()

    @property
    def connections(self) -> ec2.Connections:
        """Lets the functions through, as in `vpc_endpoint.connections.allow_default_port_from(rules)`."""
        if self._rules.network is None:
            raise ValueError(f"{self.node.path} has no connections, since it names no VPC; give it vpc=...")
        return ec2.Connections(security_groups=self._rules.network.security_groups)


@dataclass
class _Slot:
    """`follower` has taken an outer stack's rules, and `waiting` runs once this stack has some."""

    owner: CompanyRules | None = None
    follower: str | None = None
    waiting: list[Callable[[], object]] = field(default_factory=list)


@once_per_stack
def _slot(stack_state: StackState) -> _Slot:
    return _Slot()


def _slots(stack: Stack | None) -> list[_Slot]:
    """A stack's, and then those of the stacks that it is nested in."""
    return [_slot(StackState.of(stack)), *_slots(stack.nested_stack_parent)] if stack else []


def _owner_of(scope: IConstruct) -> CompanyRules | None:
    slots = _slots(StackState.of(scope).stack)
    for depth, slot in enumerate(slots):
        if slot.owner:
            for inner in slots[:depth]:
                inner.follower = inner.follower or scope.node.path
            return slot.owner
    return None


def rules_of(scope: IConstruct) -> Rules:
    """The rules that `scope` has so far. Pair it with `when_rules_come`, or call it at synthesis."""
    owner = _owner_of(scope)
    return owner._rules if owner else Rules()


def when_rules_come(scope: IConstruct, step: Callable[[Rules], object]) -> None:
    """If `scope` has no rules yet, run `step` as soon as it gets some."""
    if _owner_of(scope) is None:
        once = cache(lambda: step(rules_of(scope)))
        for slot in _slots(StackState.of(scope).stack):
            slot.waiting.append(once)


def share_rules(scope: Construct, stack: Stack, earlier: Stack) -> None:
    """Give a stack that is deployed before `stack` the rules of `scope`, now or when they come."""
    when_rules_come(scope, lambda _: share_rules(scope, stack, earlier))
    if (owner := _owner_of(scope)) is None:
        return
    given = owner._given
    named = filter(None, [given.vpc, *(given.security_groups or ()), given.kms_key, given.role])
    if too_late := [each.node.path for each in named if Resource.is_owned_resource(each) and stack in each.node.scopes]:
        raise ValueError(
            f"a model in its pipeline's own stack needs a function in a stack that is deployed before, when "
            f"{' and '.join(too_late)} of the CompanyRules would not exist yet; create those in a stack of "
            "their own, or give model() another stack"
        )
    if not _slot(StackState.of(earlier)).owner:
        CompanyRules(earlier, "Rules", **vars(given))


def retention_days(scope: Construct, retention: logs.RetentionDays) -> float | None:
    """Python sees only the names of this enum, so a log group that is thrown away looks the number up."""
    resource = logs.LogGroup(scope, "Days", retention=retention).node.default_child
    scope.node.try_remove_child("Days")
    assert isinstance(resource, logs.CfnLogGroup)
    return resource.retention_in_days
