"""A framework as data, and the container that follows from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from constructs import Construct

from steadyserve import packing
from steadyserve.checks import warn
from steadyserve.models.artifacts.remote_handlers import add_handlers
from steadyserve.models.artifacts.upload import Layout, LocalModel, as_given
from steadyserve.models.containers import BaseContainer, Staged, image_on
from steadyserve.models.frameworks.hub import Hub, HubSource
from steadyserve.models.handlers import PYPI_DOWNLOAD, Contract, Handlers, StrPath, needs_pypi, toolkit_contract
from steadyserve.models.hosting import Definition, Host, Needs
from steadyserve.models.images.catalog import Release
from steadyserve_control.spec.model_files import CODE, refuse_stray_handlers

Variables = Mapping[str, str]
Version = tuple[int, ...]

MODEL_FOLDER = "/opt/ml/model"
LONGEST_REQUEST_S = "3600"
LARGEST_REQUEST_BYTES = str(2**30)
_HUB_STARTUP_S = 1200
_MEANT_AS_HANDLERS = re.compile(rf"(.*/)?(inference\.py|{CODE}[^/]+\.py)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Framework:
    """What AWS's image for a framework expects.

    Attributes:
        images: Its table in `images/tables`.
        server: Its repository, which `spec.model_servers` knows it by.
        layout: Checks a local model's files, and says where each belongs.
        check_loadable: Given the variables and its version, refuses a local model that needs a `model_fn` to load.
        single_file: Whether a model may be one file.
        contract: What it expects of handlers, if it takes any.
        needs_handlers: Whether it cannot start without.
        downloads_code: Whether it can fetch handlers from the S3 URI in `SAGEMAKER_SUBMIT_DIRECTORY`.
        with_handlers: The variables that make it load them.
        when_async: The variables that allow long and large requests.
        when_slow_to_start: Those that make it wait for its model as long as the endpoint does.
        when_serverless: Those for a serverless endpoint.
        hub: How it is told of a model on the Hugging Face Hub, if it can be.
        own_cuda: The CUDA version to assume for an `image_uri`.
        unfit_families: Instance families whose GPU it does not support.
    """

    images: str
    server: str
    layout: Layout = as_given
    check_loadable: Callable[[LocalModel, Variables, Version | None], None] = lambda model, variables, version: None
    single_file: bool = False
    contract: Contract | None = None
    needs_handlers: bool = False
    downloads_code: bool = False
    with_handlers: Variables = field(default_factory=dict)
    when_async: Variables = field(default_factory=dict)
    when_slow_to_start: Variables = field(default_factory=dict)
    when_serverless: Variables = field(default_factory=dict)
    hub: Hub | None = None
    own_cuda: float | None = None
    unfit_families: tuple[str, ...] = ()


def on_toolkit(*, size_limits: Sequence[str] = (), needs_model_fn: bool = False, **row: Any) -> Framework:
    """A framework on one of SageMaker's inference toolkits. The variables `size_limits` bound a request's size."""
    sizes = dict.fromkeys(size_limits, LARGEST_REQUEST_BYTES)
    return Framework(
        contract=toolkit_contract(needs_model_fn=needs_model_fn),
        with_handlers={"SAGEMAKER_PROGRAM": "inference.py", "SAGEMAKER_SUBMIT_DIRECTORY": f"{MODEL_FOLDER}/code"},
        when_async={"SAGEMAKER_MODEL_SERVER_TIMEOUT": LONGEST_REQUEST_S, **sizes},
        # Each worker loads its own copy of the model, and AWS recommends one for a serverless endpoint's few cores.
        when_serverless={"SAGEMAKER_MODEL_SERVER_WORKERS": "1"},
        **row,
    )


@dataclass(frozen=True, kw_only=True)
class FrameworkContainer(BaseContainer):
    """A model on its framework's image. A subclass adds only what data cannot say."""

    framework: Framework
    framework_version: str | None = None
    image_uri: str | None = None
    entry_point: StrPath | None = None
    source_dir: StrPath | None = None
    hub_source: HubSource = field(default_factory=HubSource)

    @property
    def settings(self) -> Mapping[str, tuple[str, str]]:
        """The variables that other arguments set, each with that argument's name."""
        hub = self.framework.hub
        return hub.settings(self.hub_source, self.environment) if hub else {}

    @property
    def takes_hub_token(self) -> bool:
        """Whether the image can download a model from the Hugging Face Hub, and so takes a token for it."""
        return self.framework.hub is not None

    def stage(self, scope: Construct, *, network_isolation: bool) -> Staged:
        """Check the model's data and handlers, and upload those that are local."""
        if isinstance(self._image, Release):  # Before any long packing.
            self._image.warn_if_unpatched(scope)
        framework, downloads = self.framework, self._check_source(network_isolation)
        contract = framework.contract
        handlers = given = Handlers.of(scope, contract, self.entry_point, self.source_dir) if contract else None
        local = self._local_data(scope, single_file=framework.single_file)
        if local and contract and not given:
            handlers = self._own_handlers(local, contract)
        found = self._check_start(scope, local, handlers)
        downloads += self._check_handlers(scope, handlers, network_isolation)
        if local:
            staged = Staged(data=local.upload(framework.layout, given.entries if given else ()), local=local)
        else:
            staged = self._stage_remote(scope, given, network_isolation)
        loads_handlers = framework.with_handlers if handlers or framework.needs_handlers else {}
        return replace(staged, variables={**loads_handlers, **staged.variables, **found}, downloads=downloads)

    def define(self, scope: Construct, host: Host, data: Staged) -> Definition:
        framework, instance = self.framework, host.instance
        if instance and instance.family in framework.unfit_families and self.image_uri is None:
            raise ValueError(
                f"instance_type is {instance.name!r}, whose GPU AWS's {framework.images} image does not support; "
                "use g4dn or a newer family"
            )
        image, build, host_image = image_on(scope, host, self._image, own_cuda=framework.own_cuda)
        if host.asynchronous:
            mode, limits = "Async", framework.when_async
        elif host.serverless and framework.when_serverless:
            mode, limits = "Serverless", framework.when_serverless
        elif host.slow_start and framework.when_slow_to_start:
            mode, limits = "SlowStart", framework.when_slow_to_start
        else:
            mode, limits = "Sync", {}
        return Definition(
            image,
            data.data,
            {**limits, **data.variables, **self._variables},
            self.kms_key,
            self.multi_model,
            flavour=f"{build}{mode}",
            ami_version=host_image,
            code=data.code,
            needs=Needs(
                server=framework.server,
                serves_adapters=False,
                startup_timeout_s=_HUB_STARTUP_S if self.model_data is None else None,
            ),
        )

    @cached_property
    def _image(self) -> Release | str:
        if self.image_uri is None:
            return Release.find(self.framework.images, "inference", self.framework_version)
        return self.image_uri

    @property
    def _version(self) -> Version | None:
        """Of the library or server in the image, if that is known."""
        return self._image.server_version if isinstance(self._image, Release) else None

    @cached_property
    def _variables(self) -> dict[str, str]:
        """What the user has set, in `environment` or through another argument."""
        settings = self.settings
        for name, (argument, value) in settings.items():
            if self.environment.get(name, value) != value:
                if argument == "hub_token":  # The message must not repeat a token.
                    raise ValueError(f"environment[{name!r}] and hub_token are both given; give hub_token only")
                raise ValueError(
                    f"environment[{name!r}] is {self.environment[name]!r}, but {argument} sets it to {value!r}; "
                    f"set it in {argument} only"
                )
        return {**{name: value for name, (_, value) in settings.items()}, **self.environment}

    def _check_source(self, network_isolation: bool) -> tuple[str, ...]:
        if hub := self.framework.hub:
            return hub.check_source(self.model_data, self._variables, network_isolation=network_isolation)
        if self.model_data is None:
            raise ValueError("model_data is None; give an S3 URI, or the model's local folder or archive")
        return ()

    def _own_handlers(self, model: LocalModel, contract: Contract) -> Handlers | None:
        refuse_stray_handlers(model.source, model.files, contract.entry_point)
        handlers = Handlers.within(model.source, model.files, contract)
        names = list(filter(_MEANT_AS_HANDLERS.fullmatch, model.files))
        if names and handlers is None and "SAGEMAKER_PROGRAM" not in self.environment:
            warn(
                model.scope,
                "handlersNotLoaded",
                f"{model.source} holds {', '.join(names[:5])}, which the image does not load. "
                "If you have handlers, give their script as entry_point.",
            )
        return handlers

    def _loads_by_itself(self, handlers: Handlers | None) -> bool:
        """Whether the image loads the model, and no `model_fn` of the user's."""
        return not (handlers and handlers.may_define("model_fn")) and "SAGEMAKER_PROGRAM" not in self.environment

    def _check_start(self, scope: Construct, model: LocalModel | None, handlers: Handlers | None) -> Variables:
        """Object to what the image would stop on, and return any variables that prevent a stop."""
        if model and self._loads_by_itself(handlers):
            if self.framework.needs_handlers:
                raise ValueError(
                    f"{model.source} has no {CODE}inference.py with a model_fn, and the image cannot load a model by "
                    "itself; give entry_point, a script that defines model_fn(model_dir)"
                )
            self.framework.check_loadable(model, self._variables, self._version)
        return {}

    def _check_handlers(self, scope: Construct, handlers: Handlers | None, network_isolation: bool) -> tuple[str, ...]:
        """Return what they download."""
        if not handlers or not handlers.requirements or not (contract := self.framework.contract):
            return ()
        if contract.has_lib_folder and handlers.has_vendored_packages:
            warn(scope, "requirementsSkipped", "source_dir has a lib/ folder, so the image skips its requirements.txt")
            return ()
        if not needs_pypi(handlers.requirements, () if network_isolation else self.environment):
            return ()
        if network_isolation:
            folder = "their lib/ folder" if contract.has_lib_folder else "their folder"
            raise ValueError(
                f"the handlers of {scope.node.path} have a requirements.txt, which cannot be installed under "
                f"network_isolation; install the packages into {folder} with `pip install --target`"
            )
        return (PYPI_DOWNLOAD,)

    def _stage_remote(self, scope: Construct, handlers: Handlers | None, network_isolation: bool) -> Staged:
        framework, saved_model = self.framework, self.framework.layout is not as_given
        data = self._remote_data(scope, refuses_doubt=not saved_model)
        if handlers is None:
            if framework.needs_handlers and "SAGEMAKER_PROGRAM" not in self.environment:
                warn(
                    scope,
                    "handlersAssumed",
                    f"The image cannot load a model by itself, so model_data must hold {CODE}inference.py with a "
                    "model_fn. If it does not, give that script as entry_point.",
                )
            return Staged(data=data)
        if data is None:
            return Staged(data=packing.upload_entries(scope, handlers.entries))
        if framework.downloads_code and not network_isolation:
            at_root = [replace(entry, name=entry.name.removeprefix(CODE)) for entry in handlers.entries]
            code = packing.upload_entries(scope, at_root)
            return Staged(data=data, code=code, variables={"SAGEMAKER_SUBMIT_DIRECTORY": code.uri})
        if self.multi_model:
            raise ValueError(
                "entry_point or source_dir is given, but with multi_model there is no one archive to put it in; "
                f"put {CODE}inference.py in each model's archive"
            )
        if data.is_prefix:
            raise ValueError(
                f"entry_point or source_dir is given, but model_data {data.uri!r} is a prefix, which is served as it "
                "is; upload the handlers there yourself, or give the model as an archive or a local folder"
            )
        return Staged(data=add_handlers(scope, data, handlers, self.kms_key, saved_model=saved_model))
