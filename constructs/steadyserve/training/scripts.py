"""A job's script, with the folder that goes along."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from constructs import Construct

from steadyserve.checks import warn
from steadyserve.models.handlers import StrPath, script_files
from steadyserve.packing import Entry

# What the training toolkit accepts.
_NAME = re.compile(r"[A-Za-z0-9._][A-Za-z0-9._+/-]*")


@dataclass(frozen=True)
class Script:
    """The files to pack, and the name among them of the one to run."""

    name: str
    entries: tuple[Entry, ...]

    @staticmethod
    def of(scope: Construct, entry_point: StrPath, source_dir: StrPath | None) -> "Script":
        """With `source_dir`, `entry_point` lies inside it. Without, the script goes alone."""
        if source_dir is not None and (source_dir == "" or not Path(source_dir).is_dir()):
            raise ValueError(
                f"source_dir is {str(source_dir)!r}, which is no folder; give the local folder of your script "
                f"(a relative path starts at {Path.cwd()})"
            )
        path, name, entries = script_files(scope, entry_point, source_dir)
        if not _NAME.fullmatch(name):
            raise ValueError(f"entry_point is {name!r}, which SageMaker cannot start; use letters, digits and ._+-/")
        try:
            ast.parse(path.read_bytes(), str(path))
        except (SyntaxError, ValueError) as error:  # Only a warning: the image's Python may be newer than this one.
            warn(scope, "scriptSyntax", f"entry_point {str(path)!r} does not parse: {error}")
        return Script(name, tuple(entries))
