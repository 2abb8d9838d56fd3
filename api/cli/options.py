"""Arguments and options that several commands share."""

import ast
import json
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import click

from dslc.data.context import reading


class Exit(IntEnum):
    ERROR = 1
    NO_OPTIMUM = 3
    INTERRUPTED = 130  # as a shell reports Ctrl-C


MODEL_HELP = "MODEL is a .dsl file, file.py:name, an .mps or .lp file, or a saved layer."
FILE = click.Path(path_type=Path, readable=False)
COUNT = click.IntRange(min=1)

model = click.argument("model")
define = click.option(
    "--define",
    "-D",
    metavar="NAME=VALUE",
    multiple=True,
    help="A size, set or constant: T=48, N=a,b,c or d=[1,2].",
)
_data = click.option(
    "--data",
    metavar="NAME=FILE",
    multiple=True,
    help="A set or constant from a CSV, XLSX, Parquet, JSON, NPY or NPZ file. Commas join several names. "
    "Without NAME, all names in a JSON or NPZ file.",
)
decimal = click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    expose_value=False,
    callback=lambda command, _, mark: command.with_resource(reading(decimal=mark)),
    help="The decimal mark of the data files, where their numbers do not show it.",
)
param = click.option(
    "--param",
    "-p",
    metavar="NAME=FILE",
    multiple=True,
    help="A parameter's values from a file, or written out.",
)
ignore = click.option(
    "--ignore", metavar="COLUMN", multiple=True, help="Leave a column out. Commas join several."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")


def data(command: Any) -> Any:
    """`--data`, and `--decimal`, which holds for all that the command reads."""
    return _data(decimal(command))


def output(description: str, required: bool = False) -> Any:
    return click.option("--output", "-o", metavar="FILE", type=FILE, required=required, help=description)


def given(**settings: Any) -> dict[str, Any]:
    """The options that were not left out."""
    return {name: value for name, value in settings.items() if value is not None}


def share(text: str) -> float:
    """A number or a percentage. A bare 5 is more likely meant as 5% than as 500%."""
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if text.endswith("%") or number < 1:
            return number / 100 if text.endswith("%") else number
    raise click.BadParameter(f"{text!r} is not a share such as 0.05 or 5%")


def split(assignment: str) -> tuple[str | None, str]:
    """`NAME=TEXT` as its two sides. A file alone has no name."""
    name, equals, text = assignment.partition("=")
    return (name.strip(), text) if equals and "/" not in name else (None, assignment)


def literal(text: str) -> object:
    """JSON, a Python literal, words between commas, or else the text as it is."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return read(text.strip())
    return [literal(word) for word in text.split(",") if word.strip()] if "," in text else text.strip()
