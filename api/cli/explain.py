"""`dslc explain`"""

from collections.abc import Sequence
from pathlib import Path

import click

from dslc.cli import options, terminal
from dslc.cli.check import show_summary, summary
from dslc.cli.inputs import open_model


@click.command(epilog=options.MODEL_HELP)
@options.model
@options.define
@options.data
@click.option("--latex", is_flag=True, help="Print a .dsl model as LaTeX. This needs no data.")
@click.option("--all", "every", is_flag=True, help="Name every row and column, not the first few.")
@options.as_json
def explain(
    model: str, define: Sequence[str], data: Sequence[str], latex: bool, every: bool, as_json: bool
) -> None:
    """Show the standard form, its origins and what presolve removed.

    \b
    Examples:
      dslc explain newsvendor.dsl
      dslc explain route.dsl --latex
    """
    if latex:
        click.echo(_latex(model))
        return
    from dslc.compiler.export.explain import cones, parts, provenance, standard_form

    opened = open_model(model, define, data)
    sections = [
        parts(opened.program),
        *cones(opened.program.form, opened.trace.columns if opened.trace else None),
    ]
    sections += provenance(opened.trace, every) if opened.trace else []
    if as_json:
        tables = {s.title.lower(): [dict(zip(s.headings, row)) for row in s.rows] for s in sections}
        terminal.say_json({**summary(opened.program), "tables": tables})
        return
    show_summary(model, opened.program)
    terminal.say(f"\n{standard_form(opened.program)}")
    for section in sections:
        terminal.show_table(section.title, section.headings, section.rows)
    if not opened.trace:
        terminal.say(
            "\nA saved layer does not record where its rows came from. Explain its model file for that."
        )


def _latex(model: str) -> str:
    if not model.lower().endswith(".dsl"):
        raise click.BadParameter("only a .dsl file has formulas to print", param_hint="--latex")
    from dslc.dsl.syntax.latex import to_latex
    from dslc.dsl.syntax.parser import parse_file

    return to_latex(parse_file(Path(model)))
