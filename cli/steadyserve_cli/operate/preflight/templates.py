"""Works out a template's values as CloudFormation would, from the app's other stacks and from the account."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from steadyserve_cli.operate.account import Account, Json, ignoring
from steadyserve_cli.operate.preflight.assembly import Assembly, StackFile

ENDPOINT, COMPONENT = "AWS::SageMaker::Endpoint", "AWS::SageMaker::InferenceComponent"
NESTED_STACK = "AWS::CloudFormation::Stack"

_LATER = "\N{MATHEMATICAL LEFT ANGLE BRACKET}{}\N{MATHEMATICAL RIGHT ANGLE BRACKET}"
_NOTHING = object()


class UnresolvedError(ValueError):
    """A value that the deploy will be given, but that cannot be had now."""


def is_later(value: object) -> bool:
    """Tell whether a value holds a placeholder for something that only the deploy will make."""
    return isinstance(value, str) and _LATER[0] in value


@dataclass(frozen=True)
class Resource:
    stack: Stack
    logical_id: str
    type: str
    properties: Json

    @property
    def label(self) -> str:
        return f"{self.stack.path}/{self.logical_id}"

    @property
    def physical_id(self) -> str | None:
        """Its id as it is deployed now, or `None` if the deploy will create it."""
        return self.stack.deployed.get(self.logical_id, {}).get("PhysicalResourceId")

    @property
    def placeholder(self) -> str:
        return _LATER.format(f"{self.type} {self.label.replace('/', '.')}")

    @property
    def name(self) -> str:
        """What a SageMaker resource will be called. Only an endpoint or a component keeps a generated name."""
        if given := self.get(f"{self.type.rpartition(':')[2]}Name"):
            return str(given)
        keeps_name = self.type in (ENDPOINT, COMPONENT) and self.physical_id
        return name_in(keeps_name) if keeps_name else self.placeholder

    def get(self, name: str, default: Any = None) -> Any:
        """Return a property's value."""
        value = self.stack.value(self.properties.get(name, _NOTHING))
        return default if value is _NOTHING else value


def name_in(arn: str) -> str:
    return arn.rpartition("/")[2]


@dataclass(eq=False)
class Stack:
    """A stack of the app, or a nested one, in the account that it will be deployed to. It reads only on demand.

    Attributes:
        app: Every top-level stack, for references between them.
        offline: Take it as a first deploy would make it, and put a placeholder for what only the account knows.
    """

    file: StackFile
    assembly: Assembly
    account: Account
    caller_arn: str
    app: list[Stack]
    offline: bool = False
    parent: Resource | None = None

    def __post_init__(self) -> None:
        self.path, self._template, self.region = self.file.path, self.file.template, self.account.session.region_name
        _, self._partition, _, _, self.account_id, _ = self.caller_arn.split(":", 5)

    @cached_property
    def description(self) -> Json:
        """The stack as it is deployed. It is empty if there is none."""
        name = self.parent.physical_id if self.parent else self.file.stack_name
        return _describe(self.account, name) if name and not self.offline else {}

    @cached_property
    def deployed(self) -> dict[str, Json]:
        """Its resources as they are deployed, by logical id."""
        return deployed_resources(self.account, self.description["StackId"]) if self.description else {}

    @cached_property
    def nested(self) -> dict[str, Stack]:
        found = {}
        for resource in self.resources(NESTED_STACK):
            if template := self.assembly.nested_template(resource.properties):
                file = self.file._replace(path=resource.label, template=template)
                found[resource.logical_id] = replace(self, file=file, parent=resource)
            else:
                self.account.note_unread(f"the nested stack {resource.label}", "its template is not part of the app")
        return found

    def with_nested(self) -> Iterator[Stack]:
        yield self
        for child in self.nested.values():
            yield from child.with_nested()

    def resources(self, *types: str) -> Iterator[Resource]:
        """Yield those of some types, or else of all, that the deploy will leave in being."""
        for logical_id, resource in self._template.get("Resources", {}).items():
            wanted = resource["Type"] in types or not types
            if wanted and ("Condition" not in resource or self._holds(resource["Condition"])):
                yield self._resource(logical_id)

    def in_region(self, *types: str) -> Iterator[Resource]:
        """The same for all the app's stacks in this region."""
        stacks = (stack for top in self._neighbours(self.region) for stack in top.with_nested())
        return (each for stack in stacks for each in stack.resources(*types))

    def value(self, expression: Any) -> Any:
        """Return the value with its functions worked out. An `Environment` is left out, since it may hold secrets."""
        match expression:
            case str():
                return re.sub(r"\{\{resolve:ssm:([^}]*)\}\}", lambda match: self._stored(match[1]), expression)
            case list():
                return [value for value in map(self.value, expression) if value is not _NOTHING]
            case dict() if len(expression) == 1 and re.fullmatch("Ref|Fn::.*", function := next(iter(expression))):
                return self._call(function, expression[function])
            case dict():
                values = {name: self.value(each) for name, each in expression.items() if name != "Environment"}
                return {name: value for name, value in values.items() if value is not _NOTHING}
        return expression

    def _call(self, function: str, argument: Any) -> Any:
        # These leave a part unread, which may be one that cannot be worked out.
        match function, argument:
            case "Fn::If", [condition, then, otherwise]:
                return self.value(then if self._holds(condition) else otherwise)
            case "Fn::And" | "Fn::Or", conditions:
                return (all if function == "Fn::And" else any)(map(self._holds, conditions))
            case "Fn::Not", [condition]:
                return not self._holds(condition)
            case "Fn::Sub", str(text) | [text, _]:
                variables: Any = {} if argument is text else argument[1]
                return self.value(re.sub(r"\$\{([^}]*)\}", lambda match: self._variable(match[1], variables), text))
        match function, self.value(argument):
            case "Ref", name:
                return self._ref(name)
            case "Fn::GetAtt", path:
                return self._attribute(*path.split(".", 1) if isinstance(path, str) else path)
            case "Fn::Equals", [left, right]:
                return _text(left) == _text(right)
            case "Fn::Join", [separator, parts]:
                return self.value(separator.join(map(str, parts)))
            case "Fn::Split", [separator, text]:
                return text if is_later(text) else text.split(separator)
            case "Fn::Select", [index, items]:
                return items if is_later(items) else items[int(index)]
            case "Fn::FindInMap", [mapping, first, second, *options]:
                default = options[0].get("DefaultValue") if options else None
                if (found := self._template["Mappings"][mapping].get(first, {}).get(second, default)) is None:
                    raise UnresolvedError(
                        f"the mapping {mapping} has no {second} for {first}, so the deploy would fail"
                    )
                return self.value(found)
            case "Fn::ImportValue", name:
                return self._imported(name)
            case "Fn::GetStackOutput", which:
                return self._output_of(which)
        raise UnresolvedError(f"it uses {function}, which only CloudFormation can work out")

    def _holds(self, condition: Any) -> bool:
        name = condition.get("Condition") if isinstance(condition, dict) else condition
        return self._holds(self._template["Conditions"][name]) if name else self.value(condition) is True

    def _variable(self, name: str, given: Json) -> str:
        if name.startswith("!"):
            return f"${{{name[1:]}}}"
        return str(self.value(given.get(name, {"Fn::GetAtt" if "." in name else "Ref": name})))

    def _resource(self, logical_id: str) -> Resource:
        resource = self._template["Resources"][logical_id]
        return Resource(self, logical_id, resource["Type"], resource.get("Properties", {}))

    def _ref(self, name: str) -> Any:
        pseudo = {
            "AWS::AccountId": self.account_id,
            "AWS::NoValue": _NOTHING,
            "AWS::Partition": self._partition,
            "AWS::Region": self.region,
            "AWS::URLSuffix": "amazonaws.com.cn" if self._partition == "aws-cn" else "amazonaws.com",
        } | ({} if self.parent else {"AWS::StackName": self.file.stack_name})
        if name.startswith("AWS::"):
            return pseudo.get(name, _LATER.format(name))
        if name in self._template.get("Parameters", {}):
            return self._parameter(name, self._template["Parameters"][name])
        resource = self._resource(name)
        return resource.physical_id or resource.placeholder

    def _attribute(self, logical_id: str, attribute: str) -> Any:
        resource = self._resource(logical_id)
        if resource.type.startswith("AWS::SageMaker::") and attribute.endswith("Name"):
            return resource.name
        if logical_id in self.nested:
            return self.nested[logical_id].output(attribute.removeprefix("Outputs."))
        if resource.type == "AWS::ECR::Repository" and attribute == "Arn" and resource.physical_id:
            return f"arn:{self._partition}:ecr:{self.region}:{self.account_id}:repository/{resource.physical_id}"
        return resource.placeholder

    def _parameter(self, name: str, declared: Json) -> Any:
        given, value = self.file.parameters, declared.get("Default")
        if self.parent:
            if name in (passed := self.parent.properties.get("Parameters", {})):
                value = self.parent.stack.value(passed[name])
        elif (own := given.get(f"{self.file.stack_name}:{name}", given.get(name))) is not None:
            value = own
        else:
            # Unless it is told otherwise, `cdk deploy` keeps a parameter's last value.
            last = self.description.get("Parameters", [])
            value = next((each["ParameterValue"] for each in last if each["ParameterKey"] == name), value)
        if value is None or value == "****":
            raise UnresolvedError(f"the parameter {name} has no known value; give it with --parameter {name}=VALUE")
        if declared["Type"].startswith("AWS::SSM::Parameter::Value"):
            value = self._stored(value)
        return value.split(",") if "List" in declared["Type"] and isinstance(value, str) else value

    def _stored(self, name: str) -> str:
        if self.offline:
            return _LATER.format(f"the SSM parameter {name}")
        with ignoring("ParameterNotFound"):
            return str(self.account.client("ssm").get_parameter(Name=name)["Parameter"]["Value"])
        # A stack that is deployed earlier may create it.
        for resource in self.in_region("AWS::SSM::Parameter", "Custom::SteadyserveModelAddress"):
            if resource.get("Name") == name:
                return str(resource.get("Value") or resource.get("Unpublished"))
        raise UnresolvedError(f"the SSM parameter {name} does not exist in {self.region}; create it")

    def output(self, name: str) -> Any:
        return self.value(self._template["Outputs"][name]["Value"])

    def _neighbours(self, region: str) -> list[Stack]:
        return [stack for stack in self.app if (stack.account_id, stack.region) == (self.account_id, region)]

    def _imported(self, name: str) -> Any:
        for stack in self._neighbours(self.region):
            for output, declared in stack._template.get("Outputs", {}).items():
                if "Export" in declared and stack.value(declared["Export"]["Name"]) == name:
                    return stack.output(output)
        if self.offline:
            return _LATER.format(f"the export {name}")
        for export in self.account.every("cloudformation", "list_exports", "Exports"):
            if export["Name"] == name:
                return export["Value"]
        raise UnresolvedError(f"no stack in {self.region} exports {name}; deploy the one that does")

    def _output_of(self, which: Json) -> Any:
        name, output, region = which["StackName"], which["OutputName"], which.get("Region", self.region)
        if "RoleArn" in which:
            raise UnresolvedError(f"it takes {output} from the stack {name} in another account")
        for stack in self._neighbours(region):
            if stack.file.stack_name == name:
                return stack.output(output)
        if self.offline:
            return _LATER.format(f"the output {output} of {name}")
        for each in _describe(self.account.in_region(region), name).get("Outputs", []):
            if each["OutputKey"] == output:
                return each["OutputValue"]
        raise UnresolvedError(f"no stack {name} in {region} has the output {output}; deploy it first")


def deployed_resources(account: Account, stack_id: str) -> dict[str, Json]:
    """Return those that are in being, and so have a physical id."""
    found = account.every("cloudformation", "list_stack_resources", "StackResourceSummaries", StackName=stack_id)
    kept = (each for each in found if each["ResourceStatus"] != "DELETE_COMPLETE")
    return {each["LogicalResourceId"]: each for each in kept if each.get("PhysicalResourceId")}


def _describe(account: Account, name: str) -> Json:
    with ignoring(lambda error: "does not exist" in str(error)):
        stack: Json = account.client("cloudformation").describe_stacks(StackName=name)["Stacks"][0]
        return {} if stack["StackStatus"] == "DELETE_COMPLETE" else stack
    return {}


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
