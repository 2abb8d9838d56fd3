"""`dslc fit`"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from dslc.cli import options, terminal
from dslc.cli.compile import check_layer_output, write_layer
from dslc.cli.inputs import open_model, read_instances


@click.command(epilog=options.MODEL_HELP)
@options.model
@options.output("A .py module, or a .safetensors layer alone.", required=True)
@options.param
@options.define
@options.data
@click.option("--steps", type=options.COUNT, metavar="N", help="The steps of a call.")
@click.option("--projections", type=options.COUNT, metavar="N", help="The iterations of each projection.")
@click.option("--rule", metavar="NAME", help="gradient, linear or two-layer.")
@click.option("--updates", type=options.COUNT, metavar="N", help="How many times the weights are changed.")
def fit(
    model: str,
    output: Path,
    param: Sequence[str],
    define: Sequence[str],
    data: Sequence[str],
    steps: int | None,
    projections: int | None,
    rule: str | None,
    updates: int | None,
) -> None:
    """Tune a ProjectNet, which stands in for the solver.

    It learns from sample parameters, and a saved ProjectNet goes on from its weights. To learn a forecast
    from history, use `dslc train`.

    \b
    Examples:
      dslc fit battery.dsl --param price=prices.csv -o battery.py
      dslc fit newsvendor.dsl --param demand=demand.csv --steps 5 -o newsvendor.safetensors
    """
    check_layer_output(output, model)
    opened = open_model(model, define, data)
    samples = read_instances(opened, param)

    from dslc.runtime.torch.projectnet.layer import ProjectNetLayer

    settings = options.given(steps=steps, projections=projections, rule=rule)
    layer = opened.layer() if opened.trace is None else None
    resumed = isinstance(layer, ProjectNetLayer) and rule is None
    layer = opened.layer(None if resumed else ProjectNetLayer.target, **settings)
    assert isinstance(layer, ProjectNetLayer)

    layer.fit(*samples.values, **options.given(updates=updates))
    terminal.say(f"fitted to {samples.count} sample{'s' * (samples.count > 1)}")
    write_layer(layer, output)
