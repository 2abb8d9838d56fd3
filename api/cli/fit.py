"""`dslc fit`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from dslc.cli import options, terminal
from dslc.cli.compile import check_layer_output, write_layer
from dslc.cli.inputs import open_model, read_instances


def fit(
    model: options.Model,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A .py module, or a .safetensors layer alone."),
    ],
    param: options.Params = None,
    define: options.Defines = None,
    data: options.Data = None,
    steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="The steps of a call.")] = None,
    projections: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The iterations of each projection.")
    ] = None,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="gradient, linear or two-layer.")] = None,
    updates: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many times the weights are changed.")
    ] = None,
) -> None:
    """Train a ProjectNet layer on sample parameters. A saved ProjectNet goes on from its weights.

    \b
    Examples:
      dslc fit battery.dsl --param price=prices.csv -o battery.py
      dslc fit newsvendor.dsl --param demand=demand.csv --steps 5 -o newsvendor.safetensors
    """
    check_layer_output(output, model)
    opened = open_model(model, define, data)
    samples = read_instances(opened.program, param)

    from dslc.runtime.torch.projectnet.layer import ProjectNetLayer

    settings = options.given(steps=steps, projections=projections, rule=rule)
    layer = opened.layer() if opened.trace is None else None
    resumed = isinstance(layer, ProjectNetLayer) and rule is None
    layer = opened.layer(None if resumed else ProjectNetLayer.target, **settings)
    assert isinstance(layer, ProjectNetLayer)

    layer.fit(*samples.values, **options.given(updates=updates))
    terminal.say(f"fitted to {samples.count} sample{'s' * (samples.count > 1)}")
    write_layer(layer, output)
