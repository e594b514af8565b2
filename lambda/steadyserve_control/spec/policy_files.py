"""Finds the source files that a user's policy needs where the controller runs, by following its imports."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_INSTALLED = {"site-packages", "dist-packages"}
_CONTROL = "steadyserve_control"
_STEADYSERVE = {"steadyserve", "steadyserve_k8s", "steadyserve_cli", _CONTROL}
_NEVER_TRUE_WHEN_IMPORTED = {"TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'"}


class Runtime(NamedTuple):
    """Where a controller runs, and the packages that it has besides the standard library."""

    label: str
    packages: tuple[str, ...]

    def has(self, module: str) -> bool:
        in_package = any(f"{module}.".startswith(f"{package}.") for package in self.packages)
        return in_package or module == _CONTROL or module.partition(".")[0] in sys.stdlib_module_names


LAMBDA = Runtime("the Lambda", (_CONTROL, "boto3", "botocore"))
_POD_PARTS = ("spec", "policy", "loop", "prometheus", "kubernetes")
POD = Runtime("the controller's pod", tuple(f"{_CONTROL}.{part}" for part in _POD_PARTS))


def policy_files(module: str, runtime: Runtime = LAMBDA) -> dict[PurePosixPath, Path]:
    """Return the files to ship for ``module``, by their path under the folder from which it is imported.

    Those are the module, and what it imports from its own package or from the user's project. Any other library
    would be missing in ``runtime``, which raises ``ValueError`` here.
    """
    files: dict[PurePosixPath, Path] = {}
    pending, seen = [(module, "the app")], set()
    while pending:
        name, importer = pending.pop()
        top = name.partition(".")[0]
        if name in seen or runtime.has(name):
            continue
        seen.add(name)
        spec = _find(name)
        if spec is None and "." in name and name != module:
            pending.append((name.rpartition(".")[0], importer))  # A class or function that `from` takes.
            continue
        if spec is None or not _can_ship(spec, own_package=top == module.partition(".")[0]):
            missing = ".".join(name.split(".")[:2]) if top == _CONTROL else top
            raise ValueError(
                f"the policy in {module} needs {missing}, which {importer} imports and {runtime.label} does not have; "
                "move the policy to a module that uses only the standard library, steadyserve_control.policy "
                "and your own Python files"
            )
        if "." in name:
            pending.append((name.rpartition(".")[0], importer))
        if spec.origin:  # A namespace package has no file.
            source = Path(spec.origin)
            folders = name.split(".") if source.name == "__init__.py" else name.split(".")[:-1]
            files[PurePosixPath(*folders, source.name)] = source
            pending += [(imported, name) for imported in _imports(ast.parse(source.read_bytes()), spec.parent)]
    return files


def _find(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None


def _can_ship(spec: ModuleSpec, own_package: bool) -> bool:
    if spec.name.partition(".")[0] in _STEADYSERVE or (spec.origin and not spec.origin.endswith(".py")):
        return False
    return own_package or not _INSTALLED.intersection(Path(spec.origin or "").parts)


def _imports(node: ast.AST, package: str | None) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{base}.{alias.name}" for alias in node.names)
    else:
        skips_body = isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE_WHEN_IMPORTED
        for child in node.orelse if isinstance(node, ast.If) and skips_body else ast.iter_child_nodes(node):
            yield from _imports(child, package)
