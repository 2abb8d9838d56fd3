"""dslc compiles optimisation models to differentiable layers for PyTorch and JAX, and solvers for NumPy.

Importing it is cheap: CVXPY and the frameworks load when first needed.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, overload

from dslc.errors import DataWarning, Error, InputError, ModelError, NotOptimalWarning, SolveError
from dslc.status import Status

if TYPE_CHECKING:
    import cvxpy as cp

    from dslc import losses
    from dslc.runtime import Layer, Solution
    from dslc.runtime.learning.evidence import Report
    from dslc.runtime.learning.policy import Policy
    from dslc.runtime.learning.training import train

__all__ = [
    "DataWarning",
    "Error",
    "InputError",
    "Layer",
    "ModelError",
    "NotOptimalWarning",
    "Policy",
    "Report",
    "Solution",
    "SolveError",
    "Status",
    "compile",
    "load",
    "losses",
    "train",
]

_HOMES = {
    "Layer": "runtime",
    "Policy": "runtime.learning.policy",
    "Report": "runtime.learning.evidence",
    "Solution": "runtime",
    "train": "runtime.learning.training",
}


@overload
def compile(
    model: cp.Problem | str | os.PathLike[str],
    parameters: Any = None,
    variables: Any = None,
    *,
    framework: Literal["torch"] = "torch",
    **options: Any,
) -> Layer: ...


@overload
def compile(
    model: cp.Problem | str | os.PathLike[str],
    parameters: Any = None,
    variables: Any = None,
    *,
    framework: str,
    **options: Any,
) -> Any: ...


def compile(
    model: cp.Problem | str | os.PathLike[str],
    parameters: Any = None,
    variables: Any = None,
    *,
    data: Mapping[str, object] | None = None,
    decimal: str | None = None,
    gp: bool = False,
    target: str = "hsd",
    framework: str = "torch",
    **options: Any,
) -> Any:
    """Compile a CVXPY problem or a model file to a layer.

    Args:
        model: A `cvxpy.Problem`, or the path of a model file.
        parameters: The layer's inputs, as objects or by name. By default all, in order of declaration.
        variables: Its outputs, likewise. A list gives a named tuple, and a bare variable a tensor.
        data: The sets and constants that a `.dsl` file declares.
        decimal: The decimal mark of the data files, "." or ",", where their numbers do not show it.
        gp: The problem is a geometric program, as for CVXPY's `solve(gp=True)`.
        target: The kind of layer.
        framework: Whose arrays it works on: "torch", "numpy" or "jax".
        **options: The layer's settings, such as `smoothing` and `on_failure`.

    Raises:
        ModelError: The model is not one that dslc can compile.
    """
    from dslc.data.context import reading
    from dslc.front import lower_model
    from dslc.runtime import build

    with reading(decimal=decimal):
        program = lower_model(model, parameters, variables, data, gp)
    return build(program, target, framework, **options)


def load(
    path: str | os.PathLike[str], *, framework: str = "torch", forecaster: Any = None, **options: Any
) -> Any:
    """Open the layer or the policy that `save` wrote.

    Args:
        framework: Whose arrays it works on: "torch", "numpy" or "jax".
        forecaster: For a policy that was trained with a module of your own, one of the same shape.
        **options: Settings of the layer, which replace those that were saved.
    """
    from dslc.runtime.frameworks import read, restore

    saved = read(path)
    if saved.policy is not None:
        from dslc.runtime.learning.policy import Policy

        return Policy.restore(saved, framework, forecaster, options)
    if forecaster is not None:
        raise InputError(f"{path} holds a layer and not a policy, so it takes no `forecaster`")
    return restore(saved, framework, options)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"dslc.{_HOMES[name]}"), name)
    if name in ("compat", "losses"):
        return import_module(f"dslc.{name}")
    raise AttributeError(f"module 'dslc' has no attribute {name!r}")
