"""`dslc export`"""

from collections.abc import Sequence
from pathlib import Path

import click

from dslc.cli import options, terminal
from dslc.cli.inputs import open_model, read_instances
from dslc.errors import InputError
from dslc.sources import is_solver_file


@click.command(epilog=options.MODEL_HELP)
@options.model
@options.output("An .mps or .mps.gz file.", required=True)
@options.param
@click.option("--instance", type=click.IntRange(min=0), metavar="K", help="Which of several, from 0.")
@options.define
@options.data
def export(
    model: str,
    output: Path,
    param: Sequence[str],
    instance: int | None,
    define: Sequence[str],
    data: Sequence[str],
) -> None:
    """Write one instance as an MPS file for any other solver.

    \b
    Examples:
      dslc export pricing.dsl --param base=10,12,14,9 -o pricing.mps
      dslc export battery.dsl --param price=prices.csv --instance 2 -o day2.mps.gz
    """
    terminal.check_output(output, ".mps", ".mps.gz")
    opened = open_model(model, define, data)
    program = opened.program
    instances = read_instances(opened, param)
    if instances.count > 1 if instance is None else instance >= instances.count:
        last = instances.count - 1
        raise InputError(f"an MPS file holds one instance: choose one from 0 to {last} with --instance")

    from dslc.compiler.export.mps import write_mps
    from dslc.program.instance import Instance
    from dslc.runtime.numpy.namespace import theta_of

    theta = theta_of(program, [values[instance or 0] for values in instances.values])
    numbers = Instance.of(program.form, theta)
    rows = opened.trace.rows if opened.trace else None
    with terminal.writing(output) as scratch:
        write_mps(scratch, program, numbers, rows, by_label=is_solver_file(model))
    terminal.say(f"wrote {output}")
