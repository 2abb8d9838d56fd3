"""Making a layer of any framework and target, from a program or from a file."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, overload

from dslc.errors import InputError
from dslc.program import Program, storage
from dslc.program.schema import Saved
from dslc.runtime.model.graph import validate
from dslc.runtime.numpy.namespace import NUMPY

if TYPE_CHECKING:
    from dslc.runtime.model.layer import BaseLayer
    from dslc.runtime.torch.layer import Layer

# For each framework and target, the module and the name of its layer. A framework loads only when chosen.
LAYERS = {
    "torch": {
        "hsd": ("torch.layer", "HSDLayer"),
        "projectnet": ("torch.projectnet.layer", "ProjectNetLayer"),
    },
    "numpy": {"hsd": ("numpy.layer", "NumpyLayer")},
    "jax": {"hsd": ("jax.layer", "JaxLayer")},
}
TARGETS = tuple(LAYERS["torch"])
TORCH_SETTINGS = ("backend",)  # the other frameworks pass over these in a file


def build(program: Program, target: str = "hsd", framework: str = "torch", **options: Any) -> Any:
    return _layer_class(framework, target, options).create(program, options)


@overload
def load(path: str | os.PathLike[str], *, framework: Literal["torch"] = "torch", **options: Any) -> Layer: ...


@overload
def load(path: str | os.PathLike[str], *, framework: str, **options: Any) -> Any: ...


def load(path: str | os.PathLike[str], *, framework: str = "torch", **options: Any) -> Any:
    """Open what `layer.save` wrote, in any framework. `options` replace the settings that were saved."""
    return restore(read(path), framework, options)


def restore(saved: Saved, framework: str, options: dict[str, Any]) -> Any:
    kept = {k: v for k, v in saved.options.items() if framework == "torch" or k not in TORCH_SETTINGS}
    options = kept | options
    return _layer_class(framework, saved.target, options).create(saved.program, options, saved)


def read(path: str | os.PathLike[str]) -> Saved:
    """The contents of a file, once every node of its graph is known to evaluate."""
    saved = storage.read(path)
    program = saved.program
    try:
        validate(
            NUMPY, program.graph, [p.shape for p in program.parameters], [v.shape for v in program.variables]
        )
    except InputError as error:
        raise InputError(f"the saved layer {path} is damaged: {error}") from error
    return saved


def _layer_class(framework: str, target: str, options: dict[str, Any]) -> type[BaseLayer]:
    if framework not in tuple(LAYERS):
        raise InputError(f"unknown framework {framework!r}: choose {' or '.join(map(repr, LAYERS))}")
    if target not in TARGETS:
        raise InputError(f"unknown target {target!r}: choose {' or '.join(map(repr, TARGETS))}")
    if target not in LAYERS[framework]:
        raise InputError(
            f"ProjectNet is a PyTorch network, so the target {target!r} needs framework='torch'. "
            f"For {framework!r}, compile the model with target='hsd'."
        )
    module, name = LAYERS[framework][target]
    kind = getattr(import_module(f"dslc.runtime.{module}"), name)
    for option in options.keys() - kind.settings:
        owner = f"the target {target!r}" + ("" if framework == "torch" else f" in {framework!r}")
        raise InputError(f"{owner} has no option `{option}`: it has {', '.join(kind.settings)}")
    return kind
