"""CloudFormation's functions, as `check` works them out. The values are those of CloudFormation's reference."""

from types import SimpleNamespace

import pytest

from steadyserve_cli.operate.preflight.assembly import Assembly, StackFile
from steadyserve_cli.operate.preflight.templates import Stack, UnresolvedError

HERE = {"Fn::Equals": [{"Ref": "AWS::Region"}, "eu-west-1"]}
UNKNOWN = {"Fn::Equals": [{"Ref": "Unset"}, "x"]}
TEMPLATE = {
    "Parameters": {"Size": {"Type": "String", "Default": "large"}, "Unset": {"Type": "String"}},
    "Mappings": {"Images": {"eu-west-1": {"id": "123"}}},
    "Conditions": {
        "Here": HERE,
        "Elsewhere": {"Fn::Not": [{"Condition": "Here"}]},
        "Both": {"Fn::And": [HERE, {"Condition": "Elsewhere"}, UNKNOWN]},
        "Either": {"Fn::Or": [{"Condition": "Elsewhere"}, {"Fn::Equals": [True, "true"]}, UNKNOWN]},
    },
    "Resources": {"Model": {"Type": "AWS::SageMaker::Model", "Properties": {"ModelName": "ranker"}}},
}


def value_of(expression):
    account = SimpleNamespace(session=SimpleNamespace(region_name="eu-west-1"))
    file = StackFile("App", "App", None, None, TEMPLATE, {"Size": "xlarge"})
    stack = Stack(file, Assembly(), account, "arn:aws:iam::111122223333:root", [], offline=True)
    return stack.value(expression)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ({"Fn::Join": [".", ["ml.c5", {"Ref": "Size"}]]}, "ml.c5.xlarge"),
        ({"Fn::Select": ["2", {"Fn::Split": ["/", "s3://models/a"]}]}, "models"),
        ({"Fn::Sub": "${AWS::AccountId}/${Model.ModelName}/${!Kept}"}, "111122223333/ranker/${Kept}"),
        ({"Fn::Sub": ["${Own}-${Size}", {"Own": {"Fn::GetAtt": ["Model", "ModelName"]}}]}, "ranker-xlarge"),
        ({"Fn::FindInMap": ["Images", {"Ref": "AWS::Region"}, "id"]}, "123"),
        ({"Fn::FindInMap": ["Images", "mars-1", "id", {"DefaultValue": "none"}]}, "none"),
        ({"Fn::If": ["Here", "yes", {"Ref": "Unset"}]}, "yes"),
        ([{"Fn::If": [name, name, {"Ref": "AWS::NoValue"}]} for name in ("Elsewhere", "Both", "Either")], ["Either"]),
    ],
)
def test_a_function_gives_its_value(expression, expected):
    assert value_of(expression) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ({"Ref": "Unset"}, "--parameter Unset=VALUE"),
        ({"Fn::FindInMap": ["Images", "mars-1", "id"]}, "Images has no id for mars-1"),
        ({"Fn::Cidr": ["10.0.0.0/16", 2, 8]}, "Fn::Cidr"),
    ],
)
def test_what_cannot_be_known_is_named(expression, message):
    with pytest.raises(UnresolvedError, match=message):
        value_of(expression)
