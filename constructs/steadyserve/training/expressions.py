"""Values that Step Functions works out during a run, and how they are written in a state machine."""

from dataclasses import dataclass
from typing import Any

from aws_cdk import aws_stepfunctions as sfn

from steadyserve.literal_text import check_literal
from steadyserve_control.spec.checks import is_token


@dataclass(frozen=True)
class Expression:
    """A JSONPath or an intrinsic function. Users' text never goes into one, so it needs no escaping."""

    text: str

    def as_json(self) -> "Expression":
        return Expression(f"States.JsonToString({self.text})")


def as_expression(value: object) -> Expression | None:
    """The expression that a value stands for, if it is one of ours or a token of the CDK's `JsonPath`."""
    if isinstance(value, Expression):
        return value
    path = sfn.FieldUtils.render_object({"value": value}) if is_token(value) else None
    return Expression(path["value.$"]) if path and "value.$" in path else None


def render(value: Any, field: str = "the definition") -> Any:
    """Leave out the fields that are `None`, mark those that hold an expression, and keep text literal."""
    if isinstance(value, list):
        return [render(item, field) for item in value]
    if not isinstance(value, dict):
        check_literal(f"the value for {field}", value)
        return value
    fields = {}
    for key, item in value.items():
        if expression := as_expression(item):
            key, item = f"{key}.$", expression.text
        if item is not None:
            fields[key] = render(item, key)
    return fields
