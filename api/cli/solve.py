"""`dslc solve`"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dslc.cli import options, terminal
from dslc.cli.inputs import Opened, open_model, read_instances

if TYPE_CHECKING:
    from dslc.cli.instances import Instances

SOLVING = (
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line, for each instance."),
    options.output("Also write a row an instance as .csv, or the tidy table as .xlsx."),
    click.option(
        "--tidy", is_flag=True, help="Write a row for each entry, with duals and slacks, to the .csv."
    ),
    click.option("--all", "every", is_flag=True, help="Print every entry and instance, however many."),
    click.option(
        "--time-limit", type=float, metavar="SECONDS", help="The time allowed for each integer instance."
    ),
    click.option(
        "--gap",
        type=options.share,
        metavar="SHARE",
        help="End an integer search this near the optimum: 0.01 or 1%.",
    ),
)


def solving_options(command: Any) -> Any:
    """The options that `solve_and_show` takes."""
    for option in reversed(SOLVING):
        command = option(command)
    return command


@click.command(epilog=options.MODEL_HELP)
@options.model
@options.param
@options.define
@options.data
@solving_options
def solve(
    model: str, param: Sequence[str], define: Sequence[str], data: Sequence[str], **solving: Any
) -> None:
    """Solve one instance or many.

    \b
    Examples:
      dslc solve newsvendor.dsl --param demand=4,5,6
      dslc solve battery.dsl --param price=prices.csv --json
      dslc solve battery.dsl --param price=prices.csv -o plans.csv
    """
    check_outputs(solving["output"], solving["tidy"])
    opened = open_model(model, define, data)
    solve_and_show(opened, read_instances(opened, param), **solving)


def check_outputs(output: Path | None, tidy: bool) -> None:
    if output:
        terminal.check_output(output, ".csv", ".xlsx")
    elif tidy:
        raise click.UsageError("--tidy needs -o FILE")


def solve_and_show(
    opened: Opened,
    instances: Instances,
    as_json: bool,
    output: Path | None,
    tidy: bool,
    every: bool,
    time_limit: float | None,
    gap: float | None,
) -> None:
    from dslc.cli import outputs, results

    opened = opened.on_dates(instances)
    layer = opened.exact_layer(**options.given(time_limit=time_limit, gap=gap))
    solved, solutions = results.solve_all(layer, opened.program, instances)
    with_gaps = results.shows_gaps(layer, solved)
    if output:
        workbook = output.name.lower().endswith(".xlsx")
        if tidy or workbook:
            rows = outputs.tidy_rows(solutions, [result.instance for result in solved])
        else:
            rows = results.wide_rows(solved, opened.program, with_gaps)
        with terminal.writing(output) as scratch:
            (outputs.write_workbook if workbook else outputs.write_csv)(rows, scratch)
    solved = results.with_causes(layer, solved, instances, every or as_json)
    if as_json:
        labels = results.labels_of(opened.program)
        for result in solved:
            click.echo(result.to_json(labels))
    elif len(solved) == 1:
        results.show_one(solved[0], opened.program, every, with_gaps)
    else:
        results.show_many(solved, opened.program, every, with_gaps)
    if not as_json:
        results.show_causes(solved, every)
    if late := sum(result.timed_out and result.objective is None for result in solved):
        which = (
            f"{late:,} of {len(solved):,} searches before they" if len(solved) > 1 else "the search before it"
        )
        terminal.report_error(f"the time limit stopped {which} had a point: raise --time-limit")
    if any(result.status != "optimal" for result in solved):
        raise SystemExit(options.Exit.NO_OPTIMUM)
