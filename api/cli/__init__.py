"""The `dslc` command. Each subcommand has a file, and imports what is slow only when it runs."""

import atexit
import gc
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from dslc.cli import check, compile, explain, export, fit, solve
from dslc.cli.options import Exit
from dslc.cli.terminal import report_error
from dslc.errors import Error

YOUNG_OBJECTS = 200_000  # between garbage collections, where Python's own figure is a few thousand at most


class _Process(typer.Typer):
    """Imports leave many objects that are never garbage. Searching them takes a third of a short run."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        gc.set_threshold(YOUNG_OBJECTS)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)


app = _Process(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"dslc {version('dslc')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Compile optimisation models to differentiable PyTorch layers.

    The exit status is 0 for success, 1 for an error in the model or data, 2 for wrong usage and 3 where
    an instance has no proved optimum.

    \b
    Examples:
      dslc check battery.dsl
      dslc solve battery.dsl --param price=prices.csv
      dslc compile battery.dsl -o battery.py
    """


def _reporting(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            command(*args, **kwargs)
        except Error as error:
            report_error(str(error))
            raise typer.Exit(Exit.ERROR) from None

    return run


for _command in (check.check, explain.explain, compile.compile, solve.solve, fit.fit, export.export):
    app.command()(_reporting(_command))
