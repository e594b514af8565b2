"""The entry point."""

import os
import sys
from pathlib import Path

import click

from steadyserve_cli.commands import changing, check, cost, invoke, loadtest, manifests, studies, training, watching

_MODULES = (changing, check, cost, invoke, loadtest, manifests, studies, training, watching)


@click.group(
    commands=[each for module in _MODULES for each in vars(module).values() if isinstance(each, click.Command)],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="steadyserve")
def main() -> None:
    """Operate model endpoints, and replay traffic against scaling policies."""
    # Python has no stream at all for a closed descriptor, which is what cron and some CI runners hand over.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115  It lasts as long as the process.
