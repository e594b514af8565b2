"""Reads the folder that `cdk synth` writes, without the CDK."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from steadyserve_cli.operate.account import Json


class StackFile(NamedTuple):
    """One stack. `path` is how the CDK's command names it. `account` and `region` are `None` if it takes any."""

    path: str
    stack_name: str
    account: str | None
    region: str | None
    template: Json
    parameters: dict[str, str]


@dataclass
class Assembly:
    """A synthesized app, with the stacks of its stages.

    Attributes:
        files: The local source of each file that the deploy uploads, by its key in S3.
        image_tags: The tags of the images that the deploy builds.
        missing_context: Look-ups that synthesis could not make, and filled with dummy values.
    """

    stacks: list[StackFile] = field(default_factory=list)
    files: dict[str, Path | None] = field(default_factory=dict)
    image_tags: set[str] = field(default_factory=set)
    missing_context: list[str] = field(default_factory=list)

    def nested_template(self, properties: Json) -> Json | None:
        """Return the template of an `AWS::CloudFormation::Stack`, if it is part of the app."""
        url = json.dumps(properties.get("TemplateURL"))
        path = next((path for key, path in self.files.items() if f'/{key}"' in url), None)
        return _template(path) if path else None


def read_assemblies(folders: Sequence[Path], parameters: Mapping[str, str]) -> list[Assembly]:
    """Read apps that are given these parameters, by `NAME` or `STACK:NAME`. Some stack must have each."""
    assemblies = [_read_assembly(folder, parameters) for folder in folders]
    known = {
        f"{prefix}{name}"
        for assembly in assemblies
        for file in assembly.stacks
        for name in file.template.get("Parameters", {})
        for prefix in ("", f"{file.stack_name}:")
    }
    if unknown := parameters.keys() - known:
        raise ValueError(f"no stack has the parameter {min(unknown)!r}; choose from {', '.join(sorted(known))}")
    return assemblies


def _read_assembly(folder: Path, parameters: Mapping[str, str]) -> Assembly:
    fix = "run `cdk synth`, or name its output"
    if not (folder / "manifest.json").is_file():
        raise ValueError(f"{folder} is not a synthesized app: it has no manifest.json; {fix}")
    assembly = Assembly()
    try:
        _read_into(assembly, folder, parameters)
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{folder} is not as `cdk synth` writes it ({error!r}); synthesize it again") from error
    if not assembly.stacks:
        raise ValueError(f"{folder} holds no stack; {fix}")
    return assembly


def _read_into(assembly: Assembly, folder: Path, parameters: Mapping[str, str]) -> None:
    manifest = _read(folder / "manifest.json")
    assembly.missing_context += [missing["key"] for missing in manifest.get("missing", [])]
    for artifact_id, artifact in manifest.get("artifacts", {}).items():
        properties = artifact.get("properties", {})
        match artifact["type"]:
            case "cdk:cloud-assembly":
                _read_into(assembly, folder / properties["directoryName"], parameters)
            case "cdk:asset-manifest":
                _read_assets(assembly, folder / properties["file"])
            case "aws:cloudformation:stack":
                place = artifact["environment"].removeprefix("aws://").partition("/")[::2]
                account, region = (None if each.startswith("unknown-") else each for each in place)
                path, name = artifact.get("displayName", artifact_id), properties.get("stackName", artifact_id)
                template = _template(folder / properties["templateFile"])
                given = {**properties.get("parameters", {}), **parameters}
                assembly.stacks.append(StackFile(path, name, account, region, template, given))


def _read_assets(assembly: Assembly, path: Path) -> None:
    assets = _read(path)
    for asset in assets.get("files", {}).values():
        source = asset["source"].get("path")  # Else a program makes it.
        assembly.files |= {to["objectKey"]: source and path.parent / source for to in asset["destinations"].values()}
    for asset in assets.get("dockerImages", {}).values():
        assembly.image_tags |= {to["imageTag"] for to in asset["destinations"].values()}


def _template(path: Path) -> Json:
    template = _read(path)
    resources = template.get("Resources", {})
    if not (
        isinstance(resources, dict) and all(isinstance(each, dict) and "Type" in each for each in resources.values())
    ):
        raise ValueError(f"{path} is not a CloudFormation template; run `cdk synth` again")
    return template


def _read(path: Path) -> Json:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read as JSON ({error}); run `cdk synth` again") from error
    if not isinstance(document, dict):
        raise ValueError(f"{path} does not hold a JSON object; run `cdk synth` again")
    return document
