"""The controller's asset: the ``steadyserve_control`` package as it stands, and users' own policies."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path, PurePosixPath

from steadyserve.services import lambda_, s3_assets
from steadyserve.synthesis import StackState
from steadyserve_control import policy
from steadyserve_control.spec.policy_files import policy_files

_PACKAGE = Path(policy.__file__).parents[1]
_SOURCES = (".py", ".json")  # Compiled files would make the asset's hash depend on the machine.


class ControllerAsset:
    """Gives a function its code at synthesis, when every policy of the stack is known."""

    def __init__(self, function: lambda_.Function) -> None:
        self._function = function
        self._files = {
            PurePosixPath(*path.relative_to(_PACKAGE.parent).parts): path
            for path in _PACKAGE.rglob("*")
            if path.suffix in _SOURCES
        }
        StackState.of(function).at_synth(self._stage)

    def include(self, module: str) -> None:
        """Ship the module of a policy class. Raise ``ValueError`` if it could not run in the Lambda."""
        self._files |= policy_files(module)

    def _stage(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="steadyserve-"))
        for name, source in self._files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
            (folder / name).chmod(0o644)  # Lambda runs as another user, whatever the umask was here.
        asset = s3_assets.Asset(self._function, "Code", path=str(folder), deploy_time=True)
        resource = self._function.node.default_child
        assert isinstance(resource, lambda_.CfnFunction)
        resource.code = lambda_.CfnFunction.CodeProperty(s3_bucket=asset.s3_bucket_name, s3_key=asset.s3_object_key)
        asset.add_resource_metadata(resource, "Code")
        # With `cdk synth --no-staging`, the assembly points at the folder instead of holding a copy.
        if not Path(asset.asset_path).is_absolute():
            shutil.rmtree(folder)
