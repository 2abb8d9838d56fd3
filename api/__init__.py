"""dslc compiles optimisation models to differentiable PyTorch layers.

Importing it is cheap: CVXPY and torch load when first needed.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dslc.errors import Error, InputError, ModelError, NotOptimalWarning, SolveError
from dslc.status import Status

if TYPE_CHECKING:
    import cvxpy as cp

    from dslc import losses
    from dslc.runtime import Layer, Solution, load

__all__ = [
    "Error",
    "InputError",
    "Layer",
    "ModelError",
    "NotOptimalWarning",
    "Solution",
    "SolveError",
    "Status",
    "compile",
    "load",
    "losses",
]


def compile(
    model: cp.Problem | str | os.PathLike[str],
    parameters: Any = None,
    variables: Any = None,
    *,
    data: Mapping[str, object] | None = None,
    target: str = "hsd",
    **options: Any,
) -> Layer:
    """Compile a CVXPY problem or a model file to a PyTorch layer.

    Args:
        model: A `cvxpy.Problem`, or the path of a model file.
        parameters: The layer's inputs, as objects or by name. By default all, in order of declaration.
        variables: Its outputs, likewise. A list gives a named tuple, and a bare variable a tensor.
        data: The sets and constants that a `.dsl` file declares.
        target: The kind of layer.
        **options: The layer's settings, such as `smoothing` and `on_failure`.

    Raises:
        ModelError: The model is not one that dslc can compile.
    """
    from dslc.front import lower_model
    from dslc.runtime import build

    return build(lower_model(model, parameters, variables, data), target, **options)


def __getattr__(name: str) -> Any:
    if name in ("Layer", "Solution", "load"):
        return getattr(import_module("dslc.runtime"), name)
    if name == "losses":
        return import_module("dslc.losses")
    raise AttributeError(f"module 'dslc' has no attribute {name!r}")
