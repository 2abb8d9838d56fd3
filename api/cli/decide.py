"""`dslc decide`"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dslc.cli import options, terminal
from dslc.cli.inputs import Opened, accounted, open_model, parameter_sources
from dslc.cli.solve import check_outputs, solve_and_show, solving_options
from dslc.errors import InputError
from dslc.sources import SAVED

if TYPE_CHECKING:
    from dslc.runtime.learning.policy import Policy


@click.command()
@click.argument("policy")
@click.argument("features", type=options.FILE)
@options.param
@options.ignore
@options.decimal
@solving_options
def decide(policy: str, features: Path, param: Sequence[str], ignore: Sequence[str], **solving: Any) -> None:
    """Forecast with a trained policy, and plan.

    POLICY is a file from `dslc train`. FEATURES has the columns of the history, for one period or many. The
    values that are forecast may be absent or empty. The results are those of `dslc solve`.

    \b
    Examples:
      dslc decide policy.safetensors tomorrow.csv -o plan.csv
      dslc decide policy.safetensors tomorrow.csv --param initial=3.5 --json
    """
    check_outputs(solving["output"], solving["tidy"])
    terminal.check_apart(solving["output"], features)
    opened, trained = _open_policy(policy)

    import numpy as np

    from dslc.cli.instances import Instances
    from dslc.cli.known import known_values, require
    from dslc.data.history.later import read_later
    from dslc.data.history.steps import open_table, targets_of

    layout, encoding = trained.layout, trained.encoding
    if layout is None or encoding is None:
        raise InputError(
            f"{policy} does not record the columns of a table, as when it was trained on arrays; "
            "call it from Python, or train it again on a table"
        )
    with accounted(opened.names) as (context, _):
        sources = parameter_sources(opened, param)
        table = open_table(features, next(iter(layout.features), trained.predicted[0]))
        later = read_later(table, layout, *targets_of(opened.program.parameters, trained.predicted), ignore)
        known = known_values(opened, trained.predicted, sources, later, table.origin)
    require(trained.known, known, table.origin)
    for warning in (*later.warnings, *encoding.outliers(later.features)):
        terminal.warn(warning)
    for phrase in encoding.substitutions(later.features):
        terminal.warn(f"{phrase}, for which the forecast takes the history's average")

    values, count = trained.parameters(later, **known), len(later.labels)
    parameters = [np.broadcast_to(values[p.name], (count, *p.shape)) for p in opened.program.parameters]
    labels = None if later.labels == list(map(str, range(count))) else tuple(later.labels)
    if not solving["as_json"]:
        which = f"plan for {labels[0]}" if labels and count == 1 else "plan" + "s" * (count > 1)
        terminal.say(f"{which}; the objective is at the forecast, which need not be accurate")
    solve_and_show(opened, Instances(parameters, count, labels, dict(context.dates)), **solving)


def _open_policy(source: str) -> tuple[Opened, Policy]:
    from dslc.runtime.learning.policy import Policy

    opened = open_model(source, (), ()) if source.lower().endswith(SAVED) else None
    if not (opened and opened.saved and opened.saved.policy):
        raise InputError(f"{source} is not a policy; make one with `dslc train`, or use `dslc solve`")
    exact = replace(opened.saved, target="hsd", options={}, weights={})  # a ProjectNet would need torch
    return opened, Policy.restore(exact, "numpy", None, {})
