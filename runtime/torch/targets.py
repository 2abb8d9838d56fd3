"""Making a layer of either target, from a program or from a file."""

import os
from typing import Any

import torch

from dslc.errors import InputError
from dslc.program import Program, storage
from dslc.runtime.model.graph import Graph
from dslc.runtime.torch.hsd import HSDLayer
from dslc.runtime.torch.layer import Layer
from dslc.runtime.torch.projectnet.layer import ProjectNetLayer

TARGETS: dict[str, type[Layer]] = {kind.target: kind for kind in (HSDLayer, ProjectNetLayer)}


# Tensors made in inference mode could never take part in training.
@torch.inference_mode(False)
def build(program: Program, target: str = "hsd", **options: Any) -> Layer:
    if target not in TARGETS:
        raise InputError(f"unknown target {target!r}: choose {' or '.join(map(repr, TARGETS))}")
    kind = TARGETS[target]
    for name in options.keys() - kind.settings:
        raise InputError(f"the target {target!r} has no option `{name}`: it has {', '.join(kind.settings)}")
    return kind(program, **options)


@torch.inference_mode(False)
def load(path: str | os.PathLike[str], **options: Any) -> Layer:
    """Open what `layer.save` wrote. `options` replace the settings that were saved."""
    saved = storage.read(path)
    program = saved.program
    try:
        Graph(program.graph).validate(
            [p.shape for p in program.parameters], [v.shape for v in program.variables]
        )
    except ValueError as error:
        raise InputError(f"the saved layer {path} is damaged: {error}") from error
    layer = build(program, saved.target, **{**saved.options, **options})
    try:
        layer.load_state_dict(
            {name: torch.tensor(weight, device="cpu") for name, weight in saved.weights.items()}
        )
    except RuntimeError as error:
        raise InputError(f"the weights in {path} do not fit the layer: {error}") from error
    return layer.train(saved.training)
