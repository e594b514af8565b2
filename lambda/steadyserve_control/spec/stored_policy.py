"""Carry a policy from the CDK app to the Lambda as JSON: its class's import path, and its arguments.

Any class works whose constructor arguments are kept in attributes of the same names, as a dataclass's are.
"""

import importlib
import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from steadyserve_control.spec.built_in_policies import BUILT_IN_MODULE, BUILT_IN_POLICIES
from steadyserve_control.spec.checks import is_finite


def policy_to_json(policy: object) -> dict[str, Any]:
    """Return ``{"class": "module:Name", "settings": {...}}``, or raise ``ValueError`` if that cannot rebuild it."""
    kind = type(policy)
    if isinstance(policy, type) or not _decides(policy):
        raise ValueError(
            f"policy is {policy!r}; give an object with a decide(observation, bounds, state) method, "
            "such as Hysteresis(target=4)"
        )
    if kind.__module__ == "__main__" or kind.__qualname__ != kind.__name__:
        raise ValueError(
            f"policy is a {kind.__module__}.{kind.__qualname__}, which the controller could not import; "
            "define the class at the top level of a module of its own"
        )
    settings = {}
    for name, parameter in inspect.signature(kind).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) or not hasattr(policy, name):
            raise ValueError(
                f"the argument {name!r} of {kind.__name__} cannot be read back; make the class a dataclass, "
                "or keep each keyword argument in an attribute of the same name"
            )
        settings[name] = _value_to_json(f"{kind.__name__}.{name}", getattr(policy, name))
    public = f"{BUILT_IN_MODULE}:{kind.__name__}"
    if public not in BUILT_IN_POLICIES or BUILT_IN_POLICIES[public].kind is not kind:
        return {"class": f"{kind.__module__}:{kind.__name__}", "settings": settings}
    defaults = added_settings(public).items()
    return {"class": public, "settings": dict(one for one in settings.items() if one not in defaults)}


@cache
def added_settings(stored_class: str) -> dict[str, Any]:
    """Return the settings that a built-in policy gained after its release, with the defaults that are not stored."""
    if (row := BUILT_IN_POLICIES.get(stored_class)) is None:
        return {}
    return {
        one.name: one.default for one in list(inspect.signature(row.kind).parameters.values())[row.first_settings :]
    }


def policy_from_json(document: Mapping[str, Any]) -> Any:
    """Rebuild what ``policy_to_json`` described. Raise ``ValueError`` if the class or its settings are unusable."""
    module, _, name = document["class"].partition(":")
    try:
        kind = getattr(importlib.import_module(module), name)
    except Exception as error:  # Importing a user's module runs their code.
        raise ValueError(f"the policy {document['class']} cannot be imported: {error!r}") from error
    if not isinstance(kind, type) or not _decides(kind):
        raise ValueError(f"{document['class']} is not a class with a decide method")
    parameters = inspect.signature(kind).parameters
    arguments = {}
    for key, value in document["settings"].items():
        if key not in parameters:
            raise ValueError(f"{name} has no setting {key!r}; choose from {', '.join(parameters)}")
        parameter = parameters[key]
        as_tuple = isinstance(parameter.default, tuple) or "tuple" in str(parameter.annotation).lower()
        arguments[key] = _value_from_json(value, as_tuple)
    try:
        return kind(**arguments)
    except ValueError:
        raise
    except Exception as error:
        raise ValueError(f"{name} refused its settings: {error!r}") from error


def is_policy_json(value: object) -> bool:
    """Tell whether ``value`` has the shape that ``policy_to_json`` returns."""
    return isinstance(value, dict) and value.keys() == {"class", "settings"}


def policy_modules(value: object) -> set[str]:
    """Return the modules that rebuilding a stored policy imports, those of policies among its settings included."""
    if isinstance(value, list):
        return {module for item in value for module in policy_modules(item)}
    if not isinstance(value, dict):
        return set()
    own = {str(value["class"]).partition(":")[0]} if is_policy_json(value) else set()
    return own | policy_modules(list(value.values()))


def is_built_in(document: Mapping[str, Any]) -> bool:
    """Tell whether a stored policy needs no code but steadyserve's."""
    return policy_modules(document) == {BUILT_IN_MODULE}


def _decides(value: object) -> bool:
    return callable(getattr(value, "decide", None))


def _value_to_json(name: str, value: object) -> Any:
    if value is None or type(value) in (bool, str) or is_finite(value):
        return value
    if isinstance(value, list | tuple):
        return [_value_to_json(name, item) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _value_to_json(name, item) for key, item in value.items()}
    if _decides(value):
        return policy_to_json(value)
    raise ValueError(
        f"{name} holds {value!r}, which cannot be stored; "
        "use finite numbers, strings, booleans, None, other policies, and lists, tuples or string-keyed dicts of them"
    )


def _value_from_json(value: Any, as_tuple: bool) -> Any:
    if is_policy_json(value):
        return policy_from_json(value)
    if isinstance(value, dict):
        return {key: _value_from_json(item, as_tuple) for key, item in value.items()}
    if isinstance(value, list):
        items = [_value_from_json(item, as_tuple) for item in value]
        return tuple(items) if as_tuple else items
    return value
