"""Passes the keywords of a call on, and explains one that it does not take."""

import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


def keywords(arguments: Mapping[str, Any], *besides: str) -> dict[str, Any]:
    """The `locals()` of a method that has just begun, to pass its keywords on without listing them again."""
    positional = ("self", "scope", "id", "__class__", *besides)
    return {name: value for name, value in arguments.items() if name not in positional}


def explain_keywords(**refusals: str) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Answer a misspelt keyword with the closest ones, and one that `refusals` names with its message."""

    def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
        names = [name for name in inspect.signature(function).parameters if name != "self"]

        @wraps(function)
        def checked(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            for name, value in kwargs.items():
                if name in refusals and value is not None:
                    raise ValueError(refusals[name])
            for name in kwargs:
                if name not in names:
                    choices = ", ".join(get_close_matches(name, names) or names)
                    raise TypeError(f"there is no option {name!r}; use one of {choices}")
            return function(*args, **kwargs)

        return checked

    return decorate
