"""The controller's permissions on its workloads, spread over as many policies as IAM's size limits call for."""

from collections.abc import Sequence

from aws_cdk import Aws
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.company.functions import FunctionSetup
from steadyserve.permissions import Permission, attach_policy, merged
from steadyserve.synthesis import StackState
from steadyserve_control.spec.checks import is_token

# 39 of the longest ARNs fit in a managed policy's 6,144 characters. A role takes 10 of those, and an inline one.
_ARNS_PER_POLICY = 39
MAX_ARNS = _ARNS_PER_POLICY * 11
# A role's inline policies share one limit, and one for a single ARN is as long as two ARNs.
_ROOM_FOR_A_SEPARATE_ARN = 2


class WorkloadGrants:
    """The CDK can split a role's policy too, but wastes so much room that 200 workloads can exceed IAM's quota."""

    def __init__(self, setup: FunctionSetup) -> None:
        self._setup, self._role, self._stack_state = setup, setup.role, StackState.of(setup.scope)
        self._actions_by_arn: dict[str, tuple[str, ...]] = {}
        self._inline_room = _ARNS_PER_POLICY
        self._stack_state.at_synth(self._attach)

    def check_room(self, scope: Construct, permissions: Sequence[Permission]) -> None:
        """Raise `ValueError` unless `add` would succeed."""
        separate = self._separate(scope, permissions)
        inline_room = self._inline_room - _room_for(separate)
        if inline_room < 0:
            raise ValueError(
                f"{self._role.node.path} has no room for another policy from another stack, which {scope.node.path} "
                "needs because a name or a queue is a token there; give plain names, or use a controller in that stack"
            )
        arns = {arn for permission in permissions if permission not in separate for arn in permission.resources}
        if len(self._actions_by_arn.keys() | arns) > MAX_ARNS - _ARNS_PER_POLICY + inline_room:
            raise ValueError(
                f"{self._role.node.path} would name more than {MAX_ARNS} endpoints, components and queues, "
                "which is all that IAM fits in one role; move some workloads to another stack"
            )

    def add(self, scope: Construct, permissions: Sequence[Permission]) -> iam.Policy | None:
        """Grant what `scope` needs. Return the policy that had to be created in `scope`, if any."""
        self.check_room(scope, permissions)
        separate = self._separate(scope, permissions)
        self._inline_room -= _room_for(separate)
        for permission in permissions:
            if "sqs:GetQueueAttributes" in permission.actions:
                self._setup.services.add("sqs")
            if permission not in separate:
                for arn in permission.resources:  # Variants share their endpoint's ARN, and one may only watch.
                    actions = (*self._actions_by_arn.get(arn, ()), *permission.actions)
                    self._actions_by_arn[arn] = tuple(dict.fromkeys(actions))
        return attach_policy(scope, "Policy", [self._role], separate) if separate else None

    def _separate(self, scope: Construct, permissions: Sequence[Permission]) -> list[Permission]:
        """Those that refer to a stack which waits for the controller's, and so cannot stand in the controller's."""
        if StackState.of(scope) is self._stack_state:
            return []
        return [permission for permission in permissions if any(map(_holds_a_reference, permission.resources))]

    def _attach(self) -> None:
        setup, arns = self._setup, list(self._actions_by_arn)
        if not setup.takes_policies:
            return
        # Other functions need the inline room of a role that is shared.
        inline = self._inline_room if setup.is_own_role else max(0, len(arns) - MAX_ARNS + _ARNS_PER_POLICY)
        setup.allow(self._permissions(arns[:inline]))
        for index, start in enumerate(range(inline, len(arns), _ARNS_PER_POLICY), 1):
            setup.allow_by_managed_policy(
                f"Workloads{index}", self._permissions(arns[start : start + _ARNS_PER_POLICY])
            )

    def _permissions(self, arns: Sequence[str]) -> list[Permission]:
        return merged(Permission(self._actions_by_arn[arn], (arn,)) for arn in arns)


def _room_for(separate: Sequence[Permission]) -> int:
    return _ROOM_FOR_A_SEPARATE_ARN * sum(len(permission.resources) for permission in separate)


def _holds_a_reference(arn: str) -> bool:
    for same_in_every_stack in (Aws.PARTITION, Aws.REGION, Aws.ACCOUNT_ID):
        arn = arn.replace(same_in_every_stack, "")
    return is_token(arn)
