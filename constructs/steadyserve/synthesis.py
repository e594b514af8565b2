"""What constructs share for each stack. Every call to the CDK is a round trip to Node, so these are made once."""

from collections import deque
from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import jsii
from aws_cdk import Aspects, IAspect, Stack
from constructs import Construct, IConstruct

_P = ParamSpec("_P")
_T = TypeVar("_T")
_ATTRIBUTE = "_steadyserve_stack_state"


class StackState:
    """A stack, with where it deploys, what its constructs share, and the work left for when the app is complete."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.region = stack.region
        self.account = stack.account
        self.partition = stack.partition
        self._memory: dict[Hashable, Any] = {}

    @staticmethod
    def of(scope: IConstruct) -> "StackState":
        """The state of the stack that holds `scope`. It is kept on the constructs, and lives as long as they do."""
        attributes = vars(scope)
        if _ATTRIBUTE not in attributes:
            stack = Stack.of(scope)
            attributes[_ATTRIBUTE] = vars(stack).get(_ATTRIBUTE) or vars(stack).setdefault(
                _ATTRIBUTE, StackState(stack)
            )
        found: StackState = attributes[_ATTRIBUTE]
        return found

    def also_of(self, child: IConstruct) -> "StackState":
        """Spare `of` the search for a construct that is known to be in this stack."""
        vars(child)[_ATTRIBUTE] = self
        return self

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{self.account}:{resource}"

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What `make` returned when this stack was first asked for `key`."""
        if key not in self._memory:
            self._memory[key] = make()
        made: _T = self._memory[key]
        return made

    @cached_property
    def app_memory(self) -> dict[Hashable, Any]:
        """What all the stacks of the app share."""
        memory: dict[Hashable, Any] = vars(self.stack.node.root).setdefault(f"{_ATTRIBUTE}_app", {})
        return memory

    def at_synth(self, step: Callable[[], None], *, last: bool = False) -> None:
        """Run a step once, when synthesis starts and the user can add nothing more; with `last`, after the others."""
        self._finisher.phases[last].append(step)

    def when_complete(self, step: Callable[[], None]) -> None:
        """Run a step after all those of `at_synth`, when the stack has every resource and permission that it needs."""
        self._finisher.phases[-1].append(step)

    def finish(self) -> None:
        """Run the steps that are left, for one that needs the results of another stack's."""
        if "_finisher" in vars(self):
            self._finisher.visit(self.stack)

    @cached_property
    def _finisher(self) -> "_Finisher":
        finisher = _Finisher()
        # An aspect is called for each construct below its scope, so its scope is an empty one.
        Aspects.of(Construct(self.stack, "SteadyserveSynthesis")).add(finisher)
        return finisher


Site = StackState
"""The name in release 0.1."""


def once_per_stack(function: Callable[Concatenate[StackState, _P], _T]) -> Callable[Concatenate[StackState, _P], _T]:
    """Call a function once for each stack and set of arguments, and keep the result in the stack's state."""

    @wraps(function)
    def remembered(stack_state: StackState, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return stack_state.once((function, args, *kwargs.items()), lambda: function(stack_state, *args, **kwargs))

    return remembered


@jsii.implements(IAspect)
class _Finisher:
    def __init__(self) -> None:
        self.phases: list[deque[Callable[[], None]]] = [deque(), deque(), deque()]

    def visit(self, node: IConstruct) -> None:
        while queue := next(filter(None, self.phases), None):
            queue.popleft()()


def added_by(stack: Stack, action: Callable[[], object]) -> list[IConstruct]:
    """What `action` adds to the top of a stack, which is where the CDK puts the functions that it shares."""
    known = {child.node.id for child in stack.node.children}  # Python gets a new object each time for an import.
    action()
    return [child for child in stack.node.children if child.node.id not in known]
