"""The published address: an SSM parameter that runs write and deployments read.

A stack reads it through a template parameter of an SSM type. That is the one kind of reference for which `cdk deploy`
goes ahead although the template is unchanged, and CloudFormation then resolves it afresh. It must exist before the
deployment starts, so a stack cannot both create it and read it.
"""

import hashlib

from aws_cdk import CfnCondition, CfnParameter, CfnRule, Environment, Fn, Stack, StackSynthesizer, Stage, Token
from constructs import Construct

from steadyserve.company.rules import share_rules
from steadyserve.models.runtime_function import RuntimeFunction
from steadyserve.permissions import Permission
from steadyserve.synthesis import StackState, once_per_stack
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.names import UNPUBLISHED_PREFIX

# It has the shape of a URI because policies take the address apart, whatever it holds.
UNPUBLISHED = f"{UNPUBLISHED_PREFIX}run-steadyserve-train-first"


class PublishedAddress:
    """The address of one pipeline. `artifacts_uri` is the prefix of all that it publishes."""

    def __init__(self, scope: Construct, name: str, artifacts_uri: str) -> None:
        self._name, self._scope = name, scope
        self._id = f"Steadyserve{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        self._stack = top_stack(scope)
        self.parameter_name = f"/steadyserve/models/{name}"
        self.keeper = self._keep(scope, "Address", artifacts_uri)

    def access(self, scope: Construct) -> Permission:
        arn = StackState.of(scope).arn("ssm", f"parameter{self.parameter_name}")
        return Permission(("ssm:GetParameter", "ssm:PutParameter"), (arn,))

    def is_beside(self, scope: Construct) -> bool:
        """Whether `scope` is deployed together with the pipeline, so that its failure would undo the pipeline too."""
        return top_stack(scope) is self._stack

    def read(self, scope: Construct, fallback_uri: str | None) -> str:
        """The address as a token. With nothing published it is `fallback_uri`, or else the deployment is refused."""
        published = self._parameter_of(top_stack(scope))
        unpublished = Fn.condition_equals(published.value_as_string, UNPUBLISHED)
        if fallback_uri is not None:
            stack, id = Stack.of(scope), f"{self._id}Unpublished"
            condition = stack.node.try_find_child(id) or CfnCondition(stack, id, expression=unpublished)
            assert isinstance(condition, CfnCondition)
            return Token.as_string(Fn.condition_if(condition.logical_id, fallback_uri, published.value_as_string))
        if not published.stack.node.try_find_child(id := f"{self._id}Trained"):
            CfnRule(published.stack, id).add_assertion(
                Fn.condition_not(unpublished),
                f"The pipeline {self._name} has published no model yet. Run `steadyserve train {self._name}` "
                "and deploy again, or give its model a fallback.",
            )
        return published.value_as_string

    def _parameter_of(self, stack: Stack) -> CfnParameter:
        # The CLI keeps a parameter's last value, which here is a name: so another name needs another logical id.
        parameter = stack.node.try_find_child(id := f"{self._id}ModelData")
        if isinstance(parameter, CfnParameter):
            return parameter
        if stack is self._stack:
            support = _support_stack(StackState.of(stack))
            share_rules(self._scope, stack, support)
            self._keep(support, self._id, None)
        else:
            stack.add_stack_dependency(self._stack, "It reads the address that the pipeline publishes.")
        return CfnParameter(
            stack,
            id,
            type="AWS::SSM::Parameter::Value<String>",
            default=self.parameter_name,
            description=f"The model that the pipeline {self._name} has published.",
        )

    def _keep(self, scope: Construct, id: str, artifacts_uri: str | None) -> Construct:
        function = RuntimeFunction(
            scope, id, module="training.runtime.address", calls=("ssm",), permissions=[self.access(scope)]
        )
        properties = {"Name": self.parameter_name, "Unpublished": UNPUBLISHED, "Artifacts": artifacts_uri}
        return function.custom_resource("Parameter", "ModelAddress", properties)


def top_stack(scope: Construct) -> Stack:
    """The stack that the CLI deploys. It does not look at the parameters of a nested one."""
    stack = Stack.of(scope)
    while stack.nested_stack_parent:
        stack = stack.nested_stack_parent
    return stack


@once_per_stack
def _support_stack(stack_state: StackState) -> Stack:
    """A stack that is deployed first, to create the addresses that this one both publishes to and reads."""
    stack = stack_state.stack
    # Python sees a synthesizer that the user passed as it was before binding, with no qualifier, and can reuse it.
    synthesizer = stack.synthesizer
    is_users = isinstance(synthesizer, StackSynthesizer) and synthesizer.bootstrap_qualifier is None
    support = Stack(
        Stage.of(stack),
        f"{stack.node.id}-addresses",
        stack_name=f"{stack.stack_name}-addresses",
        description="Creates the parameters that steadyserve's training pipelines publish their models to.",
        env=Environment(
            account=None if is_token(stack.account) else stack.account,
            region=None if is_token(stack.region) else stack.region,
        ),
        synthesizer=synthesizer if is_users else None,
        tags=stack.tags.tag_values(),
    )
    stack.add_stack_dependency(support, "A template's SSM parameters must exist before it is deployed.")
    return support
