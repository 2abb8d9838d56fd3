"""`dslc check`"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from dslc.cli import options, terminal
from dslc.cli.inputs import open_model

if TYPE_CHECKING:
    from dslc.program import Program


@click.command(epilog=options.MODEL_HELP)
@options.model
@options.define
@options.data
@options.as_json
def check(model: str, define: Sequence[str], data: Sequence[str], as_json: bool) -> None:
    """Report a model's errors, or its size.

    \b
    Examples:
      dslc check battery.dsl -D T=48
      dslc check route.dsl --data N,supply=nodes.csv --data E=edges.csv
    """
    program = open_model(model, define, data).program
    if as_json:
        terminal.say_json(summary(program))
    else:
        show_summary(model, program)


def summary(program: Program) -> dict[str, object]:
    from dslc.compiler.export.explain import declarations, problem_class, sizes

    groups: dict[str, dict[object, object]] = {"parameters": {}, "variables": {}, "constraints": {}}
    for kind, name, shape in declarations(program).rows:
        groups[f"{kind}s"][name] = shape
    return {"name": program.name, "class": problem_class(program.form), **groups, **sizes(program.form)}


def show_summary(model: str, program: Program) -> None:
    from dslc.compiler.export.explain import declarations, problem_class, sizes

    counts = ", ".join(f"{noun} {count:,}" for noun, count in sizes(program.form).items())
    kind = problem_class(program.form)
    terminal.say(f"{model} is {'an' if kind[0] in 'aeiou' else 'a'} {kind}.\nAfter presolve: {counts}.")
    section = declarations(program)
    terminal.show_table(section.title, section.headings, section.rows)
