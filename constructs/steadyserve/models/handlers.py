"""The user's request handlers, checked against their image's contract and laid out as `code/` of a model archive."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from constructs import Construct

from steadyserve.packing import Entry, folder_entries
from steadyserve_control.spec.model_files import CODE, Files

StrPath = str | PathLike[str]
REQUIREMENTS = f"{CODE}requirements.txt"
PYPI_DOWNLOAD = "the packages of requirements.txt with pip"
_ANY_NAME = {"*", "__getattr__"}
_OWN_INDEX = re.compile(r"(-i|--index-url|--no-index)\b")


@dataclass(frozen=True, kw_only=True)
class Contract:
    """What an image expects of a handler script.

    Attributes:
        script: The file in `code/` that it loads.
        entry_point: The script of a `source_dir`, unless the user names another.
        functions: The names that it looks up in the script.
        advice: Given the names that a script defines, says what to change if the container would not start.
        prelude: What a script that forwards to the entry point must do first.
        has_lib_folder: Whether it takes packages from `code/lib/`, and then skips the requirements.
    """

    script: str = "inference.py"
    entry_point: str = "inference.py"
    functions: tuple[str, ...]
    advice: Callable[[Collection[str]], str | None] = lambda names: None
    prelude: str = ""
    has_lib_folder: bool = False

    @property
    def path(self) -> str:
        return f"{CODE}{self.script}"


def toolkit_contract(*, needs_model_fn: bool) -> Contract:
    """The contract that SageMaker's inference toolkits share."""
    steps = ("input_fn", "predict_fn", "output_fn")
    functions = ("model_fn", "transform_fn", *steps)

    def advice(names: Collection[str]) -> str | None:
        if "transform_fn" in names and any(step in names for step in steps):
            return f"define transform_fn or any of {', '.join(steps)}, but not both"
        if needs_model_fn and "model_fn" not in names:
            return "define model_fn(model_dir), which returns the loaded model"
        return None if any(name in names for name in functions) else f"define any of {', '.join(functions)}"

    return Contract(functions=(*functions, "pre_model_fn", "model_warmup_fn"), advice=advice)


@dataclass(frozen=True)
class Handlers:
    """The files of `code/`, and the parsed script that the image will load."""

    entries: tuple[Entry, ...]
    script: ast.Module

    @staticmethod
    def of(
        scope: Construct, contract: Contract, entry_point: StrPath | None, source_dir: StrPath | None
    ) -> Handlers | None:
        """Gather handlers. With `source_dir`, `entry_point` lies inside it."""
        if entry_point is None and source_dir is None:
            return None
        if source_dir is not None and not Path(source_dir).is_dir():
            raise ValueError(f"source_dir is {str(source_dir)!r}, which is no folder; give the folder of your handlers")
        entry_point = contract.entry_point if entry_point is None else entry_point
        path, name, entries = script_files(scope, entry_point, source_dir, CODE)
        script = _parse_file(contract, path)
        if source_dir is None:
            return Handlers((Entry(contract.path, path),), script)
        if name != contract.path:
            if any(entry.name == contract.path for entry in entries):
                raise ValueError(
                    f"entry_point is {str(entry_point)!r}, but the image loads only {contract.script}, and source_dir "
                    f"{str(source_dir)!r} has another file of that name; rename that file"
                )
            entries.append(Entry(contract.path, _forwarding_script(contract, name)))
        return Handlers(tuple(entries), script)

    @staticmethod
    def within(source: str, files: Files, contract: Contract) -> Handlers | None:
        """Those that a model brings along, for checking only: an entry may hold just the start of its file."""
        if contract.path not in files or (content := files[contract.path].whole) is None:
            return None
        try:
            script = ast.parse(content)
        except (SyntaxError, ValueError):  # The image's Python may be newer than this one.
            script = ast.parse("from unknown import *")
        if any(isinstance(node, ast.FunctionDef) for node in script.body):  # Otherwise it may only set things up.
            _check(contract, f"{contract.path} in {source}", script)
        return Handlers(tuple(Entry(name, files[name].start) for name in files if name.startswith(CODE)), script)

    def may_define(self, function: str) -> bool:
        return bool(_bound_names(self.script) & {function, *_ANY_NAME})

    def imports(self, package: str) -> bool:
        """Whether the script imports a package as soon as it is loaded."""
        imported = [alias.name for node in self.script.body if isinstance(node, ast.Import) for alias in node.names]
        imported += [node.module or "" for node in self.script.body if isinstance(node, ast.ImportFrom)]
        return any(name.split(".")[0] == package for name in imported)

    @property
    def has_vendored_packages(self) -> bool:
        return any(entry.name.startswith(f"{CODE}lib/") for entry in self.entries)

    @property
    def requirements(self) -> list[str]:
        return requirements_in(self.entries, REQUIREMENTS)


def requirements_in(entries: Collection[Entry], name: str) -> list[str]:
    """The lines of a `requirements.txt` that ask for something."""
    for entry in entries:
        if entry.name == name:
            with entry.open() as content:
                raw = content.read()
            text = raw.decode(json.detect_encoding(raw), "replace")  # PowerShell saves `pip freeze` as UTF-16.
            return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    return []


def needs_pypi(requirements: Collection[str], environment: Collection[str]) -> bool:
    """Whether pip would ask the public index, as it does unless the file or a variable names another."""
    elsewhere = any(map(_OWN_INDEX.match, requirements)) or {"PIP_INDEX_URL", "CA_REPOSITORY_ARN"} & set(environment)
    return not elsewhere and any(not line.startswith((".", "/")) for line in requirements)


def script_files(
    scope: Construct, entry_point: StrPath, source_dir: StrPath | None, prefix: str = ""
) -> tuple[Path, str, list[Entry]]:
    """A script's path, its name in an archive, and the archive's files: all of `source_dir`, or the script alone."""
    path = Path(source_dir or "", entry_point)
    if not path.is_file() or path.suffix != ".py":
        raise ValueError(
            f"entry_point {str(path)!r} is no Python file; give the path of one, relative to source_dir if there is one"
        )
    entries = [Entry(path.name, path)] if source_dir is None else folder_entries(scope, Path(source_dir), prefix)
    name = next((entry.name for entry in entries if path.samefile(str(entry.source))), None)
    if name is None:
        raise ValueError(f"entry_point {str(entry_point)!r} is outside source_dir {str(source_dir)!r}; move it inside")
    return path, name, entries


def _forwarding_script(contract: Contract, name: str) -> bytes:
    module = name.removeprefix(CODE).removesuffix(".py").replace("/", ".")
    return (
        f"import importlib\n{contract.prelude}\n"
        f"_entry_point = importlib.import_module({module!r})\n"
        f"for _name in ({', '.join(map(json.dumps, contract.functions))}):\n"
        "    if hasattr(_entry_point, _name):\n"
        "        globals()[_name] = getattr(_entry_point, _name)\n"
    ).encode()


def _parse_file(contract: Contract, path: Path) -> ast.Module:
    try:
        script = ast.parse(path.read_bytes(), str(path))
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"entry_point {str(path)!r} does not parse: {error}; correct it") from error
    _check(contract, f"entry_point {str(path)!r}", script)
    return script


def _check(contract: Contract, source: str, script: ast.Module) -> None:
    names = _bound_names(script)
    if not names & _ANY_NAME and (advice := contract.advice(names)):
        raise ValueError(f"{source} is not what the image can serve with; {advice}")


def _bound_names(node: ast.AST) -> set[str]:
    """The names that a module defines, assigns or imports outside its functions and classes."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.alias():
            return {node.asname or node.name}
        case ast.Name(ctx=ast.Store()):
            return {node.id}
    return {name for child in ast.iter_child_nodes(node) for name in _bound_names(child)}
