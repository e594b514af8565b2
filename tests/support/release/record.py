"""Records a commit as a release: `python -m tests.support.release.record COMMIT`.

The surface test then holds later code to that commit's names, and the upgrade test deploys over that commit's stacks.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.release import surface
from tests.support.release.source import EXAMPLES, RECORD, git, importing_from, releases, unpack


def record(revision):
    commit = git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    with tempfile.TemporaryDirectory() as folder:
        tree = unpack(commit, Path(folder).resolve())
        printed = subprocess.check_output([sys.executable, "-P", surface.__file__], cwd=tree, env=importing_from(tree))
        examples = sorted(path.stem for path in (tree / EXAMPLES).glob("*.py") if "App()" in path.read_text())
    recorded = {release["commit"]: release for release in releases()}
    recorded[commit] = {"commit": commit, "examples": examples, **json.loads(printed)}
    RECORD.write_text(json.dumps(list(recorded.values()), indent=1) + "\n")


if __name__ == "__main__":
    record(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
