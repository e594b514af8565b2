"""An editor, `help()` and a type checker can show all that each public call takes and returns."""

import inspect
import typing

import pytest

import steadyserve
from steadyserve_control import policy

# What constructs hand to each other. These stand in signatures, but no program needs to name them.
WIRING = {
    *("Definition", "GpuUse", "Host", "HostedModel", "PublishedContainer", "Release", "Staged"),
    *("InstanceType", "LoadSettings", "Metric", "ModelServer", "Seconds", "Settings", "Timespan", "WorkloadKey"),
    *("ExecutionRole", "Expression", "Machine", "Permission", "StackState", "Workspace"),
}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("steadyserve")


def calls_of(exported):
    yield from filter(is_ours, [exported.__init__])
    for name in dir(exported):
        member = inspect.getattr_static(exported, name)
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if not name.startswith("_") and inspect.isfunction(function) and is_ours(function):
            yield function


def types_in(hint):
    if isinstance(hint, type) and not typing.get_origin(hint):
        yield hint
    for argument in typing.get_args(hint):
        for each in argument if isinstance(argument, list) else [argument]:
            yield from types_in(each)


@pytest.mark.parametrize("name", steadyserve.__all__)
def test_keywords_are_spelled_out_and_their_types_exported(name):
    exported = getattr(steadyserve, name)
    known = {*steadyserve.__all__, *policy.__all__, *WIRING}
    assert inspect.getdoc(exported)
    typing.get_type_hints(exported)
    for call in calls_of(exported):
        parameters = inspect.signature(call).parameters.values()
        assert [each.name for each in parameters if each.kind is each.VAR_KEYWORD] == [], call
        used = {
            each.__name__ for hint in typing.get_type_hints(call).values() for each in types_in(hint) if is_ours(each)
        }
        assert used <= known, call
