"""What the commands print and write. Users' text is never read as markup or control codes."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dslc.errors import InputError
from dslc.files import replacing

if TYPE_CHECKING:  # rich is slow to import, and JSON needs none of it
    from rich.console import Console
    from rich.text import Text

FORCING_A_TERMINAL = ("FORCE_COLOR", "TTY_COMPATIBLE")  # environment variables that rich obeys
PIPE_WIDTH = 160
GAP = 3  # between the columns of a table


def _console(stderr: bool = False) -> Console:
    from rich.console import Console

    console = Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, PIPE_WIDTH)
    return console


def _plain(value: object) -> Text:
    from rich.text import Text

    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in text))


def say(text: str) -> None:
    _console().print(_plain(text), soft_wrap=True)


def say_json(value: object) -> None:
    click.echo(json.dumps(value))


def report_error(message: str) -> None:
    text = _plain(f"error: {message}")
    text.highlight_regex(r"\Aerror", "bold red")
    text.highlight_regex(r"(?m)^ +(-->|\d* ?\|)", "blue")
    text.highlight_regex(r"(?m)(?<=  \| ) *\^+.*$", "red")
    _console(stderr=True).print(text, soft_wrap=True)


def warn(message: str) -> None:
    text = _plain(f"warning: {message}")
    text.highlight_regex(r"\Awarning", "bold yellow")
    _console(stderr=True).print(text, soft_wrap=True)


def fits(headings: Sequence[str]) -> bool:
    """Whether a table can show these headings without breaking them."""
    return sum(len(heading) + GAP for heading in headings) - GAP <= _console().width


def show_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]], note: str = "") -> None:
    """Print a table, unless it has no rows. Numbers go to the right."""
    if not rows:
        return
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    fullest = max(rows, key=len)
    for heading, cell in zip(headings, fullest):
        table.add_column(
            _plain(heading), justify="right" if isinstance(cell, int | float) else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(_plain, row))
    console = _console()
    console.print(Text.assemble("\n", _plain(title), style="bold"))
    console.print(table)
    if note:
        say(note)


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[..., None]]:
    """A bar on the standard error, which shows only in a terminal and goes when the work is done.

    It yields a function that takes a new `description`, `completed` or `visible`.
    """
    if not (sys.stderr.isatty() or any(name in os.environ for name in FORCING_A_TERMINAL)):
        yield lambda **changes: None
        return
    from rich.progress import MofNCompleteColumn, Progress

    console = _console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=total, visible=total > 1)
        yield lambda **changes: bar.update(task, **changes)


def check_output(output: Path, *suffixes: str, option: str = "--output") -> None:
    """Refuse a name that cannot be written, before any work is done."""
    if not output.name.lower().endswith(suffixes):
        raise click.BadParameter(f"the name must end in {' or '.join(suffixes)}", param_hint=option)
    if not output.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {output.parent}")
    if output.is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    with _naming_failures(output), tempfile.TemporaryFile(dir=output.resolve().parent):
        pass


def check_apart(output: Path | None, *inputs: str | Path) -> None:
    """Refuse to write over a file that the command reads."""
    if output and output.exists() and any(Path(file).exists() and output.samefile(file) for file in inputs):
        raise InputError(f"cannot write {output}: the command reads that file, so choose another name")


@contextmanager
def writing(output: Path) -> Iterator[Path]:
    """A scratch file that becomes `output` if the block succeeds."""
    with _naming_failures(output), replacing(output) as scratch:
        scratch.touch()
        yield scratch


@contextmanager
def _naming_failures(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
