"""The `dslc` command. Each subcommand has a file, and imports what is slow only when it runs."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from dslc.cli import check, compile, decide, explain, export, fit, solve, train
from dslc.cli.options import Exit
from dslc.cli.terminal import report_error
from dslc.errors import Error

YOUNG_OBJECTS = 200_000  # between garbage collections, where Python's own figure is a few thousand at most


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Imports leave many objects that are never garbage. Searching them takes a third of a short run."""
        gc.set_threshold(YOUNG_OBJECTS)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a label's letters
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            report_error(str(error))
            ctx.exit(Exit.ERROR)
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they are used, and not the alphabet's."""
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        check.check,
        explain.explain,
        compile.compile,
        solve.solve,
        train.train,
        decide.decide,
        fit.fit,
        export.export,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="dslc", message="dslc %(version)s", help="Show the version.")
def app() -> None:
    """Compile optimisation models to differentiable PyTorch layers.

    `train` learns a forecast from history, and `decide` plans with it. `fit` learns no forecast: it tunes
    ProjectNet, a network that stands in for the solver.

    The exit status is 0 for success, 1 for an error in the model or data, 2 for wrong usage and 3 where
    an instance has no proved optimum.

    \b
    Examples:
      dslc check battery.dsl
      dslc solve battery.dsl --param price=prices.csv
      dslc compile battery.dsl -o battery.py
      dslc train battery.dsl history.csv --predict price -o policy.safetensors
      dslc decide policy.safetensors tomorrow.csv -o plan.csv
    """
