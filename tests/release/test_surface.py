"""A program that was written against any release keeps working. `surface.json` says what it may have used."""

import sys

import click
import pytest

from steadyserve_cli.main import main
from tests.support.files import write_files
from tests.support.release import surface
from tests.support.release.breaks import breaks_of_commands, breaks_of_name
from tests.support.release.source import releases

RELEASES = {release["commit"][:7]: release for release in releases()}
# Constructs hand these to each other. No package exports them and the manual names none, but they stand in public
# signatures, so each must stay importable. What they hold is ours to change.
WIRING = {
    "steadyserve.models.artifacts.upload.LocalModel",
    "steadyserve.models.base.HostedModel",
    "steadyserve.models.containers.Definition",
    "steadyserve.models.containers.Host",
    "steadyserve.models.containers.Staged",
    "steadyserve.models.execution_role.ExecutionRole",
    "steadyserve.models.frameworks.framework.Framework",
    "steadyserve.models.frameworks.hub.Hub",
    "steadyserve.models.frameworks.hub.HubSource",
    "steadyserve.models.handlers.Contract",
    "steadyserve.models.handlers.Handlers",
    "steadyserve.models.hosting.Definition",
    "steadyserve.models.hosting.Host",
    "steadyserve.models.hosting.HostedModel",
    "steadyserve.models.hosting.Needs",
    "steadyserve.models.hosting.OnOneType",
    "steadyserve.models.images.Image",
    "steadyserve.models.images.catalog.Build",
    "steadyserve.models.images.catalog.Release",
    "steadyserve.packing.Entry",
    "steadyserve.synthesis.Site",
    "steadyserve.synthesis.StackState",
    "steadyserve.training.expressions.Expression",
    "steadyserve.training.machine.Machine",
    "steadyserve.training.scripts.Script",
    "steadyserve.training.trained_model.PublishedContainer",
    "steadyserve.training.workspace.Staged",
    "steadyserve.training.workspace.Workspace",
    "steadyserve_cli.operate.change.removals.Keeping",
    "steadyserve_cli.operate.change.removals.Removals",
    "steadyserve_control.spec.model_files.FileFacts",
    "steadyserve_control.spec.model_servers.GpuUse",
}
# What `endpoint.variant(name)` returns. Its constructor and its callbacks are wiring too.
VARIANT = "steadyserve.endpoints.serving.ServingUnit"
VARIANT_MEMBERS = ("auto_scale", "metric", "name", "scaling", "subject")

# Now the spec's Kind, whose text for a real-time variant is the command's. Only `ScalingSubject` holds one.
KIND = "steadyserve.scaling.subject.Kind"


def promised(release, home):
    recorded = RELEASES[release]["names"][home]
    if home == VARIANT:
        members = recorded["members"].items()
        return {"members": {name: call for name, call in members if name in VARIANT_MEMBERS or "metric_" in name}}
    if home == KIND:
        return {"members": recorded["members"]}
    return {} if home in WIRING else recorded


@pytest.mark.parametrize(("release", "home"), [(name, home) for name in RELEASES for home in RELEASES[name]["names"]])
def test_a_released_name_is_where_it_was_with_all_that_it_had(release, home):
    breaks = list(breaks_of_name(home, promised(release, home)))
    assert not breaks, "\n".join(breaks)


@pytest.mark.parametrize("release", RELEASES)
def test_nothing_that_a_release_exported_counts_as_wiring(release):
    assert [home for home, entry in RELEASES[release]["names"].items() if home in WIRING and "also_at" in entry] == []


@pytest.mark.parametrize("release", RELEASES)
def test_the_command_takes_what_it_took(release):
    assert list(breaks_of_commands(RELEASES[release]["commands"], surface.describe_commands(main))) == []


@pytest.mark.parametrize("release", RELEASES)
def test_the_app_takes_the_context_keys_that_it_took(release):
    assert set(RELEASES[release]["context_keys"]) <= set(surface.context_keys())


SHOP = """
from __future__ import annotations
from enum import Enum
from typing import TypedDict, Unpack

class Options(TypedDict, total=False):
    wrap: bool

class Size(Enum):
    BIG = "big"

class Receipt(Exception):
    def __init__(self):
        self.total = 0

    def size(self) -> Size: ...

def buy(item, count=1, *, rush=False, **options: Unpack[Options]) -> Receipt: ...
"""


@pytest.fixture
def breaks_after(tmp_path, monkeypatch):
    """Record a small package, edit its source, and list the breaks."""
    monkeypatch.setattr(surface, "PACKAGES", ("shop",))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(version, source):
        forget()
        files = {"shop/__init__.py": "from shop.till import buy", "shop/till.py": source}
        monkeypatch.syspath_prepend(write_files(tmp_path / version, files))

    def forget():
        surface._namespace.cache_clear()
        for name in ("shop", "shop.till"):
            sys.modules.pop(name, None)

    def breaks_after(old, new):
        assert old in SHOP
        install("released", SHOP)
        recorded = surface.describe_names(["shop.buy"])
        install("edited", SHOP.replace(old, new))
        return [text for home, entry in recorded.items() for text in breaks_of_name(home, entry)]

    yield breaks_after
    forget()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Size", "Measure", "shop.till.Size cannot be imported"),
        ('"big"', '"large"', "BIG is no longer 'big'"),
        ("self.total", "self._total", "Receipt has lost total"),
        ("    def size", "    @property\n    def size", "size is no longer a method"),
        ("Receipt(Exception)", "Receipt", "is no longer a builtins.Exception"),
        ("item, count=1, *,", "item, *, count=1,", "count is no longer argument 2"),
        ("rush=False", "rush", "buy now requires rush"),
        ("rush=False", "rush=False, till", "buy now requires till"),
        ("**options: Unpack[Options]", "paper=False", "buy no longer takes wrap"),
    ],
)
def test_a_planted_break_is_found(breaks_after, old, new, message):
    assert message in "\n".join(breaks_after(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("**options: Unpack[Options]", "wrap=False, note=None"),
        ("count=1, *, rush=False", "count=1, rush=False"),
        ("        self.total = 0", "        pass\n    total = property(lambda self: 0)"),
        ("def __init__(self)", "def __init__(self, only_we_make_receipts)"),
    ],
)
def test_an_addition_is_no_break(breaks_after, old, new):
    assert breaks_after(old, new) == []


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ([click.Option(["--as"], type=click.Choice("abc")), click.Option(["--new"])], []),
        ([], ["`steadyserve` has lost --as"]),
        ([click.Option(["--as"], type=click.Choice("a"))], ["`steadyserve`: --as has lost '=b'"]),
        ([click.Option(["--as"], is_flag=True)], ["`steadyserve`: --as no longer takes a value"]),
        ([click.Option(["--as"]), click.Argument(["name"])], ["`steadyserve` now requires argument 1"]),
    ],
)
def test_a_planted_change_of_flags_is_judged(parameters, expected):
    recorded = surface.describe_commands(click.Command("c", params=[click.Option(["--as"], type=click.Choice("ab"))]))
    assert (
        list(breaks_of_commands(recorded, surface.describe_commands(click.Command("c", params=parameters)))) == expected
    )
