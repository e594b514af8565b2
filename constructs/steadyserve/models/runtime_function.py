"""A Lambda function that runs a module of one of this package's `runtime` folders, with no bundling."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from aws_cdk import CustomResource, Duration, Size
from constructs import Construct

from steadyserve.company.functions import FunctionSetup
from steadyserve.company.rules import rules_of
from steadyserve.packing import asset_folder
from steadyserve.permissions import Permission
from steadyserve.services import lambda_
from steadyserve.synthesis import StackState, once_per_stack
from steadyserve_control.spec import file_formats, model_files, saved_model

_PACKAGE = Path(__file__).parents[1]
_SHARED = ("archives/*.py", "models/runtime/*.py")
_FULL_CORE_MB = 1769


class RuntimeFunction(Construct):
    """A function with a role and a log group, all as the stack's rules say.

    Args:
        module: The module that has `handler`, from the package's root, such as `models.runtime.add_handlers`.
        calls: The services that it calls, as their VPC endpoints are named.
        moves_archives: Gives it a whole core, and the most time and disk that Lambda has.
        waits: Gives it the time alone.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        module: str,
        calls: Iterable[str],
        permissions: Iterable[Permission],
        moves_archives: bool = False,
        waits: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(scope, id)
        self._setup = FunctionSetup(self, rules_of(self), calls)
        self.role = self._setup.role
        self.allow([self._setup.write_logs, *permissions])
        self._timeout_minutes = 15 if moves_archives or waits else 2
        self.function = lambda_.Function(
            self,
            "Resource",
            runtime=lambda_.Runtime.PYTHON_3_14,
            code=lambda_.Code.from_asset(_code_folder(StackState.of(scope), module.split(".")[0])),
            handler=f"steadyserve.{module}.handler",
            environment=dict(environment) if environment else None,
            timeout=Duration.minutes(self._timeout_minutes),
            memory_size=_FULL_CORE_MB if moves_archives else 256,
            ephemeral_storage_size=Size.gibibytes(10) if moves_archives else None,
            **self._setup.function_props(),
        )
        self._setup.protect(self.function)

    def allow(self, permissions: Iterable[Permission]) -> None:
        self._setup.allow(permissions)

    def custom_resource(
        self, id: str, kind: str, properties: Mapping[str, str | None], *, scope: Construct | None = None
    ) -> CustomResource:
        """A resource of the type `Custom::Steadyserve<kind>` that this function manages."""
        self._setup.services.add("s3")  # CloudFormation takes its answer in a bucket of its own.
        return CustomResource(
            scope or self,
            id,
            service_token=self.function.function_arn,
            resource_type=f"Custom::Steadyserve{kind}",
            properties={name: value for name, value in properties.items() if value is not None},
            # A function that runs out of time cannot answer, and CloudFormation would wait an hour.
            service_timeout=Duration.minutes(self._timeout_minutes + 1),
        )


@once_per_stack
def _code_folder(stack_state: StackState, feature: str) -> str:
    """The runtime modules under their own names, without the `__init__.py` files that would load the CDK."""
    folder = asset_folder(stack_state.stack) / ".steadyserve" / f"{feature}-runtime"
    shutil.rmtree(folder, ignore_errors=True)
    own = [source for pattern in (*_SHARED, f"{feature}/runtime/*.py") for source in _PACKAGE.glob(pattern)]
    sources = {source.relative_to(_PACKAGE.parent): source for source in own}
    for module in (file_formats, model_files, saved_model):
        sources[Path(*module.__name__.split(".")).with_suffix(".py")] = Path(str(module.__file__))
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
        (folder / name).chmod(0o644)  # Lambda runs as another user, whatever the umask is here.
    return str(folder)
