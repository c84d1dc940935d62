"""The `slaen` command. Each subcommand imports the library when it runs, so that `--help` is quick."""

import atexit
import gc
import sys

import typer

from slaen_sf.cli.classify import classify
from slaen_sf.cli.compare import compare
from slaen_sf.cli.pca import pca
from slaen_sf.cli.phase import phase
from slaen_sf.cli.reproduce import reproduce
from slaen_sf.cli.squeezing import squeezing
from slaen_sf.cli.state import state

app = typer.Typer(
    help="Entangled sensor networks and robust phase estimation.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in classify, pca, compare, phase, state, squeezing, reproduce:
    app.command()(command)


def main() -> None:
    # The libraries' objects live to the end, so searching them for garbage only slows a command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="slaen")
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"slaen: {error}")
